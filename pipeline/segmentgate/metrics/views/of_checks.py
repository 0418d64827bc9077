"""The counts as each check sees them: by weight or by rows, and as predicted or at an operating point."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple

import numpy as np
import polars as pl

from segmentgate.config.checks import Check, OperatingPoint
from segmentgate.counting.counts import Counts
from segmentgate.errors import InputError
from segmentgate.metrics.classes import NO_CLASS, POSITIVE
from segmentgate.metrics.comparisons import Comparison, independent
from segmentgate.metrics.confusion import Targets
from segmentgate.metrics.estimator import Estimator
from segmentgate.metrics.measurements import Measurements
from segmentgate.metrics.operating import InexactError
from segmentgate.metrics.registry import METRICS, Metric
from segmentgate.metrics.segments import valid_cells, with_ids
from segmentgate.metrics.views.thresholds import WATCHED, Scored, placed
from segmentgate.phrases import quoted, segmentation_name
from segmentgate.plan.columns import BY_BUCKET, OPERATING, RANK_OF, RANKS, SCORE_OF, SCORES
from segmentgate.plan.plan import Plan


class Thresholds(NamedTuple):
    """Each is None where no score meets the condition."""

    model: float | None
    baseline: float | None


@dataclass(frozen=True)
class AtThreshold(Measurements):
    """Each model's cells are those at its own threshold."""

    thresholds: Thresholds

    def against_baseline(self, kind: str, metric: Metric, targets: Targets) -> Comparison:
        """Scores are not counted in pairs, so the two models are taken as independent."""
        assert self.baseline
        sides = self.model.estimate(metric, targets), self.baseline.estimate(metric, targets)
        return independent(kind, *sides, one_threshold=False)


class _Side(NamedTuple):
    """The model or its baseline, with the counts that it is from and the checks that ask for it."""

    model: Estimator
    counts: Counts
    checks: Sequence[Check]
    of_baseline: bool

    def whose(self, plan: Plan) -> str:
        return "the baseline run's counts" if self.of_baseline and plan.stored_baseline else "the counts"


def views(measured: Measurements, earlier: Counts | None = None) -> list[Measurements]:
    """One for each check, with the same segments and classes. `earlier` holds the counts of a baseline run."""
    plan = measured.plan

    @cache
    def weighed(weighted: bool) -> tuple[Measurements, Counts | None]:
        if weighted or not plan.weighted:
            return measured, earlier
        by_rows = earlier and earlier.by_rows()
        return Measurements.of(measured.counts.by_rows(), replace(plan, weighted=False), by_rows), by_rows

    @cache
    def view(point: OperatingPoint | None, weighted: bool) -> Measurements:
        checks = [check for check in plan.checks if (check.at, check.weighted) == (point, weighted)]
        own, of_baseline = weighed(weighted)
        if point:
            return _at(point, checks, own, of_baseline or own.counts)
        for check in checks:
            if not weighted and SCORES in check.needs(plan.task):
                _scores(_Side(own.model, own.counts, [check], of_baseline=False), own)  # For its refusal alone.
                if own.baseline and check.against == "baseline":
                    _scores(_Side(own.baseline, own.counts, [check], of_baseline=True), own)
        return own

    return [view(check.at, check.weighted) for check in plan.checks]


def _at(point: OperatingPoint, checks: Sequence[Check], measured: Measurements, of_baseline: Counts) -> Measurements:
    new = _Side(measured.model, measured.counts, checks, of_baseline=False)
    old = None
    if measured.baseline and (comparing := [check for check in checks if check.against == "baseline"]):
        old = _Side(measured.baseline, of_baseline, comparing, of_baseline=True)
    if k := point.top_k:
        return replace(measured, model=_in_top(k, new, measured), baseline=old and _in_top(k, old, measured))
    model, threshold = _cut(point, new, measured)
    baseline, baseline_threshold = _cut(point, old, measured) if old else (None, None)
    parts = vars(replace(measured, model=model, baseline=baseline))
    return AtThreshold(**parts, thresholds=Thresholds(threshold, baseline_threshold))


