"""The gate at many thresholds at once. Each threshold is a trial: a copy of the segments with its own counts."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date
from functools import partial

import numpy as np
import polars as pl

from segmentgate.config.model import Config
from segmentgate.counting.binning.lookup import bin_number
from segmentgate.counting.columns import BUCKETS, CLUSTERS, NOT_POSITIVE, SUMS
from segmentgate.counting.counts import Counts, summed
from segmentgate.counting.spec import CountSpec
from segmentgate.counting.statistics import Statistic
from segmentgate.gate.decision import decide, polars_judge, verdict
from segmentgate.gate.drafts import draft
from segmentgate.gate.views import views
from segmentgate.metrics.classes import POSITIVE
from segmentgate.metrics.confusion import Subjects
from segmentgate.metrics.estimator import Estimator
from segmentgate.metrics.measurements import Measurements, defined
from segmentgate.metrics.registry import METRICS

_BLOCK_SEGMENTS = 300_000
_FINDING = ["number", "segment", "class_number"]


@dataclass(frozen=True)
class Sweep:
    # By trial: the verdict, how far it is from one that differs, the tightest finding (`_FINDING`), and the whole
    # table's `cost` and share `selected`.
    trials: pl.DataFrame
    # By finding that blocks somewhere: the first and last trials at which it does not, or null.
    findings: pl.DataFrame
    # By trial and check: the whole table's value and the lowest and highest judged one.
    values: pl.DataFrame


def turns_on_intervals(config: Config) -> bool:
    """Whether an interval can change the verdict: by deciding, or by proving a breach in a small segment."""
    settings = [config.evidence_for(check) for check in config.checks]
    return any(each.decide_by == "interval" or (config.strict and "low_support" in each.allow) for each in settings)


def by_rank(spec: CountSpec, thresholds: list[float], *, clusters: bool = False) -> CountSpec:
    """The confusion cells with one more key: how many of the thresholds a row's score meets.

    Those by bucket are many, so they get it only with `clusters`.
    """

    def ranked(each: Statistic) -> Statistic:
        score = -pl.col("score") if spec.score_meanings["score"] == "negative" else pl.col("score")
        met = bin_number(score, pl.Series(thresholds))
        return replace(each, keys={**each.keys, "rank": met}, sizes={**each.sizes, "rank": len(thresholds) + 1})

    by_bucket = (ranked(each) if clusters else each for each in spec.statistics if each.name == CLUSTERS)
    return replace(spec, statistics=(ranked(spec.statistics[0]), *by_bucket))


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


def sweep(measured: Measurements, earlier: Counts | None, thresholds: int, as_of: date, doubts: int) -> Sweep:
    """`measured` holds cells by rank among the thresholds. `doubts` counts the open ones that no threshold mends."""
    config, segments, by_check = measured.config, measured.segments.height, views(measured, earlier)
    at_stake = pl.lit(_at_stake(by_check, thresholds)).gather(pl.col("number") * segments + pl.col("segment"))
    blocks = (pl.col("blocking") & (pl.col("status") != "passed") & ~pl.col("allowed")) | pl.col("doubted")
    margin = pl.min_horizontal(pl.col("gx_low") - pl.col("gx_min"), pl.col("gx_max") - pl.col("gx_high"))
    room = pl.when(pl.col("blocking") & (blocks | pl.col("at_stake"))).then(margin)
    tightest = pl.when(blocks).then(room.fill_null(-1).clip(upper_bound=0) - 1).otherwise(room).arg_min()
    is_gap = pl.col("reason").is_not_null() & (pl.col("reason") != "uncertain")
    decides = pl.col("blocking") | ~pl.col("blocking").any()
    judged = pl.when(decides, (pl.col("status") != "inconclusive") | (pl.col("reason") == "uncertain")).then("value")
    in_buckets = config.columns.cluster and turns_on_intervals(config)
    summaries, size = [], max(_BLOCK_SEGMENTS // (segments * (BUCKETS if in_buckets else 1)), 1)
    for start in range(0, thresholds, size):
        in_trials = _each_in_trials(by_check, start, min(size, thresholds - start))
        drafts = [draft(number, view, as_of) for number, view in enumerate(in_trials)]
        decided = decide(drafts, polars_judge, strict=config.strict, doubts=doubts)
        decided = decided.with_columns(trial=pl.col("id") // segments + start, segment=pl.col("id") % segments)
        findings = decided.with_columns(at_stake=at_stake).lazy()
        by_trial = findings.group_by("trial").agg(
            pl.col(_FINDING).get(tightest),
            verdict=verdict(),
            blockers=blocks.sum(),
            unjudged=(pl.col("blocking") & (pl.col("status") == "inconclusive")).sum(),
            room=room.min(),
            shortfall=(-room.fill_null(-1)).filter(blocks).max(),
            total_shortfall=(-room.fill_null(-1)).filter(blocks).sum(),
            checks_broken=pl.col("number").filter(blocks, ~is_gap).n_unique(),
            breach=(-room).filter(blocks, ~is_gap).max(),
            gaps=(blocks & is_gap).sum(),
        )
        by_finding = _stretches(findings.filter(blocks))
        whole = pl.col("value").filter(pl.col("segment") == 0).first()
        by_number = findings.group_by("trial", "number").agg(overall=whole, lowest=judged.min(), highest=judged.max())
        summaries.append(pl.collect_all([by_trial, by_finding, by_number]))
    trials, stretches, values = (pl.concat(frames) for frames in zip(*summaries, strict=True))
    trials = trials.sort("trial").hstack(_of_whole_table(measured, thresholds))
    return Sweep(trials, _clear_ends(stretches, thresholds), values.sort("number", "trial"))


def _of_whole_table(measured: Measurements, thresholds: int) -> pl.DataFrame:
    """By trial. Without `costs` the cost is null."""
    trials = np.arange(thresholds)
    cells = _cells(measured.model.cells.filter(id=0), 0, thresholds, 1, "score" in measured.config.negated)
    model = replace(measured.model, cells=cells, wholes=trials, by_bucket=None)

    def values(metric: str) -> pl.Series:
        return defined(model.estimate(METRICS[metric], Subjects(trials, np.full(thresholds, POSITIVE))).value)

    costs = values("cost") if measured.config.costs else defined(np.full(thresholds, np.nan))
    return pl.DataFrame({"cost": costs, "selected": values("selection_rate")})


def _at_stake(by_check: Sequence[Measurements], thresholds: int) -> pl.Series:
    """By check and then segment: whether the threshold moves a finding that some threshold gets judged."""
    measured = by_check[0]
    config, ids = measured.config, np.arange(measured.segments.height)
    # Support only rises or only falls with the threshold, so it is greatest at one end.
    ends = [_each_in_trials(by_check, trial, 1) for trial in (0, thresholds - 1)]
    everyone, sound = Subjects(ids, np.full(len(ids), POSITIVE)), ~measured.segments["too_many_invalid"].to_numpy()
    stakes = np.zeros((len(config.checks), len(ids)), bool)
    for number, check in enumerate(config.checks):
        if (metric := METRICS[check.metric]).follows_threshold and not check.at:
            support = np.maximum(*(end[number].model.estimate(metric, everyone).support for end in ends))
            stakes[number] = sound & (support >= config.evidence_for(check).min_support)
    return pl.Series(stakes.ravel())


def _stretches(blocked: pl.LazyFrame) -> pl.LazyFrame:
    """Where each finding's unbroken stretches of blocked trials start and end."""
    trial = pl.col("trial").sort()
    starts, ends = (trial.filter(trial.diff(step).ne_missing(step)) for step in (1, -1))
    return blocked.group_by(_FINDING).agg(start=starts, end=ends)


