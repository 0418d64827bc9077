"""Stored scores link no rows, and what is judged from them holds for the scores themselves."""

from datetime import date
from functools import reduce
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import average_precision_score, brier_score_loss, roc_auc_score

from segmentgate.config.load import Settings
from segmentgate.counting.counts import merged
from segmentgate.gate.decision import decide, polars_judge
from segmentgate.gate.measured_checks import measure_check
from segmentgate.gate.stored_scores import counts_to_store
from segmentgate.metrics.measurements import Measurements
from segmentgate.metrics.views.of_checks import views
from segmentgate.plan.plan import Plan
from tests.metrics.tables import measurements

pytestmark = pytest.mark.usefixtures("quick_judge")
SCORED = {"columns": {"score": "s"}, "score_threshold": 0.5, "segments": ["sex"], "max_unlabeled": 1}
TRAITS = ["sex", "race", "region"]
AT_POINTS = [
    {"metric": metric, "at": point, "min": 0}
    for metric, point in (
        ("recall", {"fpr": 0.01}),
        ("precision", {"recall": 0.9}),
        ("f1", {"top": 0.2}),
        ("mcc", {"threshold": 0.7}),
    )
]
AREAS = [{"metric": metric, "min": 0} for metric in ("roc_auc", "average_precision")]


def people(rows, seed=0, places=15):
    rng = np.random.default_rng(seed)
    label = rng.random(rows) < 0.3
    s, old = ((1 / (1 + np.exp(-rng.normal(gap * label - 1)))).round(places) for gap in (2, 1))
    traits = {name: rng.choice(list("abcde"[:size]), rows) for name, size in zip(TRAITS, (2, 4, 5), strict=True)}
    more = {"w": rng.choice([0, 1, 2.5], rows), "c": rng.integers(0, rows, rows)}
    return pl.DataFrame({"label": label.astype(int), "s": s, "old": old, **traits, **more})


def stored(table, **config):
    return counts_to_store(measurements(table, **SCORED | config))


@np.errstate(all="ignore")
def judged(counts, earlier=None, **config):
    """The findings, each with the limits of its value."""
    config = Settings.from_mapping(SCORED | config).validated()
    by_check = views(Measurements.of(counts, Plan.of(config), earlier), earlier)
    measured_checks = [measure_check(number, view, date.today()) for number, view in enumerate(by_check)]
    least, most = np.hstack([each.measure.limits for each in measured_checks])
    return decide(measured_checks, polars_judge, strict=False).with_columns(least=least, most=most)


def rebuilt(folder):
    """The people whose label and traits follow from joining the segmentations on the score."""
    scores = pl.read_parquet(folder / "scores.parquet").filter(rows=1)
    sides = (
        scores.filter(segmentation=name).select("positive", "score", pl.col("segment").alias(name)) for name in TRAITS
    )
    alone = scores.filter(segment="{}").select("positive", "score")
    return reduce(lambda found, side: found.join(side, ["positive", "score"]), sides, alone)


def test_joining_on_the_score_rebuilds_nobody(project):
    table, config = people(5_000), SCORED | {"segments": TRAITS}
    project.configure(table, stored_scores="exact", **config).command("run", "-o", "private").expect(0)
    assert rebuilt(Path("private")).height == 5_000
    project.configure(table, **config).command("run").expect(0)
    assert rebuilt(Path("reports")).is_empty()


def test_no_file_holds_a_score_of_one_row(project):
    table = people(600).with_columns(region=pl.when(pl.int_range(600) > 0).then("region").otherwise(pl.lit("lone")))
    config = {"columns": {"score": "s", "cluster": "c"}, "baseline": {"score": "old", "score_threshold": 0.5}}
    checks = [{"metric": "recall", "min": 0.5, "segments": ["overall"]}]
    project.configure(table, checks=checks, **SCORED | config | {"segments": TRAITS}).command("run").expect(0)
    for path in Path("reports").glob("*.parquet"):
        if path.name != "metrics.parquet":
            numbers = pl.read_parquet(path).select(pl.selectors.float()).to_numpy().ravel()
            assert not np.isin(numbers, table.select("s", "old").to_numpy()).any(), path.name


