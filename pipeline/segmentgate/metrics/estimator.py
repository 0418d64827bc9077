"""Any metric of one model, for any segments and classes."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import numpy as np
import polars as pl

from segmentgate.metrics import influence
from segmentgate.metrics.areas import Ranking, area_spread
from segmentgate.metrics.averages import Averaged, averaged
from segmentgate.metrics.buckets import BucketMatrices, ByBucket, remainder
from segmentgate.metrics.class_areas import ClassAreas
from segmentgate.metrics.classes import NO_CLASS, POSITIVE, Classes
from segmentgate.metrics.clusters import Clustering
from segmentgate.metrics.combining import cost_interval, ratio_interval
from segmentgate.metrics.confusion import Chosen, Confusion, Floats, Integers, SampleScale, Sums, Tally, Targets
from segmentgate.metrics.intervals import (
    EVERY,
    Ends,
    Interval,
    IntervalFn,
    Level,
    Spread,
    around,
    formula_interval,
    share_interval,
    spread_interval,
)
from segmentgate.metrics.losses import Losses, mean_interval
from segmentgate.metrics.methods import (
    Area,
    Average,
    ClassArea,
    Cost,
    Formula,
    Matrix,
    Mean,
    Method,
    OfCells,
    Ratio,
    Share,
)
from segmentgate.metrics.registry import METRICS, Metric
from segmentgate.metrics.thresholds import Cells
from segmentgate.metrics.variants import Variants

# So many entries at a time stay in the processor's cache.
_BLOCK = 8192


@dataclass(frozen=True)
class Estimate:
    """An entry per target. NaN is undefined."""

    metric: Metric
    value: Floats
    support: Floats
    tally: Tally
    _interval: Ends
    clustering: Clustering | None = None
    variants: "Variants[Estimate] | None" = None

    @property
    def limits(self) -> Interval:
        """The least and the most that the value can be, where stored scores do not give it exactly."""
        ends = self.variants.limits(lambda each: each.value) if self.variants else (self.value, self.value)
        return around(self.value, ends, *self.metric.range)

    def interval(self, level: Level) -> Interval:
        if len(self.value) <= _BLOCK:
            return self.grown_interval(level, EVERY, 1.0)
        blocks = (slice(start, start + _BLOCK) for start in range(0, len(self.value), _BLOCK))
        low, high = np.hstack([self.grown_interval(level, block, 1.0) for block in blocks])
        return low, high

    def interval_fn(self, level: Level) -> IntervalFn:
        return partial(self.grown_interval, level)

    def grown_interval(self, level: Level, chosen: Chosen, sample_scale: SampleScale) -> Interval:
        if self.variants:
            alone = replace(self, variants=None).interval_fn(level)
            ends = self.variants.widened(alone, level, np.arange(len(self.value))[chosen], sample_scale)
            return around(self.value[chosen], ends, *self.metric.range)
        level = level.at(chosen)
        if self.clustering:
            sample_scale = self.clustering.sample_scale(level, chosen, sample_scale)
        return around(self.value[chosen], self._interval(level, chosen, sample_scale), *self.metric.range)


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
    # Where the rows come in clusters.
    by_bucket: ByBucket | None = None
    class_areas: ClassAreas | None = None
    # Weights beside labels may be those of sampling, and then the labelled rows stand for the others already.
    weighs_unlabeled: bool = True
    # At an operating point: the cells at the other thresholds that it may have.
    other_cells: Variants[Cells] | None = None
    # With -1 or 1, areas and losses are the least or the most that stored scores allow.
    lean: int = 0
    _averages: dict[str, Averaged] = field(default_factory=dict, init=False)

    @property
    def task(self) -> str:
        return "binary" if self.classes.binary else "multiclass"

    @property
    def segments(self) -> int:
        return len(self.overall_ids)

    @property
    def _spare(self) -> int:
        """A multiclass task gets a spare class, for what is none of its own."""
        return 0 if self.classes.binary else len(self.classes.names)

    def _confusion(self, cells: pl.DataFrame) -> Confusion:
        spare = self._spare
        ids, labels, answers = (cells[name].to_numpy() for name in ("id", "label", self.answer))
        labels, answers = (np.where(numbers == NO_CLASS, spare, numbers) for numbers in (labels, answers))
        sums = [cells[name].cast(pl.Float64).to_numpy() for name in Sums._fields]
        return Confusion(ids, labels, answers, sums, max(2, spare + 1), self.overall_ids)

    @cached_property
    def labelled(self) -> Confusion:
        return self._confusion(self.cells.filter(pl.col("label") != NO_CLASS))

    @cached_property
    def with_unlabeled(self) -> Confusion:
        adds_rows = self.weighs_unlabeled and (self.cells["label"] == NO_CLASS).any()
        return self._confusion(self.cells) if adds_rows else self.labelled

    @cached_property
    def _labelled_buckets(self) -> BucketMatrices:
        assert self.by_bucket
        cells = self.by_bucket.cells.filter(pl.col("label") != NO_CLASS)
        return BucketMatrices(self.labelled, cells, self.answer, self._spare)

    @cached_property
    def _all_buckets(self) -> BucketMatrices:
        assert self.by_bucket
        if self.with_unlabeled is self.labelled:
            return self._labelled_buckets
        return BucketMatrices(self.with_unlabeled, self.by_bucket.cells, self.answer, self._spare)

    def bucket_matrices(self, metric: Metric, targets: Targets, chosen: Integers) -> Matrix:
        return (self._all_buckets if metric.uses_unlabeled else self._labelled_buckets).matrices(targets, chosen)

    def tally(self, metric: Metric, targets: Targets) -> Tally:
        return (self.with_unlabeled if metric.uses_unlabeled else self.labelled).tally(targets)

    def method(self, metric: Metric) -> Method | None:
        """None where the metric does not suit the task, or lacks its costs."""
        return self.costs if metric.needs_costs else metric.method(self.task)

    def average(self, metric: Metric, method: Average) -> Averaged:
        if metric.name not in self._averages:
            self._averages[metric.name] = averaged(method, self.labelled)
        return self._averages[metric.name]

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
        return Estimator(self.cells.with_columns(agreed=agreed), "agreed", self.classes, self.overall_ids)

    def estimate(self, metric: Metric, targets: Targets) -> Estimate:
        found = self._of_independent_rows(metric, targets)
        if self.by_bucket:
            found = replace(found, clustering=self._as_in_buckets._clustering(metric, targets))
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
            by_bucket = self.by_bucket and replace(self.by_bucket, cells=cells.by_bucket)
            return replace(self, cells=cells.of_segments, by_bucket=by_bucket, other_cells=None)

        return self.other_cells.map(model) if self.other_cells else None

    def _rounding(self, quantity: str) -> Floats:
        """By segment, how far off the stored sum of a quantity can be."""
        if not self.losses or (column := self.losses.column(f"{quantity}_rounding")) not in self.losses.table:
            return np.zeros(self.segments)
        ids, amounts = (self.losses.table[name].to_numpy() for name in ("id", column))
        return np.resize(np.bincount(ids, amounts, self.losses.segments).astype(float), self.segments)

    @cached_property
    def _as_in_buckets(self) -> "Estimator":
        """The model whose cells the buckets hold, which for coarse scores is a near one."""
        return replace(self, cells=self.by_bucket.cells) if self.by_bucket and not self.by_bucket.exact else self

    def _clustering(self, metric: Metric, targets: Targets) -> Clustering:
        assert self.by_bucket
        tally = self.tally(metric, targets)
        ids, matrices = targets.ids, partial(self.bucket_matrices, metric, targets)
        match method := self.method(metric):
            case Average():
                return influence.of_average(self.average(metric, method), self._labelled_buckets, ids)
            case Area():
                return influence.of_area(metric.name, self.by_bucket, ids, tally, matrices)
            case ClassArea():
                return self._class_area_clustering(metric, method, targets)
            case Mean():
                assert self.losses
                column, moments = self.losses.column(method.quantity), self.losses.moments(method, ids, tally)
                return influence.of_mean(method, column, moments, self.by_bucket, ids, tally, matrices)
            case OfCells():
                return influence.of_cells(method, tally, matrices)
        raise ValueError(f"{metric.name} does not suit this run")

    def of_rest(self, metric: Metric, share: Share, inside: Targets, overall_ids: Targets) -> Estimate:
        """A share in the rows that are left of each whole without its segment."""

        def tally(model: Estimator) -> Tally:
            return model.tally(metric, overall_ids).minus(model.tally(metric, inside))

        def matrices(chosen: Integers) -> Matrix:
            sides = (self._as_in_buckets.bucket_matrices(metric, who, chosen) for who in (overall_ids, inside))
            return Matrix(*map(remainder, *sides))

        clustering = influence.of_cells(share, tally(self._as_in_buckets), matrices) if self.by_bucket else None
        return replace(share_estimate(metric, share, tally(self)), clustering=clustering)

    def _of_independent_rows(self, metric: Metric, targets: Targets) -> Estimate:
        """The one place where a metric's method becomes its value, its support and its interval."""
        tally = self.tally(metric, targets)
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
                return self._mean(metric, method, targets.ids, tally)
            case Average():
                found, support = self.average(metric, method), self.support_of(method, targets.ids, tally)
                return _of_spread(metric, found.value, found.spread, targets.ids, support, tally)
            case Area():
                return _of_spread(metric, *self._area(metric), targets.ids, rarer_class, tally)
            case ClassArea() if self.class_areas and method.macro:
                mean = self.class_areas.mean(method.area, self.labelled, self.lean)
                return _of_spread(metric, *mean, targets.ids, rows.tp + rows.fn, tally)
            case ClassArea() if self.class_areas:
                each = self.class_areas.of_lists(method.area, self.labelled, self.lean)
                return _of_spread(metric, *each, self.class_areas.numbers(targets), rarer_class, tally)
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

    def _class_area_clustering(self, metric: Metric, method: ClassArea, targets: Targets) -> Clustering:
        areas = self.class_areas
        assert areas
        assert self.by_bucket
        tables = replace(self.by_bucket, scores=areas.by_bucket, segments=areas.count)
        who = areas.lists if method.macro else targets
        matrices = partial(self.bucket_matrices, metric, who)
        of_lists = influence.of_area(method.area, tables, areas.numbers(who), self.tally(metric, who), matrices)
        if not method.macro:
            return of_lists
        return areas.mean_clustering(targets.ids, of_lists, self._clustering(METRICS["balanced_accuracy"], targets))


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

    def interval(level: Level, chosen: Chosen, sample_scale: SampleScale) -> Interval:
        return spread_interval(value[chosen], spread.grown(ids[chosen], sample_scale), metric.range, level)

    return Estimate(metric, value, support, tally, interval)
