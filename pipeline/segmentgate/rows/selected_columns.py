"""A column of the kept rows, and the ways to read it. Files may differ in its type, and a CSV gives it none."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Literal

import polars as pl

from segmentgate.config.shaping import Csv
from segmentgate.errors import InputError, RowError
from segmentgate.phrases import quoted
from segmentgate.plan.classes import whole_as_digits
from segmentgate.rows.parsing import AmbiguousError, parse_moments, parse_numbers
from segmentgate.rows.values import each_distinct, is_text, texts_of

Reading = Literal["presence", "numbers", "moments", "text", "spelled", "plain", "stored"]


class UnreadableError(Exception):
    """A column does not hold what a check compares. The message has no value from a row."""


@dataclass
class SelectedColumn:
    name: str
    csv: Csv
    # Runs of rows that share a type and a separator.
    runs: list[tuple[pl.Series, str | None]] = field(default_factory=list)
    _read: dict[Reading, pl.Series] = field(default_factory=dict)

    def add(self, values: pl.Series, separator: str | None) -> None:
        values = values.cast(pl.String) if is_text(values.dtype) else values
        if self.runs and (self.runs[-1][0].dtype, self.runs[-1][1]) == (values.dtype, separator):
            self.runs[-1][0].append(values)
        else:
            self.runs.append((values, separator))

    @property
    def types(self) -> list[pl.DataType]:
        """A file without a value says nothing about them."""
        return [values.dtype for values, _ in self.runs if values.null_count() < len(values)]

    @property
    def untyped(self) -> bool:
        return any(separator for _, separator in self.runs)

    def can_read(self, how: Reading) -> bool:
        with suppress(UnreadableError):
            self.read(how)
            return True
        return False

    def read(self, how: Reading) -> pl.Series:
        """NaN is null, as it is to Great Expectations. Moments are microseconds since 1970, in UTC."""
        if how not in self._read:
            if how not in ("presence", "stored") and any(dtype.is_nested() for dtype in self.types):
                raise InputError(
                    f"column {quoted([self.name])} is nested, and this expectation needs single values. "
                    "Name a path into it."
                )
            readers: dict[Reading, Callable[[pl.Series, str | None], pl.Series]] = {
                "presence": self._presence,
                "numbers": self._numbers,
                "moments": self._moments,
                "text": _text,
                "spelled": _spelled,
                "plain": lambda values, _: _without_nan(values),
                "stored": self._stored,
            }
            parts = [readers[how](*run).to_frame("values") for run in self.runs]
            try:
                self._read[how] = pl.concat(parts, how="vertical_relaxed", rechunk=False).to_series()
            except pl.exceptions.PolarsError:
                raise UnreadableError(f"the files differ in the type of {quoted([self.name])}") from None
        return self._read[how]

    def _presence(self, values: pl.Series, separator: str | None) -> pl.Series:
        """0 for a value, which is all that a check on nulls needs, and far cheaper than text."""
        if separator:
            with suppress(RowError):  # A number in doubt is still present.
                values = self._stored(values, separator)
        present = _without_nan(values).is_not_null().to_frame()
        return present.select(pl.when(pl.first()).then(pl.lit(0, pl.Float32))).to_series()

    def _stored(self, values: pl.Series, separator: str | None) -> pl.Series:
        """A CSV's column is one of numbers if it can be. Only then is `NA` a missing value."""
        if separator:
            with suppress(UnreadableError):
                return self._numbers(values, separator)
        return _without_nan(values)

    def _numbers(self, values: pl.Series, separator: str | None) -> pl.Series:
        if values.dtype == pl.String:
            whole = values.cast(pl.Int64, strict=False)
            if whole.null_count() == values.null_count():
                return whole
            return self._parsed(lambda: parse_numbers(values, self.csv, separator, "it"), "a number").fill_nan(None)
        if values.dtype.is_float() or values.dtype.is_decimal():
            return _without_nan(values.cast(pl.Float64))
        if not (values.dtype.is_integer() or values.dtype == pl.Boolean):
            raise UnreadableError(f"{quoted([self.name])} holds {values.dtype.base_type()} values, and not numbers")
        whole = values.cast(pl.Int64, strict=False)
        return whole if whole.null_count() == values.null_count() else values.cast(pl.Float64)

    def _moments(self, values: pl.Series, separator: str | None) -> pl.Series:
        if values.dtype not in (pl.Date, pl.Datetime):
            texts = values.cast(pl.String)
            distinct = texts.unique().drop_nulls()
            moments = self._parsed(lambda: parse_moments(distinct, self.csv, "it"), "a date").dt.epoch("us")
            return texts.replace_strict(distinct, moments, default=None, return_dtype=pl.Int64)
        return values.dt.epoch("us")

    def _parsed(self, parse: Callable[[], pl.Series], what: str) -> pl.Series:
        try:
            return parse()
        except AmbiguousError as error:
            message = f"column {quoted([self.name])} can be read two ways. Set `csv.decimal` or `csv.date_format`."
            raise RowError(message, f"For one, {error}") from None
        except InputError:
            raise UnreadableError(f"{quoted([self.name])} holds text that is not {what}") from None


def _without_nan(values: pl.Series) -> pl.Series:
    return values.fill_nan(None) if values.dtype.is_float() and values.is_nan().any() else values


def _text(values: pl.Series, separator: str | None) -> pl.Series:
    return values if values.dtype == pl.String else texts_of(values)


def _spelled(values: pl.Series, separator: str | None) -> pl.Series:
    """Text in which `True` is `true` and `1.0` is `1`."""
    texts = _text(values, separator).str.to_lowercase().str.replace(r"^(-?\d+),0+$", "$1")
    return each_distinct(texts, whole_as_digits)
