"""Intervals for rows of very unequal weight: Fay and Feuer's gamma interval, for a cell and for a ratio of cells.

Each allows for one unseen row of the heaviest weight, so a stratum in which no error was seen still adds doubt.
"""

from collections.abc import Collection, Mapping

import numpy as np

from segmentgate.metrics.combining import Side, combined
from segmentgate.metrics.confusion import Floats, Tally
from segmentgate.metrics.intervals import Interval, Level
from segmentgate.metrics.methods import Matrix, OfCells, Ratio, Share


def cells_interval(method: OfCells, tally: Tally, level: Level) -> Interval:
    if isinstance(method, Share):
        part = dict.fromkeys(method.part, 1.0)
        return least_share(part, method.rest, tally, level), 1 - least_share(method.rest, part, tally, level)
    if isinstance(method, Ratio):
        shares = method.above, method.below
        above, below = (Side(share.value(tally.weight), *cells_interval(share, tally, level)) for share in shares)
        return combined("ratio", above, below)
    return _cell_by_cell(method, tally, level)


def least_share(good: Mapping[str, float], bad: Mapping[str, float], tally: Tally, level: Level) -> Floats:
    """The lower end of G / (G + B), for cells at their costs. With weights of 1 it is Clopper and Pearson's."""
    from scipy.special import betaincinv  # Slow to import.

    def total(cells: Mapping[str, float], matrix: Matrix, power: int = 1) -> Floats:
        return np.asarray(sum(cost**power * getattr(matrix, cell) for cell, cost in cells.items()))

    unseen = np.max([cost * getattr(tally.heaviest, cell) for cell, cost in bad.items()], 0)
    own, other = total(good, tally.weight), total(bad, tally.weight) + unseen
    own_row, other_row = total(good, tally.squared, 2) / own, (total(bad, tally.squared, 2) + unseen**2) / other
    low = betaincinv(own / own_row, other / other_row, level.tail)
    return np.where(own > 0, own_row * low / (own_row * low + other_row * (1 - low)), 0.0)


def _cell_by_cell(method: OfCells, tally: Tally, level: Level) -> Interval:
    """Each cell moves to its own ends, and the effects on the value are added in squares."""
    from scipy.special import gammainccinv, gammaincinv

    value = method.value(tally.weight)
    below = above = np.zeros(len(value))
    for cell, mass, squared, unseen in zip(Matrix._fields, *tally[1:], strict=True):
        row, heavy_row = squared / mass, (squared + unseen**2) / (mass + unseen)
        low = np.nan_to_num(row * gammaincinv(mass / row, level.tail))
        high = heavy_row * gammainccinv((mass + unseen) / heavy_row, level.tail)
        effects = [np.nan_to_num(method.value(tally.weight._replace(**{cell: end})) - value) for end in (low, high)]
        below = below + np.minimum(np.minimum(*effects), 0) ** 2
        above = above + np.maximum(np.maximum(*effects), 0) ** 2
    return value - np.sqrt(below), value + np.sqrt(above)


def at_extremes(method: OfCells, tally: Tally, unknown: tuple[Matrix, Matrix]) -> list[Tally]:
    """With the rows that could be anything all against the value, and all for it.

    `unknown` has the weight and the squared weight of those that could be in each cell.
    """

    def filled(cells: Collection[str]) -> Tally:
        weight, squared = (
            own._replace(**{cell: getattr(own, cell) + getattr(more, cell) for cell in cells})
            for own, more in zip(tally[1:3], unknown, strict=True)
        )
        return tally._replace(weight=weight, squared=squared)

    sides = (method.rest, method.part) if isinstance(method, Share) else (("fp", "fn"), ("tp", "tn"))
    return [filled(cells) for cells in sides]
