"""Value types of the config. YAML scalars arrive as the text that was typed, and become numbers only here."""

import math
import re
from collections.abc import Mapping
from datetime import date, datetime
from decimal import Decimal
from numbers import Real
from pathlib import PurePath
from typing import Annotated, Any, TypeVar, get_args

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, WithJsonSchema, model_validator

from segmentgate.phrases import WHOLE_TABLE, number_text, quoted, suggestion

Item = TypeVar("Item")
Segmentation = tuple[str, ...]
URL = re.compile(r"[A-Za-z][A-Za-z0-9+.-]+:/")


class KeyMistakeError(ValueError):
    """A mistake at a key below the model that found it, so that the message can give that key's line."""

    def __init__(self, message: str, *keys: str | int) -> None:
        super().__init__(message)
        self.keys = keys


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", use_attribute_docstrings=True, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, data: Any) -> Any:
        if isinstance(data, Mapping):
            for key in data:
                if key not in cls._keys():
                    raise KeyMistakeError(f"unknown key {quoted([key])}. {cls._advice(str(key))}", key)
        return data

    @classmethod
    def _keys(cls) -> list[str]:
        return [field.alias or name for name, field in cls.model_fields.items()]

    @classmethod
    def _advice(cls, unknown: str) -> str:
        """A key that one of the sections below has is more likely misplaced than misspelled."""
        for name, field in cls.model_fields.items():
            for kind in (field.annotation, *get_args(field.annotation)):
                if isinstance(kind, type) and issubclass(kind, Section) and unknown in kind.model_fields:
                    return f"It belongs under `{name}`."
        return suggestion(unknown, cls._keys())


def loose(name: str) -> str:
    """Column names match whatever their letter case and outer spaces."""
    return name.strip().casefold()


def _plain(value: Any) -> Any:
    """NumPy's scalars, arrays and the data frame libraries' series, as Python's own values and lists."""
    for method in ("tolist", "to_list"):
        if hasattr(value, method):
            return getattr(value, method)()
    return value


def _text(value: Any) -> Any:
    value = _plain(value)
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float):
        return None if math.isnan(value) else number_text(value)
    return str(value) if isinstance(value, int | Decimal | date | PurePath) else value


def _segment_value(value: Any) -> Any:
    text = _text(value)
    return text.strip() or None if isinstance(text, str) else text


def as_number(value: Any) -> float:
    if isinstance(value, bool) or not isinstance(value, str | Real | Decimal):
        raise ValueError("expected a number, such as 0.8 or 80%.")
    text = str(value).strip()
    try:
        # Shifting the exponent keeps 57% exactly equal to 0.57.
        number = float(text[:-1].strip() + "e-2" if text.endswith("%") else text)
    except ValueError:
        number = math.nan
    if not math.isfinite(number):
        raise ValueError(f"{quoted([text])} is not a finite number. Write it like 0.8 or 80%, with a decimal point.")
    return number


def within(number: float, start: float, end: float, what: str) -> float:
    if start <= number <= end:
        return number
    text = number_text(number)
    span = f"{start:g} to {end:g}" if math.isfinite(end) else f"{start:g} or more"
    is_percentage = abs(number) >= 2 and start <= number / 100 <= end
    remedy = f"Write {number / 100:g} or {text}%." if is_percentage else "Choose a number inside it."
    raise ValueError(f"{text} is outside the range of {what}, {span}. {remedy}")


def between(start: float, end: float, what: str) -> AfterValidator:
    return AfterValidator(lambda number: within(number, start, end, what))


def _date(value: Any) -> date:
    try:
        return value.date() if isinstance(value, datetime) else date.fromisoformat(str(value))
    except ValueError:
        raise ValueError(f"{quoted([value])} is not a date. Write it like 2027-03-31.") from None


def _location(value: Any) -> Any:
    text = _text(value)
    if isinstance(text, str) and "\0" in text:
        raise ValueError("a path cannot hold a null character. Put text with backslashes in single quotes.")
    if isinstance(text, str) and URL.match(text) and re.search(r"//[^/@]*:[^@]*@|\?.*=", text):
        raise ValueError("a URL must hold no password, token or query. Put credentials in the environment.")
    return text


def _listed(value: Any) -> Any:
    value = _plain(value)
    if isinstance(value, set | frozenset):
        return sorted(value, key=str)  # So that the config's hash is the same in every process.
    return value if isinstance(value, list | tuple | range) else [value]


def _segmentation(value: Any) -> Any:
    columns = [] if _plain(value) == WHOLE_TABLE else [_text(column) for column in _listed(value)]
    if len(set(map(str, columns))) < len(columns):
        raise ValueError(f"{quoted(columns)} names a column twice. Cross different columns.")
    return columns


def one_of(*choices: str) -> BeforeValidator:
    def check(value: Any) -> Any:
        if isinstance(value, str) and value.strip().lower() in choices:
            return value.strip().lower()
        if not isinstance(value, str):
            raise ValueError(f"expected one of {quoted(choices, most=25)}.")
        raise ValueError(f"{quoted([value])} is unknown. {suggestion(value, choices)}")

    return BeforeValidator(check)


def _schema(*types: str, **more: Any) -> WithJsonSchema:
    return WithJsonSchema({"type": list(types), **more})


Text = Annotated[str, Field(min_length=1), BeforeValidator(_text), _schema("string", "number", "boolean")]
SegmentValue = Annotated[str | None, BeforeValidator(_segment_value), _schema("string", "number", "boolean", "null")]
Segment = Annotated[dict[Text, SegmentValue], Field(min_length=1)]
Number = Annotated[float, BeforeValidator(as_number), _schema("number", "string", pattern=r"^[-+.\deE]+ ?%?$")]
Proportion = Annotated[Number, between(0, 1, "a share of the rows")]
Date = Annotated[date, BeforeValidator(_date)]
Location = Annotated[str, Field(min_length=1), BeforeValidator(_location)]
Columns = Annotated[
    tuple[Annotated[str, Field(min_length=1)], ...],
    BeforeValidator(_segmentation),
    _schema("string", "array", items={"type": "string"}),
]


class _OneOrMany:
    """Tells editors that a single item may stand for a list of one."""

    def __get_pydantic_json_schema__(self, schema: Any, handler: Any) -> dict[str, Any]:
        many = handler(schema)
        return {"anyOf": [many["items"], many]}


Many = Annotated[tuple[Item, ...], BeforeValidator(_listed), _OneOrMany()]
Some = Annotated[tuple[Item, ...], Field(min_length=1), BeforeValidator(_listed), _OneOrMany()]
