"""One chunk's columns as numbers, days and times, whatever their types and however they are written."""

from collections.abc import Callable
from dataclasses import dataclass, field

import polars as pl

from segmentgate.errors import InputError
from segmentgate.phrases import quoted
from segmentgate.plan.spec import CountSpec
from segmentgate.rows.parsing import iso_moments, parse_days, parse_moments, parse_numbers
from segmentgate.rows.values import day_in, is_text
from segmentgate.sources.paths import offer
from segmentgate.sources.table import Chunk, raw

_MICROSECONDS_A_DAY = 86_400 * 10**6
_ROUND_THOUSANDS = r"^\s*(-?[1-9][0-9]{0,2})\.000\s*$"
# Three zeros may be thousands.
_WHOLE_WITH_COMMA = r"^\s*(-?(?:0|[1-9][0-9]*)),(?:00?|0{4,})\s*$"


@dataclass
class ChunkReader:
    spec: CountSpec
    chunk: Chunk
    # The rows that are still in the running. Only their text need make sense.
    kept: pl.Expr = field(default_factory=lambda: pl.lit(True))

    def __post_init__(self) -> None:
        self.schema = self.chunk.frame.collect_schema()

    def stored(self, name: str) -> tuple[pl.Expr, pl.DataType]:
        """A column of any type. One of an extension type is read as what it is stored in."""
        column, dtype = pl.col(raw(name)), self.schema[raw(name)]
        if isinstance(dtype, pl.BaseExtension):
            if dtype.ext_name() == "pandas.period":
                raise InputError(f"{self.where(name)} holds pandas periods. Write them as text, or as dates.")
            column = column.ext.storage()
            dtype = self.type_of(column)
        return column, dtype

    def type_of(self, column: pl.Expr) -> pl.DataType:
        return self.chunk.frame.select(column).collect_schema().dtypes()[0]

    def distinct(self, column: pl.Expr) -> pl.Series:
        """Among the rows kept so far."""
        return self.chunk.frame.filter(self.kept).select(value=column.unique()).collect().to_series()

    def column(self, name: str, *, lists: bool = False) -> tuple[pl.Expr, pl.DataType]:
        """As `written`. In a CSV with decimal commas, `1,0` is 1 and `2.000` is 2000, unless it may be a list."""
        column, dtype = self.written(name, lists=lists)
        separator, decimal = self.chunk.provenance(name).separator, self.spec.source.csv.decimal
        if lists or dtype != pl.String or not separator or decimal == ".":
            return column, dtype
        if decimal == ",":
            column = column.str.replace(_ROUND_THOUSANDS, "${1}000")
        elif separator != ",":
            self._refuse_round_thousands(name, column)
        has_decimal_commas = decimal == "," or separator == ";"
        return column.str.replace(_WHOLE_WITH_COMMA, "$1") if has_decimal_commas else column, dtype

    def _refuse_round_thousands(self, name: str, column: pl.Expr) -> None:
        """Store `2.000` is not store `2`. A writer of three decimals would give them to every value."""
        suspects = self.chunk.frame.select(column.filter(column.str.contains(_ROUND_THOUSANDS)).head(1)).collect()
        if suspects.is_empty():
            return
        may_group = column.str.contains(r"^\s*-?[0-9]+\s*$").any() & ~column.str.starts_with("0.").any()
        if self.chunk.frame.select(may_group).collect().item():
            raise InputError(
                f"{self.where(name)} holds {quoted(suspects.to_series())}, whose point may be a decimal mark or a "
                'thousands separator. Set `csv.decimal` to "." or ",".'
            )

    def written(self, name: str, *, lists: bool = False) -> tuple[pl.Expr, pl.DataType]:
        """A column of single values or, with `lists`, perhaps of lists of them."""
        column, dtype = self.stored(name)
        if lists and isinstance(dtype, pl.List | pl.Array) and not dtype.inner.is_nested():
            dtype = pl.List(pl.String if dtype.inner == pl.Null else dtype.inner)
            return column.cast(dtype), dtype
        if dtype.is_nested() or dtype.is_object():
            raise InputError(
                f"{self.where(name)} is nested ({dtype.base_type()}), and a single value is needed "
                f"({self.spec.wanted.get(name, 'for the gate')}). "
                + (offer(name, dtype) or "Write the value that you mean as a column of its own.")
            )
        return (column.cast(pl.String), pl.String()) if dtype == pl.Null else (column, dtype)

    def numbers(self, name: str, parse: Callable[..., pl.Series] = parse_numbers) -> tuple[pl.Expr, pl.DataType]:
        """A float stays in its own precision: widened, a Float32 0.7 would fall short of 0.7."""
        column, dtype = self.written(name)
        if is_text(dtype):
            separator = self.chunk.provenance(name).separator
            context = self.spec.source.csv, separator, self.where(name), self._ruled_out(name)
            if parse is parse_numbers and self._has_plain_numbers(name, column):
                column = _as_float(column.cast(pl.String))
            else:
                column = self._parsed(column, lambda texts: parse(texts, *context))
        elif not (dtype.is_numeric() or dtype == pl.Boolean):
            raise InputError(f"{self.where(name)} holds {dtype.base_type()} values. Name a column of numbers.")
        precision = dtype if dtype.is_float() else pl.Float64()
        return column.cast(precision).fill_nan(None), precision

    def days(self, name: str) -> pl.Expr:
        column, dtype = self._times(name)
        if isinstance(dtype, pl.Datetime):
            return day_in(self.spec.scope.timezone, column, dtype)
        if dtype == pl.Date:
            return column
        self._refuse_unless_written(name, dtype)
        context = self.spec.source.csv, self.where(name), self._ruled_out(name)
        return self._parsed(column, lambda texts: parse_days(texts, *context, self.spec.scope.timezone))

    def moments(self, name: str) -> pl.Expr:
        """In microseconds since 1970, as UTC has them."""
        column, dtype = self._times(name)
        if dtype == pl.Date:
            return column.cast(pl.Int64).clip(-(10**8), 10**8) * _MICROSECONDS_A_DAY
        if isinstance(dtype, pl.Datetime):
            return column.dt.epoch("us")
        self._refuse_unless_written(name, dtype)
        context = self.spec.source.csv, self.where(name), self._ruled_out(name)
        return self._parsed(column, lambda texts: parse_moments(texts, *context)).dt.epoch("us")

    def where(self, name: str) -> str:
        column, place, _ = self.chunk.provenance(name)
        return f"column {quoted([column])} of {place}"

    def _times(self, name: str) -> tuple[pl.Expr, pl.DataType]:
        """As `written`, but the usual text is typed at once. Times are nearly all distinct, so a look-up is slow."""
        column, dtype = self.written(name)
        may_be_iso = dtype == pl.String and not self.spec.source.csv.date_format
        moments = iso_moments(self.chunk.frame, column) if may_be_iso else None
        return (column, dtype) if moments is None else (moments, pl.Datetime("us", "UTC"))

    def _refuse_unless_written(self, name: str, dtype: pl.DataType) -> None:
        if not (is_text(dtype) or dtype.is_integer()):
            raise InputError(f"{self.where(name)} holds {dtype.base_type()} values. Name a column of dates or times.")

    def _has_plain_numbers(self, name: str, column: pl.Expr) -> bool:
        """Once the decimal mark is known to be a point, these have nothing more to tell."""
        if self.spec.source.csv.decimal != "." and "," not in self._ruled_out(name):
            return False
        text = column.cast(pl.String)
        return bool(self.chunk.frame.select((_as_float(text).is_not_null() | (text == "")).all()).collect().item())

    def _ruled_out(self, name: str) -> set[str]:
        """Files with another separator come from another writer, which may have other conventions."""
        return self.chunk.ruled_out.setdefault((name, self.chunk.provenance(name).separator), set())

    def _parsed(self, column: pl.Expr, parse: Callable[[pl.Series], pl.Series]) -> pl.Expr:
        """Parse each distinct text of the rows kept so far, so that junk in a filtered row does no harm."""
        text = column.cast(pl.String)
        distinct = self.distinct(text).drop_nulls()
        parsed = parse(distinct)
        # Scores are nearly all distinct, and a cast is far quicker than a look-up, where it gives the same.
        for cast in (_as_float, _as_float_with_comma) if parsed.dtype.is_float() else ():
            if distinct.to_frame().select(cast(pl.first())).to_series().equals(parsed):
                return cast(text)
        return _looked_up(text, distinct, parsed)


def _as_float(text: pl.Expr) -> pl.Expr:
    return text.cast(pl.Float64, strict=False)


def _as_float_with_comma(text: pl.Expr) -> pl.Expr:
    return _as_float(text.str.replace(",", ".", literal=True))


def _looked_up(text: pl.Expr, texts: pl.Series, values: pl.Series) -> pl.Expr:
    """The value beside each text, or null. `replace_strict` would hash all the texts again for every batch."""
    table = pl.DataFrame({"text": texts, "value": values})

    def look_up(batch: pl.Series) -> pl.Series:
        return batch.to_frame("text").join(table, "text", "left", maintain_order="left")["value"]

    return text.map_batches(look_up, values.dtype, is_elementwise=True)
