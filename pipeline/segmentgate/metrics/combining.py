"""Intervals of differences, ratios and sums, from those of their parts: the method of variance estimates recovery."""

from typing import NamedTuple

import numpy as np

from segmentgate.metrics.confusion import Floats, Tally
from segmentgate.metrics.intervals import Interval, Level, share_interval
from segmentgate.metrics.methods import Cost, Ratio, Share


class Side(NamedTuple):
    value: Floats
    low: Floats
    high: Floats

    @classmethod
    def of(cls, share: Share, tally: Tally, level: Level) -> "Side":
        return cls(share.value(tally.weight), *share_interval(share, tally, level))

    @property
    def below(self) -> Floats:
        return np.abs(self.value - self.low)

    @property
    def above(self) -> Floats:
        return np.abs(self.high - self.value)


def combined(kind: str, a: Side, b: Side, correlation: Floats | float = 0.0) -> Interval:
    """The interval of a - b (Newcombe's) or of a / b (Donner and Zou's).

    The distances x and y to the two sides' ends add up as √(x² + y² - 2 r x y), with r their correlation. An infinite
    value has no distance to its ends, so there end meets end.
    """
    infinite = np.isinf(a.value) | np.isinf(b.value)
    if kind == "difference":
        difference = a.value - b.value
        low = difference - _in_squares(a.below, b.above, correlation)
        high = difference + _in_squares(a.above, b.below, correlation)
        return np.where(infinite, a.low - b.high, low), np.where(infinite, a.high - b.low, high)
    low, high = _ratio_low(a, b, correlation), 1 / _ratio_low(b, a, correlation)
    return np.where(infinite, a.low / b.high, low), np.where(infinite, a.high / b.low, high)


def _in_squares(first: Floats, second: Floats, correlation: Floats | float) -> Floats:
    return np.asarray(np.sqrt(np.maximum(first**2 + second**2 - 2 * correlation * first * second, 0)))


def _ratio_low(a: Side, b: Side, correlation: Floats | float) -> Floats:
    """The smallest t for which the interval of a - t * b reaches 0."""
    square, constant = b.value**2 - b.above**2, a.value**2 - a.below**2
    middle = a.value * b.value - correlation * a.below * b.above
    return np.where(constant > 0, constant / (middle + np.sqrt(np.maximum(middle**2 - square * constant, 0))), 0.0)


def ratio_interval(ratio: Ratio, tally: Tally, level: Level) -> Interval:
    return combined("ratio", Side.of(ratio.above, tally, level), Side.of(ratio.below, tally, level))


def cost_interval(cost: Cost, tally: Tally, level: Level) -> Interval:
    """Each error's share of the rows moves to its ends, and the effects at their costs are added in squares."""
    errors = [(price, Side.of(share, tally, level)) for price, share in cost.errors]
    below = np.hypot(*(price * side.below for price, side in errors))
    above = np.hypot(*(price * side.above for price, side in errors))
    value = cost.value(tally.weight)
    return value - below, value + above


def contrast(kind: str, a: Floats, b: Floats) -> Floats:
    """a - b, or for a ratio a / (a + b), which is bounded and treats both sides alike."""
    return np.where((a >= 0) & (b >= 0), a / (a + b), np.nan) if kind == "ratio" else a - b


def contrast_slopes(kind: str, a: Floats, b: Floats) -> tuple[Floats, Floats]:
    if kind == "ratio":
        return b / (a + b) ** 2, -a / (a + b) ** 2
    return np.ones(len(a)), -np.ones(len(a))


def from_contrast(kind: str, low: Floats, high: Floats) -> Interval:
    if kind == "ratio":
        return low / (1 - low), np.where(high < 1, high / (1 - high), np.inf)
    return low, high
