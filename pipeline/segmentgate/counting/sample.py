"""A look at a table's columns, from rows spread through it. It guides guesses; no result is computed from it."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice

import polars as pl

from segmentgate.config.shaping import Source
from segmentgate.counting.parsing import parse_days, parse_numbers
from segmentgate.counting.values import as_text, is_text
from segmentgate.errors import InputError
from segmentgate.sources.inputs import open_table
from segmentgate.sources.table import NO_ROWS, POLARS_ERRORS, Chunk, raw

_ROWS = 50_000
_SLICES = 10
_CHUNKS = 10


@dataclass(frozen=True)
class Column:
    name: str
    # Distinct values as text, and how many sampled rows have a value.
    values: list[str]
    rows: int
    numbers: pl.Series | None
    temporal: bool


def sample(source: Source, names: Sequence[str]) -> dict[str, Column]:
    """Nested columns are left out."""
    table = open_table(source, dict.fromkeys(names, "a column of the input"), _keep_all, glance=True)
    chunks = islice((chunk for piece in table.pieces for chunk in piece.chunks()), _CHUNKS)
    # Each chunk is let go once it is sampled, since a wide CSV's are large.
    samples = [(_spread(chunk), chunk.separator) for chunk in chunks]
    if not samples:
        raise InputError(NO_ROWS)
    step = -(-sum(frame.height for frame, _ in samples) // _ROWS) or 1
    frames = [frame.gather_every(step) for frame, _ in samples]
    columns = (_column(name, frames, source, samples[0][1]) for name in names)
    return {column.name: column for column in columns if column}


def _keep_all(partitions: pl.DataFrame) -> pl.Series:
    return pl.repeat(True, partitions.height, eager=True)


def _spread(chunk: Chunk) -> pl.DataFrame:
    flat = chunk.frame.select(name for name, dtype in chunk.frame.collect_schema().items() if _is_flat(dtype))
    try:
        return replace(chunk, frame=flat).spread(_SLICES, _ROWS // _SLICES).rechunk()
    except (*POLARS_ERRORS, OSError):
        chunk.raise_for_damage()
        raise


def _is_flat(dtype: pl.DataType) -> bool:
    return not (dtype.is_nested() or dtype.is_object() or isinstance(dtype, pl.BaseExtension))


def _column(name: str, frames: list[pl.DataFrame], source: Source, separator: str | None) -> Column | None:
    if not all(raw(name) in frame for frame in frames):
        return None
    dtype = frames[0].schema[raw(name)]
    texts = pl.concat(frame.select(as_text(pl.col(raw(name)), frame.schema[raw(name)])) for frame in frames)
    present, numbers = texts.to_series().drop_nulls(), None
    # Text with a leading zero is a code, not a number.
    if dtype.is_numeric() or (separator and is_text(dtype) and not present.str.contains(r"^0\d").any()):
        with suppress(InputError):
            numbers = parse_numbers(present, source.csv, separator, name).fill_nan(None).drop_nulls()
    values, temporal = present.unique().sort(), dtype in (pl.Date, pl.Datetime)
    # Partitions and CSV hold their dates as text.
    if is_text(dtype) and len(values) and values.str.contains(r"^\d{4}-\d\d-\d\d").all():
        with suppress(InputError):
            temporal = not parse_days(values, source.csv, name).has_nulls()
    return Column(name, values.to_list(), len(present), numbers, temporal)
