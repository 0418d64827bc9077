"""The areas of each class against the rest, and their mean over the classes that a segment's labels hold."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from segmentgate.metrics.areas import Ranking, area_spread
from segmentgate.metrics.classes import Classes
from segmentgate.metrics.clusters.jackknife import Clustering, Influence
from segmentgate.metrics.confusion import Confusion, Floats, Integers, Targets, positions
from segmentgate.metrics.intervals import Spread
from segmentgate.plan.classes import class_keys

# A row that ranks low for its own class tends to rank high for another. With two classes that doubles the variance.
_SHARED_ROWS = 2
# Of the bias with its margin for luck, the part that many classes do not average out.
_LASTING_BIAS = 1 / 3


@dataclass(frozen=True)
class ClassAreas:
    """A list is a segment and a class that some of its rows have. `scores` and `by_bucket` number them in `id`.

    The list after the last is empty, and stands for every other pair.
    """

    lists: Targets
    classes: int
    scores: pl.DataFrame
    by_bucket: pl.DataFrame
    # The areas that were stored beside coarse bins.
    stored: pl.DataFrame | None = None

    @classmethod
    def of(
        cls, scores: pl.DataFrame, by_bucket: pl.DataFrame, classes: Classes, stored: pl.DataFrame | None = None
    ) -> "ClassAreas":
        size, texts = len(classes.keys), scores["class"].unique()
        known = {key: number for number, key in enumerate(classes.keys)}
        numbers = pl.Series([known.get(key) for key in class_keys(texts, classes.case_sensitive)], dtype=pl.Int64)
        pair = pl.col("id") * size + pl.col("class").replace_strict(texts, numbers, default=None, return_dtype=pl.Int64)
        held = scores.filter("positive", pl.col("support") > 0).select(pair=pair).unique().drop_nulls().sort("pair")
        numbered = held.with_row_index("id").cast({"id": pl.Int64})
        tables = (
            each.with_columns(pair=pair).drop("id").join(numbered, "pair")
            for each in (scores, by_bucket, stored)
            if each is not None
        )
        return cls(Targets(*np.divmod(held["pair"].to_numpy(), size)), size, *tables)

    @property
    def count(self) -> int:
        return len(self.lists.ids) + 1

    @cached_property
    def ranking(self) -> Ranking:
        return Ranking(self.scores, self.count, stored=self.stored)

    def numbers(self, targets: Targets) -> Integers:
        return positions(*(each.ids * self.classes + each.classes for each in (self.lists, targets)))

    def of_lists(self, area: str, confusion: Confusion, lean: int) -> tuple[Floats, Spread]:
        padded = Targets(*(np.append(each, 0) for each in self.lists))
        return area_spread(self.ranking, area, confusion.tally(padded), lean)

    def mean(self, area: str, confusion: Confusion, lean: int) -> tuple[Floats, Spread]:
        """By segment. Of k classes' areas with variances v, the mean is given the variance 2 Σ v / k²."""
        value, spread = self.of_lists(area, confusion, lean)

        def total(values: Floats) -> Floats:
            return confusion.by_segment(self.lists.ids, values[:-1])

        def largest(values: Floats) -> Floats:
            return confusion.largest(values[:-1], self.lists.ids)

        classes = total(np.ones(self.count))
        return total(value) / classes, Spread(
            _SHARED_ROWS * total(spread.variance) / classes**2,
            _SHARED_ROWS * total(spread.step) / classes**2,
            _SHARED_ROWS * total(spread.squared_step) / classes**2,
            _SHARED_ROWS * largest(spread.heavy_loss) / classes,
            _SHARED_ROWS * largest(spread.heavy_gain) / classes,
            total(spread.bias) / classes * np.maximum(classes**-0.5, _LASTING_BIAS),
        )

    def mean_clustering(self, ids: Integers, of_lists: Clustering, stakes: Clustering) -> Clustering:
        """A bucket moves the mean by the mean of its shifts. `stakes` is that of any plain mean over the classes."""
        starts, ends = (np.searchsorted(self.lists.ids, ids, side) for side in ("left", "right"))

        def influence(chosen: Integers) -> Influence:
            own = stakes.influence(chosen)
            shift, *outcomes = (np.zeros_like(own.shift) for _ in range(3))
            variance = np.zeros(len(chosen))
            for entry, (start, end) in enumerate(zip(starts[chosen], ends[chosen], strict=True)):
                if end > start:
                    parts = of_lists.influence(np.arange(start, end))
                    shift[entry] = parts.shift.mean(0)
                    variance[entry] = _SHARED_ROWS * parts.variance.mean() / (end - start)
                    for outcome, part in zip(outcomes, parts.outcomes, strict=True):
                        outcome[entry] = part.mean(0)
            return own._replace(shift=shift, outcomes=outcomes, variance=variance)

        return Clustering(influence, len(ids))
