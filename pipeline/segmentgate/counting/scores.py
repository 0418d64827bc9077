"""Tables of scores: keeping them short, and reading them as curves."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from segmentgate.plan.columns import SUMS, key

# So few scores are each counted by themselves, in a table and in a segment's class.
EXACT_ROWS = 250_000
EXACT_SCORES = 4_096
# The same for all the scores of a model that has one for each class.
EXACT_PAIRS = 2 * EXACT_ROWS
# In a table of more rows than this, only so many segments of a segmentation get areas that no check asks for.
LARGE_TABLE, MAX_UNASKED_AREAS = 1_000_000, 250
# The most by which an area may be off, and the most of a class that a bin may hold where a threshold is to be placed.
TOLERANCE = 0.001
# With a score for each of more classes than this, bins are too few to place the positives of another run.
POOLABLE_CLASSES = 30
# For an estimate, coarse bins are cut so that a class has about so many parts, or a part for each row.
_SLICES = 100
# A list is one model's scores in one class of one segment.
_LONG_LIST = 20_000
_BLOCK_ROWS = 200_000
_OWNERS = ("model", "class", "positive")
# A pool holds at most this share of the rows that rank above it, and this share of its list. Likewise by weight.
_SHARE_OF_ABOVE, _SHARE_OF_LIST = 0.0015, 0.0005


def has_coarse_ranges(scores: pl.DataFrame) -> bool:
    """Whether stored bins hide the order of some scores."""
    return "coarse" in scores and bool((scores["coarse"] & (scores["lowest"] < scores["highest"])).any())


def spread_out(scores: pl.DataFrame) -> pl.DataFrame:
    """Each coarse bin as a few scores, for an estimate. It is filled evenly on each side of its mean, `score`."""
    if not has_coarse_ranges(scores):
        return scores
    lowest, mean, highest = map(pl.col, ("lowest", "score", "highest"))
    is_wide = (pl.col("coarse") & (highest - lowest).is_finite() & (lowest < highest)).fill_null(False)
    share = (pl.col("weight") / pl.sum("weight").over("id", "positive")).fill_nan(0)
    count = (share * _SLICES).ceil().clip(1, pl.col("support").clip(1)).cast(pl.Int64)
    slices = scores.with_columns(slices=pl.when(is_wide).then(count).otherwise(1))
    slices = slices.with_columns(slice=pl.int_ranges("slices")).explode("slice")
    rank, below = (pl.col("slice") + 0.5) / pl.col("slices"), (highest - mean) / (highest - lowest)
    score = (
        pl.when(pl.col("slices") == 1)
        .then(mean)
        .when(rank < below)
        .then(lowest + (mean - lowest) * rank / below)
        .otherwise(highest - (highest - mean) * (1 - rank) / (1 - below))
    )
    return slices.with_columns(pl.col("weight", "squared") / pl.col("slices"), score=score)


def pooled(table: pl.DataFrame) -> pl.DataFrame:
    """Neighbours in long lists share a row, by rank, so that memory is bounded on any scale. Other tables stay.

    A further key, such as a bin, keeps rows apart.
    """
    if "lowest" not in table or table.height <= _LONG_LIST:
        return table
    if table["rows"].sum() <= EXACT_PAIRS * table["model"].n_unique():
        return table
    owners = [name for name in table.columns if name.startswith(key("")) or name in _OWNERS]
    is_long = table.select(pl.len().over(owners) > _LONG_LIST).to_series()
    if not is_long.any():
        return table
    ranked = table.lazy().filter(is_long).sort("score", descending=True)
    apart = [name for name in table.columns if name not in ("score", "lowest", "highest", *SUMS)]
    pool = (_pool(pl.col("rows")) + _pool(pl.col("weight"))).over(owners)
    pools = ranked.group_by(*apart, pool.alias("pool")).agg(
        pl.col("score").get(pl.len() // 2),
        pl.when(~pl.col("lowest").has_nulls()).then(pl.col("lowest").min()),
        pl.when(~pl.col("highest").has_nulls()).then(pl.col("highest").max()),
        pl.col(SUMS).sum(),
    )
    return pl.concat([table.filter(~is_long), pools.select(table.columns).collect()])


def _pool(mass: pl.Expr) -> pl.Expr:
    """The number of a row's pool, in a list that runs from the highest score."""
    share = ((mass.cum_sum() - mass / 2) / mass.sum()).fill_nan(0)
    rank = share * pl.col("rows").sum()
    return ((rank * _SHARE_OF_ABOVE).log1p() / _SHARE_OF_ABOVE + share / _SHARE_OF_LIST).floor().cast(pl.Int64)


def in_blocks(scores: pl.DataFrame) -> Iterator[pl.DataFrame]:
    """Some of the segments (`id`) at a time, since a curve takes several times the memory of its scores."""
    blocks = scores.height // _BLOCK_ROWS + 1
    block = scores["id"] % blocks
    return (scores.filter(block == number) for number in range(blocks))


def curves(scores: pl.DataFrame) -> pl.DataFrame:
    """A row for each segment (`id`) and score, falling, with the weight at it and at or above it (`tp`, `fp`).

    `precision` is the mean at the positives of that row. A range of scores is taken to be evenly filled.
    """
    rows = scores.filter(pl.col("positive").is_not_null(), pl.col("support") > 0)
    ids, values = rows["id"].to_numpy(), rows["score"].to_numpy()
    order = np.argsort(-values)
    order = order[ids.astype(np.min_scalar_type(ids.max(initial=0)))[order].argsort(kind="stable")]
    ids, values = ids[order], values[order]
    opens, place = np.ones(len(order), bool), np.empty(len(order), np.intp)
    opens[1:] = (ids[1:] != ids[:-1]) | (values[1:] != values[:-1])
    place[order] = opens.cumsum() - 1
    ranged = np.bincount(place, (rows["lowest"] < rows["highest"]).fill_null(False).to_numpy())
    curve = {"id": ids[opens], "score": values[opens], "ranged": ranged > 0}
    cell = 2 * place + rows["positive"].to_numpy()
    for name in ("weight", "squared"):
        sums = np.bincount(cell, rows[name].to_numpy(), 2 * len(ranged)).astype(float, copy=False)
        curve |= {f"positive_{name}": sums[1::2], f"negative_{name}": sums[::2]}
    positive, negative, tp, fp = map(pl.col, ("positive_weight", "negative_weight", "tp", "fp"))
    others = (positive - pl.col("positive_squared") / positive).fill_nan(0)
    found, flagged = tp - pl.col("ranged") * others / 2, fp - pl.col("ranged") * negative / 2
    return (
        pl.DataFrame(curve)
        .set_sorted("id")
        .with_columns(tp=positive.cum_sum().over("id"), fp=negative.cum_sum().over("id"))
        .with_columns(precision=found / (found + flagged))
    )
