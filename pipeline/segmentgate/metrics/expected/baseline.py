"""Whether the baseline's counts can say what this run's scores mean."""

import numpy as np
import polars as pl

from segmentgate.errors import InputError
from segmentgate.metrics.expected.points import Points
from segmentgate.phrases import number_text
from segmentgate.plan.plan import Plan

# The share of the rows that may score beyond all of the baseline's, besides those that would by chance.
_MOST_OUTSIDE, _BY_CHANCE = 0.2, 10
# Likewise, the share that may have one and the same score, beyond the share that had it in the baseline.
_MOST_STUCK = 0.5
# A score that fewer of the baseline's rows had is as new as one beyond its range.
_RARE = 0.02


def refuse_unfit_baseline(scores: pl.DataFrame, labelled: pl.DataFrame, names: pl.Series, plan: Plan) -> None:
    """`scores` are this run's by prediction, and `labelled` the baseline's by label."""
    check = plan.expecting[0]
    lead = f"{plan.place('checks', plan.checks.index(check))}: {check.metric} needs a baseline"
    whole = labelled.filter(pl.col("positive").is_not_null(), id=0)
    now, then = Points.of(scores.filter(id=0)), Points.of(whole)
    if not len(then.score) and not plan.config.baseline_run:
        raise InputError(
            f"{lead} that had labels, and the history holds no earlier run of this config with labels and the scores "
            "of these segments. Run a day whose labels have arrived, or name such a run with --baseline."
        )
    if then.positive.all() or not then.positive.any():
        raise InputError(
            f"{lead} that had labels of both classes, and {plan.score_sources[1]} lacks one. Use a larger run."
        )
    # Rows that had no label show the score's range too.
    every = Points.of(labelled.filter(id=0).with_columns(positive=True))
    lowest, highest = every.lowest.min(), every.highest.max()
    outside = now.weight[(now.highest < lowest) | (now.lowest > highest)].sum() / now.weight.sum()
    by_chance = _BY_CHANCE / min(int(whole["support"].sum()), int(scores.filter(id=0)["support"].sum()) or 1)
    if outside > _MOST_OUTSIDE + by_chance:
        ends = np.sort(np.array([lowest, highest]) * (-1 if "score" in plan.negated else 1))
        start, end = (number_text(float(f"{each:.3g}")) for each in ends)
        raise InputError(
            f"{lead} of the same score, and this looks like another: {outside:.0%} of {plan.score_sources[0]} lies "
            f"outside {start} to {end}, the range in {plan.score_sources[1]}. Use a labelled run of this very score."
        )
    for number, share, before in _stuck(scores, labelled).head(1).rows():
        where = f" in {names[number]}" if number else ""
        raise InputError(
            f"{lead} of the same score, and this one looks stuck{where}: {share:.0%} of {plan.score_sources[0]} is one "
            f"value, against at most {before:.0%} in {plan.score_sources[1]}. Mend the scores, or use a labelled run "
            "of these."
        )


def _stuck(scores: pl.DataFrame, labelled: pl.DataFrame) -> pl.DataFrame:
    """The segments whose commonest score has far more of their rows than it had, with both shares."""
    weight, share, before = pl.col("weight"), pl.col("share"), pl.col("before")
    # By rows, since one large amount may be most of a segment's weight.
    now, then = (
        pl.DataFrame(Points.of(each.with_columns(positive=True, weight=pl.col("support").cast(pl.Float64)))._asdict())
        for each in (scores, labelled)
    )
    by_score = now.group_by("ids", "score").agg(weight.sum()).sort("weight", "score")
    commonest = by_score.group_by("ids").agg(value=pl.last("score"), share=weight.max() / weight.sum(), n=weight.sum())
    could_be_it = pl.col("value").is_between("lowest", "highest")
    compared = (
        then.join(commonest, "ids")
        .group_by("ids")
        .agg(
            share.first(),
            before=weight.filter(could_be_it).sum() / weight.sum(),
            by_chance=_BY_CHANCE / pl.min_horizontal(pl.first("n"), weight.sum()),
        )
    )
    most = pl.when(before < _RARE).then(_MOST_OUTSIDE).otherwise(_MOST_STUCK)
    return compared.filter(share - before > most + pl.col("by_chance")).sort("ids").select("ids", share, before)
