"""With the true value on the bound, no design passes more than 5% of samples."""

from functools import partial

import numpy as np
import pytest

from segmentgate.metrics.comparisons import against_whole
from segmentgate.metrics.registry import METRICS
from tests.benchmarks import worst_cases
from tests.benchmarks.coverage import LEVEL, binary, drawn, everyone, model_of, multiclass, truth
from tests.benchmarks.worst_cases import SCORERS, of_area, of_mean, of_metric, of_pair, with_baseline

NEGATIVES, POSITIVES = np.array([[50.0, 50], [1, 1]]), np.array([[1.0, 1], [50, 50]])
UNFLAGGED = NEGATIVES.T
EVEN = binary(0.5, 0.8, 0.8)
HARD_POINTS = {
    "precision, few negatives kept": partial(of_metric, "precision", binary(0.1, 0.9, 0.98), NEGATIVES),
    "precision, few positives kept": partial(of_metric, "precision", binary(0.3, 0.8, 0.7), POSITIVES),
    "accuracy, few negatives kept": partial(of_metric, "accuracy", EVEN, NEGATIVES),
    "f1, few unflagged rows verified": partial(of_metric, "f1", EVEN, UNFLAGGED),
    "mcc, few unflagged rows verified": partial(of_metric, "mcc", EVEN, UNFLAGGED),
    "macro recall, one answer seldom verified": partial(
        of_metric, "macro_recall", multiclass([0.5, 0.3, 0.2], 0.8), np.tile([50.0, 1, 1], (3, 1))
    ),
    "roc_auc, few unflagged rows verified": partial(of_area, "roc_auc", 2, UNFLAGGED**0.5),
    "average precision, few negatives kept": partial(of_area, "average_precision", 2, NEGATIVES**0.5),
    "average precision, a weak model": partial(of_area, "average_precision", 0.3, np.ones((2, 2))),
    "kappa, few unflagged rows verified": partial(of_metric, "kappa", EVEN, UNFLAGGED),
    "lr_positive, few negatives kept": partial(of_metric, "lr_positive", binary(0.1, 0.6, 0.98), NEGATIVES),
    "lr_negative, few unflagged rows verified": partial(of_metric, "lr_negative", EVEN, UNFLAGGED),
    "cost, rare and dear misses": partial(of_metric, "cost", binary(0.1, 0.6, 0.98), np.ones((2, 2))),
    "brier, few unflagged rows verified": partial(of_mean, "brier", SCORERS[2], UNFLAGGED),
    "log loss, rare sure mistakes": partial(of_mean, "log_loss", SCORERS[4], np.ones((2, 2))),
    "calibration, few negatives kept": partial(of_mean, "calibration", SCORERS[0], NEGATIVES),
    "paired log loss, rare sure mistakes": partial(of_mean, "log_loss", SCORERS[3], np.ones((2, 2)), kind="difference"),
    "paired lr_positive, right answers seldom verified": partial(
        of_pair, "lr_positive", "difference", with_baseline(EVEN, (0.5, 0), (0, 0)), np.array([[50.0, 1], [1, 50]])
    ),
    "paired recall, heavy losses": partial(
        of_pair, "recall", "difference", with_baseline(EVEN, (0, 0.2), (0, 0)), UNFLAGGED
    ),
    "paired precision, few positives kept": partial(
        of_pair, "precision", "ratio", with_baseline(EVEN, (0.5, 0.5), (0.02, 0.02)), POSITIVES
    ),
}


@pytest.mark.parametrize("design", worst_cases.DESIGNS)
def test_recall_at_every_floor(design):
    for weights in worst_cases.weightings(design, (2, 50)):
        assert 0 < worst_cases.of_two_cells(weights, (10, 11, 14, 20, 200)) <= 0.05


def test_a_model_that_only_loses():
    assert 0 < worst_cases.of_pure_loss((10, 50, 110, 250)) <= 0.05


@pytest.mark.parametrize("point", HARD_POINTS)
def test_hard_points(point):
    assert HARD_POINTS[point](np.random.default_rng(0), (10, 20, 110), 2000).max() <= 0.05


def test_ordinary_weights_keep_their_power():
    assert worst_cases.power(np.random.default_rng(0), 300) >= 0.9


@np.errstate(all="ignore")
@pytest.mark.parametrize(
    ("name", "kind", "rows", "segment", "rest"),
    [
        ("lr_positive", "ratio", 255, binary(0.15, 0.97, 0.97), binary(0.15, 0.85, 0.85)),
        ("lr_positive", "difference", 255, binary(0.5, 0.97, 0.97), binary(0.5, 0.85, 0.85)),
        ("kappa", "ratio", 150, binary(0.5, 0.9, 0.9), binary(0.1, 0.6, 0.6)),
        ("mcc", "ratio", 150, binary(0.5, 0.9, 0.9), binary(0.1, 0.6, 0.6)),
    ],
)
def test_a_large_segment_with_few_of_the_whole_tables_errors(name, kind, rows, segment, rest):
    rng, runs, metric, total = np.random.default_rng(0), 4000, METRICS[name], 300
    segments = drawn(rng, segment, rows, runs)
    tables = np.concatenate([segments, segments + drawn(rng, rest, total - rows, runs)])
    sides = everyone(tables, np.arange(runs)), everyone(tables, np.arange(runs, 2 * runs))
    low, _ = against_whole(kind, metric, model_of(tables), *sides).interval(LEVEL)
    own, whole = truth(metric, segment)[0], truth(metric, rows * segment + (total - rows) * rest)[0]
    assert np.mean(low < (own / whole if kind == "ratio" else own - whole)) >= 0.96
