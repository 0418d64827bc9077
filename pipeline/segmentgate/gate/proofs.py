"""What proves a breach: exact intervals, at a level that is shared among the findings (Bonferroni's correction)."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from segmentgate.gate.columns import DECIMALS, LACKS_ROWS, SMALL_BREACH, accepts, room, rounded
from segmentgate.gate.measured_checks import MeasuredCheck, PooledCheck
from segmentgate.metrics.confusion import Floats, Integers
from segmentgate.metrics.intervals import Level
from segmentgate.metrics.measurements import defined

# So many cases do not all fail to turn up by chance.
EXPECTED_SUPPORT = 20
_REASON, _BLOCKING = pl.col("reason"), pl.col("blocking")
_JUDGED = _REASON.is_null()
_LOW, _HIGH = pl.col("low"), pl.col("high")

# How many findings share the level: one number, or one for each finding.
FamilySize = int | Integers


class ErrorBudget:
    """The allowance for false alarms of each whole table. Adding a warning must not change the verdict."""

    def __init__(self, measured_checks: Sequence[MeasuredCheck]) -> None:
        findings = pl.concat(
            measured_check.findings.select("whole", "blocking", "reason") for measured_check in measured_checks
        )
        self._totals = findings.group_by("whole").agg(
            error=(_JUDGED & _BLOCKING).sum(),
            warning=_JUDGED.sum(),
            with_small=((_JUDGED | (_REASON == "low_support")) & _BLOCKING).sum(),
            pooled_error=(~LACKS_ROWS & _BLOCKING).sum(),
            pooled_warning=(~LACKS_ROWS).sum(),
        )

    def family_size(
        self, measured_check: MeasuredCheck, among: str, overall_ids: pl.Series | None = None
    ) -> FamilySize:
        """`among` is a severity, or `with_small`. `overall_ids` are by default those of the check's findings."""
        if measured_check.strictness:
            among = "pooled_warning" if among == "warning" else "pooled_error"
        counts = self._totals[among].clip(1).cast(pl.Int64) * (measured_check.strictness or 1)
        if len(counts) == 1:
            return int(counts[0])
        overall_ids = measured_check.findings["whole"] if overall_ids is None else overall_ids
        return overall_ids.replace_strict(self._totals["whole"], counts).to_numpy()


def adjusted(measured_check: MeasuredCheck, family_size: FamilySize) -> tuple[pl.Expr, pl.Expr]:
    """The ends of the exact interval at the shared level. It holds the plain one."""
    low, high = measured_check.measure.interval(Level.of(measured_check.evidence.confidence).shared(family_size))
    return pl.min_horizontal(_LOW, defined(low)), pl.max_horizontal(_HIGH, defined(high))


def beyond_bounds(low: pl.Expr, high: pl.Expr) -> pl.Expr:
    lower, upper = rounded("min", "max")
    return ((high.round(DECIMALS) < lower) | (low.round(DECIMALS) > upper)).fill_null(False)


def _passes() -> pl.Expr:
    return (room("interval") >= 0).fill_null(False)


def _mask(frame: pl.DataFrame, test: pl.Expr) -> np.ndarray:
    return frame.select(test).to_series().to_numpy()


def with_doubts(
    findings: pl.DataFrame, measured_check: MeasuredCheck, budget: ErrorBudget, strict: bool
) -> pl.DataFrame:
    """Of the findings that are `allowed`, say which should not be."""
    let_through = pl.col("allowed") & _BLOCKING
    proven = let_through & (_REASON == "low_support") & beyond_bounds(_LOW, _HIGH)
    if _mask(findings, proven).any():  # The exact interval is dear, and seldom needed.
        proven &= beyond_bounds(*adjusted(measured_check, budget.family_size(measured_check, "with_small")))
    expected = pl.max_horizontal("expected", "support")
    silent = let_through & (_REASON == "undefined") & pl.col("own_value").is_null() & (expected >= EXPECTED_SUPPORT)
    against_small = pl.col("breached_by").is_not_null() & (let_through | (_JUDGED & _BLOCKING)) & ~proven & ~silent
    # Proof needs no minimum of support, so the judge gets such a finding like any other.
    convicted = proven & strict & ~pl.col(accepts("proven_breach"))
    return _with_small_breach(findings, measured_check, budget).with_columns(
        pl.when(against_small).then(pl.col(*SMALL_BREACH)),
        proven_breach=(proven | against_small).fill_null(False),
        unexpected_undefined=silent.fill_null(False),
        expected=expected,
        reason=pl.when(~convicted).then(_REASON),
        allowed=pl.col("allowed") & ~convicted,
    )


