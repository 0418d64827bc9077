import numpy as np
import polars as pl
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from segmentgate.config.load import Settings
from segmentgate.counting import counter
from segmentgate.reports.advice import tune_headline
from segmentgate.runs import Run
from segmentgate.tune import scored_table, sweep
from segmentgate.tune import search as tuning_module
from segmentgate.tune.search import tune
from tests.support import gate, with_defaults

SCORED = {"columns": {"score": "score"}, "score_threshold": 0.5, "segments": ["g"]}
BOTH = [{"metric": "recall", "min": 1}, {"metric": "precision", "min": 1}]
CHECKS = [
    {"metric": "recall", "min": 0.5, "overrides": [{"where": {"g": "b"}, "min": 0.2}]},
    {"metric": "precision", "min": 0.55},
    {"metric": "mcc", "min": 0.1, "evidence": {"decide_by": "interval", "allow": ["uncertain", "undefined"]}},
    {"metric": "selection_rate", "against": "highest", "min_ratio": 0.6},
    {"metric": "fpr", "against": {"g": "a"}, "max_difference": 0.3},
    {"metric": "f1", "against": "overall", "min_difference": -0.2},
    {"metric": "accuracy", "against": "baseline", "min_difference": 0},
    {"metric": "roc_auc", "min": 0.55},
    {"metric": "specificity", "min": 0.99, "severity": "warning"},
]


def tuned(path, **config):
    return tune(Settings.from_mapping({"input": path} | with_defaults(config)).validated(), Run.start(), None)


def random_table(seed, rows=90):
    rng = np.random.default_rng(seed)
    labels = rng.integers(0, 2, rows)
    return pl.DataFrame(
        {
            "g": rng.choice(["a", "b", ""], rows),
            "label": labels,
            "score": pl.Series((labels + rng.normal(0, 0.8, rows)).clip(-1, 2) * 2).round().cast(pl.Float32) / 10,
            "old": rng.integers(0, 2, rows),
            "weight": rng.choice([0.5, 1, 3], rows),
        }
    )


@pytest.mark.usefixtures("quick_judge")
@settings(max_examples=10)
@example(0, [CHECKS[2]], None, 12)
@given(
    st.integers(0, 1000),
    st.lists(st.sampled_from(CHECKS), max_size=2),
    st.sampled_from([None, "weight"]),
    st.sampled_from([1, 12]),
)
def test_run_gives_the_promised_verdict_at_every_threshold(tmp_path, monkeypatch, seed, checks, weight, min_support):
    monkeypatch.setattr(sweep, "_BLOCK_FINDINGS", 36)
    table = random_table(seed)
    table.write_parquet(tmp_path / "t.parquet")
    config = SCORED | {
        "columns": {"score": "score", "weight": weight},
        "baseline": {"column": "old"},
        "evidence": {"min_support": min_support, "allow": ["low_support"]},
        "checks": [CHECKS[0], *checks],
    }
    tuning = tuned(tmp_path / "t.parquet", **config)
    assert len(tuning.swept.thresholds) == table["score"].n_unique()
    for threshold in tuning.swept.thresholds.tolist():
        promised = any(span.start <= threshold <= span.end for span in tuning.passing)
        assert (gate(table, **config | {"score_threshold": threshold}).verdict == "passed") == promised


def test_the_window_its_limits_and_the_most_room(project):
    scores = {"a": ([9, 8, 7, 6], [5, 4, 3, 1]), "b": ([9, 7, 6, 6], [2, 1, 1, 1])}
    rows = [
        (g, label, score)
        for g, sides in scores.items()
        for label, side in zip((1, 0), sides, strict=True)
        for score in side
    ]
    checks = [{"metric": "recall", "min": 0.5}, {"metric": "precision", "min": 0.6}]
    project.configure(pl.DataFrame(rows, ["g", "label", "score"], orient="row"), checks=checks, **SCORED)
    outcome = project.command("tune").expect(0)
    found = project.json("reports/tune.json")
    assert found["passing"] == [
        {
            "from": 4,
            "to": 7,
            "limited_below_by": {"check": "precision >= 0.6", "segment": {"g": "a"}},
            "limited_above_by": {"check": "recall >= 0.5", "segment": {"g": "b"}},
        }
    ]
    assert (found["recommended"], found["room"]) == (6, pytest.approx(0.4))
    assert "confirm it" in outcome.stdout


