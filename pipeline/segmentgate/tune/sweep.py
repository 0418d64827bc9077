"""The gate at many thresholds at once. Each threshold is a trial: a copy of the segments with its own counts."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date
from functools import partial

import numpy as np
import polars as pl
from numpy.typing import NDArray

from segmentgate.config.checks import Check
from segmentgate.gate.acceptance import open_doubts
from segmentgate.gate.columns import BLOCKS, rounded
from segmentgate.gate.decision import decide, polars_judge, verdict
from segmentgate.gate.doubts.copies import copied_answers
from segmentgate.gate.doubts.gathering import sorted_out
from segmentgate.gate.doubts.passes import Questions
from segmentgate.gate.origin import Origin
from segmentgate.metrics.classes import POSITIVE
from segmentgate.metrics.confusion import Floats, Targets
from segmentgate.metrics.estimator import INDEPENDENT
from segmentgate.metrics.measurements import Measurements, defined
from segmentgate.metrics.registry import METRICS
from segmentgate.plan.columns import BUCKETS
from segmentgate.tune.ranked import cells_in_trials, in_trials, turns_on_clusters

# So many findings are judged at once, which bounds the memory.
_BLOCK_FINDINGS = 500_000
JUDGED = pl.col("reason").is_null() | (pl.col("reason") == "uncertain")
# Whether the value itself is beyond a bound, whatever the evidence for that.
_VALUE, _MIN, _MAX = rounded("value", "min", "max")
UNMET = ((_VALUE < _MIN) | (_VALUE > _MAX)).fill_null(False)
# It blocks by its bounds, and not by a doubt.
_BREAKS = BLOCKS & JUDGED


@dataclass(frozen=True)
class Sweep:
    # By rising `threshold`: the columns of `_by_trial`, and the whole table's `cost` and share `selected`.
    trials: pl.DataFrame
    # By trial, check and segment: whether that finding blocks.
    blocked: NDArray[np.bool_]
    # By check (`number`) and `threshold`: the `overall` value, and the `lowest` and `highest` judged one.
    values: pl.DataFrame

    @property
    def thresholds(self) -> Floats:
        return self.trials["threshold"].to_numpy()

    @property
    def passed(self) -> NDArray[np.bool_]:
        return (self.trials["verdict"] == "passed").to_numpy()

    def joined(self, other: "Sweep") -> "Sweep":
        trials = pl.concat([self.trials, other.trials])
        order = trials["threshold"].arg_sort().to_numpy()
        values = pl.concat([self.values, other.values]).sort("number", "threshold")
        return Sweep(trials[order], np.concatenate([self.blocked, other.blocked])[order], values)


def sweep(questions: Questions, thresholds: Floats, as_of: date, origins: Sequence[Origin], doubts: int) -> Sweep:
    """The questions hold cells by rank among the thresholds. `doubts` counts the open ones that no threshold mends."""
    measured = questions.measured
    config, segments = measured.plan.config, measured.segments.height
    every = range(len(thresholds))
    at_stake = pl.lit(_at_stake(questions.by_check, every)).gather(pl.col("number") * segments + pl.col("segment"))
    threshold = pl.lit(pl.Series("threshold", thresholds)).gather("trial")
    hopeless = _hopeless(config.checks)
    per_trial = segments * max(len(config.checks), BUCKETS if turns_on_clusters(config) else 1)
    size = max(_BLOCK_FINDINGS // per_trial, 1)
    blocked, trials, values = np.zeros((len(every), len(config.checks), segments), bool), [], []
    for start in every[::size]:
        copies = questions.copied(partial(in_trials, trials=every[start : start + size]))
        measured_checks = [copies.measure_check(number, as_of) for number in range(len(config.checks))]
        of_answers = pl.col("whole").is_in(_doubted_wholes(copies.measured, origins))
        findings = decide(measured_checks, polars_judge, strict=config.strict, doubts=doubts + of_answers)
        findings = findings.with_columns(trial=pl.col("id") // segments + start, segment=pl.col("id") % segments)
        findings = findings.with_columns(blocks=BLOCKS | pl.col("doubted"), at_stake=at_stake, hopeless=hopeless)
        blocked[*findings.lazy().filter("blocks").select("trial", "number", "segment").collect().to_numpy().T] = True
        trials.append(_by_trial(findings))
        values.append(_by_check(findings))
    return Sweep(
        pl.concat(trials).sort("trial").select(threshold, pl.exclude("trial"), *_of_whole_table(measured, every)),
        blocked,
        pl.concat(values).sort("number", "trial").select(threshold, pl.exclude("trial")),
    )


def value_range(check: Check) -> tuple[float, float]:
    """The least and the greatest that it can measure. A bound there cannot fail."""
    least, greatest = METRICS[check.metric].range
    ranges = {"value": (least, greatest), "ratio": (0, np.inf), "difference": (least - greatest, greatest - least)}
    return ranges[check.kind]


def _hopeless(checks: Sequence[Check]) -> pl.Expr:
    """Whether a finding's value breaks a bound, and only one that cannot fail would let it pass."""
    ranges, value = np.array(list(map(value_range, checks)), float), pl.col("value")
    least, greatest = (pl.lit(pl.Series(ends)).gather("number") for ends in ranges.T)
    return ((value <= least) & (value < pl.col("min"))) | ((value >= greatest) & (value > pl.col("max")))