def _with_small_breach(findings: pl.DataFrame, measured_check: MeasuredCheck, budget: ErrorBudget) -> pl.DataFrame:
    """A breach against a segment too small to be the extreme goes with its finding, or else with the `only` one."""
    if measured_check.small is None:
        return findings.with_columns(pl.lit(None, dtype).alias(name) for name, dtype in SMALL_BREACH.items())
    pairs, measure = measured_check.small.pairs, measured_check.small.measure
    # Each finding could have been paired with each small segment.
    family_size = budget.family_size(measured_check, "with_small", pairs["whole"]) * pairs["small"].to_numpy().astype(
        int
    )
    low, high = measure.interval(Level.of(measured_check.evidence.confidence).shared(family_size))
    measured = pairs.with_columns(breach_value=defined(measure.value), low=defined(low), high=defined(high))
    breaches = measured.filter(beyond_bounds(_LOW, _HIGH)).select(
        "breach_value",
        id="id" if measured_check.check.only else "reference",
        class_number="class",
        breached_by="id",
        breached_against="reference",
    )
    finding = ["id", "class_number"]
    return findings.join(breaches.unique(finding, keep="first"), finding, "left", maintain_order="left")


def with_pooled_proofs(
    findings: pl.DataFrame, measured_check: MeasuredCheck, family_size: FamilySize, alone: tuple[pl.Expr, pl.Expr]
) -> pl.DataFrame:
    """Adds the shortest `pool` that proves a breach, unless a shorter one shows a pass, and that pool's interval.

    `alone` is the adjusted interval of this run by itself.
    """
    settled = _passes() | (_JUDGED & beyond_bounds(*alone))
    is_open = _mask(findings, ~LACKS_ROWS & ~settled).copy()
    tails = np.broadcast_to(Level.of(measured_check.evidence.confidence).shared(family_size).tail, findings.height)
    chosen, low, high = np.full((3, findings.height), np.nan)
    for number, pool in enumerate(measured_check.pools):
        theirs = pool.measured_check.findings.select(pl.col("reason", "low", "high", "min", "max").gather(pool.rows))
        # One night's invalid rows must not hide what the valid rows of every pool that holds it prove.
        suspect = (_JUDGED | (_REASON == "invalid_rows")) & beyond_bounds(_LOW, _HIGH)
        if len(at := np.flatnonzero(is_open & _mask(theirs, suspect))):  # The exact interval is dear.
            lows, highs = _exact_in_pool(pool, at, tails)
            proven = _mask(theirs[at], beyond_bounds(pl.lit(defined(lows)), pl.lit(defined(highs))))
            at = at[proven]
            chosen[at], low[at], high[at], is_open[at] = number, lows[proven], highs[proven], False
        is_open &= ~_mask(theirs, _passes())
    proofs = findings.with_columns(pool=defined(chosen).cast(pl.Int32), pool_low=defined(low), pool_high=defined(high))
    unproven = pl.col("pool").is_null()
    # The other doubts stand: a feed that dies is news, even in a segment whose earlier nights still fail.
    return proofs.with_columns(pl.when(unproven).then("reason"), pl.col("allowed", "proven_breach") & unproven)


def _exact_in_pool(pool: PooledCheck, chosen: Integers, tails: Floats) -> tuple[Floats, Floats]:
    """The pool's intervals for the chosen findings of this run, each at that finding's level."""
    rows = pool.rows.gather(chosen).to_numpy()
    by_row = np.full(pool.measured_check.findings.height, tails.min())
    by_row[rows] = tails[chosen]
    return pool.measured_check.measure.interval_fn(Level(by_row, exact=True))(rows, 1.0)
