"""Scores as they are stored: in bins so large that no score, and no bin, picks out a row."""

from collections.abc import Collection
from itertools import pairwise

import numpy as np
import polars as pl
from numpy.typing import NDArray

from segmentgate.counting.counts import Tables
from segmentgate.plan.columns import QUANTITIES, SUMS
from segmentgate.plan.models import MODELS

Floats = NDArray[np.float64]
# The fewest rows of a true class in a bin of the whole table, unless they are all that it has.
LEAST_ROWS = 20
# A score that this share of its class has keeps a bin to itself.
_COMMON = 0.02
# A bin's edges lie on a grid of at least so many steps to its width. The grid is shifted, so that no score is on it.
_GRID, _SHIFT = 16, 1 / np.pi
# Probabilities stay inside these, with their sign turned too.
_ENDS = (-1.0, 0.0, 1.0)
# A cell of losses has five independent sums, which can be solved for so many scores.
_SOLVABLE_ROWS = 5
_ROUNDINGS_TO_A_DOUBLING = 8
_SLICE_ROWS = 200_000
_RANGE = ("score", "lowest", "highest", "coarse")


def coarsened(tables: Tables, thresholds: Collection[float] = ()) -> Tables:
    """Each list (a model's scores in one true class) gets its own bins, which every segment shares.

    Bins part at the `thresholds` where they can. Otherwise the counts at a threshold would split one.
    """
    owners = [name for name in ("model", "class", "positive") if name in tables[()]]
    flag = pl.col("coarse").fill_null(False) if "coarse" in tables[()] else pl.lit(False)
    tables = {columns: table.with_columns(coarse=flag) for columns, table in tables.items()}
    if tables[()].is_empty():
        return tables
    cuts = np.array(sorted(thresholds), float)
    tables = {columns: _in_ranges(table, tables[()], owners) if columns else table for columns, table in tables.items()}
    ranges = _ranges(tables, owners)
    ranges = ranges.with_columns(bin=_bins(ranges, cuts).gather(ranges["unit"]))
    shown = _shown(ranges, cuts)
    numbers = ranges.select(*owners, *_RANGE, "bin")
    coarse = {}
    for columns, table in tables.items():
        numbered = table.lazy().join(numbers.lazy(), [*owners, *_RANGE], nulls_equal=True).drop(_RANGE)
        binned = numbered.group_by(pl.exclude(SUMS)).agg(pl.col(SUMS).sum()).collect()
        coarse[columns] = binned.join(shown, "bin").select(table.columns)
    return coarse


def _in_ranges(table: pl.DataFrame, whole: pl.DataFrame, owners: list[str]) -> pl.DataFrame:
    """A single score takes the whole table's range that holds it, which leaves thousands to sort out of millions."""
    is_single = (pl.col("lowest") == pl.col("highest")).fill_null(False) & ~pl.col("coarse")
    wide = whole.filter(pl.col("lowest") < pl.col("highest"), ~pl.col("coarse"), pl.col("positive").is_not_null())
    if wide.is_empty():
        return table
    wide = wide.select(*owners, middle="score", start="lowest", end="highest").sort("start")
    inside, ends = pl.col("score") <= pl.col("end"), {"score": "middle", "lowest": "start", "highest": "end"}
    widened = [pl.when(inside).then(new).otherwise(old).alias(old) for old, new in ends.items()]
    parts = [table.filter(~is_single)]
    for part in table.iter_slices(_SLICE_ROWS):
        rising = part.filter(is_single).sort("score")
        met = rising.join_asof(wide, left_on="score", right_on="start", by=owners, check_sortedness=False)
        parts.append(met.with_columns(widened).select(table.columns))
    return pl.concat(parts)


def _ranges(tables: Tables, owners: list[str]) -> pl.DataFrame:
    """Every table's ranges, rising, with the whole table's rows in each.

    A segment may have been counted more finely than the whole table, or less, so a `unit` is a range with all those
    inside it. Bins that were stored before are taken as their means, since one run's may span all of another's.
    """
    sizes = pl.col("rows", "support")
    stacked = pl.concat(table.select(*owners, *_RANGE, sizes * (not columns)) for columns, table in tables.items())
    start, end = (pl.coalesce(pl.when(~pl.col("coarse")).then(name), "score") for name in ("lowest", "highest"))
    ranges = stacked.group_by(*owners, *_RANGE).agg(sizes.sum()).with_columns(start=start, end=end)
    ranges = ranges.sort(*owners, "start", "end", descending=[False] * (len(owners) + 1) + [True])
    reaches_past = (pl.col("end") > pl.col("end").cum_max().shift().over("list")).fill_null(True)
    return ranges.with_columns(list=pl.struct(owners).rle_id()).with_columns(unit=reaches_past.cum_sum() - 1)


