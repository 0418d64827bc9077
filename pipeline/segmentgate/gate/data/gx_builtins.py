"""Great Expectations' (GX's) stock expectations, as data checks use them."""

import logging
import re
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from typing import Any

import polars as pl

from segmentgate.errors import InputError
from segmentgate.gate.expectations import alone_in_gx, load, raised, validator_of
from segmentgate.phrases import printable, quoted, suggestion

# An expectation's type and arguments.
Question = tuple[str, dict[str, Any]]

_NEEDS_DATABASE = "like_pattern|query|other_table|unexpected_rows"
# The leanest format that has the counts.
_RESULT_FORMAT = {"result_format": "BASIC", "partial_unexpected_count": 1}
_LARGEST_EXACT = 2**53


@dataclass(frozen=True)
class Answer:
    """Its `result` and `error` may hold values from the rows."""

    success: bool
    result: Mapping[str, Any]
    error: str | None


@cache
def _stock() -> dict[str, Any]:
    """Not GX's registry, to which a program may have added its own."""
    offered = vars(load().expectations).values()
    return {kind.expectation_type: kind for kind in offered if getattr(kind, "expectation_type", None)}


def refuse_mistakes(name: str, arguments: Mapping[str, Any], *, conditional: bool) -> None:
    usable = [each for each in _stock() if not re.search(_NEEDS_DATABASE, each)]
    if name not in _stock():
        raise InputError(f'"{printable(name, 200)}" is no stock expectation. {suggestion(name, usable)}')
    if name not in usable:
        raise InputError(f"{name} needs a database or a second table, and no SQL is run here. Remove or replace it.")
    fields = _stock()[name].__fields__
    for key in [*arguments, *(["row_condition"] if conditional else [])]:
        if key not in fields:
            raise InputError(f"{name} has no argument {quoted([key])}. {suggestion(key, fields)}")
    for key in ("value_set", "type_list", "column_set", "regex", "partition_object", "threshold"):
        if key in fields and key not in arguments:
            raise InputError(f"{name} needs `{key}`. Add it.")
    if name.endswith("_between") and "min_value" in fields and not {"min_value", "max_value"} & arguments.keys():
        raise InputError(f"{name} has no bound, so nothing would be verified. Give `min_value` or `max_value`.")
    try:
        with _quietly():
            expectation = _stock()[name](**arguments)
    except (ValueError, TypeError, load().exceptions.GreatExpectationsError) as error:
        first = error.errors()[0] if hasattr(error, "errors") else {"loc": ["__root__"], "msg": str(error)}
        which = "its arguments" if first["loc"][0] == "__root__" else f"`{first['loc'][0]}`"
        raise InputError(
            f"{name} refuses {which}: {printable(str(first['msg']).rstrip('.'), 300)}. Correct it."
        ) from None
    _refuse_vacuous(name, vars(expectation))


def _refuse_vacuous(name: str, arguments: Mapping[str, Any]) -> None:
    """GX would pass these, whatever the rows hold."""
    if arguments.get("mostly") == 0:
        raise InputError(f"{name} has `mostly: 0`, so nothing would be verified. Give the share that must meet it.")
    if quantiles := arguments.get("quantile_ranges"):
        ranges = quantiles["value_ranges"] if isinstance(quantiles, Mapping) else quantiles.value_ranges
        if all(bound is None for bounds in ranges for bound in bounds):
            raise InputError(f"{name} has no bound, so nothing would be verified. Give one in `value_ranges`.")
    if name.endswith("not_be_in_set") and None in arguments["value_set"]:
        raise InputError(
            f"{name} skips missing values, so the null in its `value_set` would not be verified. "
            "Use expect_column_values_to_not_be_null for that."
        )


def answers(table: pl.DataFrame, rows: int, questions: Sequence[Question]) -> list[Answer]:
    """`rows` is the table's height, even where it has no columns."""
    if not questions:
        return []
    with alone_in_gx() as gx, _quietly():
        import pandas

        columns = {column.name: _in_pandas(column) for column in table}
        frame = pandas.DataFrame(columns, index=pandas.RangeIndex(rows), copy=False)
        expectations = [
            _stock()[name](**arguments | {"meta": {"test": number}, "catch_exceptions": True})
            for number, (name, arguments) in enumerate(questions)
        ]
        validator = validator_of(gx, frame)
        asked = validator.process_expectations_for_validation([each.configuration for each in expectations])
        results = validator.graph_validate(asked, {"result_format": dict(_RESULT_FORMAT)})
    by_number = {item.expectation_config.meta["test"]: item for item in results}
    if len(by_number) != len(questions):
        raise RuntimeError(f"Great Expectations answered {len(by_number)} of {len(questions)} data checks")
    return [_answer(by_number[number]) for number in range(len(questions))]


def _answer(item: Any) -> Answer:
    result = {key: value.item() if getattr(value, "ndim", None) == 0 else value for key, value in item.result.items()}
    return Answer(bool(item.success), result, raised(item))


def _in_pandas(column: pl.Series) -> Any:
    """Whole numbers beside a null become floats, which would merge large ids."""
    if column.dtype.is_integer() and column.has_nulls() and (column.cast(pl.Float64).abs() >= _LARGEST_EXACT).any():
        return column.to_pandas(use_pyarrow_extension_array=True)
    return column.to_numpy() if column.dtype.is_numeric() and not column.dtype.is_decimal() else column.to_pandas()


@contextmanager
def _quietly() -> Iterator[None]:
    """GX logs the tracebacks that it also returns, and passes on its libraries' warnings."""
    logger = logging.getLogger("great_expectations")
    level = logger.level
    logger.setLevel(logging.CRITICAL)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logger.setLevel(level)
