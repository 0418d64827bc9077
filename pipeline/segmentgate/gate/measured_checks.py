"""A check's findings before they are decided: values, intervals, bounds, and what stands in the way of judging."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import date
from functools import partial

import polars as pl

from segmentgate.config.checks import EXTREMES, Check, Evidence, Override
from segmentgate.gate.acceptance import accepted_in
from segmentgate.gate.columns import FINDING_DOUBTS, LACKS_ROWS, LEAST_SUPPORT, MEASURED, REASON, accepts, declared
from segmentgate.gate.coverage import covered
from segmentgate.gate.references import SmallReferences, small_references, with_extreme, with_named_reference
from segmentgate.gate.within import measured_within
from segmentgate.metrics.classes import NO_CLASS
from segmentgate.metrics.comparisons import Comparison, against_whole, independent
from segmentgate.metrics.confusion import Targets
from segmentgate.metrics.estimate import Estimate
from segmentgate.metrics.extremes import Candidates, against_extreme
from segmentgate.metrics.intervals import Level
from segmentgate.metrics.measurements import Measurements, defined
from segmentgate.metrics.registry import METRICS
from segmentgate.metrics.segments import having
from segmentgate.metrics.views.of_checks import AtThreshold, Thresholds


@dataclass(frozen=True)
class MeasuredCheck:
    check: Check
    evidence: Evidence
    findings: pl.DataFrame
    measure: Estimate | Comparison
    # The check's own view of the counts, and its measure in one that has other cells.
    view: Measurements
    remeasure: Callable[[Measurements], Estimate | Comparison]
    unused_overrides: list[Override]
    # For a check with `at`.
    thresholds: Thresholds | None
    # For a blocking check against the highest or lowest.
    small: SmallReferences | None
    # With `monitor`: how much stricter than in a single run a proof must be, and the pools, the shortest first.
    strictness: int | None = None
    pools: Sequence["PooledCheck"] = ()


@dataclass(frozen=True)
class PooledCheck:
    runs: int
    first_day: str
    measured: Measurements
    measured_check: MeasuredCheck
    # For each of this run's findings, its row among the pool's, or null.
    rows: pl.Series


def passing_level(evidence: Evidence) -> Level:
    """That of a finding's interval. Of many candidates on a bound, one would otherwise pass by luck."""
    level = Level.of(evidence.confidence)
    return level.shared(evidence.rivals) if evidence.rivals > 1 else level


def measure_check(number: int, measured: Measurements, as_of: date) -> MeasuredCheck:
    """`measured` is the check's own view of the counts."""
    config = measured.plan.config
    check = config.checks[number]
    bounds = _bounds(check, measured, as_of)
    candidates = covered(check, measured).with_columns(**bounds, compared=pl.lit(None, pl.Float64))
    targets, measure = _measured(candidates, check, measured)
    findings = _with_reasons(_with_figures(targets, measure, check, measured), check, measured).with_columns(
        number=number,
        class_number="class",
        blocking=(check.severity == "error") & (~pl.col("warns") | LACKS_ROWS),
        expected=_expected_support(targets, check, measured),
        with_invalid=None,
        over_all_rows=None,
        rests_on_blanks=False,
        **dict.fromkeys(FINDING_DOUBTS, False),
        **{accepts(kind): accepted_in(kind, measured) for kind in FINDING_DOUBTS},
    )
    small = None
    if check.against in EXTREMES and check.severity == "error" and not check.within:
        blocking = candidates.filter(~pl.col("warns"))
        small = small_references(blocking, check, measured, accepted_in("proven_breach", measured) | bounds["warns"])
    # The highest or lowest changes from run to run, so an override for today's is not unused.
    reachable = candidates if check.against in EXTREMES else targets
    return MeasuredCheck(
        check=check,
        evidence=config.evidence_for(check),
        findings=findings.select(declared(MEASURED)),
        measure=measure,
        view=measured,
        remeasure=lambda view: _measured(covered(check, measured), check, view)[1],
        unused_overrides=[item for item in check.overrides if not _reaches(item, reachable, measured)],
        thresholds=measured.thresholds if isinstance(measured, AtThreshold) else None,
        small=small,
        strictness=_strictness(findings, config.monitor.strictness) if config.monitor else None,
    )


def _measured(
    targets: pl.DataFrame, check: Check, measured: Measurements
) -> tuple[pl.DataFrame, Estimate | Comparison]:
    """The targets, each with its `reference`, and what the check bounds in them."""
    metric, model = METRICS[check.metric], measured.model
    own = partial(_targets, check=check, ids="id")
    references = partial(_targets, check=check, ids="reference")
    if check.against in (None, "baseline"):
        targets = targets.with_columns(reference=pl.lit(None, pl.Int64))
        if check.against is None:
            return targets, model.estimate(metric, own(targets))
        return targets, measured.against_baseline(check.kind, metric, own(targets))
    if check.within:
        return measured_within(targets, check, measured)
    if check.against == "overall":
        targets = targets.with_columns(reference="whole")
        return targets, against_whole(check.kind, metric, model, own(targets), references(targets))
    if check.against in EXTREMES:
        targets, candidates = with_extreme(targets, check, measured)
        chosen, picked = Candidates(own(targets), targets["group"].to_numpy()), references(targets)
        highest = check.against == "highest"
        return targets, against_extreme(check.kind, metric, model, chosen, picked, candidates, highest=highest)
    targets = with_named_reference(targets, check, measured)
    sides = model.estimate(metric, own(targets)), model.estimate(metric, references(targets))
    return targets, independent(check.kind, *sides)


