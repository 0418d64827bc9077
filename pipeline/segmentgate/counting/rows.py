"""The rules for a single row, as Polars expressions: what it predicts, where it belongs, whether it is kept."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property

import polars as pl

from segmentgate.counting.clusters import bucket, has_cluster
from segmentgate.counting.columns import CLASS_COLUMNS, CONFUSION_KEYS, LOSSES, NOT_POSITIVE, SCORE_OF, key
from segmentgate.counting.counts import refuse_many_rows
from segmentgate.counting.groups import group_of, members_among
from segmentgate.counting.parsing import parse_counts, parse_days, parse_moments, parse_numbers
from segmentgate.counting.ranks import rank
from segmentgate.counting.spec import CountSpec
from segmentgate.counting.values import (
    as_stored,
    as_text,
    class_key,
    class_keys,
    day_as_text,
    day_in_utc,
    each_distinct,
    is_text,
    period_start,
)
from segmentgate.errors import InputError
from segmentgate.phrases import plural, quoted
from segmentgate.sources.table import Chunk, raw

# Every statistic is grouped by those of these that the rows have, since they tell whether a row is valid.
OUTCOME = (*CLASS_COLUMNS, "scored", "baseline_scored", "weighed", "countable", "clustered")
MICROSECONDS_A_DAY = 86_400 * 10**6
_PERIODS = {"day": ("1d", "%Y-%m-%d"), "week": ("1w", "%G-W%V"), "month": ("1mo", "%Y-%m"), "year": ("1y", "%Y")}


def prune(spec: CountSpec, partitions: pl.DataFrame) -> pl.Series:
    """Which of these partitions can hold kept rows, going by the columns given."""
    if "count" in spec.roles:  # A footer does not tell how many rows its own stand for.
        return pl.repeat(True, partitions.height, eager=True)
    expressions = RowExpressions(spec, Chunk(partitions.lazy(), {"a partition folder": partitions.height}))
    return partitions.with_columns(expressions.selection(partial=True)[0].alias("kept"))["kept"]


@dataclass
class RowExpressions:
    """How one chunk, whose column types may be its own, becomes rows in roles."""

    spec: CountSpec
    chunk: Chunk
    kept: pl.Expr = field(default_factory=lambda: pl.lit(True))
    # For each key, how to write its values as text. That happens in the small grouped table, not on every row.
    formatters: dict[str, Callable[[pl.Expr], pl.Expr]] = field(default_factory=dict)
    typed_columns: set[str] = field(default_factory=set)

    def __post_init__(self) -> None:
        self.schema = self.chunk.frame.collect_schema()

    def selection(self, partial: bool = False) -> tuple[pl.Expr, dict[str | None, pl.Expr]]:
        """Whether a row is kept, and its value in each filter column and, under None, its day.

        A `partial` view lacks columns of the filter, so what becomes of a row without a date is left open.
        """
        values: dict[str | None, pl.Expr] = {}
        if "count" in self.spec.roles:
            self.kept &= self._stands_for != 0
        for column, allowed in self.spec.filter.items():
            if raw(self.spec.read_from(column)) in self.schema:
                grouped = self._segment(column)
                values[column] = self.formatters[key(column)](grouped)
                texts = pl.Series(
                    [as_stored(text, column not in self.typed_columns) for text in allowed], dtype=pl.String
                )
                self.kept &= values[column].is_in(texts.implode(), nulls_equal=True)
        if (window := self.spec.window) and raw(window.column) in self.schema:
            values[None] = self._days(window.column)
            if not (window.skip_undated or partial):
                self._refuse_undated(window.column, values[None])
            inside = values[None].is_between(*window.span(self.spec.as_of))
            self.kept &= inside.fill_null(partial and not window.skip_undated)
        return self.kept, values

    def account(self, values: Mapping[str | None, pl.Expr]) -> tuple[int, set[tuple[str | None, str | None]]]:
        """How many rows are filtered, and which of the selection's values the kept ones have."""
        members = self._members()
        if not values:
            return 0, members
        rows = self._stands_for.sum() if "count" in self.spec.roles else pl.len()
        seen = (pl.when(self.kept).then(value).alias(str(index)) for index, value in enumerate(values.values()))
        groups = self.chunk.frame.group_by(self.kept.alias("kept"), *seen).agg(len=rows.cast(pl.Int64)).collect()
        texts = (groups.filter("kept")[str(index)].cast(pl.String).unique() for index in range(len(values)))
        kept_values = {(column, text) for column, own in zip(values, texts, strict=True) for text in own}
        return int(groups.filter(~pl.col("kept"))["len"].sum()), kept_values | members

    def _members(self) -> set[tuple[str | None, str | None]]:
        """Under each grouped column's key, the listed values that kept rows have. A blank marks it as looked at."""
        members: set[tuple[str | None, str | None]] = set()
        for name, derived in self.spec.grouped.items():
            if raw(derived.column) in self.schema:
                column, dtype = self.column(derived.column)
                distinct = self.chunk.frame.filter(self.kept).select(column.unique()).collect()
                texts = distinct.select(as_text(pl.first(), dtype)).to_series()
                members |= {(key(name), value) for value in ("", *members_among(texts, derived, is_text(dtype)))}
        return members

    @cached_property
    def _count(self) -> pl.Expr:
        """Null unless it is a whole number from 0 up. Floats hold these exactly, and their sums cannot wrap round."""
        count = self._numbers(self.spec.roles["count"], parse_counts)[0].cast(pl.Float64)
        return pl.when(count.is_finite(), count >= 0, count == count.floor()).then(count)

    @property
    def _stands_for(self) -> pl.Expr:
        """A row without a usable count is one invalid row."""
        return self._count.fill_null(1.0)

    def written_out(self) -> tuple[int, dict[str | None, int]]:
        """How many rows the chunk holds, and how many each file's stand for. Asked before any row is ruled out."""
        files, sizes = list(self.chunk.rows_by_file), pl.Series(self.chunk.rows_by_file.values())
        number = pl.lit(sizes.cum_sum().head(-1)).search_sorted(pl.col("position").cast(pl.Int64), "right")
        numbered = self.chunk.frame.with_row_index("position").group_by(file=number)
        totals = numbered.agg(held=pl.len(), rows=self._stands_for.sum()).collect()
        refuse_many_rows(float(totals["rows"].sum()), self.spec.roles["count"])
        return int(totals["held"].sum()), {files[file]: int(rows) for file, _, rows in totals.rows()}

    def _refuse_undated(self, name: str, day: pl.Expr) -> None:
        """Such rows may belong to the window, and may be the ones that the model gets wrong."""
        # Asked of a typed column itself, the question is answered from the file's statistics.
        column, dtype = self.column(name)
        undated = column.is_null() if dtype.is_temporal() else day.is_null()
        if rows := self.chunk.frame.filter(undated, self.kept).select(pl.len()).collect().item():
            raise InputError(
                f"{self._where(name)} has no date in at least {plural(rows, 'row')}, so `window` cannot place them. "
                "Give them dates, or set `window.skip_undated: true` to count them as filtered."
            )

    def columns(self) -> dict[str, pl.Expr]:
        """The segment columns, the outcome, and the numbers that statistics read."""
        roles, thresholds = self.spec.roles, self.spec.thresholds
        columns = {key(column): self._segment(column) for column in self.spec.segment_columns}
        columns |= {role: self._plain(roles[role], role) for role in CLASS_COLUMNS if role in roles}
        for answer, role in SCORE_OF.items():
            if role not in roles:
                continue
            columns[role], precision = self._numbers(roles[role])
            if role in thresholds:
                columns[answer] = columns[role] >= pl.lit(thresholds[role], pl.Float64).cast(precision)
                self.formatters[answer] = lambda met: met.replace_strict(
                    {True: self.spec.positive, False: NOT_POSITIVE}
                )
            else:
                columns[f"{role}d"] = columns[role].is_not_null()
        if any(statistic.name == LOSSES for statistic in self.spec.statistics):
            columns["positive"] = self._is_positive(columns["label"])
        if "weight" in roles:
            weight = self._numbers(roles["weight"])[0].cast(pl.Float64)
            columns["weighed"] = (weight.is_finite() & (weight >= 0)).fill_null(False)
            columns["weight"] = pl.when(columns["weighed"]).then(weight).otherwise(0.0)
        if "count" in roles:
            columns |= {"countable": self._count.is_not_null(), "count": self._stands_for}
        if "cluster" in roles:
            cluster, dtype = self.column(roles["cluster"])
            columns |= {"bucket": bucket(cluster), "clustered": has_cluster(cluster, dtype)}
        return columns

    def _is_positive(self, label: pl.Expr) -> pl.Expr:
        """The labels that may occur are looked up first, so that no row's label need be written as text."""
        (wanted,) = class_keys([self.spec.positive])
        dtype = self.column(self.spec.roles["label"])[1]
        if dtype == pl.Boolean:
            labels = pl.DataFrame({"label": [False, True]})
        elif dtype.is_integer():
            labels = pl.DataFrame({"label": [wanted]}).cast(dtype, strict=False)
        else:
            labels = self.chunk.frame.select(label.unique().alias("label")).collect()
        positives = labels.filter(class_key(self.formatters["label"](pl.col("label"))) == wanted)["label"]
        return label == positives[0] if len(positives) == 1 and dtype.is_integer() else label.is_in(positives.implode())

    def cells(self, grouped: pl.DataFrame) -> pl.DataFrame:
        """Grouped rows with their values as text, and the `fault` that makes them invalid. No other rule says that."""
        texts = [each_distinct(grouped[name], write) for name, write in self.formatters.items() if name in grouped]
        absent = [pl.lit(None, pl.String).alias(name) for name in CLASS_COLUMNS if name not in grouped]
        tests = {
            "countable": ("count", ~pl.col("countable")),
            "prediction": (
                "prediction" if "prediction" in self.spec.roles else "score",
                pl.col("prediction").is_null(),
            ),
            "scored": ("score", ~pl.col("scored")),
            "baseline": ("baseline", pl.col("baseline").is_null()),
            "baseline_scored": ("baseline", ~pl.col("baseline_scored")),
            "weighed": ("weight", ~pl.col("weighed")),
            "clustered": ("cluster", ~pl.col("clustered")),
        }
        fault = pl.coalesce(pl.when(test).then(pl.lit(role)) for name, (role, test) in tests.items() if name in grouped)
        cells = grouped.with_columns(*texts, *absent).with_columns(fault=fault)
        return cells.select(*CONFUSION_KEYS, pl.exclude(*CONFUSION_KEYS, *OUTCOME))

    def _where(self, name: str) -> str:
        column, place, _ = self.chunk.provenance(name)
        return f"column {quoted([column])} of {place}"

    def column(self, name: str) -> tuple[pl.Expr, pl.DataType]:
        column, dtype = pl.col(raw(name)), self.schema[raw(name)]
        if isinstance(dtype, pl.BaseExtension):
            if dtype.ext_name() == "pandas.period":
                raise InputError(f"{self._where(name)} holds pandas periods. Write them as text, or as dates.")
            column = column.ext.storage()
            dtype = self.chunk.frame.select(column).collect_schema().dtypes()[0]
        if dtype.is_nested() or dtype.is_object():
            raise InputError(
                f"{self._where(name)} is nested ({dtype.base_type()}), and a single value is needed "
                f"({self.spec.wanted.get(name, 'for the gate')}). "
                "Write the field or element that you mean as a column of its own."
            )
        return (column.cast(pl.String), pl.String()) if dtype == pl.Null else (column, dtype)

    def _plain(self, name: str, role: str) -> pl.Expr:
        column, dtype = self.column(name)
        if role in CLASS_COLUMNS and self.chunk.provenance(name).separator:
            self.formatters[role] = lambda grouped: _csv_class(as_text(grouped, dtype))
        else:
            self.formatters[role] = lambda grouped: as_text(grouped, dtype)
        return column

    def _segment(self, name: str) -> pl.Expr:
        derived = self.spec.derive.get(name)
        if derived is None:
            if not is_text(self.column(name)[1]):
                self.typed_columns.add(name)
            return self._plain(name, key(name))
        if derived.groups:
            column, dtype = self.column(derived.column)
            self.formatters[key(name)] = lambda each: group_of(as_text(each, dtype), name, derived, is_text(dtype))
            return column
        if derived.bins:
            number, _ = self._numbers(derived.column)
            names = dict(enumerate(derived.value_names))
            self.formatters[key(name)] = lambda grouped: grouped.replace_strict(names, return_dtype=pl.String)
            return rank(number, pl.Series(derived.bins))
        length, pattern = _PERIODS[str(derived.every)]
        self.formatters[key(name)] = lambda grouped: day_as_text(grouped, pattern)
        return period_start(self._days(derived.column), length)

    def score_types(self) -> set[tuple[str, str]]:
        roles = self.spec.roles
        return {(role, str(self._numbers(roles[role])[1])) for role in SCORE_OF.values() if role in roles}

    def _numbers(self, name: str, parse: Callable[..., pl.Series] = parse_numbers) -> tuple[pl.Expr, pl.DataType]:
        """A float stays in its own precision: widened, a Float32 0.7 would fall short of 0.7."""
        column, dtype = self.column(name)
        if is_text(dtype):
            separator = self.chunk.provenance(name).separator
            context = self.spec.source.csv, separator, self._where(name), self._ruled_out(name)
            column = self._parsed(column, lambda texts: parse(texts, *context))
        elif not (dtype.is_numeric() or dtype == pl.Boolean):
            raise InputError(f"{self._where(name)} holds {dtype.base_type()} values. Name a column of numbers.")
        precision = dtype if dtype.is_float() else pl.Float64()
        return column.cast(precision).fill_nan(None), precision

    def _days(self, name: str) -> pl.Expr:
        column, dtype = self.column(name)
        if isinstance(dtype, pl.Datetime):
            return day_in_utc(column, dtype)
        if dtype == pl.Date:
            return column
        self._refuse_unless_written(name, dtype)
        context = self.spec.source.csv, self._where(name), self._ruled_out(name)
        return self._parsed(column, lambda texts: parse_days(texts, *context))

    def moments(self, name: str) -> pl.Expr:
        """In microseconds since 1970, as UTC has them."""
        column, dtype = self.column(name)
        if dtype == pl.Date:
            return column.cast(pl.Int64).clip(-(10**8), 10**8) * MICROSECONDS_A_DAY
        if isinstance(dtype, pl.Datetime):
            return column.dt.epoch("us")
        self._refuse_unless_written(name, dtype)
        context = self.spec.source.csv, self._where(name), self._ruled_out(name)
        return self._parsed(column, lambda texts: parse_moments(texts, *context)).dt.epoch("us")

    def _refuse_unless_written(self, name: str, dtype: pl.DataType) -> None:
        if not (is_text(dtype) or dtype.is_integer()):
            raise InputError(f"{self._where(name)} holds {dtype.base_type()} values. Name a column of dates or times.")

    def _ruled_out(self, name: str) -> set[str]:
        """Files with another separator come from another writer, which may have other conventions."""
        return self.spec.ruled_out.setdefault((name, self.chunk.provenance(name).separator), set())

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


def _csv_class(text: pl.Expr) -> pl.Expr:
    """A CSV has no types: there `NaN` is a float's NaN, and `1,0` is 1.0 with a decimal comma."""
    return pl.when(text.str.to_lowercase() != "nan").then(text.str.replace(r"^(\d+),00?$", "$1"))
