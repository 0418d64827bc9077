"""The parts of the config that say how to read rows, and which to keep."""

import codecs
import re
import unicodedata
from dataclasses import dataclass
from datetime import date, timedelta
from itertools import pairwise
from typing import Annotated, Literal, Self

from pydantic import Field, field_validator, model_validator

from segmentgate.config.class_scores import Scores
from segmentgate.config.fields import KeyMistakeError, Number, Section, SegmentValue, Some, Text, one_of
from segmentgate.phrases import number_text, quoted, quoted_values

Groups = dict[str, tuple[str | None, ...]]


class ColumnNames(Section):
    label: Text = "label"
    """The true class."""
    prediction: Text | None = None
    """The predicted class; `prediction` unless `score_threshold` is set."""
    score: Text | None = None
    """A number on any scale; higher means more likely `positive`."""
    scores: Scores | None = None
    """A score for each class: a pattern such as `p_*`, a mapping of classes to columns, or one column of lists."""
    weight: Text | None = None
    """How much each row counts."""
    id: Some[Text] | None = None
    """What tells one row from another: a column, or a list of them."""
    cluster: Text | None = None
    """Rows that share a value, such as a patient's, are not independent, and every interval allows for that."""
    count: Text | None = None
    """How many rows each row stands for."""


def _group_name(name: str) -> str:
    """Spelled as a segment's value is."""
    if not name.strip():
        raise ValueError("a blank is no name for a group. Give it one.")
    return unicodedata.normalize("NFC", name.strip())


def in_two_groups(value: str | None, *names: str) -> str:
    return f"{quoted_values([value])} is in two groups, {quoted(names)}. Keep it in one."


class Derived(Section):
    column: Text
    """The column to derive from."""
    bins: Some[Number] | None = None
    """Rising edges; each belongs to the bin above it."""
    every: Annotated[Literal["day", "week", "month", "year"], one_of("day", "week", "month", "year")] | None = None
    """A calendar period, in `timezone`."""
    groups: Annotated[dict[Text, Some[SegmentValue]], Field(min_length=1)] | None = None
    """Each group's name, with the values that belong to it."""
    other: Text | None = None
    """The group of the values that `groups` does not list; by default they are null."""

    @property
    def members(self) -> dict[str | None, str]:
        """Each listed value's group."""
        return {value: name for name, values in (self.groups or {}).items() for value in values}

    @property
    def value_names(self) -> list[str]:
        """The bins or the groups, in order."""
        if self.groups:
            return list(dict.fromkeys(filter(None, [*self.groups, self.other])))
        edges = [number_text(edge) for edge in self.bins or ()]
        return edges and [f"<{edges[0]}", *(f"[{start}, {end})" for start, end in pairwise(edges)), f">={edges[-1]}"]

    @field_validator("other")
    @classmethod
    def _tidy_other(cls, name: str | None) -> str | None:
        return name and _group_name(name)

    @field_validator("groups")
    @classmethod
    def _tidy_groups(cls, groups: Groups | None) -> Groups | None:
        """Sorted, so that two configs that mean the same are the same."""
        if groups is None:
            return None
        owners: dict[str | None, str] = {}
        for name, values in groups.items():
            for value in values:
                owner = owners.setdefault(value and unicodedata.normalize("NFC", value), _group_name(name))
                if owner != _group_name(name):
                    raise KeyMistakeError(in_two_groups(value, owner, name), name)
        tidy: dict[str, list[str | None]] = {name: [] for name in owners.values()}
        for value in sorted(owners, key=lambda value: value or ""):
            tidy[owners[value]].append(value)
        return {name: tuple(values) for name, values in tidy.items()}

    @model_validator(mode="after")
    def _check(self) -> Self:
        if sum(rule is not None for rule in (self.bins, self.every, self.groups)) != 1:
            raise ValueError("a derived column needs either `bins` or `every` or `groups`.")
        if self.other and not self.groups:
            raise KeyMistakeError("this names the rest of `groups`. Add those, or remove it.", "other")
        if any(start >= end for start, end in pairwise(self.bins or ())):
            raise KeyMistakeError("the edges must rise. Sort them, and remove repeats.", "bins")
        return self


class Window(Section):
    column: Text
    """A date, or a time whose day `timezone` decides."""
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
    escape: str | None = None
    """The character that escapes a quote, such as Spark's backslash; by default a quote is doubled."""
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

    @field_validator("escape")
    @classmethod
    def _one_mark(cls, escape: str | None) -> str | None:
        if escape is not None and (len(escape) != 1 or escape.isspace() or escape.isalnum() or escape in ",;|\0"):
            raise ValueError(f"{quoted([escape])} cannot escape a quote. Give one character, such as '\\'.")
        return escape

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
    # The columns in which a blank is a value: the empty set.
    blank_columns: tuple[str, ...] = ()
