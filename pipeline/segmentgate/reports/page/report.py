"""report.html."""

from concurrent.futures import ThreadPoolExecutor
from typing import BinaryIO

import polars as pl

from segmentgate.gate.assessment import Assessment
from segmentgate.metrics.fairness import Fairness, Gap
from segmentgate.reports import digest
from segmentgate.reports.page.curves import curve_sets
from segmentgate.reports.page.explorer import explorer
from segmentgate.reports.page.grids import grids
from segmentgate.reports.page.listings import change_listing, class_listing, known_segments, segment_listing
from segmentgate.reports.page.matrices import matrices
from segmentgate.reports.page.opening import opening
from segmentgate.reports.page.panels import check_panels, unchecked_panels
from segmentgate.reports.page.record import record
from segmentgate.reports.page.rendering import asset, render
from segmentgate.reports.page.scales import UNIT
from segmentgate.reports.page.signing import signed
from segmentgate.reports.page.trends import trend_charts
from segmentgate.reports.selections import selections

_FAIRNESS_SUMMARIES = 8
_FEW_CASES = 30
_SELECTIONS = 300
# The parts that a page has only with labels, or only without.
_ABSENT: dict[str, object] = {
    name: []
    for name in ("selections", "unchecked", "matrices", "grids", "classes", "curve_sets", "fairness", "changes")
}


def write_page(result: Assessment, file: BinaryIO, trends: pl.DataFrame | None = None) -> None:
    """`trends` holds the metrics of earlier runs."""
    ranked = known_segments(result)
    segments, followed = segment_listing(result, ranked), trend_charts(result, ranked, trends)
    with ThreadPoolExecutor(1) as aside:  # Polars and zlib pack the explorer's data while Python draws the rest.
        packed = aside.submit(explorer, result, ranked, segments, followed)
        labelled = result.config.labelled
        content = _with_labels(result, ranked) if labelled else {"selections": selections(result, _SELECTIONS)}
        render(
            "report.html",
            file,
            run=result.run,
            result=result,
            digest=digest,
            unit=UNIT,
            script=asset("page.js", "segment.js", "explorer.js"),
            opening=opening(result),
            signed=signed(result),
            panels=check_panels(result),
            segments=segments,
            packed=packed,
            trends=followed,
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
        "fairness": _fairness(result),
        "few_cases": _FEW_CASES,
        "changes": change_listing(result),
    }


def _fairness(result: Assessment) -> list[Fairness]:
    """The widest gaps first, but those that rest on a few cases after all others."""

    def solid(gap: Gap) -> bool:
        return all(end and end.support >= _FEW_CASES for end in (gap.lowest, gap.highest))

    def width(summary: Fairness) -> float:
        return max((gap.difference or 0 for gap in summary.gaps.values() if solid(gap)), default=-1)

    return sorted(digest.widest_fairness(result, len(result.fairness)), key=width, reverse=True)[:_FAIRNESS_SUMMARIES]
