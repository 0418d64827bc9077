"""A model that mostly gives no class, under checks that only count its false alarms."""

from collections.abc import Iterator, Sequence
from typing import Any

import polars as pl

from segmentgate.config.doubts import Doubt
from segmentgate.gate.doubts.classes import labelled_cells
from segmentgate.gate.doubts.passes import THIN_SUPPORT
from segmentgate.gate.doubts.segments import in_segments
from segmentgate.gate.measured_checks import MeasuredCheck
from segmentgate.metrics.measurements import Measurements
from segmentgate.metrics.registry import METRICS

# A refusal is nobody's false alarm, so it costs nothing in these.
_BLIND = {"precision", "macro_precision", "weighted_precision", "specificity", "fpr", "lr_positive", "selection_rate"}


def refusal_doubts(checks: Sequence[MeasuredCheck], measured: Measurements) -> Iterator[Doubt]:
    """For the segments where most answers are no class, and no blocking check counts those as misses."""
    plan = measured.plan
    of_answers = {n: check.metric for n, check in enumerate(plan.checks) if METRICS[check.metric].follows_threshold}
    blind = [number for number, metric in of_answers.items() if metric in _BLIND]
    if plan.task != "multiclass" or not plan.labelled or not blind:
        return
    number, rows = pl.col("number"), pl.col("rows")
    gated = pl.concat(checks[each].findings.filter("blocking").select("id", "number") for each in of_answers)
    unguarded = gated.filter(number.is_in(blind).all().over("id"))
    cells = labelled_cells(measured.model)
    is_stray = ~pl.col("prediction").is_in(cells["label"].unique().implode())
    answers = cells.group_by("id").agg(stray=rows.filter(is_stray).sum(), answers=rows.sum())
    found = answers.filter(
        pl.col("id").is_in(unguarded["id"].implode()),
        pl.col("stray") >= THIN_SUPPORT,
        pl.col("stray") * 2 > pl.col("answers"),
    )

    def seen(case: dict[str, Any]) -> str:
        share = f"{case['stray']:,.0f} of {case['answers']:,.0f} answers"
        return f"{share} are no class of the labels, and no check there counts them as misses"

    advice = "Add a floor on `recall` or `accuracy`."
    yield from in_segments("unanswered_rows", found.sort(-pl.col("stray").cast(pl.Int64), "id"), measured, seen, advice)
