"""Reading the history: its runs in order, and their metrics over time."""

import json
import os
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from segmentgate.counting.values import class_key, class_keys
from segmentgate.errors import InputError
from segmentgate.metrics.registry import METRICS
from segmentgate.phrases import printable, quoted, segment_name, suggestion
from segmentgate.runs import Run
from segmentgate.sources.table import POLARS_ERRORS
from segmentgate.storage.history import History, run_id_of
from segmentgate.storage.saved import composed, ending_of, scan

_HEAD_BYTES = 4096
_SUBJECT = ("segment", "class", "metric")
_WHEN = re.compile(rb'"started_at": ?"(?P<started_at>[\w:.+-]+)",\s*"as_of": ?"(?P<as_of>[\d-]+)"')


@dataclass(frozen=True)
class PastRun:
    folder: Path
    id: str
    started_at: str
    as_of: str
    verdict: str
    tags: dict[str, str]
    rows: int | None
    allowed: int
    doubts: int
    task: str | None
    segmentations: list[list[str]]


def past_runs(history: History, last: int | None = None, before: Run | None = None) -> list[PastRun]:
    """From the oldest, by the day judged and then the time of starting. An entry that will not open is `damaged`.

    Only the `last` ones are opened. `before` leaves out that run's own entry, and later days.
    """
    entries = in_order(history)
    if before:
        entries = [entry for entry in entries if entry.as_of <= str(before.as_of) and entry.id != before.id]
    return [_opened(entry.folder) for entry in (entries[-last:] if last else entries)]


class Entry(NamedTuple):
    """The day and the start are blank where the entry is too damaged to tell."""

    as_of: str
    started_at: str
    id: str
    folder: Path


def in_order(history: History) -> list[Entry]:
    return sorted(Entry(*_when(folder), run_id_of(folder), folder) for folder in history.entries())


def _when(folder: Path) -> tuple[str, str]:
    """The day and the start, from the first lines of report.json: there may be thousands of entries to order."""
    with suppress(OSError), open(os.path.join(folder, "report.json"), "rb", buffering=0) as file:
        if found := _WHEN.search(file.read(_HEAD_BYTES)):
            return found["as_of"].decode(), found["started_at"].decode()
    run = _opened(folder)
    return run.as_of, run.started_at


def _opened(folder: Path) -> PastRun:
    try:
        ending: dict[str, Any] = ending_of(folder)
    except (InputError, OSError):
        ending = {"verdict": "damaged"}
    run = ending.get("run") or {}
    return PastRun(
        folder=folder,
        id=run_id_of(folder),
        started_at=run.get("started_at", ""),
        as_of=run.get("as_of", ""),
        verdict=ending["verdict"],
        tags=run.get("tags", {}),
        rows=ending.get("rows", {}).get("counted"),
        allowed=ending.get("allowed", 0),
        doubts=ending.get("doubts", 0),
        task=ending.get("config", {}).get("task"),
        segmentations=ending.get("segmentations", []),
    )


def _trend(
    runs: Sequence[PastRun], metrics: Sequence[str], segments: Sequence[str], figures: Sequence[str]
) -> pl.DataFrame:
    """These rows of each run's metrics.parquet, in the runs' order.

    A segment matches however its accents were encoded, and comes back as it was asked for.
    """
    spellings = {composed(segment): segment for segment in segments}
    # Normalizing takes as long as reading, and ASCII has only one form.
    segment = pl.col("segment") if all(map(str.isascii, segments)) else pl.col("segment").str.normalize("NFC")
    wanted = pl.col("metric").is_in(metrics), segment.is_in(list(spellings))
    frames = []
    for run in runs:
        try:
            rows = scan(run.folder / "metrics.parquet").filter(wanted).select(*_SUBJECT, *figures).collect()
        except (OSError, *POLARS_ERRORS):
            continue  # A run that ended in an error has no metrics, and an entry may be replaced while we read.
        frames.append(rows.with_columns(run_id=pl.lit(run.id)))
    if not frames:
        return pl.DataFrame()
    rows = pl.concat(frames, how="diagonal_relaxed").with_columns(pl.col("segment", "class").str.normalize("NFC"))
    # A run that counted two encodings apart has no value for the whole segment.
    rows = rows.filter(pl.len().over("run_id", *_SUBJECT) == 1)
    return rows.with_columns(pl.col("segment").replace(spellings))


def timeline(runs: Sequence[PastRun], metrics: Sequence[str], segments: Sequence[str]) -> pl.DataFrame:
    """The trend of the metrics that are not of one class. A run without any still has a row, so that it is missed."""
    about = [(run.id, run.as_of, run.verdict) for run in runs]
    nights = pl.DataFrame(about, dict.fromkeys(("run_id", "as_of", "verdict"), pl.String), orient="row")
    types = {"run_id": pl.String(), "segment": pl.String(), "metric": pl.String(), "value": pl.Float64()}
    values = pl.DataFrame(schema=types)
    if (rows := _trend(runs, metrics, segments, ["value"])).height:
        values = rows.filter(pl.col("class").is_null()).select(pl.col(name).cast(kind) for name, kind in types.items())
    return nights.join(values, "run_id", "left", maintain_order="left")


def follow(
    runs: Sequence[PastRun], metric: str | None, segment: Mapping[str, str | None], class_name: str | None
) -> tuple[str, dict[str, dict[str, Any]]]:
    """The metric, by default recall or for a multiclass task accuracy, and its value in each run that has one."""
    multiclass = any(run.task in ("multiclass", "multilabel") for run in runs[-1:])
    metric = metric or ("accuracy" if multiclass and not class_name else "recall")
    if metric not in METRICS:
        raise InputError(f"--metric {quoted([metric])} is unknown. {suggestion(metric, METRICS)}")
    if multiclass and METRICS[metric].per_class and not class_name:
        raise InputError(f"{metric} has a value for each class. Choose one with --class.")
    orders = {tuple(columns) for run in runs for columns in run.segmentations if set(columns) == set(segment)}
    spellings = [
        json.dumps({name: segment[name] for name in order}, ensure_ascii=False, separators=(",", ":"))
        for order in orders
    ]
    key = class_name and composed(class_keys([class_name])[0])
    figures = ("value", "low", "high", "support")
    rows = _trend(runs, [metric], spellings, figures)
    if rows.height:
        rows = rows.filter(class_key(pl.col("class")) == key if key else pl.col("class").is_null())
    if not rows.height and any(run.rows is not None for run in runs):
        subject = printable(segment_name(segment)) + (f", class {class_name}" if class_name else "")
        raise InputError(
            f"no run in the history has {metric} for {subject}. Check the spelling against a run's metrics.csv."
        )
    return metric, {row["run_id"]: {name: row[name] for name in figures} for row in rows.to_dicts()}
