"""Any metric of one model, for any segments and classes."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, TypeVar, cast

import numpy as np
import polars as pl

from segmentgate.metrics.areas import Ranking, area_spread
from segmentgate.metrics.averages import Averaged, averaged
from segmentgate.metrics.class_areas import ClassAreas
from segmentgate.metrics.classes import NO_CLASS, POSITIVE, Classes
from segmentgate.metrics.clusters.buckets import ByBucket
from segmentgate.metrics.clusters.jackknife import Clustering
from segmentgate.metrics.combining import cost_interval, ratio_interval
from segmentgate.metrics.confusion import Chosen, Confusion, Floats, Integers, SampleScale, Sums, Tally, Targets
from segmentgate.metrics.estimate import Estimate, of_spread, of_tally, share_estimate
from segmentgate.metrics.expected.cells import Expectation
from segmentgate.metrics.intervals import (
    Interval,
    Level,
    Spread,
    formula_interval,
)
from segmentgate.metrics.losses import Losses, mean_interval
from segmentgate.metrics.methods import (
    Area,
    Average,
    ClassArea,
    Cost,
    Expected,
    Formula,
    Mean,
    Method,
    OfCells,
    Ratio,
    Share,
)
from segmentgate.metrics.operating import Cells
from segmentgate.metrics.registry import Metric
from segmentgate.metrics.variants import Variants

# Each average holds five numbers for each pair of a segment and a class, so large ones are worked out anew.
_MOST_KEPT_PAIRS = 500_000
_CHANGED = "changed"
Made = TypeVar("Made")


class Design:
    """How the rows were drawn: here, each by itself. Another design works from these estimates and its own tables."""

    # The model's tables with the design's further key.
    tables: ByBucket | None = None

    def mapped(self, view: Callable[[ByBucket], ByBucket]) -> "Design":
        """With its tables seen as the model's cells are."""
        return self

    def estimated(self, cells: pl.DataFrame) -> pl.DataFrame:
        """The labelled cells, with the weight that they stand for."""
        return cells.filter(pl.col("label") != NO_CLASS)

    def confusion(self, model: "Estimator") -> Confusion:
        return Confusion(*model.confusion_parts(model.estimated))

    def adds_up(self, model: "Estimator", metric: Metric) -> bool:
        """Whether the matrices of a table's segments add up to its own."""
        return True

    def estimate(self, model: "Estimator", metric: Metric, targets: Targets) -> Estimate:
        return model.of_independent_rows(metric, targets)

    def of_rest(self, model: "Estimator", metric: Metric, share: Share, inside: Targets, overall: Targets) -> Estimate:
        """A share in the rows that are left of each whole table without its segment."""
        return share_estimate(metric, share, model.tally(metric, overall).minus(model.tally(metric, inside)))

    def of_sums(
        self, model: "Estimator", metric: Metric, tally: Tally, parts: Targets, owners: Integers, factors: Floats
    ) -> Clustering | None:
        """For a share in `tally`, each entry of which adds up the parts that it owns, times their factors."""
        return None

    def worth_of_rows(self, ids: Integers, level: Level) -> SampleScale:
        """What a row is worth, in independent ones, for telling the share of a segment that has no label."""
        return 1.0


INDEPENDENT = Design()


