"""`discover --since`: two windows are counted, and the change between them is put down to segments.

The first count is by every crossing, and finds the suspects. The second crosses the suspects' columns with one
another, so that each can be judged beside the others.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations, zip_longest
from math import prod
from typing import NamedTuple

import numpy as np

from segmentgate.config.fields import Segmentation
from segmentgate.discover.causes import Hurdles, Inquiry, Part, Suspect, g_test, rate
from segmentgate.discover.tallies import Segment, Tallies
from segmentgate.metrics.confusion import Floats, Integers, Tally
from segmentgate.metrics.estimate import Estimate, share_estimate
from segmentgate.metrics.intervals import EVERY, Interval, Level, as_trials
from segmentgate.metrics.methods import Matrix, Share
from segmentgate.metrics.registry import Metric

# The earlier window's, then this one's.
Windows = tuple[Tallies, Tallies]
_MOST_SUSPECTS = 40
_MOST_JOINT_CELLS = 10_000


@dataclass(frozen=True)
class Cause:
    """With no `segment`, the rows outside the other causes. A rate is None in a window that lacks it."""

    segment: dict[str, str | None]
    class_name: str | None
    mix: float
    within: float
    before: float | None
    value: float | None
    share_before: float
    share: float
    # As a weak segment has them, in this window.
    low: float | None
    high: float | None
    support: int
    rest: float | None
    # How many more than there would be without its mix and within.
    added_errors: float


@dataclass(frozen=True)
class Change:
    """Of all the rows searched, for one class."""

    class_name: str | None
    before: float
    value: float
    causes: list[Cause]

    @property
    def mix(self) -> float:
        return sum(cause.mix for cause in self.causes)

    @property
    def within(self) -> float:
        return self.value - self.before - self.mix

    @property
    def mostly(self) -> str | None:
        if not self.causes:
            return None
        return "mix" if abs(self.mix) > abs(self.within) else "within"


class _Lead(NamedTuple):
    segment: Segment
    worth: Floats
    shifted: bool
    changed: bool


@dataclass(frozen=True)
class _Aligned:
    """The segments of either window, the whole table first."""

    windows: Windows
    share: Share

    @cached_property
    def segments(self) -> list[Segment]:
        return list(dict.fromkeys(segment for window in self.windows for segment in window.values))

    @cached_property
    def _places(self) -> list[list[int]]:
        return [[window.numbers.get(segment, -1) for segment in self.segments] for window in self.windows]

    def tables(self, class_name: str | None) -> tuple[Floats, Floats]:
        """In weights and in independent cases, each by side (the segment, its rest), window, outcome and segment."""
        weights, cases = [], []
        for window, places in zip(self.windows, map(np.array, self._places), strict=True):
            tally, worth = window.of_class(window.class_names.index(class_name))
            present = places >= 0
            inside = tally.grown(places, present.astype(float))
            sides = inside, tally.grown(0 * places, 1).minus(inside)
            scales = worth.inside[places], np.where(present, worth.rest[places], worth.inside[0])
            weights.append([self._outcomes(side) for side in sides])
            cases.append([np.array(as_trials(self.share, a)) * b for a, b in zip(sides, scales, strict=True)])
        return np.swapaxes(weights, 0, 1), np.nan_to_num(np.swapaxes(cases, 0, 1))

    def tally_now(self, class_name: str | None, cells: Integers) -> Tally:
        """Of these segments together, in this window."""
        window, places = self.windows[1], np.array(self._places[1])[cells]
        tally = window.of_class(window.class_names.index(class_name))[0]
        sums = (Matrix(*(cell[places[places >= 0]].sum(keepdims=True) for cell in matrix)) for matrix in tally[:3])
        support, weight, squared = sums
        return Tally(support, weight, squared, Matrix(*(cell[:1] for cell in tally.heaviest)))

    def _outcomes(self, tally: Tally) -> Floats:
        part = self.share.numerator(tally.weight)
        return np.array([part, self.share.denominator(tally.weight) - part])


def unshared_columns(windows: Windows, columns: Sequence[str]) -> list[str]:
    """Those that only tell the windows apart, as a batch's name does. A mix of them would explain any change."""
    both = windows[0].numbers.keys() & windows[1].numbers.keys()
    shared = {column for segment in both for column, _ in segment}
    return [column for column in columns if column not in shared]


