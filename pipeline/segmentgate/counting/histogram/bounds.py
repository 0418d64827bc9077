"""Saying for certain how far off an area from bins can be."""

import polars as pl

from segmentgate.counting.counts import unweighted
from segmentgate.counting.scores import curves, in_blocks


def error_bounds(scores: pl.DataFrame, also_by_rows: bool = False) -> pl.DataFrame:
    """By `id`, the most by which either area can differ from that of the scores themselves.

    Only the order inside a bin is unknown. For roc_auc that is half the share of the pairs that lie in one bin. For
    average precision, a bin's positives at best come first and tie, and at worst come last, one by one.
    """
    positive, negative, tp, fp = map(pl.col, ("positive_weight", "negative_weight", "tp", "fp"))
    best = tp / (tp + fp - negative)
    worst = 1 - (fp / positive * (positive / (tp - positive + fp)).log1p()).fill_nan(0)
    off = pl.max_horizontal(best - pl.col("precision"), pl.col("precision") - worst)
    unsure = pl.col("ranged") & (positive > 0)
    roc_auc = (positive * negative).filter(unsure).sum() / (2 * positive.sum() * negative.sum())
    average_precision = (positive * off).filter(unsure).sum() / positive.sum()
    bound = pl.max_horizontal(roc_auc.fill_nan(0), average_precision.fill_nan(0))
    views = [scores, unweighted(scores)] if also_by_rows else [scores]
    blocks = (block for view in views for block in in_blocks(view))
    return pl.concat(curves(block).group_by("id").agg(bound=bound) for block in blocks).group_by("id").max()
