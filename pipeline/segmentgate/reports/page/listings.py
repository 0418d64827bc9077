"""The tables that sort and filter: segments, classes, and changes from the baseline."""

from dataclasses import dataclass
from typing import Any

import polars as pl

from segmentgate.gate.assessment import Assessment, headline_metrics
from segmentgate.gate.findings import worst_standings
from segmentgate.metrics.classes import NO_CLASS
from segmentgate.reports.digest import worst_first
from segmentgate.reports.page.scales import UNIT, Scale

# As many as read without JavaScript. The explorer holds the others.
_SEGMENTS = 100
_CLASSES = 300
_DROPS = 30
_METRICS = 6
_CLASS_METRICS = ["recall", "precision", "f1"]


@dataclass(frozen=True)
class Listing:
    """The rows shown, and how many there are."""

    rows: list[dict[str, Any]]
    total: int
    metrics: list[str]
    scale: Scale = UNIT


def known_segments(result: Assessment) -> pl.DataFrame:
    """From the worst, each with the `margin` by which its worst finding is inside its bounds."""
    known = worst_first(result).filter(pl.col("present") | pl.col("standing").is_not_null())
    value, findings = pl.col("value"), result.findings
    margins = findings.select("rank", margin=pl.min_horizontal(value - pl.col("min"), pl.col("max") - value))
    references = findings["comparison"].struct.field("reference").drop_nulls().unique()
    reference = pl.when(pl.col("segment").is_in(references.implode())).then(pl.lit("reference"))
    known = known.join(margins, "rank", "left", maintain_order="left")
    return known.with_columns(pl.col("standing").fill_null(reference))


def segment_listing(result: Assessment, known: pl.DataFrame) -> Listing:
    counts = pl.col("rows", "invalid", "unlabeled").fill_null(0)
    table = known.head(_SEGMENTS).select("id", "name", "standing", "margin", counts)
    metrics = headline_metrics(result.config)[:_METRICS]
    values = result.metrics.filter(pl.col("metric").is_in(metrics)).join(table, "id", "semi")
    cells = {(number, metric): value for number, metric, value in values.select("id", "metric", "value").rows()}
    rows = [
        row | {"cells": {metric: cells[row["id"], metric] for metric in metrics if (row["id"], metric) in cells}}
        for row in table.to_dicts()
    ]
    return Listing(rows, known.height, metrics)


def class_listing(result: Assessment) -> Listing | None:
    """The whole table's classes, from the lowest F1, each with its worst finding in any segment."""
    if result.config.binary:
        return None
    values = result.metrics.filter(pl.col("class") != NO_CLASS, pl.col("metric").is_in(_CLASS_METRICS), id=0)
    classes = values.filter(metric="f1").sort("value", "class", nulls_last=True)["class"]
    cells = {(row["class"], row["metric"]): row for row in values.to_dicts()}
    standings = dict(worst_standings(result.findings, "class").select("class", "standing").rows())
    names = result.measured.classes.names
    rows = [
        {"name": names[number], "standing": standings.get(names[number])}
        | {metric: cells[number, metric] for metric in _CLASS_METRICS}
        for number in classes.head(_CLASSES)
    ]
    return Listing(rows, len(classes), _CLASS_METRICS)


def change_listing(result: Assessment) -> Listing | None:
    """The whole table's changes, then the segments' drops. `total` counts those drops."""
    if not result.changes:
        return None
    drops = result.changes.worse.filter(pl.col("id") != 0).drop("sure")
    shown = pl.concat([result.changes.metrics.filter(id=0), drops.head(_DROPS)])
    shown = shown.with_columns(name=result.segments["name"].gather(shown["id"]))
    scale = Scale.around([0, *shown["difference"], *shown["low"], *shown["high"]])
    return Listing(shown.to_dicts(), drops.height, shown["metric"].unique(maintain_order=True).to_list(), scale)