def _doubted_wholes(measured: Measurements, origins: Sequence[Origin]) -> list[int]:
    """The trials in which a doubt about the answers is open."""
    found = list(copied_answers(measured, origins))
    doubts, _ = sorted_out({doubt.kind: doubt for _, doubt in found}.values(), measured)
    kinds = {doubt.kind for doubt in open_doubts(doubts)}
    return [whole for whole, doubt in found if doubt.kind in kinds]


def _by_trial(findings: pl.DataFrame) -> pl.DataFrame:
    """The verdict, how far it is from one that differs, and the check (`number`) and `segment` that are tightest."""
    blocks, room, shortfall = pl.col("blocks"), pl.col("room"), pl.col("shortfall")
    margin = pl.min_horizontal(pl.col("gx_low") - pl.col("gx_min"), pl.col("gx_max") - pl.col("gx_high"))
    # Any finding that blocks is tighter than any that does not.
    slack = pl.when(blocks).then(-shortfall.clip(0) - 1).otherwise(room)
    return (
        findings.lazy()
        .with_columns(room=pl.when(pl.col("blocking") & (blocks | pl.col("at_stake"))).then(margin))
        .with_columns(shortfall=pl.when(blocks).then(-room.fill_null(-1)))
        .group_by("trial")
        .agg(
            pl.col("number", "segment").get(slack.arg_min()),
            verdict=verdict(),
            blockers=blocks.sum(),
            unjudged=(pl.col("blocking") & (pl.col("status") == "inconclusive")).sum(),
            room=room.min(),
            shortfall=shortfall.max(),
            total_shortfall=shortfall.sum(),
            checks_broken=pl.col("number").filter(_BREAKS).n_unique(),
            segments_broken=pl.col("segment").filter(_BREAKS).n_unique(),
            hopeless=(_BREAKS & pl.col("hopeless")).any(),
            unmet=(pl.col("blocking") & JUDGED & UNMET).any(),
            whole_broken=(_BREAKS & (pl.col("segment") == 0)).any(),
            breach=pl.when(_BREAKS).then(-room).max(),
            gaps=(blocks & ~JUDGED).sum(),
        )
        .collect()
    )


def _by_check(findings: pl.DataFrame) -> pl.DataFrame:
    """Segments where a check only warns are left out, unless it only warns everywhere."""
    decides = pl.col("blocking") | ~pl.col("blocking").any()
    judged = pl.when(decides, JUDGED).then("value")
    whole = pl.col("value").filter(pl.col("segment") == 0).first()
    return findings.group_by("trial", "number").agg(overall=whole, lowest=judged.min(), highest=judged.max())


def _of_whole_table(measured: Measurements, trials: range) -> list[pl.Series]:
    """By trial. Without `costs` the cost is null."""
    overall_ids = Targets(np.array(trials), np.full(len(trials), POSITIVE))
    cells = cells_in_trials(measured.model.cells.filter(id=0), trials, 1, measured.plan.config)
    model = replace(measured.model, cells=cells, overall_ids=overall_ids.ids, design=INDEPENDENT)
    selected = model.estimate(METRICS["selection_rate"], overall_ids).value
    costs = model.estimate(METRICS["cost"], overall_ids).value if model.costs else np.full(len(trials), np.nan)
    return [defined(costs).alias("cost"), defined(selected).alias("selected")]


def _at_stake(by_check: Sequence[Measurements], trials: range) -> pl.Series:
    """By check and then segment: whether the threshold moves a finding that some threshold gets judged."""
    config, segments = by_check[0].plan.config, by_check[0].segments
    # Support only rises or only falls with the threshold, so it is greatest where every row meets it or none does.
    ends = [in_trials(by_check, range(trial, trial + 1)) for trial in (-1, trials.stop)]
    everyone = Targets(np.arange(segments.height), np.full(segments.height, POSITIVE))
    stakes = np.zeros((len(config.checks), segments.height), bool)
    for number, check in enumerate(config.checks):
        if (metric := METRICS[check.metric]).follows_threshold and not check.at:
            support = np.maximum(*(end[number].model.estimate(metric, everyone).support for end in ends))
            stakes[number] = config.evidence_for(check).is_enough(support, segments["row_share"].to_numpy())
    return pl.Series((stakes & ~segments["too_many_invalid"].to_numpy()).ravel())
