"""The files of an output folder, besides report.json. A new format is one function, named here and in RUN_FILES."""

from collections.abc import Callable
from functools import partial
from typing import BinaryIO

import polars as pl

from segmentgate.counting.counts import Counts
from segmentgate.counting.files import STORED
from segmentgate.gate.assessment import Assessment
from segmentgate.reports import tables
from segmentgate.reports.document import encode
from segmentgate.reports.junit import write_junit
from segmentgate.reports.markdown import write_summary
from segmentgate.reports.page.report import write_page

Writer = Callable[[BinaryIO], object]


def result_files(result: Assessment, stored: Counts, trends: pl.DataFrame | None = None) -> dict[str, Writer]:
    writers: dict[str, Callable[[Assessment, BinaryIO], object]] = {
        **{
            file: partial(tables.write_statistic, stored.tables[name])
            for name, file in STORED.items()
            if stored.tables.get(name)
        },
        "counts.parquet": tables.write_counts,
        "metrics.parquet": tables.write_metrics,
        "findings.parquet": tables.write_findings,
        "metrics.csv": tables.write_metrics_csv,
        "gx/suite.json": lambda result, file: file.write(encode({"name": None} | result.gx_suite)),
        "gx/validation.json": lambda result, file: file.write(encode({"suite_name": None} | result.gx_validation)),
        "report.html": partial(write_page, earlier=trends),
        "summary.md": write_summary,
        "junit.xml": write_junit,
    }
    if result.news and (feed := result.news.feed) is not None:
        writers["feed.parquet"] = partial(tables.write_feed, feed)
    return {name: partial(write, result) for name, write in writers.items()}