def _clear_ends(stretches: pl.DataFrame, thresholds: int) -> pl.DataFrame:
    """This goes by the blocked trials, since a segment has no finding where it is the highest or the lowest."""
    start, end = pl.col("start"), pl.col("end")
    joined = stretches.explode("start", "end").sort("start").group_by(_FINDING)
    first = (end + 1).filter(start.shift(-1).ne_missing(end + 1)).first()
    last = (start - 1).filter(end.shift().ne_missing(start - 1)).last()
    clear = joined.agg(
        first=pl.when(start.first() > 0).then(0).when(first < thresholds).then(first),
        last=pl.when(end.last() < thresholds - 1).then(thresholds - 1).when(last >= 0).then(last),
    )
    return clear.sort(_FINDING)


def _each_in_trials(by_check: Sequence[Measurements], start: int, count: int) -> list[Measurements]:
    """Checks that share a view share its trials."""
    distinct = {id(view): view for view in by_check}
    made = {key: _trials(view, start, count) for key, view in distinct.items()}
    return [made[id(view)] for view in by_check]


def _trials(measured: Measurements, start: int, count: int) -> Measurements:
    segments = measured.segments.select(pl.exclude("name", "segment", "segmentation_name"))
    wholes = np.repeat(np.arange(count) * segments.height, segments.height)
    with_clusters = turns_on_intervals(measured.config)

    cells = partial(
        _cells, start=start, trials=count, segments=segments.height, negated="score" in measured.config.negated
    )

    def in_trials(model: Estimator) -> Estimator:
        by_bucket = model.by_bucket if with_clusters else None
        return replace(
            model,
            cells=cells(model.cells),
            wholes=wholes,
            ranking=model.ranking and model.ranking.repeated(count),
            by_bucket=by_bucket and replace(by_bucket, cells=cells(by_bucket.cells)),
        )

    model, baseline = in_trials(measured.model), measured.baseline
    if baseline and baseline.answer == "baseline":  # It shares the model's cells.
        ranking, by_bucket = baseline.ranking and baseline.ranking.repeated(count), baseline.by_bucket
        by_bucket = model.by_bucket and by_bucket and replace(by_bucket, cells=model.by_bucket.cells)
        baseline = replace(baseline, cells=model.cells, wholes=wholes, ranking=ranking, by_bucket=by_bucket)
    elif baseline:
        baseline = in_trials(baseline)
    return replace(measured, segments=_repeated(segments, count, segments.height), model=model, baseline=baseline)


