"""Find the thresholds at which the whole policy passes."""

from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any

import numpy as np
import polars as pl

from segmentgate.advice.sweep import Sweep, by_rank, counts_at, sweep, turns_on_intervals
from segmentgate.config.model import Config
from segmentgate.counting.columns import LOSSES, SCORES
from segmentgate.counting.counts import Counts
from segmentgate.counting.engines import Counted, Progress, count
from segmentgate.counting.spec import CountSpec
from segmentgate.errors import InputError
from segmentgate.gate.account import account
from segmentgate.gate.assessment import Assessment, assess
from segmentgate.gate.columns import DECIMALS
from segmentgate.gate.data_checks import check_data
from segmentgate.gate.data_results import DataChecked
from segmentgate.gate.doubts import open_doubts, table_doubts, with_acceptance
from segmentgate.gate.notices import reading_notices, selection_notices
from segmentgate.gate.origin import Origin
from segmentgate.metrics.measurements import Measurements
from segmentgate.metrics.registry import METRICS
from segmentgate.runs import Run

EVERY_SCORE_UP_TO = 2_000
CANDIDATES = 1_000
MAX_SEGMENTS = 20_000
# Where every threshold needs its own jackknife.
MAX_CLUSTERED_SEGMENTS = 500
_CLOSER_LOOKS = 2

Row = dict[str, Any]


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


@np.errstate(divide="ignore", invalid="ignore", over="ignore")
def tune(config: Config, run: Run, earlier: Counts | None, progress: Progress | None = None) -> Tuning:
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
    surveyed = _survey(scored, run, progress)
    unlabeled = any(METRICS[check.metric].uses_unlabeled for check in config.checks if not check.at)
    unlabeled |= not config.labelled
    thresholds, every_score = _candidates(surveyed.scores[()], unlabeled, "score" in config.negated)
    shortfall, clusters = float("inf"), bool(config.columns.cluster) and turns_on_intervals(config)
    for looks_left in reversed(range(1 + _CLOSER_LOOKS)):
        counted = count(by_rank(CountSpec.of(scored, run.as_of), thresholds, clusters=clusters), progress=progress)
        tables = {**surveyed.tables, **counted.counts.tables}
        counted = replace(counted, counts=replace(counted.counts, tables=tables))
        measured = Measurements.of(counted.counts, scored, earlier)
        if measured.segments.height > MAX_SEGMENTS:
            raise InputError(f"`tune` takes at most {MAX_SEGMENTS:,} segments. Use fewer or coarser segmentations.")
        if clusters and measured.segments.height > MAX_CLUSTERED_SEGMENTS:
            raise InputError(
                f"with `columns.cluster` and checks that go by intervals, `tune` takes at most "
                f"{MAX_CLUSTERED_SEGMENTS:,} segments. Use fewer or coarser segmentations."
            )
        found = [*table_doubts(measured), *selection_notices(measured, run.as_of), *reading_notices(counted)]
        doubts = len(open_doubts(with_acceptance(found, config)))
        swept = sweep(measured, earlier, len(thresholds), run.as_of, doubts)
        best = _best(swept.trials)
        nearer = (best["shortfall"] or 0) < shortfall
        if best["verdict"] == "passed" or every_score or not (nearer and looks_left):
            break
        # A narrow window may lie between two candidates, beside the nearest miss. Look while that gets nearer.
        shortfall = best["shortfall"] or 0
        thresholds = _closer(thresholds, best["trial"])
    return _tuning(config, run, earlier, counted, measured, swept, thresholds, every_score, data)


def _with_threshold(config: Config, threshold: float) -> Config:
    columns = config.columns.model_copy(update={"prediction": None})
    recode = config.recode and config.recode.model_copy(update={"prediction": None})
    return config.model_copy(
        update={"score_threshold": threshold, "columns": columns, "recode": recode, "history": None}
    )


def _survey(config: Config, run: Run, progress: Progress | None) -> Counts:
    """A first pass, for where the scores lie and for the score metrics that checks ask about."""
    asked = tuple(sorted({(), *config.needing(SCORES), *config.needing(LOSSES)}))
    # Without these checks, the counter would give up a large segmentation's scores as unasked for.
    checks = tuple(check for check in config.checks if check.at or METRICS[check.metric].needs_scores)
    light = config.model_copy(update={"segments": asked, "require": {}, "checks": checks})
    counts = count(CountSpec.of(light, run.as_of), progress=progress).counts
    account(counts, config, run.as_of)
    return counts


