"""Any metric of one model, for any segments and classes."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import polars as pl

from segmentgate.metrics.areas import Ranking, heavy_step
from segmentgate.metrics.averages import Averaged, averaged
from segmentgate.metrics.classes import NO_CLASS, POSITIVE, Classes
from segmentgate.metrics.combining import cost_interval, ratio_interval
from segmentgate.metrics.confusion import Chosen, Confusion, Floats, Integers, Subjects, Sums, Tally
from segmentgate.metrics.intervals import (
    EVERY,
    Interval,
    Level,
    Outlook,
    Spread,
    around,
    formula_interval,
    share_interval,
    spread_interval,
)
from segmentgate.metrics.losses import Losses, mean_interval
from segmentgate.metrics.registry import Area, Average, Cost, Formula, Mean, Method, Metric, OfCells, Ratio, Share

# One misranked row moves an area by about this much of a whole step.
_AREA_STEP = 0.5


@dataclass(frozen=True)
class Estimate:
    """An entry per subject. NaN is undefined."""

    metric: Metric
    value: Floats
    support: Floats
    tally: Tally
    _interval: Callable[[Level, Chosen, Floats | float], Interval]

    def interval(self, level: Level) -> Interval:
        return self.grown_interval(level, EVERY, 1.0)

    def grown_interval(self, level: Level, chosen: Chosen, growth: Floats | float) -> Interval:
        """With `growth` times the rows. The level and the growth are those of the chosen entries."""
        return around(self.value[chosen], self._interval(level, chosen, growth), *self.metric.range)

    def outlook(self, level: Level) -> Outlook:
        return lambda chosen, growth: self.grown_interval(level.at(chosen), chosen, growth)


@dataclass(frozen=True)
class Estimator:
    """`cells` has a row per segment, label and answer; `answer` names the column that holds this model's."""

    cells: pl.DataFrame
    answer: str
    classes: Classes
    # For each segment, the one that is its whole table.
    wholes: Integers
    ranking: Ranking | None = None
    losses: Losses | None = None
    costs: Cost | None = None
    _averages: dict[str, Averaged] = field(default_factory=dict, init=False)

    @property
    def task(self) -> str:
        return "binary" if self.classes.binary else "multiclass"

    @property
    def segments(self) -> int:
        return len(self.wholes)

    def _confusion(self, cells: pl.DataFrame) -> Confusion:
        # A multiclass task gets a spare class, for what is none of its own.
        spare = 0 if self.classes.binary else len(self.classes.names)
        ids, labels, answers = (cells[name].to_numpy() for name in ("id", "label", self.answer))
        labels, answers = (np.where(numbers == NO_CLASS, spare, numbers) for numbers in (labels, answers))
        sums = [cells[name].cast(pl.Float64).to_numpy() for name in Sums._fields]
        return Confusion(ids, labels, answers, sums, max(2, spare + 1), self.wholes)

    @cached_property
    def labelled(self) -> Confusion:
        return self._confusion(self.cells.filter(pl.col("label") != NO_CLASS))

    @cached_property
    def with_unlabeled(self) -> Confusion:
        return self._confusion(self.cells) if (self.cells["label"] == NO_CLASS).any() else self.labelled

    def tally(self, metric: Metric, subjects: Subjects) -> Tally:
        return (self.with_unlabeled if metric.uses_unlabeled else self.labelled).tally(subjects)

    def method(self, metric: Metric) -> Method | None:
        """None where the metric does not suit the task, or lacks its costs."""
        return self.costs if metric.needs_costs else metric.method(self.task)

    def average(self, metric: Metric, method: Average) -> Averaged:
        if metric.name not in self._averages:
            self._averages[metric.name] = averaged(method, self.labelled)
        return self._averages[metric.name]

    def estimate(self, metric: Metric, subjects: Subjects) -> Estimate:
        """The one place where a metric's method becomes its value, its support and its interval."""
        tally = self.tally(metric, subjects)
        rows = tally.support
        rarer_class = np.minimum(rows.tp + rows.fn, rows.fp + rows.tn)
        match method := self.method(metric):
            case Share():
                return share_estimate(metric, method, tally)
            case Formula():
                return of_tally(metric, method, rarer_class, tally, formula_interval)
            case Ratio():
                return of_tally(metric, method, rarer_class, tally, ratio_interval)
            case Cost():
                return of_tally(metric, method, np.sum(rows, 0), tally, cost_interval)
            case Mean():
                return self._mean(metric, method, subjects.ids, tally)
            case Average():
                found = self.average(metric, method)
                return _of_spread(metric, found.value, found.spread, subjects.ids, rows.tp + rows.fn, tally)
            case Area():
                return _of_spread(metric, *self._area(metric), subjects.ids, rarer_class, tally)
        raise ValueError(f"{metric.name} does not suit this run")

    def _mean(self, metric: Metric, mean: Mean, ids: Integers, tally: Tally) -> Estimate:
        assert self.losses
        moments, rows = self.losses.moments(mean, ids, tally), tally.support
        support = rows.tp + rows.fn if mean.per_positive else np.sum(rows, 0)
        value = np.clip(moments.value, *metric.range)
        return Estimate(
            metric, value, support, tally, lambda level, *at: mean_interval(mean, moments.grown(*at), level)
        )

    def _area(self, metric: Metric) -> tuple[Floats, Spread]:
        assert self.ranking
        columns = (self.ranking.areas[metric.name + part] for part in ("", "_variance", "_step", "_bias"))
        value, variance, step, bias = (column.to_numpy() for column in columns)
        tally = self.labelled.tally(Subjects(np.arange(self.segments), np.full(self.segments, POSITIVE)))
        heavy = heavy_step(metric.name, tally)
        return value, Spread(
            variance, _AREA_STEP * step, _AREA_STEP * step**2, heavy * value, heavy * (1 - value), bias
        )


def share_estimate(metric: Metric, share: Share, tally: Tally) -> Estimate:
    return of_tally(metric, share, share.total(tally.support), tally, share_interval)


def of_tally(metric: Metric, method: OfCells, support: Floats, tally: Tally, ends: Callable[..., Interval]) -> Estimate:
    value = np.clip(method.value(tally.weight), *metric.range)
    return Estimate(metric, value, support, tally, lambda level, *at: ends(method, tally.grown(*at), level))


def _of_spread(
    metric: Metric, values: Floats, spread: Spread, ids: Integers, support: Floats, tally: Tally
) -> Estimate:
    """`values` and `spread` have an entry for every segment."""
    value = np.clip(values[ids], *metric.range)

    def interval(level: Level, chosen: Chosen, growth: Floats | float) -> Interval:
        return spread_interval(value[chosen], spread.grown(ids[chosen], growth), metric.range, level)

    return Estimate(metric, value, support, tally, interval)
