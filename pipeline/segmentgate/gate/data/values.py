"""What a data check compares: its columns, read to suit it, and its arguments, fitted to their type."""

import operator
import re
from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, datetime, timedelta
from functools import reduce
from typing import Any

import numpy as np
import polars as pl

from segmentgate.config.data_checks import DataCheck, scalar
from segmentgate.config.row_conditions import Condition
from segmentgate.errors import InputError
from segmentgate.phrases import number_text, quoted
from segmentgate.rows.selected_columns import Reading, SelectedColumn

# By a part of the expectation's name. The others compare values, with each other or with their arguments.
_READINGS: dict[str, Reading] = {
    "_null": "presence",
    "_type": "stored",
    "unique": "plain",
    "_(mean|median|stdev|sum|quantile|z_scores|outliers)": "numbers",
    "_(lengths|match|parseable)": "text",
}
_ORDERED = "_between|greater_than_b|creasing"
_MISWRITTEN = r"[-+]?\d[\d\s.,/:%-]*"
_OPERATORS: dict[str, Callable[[pl.Series, Any], pl.Series]] = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)

Fit = Callable[[Any], Any]


def readings(check: DataCheck, columns: Sequence[SelectedColumn]) -> tuple[list[Reading], dict[str, Any]]:
    """How to read each of its columns, and the arguments that go with that."""
    arguments = check.arguments
    for part, how in _READINGS.items():
        if re.search(part, check.type):
            return [how] * len(columns), arguments
    if pairs := arguments.get("value_pairs_set"):
        ways = [_compared([column], own) for column, own in zip(columns, zip(*pairs, strict=True), strict=True)]
        fitted = [tuple(fit(value) for (_, fit), value in zip(ways, pair, strict=True)) for pair in pairs]
        return [how for how, _ in ways], arguments | {"value_pairs_set": fitted}
    if partition := arguments.get("partition_object"):
        if "values" not in partition:
            return ["numbers"], arguments
        how, fit = _compared(columns, partition["values"])
        return [how], arguments | {"partition_object": partition | {"values": list(map(fit, partition["values"]))}}
    if members := arguments.get("value_set"):
        banned = "_not_" in check.type
        how, fit = _compared(columns, members, banned=banned)
        also = _spellings(columns[0], how, members) if banned else []
        return [how], arguments | {"value_set": [*map(fit, members), *also]}
    bounds = {key: arguments[key] for key in ("min_value", "max_value") if key in arguments}
    how, fit = _compared(columns, list(bounds.values()), ordered=bool(re.search(_ORDERED, check.type)))
    return [how] * len(columns), arguments | {key: fit(bound) for key, bound in bounds.items()}


def _compared(
    columns: Sequence[SelectedColumn], given: Sequence[Any], *, ordered: bool = False, banned: bool = False
) -> tuple[Reading, Fit]:
    """A typed column decides how values are compared. For text, the values that it is compared with decide."""
    values = [value for value in given if value is not None]
    how = _reading(columns, values, ordered)
    # Widened, a Float32 0.7 falls short of 0.7, so the bound is rounded likewise.
    narrow = {dtype for column in columns for dtype in column.types} == {pl.Float32()}

    def fit(value: Any) -> Any:
        if value is None:
            return None
        if how == "text":
            return _text(value)
        if how == "spelled":
            return _text(_number(value) if _is_decimal(value) else value).lower()
        fitted = _moment(value) if how == "moments" else _number(value)
        if fitted is not None:
            return float(np.float32(fitted)) if narrow else fitted
        # A banned word such as N/A is rightly in no row, but a date or a number in another form would be overlooked.
        if ordered or (banned and re.fullmatch(_MISWRITTEN, str(value))):
            kind = "dates. Write one like 2027-03-31" if how == "moments" else "numbers. Write one like 0.8"
            raise InputError(
                f"{quoted([value])} cannot be compared with {quoted([columns[0].name])}, which has {kind}."
            )
        return value

    return how, fit


def _reading(columns: Sequence[SelectedColumn], values: Sequence[Any], ordered: bool) -> Reading:
    types = [dtype for column in columns for dtype in column.types]
    untyped = any(column.untyped for column in columns)
    if any(dtype in (pl.Date, pl.Datetime) for dtype in types):
        return "moments"
    if any(dtype.is_numeric() or dtype == pl.Boolean for dtype in types):
        return "numbers"
    if ordered and pl.Duration in types:
        return "numbers" if values else "plain"
    if ordered:
        return _order_of_text(columns, values)
    return _sameness_in_csv(columns, values) if untyped else "text"


