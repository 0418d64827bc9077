"""A comparison of two models that answered the same rows. Only the rows on which they disagree carry doubt."""

from dataclasses import replace

import numpy as np

from segmentgate.metrics import tango
from segmentgate.metrics.clusters.influence import of_pair
from segmentgate.metrics.combining import Side, combined, contrast, contrast_slopes, from_contrast, ratio_interval
from segmentgate.metrics.comparisons import Comparison, independent, side_of
from segmentgate.metrics.confusion import Chosen, Floats, Integers, SampleScale, Targets
from segmentgate.metrics.estimate import Estimate, of_tally
from segmentgate.metrics.estimator import Estimator
from segmentgate.metrics.intervals import Ends, Interval, Level
from segmentgate.metrics.losses import reach
from segmentgate.metrics.methods import Average, Mean, OfCells, Ratio
from segmentgate.metrics.registry import Metric


def against_paired(kind: str, metric: Metric, new: Estimator, old: Estimator, targets: Targets) -> Comparison:
    segment, reference = new.estimate(metric, targets), old.estimate(metric, targets)
    match method := new.method(metric):
        case Ratio():
            parts = method.above, method.below
            shares = (replace(metric, binary=part, multiclass=part, range=(0, 1)) for part in parts)
            above, below = (against_paired("ratio", share, new, old, targets) for share in shares)
            beside = of_tally(metric, method, reference.support, reference.tally.beside(segment.tally), ratio_interval)
            other = reference if reference.unknown else replace(beside, clustering=reference.clustering)
            apart = independent(kind, segment, other)
            return _of_ratios(apart, above, below)
        case Mean():
            return _of_means(kind, method, new, old, targets.ids, segment, reference)
        case OfCells():
            pushes = tango.of_cells(kind, method, segment, reference, new.agreeing_with(old).tally(metric, targets))
        case Average():
            pushes = tango.of_average(kind, metric, method, new, old, targets.ids)
        case _:  # Scores are not counted in pairs. Taking the two sides as independent errs on the wide side.
            return independent(kind, segment, reference)
    return _of_contrast(kind, segment, reference, pushes.reaches, pushes.variance)


def _of_contrast(kind: str, new: Estimate, old: Estimate, reaches: Ends, variance: Floats) -> Comparison:
    """How far the contrast's interval `reaches` each way, and its `variance`, are those of independent rows."""
    centre, clustering = contrast(kind, new.value, old.value), None
    if new.clustering and old.clustering:
        clustering = of_pair(new.clustering, old.clustering, contrast_slopes(kind, new.value, old.value), variance)
    lowest = highest = centre
    if new.unknown and old.unknown:
        lowest, highest = (contrast(kind, a, b) for a, b in zip(new.unknown, reversed(old.unknown), strict=True))

    def interval(level: Level, chosen: Chosen, sample_scale: SampleScale) -> Interval:
        level = level.at(chosen)
        below, above = reaches(
            level, chosen, clustering.sample_scale(level, chosen, sample_scale) if clustering else sample_scale
        )
        return from_contrast(kind, lowest[chosen] - below, highest[chosen] + above)

    return Comparison.of(kind, new, old, interval)


def _of_means(
    kind: str, mean: Mean, new: Estimator, old: Estimator, ids: Integers, segment: Estimate, reference: Estimate
) -> Comparison:
    """By the delta method on the rows' own differences. An unseen row may give either model its largest quantity."""
    assert new.losses
    assert old.losses
    first, second = new.losses.moments(mean, ids, segment.tally), old.losses.moments(mean, ids, reference.tally)
    by_new, by_old = contrast_slopes(kind, first.value, second.value)
    crossed = 2 * by_new * by_old * new.losses.covariance(old.losses, mean, ids)
    variance = np.maximum(by_new**2 * first.variance + by_old**2 * second.variance + crossed, 0)
    # A row also joins the denominator, which scales a difference and leaves a ratio as it is.
    diluted = np.maximum(first.row, second.row) * abs(first.value - second.value) * (kind == "difference")
    steps = diluted - by_old * second.rise, diluted + by_new * first.rise

    def reaches(level: Level, chosen: Chosen, sample_scale: SampleScale) -> Interval:
        below, above = (reach(variance[chosen] / sample_scale, step[chosen] / sample_scale, level) for step in steps)
        return below, above

    return _of_contrast(kind, segment, reference, reaches, variance)


def _of_ratios(apart: Comparison, above: Comparison, below: Comparison) -> Comparison:
    """The ratio r of two likelihood ratios is the ratio of their shares' ratios, which are combined as logarithms.

    Their difference is r - 1 times the baseline's value, each at its worse end. A side of 0 or infinity stays `apart`.
    """
    regular = np.isfinite(np.log(apart.segment.value) - np.log(apart.reference.value))
    regular &= ~(apart.segment.has_unknown | apart.reference.has_unknown)

    def interval(level: Level, chosen: Chosen, sample_scale: SampleScale) -> Interval:
        first, second = (Side(*np.log(side_of(part, level, chosen, sample_scale))) for part in (above, below))
        low, high = np.exp(combined("difference", first, second))
        if apart.kind == "difference":
            # Wilson's interval would trust a lucky row or two in the denominator.
            earlier = side_of(apart.reference, level._replace(exact=True), chosen, sample_scale)
            low = (low - 1) * np.where(low < 1, earlier.high, earlier.low)
            high = (high - 1) * np.where(high > 1, earlier.high, earlier.low)
        low, high = np.where(regular[chosen], (low, high), apart.interval_fn(level)(chosen, sample_scale))
        return low, high

    return Comparison.of(apart.kind, apart.segment, apart.reference, interval)
