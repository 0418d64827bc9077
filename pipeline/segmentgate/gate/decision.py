"""From drafts to decided findings and a verdict. A judge makes every comparison; this module only reads its answers."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from segmentgate.gate.assertions import NO_OPEN_DOUBT, NOT_COVERED, NOTHING_BLOCKS, SOFTENED, Assertion, Judge, of_check
from segmentgate.gate.columns import DECIDED, DECIMALS, REASON, SMALL_BREACH, STATUS, declared
from segmentgate.gate.drafts import Draft
from segmentgate.metrics.intervals import Level
from segmentgate.metrics.measurements import defined
from segmentgate.phrases import quoted

# So many cases do not all fail to turn up by chance.
EXPECTED_SUPPORT = 20
_BLOCKS = pl.col("blocking") & (pl.col("status") != "passed") & ~pl.col("allowed")
# Earlier runs can make up for too few rows in this one, and not for rows that are absent or unusable.
_POOLABLE = ~pl.col("reason").is_in(["missing", "invalid_rows"]).fill_null(False)
_CAN_CONVICT = (pl.col("reason") == "invalid_rows").fill_null(True)


def decide(
    drafts: Sequence[Draft], judge: Judge, *, strict: bool, doubts: int = 0, bad_data: bool = False
) -> pl.DataFrame:
    """The findings as `DECIDED`. `doubts` counts those about the whole run that are not accepted.

    `bad_data` says that a data check blocks. No finding can be relied on then, so the exported suite fails them all.
    """
    if silent := [draft.check.title for draft in drafts if not draft.findings.height]:
        raise RuntimeError(f"the check {quoted(silent)} gave no finding, so nothing shows that it was met")
    totals = _totals(drafts)
    table = pl.concat((_prepared(draft, totals, strict) for draft in drafts), how="diagonal")
    assertions = [assertion for number, draft in enumerate(drafts) for assertion in of_check(number, draft, table)]
    if strict:
        table = table.with_columns(gx_doubts=((pl.col("doubted") + doubts) * pl.col("blocking")).cast(pl.Float64))
        assertions.append(NO_OPEN_DOUBT)
    breached = _breached(table, assertions, judge)
    failed = pl.lit(pl.Series(breached["failed"]))
    uncertain = pl.lit(pl.Series(breached["uncertain"])) & ~failed
    inconclusive = uncertain | pl.col("reason").is_not_null()
    status = pl.when(failed).then(pl.lit("failed", STATUS)).when(inconclusive).then(pl.lit("inconclusive", STATUS))
    table = table.with_columns(
        status=status.otherwise(pl.lit("passed", STATUS)),
        reason=pl.when(uncertain).then(pl.lit("uncertain", REASON)).otherwise("reason"),
        allowed=pl.when(uncertain).then("uncertain_allowed").otherwise("allowed"),
        in_doubt=breached["in doubt"],
    ).with_columns(gx_unjudged=(_BLOCKS | pl.col("in_doubt") | bad_data).cast(pl.Float64))
    _breached(table.select("gx_zero", "gx_unjudged"), [NOTHING_BLOCKS], judge)
    return table.select(*declared(DECIDED), pl.col("^gx_doubts$"))


def _breached(table: pl.DataFrame, assertions: Sequence[Assertion], judge: Judge) -> dict[str, np.ndarray]:
    """For each outcome, whether the judge gives it to each finding."""
    outcomes = ("failed", "uncertain", NO_OPEN_DOUBT.outcome, NOTHING_BLOCKS.outcome)
    breached = {outcome: np.zeros(table.height, bool) for outcome in outcomes}
    answers = judge(table.select(pl.col("^gx_.*$")), assertions) if assertions else []
    for assertion, rows in zip(assertions, answers, strict=True):
        breached[assertion.outcome][np.asarray(rows, int)] = True
    for assertion in {NOTHING_BLOCKS, NO_OPEN_DOUBT}.intersection(assertions):
        if (breached[assertion.outcome] != (table[assertion.smaller] > 0).to_numpy()).any():
            raise RuntimeError(f'Great Expectations and the findings disagree on "{assertion.description}"')
    return breached


def verdict() -> pl.Expr:
    """Of the decided findings in a frame or a group."""
    return (
        pl.when((_BLOCKS & (pl.col("status") == "failed")).any())
        .then(pl.lit("failed"))
        .when((_BLOCKS | pl.col("in_doubt")).any())
        .then(pl.lit("inconclusive"))
        .when(pl.col("blocking").any())
        .then(pl.lit("passed"))
        .otherwise(pl.lit("not_gated"))
    )


def _totals(drafts: Sequence[Draft]) -> pl.DataFrame:
    """How many findings share the allowance for false alarms. Adding a warning must not change the verdict."""
    judged, blocking = pl.col("reason").is_null(), pl.col("blocking")
    measured = judged | (pl.col("reason") == "low_support")
    findings = pl.concat(draft.findings.select("whole", "blocking", "reason") for draft in drafts)
    return findings.group_by("whole").agg(
        error=(judged & blocking).sum(),
        warning=judged.sum(),
        with_small=(measured & blocking).sum(),
        pooled_error=(_POOLABLE & blocking).sum(),
        pooled_warning=_POOLABLE.sum(),
    )


def _shares(draft: Draft, totals: pl.DataFrame, among: str) -> pl.Series:
    if draft.strictness is None:
        return totals[among].clip(1)
    return totals["pooled_warning" if among == "warning" else "pooled_error"].clip(1).cast(pl.Int64) * draft.strictness


def _sharing(draft: Draft, totals: pl.DataFrame, among: str) -> int | pl.Series:
    counts = _shares(draft, totals, among)
    return counts[0] if totals.height == 1 else draft.findings["whole"].replace_strict(totals["whole"], counts)


def _adjusted(draft: Draft, sharing: int | pl.Series) -> tuple[pl.Expr, pl.Expr]:
    """The exact interval at a level that is shared among the findings (Bonferroni's). It holds the plain one."""
    tail = Level.of(draft.evidence.confidence).tail / np.asarray(sharing)
    low, high = draft.measure.interval(Level(tail, exact=True))
    return pl.min_horizontal("low", defined(low)), pl.max_horizontal("high", defined(high))


def _beyond_bounds(low: pl.Expr, high: pl.Expr) -> pl.Expr:
    lower, upper = (pl.col(bound).round(DECIMALS) for bound in ("min", "max"))
    return ((high.round(DECIMALS) < lower) | (low.round(DECIMALS) > upper)).fill_null(False)


def _with_small_breach(draft: Draft, totals: pl.DataFrame) -> pl.DataFrame:
    """A breach against a segment too small to be the extreme goes with its finding, or else with the `only` one."""
    if draft.small is None:
        return draft.findings.with_columns(pl.lit(None, dtype).alias(name) for name, dtype in SMALL_BREACH.items())
    pairs, measure = draft.small.pairs, draft.small.measure
    # Each finding could have been paired with each small segment.
    sharing = pairs["whole"].replace_strict(totals["whole"], _shares(draft, totals, "with_small")) * pairs["small"]
    low, high = measure.interval(Level(Level.of(draft.evidence.confidence).tail / sharing.to_numpy(), exact=True))
    measured = pairs.with_columns(breach_value=defined(measure.value), low=defined(low), high=defined(high))
    breaches = measured.filter(_beyond_bounds(pl.col("low"), pl.col("high"))).select(
        "breach_value",
        id="id" if draft.check.only else "reference",
        class_number="class",
        breached_by="id",
        breached_against="reference",
    )
    finding = ["id", "class_number"]
    return draft.findings.join(breaches.unique(finding, keep="first"), finding, "left", maintain_order="left")


def _with_doubts(draft: Draft, totals: pl.DataFrame, strict: bool) -> pl.DataFrame:
    """Say which findings are let through, and which of those should not be."""
    reason = pl.col("reason")
    # Gaps are allowed beside something that was judged, and a mere warning does not vouch for those that block.
    any_judged = (reason.is_null() & pl.col("blocking")).any().over("whole")
    any_judged |= ~pl.col("blocking") & reason.is_null().any().over("whole")
    allowed = reason.is_in(list(draft.evidence.allow)).fill_null(False) & any_judged
    findings = _with_small_breach(draft, totals).with_columns(allowed=allowed)
    let_through = pl.col("allowed") & pl.col("blocking")
    proven = let_through & (reason == "low_support") & _beyond_bounds(pl.col("low"), pl.col("high"))
    if findings.select(proven.any()).item():  # The exact interval is dear, and seldom needed.
        proven &= _beyond_bounds(*_adjusted(draft, _sharing(draft, totals, "with_small")))
    expected = pl.max_horizontal("expected", "support")
    silent = let_through & (reason == "undefined") & pl.col("own_value").is_null() & (expected >= EXPECTED_SUPPORT)
    # Proof needs no minimum of support, so the judge gets such a finding like any other.
    convicted = proven & strict & ~pl.col("breach_accepted")
    outranks = pl.col("breached_by").is_not_null() & (pl.col("allowed") | reason.is_null()) & pl.col("blocking")
    outranks &= ~proven & ~silent
    is_open = (silent & ~pl.col("undefined_accepted")) | (outranks & ~pl.col("breach_accepted"))
    return findings.with_columns(
        *(pl.when(outranks).then(name) for name in SMALL_BREACH),
        doubt=pl.when(proven | outranks)
        .then(pl.lit("proven_breach"))
        .when(silent)
        .then(pl.lit("unexpected_undefined")),
        doubted=is_open & strict,
        expected=expected,
        reason=pl.when(~convicted).then(reason),
        allowed=pl.col("allowed") & ~convicted,
    )


def _within_bounds() -> pl.Expr:
    low, high, lower, upper = (pl.col(name).round(DECIMALS) for name in ("low", "high", "min", "max"))
    return (
        pl.col("reason").is_null() & (lower.is_null() | (low >= lower)) & (upper.is_null() | (high <= upper))
    ).fill_null(False)


def _with_pooled_proofs(findings: pl.DataFrame, draft: Draft, sharing: int | pl.Series, alone: pl.Expr) -> pl.DataFrame:
    """The judge gets the interval of the shortest pool that proves a breach, unless a shorter one shows a pass."""
    settled = _within_bounds() | (pl.col("reason").is_null() & alone)
    is_open = findings.select(_POOLABLE & ~settled).to_series().to_numpy().copy()
    tails = Level.of(draft.evidence.confidence).tail / np.broadcast_to(np.asarray(sharing), findings.height)
    chosen, low, high = (np.full(findings.height, np.nan) for _ in range(3))
    for number, pool in enumerate(draft.pools):
        theirs = pool.draft.findings.select(pl.col("reason", "low", "high", "min", "max").gather(pool.rows))
        # One night's invalid rows must not hide what the valid rows of every pool that holds it prove.
        suspect = theirs.select(_CAN_CONVICT & _beyond_bounds(pl.col("low"), pl.col("high")))
        if len(at := np.flatnonzero(is_open & suspect.to_series().to_numpy())):  # The exact interval is dear.
            rows, own = pool.rows.gather(at).to_numpy(), np.full(pool.draft.findings.height, tails.min())
            own[rows] = tails[at]
            ends = pool.draft.measure.outlook(Level(own, exact=True))(rows, 1.0)
            proven = theirs[at].select(_beyond_bounds(*(pl.lit(defined(end)) for end in ends))).to_series().to_numpy()
            at = at[proven]
            chosen[at], low[at], high[at], is_open[at] = number, ends[0][proven], ends[1][proven], False
        is_open &= ~theirs.select(_within_bounds()).to_series().to_numpy()
    alone_still = pl.col("pool").is_null()
    proofs = findings.with_columns(pool=defined(chosen).cast(pl.Int32), pool_low=defined(low), pool_high=defined(high))
    return proofs.with_columns(
        pl.when(alone_still).then(pl.col("reason", "doubt")), pl.col("allowed", "doubted") & alone_still
    )


def _prepared(draft: Draft, totals: pl.DataFrame, strict: bool) -> pl.DataFrame:
    evidence, judged = draft.evidence, pl.col("reason").is_null()
    sharing, selector = _sharing(draft, totals, draft.check.severity), pl.col("number")
    if draft.check.softening:
        sharing = pl.Series(np.where(draft.findings["blocking"], sharing, _sharing(draft, totals, "warning")))
        selector = pl.when("blocking").then(selector).otherwise(SOFTENED - selector)
    low = high = adjusted_low = adjusted_high = pl.col("value")
    if evidence.decide_by == "interval":
        low, high = pl.col("low"), pl.col("high")
        adjusted_low, adjusted_high = _adjusted(draft, sharing)
    # The keys name released columns.
    compared = {"low": low, "high": high, "proof_low": adjusted_low, "proof_high": adjusted_high}
    findings = _with_doubts(draft, totals, strict).with_columns(pool=pl.lit(None, pl.Int32))
    if draft.pools:
        findings = _with_pooled_proofs(findings, draft, sharing, _beyond_bounds(adjusted_low, adjusted_high))
        compared["proof_low"] = pl.coalesce("pool_low", adjusted_low)
        compared["proof_high"] = pl.coalesce("pool_high", adjusted_high)
    return findings.with_columns(
        sharing=pl.lit(sharing).cast(pl.Int64),
        uncertain_allowed=pl.lit("uncertain" in evidence.allow),
        **{f"gx_{name}": column.round(DECIMALS) for name, column in compared.items()},
        **{f"gx_{bound}": pl.col(bound).round(DECIMALS) for bound in ("min", "max")},
        **{
            f"gx_{bound}_check": pl.when(judged, pl.col(bound).is_not_null()).then(selector).otherwise(NOT_COVERED)
            for bound in ("min", "max")
        },
        gx_zero=pl.lit(0.0),
    )


def polars_judge(table: pl.DataFrame, assertions: Sequence[Assertion]) -> list[Sequence[int]]:
    """For sweeping thresholds, where findings run into millions. It never gives a run's verdict."""
    breaches = (
        (pl.col(assertion.selector) == assertion.number)
        & ~(pl.col(assertion.larger) >= pl.col(assertion.smaller)).fill_null(False)
        for assertion in assertions
    )
    return [table.select(breach.arg_true()).to_series().to_numpy() for breach in breaches]  # type: ignore[misc]
