"""Counts made ready for any question: the segments, the classes, the model and its baseline."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import polars as pl

from segmentgate.config.fields import Segmentation
from segmentgate.counting.counts import Counts, refuse_many_pairs
from segmentgate.errors import InputError
from segmentgate.metrics.classes import NO_CLASS, POSITIVE, Classes, find_classes
from segmentgate.metrics.comparisons import Comparison, independent
from segmentgate.metrics.confusion import Floats, Targets
from segmentgate.metrics.estimator import Estimator
from segmentgate.metrics.models import Models
from segmentgate.metrics.pairing import against_paired
from segmentgate.metrics.registry import METRICS, Metric
from segmentgate.metrics.segments import list_segments
from segmentgate.phrases import plural
from segmentgate.plan.columns import LOSSES, STRATA
from segmentgate.plan.plan import Plan


@dataclass(frozen=True)
class Measurements:
    plan: Plan
    counts: Counts
    classes: Classes
    segments: pl.DataFrame
    model: Estimator
    baseline: Estimator | None

    @classmethod
    def of(cls, counts: Counts, plan: Plan, earlier: Counts | None = None) -> "Measurements":
        """`earlier` holds the counts of a baseline run."""
        classes = find_classes(counts, plan, earlier)
        segments = list_segments(plan, counts, earlier)
        own = Models(counts, plan, segments, classes)
        model, baseline = own.estimator("prediction", negated="score" in plan.negated), None
        if earlier:
            theirs = Models(earlier, plan, segments, classes.of_run(earlier))
            baseline = theirs.estimator("prediction", negated=earlier.negated)
            model = own.expecting(model, baseline) if plan.expecting else model
        elif plan.paired:
            baseline = own.estimator("baseline", negated="baseline_score" in plan.negated)
        measured = cls(plan, counts, classes, segments, model, baseline)
        measured._refuse_other_scores()
        if earlier and STRATA in earlier.tables:
            _refuse_sampled_scores(plan)
        return measured

    def _refuse_other_scores(self) -> None:
        """A check on a loss needs probabilities, and the baseline's too where it compares with them."""
        plan = self.plan
        own, earlier = plan.score_sources
        for number, check in enumerate(plan.checks):
            if METRICS[check.metric].statistic(plan.task) != LOSSES:
                continue
            problem = no_probabilities(self.model, own)
            if self.baseline and check.against == "baseline":
                problem = problem or no_probabilities(self.baseline, earlier)
            if problem:
                place = plan.place("checks", number)
                raise InputError(f"{place}: {check.metric} needs {problem}. Give probabilities, or drop the check.")

    def with_cells(self, changed: Callable[[pl.DataFrame], pl.DataFrame], **others: Any) -> Self:
        """With the model's cells changed, and so those of a baseline that is a column of them."""
        model, baseline = replace(self.model.with_cells(changed), **others), self.baseline
        if baseline and baseline.cells is self.model.cells:
            baseline = replace(baseline, cells=model.cells, **others)
        return replace(self, model=model, baseline=baseline)

    def among(self, segmentations: Collection[Segmentation]) -> pl.Expr:
        """Selects the segments of these segmentations."""
        numbers = [number for number, columns in enumerate(self.plan.segmentations) if columns in segmentations]
        return pl.col("segmentation").is_in(numbers)

    def whole_class(self) -> pl.Expr:
        """The class under which a metric without per-class values is filed."""
        return pl.lit(POSITIVE if self.plan.binary else NO_CLASS, pl.Int32).alias("class")

    def occurring(self, *, unlabeled: bool) -> pl.DataFrame:
        """Each segment's classes, and whether any of its rows has that label."""
        confusion = self.model.with_unlabeled if unlabeled else self.model.labelled
        refuse_many_pairs(len(confusion.pairs))
        rows = confusion.matrices.support
        # In a sample, a class that is predicted only in unlabeled rows may be the label of any of them.
        labelled = (rows.tp + rows.fn > 0) | (self.plan.sampled & (rows.fp == 0))
        classes = confusion.pairs % confusion.classes
        pairs = pl.DataFrame({"id": confusion.pair_ids, "class": classes, "labelled": labelled})
        return pairs.filter(pl.col("class") < len(self.classes.names)).cast({"class": pl.Int32})

    def against_baseline(self, kind: str, metric: Metric, targets: Targets) -> Comparison:
        assert self.baseline
        if self.plan.paired:
            return against_paired(kind, metric, self.model, self.baseline, targets)
        return independent(kind, self.model.estimate(metric, targets), self.baseline.estimate(metric, targets))


def _refuse_sampled_scores(plan: Plan) -> None:
    for number, check in enumerate(plan.checks):
        if check.against == "baseline" and (check.at or METRICS[check.metric].needs_scores):
            raise InputError(
                f"{plan.place('checks', number)}: the baseline run has `sampled_by`, so its {check.measure} has no "
                "honest interval. Use a baseline whose rows all have labels, or drop the check."
            )


def no_probabilities(model: Estimator, holder: str) -> str | None:
    """What a loss needs, where the model's scores fall short of it."""
    if model.losses and (outside := model.losses.outside):
        return f"scores from 0 to 1, but {holder} has {plural(outside, 'score')} outside that range"
    if model.losses and model.losses.inflated:
        return f"scores that add up to 1 in each row, but those of {holder} add up to more"
    return None


def with_classes(segments: pl.DataFrame, classes: list[int]) -> pl.DataFrame:
    """Each of these segments with each of these classes."""
    refuse_many_pairs(segments.height * len(classes))
    return segments.join(pl.Series("class", classes, pl.Int32).to_frame(), how="cross")


def targets_of(frame: pl.DataFrame, ids: str = "id") -> Targets:
    return Targets(frame[ids].to_numpy(), frame["class"].to_numpy())


def defined(values: Floats) -> pl.Series:
    return pl.Series(np.asarray(values, float), nan_to_null=True)


def finite(column: str) -> pl.Expr:
    """As reports give a number: null where it is infinite."""
    return pl.when(pl.col(column).is_finite()).then(column)
