"""The thresholds that `tune` tries."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from segmentgate.config.model import Config
from segmentgate.counting.counts import Counts
from segmentgate.errors import InputError
from segmentgate.metrics.confusion import Floats
from segmentgate.metrics.registry import METRICS

EVERY_SCORE_UP_TO = 2_000
_QUANTILES = 500


@dataclass(frozen=True)
class Candidates:
    # Rising. Unless they are `exact`, each stands for a bin of scores.
    scores: Floats
    exact: bool
    # Those to try first.
    usual: Floats
    is_float32: bool = False

    @classmethod
    def of(cls, counts: Counts, config: Config) -> "Candidates":
        """Every score where they are few. Otherwise half go by the positives' quantiles, and half by all the rows'."""
        every = _scores_that_matter(counts, config)
        finite = every.filter(pl.col("score").is_finite())
        if not finite.height:
            return cls(np.zeros(1), True, np.zeros(1))
        # A threshold is finite, so one above the other scores stands for infinity, the logit of 1.
        # With the negative class's score, that is also the one which selects every row.
        top = finite["score"][-1]
        needs_beyond = "score" in config.negated or every["score"][-1] > top
        beyond = [np.nan_to_num(np.floor(top + max(abs(top), 1)))] if needs_beyond else []
        distinct = finite["score"].unique(maintain_order=True).to_numpy()
        usual = distinct if len(distinct) <= EVERY_SCORE_UP_TO else _shortened(_quantiles(finite, distinct))
        scores, usual = np.append(distinct, beyond), np.append(usual, beyond)
        if is_float32 := {dtype for role, dtype in counts.score_types if role == "score"} == {"Float32"}:
            scores, usual = _as_float32_prints(scores), _as_float32_prints(usual)
        return cls(scores, bool((every["lowest"] == every["highest"]).all()), usual, is_float32)

    def all_among(self, tried: Floats) -> bool:
        return self.exact and not len(self._untried(tried))

    def near_miss(self, tried: Floats, nearest: int, most: int) -> Floats:
        """Every score that is left or, if they are too many, some on both sides of the nearest miss."""
        below = tried[nearest - 1] if nearest else 2 * tried[0] - tried[min(2, len(tried) - 1)]
        above = tried[min(nearest + 1, len(tried) - 1)]
        if self.exact:
            left = self._untried(tried)
            left = left if len(left) <= most else thinned(left[(below < left) & (left < above)], most)
            more = _shortened(left, among=self.scores)
        else:
            more = _shortened(np.unique(np.linspace(below, above, min(most, _QUANTILES))))
        return np.setdiff1d(_as_float32_prints(more) if self.is_float32 else more, tried)

    def beside(self, tried: Floats, places: Sequence[int], most: int) -> Floats:
        """The usual ones that were skipped on both sides of these places among those tried."""
        left = np.setdiff1d(self.usual, tried)
        gaps = np.searchsorted(tried, left)
        return thinned(left[np.isin(gaps, places) | np.isin(gaps - 1, places)], most)

    def _untried(self, tried: Floats) -> Floats:
        """A threshold selects the same rows as the first score that meets it."""
        places = self.scores.searchsorted(tried)
        return np.delete(self.scores, places[places < len(self.scores)])


def thinned(thresholds: Floats, most: int) -> Floats:
    """Evenly by rank, with both ends."""
    if len(thresholds) <= most:
        return thresholds
    return thresholds.take(np.linspace(0, len(thresholds) - 1, most).round().astype(int))


def _scores_that_matter(counts: Counts, config: Config) -> pl.DataFrame:
    """The model's own, rising, in the rows that some check counts."""
    moving = [check for check in config.checks if not check.at]
    scores = counts.scores[()].filter(model=0)
    if config.labelled and not any(METRICS[check.metric].uses_unlabeled for check in moving):
        scores = scores.drop_nulls("positive")
    if not all(check.weighted for check in moving):
        scores = scores.with_columns(support="rows")
    scores = scores.filter(pl.col("support") > 0)
    if not scores.height:
        raise InputError("no row has both a label and a score, so there is nothing to tune. Check the input.")
    if "score" in config.negated:
        scores = scores.with_columns(score=0 - pl.col("score"))
    return scores.sort("score")


def _quantiles(scores: pl.DataFrame, distinct: Floats) -> Floats:
    picks = []
    for rows in (scores.filter("positive"), scores):
        if rows.height:
            through = rows["support"].cum_sum().to_numpy()
            places = np.searchsorted(through, np.linspace(0, through[-1], _QUANTILES))
            picks.append(rows["score"].to_numpy()[places])
    quantiles = np.unique(np.concatenate(picks))
    # Where most rows are tied, so are most quantiles.
    return quantiles if len(quantiles) >= _QUANTILES else np.union1d(quantiles, thinned(distinct, _QUANTILES))


def _shortened(thresholds: Floats, among: Floats | None = None) -> Floats:
    """Each as a short decimal a little below it, and above the one before it `among` these or more."""
    among = thresholds if among is None else among
    gaps = np.diff(among, prepend=2 * among[0] - among[min(1, len(among) - 1)])[among.searchsorted(thresholds)]
    places = np.ceil(-np.log10(gaps / 4)).clip(-300, 300)
    floored = np.floor(thresholds * 10**places) / 10**places
    short = np.array([round(value, int(digits)) for value, digits in zip(floored.tolist(), places, strict=True)])
    return np.unique(np.where((thresholds - gaps < short) & (short <= thresholds), short, thresholds))


def _as_float32_prints(thresholds: Floats) -> Floats:
    """The score is compared in its own precision, where 0.8 is 0.800000011920929."""
    return np.unique(thresholds.astype(np.float32).astype(str).astype(float))
