"""The rules for a single row, as Polars expressions: what it predicts, where it belongs, whether it is kept."""

from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import date

import polars as pl

from segmentgate.config.fields import Segmentation
from segmentgate.config.model import Config
from segmentgate.counting.counts import CLASS_COLUMNS, NOT_POSITIVE, key
from segmentgate.counting.parsing import parse_days, parse_numbers
from segmentgate.counting.values import as_stored, as_text, day_as_text, day_in_utc, is_text, period_start
from segmentgate.errors import InputError
from segmentgate.phrases import plural, quoted
from segmentgate.sources.table import Chunk, raw

_PERIODS = {"day": ("1d", "%Y-%m-%d"), "week": ("1w", "%G-W%V"), "month": ("1mo", "%Y-%m"), "year": ("1y", "%Y")}


@dataclass(frozen=True)
class Request:
    """What to count. With `thresholds`, a score's rank among them is counted in place of a prediction."""

    config: Config
    as_of: date
    scored: tuple[Segmentation, ...] = ()
    thresholds: tuple[float, ...] = ()
    # Also list the scores of unlabeled rows, with `positive` null.
    scores_unlabeled: bool = False
    # For each column of text and each separator, the decimal marks and date orders that its values have excluded.
    ruled_out: dict[tuple[str, str | None], set[str]] = field(default_factory=dict, compare=False)

    @property
    def segment_columns(self) -> list[str]:
        return list(dict.fromkeys(column for columns in self.config.segmentations for column in columns))

    @property
    def parts(self) -> dict[str, str]:
        """The column that plays each part."""
        config, baseline = self.config, self.config.baseline
        named = {
            "label": config.columns.label,
            "prediction": None if self.thresholds else config.prediction_column,
            "score": config.columns.score,
            "baseline": baseline and (baseline.column or baseline.score),
            "weight": config.columns.weight,
        }
        return {part: column for part, column in named.items() if isinstance(column, str)}

    @property
    def wanted(self) -> dict[str, str]:
        config = self.config
        places = {
            part: config.place("baseline") if part == "baseline" else config.place("columns", part)
            for part in self.parts
        }
        wanted = [
            (column, f"`columns.{part}` names the {part} column" if places[part] == "the config" else places[part])
            for part, column in self.parts.items()
        ]
        grouped = [(column, keys) for columns, keys in config.segmentation_keys().items() for column in columns]
        for column, keys in [*grouped, *((column, ("filter", column)) for column in config.filter)]:
            keys = ("derive", column) if column in config.derive else keys
            wanted.append((self.source(column), config.place(*keys)))
        if config.window:
            wanted.append((config.window.column, config.place("window")))
        return {name: next(place for other, place in wanted if other == name) for name, _ in wanted}

    def source(self, column: str) -> str:
        return self.config.derive[column].column if column in self.config.derive else column

    def prune(self, partitions: pl.DataFrame) -> pl.Series:
        """Which of these partitions can hold kept rows, going by the columns given."""
        rules = Rules(self, Chunk(partitions.lazy(), {"a partition folder": partitions.height}))
        return partitions.with_columns(rules.selection(partial=True)[0].alias("kept"))["kept"]


