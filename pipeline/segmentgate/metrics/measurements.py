"""Counts made ready for any question: the segments, the classes, the model and its baseline."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import polars as pl

from segmentgate.config.fields import Segmentation
from segmentgate.config.model import Config
from segmentgate.counting.columns import (
    BY_BUCKET,
    CLASS_SCORES,
    CLUSTER_MEMBERS,
    CLUSTERS,
    LOSSES,
    MEMBERS,
    SCORE_KEYS,
    SCORE_OF,
    SCORES,
    SUM_TYPES,
)
from segmentgate.counting.counts import Counts
from segmentgate.errors import InputError
from segmentgate.metrics.areas import Ranking
from segmentgate.metrics.buckets import ByBucket
from segmentgate.metrics.class_areas import ClassAreas
from segmentgate.metrics.classes import NO_CLASS, POSITIVE, Classes, find_classes
from segmentgate.metrics.comparisons import Comparison, against_paired, independent
from segmentgate.metrics.confusion import Floats, Subjects
from segmentgate.metrics.estimator import Estimator
from segmentgate.metrics.intervals import Level
from segmentgate.metrics.losses import Losses, surest
from segmentgate.metrics.methods import Cost
from segmentgate.metrics.registry import METRICS, Metric
from segmentgate.metrics.segments import list_segments, valid_cells, with_ids
from segmentgate.metrics.sets import MARKS, SetEstimator
from segmentgate.phrases import plural, quoted

MAX_PAIRS = 3_000_000
_NUMBERS = {"id": pl.Int64(), "bucket": pl.UInt8()}
_NO_SCORES = pl.DataFrame(schema=_NUMBERS | SCORE_KEYS | SUM_TYPES)
_NO_CLASS_SCORES = pl.DataFrame(schema=_NUMBERS | SCORE_KEYS | SUM_TYPES | {"class": pl.String()})
_NO_LOSSES = pl.DataFrame(schema=_NUMBERS | {"positive": pl.Boolean()} | SUM_TYPES)


@dataclass(frozen=True)
class Measurements:
    config: Config
    counts: Counts
    classes: Classes
    segments: pl.DataFrame
    model: Estimator
    baseline: Estimator | None

    @classmethod
    def of(cls, counts: Counts, config: Config, earlier: Counts | None = None) -> "Measurements":
        """`earlier` holds the counts of a baseline run."""
        classes = find_classes(counts, config, earlier)
        segments = list_segments(config, counts, earlier)
        costs = Cost(config.costs.fn, config.costs.fp) if config.costs else None

        of_rows = MARKS if config.multilabel else classes

        def estimator(source: Counts) -> Callable[..., Estimator]:
            if not config.multilabel:
                return Estimator
            members, by_bucket = (
                valid_cells(source.tables[name], segments, classes, config) if name in source.tables else None
                for name in (MEMBERS, CLUSTER_MEMBERS)
            )
            assert members is not None
            return partial(SetEstimator, members=members.filter("weighted"), bucket_members=by_bucket)

        def stacked(source: Counts, name: str, empty: pl.DataFrame, **only: bool) -> pl.DataFrame:
            tables = source.tables.get(name)
            return with_ids(tables, segments, config).filter(**only).collect() if tables else empty

        def models(source: Counts, *answers: str) -> Iterator[Estimator]:
            cells, wholes = valid_cells(source.cells, segments, of_rows, config), np.zeros(segments.height, np.int64)
            clusters = (
                valid_cells(source.tables[CLUSTERS], segments, of_rows, config) if config.columns.cluster else None
            )
            sums = stacked(source, LOSSES, _NO_LOSSES, weighted=True)
            make = estimator(source)
            for answer in answers:
                of_baseline, by_bucket = answer == "baseline", None
                negated = source.negated if source is earlier else SCORE_OF[answer] in config.negated
                ranking = Ranking(
                    stacked(source, SCORES, _NO_SCORES, of_baseline=of_baseline), segments.height, negated
                )
                listed, class_areas = ranking.chances, None
                if config.task == "multiclass":
                    listed, by_cluster = (
                        stacked(source, name, _NO_CLASS_SCORES, of_baseline=of_baseline)
                        for name in (CLASS_SCORES, BY_BUCKET[CLASS_SCORES])
                    )
                    class_areas = ClassAreas.of(listed, by_cluster, classes)
                losses = Losses(sums, segments.height, of_baseline, surest(listed))
                if clusters is not None:
                    scores = stacked(source, BY_BUCKET[SCORES], _NO_SCORES, of_baseline=of_baseline)
                    own_sums = stacked(source, BY_BUCKET[LOSSES], _NO_LOSSES, weighted=True)
                    by_bucket = ByBucket(clusters, scores, own_sums, segments.height)
                yield make(cells, answer, classes, wholes, ranking, losses, costs, by_bucket, class_areas=class_areas)

        model, *others = models(counts, "prediction", *(["baseline"] if config.paired else []))
        others += models(earlier, "prediction") if earlier else ()
        measured = cls(config, counts, classes, segments, model, others[-1] if others else None)
        measured._refuse_other_scores()
        return measured

    def _refuse_other_scores(self) -> None:
        """A check on a loss needs probabilities, and the baseline's too where it compares with them."""
        config = self.config
        own = "`columns.scores`" if config.columns.scores else f"column {quoted([config.columns.score or ''])}"
        earlier = f"the baseline run {config.baseline_run}" if config.baseline_run else "the baseline"
        if column := config.roles.get("baseline_score"):
            earlier = f"the baseline's column {quoted([column])}"
        for number, check in enumerate(config.checks):
            if METRICS[check.metric].statistic(config.task) != LOSSES:
                continue
            for model, holder in ((self.model, own), (self.baseline if check.against == "baseline" else None, earlier)):
                if model and model.losses and (outside := model.losses.outside):
                    raise InputError(
                        f"{config.place('checks', number)}: {check.metric} needs scores from 0 to 1, but {holder} has "
                        f"{plural(outside, 'score')} outside that range. Give probabilities, or drop the check."
                    )
                if model and model.losses and model.losses.inflated:
                    raise InputError(
                        f"{config.place('checks', number)}: {check.metric} needs scores that add up to 1 in each row, "
                        f"but those of {holder} add up to more. Give probabilities, or drop the check."
                    )

    def _counted_for(self, metric: Metric) -> list[int]:
        """The segmentations that have the metric's statistic."""
        statistic = metric.statistic(self.config.task)
        if statistic == LOSSES and self.model.losses and (self.model.losses.outside or self.model.losses.inflated):
            return []
        return self.numbers(list(self.counts.tables.get(statistic, ())))

    def numbers(self, segmentations: list[Segmentation]) -> list[int]:
        return [number for number, columns in enumerate(self.config.segmentations) if columns in segmentations]

    def whole_class(self) -> pl.Expr:
        """The class under which a metric without per-class values is filed."""
        return pl.lit(POSITIVE if self.config.binary else NO_CLASS, pl.Int32).alias("class")

    def occurring(self, *, unlabeled: bool) -> pl.DataFrame:
        """Each segment's classes, and whether any of its rows has that label."""
        confusion = self.model.with_unlabeled if unlabeled else self.model.labelled
        refuse_many_pairs(len(confusion.pairs))
        rows = confusion.matrices.support
        pairs = pl.DataFrame(
            {"id": confusion.pair_ids, "class": confusion.pairs % confusion.classes, "labelled": rows.tp + rows.fn > 0}
        )
        return pairs.filter(pl.col("class") < len(self.classes.names)).cast({"class": pl.Int32})

    def with_every_class(self, segments: pl.DataFrame) -> pl.DataFrame:
        """Each of these segments with each class of the table, whether it is ever given that class or not."""
        classes = pl.Series("class", self.classes.numbers(self.classes.found), pl.Int32)
        refuse_many_pairs(segments.height * len(classes))
        return segments.select("id").join(classes.to_frame(), how="cross")

    def against_baseline(self, kind: str, metric: Metric, subjects: Subjects) -> Comparison:
        assert self.baseline
        if self.config.paired:
            return against_paired(kind, metric, self.model, self.baseline, subjects)
        return independent(kind, self.model.estimate(metric, subjects), self.baseline.estimate(metric, subjects))

    def table(self) -> pl.DataFrame:
        """Every metric of every segment that is present, by segment, class and the registry's order."""
        present = self.segments.filter("present")
        wholes = present.select("id", self.whole_class())
        by_class = wholes if self.config.binary else self.occurring(unlabeled=True)
        if not (self.config.binary or self.config.labelled):
            by_class = self.with_every_class(present)
        level = Level.of(self.config.evidence.confidence)
        frames = []
        for metric in METRICS.values():
            who = by_class if metric.per_class else wholes
            if metric.needs_scores:
                counted = present.filter(pl.col("segmentation").is_in(self._counted_for(metric)))
                who = who.join(counted, "id", "semi", maintain_order="left")
            if self.model.method(metric) and who.height and (self.config.labelled or metric.uses_unlabeled):
                estimate = self.model.estimate(metric, subjects_of(who))
                low, high = estimate.interval(level)
                earlier = self.baseline.estimate(metric, subjects_of(who)).value if self.baseline else None
                frames.append(
                    who.select(
                        "id",
                        "class",
                        metric=pl.lit(metric.name, pl.Enum(list(METRICS))),
                        value=defined(estimate.value),
                        support=pl.Series(estimate.support).cast(pl.Int64),
                        low=defined(low),
                        high=defined(high),
                        baseline=pl.lit(None, pl.Float64) if earlier is None else defined(earlier),
                    )
                )
        return pl.concat(frames).sort(
            pl.col("id") * (len(self.classes.names) + 1) + pl.col("class"), maintain_order=True
        )


def subjects_of(frame: pl.DataFrame, ids: str = "id") -> Subjects:
    return Subjects(frame[ids].to_numpy(), frame["class"].to_numpy())


def defined(values: Floats) -> pl.Series:
    return pl.Series(np.asarray(values, float), nan_to_null=True)


def finite(column: str) -> pl.Expr:
    """As reports give a number: null where it is infinite."""
    return pl.when(pl.col(column).is_finite()).then(column)


def refuse_many_pairs(pairs: int) -> None:
    if pairs > MAX_PAIRS:
        raise InputError(
            f"the segments and their classes make {pairs:,} pairs, past the limit of {MAX_PAIRS:,}. "
            "Use fewer or coarser segmentations."
        )
