"""How heavy a row that the sample missed could be, judged by the weights that the table shows.

Counts keep no single weight. A cell's squared weights over its weights is its rows' weight where they share one, and
leans towards the heaviest where they do not.
"""

from typing import TYPE_CHECKING

import numpy as np

from segmentgate.metrics.methods import Matrix

if TYPE_CHECKING:
    from segmentgate.metrics.confusion import Confusion, Floats, Integers

_ROUNDING = 1e-9


class Weights:
    """By segment: the `heaviest` weight of it or its table, its own `lightest`. By pair: what is `possible`."""

    def __init__(self, cells: "Confusion", overall_ids: "Integers") -> None:
        self._cells = cells
        rows, weight, squared = (np.array(matrix[:3]) for matrix in cells.matrices)
        shown = np.divide(squared, weight, out=np.full(weight.shape, np.nan), where=weight > 0)
        means = np.divide(weight, rows, out=np.full(weight.shape, np.nan), where=weight > 0)
        mixed = (shown > means * (1 + _ROUNDING)).any(0)
        own = self._extreme(np.fmax, np.fmax.reduce(shown))
        self.lightest = self._extreme(np.fmin, np.fmin.reduce(shown))
        self.heaviest = np.nan_to_num(np.fmax(own, own[overall_ids]))

        ids = cells.pair_ids
        of_table = np.searchsorted(cells.pairs, overall_ids[ids] * cells.classes + cells.pairs % cells.classes)
        of_table = np.minimum(of_table, len(ids) - 1)
        if cells.classes == 2:
            # Where each cell of the table has one weight, the outcome sets it, and a cell that was seen is known.
            varies = cells.by_segment(ids, mixed) > 0
            known = np.where(varies[overall_ids[ids]], np.nan, shown[:, of_table])
            # A segment whose rows all weigh the same was sampled at a rate of its own.
            even = ~varies & (own <= self.lightest * (1 + _ROUNDING))
            known = np.where(even[ids] & (weight > 0), shown, known)
        else:
            # Errors have many cells. Only weights that follow the label tell what the unseen ones weigh.
            labels = [mass[0] + mass[2] for mass in (rows, weight, squared)]
            varies = cells.by_segment(ids, labels[0] * labels[2] > labels[1] ** 2 * (1 + _ROUNDING)) > 0
            of_label = np.where(varies[overall_ids[ids]], np.nan, shown[2, of_table])
            known = np.array([of_label, np.full(len(ids), np.nan), of_label])
        tp, fp, fn = np.where(np.isnan(known), self.heaviest[ids], known)
        self.possible = Matrix(tp, fp, fn, tp[cells.pairs ^ 1] if cells.classes == 2 else self.heaviest[ids])

    def _extreme(self, pick: np.ufunc, values: "Floats") -> "Floats":
        found = np.full(self._cells.segments, np.nan)
        pick.at(found, self._cells.pair_ids, values)
        return found
