"""A config in the making, and the question that stops it."""

import shlex
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import polars as pl

from segmentgate.config.fields import loose
from segmentgate.config.load import Settings
from segmentgate.config.model import Config
from segmentgate.config.writing import as_yaml
from segmentgate.errors import InputError
from segmentgate.phrases import quoted
from segmentgate.plan.classes import class_key, class_keys
from segmentgate.rows.sample import Column

# What may be so, and the flags that say it.
Reading = tuple[str, Sequence[str]]
# Values, each with the class that it stands for. None is a missing value.
Entries = dict[str, str | None]
# A draft asks about the same few classes hundreds of times.
_keys = lru_cache(maxsize=32)(class_keys)


class QuestionError(InputError):
    """The table can be read in more than one way."""

    def __init__(self, doubt: str, *readings: Reading) -> None:
        super().__init__(" ".join([doubt, *(f"If {case}, add `{shlex.join(flags)}`." for case, flags in readings)]))


def which_column(doubt: str, flag: str, columns: Sequence[Column]) -> QuestionError:
    return QuestionError(doubt, *((f"it is {named(column)}", [flag, column.name]) for column in columns[:8]))


def recode_flag(section: str, entries: Entries) -> list[str]:
    return ["--recode", f"{section}: {as_yaml(entries)}"]


def named(column: Column) -> str:
    return quoted([column.name])


@dataclass
class ConfigDraft:
    """What the flags have settled is in `values` from the start, and no guess replaces it."""

    values: dict[str, Any]
    table: dict[str, Column]
    # Columns of lists that were not sampled.
    unseen: list[str] = field(default_factory=list)
    guesses: list[str] = field(default_factory=list)
    # What changes no number, and is shown last.
    asides: list[str] = field(default_factory=list)
    # What is wrong with the model, which no floor excuses.
    alarms: list[str] = field(default_factory=list)
    # The tool whose header the table has.
    tool: str | None = None
    # Columns that are the model's output, though the config does not use them.
    outputs: set[str] = field(default_factory=set)
    # Where a score for each class predicts: the key of each sampled row's highest.
    highest: pl.Series | None = None
    # A column whose rows may belong together, which the draft offers as `columns.cluster`.
    cluster: str | None = None
    # For each check, the value that its floor was set under.
    today: list[str] = field(default_factory=list)

    @property
    def roles(self) -> dict[str, Any]:
        roles: dict[str, Any] = self.values.setdefault("columns", {})
        return roles

    @property
    def labelled(self) -> bool:
        return self.values.get("labels") != "none"

    def config(self, **changes: Any) -> Config:
        return Settings.from_mapping(self.values | changes).validated()

    def find(self, name: object) -> Column | None:
        if not isinstance(name, str):
            return None
        return self.table.get(name) or next((c for c in self.table.values() if loose(c.name) == loose(name)), None)

    def column(self, role: str) -> Column | None:
        return self.find(self.roles.get(role))

    def free(self) -> list[Column]:
        taken = self.outputs | {column.name for role in self.roles if (column := self.column(role))}
        return [column for column in self.table.values() if column.name not in taken]

    def add_check(self, check: dict[str, Any], today: str) -> None:
        self.values.setdefault("checks", []).append(check)
        self.today.append(today)

    def accept_classes(self, names: Iterable[str]) -> None:
        """Only for odd classes that the user has vouched for with a flag. Any other will still be doubted."""
        for name in sorted(set(names)):
            self.values.setdefault("accept", []).append({"doubt": "suspect_classes", "class": name})

    def keys(self, texts: Sequence[str]) -> list[str]:
        return list(_keys(tuple(texts), bool(self.values.get("case_sensitive"))))

    def key(self, text: str) -> str:
        return self.keys([text])[0]

    def recoding(self, role: str) -> Entries:
        """By the key of each value."""
        sections = self.values.get("recode", {})
        entries = sections.get("both", {}) | sections.get(role, {})
        return dict(zip(self.keys(list(entries)), entries.values(), strict=True))

    def recode(self, role: str, entries: Entries) -> None:
        self.values.setdefault("recode", {}).setdefault(role, {}).update(entries)

    def recoded(self, role: str, text: pl.Expr) -> pl.Expr:
        entries = self.recoding(role)
        return self.keyed(text).replace_strict(entries, default=text, return_dtype=pl.String) if entries else text

    def keyed(self, text: pl.Expr) -> pl.Expr:
        return class_key(text, bool(self.values.get("case_sensitive")))

    def classes(self, role: str) -> pl.Series | None:
        """The key of each sampled row's class, as the config so far reads it."""
        if (column := self.column(role)) is None:
            return None
        return column.texts.to_frame("text").select(self.keyed(self.recoded(role, pl.col("text")))).to_series()
