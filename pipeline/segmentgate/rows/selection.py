"""Which rows of a chunk are kept, how many each stands for, and which segments it belongs to."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial

import polars as pl

from segmentgate.config.shaping import Derived, in_two_groups
from segmentgate.errors import InputError
from segmentgate.phrases import plural
from segmentgate.plan.classes import as_stored
from segmentgate.plan.columns import key
from segmentgate.plan.seen import SIMILAR, Seen, similar_to
from segmentgate.plan.spec import CountSpec
from segmentgate.rows.bins import bin_number
from segmentgate.rows.limits import refuse_many_rows
from segmentgate.rows.parsing import parse_counts
from segmentgate.rows.reader import ChunkReader
from segmentgate.rows.values import as_text, day_as_text, each_distinct, is_text, period_start, texts_of
from segmentgate.sources.table import Chunk, RuledOut, raw

_PERIODS = {"day": ("1d", "%Y-%m-%d"), "week": ("1w", "%G-W%V"), "month": ("1mo", "%Y-%m"), "year": ("1y", "%Y")}
_PROBE_ROWS = 20_000


def prune(spec: CountSpec, ruled_out: RuledOut, partitions: pl.DataFrame) -> pl.Series:
    """Which of these partitions can hold kept rows, going by the columns given, or rows that raise a doubt."""
    if "count" in spec.roles:  # A footer does not tell how many rows its own stand for.
        return pl.repeat(True, partitions.height, eager=True)
    chunk = Chunk(partitions.lazy(), {"a partition folder": partitions.height}, ruled_out=ruled_out)
    return partitions.with_columns(kept=Selection(spec, chunk, incomplete=True).nearly_kept)["kept"]


@dataclass
class Selection(ChunkReader):
    """A chunk with the filter and the window applied to `kept`."""

    # It lacks columns of the filter, so what becomes of a row without a date is left open.
    incomplete: bool = False
    # For each key, how to write its values as text. That happens in the small grouped table, not on every row.
    # None may refer to `self`: the cycle would keep every chunk's rows until the collector next runs.
    formatters: dict[str, Callable[[pl.Expr], pl.Expr]] = field(default_factory=dict)
    typed_columns: set[str] = field(default_factory=set)
    list_columns: set[str] = field(default_factory=set)
    # A row's value in each filter column and, under None, its day.
    values: dict[str | None, pl.Expr] = field(default_factory=dict)

    def __post_init__(self) -> None:
        super().__post_init__()
        if "count" in self.spec.roles:
            self.kept &= self.stands_for != 0
        # The rows that would be kept if the filter ignored letter case.
        self.nearly_kept = self.kept
        for name, allowed in self.spec.scope.filter.items():
            if raw(self.spec.read_from(name)) in self.schema:
                self.values[name] = self.segment(name)
                listed, nearly = self._listed(name, allowed)
                self.kept &= listed
                self.nearly_kept &= nearly
        if (window := self.spec.scope.window) and raw(window.column) in self.schema:
            self.values[None] = day = self.days(window.column)
            if not (window.skip_undated or self.incomplete):
                self._refuse_undated(window.column, day)
            inside = day.is_between(*window.span(self.spec.scope.as_of)).fill_null(
                self.incomplete and not window.skip_undated
            )
            self.kept &= inside
            self.nearly_kept &= inside

    def _listed(self, name: str, allowed: Sequence[str | None]) -> tuple[pl.Expr, pl.Expr]:
        """Whether the filter lists a row's value, and whether it does in any letter case."""
        column, spelled = self.values[name], self.formatters[key(name)]
        texts = pl.Series([self.as_in(name, text) for text in allowed], dtype=pl.String)
        has_case = name not in self.typed_columns and (texts.str.to_lowercase() != texts.str.to_uppercase()).any()

        def tests(value: pl.Expr) -> tuple[pl.Expr, pl.Expr]:
            listed = spelled(value).is_in(texts.implode(), nulls_equal=True)
            lowered = spelled(value).str.to_lowercase().is_in(texts.str.to_lowercase().implode(), nulls_equal=True)
            return listed, lowered if has_case else listed

        # Spelling is dear, so a column that repeats itself is tested once for each value.
        first = self.chunk.frame.head(_PROBE_ROWS).select(column).collect() if self.chunk.rows > _PROBE_ROWS else None
        if first is None or first.n_unique() > _PROBE_ROWS / 2:
            return tests(column)
        distinct = self.chunk.frame.select(value=column).unique().collect()
        listed, nearly = (distinct.filter(test)["value"].implode() for test in tests(pl.col("value")))
        return column.is_in(listed, nulls_equal=True), column.is_in(nearly, nulls_equal=True)

    def only_kept(self, frame: pl.LazyFrame) -> pl.LazyFrame:
        return frame.filter(self.kept) if self.values or "count" in self.spec.roles else frame

    def slices(self, rows: int) -> Iterator[pl.LazyFrame]:
        """The chunk, so many rows at a time. The last is open-ended, so that rows beyond those promised are seen."""
        for offset in range(0, self.chunk.rows, rows):
            yield self.chunk.frame.slice(offset, rows if offset + rows < self.chunk.rows else None)

    def segment(self, name: str) -> pl.Expr:
        """What to group by. Its formatter gives the segment's name."""
        derived = self.spec.scope.derive.get(name)
        if derived is None:
            column, dtype = self.column(name)
            if not is_text(dtype):
                self.typed_columns.add(name)
            self.formatters[key(name)] = partial(as_text, dtype=dtype)
            return column
        if derived.groups:
            column, dtype = self.column(derived.column)
            self.formatters[key(name)] = lambda each: _group_of(as_text(each, dtype), name, derived, is_text(dtype))
            return column
        if derived.bins:
            names = dict(enumerate(derived.value_names))
            self.formatters[key(name)] = lambda number: number.replace_strict(names, return_dtype=pl.String)
            return bin_number(self.numbers(derived.column)[0], pl.Series(derived.bins))
        length, pattern = _PERIODS[str(derived.every)]
        self.formatters[key(name)] = partial(day_as_text, pattern=pattern)
        return period_start(self.days(derived.column), length)

    def segment_or_list(self, name: str) -> pl.Expr:
        """As `segment`, for a column that may hold lists. `tags.by_element` spells their elements."""
        # Strata must not share rows.
        if name in (*self.spec.scope.derive, *self.spec.stratum_columns) or not self.stored(name)[1].is_nested():
            return self.segment(name)
        column = self.written(name, lists=True)[0]
        self.list_columns.add(name)
        if not is_text(self.type_of(column.list.first())):
            self.typed_columns.add(name)
        self.formatters[key(name)] = lambda text: text.cast(pl.String)
        return column

    def as_in(self, name: str, value: str | None) -> str | None:
        """A value from the config, as that segment column spells it."""
        return as_stored(value, name not in self.typed_columns)

    def formatted(self, values: pl.DataFrame) -> pl.DataFrame:
        """Each column, which is named for its key, as text."""
        return values.select(self.formatters[name](pl.col(name)).alias(name) for name in values.columns)

    def account(self) -> tuple[int, set[Seen]]:
        """How many rows are filtered, and which of the selection's values the kept ones have."""
        seen = self._group_members()
        if not self.values:
            return 0, seen
        rows = self.stands_for.sum() if "count" in self.spec.roles else pl.len()
        marked = self.chunk.frame.with_columns(kept=self.kept, nearly=self.nearly_kept)
        of_kept = (pl.when("nearly").then(value).alias(str(index)) for index, value in enumerate(self.values.values()))
        groups = marked.group_by(*of_kept, "kept", "nearly").agg(rows=rows.cast(pl.Int64)).collect()
        nearly = groups.filter("nearly")
        for index, name in enumerate(self.values):
            values = nearly[str(index)]
            texts = values.cast(pl.String) if name is None else each_distinct(values, self.formatters[key(name)])
            seen |= {(name, text) for text in texts.filter(nearly["kept"]).unique()}
            if name is not None:
                listed = [self.as_in(name, text) for text in self.spec.scope.filter[name]]
                seen |= similar(name, listed, texts)
        return int(groups.filter(~pl.col("kept"))["rows"].sum()), seen

    def _group_members(self) -> set[Seen]:
        """Under each grouped column's key, the listed values that kept rows have. A blank marks it as looked at."""
        seen: set[Seen] = set()
        for name, derived in self.spec.grouped.items():
            if raw(derived.column) in self.schema:
                column, dtype = self.column(derived.column)
                texts = texts_of(self.distinct(column))
                listed, held = {as_stored(value, is_text(dtype)): value for value in derived.members}, set(texts)
                seen |= {(key(name), value) for value in ("", *(listed[text] for text in listed.keys() & held))}
                seen |= similar(derived.column, list(listed), texts)
        return seen

    @cached_property
    def count(self) -> pl.Expr:
        """Null unless it is a whole number from 0 up. Floats hold these exactly, and their sums cannot wrap round."""
        count = self.numbers(self.spec.roles["count"], parse_counts)[0].cast(pl.Float64)
        return pl.when(count.is_finite(), count >= 0, count == count.floor()).then(count)

    @property
    def stands_for(self) -> pl.Expr:
        """A row without a usable count is one invalid row."""
        return self.count.fill_null(1.0)

    def expanded_rows(self) -> tuple[int, dict[str | None, int]]:
        """How many rows the chunk holds, and how many each file's stand for."""
        files, sizes = list(self.chunk.rows_by_file), pl.Series(self.chunk.rows_by_file.values())
        number = pl.lit(sizes.cum_sum().head(-1)).search_sorted(pl.col("position").cast(pl.Int64), "right")
        numbered = self.chunk.frame.with_row_index("position").group_by(file=number)
        totals = numbered.agg(held=pl.len(), rows=self.stands_for.sum()).collect()
        refuse_many_rows(float(totals["rows"].sum()), self.spec.roles["count"])
        return int(totals["held"].sum()), {files[file]: int(rows) for file, _, rows in totals.rows()}

    def _refuse_undated(self, name: str, day: pl.Expr) -> None:
        """Such rows may belong to the window, and may be the ones that the model gets wrong."""
        # Asked of a typed column itself, the question is answered from the file's statistics.
        column, dtype = self.column(name)
        undated = column.is_null() if dtype.is_temporal() else day.is_null()
        if rows := self.chunk.frame.filter(undated, self.kept).select(pl.len()).collect().item():
            raise InputError(
                f"{self.where(name)} has no date in at least {plural(rows, 'row')}, so `window` cannot place them. "
                "Give them dates, or set `window.skip_undated: true` to count them as filtered."
            )


def similar(column: str, listed: Sequence[str | None], values: pl.Series) -> set[Seen]:
    return {(SIMILAR + column, value) for value in similar_to(listed, values)}


def _group_of(text: pl.Expr, name: str, derived: Derived, text_column: bool) -> pl.Expr:
    """A missing value is not one of the `other` ones: it stays missing, unless a group lists it."""
    groups: dict[str | None, str] = {}
    for value, group in derived.members.items():
        # Only the column's type shows whether `true` and `True` are one value.
        if (first := groups.setdefault(as_stored(value, text_column), group)) != group:
            raise InputError(f"`derive.{name}.groups`: {in_two_groups(value, first, group)}")
    groups = {value: str(as_stored(group, text_column=True)) for value, group in groups.items()}
    of_missing = pl.lit(groups.pop(None, None), pl.String)
    listed = text.replace_strict(
        groups, default=pl.lit(as_stored(derived.other, text_column=True), pl.String), return_dtype=pl.String
    )
    return pl.when(text.is_null()).then(of_missing).otherwise(listed)
