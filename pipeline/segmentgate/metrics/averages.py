"""Metrics that take all the classes of a segment together, and their variance by the delta method."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from segmentgate.metrics.confusion import Confusion, Floats
from segmentgate.metrics.intervals import Spread
from segmentgate.metrics.methods import Average, Matrix


@dataclass(frozen=True)
class Averaged:
    """`slopes` is the effect of a little more weight, by cell. The others are by segment.

    `largest_step` is the most that one row can move the value by turning from right to wrong.
    """

    value: Floats
    spread: Spread
    slopes: Floats
    largest_step: Floats
    # By pair: the slopes of a hit, a false alarm and a miss, and how far a unit of weight that turns wrong moves it.
    by_pair: tuple[Floats, Floats, Floats]
    stakes: Floats
    # By segment: the part of the spread's squared step that allows for classes of a few rows.
    of_small_classes: Floats
    # By pair: how the segment's value moves when that cell of the class grows by so much.
    effect: Callable[[str, Floats], Floats]


def averaged(average: Average, confusion: Confusion) -> Averaged:
    """The delta method: the variance is Σ w² s² over the rows, with each cell's slope s by forward differences."""
    matrix, ids = confusion.matrices.weight, confusion.pair_ids
    # What is predicted as no class is a miss, and no class of its own.
    is_class = confusion.pairs % confusion.classes < confusion.classes - 1

    def terms_of(cells: Matrix) -> list[Floats]:
        return [term * is_class for term in average.terms(cells)]

    terms = terms_of(matrix)
    sums = [confusion.by_segment(ids, term) for term in terms]
    value = average.combine(*sums)

    def effect(cell: str, extra: Floats) -> Floats:
        """How the segment's value moves when one class's cell grows."""
        moved = terms_of(matrix._replace(**{cell: getattr(matrix, cell) + extra}))
        others = (total[ids] - old + new for total, old, new in zip(sums, terms, moved, strict=True))
        return np.asarray(np.nan_to_num(average.combine(*others) - value[ids], posinf=0, neginf=0))

    actual, predicted = matrix.tp + matrix.fn, matrix.tp + matrix.fp
    smaller = np.minimum(actual, predicted)
    nudge = 1e-4 * np.where(smaller > 0, smaller, actual + predicted)
    found, missed, flagged = (np.nan_to_num(effect(cell, nudge) / nudge) for cell in ("tp", "fn", "fp"))
    label, prediction = confusion.label_pair, confusion.prediction_pair
    slopes = np.where(confusion.right, found[label], missed[label] + flagged[prediction])
    variance = confusion.by_segment(confusion.ids, slopes**2 * confusion.sums[2])

    squared = confusion.matrices.squared
    row = np.nan_to_num((squared.tp + squared.fn) / actual)
    step = np.abs(effect("tp", row) - effect("fn", row) - effect("fp", row)) * (actual > 0)
    classes = confusion.by_segment(ids, (actual > 0) * 1.0)
    # A class of a few rows understates its own variance, by about half its squared step.
    squared_steps = confusion.by_segment(ids, step**2)
    weights = confusion.weights
    gain, miss, alarm = (np.abs(effect(cell, getattr(weights.possible, cell))) for cell in ("tp", "fn", "fp"))
    excess = 1 - weights.lightest / weights.heaviest
    spread = Spread(
        variance=variance,
        step=confusion.by_segment(ids, step) / classes,
        squared_step=squared_steps / 2 + squared_steps / classes,
        heavy_loss=excess * (confusion.largest(miss) + confusion.largest(alarm)),
        heavy_gain=excess * confusion.largest(gain),
        bias=np.zeros(len(value)),
    )
    largest_step = confusion.largest(gain + miss) + confusion.largest(alarm)
    by_pair, stakes = (found, flagged, missed), np.nan_to_num(step / row)
    return Averaged(value, spread, slopes, largest_step, by_pair, stakes, squared_steps / 2, effect)
