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


def decide(drafts: Sequence[Draft], config: Config, judge: Judge) -> pl.DataFrame:
    """The findings with `status`, `reason` and `allowed`, and the `gx_` columns that the judge saw."""
    if silent := [draft.check.title for draft in drafts if not draft.findings.height]:
        raise RuntimeError(f"the check {quoted(silent)} gave no finding, so nothing shows that it was met")
    judged = pl.col("reason").is_null()
    totals = pl.concat(draft.findings.select("trial", "blocking", judged=judged) for draft in drafts)
    totals = totals.group_by("trial").agg(
        errors=(pl.col("judged") & pl.col("blocking")).sum(), all=pl.col("judged").sum()
    )
    table = pl.concat(_prepared(draft, config, totals) for draft in drafts)
    tests = [test for number in range(len(drafts)) for test in _tests(number, config, table)]
    tests.append(_NOTHING_UNJUDGED)
    breached = {outcome: np.zeros(table.height, bool) for outcome in ("failed", "uncertain", "unjudged")}
    for test, rows in zip(tests, judge(table.select(pl.col("^gx_.*$")), tests), strict=True):
        breached[test.outcome][np.asarray(rows, int)] = True
    failed = pl.lit(pl.Series(breached["failed"]))
    uncertain = pl.lit(pl.Series(breached["uncertain"])) & ~failed
    inconclusive = uncertain | ~judged
    return table.with_columns(
        status=pl.when(failed)
        .then(pl.lit("failed"))
        .when(inconclusive)
        .then(pl.lit("inconclusive"))
        .otherwise(pl.lit("passed")),
        reason=pl.when(uncertain).then(pl.lit("uncertain")).otherwise("reason"),
        allowed=pl.when(uncertain).then("uncertain_allowed").otherwise("allowed"),
    ).drop("uncertain_allowed")


def verdict() -> pl.Expr:
    """Of the findings in a frame or a group."""
    blocks = pl.col("blocking") & (pl.col("status") != "passed") & ~pl.col("allowed")
    return (
        pl.when((blocks & (pl.col("status") == "failed")).any())
        .then(pl.lit("failed"))
        .when(blocks.any())
        .then(pl.lit("inconclusive"))
        .when(pl.col("blocking").any())
        .then(pl.lit("passed"))
        .otherwise(pl.lit("not_gated"))
    )


def _prepared(draft: Draft, config: Config, totals: pl.DataFrame) -> pl.DataFrame:
    evidence, findings = config.evidence_for(draft.check), draft.findings
    judged = pl.col("reason").is_null()
    low = high = proof_low = proof_high = pl.col("value")
    if evidence.decide_by == "interval":
        # Warnings do not count against the errors: adding one must not change the verdict.
        sharing = totals["errors" if draft.check.severity == "error" else "all"].clip(1)
        among = (
            findings["trial"].replace_strict(totals["trial"], sharing).to_numpy() if totals.height > 1 else sharing[0]
        )
        ends = draft.measure.interval(Level(Level.of(evidence.confidence).tail / among, exact=True))
        low, high = pl.col("low"), pl.col("high")
        proof_low, proof_high = pl.min_horizontal(low, defined(ends[0])), pl.max_horizontal(high, defined(ends[1]))
    allowed = pl.col("reason").is_in(list(evidence.allow)).fill_null(False) & judged.any().over("trial")
    compared = {"low": low, "high": high, "proof_low": proof_low, "proof_high": proof_high}
    return findings.with_columns(
        allowed=allowed,
        uncertain_allowed=pl.lit("uncertain" in evidence.allow),
        **{f"gx_{name}": column.round(DECIMALS) for name, column in compared.items()},
        **{f"gx_{bound}": pl.col(bound).round(DECIMALS) for bound in ("min", "max")},
        **{
            f"gx_{bound}_check": pl.when(judged, pl.col(bound).is_not_null()).then("check").otherwise(NOT_COVERED)
            for bound in ("min", "max")
        },
        gx_unjudged=(~judged & ~allowed & pl.col("blocking")).cast(pl.Float64),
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


def polars_judge(table: pl.DataFrame, tests: Sequence[Test]) -> list[Sequence[int]]:
    """For sweeping thresholds, where findings run into millions. It never gives a run's verdict."""
    breaches = (
        (pl.col(test.selector) == test.number) & ~(pl.col(test.larger) >= pl.col(test.smaller)).fill_null(False)
        for test in tests
    )
    return [table.select(breach.arg_true()).to_series().to_numpy() for breach in breaches]  # type: ignore[misc]
