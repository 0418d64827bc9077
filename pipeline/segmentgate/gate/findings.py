"""Decided findings as readers get them: named, worded, and ranked from the worst."""

import json
from collections.abc import Sequence

import polars as pl

from segmentgate.config.checks import Check
from segmentgate.gate.columns import COMPARISON, DECIMALS, FINDINGS, OVERRIDE, declared
from segmentgate.gate.drafts import Draft
from segmentgate.gate.sentences import message, more_cases
from segmentgate.gate.settling import cases_to_settle
from segmentgate.metrics.measurements import Measurements, finite

# What `standing` gives, from the worst.
STANDINGS = ["failed", "inconclusive", "warning", "not judged", "passed"]


def standing() -> pl.Expr:
    """A finding's status in one word that also tells whether it blocks."""
    status, blocks = pl.col("status").cast(pl.String), pl.col("blocking") & ~pl.col("allowed")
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
    config = measured.config
    named = _named(decided, measured).with_columns(
        cases_to_settle=cases_to_settle(decided, drafts),
        position=pl.int_range(pl.len()),
        rank=_worst_first().arg_sort(),
        pooled_runs=pl.when(pl.col("status") == "failed").then(1),
    )
    parts = []
    for (number, reason), part in named.partition_by("number", "reason", as_dict=True).items():
        check, thresholds = drafts[number].check, drafts[number].thresholds
        threshold = pl.lit(thresholds.model if thresholds else None, pl.Float64)
        own = part.lazy().with_columns(more_cases=more_cases(check, config), threshold=threshold)
        parts.append(_public(own, check, message(check, config, reason, thresholds)))
    findings = pl.concat(pl.collect_all(parts)).sort("position").select(*FINDINGS)
    return _with_pools_sentences(findings, decided, drafts)


def _named(findings: pl.DataFrame, measured: Measurements) -> pl.DataFrame:
    about = measured.segments.select(pl.exclude("^segment:.*$", "id", "whole", "segmentation"))
    references = measured.segments.select(reference_name="name", reference_segment="segment")
    return findings.hstack(about[findings["id"]]).with_columns(
        *(column.gather(findings["reference"]) for column in references),
        class_name=measured.classes.name(pl.col("class_number")),
    )


def _with_pools_sentences(findings: pl.DataFrame, decided: pl.DataFrame, drafts: Sequence[Draft]) -> pl.DataFrame:
    """A finding that a pool failed keeps this run's figures, and its sentence gives the pool's."""
    if decided["pool"].is_null().all():
        return findings
    places = decided.select(
        "number", "pool", position=pl.int_range(pl.len()), row=pl.int_range(pl.len()).over("number")
    )
    messages, runs = findings["message"].clone(), findings["pooled_runs"].clone()
    for (number, chosen), part in places.drop_nulls("pool").partition_by("number", "pool", as_dict=True).items():
        pool = drafts[number].pools[chosen]
        theirs = _named(pool.draft.findings[pool.rows.gather(part["row"])], pool.measured)
        sentence = message(pool.draft.check, pool.measured.config, None, pool.draft.thresholds)
        sentence += f" That is the last {pool.runs:,} runs together, from {pool.first_day}."
        messages.scatter(part["position"], theirs.with_columns(status=pl.lit("failed")).select(sentence).to_series())
        runs.scatter(part["position"], pool.runs)
    return findings.with_columns(messages, runs)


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
        -breach.round(DECIMALS),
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
        dtype=OVERRIDE,
    )
    comparison = pl.struct(
        kind=pl.lit(check.kind),
        against=pl.lit("segment" if isinstance(check.against, dict) else check.against, pl.String),
        reference="reference_segment",
        segment_value=finite("own_value"),
        reference_value=finite("reference_value"),
        reference_support="reference_support",
    )
    return findings.with_columns(
        *map(finite, ("value", "low", "high")),
        pl.col("class_name").alias("class"),
        check=pl.lit(check.title),
        metric=pl.lit(check.metric),
        segmentation="segmentation_name",
        severity=pl.when("blocking").then(pl.lit("error")).otherwise(pl.lit("warning")),
        override=pl.lit(overrides).gather("override_number") if check.overrides else pl.lit(None, OVERRIDE),
        comparison=comparison if check.against else pl.lit(None, COMPARISON),
        message=sentence,
    ).select("position", *declared(FINDINGS))
