"""report.html."""

from typing import BinaryIO

import polars as pl

from segmentgate.gate.assessment import Assessment


def write_page(result: Assessment, file: BinaryIO, trends: pl.DataFrame | None = None) -> None:
    file.write(b'<meta name="generator" content="segmentgate">')
