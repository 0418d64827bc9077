"""How each kind of metric rests on the buckets of clusters. `jackknife.py` does the rest, alike for all."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np
import polars as pl

from segmentgate.metrics.areas import score_slopes
from segmentgate.metrics.averages import Averaged
from segmentgate.metrics.classes import NO_CLASS
from segmentgate.metrics.clusters.buckets import BucketMatrices, BucketSums, ByBucket
from segmentgate.metrics.clusters.jackknife import Clustering, Influence
from segmentgate.metrics.confusion import Floats, Integers, Tally, slopes_of
from segmentgate.metrics.losses import Moments
from segmentgate.metrics.methods import ALL_ROWS, TRUE_CLASSES, Cells, Matrix, Mean, OfCells

# The chosen entries' weights, by cell and bucket.
Matrices = Callable[[Integers], Matrix]


def _weighed(factors: Mapping[str, Any], matrix: Matrix) -> Floats:
    """The sum of the cells, by bucket, each times its factor for the entry."""
    return np.asarray(sum(np.reshape(factor, (-1, 1)) * getattr(matrix, cell) for cell, factor in factors.items()))


def _with_stakes(strata: Sequence[Cells], tally: Tally, matrix: Matrix) -> Influence:
    """Each stratum has an equal stake, which its cells share by their weights and costs. No outcome is known yet."""
    totals = [sum(cost * getattr(tally.weight, cell) for cell, cost in each.items()) for each in strata]
    present = sum(total > 0 for total in totals)
    stakes = {
        cell: np.where(total > 0, cost / (total * present), 0)
        for each, total in zip(strata, totals, strict=True)
        for cell, cost in each.items()
    }
    squared: Any = sum(stake**2 * getattr(tally.squared, cell) for cell, stake in stakes.items())
    return Influence(np.zeros_like(matrix.tp), _weighed(stakes, matrix), [], np.zeros(len(squared)), squared, present)


def of_cells(method: OfCells, tally: Tally, matrices: Matrices) -> Clustering:
    def influence(chosen: Integers) -> Influence:
        own, matrix = tally.grown(chosen, 1), matrices(chosen)
        slopes = Matrix(*np.where(np.array(own.weight) > 0, slopes_of(method, own), 0))
        return _with_stakes(method.strata, own, matrix)._replace(
            shift=_weighed(slopes._asdict(), matrix),
            outcomes=[_weighed(outcome, matrix) for outcome in method.outcomes],
            variance=(np.square(slopes) * own.squared).sum(0),
        )

    return Clustering(influence, len(tally.weight.tp))


def of_average(found: Averaged, cells: BucketMatrices, ids: Integers) -> Clustering:
    """A row's stake is how far it moves the average by turning from right to wrong, so a rare class's is large."""
    confusion, (hit, alarm, miss) = cells.confusion, found.by_pair
    weight, squared = (matrix.tp + matrix.fn for matrix in confusion.matrices[1:])
    of_class = found.stakes * weight
    total = confusion.by_segment(confusion.pair_ids, of_class)
    stakes = np.nan_to_num(found.stakes / total[confusion.pair_ids])
    squared_stake = confusion.by_segment(confusion.pair_ids, stakes**2 * squared)
    strata = total**2 / confusion.by_segment(confusion.pair_ids, of_class**2)

    @cache
    def sums() -> list[BucketSums]:
        label = cells.label_pair
        slopes = np.where(cells.right, hit[label], miss[label] + alarm[cells.prediction_pair])
        return [cells.by_segment(each) for each in (slopes, stakes[label] * cells.right, stakes[label] * ~cells.right)]

    def influence(chosen: Integers) -> Influence:
        own = ids[chosen]
        shift, right, wrong = (each[own] for each in sums())
        variance = found.spread.variance[own]
        return Influence(shift, right + wrong, [right, wrong], variance, squared_stake[own], strata[own])

    return Clustering(influence, len(ids))


def of_area(metric: str, tables: ByBucket, ids: Integers, tally: Tally, matrices: Matrices) -> Clustering:
    """A segment without scores by bucket shows no outcome, so its clusters are taken at their worst."""

    @cache
    def sums() -> tuple[list[BucketSums], Floats]:
        rows = tables.scores.join(score_slopes(tables.scores, metric), ["id", "score"])
        slope = pl.when("positive").then("of_positive").otherwise("of_negative")
        rows = rows.drop_nulls("positive").with_columns(slope=slope.fill_nan(0))
        shift = pl.col("slope") * pl.col("weight")
        misranked = ((-shift).clip(0) * (pl.col("positive") == side) for side in (True, False))
        squares = rows.select(pl.col("slope") ** 2 * pl.col("squared")).to_series().to_numpy()
        variance = np.bincount(rows["id"].to_numpy(), squares, tables.segments).astype(float)
        return [BucketSums.of(rows, value, tables.segments) for value in (shift, *misranked)], variance

    def influence(chosen: Integers) -> Influence:
        own, (by_bucket, variance) = ids[chosen] % tables.segments, sums()
        shift, *outcomes = (each[own] for each in by_bucket)
        stakes = _with_stakes(TRUE_CLASSES, tally.grown(chosen, 1), matrices(chosen))
        return stakes._replace(shift=shift, outcomes=outcomes, variance=variance[own])

    return Clustering(influence, len(ids))


def of_mean(
    mean: Mean, column: str, moments: Moments, tables: ByBucket, ids: Integers, tally: Tally, matrices: Matrices
) -> Clustering:
    """`column` holds the quantity's sums. The rare outcome is a large term, so the terms count by their squares."""

    @cache
    def sums() -> list[BucketSums]:
        terms = (pl.col(name) if name in tables.losses else pl.lit(0) for name in (column, f"{column}_squared"))
        counted = pl.col("weight") * (pl.col("positive") | (not mean.per_positive))
        return [BucketSums.of(tables.losses, value, tables.segments) for value in (*terms, counted)]

    def influence(chosen: Integers) -> Influence:
        terms, squares, counted = (each[ids[chosen] % tables.segments] for each in sums())
        shift = (terms - moments.value[chosen, None] * counted) / counted.sum(1, keepdims=True)
        strata = TRUE_CLASSES if mean.per_positive else ALL_ROWS
        stakes = _with_stakes(strata, tally.grown(chosen, 1), matrices(chosen))
        return stakes._replace(shift=shift, outcomes=[squares, counted], variance=moments.variance[chosen])

    return Clustering(influence, len(ids))


