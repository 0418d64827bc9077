"""Comparisons inside strata, pooled by Mantel and Haenszel's weights.

Their ratio and difference are those of two shares in which a stratum weighs n m / (n + m), n and m being its two sides'
denominators. So each side is a weighted share, and gets the interval of one.
"""

from dataclasses import dataclass

import numpy as np

from segmentgate.metrics.comparisons import Comparison, independent
from segmentgate.metrics.confusion import Chosen, Floats, Integers, SampleScale, Tally, Targets
from segmentgate.metrics.estimate import Estimate
from segmentgate.metrics.estimator import Estimator
from segmentgate.metrics.intervals import Interval, Level, share_interval
from segmentgate.metrics.methods import Matrix, Share
from segmentgate.metrics.registry import Metric


@dataclass(frozen=True)
class Strata:
    """For each stratum in which both sides have cases: the `pair` that it belongs to, and its two sides."""

    pair: Integers
    own: Targets
    other: Targets
    pairs: int

    def summed(self, values: Floats) -> Floats:
        return np.bincount(self.pair, values, self.pairs).astype(float)

    def largest(self, values: Floats) -> Floats:
        found = np.zeros(self.pairs)
        np.fmax.at(found, self.pair, values)
        return found


def pooled(kind: str, metric: Metric, model: Estimator, strata: Strata) -> Comparison:
    """Rows that both sides have move them alike, so taking the sides as independent errs on the wide side."""
    model, share = model.for_metric(metric), metric.share(model.task)
    assert share
    own, other = (share.denominator(model.tally(metric, side).weight) for side in (strata.own, strata.other))
    sides = (strata.own, other / (own + other)), (strata.other, own / (own + other))
    return independent(kind, *(_side(metric, share, model, strata, *side) for side in sides))


def _side(metric: Metric, share: Share, model: Estimator, strata: Strata, who: Targets, factors: Floats) -> Estimate:
    parts = model.tally(metric, who)
    sums = (Matrix(*(strata.summed(cell * factors**power) for cell in parts[power])) for power in range(3))
    tally = Tally(*sums, Matrix(*(strata.largest(cell * factors) for cell in parts.heaviest)))  # type: ignore[call-arg]
    value = share.value(tally.weight)
    clustering = model.design.of_sums(model, metric, tally, who, strata.pair, factors)
    # What the strata explain of the variance is no chance. A further row's worth in each allows for their own rates.
    unseen = share.total(parts.squared) / share.total(parts.support)
    left = strata.summed(factors**2 * (_squared_errors(share, parts) + unseen))
    worth = np.ones(strata.pairs) if clustering else np.fmax(_squared_errors(share, tally) / left, 1)

    def interval(level: Level, chosen: Chosen, sample_scale: SampleScale) -> Interval:
        return share_interval(share, tally.grown(chosen, sample_scale * worth[chosen]), level)

    return Estimate(metric, value, share.total(tally.support), tally, interval, clustering)


def _squared_errors(share: Share, tally: Tally) -> Floats:
    """Σ w² (y - p)² over the rows, with y 1 or 0."""
    rate, hits = share.value(tally.weight), share.numerator(tally.squared)
    return np.asarray(hits * (1 - rate) ** 2 + (share.total(tally.squared) - hits) * rate**2)


def worst_of(every: Comparison, owners: Integers, picked: Comparison, *, highest: bool) -> Comparison:
    """Each `picked` comparison stands for those of `every` that it owns.

    To pass, all of them must. Any of them could fail it, so for that end the level is shared among them.
    """
    size, worse = len(picked.value), np.fmin if highest else np.fmax
    rivals = np.bincount(owners, minlength=size)[owners]

    def interval(level: Level, chosen: Chosen, sample_scale: SampleScale) -> Interval:
        scales = np.zeros(size)
        scales[chosen] = sample_scale
        at, level = np.flatnonzero(scales[owners]), level.at(owners)
        levels = (level, level.shared(rivals))[:: 1 if highest else -1]
        ends = np.full((2, size), np.nan)
        for end, own_level in enumerate(levels):
            worse.at(ends[end], owners[at], every.interval_fn(own_level)(at, scales[owners[at]])[end])
        return ends[0, chosen], ends[1, chosen]

    return Comparison.of(picked.kind, picked.segment, picked.reference, interval)
