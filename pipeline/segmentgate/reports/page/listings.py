"""The tables that sort and filter: segments, classes, and changes from the baseline."""

from dataclasses import dataclass
from typing import Any

import polars as pl

from segmentgate.gate.assessment import Assessment, headline_metrics
from segmentgate.gate.findings import worst_standings
from segmentgate.metrics.classes import NO_CLASS
from segmentgate.reports.figures import CLASS_METRICS, of_segments, worst_first
from segmentgate.reports.page.scales import UNIT, Scale

# As many as read without JavaScript. The explorer holds the others.
_SEGMENTS = 100
_CLASSES = 300
_DROPS = 30
_METRICS = 6


@dataclass(frozen=True)
class Listing:
    """The rows shown, and how many there are."""

    rows: list[dict[str, Any]]
    total: int
    metrics: list[str]
    scale: Scale = UNIT


def ranked_segments(result: Assessment) -> pl.DataFrame:
    """From the worst, each with the `margin` by which its worst finding is inside its bounds."""
    value = pl.col("value")
    margins = result.findings.select("rank", margin=pl.min_horizontal(value - pl.col("min"), pl.col("max") - value))
    ranked = worst_first(result).join(margins, "rank", "left", maintain_order="left")
    return ranked.with_columns(pl.col("rows", "invalid", "unlabeled").fill_null(0))


def segment_listing(result: Assessment, ranked: pl.DataFrame) -> Listing:
    """A row's `cells` holds those of the metrics that the segment has."""
    shown, metrics = ranked.head(_SEGMENTS), headline_metrics(result.config)[:_METRICS]
    rows: dict[int, dict[str, Any]] = {row["id"]: row | {"cells": {}} for row in shown.to_dicts()}
    values = of_segments(result.metrics, shown["id"])
    for metric in metrics:
        for segment, value in values.filter(metric=metric).select("id", "value").rows():
            rows[segment]["cells"][metric] = value
    return Listing(list(rows.values()), ranked.height, metrics)


def class_listing(result: Assessment) -> Listing | None:
    """The whole table's classes, from the lowest F1, each with its worst finding in any segment."""
    if result.config.binary:
        return None
    values = result.metrics.filter(pl.col("class") != NO_CLASS, pl.col("metric").is_in(CLASS_METRICS), id=0).collect()
    classes = values.filter(metric="f1").sort("value", "class", nulls_last=True)["class"]
    cells = {(row["class"], row["metric"]): row for row in values.to_dicts()}
    standings = dict(worst_standings(result.findings, "class").select("class", "standing").rows())
    names = result.measured.classes.names
    rows = [
        {"name": names[number], "standing": standings.get(names[number])}
        | {metric: cells[number, metric] for metric in CLASS_METRICS}
        for number in classes.head(_CLASSES)
    ]
    return Listing(rows, len(classes), CLASS_METRICS)


def change_listing(result: Assessment) -> Listing | None:
    """The whole table's changes, then the segments' drops. `total` counts those drops."""
    if not (result.changes and result.changes.metrics.height):
        return None
    drops = result.changes.worse.filter(pl.col("id") != 0).drop("sure")
    shown = pl.concat([result.changes.metrics.filter(id=0), drops.head(_DROPS)])
    shown = shown.with_columns(name=result.segments["name"].gather(shown["id"]))
    scale = Scale.around([0, *shown["difference"], *shown["low"], *shown["high"]])
    return Listing(shown.to_dicts(), drops.height, shown["metric"].unique(maintain_order=True).to_list(), scale)
