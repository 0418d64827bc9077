"""A difference or a ratio between a segment and a reference, with its interval.

Between different rows, the method of variance estimates recovery combines the two sides' own intervals. Two models
on the same rows have a score interval of their own.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from segmentgate.metrics.combining import Side, combined, ratio_interval
from segmentgate.metrics.confusion import Chosen, Floats, Integers, Subjects
from segmentgate.metrics.estimator import Estimate, Estimator, of_tally
from segmentgate.metrics.intervals import EVERY, Interval, Level, Outlook, OutlookAt, around
from segmentgate.metrics.methods import Ratio
from segmentgate.metrics.pairing import paired_outlook
from segmentgate.metrics.registry import Metric

_MAX_OVERLAP = 0.9


@dataclass(frozen=True)
class Comparison:
    kind: str
    segment: Estimate
    reference: Estimate
    _outlook: OutlookAt

    @property
    def value(self) -> Floats:
        a, b = self.segment.value, self.reference.value
        return a / b if self.kind == "ratio" else a - b

    def interval(self, level: Level) -> Interval:
        return self.outlook(level)(EVERY, 1.0)

    def outlook(self, level: Level) -> Outlook:
        """Both sides grow alike."""
        span = self.segment.metric.highest - self.segment.metric.lowest
        limits = (0, np.inf) if self.kind == "ratio" else (-span, span)
        unclipped, value = self._outlook(level), self.value
        return lambda chosen, growth: around(value[chosen], unclipped(chosen, growth), *limits)


def _side(estimate: Estimate | Comparison, level: Level, chosen: Chosen, growth: Floats | float) -> Side:
    return Side(estimate.value[chosen], *estimate.outlook(level)(chosen, growth))


def _correlation(a: Estimate, b: Estimate, of_rows: Floats | float = 0.0) -> Floats:
    """Different rows may still belong to one cluster. `of_rows` is the correlation without clusters."""
    if a.clustering and b.clustering:
        return a.clustering.correlation(b.clustering, of_rows)
    return np.broadcast_to(of_rows, a.value.shape)


def independent(kind: str, segment: Estimate, reference: Estimate) -> Comparison:
    """The two sides share no rows, or are taken to share none."""
    correlation = _correlation(segment, reference)

    def interval(level: Level, chosen: Chosen, growth: Floats | float) -> Interval:
        sides = _side(segment, level, chosen, growth), _side(reference, level, chosen, growth)
        return combined(kind, *sides, correlation[chosen])

    return Comparison(kind, segment, reference, lambda level: partial(interval, level))


def against_whole(kind: str, metric: Metric, model: Estimator, subjects: Subjects, wholes: Subjects) -> Comparison:
    """The segment is part of the whole, so it is compared with the rest, and the gap is scaled by the rest's size."""
    segment, whole = model.estimate(metric, subjects), model.estimate(metric, wholes)
    if (share := metric.share(model.task)) is None:
        return _through_overlap(kind, segment, whole)
    rest = model.of_rest(metric, share, subjects, wholes)
    apart = independent(kind, segment, rest)
    owns = share.denominator(segment.tally.weight) / share.denominator(whole.tally.weight)

    def interval(level: Level, chosen: Chosen, growth: Floats | float) -> Interval:
        own, ends = owns[chosen], apart._outlook(level)(chosen, growth)
        scaled = [1 / (own + (1 - own) / end) if kind == "ratio" else (1 - own) * end for end in ends]
        low, high = (np.where(rest.support[chosen] > 0, end, float(kind == "ratio")) for end in scaled)
        return low, high

    return Comparison(kind, segment, whole, lambda level: partial(interval, level))


def _through_overlap(kind: str, segment: Estimate, whole: Estimate) -> Comparison:
    """Where the metric is no share of rows, the rows that both sides have enter as a correlation."""
    parts = segment.support / whole.support
    of_clusters = _correlation(segment, whole, np.sqrt(parts)) if segment.clustering else None

    def interval(level: Level, chosen: Chosen, growth: Floats | float) -> Interval:
        a, b, part = _side(segment, level, chosen, growth), _side(whole, level, chosen, growth), parts[chosen]
        if of_clusters is not None:
            return combined(kind, a, b, of_clusters[chosen])
        overlap = np.nan_to_num(part * (a.high - a.low) / (b.high - b.low))
        return combined(kind, a, b, np.clip(overlap, 0, np.minimum(np.sqrt(part), _MAX_OVERLAP)))

    return Comparison(kind, segment, whole, lambda level: partial(interval, level))


class Candidates(NamedTuple):
    """The segments that a highest or lowest was picked from. Each belongs to a group, numbered from 0."""

    subjects: Subjects
    groups: Integers


