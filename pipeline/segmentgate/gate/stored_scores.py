"""The counts as they are stored: scores in coarse bins, and beside them the run's own figures that need finer ones."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import polars as pl

from segmentgate.counting.counts import Counts, Tables
from segmentgate.counting.histogram.coarse import coarsened, rounded_losses
from segmentgate.metrics.areas import FIGURES, HAS_LEEWAY
from segmentgate.metrics.classes import NO_CLASS, POSITIVE
from segmentgate.metrics.estimator import Estimator
from segmentgate.metrics.measurements import Measurements
from segmentgate.metrics.operating import as_counted
from segmentgate.metrics.registry import METRICS
from segmentgate.metrics.views.of_checks import AtThreshold, views
from segmentgate.plan.columns import (
    AREAS,
    BY_BUCKET,
    CLASS_SCORES,
    LOSSES,
    OPERATING,
    PREDICTED_SCORES,
    SCORE_OF,
    SCORES,
    SUMS,
    keys,
)


@np.errstate(divide="ignore", invalid="ignore", over="ignore")
def counts_to_store(measured: Measurements) -> Counts:
    config, counts = measured.plan.config, measured.counts
    tables = {name: each for name, each in counts.tables.items() if each and name not in (AREAS, OPERATING)}
    if not tables.keys() & {SCORES, CLASS_SCORES, LOSSES}:
        return replace(counts, tables=tables)
    if config.stored_scores == "exact":
        return replace(counts, tables=tables)
    measured = measured if config.paired else replace(measured, baseline=None)
    by_check = views(measured)
    points = list(_operating_points(by_check))
    thresholds = set(_thresholds(measured, points))
    for name in (SCORES, CLASS_SCORES, LOSSES):
        for each in tables.keys() & {name, BY_BUCKET[name]}:
            tables[each] = rounded_losses(tables[each]) if name == LOSSES else coarsened(tables[each], thresholds)
    if PREDICTED_SCORES in tables:
        tables[PREDICTED_SCORES] = coarsened(tables[PREDICTED_SCORES], thresholds)
    for name, frames in ((AREAS, list(_areas(measured, by_check))), (OPERATING, points)):
        if own := _by_segmentation(frames, measured):
            tables[name] = own
    return replace(counts, tables=tables)


def _models(measured: Measurements) -> Iterator[tuple[bool, Estimator]]:
    """Each with whether it is the baseline."""
    yield False, measured.model
    if measured.baseline:
        yield True, measured.baseline


def _operating_points(by_check: list[Measurements]) -> Iterator[pl.DataFrame]:
    """The cells of each check with a threshold of its own, where they are exact."""
    distinct = {
        (check.at, check.weighted): view
        for number, view in enumerate(by_check)
        if (check := view.plan.checks[number]).at
    }
    for (point, weighted), view in distinct.items():
        if not (point and isinstance(view, AtThreshold)):
            continue
        condition, level = point.condition
        for number, model in _models(view):
            if model.other_cells and len(model.other_cells.steps(None)[0]) > 1:
                continue
            yield model.cells.select(
                "id",
                model=pl.lit(number, pl.Int32),
                weighted=pl.lit(weighted),
                condition=pl.lit(condition),
                level=pl.lit(level, pl.Float64),
                threshold=pl.lit(view.thresholds[number], pl.Float64),
                positive=pl.when(pl.col("label") != NO_CLASS).then(pl.col("label") == POSITIVE),
                selected=pl.col("prediction") == POSITIVE,
                **{name: name for name in SUMS},
                sum_runs=pl.col("id").is_first_distinct().cast(pl.Float64),
            )


def _thresholds(measured: Measurements, points: list[pl.DataFrame]) -> Iterator[float]:
    """Those at which some stored table has counts, as the scores were counted."""
    config = measured.plan.config
    for number, role in enumerate(SCORE_OF.values()):
        own = {each for cells in points for each in cells.filter(model=number)["threshold"].unique()}
        if isinstance(threshold := config.thresholds.get(role), float | int):
            own.add(threshold)
        elif threshold:
            own |= {*threshold.values.values(), threshold.default} - {None}
        types = {dtype for held, dtype in measured.counts.score_types if held == role}
        yield from (as_counted(each, types, role in config.negated) for each in own)


def _areas(measured: Measurements, by_check: list[Measurements]) -> Iterator[pl.DataFrame]:
    """The areas that are known exactly: by weight and, if a check asks, by rows."""
    config = measured.plan.config
    weighings = {True: measured}
    for check, view in zip(config.checks, by_check, strict=True):
        if not check.weighted and METRICS[check.metric].statistic(config.task) in (SCORES, CLASS_SCORES):
            weighings[False] = view
    for weighted, view in weighings.items():
        for number, model in _models(view):
            lists = model.class_areas
            ranking = lists.ranking if lists else model.ranking
            if not (ranking and ranking.scores.height):
                continue
            name = pl.col("class").min() if lists else pl.lit(None, pl.String)
            sizes = ranking.scores.drop_nulls("positive").group_by("id").agg(name.alias("class"), pl.col(SUMS).sum())
            known = ranking.areas.filter(~HAS_LEEWAY).select("id", *FIGURES).join(sizes, "id")
            if lists:
                known = known.with_columns(id=pl.Series(lists.lists.ids, dtype=pl.Int64).gather(known["id"]))
            yield known.with_columns(model=int(number), weighted=weighted, sum_runs=1.0)


def _by_segmentation(frames: list[pl.DataFrame], measured: Measurements) -> Tables:
    """With each segment's values in place of its number. Tables are kept only beside the whole table's."""
    if not frames:
        return {}
    stacked, tables = pl.concat(frames), {}
    for number, columns in enumerate(measured.plan.segmentations):
        segments = measured.segments.filter(segmentation=number).select("id", *keys(columns))
        if (table := segments.join(stacked, "id").drop("id")).height:
            tables[columns] = table
    return tables if () in tables else {}
