"""tune.html and discover.html."""

from typing import BinaryIO

from segmentgate.config.writing import as_section
from segmentgate.discover.search import Discovery
from segmentgate.metrics.registry import METRICS
from segmentgate.phrases import percentages, segment_name
from segmentgate.reports import advice, causes
from segmentgate.reports.page.panels import check_panels
from segmentgate.reports.page.record import record
from segmentgate.reports.page.rendering import render
from segmentgate.reports.page.scales import Scale
from segmentgate.reports.page.thresholds import threshold_axis, threshold_charts
from segmentgate.tune.tuning import Tuning


def write_tune_page(tuning: Tuning, file: BinaryIO) -> None:
    axis, result = threshold_axis(tuning), (tuning.passing_by_value or tuning).result
    render(
        "tune.html",
        file,
        run=tuning.result.run,
        tuning=tuning,
        headline=advice.tune_headline(tuning),
        by_value=tuning.by_value and as_section("score_threshold", tuning.by_value.thresholds.model_dump()),
        passages=advice.tune_passages(tuning),
        changes=advice.change_passages(tuning),
        result=result,
        caution=advice.CONFIRM_ELSEWHERE,
        axis=axis,
        charts=threshold_charts(tuning, axis),
        panels=check_panels(result),
        record=record(result),
    )


def _write_causes_page(discovery: Discovery, file: BinaryIO) -> None:
    render(
        "causes.html",
        file,
        run=discovery.run,
        discovery=discovery,
        headline=advice.discover_headline(discovery),
        scope=advice.discover_scope(discovery),
        causes=causes.causes(discovery),
        percentages=percentages,
    )


def write_discover_page(discovery: Discovery, file: BinaryIO) -> None:
    if discovery.since:
        _write_causes_page(discovery, file)
        return
    found = discovery.weaknesses
    render(
        "discover.html",
        file,
        run=discovery.run,
        discovery=discovery,
        headline=advice.discover_headline(discovery),
        scope=advice.discover_scope(discovery)[0],
        advice=advice.discover_advice(discovery),
        meaning=METRICS[discovery.metric].plain_meaning,
        names=[segment_name(weakness.segment) for weakness in found],
        scale=Scale.around(value for weakness in found for value in (weakness.low, weakness.high, weakness.rest)),
    )
