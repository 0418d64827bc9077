"""What the checks would see if invalid rows counted, with each that the model did not answer as a miss."""

from collections.abc import Sequence
from functools import partial

import polars as pl

from segmentgate.config.checks import Check
from segmentgate.metrics.classes import NO_CLASS, POSITIVE
from segmentgate.metrics.designs.stratified import in_strata
from segmentgate.metrics.measurements import Measurements
from segmentgate.metrics.registry import METRICS
from segmentgate.metrics.segments import valid_cells
from segmentgate.metrics.sets import MARKS, SetEstimator
from segmentgate.plan.columns import CONFUSION, MEMBERS, STRATA

_UNANSWERED, _LABEL = pl.col("prediction") == NO_CLASS, pl.col("label")
# Among thresholds, a rank that meets them all.
_TOP_RANK = 2**31 - 1


def with_invalid_rows(by_check: Sequence[Measurements], checks: Sequence[Check]) -> list[Measurements]:
    """One for each check. It is the check's own view where nothing would change."""
    made: dict[tuple[int, str], Measurements] = {}
    fuller = []
    for view, check in zip(by_check, checks, strict=True):
        metric = METRICS[check.metric]
        if check.severity != "error" or not metric.uses_prediction or not view.segments["invalid"][0]:
            fuller.append(view)
            continue
        key = id(view), _others(check, view.plan.task)
        made[key] = made.get(key) or _with_invalid(view, key[1], own_answers=not check.at)
        fuller.append(made[key])
    return fuller


def _others(check: Check, task: str) -> str:
    """What becomes of the unanswered rows that are not positive. No answer flags nobody, and is not right either."""
    metric = METRICS[check.metric]
    if metric.uses_unlabeled:
        return "flipped" if metric.of_pair else "unflagged"
    return "left out" if task == "binary" and (metric.per_class or metric.needs_costs) else "wrong"


def _with_invalid(view: Measurements, others: str, *, own_answers: bool) -> Measurements:
    """At an operating point the answer in the table is not the one that is judged."""
    model = view.model
    added = _invalid_cells(view, STRATA if view.plan.sampled else CONFUSION, own_answers)
    if view.plan.sampled:  # They are strata of their own.
        added = in_strata(added)
    if view.plan.binary:
        added = _answered(added, others, negated="score" in view.plan.negated)
    tables = {}
    if isinstance(model, SetEstimator):
        tables["members"] = _stacked(model.members, _invalid_cells(view, MEMBERS, own_answers).filter("weighted"))
    return view.with_cells(partial(_stacked, invalid=added), **tables)


def _invalid_cells(view: Measurements, statistic: str, own_answers: bool) -> pl.DataFrame:
    fault, none = pl.col("fault"), pl.lit(None, pl.String)
    chosen = fault.is_not_null() if own_answers else fault.is_in(["prediction", "score"])
    tables = {
        columns: table.filter(chosen).with_columns(fault=none, prediction="prediction" if own_answers else none)
        for columns, table in view.counts.tables[statistic].items()
    }
    classes = MARKS if view.plan.multilabel and statistic == CONFUSION else view.classes
    return valid_cells(tables, view.segments, classes, view.plan)


def _answered(cells: pl.DataFrame, others: str, *, negated: bool) -> pl.DataFrame:
    """A binary matrix has no column for no answer."""
    if others == "left out":
        may_be_positive = (_LABEL == NO_CLASS) & ("stratum" in cells)
        cells = cells.filter(~_UNANSWERED | (_LABEL == POSITIVE) | may_be_positive)
    flagged = pl.col("baseline") == 0 if others == "flipped" else (_LABEL == 0) & (others == "wrong")
    answers = {"prediction": flagged.cast(pl.Int32)}
    if "rank" in cells:
        answers["rank"] = (flagged != negated).cast(pl.Int64) * _TOP_RANK
    return cells.with_columns(
        pl.when(_UNANSWERED).then(made).otherwise(name).alias(name) for name, made in answers.items()
    )


def _stacked(valid: pl.DataFrame, invalid: pl.DataFrame) -> pl.DataFrame:
    both = pl.concat([valid, invalid], how="diagonal_relaxed").select(valid.columns)
    return both.sort("id", "label", "baseline", maintain_order=True)