def changes(
    windows: Windows,
    sizes: Mapping[str, int],
    metric: Metric,
    share: Share,
    confidence: float,
    count: Callable[[dict[Segmentation, int]], Windows],
) -> list[Change]:
    """For each class that has a value in both windows. Those with the largest cause come first."""
    aligned = _Aligned(windows, share)
    searched = np.array([bool(each) and all(column in sizes for column, _ in each) for each in aligned.segments])
    depths = np.array(list(map(len, aligned.segments)))
    hurdles = Hurdles.of(confidence, np.bincount(depths, searched).astype(int) * len(windows[1].class_names))
    needed = np.where(searched, hurdles.segment[depths], np.inf)
    leads, worths = dict[str | None, list[_Lead]](), dict[str | None, Floats]()
    for name in (name for name in windows[1].class_names if name in windows[0].class_names):
        weights, cases = aligned.tables(name)
        if weights[0, ..., 0].sum(1).all():
            per_weight = np.nan_to_num(cases.sum(2) / weights.sum(2))
            leads[name] = list(_leads(aligned.segments, needed, weights, cases, per_weight))
            worths[name] = per_weight[0, :, 0]
    columns = _joint_columns(list(leads.values()), sizes)
    joint = _Aligned(count({columns: prod(sizes[name] for name in columns)}), share) if columns else aligned
    cells = [at for at, segment in enumerate(joint.segments) if len(segment) == len(columns)]
    found, harm = [], 1 if metric.higher_is_better is False else -1
    for name, own in leads.items():
        table = joint.tables(name)[0][0][..., cells]
        kept = [lead for lead in own if all(column in columns for column, _ in lead.segment)]
        suspects = [
            Suspect(np.array([lead.segment <= joint.segments[at] for at in cells]), len(lead.segment), *lead[1:])
            for lead in kept
        ]
        inquiry = Inquiry(table, suspects, worths[name], hurdles)
        causes = []
        for part in inquiry.parts():
            segment = frozenset() if part.suspect is None else kept[part.suspect].segment
            estimate = share_estimate(metric, share, joint.tally_now(name, np.array(cells)[part.cells]))
            worth = windows[1].of_class(windows[1].class_names.index(name))[1].in_interval
            ends = estimate.grown_interval(Level.of(confidence), EVERY, worth[[windows[1].numbers.get(segment, 0)]])
            ordered = dict(sorted(segment, key=lambda pair: columns.index(pair[0])))
            causes.append(_cause(ordered, name, part, table, estimate, ends, harm))
        before, value = rate(table.sum(2)).tolist()
        found.append(Change(name, before, value, causes))
    return sorted(found, key=lambda change: (not change.causes, -abs(change.value - change.before)))


def _leads(segments: list[Segment], needed: Floats, weights: Floats, cases: Floats, worth: Floats) -> Iterator[_Lead]:
    """The strongest of each kind in turn. Crossings that do no better than a parent come last."""
    sizes = weights.sum(2)
    moved = g_test(cases[0])
    least_worth = np.where(worth > 0, worth, np.inf).min((0, 1))
    shifted = g_test(sizes * least_worth)
    differs = np.hypot(g_test(cases[:, 0]), g_test(cases[:, 1]))
    # The product goes as the change in the share times the gap in the rate.
    of_mix = np.where(np.minimum(shifted, differs) > needed, shifted * differs, 0)
    # Where a harmless channel grows, its weak part and its strong part grow alike. Neither is a cause.
    numbers = {segment: at for at, segment in enumerate(segments)}
    pairs = [(at, numbers[parent]) for at in np.flatnonzero(of_mix) for parent in _parents(segments[at])]
    crossings, parents = np.array(pairs, int).reshape(-1, 2).T
    own, whole = sizes[0][:, crossings], sizes[0][:, parents]
    of_mix[crossings[g_test(np.array([own, whole - own]) * least_worth[crossings]) <= needed[crossings]]] = 0
    of_rate = np.where(moved > needed, moved, 0)
    mixes, rates = (_strongest(segments, strengths) for strengths in (of_mix, of_rate))
    first = (at for pair in zip_longest(mixes, rates) for at in pair if at is not None)
    # A parent may owe its lead to another cause, which only the second count takes out.
    later = [at for at in np.argsort(-of_rate, kind="stable")[:_MOST_SUSPECTS].tolist() if of_rate[at]]
    for at in dict.fromkeys([*first, *later]):
        yield _Lead(segments[at], worth[..., at], bool(of_mix[at]), bool(of_rate[at]))


def _parents(segment: Segment) -> Iterator[Segment]:
    return (frozenset(part) for size in range(1, len(segment)) for part in combinations(segment, size))


def _strongest(segments: list[Segment], strengths: Floats) -> list[int]:
    strong = {segments[at]: at for at in np.flatnonzero(strengths).tolist()}

    def beats_parents(segment: Segment) -> bool:
        parents = _parents(segment)
        return all(strengths[strong[parent]] < strengths[strong[segment]] for parent in parents if parent in strong)

    return sorted(map(strong.__getitem__, filter(beats_parents, strong)), key=lambda at: -strengths[at])[
        :_MOST_SUSPECTS
    ]


def _joint_columns(by_class: list[list[_Lead]], sizes: Mapping[str, int]) -> Segmentation:
    """Those of the strongest leads, as far as their crossing stays small."""
    chosen: set[str] = set()
    for lead in (lead for rank in zip_longest(*by_class) for lead in rank if lead):
        more = chosen.union(column for column, _ in lead.segment)
        if not chosen or prod(sizes[name] for name in more) <= _MOST_JOINT_CELLS:
            chosen = more
    return tuple(name for name in sizes if name in chosen)


def _cause(
    segment: dict[str, str | None],
    class_name: str | None,
    part: Part,
    table: Floats,
    now: Estimate,
    ends: Interval,
    harm: int,
) -> Cause:
    own, others = (table[..., cells].sum(2) for cells in (part.cells, ~part.cells))
    share_before, share = (own.sum(1) / table.sum((1, 2))).tolist()
    before, value = map(_defined, rate(own))
    return Cause(
        segment=segment,
        class_name=class_name,
        mix=part.mix,
        within=part.within,
        before=before,
        value=value,
        share_before=share_before,
        share=share,
        low=None if value is None else float(ends[0][0]),
        high=None if value is None else float(ends[1][0]),
        support=int(now.support[0]),
        rest=_defined(rate(others)[1]),
        added_errors=float(harm * (part.mix + part.within) * table[1].sum()),
    )


def _defined(number: float) -> float | None:
    return None if np.isnan(number) else float(number)
