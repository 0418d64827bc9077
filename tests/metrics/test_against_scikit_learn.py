import math
from functools import partial

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics as sk

from segmentgate.metrics.registry import METRICS
from tests.metrics.tables import as_chances, by_segment, metrics_of, tables

pytestmark = pytest.mark.filterwarnings("ignore")
NAN = float("nan")


def one_minus(oracle):
    return lambda *columns, **weights: 1 - oracle(*columns, **weights)


def mean_of(position):
    return lambda *columns, sample_weight: sk.accuracy_score(
        columns[position], [True] * len(columns[0]), sample_weight=sample_weight
    )


def ratio_of(above, below):
    @np.errstate(all="ignore")
    def ratio(*columns, **weights):
        return np.float64(above(*columns, **weights)) / below(*columns, **weights)

    return ratio


def mean_cost(labels, predictions, sample_weight):
    return np.average(
        COSTS["fn"] * (labels > predictions) + COSTS["fp"] * (labels < predictions), weights=sample_weight
    )


def calibration(labels, scores, sample_weight):
    return np.average(scores, weights=sample_weight) / np.average(labels, weights=sample_weight)


COSTS = {"fn": 100, "fp": 5}
RECALL, SPECIFICITY = (partial(sk.recall_score, pos_label=label, zero_division=NAN) for label in (True, False))
PER_CLASS = {
    "precision": partial(sk.precision_score, zero_division=NAN),
    "npv": partial(sk.precision_score, pos_label=False, zero_division=NAN),
    "recall": RECALL,
    "specificity": SPECIFICITY,
    "fnr": one_minus(RECALL),
    "fpr": one_minus(SPECIFICITY),
    **{
        name: partial(sk.fbeta_score, beta=beta, zero_division=NAN)
        for name, beta in (("f1", 1), ("f2", 2), ("f0_5", 0.5))
    },
    "lr_positive": ratio_of(RECALL, one_minus(SPECIFICITY)),
    "lr_negative": ratio_of(one_minus(RECALL), SPECIFICITY),
    "prevalence": mean_of(0),
    "selection_rate": mean_of(1),
}
WHOLE = {
    "accuracy": sk.accuracy_score,
    "balanced_accuracy": sk.balanced_accuracy_score,
    "mcc": sk.matthews_corrcoef,
    "kappa": sk.cohen_kappa_score,
}
AVERAGED = {
    f"{average}_{name}": partial(getattr(sk, f"{name}_score"), average=average)
    for average in ("macro", "weighted")
    for name in ("precision", "recall", "f1")
}
SCORED = {
    "roc_auc": sk.roc_auc_score,
    "average_precision": sk.average_precision_score,
    "brier": partial(sk.brier_score_loss, pos_label=True),
    "log_loss": partial(sk.log_loss, labels=[False, True]),
    "calibration": calibration,
}
PRICED = {"cost": mean_cost}


def hold(found, expected):
    assert found["value"] == (None if math.isnan(expected) else pytest.approx(expected, abs=1e-9))


def test_every_metric_has_an_oracle():
    of_sets = {"micro_precision", "micro_recall", "micro_f1"}  # In test_multilabel.py.
    expected = {f"expected_{name}" for name in ("recall", "precision", "f1", "accuracy")}  # In test_expected.py.
    assert set(METRICS) == {
        *expected,
        *PER_CLASS,
        *WHOLE,
        *AVERAGED,
        *SCORED,
        *PRICED,
        *of_sets,
        *("flip_rate", "lost_rate"),  # In tests/gate/test_audits.py.
        "macro_roc_auc",
        "macro_average_precision",
    }


