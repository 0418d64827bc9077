"""The thresholds that `tune` tries."""

import numpy as np
import polars as pl

from segmentgate.errors import InputError

EVERY_SCORE_UP_TO = 2_000
CANDIDATES = 1_000


def candidates(scores: pl.DataFrame, unlabeled: bool, negated: bool) -> tuple[list[float], bool]:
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


def closer(thresholds: list[float], trial: int) -> list[float]:
    below = thresholds[trial - 1] if trial else 2 * thresholds[0] - thresholds[min(2, len(thresholds) - 1)]
    between = np.linspace(below, thresholds[min(trial + 1, len(thresholds) - 1)], CANDIDATES // 2)
    return sorted({*thresholds, *_tidied(np.unique(between).tolist())})
