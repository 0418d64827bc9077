"""A difference or a ratio between a segment and a reference, with its interval.

The method of variance estimates recovery combines the two sides' own intervals. `extremes.py` allows for the reference
having been picked, and `pairing.py` for two models having answered the same rows.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from segmentgate.metrics.combining import Side, combined
from segmentgate.metrics.confusion import Chosen, Floats, SampleScale, Tally, Targets, slopes_of
from segmentgate.metrics.estimate import Estimate
from segmentgate.metrics.estimator import Estimator
from segmentgate.metrics.intervals import EVERY, Ends, Interval, IntervalFn, Level, around
from segmentgate.metrics.methods import Method, OfCells
from segmentgate.metrics.registry import Metric
from segmentgate.metrics.variants import Variants, paired

_MAX_OVERLAP = 0.9
# A variance below this comes from the rounding of the slopes.
_ROUNDING = 1e-16


@dataclass(frozen=True)
class Comparison:
    kind: str
    segment: Estimate
    reference: Estimate
    _outlook: Callable[[Level], IntervalFn]
    variants: "Variants[Comparison] | None" = None

    @classmethod
    def of(cls, kind: str, segment: Estimate, reference: Estimate, ends: Ends) -> "Comparison":
        return cls(kind, segment, reference, lambda level: partial(ends, level))

    @property
    def value(self) -> Floats:
        a, b = self.segment.value, self.reference.value
        return a / b if self.kind == "ratio" else a - b

    @property
    def _range(self) -> tuple[float, float]:
        span = self.segment.metric.highest - self.segment.metric.lowest
        return (0, np.inf) if self.kind == "ratio" else (-span, span)

    @property
    def limits(self) -> Interval:
        """The least and the most that the value can be, where stored scores do not give it exactly."""
        if self.variants:
            return around(self.value, self.variants.limits(lambda each: each.value), *self._range)
        (least, most), (its_least, its_most) = self.segment.limits, self.reference.limits
        compare = np.divide if self.kind == "ratio" else np.subtract
        return around(self.value, (compare(least, its_most), compare(most, its_least)), *self._range)

    def interval(self, level: Level) -> Interval:
        return self.interval_fn(level)(EVERY, 1.0)

    def interval_fn(self, level: Level) -> IntervalFn:
        """Both sides grow alike."""
        value, variants = self.value, self.variants
        alone = replace(self, variants=None).interval_fn(level) if variants else self._outlook(level)

        def interval(chosen: Chosen, sample_scale: SampleScale) -> Interval:
            if variants:
                ends = variants.widened(alone, level, np.arange(len(value))[chosen], sample_scale)
                return around(value[chosen], ends, *self._range)
            return around(value[chosen], alone(chosen, sample_scale), *self._range)

        return interval


def over_variants(
    compare: Callable[[Estimator, Estimator], Comparison], model: Estimator, metric: Metric
) -> Comparison:
    """`compare` takes the segments from its first model and their references from its second."""
    if not (variants := model.variants(metric)):
        return compare(model, model)
    # The comparison at the threshold that was chosen must not allow for the others a second time.
    alone = replace(model, other_cells=None) if model.other_cells else model
    return replace(compare(alone, alone), variants=paired(variants, variants, compare))


def side_of(estimate: Estimate | Comparison, level: Level, chosen: Chosen, sample_scale: SampleScale) -> Side:
    return Side(estimate.value[chosen], *estimate.interval_fn(level)(chosen, sample_scale))


def correlation_of(a: Estimate, b: Estimate, of_rows: Floats | float = 0.0) -> Floats:
    """Different rows may still belong to one cluster. `of_rows` is the correlation without clusters.

    What strata with no label hold is no matter of chance, so it may be at its worst on both sides at once.
    """
    if a.clustering and b.clustering:
        return a.clustering.correlation(b.clustering, of_rows)
    return np.where(a.has_unknown | b.has_unknown, -1.0, of_rows)


def independent(kind: str, segment: Estimate, reference: Estimate, *, one_threshold: bool = True) -> Comparison:
    """The two sides share no rows, or are taken to share none. At an operating point, one model has one threshold."""
    if segment.variants or reference.variants:
        alone = [replace(side, variants=None) for side in (segment, reference)]
        own, other = segment.variants or Variants.only(alone[0]), reference.variants or Variants.only(alone[1])
        variants = paired(own, other, partial(independent, kind), one_threshold=one_threshold)
        return replace(independent(kind, *alone), segment=segment, reference=reference, variants=variants)
    correlation = correlation_of(segment, reference)

    def interval(level: Level, chosen: Chosen, sample_scale: SampleScale) -> Interval:
        sides = side_of(segment, level, chosen, sample_scale), side_of(reference, level, chosen, sample_scale)
        return combined(kind, *sides, correlation[chosen])

    return Comparison.of(kind, segment, reference, interval)


def against_whole(kind: str, metric: Metric, model: Estimator, targets: Targets, overall_ids: Targets) -> Comparison:
    return over_variants(partial(_against_whole, kind, metric, targets, overall_ids), model.for_metric(metric), metric)


def _against_whole(
    kind: str, metric: Metric, targets: Targets, overall_ids: Targets, model: Estimator, others: Estimator
) -> Comparison:
    """The segment is a share s of the whole, so it is compared with the rest of the rows.

    Its difference from the whole is (1 - s) times that from the rest, and its ratio r becomes 1 / (s + (1 - s) / r).
    """
    segment, whole = model.estimate(metric, targets), others.estimate(metric, overall_ids)
    if (share := metric.share(model.task)) is None or not others.design.adds_up(others, metric):
        return _through_overlap(kind, model.method(metric), segment, whole)
    rest = others.design.of_rest(others, metric, share, targets, overall_ids)
    apart = independent(kind, segment, rest)
    inside, outside = (share.denominator(side.tally.weight) for side in (segment, rest))
    owns = inside / (inside + outside)

    def interval(level: Level, chosen: Chosen, sample_scale: SampleScale) -> Interval:
        own, ends = owns[chosen], apart._outlook(level)(chosen, sample_scale)
        scaled = [1 / (own + (1 - own) / end) if kind == "ratio" else (1 - own) * end for end in ends]
        low, high = (np.where(rest.support[chosen] > 0, end, float(kind == "ratio")) for end in scaled)
        return low, high

    return Comparison.of(kind, segment, whole, interval)


def _through_overlap(kind: str, method: Method | None, segment: Estimate, whole: Estimate) -> Comparison:
    """Where the metric is no share of rows, the rows that both sides have enter as a correlation.

    That is the segment's share of the support, times the ratio of the two sides' widths.
    """
    parts = segment.support / whole.support
    most = np.minimum(np.sqrt(parts), _MAX_OVERLAP)
    if isinstance(method, OfCells):
        # The variance is mostly that of the errors, and a good segment has fewer of those than its share.
        most = np.fmin(most, _delta_correlation(method, segment.tally, whole.tally))
    unknown = segment.has_unknown | whole.has_unknown
    of_clusters = correlation_of(segment, whole, np.sqrt(parts)) if segment.clustering else None

    def interval(level: Level, chosen: Chosen, sample_scale: SampleScale) -> Interval:
        a, b, part = (
            side_of(segment, level, chosen, sample_scale),
            side_of(whole, level, chosen, sample_scale),
            parts[chosen],
        )
        if of_clusters is not None:
            return combined(kind, a, b, of_clusters[chosen])
        overlap = np.nan_to_num(part * (a.high - a.low) / (b.high - b.low))
        return combined(kind, a, b, np.where(unknown[chosen], -1, np.clip(overlap, 0, most[chosen])))

    return Comparison.of(kind, segment, whole, interval)


def _delta_correlation(method: OfCells, segment: Tally, whole: Tally) -> Floats:
    """By the delta method: Σ a b w² over the segment's rows, divided by both deviations. a and b are the slopes.

    It is NaN for a segment that shows no variance, as one without an error does.
    """
    a, b = (np.where(np.array(tally.weight) > 0, slopes_of(method, tally), 0) for tally in (segment, whole))
    own, of_whole = (a**2 * segment.squared).sum(0), (b**2 * whole.squared).sum(0)
    correlation = (a * b * segment.squared).sum(0) / np.sqrt(own * of_whole)
    return np.where(own > _ROUNDING, np.maximum(correlation, 0), np.nan)
