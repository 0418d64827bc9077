"""The counts as each check sees them: by weight or by rows, and as predicted or at an operating point."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple

import polars as pl

from segmentgate.config.checks import Check, OperatingPoint
from segmentgate.counting.columns import SCORE_OF, SCORES
from segmentgate.counting.counts import Counts
from segmentgate.errors import InputError
from segmentgate.gate.top_k import at_top
from segmentgate.metrics.classes import NO_CLASS
from segmentgate.metrics.comparisons import Comparison, independent
from segmentgate.metrics.confusion import Subjects
from segmentgate.metrics.estimator import Estimator
from segmentgate.metrics.measurements import Measurements
from segmentgate.metrics.operating import InexactError, cells_at, choose_threshold, unturned
from segmentgate.metrics.registry import METRICS, Metric
from segmentgate.phrases import quoted


class Thresholds(NamedTuple):
    """Each is None where no score meets the condition."""

    model: float | None
    baseline: float | None


@dataclass(frozen=True)
class AtThreshold(Measurements):
    """Each model's cells are those at its own threshold."""

    thresholds: Thresholds

    def against_baseline(self, kind: str, metric: Metric, subjects: Subjects) -> Comparison:
        """Scores are not counted in pairs, so the two models are taken as independent."""
        assert self.baseline
        return independent(kind, self.model.estimate(metric, subjects), self.baseline.estimate(metric, subjects))


def views(measured: Measurements, earlier: Counts | None = None) -> list[Measurements]:
    """One for each check, with the same segments and classes. `earlier` holds the counts of a baseline run."""
    config = measured.config

    @cache
    def weighed(weighted: bool) -> Measurements:
        if weighted or not config.columns.weight:
            return measured
        unweighted = config.model_copy(update={"columns": config.columns.model_copy(update={"weight": None})})
        return Measurements.of(measured.counts.by_rows(), unweighted, earlier and earlier.by_rows())

    @cache
    def view(point: OperatingPoint | None, weighted: bool) -> Measurements:
        checks = [check for check in config.checks if (check.at, check.weighted) == (point, weighted)]
        if point and point.top_k:
            return at_top(
                point.top_k, checks, weighed(weighted), earlier and (earlier if weighted else earlier.by_rows())
            )
        if point:
            return _at(point, checks, weighed(weighted), earlier)
        for check in checks:
            if not weighted and METRICS[check.metric].statistic(config.task) == SCORES:
                for of_baseline in {False, check.against == "baseline"}:  # For its refusal alone.
                    _scores([check], weighed(weighted), of_baseline=of_baseline)
        return weighed(weighted)

    return [view(check.at, check.weighted) for check in config.checks]


def _at(point: OperatingPoint, checks: Sequence[Check], measured: Measurements, earlier: Counts | None) -> AtThreshold:
    def cut(model: Estimator, asking: Sequence[Check], *, of_baseline: bool) -> tuple[Estimator, float | None]:
        scores = _scores(asking, measured, of_baseline=of_baseline)
        counts = earlier if of_baseline and earlier else measured.counts
        types = {dtype for role, dtype in counts.score_types if role == SCORE_OF[model.answer]}
        negated = bool(model.ranking and model.ranking.negated)
        try:
            least = choose_threshold(scores, point, types, negated)
        except InexactError as error:
            raise _refusal(asking[0], measured, str(error), of_baseline=of_baseline) from None
        chosen = unturned(scores, least) if negated and least is not None else least
        threshold = chosen if point.threshold is None else point.threshold
        by_bucket = model.by_bucket and model.by_bucket.at(least)
        return replace(model, cells=cells_at(scores, least), answer="prediction", by_bucket=by_bucket), threshold

    model, threshold = cut(measured.model, checks, of_baseline=False)
    baseline = baseline_threshold = None
    if measured.baseline and (comparing := [check for check in checks if check.against == "baseline"]):
        baseline, baseline_threshold = cut(measured.baseline, comparing, of_baseline=True)
    parts = vars(replace(measured, model=model, baseline=baseline))
    return AtThreshold(**parts, thresholds=Thresholds(threshold, baseline_threshold))


def _scores(checks: Sequence[Check], measured: Measurements, *, of_baseline: bool) -> pl.DataFrame:
    """The scores of the whole table and of the segments that the checks cover. They must account for every row."""
    model = measured.baseline if of_baseline else measured.model
    assert model
    assert model.ranking
    covered = [columns for check in checks for columns in measured.config.covered_by(check)]
    ids = measured.segments.filter(pl.col("segmentation").is_in(measured.numbers([(), *covered])))["id"]
    chosen = pl.col("id").is_in(ids.implode()) & (pl.col("support") > 0)
    scores, cells = model.ranking.scores.filter(chosen), model.cells.filter(chosen)
    if not any(METRICS[check.metric].uses_unlabeled or (check.at and check.at.top is not None) for check in checks):
        scores, cells = scores.drop_nulls("positive"), cells.filter(pl.col("label") != NO_CLASS)
    scored, counted = (table.group_by("id").agg(pl.sum("support")).sort("id") for table in (scores, cells))
    in_buckets = not model.by_bucket or scored["id"].is_in(model.by_bucket.scores["id"].unique().implode()).all()
    if not (scored.equals(counted) and in_buckets):
        cause = "lack the scores of some rows that it needs"
        raise _refusal(checks[0], measured, cause, of_baseline=of_baseline)
    return scores


def _refusal(check: Check, measured: Measurements, cause: str, *, of_baseline: bool) -> InputError:
    config, key = measured.config, "at" if check.at else "weighted"
    place = config.place("checks", config.checks.index(check), key)
    whose = "the baseline run's counts" if of_baseline and config.stored_baseline else "the counts"
    return InputError(
        f"{place}: `{key}` cannot be judged exactly in {quoted([check.title])}: {whose} {cause}. "
        "Count the rows again, in one run that has this check."
    )
