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
from segmentgate.counting.kept_columns import KeptColumn, Reading
from segmentgate.errors import InputError
from segmentgate.phrases import number_text, quoted

# By a part of the expectation's name. The others compare values, with each other or with their arguments.
_READINGS: dict[str, Reading] = {
    "_null": "presence",
    "_type": "stored",
    "unique": "plain",
    "_(mean|median|stdev|sum|quantile|z_scores|outliers)": "numbers",
    "_(lengths|match|parseable)": "text",
}
_ORDERED = "_between|greater_than_b|creasing"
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


def readings(check: DataCheck, columns: Sequence[KeptColumn]) -> tuple[list[Reading], dict[str, Any]]:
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
        how, fit = _compared(columns, members)
        return [how], arguments | {"value_set": list(map(fit, members))}
    bounds = {key: arguments[key] for key in ("min_value", "max_value") if key in arguments}
    how, fit = _compared(columns, list(bounds.values()), ordered=bool(re.search(_ORDERED, check.type)))
    return [how] * len(columns), arguments | {key: fit(bound) for key, bound in bounds.items()}


def _compared(columns: Sequence[KeptColumn], given: Sequence[Any], *, ordered: bool = False) -> tuple[Reading, Fit]:
    """A typed column decides how values are compared. For text, the values that it is compared with decide."""
    values = [value for value in given if value is not None]
    how = _reading(columns, values, ordered)
    # Widened, a Float32 0.7 falls short of 0.7, so the bound is rounded likewise.
    narrow = {dtype for column in columns for dtype in column.types} == {pl.Float32()}

    def fit(value: Any) -> Any:
        if value is None:
            return None
        if how in ("text", "spelled"):
            return _text(value) if how == "text" else _text(_number(value) if _is_decimal(value) else value).lower()
        fitted = _moment(value) if how == "moments" else _number(value)
        if fitted is None and ordered:
            kind = "dates. Write one like 2027-03-31" if how == "moments" else "numbers. Write one like 0.8"
            raise InputError(
                f"{quoted([value])} cannot be compared with {quoted([columns[0].name])}, which has {kind}."
            )
        return value if fitted is None else float(np.float32(fitted)) if narrow else fitted

    return how, fit


def _reading(columns: Sequence[KeptColumn], values: Sequence[Any], ordered: bool) -> Reading:
    types = [dtype for column in columns for dtype in column.types]
    untyped = any(column.untyped for column in columns)
    if any(dtype in (pl.Date, pl.Datetime) for dtype in types):
        return "moments"
    if any(dtype.is_numeric() or dtype == pl.Boolean for dtype in types):
        return "numbers"
    if ordered and values:
        if all(_number(value) is not None for value in values):
            return "numbers"
        return "moments" if all(_moment(value) is not None for value in values) else "text"
    if not values:
        ways: list[Reading] = ["numbers", "moments"] if ordered else ["numbers"] if untyped else []
        return next((how for how in ways if all(column.can_read(how) for column in columns)), "text")
    # A code such as 007 is no number.
    if untyped and all(_number(value) is not None and not re.match(r"0\d", str(value)) for value in values):
        return "numbers" if all(column.can_read("numbers") for column in columns) else "spelled"
    return "text"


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


def matching(condition: Condition, columns: Mapping[str, KeptColumn]) -> pl.Series:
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