def _targets(frame: pl.DataFrame, check: Check, ids: str) -> Targets:
    """Arrays have no nulls. A segment stands in for its missing reference, and the first class for no class."""
    classes = frame["class"].clip(0) if METRICS[check.metric].per_class else frame["class"]
    return Targets(frame[ids].fill_null(frame["id"]).to_numpy(), classes.to_numpy())


def _has_class(check: Check) -> pl.Expr:
    return (pl.col("class") != NO_CLASS) | (not METRICS[check.metric].per_class)


def _with_figures(
    targets: pl.DataFrame, measure: Estimate | Comparison, check: Check, measured: Measurements
) -> pl.DataFrame:
    """The value and its interval, and the counts behind them."""
    config = measured.plan.config
    own, other = (measure.segment, measure.reference) if isinstance(measure, Comparison) else (measure, None)
    low, high = measure.interval(passing_level(config.evidence_for(check)))
    values = {"value": measure.value, "low": low, "high": high, "own_value": own.value}
    rows, share = own.tally.support, METRICS[check.metric].share(config.task)
    part = share.numerator(rows) if share else rows.tp
    counts = {"support": own.support, "tp": rows.tp, "fp": rows.fp, "fn": rows.fn, "part": part}
    # What stood in for no class must not show.
    shown = pl.when(_has_class(check))
    return targets.with_columns(
        **{name: shown.then(defined(array)) for name, array in values.items()},
        **{name: shown.then(pl.Series(array)).otherwise(0).cast(pl.Int64) for name, array in counts.items()},
        reference_value=shown.then(defined(other.value)) if other else pl.lit(None, pl.Float64),
        reference_support=pl.Series(other.support).cast(pl.Int64) if other else pl.lit(None, pl.Int64),
    )


def _with_reasons(findings: pl.DataFrame, check: Check, measured: Measurements) -> pl.DataFrame:
    """The first reason, if any, for which a finding cannot be judged."""
    missing = _missing(check, measured)
    least_share = pl.min_horizontal("row_share", pl.lit(measured.segments["row_share"]).gather("reference"))
    reasons = {
        "missing": missing,
        "invalid_rows": _too_many_invalid(check, measured),
        "undefined": pl.col("value").is_null(),
        "low_support": ~measured.plan.config.evidence_for(check).is_enough(LEAST_SUPPORT, least_share),
    }
    return findings.with_columns(
        pl.when(~missing).then(pl.col("value", "low", "high", "reference_value", "compared")),
        reason=pl.coalesce(pl.when(applies).then(pl.lit(reason, REASON)) for reason, applies in reasons.items()),
    )


def _missing(check: Check, measured: Measurements) -> pl.Expr:
    missing = ~pl.col("present")
    if check.classes:
        missing |= pl.col("class").is_in(measured.classes.found_numbers).not_() & (pl.col("class") != NO_CLASS)
    if check.uses_baseline and measured.plan.stored_baseline:
        missing |= ~pl.col("baseline_present")
    if check.against not in (None, "baseline"):
        missing |= pl.col("reference").is_null() & _has_class(check)
    return missing


def _too_many_invalid(check: Check, measured: Measurements) -> pl.Expr:
    too_many = pl.col("too_many_invalid")
    if check.uses_baseline and measured.plan.stored_baseline:
        too_many |= pl.col("baseline_too_many_invalid")
    unsound = measured.segments.filter(too_many)["id"].implode()
    return too_many | pl.col("reference").is_in(unsound).fill_null(False)


def _expected_support(targets: pl.DataFrame, check: Check, measured: Measurements) -> pl.Expr:
    """The support that each segment would have at the whole table's rate."""
    if "undefined" not in measured.plan.config.evidence_for(check).allow:
        return pl.lit(None, pl.Float64)
    rows = pl.sum_horizontal("rows", "unlabeled")
    whole_rows = measured.segments.select(rows).to_series().gather(targets["whole"]).to_numpy()
    whole_support = measured.model.estimate(METRICS[check.metric], _targets(targets, check, "whole")).support
    return rows * pl.Series(whole_support / whole_rows).fill_nan(0)


def _strictness(findings: pl.DataFrame, of_monitor: int) -> int:
    """A level is that of one tail. Where there is one bound only, it may have the other tail's chance too."""
    two_sided = findings["min"].count() and findings["max"].count()
    return of_monitor if two_sided else math.ceil(of_monitor / 2)


def _matches(override: Override, measured: Measurements) -> pl.Expr:
    return having(override.where, measured.plan, measured.counts, exactly=False)


def expired(override: Override, as_of: date) -> bool:
    return override.until is not None and override.until < as_of


def _reaches(override: Override, targets: pl.DataFrame, measured: Measurements) -> bool:
    return bool(targets.select(_matches(override, measured).any()).item())


def _bounds(check: Check, measured: Measurements, as_of: date) -> dict[str, pl.Expr]:
    """By the first override in force that matches a segment: its bounds, and whether it only `warns`."""
    in_force = {index: item for index, item in enumerate(check.overrides) if not expired(item, as_of)}
    matches = (pl.when(_matches(item, measured)).then(index) for index, item in in_force.items())
    first = pl.coalesce(*matches, -1).cast(pl.Int32)
    pairs = {-1: check.bounds()} | {index: check.bounds(item) for index, item in in_force.items()}
    lower, upper = (
        first.replace_strict(list(pairs), ends, return_dtype=pl.Float64) for ends in zip(*pairs.values(), strict=True)
    )
    number = pl.when(first >= 0).then(first)
    return {"min": lower, "max": upper, "override_number": number, "warns": first.is_in(check.softening)}
