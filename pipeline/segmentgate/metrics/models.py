"""From one run's counted tables to an estimator for each model that they hold."""

from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
import polars as pl

from segmentgate.counting.counts import Counts, Tables
from segmentgate.metrics.areas import Ranking
from segmentgate.metrics.class_areas import ClassAreas
from segmentgate.metrics.classes import POSITIVE, Classes
from segmentgate.metrics.clusters.buckets import ByBucket
from segmentgate.metrics.confusion import Targets
from segmentgate.metrics.designs.clustered import Clustered, ClusteredSets
from segmentgate.metrics.designs.stratified import Stratified, in_strata
from segmentgate.metrics.estimator import INDEPENDENT, Design, Estimator
from segmentgate.metrics.expected.baseline import refuse_unfit_baseline
from segmentgate.metrics.expected.cells import Expectation
from segmentgate.metrics.losses import Losses, surest
from segmentgate.metrics.methods import Cost
from segmentgate.metrics.segments import valid_cells, with_ids
from segmentgate.metrics.sets import MARKS, SetEstimator
from segmentgate.plan.columns import (
    AREAS,
    BY_BUCKET,
    CLASS_SCORES,
    CLUSTER_MEMBERS,
    CLUSTERS,
    LOSSES,
    MEMBERS,
    PREDICTED_SCORES,
    SCORE_KEYS,
    SCORES,
    STRATA,
    SUM_TYPES,
)
from segmentgate.plan.plan import Plan

_NUMBERS = {"id": pl.Int64(), "bucket": pl.UInt8()}
_NO_SCORES = pl.DataFrame(schema=_NUMBERS | SCORE_KEYS | SUM_TYPES)
_NO_CLASS_SCORES = pl.DataFrame(schema=_NUMBERS | SCORE_KEYS | SUM_TYPES | {"class": pl.String()})
_NO_LOSSES = pl.DataFrame(schema=_NUMBERS | {"positive": pl.Boolean()} | SUM_TYPES)


@dataclass(frozen=True)
class Models:
    """A model and its paired baseline share their cells and their sums of losses."""

    counts: Counts
    plan: Plan
    segments: pl.DataFrame
    classes: Classes

    def estimator(self, answer: str, *, negated: bool) -> Estimator:
        """`answer` is `prediction` or `baseline`."""
        plan, size, model = self.plan, self.segments.height, int(answer == "baseline")
        areas = None
        if self.counts.tables.get(AREAS):
            areas = self._stacked(AREAS, pl.DataFrame(), model=model, weighted=True)
        ranking = Ranking(self._stacked(SCORES, _NO_SCORES, model=model), size, negated, areas)
        chances, class_areas = ranking.chances, None
        if plan.task == "multiclass":
            chances = self._stacked(CLASS_SCORES, _NO_CLASS_SCORES, model=model)
            by_bucket = self._stacked(BY_BUCKET[CLASS_SCORES], _NO_CLASS_SCORES, model=model)
            class_areas = ClassAreas.of(chances, by_bucket, self.classes, areas)
        kind = partial(SetEstimator, members=self._members) if plan.multilabel else Estimator
        return kind(
            cells=self._cells,
            answer=answer,
            classes=self.classes,
            overall_ids=np.zeros(size, np.int64),
            ranking=ranking,
            losses=Losses(self._losses, size, bool(model), surest(chances)),
            costs=Cost(plan.costs.fn, plan.costs.fp) if plan.costs else None,
            design=self._design(model),
            class_areas=class_areas,
            weighs_unlabeled=self._is_sample or not (plan.weighted and plan.labelled),
        )

    def expecting(self, model: Estimator, baseline: Estimator) -> Estimator:
        """The model, with what the baseline's labels say of its scores."""
        assert baseline.ranking
        scores, labelled = self._stacked(PREDICTED_SCORES, _NO_SCORES), baseline.ranking.scores
        refuse_unfit_baseline(scores, labelled, self.segments["name"], self.plan)
        every = Targets(np.arange(model.segments), np.full(model.segments, POSITIVE))
        counted = replace(model, weighs_unlabeled=True).with_unlabeled.tally(every)
        measured, segmentations = baseline.labelled.tally(every), self.segments["segmentation"].to_numpy()
        return replace(model, expectation=Expectation(scores, labelled, counted, measured, segmentations))

    def _stacked(self, name: str, empty: pl.DataFrame, **only: int) -> pl.DataFrame:
        tables = self.counts.tables.get(name)
        return with_ids(tables, self.segments, self.plan).filter(**only).collect() if tables else empty

    def _of_rows(self, tables: Tables) -> pl.DataFrame:
        return valid_cells(tables, self.segments, MARKS if self.plan.multilabel else self.classes, self.plan)

    @property
    def _is_sample(self) -> bool:
        """A baseline run has a design of its own."""
        return STRATA in self.counts.tables

    @cached_property
    def _cells(self) -> pl.DataFrame:
        if self._is_sample:
            return in_strata(self._of_rows(self.counts.tables[STRATA]))
        return self._of_rows(self.counts.cells)

    @cached_property
    def _bucket_cells(self) -> pl.DataFrame:
        return self._of_rows(self.counts.tables[CLUSTERS])

    @cached_property
    def _losses(self) -> pl.DataFrame:
        return self._stacked(LOSSES, _NO_LOSSES, weighted=True)

    def _of_classes(self, name: str) -> pl.DataFrame:
        """The classes of a multilabel task's rows."""
        return valid_cells(self.counts.tables[name], self.segments, self.classes, self.plan)

    @cached_property
    def _members(self) -> pl.DataFrame:
        return self._of_classes(MEMBERS).filter("weighted")

    def _design(self, model: int) -> Design:
        if self._is_sample:
            return Stratified()
        return self._clustered(model) if self.plan.clustered else INDEPENDENT

    def _clustered(self, model: int) -> Clustered:
        scores = self._stacked(BY_BUCKET[SCORES], _NO_SCORES, model=model)
        losses = self._stacked(BY_BUCKET[LOSSES], _NO_LOSSES, weighted=True)
        tables = ByBucket(self._bucket_cells, scores, losses, self.segments.height)
        return (
            ClusteredSets(tables, members=self._of_classes(CLUSTER_MEMBERS))
            if self.plan.multilabel
            else Clustered(tables)
        )
