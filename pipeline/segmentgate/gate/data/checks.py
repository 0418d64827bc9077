"""Data checks: Great Expectations judges the kept rows, and only counts are taken from its results."""

import json
import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import AbstractContextManager
from datetime import date
from typing import Any

import polars as pl

from segmentgate.config.data_checks import COLUMN_KEYS, DataCheck
from segmentgate.config.model import Config
from segmentgate.errors import InputError, RowError, naming
from segmentgate.gate.data.gx_builtins import Answer, Question, answers, refuse_mistakes
from segmentgate.gate.data.results import DataChecked, DataResult
from segmentgate.gate.data.values import matching, readings
from segmentgate.phrases import plural, printable, quoted
from segmentgate.plan.counting import count_spec
from segmentgate.rows.row_sources import PREDICTIONS, Frames
from segmentgate.rows.selected_columns import UnreadableError
from segmentgate.rows.selected_rows import SelectedRows, header, needs_join, selected_rows

# By parts of their names: the expectations on the columns' names, the rows' order, a number, and outlying values.
_OF_HEADER = "table_column|to_exist"
_OF_ORDER = "creasing"
_OF_COUNT = "_count_|proportion"
_OF_SPREAD = "z_scores|outliers"
_COUNTS = ("element_count", "missing_count", "unexpected_count", "missing_percent", "unexpected_percent")


def refuse_bad_data_checks(config: Config) -> None:
    """All that can be told without the rows."""
    if config.data_checks and config.engine == "spark":
        raise InputError(
            f"{config.place('data_checks', 0)}: `data_checks` are judged on one machine, so they cannot go with "
            "`engine: spark`. Remove one of them."
        )
    for number, check in enumerate(config.data_checks):
        with _naming(config, number):
            refuse_mistakes(check.type, check.arguments, conditional=bool(check.condition))
            if re.search(_OF_ORDER, check.type) and needs_join(count_spec(config, date.min)):
                raise InputError(
                    f"{check.type} goes by the order of the rows, which a second table or `repeats: drop` does not "
                    "keep. Remove one of them."
                )


def check_data(config: Config, as_of: date, data: Any = None, second: Frames | None = None) -> DataChecked:
    checks = dict(enumerate(config.data_checks))
    if not checks:
        return DataChecked()
    refuse_bad_data_checks(config)
    spec = count_spec(config, as_of)
    of_header = {number: check for number, check in checks.items() if re.search(_OF_HEADER, check.type)}
    wanted: dict[str, str] = {}
    by_condition = defaultdict(list)
    for number in sorted(checks.keys() - of_header.keys()):
        by_condition[json.dumps(checks[number].condition)].append(number)
        for name in (*checks[number].columns, *checks[number].condition_columns):
            wanted.setdefault(name, f"`data_checks`, {config.place('data_checks', number)}")
    rows = selected_rows(spec, {PREDICTIONS: data, **(second or {})}, wanted)
    if not rows.rows:  # The account of the rows says why.
        return DataChecked(rows=0)
    results: dict[int, DataResult] = {}
    if of_header:
        names = pl.DataFrame(schema=dict.fromkeys(header(spec, data), pl.Float64))
        questions = {number: (check.type, check.arguments) for number, check in of_header.items()}
        results |= _asked(config, names, 0, questions)
    for numbers in by_condition.values():
        results |= _judged(config, numbers, rows)
    return DataChecked([results[number] for number in checks], rows.rows)


def _naming(config: Config, number: int) -> AbstractContextManager[None]:
    return naming(f"{config.place('data_checks', number)}: data_checks")


class _NoValueError(Exception):
    """Great Expectations would pass a check that has nothing to judge."""


def _judged(config: Config, numbers: Sequence[int], rows: SelectedRows) -> dict[int, DataResult]:
    """Checks that share a row condition are one batch."""
    checks = {number: config.data_checks[number] for number in numbers}
    condition = checks[numbers[0]].condition
    try:
        with _naming(config, numbers[0]):
            chosen = matching(condition, rows.columns) if condition else None
    except UnreadableError as error:
        return {number: DataResult(check, "failed", str(error)) for number, check in checks.items()}
    batch: dict[str, pl.Series] = {}
    results, questions = {}, {}
    for number, check in checks.items():
        try:
            with _naming(config, number):
                columns, questions[number] = _question(check, rows, chosen)
            batch |= columns
        except UnreadableError as error:
            results[number] = DataResult(check, "failed", str(error))
        except _NoValueError as error:
            results[number] = DataResult(check, "inconclusive", f"{error}, so nothing was judged")
    height = rows.rows if chosen is None else int(chosen.sum())
    return results | _asked(config, pl.DataFrame(batch), height, questions)