def _order_of_text(columns: Sequence[SelectedColumn], bounds: Sequence[Any]) -> Reading:
    """As text, 9 is above 10. So neither a stray word nor a miswritten bound may have numbers compared as text."""
    if bounds and all(_number(bound) is not None for bound in bounds):
        return "numbers"
    if bounds and all(_moment(bound) is not None for bound in bounds):
        return "moments"
    filled = [column for column in columns if column.types]
    if any(_mostly_numbers(column) or column.can_read("numbers") for column in filled):
        return "numbers"
    return "moments" if any(column.can_read("moments") for column in filled) else "text"


def _sameness_in_csv(columns: Sequence[SelectedColumn], values: Sequence[Any]) -> Reading:
    """A CSV may spell one number, or one date, in several ways."""
    if all(map(_is_number, values)):
        if all(column.can_read("numbers") for column in columns):
            return "numbers"
        return "spelled" if values else "text"
    are_dates = all(_moment(value) is not None for value in values)
    return "moments" if are_dates and all(column.can_read("moments") for column in columns) else "text"


def _loose_numbers(texts: pl.Series) -> pl.Series:
    """Null for a text that is no number."""
    return texts.str.strip_chars().str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)


def _mostly_numbers(column: SelectedColumn) -> bool:
    texts = column.read("text")
    return 2 * _loose_numbers(texts).count() > texts.count()


def _spellings(column: SelectedColumn, how: Reading, members: Sequence[Any]) -> list[str]:
    """How a CSV's column that is read as text spells the numbers among these members."""
    numbers = [float(_number(member) or 0) for member in members if _is_number(member)]
    if not (numbers and column.untyped and how in ("text", "spelled")):
        return []
    texts = column.read(how).unique()
    return texts.filter(_loose_numbers(texts).is_in(numbers)).to_list()


def _is_number(value: Any) -> bool:
    """A code such as 007 is none."""
    return _number(value) is not None and not re.match(r"0\d", str(value))


def _number(value: Any) -> int | float | None:
    number = scalar(value) if isinstance(value, str) else value
    if isinstance(number, int):
        return int(number)
    return number if isinstance(number, float) and np.isfinite(number) else None


def _is_decimal(value: Any) -> bool:
    return isinstance(scalar(str(value)), float)


def _moment(value: Any) -> int | None:
    try:
        moment = datetime.fromisoformat(str(value))
    except ValueError:
        return None
    return ((moment if moment.tzinfo else moment.replace(tzinfo=UTC)) - _EPOCH) // timedelta(microseconds=1)


def _text(value: Any) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    return number_text(value) if isinstance(value, float) else str(value)


def matching(condition: Condition, columns: Mapping[str, SelectedColumn]) -> pl.Series:
    """Which rows meet it. As in pandas, a null differs from every value, and from no other column."""
    if parts := condition.get("conditions"):
        combine = operator.and_ if condition["type"] == "and" else operator.or_
        return reduce(combine, (matching(part, columns) for part in parts))
    column = columns[condition["column"]["name"]]
    if condition["type"] == "nullity":
        return column.read("presence").is_null() == bool(condition["is_null"])
    sign = condition["operator"]
    ordered = sign[0] in "<>"
    if "other_column" in condition:
        other = columns[condition["other_column"]["name"]]
        how, _ = _compared([column, other], [], ordered=ordered)
        return _OPERATORS[sign](column.read(how), other.read(how)).fill_null(False)
    given = condition["parameter"] if sign in ("IN", "NOT_IN") else [condition["parameter"]]
    how, fit = _compared([column], given, ordered=ordered or any(dtype != pl.String for dtype in column.types))
    values, fitted = column.read(how), list(map(fit, given))
    if any(isinstance(value, float) for value in fitted):
        values, fitted = values.cast(pl.Float64), list(map(float, fitted))
    if ordered:
        return _OPERATORS[sign](values, fitted[0]).fill_null(False)
    among = values.is_in(pl.Series(fitted, dtype=values.dtype).implode()).fill_null(False)
    return among if sign in ("==", "IN") else ~among
