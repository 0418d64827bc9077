"""A difference or a ratio between a segment and a reference, with its interval.

Every kind of reference gives two sides and their correlation. One rule, the method of variance estimates
recovery, then combines the sides' own intervals.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from segmentgate.metrics.confusion import Floats, Integers, Subjects
from segmentgate.metrics.intervals import Interval, IntervalAt, Level
from segmentgate.metrics.model import Estimate, Model, share_estimate
from segmentgate.metrics.pairing import paired
from segmentgate.metrics.registry import Metric, Share

_MAX_OVERLAP = 0.9
# Disagreements that a paired sample is assumed to have missed, each way, per squared z: as shown, and to convict.
_UNSEEN, _UNSEEN_FOR_PROOF = 0.15, 0.5


class Side(NamedTuple):
    value: Floats
    below: Floats
    above: Floats


@dataclass(frozen=True)
class Comparison:
    kind: str
    segment: Estimate
    reference: Estimate
    _interval: IntervalAt

    @property
    def value(self) -> Floats:
        a, b = self.segment.value, self.reference.value
        return a / b if self.kind == "ratio" else a - b

    def interval(self, level: Level) -> Interval:
        span = 1 - self.segment.metric.lowest
        least, most = (0, np.inf) if self.kind == "ratio" else (-span, span)
        low, high = self._interval(level)
        low, high = np.where(np.isnan(low), least, low), np.where(np.isnan(high), most, high)
        return np.clip(low, least, self.value), np.clip(high, self.value, most)


def _side(estimate: Estimate, level: Level) -> Side:
    low, high = estimate.interval(level)
    return Side(estimate.value, estimate.value - low, high - estimate.value)


def _combined(kind: str, a: Side, b: Side, correlation: Floats | float = 0.0) -> Interval:
    if kind == "difference":
        below = np.sqrt(np.maximum(a.below**2 + b.above**2 - 2 * correlation * a.below * b.above, 0))
        above = np.sqrt(np.maximum(a.above**2 + b.below**2 - 2 * correlation * a.above * b.below, 0))
        return a.value - b.value - below, a.value - b.value + above
    return _ratio_low(a, b, correlation), 1 / _ratio_low(b, a, correlation)


def _ratio_low(a: Side, b: Side, correlation: Floats | float) -> Floats:
    """The smallest t for which the interval of a - t * b reaches 0."""
    square, constant = b.value**2 - b.above**2, a.value**2 - a.below**2
    middle = a.value * b.value - correlation * a.below * b.above
    return np.where(constant > 0, constant / (middle + np.sqrt(np.maximum(middle**2 - square * constant, 0))), 0.0)


def independent(kind: str, segment: Estimate, reference: Estimate) -> Comparison:
    return Comparison(
        kind, segment, reference, lambda level: _combined(kind, _side(segment, level), _side(reference, level))
    )


def against_whole(kind: str, metric: Metric, model: Model, subjects: Subjects, wholes: Subjects) -> Comparison:
    """The segment is part of the whole, so it is compared with the rest, and the gap is scaled by the rest's size."""
    segment, whole = model.estimate(metric, subjects), model.estimate(metric, wholes)
    method = metric.method(model.task)

    def through_rest(level: Level) -> Interval:
        assert isinstance(method, Share)
        rest = share_estimate(metric, method, whole.tally.minus(segment.tally))
        own = method.denominator(segment.tally.weight) / method.denominator(whole.tally.weight)
        ends = _combined(kind, _side(segment, level), _side(rest, level))
        scaled = [1 / (own + (1 - own) / end) if kind == "ratio" else (1 - own) * end for end in ends]
        low, high = (np.where(rest.support > 0, end, float(kind == "ratio")) for end in scaled)
        return low, high

    def through_overlap(level: Level) -> Interval:
        a, b = _side(segment, level), _side(whole, level)
        overlap = segment.support / whole.support * (a.below + a.above) / (b.below + b.above)
        return _combined(
            kind, a, b, np.clip(overlap, 0, np.minimum(np.sqrt(segment.support / whole.support), _MAX_OVERLAP))
        )

    return Comparison(kind, segment, whole, through_rest if isinstance(method, Share) else through_overlap)


