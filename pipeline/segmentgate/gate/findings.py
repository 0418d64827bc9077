"""Decided findings as readers get them: named, worded, and ranked from the worst."""

import json
from collections.abc import Sequence

import polars as pl

from segmentgate.config.checks import Check
from segmentgate.gate.drafts import Draft
from segmentgate.gate.sentences import message, more_cases
from segmentgate.gate.settling import cases_to_settle
from segmentgate.metrics.measurements import Measurements

# What `standing` gives, from the worst.
STANDINGS = ["failed", "inconclusive", "warning", "not judged", "passed"]
_TEXT, _NUMBER, _COUNT = pl.String(), pl.Float64(), pl.Int64()
_OVERRIDE = pl.Struct({"where": _TEXT, "reason": _TEXT, "until": _TEXT})
_COMPARISON = pl.Struct(
    {
        "kind": _TEXT,
        "against": _TEXT,
        "reference": _TEXT,
        "segment_value": _NUMBER,
        "reference_value": _NUMBER,
        "reference_support": _COUNT,
    }
)
PUBLIC_COLUMNS = {
    **dict.fromkeys(("check", "metric", "segmentation", "segment", "class", "status", "reason"), _TEXT),
    "allowed": pl.Boolean(),
    "severity": _TEXT,
    **dict.fromkeys(("value", "low", "high"), _NUMBER),
    "support": _COUNT,
    **dict.fromkeys(("min", "max"), _NUMBER),
    "override": _OVERRIDE,
    "comparison": _COMPARISON,
    "more_cases": _COUNT,
    "message": _TEXT,
}
GX_COLUMNS = {
    **{f"gx_{name}": _NUMBER for name in ("low", "high", "proof_low", "proof_high", "min", "max", "unjudged", "zero")},
    **dict.fromkeys(("gx_min_check", "gx_max_check"), _COUNT),
}
# `number` is the check's, `name` the segment's, and `rank` counts from the worst finding.
_OWN_COLUMNS = {"id": _COUNT, "number": _COUNT, "name": _TEXT, "blocking": pl.Boolean(), "rank": _COUNT}
_SCHEMA = pl.Schema({**PUBLIC_COLUMNS, **GX_COLUMNS, **_OWN_COLUMNS})


def no_findings() -> pl.DataFrame:
    return pl.DataFrame(schema=_SCHEMA)


def margin() -> pl.Expr:
    """How far inside its nearer bound a finding is; negative for a breach."""
    return pl.min_horizontal(pl.col("gx_low") - pl.col("gx_min"), pl.col("gx_max") - pl.col("gx_high"))


def standing() -> pl.Expr:
    """A finding's status in one word that also tells whether it blocks."""
    status, blocks = pl.col("status"), pl.col("blocking") & ~pl.col("allowed")
    return (
        pl.when(status == "passed")
        .then(status)
        .when(blocks)
        .then(status)
        .when(status == "failed")
        .then(pl.lit("warning"))
        .otherwise(pl.lit("not judged"))
    )


def worst_standings(findings: pl.DataFrame, by: str) -> pl.DataFrame:
    """The `standing` and `rank` of each group's worst finding."""
    ranks = findings.select(by, "rank", standing=standing().cast(pl.Enum(STANDINGS)))
    return ranks.group_by(by).agg(pl.col("standing", "rank").min())


def described(decided: pl.DataFrame, measured: Measurements, drafts: Sequence[Draft]) -> pl.DataFrame:
    """Keeps the order that the judge saw, so that the exported result's row numbers hold."""
    config, segments = measured.config, measured.segments
    about = segments.select(pl.exclude("^segment:.*$", "id", "trial", "segmentation"))
    references = segments.select(reference_name="name", reference_segment="segment")
    named = decided.hstack(about[decided["id"]]).with_columns(
        *(column.gather(decided["reference"]) for column in references),
        class_name=measured.classes.name(pl.col("class")),
        cases_to_settle=cases_to_settle(decided, drafts, config),
        position=pl.int_range(pl.len()),
        rank=_worst_first().arg_sort(),
    )
    parts = [
        _public(part.lazy().with_columns(more_cases=more_cases(check, config)), check, message(check, config, reason))
        for (number, reason), part in named.partition_by("check", "reason", as_dict=True).items()
        for check in [config.checks[number]]
    ]
    return pl.concat(pl.collect_all(parts)).sort("position").select(_SCHEMA.names())


def _worst_first() -> pl.Expr:
    status, value = pl.col("status"), pl.col("value")
    breach = pl.max_horizontal(pl.col("min") - value, value - pl.col("max"))
    failed, passed = status == "failed", status == "passed"
    return pl.arg_sort_by(
        passed,
        pl.col("allowed") & ~failed,
        ~pl.col("blocking"),
        ~failed,
        ~pl.col("reason").is_in(["missing", "invalid_rows"]).fill_null(False),
        -breach.round(12),
        -pl.col("support"),
        nulls_last=True,
        maintain_order=True,
    )


def _public(findings: pl.LazyFrame, check: Check, sentence: pl.Expr) -> pl.LazyFrame:
    overrides = pl.Series(
        [
            {"where": json.dumps(item.where), "reason": item.reason, "until": item.until and str(item.until)}
            for item in check.overrides
        ],
        dtype=_OVERRIDE,
    )
    comparison = pl.struct(
        kind=pl.lit(check.kind),
        against=pl.lit("segment" if isinstance(check.against, dict) else check.against, _TEXT),
        reference="reference_segment",
        segment_value="own_value",
        reference_value="reference_value",
        reference_support="reference_support",
    )
    return findings.with_columns(
        *(pl.when(pl.col(name).is_finite()).then(name) for name in ("value", "low", "high")),
        pl.col("class_name").alias("class"),
        number="check",
        check=pl.lit(check.title),
        metric=pl.lit(check.metric),
        segmentation="segmentation_name",
        severity=pl.lit(check.severity),
        override=pl.lit(overrides).gather("override") if check.overrides else pl.lit(None, _OVERRIDE),
        comparison=comparison if check.against else pl.lit(None, _COMPARISON),
        message=sentence,
    ).select("position", *(pl.col(name).cast(dtype) for name, dtype in _SCHEMA.items()))
