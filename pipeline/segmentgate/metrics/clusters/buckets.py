"""One model's statistics by bucket of the cluster, held sparsely and read as a row of buckets for each entry."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from segmentgate.metrics.classes import NO_CLASS
from segmentgate.metrics.confusion import Confusion, Floats, Integers, Targets
from segmentgate.metrics.methods import Matrix
from segmentgate.metrics.operating import cells_at
from segmentgate.plan.columns import BUCKETS


@dataclass(frozen=True)
class ByBucket:
    """The estimator's three tables with the further key `bucket`. Scores and losses may lack some segments."""

    cells: pl.DataFrame
    scores: pl.DataFrame
    losses: pl.DataFrame
    # When thresholds are swept, the scores and the losses repeat after so many segments.
    segments: int
    # Whether the cells add up to the estimator's own.
    exact: bool = True

    def at(self, threshold: float | None) -> "ByBucket":
        """With the cells at an operating point. A coarse bin that it splits goes to the side that has its middle."""
        scores = self.scores.filter(pl.col("support") > 0).with_columns(highest="score")
        return replace(self, cells=cells_at(scores, threshold, "bucket"), exact=False)


class BucketSums:
    """Values added up by a number below `size` and by bucket. The number `size` has none."""

    def __init__(self, numbers: Integers, buckets: Integers, values: Floats, size: int) -> None:
        from scipy.sparse import csr_matrix  # Slow to import.

        self._sums = csr_matrix((values, (numbers, buckets)), shape=(size + 1, BUCKETS))

    @classmethod
    def of(cls, table: pl.DataFrame, value: pl.Expr, segments: int) -> "BucketSums":
        """By segment."""
        rows = table.select("id", "bucket", value=value.cast(pl.Float64).fill_nan(0).fill_null(0))
        return cls(rows["id"].to_numpy(), rows["bucket"].to_numpy(), rows["value"].to_numpy(), segments)

    def __getitem__(self, numbers: Integers) -> Floats:
        return np.asarray(self._sums[numbers].toarray(), float)


def remainder(whole: Floats, part: Floats) -> Floats:
    """Where nothing is left, no rounding error may be."""
    left = whole - part
    return np.asarray(left * (left > 1e-12 * whole))


class BucketMatrices:
    """The weights of a `Confusion`, by bucket. Where a row has many cells, `rows` says which rows are right."""

    def __init__(
        self, confusion: Confusion, cells: pl.DataFrame, answer: str, spare: int, rows: "BucketMatrices | None" = None
    ) -> None:
        self.confusion = confusion
        self.ids, self.buckets, self.weights = (cells[name].to_numpy() for name in ("id", "bucket", "weight"))
        labels, answers = (cells[name].replace(NO_CLASS, spare).to_numpy() for name in ("label", answer))
        self.right = labels == answers
        self.label_pair, self.prediction_pair = (confusion.pair_numbers(self.ids, each) for each in (labels, answers))
        of_cells = (self.label_pair, self.right), (self.prediction_pair, ~self.right), (self.label_pair, ~self.right)
        self._cells = [
            BucketSums(pairs[own], self.buckets[own], self.weights[own], len(confusion.pairs))
            for pairs, own in of_cells
        ]
        self._right: BucketSums = rows._right if rows else self.by_segment(self.right)
        self._wrong: BucketSums = rows._wrong if rows else self.by_segment(~self.right)

    def by_segment(self, factors: np.ndarray) -> BucketSums:
        """Each cell's weight times its factor."""
        own = factors != 0
        return BucketSums(self.ids[own], self.buckets[own], (self.weights * factors)[own], self.confusion.segments)

    def matrices(self, targets: Targets, chosen: Integers) -> Matrix:
        """As in `Confusion.tally`."""
        ids, classes = targets.ids[chosen], targets.classes[chosen]
        if (classes == NO_CLASS).all():
            none = np.zeros((len(ids), BUCKETS))
            return Matrix(self._right[ids], none, self._wrong[ids], none)
        pairs = self.confusion.pair_numbers(ids, classes)
        tp, fp, fn = (cell[pairs] for cell in self._cells)
        if self.confusion.classes == 2:
            return Matrix(tp, fp, fn, self._cells[0][pairs ^ 1])
        return Matrix(tp, fp, fn, remainder(self._right[ids] + self._wrong[ids], tp + fp + fn))
