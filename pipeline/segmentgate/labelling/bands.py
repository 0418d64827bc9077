"""Bands of score. Misses gather just below the threshold, so the rows that are not flagged are cut finest there."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from segmentgate.config.fields import Segmentation
from segmentgate.counting.statistics import Statistic
from segmentgate.metrics.confusion import Floats
from segmentgate.plan.classes import Positive

HISTOGRAM = "histogram"
# Shares of the rows that are not flagged, from the highest score. Few labels can fill only few bands.
_CUTS = ((1 / 64, 1 / 32, 1 / 16, 1 / 8, 1 / 4, 1 / 2), (1 / 32, 1 / 8, 1 / 2), (1 / 8,), ())
_DROPPED_BITS = 11


def histogram() -> Statistic:
    """The scores, turned so that higher means positive, by their leading bits."""
    whole: tuple[Segmentation, ...] = ((),)
    leading = pl.col("score").cast(pl.Float32).map_batches(_leading, pl.Int32, is_elementwise=True)
    return Statistic(HISTOGRAM, whole, keys={"bits": leading}, sizes={"bits": 100_000})


def _leading(scores: pl.Series) -> pl.Series:
    return pl.Series(scores.to_numpy().view(np.int32) >> _DROPPED_BITS)


@dataclass(frozen=True)
class Scores:
    # By rising `score` as its column has it: whether rows are `flagged`, how many, and their `chance` of a positive.
    table: pl.DataFrame
    # Whether they are yet to be cut into bands.
    cut: bool

    @classmethod
    def of(cls, counted: pl.DataFrame, positive: Positive, meaning: str, *, cut: bool) -> "Scores":
        valid = counted.filter(pl.col("fault").is_null())
        turned = pl.Series((valid["bits"].to_numpy() << _DROPPED_BITS).view(np.float32)).cast(pl.Float64)
        own, flagged = pl.col("turned"), pl.col("flagged")
        score = {"positive": own, "negative": -own, "predicted": pl.when(flagged).then(own).otherwise(1 - own)}[meaning]
        table = valid.select("rows", turned=turned, flagged=positive.matches(pl.col("prediction")))
        table = table.group_by("turned", "flagged").sum().with_columns(score=score)
        chance = own + (meaning == "negative")
        return cls(
            table.with_columns(chance=pl.when(chance.is_between(0, 1).all()).then(chance)).sort("score", "flagged"), cut
        )

    def edges(self) -> list[tuple[float, ...]]:
        """Choices of edges, each a part of the one before, down to none."""
        cleared = self.table.filter(~pl.col("flagged"), pl.col("score").is_finite()).sort("turned", descending=True)
        if cleared.height < 2 or not self.cut:
            return [()]
        rows, scores = cleared["rows"].to_numpy(), cleared["score"].to_numpy()
        shares = rows.cumsum() / rows.sum()

        def edge(share: float) -> float:
            last = min(int(shares.searchsorted(share)), len(scores) - 2)
            return _roundest(*sorted(scores[last : last + 2]))

        return list(dict.fromkeys(tuple(sorted(set(map(edge, cuts)))) for cuts in _CUTS))

    def chances(self, edges: tuple[float, ...]) -> Floats:
        """Of a positive, by whether rows are flagged and by band. NaN unless the scores may be probabilities."""
        flagged, score, rows, chance = (
            self.table.select("flagged", "score", "rows", "chance").cast(pl.Float64).to_numpy().T
        )
        place = flagged.astype(int) * (len(edges) + 1) + np.searchsorted(edges, score, "right")
        total, positives = (np.bincount(place, each, 2 * len(edges) + 2) for each in (rows, rows * chance))
        return (positives / total).reshape(2, -1)


def _roundest(low: float, high: float) -> float:
    """The shortest number above `low`, up to `high`."""
    rounded = (float(f"{each:.{digits}g}") for digits in range(1, 18) for each in (high, (low + high) / 2))
    return next((number for number in rounded if low < number <= high), float(high))
