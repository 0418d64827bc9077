"""A table of scores as points on a line, whether it holds single scores or bins."""

from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from segmentgate.metrics.confusion import Floats, Integers

# Where a bin's points lie on either side of its mean, as shares of the way to its end.
_STEPS = np.array([1, 3, 5]) / 6
# Infinite scores are taken as this, so that they have a distance.
_FAR = 1e150


class Points(NamedTuple):
    """`lowest` and `highest` are the ends of the bin that a point is a part of."""

    ids: Integers
    positive: NDArray[np.bool_]
    score: Floats
    lowest: Floats
    highest: Floats
    weight: Floats
    squared: Floats

    @classmethod
    def of(cls, table: pl.DataFrame) -> "Points":
        """A bin is spread over its range in a way that keeps its mean. An open end is taken to be empty."""
        ends = (
            pl.when(pl.col(end).is_finite()).then(end).otherwise("score").alias(end) for end in ("lowest", "highest")
        )
        rows = table.filter(pl.col("positive").is_not_null(), pl.col("weight") > 0).with_columns(ends)
        scores = pl.col("score", "lowest", "highest").clip(-_FAR, _FAR)
        whole = cls(*(each.to_numpy() for each in rows.select("id", "positive", scores, "weight", "squared")))
        is_ranged = whole.lowest < whole.highest
        bins, parts = whole.where(is_ranged), [whole.where(~is_ranged)]
        below = np.clip((bins.highest - bins.score) / (bins.highest - bins.lowest), 0, 1)
        for end, share in ((bins.lowest, below), (bins.highest, 1 - below)):
            part = bins.times(share / len(_STEPS))
            parts += [part._replace(score=bins.score + step * (end - bins.score)) for step in _STEPS]
        spread = cls(*map(np.concatenate, zip(*parts, strict=True)))
        return spread.where(spread.weight > 0)

    def where(self, chosen: NDArray[np.bool_] | Integers) -> "Points":
        return Points._make(np.asarray(values)[chosen] for values in self)

    def times(self, shares: Floats) -> "Points":
        return self._replace(weight=self.weight * shares, squared=self.squared * shares)

    def of_whole_table(self) -> "Points":
        """From the lowest score."""
        whole = np.flatnonzero(self.ids == 0)
        return self.where(whole[self.score[whole].argsort()])

    def quantiles(self, shares: Floats) -> Floats:
        """Of points that are in order."""
        if not len(self.score):
            return self.score
        through = self.weight.cumsum()
        return np.asarray(self.score.take(np.searchsorted(through, shares * through[-1]), mode="clip"))

    def around_top(self, weight: float) -> tuple[float, float]:
        """Of points that are in order: the highest score outside the top `weight`, and the lowest inside."""
        outside = np.searchsorted(self.weight.cumsum() - self.weight / 2, self.weight.sum() - weight)
        scores = np.concatenate([[-np.inf], self.score, [np.inf]])
        return float(scores[outside]), float(scores[outside + 1])
