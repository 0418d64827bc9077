"""`at` and `weighted: false`, against a search over every threshold with scikit-learn."""

import numpy as np
import polars as pl
import pytest
from sklearn import metrics

from segmentgate import InputError
from segmentgate.config.checks import OperatingPoint
from segmentgate.metrics.operating import InexactError, choose_threshold
from tests.support import finding, gate, rows_of

pytestmark = pytest.mark.usefixtures("quick_judge")
SCORED = {"columns": {"score": "s"}, "score_threshold": 0.5, "segments": ["g"], "max_unlabeled": 1}
WEIGHED = SCORED | {"columns": {"score": "s", "weight": "w"}}
POINTS = [{"fpr": 0.1}, {"top": 0.25}, {"recall": 0.9}, {"recall": 1}, {"top": 1}, {"threshold": 0.7}]
ORACLES = {"recall": metrics.recall_score, "precision": metrics.precision_score, "mcc": metrics.matthews_corrcoef}


def table(seed, rows=400, places=2, dtype=pl.Float64):
    rng = np.random.default_rng(seed)
    label = rng.random(rows) < 0.3
    s, old = (1 / (1 + np.exp(-rng.normal(gap * label - 1))) for gap in (2, 1))
    columns = {"label": label.astype(int), "s": s.round(places), "old": (10 * old).round(places)}
    columns |= {"g": rng.choice(["a", "b", "c"], rows, p=[0.6, 0.39, 0.01]), "w": rng.choice([0, 1, 2.5, 7], rows)}
    unlabeled = pl.Series(rng.random(rows) < 0.1)
    return pl.DataFrame(columns).with_columns(pl.when(~unlabeled).then("label"), pl.col("s").cast(dtype))


def searched(rows, point, score="s"):
    ((condition, level),) = point.items()
    if condition == "threshold":
        return level
    rows = rows.filter(pl.col("w") > 0)
    if condition == "top":
        everyone = np.append(np.ones(rows.height), 0)  # roc_curve wants a negative.
        scores, weights = np.append(rows[score], rows[score][0]), np.append(rows["w"], 1)
        _, share, thresholds = metrics.roc_curve(everyone, scores, sample_weight=weights, drop_intermediate=False)
        return thresholds[share <= level + 1e-12].min()
    rows = rows.drop_nulls("label")
    fpr, recall, thresholds = metrics.roc_curve(
        rows["label"], rows[score], sample_weight=rows["w"], drop_intermediate=False
    )
    return thresholds[fpr <= level + 1e-12].min() if condition == "fpr" else thresholds[recall >= level - 1e-12].max()


def oracle(metric, rows, threshold, score="s"):
    if metric == "selection_rate":
        return np.average(rows[score] >= threshold, weights=rows["w"])
    rows = rows.drop_nulls("label")
    return ORACLES[metric](rows["label"], (rows[score] >= threshold).cast(int), sample_weight=rows["w"])


@pytest.mark.parametrize("dtype", [pl.Float64, pl.Float32])
@pytest.mark.parametrize("weighted", [True, False])
def test_the_threshold_and_each_segments_value_are_those_of_a_search(dtype, weighted):
    rows = table(1, dtype=dtype)
    rows = rows.drop_nulls("label") if weighted else rows
    assert (rows["s"] == 0.7).any()
    asked = [(metric, point) for metric in (*ORACLES, "selection_rate") for point in POINTS]
    checks = [{"metric": metric, "at": point, "min": 0, "weighted": weighted} for metric, point in asked]
    findings = gate(rows, checks=checks, **WEIGHED).findings
    rows = rows if weighted else rows.with_columns(w=1.0)
    for (metric, point), own in zip(asked, findings.partition_by("check"), strict=True):
        threshold = searched(rows, point)
        assert own["threshold"].unique().to_list() == [threshold]
        for segment in ({}, {"g": "a"}, {"g": "b"}):
            (found,) = rows_of(own, segment)
            expected = oracle(metric, rows.filter(True, **segment), threshold)
            # Where scikit-learn says 0 for 0/0, the gate says undefined.
            assert (found["value"] or 0) == pytest.approx(expected), (metric, point, segment)


@pytest.mark.parametrize("dtype", [pl.Float64, pl.Float32])
def test_with_many_scores_the_counts_are_exact_and_little_is_given_up(dtype):
    rows = table(2, 330_000, 12, dtype).drop_nulls("label").sort("s")
    points = [{"fpr": 0.01}, {"top": 0.05}, {"recall": 0.9}, {"recall": 1}, {"threshold": 0.7}]
    findings = gate(rows, checks=[{"metric": "recall", "at": point, "min": 0} for point in points], **WEIGHED).findings
    for point, own in zip(points, findings.partition_by("check"), strict=True):
        threshold, best = own["threshold"][0], searched(rows, point)
        exact = rows if "threshold" in point else rows.cast({"s": pl.Float64})
        for segment in ({}, {"g": "c"}):
            expected = oracle("recall", exact.filter(True, **segment), threshold)
            assert rows_of(own, segment)[0]["value"] == pytest.approx(expected, abs=1e-12)
        differs = (pl.col("s") >= threshold) != (pl.col("s") >= best)
        given_up = exact.drop_nulls("label").group_by("label").agg((pl.col("w") * differs).sum() / pl.sum("w"))
        assert given_up["w"].max() <= 0.001
        lost = pl.col("s").is_between(best, threshold, "left") if "recall" in point else differs & (pl.col("s") < best)
        assert exact.filter(lost, pl.col("w") > 0, pl.col("label").is_not_null()).is_empty()