def _bins(ranges: pl.DataFrame, cuts: Floats) -> pl.Series:
    """The number of each unit's bin."""
    support, is_point = pl.col("support"), pl.col("lowest").min() == pl.col("highest").max()
    units = ranges.group_by("unit", maintain_order=True).agg(
        pl.first("list", "start"), pl.sum("rows", "support"), is_point=is_point.fill_null(False)
    )
    common = pl.col("is_point") & (support >= (support.sum().over("list") * _COMMON).clip(LEAST_ROWS))
    units = units.with_columns(common=common, side=pl.Series(cuts.searchsorted(units["start"].to_numpy(), "right")))
    rows_left, support_left = ((pl.col(name) * ~pl.col("common")).sum().over("list") for name in ("rows", "support"))
    units = units.with_columns(pl.col("common") & ((rows_left == 0) | (support_left >= LEAST_ROWS)))
    others = units.filter(~pl.col("common"))
    stretches = others.select(pl.struct("list", "side").rle_id()).to_series().to_numpy()
    opens = pl.Series(opening(others["support"].to_numpy(), stretches))
    # Rows that come before a list's first full bin join it.
    others = others.with_columns(opens=opens).select("unit", place=pl.col("opens").cum_sum().over("list").clip(1))
    placed = units.join(others, "unit", "left", maintain_order="left")
    return placed.select(pl.struct("list", "place", pl.when("common").then("unit")).rank("dense")).to_series()


def opening(rows: NDArray[np.int64], stretches: NDArray[np.integer]) -> NDArray[np.bool_]:
    """Which entries open a bin of `LEAST_ROWS` or more within their stretch. Those left over join the bin before."""
    through = rows.cumsum()
    ends = (np.searchsorted(through, through - rows + LEAST_ROWS) + 1).tolist()
    opens = np.zeros(len(rows), bool)
    for place, stop in pairwise([0, *(np.flatnonzero(np.diff(stretches)) + 1).tolist(), len(rows)]):
        while place < stop and ends[place] <= stop:
            opens[place], place = True, ends[place]
    return opens


@np.errstate(all="ignore")
def _shown(ranges: pl.DataFrame, cuts: Floats) -> pl.DataFrame:
    """Each bin's range and mean, moved to numbers that are no row's score, unless enough rows share one."""
    finite = pl.col("score").filter(pl.col("score").is_finite())
    bins = ranges.with_columns(spread=(finite.max() - finite.min()).over("model").fill_null(0))
    bins = bins.group_by("bin").agg(
        pl.first("spread"),
        pl.sum("support"),
        low=pl.coalesce("lowest", "score").min(),
        high=pl.coalesce("highest", "score").max(),
        mean=((pl.col("score") * pl.col("support")).sum() / pl.sum("support")).fill_nan(0),
        stored=pl.col("coarse").all(),
        unknown=pl.col("lowest").has_nulls(),
    )
    low, high, mean, spread = (bins[name].to_numpy() for name in ("low", "high", "mean", "spread"))
    full = bins["support"].to_numpy() >= LEAST_ROWS
    # The edges of a few rows' own range would all but give their scores.
    width = np.where(full & np.isfinite(high - low), high - low, np.where(spread > 0, spread, 1))
    marks = np.union1d(cuts, _ENDS)
    stays = bins["stored"].to_numpy() | (full & (low == high))
    low = np.where(stays, low, _below(low, width, marks))
    high = np.where(stays, high, -_below(-high, width, -marks[::-1]))
    mean = np.where(stays, mean, _below(mean, width / 4, marks))
    known = pl.when(~pl.col("unknown"))
    return bins.select(
        "bin",
        score=pl.Series(np.clip(mean, low, high)),
        lowest=known.then(pl.Series(low)),
        highest=known.then(pl.Series(high)),
        coarse=True,
    )


def _below(scores: Floats, widths: Floats, marks: Floats) -> Floats:
    """A point of the grid a little below each score, and above the next mark."""
    room = scores - np.append(-np.inf, marks)[marks.searchsorted(scores)]
    step = 2 ** np.floor(np.log2(np.fmax(np.fmin(widths / _GRID, room / 2), 1024 * np.spacing(np.abs(scores)))))
    return np.where(np.isfinite(scores), (np.floor(scores / step - _SHIFT - 0.25) + _SHIFT) * step, scores)


def rounded_losses(tables: Tables) -> Tables:
    """The sums of a few rows give their scores, so they are rounded to within 4.5%, unless they are a whole class."""
    owners = [name for name in ("positive", "weighted") if name in tables[()]]
    totals = tables[()].group_by(owners).agg(of_class=pl.sum("support"))
    support = pl.col("support")
    few = (support == 1) | ((support <= _SOLVABLE_ROWS) & (support > 0) & (support < pl.col("of_class")))
    plain = [f"sum_{model.named(name)}" for model in MODELS for name in QUANTITIES]
    changed = {}
    for name in tables[()].columns:
        if name.startswith(tuple(plain)) and not name.endswith("_rounding"):
            mass = pl.col("weight" if name in plain else "squared")
            steps = ((pl.col(name) / mass).log(2) * _ROUNDINGS_TO_A_DOUBLING).floor() + 0.5
            changed[name] = pl.when(few).then(mass * 2 ** (steps / _ROUNDINGS_TO_A_DOUBLING)).otherwise(name)
    for name in changed.keys() & plain:
        column = f"{name}_rounding"
        before = pl.col(column).fill_null(0) if column in tables[()] else 0
        changed[column] = before + few * changed[name] * (2 ** (0.5 / _ROUNDINGS_TO_A_DOUBLING) - 1)
    in_order = dict(sorted(changed.items()))
    return {
        columns: table.join(totals, owners, "left", nulls_equal=True).with_columns(**in_order).drop("of_class")
        for columns, table in tables.items()
    }
