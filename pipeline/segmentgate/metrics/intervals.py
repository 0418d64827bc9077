"""Intervals from counts. Each reduces its metric to binomial trials; docs/intervals.md gives the reasoning."""

from collections.abc import Callable, Iterator, Mapping
from functools import reduce
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np

from segmentgate.metrics.confusion import Chosen, Floats, SampleScale, Tally
from segmentgate.metrics.methods import Formula, Matrix, Share


class Level(NamedTuple):
    """The chance left in each tail. An `exact` interval keeps to it even far out, where Wilson's does not."""

    tail: float | Floats
    exact: bool = False

    @classmethod
    def of(cls, confidence: float) -> "Level":
        return cls((1 - confidence) / 2)

    def shared(self, among: Any) -> "Level":
        """Bonferroni's: the exact level of each of so many tests, which is one number or one for each entry."""
        return Level(self.tail / among, exact=True)

    @property
    def z(self) -> Floats:
        if not np.ndim(self.tail):
            return np.asarray(-NormalDist().inv_cdf(float(self.tail)))
        tails, places = np.unique(self.tail, return_inverse=True)
        return np.asarray(np.array([-NormalDist().inv_cdf(tail) for tail in tails.tolist()])[places])

    def at(self, chosen: Chosen) -> "Level":
        return Level(np.asarray(self.tail)[chosen], self.exact) if np.ndim(self.tail) else self


Interval = tuple[Floats, Floats]
# The intervals that the chosen entries would have with so many times their rows, in the same proportions.
IntervalFn = Callable[[Chosen, SampleScale], Interval]
# The same, given the level too.
Ends = Callable[[Level, Chosen, SampleScale], Interval]
EVERY = slice(None)
# Taken off a count of rare rows. With the usual half, one lucky row passes a little over 5% of samples.
RARE_CORRECTION = 2 / 3


def around(value: Floats, ends: Interval, least: float, most: float) -> Interval:
    """Every interval leaves through here. It holds its value, keeps to the range, and fills it where it is unknown."""
    return np.minimum(np.fmax(ends[0], least), value), np.maximum(np.fmin(ends[1], most), value)


def binomial(successes: Floats, failures: Floats, level: Level) -> Interval:
    """Wilson's interval, or Clopper and Pearson's. The counts need not be whole."""
    return _low(successes, failures, level), 1 - _low(failures, successes, level)


def _low(successes: Floats, failures: Floats, level: Level) -> Floats:
    """Wilson's is (s + z²/2 - z √(s f / n + z²/4)) / (n + z²), and the exact one a quantile of Beta(s, f + 1)."""
    if level.exact:
        low = _exact_low(successes, failures, level)
    else:
        z, trials = level.z, successes + failures
        spread = z * np.sqrt(successes * failures / trials + z**2 / 4)
        low = (successes + z**2 / 2 - spread) / (trials + z**2)
    return np.where(successes > 0, low, 0.0)


def _exact_low(successes: Floats, failures: Floats, level: Level) -> Floats:
    from scipy.special import betaincinv  # Slow to import, and only deciding by interval needs it.

    # The inverse is slow, and small segments repeat the same few counts.
    if np.size(level.tail) and np.ptp(level.tail) == 0:
        distinct, places = np.unique(np.nan_to_num(successes + 1j * failures), return_inverse=True)
        return np.asarray(betaincinv(distinct.real, distinct.imag + 1, np.min(level.tail))[places])
    return np.asarray(betaincinv(successes, failures + 1, level.tail))


class _Outcome(NamedTuple):
    """One side of a share: its rows' weights times their costs, the squares of those, and the most that one can be."""

    mass: Floats
    squared: Floats
    heaviest: Floats

    @classmethod
    def of(cls, costs: Mapping[str, float], tally: Tally) -> "_Outcome":
        def scaled(matrix: Matrix, power: int = 1) -> Iterator[Floats]:
            cells = matrix._asdict()
            return (cells[name] if cost == 1 else cost**power * cells[name] for name, cost in costs.items())

        mass, squared = reduce(np.add, scaled(tally.weight)), reduce(np.add, scaled(tally.squared, 2))
        return cls(mass, squared, reduce(np.maximum, scaled(tally.heaviest)))

    @property
    def is_plain_count(self) -> bool:
        return bool((self.heaviest == 1).all() and (self.squared == self.mass).all())

    def unit(self, unseen: Floats | float) -> Floats:
        """The size of equal rows that have the same sum and variance, once `unseen` of the heaviest are added."""
        return (self.squared + unseen * self.heaviest**2) / (self.mass + unseen * self.heaviest)