def test_a_conflict_is_named_with_the_nearest_miss(project):
    table = {"g": ["APAC", "APAC", "EU", "EU"], "label": [1, 0, 1, 0], "score": [0.31, 0.1, 0.44, 0.4]}
    outcome = project.configure(table, checks=BOTH, **SCORED).command("tune").expect(1)
    found = project.json("reports/tune.json")
    assert (found["passing"], found["recommended"]) == ([], None)
    assert found["nearest_miss"]["threshold"] == 0.31
    assert (
        "recall in g=APAC needs a threshold of at most 0.31; precision in g=EU needs one of at least 0.44"
        in outcome.stdout
    )


def test_a_window_between_two_candidates_is_found(tmp_path):
    labels = np.arange(400_000) % 2
    scores = np.random.default_rng(0).random(len(labels))
    pl.DataFrame({"label": labels, "score": scores}).write_parquet(tmp_path / "t.parquet")
    checks = [{"metric": "selection_rate", "min": 0.31411, "max": 0.31413}]
    tuning = tuned(tmp_path / "t.parquet", columns={"score": "score"}, checks=checks)
    assert 0.31411 <= (scores >= tuning.recommended).mean() <= 0.31413


def test_a_baseline_run_takes_part(project):
    table = random_table(1)
    project.configure(table, checks=[CHECKS[0]], **SCORED | {"score_threshold": 0.1}).command("run", "-o", "old")
    checks = [{"metric": "recall", "against": "baseline", "min_difference": 0}]
    project.configure(checks=checks, baseline={"run": "old"}, **SCORED).command("tune").expect(0)
    assert project.json("reports/tune.json")["passing"][0]["to"] == pytest.approx(0.1)


def test_tune_replaces_only_its_own_files(project):
    project.configure(random_table(0), **SCORED | {"score_threshold": 0}).command("run").expect(0)
    project.command("tune").expect(0)
    project.configure(segments=["g"]).command("tune").expect(2, "columns.score")
    assert project.json("reports/tune.json")["verdict"] == "error"
    assert not (project.folder / "reports/tune.html").exists()
    assert project.json()["verdict"] == "passed"


def test_score_metrics_are_kept_for_a_large_segmentation(tmp_path, monkeypatch):
    monkeypatch.setattr(counter, "MAX_UNASKED_SEGMENTS", 1)
    table = {"g": list("aaaabb"), "label": [1, 1, 0, 0, 1, 0], "score": [9, 8, 1, 2, 3, 4]}
    pl.DataFrame(table).write_parquet(tmp_path / "t.parquet")
    checks = [{"metric": "roc_auc", "min": 0.6}]
    tuning = tuned(tmp_path / "t.parquet", checks=checks, evidence={"allow": ["undefined"]}, **SCORED)
    assert (tuning.passing, [need.limit.name for need in tuning.conflict]) == ([], ["g=b"])


def test_the_scores_of_unlabeled_rows_are_tried_for_selection_rate(tmp_path):
    table = {"label": [None, None, None, 0, 1], "score": [1, 2, 3, 4, 5]}
    pl.DataFrame(table).write_parquet(tmp_path / "t.parquet")
    checks = [{"metric": "selection_rate", "min": 0.6, "max": 0.8}, {"metric": "roc_auc", "min": 1}]
    tuning = tuned(tmp_path / "t.parquet", columns={"score": "score"}, checks=checks, max_unlabeled=1, strict=False)
    assert [(span.start, span.end) for span in tuning.passing] == [(2, 3)]


def test_infinite_scores_can_be_told_from_the_finite(tmp_path):
    pl.DataFrame({"label": [0, 0, 1], "score": [-np.inf, 2.5, np.inf]}).write_parquet(tmp_path / "t.parquet")
    assert tuned(tmp_path / "t.parquet", columns={"score": "score"}, checks=BOTH).recommended == 5


def test_a_segment_too_small_ever_to_be_judged_does_not_steer_the_choice(tmp_path):
    rows = [("a", 1, score) for score in (6, 7, 8, 9)] + [("a", 0, score) for score in (1, 3, 4, 5)]
    pl.DataFrame([*rows, ("b", 1, 3)], ["g", "label", "score"], orient="row").write_parquet(tmp_path / "t.parquet")
    checks = [{"metric": "recall", "min": 0.5}, {"metric": "precision", "min": 0.55}]
    evidence = {"min_support": 2, "allow": ["low_support", "undefined"]}
    tuning = tuned(tmp_path / "t.parquet", checks=checks, evidence=evidence, **SCORED)
    assert (tuning.recommended, tuning.best["room"]) == (6, pytest.approx(0.3))


