"""`sampled_by`: estimates and intervals from labels that are a random sample within strata."""

import warnings

import numpy as np
import polars as pl
import pytest
from sklearn import metrics as sklearn
from statsmodels.stats.proportion import proportion_confint

from tests.support import finding, gate, joined, measured, outcomes, value

pytestmark = pytest.mark.usefixtures("quick_judge")

REVIEWED = {"sampled_by": ["prediction"]}
COSTS = {"costs": {"fn": 10, "fp": 1}}


def unlabeled(flagged=0, unflagged=0, **constants):
    return outcomes(tp=flagged, tn=unflagged, **constants).with_columns(label=None)


def audit(labelled, missed=0, **constants):
    """Of 100,000 rows, 1,000 are flagged and all labelled, and so many of the others."""
    reviewed = outcomes(tp=800, fp=200, fn=missed, tn=labelled - missed, **constants)
    return joined(reviewed, unlabeled(unflagged=99_000 - labelled, **constants))


def population(seed=0, rows=6_000, classes=2):
    """`truth` has every label, and `label` those of a sample whose rate follows the prediction and the queue."""
    rng = np.random.default_rng(seed)
    truth, queue = rng.integers(0, classes, rows) * (rng.random(rows) < 0.5), rng.choice(["appeal", "audit"], rows)
    prediction, champion = (np.where(rng.random(rows) < p, truth, rng.integers(0, classes, rows)) for p in (0.8, 0.7))
    chosen = rng.random(rows) < np.where(prediction > 0, 0.6, 0.1) * np.where(queue == "appeal", 1, 0.5)
    columns = {"truth": truth, "prediction": prediction, "champion": champion, "queue": queue}
    columns |= {"g": rng.choice(["a", "b"], rows), "amount": rng.lognormal(size=rows), "id": np.arange(rows)}
    return pl.DataFrame(columns).with_columns(label=pl.when(pl.Series(chosen)).then("truth"))


def weighed(table):
    stands_for = (pl.len() / pl.col("label").count()).over("prediction", "queue")
    return table.with_columns(w=stands_for, stratum=pl.format("{} {}", "prediction", "queue")).drop_nulls("label")


BY_QUEUE = {"sampled_by": ["prediction", "queue"]}


@pytest.mark.parametrize(
    ("labelled", "missed", "ends"), [(990, 0, (0.6839, 1)), (990, 2, (0.5246, 0.9707)), (4950, 10, (0.6839, 0.8933))]
)
def test_the_interval_of_an_audit(labelled, missed, ends):
    found = measured(gate(audit(labelled, missed), **REVIEWED), "recall")
    assert (found["low"], found["high"]) == pytest.approx(ends, abs=1e-4)
    assert found["support"] == 800 + missed


def test_estimates_are_those_of_a_survey_library():
    with warnings.catch_warnings(action="ignore"):
        from samplics import PopParam, TaylorEstimator
    table = population(rows=60_000)
    result = gate(table, segments=["g"], **BY_QUEUE)
    for segment in ({}, {"g": "a"}):
        rows = weighed(table.filter(True, **segment))
        label, prediction = rows["label"].to_numpy(), rows["prediction"].to_numpy()
        ratios = {
            "recall": (label * prediction, label),
            "precision": (label * prediction, prediction),
            "fpr": ((1 - label) * prediction, 1 - label),
            "f1": (2 * label * prediction, label + prediction),
        }
        for metric, (above, below) in ratios.items():
            theirs, ours = TaylorEstimator(PopParam.ratio), measured(result, metric, **segment)
            theirs.estimate(y=above, x=below, samp_weight=rows["w"].to_numpy(), stratum=rows["stratum"].to_numpy())
            assert ours["value"] == pytest.approx(theirs.point_est)
            # Theirs takes the strata's sizes as fixed. Ours takes them as chance, which matters most for `fpr`.
            assert (
                0.99
                < (ours["high"] - ours["low"]) / (theirs.upper_ci - theirs.lower_ci)
                < (1.6 if metric == "fpr" else 1.3)
            )


@pytest.mark.parametrize("amounts", [False, True])
def test_many_classes_are_weighed_as_scikit_learn_does(amounts):
    table = population(classes=4)
    result = gate(table, task="multiclass", columns={"weight": "amount"} if amounts else {}, **BY_QUEUE)
    rows = weighed(table)
    answers, weights = (rows["label"], rows["prediction"]), rows["w"] * (rows["amount"] if amounts else 1)
    assert value(result, "macro_f1") == pytest.approx(
        sklearn.f1_score(*answers, average="macro", sample_weight=weights)
    )
    assert value(result, "mcc") == pytest.approx(sklearn.matthews_corrcoef(*answers, sample_weight=weights))
    matrix = result.report["segments"][0]["matrix"]
    expected = sklearn.confusion_matrix(*answers, sample_weight=weights)
    assert np.array([list(row.values()) for row in matrix.values()]) == pytest.approx(expected)
    selected = np.average(table["prediction"] == 2, weights=table["amount"] if amounts else None)
    assert value(result, "selection_rate", "2") == pytest.approx(selected)