def _without_costs(share: Share, tally: Tally) -> tuple[_Outcome, _Outcome]:
    return _Outcome.of(dict.fromkeys(share.part, 1), tally), _Outcome.of(dict.fromkeys(share.rest, 1), tally)


def as_trials(share: Share, tally: Tally) -> tuple[Floats, Floats]:
    """Successes and failures in the weights' proportion, as many as give the weights' variance."""
    part, rest = _without_costs(share, tally)
    row = (rest.mass * part.unit(0.5) + part.mass * rest.unit(0.5)) / (part.mass + rest.mass)
    cells = Matrix(*(np.nan_to_num(cell / row) for cell in tally.weight))
    # Errors of unequal cost count as fewer errors of one higher cost.
    errors: list[tuple[float, Any]] = [(cost, getattr(cells, name)) for name, cost in share.rest.items()]
    squares, total = (sum(cost**power * (count + 0.5) for cost, count in errors) for power in (2, 1))
    return share.numerator(cells), np.asarray(sum(cost * count for cost, count in errors) / (squares / total))


def share_interval(share: Share, tally: Tally, level: Level) -> Interval:
    """With equal weights this is Wilson's, and for F1 the Jaccard index's, mapped through 2J / (1 + J)."""
    part, rest = _without_costs(share, tally)
    if not share.has_costs and part.is_plain_count and rest.is_plain_count:  # The same, in a third of the time.
        return binomial(part.mass, rest.mass, level)
    costly = _Outcome.of(share.rest, tally)
    unseen = level.z**2
    low = _least_share(part, costly, rest.unit(unseen) / part.unit(0), level)
    return low, 1 - _least_share(costly, part, part.unit(unseen) / rest.unit(0), level)


def _least_share(own: _Outcome, other: _Outcome, other_weight: Floats, level: Level) -> Floats:
    """Each side is counted in rows of its own size. What the other side may lack is taken to be of its heaviest."""
    own_unit, other_unit = own.unit(0), other.unit(level.z**2)
    # Wilson's interval trusts a few rare successes too much, and heavy ones are rarer than their share suggests.
    correction = 0 if level.exact else np.maximum(1 - other_weight**2, 0) * RARE_CORRECTION
    low = _low(own.mass / own_unit - correction, other.mass / other_unit, level)
    return np.where(own.mass > 0, low / (low + other_unit / own_unit * (1 - low)), 0.0)


_RATES = (Share(("tp", "fn"), {"fp": 1, "tn": 1}), Share(("tp",), {"fn": 1}), Share(("tn",), {"fp": 1}))


def formula_interval(formula: Formula, tally: Tally, level: Level) -> Interval:
    """The method of variance estimates recovery, over prevalence, recall and specificity, which are independent.

    Each is moved to its own ends, and the effects on the value are added in squares.
    """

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
    """An estimate's variance, and how far one more wrong row would move it, as that step and its square.

    `heavy_loss` and `heavy_gain` are how much farther than a light row a row of the heaviest weight could move it.
    `bias` is how much too high it tends to be.
    """

    variance: Floats
    step: Floats
    squared_step: Floats
    heavy_loss: Floats
    heavy_gain: Floats
    bias: Floats

    def grown(self, chosen: Chosen, sample_scale: SampleScale) -> "Spread":
        smaller = Spread(*(part[chosen] / sample_scale for part in self))
        return smaller._replace(squared_step=smaller.squared_step / sample_scale)


def spread_interval(value: Floats, spread: Spread, limits: tuple[float, float], level: Level) -> Interval:
    """The interval of a proportion p with the same variance v, as if of (p (1 - p) + step) / (v + step²) trials.

    The step keeps a perfect sample from looking sure.
    """
    lowest, width = limits[0], limits[1] - limits[0]
    share = np.clip((value - lowest) / width, 0, 1)
    trials = (share * (1 - share) + spread.step / width) / ((spread.variance + spread.squared_step) / width**2)
    low, high = binomial(share * trials, (1 - share) * trials, level)

    def widened(reach: Floats, heavy_step: Floats) -> Floats:
        """As in a score interval, the variance at the end includes that of the heavy rows that lead there."""
        half = level.z**2 * heavy_step / 2
        return np.asarray(half + np.hypot(half, reach * width))

    below = spread.bias + widened(share - low, spread.heavy_loss)
    return value - below, value + widened(high - share, spread.heavy_gain)
