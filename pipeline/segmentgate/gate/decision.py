"""From drafts to decided findings and a verdict. A judge makes every comparison; this module only reads its answers."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from segmentgate.config.model import Config
from segmentgate.gate.drafts import Draft
from segmentgate.metrics.intervals import Level
from segmentgate.metrics.measurements import defined
from segmentgate.phrases import printable, quoted

DECIMALS = 12
NOT_COVERED = -1
# So many cases do not all fail to turn up by chance.
EXPECTED_SUPPORT = 20


@dataclass(frozen=True)
class Test:
    """`larger` must be at least `smaller` in each row whose `selector` column holds `number`.

    A breach gives a finding the status `outcome`.
    """

    larger: str
    smaller: str
    selector: str
    number: int
    outcome: str
    blocking: bool
    description: str


# Given the table and the tests, returns for each test the positions of the rows that breach it.
Judge = Callable[[pl.DataFrame, Sequence[Test]], Sequence[Sequence[int]]]


def decide(drafts: Sequence[Draft], config: Config, judge: Judge, doubts: int = 0) -> pl.DataFrame:
    """The findings with `status`, `reason`, `allowed` and `doubt`, and the `gx_` columns that the judge saw.

    `doubts` counts those about the whole run that are not accepted.
    """
    if silent := [draft.check.title for draft in drafts if not draft.findings.height]:
        raise RuntimeError(f"the check {quoted(silent)} gave no finding, so nothing shows that it was met")
    totals = _totals(drafts)
    table = pl.concat(_prepared(draft, config, totals) for draft in drafts)
    tests = [test for number in range(len(drafts)) for test in _tests(number, config, table)]
    tests.append(_NOTHING_UNJUDGED)
    if config.strict:
        table = table.with_columns(gx_doubts=((pl.col("doubted") + doubts) * pl.col("blocking")).cast(pl.Float64))
        tests.append(_NO_OPEN_DOUBT)
    breached = {outcome: np.zeros(table.height, bool) for outcome in ("failed", "uncertain", "unjudged", "in doubt")}
    for test, rows in zip(tests, judge(table.select(pl.col("^gx_.*$")), tests), strict=True):
        breached[test.outcome][np.asarray(rows, int)] = True
    for test in {_NOTHING_UNJUDGED, _NO_OPEN_DOUBT}.intersection(tests):
        if (breached[test.outcome] != (table[test.smaller] > 0).to_numpy()).any():
            raise RuntimeError(f'Great Expectations and the findings disagree on "{test.description}"')
    failed = pl.lit(pl.Series(breached["failed"]))
    uncertain = pl.lit(pl.Series(breached["uncertain"])) & ~failed
    inconclusive = uncertain | pl.col("reason").is_not_null()
    return table.with_columns(
        status=pl.when(failed)
        .then(pl.lit("failed"))
        .when(inconclusive)
        .then(pl.lit("inconclusive"))
        .otherwise(pl.lit("passed")),
        reason=pl.when(uncertain).then(pl.lit("uncertain")).otherwise("reason"),
        allowed=pl.when(uncertain).then("uncertain_allowed").otherwise("allowed"),
        in_doubt=breached["in doubt"],
    ).drop("uncertain_allowed")


def verdict() -> pl.Expr:
    """Of the decided findings in a frame or a group."""
    blocks = pl.col("blocking") & (pl.col("status") != "passed") & ~pl.col("allowed")
    return (
        pl.when((blocks & (pl.col("status") == "failed")).any())
        .then(pl.lit("failed"))
        .when((blocks | pl.col("in_doubt")).any())
        .then(pl.lit("inconclusive"))
        .when(pl.col("blocking").any())
        .then(pl.lit("passed"))
        .otherwise(pl.lit("not_gated"))
    )


def _totals(drafts: Sequence[Draft]) -> pl.DataFrame:
    """How many findings share the allowance for false alarms. Adding a warning must not change the verdict."""
    judged, blocking = pl.col("reason").is_null(), pl.col("blocking")
    measured = judged | (pl.col("reason") == "low_support")
    findings = pl.concat(draft.findings.select("trial", "blocking", "reason") for draft in drafts)
    return findings.group_by("trial").agg(
        error=(judged & blocking).sum(), warning=judged.sum(), with_small=(measured & blocking).sum()
    )


def _adjusted(draft: Draft, confidence: float, totals: pl.DataFrame, sharing: str) -> tuple[pl.Expr, pl.Expr]:
    """The exact interval at a level that is shared among the findings (Bonferroni's). It holds the plain one."""
    counts = totals[sharing].clip(1)
    among = counts[0] if totals.height == 1 else draft.findings["trial"].replace_strict(totals["trial"], counts)
    low, high = draft.measure.interval(Level(Level.of(confidence).tail / np.asarray(among), exact=True))
    return pl.min_horizontal("low", defined(low)), pl.max_horizontal("high", defined(high))


def _beyond_bounds(low: pl.Expr, high: pl.Expr) -> pl.Expr:
    lower, upper = (pl.col(bound).round(DECIMALS) for bound in ("min", "max"))
    return ((high.round(DECIMALS) < lower) | (low.round(DECIMALS) > upper)).fill_null(False)


def _with_doubts(draft: Draft, config: Config, totals: pl.DataFrame) -> pl.DataFrame:
    """Say which findings are let through, and which of those should not be."""
    evidence, reason = config.evidence_for(draft.check), pl.col("reason")
    allowed = reason.is_in(list(evidence.allow)).fill_null(False) & reason.is_null().any().over("trial")
    findings = draft.findings.with_columns(allowed=allowed)
    let_through = pl.col("allowed") & pl.col("blocking")
    proven = let_through & (reason == "low_support") & _beyond_bounds(pl.col("low"), pl.col("high"))
    if findings.select(proven.any()).item():  # The exact interval is dear, and seldom needed.
        proven &= _beyond_bounds(*_adjusted(draft, evidence.confidence, totals, "with_small"))
    expected = pl.max_horizontal("expected", "support")
    silent = let_through & (reason == "undefined") & pl.col("own_value").is_null() & (expected >= EXPECTED_SUPPORT)
    # Proof needs no minimum of support, so the judge gets such a finding like any other.
    convicted = proven & config.strict & ~pl.col("breach_accepted")
    return findings.with_columns(
        doubt=pl.when(proven).then(pl.lit("proven_breach")).when(silent).then(pl.lit("unexpected_undefined")),
        doubted=silent & config.strict & ~pl.col("undefined_accepted"),
        expected=expected,
        reason=pl.when(~convicted).then(reason),
        allowed=pl.col("allowed") & ~convicted,
    )


def _prepared(draft: Draft, config: Config, totals: pl.DataFrame) -> pl.DataFrame:
    evidence, judged = config.evidence_for(draft.check), pl.col("reason").is_null()
    low = high = adjusted_low = adjusted_high = pl.col("value")
    if evidence.decide_by == "interval":
        low, high = pl.col("low"), pl.col("high")
        adjusted_low, adjusted_high = _adjusted(draft, evidence.confidence, totals, draft.check.severity)
    # The keys name released columns.
    compared = {"low": low, "high": high, "proof_low": adjusted_low, "proof_high": adjusted_high}
    return _with_doubts(draft, config, totals).with_columns(
        uncertain_allowed=pl.lit("uncertain" in evidence.allow),
        **{f"gx_{name}": column.round(DECIMALS) for name, column in compared.items()},
        **{f"gx_{bound}": pl.col(bound).round(DECIMALS) for bound in ("min", "max")},
        **{
            f"gx_{bound}_check": pl.when(judged, pl.col(bound).is_not_null()).then("check").otherwise(NOT_COVERED)
            for bound in ("min", "max")
        },
        gx_unjudged=(~judged & ~pl.col("allowed") & pl.col("blocking")).cast(pl.Float64),
        gx_zero=pl.lit(0.0),
    )


def _tests(number: int, config: Config, table: pl.DataFrame) -> list[Test]:
    check = config.checks[number]
    evidence, blocking = config.evidence_for(check), check.severity == "error"
    title = f"{printable(check.title)}: in each segment judged,"
    tests = []
    for bound, words, passes, proof in (
        ("min", "at least its minimum", ("gx_low", "gx_min"), ("gx_proof_high", "gx_min")),
        ("max", "at most its maximum", ("gx_max", "gx_high"), ("gx_max", "gx_proof_low")),
    ):
        rows = (f"gx_{bound}_check", number)
        if not (table[rows[0]] == number).any():
            continue
        subject = printable(check.subject)
        if evidence.decide_by == "value":
            tests.append(Test(*passes, *rows, "failed", blocking, f"{title} {subject} is {words}."))
        else:
            must_pass = blocking and "uncertain" not in evidence.allow
            tests += [
                Test(*passes, *rows, "uncertain", must_pass, f"{title} the whole interval of {subject} is {words}."),
                Test(*proof, *rows, "failed", blocking, f"{title} the data allow that {subject} is {words}."),
            ]
    return tests


# With this, the exported suite cannot succeed where the verdict is inconclusive.
_NOTHING_UNJUDGED = Test(
    "gx_zero", "gx_unjudged", "gx_zero", 0, "unjudged", True, "Each finding that can block was judged, or is allowed."
)
_NO_OPEN_DOUBT = Test("gx_zero", "gx_doubts", "gx_zero", 0, "in doubt", True, "Each doubt is accepted.")


def polars_judge(table: pl.DataFrame, tests: Sequence[Test]) -> list[Sequence[int]]:
    """For sweeping thresholds, where findings run into millions. It never gives a run's verdict."""
    breaches = (
        (pl.col(test.selector) == test.number) & ~(pl.col(test.larger) >= pl.col(test.smaller)).fill_null(False)
        for test in tests
    )
    return [table.select(breach.arg_true()).to_series().to_numpy() for breach in breaches]  # type: ignore[misc]