def _question(check: DataCheck, rows: SelectedRows, chosen: pl.Series | None) -> tuple[dict[str, pl.Series], Question]:
    """The chosen rows of the check's columns, under names of ours, one for each reading, and what to ask of them."""
    columns = [rows.columns[name] for name in check.columns]
    ways, arguments = readings(check, columns)
    values = [column.read(how) for column, how in zip(columns, ways, strict=True)]
    if chosen is not None:
        values = [each.filter(chosen) for each in values]
    if values and values[0].is_empty():
        raise _NoValueError("no row meets the condition")
    if values and ways != ["presence"] and not any(each.count() for each in values):
        raise _NoValueError("every value is missing")
    if re.search(_OF_SPREAD, check.type):
        _require_spread(values[0], check)
    names = [f"{how}_{list(rows.columns).index(name)}" for name, how in zip(check.columns, ways, strict=True)]
    renamed = iter(names)
    for key in COLUMN_KEYS:
        if key in arguments:
            arguments[key] = list(renamed) if key == "column_list" else next(renamed)
    return dict(zip(names, values, strict=True)), (check.type, arguments)


def _require_spread(values: pl.Series, check: DataCheck) -> None:
    """It would be NaN, and Great Expectations finds no value beyond that."""
    if values.is_infinite().any():
        raise UnreadableError(f"{quoted(check.columns)} holds infinite values")
    if values.count() == 1:
        raise _NoValueError("a single value has no spread")


def _asked(config: Config, batch: pl.DataFrame, height: int, questions: dict[int, Question]) -> dict[int, DataResult]:
    results = {}
    for number, answer in zip(questions, answers(batch, height, list(questions.values())), strict=True):
        with _naming(config, number):
            results[number] = _result(config.data_checks[number], answer, questions[number][1])
    return results


def _result(check: DataCheck, answer: Answer, arguments: dict[str, Any]) -> DataResult:
    if answer.error is not None:  # Its words may quote a row.
        message = f"Great Expectations could not judge {check.type}. Check its arguments, and the type of its column."
        raise RowError(message, f"It says: {printable(answer.error, 300)}")
    status = "passed" if answer.success else "failed"
    figures = {key: answer.result[key] for key in _COUNTS if answer.result.get(key) is not None}
    if "element_count" in figures and "unexpected_count" in figures and "distinct" not in check.type:
        missing = figures.get("missing_count", 0)
        if not (judged := figures["element_count"] - missing):
            return DataResult(check, "inconclusive", "every row was left out, so nothing was judged", figures)
        outcome = f"{figures['unexpected_count']:,} of {plural(judged, 'row')} unexpected"
        return DataResult(check, status, outcome + (f", and {missing:,} without a value" if missing else ""), figures)
    observed = answer.result.get("observed_value")
    if re.search(_OF_COUNT, check.type) and isinstance(observed, int | float):
        found = f"{observed:,}" if isinstance(observed, int) else f"{observed:.6g}"
        return DataResult(check, status, f"found {found}", figures | {"observed_value": observed})
    if re.search(f"{_OF_HEADER}|_type", check.type) and isinstance(observed, str | list):
        found = quoted([observed] if isinstance(observed, str) else observed)
        return DataResult(check, status, f"found {found}", figures | {"observed_value": observed})
    return DataResult(check, status, "as expected" if answer.success else _miss(answer, arguments), figures)


def _miss(answer: Answer, arguments: dict[str, Any]) -> str:
    """A least value, a median or the mean of one row is a value from a row, so only its side is told."""
    observed, low, high = answer.result.get("observed_value"), arguments.get("min_value"), arguments.get("max_value")
    if isinstance(observed, int | float):
        if isinstance(low, int | float) and observed <= low:
            return "it is too low"
        if isinstance(high, int | float) and observed >= high:
            return "it is too high"
    return "not as expected"
