"""The joint uncertainty of two models that answered the same rows."""

from typing import NamedTuple

import numpy as np
import polars as pl

from segmentgate.metrics.classes import NO_CLASS
from segmentgate.metrics.confusion import Floats, Subjects, Tally
from segmentgate.metrics.model import Model
from segmentgate.metrics.registry import Average, Formula, Matrix, Metric, Share


class Pairing(NamedTuple):
    """Variances and covariance. `unseen` is what one disagreement each way would add to each variance."""

    new: Floats
    old: Floats
    shared: Floats
    unseen: Floats


def paired(metric: Metric, new: Model, old: Model, subjects: Subjects) -> Pairing:
    method = metric.method(new.task)
    if isinstance(method, Average):
        first, second, cells = new.average(metric), old.average(metric), new.labelled
        products = (first.slopes**2, second.slopes**2, first.slopes * second.slopes)
        moments = (cells.by_segment(cells.ids, product * cells.sums[2]) for product in products)
        unseen = (first.spread.squared_step + second.spread.squared_step) / 2
        return Pairing(*(part[subjects.ids] for part in (*moments, unseen)))
    assert isinstance(method, Share | Formula)
    agreed = pl.when(pl.col(new.answer) == pl.col(old.answer)).then(new.answer).otherwise(NO_CLASS)
    both = Model(new.cells.with_columns(agreed=agreed), "agreed", new.classes, new.segments)
    tallies = [model.tally(metric, subjects) for model in (new, old, both)]
    a, b, c = (tally.squared for tally in tallies)
    da, db = _slopes(method, tallies[0]), _slopes(method, tallies[1])
    joint = [
        (c.tp, da.tp, db.tp),
        (a.tp - c.tp, da.tp, db.fn),
        (b.tp - c.tp, da.fn, db.tp),
        (a.fn - (b.tp - c.tp), da.fn, db.fn),
        (c.fp, da.fp, db.fp),
        (a.fp - c.fp, da.fp, db.tn),
        (b.fp - c.fp, da.tn, db.fp),
        (a.tn - (b.fp - c.fp), da.tn, db.tn),
    ]
    weight = tallies[0].weight
    effects = [
        (np.nan_to_num(squared / mass) * (abs(new_flip) + abs(old_flip)) / 2) ** 2
        for squared, mass, new_flip, old_flip in (
            (a.tp + a.fn, weight.tp + weight.fn, da.tp - da.fn, db.tp - db.fn),
            (a.fp + a.tn, weight.fp + weight.tn, da.fp - da.tn, db.fp - db.tn),
        )
    ]
    mass, x, y = np.array(joint).swapaxes(0, 1)
    return Pairing((mass * x * x).sum(0), (mass * y * y).sum(0), (mass * x * y).sum(0), np.maximum(*effects))


def _slopes(method: Share | Formula, tally: Tally) -> Matrix:
    """How the value moves per unit of weight in each cell."""
    matrix = tally.weight
    nudge = 1e-4 * sum(tally.squared) / sum(matrix)
    value = method.value(matrix)
    moved = (matrix._replace(**{name: cell + nudge}) for name, cell in matrix._asdict().items())
    return Matrix(*((method.value(other) - value) / nudge for other in moved))
