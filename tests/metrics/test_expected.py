import shutil

import numpy as np
import polars as pl
import pytest
from scipy.special import expit
from sklearn.isotonic import IsotonicRegression
from sklearn.metrics import accuracy_score, f1_score, precision_score, recall_score

from segmentgate.metrics.expected.calibration import Calibration
from segmentgate.metrics.expected.points import Points
from tests.benchmarks import expected as simulation
from tests.storage.test_format_1 import FIXTURE
from tests.support import finding, gate, joined, measured, value

pytestmark = pytest.mark.usefixtures("quick_judge")
ORACLES = {"recall": recall_score, "precision": precision_score, "f1": f1_score, "accuracy": accuracy_score}
MODEL = {"columns": {"score": "s"}, "score_threshold": 0.5}
FLOOR = [{"metric": "expected_recall", "min": 0.3}]
WITHIN = {"metric": "expected_recall", "against": "highest", "min_ratio": 0.8, "within": ["h"]}
WAITING = {"labels": "none", "baseline": {"run": "labelled"}, "checks": FLOOR}


def population(seed, rows=5_000, centre=-2, offset=0, **constants):
    """The true log odds are the score's, plus `offset`."""
    rng = np.random.default_rng(seed)
    odds = rng.normal(centre, 3, rows)
    label = (rng.random(rows) < expit(odds + offset)).astype(int)
    table = pl.DataFrame({"s": expit(odds), "label": label, "amount": rng.lognormal(0, 0.5, rows)})
    return table.with_columns(prediction=(odds >= 0).astype(int), **{k: pl.lit(v) for k, v in constants.items()})


def truth(table, name="recall", weights=None):
    return ORACLES[name](table["label"], table["prediction"], sample_weight=weights and table[weights])


def store(project, table, **config):
    project.configure(table, **MODEL | {"output": "labelled", "checks": []} | config)
    project.command("run", "--report-only").expect(0)


def expect(table, **config):
    return gate(table.drop("label"), **MODEL | WAITING | config)


def run(project, table, *flags, **config):
    return project.configure(table.drop("label"), **MODEL | WAITING | config).command("run", *flags)


@pytest.mark.parametrize(
    "config",
    [
        {},
        {"stored_scores": "exact"},
        {"score_threshold": None},
        {"columns": {"score": "s", "weight": "amount"}},
    ],
)
def test_the_baselines_own_rows_are_expected_to_give_what_their_labels_did(project, config):
    table = joined(population(0, g="a"), population(1, 1_000, offset=2, g="b"))
    store(project, table, segments=["g"], **config)
    result, weights = expect(table, segments=["g"], **config), config.get("columns", {}).get("weight")
    for name in ORACLES:
        for segment, rows in (({}, table), ({"g": "b"}, table.filter(g="b"))):
            assert value(result, f"expected_{name}", **segment) == pytest.approx(truth(rows, name, weights), abs=0.005)


def test_each_segment_is_corrected_and_the_whole_table_follows_their_mix(project):
    store(project, joined(population(0, 20_000, g="a"), population(1, 5_000, offset=2, g="b")), segments=["g"])
    tonight = joined(population(2, 3_000, -4, g="a"), population(3, 30_000, -4, offset=2, g="b"))
    result = expect(tonight, segments=["g"], checks=[{"metric": "expected_recall", "min": 0.42}])
    for segment, rows in (({}, tonight), ({"g": "a"}, tonight.filter(g="a")), ({"g": "b"}, tonight.filter(g="b"))):
        for name in ORACLES:
            found = measured(result, f"expected_{name}", **segment)
            assert found["low"] < truth(rows, name) < found["high"] < found["low"] + 0.16
    assert [finding(result, g=g)["status"] for g in "ab"] == ["passed", "failed"]


def test_a_large_table_is_counted_in_bins_and_a_negative_score_is_turned(project):
    def turned(table):
        return table.with_columns(s=1 - pl.col("s"))

    store(project, turned(population(0, 20_000)), score_means="negative")
    tonight = population(1, 260_000, -3)
    assert value(expect(turned(tonight), score_means="negative"), "expected_recall") == pytest.approx(
        truth(tonight), abs=0.02
    )


