"""Intervals from counts. Each reduces its metric to binomial trials; docs/evidence.md gives the reasoning."""

from collections.abc import Callable
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np

from segmentgate.metrics.confusion import Floats, Tally
from segmentgate.metrics.registry import Formula, Matrix, Share


class Level(NamedTuple):
    """The chance left in each tail. An `exact` interval keeps to it even far out, where Wilson's does not."""

    tail: float | Floats
    exact: bool = False

    @classmethod
    def of(cls, confidence: float) -> "Level":
        return cls((1 - confidence) / 2)

    @property
    def z(self) -> Floats:
        tails, places = np.unique(self.tail, return_inverse=True)
        return np.asarray(np.array([-NormalDist().inv_cdf(tail) for tail in tails.tolist()])[places])


Interval = tuple[Floats, Floats]
IntervalAt = Callable[[Level], Interval]


def binomial(successes: Floats, failures: Floats, level: Level) -> Interval:
    """Wilson's interval, or Clopper and Pearson's. The counts need not be whole."""
    if level.exact:
        low, high = _exact_low(successes, failures, level), 1 - _exact_low(failures, successes, level)
    else:
        z, trials = level.z, successes + failures
        centre = successes + z**2 / 2
        spread = z * np.sqrt(np.nan_to_num(successes * failures / trials) + z**2 / 4)
        low, high = (centre - spread) / (trials + z**2), (centre + spread) / (trials + z**2)
    return np.where(successes > 0, low, 0.0), np.where(failures > 0, high, 1.0)


def _exact_low(successes: Floats, failures: Floats, level: Level) -> Floats:
    from scipy.special import betaincinv  # Slow to import, and only deciding by interval needs it.

    # The inverse is slow, and small segments repeat the same few counts.
    if np.size(level.tail) and np.ptp(level.tail) == 0:
        distinct, places = np.unique(np.nan_to_num(successes + 1j * failures), return_inverse=True)
        return np.asarray(betaincinv(distinct.real, distinct.imag + 1, np.min(level.tail))[places])
    return np.asarray(betaincinv(successes, failures + 1, level.tail))


def _effective(share: Share, tally: Tally) -> Matrix:
    """The weights, scaled to add up to Kish's effective sample size."""
    scale = np.nan_to_num(share.total(tally.weight) / share.total(tally.squared))
    return Matrix(*(cell * scale for cell in tally.weight))


def as_trials(share: Share, tally: Tally) -> tuple[Floats, Floats, Floats]:
    """Successes, failures and a failure's cost. Errors of unequal cost count as fewer errors of one higher cost."""
    cells = _effective(share, tally)
    errors: list[tuple[float, Any]] = [(cost, getattr(cells, name)) for name, cost in share.rest.items()]
    unit: Any = sum(cost**2 * (count + 0.5) for cost, count in errors) / sum(
        cost * (count + 0.5) for cost, count in errors
    )
    return share.numerator(cells), sum(cost * count for cost, count in errors) / unit, unit


def share_interval(share: Share, tally: Tally, level: Level) -> Interval:
    """For F1 this is the Jaccard index's interval, mapped through 2J / (1 + J)."""
    successes, failures, unit = as_trials(share, tally)
    low, high = binomial(successes, failures, level)
    return low / (low + unit * (1 - low)), high / (high + unit * (1 - high))


_RATES = (Share(("tp", "fn"), {"fp": 1, "tn": 1}), Share(("tp",), {"fn": 1}), Share(("tn",), {"fp": 1}))


def formula_interval(formula: Formula, tally: Tally, level: Level) -> Interval:
    """Prevalence, recall and specificity are independent. Move each to its ends, and add the effects in squares."""

    def at(rates: list[Floats]) -> Floats:
        prevalence, recall, specificity = rates
        negatives = 1 - prevalence
        cells = prevalence * recall, negatives * (1 - specificity), prevalence * (1 - recall), negatives * specificity
        return np.asarray(formula.value(Matrix(*cells)))

    rates = [rate.value(tally.weight) for rate in _RATES]
    value = at(rates)
    below = above = np.zeros(len(value))
    for index, rate in enumerate(_RATES):
        ends = share_interval(rate, tally, level)
        effects = [np.nan_to_num(at([*rates[:index], end, *rates[index + 1 :]]) - value) for end in ends]
        below = below + np.minimum(np.minimum(*effects), 0) ** 2
        above = above + np.maximum(np.maximum(*effects), 0) ** 2
    return value - np.sqrt(below), value + np.sqrt(above)


class Spread(NamedTuple):
    """An estimate's variance, and how far one more wrong row would move it, as that step and its square."""

    variance: Floats
    step: Floats
    squared_step: Floats


def spread_interval(value: Floats, spread: Spread, lowest: float, level: Level) -> Interval:
    """The interval of a proportion that has the same variance. The step keeps a perfect sample from looking sure."""
    width = 1 - lowest
    share = np.clip((value - lowest) / width, 0, 1)
    trials = (share * (1 - share) + spread.step / width) / ((spread.variance + spread.squared_step) / width**2)
    low, high = binomial(share * trials, (1 - share) * trials, level)
    return lowest + low * width, lowest + high * width
