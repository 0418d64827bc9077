"""Find the thresholds at which the whole policy passes."""

from dataclasses import dataclass, replace
from itertools import groupby

import numpy as np
import polars as pl

from segmentgate.advice import choice
from segmentgate.advice.by_value import by_value, crossed_config, values_of
from segmentgate.advice.candidates import candidates, closer
from segmentgate.advice.choice import Row
from segmentgate.advice.remedy import Remedy, remedy
from segmentgate.advice.sweep import Sweep, by_rank, counts_at, sweep, turns_on_intervals
from segmentgate.config.model import Config
from segmentgate.config.outputs import SegmentThresholds
from segmentgate.counting.columns import CONFUSION, LOSSES, SCORES, keys
from segmentgate.counting.counts import Counts
from segmentgate.counting.engines import Counted, Progress, count
from segmentgate.counting.spec import CountSpec
from segmentgate.errors import InputError
from segmentgate.gate.account import account
from segmentgate.gate.assessment import Assessment, assess
from segmentgate.gate.data_checks import check_data
from segmentgate.gate.data_results import DataChecked
from segmentgate.gate.doubts import open_doubts, table_doubts, with_acceptance
from segmentgate.gate.notices import reading_notices, selection_notices
from segmentgate.gate.origin import Origin
from segmentgate.metrics.measurements import Measurements
from segmentgate.metrics.registry import METRICS
from segmentgate.runs import Run

MAX_SEGMENTS = 20_000
# Where every threshold needs its own jackknife.
MAX_CLUSTERED_SEGMENTS = 500
_CLOSER_LOOKS = 2


@dataclass(frozen=True)
class Limit:
    """A check in a segment."""

    check: str
    subject: str
    segment: str
    name: str


@dataclass(frozen=True)
class Range:
    """Passing thresholds, and what blocks just beyond each end. Nothing does at the ends of the scores."""

    start: float
    end: float
    below: Limit | None
    above: Limit | None


@dataclass(frozen=True)
class Need:
    """A finding that stands in the way, and the thresholds at which it does not. With neither end it never passes."""

    limit: Limit
    at_least: float | None = None
    at_most: float | None = None


@dataclass(frozen=True)
class ByValue:
    """The best thresholds found for each value of a column, and the gate's own result with them."""

    thresholds: SegmentThresholds
    result: Assessment


@dataclass(frozen=True)
class Tuning:
    thresholds: list[float]
    every_score: bool
    current: float | None
    passing: list[Range]
    recommended: float | None
    room: float | None
    # The mean cost of a row there, with `costs`.
    cost: float | None
    tightest: Limit | None
    conflict: list[Need]
    # The gate's own result at the recommended threshold, or else at the nearest miss.
    threshold: float
    result: Assessment
    # threshold, number (the check's), overall, lowest, highest: the values that each check judges.
    values: pl.DataFrame
    # Whether the config names a prediction column, which a threshold replaces.
    replaces_prediction: bool
    remedy: Remedy | None = None
    by_value: ByValue | None = None

    @property
    def advised(self) -> float | SegmentThresholds | None:
        """What to set `score_threshold` to."""
        by_value = self.by_value
        return by_value.thresholds if by_value and by_value.result.verdict == "passed" else self.recommended


