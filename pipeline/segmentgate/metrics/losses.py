"""Means of a quantity that each row's score gives, such as a loss, from its sums."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import polars as pl

from segmentgate.metrics.confusion import Chosen, Floats, Integers, SampleScale, Tally
from segmentgate.metrics.intervals import Interval, Level
from segmentgate.metrics.methods import Mean

# The least chance that a row is taken to give its true class: 1% if no score is surer, and the floor of the log loss.
_LEAST_CHANCE = (2.0**-52, 0.01)
# What a row's scores may add up to on average, and what rounding them may add to one row.
_MOST_TOTAL, _ROUNDING = 1.01, 0.25


class Moments(NamedTuple):
    """A mean's variance, and how far one unseen row could move it.

    `row` is the heaviest row's share of the denominator, and `rise` what a row adds with the largest quantity.
    """

    value: Floats
    variance: Floats
    row: Floats
    rise: Floats

    def grown(self, chosen: Chosen, sample_scale: SampleScale) -> "Moments":
        return Moments(self.value[chosen], *(part[chosen] / sample_scale for part in self[1:]))


@dataclass(frozen=True)
class Losses:
    """One model's sums, for segments numbered from 0. What was not counted, or is no probability, gives NaN."""

    table: pl.DataFrame
    segments: int
    of_baseline: bool = False
    # How near to 0 or 1 the surest score of the whole table is.
    surest: float = 0.0

    def column(self, name: str) -> str:
        return f"sum_baseline_{name}" if self.of_baseline else f"sum_{name}"

    @cached_property
    def outside(self) -> int:
        """How many scores of the whole table are not from 0 to 1."""
        column = self.column("outside")
        return int(self.table.filter(id=0)[column].sum()) if column in self.table else 0

    @cached_property
    def inflated(self) -> bool:
        """Whether some segment's scores for the classes add up to more than 1, past rounding. That hides a loss."""
        if (column := self.column("total")) not in self.table:
            return False
        sums = self.table.group_by("id").agg(pl.sum(column, "rows"))
        return bool((sums[column] > sums["rows"] * _MOST_TOTAL + sums["rows"].sqrt() * _ROUNDING).any())

    def _sum(self, column: str, ids: Integers, *, of_positives: bool = False) -> Floats:
        if column not in self.table or self.outside or self.inflated:
            return np.full(len(ids), np.nan)
        rows = self.table.filter("positive") if of_positives else self.table
        sums = np.bincount(rows["id"].to_numpy(), rows[column].to_numpy(), self.segments).astype(float)
        # When thresholds are swept, the segments repeat for each.
        return sums[ids % self.segments]

    def _value(self, mean: Mean, ids: Integers) -> Floats:
        weight = self._sum("weight", ids, of_positives=mean.per_positive)
        return np.where(weight > 0, self._sum(self.column(mean.quantity), ids) / weight, np.nan)

    def covariance(self, other: "Losses", mean: Mean, ids: Integers) -> Floats:
        """Of this mean m and another m' of the same rows, by the delta method: Σ w² (q - m d)(q' - m' d) / (Σ w d)².

        d is 1 for a row that the denominator counts, and else 0.
        """

        def counted(column: str) -> Floats:
            return self._sum(column, ids, of_positives=mean.per_positive)

        own, others = self.column(mean.quantity), other.column(mean.quantity)
        products = self._sum(f"{own}_squared" if own == others else f"sum_{mean.quantity}_paired", ids)
        first, second = self._value(mean, ids), other._value(mean, ids)
        crossed = second * counted(f"{own}_by_squared") + first * counted(f"{others}_by_squared")
        return (products - crossed + first * second * counted("squared")) / counted("weight") ** 2

    def moments(self, mean: Mean, ids: Integers, tally: Tally) -> Moments:
        weight = self._sum("weight", ids, of_positives=mean.per_positive)
        heaviest = np.max(tally.heaviest, 0)
        counted = np.maximum(tally.heaviest.tp, tally.heaviest.fn) if mean.per_positive else heaviest
        largest = mean.largest(float(np.clip(self.surest, *_LEAST_CHANCE)))
        variance = np.maximum(self.covariance(self, mean, ids), 0)
        return Moments(self._value(mean, ids), variance, counted / weight, largest * heaviest / weight)


def surest(scores: pl.DataFrame) -> float:
    """How near to 0 or 1 the whole table's scores come."""
    whole = scores.filter(pl.col("support") > 0, id=0)
    return whole.select(pl.min_horizontal(pl.col("lowest").min(), 1 - pl.col("highest").max())).item() or 0.0


def reach(variance: Floats, step: Floats, level: Level) -> Floats:
    """As in a score interval, the variance at an end includes the rows that lead there: d² = z² (variance + d step)."""
    half = level.z**2 * step / 2
    return np.asarray(half + np.sqrt(half**2 + level.z**2 * variance))


def mean_interval(mean: Mean, moments: Moments, level: Level) -> Interval:
    """Each end allows for unseen rows of the heaviest weight: with a quantity of 0, or with the largest.

    A sample can also hold too many large terms. The gamma distribution's quantile, by Wilson and Hilferty's cube,
    allows for that in the numerator, and in a denominator of positives.
    """
    value, variance, row, rise = moments
    relative = np.where(value > 0, variance / value**2, 0)
    fewer = np.maximum(1 - relative / 9 - level.z * np.sqrt(relative) / 3, 0) ** 3
    low = value * np.minimum(fewer, 1 / (1 + reach(relative, row, level)))
    if mean.per_positive:
        return low, np.maximum(value + reach(variance, rise, level), value / fewer)
    return low, value + reach(variance, np.maximum(rise - value * row, 0), level)
