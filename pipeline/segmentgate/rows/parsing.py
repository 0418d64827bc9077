"""Numbers and dates that arrive as text. A value that could be read two ways is refused, never guessed."""

import re
from functools import partial

import polars as pl
import pyarrow as pa

from segmentgate.config.shaping import Csv
from segmentgate.errors import InputError
from segmentgate.phrases import quoted

_MISSING = ["", "na", "n/a", "#n/a", "nan", "-nan", "nat", "<na>", "null", "none", "\\n", "-"]
# The commonest first, since each is tried on every text.
_TIMES = [" %H:%M:%S%.f", "", " %H:%M:%S%.f%#z", " %H:%M", " %I:%M %p", " %I:%M:%S %p", " %H:%M%#z"]
_TIMED = "%-?[HIklRTs+]"
_CLEAR_DATES = ["%Y-%m-%d", "%Y%m%d", "%d-%B-%Y", "%d-%B-%y", "%B-%d-%Y"]
_ORDERS = {"dmy": ("%d-%m-%Y", "%d-%m-%y"), "mdy": ("%m-%d-%Y", "%m-%d-%y"), "ymd": ("%y-%m-%d",)}
# Only years that nanoseconds can hold.
_ISO_TIME = r"^(19[89]|2[01][0-9])[0-9]-[0-9]{2}-[0-9]{2}[T ][0-9]{2}:[0-9]{2}(:[0-9]{2}(\.[0-9]{1,9})?)?"
_ISO_FORMS = {"UTC": _ISO_TIME + "(Z|[-+][0-9]{2}(:?[0-9]{2})?)$", None: _ISO_TIME + "$"}


class AmbiguousError(InputError):
    """These values can be read two ways. Others in the same column may yet settle it."""


def _present(texts: pl.Series) -> pl.Series:
    stripped = texts.str.strip_chars()
    return stripped.set(stripped.str.to_lowercase().is_in(_MISSING), None)


def parse_numbers(
    texts: pl.Series, options: Csv, separator: str | None, where: str, ruled_out: set[str] | None = None
) -> pl.Series:
    """`ruled_out` holds the decimal marks that the column's other values do not fit, and learns from these."""
    ruled_out = set() if ruled_out is None else ruled_out
    marks = [mark for mark in options.decimal or ".," if mark not in ruled_out]
    # A point could group thousands only in a file that leaves the comma free for decimals, and never after a 0.
    may_group = separator not in (None, ",") and not texts.str.starts_with("0.").any()
    point_is_decimal = marks == ["."] or ("." in marks and not may_group)
    plain = texts.cast(pl.Float64, strict=False)
    if point_is_decimal and _present(texts.filter(plain.is_null())).is_null().all():
        if texts.str.contains(".", literal=True).any():
            ruled_out.add(",")
        return plain
    texts = _present(texts)
    readings = {mark: _numbers(texts, mark) for mark in marks}
    complete = [reading for reading in readings.values() if reading.null_count() == texts.null_count()]
    if not complete:
        best = min(readings.values(), key=pl.Series.null_count)
        raise InputError(
            f"{where} holds {quoted(texts.filter(best.is_null() & texts.is_not_null()).sort().head(3))}, "
            "which is not a number like the others. Correct it, or leave it blank."
        )
    if not complete[0].equals(complete[-1]) and (not point_is_decimal or texts.str.contains(",").any()):
        example = texts.filter(complete[0] != complete[1]).sort().head(1)
        raise AmbiguousError(
            f"{where} holds {quoted(example)}, whose mark may be a decimal mark or a thousands separator. "
            'Set `csv.decimal` to "." or ",".'
        )
    ruled_out.update(mark for mark, reading in readings.items() if not reading.equals(complete[0]))
    return complete[0]


def parse_counts(texts: pl.Series, options: Csv, separator: str | None, where: str, ruled_out: set[str]) -> pl.Series:
    """Text that is no number at all, such as the `<5` of a suppressed cell, is a missing count."""
    is_number = texts.str.contains(r"^\s*[-+]?[.,]?[0-9][0-9.,'\u2019\s]*([eE][-+]?[0-9]+)?\s*$")
    return parse_numbers(texts.set(~is_number, None), options, separator, where, ruled_out)


def _numbers(texts: pl.Series, mark: str) -> pl.Series:
    grouping = "[,' \xa0\u202f\u2019]" if mark == "." else "[.' \xa0\u202f\u2019]"
    text = pl.first().str.replace("\u2212", "-", literal=True)
    digits = text.str.strip_suffix("%").str.strip_chars()
    grouped = digits.str.contains(rf"^[-+]?[1-9]\d{{0,2}}({grouping}\d{{3}})+({re.escape(mark)}\d*)?$")
    digits = pl.when(grouped).then(digits.str.replace_all(grouping, "")).otherwise(digits)
    if mark == ",":
        digits = digits.str.replace(".", "?", literal=True).str.replace(",", ".", literal=True)
    number = pl.when(text.str.ends_with("%")).then(digits + "e-2").otherwise(digits)
    return texts.to_frame().select(number.cast(pl.Float64, strict=False)).to_series()


def iso_moments(frame: pl.LazyFrame, text: pl.Expr) -> pl.Expr | None:
    """The quick way, for a column of times in ISO 8601, all with an offset or all without."""
    text = pl.when(text != "").then(text)
    for zone, form in _ISO_FORMS.items():
        moments = text.map_batches(partial(_from_iso, zone), pl.Datetime("us", "UTC"), is_elementwise=True)
        fits = text.is_null() | (text.str.contains(form) & moments.is_not_null())
        if all(rows.select(fits.all()).collect().item() for rows in (frame.head(100), frame)):
            return moments
    return None


