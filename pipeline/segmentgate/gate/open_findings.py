"""The findings that stored score bins leave open: the scores behind the bins could give either outcome."""

from dataclasses import replace

import numpy as np
import polars as pl

from segmentgate.gate.columns import COARSE_SCORES, DECIMALS, REASON
from segmentgate.gate.measured_checks import MeasuredCheck, passing_level
from segmentgate.gate.proofs import FamilySize
from segmentgate.metrics.comparisons import Comparison
from segmentgate.metrics.confusion import Floats
from segmentgate.metrics.estimate import Estimate
from segmentgate.metrics.intervals import Interval, Level

_Measure = Estimate | Comparison


def with_open_findings(findings: pl.DataFrame, measured_check: MeasuredCheck, family_size: FamilySize) -> pl.DataFrame:
    """`findings` are the check's, with their `reason`, whether that is `allowed`, and the `pool` that fails them."""
    level = Level.of(measured_check.evidence.confidence)
    is_open = _by_own_bins(findings, measured_check, level, family_size) | _by_pools_bins(
        findings, measured_check, level, family_size
    )
    if not is_open.any():
        return findings
    left_open = pl.lit(pl.Series(is_open)) & pl.col("pool").is_null()
    return findings.with_columns(
        reason=pl.when(left_open).then(pl.lit(COARSE_SCORES, REASON)).otherwise("reason"),
        allowed=pl.col("allowed") & ~left_open,
    )


def _is_coarse(measure: _Measure) -> bool:
    sides = (measure.segment, measure.reference) if isinstance(measure, Comparison) else ()
    return any(each.variants and each.variants.coarse for each in (measure, *sides))


def _by_own_bins(
    findings: pl.DataFrame, measured_check: MeasuredCheck, level: Level, family_size: FamilySize
) -> np.ndarray:
    measure, evidence = measured_check.measure, measured_check.evidence
    if not _is_coarse(measure):
        return np.zeros(findings.height, bool)
    limits = measure.limits
    passes = _within(findings, limits)
    is_open = ~passes & ~_beyond(findings, limits)
    if evidence.decide_by == "interval" and measure.variants:
        entries, plain, proof = np.arange(findings.height), passing_level(evidence), level.shared(family_size)
        passes = _within(findings, measure.interval(plain))
        is_open = _beyond(findings, measure.variants.innermost(proof, entries))
        is_open &= ~_beyond(findings, measure.interval(proof))
        if "uncertain" not in evidence.allow:
            is_open |= _within(findings, measure.variants.innermost(plain, entries)) & ~passes
    reason = findings["reason"]
    judged, is_gap = reason.is_null().to_numpy(), reason.is_in(["undefined", "low_support"]).fill_null(False).to_numpy()
    # The rows selected are an estimate too, so a finding may or may not have the support to be judged.
    fewest, most = _support_limits(measure)
    may_be_gap = (fewest < max(evidence.least_cases, 1)) & (max(evidence.least_cases, 1) <= most)
    harmless = passes & ({"undefined", "low_support"} <= set(evidence.allow))
    return np.asarray((judged & is_open) | ((judged | is_gap) & may_be_gap & ~harmless))


def _support_limits(measure: _Measure) -> Interval:
    def support(each: _Measure) -> Floats:
        return (
            np.minimum(each.segment.support, each.reference.support) if isinstance(each, Comparison) else each.support
        )

    return measure.variants.limits(support) if measure.variants else (support(measure), support(measure))


def _by_pools_bins(
    findings: pl.DataFrame, measured_check: MeasuredCheck, level: Level, family_size: FamilySize
) -> np.ndarray:
    """A pool's estimate would prove a breach, but for the room that its bins leave.

    A pool only ever adds proofs to a night that was judged by itself, so the worst that its bins allow is not assumed.
    """
    found = np.zeros(findings.height, bool)
    if not any(_is_coarse(pool.measured_check.measure) for pool in measured_check.pools):
        return found
    unsettled = ~(findings["reason"].is_null().to_numpy() & _within(findings, _interval(findings)))
    unsettled &= ~findings["reason"].is_in(["missing", "invalid_rows"]).fill_null(False).to_numpy()
    for pool in measured_check.pools:
        theirs, measure = pool.measured_check.findings, pool.measured_check.measure
        entries = np.flatnonzero(unsettled & theirs["reason"].is_null().gather(pool.rows).fill_null(False).to_numpy())
        rows = pool.rows.gather(entries).to_numpy().astype(int)
        if len(rows) and measure.variants and measure.variants.coarse:
            shared = np.ones(theirs.height)
            shared[rows] = np.broadcast_to(family_size, findings.height)[entries]
            proof = level.shared(shared)
            estimated = replace(measure, variants=None).interval_fn(proof)(rows, 1.0)
            found[entries] |= _beyond(theirs[rows], estimated)
        unsettled[entries] &= ~_within(theirs[rows], _interval(theirs[rows]))
    return found


def _interval(findings: pl.DataFrame) -> Interval:
    return findings["low"].to_numpy(), findings["high"].to_numpy()


def _bounds(findings: pl.DataFrame) -> Interval:
    lower, upper = findings["min"].fill_null(-np.inf), findings["max"].fill_null(np.inf)
    return lower.round(DECIMALS).to_numpy(), upper.round(DECIMALS).to_numpy()


def _within(findings: pl.DataFrame, ends: Interval) -> np.ndarray:
    (lower, upper), (low, high) = _bounds(findings), np.round(ends, DECIMALS)
    return np.asarray((low >= lower) & (high <= upper))


def _beyond(findings: pl.DataFrame, ends: Interval) -> np.ndarray:
    (lower, upper), (low, high) = _bounds(findings), np.round(ends, DECIMALS)
    return np.asarray((high < lower) | (low > upper))
