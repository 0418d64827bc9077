"""Group rows and add them up: one scan, however many group-bys."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import polars as pl


@dataclass(frozen=True)
class GroupBy:
    """Columns to group by, and columns to add up beside the rows and their weights."""

    keys: tuple[str, ...]
    sums: tuple[str, ...] = ()


def grouped(rows: pl.LazyFrame, groups: Sequence[GroupBy], codes: Mapping[str, pl.DataType]) -> list[pl.DataFrame]:
    """Text is grouped by codes of the width in `codes`. Raises ComputeError if a column outgrows them."""
    schema = rows.collect_schema()
    texts = {name: width for name, width in codes.items() if schema.get(name) == pl.String}
    coded = rows.cast({name: pl.Categorical(pl.Categories.random(physical=width)) for name, width in texts.items()})
    # Polars counts in UInt32, which sums of partial counts would overflow.
    sums = {"rows": pl.len().cast(pl.Int64)}
    if "weight" in schema:
        weight = pl.col("weight")
        sums |= {"support": (weight > 0).sum().cast(pl.Int64), "weight": weight.sum(), "squared": (weight**2).sum()}
    queries = [coded.group_by(group.keys).agg(*(pl.sum(name) for name in group.sums), **sums) for group in groups]
    if "weight" not in schema:
        as_weight = pl.col("rows").cast(pl.Float64)
        queries = [query.with_columns(support="rows", weight=as_weight, squared=as_weight) for query in queries]
    return pl.collect_all(queries)
