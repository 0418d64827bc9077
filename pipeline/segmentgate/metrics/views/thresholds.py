"""Where an operating point's threshold lies: in these rows, as far as stored bins tell, and among all such rows."""

from dataclasses import dataclass
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np
import polars as pl

from segmentgate.config.checks import OperatingPoint
from segmentgate.counting.scores import has_coarse_ranges
from segmentgate.metrics.clusters.buckets import ByBucket
from segmentgate.metrics.clusters.jackknife import Clustering
from segmentgate.metrics.intervals import EVERY, Level
from segmentgate.metrics.operating import (
    DECIMALS,
    Cells,
    InRangeError,
    as_counted,
    cells_at,
    cells_where,
    choose_threshold,
    unturned,
    watched_by,
)
from segmentgate.metrics.variants import Variants
from segmentgate.plan.columns import SUMS

# The share that each condition sets.
WATCHED = {"fpr": "fpr", "recall": "recall", "top": "selection_rate"}
# Precision or a gap can dip between two thresholds. So one is tried each time that the classes' shares have moved by a
# standard error, up to so many on each side of the chosen one.
_MOST_STEPS = 20
_HALVINGS = 60
_LOWEST, _HIGHEST = pl.col("lowest"), pl.col("highest")


class Scored(NamedTuple):
    """One model's scores in the whole table (`id` 0) and in the segments to be judged, and their float types."""

    scores: pl.DataFrame
    types: set[str]
    negated: bool
    segments: int
    by_bucket: ByBucket | None = None


@dataclass(frozen=True)
class Placed:
    """`least` is the lowest score selected, as it was counted, and `threshold` the same in the user's terms."""

    point: OperatingPoint
    scored: Scored
    least: float | None
    threshold: float | None
    cells: pl.DataFrame
    # If not, the cells are an estimate from ranges of scores.
    exact: bool = True

    def variants(self, clustering: Clustering | None) -> Variants[Cells] | None:
        """`clustering` is that of the share that the condition sets."""
        chosen, least = self.point.threshold is None, self.least
        if least is None or (self.exact and not chosen):
            return None

        @cache
        def steps(tail: float | None) -> list[list[Cells]]:
            if tail is None or not chosen:
                return [self._at_the_point]
            level, rows = self.point.condition[1], self._effective_rows
            if clustering:
                rows *= float(np.nan_to_num(clustering.sample_scale(Level(tail), EVERY, 1.0)[0]))
            top, bottom = map(self._watched.thresholds_at, _shares_beyond(level, int(rows + 1e-6), tail))
            higher = [top, *self._between(top[0], least)]
            lower = [*self._between(least, bottom[1]), bottom]
            return [
                *(self._within(*ends, higher=True) for ends in higher),
                self._at_the_point,
                *(self._within(*ends, higher=False) for ends in lower),
            ]

        return Variants(steps, chosen, self._coarse)

    @cached_property
    def _coarse(self) -> bool:
        return not self.exact or has_coarse_ranges(self.scored.scores)

    @cached_property
    def _watched(self) -> "_Watched":
        return _Watched(self.point, self.scored.scores)

    @cached_property
    def _effective_rows(self) -> float:
        """The watched rows, counted in those of the typical weight on the threshold's heavier side."""
        rows = self._watched.rows
        sides = rows.group_by(self.least <= _HIGHEST).agg(unit=pl.sum("squared") / pl.sum("weight"))
        return float(rows["weight"].sum()) / float(sides["unit"].to_numpy().max())

    @cached_property
    def _at_the_point(self) -> list[Cells]:
        assert self.least is not None
        if self.exact:
            return [self._with_buckets(self.cells, self.least)]
        if self.point.threshold is not None:
            return self._extremes(self.least, self.least)
        fewest, *others = self._extremes(*self._watched.of_the_point)
        if self.point.recall is None and fewest.of_segments.filter(id=0, prediction=1).is_empty():
            # It may be that no score meets the condition.
            fewest = fewest._replace(of_segments=fewest.of_segments.clear())
        return [fewest, *others]

    @cached_property
    def _path(self) -> pl.DataFrame:
        """By falling `lowest` score: how many standard errors the classes' shares have `moved` on the way there."""
        whole = self.scored.scores.filter(id=0).sort("lowest", descending=True)
        share = (pl.col("weight").cum_sum() / pl.sum("weight")).clip(0, 1)
        errors = 2 * pl.sum("support").sqrt() * share.sqrt().arcsin()
        path = whole.select("lowest", moved=(errors - errors.shift(fill_value=0)).over("positive").cum_sum())
        return path.filter(_LOWEST.is_last_distinct())

    def _between(self, high: float, low: float) -> list[tuple[float, float]]:
        """Falling thresholds, evenly along the path, each as a range of its own."""
        scores, moved = self._path.filter(_LOWEST.is_between(low, high)).to_numpy().T
        if not len(scores):
            return []
        start = self._path.filter(high < _LOWEST)["moved"].to_numpy().max(initial=0)
        marks = np.linspace(start, moved[-1], min(int(moved[-1] - start), _MOST_STEPS) + 2)[1:-1]
        return [(score, score) for score in scores[np.unique(moved.searchsorted(marks))].tolist()]

    def _within(self, low: float, high: float, *, higher: bool) -> list[Cells]:
        if self._coarse:
            return self._extremes(low, high)
        # A run's own bins are narrow, so their far edge will do.
        selected = high <= _LOWEST if higher else low <= _HIGHEST
        return [self._with_buckets(cells_where(self.scored.scores, selected), high if higher else low)]

    def _extremes(self, low: float, high: float) -> list[Cells]:
        """With a threshold between these two: the fewest and the most of each class that it can select."""
        surely, possibly = high <= _LOWEST, low <= _HIGHEST
        return [
            self._with_buckets(cells_where(self.scored.scores, pl.when("positive").then(found).otherwise(flagged)), low)
            for found in (surely, possibly)
            for flagged in (surely, possibly)
        ]

    def _with_buckets(self, cells: pl.DataFrame, threshold: float) -> Cells:
        by_bucket = self.scored.by_bucket
        return Cells(cells, by_bucket.at(threshold).cells if by_bucket else cells.clear(), self.scored.segments)