@pytest.mark.parametrize("dtype", [pl.Float64, pl.Float32])
@pytest.mark.parametrize("against", [None, "overall", "highest", {"g": "a"}])
def test_a_fixed_threshold_gives_the_findings_of_a_run_at_that_threshold(against, dtype):
    rows = table(3).with_columns(pl.col("s").cast(pl.Float32).cast(dtype))
    bound = "min_ratio" if against else "min"
    check = {"metric": "recall", "against": against, bound: 0.6, "overrides": [{"where": {"g": "b"}, bound: 0.1}]}
    config = WEIGHED | {"evidence": {"decide_by": "interval", "min_support": 5}}
    at = gate(rows, checks=[check | {"at": {"threshold": 0.7}}], **config).findings
    plain = gate(rows, checks=[check], **config | {"score_threshold": 0.7}).findings
    assert "threshold" not in plain
    assert at.drop("check", "message", "threshold").equals(plain.drop("check", "message"))


@pytest.mark.parametrize("metric", ["recall", "f1", "roc_auc", "average_precision", "brier", "calibration", "cost"])
def test_by_rows_gives_the_findings_of_a_run_without_weights(metric):
    rows = table(4).with_columns(pl.col("old") / 10)
    checks = [{"metric": metric, "min": 0.5}, {"metric": metric, "against": "baseline", "min_difference": 0}]
    config = {"baseline": {"score": "old", "score_threshold": 0.5}, "costs": {"fn": 5, "fp": 1}}
    by_rows = gate(rows, checks=[check | {"weighted": False} for check in checks], **WEIGHED, **config).findings
    plain = gate(rows, checks=checks, **SCORED, **config).findings
    for column in ("value", "low", "high", "support", "status"):
        assert by_rows[column].to_list() == pytest.approx(plain[column].to_list())
    assert by_rows["message"].str.replace(" by rows", "").equals(plain["message"])


def test_a_multiclass_check_by_rows_counts_a_class_that_has_no_weight():
    rows = {"label": list("aabbc"), "prediction": list("abbbc"), "w": [9, 1, 1, 1, 0]}
    checks = [{"metric": "recall", "min": 0, "weighted": False}]
    findings = gate(rows, task="multiclass", columns={"weight": "w"}, checks=checks).findings
    assert findings.select("class", "value").rows() == [("a", 0.5), ("b", 1), ("c", 1)]


def test_an_area_by_rows_is_close_where_the_weights_hide_a_crowded_bin():
    rng = np.random.default_rng(9)
    rows = table(9, 900_000, 12).select("label", "s", g=pl.lit("a"), w=1.0)
    # Each class has too many scores to be counted exactly, and a positive outranks its close neighbours.
    label, apart = np.arange(10_000) % 2, np.arange(10_000) < 200
    s = np.where(apart, 0.9 * label, 0.5 + 1e-3 * rng.integers(0, 50, 10_000) + 1e-10 * (label + rng.random(10_000)))
    hidden = pl.DataFrame({"label": label, "s": s, "g": "b", "w": apart * 1.0})
    check = {"metric": "roc_auc", "weighted": False, "min": 0}
    found = finding(gate(pl.concat([rows, hidden]), checks=[check], **WEIGHED), g="b")
    assert found["value"] == pytest.approx(metrics.roc_auc_score(label, s), abs=1e-3)


def test_a_baseline_gets_its_own_threshold():
    rows, point = table(5), {"fpr": 0.1}
    check = {"metric": "recall", "at": point, "against": "baseline", "min_difference": 0}
    found = finding(gate(rows, checks=[check], baseline={"score": "old", "score_threshold": 1}, **WEIGHED), g="a")
    new, old = (oracle("recall", rows.filter(g="a"), searched(rows, point, score), score) for score in ("s", "old"))
    assert found["value"] == pytest.approx(new - old)
    assert found["low"] < found["value"] < found["high"]
    assert f"at threshold {searched(rows, point)} (the baseline's: {searched(rows, point, 'old')})" in found["message"]


@pytest.mark.parametrize(
    ("labels", "point"),
    [([0, 1, 0], {"fpr": 0.1}), ([1, 1, 1], {"fpr": 1}), ([0, 0, 0], {"recall": 0}), ([1, 1, 0], {"top": 0.3})],
)
def test_where_no_score_meets_the_condition_nothing_passes(labels, point):
    checks = [{"metric": "accuracy", "at": point, "min": 0, "evidence": {"allow": ["undefined"]}}]
    result = gate({"label": labels, "s": [0.9, 0.5, 0.1], "g": list("aab")}, checks=checks, **SCORED)
    assert result.findings.select("reason", "threshold").unique().rows() == [("undefined", None)]
    assert result.verdict == "inconclusive"
    assert "no score meets" in finding(result)["message"]


