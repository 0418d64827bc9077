"""Intervals for rows that come in clusters."""

import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm
from polars.testing import assert_frame_equal

from segmentgate.errors import InputError
from segmentgate.metrics.confusion import Targets
from segmentgate.metrics.intervals import Level
from segmentgate.metrics.registry import METRICS
from tests.benchmarks.clusters import measured_of, passes, population, widths
from tests.support import finding, gate, measured, outcomes

pytestmark = pytest.mark.usefixtures("quick_judge")

BY_INTERVAL = {"decide_by": "interval", "min_support": 1}
SCORED = {"columns": {"score": "score"}, "costs": {"fn": 5, "fp": 1}, "segments": ["side"]}
PAIRED = {"baseline": {"score": "old_score", "score_threshold": 0.5}}


def patients(clusters=200, classes=2, seed=0):
    rng = np.random.default_rng(seed)
    table = population(rng, 1, clusters, False, 0.4, 0.8, classes=classes)
    old_score = (pl.col("old") + rng.random(table.height)) / 2
    return table.with_columns(old_score=old_score, weight=rng.choice([0, 0.5, 2], table.height))


def clustered(table, **config):
    return gate(table, **config | {"columns": config.get("columns", {}) | {"cluster": "cluster"}})


def width(row):
    return row["high"] - row["low"]


@pytest.mark.parametrize("weight", [None, "weight"])
@pytest.mark.parametrize("classes", [2, 4])
def test_clusters_widen_every_interval_and_change_nothing_else(classes, weight):
    table = patients(classes=classes).with_columns(label=pl.when(pl.int_range(pl.len()) % 50 > 0).then("label"))
    config = SCORED if classes == 2 else {"task": "multiclass", "segments": ["side"], "columns": {}}
    config = config | {"columns": config["columns"] | {"weight": weight}, "max_unlabeled": 0.1}
    plain, ours = gate(table, **config).metrics, clustered(table, **config).metrics
    assert_frame_equal(plain.drop("low", "high"), ours.drop("low", "high"))
    assert (ours["low"] < plain["low"]).all()
    assert (ours["high"] > plain["high"]).all()
    assert (width(ours) < 3 * width(plain)).all()


def test_the_width_is_that_of_a_cluster_robust_regression():
    table = patients(2000)
    right = (table["label"] == table["prediction"]).to_numpy() * 1.0
    fit = sm.OLS(right, np.ones(len(right))).fit(cov_type="cluster", cov_kwds={"groups": table["cluster"].to_numpy()})
    assert width(measured(clustered(table), "accuracy")) == pytest.approx(np.ptp(fit.conf_int()), rel=0.1)


def test_clusters_of_one_row_cost_next_to_nothing():
    table = patients(2000).with_columns(cluster=pl.int_range(pl.len()))
    assert (width(clustered(table, **SCORED).metrics) < 1.15 * width(gate(table, **SCORED).metrics)).all()


