"""`recode`: the values of a column that stand for other classes, or for none."""

from collections.abc import Iterable
from dataclasses import dataclass

import polars as pl

from segmentgate.errors import InputError
from segmentgate.phrases import quoted
from segmentgate.plan.classes import class_key, class_keys
from segmentgate.plan.seen import Seen


@dataclass(frozen=True)
class Recoding:
    # By a value's key: its class, and the section and spelling of its entry in the config.
    classes: dict[str, str | None]
    entries: dict[str, tuple[str, str]]
    case_sensitive: bool

    @classmethod
    def of(cls, entries: Iterable[tuple[str, str, str | None]], case_sensitive: bool) -> "Recoding":
        """Values match as classes do. Where two sections list one, the first stands."""
        recoding = cls({}, {}, case_sensitive)
        for section, value, name in entries:
            (key,) = class_keys([value], case_sensitive)
            first_section, first = recoding.entries.setdefault(key, (section, value))
            if recoding.classes.setdefault(key, name) != name and first_section == section:
                raise InputError(
                    f"`recode.{section}` gives {quoted([first])} and {quoted([value])} different classes, and they are "
                    "one value. Keep one, or set `case_sensitive: true` if they differ in letter case."
                )
        return recoding

    def apply(self, text: pl.Expr, otherwise: pl.Expr) -> pl.Expr:
        """Each value is recoded once, so two may change places."""
        key = class_key(text, self.case_sensitive)
        recoded = key.replace_strict(self.classes, default=None, return_dtype=pl.String)
        return pl.when(key.is_in(list(self.classes))).then(recoded).otherwise(otherwise)

    def used(self, texts: pl.Series) -> set[Seen]:
        """The entries that these values use, and a mark that they were looked at."""
        keys = class_keys(texts.drop_nulls(), self.case_sensitive)
        entries = (self.entries[key] for key in keys if key in self.entries)
        return {("recode", None), *((f"recode.{section}", value) for section, value in entries)}


def as_class(written: pl.Expr, recoding: Recoding | None, in_csv: bool) -> pl.Expr:
    """Null for a missing value. A CSV has no types: there `NaN` is a float's NaN."""
    plain = pl.when(written.str.to_lowercase() != "nan").then(written) if in_csv else written
    return recoding.apply(written, plain) if recoding else plain