@pytest.mark.parametrize(
    ("check", "config", "phrase"),
    [
        ({"at": {"fpr": 0.1}}, {}, "columns.score"),
        ({"at": {"fpr": 0.1}}, {"task": "multiclass"}, "binary"),
        ({"at": {"fpr": 0.1, "top": 0.1}}, SCORED, "one condition"),
        ({"at": {}}, SCORED, "needs a condition"),
        ({"at": 0.8}, SCORED, "takes a condition"),
        ({"at": {"fpr": 5}}, SCORED, "5%"),
        ({"at": {"fpr": 0.1}, "metric": "roc_auc"}, SCORED, "does not depend on a threshold"),
        ({"at": {"fpr": 0.1}, "metric": "prevalence"}, SCORED, "does not depend on a threshold"),
        (
            {"at": {"fpr": 0.1}, "against": "baseline", "min": None, "min_ratio": 1},
            SCORED | {"baseline": {"column": "old"}},
            "baseline's scores",
        ),
        ({"weighted": True}, SCORED, "no weights"),
    ],
)
def test_what_cannot_work_is_refused(check, config, phrase):
    with pytest.raises(InputError, match=phrase):
        gate(table(0), checks=[{"metric": "recall", "min": 0.5} | check], **config)


@pytest.mark.parametrize(
    ("lowest", "point", "types"),
    [
        (None, {"recall": 0.5}, {""}),
        (float(np.float32(0.7)), {"threshold": 0.7}, {"Float32", "Float64"}),
    ],
)
def test_counts_that_cannot_place_the_threshold_are_refused(lowest, point, types):
    row = {"id": 0, "positive": True, "lowest": lowest, "highest": float(np.float32(0.7)), "support": 9, "weight": 9.0}
    with pytest.raises(InexactError):
        choose_threshold(pl.DataFrame([row]), OperatingPoint(**point), types)


def test_judge_places_a_threshold_that_the_run_did_not_ask_for(project):
    rows = table(6, dtype=pl.Float32)
    project.configure(rows, checks=[{"metric": "recall", "min": 0}], stored_scores="exact", **WEIGHED)
    project.command("run", "-o", "first").expect(0)
    checks = [{"metric": "recall", "at": point, "min": 0} for point in ({"fpr": 0.1}, {"threshold": 0.7})]
    project.configure(rows, checks=checks, **WEIGHED).command("judge", "first").expect(0)
    found = [each["value"] for each in project.json()["findings"] if not each["segment"]]
    assert found == pytest.approx([oracle("recall", rows, searched(rows, check["at"])) for check in checks])
    # The unlabeled rows' scores are stored too.
    project.configure(rows, checks=[checks[0] | {"at": {"top": 0.1}, "weighted": False}], **WEIGHED)
    project.command("judge", "first", "-o", "third").expect(0)


def test_a_baseline_run_needs_scores(project):
    rows = table(7).with_columns(prediction=(pl.col("old") > 5).cast(int))
    floor, shared = [{"metric": "recall", "min": 0}], {"segments": ["g"], "max_unlabeled": 1}
    project.configure(rows, checks=floor, **shared).command("run", "-o", "plain").expect(0)
    project.configure(rows, checks=floor, columns={"score": "old"}, stored_scores="exact", **shared).command(
        "run", "-o", "scored"
    ).expect(0)
    check = {
        "metric": "recall",
        "at": {"fpr": 0.2},
        "against": "baseline",
        "min_difference": -1,
        "segments": ["overall"],
    }
    project.configure(rows, checks=[check], **SCORED).command("run", "--baseline", "plain").expect(2, "scores")
    project.command("run", "--baseline", "scored").expect(0)
    rows = rows.with_columns(w=1.0)
    expected = oracle("recall", rows, searched(rows, check["at"], "old"), "old")
    assert project.json()["findings"][0]["comparison"]["reference_value"] == pytest.approx(expected)


def test_tune_sweeps_a_check_by_rows_and_holds_an_operating_point_still(project):
    rows = table(8).filter(pl.col("g") != "c")
    checks = [{"metric": "recall", "weighted": False, "min": 0.8}, {"metric": "recall", "at": {"fpr": 0.2}, "min": 0.3}]
    against = {"against": "baseline", "min_difference": -1, "evidence": {"decide_by": "interval"}}
    compared = [{"metric": "recall", "at": {"top": 0.2}} | against, {"metric": "f1", "weighted": False} | against]
    baseline = {"score": "old", "score_threshold": 5}
    project.configure(rows, checks=checks + compared, baseline=baseline, **WEIGHED).command("tune").expect(0)
    (passing,) = project.json("reports/tune.json")["passing"]
    limit = min(searched(rows.filter(g=g).with_columns(w=1.0), {"recall": 0.8}) for g in "ab")
    assert passing["to"] == limit
    project.configure(rows, checks=[checks[0], checks[1] | {"min": 0.99}], **WEIGHED)
    assert "recall at fpr 0.2 in the whole table passes at no threshold" in project.command("tune").expect(1).stdout