@np.errstate(divide="ignore", invalid="ignore", over="ignore")
def tune(
    config: Config, run: Run, earlier: Counts | None, progress: Progress | None = None, by: str | None = None
) -> Tuning:
    if not (config.binary and config.columns.score):
        raise InputError(
            "`tune` needs a binary task with scores. Name their column in `columns.score`, or with --score."
        )
    if config.baseline and config.baseline.history:
        raise InputError(
            "`tune` changes the threshold, and `baseline.history` leaves out the runs that had another. "
            "Name one of them with --baseline."
        )
    if config.score_means == "predicted":
        raise InputError(
            "`tune` finds a `score_threshold`, which a confidence (`score_means: predicted`) cannot take. "
            "Give the score of one class, or judge another threshold with a check's `at`."
        )
    scored = _with_threshold(config, 0.0)
    data = check_data(scored, run.as_of)
    surveyed = _survey(scored, run, progress, by)
    unlabeled = any(METRICS[check.metric].uses_unlabeled for check in config.checks if not check.at)
    unlabeled |= not config.labelled
    thresholds, every_score = candidates(surveyed.scores[()], unlabeled, "score" in config.negated)
    if {dtype for role, dtype in surveyed.score_types if role == "score"} == {"Float32"}:
        # The score is compared in its own precision, where 0.8 is 0.800000011920929.
        thresholds = list(dict.fromkeys(float(str(np.float32(each))) for each in thresholds))
    shortfall, clusters = float("inf"), bool(config.columns.cluster) and turns_on_intervals(config)
    _refuse_many_segments(surveyed, clusters)
    for looks_left in reversed(range(1 + _CLOSER_LOOKS)):
        counted = count(by_rank(CountSpec.of(scored, run.as_of), thresholds, clusters=clusters), progress=progress)
        tables = {**surveyed.tables, **counted.counts.tables}
        counted = replace(counted, counts=replace(counted.counts, tables=tables))
        measured = Measurements.of(counted.counts, scored, earlier)
        found = [*table_doubts(measured), *selection_notices(measured, run.as_of), *reading_notices(counted)]
        doubts = len(open_doubts(with_acceptance(found, config)))
        swept = sweep(measured, earlier, len(thresholds), run.as_of, doubts)
        best = choice.best(swept.trials)
        nearer = (best["shortfall"] or 0) < shortfall
        if best["verdict"] == "passed" or every_score or not (nearer and looks_left):
            break
        # A narrow window may lie between two candidates, beside the nearest miss. Look while that gets nearer.
        shortfall = best["shortfall"] or 0
        thresholds = closer(thresholds, best["trial"])
    tuning = _tuning(config, run, earlier, counted, measured, swept, thresholds, every_score, data)
    if by:
        spec = by_rank(CountSpec.of(crossed_config(scored, by), run.as_of), thresholds, clusters=clusters)
        ranked = count(spec, progress=progress).counts

        def trials(counts: Counts) -> pl.DataFrame:
            return sweep(Measurements.of(counts, scored, earlier), earlier, len(thresholds), run.as_of, doubts).trials

        ranked = replace(ranked, tables={**surveyed.tables, **ranked.tables})
        rule = by_value(ranked, scored, by, thresholds, best["trial"], trials)
        with_rule = _with_threshold(config, rule)
        result = _assessed(count(CountSpec.of(with_rule, run.as_of), progress=progress), with_rule, run, earlier, data)
        tuning = replace(tuning, by_value=ByValue(rule, result))
    if tuning.advised is not None or data.blocking:
        return tuning
    trials_to_mend = dict.fromkeys((choice.easiest_to_mend(swept.trials)["trial"], best["trial"]))
    remedies = (_remedy(config, run, earlier, counted, data, thresholds[trial], trial) for trial in trials_to_mend)
    return replace(tuning, remedy=next(filter(None, remedies), None))


def _refuse_many_segments(counts: Counts, clusters: bool) -> None:
    segments = sum(cells.n_unique(keys(columns)) for columns, cells in counts.cells.items() if columns)
    if segments > MAX_SEGMENTS:
        raise InputError(f"`tune` takes at most {MAX_SEGMENTS:,} segments. Use fewer or coarser segmentations.")
    if clusters and segments > MAX_CLUSTERED_SEGMENTS:
        raise InputError(
            f"with `columns.cluster` and checks that go by intervals, `tune` takes at most "
            f"{MAX_CLUSTERED_SEGMENTS:,} segments. Use fewer or coarser segmentations."
        )


def _assessed(counted: Counted, config: Config, run: Run, earlier: Counts | None, data: DataChecked) -> Assessment:
    origins = [Origin.of(run, config, counted)]
    return assess(counted.counts, config, run, origins, earlier, reading_notices(counted), data=data)


def _counted_at(ranked: Counted, config: Config, run: Run, trial: int) -> Counted:
    """`config` has that trial's threshold."""
    counts = counts_at(ranked.counts, trial, config)
    if config.columns.cluster and not turns_on_intervals(config):  # The sweep did without, and the result shows them.
        there = count(CountSpec.of(config, run.as_of, scores=False)).counts
        counts = replace(counts, tables={**counts.tables, **there.tables})
    return replace(ranked, counts=counts)


