"""The gate at many thresholds at once. Each threshold is a trial: a copy of the segments with its own counts."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import date

import numpy as np
import polars as pl

from segmentgate.counting.counts import NOT_POSITIVE, SUMS, Counts, summed
from segmentgate.gate.decision import decide, polars_judge, verdict
from segmentgate.gate.drafts import draft
from segmentgate.gate.findings import margin
from segmentgate.metrics.measurements import Measurements
from segmentgate.metrics.registry import METRICS

_BLOCK_SEGMENTS = 300_000
_FINDING = ["check", "segment", "class"]


@dataclass(frozen=True)
class Sweep:
    # By trial: verdict, blockers, unjudged, room, shortfall, and the tightest finding's check, segment and class.
    trials: pl.DataFrame
    # By finding that blocks somewhere: the first and last trials at which it does not, or null.
    findings: pl.DataFrame
    # By trial and check: the whole table's value and the lowest and highest judged one.
    values: pl.DataFrame


def counts_at(ranked: Counts, trial: int, positive: str) -> Counts:
    """The counts that `run` would make at one threshold."""
    met = pl.col("rank") > trial
    prediction = pl.when(met).then(pl.lit(positive)).when(~met).then(pl.lit(NOT_POSITIVE))
    cells = {
        columns: summed(frame.with_columns(prediction=prediction).drop("rank"), columns)
        for columns, frame in ranked.cells.items()
    }
    return replace(ranked, cells=cells)


def sweep(measured: Measurements, thresholds: int, as_of: date) -> Sweep:
    """`measured` holds cells by rank among the thresholds."""
    config, segments = measured.config, measured.segments.height
    fixed = [
        n for n, check in enumerate(config.checks) if METRICS[check.metric].needs_scores or check.metric == "prevalence"
    ]
    blocks = pl.col("blocking") & (pl.col("status") != "passed") & ~pl.col("allowed")
    room = pl.when(pl.col("blocking") & (blocks | ~pl.col("check").is_in(fixed))).then(margin())
    tightest = pl.when(blocks).then(room.fill_null(-1).clip(upper_bound=0) - 1).otherwise(room).arg_min()
    judged = pl.when((pl.col("status") != "inconclusive") | (pl.col("reason") == "uncertain")).then("value")
    summaries = []
    for start, trial_measured in _blocks(measured, thresholds):
        drafts = [draft(number, trial_measured, as_of) for number in range(len(config.checks))]
        decided = decide(drafts, config, polars_judge).lazy()
        decided = decided.with_columns(pl.col("trial") + start, segment=pl.col("id") % segments)
        by_trial = decided.group_by("trial").agg(
            pl.col(_FINDING).get(tightest),
            verdict=verdict(),
            blockers=blocks.sum(),
            unjudged=(pl.col("blocking") & (pl.col("status") == "inconclusive")).sum(),
            room=room.min(),
            shortfall=(-room.fill_null(-1)).filter(blocks).max(),
        )
        clear = pl.col("trial").filter(~blocks)
        by_finding = decided.group_by(_FINDING).agg(first=clear.min(), last=clear.max(), blocked=blocks.sum())
        whole = pl.col("value").filter(pl.col("segment") == 0).first()
        by_check = decided.group_by("trial", "check").agg(overall=whole, lowest=judged.min(), highest=judged.max())
        summaries.append(pl.collect_all([by_trial, by_finding, by_check]))
    trials, findings, values = zip(*summaries, strict=True)
    spans = (
        pl.concat(findings).group_by(_FINDING).agg(pl.col("first").min(), pl.col("last").max(), pl.col("blocked").sum())
    )
    return Sweep(
        pl.concat(trials).sort("trial"),
        spans.filter(pl.col("blocked") > 0).sort(_FINDING),
        pl.concat(values).sort("check", "trial"),
    )


def _blocks(measured: Measurements, thresholds: int) -> Iterator[tuple[int, Measurements]]:
    segments = measured.segments.select(pl.exclude("name", "segment", "segmentation_name"))
    size = max(_BLOCK_SEGMENTS // segments.height, 1)
    for start in range(0, thresholds, size):
        count = min(size, thresholds - start)
        cells = _cells(measured.model.cells, start, count, segments.height)
        model = replace(measured.model, cells=cells, segments=count * segments.height)
        baseline = measured.baseline
        if baseline:
            earlier = cells if measured.config.paired else _repeated(baseline.cells, count, segments.height)
            baseline = replace(baseline, cells=earlier, segments=model.segments)
        repeated = _repeated(segments, count, segments.height)
        yield start, replace(measured, segments=repeated, model=model, baseline=baseline)


def _repeated(frame: pl.DataFrame, trials: int, segments: int) -> pl.DataFrame:
    copies = frame[np.tile(np.arange(frame.height), trials)].with_columns(
        trial=np.repeat(np.arange(trials), frame.height)
    )
    return copies.with_columns(pl.col("id") + pl.col("trial") * segments)


def _cells(ranked: pl.DataFrame, start: int, trials: int, segments: int) -> pl.DataFrame:
    """A row is predicted positive in the trials whose thresholds it meets, so the cells are running sums of ranks."""
    owners = ["id", "label", "baseline"]
    group = ranked.select(pl.struct(owners).rle_id()).to_series().to_numpy().astype(np.int64)
    groups = ranked.select(owners)[np.flatnonzero(np.diff(group, prepend=-1))]
    bins = np.clip(ranked["rank"].to_numpy().astype(np.int64) - start, 0, trials) * groups.height + group
    below, above = {}, {}
    for name in SUMS[1:]:
        mass = np.bincount(bins, ranked[name].to_numpy(), (trials + 1) * groups.height).reshape(trials + 1, -1)
        below[name], above[name] = mass.cumsum(0)[:-1].ravel(), mass[::-1].cumsum(0)[-2::-1].ravel()
    repeated = _repeated(groups, trials, segments)
    sides = (
        repeated.with_columns(prediction=pl.lit(answer, pl.Int32), **sums) for answer, sums in enumerate((below, above))
    )
    return pl.concat(sides).filter(pl.col("support") > 0)
