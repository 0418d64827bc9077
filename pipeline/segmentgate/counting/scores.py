"""Scores by segment and true class, as counts of distinct values that add up across chunks, executors and runs.

A row of a table here is one segment's positives or negatives. Its lists hold the scores and their sums. When a
table grows large, neighbours in a long list are pooled at their weighted median, finely among the top scores and
more coarsely below. That goes by rank alone, so no scale is assumed, and it bounds the memory.
"""

from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl
from numpy.typing import NDArray

from segmentgate.config.fields import Segmentation

LISTS = ("score", "support", "weight", "squared")
# A list with at most this many distinct scores stays exact, and so does every list of so few rows.
EXACT_SCORES = 4_096
EXACT_ROWS = 250_000
# A pool holds at most this share of the rows, and of the weight, that rank above it.
_POOL_SHARE = 0.0015


def points(table: pl.DataFrame) -> int:
    return int(table["score"].list.len().cast(pl.Int64).sum())


def merged_scores(parts: Sequence[Mapping[Segmentation, pl.DataFrame]]) -> dict[Segmentation, pl.DataFrame]:
    """Only a segmentation that every part scored is whole."""
    shared = [columns for columns in parts[0] if all(columns in part for part in parts)]
    return {columns: compacted([part[columns] for part in parts]) for columns in shared}


def compacted(tables: Sequence[pl.DataFrame]) -> pl.DataFrame:
    """One row per list, with its distinct scores falling. Lists without sums stand for rows of weight 1."""
    owners = [name for name in tables[0].columns if name not in LISTS]
    lists = pl.concat(table.select(owners) for table in tables)
    distinct = lists.unique().sort(owners)
    numbers = lists.join(
        distinct.with_row_index("list"), on=owners, how="left", nulls_equal=True, maintain_order="left"
    )["list"].to_numpy()
    lengths = pl.concat(table["score"].list.len() for table in tables).to_numpy()
    owner = np.repeat(numbers.astype(np.min_scalar_type(distinct.height)), lengths)
    score = np.concatenate([_flat(table, "score") for table in tables])
    # Two passes beat a sort on two keys: the second is a radix sort.
    order = np.argsort(-score)
    order = order[np.argsort(owner[order], kind="stable")]
    owner, score = owner[order], score[order]
    weighted = [name for name in LISTS[2:] if name in tables[0]]
    sums = {name: np.concatenate([_flat(table, name) for table in tables])[order] for name in ("support", *weighted)}

    starts = _starts(owner, score)
    owner, score, sums = owner[starts], score[starts], _added(sums, starts)
    if sums["support"].sum() > EXACT_ROWS:
        starts, medians = _pools(owner, sums)
        owner, score, sums = owner[starts], score[medians], _added(sums, starts)
    flat = pl.DataFrame({"list": owner, "score": score, **sums}).set_sorted("list")
    return distinct.hstack(flat.group_by("list", maintain_order=True).agg(pl.all()).drop("list"))


def _flat(table: pl.DataFrame, name: str) -> NDArray[np.float64]:
    if name not in table:
        return np.ones(points(table))
    return table[name].explode(empty_as_null=False).cast(pl.Float64).to_numpy()


def _starts(*columns: NDArray[np.generic]) -> NDArray[np.intp]:
    """Where any of the columns changes."""
    changed = np.zeros(len(columns[0]), bool)
    changed[:1] = True
    for column in columns:
        changed[1:] |= column[1:] != column[:-1]
    return np.flatnonzero(changed)


def _added(sums: Mapping[str, NDArray[np.float64]], starts: NDArray[np.intp]) -> dict[str, NDArray[np.float64]]:
    return {name: np.add.reduceat(x, starts) if len(starts) < len(x) else x for name, x in sums.items()}


def _pools(
    owner: NDArray[np.integer], sums: Mapping[str, NDArray[np.float64]]
) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Where each pool starts, and which of its scores stands for it."""
    firsts = _starts(owner)
    lengths = np.diff(firsts, append=len(owner))
    rows = np.add.reduceat(sums["support"], firsts)
    pool = np.zeros(len(owner))
    for name in sums.keys() & {"support", "weight"}:
        mass = sums[name] * np.repeat(rows / np.add.reduceat(sums[name], firsts), lengths)
        through = np.cumsum(mass)
        rank = through - mass / 2 - np.repeat((through - mass)[firsts], lengths)
        pool += np.floor(np.log1p(rank * _POOL_SHARE) / _POOL_SHARE)
    exact = np.repeat(lengths <= EXACT_SCORES, lengths)
    starts = _starts(owner, np.where(exact, np.arange(len(owner)), pool))
    mass = sums.get("weight", sums["support"])
    ends = np.append(starts[1:], len(owner)) - 1
    through = np.cumsum(mass)
    medians = np.searchsorted(through, (through[starts] - mass[starts] + through[ends]) / 2)
    return starts, np.clip(medians, starts, ends)


def flattened(table: pl.DataFrame) -> pl.DataFrame:
    """A row per score, with every sum."""
    flat = table.explode([name for name in LISTS if name in table])
    return flat if "weight" in flat else flat.with_columns(weight="support", squared="support")
