"""Tables that a Python caller hands over."""

import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import polars as pl
import pyarrow as pa

from segmentgate.errors import InputError
from segmentgate.sources.table import Chunk, InputFile, Table, Wanted, locate, raw, selection

_BATCH_ROWS = 1_000_000


@dataclass(frozen=True)
class LazyPiece:
    """A query that is streamed once, since running it again may be dear or give other rows."""

    frame: pl.LazyFrame
    path: str | None = None

    def chunks(self) -> Iterator[Chunk]:
        for batch in self.frame.collect_batches(chunk_size=_BATCH_ROWS):
            yield Chunk(batch.lazy(), {self.path: batch.height})


def from_arrow(table: Any) -> pl.DataFrame:
    return pl.DataFrame(pa.table(table))


def gathered(batches: Iterable[pa.RecordBatch]) -> Iterator[Chunk]:
    """Small Arrow batches, whose columns have their raw names, as chunks that are worth a query."""
    waiting: list[pa.RecordBatch] = []
    rows = 0
    for batch in batches:
        waiting.append(batch)
        rows += batch.num_rows
        if rows >= _BATCH_ROWS:
            yield Chunk(from_arrow(pa.Table.from_batches(waiting)).lazy(), {None: rows})
            waiting, rows = [], 0
    if rows:
        yield Chunk(from_arrow(pa.Table.from_batches(waiting)).lazy(), {None: rows})


def memory_table(data: Any, wanted: Wanted) -> Table:
    pandas = sys.modules.get("pandas")
    if pandas and isinstance(data, pandas.DataFrame):
        frame = _from_pandas(data, wanted).lazy()
    elif isinstance(data, pl.DataFrame | pl.LazyFrame) or hasattr(data, "__arrow_c_stream__"):
        frame = (data if isinstance(data, pl.DataFrame | pl.LazyFrame) else from_arrow(data)).lazy()
        frame = frame.select(selection(locate(wanted, frame.collect_schema().names(), [], "the table"), {}))
    else:
        raise InputError(
            f"cannot read a {type(data).__name__}. Pass a path, or a Polars, pandas, Arrow or Spark table."
        )
    return Table([LazyPiece(frame)], [InputFile(None)])


def _from_pandas(data: Any, wanted: Wanted) -> pl.DataFrame:
    """Only the wanted columns are converted: the others may hold anything."""
    columns = {}
    for name, position in locate(wanted, [str(column) for column in data.columns], [], "the table").items():
        try:
            columns[raw(name)] = pa.array(data.iloc[:, position], from_pandas=True)
        except pa.ArrowException as error:
            raise InputError(f'column "{name}" of the table mixes types ({error}). Give it one type.') from None
    return from_arrow(columns)
