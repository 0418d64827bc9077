import math
from functools import partial

import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics as sk

from segmentgate.metrics.registry import METRICS
from tests.metrics.tables import by_segment, metrics_of, tables

pytestmark = pytest.mark.filterwarnings("ignore")
NAN = float("nan")


def one_minus(oracle):
    return lambda *columns, **weights: 1 - oracle(*columns, **weights)


def mean_of(position):
    return lambda *columns, sample_weight: sk.accuracy_score(
        columns[position], [True] * len(columns[0]), sample_weight=sample_weight
    )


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
    "prevalence": mean_of(0),
    "selection_rate": mean_of(1),
}
WHOLE = {"accuracy": sk.accuracy_score, "balanced_accuracy": sk.balanced_accuracy_score, "mcc": sk.matthews_corrcoef}
AVERAGED = {
    f"{average}_{name}": partial(getattr(sk, f"{name}_score"), average=average)
    for average in ("macro", "weighted")
    for name in ("precision", "recall", "f1")
}
SCORED = {"roc_auc": sk.roc_auc_score, "average_precision": sk.average_precision_score}


def hold(found, expected):
    assert found["value"] == (None if math.isnan(expected) else pytest.approx(expected, abs=1e-9))


def test_every_metric_has_an_oracle():
    assert set(METRICS) == {*PER_CLASS, *WHOLE, *AVERAGED, *SCORED}


@given(tables([0, 1]), st.booleans())
def test_binary(table, weighted):
    found = metrics_of(table, segments=["g"], columns={"score": "score", "weight": "weight" if weighted else None})
    for segment, rows in by_segment(table).items():
        labels, predictions = (rows[name].to_numpy() == 1 for name in ("label", "prediction"))
        weights = rows["weight"].to_numpy() if weighted else None
        both = len(set(labels)) == 2
        undefined = {
            "balanced_accuracy": not both,
            "mcc": not both or len(set(predictions)) == 1,
            "roc_auc": not both,
            "average_precision": not labels.any(),
        }
        for name, oracle in (PER_CLASS | WHOLE | SCORED).items():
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
