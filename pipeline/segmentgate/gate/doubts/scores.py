"""Doubts about what a score means."""

from collections.abc import Iterator

import polars as pl

from segmentgate.config.doubts import Doubt
from segmentgate.config.fields import loose
from segmentgate.config.model import Config
from segmentgate.gate.doubts.chance import beyond_chance
from segmentgate.metrics.classes import POSITIVE
from segmentgate.metrics.measurements import Measurements, targets_of
from segmentgate.metrics.registry import METRICS
from segmentgate.phrases import decimal, quoted
from segmentgate.plan.columns import ORDERING

# Shares of pairs. Thresholds that differ between segments, or rules beside the model, turn fewer round than the first.
# The second is enough where hardly any row has a low score, as with a confidence in the predicted class.
_MOST_REVERSED, _MOST_REVERSED_IF_CONFIDENT = 1 / 3, 0.1
_LOW_SCORE, _STRAY_ROWS = 0.25, 0.02


def score_doubts(measured: Measurements) -> Iterator[Doubt]:
    yield from _reversed_score(measured)
    yield from _score_disagrees(measured)


def rests_on_score(doubt: Doubt, config: Config) -> bool:
    """Whether the verdict depends on the score that is in doubt."""
    column = doubt.subject.get("column")
    is_own = column is not None and loose(column) == loose(config.columns.score or "")
    # A version 1 run names no column, and kept only a doubt about the model's own score.
    is_own |= column is None and doubt.kind == "score_disagrees"
    checks = [check for check in config.blocking_checks if is_own or check.against == "baseline"]
    answers = ("score" if is_own else "baseline_score") in config.thresholds
    return any(answers or check.needs_scores for check in checks)


def _reversed_score(measured: Measurements) -> Iterator[Doubt]:
    if not (measured.counts.scores and measured.plan.labelled):
        return
    whole = targets_of(measured.segments.head(1).select("id", measured.whole_class()))
    owners = {"score": ("The score", measured.model), "baseline_score": ("The baseline's score", measured.baseline)}
    for role, (owner, model) in owners.items():
        if model is None:
            continue
        area = model.estimate(METRICS["roc_auc"], whole)
        _, high = area.interval(beyond_chance(measured.plan.config))
        if area.support[0] and high[0] < 0.5:
            column = measured.plan.config.roles.get(role)
            yield Doubt(
                "reversed_score",
                f"{owner} ranks negatives above positives: its roc_auc is {decimal(area.value[0], 2)}. "
                "If it is the score of the other class, set `score_means: negative`.",
                {"column": column} if column else {},
            )


def _score_disagrees(measured: Measurements) -> Iterator[Doubt]:
    """Of the pairs of a row predicted positive and one that is not, in how many does the first score lower?"""
    if ORDERING not in measured.counts.tables:
        return
    rows = pl.col("rows").cast(pl.Float64)
    sums = {"selected": rows.filter(positive=True).sum(), "others": rows.filter(positive=False).sum()}
    by_score = measured.counts.tables[ORDERING][()].group_by("score").agg(**sums)
    selected, others = pl.col("selected"), pl.col("others")
    lower = selected.cum_sum() - selected
    share = by_score.sort("score").select((others * lower).sum() / (selected.sum() * others.sum())).item()
    unsure = by_score.select(others.filter(pl.col("score") < _LOW_SCORE).sum() / others.sum()).item()
    if share > (_MOST_REVERSED if unsure > _STRAY_ROWS else _MOST_REVERSED_IF_CONFIDENT):
        yield Doubt(
            "score_disagrees",
            f"The score does not order the predictions: in {share:.0%} of pairs, a row predicted "
            f"{quoted([measured.classes.names[POSITIVE]])} scores lower than one that is not. "
            "If it is the confidence in whichever class was predicted, set `score_means: predicted`.",
            {"column": measured.plan.config.columns.score},
        )
