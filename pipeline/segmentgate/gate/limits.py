"""The limits on pairs and on findings, which are held before anything is measured."""

from collections.abc import Sequence

import polars as pl

from segmentgate.config.checks import Check
from segmentgate.counting.counts import MAX_PAIRS, refuse_many_pairs
from segmentgate.errors import InputError
from segmentgate.gate.coverage import covered
from segmentgate.metrics.classes import NO_CLASS
from segmentgate.metrics.measurements import Measurements

MAX_FINDINGS = 10_000_000


def refuse_many_classes(measured: Measurements, most: int = MAX_PAIRS) -> None:
    """The labelled cells show the pairs of a segment and a class at a fraction of what their matrices would cost."""
    classes = len(measured.classes.names) + 1
    if measured.plan.task != "multiclass" or measured.segments.height * classes <= most:
        return
    cells = measured.model.cells.lazy().filter(pl.col("label") != NO_CLASS)
    pairs = pl.concat(cells.select(pair=pl.col("id") * classes + pl.col(part)) for part in ("label", "prediction"))
    refuse_many_pairs(pairs.collect().to_series().sort().n_unique(), most)


def refuse_many_findings(views: Sequence[Measurements], most: int = MAX_FINDINGS) -> None:
    """`views` holds the counts as each check sees them."""
    if sum(view.segments.height * max(len(view.classes.names), 1) for view in views) <= most:
        return
    findings = 0
    for number, view in enumerate(views):
        findings += _findings(view.plan.checks[number], view)
        if findings > most:
            raise InputError(
                f"the checks and their segments make more than {most:,} findings, the limit. "
                "Use coarser segmentations, or narrow each check with its `segments`."
            )


def _findings(check: Check, view: Measurements) -> int:
    """A segment that the others are compared with has none of its own."""
    targets = covered(check, view)
    if check.against in (None, "overall", "baseline"):
        return targets.height
    return targets.height - targets.n_unique(["segmentation", "class"])