def assert_links_no_rows(tables, scores):
    owners = [name for name in ("of_baseline", "model", "class", "positive") if name in tables[()]]
    bins = [*owners, "score", "lowest", "highest"]
    whole = tables[()].group_by(bins).agg(pl.sum("rows", "support"))
    assert whole.filter(pl.col("support") < 20, pl.col("rows") < pl.sum("rows").over(owners)).is_empty()
    for table in tables.values():
        assert table.group_by(bins).agg(pl.sum("rows", "support")).sort(bins).equals(whole.sort(bins))
    values, shared = np.unique(scores, return_counts=True)
    assert not np.isin(whole.select(bins[-3:]).to_numpy(), values[shared < 20]).any()


@pytest.mark.parametrize(
    ("rows", "places", "config"),
    [
        (3, 15, {}),
        (70, 1, {}),
        (3_000, 2, {"score_means": "negative"}),
        (3_000, 15, {"columns": {"score": "s", "weight": "w", "cluster": "c"}}),
        (3_000, 3, {"baseline": {"score": "old", "score_threshold": 0.5}}),
        (260_000, 15, {"columns": {"score": "s", "cluster": "c"}}),
    ],
)
def test_a_bin_holds_twenty_rows_of_a_class_or_all_and_is_the_same_in_every_segment(rows, places, config):
    table = people(rows, places=places).with_columns(
        pl.when(pl.int_range(rows) % 9 < 8).then("label"), rare=pl.int_range(rows) % 500 == 0
    )
    counts = stored(table, segments=["sex", "rare"], checks=AT_POINTS, **config)
    for name in {"scores", "cluster_scores"} & counts.tables.keys():
        scores = table.select("s", "old").to_numpy() * (-1 if "score_means" in config else 1)
        assert_links_no_rows(counts.tables[name], scores)


def test_class_scores_are_stored_alike_and_keep_their_areas():
    table = people(900).with_columns(label=pl.col("label") + (pl.col("race") == "a"), p_0="old", p_1="s", p_2="s")
    config = {"task": "multiclass", "columns": {"scores": "p_*", "cluster": "c"}, "score_threshold": None}
    config["checks"] = [{"metric": metric, "min": 0} for metric in ("roc_auc", "macro_average_precision")]
    whole, counts = measurements(table, **SCORED | config).counts, stored(table, **config)
    for name in ("class_scores", "cluster_class_scores"):
        assert_links_no_rows(counts.tables[name], table.select("s", "old").to_numpy())
    true = judged(whole, **config)["value"]
    assert judged(counts, **config)["least"].to_list() == pytest.approx(true.to_list())
    pooled = judged(merged([stored(half, **config) for half in table.iter_slices(450)]), **config)
    assert (pooled["least"] < true).all()
    assert (true < pooled["most"]).all()


@pytest.mark.parametrize("config", [{}, {"score_means": "negative"}, {"columns": {"score": "s", "weight": "w"}}])
def test_one_run_keeps_its_own_figures(config):
    by_rows = [check | {"weighted": False} for check in AREAS + AT_POINTS] if "columns" in config else []
    table, config = people(400), config | {"checks": AREAS + AT_POINTS + by_rows}
    own, again = (
        judged(measurements(table, **SCORED | config).counts, **config),
        judged(stored(table, **config), **config),
    )
    for column in ("value", "least", "most", "support", "status"):
        assert again[column].to_list() == pytest.approx(own[column].to_list())


