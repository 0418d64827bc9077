"""Rows that were chosen for labelling and left blank, taken as errors. Skipping the hard ones must not help."""

from collections.abc import Iterator
from functools import partial

import polars as pl

from segmentgate.config.checks import Check
from segmentgate.metrics.designs.stratified import in_strata
from segmentgate.metrics.measurements import Measurements
from segmentgate.metrics.registry import METRICS


def with_blanks_wrong(view: Measurements, check: Check) -> Iterator[Measurements]:
    """Nothing where no row is blank. Among many classes an error may be any class's miss, so each has a view."""
    if not view.model.cells["blank"].any():
        return
    classes = max(len(view.classes.names), 2)
    by_class = not view.plan.binary and check.metric != "accuracy"
    named = view.classes.numbers(check.classes) if check.classes and METRICS[check.metric].per_class else range(classes)
    for label in named if by_class else [0]:
        yield view.with_cells(partial(_as_errors, label=label, other=(label + 1) % classes))


def _as_errors(cells: pl.DataFrame, label: int, other: int) -> pl.DataFrame:
    wrong = pl.when(pl.col("prediction") == label).then(other).otherwise(label).cast(pl.Int32)
    return in_strata(cells.with_columns(label=pl.when("blank").then(wrong).otherwise("label")))
