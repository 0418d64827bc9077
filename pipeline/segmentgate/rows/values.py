"""A value's one spelling as text, whatever its type."""

from collections.abc import Callable
from uuid import UUID

import numpy as np
import polars as pl
import pyarrow as pa
from numpy.typing import NDArray

from segmentgate.plan.classes import AS_A_FLOAT, FLOAT_REACH, whole_as_digits

_PROBE_ROWS = 1_000
_TICKS_A_DAY = {"ms": 86_400 * 10**3, "us": 86_400 * 10**6, "ns": 86_400 * 10**9}
# About the year 248,000. Polars' calendar ends soon after, and databases store `infinity` beyond it.
_LAST_DAY = 90_000_000
_LAST_TICK = 2**63 - 2


def as_text(column: pl.Expr, dtype: pl.DataType) -> pl.Expr:
    """The one spelling of a value in every output. Null, NaN and blank are null."""
    if dtype.is_float():
        column = column.cast(pl.Float32) if dtype == pl.Float16 else column  # Polars cannot round a Float16.
        whole = (column == column.floor()) & (column.abs().cast(pl.Float64) < FLOAT_REACH)
        exact = pl.when(whole).then(column.cast(pl.Int64, strict=False).cast(pl.String))
        return exact.otherwise(column.fill_nan(None).cast(pl.String))
    if dtype.is_decimal():
        return column.cast(pl.String).str.replace(r"\.0+$", "")
    if isinstance(dtype, pl.Datetime):
        day = _day_in_utc(column, dtype)
        moment = pl.when(_is_finite(day)).then(column.to_physical()).cast(pl.Datetime(dtype.time_unit))
        return _or_infinity(day, moment.dt.to_string("%Y-%m-%d %H:%M:%S%.f").str.strip_suffix(" 00:00:00"))
    if dtype == pl.Date:
        return day_as_text(column, "%Y-%m-%d")
    if dtype == pl.Time:
        return column.dt.to_string("%H:%M:%S%.f")
    if dtype == pl.Duration:
        return column.dt.to_string("iso")
    if dtype == pl.Binary:
        column = column.map_elements(_bytes_as_text, pl.String)
    return column.cast(pl.String).map_batches(tidied, pl.String, is_elementwise=True)


def tidied(texts: pl.Series) -> pl.Series:
    """Without outer spaces, in NFC, with whole numbers as digits, and null if blank.

    Ids and filters spell every row, so cheap tests come first.
    """
    data, _ = utf8(texts)
    if not ((data > ord(" ")) & (data <= ord("~"))).all():
        texts = texts.str.strip_chars()
    if data.max(initial=0) > ord("~"):
        distinct = texts.unique()
        texts = texts if distinct.str.normalize("NFC").equals(distinct) else texts.str.normalize("NFC")
    if _may_hold_floats(texts, data):
        texts = _with_wholes_as_digits(texts)
    is_blank = texts.str.len_bytes() == 0
    return texts.set(is_blank.fill_null(False), None) if is_blank.any() else texts


def _may_hold_floats(texts: pl.Series, data: NDArray[np.uint8]) -> bool:
    has_marks = (data == ord(".")).any() or (data == ord("+")).any()
    return (texts.str.contains(AS_A_FLOAT) if has_marks else texts == "-0").any()


def _with_wholes_as_digits(texts: pl.Series) -> pl.Series:
    """Ids hardly repeat, and a look-up would cost more than it saves."""
    if texts.head(_PROBE_ROWS).n_unique() < _PROBE_ROWS / 2:
        return each_distinct(texts, whole_as_digits)
    return texts.to_frame("text").select(whole_as_digits(pl.col("text")).alias(texts.name)).to_series()


def utf8(texts: pl.Series) -> tuple[NDArray[np.uint8], NDArray[np.int64]]:
    """All the texts' bytes end to end, and the offsets between them."""
    array = texts.rechunk().to_arrow().cast(pa.large_string())
    _, offsets, data = array.buffers()
    return np.frombuffer(data or b"", np.uint8), np.frombuffer(offsets, np.int64, len(array) + 1, 8 * array.offset)


def texts_of(values: pl.Series) -> pl.Series:
    """`as_text` of a whole column."""
    return values.to_frame("value").select(as_text(pl.first(), values.dtype)).to_series().alias(values.name)


def _bytes_as_text(value: bytes) -> str:
    """Old writers store text as bytes, and UUIDs arrive as 16 of them."""
    text = value.decode(errors="surrogateescape")
    if text.isprintable():
        return text
    return str(UUID(bytes=value)) if len(value) == 16 else f"0x{value.hex()}"


def _day_in_utc(column: pl.Expr, dtype: pl.Datetime) -> pl.Expr:
    """By arithmetic on the stored ticks, which are in UTC, since the calendar cannot place `infinity`."""
    ticks = column.to_physical()
    day = (ticks // _TICKS_A_DAY[dtype.time_unit]).clip(-_LAST_DAY - 1, _LAST_DAY + 1)
    if dtype.time_unit == "ns":  # Here `infinity` would be a day in 2262.
        day = pl.when(ticks.is_between(-_LAST_TICK, _LAST_TICK)).then(day).otherwise(ticks.sign() * (_LAST_DAY + 1))
    return day.cast(pl.Int32).cast(pl.Date)


def day_in(zone: str, column: pl.Expr, dtype: pl.Datetime) -> pl.Expr:
    """A time without a zone is taken to be in UTC."""
    day = _day_in_utc(column, dtype)
    if zone == "UTC":
        return day
    moment = pl.when(_is_finite(day)).then(column.to_physical()).cast(pl.Datetime(dtype.time_unit, "UTC"))
    return moment.dt.convert_time_zone(zone).dt.date().fill_null(day)


def period_start(day: pl.Expr, length: str) -> pl.Expr:
    """`infinity` lies in no period, and stays as it is."""
    return pl.when(_is_finite(day)).then(day).dt.truncate(length).fill_null(day)


def day_as_text(day: pl.Expr, pattern: str) -> pl.Expr:
    return _or_infinity(day, pl.when(_is_finite(day)).then(day).dt.to_string(pattern))


def _is_finite(day: pl.Expr) -> pl.Expr:
    return day.to_physical().is_between(-_LAST_DAY, _LAST_DAY)


def _or_infinity(day: pl.Expr, text: pl.Expr) -> pl.Expr:
    number = day.to_physical()
    return text.fill_null(pl.when(number > 0).then(pl.lit("infinity")).when(number < 0).then(pl.lit("-infinity")))


def is_text(dtype: pl.DataType) -> bool:
    return dtype.base_type() in (pl.String, pl.Categorical, pl.Enum)


def each_distinct(values: pl.Series, function: Callable[[pl.Expr], pl.Expr]) -> pl.Series:
    """A dear function of a column that repeats itself, worked out once for each value."""
    distinct = values.unique().to_frame("value").with_columns(result=function(pl.col("value")))
    rows = values.to_frame("value").join(distinct, "value", "left", nulls_equal=True, maintain_order="left")
    return rows["result"].alias(values.name)


def positions(rows: pl.DataFrame, distinct: pl.DataFrame) -> pl.Series:
    """Where each row is among the distinct ones, or null."""
    numbered = distinct.select(rows.columns).with_row_index()
    return rows.join(numbered, rows.columns, "left", nulls_equal=True, maintain_order="left")["index"]