def _remedy(
    config: Config, run: Run, earlier: Counts | None, ranked: Counted, data: DataChecked, threshold: float, trial: int
) -> Remedy | None:
    """Only one with which the gate itself passes."""
    there = _with_threshold(config, threshold)
    counted = _counted_at(ranked, there, run, trial)
    if not (found := remedy(_assessed(counted, there, run, earlier, data), threshold)):
        return None
    mended = _assessed(counted, there.model_copy(update={"checks": found.checks}), run, earlier, data)
    return found if mended.verdict == "passed" else None


def _with_threshold(config: Config, threshold: float | SegmentThresholds) -> Config:
    columns = config.columns.model_copy(update={"prediction": None})
    recode = config.recode and config.recode.model_copy(update={"prediction": None})
    return config.model_copy(
        update={"score_threshold": threshold, "columns": columns, "recode": recode, "history": None}
    )


def _survey(config: Config, run: Run, progress: Progress | None, by: str | None) -> Counts:
    """A first pass, for the number of segments, where the scores lie, and the score metrics that checks ask about."""
    spec = CountSpec.of(config.model_copy(update={"segments": (*config.segments, (by,))}) if by else config, run.as_of)
    asked = {(), *config.needing(SCORES), *config.needing(LOSSES)}
    statistics = tuple(
        each
        if each.name == CONFUSION
        else replace(each, segmentations=tuple(filter(asked.__contains__, each.segmentations)))
        for each in spec.statistics
    )
    counts = count(replace(spec, statistics=statistics), progress=progress).counts
    if by:
        values_of(counts, by)  # For its refusal.
    account(counts, config, run.as_of)
    return counts


def _tuning(
    config: Config,
    run: Run,
    earlier: Counts | None,
    counted: Counted,
    measured: Measurements,
    swept: Sweep,
    thresholds: list[float],
    every_score: bool,
    data: DataChecked,
) -> Tuning:
    def limit(row: Row) -> Limit | None:
        if row["number"] is None:
            return None
        check, segment = config.checks[row["number"]], measured.segments.row(row["segment"], named=True)
        return Limit(check.title, check.subject, segment["segment"], segment["name"])

    trials, best = swept.trials.to_dicts(), choice.best(swept.trials)
    passing = []
    for passed, members in groupby(trials, lambda trial: trial["verdict"] == "passed"):
        if passed and not data.blocking:
            numbers = [trial["trial"] for trial in members]
            first, last = numbers[0], numbers[-1]
            beyond = (limit(trials[at]) if 0 <= at < len(trials) else None for at in (first - 1, last + 1))
            passing.append(Range(thresholds[first], thresholds[last], *beyond))
    threshold = thresholds[best["trial"]]
    there = _with_threshold(config, threshold)
    result = _assessed(_counted_at(counted, there, run, best["trial"]), there, run, earlier, data)
    if result.verdict != data.verdict(best["verdict"]):
        raise RuntimeError(f"at {threshold} the sweep found {best['verdict']} and Great Expectations {result.verdict}")
    needs = [] if best["verdict"] == "passed" else _conflict(swept.findings, thresholds)
    conflict = [Need(found, at_least, at_most) for row, at_least, at_most in needs if (found := limit(row))]
    values = swept.values.select(pl.lit(pl.Series(thresholds)).gather("trial").alias("threshold"), pl.exclude("trial"))
    return Tuning(
        thresholds=thresholds,
        every_score=every_score,
        current=config.score_threshold if isinstance(config.score_threshold, float) else None,
        passing=passing,
        recommended=threshold if passing else None,
        room=best["room"] if passing else None,
        cost=best["cost"] if passing else None,
        tightest=limit(best),
        conflict=conflict,
        threshold=threshold,
        result=result,
        values=values,
        replaces_prediction=bool(config.columns.prediction),
    )


def _conflict(findings: pl.DataFrame, thresholds: list[float]) -> list[tuple[Row, float | None, float | None]]:
    """Findings that never pass, or else two whose ranges do not meet: each with its lowest or highest threshold."""
    if not findings.height:
        return []
    if (never := findings.filter(pl.col("first").is_null())).height:
        return [(row, None, None) for row in never.head(5).to_dicts()]
    # On a tie, a segment says more than the whole table, which is number 0.
    capped = findings.sort("last", -pl.col("segment")).row(0, named=True)
    floored = findings.sort("first", "segment").row(-1, named=True)
    if capped["last"] >= floored["first"]:
        return []
    return [(capped, None, thresholds[capped["last"]]), (floored, thresholds[floored["first"]], None)]