def test_one_random_sample_is_scaled_as_a_whole():
    result = gate(joined(outcomes(tp=30, fp=10, fn=10, tn=50), unlabeled(flagged=350, unflagged=550)), sampled_by=[])
    assert result.report["segments"][0]["counts"] == pytest.approx({"tn": 500, "fp": 100, "fn": 100, "tp": 300})
    found = measured(result, "recall")
    assert (found["low"], found["high"]) == pytest.approx(proportion_confint(30, 40, method="beta"))
    assert value(result, "selection_rate") == pytest.approx(0.39)


@pytest.mark.parametrize("config", [COSTS, {"task": "multiclass"}, {"columns": {"weight": "amount"}}], ids=str)
def test_with_every_label_the_values_are_plain_and_the_intervals_no_narrower(config):
    table = population(rows=400, classes=3 if "task" in config else 2).with_columns(label="truth")
    table = joined(table, outcomes(tp=200, tn=200, g="perfect", queue="audit", amount=1.0, champion=1))
    against = [{"against": other, "min_difference": -0.1} for other in ("overall", "baseline", "highest", {"g": "a"})]
    checks = [{"metric": metric} | each for metric in ("recall", "mcc") for each in against]
    config = config | {"segments": ["g"], "baseline": {"column": "champion"}, "checks": checks}
    plain, sampled = gate(table, **config), gate(table, **config, **BY_QUEUE)
    shared = plain.metrics.join(sampled.metrics, "metric", "semi", maintain_order="left")
    for ours, theirs in ((sampled.metrics, shared), (sampled.findings, plain.findings)):
        assert ours["value"].to_numpy() == pytest.approx(theirs["value"].to_numpy(), nan_ok=True)
        assert (ours["high"] - ours["low"] >= theirs["high"] - theirs["low"] - 1e-6).all()


@pytest.mark.parametrize("config", [COSTS, {"task": "multiclass"}, {"columns": {"weight": "amount"}}], ids=str)
def test_a_stratum_with_no_label_could_hold_anything(config):
    classes = 3 if "task" in config else 2
    table = population(classes=classes).with_columns(label="truth")
    hidden = (pl.col("id") % 7 == 0) & (pl.col("g") == "a") | (pl.col("id") % 11 == 0)
    table = table.with_columns(queue=pl.when(hidden).then(pl.lit("lost")).otherwise("queue"))
    against = [{"against": other, "min_difference": -0.1} for other in ("overall", "baseline", "highest", {"g": "a"})]
    checks = [{"metric": metric} | each for metric in ("recall", "balanced_accuracy") for each in against]
    config = config | {"segments": ["g"], "baseline": {"column": "champion"}, "checks": checks}
    sampled = gate(table.with_columns(label=pl.when(~hidden).then("label")), **config, **BY_QUEUE)
    right, wrong = pl.col("prediction"), (pl.col("prediction") + 1) % classes
    by_segment = pl.when(g="a").then(right).otherwise(wrong)
    for truth in (right, wrong, by_segment, pl.col("champion"), pl.lit(0), pl.lit(1)):
        whole = gate(table.with_columns(label=pl.when(hidden).then(truth).otherwise("label")), **config)
        for ours, theirs, name in (
            (sampled.metrics, whole.metrics, "metric"),
            (sampled.findings, whole.findings, "check"),
        ):
            both = ours.join(theirs, [name, "segment", "class"], nulls_equal=True)
            assert both.height > 10
            assert both.filter(
                ~pl.col("value_right").is_between(pl.col("low") - 1e-9, pl.col("high") + 1e-9)
            ).is_empty()


def test_precision_needs_no_label_among_the_unflagged():
    result = gate(audit(0), checks=[{"metric": "precision", "min": 0.7}], **REVIEWED)
    assert (result.verdict, measured(result, "recall")["low"]) == ("passed", pytest.approx(0.008, abs=1e-3))


def test_a_class_that_is_predicted_and_never_labelled_is_not_passed_over():
    table = joined(outcomes(tp=200, fn=2, tn=200), unlabeled(flagged=50).with_columns(prediction=2))
    result = gate(table, task="multiclass", checks=[{"metric": "precision", "min": 0.5}], **REVIEWED)
    assert result.findings.select("class", "reason").rows() == [("0", None), ("1", None), ("2", "undefined")]


def test_a_proxy_narrows_an_interval_and_is_not_trusted():
    suspects = joined(outcomes(fn=100, tn=100, judge="yes"), outcomes(tp=800, fp=200, judge="yes"))
    cleared = joined(outcomes(fn=1, tn=4_999, judge="no"), unlabeled(unflagged=45_000, judge="no"))
    found = measured(gate(joined(suspects, cleared), sampled_by=["prediction", "judge"]), "recall")
    assert found["value"] == pytest.approx(800 / 910)
    assert 0.8 < found["low"] < 0.85


def test_a_thin_audit_does_not_prove_that_a_model_is_no_worse():
    check = {"metric": "recall", "against": "baseline", "min_difference": -0.05}
    for labelled, status in ((990, "inconclusive"), (49_500, "passed")):
        table = audit(labelled).with_columns(champion="prediction")
        assert finding(gate(table, baseline={"column": "champion"}, checks=[check], **REVIEWED))["status"] == status


def test_labels_may_be_a_second_table():
    table = population()
    config = {"columns": {"id": "id"}} | BY_QUEUE
    apart = gate(table.drop("label"), **config, labels=table.select("id", "label").drop_nulls())
    assert apart.metrics.equals(gate(table, **config).metrics)
