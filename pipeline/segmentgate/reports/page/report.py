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

_FAIRNESS_SUMMARIES = 8


def write_page(result: Assessment, file: BinaryIO, trends: pl.DataFrame | None = None) -> None:
    """`trends` holds the metrics of earlier runs."""
    ranked = result.ranked_segments
    render(
        "report.html",
        file,
        run=result.run,
        result=result,
        digest=digest,
        unit=UNIT,
        opening=opening(result),
        panels=check_panels(result),
        unchecked=unchecked_panels(result),
        segments=segment_listing(result, ranked),
        matrices=matrices(result, ranked),
        grids=grids(result, ranked),
        classes=class_listing(result),
        curve_sets=curve_sets(result, ranked),
        fairness=digest.widest_fairness(result, _FAIRNESS_SUMMARIES),
        changes=change_listing(result),
        trends=trend_charts(result, ranked, trends),
        record=record(result),
    )
