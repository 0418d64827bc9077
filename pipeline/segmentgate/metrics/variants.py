"""What a measure may really be: at the other thresholds that an operating point may have, and inside stored bins."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, Generic, TypeVar

import numpy as np

from segmentgate.metrics.confusion import Floats, Integers, SampleScale
from segmentgate.metrics.intervals import Interval, IntervalFn, Level

T = TypeVar("T")
U = TypeVar("U")


@dataclass(frozen=True)
class Variants(Generic[T]):
    """`steps` has an entry for each threshold, from the highest, and in each the extremes that stored bins allow.

    It takes the chance that the true threshold lies beyond either end. With None it gives the chosen threshold alone.
    Read backwards, each list has the opposites of its entries.
    """

    steps: Callable[[float | None], Sequence[Sequence[T]]]
    # Whether a threshold was chosen from the rows, and whether stored bins hide anything.
    chosen: bool
    coarse: bool

    @classmethod
    def only(cls, item: T) -> "Variants[T]":
        return cls(lambda _: [[item]], chosen=False, coarse=False)

    def map(self, make: Callable[[T], U]) -> "Variants[U]":
        steps = cache(lambda tail: [[make(each) for each in step] for step in self.steps(tail)])
        return Variants(steps, self.chosen, self.coarse)

    def limits(self, figure: Callable[[T], Floats]) -> Interval:
        """The least and the most of a figure at the chosen threshold. They are NaN where it may be undefined."""
        figures = [figure(each) for step in self.steps(None) for each in step]
        return np.min(figures, 0), np.max(figures, 0)

    def widened(self, alone: IntervalFn, level: Level, entries: Integers, sample_scale: SampleScale) -> Interval:
        """The interval that holds every variant's. What that adds is taken to shrink as the root of the scale."""
        low, high = self._ends(level, entries, np.min, np.max)
        if np.all(sample_scale == 1):
            return low, high
        (now_low, now_high), (grown_low, grown_high) = alone(entries, 1.0), alone(entries, sample_scale)
        return grown_low + (low - now_low) / np.sqrt(sample_scale), grown_high + (high - now_high) / np.sqrt(
            sample_scale
        )

    def innermost(self, level: Level, entries: Integers) -> Interval:
        """The highest lower end, and the lowest upper end, that the scores behind stored bins could give."""
        return self._ends(level, entries, np.fmax.reduce, np.fmin.reduce)

    def _ends(self, level: Level, entries: Integers, of_lows: Any, of_highs: Any) -> Interval:
        tails = np.broadcast_to(level.at(entries).tail, len(entries))
        if level.exact:  # Findings share their levels in many ways, and each tail takes thresholds of its own.
            tails = 2 ** np.floor(np.log2(tails))
        level = Level(level.tail, level.exact or self.chosen)
        low, high = np.empty((2, len(entries)))
        for tail in np.unique(tails).tolist():
            own = tails == tail
            steps: Any = self.steps(tail if self.chosen else None)
            ends = [np.array([each.interval_fn(level)(entries[own], 1.0) for each in step]) for step in steps]
            low[own] = np.min([of_lows(step[:, 0], 0) for step in ends], 0)
            high[own] = np.max([of_highs(step[:, 1], 0) for step in ends], 0)
        return low, high


def paired(
    own: Variants[T], other: Variants[T], compare: Callable[[T, T], U], *, one_threshold: bool = True
) -> Variants[U]:
    """Each extreme meets its opposite. Two thresholds that were chosen apart may err the same way, or opposite ways."""

    @cache
    def steps(tail: float | None) -> list[list[U]]:
        if (
            tail and one_threshold
        ):  # A gap can peak at the true threshold, and then missing it on either side hides that.
            tail /= 2
        mine, theirs = own.steps(tail), other.steps(tail)
        pairs = _side_by_side(mine, theirs)
        if not one_threshold and len(pairs) > 1:
            pairs += _side_by_side(mine, theirs[::-1])
        return [[compare(*extremes) for extremes in _side_by_side(first, second[::-1])] for first, second in pairs]

    return Variants(steps, own.chosen or other.chosen, own.coarse or other.coarse)


def _side_by_side(first: Sequence[T], second: Sequence[T]) -> list[tuple[T, T]]:
    """From both starts to both ends. The shorter list's entries repeat."""
    size = max(len(first), len(second))
    return [(first[place * len(first) // size], second[place * len(second) // size]) for place in range(size)]
