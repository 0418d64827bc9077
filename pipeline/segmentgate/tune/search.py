"""Find the thresholds at which the whole policy passes."""

from dataclasses import replace

import numpy as np

from segmentgate.config.model import Config
from segmentgate.config.sampling import refuse_sampled
from segmentgate.counting.counts import Counts
from segmentgate.errors import InputError
from segmentgate.gate.nights.past import Nights
from segmentgate.rows.stream import Progress
from segmentgate.runs import Run
from segmentgate.tune import choice
from segmentgate.tune.by_value import by_value, values_of
from segmentgate.tune.candidates import Candidates, thinned
from segmentgate.tune.remedy import Remedy, remedy
from segmentgate.tune.scored_table import ScoredTable
from segmentgate.tune.sweep import Sweep
from segmentgate.tune.tuning import ByValue, Tuning, stretches

# A search judges about so many findings in all, so a large policy gets fewer thresholds.
_MOST_FINDINGS = 9_000_000
_FEWEST_THRESHOLDS, _MOST_THRESHOLDS = 60, 60_000
_CLOSER_LOOKS = 2


@np.errstate(divide="ignore", invalid="ignore", over="ignore")
def tune(
    config: Config,
    run: Run,
    earlier: Counts | None,
    progress: Progress | None = None,
    by: str | None = None,
    nights: Nights | None = None,
) -> Tuning:
    refuse_sampled(config, "tune")
    _refuse_misfits(config)
    table = ScoredTable(config, run, earlier, progress, nights)
    values = values_of(table, by) if by else []
    candidates = Candidates.of(table.surveyed, config)
    affordable = int(np.clip(_MOST_FINDINGS // table.findings, _FEWEST_THRESHOLDS, _MOST_THRESHOLDS))
    swept = _search(table, candidates, affordable)
    best = choice.best(swept.trials)
    result = table.result_at(best["threshold"])
    if result.verdict != table.data.verdict(best["verdict"]):
        raise RuntimeError(
            f"at {best['threshold']} the sweep found {best['verdict']} and Great Expectations {result.verdict}"
        )
    tuning = Tuning(config, swept, candidates.all_among(swept.thresholds), best, result)
    if by:
        rule = by_value(table, by, values, candidates.usual, best["threshold"], affordable)
        tuning = replace(tuning, by_value=ByValue(rule, table.result_with(rule)))
    if tuning.advised is not None or table.data.blocking:
        return tuning
    without_flagging = tuning.every_score and table.passes_above_every_score()
    return replace(tuning, remedy=_remedy(table, swept), passes_without_flagging=without_flagging)


def _refuse_misfits(config: Config) -> None:
    if not (config.binary and config.columns.score):
        raise InputError(
            "`tune` needs a binary task with scores. Name their column in `columns.score`, or with --score."
        )
    if config.expecting:
        raise InputError(
            f"`tune` chooses a threshold on labels, and {config.expecting[0].metric} sees none. "
            "Tune on a labelled table, with checks on measured metrics."
        )
    if config.score_means == "predicted":
        raise InputError(
            "`tune` finds a `score_threshold`, which a confidence (`score_means: predicted`) cannot take. "
            "Give the score of one class, or judge another threshold with a check's `at`."
        )


def _search(table: ScoredTable, candidates: Candidates, affordable: int) -> Sweep:
    """Half of what is affordable goes to a first look, and the rest to closer ones where the answer lies."""
    usual, per_look = candidates.usual, affordable // (2 * _CLOSER_LOOKS)
    swept = table.sweep(usual if len(usual) <= affordable else thinned(usual, affordable // 2))
    shortfall = float("inf")
    for _ in range(_CLOSER_LOOKS):
        best = choice.best(swept.trials)
        if best["verdict"] == "passed":
            ends = [end for stretch in stretches(swept.passed) for end in stretch]
            more = candidates.beside(swept.thresholds, [best["trial"], *ends], per_look)
        elif (best["shortfall"] or 0) < shortfall:
            # A narrow window may lie between two thresholds. Look while the miss gets nearer.
            shortfall = best["shortfall"] or 0
            more = candidates.near_miss(swept.thresholds, best["trial"], per_look)
        else:
            break
        if not len(more):
            break
        swept = swept.joined(table.sweep(more))
    return swept


def _remedy(table: ScoredTable, swept: Sweep) -> Remedy | None:
    """Only one with which the gate itself passes. Overrides come before a bound that gives way for every segment."""
    for trials in choice.worth_mending(swept.trials):
        drafts = (remedy(table.result_at(trial["threshold"]), trial["threshold"]) for trial in trials)
        found = list(filter(None, drafts))
        least = min((each.given_way for each in found), default=0)
        found.sort(key=lambda each: each.given_way if each.given_way > choice.FURTHER * least else 0)
        if sound := next(filter(table.passes_with, found), None):
            return sound
    return None
