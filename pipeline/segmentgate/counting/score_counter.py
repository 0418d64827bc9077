"""Collects scores by segment and true class, beside the confusion counts."""

import polars as pl

from segmentgate.config.fields import Segmentation
from segmentgate.config.model import Config
from segmentgate.counting.counts import CLASS_COLUMNS, keys
from segmentgate.counting.rows import Request, Rules
from segmentgate.counting.scores import LISTS, compacted, points
from segmentgate.counting.values import class_key, class_keys
from segmentgate.metrics.registry import METRICS

# Past these sizes, scores are counted only where a check asks. The whole table always has them.
MAX_UNASKED_SEGMENTS = 1_000
MAX_UNASKED_ROWS = 20_000_000
_BATCH_ROWS = 250_000


def asked_for(config: Config) -> set[Segmentation]:
    checks = [check for check in config.checks if METRICS[check.metric].needs_scores]
    return {(), *(columns for check in checks for columns in config.covered_by(check))}


def segmentations_to_score(config: Config, rows: int | None) -> tuple[Segmentation, ...]:
    if not config.columns.score:
        return ()
    small, asked = (rows or 0) <= MAX_UNASKED_ROWS, asked_for(config)
    return tuple(columns for columns in config.segmentations if small or columns in asked)


class ScoreCounter:
    """Only the finest segmentations take rows. The others are rolled up from them at the end."""

    def __init__(self, request: Request) -> None:
        self.asked = asked_for(request.config)
        self.keeps_unlabeled = request.scores_unlabeled
        self.rows = 0
        self.weighted = bool(request.config.columns.weight)
        (self.positive,) = class_keys([request.config.positive])
        self.scored = sorted(request.scored, key=len, reverse=True)
        self.waiting = {columns: [self._no_lists(columns)] for columns in self.scored if not self._finer(columns)}

    def add(self, rows: pl.LazyFrame, rules: Rules) -> None:
        if not self.scored:
            return
        schema = rows.collect_schema()
        if "weight" in schema:
            rows = rows.filter(pl.col("weight") > 0)
        classes = [part for part in CLASS_COLUMNS if part in schema]
        for batch in rows.drop_nulls("score").collect_batches(chunk_size=_BATCH_ROWS):
            self.rows += batch.height
            # A CSV's length is not known beforehand.
            while self.rows > MAX_UNASKED_ROWS and (unasked := self.waiting.keys() - self.asked):
                self._give_up(unasked.pop())
            counted = self._counted(batch, classes, rules)
            pending = list(self.waiting) if counted.height else []
            while pending:
                pending += self._add(counted, pending.pop(), rules)

    def tables(self) -> dict[Segmentation, pl.DataFrame]:
        tables = {columns: compacted(waiting) for columns, waiting in self.waiting.items()}
        for columns in self.scored:
            if columns not in tables:
                source = min((tables[finer] for finer in self._finer(columns)), key=points)
                tables[columns] = compacted([_coarsened(source, columns)])
        return tables

    def _finer(self, columns: Segmentation) -> list[Segmentation]:
        return [other for other in self.scored if set(columns) < set(other)]

    def _no_lists(self, columns: Segmentation) -> pl.DataFrame:
        owners = dict.fromkeys(keys(columns), pl.String) | dict.fromkeys(("positive", "of_baseline"), pl.Boolean)
        return pl.DataFrame(schema=owners | dict.fromkeys(LISTS if self.weighted else LISTS[:2], pl.List(pl.Float64)))

    def _counted(self, batch: pl.DataFrame, classes: list[str], rules: Rules) -> pl.DataFrame:
        """The rows that are valid and, unless the request says otherwise, labelled, each marked as positive or not."""
        tests = {}
        for part in classes:
            values = batch.select(pl.col(part).unique()).with_columns(text=rules.spellings[part](pl.col(part)))
            if values["text"].has_nulls():
                tests[part] = pl.col(part).is_in(values.drop_nulls("text")[part].implode())
            if part == "label":
                positives = values.filter(class_key(pl.col("text")) == self.positive)[part]
        positive = pl.col("label").is_in(positives.implode())
        if self.keeps_unlabeled and "label" in tests:
            positive = pl.when(tests.pop("label")).then(positive)
        return (batch.filter(*tests.values()) if tests else batch).with_columns(positive=positive)

    def _add(self, counted: pl.DataFrame, columns: Segmentation, rules: Rules) -> list[Segmentation]:
        """Returns the segmentations that must take the rows instead, if this one has grown too large."""
        sums = {"weight": pl.col("weight"), "squared": pl.col("weight") ** 2} if self.weighted else {}
        added = []
        for name in counted.schema.keys() & {"score", "baseline_score"}:
            lists = counted.group_by(*keys(columns), "positive").agg(score=pl.col(name).cast(pl.Float64), **sums)
            spelled = (rules.spellings[key](pl.col(key)).alias(key) for key in keys(columns))
            added.append(
                lists.select(*spelled, "positive", pl.lit(name != "score").alias("of_baseline"), "score", *sums)
            )
        waiting = self.waiting[columns]
        if columns not in self.asked:
            segments = pl.concat(table.select(keys(columns)) for table in (*waiting, *added)).n_unique()
            if segments > MAX_UNASKED_SEGMENTS:
                return self._give_up(columns)
        waiting += added
        if sum(map(points, waiting[1:])) >= 2 * max(_BATCH_ROWS, points(waiting[0])):
            waiting[:] = [compacted(waiting)]
        return []

    def _give_up(self, columns: Segmentation) -> list[Segmentation]:
        self.scored.remove(columns)
        tables = self.waiting.pop(columns)
        heirs = [other for other in self.scored if other not in self.waiting and not self._finer(other)]
        self.waiting |= {heir: [_coarsened(table, heir) for table in tables] for heir in heirs}
        return heirs


def _coarsened(table: pl.DataFrame, columns: Segmentation) -> pl.DataFrame:
    return table.select(*keys(columns), "positive", "of_baseline", *(name for name in LISTS if name in table))
