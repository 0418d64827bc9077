"""ROC and precision-recall curves, and the areas under them, from counts of scores."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from segmentgate.counting.scores import curves
from segmentgate.metrics.confusion import Floats, Tally
from segmentgate.metrics.intervals import Spread

# A lucky sample understates its own bias and variance. Set by simulation, so that at most 5% pass on their bound.
_BIAS_MARGIN = 6
# One misranked row moves an area by about this much of a whole step.
_AREA_STEP = 0.5


@dataclass(frozen=True)
class Ranking:
    """One model's scores, for segments numbered from 0. The copies that `repeated` makes share its areas."""

    scores: pl.DataFrame
    segments: int
    # Whether they are the negative class's, with their sign turned.
    negated: bool = False
    _original: "Ranking | None" = None

    def repeated(self, times: int) -> "Ranking":
        """For `times` copies of the segments, numbered one copy after another."""
        return Ranking(self.scores, self.segments * times, self.negated, self)

    @cached_property
    def areas(self) -> pl.DataFrame:
        """A row for every segment."""
        if self._original:
            return self._original.areas[np.arange(self.segments) % self._original.segments]
        ids = pl.select(id=pl.int_range(self.segments, dtype=pl.Int64))
        return ids.join(_areas(curves(self.scores)), "id", "left", maintain_order="left")

    @property
    def chances(self) -> pl.DataFrame:
        """The scores as chances of `positive`, if they are probabilities."""
        return self.scores.with_columns(pl.col("score", "lowest", "highest") + 1) if self.negated else self.scores

    def curves(self, ids: list[int]) -> pl.DataFrame:
        return curves(self.scores.filter(pl.col("id").is_in(ids)))


def area_spread(ranking: Ranking, area: str, tally: Tally) -> tuple[Floats, Spread]:
    """An entry for each of the ranking's segments, as in `tally`."""
    value, variance, step, bias = (
        ranking.areas[area + part].to_numpy() for part in ("", "_variance", "_step", "_bias")
    )
    heavy = heavy_step(area, tally)
    return value, Spread(variance, _AREA_STEP * step, _AREA_STEP * step**2, heavy * value, heavy * (1 - value), bias)


def heavy_step(metric: str, tally: Tally) -> Floats:
    """How much more of an area one misranked row of the heaviest weight takes than a light one, as a share of it."""
    weight, heaviest = tally.weight, tally.heaviest
    tp, fp, fn, tn = (squared / mass for squared, mass in zip(tally.squared, weight, strict=True))
    positives, negatives = weight.tp + weight.fn, weight.fp + weight.tn
    positive, negative = np.maximum(heaviest.tp, heaviest.fn), np.maximum(heaviest.fp, heaviest.tn)
    of_positive = (positive - np.fmin(tp, fn)) / (positives + positive)
    if metric == "roc_auc":
        return np.asarray(np.fmax(of_positive, (negative - np.fmin(fp, tn)) / (negatives + negative)))
    # A negative at the top lowers the precision at every positive.
    excess = np.maximum(negative - np.fmin(tp, fn), 0)
    return np.asarray(np.fmax(of_positive, excess / positives * np.log1p(positives / negative)))


def _terms() -> dict[str, tuple[pl.Expr, pl.Expr, pl.Expr]]:
    """Over one segment's curve: each area, and how a unit of positive and of negative weight at a score moves it.

    roc_auc is Mann and Whitney's share of pairs ranked right, and average_precision is Σ precision * Δ recall.
    """
    positive, negative, tp, fp = map(pl.col, ("positive_weight", "negative_weight", "tp", "fp"))
    positives, negatives = positive.sum(), negative.sum()
    beaten, beaten_by = 1 - (fp - negative / 2) / negatives, (tp - positive / 2) / positives
    roc_auc = (positive * beaten).sum() / positives
    precision = pl.col("precision")
    mean = (positive * precision).sum() / positives
    # A row also changes the precision at every positive that it outranks.
    helps = (positive * fp / (tp + fp) ** 2).cum_sum(reverse=True)
    harms = (positive * tp / (tp + fp) ** 2).cum_sum(reverse=True)
    return {
        "roc_auc": (roc_auc, (beaten - roc_auc) / positives, (beaten_by - roc_auc) / negatives),
        "average_precision": (mean, (precision - mean + helps) / positives, -harms / positives),
    }


def score_slopes(scores: pl.DataFrame, metric: str) -> pl.DataFrame:
    """By `id` and `score`: how a unit of weight `of_positive` and `of_negative` rows moves the area."""
    _, of_positive, of_negative = _terms()[metric]
    return curves(scores).select("id", "score", of_positive=of_positive.over("id"), of_negative=of_negative.over("id"))


def _areas(curve: pl.DataFrame) -> pl.DataFrame:
    """Both areas by segment, each with its variance by the delta method, which for roc_auc is DeLong's."""
    positive_squared, negative_squared, tp, fp = map(pl.col, ("positive_squared", "negative_squared", "tp", "fp"))
    positives, negatives = pl.sum("positive_weight"), pl.sum("negative_weight")
    areas: dict[str, pl.Expr] = {}
    for name, (value, of_positive, of_negative) in _terms().items():
        variance = (positive_squared * of_positive**2 + negative_squared * of_negative**2).sum()
        areas |= {name: value, f"{name}_variance": variance}
    positive_step = positive_squared.sum() / positives**2
    return curve.group_by("id").agg(
        **areas,
        roc_auc_step=pl.max_horizontal(positive_step, negative_squared.sum() / negatives**2),
        roc_auc_bias=0.0,
        # Each positive counts towards its own precision, which flatters a small sample.
        average_precision_bias=_BIAS_MARGIN * (positive_squared * fp / (tp + fp) ** 2).sum() / positives,
        average_precision_step=positive_step,
    )
