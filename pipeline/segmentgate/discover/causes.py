"""Which segments account for a change between two windows: by their share (mix), or by their own rate (within).

A table is an array by window (earlier, then this), outcome (in the metric's numerator, or not) and cell.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from segmentgate.metrics.confusion import Floats, Integers
from segmentgate.metrics.intervals import Level

Mask = NDArray[np.bool_]
_MOST_OF_A_KIND = 6
# A mix that moves the metric by less is not worth a line, however sure it is.
_LEAST_MIX = 0.0005
# Nor is one that is less than this share of an earlier one.
_MINOR = 0.1
# A simpler segment is preferred if it explains this share of what the best does.
_NEARLY = 0.9


class Hurdles(NamedTuple):
    """The z that a test must pass. Mixes, rates and the rows that are left each get a third of the chance of error."""

    plain: float
    remainder: float
    # By a segment's number of columns. Each number gets an equal share, or the many crossings would hide a plain cause.
    segment: Floats

    @classmethod
    def of(cls, confidence: float, tests: Integers) -> "Hurdles":
        """`tests` counts the segments by their number of columns."""
        level = Level.of(confidence)
        among = 3 * max(int(np.count_nonzero(tests)), 1) * np.maximum(tests, 1)
        return cls(float(level.z), float(Level(level.tail / 3).z), Level(level.tail / among).z)


class Suspect(NamedTuple):
    """A segment that stood out by itself. Whether it is a cause shows only beside the others."""

    cells: Mask
    columns: int
    # How many independent cases a unit of weight is worth: inside it and in the rest, in each window.
    worth: Floats
    # Whether its share stood out, and whether its rate did.
    shifted: bool
    changed: bool


class Part(NamedTuple):
    """What a suspect did to the metric. One without a number is the rows outside the others."""

    suspect: int | None
    cells: Mask
    mix: float
    within: float


def g_test(table: Floats) -> Floats:
    """For each 2 by 2 table along the last axis, the root of the likelihood-ratio statistic with Yates's correction."""
    expected = table.sum(1, keepdims=True) * table.sum(0, keepdims=True) / table.sum((0, 1))
    excess = table - expected
    observed = expected + np.sign(excess) * np.maximum(np.abs(excess) - 0.5, 0)
    return np.asarray(np.sqrt(np.maximum(2 * np.nansum(observed * np.log(observed / expected), (0, 1)), 0)))


def _mantel_haenszel(table: Floats) -> float:
    """The z of 2 by 2 tables that are pooled over the last axis."""
    rows, columns, total = table.sum(1), table.sum(0), table.sum((0, 1))
    excess = np.nansum(table[0, 0] - rows[0] * columns[0] / total)
    variance = np.nansum(rows.prod(0) * columns.prod(0) / total**3)
    return float(max(abs(excess) - 0.5, 0) / np.sqrt(variance)) if variance else 0.0


def rate(table: Floats) -> Floats:
    return np.asarray(table[:, 0] / table.sum(1))


def _within(strata: Floats) -> Floats:
    """Kitagawa's: each stratum's mean share times the change in its rate. NaN where one window lacks it."""
    sizes = strata.sum(1)
    return np.asarray((sizes / sizes.sum(1, keepdims=True)).mean(0) * np.diff(rate(strata), axis=0)[0])


def _mix(strata: Floats) -> float:
    """The change that is left once the rates' own is taken out. A stratum of one window moves as the others do."""
    sizes, within = strata.sum(1), _within(strata)
    compared = (sizes / sizes.sum(1, keepdims=True)).mean(0)[~np.isnan(within)].sum()
    return float(np.diff(rate(strata.sum(2)))[0] - np.nansum(within) / compared) if compared else 0.0


def _change(strata: Floats) -> tuple[float, float]:
    """The change in the rate at a fixed mix of the strata, and its variance. Half a case is added to each outcome."""
    sizes = strata.sum(1)
    weights = np.nan_to_num(sizes.prod(0) / sizes.sum(0))
    padded, weights = rate(strata + 0.5), weights / weights.sum()
    variances = (padded * (1 - padded) / sizes).sum(0)
    return float(np.nansum(weights * np.diff(rate(strata), axis=0)[0])), float(np.nansum(weights**2 * variances))


