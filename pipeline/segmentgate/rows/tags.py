"""A segment column that holds lists. A row is in the segment of each distinct element. An empty list is null."""

from collections.abc import Iterable
from functools import partial

import numpy as np
import polars as pl
from numpy.typing import NDArray

from segmentgate.rows.values import is_text, texts_of

# Up to this length, comparing neighbours finds a list's repeats sooner than hashing does.
_SHORT = 12


def list_keys(schema: pl.Schema, names: Iterable[str]) -> tuple[str, ...]:
    """Tables can be rolled up into each other only if they agree in these."""
    return tuple(sorted(name for name in names if schema[name] == pl.List))


def by_element(rows: pl.LazyFrame, names: Iterable[str]) -> pl.LazyFrame:
    """Each row once for each distinct element of these columns, which then hold that element's text."""
    for name in names:
        coded = pl.Categorical(pl.Categories.random())
        schema = dict(rows.collect_schema()) | {name: coded}
        rows = rows.map_batches(
            partial(_by_element, name=name, coded=coded),
            schema=schema,
            streamable=True,
            predicate_pushdown=False,
            projection_pushdown=False,
            slice_pushdown=False,
        )
    return rows


def _by_element(rows: pl.DataFrame, name: str, coded: pl.DataType) -> pl.DataFrame:
    lengths = rows[name].list.len().fill_null(0).to_numpy()
    numbers, is_empty = np.arange(rows.height, dtype=np.uint32), lengths == 0
    owners = np.concatenate([numbers.repeat(lengths), numbers[is_empty]])
    elements = rows[name].filter(pl.Series(~is_empty)).explode()
    texts = _spelled(elements, coded).extend_constant(None, int(is_empty.sum()))
    codes = texts.to_physical().fill_null(2**32 - 1).to_numpy()
    if (repeats := _repeats(owners, codes, int(lengths.max(initial=0)))).any():
        owners, texts = owners[~repeats], texts.filter(pl.Series(~repeats))
    return rows.drop(name)[pl.Series(owners)].with_columns(texts.alias(name)).select(rows.columns)


def _spelled(values: pl.Series, coded: pl.DataType) -> pl.Series:
    """Two spellings of one text are one element, so repeats are looked for only after this."""
    if is_text(values.dtype):
        values = values.cast(pl.String).cast(coded)
    distinct = values.unique()
    texts = texts_of(distinct).cast(coded)
    if values.dtype == coded and texts.equals(distinct):
        return values
    if values.is_empty():
        return texts
    return values.to_physical().replace_strict(distinct.to_physical(), texts.to_physical()).cat.to(coded)


def _repeats(owners: NDArray[np.uint32], codes: NDArray[np.uint32], longest: int) -> NDArray[np.bool_]:
    if longest > _SHORT:
        return ~pl.Series(owners.astype(np.uint64) << 32 | codes).is_first_distinct().to_numpy()
    repeats = np.zeros(len(owners), bool)
    for gap in range(1, longest):
        repeats[gap:] |= (codes[gap:] == codes[:-gap]) & (owners[gap:] == owners[:-gap])
    return repeats
