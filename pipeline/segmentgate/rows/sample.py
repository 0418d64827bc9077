"""A look at a table's columns, from rows spread through it. It guides guesses; no result is computed from it."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice

import polars as pl

from segmentgate.config.shaping import Source
from segmentgate.errors import InputError
from segmentgate.rows.limits import MAX_CLASSES
from segmentgate.rows.parsing import parse_days, parse_numbers
from segmentgate.rows.passes import naming_damage
from segmentgate.rows.values import as_text, is_text, texts_of
from segmentgate.sources.inputs import open_table
from segmentgate.sources.paths import Path, is_vector
from segmentgate.sources.table import NO_ROWS, Chunk, raw

_ROWS = 50_000
_SLICES = 10
_CHUNKS = 10
_LONGEST_VECTOR = 200


@dataclass(frozen=True, eq=False)
class Column:
    name: str
    # Distinct values as text, and how many sampled rows have a value. Those of lists are their members.
    values: list[str]
    rows: int
    temporal: bool
    # One item for each sampled row: its text, and its number or its list if the column holds such.
    texts: pl.Series
    aligned: pl.Series | None = None
    lists: pl.Series | None = None

    @cached_property
    def numbers(self) -> pl.Series | None:
        return None if self.aligned is None else self.aligned.drop_nulls()

    @cached_property
    def fractional(self) -> bool:
        numbers = self.numbers if self.lists is None else self.lists.explode()
        return numbers is not None and numbers.dtype.is_float() and not (numbers == numbers.floor()).all()


def sample(source: Source, names: Sequence[str], *, lists: Sequence[str] = ()) -> dict[str, Column]:
    """Nested columns are left out, except for those of `lists` that list single values."""
    table = open_table(source, dict.fromkeys(names, "a column of the input"), _keep_all, glance=True)
    chunks = islice(table.chunks(), _CHUNKS)
    # Each chunk is let go once it is sampled, since a wide CSV's are large.
    samples = [(_spread(chunk, lists), chunk.separator) for chunk in chunks]
    if not samples:
        raise InputError(NO_ROWS)
    step = math.ceil(sum(frame.height for frame, _ in samples) / _ROWS) or 1
    frames = [frame.gather_every(step) for frame, _ in samples]
    columns = (_column(name, frames, source, samples[0][1]) for name in names)
    return {column.name: column for column in columns if column}


def _keep_all(partitions: pl.DataFrame) -> pl.Series:
    return pl.repeat(True, partitions.height, eager=True)


def _spread(chunk: Chunk, lists: Sequence[str]) -> pl.DataFrame:
    schema, wanted = chunk.frame.collect_schema(), set(map(raw, lists))
    kept = [name for name, dtype in schema.items() if _is_flat(dtype) or (name in wanted and _is_listed(dtype))]
    with naming_damage(chunk):
        return replace(chunk, frame=chunk.frame.select(kept)).spread(_SLICES, _ROWS // _SLICES).rechunk()


def _is_flat(dtype: pl.DataType) -> bool:
    return not (dtype.is_nested() or dtype.is_object() or isinstance(dtype, pl.BaseExtension))


def _is_listed(dtype: pl.DataType) -> bool:
    return _is_flat(pl.Series(dtype=dtype.inner).dtype) if isinstance(dtype, pl.List | pl.Array) else is_vector(dtype)


def _listed(name: str, stored: list[pl.Series]) -> Column | None:
    """Lists longer than there can be classes, such as embeddings, are left out."""
    parts = [_dense(part) if is_vector(part.dtype) else part for part in stored]
    frames = ((part.arr.to_list() if part.dtype == pl.Array else part).to_frame(name) for part in parts)
    lists = pl.concat(frames, how="vertical_relaxed").to_series()
    if lists.dtype != pl.List or (lists.list.len() > MAX_CLASSES).any():
        return None
    inner, rows = lists.head(0).explode().dtype, len(lists) - lists.null_count()
    column = Column(name, [], rows, False, pl.repeat(None, len(lists), dtype=pl.String, eager=True), lists=lists)
    if column.fractional:
        return column
    members = lists.list.eval(as_text(pl.element(), inner))
    values = members.explode().drop_nulls().unique().sort().to_list()
    return replace(column, values=values, texts=members.list.unique().list.sort().list.join("|"))


def _dense(vectors: pl.Series) -> pl.Series:
    """Spark ML's vectors as lists. Those too long for scores are left out."""
    parts = vectors.struct.unnest()
    sizes = parts["values"].list.len().append(parts.get_column("size", default=pl.Series([0])).cast(pl.UInt32))
    size = int(sizes.fill_null(0).to_numpy().max(initial=0))
    if not 0 < size <= _LONGEST_VECTOR:
        return pl.repeat(None, len(vectors), eager=True)
    items = (Path("", "", f"[{place}]", "", "").follow(pl.first(), vectors.dtype) for place in range(size))
    return vectors.to_frame().select(pl.concat_list(items)).to_series()


def _column(name: str, frames: list[pl.DataFrame], source: Source, separator: str | None) -> Column | None:
    if not all(raw(name) in frame for frame in frames):
        return None
    stored = [frame[raw(name)] for frame in frames]
    dtype = stored[0].dtype
    if not all(_is_flat(part.dtype) for part in stored):
        return None if any(_is_flat(part.dtype) for part in stored) else _listed(name, stored)
    texts = pl.concat(map(texts_of, stored))
    present, numbers = texts.drop_nulls(), None
    if dtype.is_numeric() or (is_text(dtype) and _may_be_numbers(present, separator)):
        with suppress(InputError):
            numbers = parse_numbers(texts, source.csv, separator, name).fill_nan(None)
    values, temporal = present.unique().sort(), dtype in (pl.Date, pl.Datetime)
    # Partitions and CSV hold their dates as text.
    if is_text(dtype) and len(values) and values.str.contains(r"^\d{4}-\d\d-\d\d").all():
        with suppress(InputError):
            temporal = not parse_days(values, source.csv, name).has_nulls()
    return Column(name, values.to_list(), len(present), temporal, texts, numbers)


def _may_be_numbers(texts: pl.Series, separator: str | None) -> bool:
    """A CSV has only text. Elsewhere text is a code, unless it holds fractions, as some services write scores."""
    if texts.str.contains(r"^0\d").any():  # A leading zero marks a code anywhere.
        return False
    return bool(separator) or texts.str.contains(r"^0\.\d").any()
