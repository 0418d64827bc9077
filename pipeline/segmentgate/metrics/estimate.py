"""A metric's values with their intervals."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from segmentgate.metrics.clusters.jackknife import Clustering
from segmentgate.metrics.confusion import Chosen, Floats, Integers, SampleScale, Tally
from segmentgate.metrics.intervals import (
    EVERY,
    Ends,
    Interval,
    IntervalFn,
    Level,
    Spread,
    around,
    share_interval,
    spread_interval,
)
from segmentgate.metrics.methods import OfCells, Share
from segmentgate.metrics.registry import Metric
from segmentgate.metrics.variants import Variants

# So many entries at a time stay in the processor's cache.
_BLOCK = 8192


@dataclass(frozen=True)
class Estimate:
    """An entry per target. NaN is undefined."""

    metric: Metric
    value: Floats
    support: Floats
    tally: Tally
    _interval: Ends
    clustering: Clustering | None = None
    variants: "Variants[Estimate] | None" = None
    # The least and the most that the value could be, where some strata have no label. The interval reaches past them.
    unknown: Interval | None = None

    @property
    def has_unknown(self) -> NDArray[np.bool_]:
        return self.unknown[0] < self.unknown[1] if self.unknown else np.zeros(len(self.value), bool)

    @property
    def limits(self) -> Interval:
        """The least and the most that the value can be, where stored scores do not give it exactly."""
        ends = self.variants.limits(lambda each: each.value) if self.variants else (self.value, self.value)
        return around(self.value, ends, *self.metric.range)

    def interval(self, level: Level) -> Interval:
        if len(self.value) <= _BLOCK:
            return self.grown_interval(level, EVERY, 1.0)
        blocks = (slice(start, start + _BLOCK) for start in range(0, len(self.value), _BLOCK))
        low, high = np.hstack([self.grown_interval(level, block, 1.0) for block in blocks])
        return low, high

    def interval_fn(self, level: Level) -> IntervalFn:
        return partial(self.grown_interval, level)

    def grown_interval(self, level: Level, chosen: Chosen, sample_scale: SampleScale) -> Interval:
        if self.variants:
            alone = replace(self, variants=None).interval_fn(level)
            ends = self.variants.widened(alone, level, np.arange(len(self.value))[chosen], sample_scale)
            return around(self.value[chosen], ends, *self.metric.range)
        level = level.at(chosen)
        if self.clustering:
            sample_scale = self.clustering.sample_scale(level, chosen, sample_scale)
        return around(self.value[chosen], self._interval(level, chosen, sample_scale), *self.metric.range)


def share_estimate(metric: Metric, share: Share, tally: Tally) -> Estimate:
    return of_tally(metric, share, share.total(tally.support), tally, share_interval)


def of_tally(metric: Metric, method: OfCells, support: Floats, tally: Tally, ends: Callable[..., Interval]) -> Estimate:
    value = np.clip(method.value(tally.weight), *metric.range)
    return Estimate(metric, value, support, tally, lambda level, *at: ends(method, tally.grown(*at), level))


def of_spread(metric: Metric, values: Floats, spread: Spread, ids: Integers, support: Floats, tally: Tally) -> Estimate:
    """`values` and `spread` have an entry for every segment."""
    value = np.clip(values[ids], *metric.range)

    def interval(level: Level, chosen: Chosen, sample_scale: SampleScale) -> Interval:
        return spread_interval(value[chosen], spread.grown(ids[chosen], sample_scale), metric.range, level)

    return Estimate(metric, value, support, tally, interval)