def _repeated(frame: pl.DataFrame, trials: int, segments: int) -> pl.DataFrame:
    copies = frame[np.tile(np.arange(frame.height), trials)]
    wholes = pl.Series("whole", np.repeat(np.arange(trials) * segments, frame.height))
    return copies.with_columns(pl.col("id") + wholes, wholes)


def _cells(ranked: pl.DataFrame, start: int, trials: int, segments: int, negated: bool) -> pl.DataFrame:
    """A row gets the score's class in the trials whose thresholds it meets, so the cells are running sums of ranks."""
    if "rank" not in ranked:  # An operating point or a baseline run has a threshold of its own.
        return _repeated(ranked, trials, segments)
    owners = [name for name in ("id", "label", "baseline", "bucket") if name in ranked]
    ranked = ranked.sort(owners) if "bucket" in ranked else ranked
    group = ranked.select(pl.struct(owners).rle_id()).to_series().to_numpy().astype(np.int64)
    groups = ranked.select(owners)[np.flatnonzero(np.diff(group, prepend=-1))]
    bins = np.clip(ranked["rank"].to_numpy().astype(np.int64) - start, 0, trials) * groups.height + group
    below, above = {}, {}
    for name in SUMS[1:]:
        mass = np.bincount(bins, ranked[name].to_numpy(), (trials + 1) * groups.height).reshape(trials + 1, -1)
        below[name], above[name] = mass.cumsum(0)[:-1].ravel(), mass[::-1].cumsum(0)[-2::-1].ravel()
    repeated = _repeated(groups, trials, segments)
    sides = (
        repeated.with_columns(prediction=pl.lit(answer, pl.Int32), **sums)
        for answer, sums in enumerate((above, below) if negated else (below, above))
    )
    return pl.concat(sides).filter(pl.col("support") > 0)
