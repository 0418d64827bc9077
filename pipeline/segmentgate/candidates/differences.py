"""On each finding: who leads, and whether chance could explain the lead.

Each candidate is counted alone, so two are compared as if they had answered different rows. Models tend to miss the
same rows, which makes that cautious.
"""

import math
from collections.abc import Sequence

import polars as pl

from segmentgate.config.checks import Evidence
from segmentgate.gate.assessment import Assessment
from segmentgate.gate.columns import DECIMALS
from segmentgate.gate.findings import standing
from segmentgate.gate.measured_checks import passing_level
from segmentgate.metrics.intervals import Level

FINDING = ("number", "segment", "class")
AHEAD, LEVEL, BEHIND = "ahead", "level", "behind"


def differences(results: Sequence[Assessment]) -> pl.DataFrame:
    """Every finding of every `candidate`, which is its place in the ranking, with its `position` among the others."""
    parts = (_findings(result, len(results)).with_columns(candidate=at) for at, result in enumerate(results))
    return with_positions(pl.concat(parts))


def stretch(evidence: Evidence, candidates: int) -> float:
    """From a finding's own interval to one that allows for the leader having been picked from among all pairs."""
    return float(Level.of(evidence.confidence).shared(math.comb(candidates, 2)).z / passing_level(evidence).z)


def _findings(result: Assessment, candidates: int) -> pl.DataFrame:
    stretches = [stretch(result.config.evidence_for(check), candidates) for check in result.config.checks]
    return result.findings.select(
        *FINDING,
        *("id", "name", "value", "low", "high", "min", "max", "rank"),
        standing=standing(),
        stretch=pl.lit(pl.Series(stretches, dtype=pl.Float64)).gather("number"),
    )


def with_positions(findings: pl.DataFrame) -> pl.DataFrame:
    """`ahead` of all the others beyond chance, `behind` the leader beyond chance, or else `level` with the leader."""
    value, low, high = pl.col("value"), pl.col("low").fill_null(-math.inf), pl.col("high").fill_null(math.inf)
    # Better is farther inside the bounds. The ends of its interval follow from those of the value's.
    merit = pl.min_horizontal(value - pl.col("min"), pl.col("max") - value)
    least = pl.min_horizontal(low - pl.col("min"), pl.col("max") - high)
    most = pl.min_horizontal(high - pl.col("min"), pl.col("max") - low)
    measured = findings.with_columns(
        merit=merit.round(DECIMALS), down=(merit - least) * pl.col("stretch"), up=(most - merit) * pl.col("stretch")
    )
    leader = pl.col("merit", "down").sort_by("merit", descending=True, nulls_last=True, maintain_order=True).first()
    led = measured.with_columns(leader.over(FINDING).name.prefix("leading_"))
    # The method of variance estimates recovery.
    by_chance = (pl.col("leading_down") ** 2 + pl.col("up") ** 2).sqrt()
    behind = pl.col("leading_merit") - pl.col("merit") > by_chance
    rivals = pl.col("merit").count().over(FINDING) - 1
    position = (
        pl.when(pl.col("merit").is_null() | (rivals == 0))
        .then(None)
        .when(behind)
        .then(pl.lit(BEHIND))
        .when(behind.sum().over(FINDING) == rivals)
        .then(pl.lit(AHEAD))
        .otherwise(pl.lit(LEVEL))
    )
    return led.select(*findings.columns, position=position, leads=pl.col("merit") == pl.col("leading_merit"))
