"""Rows that come in clusters. An estimate keeps its value, and learns what its rows are worth."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl

from segmentgate.metrics.classes import NO_CLASS
from segmentgate.metrics.clusters import influence
from segmentgate.metrics.clusters.buckets import BucketMatrices, ByBucket, remainder
from segmentgate.metrics.clusters.jackknife import Clustering, Influence
from segmentgate.metrics.confusion import Floats, Integers, SampleScale, Tally, Targets
from segmentgate.metrics.estimate import Estimate
from segmentgate.metrics.estimator import INDEPENDENT, Design, Estimator
from segmentgate.metrics.intervals import EVERY, Level
from segmentgate.metrics.methods import Area, Average, ClassArea, Matrix, Mean, OfCells, Share
from segmentgate.metrics.registry import METRICS, Metric
from segmentgate.metrics.sets import SetEstimator


@dataclass(frozen=True)
class Clustered(Design):
    tables: ByBucket = field()

    def mapped(self, view: Callable[[ByBucket], ByBucket]) -> Design:
        return replace(self, tables=view(self.tables))

    def estimate(self, model: Estimator, metric: Metric, targets: Targets) -> Estimate:
        clustering = self._clustering(self._as_in_buckets(model), metric, targets)
        return replace(super().estimate(model, metric, targets), clustering=clustering)

    def of_rest(self, model: Estimator, metric: Metric, share: Share, inside: Targets, overall: Targets) -> Estimate:
        near = self._as_in_buckets(model)

        def matrices(chosen: Integers) -> Matrix:
            return Matrix(*map(remainder, *(self._matrices(near, metric, who)(chosen) for who in (overall, inside))))

        tally = INDEPENDENT.of_rest(near, metric, share, inside, overall).tally
        found = INDEPENDENT.of_rest(model, metric, share, inside, overall)
        return replace(found, clustering=influence.of_cells(share, tally, matrices))

    def of_sums(
        self, model: Estimator, metric: Metric, tally: Tally, parts: Targets, owners: Integers, factors: Floats
    ) -> Clustering:
        from scipy.sparse import csr_matrix  # Slow to import.

        owned = csr_matrix((factors, (owners, np.arange(len(owners)))), shape=(len(tally.weight.tp), len(owners)))
        share, of_parts = metric.share(model.task), self._matrices(model, metric, parts)
        assert share

        def matrices(chosen: Integers) -> Matrix:
            used = np.unique(owned[chosen].indices)
            return Matrix(*(owned[chosen][:, used] @ cell for cell in of_parts(used)))

        return influence.of_cells(share, tally, matrices)

    def worth_of_rows(self, ids: Integers, level: Level) -> SampleScale:
        return influence.of_unlabeled(self.tables, ids).sample_scale(level, EVERY, 1.0)

    def _as_in_buckets(self, model: Estimator) -> Estimator:
        """The model whose cells the buckets hold, which for coarse scores is a near one."""
        return model if self.tables.exact else model.once("near", lambda: replace(model, cells=self.tables.cells))

    def _buckets(self, model: Estimator, *, unlabeled: bool = False) -> BucketMatrices:
        unlabeled = unlabeled and model.with_unlabeled is not model.labelled
        return model.once(f"buckets {unlabeled}", lambda: self._new_buckets(model, unlabeled))

    def _new_buckets(self, model: Estimator, unlabeled: bool) -> BucketMatrices:
        confusion = model.with_unlabeled if unlabeled else model.labelled
        cells = self.tables.cells.filter((pl.col("label") != NO_CLASS) | unlabeled)
        return BucketMatrices(confusion, cells, model.answer, model.spare)

    def _matrices(self, model: Estimator, metric: Metric, targets: Targets) -> influence.Matrices:
        return lambda chosen: self._buckets(model, unlabeled=metric.uses_unlabeled).matrices(targets, chosen)

    def _clustering(self, model: Estimator, metric: Metric, targets: Targets) -> Clustering:
        ids, tally, matrices = targets.ids, model.tally(metric, targets), self._matrices(model, metric, targets)
        match method := model.method(metric):
            case Average():
                return self._of_average(model, metric, method, ids)
            case Area():
                return influence.of_area(metric.name, self.tables, ids, tally, matrices)
            case ClassArea():
                return self._of_class_area(model, metric, method, targets)
            case Mean():
                assert model.losses
                column, moments = model.losses.column(method.quantity), model.losses.moments(method, ids, tally)
                return influence.of_mean(method, column, moments, self.tables, ids, tally, matrices)
            case OfCells():
                return influence.of_cells(method, tally, matrices)
        raise ValueError(f"{metric.name} does not suit this run")

    def _of_average(self, model: Estimator, metric: Metric, method: Average, ids: Integers) -> Clustering:
        return influence.of_average(model.average(metric, method), self._buckets(model), ids)

    def _of_class_area(self, model: Estimator, metric: Metric, method: ClassArea, targets: Targets) -> Clustering:
        areas = model.class_areas
        assert areas
        tables = replace(self.tables, scores=areas.by_bucket, segments=areas.count)
        who = areas.lists if method.macro else targets
        matrices = self._matrices(model, metric, who)
        of_lists = influence.of_area(method.area, tables, areas.numbers(who), model.tally(metric, who), matrices)
        if not method.macro:
            return of_lists
        stakes = self._clustering(model, METRICS["balanced_accuracy"], targets)
        return areas.mean_clustering(targets.ids, of_lists, stakes)


@dataclass(frozen=True)
class ClusteredSets(Clustered):
    """Of a multilabel task. `tables` compares whole sets, and `members` has the rows' classes by bucket."""

    members: pl.DataFrame = field(kw_only=True)

    def _new_buckets(self, model: Estimator, unlabeled: bool) -> BucketMatrices:
        if not isinstance(model, SetEstimator):  # A metric of a pair is one of whole rows.
            return super()._new_buckets(model, unlabeled)
        confusion = model.with_unlabeled if unlabeled else model.labelled
        cells = self.members.filter(pl.col("labelled") | unlabeled)
        return BucketMatrices(confusion, cells, model.answer, model.spare, super()._new_buckets(model.rows, unlabeled))

    def _of_average(self, model: Estimator, metric: Metric, method: Average, ids: Integers) -> Clustering:
        assert isinstance(model, SetEstimator)
        clustering = super()._of_average(model, metric, method, ids)
        buckets, (_, alarm, miss) = self._buckets(model), model.average(metric, method).by_pair
        # A false alarm has no labelled class whose stake would stand for it.
        harms = buckets.by_segment(abs(miss[buckets.label_pair] + alarm[buckets.prediction_pair]) * ~buckets.right)

        def of_chosen(chosen: Integers) -> Influence:
            found, own = clustering.influence(chosen), ids[chosen]
            # A row's stake is that of all its classes, but a cluster is never worth more than one row at its worst.
            squared_stake = np.minimum(found.squared_stake * model.size[own], np.square(found.stake).sum(1))
            return found._replace(outcomes=[found.outcomes[0], harms[own]], squared_stake=squared_stake)

        return replace(clustering, influence=of_chosen)
