"""Tables that a Python caller hands over."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import polars as pl
import pyarrow as pa

from segmentgate.errors import InputError
from segmentgate.phrases import quoted
from segmentgate.sources.paths import polars_columns, with_leaves
from segmentgate.sources.table import Chunk, InputFile, Table, Wanted, followed, locate_paths, raw, selected

BATCH_ROWS = 1_000_000


@dataclass(frozen=True)
class LazyPiece:
    """A query that is streamed once, since running it again may be dear or give other rows."""

    frame: pl.LazyFrame
    path: str | None = None

    def chunks(self) -> Iterator[Chunk]:
        for batch in self.frame.collect_batches(chunk_size=BATCH_ROWS):
            yield Chunk(batch.lazy(), {self.path: batch.height})


def from_arrow(data: Any) -> pl.DataFrame:
    table = pa.table(data)
    return pl.DataFrame(pa.table([_for_polars(column) for column in table.columns], names=table.column_names))


def _for_polars(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Polars knows no zone such as +05:30, and no decimal of more than 38 digits."""
    if pa.types.is_timestamp(column.type) and column.type.tz:
        return column.cast(pa.timestamp(column.type.unit, "UTC"))
    return column.cast(pa.string()) if pa.types.is_decimal256(column.type) else column


def gathered(batches: Iterable[pa.RecordBatch]) -> Iterator[Chunk]:
    """Small Arrow batches, whose columns have their raw names, as chunks that are worth a query."""
    waiting: list[pa.RecordBatch] = []
    rows = 0
    for batch in batches:
        waiting.append(batch)
        rows += batch.num_rows
        if rows >= BATCH_ROWS:
            yield Chunk(from_arrow(pa.Table.from_batches(waiting)).lazy(), {None: rows})
            waiting, rows = [], 0
    if rows:
        yield Chunk(from_arrow(pa.Table.from_batches(waiting)).lazy(), {None: rows})


def memory_table(data: Any, wanted: Wanted) -> Table:
    """Only the wanted columns are converted: the others may hold anything."""
    if isinstance(data, pl.DataFrame | pl.LazyFrame):
        located, paths = locate_paths(wanted, data.collect_schema().names(), [], "the table")
        frame = followed(selected(data.lazy(), located, {}), paths)
    elif _is_pandas(data):
        frame = _from_pandas(data, wanted).lazy()
    else:
        table = _as_arrow(data)
        located, paths = locate_paths(wanted, table.column_names, [], "the table")
        frame = from_arrow({raw(name): table.column(position) for name, position in located.items()}).lazy()
        frame = followed(frame, paths)
    rows = None if isinstance(data, pl.LazyFrame) else frame.select(pl.len()).collect().item()
    return Table([LazyPiece(frame)], [InputFile(None, rows=rows)])


def rereadable(data: Any) -> Any:
    """A stream of Arrow batches gives its rows only once."""
    return _as_arrow(data) if hasattr(data, "__arrow_c_stream__") and not hasattr(type(data), "columns") else data


def memory_columns(data: Any) -> list[str]:
    if isinstance(data, pl.DataFrame | pl.LazyFrame):
        return polars_columns(data.collect_schema())
    if _is_pandas(data):
        columns = [(str(name), _struct_type(column)) for name, column in data.items() if name is not None]
        return with_leaves([*columns, *((str(name), None) for name in data.index.names if name is not None)])
    return with_leaves((field.name, field.type) for field in _as_arrow(data).schema)


def _is_pandas(data: Any) -> bool:
    pandas = sys.modules.get("pandas")
    return pandas is not None and isinstance(data, pandas.DataFrame)


def _struct_type(column: Any) -> pa.DataType | None:
    """Of a pandas column, if it holds dicts that Arrow can take."""
    if column.dtype == object and isinstance(next(iter(column.dropna()), None), dict):
        with suppress(pa.ArrowException, OverflowError):
            return pa.infer_type(column, from_pandas=True)
    return getattr(column.dtype, "pyarrow_dtype", None)


def _as_arrow(data: Any) -> pa.Table:
    if hasattr(data, "__arrow_c_stream__"):
        with suppress(pa.ArrowInvalid):  # A single column offers a stream too.
            return pa.table(data)
    raise InputError(f"cannot read a {type(data).__name__}. Pass a path, or a Polars, pandas, Arrow or Spark table.")


def _from_pandas(data: Any, wanted: Wanted) -> pl.DataFrame:
    # A named index is a column, as it is once pandas has written it to Parquet.
    data = data.reset_index([level for level in data.index.names if level is not None and level not in data.columns])
    columns = {}
    located, paths = locate_paths(wanted, [str(column) for column in data.columns], [], "the table")
    for name, position in located.items():
        column = data.iloc[:, position]
        # What `to_period` and `cut` make is meant as it prints. Arrow would give an ordinal or a struct.
        if getattr(column.dtype, "categories", column).dtype.name.startswith(("period", "interval")):
            column = column.astype("string")
        try:
            columns[raw(name)] = pa.array(column, from_pandas=True)
        except (pa.ArrowException, OverflowError) as error:
            raise InputError(
                f"column {quoted([name])} of the table has mixed or unusual types ({error}). "
                "Convert it to plain text or numbers."
            ) from None
    return followed(from_arrow(columns), paths)
