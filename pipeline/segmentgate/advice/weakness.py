"""Which of many overlapping segments are really weak, each weakness once."""

import json
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations, permutations

import numpy as np

from segmentgate.metrics.confusion import Floats, Integers, Subjects, Tally
from segmentgate.metrics.intervals import EVERY, Level, as_trials
from segmentgate.metrics.measurements import Measurements
from segmentgate.metrics.methods import Share
from segmentgate.metrics.registry import Metric

Segment = frozenset[tuple[str, str | None]]
MAX_REPORTED = 50
# Only this many of the worst are untangled from one another.
_MAX_UNTANGLED = 200


@dataclass(frozen=True)
class Search:
    """One metric and class, over every segment. The whole table is segment 0."""

    measured: Measurements
    metric: Metric
    share: Share
    class_number: int
    tests: int

    @property
    def _level(self) -> Level:
        """Shared among all the tests."""
        return Level(Level.of(self.measured.config.evidence.confidence).tail / self.tests)

    def subjects(self, ids: Integers | list[int]) -> Subjects:
        return Subjects(np.asarray(ids, int), np.full(len(ids), self.class_number))

    @cached_property
    def _tallies(self) -> Tally:
        return self.measured.model.tally(self.metric, self.subjects(np.arange(self.measured.segments.height)))

    @cached_property
    def _worth(self) -> tuple[Floats, Floats]:
        """By segment: what a row is worth as evidence, inside it and in the rest. Without clusters, a whole row."""
        model, ids = self.measured.model, np.arange(self.measured.segments.height)
        if not model.by_bucket:
            return np.ones(len(ids)), np.ones(len(ids))
        inside = model.estimate(self.metric, self.subjects(ids)).clustering
        rest = model.of_rest(self.metric, self.share, self.subjects(ids), self.subjects(0 * ids)).clustering
        assert inside
        assert rest
        opposed = 1 - np.minimum(inside.correlation(rest), 0)
        return inside.growth(self._level, EVERY, 1.0) / opposed, rest.growth(self._level, EVERY, 1.0) / opposed

    def tally(self, ids: Integers | list[int]) -> Tally:
        return self._tallies.grown(np.asarray(ids, int), 1)

    def rest(self, ids: Integers | list[int]) -> Tally:
        return self.tally(np.zeros(len(ids), int)).minus(self.tally(ids))

    def added_errors(self, ids: Integers | list[int]) -> Floats:
        """How many fewer errors the segment would hold if it did as well as the rest."""
        inside, outside = self.tally(ids).weight, self.rest(ids).weight
        gap = self.share.value(outside) - self.share.value(inside)
        # An F-score's denominator holds only a part of each error.
        denominator, part = self.share.denominator(inside), self.share.numerator(inside)
        scale = np.nan_to_num((self.share.total(inside) - part) / (denominator - part), nan=1)
        return np.asarray(gap * denominator * scale * (-1 if self.metric.higher_is_better is False else 1))

    def worse(self, inside: Tally, outside: Tally, like: Integers | list[int]) -> np.ndarray:
        """A one-sided likelihood-ratio test with a continuity correction.

        The two sides are taken to be clustered as the segments `like` and their rests are.
        """
        inside, outside = (
            side.grown(EVERY, worth[like]) for side, worth in zip((inside, outside), self._worth, strict=True)
        )
        (a, b), (c, d) = as_trials(self.share, inside), as_trials(self.share, outside)
        if self.metric.higher_is_better is False:
            a, b, c, d = b, a, d, c
        total = a + b + c + d
        expected = [
            (a + b) * (a + c) / total,
            (a + b) * (b + d) / total,
            (c + d) * (a + c) / total,
            (c + d) * (b + d) / total,
        ]
        observed = [a + 0.5, b - 0.5, c - 0.5, d + 0.5]
        statistic = 2 * sum(seen * np.log(seen / mean) for seen, mean in zip(observed, expected, strict=True))
        gap = self.share.value(outside.weight) - self.share.value(inside.weight)
        agrees = gap < 0 if self.metric.higher_is_better is False else gap > 0
        return np.asarray((observed[0] < expected[0]) & (statistic > self._level.z**2) & agrees)

    def weak(self) -> list[int]:
        """The segments to report, those that add the most errors first."""
        ids = np.arange(self.measured.segments.height)
        supported = self.share.total(self._tallies.support) >= self.measured.config.evidence.min_support
        found = ids[self.worse(self._tallies, self.rest(ids), ids) & supported]
        if not len(found):
            return []
        texts = self.measured.segments["segment"]
        numbers = {frozenset(json.loads(text).items()): number for number, text in enumerate(texts)}
        segments = {number: frozenset(json.loads(texts[number]).items()) for number in found.tolist()}
        distinct = self._beyond_their_parents(segments, numbers)
        ranked = [distinct[at] for at in np.argsort(-self.added_errors(distinct), kind="stable")][:_MAX_UNTANGLED]
        kept = [number for number in ranked if not self._only_through_crossings(number, ranked, segments)]
        return self._drop_overlapping(kept, segments, numbers)

    def _beyond_their_parents(self, segments: dict[int, Segment], numbers: dict[Segment, int]) -> list[int]:
        """A crossing of a weak parent must be worse than the rest of that parent."""
        pairs = [
            (number, parent)
            for number, segment in segments.items()
            for size in range(1, len(segment))
            for values in combinations(segment, size)
            if (parent := numbers[frozenset(values)]) in segments
        ]
        children, parents = np.array(pairs, int).reshape(-1, 2).T
        own = self.tally(children)
        repeats = children[~self.worse(own, self.tally(parents).minus(own), children)]
        return sorted(segments.keys() - set(repeats.tolist()))

    def _only_through_crossings(self, parent: int, others: list[int], segments: dict[int, Segment]) -> bool:
        """Crossings by the same columns are disjoint, so they can be taken out of the parent together."""
        remainders: dict[frozenset[str], Tally] = {}
        for child in others:
            if segments[parent] < segments[child]:
                columns = frozenset(column for column, _ in segments[child])
                remainders[columns] = remainders.get(columns, self.tally([parent])).minus(self.tally([child]))
        return any(not self.worse(remainder, self.rest([parent]), [parent])[0] for remainder in remainders.values())

    def _drop_overlapping(
        self, ranked: list[int], segments: dict[int, Segment], numbers: dict[Segment, int]
    ) -> list[int]:
        """Drop a segment that is weak only where it overlaps a worse one, as a country does with its currency."""
        kept: list[int] = []
        for number in ranked:
            overlaps = [
                (other, shared)
                for other in kept
                if (shared := self._overlap(segments[number], segments[other], numbers)) is not None
            ]
            others, shared_ids = np.array(overlaps, int).reshape(-1, 2).T
            own = self.tally(np.full(len(others), number)).minus(self.tally(shared_ids))
            theirs = self.tally(others).minus(self.tally(shared_ids))
            # One that lies wholly inside another is to it as a crossing is to its parent.
            sharper = (self._rows[shared_ids] == self._rows[number]) & self.worse(
                self.tally(shared_ids), theirs, shared_ids
            )
            if len(kept) < MAX_REPORTED and (sharper | self.worse(own, self.rest(others).minus(own), [number])).all():
                explained = others[sharper & ~self.worse(theirs, self.rest(others), others)]
                kept = [*(other for other in kept if other not in explained), number]
        return kept

    def _overlap(self, first: Segment, second: Segment, numbers: dict[Segment, int]) -> int | None:
        """The counted segment that holds the rows of both, unless one is the other's parent."""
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

    @cached_property
    def _rows(self) -> Integers:
        segments = self.measured.segments
        return (segments["rows"] + segments["unlabeled"]).to_numpy()
