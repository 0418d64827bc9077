"""Expected confusion cells, and the metrics that follow from them. docs/before-labels.md gives the reasoning."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import polars as pl

from segmentgate.metrics.confusion import Chosen, Floats, Integers, SampleScale, Tally
from segmentgate.metrics.estimate import Estimate
from segmentgate.metrics.expected.bands import Banded, banded, in_todays_mix, quotient
from segmentgate.metrics.expected.points import Points
from segmentgate.metrics.intervals import Interval, Level, share_interval
from segmentgate.metrics.methods import Matrix, Share
from segmentgate.metrics.registry import Metric

# A band that holds less than this share of a segment holds only rounding errors.
_NOTHING = 1e-12
# By label and then by prediction, where a row is predicted right.
_RIGHT = np.eye(2)[:, :, None, None]


class _Cells(NamedTuple):
    expected: Tally
    # If each row of a band in which the baseline had no label were predicted wrong, or right.
    worst: Tally
    best: Tally
    # The part of each cell's variance that comes from the baseline's labels.
    of_labels: Matrix


@dataclass(frozen=True)
class Expectation:
    """`scores` are this run's by prediction, and `labelled` the baseline's by label. Each tally has every segment."""

    scores: pl.DataFrame
    labelled: pl.DataFrame
    counted: Tally
    measured: Tally
    # For each segment, the number of its segmentation.
    segmentations: Integers

    def estimate(self, metric: Metric, share: Share, ids: Integers) -> Estimate:
        """Its support is the lesser of the cases that are expected, and of the baseline's that stand for them."""
        tally, worst, best = (each.grown(ids, 1.0) for each in self._cells[:3])
        variance = share.total(self._cells.of_labels)[ids]
        in_baseline = np.nan_to_num(share.total(tally.weight) ** 2 / variance)
        support = np.minimum(share.total(tally.support), in_baseline).round()

        def interval(level: Level, chosen: Chosen, sample_scale: SampleScale) -> Interval:
            low, _ = share_interval(share, worst.grown(chosen, sample_scale), level)
            _, high = share_interval(share, best.grown(chosen, sample_scale), level)
            return low, high

        return Estimate(metric, share.value(tally.weight), support, tally, interval)

    @cached_property
    def _cells(self) -> _Cells:
        """Arrays are indexed by label, prediction, segment and band, or by the last few of these."""
        now, then = banded(Points.of(self.scores), Points.of(self.labelled), self.measured.weight)
        then = in_todays_mix(now, then, self.segmentations)
        in_band = then.weight.sum(0)
        is_seen = in_band > _NOTHING * in_band.sum(-1, keepdims=True)
        has_labels = is_seen.any(-1, keepdims=True)
        chance = _corrected(now, then, is_seen)
        weight = np.array([1 - chance, chance]) * now.weight * has_labels
        # A cell is as unsure as the count of labels that it was scaled from. Without one, it is a single guess.
        of_labels = weight**2 * np.where(is_seen, quotient(then.squared, then.weight**2), 1)[:, None]
        row = quotient(now.squared, now.weight)
        its_row = np.maximum(quotient(then.squared.sum(0), in_band), np.max(self.measured.heaviest, 0)[:, None])
        heaviest = np.max(self.counted.heaviest, 0) + (quotient(now.weight, in_band * is_seen) * its_row).max(-1)
        counted = self.counted.support
        rows = np.array([counted.fn + counted.tn, counted.tp + counted.fp])
        rows_by_weight = quotient(rows, now.weight.sum(-1))[..., None]

        def tally(cells: Floats) -> Tally:
            # This run's own labels will be a draw too.
            squared = of_labels * is_seen + cells * row
            sums = (each.sum(-1) for each in (cells * rows_by_weight, cells, squared))
            return Tally._make(map(_matrix, (*sums, np.array([heaviest, heaviest]))))

        worst, best = (tally(np.where(is_seen, weight, now.weight * each)) for each in (1 - _RIGHT, _RIGHT))
        return _Cells(tally(weight), worst, best, _matrix(of_labels.sum(-1)))


def _corrected(now: Banded, then: Banded, is_seen: Floats) -> Floats:
    """The chance of a positive: the calibration's, with its odds changed as it missed in that segment and band.

    A band in which the segment had no label takes the miss of the segment as a whole.
    """
    weight, squared, expected = (each.sum(0) for each in then)
    negatives, positives = then.weight

    def in_all(values: Floats) -> Floats:
        return np.asarray(values.sum(-1, keepdims=True) + quotient(squared.sum(-1), weight.sum(-1))[:, None] / 2)

    up = np.where(is_seen, positives / expected, in_all(positives) / in_all(expected))
    down = np.where(is_seen, negatives / (weight - expected), in_all(negatives) / in_all(weight - expected))
    return quotient(now.expected * up, now.expected * up + (now.weight - now.expected) * down)


def _matrix(cells: Floats) -> Matrix:
    return Matrix(tp=cells[1, 1], fp=cells[0, 1], fn=cells[1, 0], tn=cells[0, 0])
