"""Where a number lies among edges: the bin of a score, or of a column that `derive` bins."""

from functools import lru_cache
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

# The table is indexed by a Float32's sign, exponent and first 13 bits of fraction.
_DROPPED_BITS = 10
_HALF = 1 << (31 - _DROPPED_BITS)
_UNSURE = 2**16 - 1
# With fewer edges times rows than this, a plain search is done before the table is made.
_WORTH_A_TABLE = 5_000_000


def bin_number(number: pl.Expr, edges: pl.Series) -> pl.Expr:
    """How many of the rising edges a number meets, in its own precision."""

    def search(batch: pl.Series) -> pl.Series:
        met = pl.Series(bin_numbers(batch.to_numpy(), edges.cast(batch.dtype).to_numpy()))
        return met.set(batch.is_null(), None) if batch.has_nulls() else met

    return number.map_batches(search, pl.UInt16, is_elementwise=True)


def bin_numbers(numbers: NDArray[Any], edges: NDArray[Any]) -> NDArray[np.uint16]:
    """Most are read from a table. Only numbers that share their leading bits with an edge are searched for."""
    if len(numbers) * len(edges) < _WORTH_A_TABLE:
        return edges.searchsorted(numbers, "right").astype(np.uint16)
    ranks = _table(_leading_bits(edges).tobytes()).take(_leading_bits(numbers))
    unsure = np.flatnonzero(ranks == _UNSURE)
    ranks[unsure] = edges.searchsorted(numbers[unsure], "right")
    return ranks


def _leading_bits(numbers: NDArray[Any]) -> NDArray[np.uint32]:
    with np.errstate(over="ignore"):  # Rounding keeps the order, even where it gives infinity.
        bits = numbers.astype(np.float32).view(np.uint32)
    return np.right_shift(bits, _DROPPED_BITS, out=bits)


@lru_cache(maxsize=2)
def _table(leading_bits: bytes) -> NDArray[np.uint16]:
    bits = np.frombuffer(leading_bits, np.uint32).astype(np.int64)
    # Negative numbers' bits come last, and rise as the numbers fall.
    places = np.sort(np.where(bits < _HALF, _HALF + bits, 2 * _HALF - 1 - bits))
    rising = np.arange(len(places) + 1, dtype=np.uint16).repeat(np.diff([0, *places, 2 * _HALF]))
    rising[[*places, _HALF - 1, _HALF]] = _UNSURE  # -0.0 and 0.0 are equal, and differ in their bits.
    return np.concatenate([rising[_HALF:], rising[:_HALF][::-1]])
