"""Reading the history: its runs in order, and their metrics over time."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from functools import cached_property
from itertools import pairwise
from typing import Any

import polars as pl

from segmentgate.config.model import Config
from segmentgate.errors import InputError
from segmentgate.metrics.registry import METRICS
from segmentgate.phrases import printable, quoted, segment_name, suggestion
from segmentgate.plan.classes import class_key
from segmentgate.runs import Run
from segmentgate.store.count_key import CountKey, count_key, key_of_class, spelled
from segmentgate.store.files import Files, read_ahead
from segmentgate.store.history import Entry
from segmentgate.store.manifest import COUNTS, MANIFEST, DamagedError, Manifest, StoredRun
from segmentgate.store.opening import check_files, open_manifest
from segmentgate.store.places import AnyHistory
from segmentgate.store.saved import SavedRun

_SUBJECT = ("segment", "class", "metric")


@dataclass(frozen=True)
class PastRun:
    id: str
    started_at: str
    as_of: str
    verdict: str
    tags: dict[str, str]
    rows: int | None
    allowed: int
    doubts: int
    # None unless it finished and opens.
    saved: SavedRun | None

    @cached_property
    def day(self) -> str | None:
        """The last day of its rows. Only a run that finished tells."""
        with suppress(DamagedError):
            return days_of(self.saved)[1] if self.saved else None
        return None


def days_of(saved: SavedRun) -> tuple[str, str]:
    """The first day of its rows and the last. Without a `window`, its `--as-of` stands in."""
    window = saved.origins[0].window
    return window[1:] if window else (saved.manifest.run.as_of,) * 2


def past_runs(history: AnyHistory, last: int | None = None, before: Run | None = None) -> list[PastRun]:
    """From the oldest, by the day judged and then the time of starting. An entry that will not open is `damaged`.

    Only the `last` ones are opened. `before` leaves out that run's own entry, and later days.
    """
    entries = history.as_ended()
    if before:
        entries = [entry for entry in entries if entry.as_of <= str(before.as_of) and entry.id != before.id]
    entries = entries[-last:] if last else entries
    read_ahead((entry.folder for entry in entries), MANIFEST, COUNTS, "metrics.parquet")
    return [_opened(entry) for entry in entries]


def _opened(entry: Entry) -> PastRun:
    files, saved = Files(entry.folder), None
    try:
        manifest = open_manifest(files)
        if manifest.verdict != "error":
            check_files(files, manifest)
            saved = SavedRun(files, manifest)
    except DamagedError:
        manifest = Manifest(verdict="damaged", run=StoredRun(started_at=entry.started_at, as_of=entry.as_of))
    return PastRun(
        id=entry.id,
        started_at=manifest.run.started_at,
        as_of=manifest.run.as_of,
        verdict=manifest.verdict,
        tags=manifest.run.tags,
        rows=manifest.rows.get("counted"),
        allowed=manifest.allowed,
        doubts=len(manifest.doubts),
        saved=saved,
    )


def _trend(
    runs: Sequence[PastRun], metrics: Sequence[str], segments: Sequence[str], figures: Sequence[str]
) -> pl.DataFrame:
    """These rows of each run's metrics.parquet, in the runs' order."""
    wanted = pl.col("metric").is_in(metrics), pl.col("segment").is_in(list(segments))
    frames = []
    for run in runs:
        if run.saved is None:
            continue
        try:
            rows = run.saved.table("metrics.parquet").filter(wanted).select(*_SUBJECT, *figures).collect()
        except DamagedError:
            continue  # An entry may be replaced while we read.
        frames.append(rows.with_columns(run_id=pl.lit(run.id)))
    if not frames:
        return pl.DataFrame()
    # A run that counted two spellings apart has no value for the whole segment.
    return pl.concat(frames, how="diagonal_relaxed").filter(pl.len().over("run_id", *_SUBJECT) == 1)


def timeline(runs: Sequence[PastRun], metrics: Sequence[str], segments: Sequence[str], config: Config) -> pl.DataFrame:
    """The trend of the metrics that are not of one class. A run without any still has a row, so that it is missed.

    `change` says what the next run that finished counted otherwise. After the last comes that of `config`.
    """
    finished = [(run.id, run.saved.key) for run in runs if run.saved]
    steps = pairwise([*finished, ("", count_key(config))])
    changes = {run_id: _change(key, following) for (run_id, key), (_, following) in steps}
    about = [(run.id, run.day or _day_due(run.as_of, config), run.verdict, changes.get(run.id)) for run in runs]
    nights = pl.DataFrame(about, dict.fromkeys(("run_id", "day", "verdict", "change"), pl.String), orient="row")
    nights = nights.sort("day", maintain_order=True)
    types = {"run_id": pl.String(), "segment": pl.String(), "metric": pl.String(), "value": pl.Float64()}
    values = pl.DataFrame(schema=types)
    if (rows := _trend(runs, metrics, segments, ["value"])).height:
        values = rows.filter(pl.col("class").is_null()).select(pl.col(name).cast(kind) for name, kind in types.items())
    return nights.join(values, "run_id", "left", maintain_order="left")


def _day_due(as_of: str, config: Config) -> str:
    return str(config.window.span(date.fromisoformat(as_of))[1]) if as_of and config.window else as_of


def _change(before: CountKey, after: CountKey) -> str | None:
    """A new bin or group leaves the other segments as they were."""
    changed = [name for name in after if name != "derive" and before.get(name) != after[name]]
    thresholds = before.get("score_threshold"), after.get("score_threshold")
    if changed == ["score_threshold"] and all(isinstance(each, float) for each in thresholds):
        return "`score_threshold` went from {:g} to {:g}".format(*thresholds)
    return " and ".join(f"`{name}`" for name in changed) + " changed" if changed else None


def follow(
    runs: Sequence[PastRun], metric: str | None, segment: Mapping[str, str | None], class_name: str | None
) -> tuple[str, dict[str, dict[str, Any]]]:
    """The metric, by default recall or for a multiclass task accuracy, and its value in each run that has one."""
    finished = [run.saved for run in runs if run.saved]
    multiclass = any(saved.key["task"] != "binary" for saved in finished[-1:])
    case_sensitive = any(saved.key["case_sensitive"] for saved in finished[-1:])
    metric = metric or ("accuracy" if multiclass and not class_name else "recall")
    if metric not in METRICS:
        raise InputError(f"--metric {quoted([metric])} is unknown. {suggestion(metric, METRICS)}")
    if multiclass and METRICS[metric].per_class and not class_name:
        raise InputError(f"{metric} has a value for each class. Choose one with --class.")
    orders = {columns for saved in finished for columns in saved.segmentations if set(columns) == set(segment)}
    # The name of a derived column's group stays as the config wrote it.
    derived = {name for saved in finished for name in saved.key["derive"]}
    values = {name: value if name in derived else spelled(value) for name, value in segment.items()}
    spellings = [
        json.dumps({name: values[name] for name in order}, ensure_ascii=False, separators=(",", ":"))
        for order in orders
    ]
    key = class_name and key_of_class(class_name, case_sensitive)
    figures = ("value", "low", "high", "support")
    rows = _trend(runs, [metric], spellings, figures)
    if rows.height:
        rows = rows.filter(class_key(pl.col("class"), case_sensitive) == key if key else pl.col("class").is_null())
    if not rows.height and any(run.rows is not None for run in runs):
        subject = printable(segment_name(segment)) + (f", class {class_name}" if class_name else "")
        raise InputError(
            f"no run in the history has {metric} for {subject}. Check the spelling against a run's metrics.csv."
        )
    return metric, {row["run_id"]: {name: row[name] for name in figures} for row in rows.to_dicts()}
