"""ROC and precision-recall curves, and the areas under them, from counts of scores."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from segmentgate.counting.scores import curves
from segmentgate.metrics.confusion import Floats, Tally

# A lucky sample understates its own bias and variance. Set by simulation, so that at most 5% pass on their bound.
_BIAS_MARGIN = 6


@dataclass(frozen=True)
class Ranking:
    """One model's scores, for segments numbered from 0. The copies that `repeated` makes share its areas."""

    scores: pl.DataFrame
    segments: int
    _original: "Ranking | None" = None

    def repeated(self, times: int) -> "Ranking":
        """For `times` copies of the segments, numbered one copy after another."""
        return Ranking(self.scores, self.segments * times, self)

    @cached_property
    def areas(self) -> pl.DataFrame:
        """A row for every segment."""
        if self._original:
            return self._original.areas[np.arange(self.segments) % self._original.segments]
        ids = pl.select(id=pl.int_range(self.segments, dtype=pl.Int64))
        return ids.join(_areas(curves(self.scores)), "id", "left", maintain_order="left")

    def curves(self, ids: list[int]) -> pl.DataFrame:
        return curves(self.scores.filter(pl.col("id").is_in(ids)))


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


def _areas(curve: pl.DataFrame) -> pl.DataFrame:
    """Both areas by segment, each with its variance by the delta method, which for roc_auc is DeLong's."""
    positive, negative, tp, fp = map(pl.col, ("positive_weight", "negative_weight", "tp", "fp"))
    positives, negatives = positive.sum(), negative.sum()

    def variance(of_positive: pl.Expr, of_negative: pl.Expr) -> pl.Expr:
        return (pl.col("positive_squared") * of_positive**2 + pl.col("negative_squared") * of_negative**2).sum()

    beaten, beaten_by = 1 - (fp - negative / 2) / negatives, (tp - positive / 2) / positives
    roc_auc = (positive * beaten).sum() / positives
    precision = pl.col("precision")
    average_precision = (positive * precision).sum() / positives
    # A row also changes the precision at every positive that it outranks.
    helps = (positive * fp / (tp + fp) ** 2).cum_sum(reverse=True)
    harms = (positive * tp / (tp + fp) ** 2).cum_sum(reverse=True)
    positive_step = pl.col("positive_squared").sum() / positives**2
    return curve.group_by("id").agg(
        roc_auc=roc_auc,
        roc_auc_variance=variance((beaten - roc_auc) / positives, (beaten_by - roc_auc) / negatives),
        roc_auc_step=pl.max_horizontal(positive_step, pl.col("negative_squared").sum() / negatives**2),
        roc_auc_bias=0.0,
        average_precision=average_precision,
        # Each positive counts towards its own precision, which flatters a small sample.
        average_precision_bias=_BIAS_MARGIN * (pl.col("positive_squared") * fp / (tp + fp) ** 2).sum() / positives,
        average_precision_variance=variance((precision - average_precision + helps) / positives, harms / positives),
        average_precision_step=positive_step,
    )