@pytest.mark.parametrize("block", [3, 6, 1000])
def test_a_segment_does_not_block_where_it_is_the_reference(tmp_path, monkeypatch, block):
    monkeypatch.setattr(sweep, "_BLOCK_FINDINGS", block)
    table = {"g": list("aabbb"), "label": [1, 1, 1, 1, 0], "score": [1, 4, 2, 3, 0]}
    pl.DataFrame(table).write_parquet(tmp_path / "t.parquet")
    checks = [{"metric": "recall", "against": "highest", "min_difference": 0.1}]
    needs = tuned(tmp_path / "t.parquet", checks=checks, **SCORED).conflict
    assert [need.limit.name for need in needs if need.at_least is None and need.at_most is None] == []


def test_without_a_check_the_advice_suits_tune(project):
    outcome = project.configure(random_table(0), checks=[], **SCORED).command("tune").expect(2, "--min")
    assert "--report-only" not in outcome.stderr


@pytest.mark.parametrize("floor", [0, 0.6])
def test_with_costs_it_recommends_the_cheapest_threshold_that_passes(project, floor):
    rng = np.random.default_rng(3)
    scores, weights = rng.random(300).round(2), rng.integers(1, 9, 300)
    labels = rng.random(300) < scores
    config = {"columns": {"score": "s", "weight": "w"}, "costs": {"fn": 10, "fp": 1}}
    table = {"label": labels.astype(int), "s": scores, "w": weights}
    outcome = project.configure(table, checks=[{"metric": "precision", "min": floor}], **config).command("tune")
    costs = {
        threshold: np.average(np.where(labels, 10 * ~selected, selected), weights=weights)
        for threshold in np.unique(scores)
        for selected in [scores >= threshold]
        if np.average(labels[selected], weights=weights[selected]) >= floor
    }
    tuning = project.json("reports/tune.json")
    assert [tuning["cost"], costs[tuning["recommended"]]] == pytest.approx([min(costs.values())] * 2)
    assert "cheapest" in outcome.expect(0).stdout


def best_precision(labels, scores, recall):
    """By brute force: the highest at any threshold that finds that share of the positives."""
    order = np.argsort(-scores)
    found = labels[order].cumsum()
    is_cut = np.append(np.diff(scores[order]) < 0, True) & (found >= recall * found[-1])
    return (found / np.arange(1, len(found) + 1))[is_cut].max()


@pytest.mark.usefixtures("quick_judge")
@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("slack", [1e-9, -1e-9])
def test_a_barely_feasible_table_is_told_from_a_barely_infeasible_one(tmp_path, seed, slack):
    rng = np.random.default_rng(seed)
    labels = rng.integers(0, 2, 5000)
    scores = (labels * rng.choice([0, 1]) + rng.normal(size=5000)).astype([np.float64, np.float32][seed % 2])
    pl.DataFrame({"label": labels, "score": scores}).write_parquet(tmp_path / "t.parquet")
    recall = round(rng.uniform(0.2, 0.8), 2)
    floor = best_precision(labels, scores, recall) - slack
    checks = [{"metric": "recall", "min": recall}, {"metric": "precision", "min": float(floor)}]
    tuning = tuned(tmp_path / "t.parquet", columns={"score": "score"}, checks=checks)
    assert (tune_headline(tuning) == "No threshold passes.") == (tuning.recommended is None) == (slack < 0)


def lowest_rates(table, thresholds):
    """By brute force: at each threshold, the lowest recall and specificity among the segments."""
    below = {
        (g, label): rows["score"].sort().to_numpy().searchsorted(thresholds) / rows.height
        for (g, label), rows in table.group_by("g", "label")
    }
    return np.min([1 - below[g, 1] for g in "abc"], 0), np.min([below[g, 0] for g in "abc"], 0)


