"""Which of many overlapping segments are really weak, each weakness once."""

from dataclasses import dataclass
from itertools import combinations, permutations

import numpy as np
from numpy.typing import NDArray

from segmentgate.config.checks import Evidence
from segmentgate.discover.tallies import Tallies
from segmentgate.metrics.confusion import Floats, Integers, Tally
from segmentgate.metrics.intervals import EVERY, Level, as_trials
from segmentgate.metrics.methods import Share
from segmentgate.metrics.registry import Metric

Ids = Integers | list[int]
MAX_REPORTED = 50
# Only this many of the worst are untangled from one another.
_MAX_UNTANGLED = 200


@dataclass(frozen=True)
class Weakness:
    segment: dict[str, str | None]
    class_name: str | None
    metric: str
    value: float
    low: float
    high: float
    support: int
    rest: float
    added_errors: float
    message: str


class Search:
    """One metric and one class, over every segment. The whole table is segment 0."""

    def __init__(self, tallies: Tallies, class_place: int, metric: Metric, share: Share, evidence: Evidence) -> None:
        self._tallies, self._share, self._evidence = tallies, share, evidence
        self._tally, self.worth = tallies.of_class(class_place)
        self._rows = tallies.segments["rows"].to_numpy()
        self._lower_is_better = metric.higher_is_better is False
        # Bonferroni's: all the tests share the allowance for false discoveries.
        self._z = Level(Level.of(evidence.confidence).tail / tallies.tests).z

    def tally(self, ids: Ids) -> Tally:
        return self._tally.grown(np.asarray(ids, int), 1)

    def rest(self, ids: Ids) -> Tally:
        return self.tally(np.zeros(len(ids), int)).minus(self.tally(ids))

    def added_errors(self, ids: Ids) -> Floats:
        """How many fewer errors the segment would hold if it did as well as the rest."""
        share, inside = self._share, self.tally(ids)
        # An F-score's denominator holds only a part of each error.
        denominator, part = share.denominator(inside.weight), share.numerator(inside.weight)
        scale = np.nan_to_num((share.total(inside.weight) - part) / (denominator - part), nan=1)
        return np.asarray(self._lag(inside, self.rest(ids)) * denominator * scale)

    def weak(self) -> list[int]:
        """The segments to report, those that add the most errors first."""
        ids = np.arange(len(self._rows))
        supported = self._evidence.is_enough(self._share.total(self._tally.support), self._rows / self._rows[0])
        found = ids[self._worse(self._tally, self.rest(ids), ids) & supported]
        distinct = self._beyond_their_parents(set(found.tolist()))
        ranked = [distinct[at] for at in np.argsort(-self.added_errors(distinct), kind="stable")[:_MAX_UNTANGLED]]
        return self._drop_overlapping([number for number in ranked if not self._only_through_crossings(number, ranked)])

    def _lag(self, inside: Tally, outside: Tally) -> Floats:
        """By how much the metric is worse inside."""
        gap = self._share.value(outside.weight) - self._share.value(inside.weight)
        return np.asarray(-gap if self._lower_is_better else gap)

    def _worse(self, inside: Tally, outside: Tally, like: Ids) -> NDArray[np.bool_]:
        """The one-sided likelihood-ratio (G) test with Yates's correction: 2 Σ O ln(O / E) > z².

        The two sides are taken to be clustered as the segments `like` and their rests are.
        """
        inside, outside = inside.grown(EVERY, self.worth.inside[like]), outside.grown(EVERY, self.worth.rest[like])
        # By side, then hits and misses, then segment.
        table = np.array([as_trials(self._share, inside), as_trials(self._share, outside)])
        table = table[:, ::-1] if self._lower_is_better else table
        expected = table.sum(1, keepdims=True) * table.sum(0, keepdims=True) / table.sum((0, 1))
        observed = table + np.array([[0.5, -0.5], [-0.5, 0.5]])[..., None]
        statistic = 2 * (observed * np.log(observed / expected)).sum((0, 1))
        fewer_hits = observed[0, 0] < expected[0, 0]
        return np.asarray(fewer_hits & (statistic > self._z**2) & (self._lag(inside, outside) > 0))

    def _beyond_their_parents(self, weak: set[int]) -> list[int]:
        """A crossing of a weak parent must be worse than the rest of that parent."""
        pairs = [(number, parent) for number in weak for parent in self._parents(number) if parent in weak]
        children, parents = np.array(pairs, int).reshape(-1, 2).T
        own = self.tally(children)
        repeats = children[~self._worse(own, self.tally(parents).minus(own), children)]
        return sorted(weak.difference(repeats.tolist()))

    def _parents(self, number: int) -> list[int]:
        segment = self._tallies.values[number]
        parts = (part for size in range(1, len(segment)) for part in combinations(segment, size))
        return [self._tallies.numbers[frozenset(part)] for part in parts]

    def _only_through_crossings(self, parent: int, others: list[int]) -> bool:
        """Crossings by the same columns are disjoint, so they can be taken out of the parent together."""
        values, remainders = self._tallies.values, dict[frozenset[str], Tally]()
        for child in others:
            if values[parent] < values[child]:
                columns = frozenset(column for column, _ in values[child])
                remainders[columns] = remainders.get(columns, self.tally([parent])).minus(self.tally([child]))
        return any(not self._worse(remainder, self.rest([parent]), [parent])[0] for remainder in remainders.values())

    def _drop_overlapping(self, ranked: list[int]) -> list[int]:
        """Drop a segment that is weak only where it overlaps a worse one, as a country does with its currency."""
        kept: list[int] = []
        for number in ranked:
            if len(kept) == MAX_REPORTED:
                break
            overlaps = [(other, both) for other in kept if (both := self._overlap(number, other)) is not None]
            others, shared = np.array(overlaps, int).reshape(-1, 2).T
            in_both = self.tally(shared)
            own, theirs = self.tally(np.full(len(others), number)).minus(in_both), self.tally(others).minus(in_both)
            # One that lies wholly inside another is to it as a crossing is to its parent.
            sharper = (self._rows[shared] == self._rows[number]) & self._worse(in_both, theirs, shared)
            if (sharper | self._worse(own, self.rest(others).minus(own), [number])).all():
                explained = others[sharper & ~self._worse(theirs, self.rest(others), others)]
                kept = [*(other for other in kept if other not in explained), number]
        return kept

    def _overlap(self, number: int, other: int) -> int | None:
        """The counted segment that holds the rows of both, unless one is the other's parent."""
        first, second, numbers = self._tallies.values[number], self._tallies.values[other], self._tallies.numbers
        if first < second or second < first:
            return None
        both = first | second
        # Deeper than the search went, it may still be counted without a value that another implies.
        for value, implied in permutations(sorted(both, key=str), 2):
            if both in numbers:
                break
            pair = frozenset((value, implied))
            follows = pair in numbers and self._rows[numbers[pair]] == self._rows[numbers[pair - {implied}]]
            if follows and pair <= both:
                both -= {implied}
        return numbers.get(both)
