"""The group-by for keys that take few values: they are packed into one number, which indexes an array of sums.

It gives what Polars' group-by gives, and is quicker.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

MAX_CELLS = 12_000_000
LEAST_BATCH_ROWS = 40_000
Keys = tuple[str, ...]


@dataclass(frozen=True)
class _Axis:
    """One key's place in the array: a code for each whole number from `low` to `high`, and a last one for null."""

    low: int
    high: int
    nullable: bool

    @classmethod
    def holding(cls, column: pl.Series, earlier: "_Axis | None") -> "_Axis":
        ends: list[Any] = [end for end in (column.min(), column.max()) if end is not None]
        ends += [earlier.low, earlier.high] if earlier else []
        nullable = column.has_nulls() or bool(earlier and earlier.nullable)
        return cls(min(ends, default=0), max(ends, default=0), nullable)

    @property
    def size(self) -> int:
        return self.high - self.low + 1 + self.nullable

    def codes(self, column: pl.Series) -> NDArray[Any]:
        if column.has_nulls():
            column = column.cast(pl.Int64).fill_null(self.high + 1)
        codes = column.to_numpy().astype(np.min_scalar_type(self.size), copy=False)
        # Both wrap round in the narrow type, and their difference fits it.
        return codes - np.int64(self.low).astype(codes.dtype) if self.low else codes

    def values(self, codes: NDArray[Any], dtype: pl.DataType) -> pl.Series:
        numbers = pl.Series(codes + self.low)
        numbers = numbers.set(numbers > self.high, None)
        if dtype.base_type() in (pl.Categorical, pl.Enum):
            return numbers.cast(pl.Series(dtype=dtype).to_physical().dtype).cat.to(dtype)
        return numbers.cast(dtype)


class _Array:
    """The sums of one group-by. They become rows of a frame whenever a key outgrows its axis."""

    def __init__(self, keys: Keys, sums: Keys, schema: pl.Schema) -> None:
        self.keys, self.sums, self.schema = keys, sums, schema
        self.axes: list[_Axis] = []
        self.totals: dict[str, NDArray[Any]] = {}
        self.frames: list[pl.DataFrame] = []

    def add(self, axes: list[_Axis], cells: NDArray[np.intp], numbers: Mapping[str, NDArray[Any]]) -> None:
        if axes != self.axes:
            self.flush()
            size = prod(axis.size for axis in axes)
            self.axes = axes
            # As in Polars, one scan holds fewer than 2**32 rows.
            self.totals = {name: np.zeros(size) for name in self.sums} | {"rows": np.zeros(size, np.uint32)}
        np.add.at(self.totals["rows"], cells, np.uint32(1))
        for name in numbers.keys() & self.sums:
            np.add.at(self.totals[name], cells, numbers[name])

    def flush(self) -> None:
        if not self.totals:
            return
        filled = np.flatnonzero(self.totals["rows"])
        codes = np.unravel_index(filled, [axis.size for axis in self.axes])
        places = zip(self.keys, self.axes, codes, strict=True)
        keys = {name: axis.values(own, self.schema[name]) for name, axis, own in places}
        frame = pl.DataFrame(keys | {name: total[filled] for name, total in self.totals.items()})
        self.frames.append(frame.cast({"rows": pl.Int64}))


def _cells(keys: Keys, axes: Mapping[str, _Axis], packed: dict[Keys, NDArray[Any]]) -> NDArray[Any]:
    """Each row's cell, in the narrowest type. Group-bys that end in the same keys share work through `packed`."""
    if keys not in packed:
        first, rest = keys[:1], keys[1:]
        stride = prod(axes[name].size for name in rest)
        cells = packed[first].astype(np.min_scalar_type(stride * axes[keys[0]].size))
        cells *= stride
        cells += _cells(rest, axes, packed)
        packed[keys] = cells
    return packed[keys]


def _batches(rows: pl.LazyFrame) -> Iterator[pl.DataFrame]:
    """As Polars makes them, which saves a copy, unless they are too small to be worth a turn of the loop."""
    waiting: list[pl.DataFrame] = []
    for batch in filter(len, rows.collect_batches(maintain_order=False)):
        waiting.append(batch)
        if sum(map(len, waiting)) >= LEAST_BATCH_ROWS:
            yield pl.concat(waiting)
            waiting = []
    if waiting:
        yield pl.concat(waiting)


def grouped_densely(rows: pl.LazyFrame, groups: Sequence[tuple[Keys, Keys]]) -> list[pl.DataFrame] | None:
    """A frame for each pair of keys and columns to add up. A key may come in several of its rows.

    None if there are no rows, or if the keys are not whole numbers that lie close together.
    """
    schema = rows.collect_schema()
    keys, sums = (list(dict.fromkeys(name for group in groups for name in group[part])) for part in (0, 1))
    if not all(_has_codes(schema[name]) for name in keys):
        return None
    coded = (pl.col(name).cast(pl.UInt8) if schema[name] == pl.Boolean else pl.col(name).to_physical() for name in keys)
    plain = rows.select(*coded, *(pl.col(name).cast(pl.Float64).fill_null(0) for name in sums))
    arrays = [_Array(*group, schema) for group in groups]
    axes: dict[str, _Axis] = {}
    for batch in _batches(plain):
        axes = {name: _Axis.holding(batch[name], axes.get(name)) for name in keys}
        sizes = (prod(axes[name].size for name in array.keys) * max(len(array.sums) / 3, 1) for array in arrays)
        too_large = max(sizes) > MAX_CELLS
        if too_large or any(max(-axis.low, axis.high) >= 2**62 for axis in axes.values()):
            return None
        packed: dict[Keys, NDArray[Any]] = {(name,): axis.codes(batch[name]) for name, axis in axes.items()}
        # Sums of rare things, such as rows of weight 0, mostly have nothing to add.
        numbers = {name: own for name in sums if (own := batch[name].to_numpy())[0] or own.any()}
        for array in arrays:
            array.add([axes[name] for name in array.keys], _cells(array.keys, axes, packed).astype(np.intp), numbers)
    for array in arrays:
        array.flush()
    return [pl.concat(array.frames) for array in arrays] if axes else None


def _has_codes(dtype: pl.DataType) -> bool:
    is_narrow = dtype.is_integer() and dtype not in (pl.Int128, pl.UInt128)
    return is_narrow or dtype.base_type() in (pl.Boolean, pl.Date, pl.Categorical, pl.Enum)
