"""From measured checks to a verdict. A judge makes every comparison; this module only reads its answers."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from segmentgate.gate.assertions import NO_OPEN_DOUBT, NOT_COVERED, NOTHING_BLOCKS, SOFTENED, Assertion, Judge, of_check
from segmentgate.gate.columns import BLOCKS, DECIDED, DECIMALS, FINDING_DOUBTS, REASON, STATUS, accepts, declared
from segmentgate.gate.measured_checks import MeasuredCheck
from segmentgate.gate.open_findings import with_open_findings
from segmentgate.gate.proofs import ErrorBudget, adjusted, with_doubts, with_pooled_proofs
from segmentgate.phrases import quoted


def decide(
    measured_checks: Sequence[MeasuredCheck],
    judge: Judge,
    *,
    strict: bool,
    doubts: int | pl.Expr = 0,
    bad_data: bool = False,
) -> pl.DataFrame:
    """The findings as `DECIDED`. `doubts` counts those about the whole run that are not accepted.

    `bad_data` says that a data check blocks. No finding can be relied on then, so the exported suite fails them all.
    """
    if silent := [
        measured_check.check.title for measured_check in measured_checks if not measured_check.findings.height
    ]:
        raise RuntimeError(f"the check {quoted(silent)} gave no finding, so nothing shows that it was met")
    budget = ErrorBudget(measured_checks)
    table = pl.concat((_prepared(measured_check, budget, strict) for measured_check in measured_checks), how="diagonal")
    assertions = [
        assertion
        for number, measured_check in enumerate(measured_checks)
        for assertion in of_check(number, measured_check, table)
    ]
    if strict:
        table = table.with_columns(gx_doubts=((pl.col("doubted") + doubts) * pl.col("blocking")).cast(pl.Float64))
        assertions.append(NO_OPEN_DOUBT)
    table = _with_statuses(table, _breached(table, assertions, judge))
    table = table.with_columns(gx_unjudged=(BLOCKS | pl.col("in_doubt") | bad_data).cast(pl.Float64))
    _breached(table, [NOTHING_BLOCKS], judge)
    return table.select(*declared(DECIDED), pl.col("^gx_doubts$"))


def _prepared(measured_check: MeasuredCheck, budget: ErrorBudget, strict: bool) -> pl.DataFrame:
    """The check's findings, with the numbers that the judge is to compare."""
    family_size, selector = budget.family_size(measured_check, measured_check.check.severity), pl.col("number")
    if measured_check.check.softening:
        family_size = np.where(
            measured_check.findings["blocking"], family_size, budget.family_size(measured_check, "warning")
        )
        selector = pl.when("blocking").then(selector).otherwise(SOFTENED - selector)
    plain = proof = pl.col("value"), pl.col("value")
    if measured_check.evidence.decide_by == "interval":
        plain, proof = (pl.col("low"), pl.col("high")), adjusted(measured_check, family_size)
    findings = measured_check.findings.with_columns(allowed=_allowed(measured_check), pool=pl.lit(None, pl.Int32))
    findings = with_doubts(findings, measured_check, budget, strict)
    if measured_check.pools:
        findings = with_pooled_proofs(findings, measured_check, family_size, proof)
        proof = pl.coalesce("pool_low", proof[0]), pl.coalesce("pool_high", proof[1])
    findings = with_open_findings(findings, measured_check, family_size)
    names = "gx_low", "gx_high", "gx_proof_low", "gx_proof_high", "gx_min", "gx_max"
    compared = *plain, *proof, pl.col("min"), pl.col("max")

    def covering(bound: str) -> pl.Expr:
        return pl.when(pl.col("reason").is_null(), pl.col(bound).is_not_null()).then(selector).otherwise(NOT_COVERED)

    return findings.with_columns(
        **{name: column.round(DECIMALS) for name, column in zip(names, compared, strict=True)},
        gx_min_check=covering("min"),
        gx_max_check=covering("max"),
        gx_zero=0.0,
        doubted=pl.any_horizontal(pl.col(kind) & ~pl.col(accepts(kind)) for kind in FINDING_DOUBTS) & strict,
        family_size=pl.lit(family_size).cast(pl.Int64),
        uncertain_allowed="uncertain" in measured_check.evidence.allow,
    )


def _allowed(measured_check: MeasuredCheck) -> pl.Expr:
    """Gaps are allowed beside something that was judged, and a mere warning does not vouch for those that block."""
    judged, blocking = pl.col("reason").is_null(), pl.col("blocking")
    vouched_for = (judged & blocking).any().over("whole") | (~blocking & judged.any().over("whole"))
    return pl.col("reason").is_in(list(measured_check.evidence.allow)).fill_null(False) & vouched_for


def _breached(table: pl.DataFrame, assertions: Sequence[Assertion], judge: Judge) -> dict[str, np.ndarray]:
    """For each outcome, whether the judge gives it to each finding."""
    outcomes = ("failed", "uncertain", NO_OPEN_DOUBT.outcome, NOTHING_BLOCKS.outcome)
    breached = {outcome: np.zeros(table.height, bool) for outcome in outcomes}
    answers = judge(table, assertions) if assertions else []
    for assertion, rows in zip(assertions, answers, strict=True):
        breached[assertion.outcome][np.asarray(rows, int)] = True
    for assertion in {NOTHING_BLOCKS, NO_OPEN_DOUBT}.intersection(assertions):
        if (breached[assertion.outcome] != (table[assertion.smaller] > 0).to_numpy()).any():
            raise RuntimeError(f'Great Expectations and the findings disagree on "{assertion.description}"')
    return breached


def _with_statuses(table: pl.DataFrame, breached: dict[str, np.ndarray]) -> pl.DataFrame:
    failed = pl.lit(pl.Series(breached["failed"]))
    uncertain = pl.lit(pl.Series(breached["uncertain"])) & ~failed
    inconclusive = uncertain | pl.col("reason").is_not_null()
    status = pl.when(failed).then(pl.lit("failed", STATUS)).when(inconclusive).then(pl.lit("inconclusive", STATUS))
    return table.with_columns(
        status=status.otherwise(pl.lit("passed", STATUS)),
        reason=pl.when(uncertain).then(pl.lit("uncertain", REASON)).otherwise("reason"),
        allowed=pl.when(uncertain).then("uncertain_allowed").otherwise("allowed"),
        in_doubt=breached[NO_OPEN_DOUBT.outcome],
    )


def verdict() -> pl.Expr:
    """Of the decided findings in a frame or a group."""
    return (
        pl.when((BLOCKS & (pl.col("status") == "failed")).any())
        .then(pl.lit("failed"))
        .when((BLOCKS | pl.col("in_doubt")).any())
        .then(pl.lit("inconclusive"))
        .when(pl.col("blocking").any())
        .then(pl.lit("passed"))
        .otherwise(pl.lit("not_gated"))
    )


def polars_judge(table: pl.DataFrame, assertions: Sequence[Assertion]) -> list[Sequence[int]]:
    """For `init`'s forecast, and for `tune`, whose findings run into millions. It never gives a run's verdict."""
    breaches = (
        (pl.col(assertion.selector) == assertion.number)
        & ~(pl.col(assertion.larger) >= pl.col(assertion.smaller)).fill_null(False)
        for assertion in assertions
    )
    return [table.select(breach.arg_true()).to_series().to_numpy() for breach in breaches]  # type: ignore[misc]
