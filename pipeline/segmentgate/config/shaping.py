"""The parts of the config that say how to read rows, and which to keep."""

import codecs
import re
from dataclasses import dataclass
from datetime import date, timedelta
from itertools import pairwise
from typing import Annotated, Literal, Self

from pydantic import Field, field_validator, model_validator

from segmentgate.config.fields import KeyMistakeError, Number, Section, Some, Text, one_of
from segmentgate.phrases import number_text, quoted


class ColumnNames(Section):
    label: Text = "label"
    """The true class."""
    prediction: Text | None = None
    """The predicted class; `prediction` unless `score_threshold` is set."""
    score: Text | None = None
    """A number on any scale; higher means more likely `positive`."""
    weight: Text | None = None
    """How much each row counts."""
    id: Some[Text] | None = None
    """What tells one row from another: a column, or a list of them."""


class Derived(Section):
    column: Text
    """The column to derive from."""
    bins: Some[Number] | None = None
    """Rising edges; each belongs to the bin above it."""
    every: Annotated[Literal["day", "week", "month", "year"], one_of("day", "week", "month", "year")] | None = None
    """A calendar period, in UTC."""

    @property
    def bin_names(self) -> list[str]:
        edges = [number_text(edge) for edge in self.bins or ()]
        return edges and [f"<{edges[0]}", *(f"[{start}, {end})" for start, end in pairwise(edges)), f">={edges[-1]}"]

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (self.bins is None) == (self.every is None):
            raise ValueError("a derived column needs either `bins` or `every`.")
        if any(start >= end for start, end in pairwise(self.bins or ())):
            raise KeyMistakeError("the edges must rise. Sort them, and remove repeats.", "bins")
        return self


class Window(Section):
    column: Text
    """A date or time, read in UTC."""
    days: int = Field(ge=1, le=36_600)
    """How many days to keep."""
    lag_days: int = Field(0, ge=0, le=36_600)
    """How many days before `--as-of` the last of them is."""
    skip_undated: bool = False
    """Count rows without a date as filtered. Otherwise they are an error."""

    def span(self, as_of: date) -> tuple[date, date]:
        last = as_of - timedelta(self.lag_days)
        return last - timedelta(self.days - 1), last


class Csv(Section):
    encoding: Text = "utf-8"
    """A Python codec name, such as `cp1252` or `utf-16`."""
    separator: str | None = None
    """One character; by default the comma, semicolon, tab or bar that the header uses."""
    decimal: Annotated[Literal[".", ","], one_of(".", ",")] | None = None
    """The decimal mark, where numbers written as text could be read two ways."""
    date_format: Text | None = None
    """A pattern such as `%d/%m/%Y`, where dates written as text could be read two ways."""

    @field_validator("encoding")
    @classmethod
    def _known_codec(cls, encoding: str) -> str:
        try:
            "a".encode(encoding)
        except (LookupError, ValueError):
            raise ValueError(f"{quoted([encoding])} is unknown. Try utf-8, cp1252 or utf-16.") from None
        return codecs.lookup(encoding).name

    @field_validator("date_format")
    @classmethod
    def _whole_date(cls, pattern: str | None) -> str | None:
        if pattern is not None and not re.search("%-?[YyGFDs+]", pattern):
            raise ValueError(f'{quoted([pattern])} has no year. Write a pattern such as "%d/%m/%Y".')
        if pattern is not None and "%Z" in pattern:
            raise ValueError("%Z would ignore the time zone. Write times with an offset such as +01:00, and use %z.")
        return pattern

    @field_validator("separator")
    @classmethod
    def _one_character(cls, separator: str | None) -> str | None:
        separator = "\t" if separator in ("tab", "\\t") else separator
        if separator is not None and (len(separator.encode()) != 1 or separator in '"\r\n\0'):
            raise ValueError(f'{quoted([separator])} is no separator. Give one character, such as ";", or tab.')
        return separator


@dataclass(frozen=True)
class Source:
    """Where a table lies, and how to read it."""

    input: tuple[str, ...]
    csv: Csv
    verify_checksums: bool = False
    # The run's own results, which are never part of its input.
    own_folders: tuple[str, ...] = ()
