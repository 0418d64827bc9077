"""Value types of the config. YAML scalars arrive as the text that was typed, and become numbers only here."""

import math
import re
from collections.abc import Mapping
from datetime import date
from pathlib import PurePath
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, WithJsonSchema, model_validator

from segmentgate.phrases import WHOLE_TABLE, quoted, suggestion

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
                if key not in cls.model_fields:
                    raise KeyMistakeError(f"unknown key {quoted([key])}. {suggestion(str(key), cls.model_fields)}", key)
        return data


def number_text(number: float) -> str:
    return str(int(number)) if float(number).is_integer() and abs(number) < 1e15 else repr(float(number))


def _text(value: Any) -> Any:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float):
        return None if math.isnan(value) else number_text(value)
    return str(value) if isinstance(value, int | date | PurePath) else value


def _segment_value(value: Any) -> Any:
    text = _text(value)
    return text.strip() or None if isinstance(text, str) else text


def _number(value: Any) -> Any:
    if isinstance(value, bool) or not isinstance(value, str | int | float):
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


def _date(value: Any) -> Any:
    try:
        return date.fromisoformat(value) if isinstance(value, str) else value
    except ValueError:
        raise ValueError(f"{quoted([value])} is not a date. Write it like 2027-03-31.") from None


def _location(value: Any) -> Any:
    text = _text(value)
    if isinstance(text, str) and URL.match(text) and re.search(r"//[^/@]*:[^@]*@|\?.*=", text):
        raise ValueError("a URL must hold no password, token or query. Put credentials in the environment.")
    return text


def _listed(value: Any) -> Any:
    return value if isinstance(value, list | tuple | set | frozenset) else [value]


def _segmentation(value: Any) -> Any:
    columns = [] if value == WHOLE_TABLE else [_text(column) for column in _listed(value)]
    if len(set(map(str, columns))) < len(columns):
        raise ValueError(f"{quoted(columns)} names a column twice. Cross different columns.")
    return columns


def one_of(*choices: str) -> BeforeValidator:
    def check(value: Any) -> Any:
        if isinstance(value, str) and value.strip().lower() in choices:
            return value.strip().lower()
        raise ValueError(f"{quoted([value])} is unknown. {suggestion(str(value), choices)}")

    return BeforeValidator(check)


def _schema(*types: str, **more: Any) -> WithJsonSchema:
    return WithJsonSchema({"type": list(types), **more})


Text = Annotated[str, Field(min_length=1), BeforeValidator(_text), _schema("string", "number", "boolean")]
SegmentValue = Annotated[str | None, BeforeValidator(_segment_value), _schema("string", "number", "boolean", "null")]
Segment = Annotated[dict[Text, SegmentValue], Field(min_length=1)]
Number = Annotated[float, BeforeValidator(_number), _schema("number", "string", pattern=r"^[-+.\deE]+ ?%?$")]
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
