"""Collects scores by segment and true class, beside the confusion counts."""

from collections.abc import Mapping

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
_BATCH_ROWS = 500_000


def asked_for(config: Config) -> set[Segmentation]:
    checks = [check for check in config.checks if METRICS[check.metric].needs_scores]
    return {(), *(columns for check in checks for columns in config.covered_by(check))}


def segmentations_to_score(config: Config, rows: int | None) -> tuple[Segmentation, ...]:
    if not config.columns.score:
        return ()
    small, asked = (rows or 0) <= MAX_UNASKED_ROWS, asked_for(config)
    return tuple(columns for columns in config.segmentations if small or columns in asked)


class ScoreCounter:
    def __init__(self, request: Request) -> None:
        self.asked = asked_for(request.config)
        (self.positive,) = class_keys([request.config.positive])
        self.waiting: dict[Segmentation, list[pl.DataFrame]] = {columns: [] for columns in request.scored}

    def add(self, rows: pl.LazyFrame, rules: Rules, distinct: Mapping[str, int]) -> None:
        for columns in list(self.waiting):
            # Spellings of one value merge later, hence the margin.
            if any(distinct[name] > 2 * MAX_UNASKED_SEGMENTS for name in keys(columns)) and columns not in self.asked:
                del self.waiting[columns]
        if not self.waiting:
            return
        schema = rows.collect_schema()
        if "weight" in schema:
            rows = rows.filter(pl.col("weight") > 0)
        classes = [part for part in CLASS_COLUMNS if part in schema]
        for batch in rows.drop_nulls("score").collect_batches(chunk_size=_BATCH_ROWS):
            counted = self._counted(batch, classes, rules)
            for columns in list(self.waiting) if counted.height else ():
                self._add(counted, columns, rules)

    def _counted(self, batch: pl.DataFrame, classes: list[str], rules: Rules) -> pl.DataFrame:
        """The rows that are valid and labelled, each marked as positive or not."""
        tests = []
        for part in classes:
            values = batch.select(pl.col(part).unique()).with_columns(text=rules.spellings[part](pl.col(part)))
            if values["text"].has_nulls():
                tests.append(pl.col(part).is_in(values.drop_nulls("text")[part].implode()))
            if part == "label":
                positives = values.filter(class_key(pl.col("text")) == self.positive)[part]
        marked = batch.filter(tests) if tests else batch
        return marked.with_columns(positive=pl.col("label").is_in(positives.implode()))

    def _add(self, counted: pl.DataFrame, columns: Segmentation, rules: Rules) -> None:
        sums = {"weight": pl.col("weight"), "squared": pl.col("weight") ** 2} if "weight" in counted else {}
        waiting = self.waiting[columns]
        for name in counted.schema.keys() & {"score", "baseline_score"}:
            lists = counted.group_by(*keys(columns), "positive").agg(score=pl.col(name).cast(pl.Float64), **sums)
            spelled = (rules.spellings[key](pl.col(key)).alias(key) for key in keys(columns))
            of_baseline = pl.lit(name != "score").alias("of_baseline")
            waiting.append(lists.select(*spelled, "positive", of_baseline, *(name for name in LISTS if name in lists)))
        if columns not in self.asked:
            segments = pl.concat(table.select(keys(columns)) for table in waiting).n_unique()
            if segments > MAX_UNASKED_SEGMENTS:
                del self.waiting[columns]
                return
        if sum(map(points, waiting[1:])) >= max(2 * _BATCH_ROWS, points(waiting[0])):
            waiting[:] = [compacted(waiting)]

    def tables(self) -> dict[Segmentation, pl.DataFrame]:
        return {columns: compacted(waiting) for columns, waiting in self.waiting.items() if waiting}