def _shares_beyond(level: float, rows: int, tail: float) -> tuple[float, float]:
    """The ranks, as shares of the rows, of the two order statistics that have the true threshold between them."""
    from scipy.stats import binom  # Slow to import.

    if not rows:
        return 0.0, 2.0
    return float(binom.ppf(tail, rows, level)) / rows, float(binom.isf(tail, rows, level) + 1) / rows


class _Watched:
    """The rows of which a condition sets a share."""

    def __init__(self, point: OperatingPoint, scores: pl.DataFrame) -> None:
        self.rows, self._level = watched_by(point, scores), point.condition[1]
        # A floor selects the score that reaches it. A ceiling selects only those above the one that breaks it.
        self._is_floor = point.recall is not None
        # By each end of the ranges, falling: that end, and the share of the weight down to it.
        self._falling = []
        for end in (_LOWEST, _HIGHEST):
            weights, scores = self.rows.select("weight", end).sort(end, descending=True).to_numpy().T
            through = weights.cumsum()
            self._falling.append((np.append(scores, -np.inf), (through / through[-1]).round(DECIMALS)))

    @property
    def of_the_point(self) -> tuple[float, float]:
        return self.thresholds_at(self._level + (not self._is_floor) * 10.0**-DECIMALS)

    def thresholds_at(self, share: float) -> tuple[float, float]:
        """The least and the most that the threshold can be, if it is set by the row that brings the share to this."""
        if share <= 0:
            return np.inf, np.inf
        found = []
        for scores, shares in self._falling:
            place = shares.searchsorted(round(share, DECIMALS))
            is_selected = self._is_floor or place == len(shares)
            found.append(float(scores[place] if is_selected else np.nextafter(scores[place], np.inf)))
        return found[0], found[1]

    def estimate(self) -> float:
        """The point's threshold as `_part_from` fills the ranges, found by halving."""
        finite = self.rows.select(pl.concat([_LOWEST, _HIGHEST, pl.col("score")])).to_series().to_numpy()
        finite = finite[np.isfinite(finite)]
        low, high = np.clip(self.of_the_point, *((finite.min(), finite.max()) if len(finite) else (0, 0)))
        high, weight = np.nextafter(high, np.inf), pl.col("weight")
        for _ in range(_HALVINGS):
            middle = low / 2 + high / 2
            share = round(self.rows.select((_part_from(middle) * weight).sum() / weight.sum()).item(), DECIMALS)
            too_many = share >= self._level if self._is_floor else share > self._level
            low, high = (middle, high) if too_many else (low, middle)
        return float(low if self._is_floor else high)


