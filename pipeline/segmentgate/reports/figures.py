"""The tables of segments and of classes, as text that the terminal, Markdown and a notebook each lay out."""

from collections import defaultdict
from dataclasses import dataclass

import polars as pl

from segmentgate.config.model import Config
from segmentgate.gate.assessment import Assessment, headline_metrics
from segmentgate.metrics.measurements import targets_of
from segmentgate.metrics.registry import METRICS
from segmentgate.phrases import amount, decimal, plural
from segmentgate.reports.names import told_apart

CLASS_METRICS = ["recall", "precision", "f1"]


@dataclass(frozen=True)
class Line:
    name: str
    figures: list[str]
    # That of its worst finding. Without one it is `reference`, `highest` or `unchecked`.
    standing: str = "unchecked"
    starts_group: bool = False


@dataclass(frozen=True)
class Figures:
    heading: str
    # What each line is of, and what each of its figures is.
    subject: str
    headers: list[str]
    lines: list[Line]
    notes: list[str]

    @property
    def has_standings(self) -> bool:
        return self.subject == "segment"


def bounds_by_metric(config: Config) -> defaultdict[str, set[float]]:
    """Those on each metric's own value, in any segment. A figure must not be rounded onto one, or across it."""
    bounds = defaultdict[str, set[float]](set)
    for check in config.checks:
        if check.kind == "value":
            pairs = [check.bounds(), *map(check.bounds, check.overrides)]
            bounds[check.metric].update(bound for pair in pairs for bound in pair if bound is not None)
    return bounds


def of_segments(frame: pl.DataFrame | pl.LazyFrame, ids: pl.Series) -> pl.DataFrame:
    """Its rows of these segments. A join would first hash all of a frame that may have millions."""
    return frame.lazy().filter(pl.col("id").is_in(ids.implode())).collect()


def rows_so_far(table: pl.LazyFrame, ids: pl.Series) -> pl.Series:
    """For each of these segments, how many of the table's rows it and those before it have."""
    sizes = table.group_by("id").agg(rows=pl.len().cast(pl.Int64))
    listed = ids.to_frame("id").lazy().join(sizes, "id", "left", maintain_order="left")
    return listed.select(pl.col("rows").fill_null(0).cum_sum()).collect().to_series()


def worst_first(result: Assessment) -> pl.DataFrame:
    """The whole table, then the segments that have rows or findings, from the worst.

    Those without a finding go by the first headline metric, and one that others are compared with is a `reference`.
    """
    unchecked = pl.col("standing").is_null() & (pl.col("id") != 0)
    ranked = result.ranked_segments.filter(pl.col("present") | pl.col("standing").is_not_null())
    if (rest := ranked.filter(unchecked)).height:
        metric = METRICS[headline_metrics(result.config)[0]]
        values = result.metrics.filter(metric=metric.name).group_by("id").agg(pl.col("value").min()).collect()
        rest = rest.join(values, "id", "left", maintain_order="left")
        rest = rest.sort("value", descending=metric.higher_is_better is False, nulls_last=True, maintain_order=True)
        ranked = pl.concat([ranked.filter(~unchecked), rest.drop("value")])
    references = result.findings["comparison"].struct.field("reference").drop_nulls().unique()
    reference = pl.when(pl.col("segment").is_in(references.implode())).then(pl.lit("reference"))
    return ranked.with_columns(pl.col("standing").fill_null(reference))


def segment_figures(result: Assessment, most: int, *, metrics: int = 4, width: int = 80) -> Figures:
    """Every segment in its natural order or, of more than `most`, the worst."""
    ranked, headline = worst_first(result), headline_metrics(result.config)[:metrics]
    shown = ranked.head(most) if ranked.height > most else ranked.sort("id")
    measured = of_segments(result.metrics, shown["id"]).select("id", "metric", "value")
    values = {(segment, metric): value for segment, metric, value in measured.rows()}
    labels = told_apart(shown["name"], width)
    lines, bounds = [], bounds_by_metric(result.config)
    for segment, name, rows, standing in shown.select("id", "name", "rows", "standing").rows():
        figures = [decimal(values.get((segment, metric)), bounds=bounds[metric]) for metric in headline]
        lines.append(Line(labels[name], [f"{rows or 0:,}", *figures], standing or "unchecked"))
    cut = f"The worst of {plural(ranked.height, 'segment')}; metrics.parquet has them all."
    return Figures("Segments", "segment", ["rows", *headline], lines, [cut] if ranked.height > most else [])


def class_figures(result: Assessment, most: int, *, width: int = 80) -> Figures:
    """The whole table's classes, from the lowest F1."""
    whole = result.metrics.filter(id=0).collect()
    classes = whole.filter(metric="f1").sort("value", "class", nulls_last=True)
    shown = targets_of(classes.head(most))
    cells = result.measured.model.labelled.tally(shown).weight
    values = {(number, metric): value for number, metric, value in whole.select("class", "metric", "value").rows()}
    names = result.measured.classes.names
    labels = told_apart((names[number] for number in shown.classes), width)
    lines, bounds = [], bounds_by_metric(result.config)
    for number, *counts in zip(shown.classes, cells.tp, cells.fn, cells.fp, strict=True):
        figures = [decimal(values[number, metric], bounds=bounds[metric]) for metric in CLASS_METRICS]
        lines.append(Line(labels[names[number]], [*map(amount, counts), *figures]))
    cut = f"The lowest F1 of {classes.height:,} classes; metrics.parquet has them all."
    headers = ["found", "missed", "false alarms", *CLASS_METRICS]
    return Figures("Classes", "class", headers, lines, [cut] if classes.height > most else [])
