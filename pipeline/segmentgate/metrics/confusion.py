"""One model's confusion matrices for every segment, held sparsely and read one class against the rest."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from segmentgate.metrics.classes import NO_CLASS
from segmentgate.metrics.methods import Matrix, OfCells
from segmentgate.metrics.weights import Weights

Floats = NDArray[np.float64]
Integers = NDArray[np.integer[Any]]
Chosen = Integers | slice
# How many times its rows an entry is to have, in the same proportions.
SampleScale = Floats | float


class Targets(NamedTuple):
    """Whom to measure: a segment's number and a class's, for each entry."""

    ids: Integers
    classes: Integers


class Sums(NamedTuple):
    """The same matrices in rows, in weights and in squared weights."""

    support: Matrix
    weight: Matrix
    squared: Matrix


class Tally(NamedTuple):
    """The sums, and how heavy a row of each cell could be."""

    support: Matrix
    weight: Matrix
    squared: Matrix
    heaviest: Matrix

    def minus(self, other: "Tally") -> "Tally":
        left = [mine > theirs for mine, theirs in zip(self.support, other.support, strict=True)]
        # Where no row is left, no rounding error may be.
        support, weight, squared = (
            Matrix(*(np.maximum(a - b, 0) * any_left for a, b, any_left in zip(mine, theirs, left, strict=True)))
            for mine, theirs in zip(self[:3], other[:3], strict=True)
        )
        return Tally(support, weight, squared, self.heaviest)

    def beside(self, other: "Tally") -> "Tally":
        """Where weights follow another model's answers, an unseen row may be as heavy as any of its label there."""
        theirs = other.heaviest
        positive, negative = np.maximum(theirs.tp, theirs.fn), np.maximum(theirs.fp, theirs.tn)
        return self._replace(heaviest=Matrix(*np.maximum(self.heaviest, [positive, negative, positive, negative])))

    def grown(self, chosen: Chosen, sample_scale: SampleScale) -> "Tally":
        """The chosen entries, with `sample_scale` times the rows."""
        picked = Tally(*(Matrix(*(cell[chosen] for cell in matrix)) for matrix in self))
        if np.all(sample_scale == 1):
            return picked
        support, weight, squared = (Matrix(*(cell * sample_scale for cell in matrix)) for matrix in picked[:3])
        return Tally(support, weight, squared, picked.heaviest)


def slopes_of(method: OfCells, tally: Tally) -> Matrix:
    """How the value moves per unit of weight in each cell, by forward differences."""
    matrix = tally.weight
    nudge = 1e-4 * sum(tally.squared) / sum(matrix)
    value = method.value(matrix)
    moved = (matrix._replace(**{name: cell + nudge}) for name, cell in matrix._asdict().items())
    return Matrix(*((method.value(other) - value) / nudge for other in moved))


def positions(listed: Integers, wanted: Integers) -> Integers:
    """Where each wanted number is in a sorted list, or one past its end."""
    places = np.searchsorted(listed, wanted)
    return np.where(np.append(listed, -1)[places] == wanted, places, len(listed))


class Confusion:
    """A pair is a segment and a class that occurs in it. `matrices` has an entry for each pair.

    `overall_ids` gives, for each segment, the one that is its whole table.
    """

    def __init__(
        self,
        ids: Integers,
        labels: Integers,
        predictions: Integers,
        sums: list[Floats],
        classes: int,
        overall_ids: Integers,
    ) -> None:
        self.segments, self.classes, self._overall_ids = len(overall_ids), classes, overall_ids
        self.ids, self.sums, self.right = ids, sums, labels == predictions
        label_keys, prediction_keys = ids * self.classes + labels, ids * self.classes + predictions
        if self.classes == 2:
            self.pairs: Integers = np.arange(2 * self.segments)
            self.label_pair, self.prediction_pair = label_keys, prediction_keys
        else:
            self.pairs, places = np.unique(np.concatenate([label_keys, prediction_keys]), return_inverse=True)
            self.label_pair, self.prediction_pair = places[: len(ids)], places[len(ids) :]
        self.pair_ids = self.pairs // self.classes
        self.totals = [self.by_segment(ids, mass) for mass in sums]
        self.matrices = Sums(*(self._matrices(mass, total) for mass, total in zip(sums, self.totals, strict=True)))

    @cached_property
    def weights(self) -> Weights:
        return Weights(self, self._overall_ids)

    def largest(self, values: Floats, ids: Integers | None = None) -> Floats:
        """For each segment, the largest of its values, or 0. By default they are those of the pairs."""
        found = np.zeros(self.segments)
        np.fmax.at(found, self.pair_ids if ids is None else ids, values)
        return found

    def by_segment(self, ids: Integers, values: Floats) -> Floats:
        return np.bincount(ids, values, self.segments).astype(float)

    def _matrices(self, mass: Floats, total: Floats) -> Matrix:
        def added(pairs: Integers, chosen: NDArray[np.bool_]) -> Floats:
            return np.bincount(pairs, mass * chosen, len(self.pairs)).astype(float)

        tp, fn = added(self.label_pair, self.right), added(self.label_pair, ~self.right)
        fp = added(self.prediction_pair, ~self.right)
        if self.classes == 2:
            return Matrix(tp, fp, fn, tp[self.pairs ^ 1])
        tn = total[self.pair_ids] - tp - fp - fn
        return Matrix(tp, fp, fn, tn * (tn > 1e-13 * total[self.pair_ids]))

    def pair_numbers(self, ids: Integers, classes: Integers) -> Integers:
        """One past the last for a class that the segment lacks."""
        wanted = ids * self.classes + classes
        return wanted if self.classes == 2 else positions(self.pairs, wanted)

    def tally(self, targets: Targets) -> Tally:
        ids, classes = targets
        if (classes == NO_CLASS).all():
            return self._right_and_wrong(ids)
        pairs, possible = self.pair_numbers(ids, classes), self.weights.possible
        if self.classes == 2:
            return Tally(*(Matrix(*(cell[pairs] for cell in matrix)) for matrix in (*self.matrices, possible)))
        absent = pairs == len(self.pairs)

        def picked(matrix: Matrix, where_absent: Sequence[Floats | float]) -> Matrix:
            cells = (cell.take(pairs, mode="clip") if len(cell) else 0 for cell in matrix)
            return Matrix(*(np.where(absent, other, cell) for cell, other in zip(cells, where_absent, strict=True)))

        support, weight, squared = (
            picked(matrix, (0, 0, 0, total[ids])) for matrix, total in zip(self.matrices, self.totals, strict=True)
        )
        return Tally(support, weight, squared, picked(possible, [self.weights.heaviest[ids]] * 4))

    def _right_and_wrong(self, ids: Integers) -> Tally:
        """Of all classes together: tp holds the rows predicted right, and fn the others."""
        none, heaviest = np.zeros(len(ids)), self.weights.heaviest[ids]
        support, weight, squared = (
            Matrix(self.by_segment(self.pair_ids, m.tp)[ids], none, self.by_segment(self.pair_ids, m.fn)[ids], none)
            for m in self.matrices
        )
        return Tally(support, weight, squared, Matrix(heaviest, none, heaviest, none))
