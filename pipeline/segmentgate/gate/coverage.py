"""Whom a check covers: its segments, and their classes."""

import polars as pl

from segmentgate.config.checks import Check
from segmentgate.metrics.classes import NO_CLASS
from segmentgate.metrics.measurements import Measurements, defined, targets_of, with_classes
from segmentgate.metrics.registry import METRICS
from segmentgate.metrics.segments import having
from segmentgate.plan.plan import Plan


def covered(check: Check, measured: Measurements) -> pl.DataFrame:
    """A row for each finding to come: the segment's columns and a class. Absent segments have `present` false."""
    plan = measured.plan
    if check.only:
        chosen = having(check.only, plan, measured.counts, exactly=True)
    else:
        in_a_run = pl.col("present")
        if check.against == "baseline" and plan.stored_baseline:
            in_a_run |= pl.col("baseline_present")
        chosen = measured.among(plan.covered_by(check)) & in_a_run
    required = measured.among([(column,) for column in _required_columns(check, plan)]) & pl.col("required")
    segments = measured.segments.filter(chosen | (required & ~pl.col("present")))
    if plan.binary or not METRICS[check.metric].per_class:
        return segments.with_columns(measured.whole_class())
    # A segment with no class to speak of still gets a finding.
    by_class = segments.join(_classes(check, measured, segments), "id", "left")
    return by_class.with_columns(pl.col("class").fill_null(NO_CLASS)).sort("id", "class")


def _required_columns(check: Check, plan: Plan) -> list[str]:
    """Those of `require` that the check covers. One blocking check also takes those that no blocking check does."""
    own = [column for column in plan.require if plan.covers(check, column)]
    blocking = plan.blocking_checks or plan.checks
    # A check that allows `missing` for its own segments must not excuse segments that are not its own.
    unforgiving = (other for other in blocking if "missing" not in plan.config.evidence_for(other).allow)
    if check is not next(unforgiving, blocking[0]):
        return own
    return own + [column for column in plan.require if not any(plan.covers(other, column) for other in blocking)]


def _classes(check: Check, measured: Measurements, segments: pl.DataFrame) -> pl.DataFrame:
    """The `id` and `class` of each pair that a per-class check judges."""
    metric = METRICS[check.metric]
    present = segments.filter("present").select("id")
    if check.classes:
        return with_classes(present, measured.classes.numbers(check.classes))
    if metric.uses_unlabeled:
        # A class that a segment is never given is the worst breach of a floor on selections.
        return with_classes(present, measured.classes.found_numbers)
    pairs = measured.occurring(unlabeled=metric.uses_unlabeled).join(segments, "id", "semi")
    value = defined(measured.model.estimate(metric, targets_of(pairs)).value)
    return pairs.filter(pl.col("labelled") | value.is_not_null()).drop("labelled")
