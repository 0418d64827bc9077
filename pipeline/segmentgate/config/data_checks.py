"""`data_checks`: expectations on the rows, in place or from a saved suite."""

import json
import math
import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import date
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, model_validator

from segmentgate.config.fields import KeyMistakeError, one_of
from segmentgate.config.row_conditions import Condition, condition_columns, parse_condition
from segmentgate.errors import InputError
from segmentgate.phrases import printable, quoted

MAX_SUITE_BYTES = 10_000_000
COLUMN_KEYS = ("column", "column_A", "column_B", "column_list")
_SEVERITIES = {"critical": "error", "info": "warning"}
# These say how a result is returned, or where the expectation was kept. A saved suite may have them.
_NOT_OURS = ("result_format", "catch_exceptions", "batch_id", "id", "rendered_content")
# YAML's scalars arrive as text. Under these keys they stay so, or take their type from the column.
_AS_TYPED = {
    *(*COLUMN_KEYS, "column_set", "type", "type_", "type_list", "description", "notes", "meta", "row_condition"),
    *("regex", "regex_list", "strftime_format", "value_set", "value_pairs_set", "values"),
    *("enum", "const", "pattern", "required", "title"),
}
_NEVER_EMPTY = ("value_set", "value_pairs_set", "regex", "regex_list", "type_list", "column_list", "json_schema")
_IN_PLACE = "{type: expect_column_values_to_not_be_null, column: score}"


class DataCheck(BaseModel):
    """An expectation. Its other keys are its arguments, as Great Expectations names them."""

    model_config = ConfigDict(frozen=True, extra="allow", use_attribute_docstrings=True, defer_build=True)

    type: str
    """A stock expectation, such as `expect_column_values_to_be_between`."""
    severity: Annotated[Literal["error", "warning"], one_of("error", "warning")] = "error"
    """A `warning` is reported, and does not block."""
    description: str | None = None
    """Shown with its result."""

    @model_validator(mode="before")
    @classmethod
    def _tidy(cls, data: Any) -> Any:
        if not isinstance(data, Mapping):
            return data
        given = dict(data)
        if isinstance(given.get("kwargs"), Mapping):
            arguments = given.pop("kwargs")
            if twice := sorted(given.keys() & arguments.keys()):
                raise KeyMistakeError("this is given under `kwargs` too. Keep one.", twice[0])
            given |= arguments
        tidy = {}
        for key, value in given.items():
            try:
                if value is not None:
                    tidy[key] = _argument(key, value)
            except ValueError as error:
                raise KeyMistakeError(str(error), key) from None
        if "row_condition" in tidy:
            tidy.pop("condition_parser", None)
        return tidy

    @model_validator(mode="after")
    def _check(self) -> Self:
        """Great Expectations passes an expectation that asks nothing."""
        low, high = self.arguments.get("min_value"), self.arguments.get("max_value")
        if isinstance(low, int | float) and isinstance(high, int | float) and low > high:
            raise KeyMistakeError("this is above `max_value`, so nothing could pass. Correct one.", "min_value")
        for key in _NEVER_EMPTY:
            if self.arguments.get(key) in ([], {}, ""):
                raise KeyMistakeError("this is empty, so nothing would be verified. Fill it in.", key)
        return self

    @property
    def arguments(self) -> dict[str, Any]:
        """All but the row condition."""
        return {key: value for key, value in (self.model_extra or {}).items() if key != "row_condition"}

    @property
    def condition(self) -> Condition | None:
        return (self.model_extra or {}).get("row_condition")

    @property
    def columns(self) -> list[str]:
        """Those that it is about."""
        named = (self.arguments[key] for key in COLUMN_KEYS if key in self.arguments)
        return [name for names in named for name in (names if isinstance(names, list) else [names])]

    @property
    def condition_columns(self) -> list[str]:
        return list(condition_columns(self.condition)) if self.condition else []


def _argument(key: str, value: Any) -> Any:
    if key in _NOT_OURS or key == "windows":
        raise ValueError("this has no effect here. Remove it.")
    if key == "severity":
        word = str(getattr(value, "value", value)).strip().lower()
        return _SEVERITIES.get(word, word)
    value = _plain(value, key in _AS_TYPED)
    if key in ("regex", "regex_list"):
        for pattern in value if isinstance(value, list) else [value]:
            try:
                re.compile(str(pattern))
            except re.error as error:
                raise ValueError(f"{quoted([pattern])} is no regular expression ({error}). Correct it.") from None
    return parse_condition(value) if key == "row_condition" else value


def _plain(value: Any, as_typed: bool) -> Any:
    """As JSON would hold it."""
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, Mapping):
        if "$PARAMETER" in value:
            raise ValueError("nothing supplies this suite parameter. Write its value in its place.")
        if any(not str(value.get(key, "#")).startswith("#") for key in ("$ref", "$dynamicRef", "$recursiveRef")):
            raise ValueError("this refers to another document, which is never fetched. Write that schema out.")
        return {str(key): _plain(item, as_typed or key in _AS_TYPED) for key, item in value.items()}
    if isinstance(value, list | tuple | range | set | frozenset):
        items = sorted(value, key=str) if isinstance(value, set | frozenset) else value
        return [_plain(item, as_typed) for item in items]
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, Decimal) or (isinstance(value, str) and not as_typed):
        value = scalar(str(value))
    if isinstance(value, float) and not math.isfinite(value):
        raise ValueError(f"{value} is not a finite number. Give one, or leave it out.")
    if not isinstance(value, str | int | float | None):
        raise ValueError(f"a {type(value).__name__} is no argument. Use text, numbers, dates, lists and mappings.")
    return value


def scalar(text: str) -> bool | int | float | str:
    """The truth value or the number that a text spells, or else the text."""
    if text.lower() in ("true", "false"):
        return text.lower() == "true"
    for number in (int, float):
        with suppress(ValueError):
            return number(text)
    return text


def read_suite(path: Path, place: str) -> list[Any]:
    """Its expectations, as they would be written in place. Great Expectations' loader drops unknown types."""
    name = printable(str(path), 300)
    if not path.is_file():
        raise InputError(
            f"{place}: `data_checks` names {name}, and there is no such file. Its path starts at the config's folder; "
            f"an expectation in place is written like {_IN_PLACE}."
        )
    try:
        if path.stat().st_size > MAX_SUITE_BYTES:
            raise ValueError("it is larger than 10 MB, the limit")
        match json.loads(path.read_bytes()):
            case {"expectations": [_, *_] as saved} as suite if all(isinstance(item, dict) for item in saved):
                return [_in_place(item, suite.get("suite_parameters")) for item in saved]
        raise ValueError("it lists no `expectations`")
    except (OSError, ValueError, RecursionError) as error:
        raise InputError(
            f"{place}: `data_checks` names {name}, which is no suite: {printable(str(error), 200)}. "
            "Name a JSON file from the `expectations` folder of a Great Expectations project."
        ) from None


def _in_place(saved: dict[str, Any], parameters: Any) -> dict[str, Any]:
    if not isinstance(arguments := saved.get("kwargs", {}), dict):
        raise ValueError("an expectation's `kwargs` are no mapping")
    flat = {}
    for key, value in (saved | arguments).items():
        match value:
            case {"$PARAMETER": str(name)} if isinstance(parameters, dict) and name in parameters:
                value = parameters[name]
        if key not in (*_NOT_OURS, "kwargs", "meta", "notes", "expectation_context"):
            flat["type" if key == "expectation_type" else key] = value  # Its name before version 1.
    return flat
