"""A comparison with the highest or lowest segment. The pick may be a lucky one, so the interval allows for any."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from segmentgate.metrics.combining import Side, combined
from segmentgate.metrics.comparisons import Comparison, correlation_of, over_variants, side_of
from segmentgate.metrics.confusion import Chosen, Floats, Integers, SampleScale, Targets
from segmentgate.metrics.estimate import Estimate
from segmentgate.metrics.estimator import Estimator
from segmentgate.metrics.intervals import Interval, IntervalFn, Level
from segmentgate.metrics.registry import Metric


class Candidates(NamedTuple):
    """The segments that a highest or lowest was picked from. Each belongs to a group, numbered from 0."""

    targets: Targets
    groups: Integers


class _Groups(NamedTuple):
    chosen: Candidates
    candidates: Candidates
    size: int
    # 1 where the highest is the extreme, and -1 where the lowest is.
    sign: int

    def best_of_others(self, values: Floats) -> Integers:
        """For each chosen target, a position among the candidates, or -1 where it has none."""
        chosen, candidates = self.chosen, self.candidates
        order = np.lexsort((-self.sign * values, candidates.groups))
        starts = np.searchsorted(candidates.groups[order], np.arange(self.size + 1))
        ranked, ids = np.append(order, [-1, -1]), np.append(candidates.targets.ids, -1)
        first = starts[chosen.groups]
        place = first + (ids[ranked[first]] == chosen.targets.ids)
        return np.where(place < starts[chosen.groups + 1], ranked[place], -1)


class _Rivals:
    """For each target, the other candidate of its group whose interval has the most extreme `end`: 0 or 1."""

    def __init__(self, estimates: Estimate, groups: _Groups, by_group: Level, end: int) -> None:
        level = by_group.at(groups.candidates.groups)
        self._values, self._outlook, self._end = estimates.value, estimates.interval_fn(level), end
        self._ends = estimates.interval(level)[end]
        self._places = groups.best_of_others(self._ends)

    def side(self, chosen: Chosen, sample_scale: SampleScale) -> Side:
        """With that end on both sides. It is NaN where there is no other candidate."""
        places = self._places[chosen]
        if not len(self._ends):
            return Side(*np.full((3, len(places)), np.nan))
        ends = self._ends[places] if np.all(sample_scale == 1) else self._outlook(places, sample_scale)[self._end]
        return Side(*np.where(places >= 0, (self._values[places], ends, ends), np.nan))


def against_extreme(
    kind: str,
    metric: Metric,
    model: Estimator,
    chosen: Candidates,
    picked: Targets,
    candidates: Candidates,
    *,
    highest: bool,
) -> Comparison:
    """The interval is for the gap to whichever candidate is truly the extreme, by Bonferroni's inequality."""
    return over_variants(partial(_against_extreme, kind, metric, chosen, picked, candidates, highest), model, metric)


def _against_extreme(
    kind: str,
    metric: Metric,
    chosen: Candidates,
    picked: Targets,
    candidates: Candidates,
    highest: bool,
    model: Estimator,
    rivals: Estimator,
) -> Comparison:
    segment, reference = model.estimate(metric, chosen.targets), rivals.estimate(metric, picked)
    estimates = rivals.estimate(metric, candidates.targets)
    size = int(max(chosen.groups.max(initial=0), candidates.groups.max(initial=0))) + 1
    groups = _Groups(chosen, candidates, size, 1 if highest else -1)
    others = np.maximum(np.bincount(candidates.groups, minlength=size) - 1, 1)
    more_extreme = np.fmax if highest else np.fmin
    if rivals is not model:  # Inside stored bins, another candidate than the pick may have the extreme value.
        best = np.append(estimates.value, np.nan)[groups.best_of_others(estimates.value)]
        reference = replace(reference, value=more_extreme(reference.value, best))
    # Another candidate may be the true extreme, so clusters that the pick shares can only widen the interval.
    correlation = np.minimum(correlation_of(segment, reference), 0)

    def interval_fn(level: Level) -> IntervalFn:
        tails = np.full(size, 0.5)
        tails[chosen.groups] = level.tail
        # To pass, the segment must hold against the candidate that reaches farthest.
        farthest = _Rivals(estimates, groups, Level(tails, level.exact), highest)
        # To fail, it must fall short of the surest one. Any candidate could be that, so the level is shared among them.
        shared = Level(tails / others, level.exact)
        surest = _Rivals(estimates, groups, shared, not highest)

        def interval(at: Chosen, sample_scale: SampleScale) -> Interval:
            value = reference.value[at]
            reach = more_extreme(farthest.side(at, sample_scale).high, value)
            if np.any(sample_scale != 1):  # As the candidates narrow, the one that was picked comes to reach farthest.
                is_other = picked.ids[at] != chosen.targets.ids[at]
                reach = more_extreme(
                    reach, np.where(is_other, reference.interval_fn(level)(at, sample_scale)[highest], np.nan)
                )
            lenient = combined(
                kind, side_of(segment, level, at, sample_scale), Side(value, reach, reach), correlation[at]
            )
            own = side_of(segment, shared.at(chosen.groups), at, sample_scale)
            strict = combined(kind, own, surest.side(at, sample_scale), correlation[at])
            return (lenient[0], strict[1]) if highest else (strict[0], lenient[1])

        return interval

    return Comparison(kind, segment, reference, interval_fn)
