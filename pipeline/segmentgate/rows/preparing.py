"""The rules for a single row, as Polars expressions: what it predicts, and whether it is valid."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import polars as pl

from segmentgate.config.outputs import SegmentThresholds
from segmentgate.errors import InputError
from segmentgate.phrases import quoted, quoted_values
from segmentgate.plan.columns import CLASS_COLUMNS, CONFUSION_KEYS, NOT_POSITIVE, key, probability
from segmentgate.plan.models import MODELS, Model
from segmentgate.plan.recoding import as_class
from segmentgate.plan.seen import Seen
from segmentgate.plan.spec import CountSpec
from segmentgate.rows.class_scores import ranking
from segmentgate.rows.class_scores.arrays import score_array
from segmentgate.rows.clusters import bucket
from segmentgate.rows.reader import ChunkReader
from segmentgate.rows.selection import Selection, similar
from segmentgate.rows.sets import SetReader
from segmentgate.rows.values import as_text, each_distinct, positions

# Every statistic is grouped by those of these that the rows have, since they tell whether a row is valid.
OUTCOME = (*CLASS_COLUMNS, *(model.scored for model in MODELS), "weighed", "countable", "clustered")
_ROWS_OF_SETS = 500_000


def batch_rows(spec: CountSpec) -> int | None:
    """Where rows are so wide that only so many should be in memory."""
    width = sum(len(each.classes) for each in spec.by_class.values())
    if spec.sets:
        return min(_ROWS_OF_SETS, 2 * ranking.BATCH_SCORES // max(width, 1))
    return ranking.BATCH_SCORES // width if width else None


@dataclass
class RowExpressions(Selection):
    """How one chunk, whose column types may be its own, becomes rows in roles."""

    # The entries of `recode`, and the values with a threshold of their own, that the rows so far have used.
    used: set[Seen] = field(default_factory=set)
    # Dear results that several of `columns` read. Each stage may read those before it.
    stages: list[dict[str, pl.Expr]] = field(default_factory=list)
    sets: SetReader | None = None

    def staged(self, frame: pl.LazyFrame) -> pl.LazyFrame:
        """The kept rows of a part of the chunk, ready for `columns`."""
        frame = self.only_kept(frame)
        for stage in self.stages:
            frame = frame.with_columns(**stage)
        return frame

    def columns(self) -> dict[str, pl.Expr]:
        """The segment columns, the outcome, and the numbers that statistics read."""
        roles = self.spec.roles
        columns = {key(column): self.segment_or_list(column) for column in self.spec.segment_columns}
        if self.spec.sets:
            # A reader of its own spares a cycle that would hold on to the chunk.
            self.sets = SetReader(ChunkReader(self.spec, self.chunk, self.kept), self.spec.sets, self.used)
            columns |= self.sets.columns(self.threshold)
            self.formatters |= dict.fromkeys(self.sets.roles, lambda mark: mark.cast(pl.String))
        else:
            columns |= {role: self.classes(role) for role in self.spec.class_roles}
        for model in self.spec.models:
            if model.score_column:
                columns |= self._scores(model, columns.get(model.prediction))
            if (scores := self.spec.class_scores.get(model.score)) and scores.classes:
                columns |= self._class_scores(model, columns)
        if self.spec.score_roles and "label" in roles:
            columns["positive"] = self._is_positive("label", columns["label"])
        if "weight" in roles:
            weight = self.numbers(roles["weight"])[0].cast(pl.Float64)
            columns["weighed"] = (weight.is_finite() & (weight >= 0)).fill_null(False)
            columns["weight"] = pl.when(columns["weighed"]).then(weight).otherwise(0.0)
        if "count" in roles:
            columns |= {"countable": self.count.is_not_null(), "count": self.stands_for}
        if "cluster" in roles:
            self.stages.append({"bucket": bucket(self.column(roles["cluster"])[0])})
            columns |= {"bucket": pl.col("bucket"), "clustered": pl.col("bucket").is_not_null()}
        return columns

    def _scores(self, model: Model, predicted: pl.Expr | None) -> dict[str, pl.Expr]:
        """The score, such that higher means `positive`, and the prediction that its threshold gives."""
        role, meaning, columns = model.score, model.score_means, {}
        score, precision = self.numbers(self.spec.roles[role])
        if predicted is None:
            met = score >= self.threshold(model).cast(precision)
            columns[model.prediction] = ~met if meaning == "negative" else met
            names = {True: self.spec.positive.name, False: NOT_POSITIVE}
            self.formatters[model.prediction] = lambda selected: selected.replace_strict(names)
        else:
            columns[model.scored] = score.is_not_null()
            if meaning == "predicted":
                score = pl.when(self._is_positive(model.prediction, predicted)).then(score).otherwise(1 - score)
        wide = score.cast(pl.Float64)
        # 1 - score would round tiny scores to one value, and lose their order.
        negated = {role: 0 - score, probability(role): 1 - wide}
        return columns | (negated if meaning == "negative" else {role: score, probability(role): wide})

    def _class_scores(self, model: Model, columns: Mapping[str, pl.Expr]) -> dict[str, pl.Expr]:
        """What a score for each class says of a row and, unless a column holds that, the prediction."""
        role = model.score
        scores, place = self.spec.class_scores[role], pl.lit(None, pl.Int16)
        if "label" in columns:
            labels = self.distinct(columns["label"])
            texts = self.formatted(labels.to_frame("label")).to_series()
            places = ranking.places(texts, scores, self.spec.positive.case_sensitive)
            place = columns["label"].replace_strict(labels, places, default=None, return_dtype=pl.Int16)
        array = score_array(scores, self)
        self.stages += ranking.stages(role, array, place, precision=self.type_of(array.arr.first()))
        if model.prediction in columns:
            return ranking.in_roles(role)
        self.formatters[model.prediction] = lambda best: pl.lit(pl.Series(scores.classes)).gather(best)
        return ranking.in_roles(role) | {model.prediction: ranking.best_class(role)}

    def threshold(self, model: Model) -> pl.Expr:
        rule = model.threshold
        if not isinstance(rule, SegmentThresholds):
            return pl.lit(rule, pl.Float64)
        segment = self.segment(rule.by)
        distinct = self.distinct(segment)
        texts = self.formatted(distinct.to_frame(key(rule.by))).to_series().to_list()
        listed: dict[str | None, str] = {}
        for value, threshold in rule.values.items():
            if rule.values[first := listed.setdefault(self.as_in(rule.by, value), value)] != threshold:
                raise InputError(
                    f"`score_threshold` gives {quoted([first, value])}, one value, two thresholds. Keep one."
                )
        self.used |= similar(rule.by, list(listed), pl.Series(texts, dtype=pl.String))
        self.used |= {(f"threshold:{model.score}", listed.get(text)) for text in (None, *texts)}
        thresholds = [rule.values[listed[text]] if text in listed else rule.default for text in texts]
        if None in thresholds:
            others = [text for text, threshold in zip(texts, thresholds, strict=True) if threshold is None]
            raise InputError(
                f"`score_threshold` has none for {quoted_values(others)} of {quoted([rule.by])}. "
                "List them under `values`, or give a `default`."
            )
        return segment.replace_strict(distinct, pl.Series(thresholds, dtype=pl.Float64), default=None)

    def _is_positive(self, role: str, column: pl.Expr) -> pl.Expr:
        """The classes that may occur are looked up first, so that no row's class need be written as text."""
        dtype = self.column(self.spec.roles[role])[1]
        if dtype == pl.Boolean:
            values = pl.DataFrame({"value": [False, True]})
        elif dtype.is_integer() and role not in self.spec.recodings:
            values = pl.DataFrame({"value": [self.spec.positive.key]}).cast(dtype, strict=False)
        else:
            values = self.distinct(column).to_frame()
        positives = values.filter(self.spec.positive.matches(self.formatters[role](pl.col("value"))))["value"]
        is_single = len(positives) == 1 and dtype.is_integer()
        return column == positives[0] if is_single else column.is_in(positives.implode())

    def cells(self, grouped: pl.DataFrame) -> pl.DataFrame:
        """Grouped rows with their values as text, and the `fault` that makes them invalid. No other rule says that."""
        for role in () if self.sets else self.spec.recodings.keys() & grouped.columns:
            written = grouped.select(self._written(role)(pl.col(role).unique())).to_series()
            self.used |= self.spec.recodings[role].used(written)
        texts = [each_distinct(grouped[name], write) for name, write in self.formatters.items() if name in grouped]
        absent = [pl.lit(None, pl.String).alias(name) for name in CLASS_COLUMNS if name not in grouped]
        # By the column that it reads: the role at fault, and the test. The first to hold is reported.
        tests = {"countable": ("count", ~pl.col("countable"))}
        for model in self.spec.models:
            predicting = model.prediction if model.prediction_column else model.score
            tests[model.prediction] = model.name or predicting, pl.col(model.prediction).is_null()
            tests[model.scored] = model.name or model.score, ~pl.col(model.scored)
        tests |= {"weighed": ("weight", ~pl.col("weighed")), "clustered": ("cluster", ~pl.col("clustered"))}
        fault = pl.coalesce(pl.when(test).then(pl.lit(role)) for name, (role, test) in tests.items() if name in grouped)
        cells = grouped.with_columns(*texts, *absent).with_columns(fault=fault)
        return cells.select(*CONFUSION_KEYS, pl.exclude(*CONFUSION_KEYS, *OUTCOME))

    def per_row(self, rows: pl.DataFrame, of_cell: pl.Expr) -> pl.Series:
        """For rows in roles, before any grouping: an expression of their `fault`, and of their classes as text."""
        outcome = rows.select(name for name in OUTCOME if name in rows)
        distinct = outcome.unique()
        return self.cells(distinct).select(of_cell).to_series().gather(positions(outcome, distinct))

    def classes(self, role: str) -> pl.Expr:
        name = self.spec.roles[role]
        written, recoding = self._written(role), self.spec.recodings.get(role)
        in_csv = bool(self.chunk.provenance(name).separator)
        known = None if role == "label" else self.spec.answers

        def spelled(value: pl.Expr) -> pl.Expr:
            text = as_class(written(value), recoding, in_csv)
            return known.folded(text) if known else text

        self.formatters[role] = spelled
        return self.column(name)[0]

    def _written(self, role: str) -> Callable[[pl.Expr], pl.Expr]:
        """A class as its column has it. In a CSV, `1,0` is 1.0 with a decimal comma."""
        name = self.spec.roles[role]
        dtype = self.column(name)[1]
        if self.chunk.provenance(name).separator:
            return lambda value: as_text(value, dtype).str.replace(r"^(-?\d+),00?$", "$1")
        return lambda value: as_text(value, dtype)

    def score_types(self) -> set[tuple[str, str]]:
        models = self.spec.models
        return {(model.score, str(self.numbers(model.score_column)[1])) for model in models if model.score_column}
