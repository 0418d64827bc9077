"""Any metric of one model, for any segments and classes."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import polars as pl

from segmentgate.metrics.areas import Ranking, heavy_step
from segmentgate.metrics.averages import Averaged, averaged
from segmentgate.metrics.classes import NO_CLASS, POSITIVE, Classes
from segmentgate.metrics.confusion import Chosen, Confusion, Floats, Integers, Subjects, Sums, Tally
from segmentgate.metrics.intervals import (
    EVERY,
    Interval,
    Level,
    Outlook,
    Spread,
    formula_interval,
    share_interval,
    spread_interval,
)
from segmentgate.metrics.registry import Area, Average, Formula, Metric, Share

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
        low, high = self._interval(level, chosen, growth)
        lowest, value = self.metric.lowest, self.value[chosen]
        return np.clip(np.nan_to_num(low, nan=lowest), lowest, value), np.clip(np.nan_to_num(high, nan=1), value, 1)

    def outlook(self, level: Level) -> Outlook:
        return lambda chosen, growth: self.grown_interval(level.at(chosen), chosen, growth)


@dataclass(frozen=True)
class Model:
    """`cells` has a row per segment, label and answer; `answer` names the column that holds this model's."""

    cells: pl.DataFrame
    answer: str
    classes: Classes
    segments: int
    ranking: Ranking | None = None
    _averages: dict[str, Averaged] = field(default_factory=dict, init=False)

    @property
    def task(self) -> str:
        return "binary" if self.classes.binary else "multiclass"

    @property
    def _wholes(self) -> Integers:
        """The whole table is segment 0. When thresholds are swept, the segments repeat for each."""
        period = self.ranking.segments if self.ranking else self.segments
        return np.arange(self.segments) // period * period

    def _confusion(self, cells: pl.DataFrame) -> Confusion:
        # A multiclass task gets a spare class, for what is none of its own.
        spare = 0 if self.classes.binary else len(self.classes.names)
        ids, labels, answers = (cells[name].to_numpy() for name in ("id", "label", self.answer))
        labels, answers = (np.where(numbers == NO_CLASS, spare, numbers) for numbers in (labels, answers))
        sums = [cells[name].cast(pl.Float64).to_numpy() for name in Sums._fields]
        return Confusion(ids, labels, answers, sums, max(2, spare + 1), self._wholes)

    @cached_property
    def labelled(self) -> Confusion:
        return self._confusion(self.cells.filter(pl.col("label") != NO_CLASS))

    @cached_property
    def with_unlabeled(self) -> Confusion:
        return self._confusion(self.cells) if (self.cells["label"] == NO_CLASS).any() else self.labelled

    def tally(self, metric: Metric, subjects: Subjects) -> Tally:
        return (self.with_unlabeled if metric.uses_unlabeled else self.labelled).tally(subjects)

    def average(self, metric: Metric) -> Averaged:
        assert isinstance(metric.multiclass, Average)
        if metric.name not in self._averages:
            self._averages[metric.name] = averaged(metric.multiclass, self.labelled)
        return self._averages[metric.name]

    def estimate(self, metric: Metric, subjects: Subjects) -> Estimate:
        method, tally = metric.method(self.task), self.tally(metric, subjects)
        if isinstance(method, Share):
            return share_estimate(metric, method, tally)
        rows = tally.support
        rarer_class = np.minimum(rows.tp + rows.fn, rows.fp + rows.tn)
        if isinstance(method, Formula):
            value = np.clip(method.value(tally.weight), metric.lowest, 1)
            return Estimate(
                metric, value, rarer_class, tally, lambda level, *at: formula_interval(method, tally.grown(*at), level)
            )
        every_value, spread = self._area(metric) if isinstance(method, Area) else self._average(metric)
        value = np.clip(every_value[subjects.ids], metric.lowest, 1)

        def interval(level: Level, chosen: Chosen, growth: Floats | float) -> Interval:
            return spread_interval(value[chosen], spread.grown(subjects.ids[chosen], growth), metric.lowest, level)

        return Estimate(metric, value, rarer_class if isinstance(method, Area) else rows.tp + rows.fn, tally, interval)

    def _average(self, metric: Metric) -> tuple[Floats, Spread]:
        found = self.average(metric)
        return found.value, found.spread

    def _area(self, metric: Metric) -> tuple[Floats, Spread]:
        assert self.ranking
        # When thresholds are swept, the segments repeat for each, and their areas with them.
        columns = (self.ranking.areas[metric.name + part] for part in ("", "_variance", "_step", "_bias"))
        value, variance, step, bias = (np.resize(column.to_numpy(), self.segments) for column in columns)
        tally = self.labelled.tally(Subjects(np.arange(self.segments), np.full(self.segments, POSITIVE)))
        heavy = heavy_step(metric.name, tally)
        return value, Spread(
            variance, _AREA_STEP * step, _AREA_STEP * step**2, heavy * value, heavy * (1 - value), bias
        )


def share_estimate(metric: Metric, share: Share, tally: Tally) -> Estimate:
    value, support = share.value(tally.weight), share.total(tally.support)
    return Estimate(metric, value, support, tally, lambda level, *at: share_interval(share, tally.grown(*at), level))