@dataclass(frozen=True)
class Inquiry:
    """Causes are taken one at a time, and each must hold inside the strata that the earlier ones make.

    Mixes come first, because a shift inside a segment looks like a change in that segment's rate.
    """

    table: Floats
    suspects: Sequence[Suspect]
    # What a unit of the whole table's weight is worth, in each window.
    worth: Floats
    hurdles: Hurdles

    def parts(self) -> list[Part]:
        """The largest first. No row's change is in two of them."""
        chosen = list(dict.fromkeys([*self._mixes, *self._rates]))
        mixes = np.diff([_mix(self._summed(self._strata(chosen[:size]))) for size in range(len(chosen) + 1)])
        strata, left = self._strata(chosen), np.ones(self.table.shape[2], bool)
        by_stratum, parts = _within(self._summed(strata)), []
        for number in dict.fromkeys([*self._rates, *self._mixes]):
            cells = self.suspects[number].cells
            within = np.nansum(by_stratum[np.unique(strata[cells & left])])
            parts.append(Part(number, cells, float(mixes[chosen.index(number)]), float(within)))
            left = left & ~cells
        if _mantel_haenszel(self._summed(strata, left) * self.worth[:, None, None]) > self.hurdles.remainder:
            parts.append(Part(None, left, 0.0, float(np.nansum(by_stratum[np.unique(strata[left])]))))
        return sorted(parts, key=lambda part: -max(abs(part.mix), abs(part.within), abs(part.mix + part.within)))

    @cached_property
    def _mixes(self) -> list[int]:
        chosen, least = list[int](), _LEAST_MIX
        while len(chosen) < _MOST_OF_A_KIND:
            strata = self._strata(chosen)
            sizes = {at: self._added_mix(each, strata) for at, each in enumerate(self.suspects) if each.shifted}
            if (largest := max(sizes.values(), default=0)) < least:
                break
            least = max(least, _MINOR * largest)
            # Of a segment and its complement, the one that grew tells the story.
            near = (
                (self.suspects[at].columns, not self._grew(self.suspects[at]), -size, at)
                for at, size in sizes.items()
                if size >= _NEARLY * largest
            )
            chosen.append(min(near)[-1])
        return chosen

    def _grew(self, suspect: Suspect) -> bool:
        before, now = self.table[..., suspect.cells].sum((1, 2)) / self.table.sum((1, 2))
        return bool(now > before)

    def _added_mix(self, suspect: Suspect, strata: Integers) -> float:
        """0 unless its share moved, and its rate differs from the rest's in the same window."""
        sides = np.array([self._summed(strata, suspect.cells), self._summed(strata, ~suspect.cells)])
        cases = sides * suspect.worth[..., None, None]
        # One worth for all, or a difference in it would pass for a shift.
        shifted = _mantel_haenszel(sides.sum(2) * self._least_worth(suspect))
        differs = _mantel_haenszel(np.concatenate([cases[:, 0], cases[:, 1]], axis=2))
        if min(shifted, differs) <= self.hurdles.segment[suspect.columns]:
            return 0.0
        return abs(_mix(np.concatenate(list(sides), axis=2)) - _mix(sides.sum(0)))

    def _least_worth(self, suspect: Suspect) -> float:
        return float(suspect.worth[suspect.worth > 0].min())

    @cached_property
    def _rates(self) -> list[int]:
        chosen: list[int] = []
        strata, left = self._strata(self._mixes), np.ones(self.table.shape[2], bool)
        while len(chosen) < _MOST_OF_A_KIND:
            merits = {at: self._merit(each, strata, left) for at, each in enumerate(self.suspects) if each.changed}
            if max(merits.values(), default=0) <= 0:
                break
            chosen.append(max(merits, key=merits.__getitem__))
            left = left & ~self.suspects[chosen[-1]].cells
        return chosen

    def _merit(self, suspect: Suspect, strata: Integers, left: Mask) -> float:
        """0 unless its rate moved, and further than the rest's. A crossing must do clearly better than its parent."""
        own, rest = (
            self._summed(strata, left & cells) * worth[:, None, None]
            for cells, worth in zip((suspect.cells, ~suspect.cells), suspect.worth, strict=True)
        )
        moved, plain, hurdle = _mantel_haenszel(own), self.hurdles.plain, self.hurdles.segment[suspect.columns]
        (change, variance), (rest_change, rest_variance) = _change(own), _change(rest)
        if moved <= hurdle or not rest_variance:
            return 0.0
        further = np.sign(change) * (change - rest_change) / np.sqrt(variance + rest_variance)
        # Where all the rows moved, some segment moved further by chance.
        needed = hurdle if _mantel_haenszel(rest) > plain else plain
        return float(moved**2 - suspect.columns * hurdle**2 / 4) if further > needed else 0.0

    def _strata(self, chosen: Sequence[int]) -> Integers:
        """A number for each cell, by which of these it lies in."""
        bits = (self.suspects[number].cells * 2**place for place, number in enumerate(chosen))
        return np.unique(sum(bits, np.zeros(self.table.shape[2], int)), return_inverse=True)[1]

    def _summed(self, strata: Integers, cells: Mask | bool = True) -> Floats:
        return np.array([[np.bincount(strata, outcome * cells) for outcome in window] for window in self.table])
