"""Precision-recall and ROC curves, with the model's operating point marked, and calibration."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from segmentgate.counting.histogram.coarse import LEAST_ROWS, opening
from segmentgate.counting.scores import spread_out
from segmentgate.gate.assessment import Assessment
from segmentgate.metrics.areas import Ranking
from segmentgate.reports.figures import of_segments
from segmentgate.reports.page.charts import Chart, Line, line_path, stepped
from segmentgate.reports.page.scales import UNIT, Scale

_SEGMENTATIONS = 4
_SEGMENTS = 5
# A curve keeps a point each time it has moved this far.
_RESOLUTION = 0.008
# A calibration plot has at most so many points.
_GROUPS = 10
_DIAGONAL = Line("diagonal", "chance", "M0,100 100,0")


@dataclass(frozen=True)
class Curve:
    id: int
    name: str
    style: str
    points: pl.DataFrame
    # The metrics at the operating point, and the two areas.
    measured: dict[str, float | None]
    # The mean score and the share of positives of each group of rows. There are none unless scores are from 0 to 1.
    calibration: list[tuple[float, float]]


@dataclass(frozen=True)
class CurveSet:
    name: str
    curves: list[Curve]
    left_out: int

    @property
    def charts(self) -> list[Chart]:
        roc = [_DIAGONAL, *self._lines("fpr", "recall")]
        return [
            Chart("Precision against recall", "recall", UNIT, UNIT, self._lines("recall", "precision")),
            Chart("ROC: recall against false positive rate", "false positive rate", UNIT, UNIT, roc),
            *([self._calibration()] if self.calibrated else []),
        ]

    @property
    def calibrated(self) -> bool:
        return any(curve.calibration for curve in self.curves)

    def _calibration(self) -> Chart:
        curves = [curve for curve in reversed(self.curves) if curve.calibration]
        # Where positives are rare, the points would crowd into a corner of the unit square.
        scale = Scale.around([0, *(max(point) for curve in curves for point in curve.calibration)])
        lines = [_DIAGONAL]
        for curve in curves:
            path = line_path(scale, scale, *zip(*curve.calibration, strict=True))
            lines.append(Line(curve.name, f"{curve.style} grouped", path, curve.calibration))
        return Chart("Calibration: positives against score", "mean score", scale, scale, lines)

    def _lines(self, across: str, up: str) -> list[Line]:
        lines = []
        for curve in reversed(self.curves):
            x, y = curve.measured[across], curve.measured[up]
            # Ties make a straight line on a ROC curve, but precision does not change linearly between two scores.
            points = stepped(curve.points, across) if up == "precision" else curve.points
            path = line_path(UNIT, UNIT, points[across], points[up])
            lines.append(Line(curve.name, curve.style, path, [] if x is None or y is None else [(x, y)]))
        return lines


def curve_sets(result: Assessment, ranked: pl.DataFrame) -> list[CurveSet]:
    """The whole table beside the baseline, then the worst segments of a few segmentations."""
    ranking, baseline = result.measured.model.ranking, result.measured.baseline
    if ranking is None or not result.config.binary or result.measured.plan.sampled:
        return []
    drawable = of_segments(ranked, result.metrics.filter(metric="roc_auc").drop_nulls("value").collect()["id"])
    if not drawable.height:
        return []
    whole = [_curve(result, ranking, 0, "overall", "whole")]
    if baseline and baseline.ranking and baseline.ranking.scores.height and "stratum" not in baseline.cells:
        whole.append(_curve(result, baseline.ranking, 0, "baseline", "s1", column="baseline"))
    sets = [CurveSet("The whole table", whole, 0)]
    for part in drawable.filter(pl.col("id") != 0).partition_by("segmentation")[:_SEGMENTATIONS]:
        chosen = part.head(_SEGMENTS).sort("id").select("id", "name").rows()
        curves = [_curve(result, ranking, number, name, f"s{at}") for at, (number, name) in enumerate(chosen, 1)]
        sets.append(CurveSet(f"By {part['segmentation_name'][0]}", curves, part.height - len(curves)))
    return sets


def _curve(result: Assessment, ranking: Ranking, segment: int, name: str, style: str, column: str = "value") -> Curve:
    measured = dict(result.metrics.filter(id=segment).select("metric", column).collect().rows())
    # The losses are undefined where any score is outside 0 to 1, even one that its bin hides.
    probabilities = result.metrics.filter(id=0, metric="brier").collect()[column].is_not_null().any()
    calibration = _calibration(ranking, segment) if probabilities else []
    return Curve(segment, name, style, _points(ranking.curves([segment])), measured, calibration)


def _calibration(ranking: Ranking, segment: int) -> list[tuple[float, float]]:
    """A reliability diagram: the labelled rows in groups of about equal weight, by score. Ties stay together."""
    weight = pl.col("weight")
    scores = ranking.chances.filter(pl.col("positive").is_not_null(), weight > 0, id=segment)
    rows, scores = int(scores["support"].sum()), spread_out(scores)
    groups = min(max(rows // LEAST_ROWS, 1), _GROUPS)
    sums = {"support": pl.sum("support"), "weight": weight.sum(), "positives": (weight * pl.col("positive")).sum()}
    by_score = scores.group_by("score").agg(**sums).sort("score")
    group = (groups * (weight.cum_sum() - weight / 2) / weight.sum()).floor().alias("group")
    summed = pl.sum("support", "weight", "positives")
    grouped = by_score.group_by(group, maintain_order=True).agg(
        summed, scores=(pl.col("score").clip(0, 1) * weight).sum()
    )
    # A few heavy rows alone would show their scores.
    opens = opening(grouped["support"].to_numpy(), np.zeros(grouped.height, int))
    points = grouped.group_by(pl.Series("point", opens.cumsum()), maintain_order=True).agg(summed, pl.sum("scores"))
    return points.select(pl.col("scores", "positives") / weight).rows()


def _points(counts: pl.DataFrame) -> pl.DataFrame:
    tp, fp = pl.col("tp"), pl.col("fp")
    rates = counts.select(recall=tp / tp.max(), fpr=fp / fp.max(), precision=tp / (tp + fp))
    stride = (pl.sum_horizontal(pl.all().diff().abs()).cum_sum() / _RESOLUTION).floor()
    thinned = rates.filter(stride.is_last_distinct())
    # Above every score nothing is selected. Precision is undefined there, and is drawn level with its first value.
    return pl.concat([rates.head(1).with_columns(recall=0.0, fpr=0.0), thinned])
