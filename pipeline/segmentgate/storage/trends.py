"""Reading the history: its runs in order, and their metrics over time."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl

from segmentgate.counting.values import class_key, class_keys
from segmentgate.errors import InputError
from segmentgate.metrics.registry import METRICS
from segmentgate.phrases import printable, quoted, segment_name, suggestion
from segmentgate.sources.table import POLARS_ERRORS
from segmentgate.storage.history import History
from segmentgate.storage.saved import ending_of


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
    task: str | None
    segmentations: list[list[str]]


def past_runs(history: History) -> list[PastRun]:
    """From the oldest, by the day judged and then the time of starting. An entry that will not open is `damaged`."""
    runs = []
    for folder in history.entries():
        try:
            ending: dict[str, Any] = ending_of(folder)
        except (InputError, OSError):
            ending = {"verdict": "damaged"}
        run = ending.get("run", {})
        runs.append(
            PastRun(
                folder=folder,
                id=folder.name,
                started_at=run.get("started_at", ""),
                as_of=run.get("as_of", ""),
                verdict=ending["verdict"],
                tags=run.get("tags", {}),
                rows=ending.get("rows", {}).get("counted"),
                allowed=ending.get("allowed", 0),
                task=ending.get("config", {}).get("task"),
                segmentations=ending.get("segmentations", []),
            )
        )
    return sorted(runs, key=lambda run: (run.as_of, run.started_at, run.id))


def trend(runs: Sequence[PastRun], wanted: pl.Expr) -> pl.DataFrame:
    """The rows of each run's metrics.parquet that `wanted` selects, in the runs' order, with their verdicts."""
    frames = []
    for run in runs:
        path = run.folder / "metrics.parquet"
        try:
            rows = pl.scan_parquet(path, glob=False, hive_partitioning=False).filter(wanted).collect()
        except (OSError, *POLARS_ERRORS):
            continue  # A run that ended in an error has no metrics, and an entry may be replaced while we read.
        frames.append(rows.with_columns(run_id=pl.lit(run.id), verdict=pl.lit(run.verdict)))
    return pl.concat(frames, how="diagonal_relaxed") if frames else pl.DataFrame()


def follow(
    runs: Sequence[PastRun], metric: str | None, segment: Mapping[str, str | None], class_name: str | None
) -> tuple[str, dict[str, dict[str, Any]]]:
    """The metric, by default recall or for a multiclass task accuracy, and its value in each run that has one."""
    multiclass = any(run.task == "multiclass" for run in runs[-1:])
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
    of_class = class_key(pl.col("class")) == class_keys([class_name])[0] if class_name else pl.col("class").is_null()
    rows = trend(runs, (pl.col("metric") == metric) & pl.col("segment").is_in(spellings) & of_class)
    if not rows.height and any(run.rows is not None for run in runs):
        raise InputError(
            f"no run in the history has {metric} for {printable(segment_name(segment))}"
            f"{f', class {class_name}' if class_name else ''}. Check the spelling against a run's metrics.csv."
        )
    return metric, {
        row["run_id"]: {key: row[key] for key in ("value", "low", "high", "support")} for row in rows.to_dicts()
    }