def _in_top(k: int, side: _Side, measured: Measurements) -> Estimator:
    """The model that is right wherever a row's class is among its k highest scores."""
    plan, model, counts = measured.plan, side.model, side.counts
    names = [RANKS, BY_BUCKET[RANKS]] if model.design.tables else [RANKS]
    for check in side.checks:
        for columns in plan.covered_by(check):
            if columns in counts.cells and any(columns not in counts.tables.get(name, {}) for name in names):
                raise InputError(
                    f"{plan.place('checks', plan.checks.index(check), 'at')}: {side.whose(plan)} hold no ranks "
                    f"by {quoted([segmentation_name(columns)])}. "
                    "Count the rows again, with `columns.scores` and this check."
                )

    def cells(name: str) -> pl.DataFrame:
        table = valid_cells(counts.tables[name], measured.segments, measured.classes, plan)
        return table.with_columns(
            pl.when(pl.col(RANK_OF[role]) < k).then("label").otherwise(NO_CLASS).alias(answer)
            for answer, role in SCORE_OF.items()
            if RANK_OF[role] in table
        )

    design = model.design.mapped(lambda tables: replace(tables, cells=cells(BY_BUCKET[RANKS])))
    return replace(model, cells=cells(RANKS), design=design)


def _cut(point: OperatingPoint, side: _Side, measured: Measurements) -> tuple[Estimator, float | None]:
    """The model at the operating point, and its threshold in the user's terms."""
    model = side.model
    types = {dtype for role, dtype in side.counts.score_types if role == SCORE_OF[model.answer]}
    negated = bool(model.ranking and model.ranking.negated)
    scored = Scored(_scores(side, measured), types, negated, model.segments, model.design.tables)
    try:
        found = placed(point, scored, _stored_cells(point, side, measured))
    except InexactError as error:
        raise _refusal(side, measured.plan, str(error)) from None
    design = model.design.mapped(lambda tables: tables.at(found.least))
    model = replace(model, cells=found.cells, answer="prediction", design=design)
    clustering = None
    if design.tables and point.threshold is None:
        whole = Targets(np.zeros(1, int), np.full(1, POSITIVE))
        clustering = model.estimate(METRICS[WATCHED[point.condition[0]]], whole).clustering
    return replace(model, other_cells=found.variants(clustering)), found.threshold


def _stored_cells(point: OperatingPoint, side: _Side, measured: Measurements) -> pl.DataFrame | None:
    """Those that a stored run had at this very point."""
    if not (tables := side.counts.tables.get(OPERATING)):
        return None
    condition, level = point.condition
    stored = with_ids(tables, measured.segments, measured.plan)
    return stored.filter(
        "weighted", condition=condition, level=level, model=int(side.model.answer == "baseline")
    ).collect()


def _scores(side: _Side, measured: Measurements) -> pl.DataFrame:
    """The scores of the whole table and of the segments that the checks cover. They must account for every row."""
    model, checks = side.model, side.checks
    assert model.ranking
    covered = measured.plan.covered_by(*checks)
    ids = measured.segments.filter(measured.among([(), *covered]))["id"]
    chosen = pl.col("id").is_in(ids.implode()) & (pl.col("support") > 0)
    scores, cells = model.ranking.scores.filter(chosen), model.cells.filter(chosen)
    wanted = (METRICS[check.metric].uses_unlabeled or (check.at and check.at.top is not None) for check in checks)
    if not (model.weighs_unlabeled and any(wanted)):
        scores, cells = scores.drop_nulls("positive"), cells.filter(pl.col("label") != NO_CLASS)
    scored, counted = (table.group_by("id").agg(pl.sum("support")).sort("id") for table in (scores, cells))
    by_bucket = model.design.tables
    in_buckets = not by_bucket or scored["id"].is_in(by_bucket.scores["id"].unique().implode()).all()
    if not (scored.equals(counted) and in_buckets):
        raise _refusal(side, measured.plan, "lack the scores of some rows that it needs")
    return scores


def _refusal(side: _Side, plan: Plan, cause: str) -> InputError:
    check = side.checks[0]
    key = "at" if check.at else "weighted"
    return InputError(
        f"{plan.place('checks', plan.checks.index(check), key)}: `{key}` cannot be judged exactly in "
        f"{quoted([check.title])}: {side.whose(plan)} {cause}. Count the rows again, in one run that has this check."
    )