def of_pair(new: Clustering, old: Clustering, slopes: tuple[Floats, Floats], variance: Floats) -> Clustering:
    """Of a contrast of two models on the same rows, with these slopes. Its outcomes are a net gain and a net loss."""

    def influence(chosen: Integers) -> Influence:
        first, second = new.influence(chosen), old.influence(chosen)
        shift = slopes[0][chosen, None] * first.shift + slopes[1][chosen, None] * second.shift
        squared_stake = (np.sqrt(first.squared_stake) + np.sqrt(second.squared_stake)) ** 2 / 4
        outcomes = [np.maximum(shift, 0), np.maximum(-shift, 0)]
        stake = (first.stake + second.stake) / 2
        return Influence(shift, stake, outcomes, variance[chosen], squared_stake, first.strata)

    return Clustering(influence, new.entries)


def of_unlabeled(tables: ByBucket, ids: Integers) -> Clustering:
    """Of the share of the rows that have no label. As in `max_unlabeled`, weights play no part."""
    sums = [
        BucketSums.of(tables.cells, pl.col("rows") * test, tables.segments)
        for test in (pl.col("label") == NO_CLASS, pl.lit(1))
    ]

    def influence(chosen: Integers) -> Influence:
        unlabeled, rows = (each[ids[chosen]] for each in sums)
        total = rows.sum(1)
        share = unlabeled.sum(1) / total
        shift = (unlabeled - share[:, None] * rows) / total[:, None]
        variance = share * (1 - share) / total
        return Influence(shift, rows / total[:, None], [unlabeled, rows - unlabeled], variance, 1 / total)

    return Clustering(influence, len(ids))
