"""Sets of classes: the values against scikit-learn, and what the intervals allow for."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import accuracy_score, precision_recall_fscore_support
from sklearn.preprocessing import MultiLabelBinarizer

from segmentgate.metrics.confusion import Targets
from segmentgate.metrics.intervals import Level
from segmentgate.metrics.registry import METRICS
from tests.metrics.tables import by_segment, measurements, metrics_of

NAMES = ("precision", "recall", "f1")
SETS = st.lists(st.sampled_from("abcd"), max_size=4)
SCHEMA = {"g": pl.String, "label": pl.List(pl.String), "prediction": pl.List(pl.String), "weight": pl.Float64}
ROWS = st.lists(st.tuples(st.sampled_from(["x", "y", None]), SETS, SETS, st.sampled_from([0.25, 1.0, 7.5])), min_size=1)
WHOLE = Targets(np.array([0]), np.array([-1]))
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def as_sets(**matrices):
    return pl.DataFrame(
        {name: [np.flatnonzero(row).tolist() for row in held] for name, held in matrices.items()},
        dict.fromkeys(matrices, pl.List(pl.Int64)),
    )


@given(ROWS, st.booleans())
def test_values_are_scikit_learns(rows, weighted):
    table = pl.DataFrame(rows, SCHEMA, orient="row")
    found = metrics_of(table, task="multilabel", segments=["g"], columns={"weight": "weight" if weighted else None})
    for segment, own in by_segment(table).items():
        sides = own["label"].to_list(), own["prediction"].to_list()
        classes = sorted({name for side in sides for names in side for name in names})
        # With fewer than two columns scikit-learn would not take them for sets.
        true, predicted = map(MultiLabelBinarizer(classes=[*classes, "y", "z"]).fit_transform, sides)
        weight = own["weight"].to_numpy() if weighted else None
        exact = accuracy_score(true, predicted, sample_weight=weight)
        assert found[segment, None, "accuracy"]["value"] == pytest.approx(exact)
        assert {name for place, name, _ in found if place == segment} == {None, *classes}
        for average in (None, "micro", "macro", "weighted") if classes else ():
            options = {"labels": range(len(classes)), "average": average, "sample_weight": weight, "zero_division": 0}
            for name, expected in zip(NAMES, precision_recall_fscore_support(true, predicted, **options), strict=False):
                keys = [(None, f"{average}_{name}")] if average else [(each, name) for each in classes]
                for key, value in zip(keys, np.atleast_1d(expected), strict=True):
                    row = found[segment, *key]
                    assert (row["value"] is None) == (row["support"] == 0) or average == "macro"
                    assert row["value"] is None or row["value"] == pytest.approx(value)


@pytest.mark.parametrize("wrong", [0, 6])
def test_copies_of_a_class_are_no_further_evidence(wrong):
    label, prediction = np.ones((40, 1), bool), np.arange(40)[:, None] >= wrong
    one, eight = (
        metrics_of(as_sets(label=label.repeat(times, 1), prediction=prediction.repeat(times, 1)), task="multilabel")
        for times in (1, 8)
    )
    for name in (name for _, each, name in one if each is None):
        assert -0.004 < eight[(), None, name]["low"] - one[(), None, name]["low"] < 1e-4, name
    assert eight[(), None, "micro_recall"]["low"] == pytest.approx(eight[(), "0", "recall"]["low"], abs=1e-3)


@pytest.mark.parametrize("kind", ["micro", "macro", "weighted"])
def test_the_variance_bounds_that_of_whole_rows(kind):
    rng = np.random.default_rng(0)
    label = rng.random((300, 5)) < [0.6, 0.5, 0.3, 0.1, 0.05]
    prediction = label ^ (rng.random((300, 5)) < np.where(rng.random((300, 1)) < 0.2, 0.6, 0.03))
    weight = rng.choice([1.0, 3.0], 300)

    def f1(weight):
        tp, wrong, actual = (weight @ cells for cells in (label & prediction, label ^ prediction, label))
        shares = {"micro": 2 * tp + wrong, "macro": None, "weighted": actual}
        return np.average(2 * tp / (2 * tp + wrong), weights=shares[kind])

    exact = sum(((f1(weight * (1 + 1e-6 * row)) - f1(weight)) / 1e-6) ** 2 for row in np.eye(300))
    table = as_sets(label=label, prediction=prediction).with_columns(weight=weight)
    model, metric = measurements(table, task="multilabel", columns={"weight": "weight"}).model, METRICS[f"{kind}_f1"]
    variance = model.average(metric, metric.multilabel).spread.variance[0]
    assert 0.999 < variance / exact < (1.001 if kind == "micro" else 2)


@pytest.mark.parametrize("name", ["micro_f1", "macro_recall"])
def test_copies_do_not_narrow_a_paired_comparison(name):
    label, rows = np.ones((80, 1), bool), np.arange(80)[:, None]
    ends = []
    for times in (1, 6):
        sides = {"label": label, "prediction": rows >= 10, "old": (rows < 4) | (rows >= 13)}
        table = as_sets(**{side: held.repeat(times, 1) for side, held in sides.items()})
        measured = measurements(table, task="multilabel", baseline={"column": "old"})
        ends.append(measured.against_baseline("difference", METRICS[name], WHOLE).interval(Level.of(0.95)))
    (low, high), (copied_low, copied_high) = np.array(ends)[:, :, 0]
    assert low - 0.02 < copied_low <= low + 1e-3
    assert high - 1e-3 <= copied_high < high + 0.02


def test_a_class_is_judged_as_a_binary_task_is():
    rng = np.random.default_rng(1)
    label = rng.random((200, 3)) < 0.4
    sides = {"label": label} | {side: label ^ (rng.random((200, 3)) < 0.2) for side in ("prediction", "old")}
    shared = {"baseline": {"column": "old"}, "columns": {"cluster": "patient"}}
    patient = pl.Series("patient", np.arange(200) // 4)
    sets = measurements(as_sets(**sides).with_columns(patient), task="multilabel", **shared)
    binary = measurements(
        pl.DataFrame({side: held[:, 1] for side, held in sides.items()}).with_columns(patient), **shared
    )
    who, level = Targets(np.array([0]), np.array([1])), Level.of(0.95)
    for metric in (metric for metric in METRICS.values() if metric.per_class and not metric.needs_scores):
        own, paired = (
            [np.ravel(measure(each).interval(level)) for each in (sets, binary)]
            for measure in (
                lambda each, metric=metric: each.model.estimate(metric, who),
                lambda each, metric=metric: each.against_baseline("difference", metric, who),
            )
        )
        assert own[0] == pytest.approx(own[1]), metric.name
        assert paired[0] == pytest.approx(paired[1]), metric.name


def test_clusters_of_copied_rows_widen_the_averages():
    rng = np.random.default_rng(2)
    label = rng.random((150, 4)) < 0.5
    table = as_sets(label=label, prediction=label ^ (rng.random((150, 4)) < 0.2)).with_row_index("patient")
    once = metrics_of(table, task="multilabel")
    copied = metrics_of(pl.concat([table] * 9), task="multilabel", columns={"cluster": "patient"})
    for name in ("micro_precision", "micro_f1", "macro_recall", "accuracy"):
        alone, clustered = (found[(), None, name]["high"] - found[(), None, name]["low"] for found in (once, copied))
        assert 0.8 < clustered / alone < 1.4, name


def test_rows_without_classes_do_not_support_an_average():
    table = pl.DataFrame({"label": [["a"], [], *[[]] * 50], "prediction": [["a"], ["b"], *[[]] * 50]})
    found = metrics_of(table, task="multilabel")
    supports = [
        found[(), None, name]["support"] for name in ("accuracy", "micro_recall", "micro_precision", "macro_f1")
    ]
    assert supports == [52, 1, 2, 2]