def test_another_threshold_and_a_broken_prediction_both_show(project):
    store(project, population(0, 20_000))
    tonight = population(1, 20_000).with_columns(prediction=(pl.col("s") >= 0.9).cast(int))
    assert value(expect(tonight, score_threshold=0.9), "expected_recall") == pytest.approx(truth(tonight), abs=0.02)
    store(project, population(0, 20_000), score_threshold=None)
    broken = tonight.with_columns(pl.col("prediction").shuffle(0))
    assert value(expect(broken, score_threshold=None), "expected_recall") == pytest.approx(truth(broken), abs=0.02)


def test_a_segment_rests_on_its_own_labels_in_the_baseline(project):
    store(project, joined(population(0, g="a"), population(1, 15, g="few")), segments=["g"])
    tonight = joined(*(population(2, g=g) for g in ("a", "few", "new")))
    result = expect(tonight, segments=["g"], evidence={"min_support": 10})
    assert [finding(result, g=g)["reason"] for g in ("a", "few", "new")] == [None, "low_support", "missing"]
    assert "it is not in the baseline run" in finding(result, g="new")["message"]
    few = measured(result, "expected_recall", g="few")
    assert few["high"] - few["low"] > 0.5
    assert value(result, "expected_recall", g="new") is None


def test_scores_that_had_no_label_could_be_anything(project):
    reviewed = population(0).with_columns(pl.when(prediction=1).then("label"))
    store(project, reviewed, max_unlabeled=1)
    found = measured(expect(population(1)), "expected_recall")
    assert found["low"] < 0.25
    assert found["high"] > 0.99
    assert found["support"] < 10


def test_rows_without_a_score_put_a_narrow_pass_in_doubt(project):
    store(project, population(0))
    tonight = joined(population(1), population(2, 2_000).with_columns(s=None))
    result = expect(tonight, max_invalid=0.5, checks=[{"metric": "expected_recall", "min": 0.6}])
    assert finding(result)["status"] == "passed"
    assert result.verdict == "inconclusive"


def test_it_is_compared_with_other_segments_and_with_what_the_baseline_measured(project):
    before = joined(population(0, g="a"), population(1, g="b"))
    store(project, before, segments=["g"])
    tonight = joined(population(2, g="a"), population(3, centre=-6, g="b"))
    for against in ("overall", "highest", {"g": "a"}, "baseline"):
        checks = [{"metric": "expected_recall", "against": against, "min_difference": -0.1}]
        result = expect(tonight, segments=["g"], checks=checks, evidence={"decide_by": "interval"})
        assert finding(result, g="b")["status"] == "failed"
        assert "doubt" not in result.summary
    assert finding(result, g="b")["comparison"]["reference_value"] == pytest.approx(truth(before.filter(g="b")))


def test_the_history_gives_its_latest_labelled_runs(project):
    def night(day, table, **config):
        project.write(f"{day}.parquet", table)
        project.configure(**MODEL | {"input": f"{day}.parquet", "history": "history"} | config)
        return project.command("run", "--as-of", f"2026-03-0{day}", "--run-id", f"night{day}")

    waiting = WAITING | {"baseline": {"history": 2}, "monitor": {"runs": 2}, "evidence": {"decide_by": "interval"}}
    night(1, population(1).drop("label"), **waiting).expect(2, "expected_recall needs a baseline that had labels")
    for day in (2, 3):
        night(day, population(day)).expect(0)
    for day in (4, 5):
        night(day, population(day).drop("label"), **waiting).expect(0)
    report = project.json()
    assert report["baseline"]["runs"] == ["night3", "night2"]
    assert report["findings"][0]["value"] == pytest.approx(truth(population(5)), abs=0.03)


def test_a_baseline_of_the_first_format_serves(project):
    shutil.copytree(FIXTURE / "reports", "labelled")
    stored = project.json("labelled/report.json")["run"]["config"]
    config = {key: stored[key] for key in ("columns", "score_threshold")}
    scores = pl.read_parquet("labelled/scores.parquet").filter(segment="{}")
    table = scores.select(pl.col("score").repeat_by("support").explode().alias(stored["columns"]["score"]), label=0)
    assert value(expect(table, **config), "expected_recall") == pytest.approx(9 / 15)


def test_judge_gives_the_same_from_bins_that_link_no_rows(project):
    store(project, population(0))
    run(project, population(1)).expect(0)
    assert pl.read_parquet("reports/predicted_scores.parquet")["rows"].min() >= 20
    project.command("judge", "reports", "-o", "again").expect(0)
    first, again = (project.json(f"{name}/report.json")["findings"][0]["value"] for name in ("reports", "again"))
    assert again == pytest.approx(first, abs=0.002)


