"""Counts by rank among some thresholds, from which the counts at each of them follow."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import polars as pl

from segmentgate.config.model import Config
from segmentgate.counting.choice import statistics_of
from segmentgate.counting.counts import Counts, summed
from segmentgate.counting.statistics import Statistic
from segmentgate.metrics.confusion import Floats
from segmentgate.metrics.estimator import INDEPENDENT, Estimator
from segmentgate.metrics.measurements import Measurements
from segmentgate.plan.columns import CLUSTERS, NOT_POSITIVE, SUMS
from segmentgate.plan.spec import CountSpec
from segmentgate.rows.bins import bin_number


def turns_on_intervals(config: Config) -> bool:
    """Whether an interval can change the verdict: by deciding, or by proving a breach in a small segment."""
    settings = [config.evidence_for(check) for check in config.checks]
    return any(each.decide_by == "interval" or (config.strict and "low_support" in each.allow) for each in settings)


def turns_on_clusters(config: Config) -> bool:
    """Then every threshold needs its own counts by bucket, and its own jackknife."""
    return bool(config.columns.cluster) and turns_on_intervals(config)


def by_rank(spec: CountSpec, thresholds: Floats, *, clusters: bool = False) -> list[Statistic]:
    """The confusion cells with one more key: how many of the thresholds a row's score meets.

    Those by bucket are many, so they get it only with `clusters`.
    """

    def ranked(each: Statistic) -> Statistic:
        score = -pl.col("score") if spec.models[0].score_means == "negative" else pl.col("score")
        met = bin_number(score, pl.Series(thresholds))
        return replace(each, keys={**each.keys, "rank": met}, sizes={**each.sizes, "rank": len(thresholds) + 1})

    confusion, *others = statistics_of(spec)
    by_bucket = (ranked(each) if clusters else each for each in others if each.name == CLUSTERS)
    return [ranked(confusion), *by_bucket]


def counts_at(ranked: Counts, trial: int, config: Config) -> Counts:
    """The counts that `run` would make at one threshold, of the statistics that were counted by rank."""
    met = (pl.col("rank") > trial) != ("score" in config.negated)
    prediction = pl.when(met).then(pl.lit(config.positive)).when(~met).then(pl.lit(NOT_POSITIVE))
    cells = {
        name: {
            columns: summed(frame.with_columns(prediction=prediction).drop("rank"), columns)
            for columns, frame in tables.items()
        }
        for name, tables in ranked.tables.items()
        if "rank" in tables[()]
    }
    return replace(ranked, tables={**ranked.tables, **cells})


def in_trials(by_check: Sequence[Measurements], trials: range) -> list[Measurements]:
    """Each check's view with a copy of the segments for each trial. Checks that share a view share its copies."""
    distinct = {id(view): view for view in by_check}
    copied = {key: _view_in_trials(view, trials) for key, view in distinct.items()}
    return [copied[id(view)] for view in by_check]


def _view_in_trials(measured: Measurements, trials: range) -> Measurements:
    segments = measured.segments.select(pl.exclude("name", "segment", "segmentation_name"))
    overall_ids = np.repeat(np.arange(len(trials)) * segments.height, segments.height)
    cells = partial(cells_in_trials, trials=trials, segments=segments.height, config=measured.plan.config)

    def copied(model: Estimator, sharing: Estimator | None = None) -> Estimator:
        design = model.design if turns_on_clusters(measured.plan.config) else INDEPENDENT
        shared = sharing and sharing.design.tables
        return replace(
            model,
            cells=sharing.cells if sharing else cells(model.cells),
            overall_ids=overall_ids,
            ranking=model.ranking and model.ranking.repeated(len(trials)),
            design=design.mapped(lambda own: replace(own, cells=shared.cells if shared else cells(own.cells))),
        )

    model, baseline = copied(measured.model), measured.baseline
    if baseline:  # One on the same rows is a column of the model's cells.
        baseline = copied(baseline, model if baseline.answer == "baseline" else None)
    return replace(measured, segments=_repeated(segments, len(trials), segments.height), model=model, baseline=baseline)


def _repeated(frame: pl.DataFrame, times: int, segments: int) -> pl.DataFrame:
    copies = frame[np.tile(np.arange(frame.height), times)]
    overall_ids = pl.Series("whole", np.repeat(np.arange(times) * segments, frame.height))
    return copies.with_columns(pl.col("id") + overall_ids, overall_ids)


def cells_in_trials(ranked: pl.DataFrame, trials: range, segments: int, config: Config) -> pl.DataFrame:
    """A row gets the score's class in the trials whose thresholds it meets, so the cells are running sums of ranks."""
    if "rank" not in ranked:  # An operating point or a baseline run has a threshold of its own.
        return _repeated(ranked, len(trials), segments)
    owners = [name for name in ("id", "label", "baseline", "bucket") if name in ranked]
    ranked = ranked.sort(owners) if "bucket" in ranked else ranked
    group = ranked.select(pl.struct(owners).rle_id()).to_series().to_numpy().astype(np.int64)
    groups = ranked.select(owners)[np.flatnonzero(np.diff(group, prepend=-1))]
    met = np.clip(ranked["rank"].to_numpy().astype(np.int64) - trials.start, 0, len(trials))
    bins, shape = met * groups.height + group, (len(trials) + 1, groups.height)
    below, above = {}, {}
    for name in SUMS[1:]:
        mass = np.bincount(bins, ranked[name].to_numpy(), shape[0] * shape[1]).reshape(shape)
        below[name] = mass.cumsum(0)[:-1].ravel()
        above[name] = mass[::-1].cumsum(0)[-2::-1].ravel()
    repeated = _repeated(groups, len(trials), segments)
    by_answer = (above, below) if "score" in config.negated else (below, above)
    sides = (
        repeated.with_columns(prediction=pl.lit(answer, pl.Int32), **sums) for answer, sums in enumerate(by_answer)
    )
    return pl.concat(sides).filter(pl.col("support") > 0)
