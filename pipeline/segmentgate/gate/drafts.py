"""A check's findings before they are decided: values, intervals, bounds, and what stands in the way of judging."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date

import numpy as np
import polars as pl

from segmentgate.config.checks import EXTREMES, Check, Evidence, Override
from segmentgate.gate.columns import DRAFT, REASON, declared
from segmentgate.gate.coverage import covered, with_extreme, with_named_reference
from segmentgate.gate.small_references import SmallReferences, small_references
from segmentgate.gate.views import AtThreshold, Thresholds
from segmentgate.metrics.classes import NO_CLASS
from segmentgate.metrics.comparisons import Candidates, Comparison, against_extreme, against_whole, independent
from segmentgate.metrics.confusion import Subjects
from segmentgate.metrics.estimator import Estimate
from segmentgate.metrics.intervals import Level
from segmentgate.metrics.measurements import Measurements, defined, subjects_of
from segmentgate.metrics.registry import METRICS
from segmentgate.metrics.segments import having


@dataclass(frozen=True)
class Draft:
    check: Check
    evidence: Evidence
    findings: pl.DataFrame
    measure: Estimate | Comparison
    unused_overrides: list[Override]
    # For a check with `at`.
    thresholds: Thresholds | None
    # For a blocking check against the highest or lowest.
    small: SmallReferences | None
    # With `monitor`: how much stricter than in a single run a proof must be, and the pools, the shortest first.
    strictness: int | None = None
    pools: Sequence["PoolDraft"] = ()


@dataclass(frozen=True)
class PoolDraft:
    runs: int
    first_day: str
    measured: Measurements
    draft: Draft
    # For each of this run's findings, its row among the pool's, or null.
    rows: pl.Series


def draft(number: int, measured: Measurements, as_of: date) -> Draft:
    """`measured` is the check's own view of the counts."""
    config = measured.config
    check = config.checks[number]
    evidence, metric = config.evidence_for(check), METRICS[check.metric]
    candidates = covered(check, measured)
    subjects, measure = _measured(candidates, check, measured)
    # The highest or lowest changes from run to run, so an override for today's is not unused.
    reachable = candidates if check.against in EXTREMES else subjects
    unused = [item for item in check.overrides if not reachable.select(_matches(item, measured).any()).item()]
    own, other = (measure.segment, measure.reference) if isinstance(measure, Comparison) else (measure, None)
    low, high = measure.interval(Level.of(evidence.confidence))
    share, rows = metric.share(config.task), own.tally.support
    counted = {"support": own.support, "tp": rows.tp, "fp": rows.fp, "fn": rows.fn}
    counted["part"] = share.numerator(rows) if share else rows.tp
    # A segment without classes was measured as if for the first one, which must not show.
    no_class = (pl.col("class") == NO_CLASS) & pl.lit(metric.per_class)
    values = {"value": measure.value, "low": low, "high": high, "own_value": own.value}
    values["reference_value"] = other.value if other else np.full(subjects.height, np.nan)
    bounds = _bounds(check, measured, as_of)
    warns = bounds["override_number"].is_in(check.softening).fill_null(False)
    breach_accepted = accepted("proven_breach", measured)
    findings = subjects.with_columns(
        **{name: pl.when(~no_class).then(defined(array)) for name, array in values.items()},
        **{
            name: pl.when(~no_class).then(pl.Series(array)).otherwise(0).cast(pl.Int64)
            for name, array in counted.items()
        },
        reference_support=pl.Series(other.support).cast(pl.Int64) if other else pl.lit(None, pl.Int64),
        **bounds,
        expected=_expected_support(subjects, check, measured),
        breach_accepted=breach_accepted,
        undefined_accepted=accepted("unexpected_undefined", measured),
    )
    missing = _missing(check, measured)
    unmeasured = ("value", "low", "high", "reference_value")
    reasons = {
        "missing": missing,
        "invalid_rows": _too_many_invalid(check, measured),
        "undefined": pl.col("value").is_null(),
        "low_support": pl.min_horizontal("support", "reference_support") < evidence.min_support,
    }
    # An override excuses what was measured, never rows that are absent or unusable.
    softened = warns & ~missing & ~reasons["invalid_rows"]
    findings = findings.with_columns(
        *(pl.when(~missing).then(name) for name in unmeasured),
        number=number,
        class_number="class",
        blocking=~softened.fill_null(False) if check.softening else check.severity == "error",
        reason=pl.coalesce(pl.when(applies).then(pl.lit(reason, REASON)) for reason, applies in reasons.items()),
    )
    thresholds = measured.thresholds if isinstance(measured, AtThreshold) else None
    small = None
    if check.against in EXTREMES and check.severity == "error":
        # As a column: without overrides it is a constant, by which Polars fails to filter a large frame.
        bounded = candidates.with_columns(**bounds, warns=warns).filter(~pl.col("warns"))
        small = small_references(bounded, check, measured, breach_accepted | warns)
    # The level is that of one tail. Where there is one bound only, it may have the other tail's chance too.
    sides = sum(findings[bound].is_not_null().any() for bound in ("min", "max"))
    strictness = math.ceil(config.monitor.strictness * max(sides, 1) / 2) if config.monitor else None
    return Draft(check, evidence, findings.select(declared(DRAFT)), measure, unused, thresholds, small, strictness)