@dataclass
class Rules:
    """A request's rules for one chunk, whose column types may be its own."""

    request: Request
    chunk: Chunk
    kept: pl.Expr = field(default_factory=lambda: pl.lit(True))
    # For each key, how to spell its grouped values. That happens in the small table, not on every row.
    spellings: dict[str, Callable[[pl.Expr], pl.Expr]] = field(default_factory=dict)
    typed_columns: set[str] = field(default_factory=set)

    def __post_init__(self) -> None:
        self.config = self.request.config
        self.schema = self.chunk.frame.collect_schema()

    def selection(self, partial: bool = False) -> tuple[pl.Expr, dict[str | None, pl.Expr]]:
        """Whether a row is kept, and its value in each filter column and, under None, its day.

        A `partial` view lacks columns of the filter, so what becomes of a row without a date is left open.
        """
        values: dict[str | None, pl.Expr] = {}
        for column, allowed in self.config.filter.items():
            if raw(self.request.source(column)) in self.schema:
                grouped = self._segment(column)
                values[column] = self.spellings[key(column)](grouped)
                texts = pl.Series(
                    [as_stored(text, column not in self.typed_columns) for text in allowed], dtype=pl.String
                )
                self.kept &= values[column].is_in(texts.implode(), nulls_equal=True)
        if (window := self.config.window) and raw(window.column) in self.schema:
            values[None] = self._days(window.column)
            if not (window.skip_undated or partial):
                self._refuse_undated(window.column, values[None])
            inside = values[None].is_between(*window.span(self.request.as_of))
            self.kept &= inside.fill_null(partial and not window.skip_undated)
        return self.kept, values

    def _refuse_undated(self, name: str, day: pl.Expr) -> None:
        """Such rows may belong to the window, and may be the ones that the model gets wrong."""
        # Asked of a typed column itself, the question is answered from the file's statistics.
        column, dtype = self._column(name)
        undated = column.is_null() if dtype.is_temporal() else day.is_null()
        if rows := self.chunk.frame.filter(undated, self.kept).select(pl.len()).collect().item():
            raise InputError(
                f"{self._where(name)} has no date in at least {plural(rows, 'row')}, so `window` cannot place them. "
                "Give them dates, or set `window.skip_undated: true` to count them as filtered."
            )

    def columns(self) -> dict[str, pl.Expr]:
        """The keys to group by, and the numbers that ride along."""
        parts, config = self.request.parts, self.config
        columns = {key(column): self._segment(column) for column in self.request.segment_columns}
        thresholded = {
            "prediction": None if self.request.thresholds else config.score_threshold,
            "baseline": config.baseline.score_threshold if config.baseline else None,
        }
        for part in CLASS_COLUMNS:
            if (threshold := thresholded.get(part)) is not None:
                name = "score" if part == "prediction" else "baseline_score"
                columns[name], precision = self._numbers(parts["score" if part == "prediction" else part])
                columns[part] = columns[name] >= pl.lit(threshold, pl.Float64).cast(precision)
                self.spellings[part] = lambda met: met.replace_strict({True: config.positive, False: NOT_POSITIVE})
            elif part in parts:
                columns[part] = self._plain(parts[part], part)
        if "score" in parts and "score" not in columns:
            columns["score"], precision = self._numbers(parts["score"])
            columns["scored"] = columns["score"].is_not_null()
            if self.request.thresholds:
                columns["rank"] = _rank(columns["score"], pl.Series(self.request.thresholds).cast(precision))
        if "weight" in parts:
            weight = self._numbers(parts["weight"])[0].cast(pl.Float64)
            columns["weighed"] = (weight.is_finite() & (weight >= 0)).fill_null(False)
            columns["weight"] = pl.when(columns["weighed"]).then(weight).otherwise(0.0)
        return columns

    def _where(self, name: str) -> str:
        return f"column {quoted([name])} of {self.chunk.place}"

    def _column(self, name: str) -> tuple[pl.Expr, pl.DataType]:
        column, dtype = pl.col(raw(name)), self.schema[raw(name)]
        if isinstance(dtype, pl.BaseExtension):
            if dtype.ext_name() == "pandas.period":
                raise InputError(f"{self._where(name)} holds pandas periods. Write them as text, or as dates.")
            column = column.ext.storage()
            dtype = self.chunk.frame.select(column).collect_schema().dtypes()[0]
        if dtype.is_nested() or dtype.is_object():
            raise InputError(
                f"{self._where(name)} is nested ({dtype.base_type()}), and a single value is needed "
                f"({self.request.wanted[name]}). Write the field or element that you mean as a column of its own."
            )
        return (column.cast(pl.String), pl.String()) if dtype == pl.Null else (column, dtype)

    def _plain(self, name: str, spelled_as: str) -> pl.Expr:
        column, dtype = self._column(name)
        if spelled_as in CLASS_COLUMNS and self.chunk.separator:
            self.spellings[spelled_as] = lambda grouped: _csv_class(as_text(grouped, dtype))
        else:
            self.spellings[spelled_as] = lambda grouped: as_text(grouped, dtype)
        return column

    def _segment(self, name: str) -> pl.Expr:
        derived = self.config.derive.get(name)
        if derived is None:
            if not is_text(self._column(name)[1]):
                self.typed_columns.add(name)
            return self._plain(name, key(name))
        if derived.bins:
            number, precision = self._numbers(derived.column)
            names = dict(enumerate(derived.bin_names))
            self.spellings[key(name)] = lambda grouped: grouped.replace_strict(names, return_dtype=pl.String)
            return _rank(number, pl.Series(derived.bins).cast(precision))
        length, pattern = _PERIODS[str(derived.every)]
        self.spellings[key(name)] = lambda grouped: day_as_text(grouped, pattern)
        return period_start(self._days(derived.column), length)

    def _numbers(self, name: str) -> tuple[pl.Expr, pl.DataType]:
        """A float stays in its own precision: widened, a Float32 0.7 would fall short of 0.7."""
        column, dtype = self._column(name)
        if is_text(dtype):
            context = self.config.csv, self.chunk.separator, self._where(name), self._ruled_out(name)
            column = self._parsed(column, lambda texts: parse_numbers(texts, *context))
        elif not (dtype.is_numeric() or dtype == pl.Boolean):
            raise InputError(f"{self._where(name)} holds {dtype.base_type()} values. Name a column of numbers.")
        precision = dtype if dtype.is_float() else pl.Float64()
        return column.cast(precision).fill_nan(None), precision

    def _days(self, name: str) -> pl.Expr:
        column, dtype = self._column(name)
        if isinstance(dtype, pl.Datetime):
            return day_in_utc(column, dtype)
        if dtype == pl.Date:
            return column
        if not (is_text(dtype) or dtype.is_integer()):
            raise InputError(f"{self._where(name)} holds {dtype.base_type()} values. Name a column of dates or times.")
        context = self.config.csv, self._where(name), self._ruled_out(name)
        return self._parsed(column, lambda texts: parse_days(texts, *context))

    def _ruled_out(self, name: str) -> set[str]:
        """Files with another separator come from another writer, which may have other conventions."""
        return self.request.ruled_out.setdefault((name, self.chunk.separator), set())

    def _parsed(self, column: pl.Expr, parse: Callable[[pl.Series], pl.Series]) -> pl.Expr:
        """Parse each distinct text of the rows kept so far, so that junk in a filtered row does no harm."""
        text = column.cast(pl.String)
        distinct = self.chunk.frame.filter(self.kept).select(text.unique().drop_nulls()).collect().to_series()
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


def _rank(number: pl.Expr, edges: pl.Series) -> pl.Expr:
    """How many of the rising edges a number meets."""
    met = number.map_batches(lambda batch: edges.search_sorted(batch, "right"), pl.UInt32, is_elementwise=True)
    return pl.when(number.is_not_null()).then(met.cast(pl.UInt16))


def _csv_class(text: pl.Expr) -> pl.Expr:
    """A CSV has no types: there `NaN` is a float's NaN, and `1,0` is 1.0 with a decimal comma."""
    return pl.when(text.str.to_lowercase() != "nan").then(text.str.replace(r"^(\d+),00?$", "$1"))
