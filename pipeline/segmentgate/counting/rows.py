"""The rules for a single row, as Polars expressions: what it predicts, where it belongs, whether it is kept."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property

import polars as pl

from segmentgate.config.outputs import SegmentThresholds
from segmentgate.counting.binning.lookup import bin_number
from segmentgate.counting.class_scores import ranking
from segmentgate.counting.clusters import bucket, has_cluster
from segmentgate.counting.columns import CLASS_COLUMNS, CONFUSION_KEYS, LOSSES, NOT_POSITIVE, SCORE_OF, chance, key
from segmentgate.counting.counts import refuse_many_rows
from segmentgate.counting.groups import group_of, members_among
from segmentgate.counting.parsing import parse_counts
from segmentgate.counting.reader import ChunkReader
from segmentgate.counting.sets import SetReader
from segmentgate.counting.spec import CountSpec
from segmentgate.counting.values import (
    as_stored,
    as_text,
    day_as_text,
    each_distinct,
    is_text,
    period_start,
)
from segmentgate.errors import InputError
from segmentgate.phrases import plural, quoted, quoted_values
from segmentgate.sources.table import Chunk, raw

# Every statistic is grouped by those of these that the rows have, since they tell whether a row is valid.
OUTCOME = (*CLASS_COLUMNS, "scored", "baseline_scored", "weighed", "countable", "clustered")
_PERIODS = {"day": ("1d", "%Y-%m-%d"), "week": ("1w", "%G-W%V"), "month": ("1mo", "%Y-%m"), "year": ("1y", "%Y")}


def prune(spec: CountSpec, partitions: pl.DataFrame) -> pl.Series:
    """Which of these partitions can hold kept rows, going by the columns given."""
    if "count" in spec.roles:  # A footer does not tell how many rows its own stand for.
        return pl.repeat(True, partitions.height, eager=True)
    expressions = RowExpressions(spec, Chunk(partitions.lazy(), {"a partition folder": partitions.height}))
    return partitions.with_columns(expressions.selection(partial=True)[0].alias("kept"))["kept"]


@dataclass
class RowExpressions(ChunkReader):
    """How one chunk, whose column types may be its own, becomes rows in roles."""

    # For each key, how to write its values as text. That happens in the small grouped table, not on every row.
    formatters: dict[str, Callable[[pl.Expr], pl.Expr]] = field(default_factory=dict)
    typed_columns: set[str] = field(default_factory=set)
    # The entries of `recode`, and the values with a threshold of their own, that the rows so far have used.
    used: set[tuple[str | None, str | None]] = field(default_factory=set)
    # What `staged` adds, in order.
    stages: list[dict[str, pl.Expr]] = field(default_factory=list)

    @cached_property
    def sets(self) -> SetReader | None:
        """First asked for after `selection`. A reader of its own spares a cycle that would hold on to the chunk."""
        return (
            SetReader(ChunkReader(self.spec, self.chunk, self.kept), self.spec.sets, self.used)
            if self.spec.sets
            else None
        )

    def selection(self, partial: bool = False) -> tuple[pl.Expr, dict[str | None, pl.Expr]]:
        """Whether a row is kept, and its value in each filter column and, under None, its day.

        A `partial` view lacks columns of the filter, so what becomes of a row without a date is left open.
        """
        values: dict[str | None, pl.Expr] = {}
        if "count" in self.spec.roles:
            self.kept &= self.stands_for != 0
        for column, allowed in self.spec.filter.items():
            if raw(self.spec.read_from(column)) in self.schema:
                grouped = self._segment(column)
                values[column] = self.formatters[key(column)](grouped)
                texts = pl.Series(
                    [as_stored(text, column not in self.typed_columns) for text in allowed], dtype=pl.String
                )
                self.kept &= values[column].is_in(texts.implode(), nulls_equal=True)
        if (window := self.spec.window) and raw(window.column) in self.schema:
            values[None] = self.days(window.column)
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
        rows = self.stands_for.sum() if "count" in self.spec.roles else pl.len()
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
        count = self.numbers(self.spec.roles["count"], parse_counts)[0].cast(pl.Float64)
        return pl.when(count.is_finite(), count >= 0, count == count.floor()).then(count)

    @property
    def stands_for(self) -> pl.Expr:
        """A row without a usable count is one invalid row."""
        return self._count.fill_null(1.0)

    def written_out(self) -> tuple[int, dict[str | None, int]]:
        """How many rows the chunk holds, and how many each file's stand for. Asked before any row is ruled out."""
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

    def columns(self) -> dict[str, pl.Expr]:
        """The segment columns, the outcome, and the numbers that statistics read."""
        roles = self.spec.roles
        columns = {key(column): self._segment(column) for column in self.spec.segment_columns}
        if self.sets:
            columns |= self.sets.columns(self._threshold)
            self.formatters |= dict.fromkeys(self.sets.roles, lambda mark: mark.cast(pl.String))
        else:
            columns |= {role: self._classes(role) for role in CLASS_COLUMNS if role in roles}
        for answer, role in SCORE_OF.items():
            columns |= self._scores(role, answer, columns.get(answer)) if role in roles else {}
            columns |= self._class_scores(role, answer, columns) if self.spec.has_classes(role) else {}
        if "score" in roles and any(statistic.name == LOSSES for statistic in self.spec.statistics):
            columns["positive"] = self._is_positive("label", columns["label"])
        if "weight" in roles:
            weight = self.numbers(roles["weight"])[0].cast(pl.Float64)
            columns["weighed"] = (weight.is_finite() & (weight >= 0)).fill_null(False)
            columns["weight"] = pl.when(columns["weighed"]).then(weight).otherwise(0.0)
        if "count" in roles:
            columns |= {"countable": self._count.is_not_null(), "count": self.stands_for}
        if "cluster" in roles:
            cluster, dtype = self.column(roles["cluster"])
            columns |= {"bucket": bucket(cluster), "clustered": has_cluster(cluster, dtype)}
        return columns

    def _scores(self, role: str, answer: str, predicted: pl.Expr | None) -> dict[str, pl.Expr]:
        """The score, turned so that higher means `positive`, and the answer that its threshold gives."""
        score, precision = self.numbers(self.spec.roles[role])
        meaning, columns = self.spec.score_meanings[role], {}
        if predicted is None:
            met = score >= self._threshold(role).cast(precision)
            columns[answer] = ~met if meaning == "negative" else met
            names = {True: self.spec.positive.name, False: NOT_POSITIVE}
            self.formatters[answer] = lambda selected: selected.replace_strict(names)
        else:
            columns[f"{role}d"] = score.is_not_null()
            if meaning == "predicted":
                score = pl.when(self._is_positive(answer, predicted)).then(score).otherwise(1 - score)
        wide = score.cast(pl.Float64)
        # 1 - score would round tiny scores to one value, and lose their order.
        turned = {role: 0 - score, chance(role): 1 - wide}
        return columns | (turned if meaning == "negative" else {role: score, chance(role): wide})

    def staged(self, frame: pl.LazyFrame) -> pl.LazyFrame:
        """With the dear results that several of `columns` read."""
        for stage in self.stages:
            frame = frame.with_columns(**stage)
        return frame

    def _class_scores(self, role: str, answer: str, columns: Mapping[str, pl.Expr]) -> dict[str, pl.Expr]:
        """What a score for each class says of a row and, unless a column holds that, the answer."""
        scores, place = self.spec.class_scores[role], pl.lit(None, pl.Int16)
        if "label" in columns:
            labels = self.chunk.frame.filter(self.kept).select(value=columns["label"].unique()).collect()
            texts = labels.select(self.formatters["label"](pl.col("value"))).to_series()
            places = ranking.places(texts, scores, self.spec.positive.case_sensitive)
            place = columns["label"].replace_strict(labels["value"], places, default=None, return_dtype=pl.Int16)
        array, names = scores.array(self.chunk, self.numbers), (ranking.ARRAY.format(role), ranking.PLACE.format(role))
        precision = self.chunk.frame.select(array.arr.first()).collect_schema().dtypes()[0]
        row = pl.col(f"{role} ranked")
        ranked = ranking.ranked(pl.col(names[0]), pl.col(names[1]), precision)
        self.stages += [dict(zip(names, (array, place), strict=True)), {f"{role} ranked": ranked}]
        if answer in columns:
            return ranking.in_roles(role, row)
        self.formatters[answer] = lambda best: pl.lit(pl.Series(scores.classes)).gather(best)
        return ranking.in_roles(role, row) | {answer: row.struct.field("best")}

    def _threshold(self, role: str) -> pl.Expr:
        rule = self.spec.thresholds[role]
        if not isinstance(rule, SegmentThresholds):
            return pl.lit(rule, pl.Float64)
        segment = self._segment(rule.by)
        distinct = self.chunk.frame.filter(self.kept).select(value=segment.unique()).collect()
        texts = distinct.select(self.formatters[key(rule.by)](pl.col("value"))).to_series().to_list()
        listed = {as_stored(value, rule.by not in self.typed_columns): value for value in rule.values}
        self.used |= {(f"threshold:{role}", listed.get(text)) for text in (None, *texts)}
        thresholds = [rule.values[listed[text]] if text in listed else rule.default for text in texts]
        if None in thresholds:
            others = [text for text, threshold in zip(texts, thresholds, strict=True) if threshold is None]
            raise InputError(
                f"`score_threshold` has none for {quoted_values(others)} of {quoted([rule.by])}. "
                "List them under `values`, or give a `default`."
            )
        return segment.replace_strict(distinct["value"], pl.Series(thresholds, dtype=pl.Float64), default=None)

    def _is_positive(self, role: str, column: pl.Expr) -> pl.Expr:
        """The classes that may occur are looked up first, so that no row's class need be written as text."""
        dtype = self.column(self.spec.roles[role])[1]
        if dtype == pl.Boolean:
            values = pl.DataFrame({"value": [False, True]})
        elif dtype.is_integer() and role not in self.spec.recodings:
            values = pl.DataFrame({"value": [self.spec.positive.key]}).cast(dtype, strict=False)
        else:
            values = self.chunk.frame.select(value=column.unique()).collect()
        positives = values.filter(self.spec.positive.matches(self.formatters[role](pl.col("value"))))["value"]
        is_single = len(positives) == 1 and dtype.is_integer()
        return column == positives[0] if is_single else column.is_in(positives.implode())

    def cells(self, grouped: pl.DataFrame) -> pl.DataFrame:
        """Grouped rows with their values as text, and the `fault` that makes them invalid. No other rule says that."""
        for role in self.spec.recodings.keys() & grouped.columns:
            written = grouped.select(self._written(role)(pl.col(role).unique())).to_series()
            entries = self.spec.recodings[role].used(written)
            self.used |= {("recode", None), *((f"recode.{section}", value) for section, value in entries)}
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

    def _classes(self, role: str) -> pl.Expr:
        name = self.spec.roles[role]

        # No formatter may refer to `self`: the cycle would keep every chunk's rows until the collector next runs.
        written, recoding = self._written(role), self.spec.recodings.get(role)
        separator = self.chunk.provenance(name).separator

        def as_class(value: pl.Expr) -> pl.Expr:
            text = written(value)
            # A CSV has no types: there `NaN` is a float's NaN.
            plain = pl.when(text.str.to_lowercase() != "nan").then(text) if separator else text
            return plain if recoding is None else recoding.apply(text, plain)

        self.formatters[role] = as_class
        return self.column(name)[0]

    def _written(self, role: str) -> Callable[[pl.Expr], pl.Expr]:
        """A class as its column has it. In a CSV, `1,0` is 1.0 with a decimal comma."""
        name = self.spec.roles[role]
        dtype = self.column(name)[1]
        if self.chunk.provenance(name).separator:
            return lambda value: as_text(value, dtype).str.replace(r"^(-?\d+),00?$", "$1")
        return lambda value: as_text(value, dtype)

    def _plain(self, name: str) -> pl.Expr:
        column, dtype = self.column(name)
        self.formatters[key(name)] = lambda grouped: as_text(grouped, dtype)
        return column

    def _segment(self, name: str) -> pl.Expr:
        derived = self.spec.derive.get(name)
        if derived is None:
            if not is_text(self.column(name)[1]):
                self.typed_columns.add(name)
            return self._plain(name)
        if derived.groups:
            column, dtype = self.column(derived.column)
            self.formatters[key(name)] = lambda each: group_of(as_text(each, dtype), name, derived, is_text(dtype))
            return column
        if derived.bins:
            number, _ = self.numbers(derived.column)
            names = dict(enumerate(derived.value_names))
            self.formatters[key(name)] = lambda grouped: grouped.replace_strict(names, return_dtype=pl.String)
            return bin_number(number, pl.Series(derived.bins))
        length, pattern = _PERIODS[str(derived.every)]
        self.formatters[key(name)] = lambda grouped: day_as_text(grouped, pattern)
        return period_start(self.days(derived.column), length)

    def score_types(self) -> set[tuple[str, str]]:
        roles = self.spec.roles
        return {(role, str(self.numbers(roles[role])[1])) for role in SCORE_OF.values() if role in roles}