def _candidates(scores: pl.DataFrame, unlabeled: bool, negated: bool) -> tuple[list[float], bool]:
    """Every score where they are few. Otherwise half go by the positives' quantiles, and half by all the rows'."""
    wanted = pl.col("positive").is_not_null() | unlabeled
    scores = scores.with_columns(score=0 - pl.col("score")) if negated else scores
    every = scores.filter(wanted, ~pl.col("of_baseline"), pl.col("support") > 0).sort("score")
    if not every.height:
        raise InputError("no row has both a label and a score, so there is nothing to tune. Check the input.")
    flat = every.filter(pl.col("score").is_finite())
    if not flat.height:
        return [0.0], True
    # A threshold is finite, so one above the other scores stands for infinity, the logit of 1.
    # With the negative class's score, that is also the one which selects every row.
    top = flat["score"][-1]
    beyond = [float(np.nan_to_num(np.floor(top + max(abs(top), 1))))] if negated or every["score"][-1] > top else []
    if (distinct := flat["score"].unique(maintain_order=True)).len() <= EVERY_SCORE_UP_TO:
        return distinct.to_list() + beyond, bool((every["lowest"] == every["highest"]).all())
    picks = []
    for rows in (flat.filter("positive"), flat):
        through = rows["support"].cum_sum().to_numpy()
        if rows.height:
            quantiles = np.searchsorted(through, np.linspace(0, through[-1], CANDIDATES // 2))
            picks.append(rows["score"].to_numpy()[quantiles])
    return _tidied(np.unique(np.concatenate(picks)).tolist()) + beyond, False


def _tidied(thresholds: list[float]) -> list[float]:
    """Each as a short decimal a little below it. Counts are exact at any threshold, not only at a score."""
    gaps = np.diff(thresholds, prepend=2 * thresholds[0] - thresholds[min(1, len(thresholds) - 1)])
    places = np.ceil(-np.log10(gaps / 4)).clip(-300, 300)
    short = (
        round(np.floor(value * 10**digits) / 10**digits, int(digits))
        for value, digits in zip(thresholds, places, strict=True)
    )
    return sorted({float(new) if np.isfinite(new) else old for new, old in zip(short, thresholds, strict=True)})


def _closer(thresholds: list[float], trial: int) -> list[float]:
    below = thresholds[trial - 1] if trial else 2 * thresholds[0] - thresholds[min(2, len(thresholds) - 1)]
    between = np.linspace(below, thresholds[min(trial + 1, len(thresholds) - 1)], CANDIDATES // 2)
    return sorted({*thresholds, *_tidied(np.unique(between).tolist())})


def _best(trials: pl.DataFrame) -> Row:
    """The cheapest pass, then that with the most room; or else the nearest miss. Among equals, the middle one."""
    passing = trials.filter(verdict="passed")
    if passing.height:
        ranked, merits = (
            passing,
            [pl.col("cost").round_sig_figs(DECIMALS), -pl.col("room").round(DECIMALS), pl.col("unjudged")],
        )
    else:
        ranked, merits = (
            trials,
            [pl.col("verdict") == "not_gated", pl.col("shortfall").fill_null(0), pl.col("blockers")],
        )
    for merit in merits:
        ranked = ranked.filter(merit.eq_missing(merit.min()))
    return ranked.row((ranked.height - 1) // 2, named=True)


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

    trials, best = swept.trials.to_dicts(), _best(swept.trials)
    passing = []
    for passed, members in groupby(trials, lambda trial: trial["verdict"] == "passed"):
        if passed and not data.blocking:
            numbers = [trial["trial"] for trial in members]
            first, last = numbers[0], numbers[-1]
            beyond = (limit(trials[at]) if 0 <= at < len(trials) else None for at in (first - 1, last + 1))
            passing.append(Range(thresholds[first], thresholds[last], *beyond))
    threshold = thresholds[best["trial"]]
    counts = counts_at(counted.counts, best["trial"], config)
    if config.columns.cluster and not turns_on_intervals(config):  # The sweep did without, and the result shows them.
        there = count(CountSpec.of(_with_threshold(config, threshold), run.as_of, scores=False)).counts
        counts = replace(counts, tables={**counts.tables, **there.tables})
    origins = [Origin.of(run, config, counted)]
    result = assess(
        counts, _with_threshold(config, threshold), run, origins, earlier, reading_notices(counted), data=data
    )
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
