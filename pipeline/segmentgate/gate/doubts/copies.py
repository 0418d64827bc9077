"""Answers that are too much like the labels, or like the baseline's, to be a model's own.

They depend on the threshold, so each comes with the whole table that it is about: `tune` stacks many.
"""

from collections.abc import Iterator, Sequence

import polars as pl

from segmentgate.config.doubts import Doubt
from segmentgate.gate.doubts.baseline import own_baseline, shared_source
from segmentgate.gate.doubts.classes import labelled_cells
from segmentgate.gate.origin import Origin
from segmentgate.metrics.classes import NO_CLASS
from segmentgate.metrics.measurements import Measurements
from segmentgate.phrases import plural

# Agreement is telling from so many rows, of which so many could easily have differed.
_ROWS, _HARD_ROWS = 500, 50
_LABEL, _PREDICTION, _SUPPORT = map(pl.col, ("label", "prediction", "support"))


def copied_answers(measured: Measurements, origins: Sequence[Origin]) -> Iterator[tuple[int, Doubt]]:
    is_whole = pl.col("id").is_in(measured.segments["whole"].unique().implode())
    cells = measured.model.cells.filter(is_whole)
    yield from _of_labels(cells.filter(_LABEL != NO_CLASS), labelled_cells(measured.model).filter(is_whole))
    if measured.plan.paired:
        yield from _of_baseline(cells, measured, origins)


def _of_labels(cells: pl.DataFrame, by_class: pl.DataFrame) -> Iterator[tuple[int, Doubt]]:
    overall_ids = cells.group_by("id").agg(rows=_SUPPORT.sum(), agree=(_LABEL == _PREDICTION).all())
    sizes = by_class.group_by("id", "label").agg(_SUPPORT.sum())
    classes = sizes.group_by("id").agg(commonest=_SUPPORT.max(), in_classes=_SUPPORT.sum())
    outside = pl.max_horizontal("rows", "in_classes") - pl.col("commonest")
    perfect = overall_ids.join(classes, "id").filter("agree", pl.col("rows") >= _ROWS, outside >= _HARD_ROWS)
    for whole, rows in perfect.select("id", pl.col("rows").cast(pl.Int64)).rows():
        facts = (
            f"The prediction equals the label in every one of {plural(rows, 'row')}. "
            "Check that neither column was written from the other, and that the label is not among the features."
        )
        yield whole, Doubt("perfect_agreement", facts)


def _of_baseline(cells: pl.DataFrame, measured: Measurements, origins: Sequence[Origin]) -> Iterator[tuple[int, Doubt]]:
    config = measured.plan.config
    compared = [check for check in config.checks if check.against == "baseline"]
    if compared and all(check.needs_scores for check in compared):
        return
    agree = pl.col("baseline") == _PREDICTION
    errors = _SUPPORT.filter(_LABEL != NO_CLASS, _LABEL != _PREDICTION).sum()
    same = cells.group_by("id").agg(rows=_SUPPORT.sum(), errors=errors, agree=agree.all()).filter("agree")
    if config.multilabel:  # Its cells tell only whether a set is right.
        members = labelled_cells(measured.model).filter(~agree)
        same = same.join(members, "id", "anti")
    place = shared_source(config, origins)
    for whole, rows, wrong in same.select("id", pl.col("rows", "errors").cast(pl.Int64)).rows():
        if place:
            yield whole, own_baseline(f"The model and its baseline are both {place}")
        elif rows >= _ROWS and wrong >= _HARD_ROWS:
            seen = f"The model and its baseline answer alike in all {rows:,} rows, and share {wrong:,} mistakes"
            yield whole, own_baseline(seen)
