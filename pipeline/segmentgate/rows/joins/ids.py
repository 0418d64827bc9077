"""Ids as keys. They match as segment values do, and whole numbers stay numbers, which join far faster than text."""

import math
from collections.abc import Sequence

import numpy as np
import polars as pl

from segmentgate.phrases import quoted
from segmentgate.rows.values import texts_of

_EXACT_UP_TO: dict[object, int] = {pl.Float16: 2**11, pl.Float32: 2**24, pl.Float64: 2**53}


def key_names(id_columns: Sequence[str]) -> list[str]:
    return [f"id:{position}" for position in range(len(id_columns))]


def as_key(ids: pl.Series) -> pl.Series:
    """Int64 where every id is spelled as an integer is, and otherwise text. A blank is null."""
    if ids.dtype.is_integer() or ids.dtype.is_float():
        ids = ids.fill_nan(None) if ids.dtype.is_float() else ids
        whole = ids.cast(pl.Int64, strict=False)
        if whole.cast(ids.dtype).equals(ids):
            return whole
    texts = texts_of(ids)
    whole = texts.cast(pl.Int64, strict=False)
    is_whole = whole.null_count() == texts.null_count() and whole.cast(pl.String).equals(texts)
    return whole if is_whole else texts


def inexact(ids: pl.Series) -> pl.Series:
    """The floats so large that neighbouring ids may have been rounded to one."""
    if not ids.dtype.is_float():
        return ids.clear()
    return ids.filter(ids.fill_nan(None).cast(pl.Float64).abs() >= _EXACT_UP_TO[ids.dtype.base_type()])


def hashed(keys: pl.DataFrame) -> pl.Series:
    """The same for an id whether it is held as a number or as text."""
    hashes = []
    for seed, (name, dtype) in enumerate(keys.schema.items()):
        number = pl.col(name).cast(pl.Int64, strict=False)
        text = pl.when(number.is_null()).then(pl.col(name).hash(seed)).otherwise(number.hash(seed))
        hashes.append(text if dtype == pl.String else number.hash(seed))
    return keys.select(pl.sum_horizontal(hashes)).to_series()


def shared(keys: pl.DataFrame) -> pl.Series | None:
    """Which rows have their id in common with another, or None. Sorted hashes rule that out for most, cheaply."""
    hashes = keys.hash_rows()
    rising = np.sort(hashes.to_numpy())
    twice = rising[1:][rising[1:] == rising[:-1]]
    if not len(twice):
        return None
    suspect = hashes.is_in(pl.Series(twice).implode())
    return suspect.scatter(suspect.arg_true(), keys.filter(suspect).is_duplicated())


def places(ids: pl.DataFrame, listed: pl.DataFrame) -> pl.Series:
    """The row of `listed`, which has no repeats, that holds each id, or null."""
    # A join that keeps its order takes three times as long.
    pairs = ids.lazy().with_row_index("own").join(listed.lazy().with_row_index("row"), ids.columns)
    own, row = pairs.select("own", "row").collect(engine="streaming")
    return pl.repeat(None, ids.height, dtype=row.dtype, eager=True).scatter(own, row)


def span(keys: pl.DataFrame) -> tuple[float, float]:
    """The lowest id and the highest. Only whole numbers have an order, so any other id may lie anywhere."""
    if keys.dtypes != [pl.Int64]:
        return -math.inf, math.inf
    numbers = keys.to_series().to_numpy()
    return int(numbers.min()), int(numbers.max())


def example(keys: pl.DataFrame) -> str:
    return " with ".join(quoted([value]) for value in keys.row(0))
