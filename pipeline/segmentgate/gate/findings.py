"""Decided findings as readers get them: named, worded, and ranked from the worst."""

import json
from collections.abc import Sequence

import numpy as np
import polars as pl

from segmentgate.config.model import Config
from segmentgate.gate.columns import COMPARISON, DECIMALS, FINDINGS, LACKS_ROWS, OVERRIDE, declared
from segmentgate.gate.measured_checks import MeasuredCheck
from segmentgate.gate.more_rows import with_more_rows
from segmentgate.gate.sample_size import more_cases
from segmentgate.gate.sentences import message
from segmentgate.metrics.measurements import Measurements, finite

# What `standing` gives, from the worst.
STANDINGS = ["failed", "inconclusive", "warning", "not judged", "passed"]


def standing() -> pl.Expr:
    """A finding's status in one word that also tells whether it blocks."""
    status, blocks = pl.col("status").cast(pl.String), pl.col("blocking") & ~pl.col("allowed")
    unmet = pl.when(status == "failed").then(pl.lit("warning")).otherwise(pl.lit("not judged"))
    return pl.when(blocks | (status == "passed")).then(status).otherwise(unmet)


def worst_standings(findings: pl.DataFrame, by: str) -> pl.DataFrame:
    """The `standing` and `rank` of each group's worst finding."""
    ranks = findings.select(by, "rank", standing=standing().cast(pl.Enum(STANDINGS)))
    return ranks.group_by(by).agg(pl.col("standing", "rank").min())


def described(decided: pl.DataFrame, measured: Measurements, measured_checks: Sequence[MeasuredCheck]) -> pl.DataFrame:
    """Keeps the order that the judge saw, so that the exported result's row numbers hold."""
    named = _named(decided, measured).with_columns(
        more_cases=more_cases(decided, measured_checks),
        rank=_ranks(decided),
        pooled_runs=pl.when(pl.col("status") == "failed").then(1),
    )
    named = with_more_rows(named, measured, measured_checks)
    parts, start = [], 0
    for measured_check in measured_checks:
        own = named.slice(start, measured_check.findings.height)
        start += own.height
        own = own.with_columns(message=_messages(own, measured_check, measured.plan.config))
        parts.append(_public(_with_pools_messages(own, measured_check), measured_check))
    return pl.concat(parts)


def _named(findings: pl.DataFrame, measured: Measurements) -> pl.DataFrame:
    about = measured.segments.select(pl.exclude("^segment:.*$", "id", "whole", "segmentation"))
    references = measured.segments.select(reference_name="name", reference_segment="segment")
    return findings.hstack(about[findings["id"]]).with_columns(
        *(column.gather(findings["reference"]) for column in references),
        class_name=measured.classes.name(pl.col("class_number")),
    )


def _messages(findings: pl.DataFrame, measured_check: MeasuredCheck, config: Config) -> pl.Series:
    """Each reason has its own sentence, and only the findings with that reason pay for it."""
    numbered = findings.lazy().with_row_index("row")
    parts = (
        numbered.filter(pl.col("reason").eq_missing(reason)).select(
            "row", message=message(measured_check.check, config, reason, measured_check.thresholds)
        )
        for reason in findings["reason"].unique()
    )
    return pl.concat(parts).sort("row").collect()["message"]


def _with_pools_messages(findings: pl.DataFrame, measured_check: MeasuredCheck) -> pl.DataFrame:
    """A finding that a pool failed keeps this run's figures, and its sentence gives the pool's."""
    messages, runs = findings["message"].clone(), findings["pooled_runs"].clone()
    for number in findings["pool"].drop_nulls().unique():
        pool, rows = measured_check.pools[number], (findings["pool"] == number).arg_true()
        theirs = _named(pool.measured_check.findings[pool.rows.gather(rows)], pool.measured)
        sentence = message(pool.measured_check.check, pool.measured.plan.config, None, pool.measured_check.thresholds)
        sentence += f" That is the last {pool.runs:,} runs together, from {pool.first_day}."
        messages.scatter(rows, theirs.with_columns(status=pl.lit("failed")).select(sentence).to_series())
        runs.scatter(rows, pool.runs)
    return findings.with_columns(messages, runs)


def _ranks(findings: pl.DataFrame) -> pl.Series:
    """From the worst: by kind, then by how far the bound is broken, then by support."""
    status, value = pl.col("status"), pl.col("value")
    failed, passed = status == "failed", status == "passed"
    milder = passed, pl.col("allowed") & ~failed, ~pl.col("blocking"), ~failed, ~LACKS_ROWS
    keys = findings.select(
        support=-pl.col("support"),
        breach=-pl.max_horizontal(pl.col("min") - value, value - pl.col("max")).round(DECIMALS),
        kind=pl.sum_horizontal(flag * 2**bit for bit, flag in enumerate(reversed(milder))).cast(pl.UInt8),
    )
    ranks = np.empty(findings.height, np.int64)
    # Several times faster than Polars' sort by several keys. The last key leads, and null comes last.
    ranks[np.lexsort([key.to_numpy() for key in keys])] = np.arange(findings.height)
    return pl.Series(ranks)


def _public(findings: pl.DataFrame, measured_check: MeasuredCheck) -> pl.DataFrame:
    check = measured_check.check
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
        threshold=pl.lit(measured_check.thresholds and measured_check.thresholds.model, pl.Float64),
    ).select(*declared(FINDINGS), pl.col("^gx_doubts$"))
