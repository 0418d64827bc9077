"""ROC and precision-recall curves, and the areas under them, from counts of scores."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from segmentgate.counting.scores import curves, has_coarse_ranges, in_blocks, spread_out
from segmentgate.metrics.confusion import Floats, Tally
from segmentgate.metrics.intervals import Spread

# A lucky sample understates its own bias and variance. Set by simulation, so that at most 5% pass on their bound.
_BIAS_MARGIN = 6
# One misranked row moves an area by about this much of a whole step.
_AREA_STEP = 0.5
_AREAS = ("roc_auc", "average_precision")
FIGURES = [area + part for area in _AREAS for part in ("", "_variance", "_step", "_bias")]
_LEEWAYS = [area + side for area in _AREAS for side in ("_below", "_above")]
_NO_LEEWAY = [pl.lit(0.0).alias(name) for name in _LEEWAYS]
HAS_LEEWAY = pl.any_horizontal(pl.col(_LEEWAYS).fill_nan(0) > 0)


@dataclass(frozen=True)
class Ranking:
    """One model's scores, for segments numbered from 0. The copies that `repeated` makes share its areas."""

    scores: pl.DataFrame
    segments: int
    # Whether they are the negative class's, with their sign turned.
    negated: bool = False
    # The areas that were stored beside coarse bins.
    stored: pl.DataFrame | None = None
    _original: "Ranking | None" = None

    def repeated(self, times: int) -> "Ranking":
        """For `times` copies of the segments, numbered one copy after another."""
        return Ranking(self.scores, self.segments * times, self.negated, self.stored, self)

    @cached_property
    def areas(self) -> pl.DataFrame:
        """A row for every segment. The area of the scores behind coarse bins is at most so far `_below` or `_above`."""
        if self._original:
            return self._original.areas[np.arange(self.segments) % self._original.segments]
        ids = pl.select(id=pl.int_range(self.segments, dtype=pl.Int64))
        found = pl.concat(_areas(curves(spread_out(block))) for block in in_blocks(self.scores))
        found = found.with_columns(_NO_LEEWAY)
        if has_coarse_ranges(self.scores):
            found = found.update(_within_limits(found, self.scores), "id")
        if self.stored is not None:
            found = found.update(_of_one_run(self.stored, self.scores).with_columns(_NO_LEEWAY), "id")
        return ids.join(found, "id", "left", maintain_order="left")

    @cached_property
    def has_leeway(self) -> bool:
        return has_coarse_ranges(self.scores) and bool(self.areas.select(HAS_LEEWAY.any()).item())

    @property
    def chances(self) -> pl.DataFrame:
        """The scores as chances of `positive`, if they are probabilities."""
        return self.scores.with_columns(pl.col("score", "lowest", "highest") + 1) if self.negated else self.scores

    def curves(self, ids: list[int]) -> pl.DataFrame:
        return curves(spread_out(self.scores.filter(pl.col("id").is_in(ids))))


def _of_one_run(stored: pl.DataFrame, scores: pl.DataFrame) -> pl.DataFrame:
    """Areas do not add up, so a stored one stands only where it is of all the segment's rows."""
    labelled = scores.drop_nulls("positive").group_by("id").agg(pl.sum("support"))
    alone = stored.filter(pl.sum("sum_runs").over("id") == 1)
    return alone.join(labelled, ["id", "support"], "semi").select("id", *FIGURES)


def _within_limits(estimates: pl.DataFrame, scores: pl.DataFrame) -> pl.DataFrame:
    """By `id`: each area, and how much less or more it can be, whatever the scores inside the ranges."""
    rows = scores.filter(pl.col("positive").is_not_null(), pl.col("support") > 0)
    rows = rows.with_columns(pl.col("lowest", "highest").fill_null(pl.col("score")))
    positives, negatives = rows.filter("positive"), rows.filter(~pl.col("positive"))

    def weight_above(others: pl.DataFrame, their_end: str, own_end: str, *, ties: bool = True) -> pl.Series:
        """For each row of positives, the weight of those of its segment's others whose end lies above its own."""
        rising = others.group_by("id", end=their_end).agg(pl.sum("weight")).sort("end")
        above = rising.select("id", "end", above=pl.col("weight").cum_sum(reverse=True).over("id"))
        own = positives.select("id", end=own_end).with_row_index().sort("end")
        met = own.join_asof(
            above, on="end", by="id", strategy="forward", allow_exact_matches=ties, check_sortedness=False
        )
        return met.sort("index")["above"].fill_null(0)

    ranked = positives.with_columns(
        least_tp=weight_above(positives, "lowest", "highest"),
        most_tp=weight_above(positives, "highest", "lowest"),
        least_fp=weight_above(negatives, "lowest", "highest"),
        most_fp=weight_above(negatives, "highest", "lowest"),
        least_beaten_by=weight_above(negatives, "lowest", "highest", ties=False),
        most_beaten_by=weight_above(negatives, "highest", "lowest", ties=False),
    ).join(negatives.group_by("id").agg(negatives=pl.sum("weight")), "id")
    weight, tp, fp = pl.col("weight"), pl.col("least_tp"), pl.col("most_fp")
    # At worst the positives of a range come one by one, after all the negatives that can be above them.
    one_by_one = 1 - (fp / weight * (weight / (tp + fp)).log1p()).fill_nan(0)
    limits = {
        "roc_auc": [
            1 - (pl.col(f"{end}_fp") + pl.col(f"{end}_beaten_by")) / 2 / pl.col("negatives")
            for end in ("most", "least")
        ],
        "average_precision": [
            pl.when(pl.col("lowest") < pl.col("highest")).then(one_by_one).otherwise(tp / (tp + fp)),
            pl.col("most_tp") / pl.sum_horizontal("most_tp", "least_fp"),
        ],
    }
    figures: dict[str, pl.Expr] = {}
    for area, ends in limits.items():
        least, most = ((weight * end).sum() / weight.sum() for end in ends)
        value = pl.min_horizontal(pl.max_horizontal(pl.first(area), least), most)
        figures |= {area: value, f"{area}_below": value - least, f"{area}_above": most - value}
    return ranked.join(estimates.select("id", *_AREAS), "id").group_by("id").agg(**figures)


def area_spread(ranking: Ranking, area: str, tally: Tally, lean: int = 0) -> tuple[Floats, Spread]:
    """An entry for each of the ranking's segments, as in `tally`. A `lean` of -1 or 1 gives the area's limit."""
    value, variance, step, bias = (
        ranking.areas[area + part].to_numpy() for part in ("", "_variance", "_step", "_bias")
    )
    if lean:
        value = value + lean * ranking.areas[area + ("_above" if lean > 0 else "_below")].to_numpy()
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
