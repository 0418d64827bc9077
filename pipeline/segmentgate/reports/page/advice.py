"""tune.html and discover.html."""

from typing import BinaryIO

from segmentgate.advice.discover import Discovery
from segmentgate.advice.tune import Tuning


def write_tune_page(tuning: Tuning, file: BinaryIO) -> None:
    file.write(b'<meta name="generator" content="segmentgate">')


def write_discover_page(discovery: Discovery, file: BinaryIO) -> None:
    file.write(b'<meta name="generator" content="segmentgate">')
