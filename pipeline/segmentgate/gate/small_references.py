"""A segment under `min_support` is never picked as the highest or lowest. Others may still breach against it."""

from dataclasses import dataclass

import polars as pl

from segmentgate.config.checks import Check
from segmentgate.gate.coverage import GROUP, extreme_candidates
from segmentgate.metrics.classes import NO_CLASS
from segmentgate.metrics.comparisons import Comparison, independent
from segmentgate.metrics.intervals import Level
from segmentgate.metrics.measurements import Measurements, defined, subjects_of
from segmentgate.metrics.registry import METRICS


@dataclass(frozen=True)
class SmallReferences:
    """Each of the `pairs` compares a covered segment (`id`) with the surest of so many `small` ones (`reference`)."""

    pairs: pl.DataFrame
    measure: Comparison


def small_references(
    subjects: pl.DataFrame, check: Check, measured: Measurements, accepted: pl.Expr
) -> SmallReferences | None:
    """`subjects` have their bounds. `accepted` selects the segments whose doubt is known, which must hide no other."""
    evidence, metric = measured.config.evidence_for(check), METRICS[check.metric]
    if evidence.min_support <= 1:
        return None
    highest = check.against == "highest"
    sign = 1 if highest else -1
    subjects = subjects.filter("present", ~pl.col("too_many_invalid"))
    if metric.per_class:
        subjects = subjects.filter(pl.col("class") != NO_CLASS)
    candidates = extreme_candidates(check, measured, subjects["class"].unique().to_list())
    merit = sign * pl.col("value")
    is_beyond = (merit > merit.filter("eligible").max().over(GROUP)).fill_null(True)
    beyond = candidates.filter("is_small", is_beyond).join(
        candidates.group_by(GROUP).agg(small=pl.sum("is_small")), GROUP
    )
    if not beyond.height:
        return None
    level = Level(Level.of(evidence.confidence).tail / beyond["small"].to_numpy(), exact=True)
    near_end = measured.model.estimate(metric, subjects_of(beyond)).interval(level)[not highest]
    known = measured.segments.with_columns(accepted=accepted)["accepted"].gather(beyond["id"])
    ranked = beyond.with_columns(known, surety=defined(sign * near_end)).sort("surety", "id", descending=[True, False])
    surest = ranked.unique([*GROUP, "accepted"], keep="first").select(*GROUP, "small", reference="id")
    # A more extreme reference moves a comparison one way only, so the other bound is not at stake.
    spared = pl.lit(None, pl.Float64).alias("max" if highest else "min")
    pairs = subjects.select("id", "min", "max", *GROUP).with_columns(spared).join(surest, GROUP)
    pairs = pairs.filter(pl.col("id") != pl.col("reference")).sort("id", "reference", "class")
    sides = (measured.model.estimate(metric, subjects_of(pairs, ids)) for ids in ("id", "reference"))
    return SmallReferences(pairs, independent(check.kind, *sides))