def against_extreme(
    kind: str,
    metric: Metric,
    model: Estimator,
    chosen: Candidates,
    picked: Subjects,
    candidates: Candidates,
    *,
    highest: bool,
) -> Comparison:
    """The pick may be a lucky one, so the interval is for the gap to whichever candidate is truly the extreme."""
    segment, reference, estimates = (
        model.estimate(metric, who) for who in (chosen.subjects, picked, candidates.subjects)
    )
    groups = int(max(chosen.groups.max(initial=0), candidates.groups.max(initial=0))) + 1
    others = np.maximum(np.bincount(candidates.groups, minlength=groups) - 1, 1)
    sign = 1 if highest else -1
    # Another candidate may be the true extreme, so clusters that the pick shares can only widen the interval.
    correlation = np.minimum(_correlation(segment, reference), 0)

    def best_other(tails: Floats, exact: bool, end: int) -> Callable[[Chosen, Floats | float], tuple[Floats, Floats]]:
        """For each subject, the value and the end of the other segment whose end is the most extreme."""
        if not len(candidates.groups):
            return lambda at, _: (np.full(len(chosen.groups), np.nan)[at],) * 2
        level = Level(tails[candidates.groups], exact)
        outlook, ends = estimates.outlook(level), estimates.interval(level)[end]
        places = _best_of_others(sign * ends, candidates, chosen, groups)

        def grown(at: Chosen, growth: Floats | float) -> tuple[Floats, Floats]:
            other = places[at]
            reach = ends[other] if np.all(growth == 1) else outlook(other, growth)[end]
            return np.where(other >= 0, estimates.value[other], np.nan), np.where(other >= 0, reach, np.nan)

        return grown

    def outlook(level: Level) -> Outlook:
        tails = np.full(groups, 0.5)
        tails[chosen.groups] = level.tail
        # To pass, the segment must hold against the candidate that reaches farthest.
        farthest = best_other(tails, level.exact, highest)
        # To fail, it must fall short of the surest one. Any candidate could be that, so the level is shared among them.
        shared = tails / others
        surest = best_other(shared, level.exact, not highest)

        def interval(at: Chosen, growth: Floats | float) -> Interval:
            picked_value, reach = reference.value[at], farthest(at, growth)[1]
            if np.any(growth != 1):  # As the candidates narrow, the one that was picked comes to reach farthest.
                is_other = picked.ids[at] != chosen.subjects.ids[at]
                picked_reach = np.where(is_other, reference.outlook(level)(at, growth)[highest], np.nan)
                reach = sign * np.fmax(sign * reach, sign * picked_reach)
            outward = sign * np.fmax(sign * reach, sign * picked_value)
            rival = Side(picked_value, outward, outward)
            lenient = combined(kind, _side(segment, level, at, growth), rival, correlation[at])
            value, end = surest(at, growth)
            own = _side(segment, Level(shared[chosen.groups], level.exact), at, growth)
            strict = combined(kind, own, Side(value, end, end), correlation[at])
            return (lenient[0], strict[1]) if highest else (strict[0], lenient[1])

        return interval

    return Comparison(kind, segment, reference, outlook)


def _best_of_others(merit: Floats, candidates: Candidates, chosen: Candidates, groups: int) -> Integers:
    """Positions among the candidates, or -1 where a subject has no candidate."""
    order = np.lexsort((-merit, candidates.groups))
    starts = np.searchsorted(candidates.groups[order], np.arange(groups + 1))
    ranked, ids = np.append(order, [-1, -1]), np.append(candidates.subjects.ids, -1)
    first = starts[chosen.groups]
    place = first + (ids[ranked[first]] == chosen.subjects.ids)
    return np.where(place < starts[chosen.groups + 1], ranked[place], -1)


def against_paired(kind: str, metric: Metric, new: Estimator, old: Estimator, subjects: Subjects) -> Comparison:
    """Only the rows on which the two models disagree carry doubt."""
    segment, reference = new.estimate(metric, subjects), old.estimate(metric, subjects)
    method = new.method(metric)
    if isinstance(method, Ratio):
        shares = (
            replace(metric, binary=share, multiclass=share, range=(0, 1)) for share in (method.above, method.below)
        )
        above, below = (against_paired("ratio", share, new, old, subjects) for share in shares)
        tally = reference.tally.beside(segment.tally)
        beside = of_tally(metric, method, reference.support, tally, ratio_interval)
        reference = replace(beside, clustering=reference.clustering)
        return _of_paired_shares(independent(kind, segment, reference), above, below)
    outlook = paired_outlook(kind, new, old, subjects, segment, reference)
    # Taking the two sides as independent errs on the wide side.
    return Comparison(kind, segment, reference, outlook) if outlook else independent(kind, segment, reference)


def _of_paired_shares(apart: Comparison, above: Comparison, below: Comparison) -> Comparison:
    """The ratio r of two likelihood ratios is the ratio of their shares' ratios, which are combined as logarithms.

    Their difference is r - 1 times the baseline's value, each at its worse end. A side of 0 or infinity stays `apart`.
    """
    regular = np.isfinite(np.log(apart.segment.value) - np.log(apart.reference.value))

    def interval(level: Level, chosen: Chosen, growth: Floats | float) -> Interval:
        first, second = (Side(*np.log(_side(part, level, chosen, growth))) for part in (above, below))
        low, high = np.exp(combined("difference", first, second))
        if apart.kind == "difference":
            # Wilson's interval would trust a lucky row or two in the denominator.
            earlier = _side(apart.reference, level._replace(exact=True), chosen, growth)
            low = (low - 1) * np.where(low < 1, earlier.high, earlier.low)
            high = (high - 1) * np.where(high > 1, earlier.high, earlier.low)
        low, high = np.where(regular[chosen], (low, high), apart.outlook(level)(chosen, growth))
        return low, high

    return replace(apart, _outlook=lambda level: partial(interval, level))
