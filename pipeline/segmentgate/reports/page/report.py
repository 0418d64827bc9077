"""report.html."""

from typing import BinaryIO

import polars as pl

from segmentgate.gate.assessment import Assessment
from segmentgate.reports import digest
from segmentgate.reports.page.curves import curve_sets
from segmentgate.reports.page.grids import grids
from segmentgate.reports.page.listings import change_listing, class_listing, segment_listing
from segmentgate.reports.page.matrices import matrices
from segmentgate.reports.page.opening import opening
from segmentgate.reports.page.panels import check_panels, unchecked_panels
from segmentgate.reports.page.record import record
from segmentgate.reports.page.rendering import render
from segmentgate.reports.page.scales import UNIT
from segmentgate.reports.page.trends import trend_charts
from segmentgate.reports.selections import selections

_FAIRNESS_SUMMARIES = 8
_SELECTIONS = 300
# The parts that a page has only with labels, or only without.
_ABSENT: dict[str, object] = {
    name: []
    for name in ("selections", "unchecked", "matrices", "grids", "classes", "curve_sets", "fairness", "changes")
}


def write_page(result: Assessment, file: BinaryIO, trends: pl.DataFrame | None = None) -> None:
    """`trends` holds the metrics of earlier runs."""
    ranked = result.ranked_segments
    content = (
        _with_labels(result, ranked) if result.config.labelled else {"selections": selections(result, _SELECTIONS)}
    )
    render(
        "report.html",
        file,
        run=result.run,
        result=result,
        digest=digest,
        unit=UNIT,
        opening=opening(result),
        panels=check_panels(result),
        segments=segment_listing(result, ranked),
        trends=trend_charts(result, ranked, trends),
        record=record(result),
        **_ABSENT | content,
    )


def _with_labels(result: Assessment, ranked: pl.DataFrame) -> dict[str, object]:
    return {
        "unchecked": unchecked_panels(result),
        "matrices": [] if result.config.multilabel else matrices(result, ranked),
        "grids": grids(result, ranked),
        "classes": class_listing(result),
        "curve_sets": curve_sets(result, ranked),
        "fairness": digest.widest_fairness(result, _FAIRNESS_SUMMARIES),
        "changes": change_listing(result),
    }
