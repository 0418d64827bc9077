"""Group rows and add them up: one scan, however many group-bys, and one more for each column of lists."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import polars as pl

from segmentgate.counting.grouping.dense import grouped_densely
from segmentgate.plan.columns import weighing_one
from segmentgate.rows.tags import by_element, list_keys


class GroupBy(NamedTuple):
    """Columns to group by, and columns to add up beside the rows and their weights."""

    keys: tuple[str, ...]
    sums: tuple[str, ...] = ()


def grouped(rows: pl.LazyFrame, groups: Sequence[GroupBy], codes: Mapping[str, pl.DataType]) -> list[pl.DataFrame]:
    """Text is grouped by codes of the width in `codes`. Raises ComputeError if a column outgrows them."""
    schema = rows.collect_schema()
    frames: dict[GroupBy, pl.DataFrame] = {}
    lists = [list_keys(schema, group.keys) for group in groups]
    for names in dict.fromkeys(lists):
        own = [group for group, its in zip(groups, lists, strict=True) if its == names]
        used = {"weight", "count", *(name for group in own for name in (*group.keys, *group.sums))}
        narrow = rows.select(name for name in schema if name in used)
        frames |= dict(zip(own, _in_one_scan(narrow, own, codes, names), strict=True))
    return [frames[group] for group in groups]


def _in_one_scan(
    rows: pl.LazyFrame, groups: Sequence[GroupBy], codes: Mapping[str, pl.DataType], lists: Sequence[str]
) -> list[pl.DataFrame]:
    schema = rows.collect_schema()
    texts = {name: width for name, width in codes.items() if schema.get(name) == pl.String}
    coded = rows.cast({name: pl.Categorical(pl.Categories.random(physical=width)) for name, width in texts.items()})
    weighted, counted = "weight" in schema, "count" in schema
    if weighted:
        coded = coded.with_columns(weightless=pl.col("weight") == 0, squared=pl.col("weight") ** 2)
    of_weights = ("weightless", "weight", "squared") if weighted else ()
    groups = [GroupBy(group.keys, (*group.sums, *of_weights)) for group in groups]
    if counted:  # Each sum is that of the rows written out.
        sums = dict.fromkeys(name for group in groups for name in group.sums)
        coded = coded.with_columns(pl.col(name).cast(pl.Float64) * pl.col("count") for name in sums)
        groups = [GroupBy(group.keys, (*group.sums, "count")) for group in groups]
    coded = by_element(coded, lists)
    frames = grouped_densely(coded, groups) or _by_polars(coded, groups)
    if counted:
        frames = [frame.with_columns(rows=pl.col("count").cast(pl.Int64)).drop("count") for frame in frames]
    support = pl.col("rows") - pl.col("weightless").cast(pl.Int64)
    return [
        each.with_columns(support=support).drop("weightless") if weighted else weighing_one(each) for each in frames
    ]


def _by_polars(rows: pl.LazyFrame, groups: Sequence[GroupBy]) -> list[pl.DataFrame]:
    # Polars counts in UInt32, which sums of partial counts would overflow.
    count = pl.len().cast(pl.Int64)
    return pl.collect_all(rows.group_by(group.keys).agg(*map(pl.sum, group.sums), rows=count) for group in groups)