@dataclass(frozen=True)
class Estimator:
    """`cells` has a row per segment, label and answer; `answer` names the column that holds this model's."""

    cells: pl.DataFrame
    answer: str
    classes: Classes
    # For each segment, the one that is its whole table.
    overall_ids: Integers
    ranking: Ranking | None = None
    losses: Losses | None = None
    costs: Cost | None = None
    design: Design = INDEPENDENT
    class_areas: ClassAreas | None = None
    # Weights beside labels may be those of sampling, and then the labelled rows stand for the others already.
    weighs_unlabeled: bool = True
    # At an operating point: the cells at the other thresholds that it may have.
    other_cells: Variants[Cells] | None = None
    # With -1 or 1, areas and losses are the least or the most that stored scores allow.
    lean: int = 0
    # Where a check asks what is expected of the scores.
    expectation: Expectation | None = None
    _memo: dict[str, Any] = field(default_factory=dict, init=False)

    def once(self, name: str, make: Callable[[], Made]) -> Made:
        """What is worked out from this model's cells is kept for as long as the model."""
        if name not in self._memo:
            self._memo[name] = make()
        return cast(Made, self._memo[name])

    @property
    def task(self) -> str:
        return "binary" if self.classes.binary else "multiclass"

    @property
    def segments(self) -> int:
        return len(self.overall_ids)

    @property
    def spare(self) -> int:
        """A multiclass task gets a spare class, for what is none of its own."""
        return 0 if self.classes.binary else len(self.classes.names)

    @cached_property
    def estimated(self) -> pl.DataFrame:
        return self.design.estimated(self.cells)

    def confusion_parts(self, cells: pl.DataFrame) -> tuple[Integers, Integers, Integers, list[Floats], int, Integers]:
        spare = self.spare
        ids, labels, answers = (cells[name].to_numpy() for name in ("id", "label", self.answer))
        labels, answers = (np.where(numbers == NO_CLASS, spare, numbers) for numbers in (labels, answers))
        sums = [cells[name].cast(pl.Float64).to_numpy() for name in Sums._fields]
        return ids, labels, answers, sums, max(2, spare + 1), self.overall_ids

    @cached_property
    def labelled(self) -> Confusion:
        return self.design.confusion(self)

    @cached_property
    def with_unlabeled(self) -> Confusion:
        adds_rows = self.weighs_unlabeled and (self.cells["label"] == NO_CLASS).any()
        return Confusion(*self.confusion_parts(self.cells)) if adds_rows else self.labelled

    def tally(self, metric: Metric, targets: Targets) -> Tally:
        model = self.for_metric(metric)
        return (model.with_unlabeled if metric.uses_unlabeled else model.labelled).tally(targets)

    def for_metric(self, metric: Metric) -> "Estimator":
        """Itself or, for a metric of a pair, the model that is right on just the rows that the metric counts."""
        if not metric.of_pair or self.answer == _CHANGED:
            return self
        return self.once(metric.name, lambda: self._of_changes(metric))

    def _of_changes(self, metric: Metric) -> "Estimator":
        label, changed = pl.col("label"), pl.col(self.answer) != pl.col("baseline")
        if not metric.uses_unlabeled:
            changed &= pl.col("baseline") == label
        counts = (label != NO_CLASS) | (metric.uses_unlabeled and self.weighs_unlabeled)

        def recoded(cells: pl.DataFrame) -> pl.DataFrame:
            answer = changed.cast(pl.Int32).alias(_CHANGED)
            return cells.filter(counts).with_columns(answer, label=pl.lit(POSITIVE, pl.Int32))

        design = self.design.mapped(lambda tables: replace(tables, cells=recoded(tables.cells)))
        return Estimator(recoded(self.cells), _CHANGED, self.classes, self.overall_ids, design=design)

    def method(self, metric: Metric) -> Method | None:
        """None where the metric does not suit the task, or lacks its costs."""
        return self.costs if metric.needs_costs else metric.method(self.task)

    def average(self, metric: Metric, method: Average) -> Averaged:
        if len(self.labelled.pairs) > _MOST_KEPT_PAIRS:
            return self._averaged(method)
        return self.once(metric.name, lambda: self._averaged(method))

    def _averaged(self, method: Average) -> Averaged:
        return averaged(method, self.labelled)

    def support_of(self, average: Average, ids: Integers, tally: Tally) -> Floats:
        return np.asarray(tally.support.tp + tally.support.fn)

    def design_effect(self, slopes: Floats) -> Floats:
        """By segment: the variance of a sum of the labelled cells at these slopes, over that of independent cells."""
        return np.ones(self.segments)

    def with_cells(self, changed: Callable[[pl.DataFrame], pl.DataFrame]) -> "Estimator":
        """With its cells changed, at every threshold that an operating point may have."""

        def changed_at(other: Cells) -> Cells:
            return other._replace(of_segments=changed(other.of_segments))

        other_cells = self.other_cells and self.other_cells.map(lambda other: changed_at(other.repeated(self.segments)))
        return replace(self, cells=changed(self.cells), other_cells=other_cells)

    def agreeing_with(self, other: "Estimator") -> "Estimator":
        """The model that answers only where this one and another on the same rows agree."""
        agreed = pl.when(pl.col(self.answer) == pl.col(other.answer)).then(self.answer).otherwise(NO_CLASS)
        cells = self.cells.with_columns(agreed=agreed)
        return Estimator(cells, "agreed", self.classes, self.overall_ids, design=self.design)

    def estimate(self, metric: Metric, targets: Targets) -> Estimate:
        model = self.for_metric(metric)
        found = model.design.estimate(model, metric, targets)
        if variants := self.variants(metric):
            found = replace(found, variants=variants.map(lambda model: model.estimate(metric, targets)))
        return found

    def variants(self, metric: Metric) -> "Variants[Estimator] | None":
        """The models that this one may really be, as far as the metric can tell them apart."""
        if self.lean:
            return None
        match self.method(metric):
            case Area() if self.ranking and self.ranking.has_leeway:
                return self._leaning
            case ClassArea() if self.class_areas and self.class_areas.ranking.has_leeway:
                return self._leaning
            case Mean(quantity=quantity) if self._rounding(quantity).any():
                return self._leaning
            case OfCells():
                return self._at_other_thresholds
        return None

    @cached_property
    def _leaning(self) -> "Variants[Estimator]":
        limits = [replace(self, lean=lean) for lean in (-1, 1)]
        return Variants(lambda _: [limits], chosen=False, coarse=True)

    @cached_property
    def _at_other_thresholds(self) -> "Variants[Estimator] | None":
        def model(other: Cells) -> Estimator:
            cells = other.repeated(self.segments)
            design = self.design.mapped(lambda tables: replace(tables, cells=cells.by_bucket))
            return replace(self, cells=cells.of_segments, design=design, other_cells=None)

        return self.other_cells.map(model) if self.other_cells else None

    def _rounding(self, quantity: str) -> Floats:
        """By segment, how far off the stored sum of a quantity can be."""
        if not self.losses or (column := self.losses.column(f"{quantity}_rounding")) not in self.losses.table:
            return np.zeros(self.segments)
        ids, amounts = (self.losses.table[name].to_numpy() for name in ("id", column))
        return np.resize(np.bincount(ids, amounts, self.losses.segments).astype(float), self.segments)

    def of_independent_rows(self, metric: Metric, targets: Targets) -> Estimate:
        """The one place where a metric's method becomes its value, its support and its interval."""
        tally = self.tally(metric, targets)
        rows = tally.support
        rarer_class = np.minimum(rows.tp + rows.fn, rows.fp + rows.tn)
        match method := self.method(metric):
            case Share():
                return share_estimate(metric, method, tally)
            case Expected() if self.expectation:
                return self.expectation.estimate(metric, method.share, targets.ids)
            case Expected():  # This is the baseline, whose scores are expected to give what its labels did.
                return share_estimate(metric, method.share, self.labelled.tally(targets))
            case Formula():
                return of_tally(metric, method, rarer_class, tally, formula_interval)
            case Ratio():
                return of_tally(metric, method, rarer_class, tally, ratio_interval)
            case Cost():
                return of_tally(metric, method, np.sum(rows, 0), tally, cost_interval)
            case Mean():
                return self._mean(metric, method, targets.ids, tally)
            case Average():
                found, support = self.average(metric, method), self.support_of(method, targets.ids, tally)
                return of_spread(metric, found.value, found.spread, targets.ids, support, tally)
            case Area():
                return of_spread(metric, *self._area(metric), targets.ids, rarer_class, tally)
            case ClassArea() if self.class_areas and method.macro:
                mean = self.class_areas.mean(method.area, self.labelled, self.lean)
                return of_spread(metric, *mean, targets.ids, rows.tp + rows.fn, tally)
            case ClassArea() if self.class_areas:
                each = self.class_areas.of_lists(method.area, self.labelled, self.lean)
                return of_spread(metric, *each, self.class_areas.numbers(targets), rarer_class, tally)
        raise ValueError(f"{metric.name} does not suit this run")

    def _mean(self, metric: Metric, mean: Mean, ids: Integers, tally: Tally) -> Estimate:
        assert self.losses
        moments, rows = self.losses.moments(mean, ids, tally), tally.support
        support = rows.tp + rows.fn if mean.per_positive else np.sum(rows, 0)
        if self.lean:
            weight = tally.weight.tp + tally.weight.fn if mean.per_positive else np.sum(tally.weight, 0)
            moments = moments._replace(value=moments.value + self.lean * self._rounding(mean.quantity)[ids] / weight)
        value = np.clip(moments.value, *metric.range)

        def interval(level: Level, chosen: Chosen, sample_scale: SampleScale) -> Interval:
            return mean_interval(mean, moments.grown(chosen, sample_scale), level)

        return Estimate(metric, value, support, tally, interval)

    def _area(self, metric: Metric) -> tuple[Floats, Spread]:
        assert self.ranking
        tally = self.labelled.tally(Targets(np.arange(self.segments), np.full(self.segments, POSITIVE)))
        return area_spread(self.ranking, metric.name, tally, self.lean)
