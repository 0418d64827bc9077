"""Clusters as buckets: a stable function of a cluster's value.

Stored runs are pooled by bucket, so nothing here may change what bucket a value gets.
"""

from functools import partial

import numpy as np
import polars as pl
from numpy.typing import NDArray

from segmentgate.plan.columns import BUCKETS
from segmentgate.rows.values import as_text, each_distinct, is_text, tidied, utf8

Words = NDArray[np.uint64]
# By how many of a word's bytes belong to the text.
_MASKS = np.array([2 ** (8 * size) - 1 for size in range(9)], np.uint64)
_ODD = np.uint64(0x9E3779B97F4A7C15)


def bucket(column: pl.Expr) -> pl.Expr:
    """Equal for values that are one segment, such as 7, 7.0 and "7". Null for null, NaN and blank."""
    return column.map_batches(_buckets, pl.UInt8, is_elementwise=True)


def _buckets(values: pl.Series) -> pl.Series:
    if (whole := _as_integers(values)) is not None:
        values, words = whole, _bits(whole)
    else:
        spell = partial(as_text, dtype=values.dtype)
        values = tidied(values.cast(pl.String)) if is_text(values.dtype) else each_distinct(values, spell)
        words = _of_texts(values)
    buckets = pl.Series((_mixed(words) & np.uint64(BUCKETS - 1)).astype(np.uint8))
    return buckets.set(values.is_null(), None) if values.has_nulls() else buckets


def _as_integers(values: pl.Series) -> pl.Series | None:
    """The values as Int64, if that spells them all as they are spelled."""
    if values.dtype.is_integer():
        whole = values.cast(pl.Int64, strict=False)
        return whole if whole.null_count() == values.null_count() else None
    if values.dtype.is_float():
        floats = values.cast(pl.Float64).fill_nan(None)
        return floats.cast(pl.Int64) if ((floats == floats.floor()) & (floats.abs() < 1e15)).all() else None
    return None


def _bits(whole: pl.Series) -> Words:
    return whole.fill_null(0).to_numpy().view(np.uint64)


def _of_texts(texts: pl.Series) -> Words:
    """Text that spells an integer stands for it. So does "7.0", which is how a CSV holds a float."""
    data, offsets = utf8(texts)
    plain = texts.str.strip_suffix(".0") if (data == ord(".")).any() else texts
    whole = plain.cast(pl.Int64, strict=False)
    if whole.null_count() == len(texts):
        return _folded(data, offsets)
    is_integer = whole.cast(pl.String).eq_missing(plain).to_numpy()
    return _bits(whole) if is_integer.all() else np.where(is_integer, _bits(whole), _folded(data, offsets))


def _folded(data: NDArray[np.uint8], offsets: NDArray[np.int64]) -> Words:
    """Each text's length, with its UTF-8 bytes mixed in, eight at a time and little-endian."""
    padded = np.concatenate([data, np.zeros(8, np.uint8)])
    word_at: Words = np.ndarray(len(padded) - 7, "<u8", padded, strides=(1,))
    starts, lengths = offsets[:-1], np.diff(offsets)
    words = lengths.astype(np.uint64)
    for done in range(0, lengths.max(initial=0), 8):
        rows = slice(None) if done < lengths.min() else np.flatnonzero(lengths > done)
        own = word_at[done:][starts[rows]]
        if done + 8 > lengths.min():  # Some texts end inside this word.
            own &= _MASKS.take(lengths[rows] - done, mode="clip")
        words[rows] = _mixed(words[rows] * _ODD + own)
    return words


def _mixed(words: Words) -> Words:
    """One step of SplitMix64. Even consecutive ids must scatter as if by chance: their sizes are read from that."""
    words = words + _ODD
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        words ^= words >> np.uint64(shift)
        words *= np.uint64(factor)
    return words ^ (words >> np.uint64(31))
