"""A multilabel model: each class against the rest, and averages that allow for a row's classes going together."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import polars as pl

from segmentgate.metrics.averages import Averaged, averaged
from segmentgate.metrics.classes import NO_CLASS, Classes
from segmentgate.metrics.clusters.buckets import remainder
from segmentgate.metrics.confusion import Confusion, Floats, Integers, Sums, Tally, Targets
from segmentgate.metrics.covariance import KINDS, ClassCovariance
from segmentgate.metrics.estimator import Estimator
from segmentgate.metrics.methods import Average, Matrix
from segmentgate.metrics.weights import Weights
from segmentgate.plan.columns import CLASS_COLUMNS, EMPTY_SET, ROLE_BITS, SET_MARKS, cooccurrence

# What the cells of whole rows hold in place of classes.
MARKS = Classes(list(SET_MARKS), list(SET_MARKS), frozenset(SET_MARKS), binary=False)
# A row that the sample missed may have more classes than the usual one. Set by simulation.
_UNSEEN_GROWTH = 0.5
EMPTY = SET_MARKS.index(EMPTY_SET)


class SetConfusion(Confusion):
    """Each of a row's classes is a cell of its own, with the spare class on a side that lacks it.

    `rows` is the confusion of whole sets, which gives the exact matches and the totals.
    """

    def __init__(self, members: pl.DataFrame, answer: str, spare: int, rows: Confusion, overall_ids: Integers) -> None:
        labels, answers = (members[name].replace(NO_CLASS, spare).to_numpy() for name in ("label", answer))
        sums = [members[name].cast(pl.Float64).to_numpy() for name in Sums._fields]
        super().__init__(members["id"].to_numpy(), labels, answers, sums, spare + 1, overall_ids)
        self.rows, self.totals = rows, rows.totals
        self.is_class = self.pairs % self.classes != spare
        self.matrices = Sums(*map(self._of_classes, self.matrices, self.totals))

    def _of_classes(self, matrix: Matrix, total: Floats) -> Matrix:
        tp, fp, fn = (cell * self.is_class for cell in matrix[:3])
        return Matrix(tp, fp, fn, remainder(total[self.pair_ids], tp + fp + fn))

    @cached_property
    def weights(self) -> Weights:
        """A row that the sample missed may be as heavy as any, even as one without classes."""
        weights = Weights(self, self._overall_ids)
        weights.heaviest = np.fmax(weights.heaviest, self.rows.weights.heaviest)
        weights.lightest = np.fmin(weights.lightest, self.rows.weights.lightest)
        weights.possible = Matrix(*[weights.heaviest[self.pair_ids] * self.is_class] * 4)
        return weights

    def tally(self, targets: Targets) -> Tally:
        return self.rows.tally(targets) if (targets.classes == NO_CLASS).all() else super().tally(targets)


@dataclass(frozen=True)
class SetEstimator(Estimator):
    """`cells` compares whole sets, by their marks. `members` has the rows' classes."""

    members: pl.DataFrame = field(kw_only=True)

    @property
    def task(self) -> str:
        return "multilabel"

    @property
    def spare(self) -> int:
        """Never 1, which would be a binary task's."""
        return max(len(self.classes.names), 2)

    @cached_property
    def rows(self) -> Estimator:
        return Estimator(self.cells, self.answer, MARKS, self.overall_ids, weighs_unlabeled=self.weighs_unlabeled)

    @cached_property
    def labelled(self) -> Confusion:
        return SetConfusion(
            self.members.filter("labelled"), self.answer, self.spare, self.rows.labelled, self.overall_ids
        )

    @cached_property
    def with_unlabeled(self) -> Confusion:
        if self.rows.with_unlabeled is self.rows.labelled:
            return self.labelled
        return SetConfusion(self.members, self.answer, self.spare, self.rows.with_unlabeled, self.overall_ids)

    def agreeing_with(self, other: Estimator) -> Estimator:
        agreed = pl.when(pl.col(self.answer) == pl.col(other.answer)).then(self.answer).otherwise(NO_CLASS)
        cells, members = (table.with_columns(agreed=agreed) for table in (self.cells, self.members))
        return replace(self, cells=cells, members=members, answer="agreed")

    @cached_property
    def covariance(self) -> ClassCovariance:
        members = self.members.filter("labelled")
        kinds = members.select(
            pl.sum_horizontal((pl.col(role) != NO_CLASS) * ROLE_BITS[role] for role in CLASS_COLUMNS)
        )
        sums = {
            kind: members[cooccurrence(kind)].fill_null(0).to_numpy()
            for kind in range(KINDS)
            if cooccurrence(kind) in members
        }
        return ClassCovariance(self.labelled, kinds.to_series().to_numpy(), sums, self.overall_ids)

    @cached_property
    def size(self) -> Floats:
        """By segment: how many classes a row that turns wrong may take with it."""
        cells = self.labelled
        bits = ROLE_BITS["label"] | ROLE_BITS[self.answer]
        return self.covariance.size(bits, ~cells.right)

    def _averaged(self, method: Average) -> Averaged:
        """Worked out as if each class of a row were a row, and then widened by what the rows show."""
        alone, size = averaged(method, self.labelled), self.size
        spread = alone.spread
        if method.pooled:
            size = np.maximum(size, np.minimum(size + _UNSEEN_GROWTH * (size - 1), len(self.classes.names)))
        # Where the classes' cells are added up, one of a few rows does not understate its own variance.
        of_small_classes = 0.0 if method.pooled else alone.of_small_classes
        widened = spread._replace(
            variance=self.covariance.variance(alone.slopes),
            step=spread.step * size,
            squared_step=(spread.squared_step - alone.of_small_classes) * size**2 + of_small_classes * size,
            heavy_loss=spread.heavy_loss * size,
            heavy_gain=spread.heavy_gain * size,
        )
        return replace(alone, spread=widened, largest_step=alone.largest_step * size)

    def design_effect(self, slopes: Floats) -> Floats:
        cells = self.labelled
        alone = cells.by_segment(cells.ids, slopes**2 * cells.sums[2])
        return np.asarray(np.nan_to_num(self.covariance.variance(slopes) / alone, nan=1))

    def support_of(self, average: Average, ids: Integers, tally: Tally) -> Floats:
        """A row with no class on the sides that count says nothing about an average of the classes."""
        sides = ("label" if side == "label" else self.answer for side in average.rests_on)
        rows = self.cells.filter(pl.col("label") != NO_CLASS, pl.any_horizontal(pl.col(*sides) != EMPTY))
        return self.labelled.by_segment(rows["id"].to_numpy(), rows["support"].to_numpy())[ids]