@pytest.mark.parametrize("against", [None, "overall", "highest", {"sex": "a"}])
@pytest.mark.parametrize(("rows", "places"), [(60, 15), (1_500, 1), (1_500, 2), (6_000, 15)])
def test_pooled_runs_have_limits_and_intervals_that_hold_those_of_all_the_rows(rows, places, against):
    table = people(rows, seed=rows, places=places)
    bound = {"against": against, "min": None, "min_difference": -1} if against else {}
    config = {"columns": {"score": "s", "weight": "w"}, "checks": [check | bound for check in AREAS + AT_POINTS]}
    first, second, third = table.iter_slices(rows // 3)
    parts = [
        stored(first, columns=config["columns"]),
        stored(second, **config),
        stored(third, stored_scores="exact", **config),
    ]
    true = judged(measurements(table, **SCORED | config).counts, **config)
    once = merged(parts)
    twice = counts_to_store(Measurements.of(once, Plan.of(Settings.from_mapping(SCORED | config).validated())))
    assert_links_no_rows(twice.scores, table["s"].to_numpy())
    for counts in (once, twice):
        both = judged(counts, **config).join(true.drop_nulls("value"), ["number", "id"]).drop_nulls("value")
        assert both.height
        assert both.filter(~pl.col("value_right").is_between(pl.col("least") - 1e-9, pl.col("most") + 1e-9)).is_empty()
        assert both.filter(
            pl.max_horizontal(pl.col("low") - pl.col("low_right"), pl.col("high_right") - pl.col("high")) > 0.02
        ).is_empty()


@pytest.mark.parametrize(
    ("metric", "oracle"), [("roc_auc", roc_auc_score), ("average_precision", average_precision_score)]
)
def test_a_pooled_area_is_judged_only_where_the_bins_settle_it(metric, oracle):
    table = people(10_000)
    counts, true = merged([stored(half) for half in table.iter_slices(5_000)]), oracle(table["label"], table["s"])
    evidence = {"allow": ["uncertain", "undefined", "low_support"]}
    checks = [{"metric": metric, "min": true + gap, "segments": ["overall"]} for gap in (-0.08, 1e-6, 0.06)]
    findings = judged(counts, checks=checks, evidence=evidence)
    assert findings.select("status", "reason", "allowed").rows() == [
        ("passed", None, False),
        ("inconclusive", "coarse_scores", False),
        ("failed", None, False),
    ]
    assert findings["value"][0] == pytest.approx(true, abs=0.005)


def test_bins_that_hide_a_proof_are_not_let_through_as_uncertain():
    table = people(1_000)
    check = {"metric": "recall", "at": {"fpr": 0.05}, "min": 0, "segments": ["overall"]}
    config = {"evidence": {"decide_by": "interval", "allow": ["uncertain"]}}
    whole = measurements(table, **SCORED).counts
    config["checks"] = [check | {"min": judged(whole, checks=[check])["high"][0] + 0.002}]
    assert judged(whole, **config)["status"].to_list() == ["failed"]
    assert judged(stored(table), **config).select("reason", "allowed").rows() == [("coarse_scores", False)]


def test_a_fixed_threshold_stays_exact_over_runs_that_have_the_check():
    table, checks = people(300), [{"metric": "recall", "at": {"threshold": 0.9}, "min": 0}]
    found = judged(merged([stored(part, checks=checks) for part in table.iter_slices(100)]), checks=checks)
    true = (table.filter(label=1)["s"] >= 0.9).mean()
    assert found.select("least", "most").row(0) == pytest.approx((true, true))


def test_the_losses_of_a_few_rows_are_rounded_within_known_limits():
    table = people(300).with_columns(sex=pl.when(pl.int_range(300) < 3).then(pl.lit("few")).otherwise(pl.lit("many")))
    found = judged(stored(table), checks=[{"metric": "brier", "max": 1}])
    whole, few, many = (
        brier_score_loss(part["label"], part["s"], labels=[0, 1]) for part in (table, table[:3], table[3:])
    )
    assert found["value"][[0, 2]].to_list() == pytest.approx([whole, many])
    assert found["value"][1] != pytest.approx(few)
    assert 0.9 * few < found["least"][1] < few < found["most"][1] < 1.1 * few


def test_infinite_scores_stay_at_the_ends():
    table = people(200).with_columns(pl.col("s").replace(pl.col("s").top_k(3), np.inf))
    counts = merged([stored(half) for half in table.iter_slices(100)])
    true = judged(measurements(table, **SCORED).counts, checks=AREAS + AT_POINTS)["value"]
    found = judged(counts, checks=AREAS + AT_POINTS)
    assert ((found["least"] <= true) & (true <= found["most"])).all()


def test_the_monitor_does_not_pass_a_breach_that_only_the_bins_keep_from_proof(project):
    config = {
        "history": "history",
        "monitor": {"runs": 6},
        "evidence": {"decide_by": "interval", "allow": ["uncertain"]},
    }
    config["checks"] = [{"metric": "roc_auc", "min": 0.95, "segments": ["overall"]}]
    codes = []
    for day in range(1, 7):
        project.write(f"{day}.parquet", people(150, seed=day))
        project.configure(input=f"{day}.parquet", **SCORED | config)
        codes.append(project.command("run", "--as-of", f"2026-01-0{day}", "--run-id", day).code)
    assert codes[0] == 0
    assert (codes[-1], project.json()["findings"][0]["reason"]) == (3, "coarse_scores")
