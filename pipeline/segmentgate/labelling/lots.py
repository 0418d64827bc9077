"""A row's lot: a number that looks random, and is a function of its id and the seed alone.

Polars' own hash may change with its version, and a draw should be repeatable.
"""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from segmentgate.rows.joins.ids import as_key
from segmentgate.rows.values import utf8

Lots = NDArray[np.uint64]
_WORD = 8
_FIRST_BYTES = np.array([(1 << 8 * size) - 1 for size in range(_WORD + 1)], np.uint64)


def lots(ids: pl.DataFrame, seed: int) -> Lots:
    """The same for an id whether it is held as a number or as text."""
    drawn = mixed(np.array([seed % 2**64], np.uint64))
    for column in ids:
        drawn = mixed(drawn ^ _as_numbers(as_key(column)))
    return drawn


def mixed(numbers: Lots) -> Lots:
    """SplitMix64's step."""
    numbers = numbers + np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        numbers ^= numbers >> np.uint64(shift)
        numbers *= np.uint64(factor)
    return numbers ^ (numbers >> np.uint64(31))


def _as_numbers(keys: pl.Series) -> Lots:
    if keys.dtype == pl.Int64:
        return keys.to_numpy().view(np.uint64)
    numbers, whole = _of_texts(keys), keys.cast(pl.Int64, strict=False)
    if whole.count():
        places = (whole.cast(pl.String) == keys).arg_true()
        numbers[places.to_numpy()] = whole.gather(places).to_numpy().view(np.uint64)
    return numbers


def _of_texts(texts: pl.Series) -> Lots:
    """Eight bytes at a time, for all the texts at once."""
    data, offsets = utf8(texts)
    padded = np.concatenate([data, np.zeros(_WORD, np.uint8)])
    words = np.ndarray(len(data) + 1, "<u8", padded, strides=(1,))
    starts, lengths = offsets[:-1], np.diff(offsets)
    numbers = lengths.astype(np.uint64)
    for done in range(0, lengths.max(initial=0), _WORD):
        own = slice(None) if lengths.min() > done else np.flatnonzero(lengths > done)
        word = words[starts[own] + done] & _FIRST_BYTES[np.minimum(lengths[own] - done, _WORD)]
        numbers[own] = mixed(numbers[own]) ^ word
    return numbers