def _from_iso(zone: str | None, texts: pl.Series) -> pl.Series:
    try:
        nanoseconds = pl.Series(texts.to_arrow().cast(pa.timestamp("ns", zone)))
    except pa.ArrowInvalid:
        return texts.clear(len(texts)).cast(pl.Int64).cast(pl.Datetime("us", "UTC"))
    return nanoseconds.cast(pl.Datetime("us", "UTC"))


def parse_days(
    texts: pl.Series, options: Csv, where: str, ruled_out: set[str] | None = None, zone: str = "UTC"
) -> pl.Series:
    """A time's day in that zone. A date stays as it is."""
    moments = parse_moments(texts, options, where, ruled_out)
    if zone == "UTC":
        return moments.dt.date()
    is_timed = texts.str.contains(":", literal=True)
    if re.search(_TIMED, options.date_format or ""):
        is_timed = ~texts.str.contains(r"^\s*\d{4}-\d\d-\d\d\s*$")
    return moments.dt.convert_time_zone(zone).dt.date().zip_with(is_timed.fill_null(False), moments.dt.date())


def parse_moments(texts: pl.Series, options: Csv, where: str, ruled_out: set[str] | None = None) -> pl.Series:
    """A time without a zone is taken to be in UTC, and a date to mean its midnight.

    `ruled_out` holds the orders of day, month and year that the column's other values do not fit, and learns too.
    """
    ruled_out = set() if ruled_out is None else ruled_out
    texts = _present(texts)
    pattern = options.date_format
    readings = {pattern: _stated(texts, pattern)} if pattern else _possible(texts, ruled_out)
    complete = [reading for reading in readings.values() if reading.null_count() == texts.null_count()]
    if not complete:
        best = min(readings.values(), key=pl.Series.null_count)
        advice = (
            "%s counts seconds since 1970, so divide milliseconds by 1,000."
            if pattern and "%s" in pattern
            else "Write dates like 2026-03-07, or give their pattern in `csv.date_format`."
        )
        raise InputError(
            f"{where} holds {quoted(texts.filter(best.is_null() & texts.is_not_null()).sort().head(3))}, which is not "
            f"a date like the others. {advice}"
        )
    ruled_out.update(order for order, reading in readings.items() if reading.null_count() > texts.null_count())
    if other := [reading for reading in complete if not reading.equals(complete[0])]:
        raise AmbiguousError(
            f"{where} holds {quoted(texts.filter(complete[0] != other[0]).sort().head(1))}, which is ambiguous: day, "
            'month and year may come in another order. Set `csv.date_format` to a pattern such as "%d/%m/%Y" or '
            '"%m/%d/%y".'
        )
    return complete[0]


def _stated(texts: pl.Series, pattern: str) -> pl.Series:
    """By the config's pattern, which may leave out the time. Another column may still be in ISO 8601."""
    try:
        moments = _moments(texts, [pattern] if re.search(_TIMED, pattern) else [pattern + time for time in _TIMES])
    except pl.exceptions.PolarsError as error:
        cause = str(error).splitlines()[0]
        raise InputError(f"`csv.date_format` is not usable ({cause}). Write it like %d/%m/%Y.") from None
    if moments.null_count() == texts.null_count() or re.match("%Y.?%d", pattern):
        return moments
    return moments.fill_null(_moments(_tidied(texts), ["%Y-%m-%d" + time for time in _TIMES]))


def _possible(texts: pl.Series, ruled_out: set[str]) -> dict[str, pl.Series]:
    """A reading for each order of day, month and year."""
    tidy = _tidied(texts)
    clear = _moments(tidy, [day + time for day in _CLEAR_DATES for time in _TIMES])
    rest = tidy.set(clear.is_not_null(), None)
    return {
        order: clear.fill_null(_moments(rest, [day + time for time in _TIMES for day in patterns]))
        for order, patterns in _ORDERS.items()
        if order not in ruled_out
    }


def _tidied(texts: pl.Series) -> pl.Series:
    """Dashes between the parts of the date, and one space before the time."""
    if texts.str.contains(r"^\d{4}-\d\d-\d\d([T ][\d:.]+Z?)?$").all():  # ISO 8601 needs none of the slow patterns.
        return texts.str.replace("T", " ", literal=True).str.strip_suffix("Z")
    dashed = texts.str.replace(r"^([0-9A-Za-z]+)[-/., ]+([0-9A-Za-z]+)[-/., ]+(\d{1,4})\b", "$1-$2-$3")
    return dashed.str.replace(r"(\d)(?:T|,? +)(\d{1,2}:)", "$1 $2").str.replace(r" ?(UTC|Z)$| ([-+]\d\d:?\d\d)$", "$2")


def _moments(texts: pl.Series, patterns: list[str]) -> pl.Series:
    moments = pl.repeat(None, len(texts), dtype=pl.Datetime("us", "UTC"), eager=True)
    for pattern in patterns:
        if moments.null_count() == texts.null_count():
            break
        parsed = texts.str.to_datetime(pattern, strict=False, time_unit="us", time_zone="UTC")
        # %Y would read 03-07-26 as the year 3, and %s a count of milliseconds as the year 58149.
        moments = moments.fill_null(parsed.set(~parsed.dt.year().is_between(1000, 9999).fill_null(True), None))
    return moments