@pytest.mark.parametrize("count", [30, 30_000])
def test_without_an_error_a_cluster_counts_as_one_row(count):
    table = outcomes(tp=10 * count).with_columns(cluster=pl.int_range(pl.len()) // 10)
    one_each = width(measured(gate(outcomes(tp=count)), "recall"))
    assert width(measured(clustered(table), "recall")) == pytest.approx(one_each, rel=0.25)


CHECKS = [
    {"metric": "recall", "min": 0.1},
    {"metric": "roc_auc", "min": 0.1},
    {"metric": "brier", "max": 0.9},
    {"metric": "recall", "at": {"fpr": 0.3}, "min": 0.1},
    {"metric": "recall", "at": {"threshold": 0.4}, "against": "overall", "min_difference": -0.3},
    {"metric": "recall", "weighted": False, "min": 0.1},
    {"metric": "recall", "against": {"side": 0}, "min_ratio": 0.3},
    {"metric": "recall", "against": "highest", "min_ratio": 0.3},
    {"metric": "mcc", "against": "overall", "min_difference": -0.4},
    *({"metric": name, "against": "baseline", "min_difference": -0.3} for name in ("f1", "mcc", "roc_auc")),
    *({"metric": name, "against": "baseline", "max_difference": 0.5} for name in ("brier", "cost", "lr_negative")),
]
EVERYTHING = SCORED | PAIRED | {"columns": {"score": "score", "weight": "weight"}, "checks": CHECKS}


def test_one_cluster_alone_proves_nothing():
    table = patients()
    assert set(clustered(table, evidence=BY_INTERVAL, **EVERYTHING).findings["status"]) == {"passed"}
    alone = clustered(table.with_columns(cluster=7), evidence=BY_INTERVAL, **EVERYTHING)
    assert set(alone.findings["reason"]) == {"uncertain"}


def test_copies_of_rows_prove_no_more_than_the_rows():
    rows = patients(40).with_columns(cluster=pl.int_range(pl.len()))
    plain, copied = gate(rows, **EVERYTHING).findings, clustered(pl.concat([rows] * 10), **EVERYTHING).findings
    ratios = (width(copied) / width(plain)).filter(pl.Series(plain["metric"] != "roc_auc"))
    assert ratios.is_between(0.75, 1.35).all()


def test_segments_that_move_against_each_other_in_a_cluster_are_compared_more_warily():
    rows = pl.DataFrame({"cluster": np.arange(4000) // 20, "side": np.arange(4000) % 2, "label": 1})
    check = {"metric": "recall", "against": {"side": 0}, "min_difference": -0.5}
    alike, opposed = (
        width(finding(clustered(rows.with_columns(prediction=found % 2), checks=[check]), side="1"))
        for found in (pl.col("cluster"), pl.col("cluster") + pl.col("side"))
    )
    assert opposed == pytest.approx(2 * 1.96 / np.sqrt(200), rel=0.2)
    assert alike < opposed / 2


def test_more_cases_are_more_clusters():
    table = outcomes(tp=270, fn=30).with_columns(cluster=pl.int_range(pl.len()) // 10)
    config = {"evidence": BY_INTERVAL, "checks": [{"metric": "recall", "min": 0.8}]}
    more = finding(clustered(table, **config))["more_cases"]
    assert 200 < more < 600
    grown = pl.concat(table.with_columns(pl.col("cluster") + 30 * copy) for copy in range(3))
    assert clustered(grown, **config).verdict == "passed"


@pytest.mark.parametrize(("size", "doubts"), [(1, {"proven_breach", "unlabeled_segment"}), (25, set())])
def test_a_doubt_beyond_chance_takes_several_clusters(size, doubts):
    unlabeled = outcomes(tp=25, g="dark").with_columns(label=pl.lit(None, pl.Int64))
    table = pl.concat([outcomes(tp=1000, g="large"), outcomes(fn=25, g="small"), unlabeled])
    result = clustered(
        table.with_columns(cluster=pl.int_range(pl.len()) // size),
        segments=["g"],
        max_unlabeled=0.1,
        evidence={"min_support": 30, "allow": ["low_support", "undefined"]},
    )
    codes = {notice["code"] for notice in result.notices}
    assert codes & {"proven_breach", "unlabeled_segment"} == doubts


def test_a_null_cluster_makes_the_row_invalid():
    table = outcomes(tp=4).with_columns(cluster=pl.Series(["a", "b", " ", None]))
    with pytest.raises(InputError, match=r"2 of 4 rows are invalid.*cluster"):
        clustered(table)
    assert measured(clustered(table, max_invalid=0.5), "recall")["support"] == 2


def test_too_many_cells_by_cluster_are_refused(monkeypatch):
    monkeypatch.setattr("segmentgate.counting.counts.MAX_BUCKET_CELLS", 100)
    with pytest.raises(InputError, match=r"columns\.cluster.*the limit"):
        clustered(patients())


def test_scores_in_coarse_bins_give_about_the_same_intervals(monkeypatch):
    table = patients(2000).with_columns(pl.col("score") + np.random.default_rng(0).random(20_000) / 20)
    exact = clustered(table, **EVERYTHING)
    monkeypatch.setattr("segmentgate.counting.histogram.binary.EXACT_ROWS", 1000)
    assert (width(clustered(table, **EVERYTHING).findings) / width(exact.findings)).is_between(0.9, 1.1).all()
    # Where no check asks, a segment's clusters are taken at their worst.
    unasked = clustered(table, **SCORED | {"columns": EVERYTHING["columns"]})
    for name in ("roc_auc", "brier"):
        assert 1 < width(measured(unasked, name, side="0")) / width(measured(exact, name, side="0")) < 2


@pytest.mark.parametrize("point", [(10, False, 0.5, 0.7), (30, False, 0.5, 0.9), (30, True, 0.5, 0.7, True, 3)])
def test_few_samples_on_the_bound_pass(point):
    assert max(passes(500, *point).values()) <= 0.05


def test_the_width_is_near_a_cluster_bootstraps():
    ratios = widths(5, 100, 0.3, 0.8)
    assert all(0.75 <= ratio <= 1.25 for (kind, _), ratio in ratios.items() if kind == "shares")


@pytest.mark.parametrize("config", [SCORED, {"labels": "none", "checks": [], "columns": {}}])
def test_counts_in_clusters_equal_the_rows_written_out(config):
    table = patients().select("cluster", "side", "label", "prediction", "score")
    counted = clustered(table.group_by(pl.all()).len(), **config | {"columns": config["columns"] | {"count": "len"}})
    assert_frame_equal(counted.metrics, clustered(table, **config).metrics)


@np.errstate(all="ignore")
@pytest.mark.parametrize("columns", [{}, {"cluster": "cluster"}])
@pytest.mark.parametrize("name", ["recall", "mcc", "lr_positive", "roc_auc", "brier"])
def test_intervals_are_the_same_a_block_at_a_time(monkeypatch, name, columns):
    table = population(np.random.default_rng(0), 6, 12, True, 0.3, 0.8)
    everyone = Targets(np.arange(7), np.ones(7, int))
    estimate = measured_of(table, **columns).model.estimate(METRICS[name], everyone)
    level = Level.of(0.95).shared(np.arange(1, 8))
    at_once = np.array(estimate.interval(level))
    monkeypatch.setattr("segmentgate.metrics.estimate._BLOCK", 3)
    assert np.array(estimate.interval(level)) == pytest.approx(at_once)