@pytest.mark.usefixtures("quick_judge")
@pytest.mark.parametrize(("rows", "most_findings"), [(1500, 9_000_000), (4000, 800), (40_000, 9_000)])
@pytest.mark.parametrize("slack", [1e-9, -1e-9])
def test_it_claims_only_what_it_tried(tmp_path, monkeypatch, rows, most_findings, slack):
    monkeypatch.setattr(tuning_module, "_MOST_FINDINGS", most_findings)
    rng = np.random.default_rng(rows)
    labels = rng.integers(0, 2, rows)
    table = pl.DataFrame({"g": rng.choice(list("abc"), rows), "label": labels, "score": rng.normal(labels)})
    table.write_parquet(tmp_path / "t.parquet")
    scores = np.unique(table["score"])
    recall, specificity = lowest_rates(table, scores)
    floor = float(specificity[recall >= 0.7001].max() - slack)
    checks = [{"metric": "recall", "min": 0.7001}, {"metric": "specificity", "min": floor}]
    tuning = tuned(tmp_path / "t.parquet", checks=checks, **SCORED)
    recall, specificity = lowest_rates(table, tuning.swept.thresholds)
    assert list(tuning.swept.passed) == list((recall >= 0.7001) & (specificity >= floor))
    tried_all = set(scores.searchsorted(tuning.swept.thresholds)) >= set(range(len(scores)))
    assert tuning.every_score == tried_all == (rows == 1500)
    assert (tune_headline(tuning) == "No threshold passes.") == (tried_all and slack < 0)
    assert (tuning.recommended is None) == (slack < 0)


@pytest.mark.parametrize("top", [1.0, 0.0])
def test_ties_do_not_crowd_out_the_other_scores(tmp_path, top):
    rng = np.random.default_rng(0)
    scores = np.append(np.full(250_000, top), rng.random(5000))
    pl.DataFrame({"label": rng.integers(0, 2, len(scores)), "score": scores}).write_parquet(tmp_path / "t.parquet")
    tuning = tuned(tmp_path / "t.parquet", columns={"score": "score"}, checks=BOTH)
    tried = len(tuning.swept.thresholds)
    assert tried >= 500
    assert tuning.every_score == (tried > 5000) == (tune_headline(tuning) == "No threshold passes.")


def test_a_large_policy_gets_fewer_thresholds_and_the_same_window(tmp_path, monkeypatch):
    labels = np.arange(1000) % 2
    scores = np.random.default_rng(0).normal(labels * 2)
    pl.DataFrame({"label": labels, "score": scores}).write_parquet(tmp_path / "t.parquet")
    config = {
        "columns": {"score": "score"},
        "checks": [{"metric": name, "min": 0.7} for name in ("recall", "specificity")],
    }
    every = tuned(tmp_path / "t.parquet", **config)
    monkeypatch.setattr(tuning_module, "_MOST_FINDINGS", 400)
    some = tuned(tmp_path / "t.parquet", **config)
    assert (every.every_score, some.every_score) == (True, False)
    assert len(some.swept.thresholds) <= 200
    assert some.passing == every.passing


def test_rows_without_weight_have_their_scores_tried_for_a_check_by_rows(tmp_path):
    pl.DataFrame({"label": [0, 1, 1], "score": [1, 2, 3], "w": [1, 0, 1]}).write_parquet(tmp_path / "t.parquet")
    checks = [check | {"weighted": False} for check in BOTH]
    assert tuned(tmp_path / "t.parquet", columns={"score": "score", "weight": "w"}, checks=checks).recommended == 2


def test_flagging_nothing_is_neither_advised_nor_denied(project):
    project.configure({"label": [1, 0], "s": [1, 2]}, columns={"score": "s"}, checks=[{"metric": "fpr", "max": 0}])
    assert project.command("tune").expect(1).stdout.startswith("Only a threshold that flags no row passes.")


def test_a_finding_in_conflict_is_shown_only_where_it_passes(tmp_path):
    table = {"label": [0, 1, 0, 0, 1, 0, 1], "score": [1, 2, 3, 4, 5, 6, 7]}
    pl.DataFrame(table).write_parquet(tmp_path / "t.parquet")
    checks = [{"metric": "recall", "min": 0.6}, {"metric": "precision", "min": 0.45, "max": 0.6}]
    checks += [{"metric": "recall", "max": 0.4}]
    capped, floored = tuned(tmp_path / "t.parquet", columns={"score": "score"}, checks=checks).conflict
    assert (capped.at_most, floored.at_least) == (5, 6)
    assert [[(span.start, span.end) for span in need.passing] for need in (capped, floored)] == [[(1, 5)], [(6, 7)]]


def test_too_many_segments_are_refused_before_any_score_is_counted(project, monkeypatch):
    monkeypatch.setattr(scored_table, "MAX_SEGMENTS", 1)
    monkeypatch.delattr(scored_table.ScoredTable, "surveyed")
    project.configure(random_table(0), **SCORED).command("tune").expect(2, "at most 1 segments, and there are 3")