class Field(NamedTuple):
    """The segments that a highest or lowest was picked from. Each belongs to a contest, numbered from 0."""

    subjects: Subjects
    contests: Integers


def against_extreme(
    kind: str, metric: Metric, model: Model, chosen: Field, picked: Subjects, field: Field, *, highest: bool
) -> Comparison:
    """The pick may be a lucky one, so the interval is for the gap to whichever rival is truly the extreme."""
    segment, reference, rivals = (model.estimate(metric, who) for who in (chosen.subjects, picked, field.subjects))
    contests = int(max(chosen.contests.max(initial=0), field.contests.max(initial=0))) + 1
    others = np.maximum(np.bincount(field.contests, minlength=contests) - 1, 1)
    sign = 1 if highest else -1

    def best_rival(ends: Floats) -> tuple[Floats, Floats]:
        """For each subject, the value and the end of the other segment whose end is the most extreme."""
        at = _best_of_others(sign * ends, field, chosen, contests)
        return np.append(rivals.value, np.nan)[at], np.append(ends, np.nan)[at]

    def interval(level: Level) -> Interval:
        tails = np.full(contests, 0.5)
        tails[chosen.contests] = level.tail
        # To pass, the segment must hold against the rival that reaches farthest.
        _, reach = best_rival(rivals.interval(Level(tails[field.contests], level.exact))[highest])
        outward = np.fmax(sign * (reach - reference.value), 0)
        lenient = _combined(kind, _side(segment, level), Side(reference.value, outward, outward))
        # To fail, it must fall short of the surest one. Any rival could be that, so the level is shared among them.
        shared = tails / others
        value, end = best_rival(rivals.interval(Level(shared[field.contests], level.exact))[not highest])
        own = _side(segment, Level(shared[chosen.contests], level.exact))
        strict = _combined(kind, own, Side(value, abs(value - end), abs(value - end)))
        return (lenient[0], strict[1]) if highest else (strict[0], lenient[1])

    return Comparison(kind, segment, reference, interval)


def _best_of_others(merit: Floats, field: Field, chosen: Field, contests: int) -> Integers:
    """Positions in the field, or -1 where a subject has no rival."""
    order = np.lexsort((-merit, field.contests))
    starts = np.searchsorted(field.contests[order], np.arange(contests + 1))
    ranked, ids = np.append(order, [-1, -1]), np.append(field.subjects.ids, -1)
    first = starts[chosen.contests]
    place = first + (ids[ranked[first]] == chosen.subjects.ids)
    return np.where(place < starts[chosen.contests + 1], ranked[place], -1)


def against_paired(kind: str, metric: Metric, new: Model, old: Model, subjects: Subjects) -> Comparison:
    """Only the rows on which the two models disagree carry doubt."""
    segment, reference = new.estimate(metric, subjects), old.estimate(metric, subjects)
    if metric.needs_scores:  # Scores are not counted in pairs. Taking them as independent errs on the wide side.
        return independent(kind, segment, reference)

    def interval(level: Level) -> Interval:
        pairing = paired(metric, new, old, subjects)
        unseen = pairing.unseen * level.z**2 * (_UNSEEN_FOR_PROOF if level.exact else _UNSEEN)
        a, b = np.sqrt(pairing.new + unseen), np.sqrt(pairing.old + unseen)
        sides = Side(segment.value, level.z * a, level.z * a), Side(reference.value, level.z * b, level.z * b)
        return _combined(kind, *sides, np.nan_to_num(pairing.shared / (a * b)))

    return Comparison(kind, segment, reference, interval)
