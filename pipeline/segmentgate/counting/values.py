"""What a value means: its text as a segment, and its identity as a class."""

import re
from collections.abc import Iterable
from uuid import UUID

import polars as pl

_WHOLE_NUMBER = r"^(-?(?:0|[1-9]\d*))\.0+$"


def as_text(column: pl.Expr, dtype: pl.DataType) -> pl.Expr:
    """The one spelling of a value in every output. Null, NaN and blank are null."""
    if dtype.is_float():
        column = column.cast(pl.Float32) if dtype == pl.Float16 else column  # Polars cannot round a Float16.
        whole = (column == column.floor()) & (column.abs().cast(pl.Float64) < 1e15)
        exact = pl.when(whole).then(column.cast(pl.Int64, strict=False).cast(pl.String))
        return exact.otherwise(column.fill_nan(None).cast(pl.String))
    if dtype.is_decimal():
        return column.cast(pl.String).str.replace(_WHOLE_NUMBER, "$1")
    if isinstance(dtype, pl.Datetime):
        return in_utc(column, dtype).dt.to_string("%Y-%m-%d %H:%M:%S%.f").str.strip_suffix(" 00:00:00")
    if dtype == pl.Duration:
        return column.dt.to_string("iso")
    if dtype == pl.Binary:
        column = column.map_elements(_bytes_as_text, pl.String)
    text = column.cast(pl.String).str.strip_chars()
    return pl.when(text != "").then(text)


def _bytes_as_text(value: bytes) -> str:
    """Old writers store text as bytes, and UUIDs arrive as 16 of them."""
    text = value.decode(errors="surrogateescape")
    return text if text.isprintable() else str(UUID(bytes=value)) if len(value) == 16 else f"0x{value.hex()}"


def in_utc(column: pl.Expr, dtype: pl.Datetime) -> pl.Expr:
    return column.dt.convert_time_zone("UTC") if dtype.time_zone else column


def is_text(dtype: pl.DataType) -> bool:
    return dtype in (pl.String, pl.Categorical, pl.Enum)


def class_key(text: pl.Expr) -> pl.Expr:
    """Equal for `1`, `1.0` and `TRUE`, and for text in any letter case. Nothing else merges."""
    lowered = text.str.strip_chars().str.to_lowercase().str.replace(_WHOLE_NUMBER, "$1")
    return lowered.replace({"true": "1", "false": "0", "-0": "0"})


def class_keys(texts: Iterable[str]) -> list[str]:
    return pl.select(class_key(pl.lit(pl.Series(list(texts), dtype=pl.String)))).to_series().to_list()


def as_stored(typed: str | None, text_column: bool) -> str | None:
    """A value from the config, as a column of numbers or Booleans spells it: `3.0` is 3 there, and `True` true."""
    if typed is None or text_column:
        return typed
    return typed.lower() if typed.lower() in ("true", "false") else re.sub(_WHOLE_NUMBER, r"\1", typed)