@given(tables([0, 1]).map(as_chances), st.booleans())
def test_binary(table, weighted):
    columns = {"score": "score", "weight": "weight" if weighted else None}
    found = metrics_of(table, segments=["g"], columns=columns, costs=COSTS)
    for segment, rows in by_segment(table).items():
        labels, predictions = (rows[name].to_numpy() == 1 for name in ("label", "prediction"))
        weights = rows["weight"].to_numpy() if weighted else None
        both = len(set(labels)) == 2
        undefined = {
            "balanced_accuracy": not both,
            "mcc": not both or len(set(predictions)) == 1,
            "roc_auc": not both,
            "average_precision": not labels.any(),
            "calibration": not labels.any(),
        }
        for name, oracle in (PER_CLASS | WHOLE | SCORED | PRICED).items():
            answers = rows["score"].to_numpy() if name in SCORED else predictions
            hold(
                found[segment, None, name],
                NAN if undefined.get(name) else oracle(labels, answers, sample_weight=weights),
            )


@given(tables([0, 1, 2, 3]), st.booleans())
def test_multiclass(table, weighted):
    found = metrics_of(table, task="multiclass", segments=["g"], columns={"weight": "weight" if weighted else None})
    for segment, rows in by_segment(table).items():
        labels, predictions = (rows[name].to_numpy() for name in ("label", "prediction"))
        weights = rows["weight"].to_numpy() if weighted else None
        for name, oracle in (WHOLE | AVERAGED).items():
            constant = name == "mcc" and 1 in (len(set(labels)), len(set(predictions)))
            hold(found[segment, None, name], NAN if constant else oracle(labels, predictions, sample_weight=weights))
        one = predictions[0]
        for name, oracle in PER_CLASS.items():
            hold(found[segment, str(one), name], oracle(labels == one, predictions == one, sample_weight=weights))


@given(tables([0, 1, 2]), st.booleans())
def test_a_score_for_each_class(table, weighted):
    odds = pl.col("score") + 4, pl.col("prediction") * 2 + 1, pl.lit(3)
    table = table.with_columns((own / sum(odds)).alias(f"p{number}") for number, own in enumerate(odds))
    columns = {"scores": {number: f"p{number}" for number in range(3)}, "weight": "weight" if weighted else None}
    found = metrics_of(table, task="multiclass", segments=["g"], columns=columns)
    for segment, rows in by_segment(table).items():
        labels, scores = rows["label"].to_numpy(), rows["p0", "p1", "p2"].to_numpy()
        weights = {"sample_weight": rows["weight"].to_numpy() if weighted else None}
        hold(found[segment, None, "accuracy"], sk.accuracy_score(labels, scores.argmax(1), **weights))
        hold(found[segment, None, "log_loss"], sk.log_loss(labels, scores, labels=range(3), **weights))
        for name in ("roc_auc", "average_precision"):
            undefined = name == "roc_auc" and len(set(labels)) == 1
            each = {
                own: NAN if undefined else SCORED[name](labels == own, scores[:, own], **weights) for own in set(labels)
            }
            for own, expected in each.items():
                hold(found[segment, str(own), name], expected)
            hold(found[segment, None, f"macro_{name}"], np.mean([*each.values()]))


def test_likelihood_ratios_equal_those_of_scikit_learn():
    rng = np.random.default_rng(0)
    table = {"label": rng.integers(0, 2, 200), "prediction": rng.integers(0, 2, 200), "w": rng.uniform(0.5, 2, 200)}
    found = metrics_of(pl.DataFrame(table), columns={"weight": "w"})
    expected = sk.class_likelihood_ratios(table["label"], table["prediction"], sample_weight=table["w"])
    assert [found[(), None, name]["value"] for name in ("lr_positive", "lr_negative")] == pytest.approx(expected)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_sure_mistake_costs_what_it_does_in_scikit_learn(dtype):
    labels, scores = np.array([1, 0, 1, 0]), np.array([0, 1, 0.75, 0], dtype)
    found = metrics_of(pl.DataFrame({"label": labels, "s": scores}), columns={"score": "s"}, score_threshold=0.5)
    assert found[(), None, "log_loss"]["value"] == pytest.approx(sk.log_loss(labels, scores), rel=1e-6)
