"""Doubts about tonight's rows, beside those of earlier nights."""

import json
from collections.abc import Iterator

import polars as pl

from segmentgate.config.doubts import Doubt
from segmentgate.gate.past import LastRun, Past
from segmentgate.gate.proofs import EXPECTED_SUPPORT
from segmentgate.metrics.measurements import Measurements
from segmentgate.phrases import quoted, segment_name

_NAMED = 3


def feed_doubts(past: Past, measured: Measurements) -> Iterator[Doubt]:
    yield from _vanished_segments(past.last, measured)


def _vanished_segments(last: LastRun | None, measured: Measurements) -> Iterator[Doubt]:
    """A segment must not stop failing by dropping out of the feed."""
    if last is None:
        return
    config = measured.config
    failed = last.standing.filter(pl.col("support") >= EXPECTED_SUPPORT, status="failed", severity="error")
    listed = measured.segments["segment"].str.normalize("NFC").implode()
    absent = map(json.loads, failed.filter(~pl.col("segment").is_in(listed))["segment"].unique().sort())
    asked_for = {columns for columns in config.segmentations if config.filter.keys().isdisjoint(columns)}
    if gone := [segment_name(segment) for segment in sorted(absent, key=len) if tuple(segment) in asked_for]:
        yield Doubt(
            "vanished_segment",
            f"{quoted(gone, most=_NAMED)} failed in the run of {last.as_of}, and no row of this run is there. "
            "Check that the feed is whole.",
        )