def test_every_report_says_that_it_is_not_measured_and_no_other_run_names_it(project):
    store(project, population(0))
    printed = run(project, population(1)).expect(0).stdout
    names = "summary.md", "report.html", "report.json", "junit.xml"
    for text in (printed, *((project.folder / "reports" / name).read_text("utf-8") for name in names)):
        assert "no label was seen for them, and a change in what a score means cannot show" in " ".join(text.split())
    whole = project.json()["segments"][0]
    assert whole["counts"] is None
    assert set(whole["metrics"]) == {"selection_rate", *(f"expected_{name}" for name in ORACLES)}
    assert not any(b"expected_" in (project.folder / "labelled" / name).read_bytes() for name in names)
    assert not (project.folder / "labelled/predicted_scores.parquet").exists()


def test_labels_that_have_arrived_do_not_move_it(project):
    store(project, population(0))
    tonight = population(1, offset=3)
    both = gate(tonight, **MODEL, baseline={"run": "labelled"}, checks=FLOOR)
    assert value(both, "expected_recall") == pytest.approx(value(expect(tonight), "expected_recall"))
    assert value(both, "recall") == pytest.approx(truth(tonight))


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        ({"baseline": None}, "needs a baseline run that had labels"),
        ({"baseline": {"column": "prediction"}}, "needs a baseline run that had labels"),
        ({"columns": {}, "score_threshold": None}, "`columns.score`"),
        ({"columns": {}, "score_threshold": None, "task": "multiclass"}, "is for a binary task"),
        ({"columns": {"score": "s", "cluster": "amount"}}, "`columns.cluster`"),
        ({"checks": [FLOOR[0] | {"at": {"top": 0.1}}]}, "Remove `at`"),
        ({"labels": None, "sampled_by": []}, "no honest interval"),
        ({"segments": ["g"], "checks": [WITHIN]}, "expected_recall is none"),
        ({"checks": [{"metric": "recall", "min": 0.5}]}, "expected_recall estimates it"),
    ],
)
def test_a_config_that_cannot_give_it_is_refused(project, config, cause):
    run(project, population(0, 50), **config).expect(2, cause)


def test_a_baseline_that_cannot_tell_what_the_score_means_is_refused(project):
    table = population(0, 500, g="a")
    store(project, table, labels="none")
    run(project, table).expect(2, "needs a baseline that had labels", "`labels: none`")
    store(project, table, sampled_by=[])
    run(project, table).expect(2, "had `sampled_by`")
    store(project, table.with_columns(label=0))
    run(project, table).expect(2, "labels of both classes")
    store(project, table, columns={}, score_threshold=None)
    run(project, table).expect(2, "of the same score", "not set")
    store(project, table)
    run(project, table, columns={"score": "amount"}).expect(2, "`columns.score` is amount here and s in")
    run(project, table, score_means="negative").expect(2, "`score_means`")
    run(project, table.with_columns(pl.col("s") * 100), score_threshold=50).expect(2, "this looks like another")
    run(project, table.with_columns(s=0.9)).expect(2, "looks stuck")
    run(project, table, segments=["g"]).expect(2, 'did not count rows by "g"')
    project.configure(table, **MODEL | WAITING).command("tune").expect(2, "expected_recall sees none")


def test_a_score_that_is_stuck_in_one_segment_or_in_part_of_the_rows_is_refused(project):
    table = joined(population(0, 20_000, g="a"), population(1, 500, g="b"))
    store(project, table, segments=["g"])
    for is_stuck, words in ((pl.col("g") == "b", "stuck in g=b: 100%"), (pl.col("amount") < 0.8, "stuck: 3")):
        stuck = table.with_columns(s=pl.when(is_stuck).then(0.9).otherwise("s"))
        run(project, stuck, segments=["g"]).expect(2, words)


def test_the_calibration_is_isotonic_regression():
    table = population(0, 50_000, offset=1)
    scores = table.select(id=0, positive=pl.col("label") == 1, score="s", lowest="s", highest="s", weight=1.0)
    ours = Calibration.of(Points.of(scores.with_columns(squared=1.0)).of_whole_table())(table["s"].to_numpy())
    assert np.abs(ours - IsotonicRegression().fit_transform(table["s"], table["label"])).mean() < 0.005


def test_the_intervals_hold_when_the_scores_move():
    name = "the scores fall by a deviation"
    above, below, _ = simulation.misses((5_000, -4, 0), 25, {name: simulation.NIGHTS[name]})[name]
    assert above.mean() < 0.04
    assert below.mean() < 0.04
