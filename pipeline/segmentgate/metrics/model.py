"""Any metric of one model, for any segments and classes."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import polars as pl

from segmentgate.metrics.areas import Ranking
from segmentgate.metrics.averages import Averaged, averaged
from segmentgate.metrics.classes import NO_CLASS, Classes
from segmentgate.metrics.confusion import Confusion, Floats, Subjects, Tally
from segmentgate.metrics.intervals import (
    Interval,
    IntervalAt,
    Level,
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
    _interval: IntervalAt

    def interval(self, level: Level) -> Interval:
        low, high = self._interval(level)
        lowest = self.metric.lowest
        return np.clip(np.nan_to_num(low, nan=lowest), lowest, self.value), np.clip(
            np.nan_to_num(high, nan=1), self.value, 1
        )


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

    def _confusion(self, cells: pl.DataFrame) -> Confusion:
        # A multiclass task gets a spare class, for what is none of its own.
        spare = 0 if self.classes.binary else len(self.classes.names)
        ids, labels, answers = (cells[name].to_numpy() for name in ("id", "label", self.answer))
        labels, answers = (np.where(numbers == NO_CLASS, spare, numbers) for numbers in (labels, answers))
        sums = [cells[name].cast(pl.Float64).to_numpy() for name in Tally._fields]
        return Confusion(ids, labels, answers, sums, (self.segments, max(2, spare + 1)))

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
            return Estimate(metric, value, rarer_class, tally, lambda level: formula_interval(method, tally, level))
        every_value, spread = self._area(metric) if isinstance(method, Area) else self._average(metric)
        value = np.clip(every_value[subjects.ids], metric.lowest, 1)
        chosen = Spread(*(part[subjects.ids] for part in spread))
        support = rarer_class if isinstance(method, Area) else rows.tp + rows.fn
        return Estimate(
            metric, value, support, tally, lambda level: spread_interval(value, chosen, metric.lowest, level)
        )

    def _average(self, metric: Metric) -> tuple[Floats, Spread]:
        found = self.average(metric)
        return found.value, found.spread

    def _area(self, metric: Metric) -> tuple[Floats, Spread]:
        assert self.ranking
        # When thresholds are swept, the segments repeat for each, and their areas with them.
        columns = (metric.name, f"{metric.name}_variance", f"{metric.name}_step")
        value, variance, step = (np.resize(self.ranking.areas[name].to_numpy(), self.segments) for name in columns)
        return value, Spread(variance, _AREA_STEP * step, _AREA_STEP * step**2)


def share_estimate(metric: Metric, share: Share, tally: Tally) -> Estimate:
    value, support = share.value(tally.weight), share.total(tally.support)
    return Estimate(metric, value, support, tally, lambda level: share_interval(share, tally, level))
