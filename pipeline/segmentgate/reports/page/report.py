"""report.html."""

from concurrent.futures import ThreadPoolExecutor
from typing import BinaryIO

import polars as pl

from segmentgate.gate.assessment import Assessment
from segmentgate.reports import gaps
from segmentgate.reports.confusion import commonest_mistakes
from segmentgate.reports.digest import row_account
from segmentgate.reports.figures import bounds_by_metric
from segmentgate.reports.page.curves import curve_sets
from segmentgate.reports.page.explorer import explorer
from segmentgate.reports.page.grids import grids
from segmentgate.reports.page.listings import change_listing, class_listing, ranked_segments, segment_listing
from segmentgate.reports.page.matrices import matrices
from segmentgate.reports.page.opening import opening
from segmentgate.reports.page.panels import check_panels, unchecked_panels
from segmentgate.reports.page.record import record
from segmentgate.reports.page.rendering import asset, render
from segmentgate.reports.page.signing import digests, signed
from segmentgate.reports.page.trends import trend_charts
from segmentgate.reports.selections import selections, shows_selections

_FAIRNESS_SUMMARIES = 8
_MISTAKES = 10
_SELECTIONS = 300


def write_page(result: Assessment, file: BinaryIO, earlier: pl.DataFrame | None = None) -> None:
    """`earlier` holds the metrics of earlier runs."""
    ranked, labelled = ranked_segments(result), result.config.labelled
    segments, trends = segment_listing(result, ranked), trend_charts(result, ranked, earlier)
    with ThreadPoolExecutor(1) as aside:  # Polars and zlib pack the explorer's data while Python draws the rest.
        render(
            "report.html",
            file,
            packed=aside.submit(explorer, result, ranked, trends),
            script=asset("page.js", "elements.js", "segment.js", "explorer.js"),
            run=result.run,
            result=result,
            bounds=bounds_by_metric(result.config),
            opening=opening(result),
            row_account=row_account(result),
            selections=selections(result, _SELECTIONS) if shows_selections(result.config) else None,
            signed=signed(result),
            digests=digests(result),
            panels=check_panels(result),
            unchecked=unchecked_panels(result) if labelled else [],
            segments=segments,
            trends=trends,
            record=record(result),
            **_with_labels(result, ranked) if labelled else {},
        )


def _with_labels(result: Assessment, ranked: pl.DataFrame) -> dict[str, object]:
    drawn = [] if result.config.multilabel else matrices(result, ranked)
    return {
        "grids": grids(result, ranked),
        "matrices": drawn,
        "mistakes": commonest_mistakes(result, _MISTAKES) if drawn and drawn[0].dense else [],
        "classes": class_listing(result),
        "curve_sets": curve_sets(result, ranked),
        "fairness": gaps.widest_first(result, _FAIRNESS_SUMMARIES),
        "gaps": gaps,
        "changes": change_listing(result),
    }
