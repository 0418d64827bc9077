"""The variance of an average over the classes, where the classes of one row are not independent."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from segmentgate.metrics.confusion import Confusion, Floats, Integers

# A cell's kind has a bit for each of the label, the prediction and the baseline that holds its class.
KINDS = 8


class ClassCovariance:
    """A row moves an average by the sum of its cells' slopes s, so the variance is s'Ms, with M = Σ w² x x' over rows.

    M has an entry for each pair of classes, too many to count. `cooccurrence` holds its sums by the `kinds` of the
    second cell: for each kind and cell, Σ w² times the number of classes of that kind in the cell's rows.
    """

    def __init__(
        self, cells: Confusion, kinds: Integers, cooccurrence: Mapping[int, Floats], overall_ids: Integers
    ) -> None:
        self._cells, self._kinds, self._cooccurrence, self._overall_ids = cells, kinds, cooccurrence, overall_ids

    def _total(self, values: Floats) -> Floats:
        return self._cells.by_segment(self._cells.ids, values)

    def _means(self, values: Floats) -> Floats:
        """By segment and kind, weighted as the cells are in the variance."""
        places, squared, size = self._cells.ids * KINDS + self._kinds, self._cells.sums[2], KINDS * self._cells.segments
        sums, totals = (np.bincount(places, each, size).astype(float) for each in (values * squared, squared))
        return np.asarray(np.divide(sums, totals, out=np.zeros(size), where=totals > 0)).reshape(-1, KINDS)

    def _in_row(self, by_kind: Floats) -> Floats:
        """For each cell, M times a vector that has one value for each segment and kind."""
        return np.asarray(sum(sums * by_kind[self._cells.ids, kind] for kind, sums in self._cooccurrence.items()))

    def _bound(self, values: Floats) -> Floats:
        """On v'Mv, from |v_i v_j| ≤ (v_i² t_j / t_i + v_j² t_i / t_j) / 2, with t the root mean square of a kind."""
        scales = np.sqrt(self._means(values**2))
        own = scales[self._cells.ids, self._kinds]
        return self._total(np.divide(values**2, own, out=np.zeros(len(own)), where=own > 0) * self._in_row(scales))

    def variance(self, slopes: Floats) -> Floats:
        """By segment: never less than s'Ms, and equal to it where each kind has one slope, as in a micro average.

        It is the lesser of two bounds. One parts s into its kind's mean m and a rest d: s'Ms = (s + d)'Mm + d'Md.
        The other leaves out the products of gains and losses, which are negative. Independent classes are its floor.
        """
        means = self._means(slopes)
        rest = slopes - means[self._cells.ids, self._kinds]
        about_means = self._total((slopes + rest) * self._in_row(means)) + self._bound(rest)
        by_sign = self._bound(np.maximum(slopes, 0)) + self._bound(np.minimum(slopes, 0))
        return np.maximum(np.minimum(about_means, by_sign), self._total(slopes**2 * self._cells.sums[2]))

    def size(self, bits: int, wrong: NDArray[np.bool_]) -> Floats:
        """By segment: how many classes the row of a class has, or of a `wrong` one, there or in the whole table.

        Only the kinds that have one of `bits` count.
        """
        classes = np.asarray(sum(sums for kind, sums in self._cooccurrence.items() if kind & bits))
        size = np.ones(self._cells.segments)
        for chosen in (self._kinds & bits > 0, wrong):
            size = np.fmax(size, self._total(classes * chosen) / self._total(self._cells.sums[2] * chosen))
        return np.maximum(size, size[self._overall_ids])