def _measured(
    subjects: pl.DataFrame, check: Check, measured: Measurements
) -> tuple[pl.DataFrame, Estimate | Comparison]:
    metric, model = METRICS[check.metric], measured.model

    def who(frame: pl.DataFrame, ids: str = "id") -> Subjects:
        classes = pl.col("class").clip(0) if metric.per_class else pl.col("class")
        return subjects_of(frame.select(pl.coalesce(ids, "id").alias(ids), classes), ids)

    if check.against in (None, "baseline"):
        subjects = subjects.with_columns(reference=pl.lit(None, pl.Int64))
        if check.against is None:
            return subjects, model.estimate(metric, who(subjects))
        return subjects, measured.against_baseline(check.kind, metric, who(subjects))
    if check.against == "overall":
        subjects = subjects.with_columns(reference="whole")
        return subjects, against_whole(check.kind, metric, model, who(subjects), who(subjects, "reference"))
    if check.against in EXTREMES:
        subjects, candidates = with_extreme(subjects, check, measured)
        chosen, picked = Candidates(who(subjects), subjects["group"].to_numpy()), who(subjects, "reference")
        highest = check.against == "highest"
        return subjects, against_extreme(check.kind, metric, model, chosen, picked, candidates, highest=highest)
    subjects = with_named_reference(subjects, check, measured)
    sides = (model.estimate(metric, who(subjects, ids)) for ids in ("id", "reference"))
    return subjects, independent(check.kind, *sides)


def _expected_support(subjects: pl.DataFrame, check: Check, measured: Measurements) -> pl.Expr:
    """The support that each segment would have at the whole table's rate."""
    if "undefined" not in measured.config.evidence_for(check).allow:
        return pl.lit(None, pl.Float64)
    metric, rows = METRICS[check.metric], pl.sum_horizontal("rows", "unlabeled")
    wholes = measured.segments.select("id", total=rows)[subjects["whole"]]
    classes = subjects["class"].clip(0) if metric.per_class else subjects["class"]
    support = measured.model.estimate(metric, Subjects(wholes["id"].to_numpy(), classes.to_numpy())).support
    return rows * pl.Series(support / wholes["total"].to_numpy()).fill_nan(0)


def accepted(doubt: str, measured: Measurements) -> pl.Expr:
    """Selects the segments in which the config accepts a doubt."""
    places = [item.where for item in measured.config.accept if item.doubt == doubt]
    if None in places:
        return pl.lit(True)
    matches = (having(where, measured.config, measured.counts, exactly=False) for where in places if where)
    return pl.any_horizontal(False, *matches)


def _missing(check: Check, measured: Measurements) -> pl.Expr:
    classes = measured.classes
    missing = ~pl.col("present")
    if check.classes:
        absent = [number for number, key in enumerate(classes.keys) if key not in classes.found]
        missing |= pl.col("class").is_in(absent)
    if check.against == "baseline":
        return missing | ~pl.col("baseline_present") if measured.config.stored_baseline else missing
    has_class = (pl.col("class") != NO_CLASS) | pl.lit(not METRICS[check.metric].per_class)
    return missing | (pl.col("reference").is_null() & has_class) if check.against else missing


def _too_many_invalid(check: Check, measured: Measurements) -> pl.Expr:
    if check.against == "baseline" and measured.config.stored_baseline:
        return pl.col("too_many_invalid") | pl.col("baseline_too_many_invalid")
    unsound = measured.segments.filter("too_many_invalid")["id"].implode()
    return pl.col("too_many_invalid") | pl.col("reference").is_in(unsound).fill_null(False)


def _matches(override: Override, measured: Measurements) -> pl.Expr:
    return having(override.where, measured.config, measured.counts, exactly=False)


def expired(override: Override, as_of: date) -> bool:
    return override.until is not None and override.until < as_of


def _bounds(check: Check, measured: Measurements, as_of: date) -> dict[str, pl.Expr]:
    in_force = [(index, item) for index, item in enumerate(check.overrides) if not expired(item, as_of)]
    first = pl.coalesce(*(pl.when(_matches(item, measured)).then(index) for index, item in in_force), -1).cast(pl.Int32)
    pairs = {-1: check.bounds()} | {index: check.bounds(item) for index, item in in_force}
    lower, upper = (
        first.replace_strict({index: pair[end] for index, pair in pairs.items()}, return_dtype=pl.Float64)
        for end in (0, 1)
    )
    return {"min": lower, "max": upper, "override_number": pl.when(first >= 0).then(first)}