def _part_from(threshold: float) -> pl.Expr:
    """How much of a range meets the threshold, if it is filled evenly on each side of its mean, `score`."""
    mean, width = pl.col("score"), _HIGHEST - _LOWEST
    above = (mean - _LOWEST) / width
    upper, lower = (
        ((top - threshold) / (top - bottom)).fill_nan(1).clip(0, 1)
        for top, bottom in ((_HIGHEST, mean), (mean, _LOWEST))
    )
    return pl.when(width.is_finite(), width > 0).then(above * upper + (1 - above) * lower).otherwise(mean >= threshold)


def _estimated_cells(scores: pl.DataFrame, threshold: float) -> pl.DataFrame:
    part = (_part_from(threshold) * pl.col("support")).round() / pl.col("support")
    sides = [
        scores.with_columns(
            (pl.col("rows", "support") * share).round().cast(pl.Int64),
            pl.col("weight", "squared") * share,
            selected=side,
        )
        for side, share in ((True, part), (False, 1 - part))
    ]
    return cells_where(pl.concat(sides).filter(pl.col("support") > 0), pl.col("selected"))


def placed(point: OperatingPoint, scored: Scored, stored: pl.DataFrame | None = None) -> Placed:
    """`stored` holds the cells that stored runs had at this point."""
    scores, types, negated = scored.scores, scored.types, scored.negated
    if stored is not None and (cells := _if_whole(stored, scores, point)) is not None:
        threshold = stored["threshold"][0]
        return Placed(point, scored, as_counted(threshold, types, negated), threshold, cells)
    try:
        least = choose_threshold(scores, point, types, negated)
    except InRangeError:
        if point.threshold is not None:
            least, threshold = as_counted(point.threshold, types, negated), point.threshold
        else:
            least = _Watched(point, scores).estimate()
            threshold = -least if negated else least
        return Placed(point, scored, least, threshold, _estimated_cells(scores, least), exact=False)
    threshold = point.threshold
    if threshold is None and least is not None:
        threshold = unturned(scores, least) if negated else least
    return Placed(point, scored, least, threshold, cells_at(scores, least))


def _if_whole(stored: pl.DataFrame, scores: pl.DataFrame, point: OperatingPoint) -> pl.DataFrame | None:
    """Cells at a fixed threshold add up over runs. Those at a chosen one stand only for the run that chose it."""
    runs = stored.filter(id=0)["sum_runs"].sum()
    if not runs or (runs > 1 and point.threshold is None):
        return None
    stored = stored.filter(pl.col("id").is_in(scores["id"].unique().implode()))
    stored = stored if scores["positive"].has_nulls() else stored.drop_nulls("positive")
    own, wanted = (
        each.group_by("id", "positive").agg(pl.sum("support")).sort("id", "positive") for each in (stored, scores)
    )
    return (
        cells_where(stored.select("id", "positive", "selected", *SUMS), pl.col("selected"))
        if own.equals(wanted)
        else None
    )
