"""Against whom a segment is compared: a named segment, or the highest or lowest of its segmentation."""

from dataclasses import dataclass

import polars as pl

from segmentgate.config.checks import Check
from segmentgate.errors import InputError
from segmentgate.gate.columns import DECIMALS
from segmentgate.metrics.classes import NO_CLASS
from segmentgate.metrics.comparisons import Comparison, independent
from segmentgate.metrics.extremes import Candidates
from segmentgate.metrics.intervals import Level
from segmentgate.metrics.measurements import Measurements, defined, targets_of, with_classes
from segmentgate.metrics.registry import METRICS
from segmentgate.metrics.segments import Values, having, stored
from segmentgate.phrases import printable, segment_name, suggestion
from segmentgate.plan.columns import key

# The segments among which one is the highest or lowest.
_GROUP = ["whole", "segmentation", "class"]


@dataclass(frozen=True)
class SmallReferences:
    """Each of the `pairs` compares a covered segment (`id`) with the surest of so many `small` ones (`reference`)."""

    pairs: pl.DataFrame
    measure: Comparison


def with_named_reference(targets: pl.DataFrame, check: Check, measured: Measurements) -> pl.DataFrame:
    assert isinstance(check.against, dict)
    config, present = measured.plan.config, measured.segments.filter("present")
    named = present.filter(having(check.against, measured.plan, measured.counts, exactly=True))
    if not named.height:
        place = config.place("checks", config.checks.index(check), "against")
        advice = _advice(stored(check.against, measured.counts), present)
        raise InputError(
            f"{place}: the reference segment {printable(segment_name(check.against))} has no rows. {advice}"
        )
    joined = targets.join(named.select("whole", reference="id"), "whole", maintain_order="left")
    return _without_references(joined, pl.col("id") == pl.col("reference"))


def _advice(reference: Values, present: pl.DataFrame) -> str:
    for column, text in reference.items():
        values = present[key(column)].drop_nulls().unique().sort()
        if text is not None and len(values) and text not in values:
            return suggestion(text, values)
    return "Name one that has."


def _without_references(targets: pl.DataFrame, is_reference: pl.Expr) -> pl.DataFrame:
    """A reference is not compared with itself.

    Where that would leave nothing of a segmentation to compare, it stays, with no reference, and is `missing`.
    """
    itself = is_reference.fill_null(False)
    compared = (pl.col("present") & ~itself).any().over("whole", "segmentation")
    return targets.filter(~(itself & compared)).with_columns(reference=pl.when(~itself).then("reference"))


def with_extreme(targets: pl.DataFrame, check: Check, measured: Measurements) -> tuple[pl.DataFrame, Candidates]:
    """Pick the highest or lowest of each segmentation and class, and return those that it was picked from."""
    candidates = _candidates(check, measured, targets)
    # Where none is eligible, the best supported stands in, and its own reason makes the findings inconclusive.
    picks = (
        candidates.filter(~pl.col("unknown"), ~pl.col("alone"))
        .sort(pl.when("eligible").then("merit"), "support", "id", descending=[True, True, False], nulls_last=True)
        .unique(_GROUP, keep="first", maintain_order=True)
        .select(*_GROUP, "eligible", reference="id")
        .with_row_index("group", offset=1)
    )
    joined = targets.join(picks, _GROUP, "left", maintain_order="left").with_columns(pl.col("group").fill_null(0))
    if not check.only:
        joined = _without_references(joined, pl.col("eligible") & (pl.col("id") == pl.col("reference")))
    eligible = candidates.filter("eligible").join(picks, _GROUP)
    return joined, Candidates(targets_of(eligible), eligible["group"].to_numpy())


def _sign(check: Check) -> int:
    return 1 if check.against == "highest" else -1


def _candidates(check: Check, measured: Measurements, targets: pl.DataFrame) -> pl.DataFrame:
    """Each covered segment, for the targets' classes. Its `merit` is the higher, the more extreme its value is."""
    config, metric = measured.plan.config, METRICS[check.metric]
    classes = targets["class"].unique().to_list()
    if metric.per_class:
        classes = [number for number in classes if number != NO_CLASS]
    segments = measured.segments.filter("present", measured.among(measured.plan.covered_by(check)))
    pairs = with_classes(
        segments.select("id", "whole", "segmentation", "unknown", "too_many_invalid", "row_share"), classes
    )
    estimate = measured.model.estimate(metric, targets_of(pairs))
    pairs = pairs.with_columns(merit=defined(estimate.value).round(DECIMALS) * _sign(check), support=estimate.support)
    sound = pl.col("merit").is_not_null() & ~pl.col("too_many_invalid") & ~pl.col("unknown")
    supported = config.evidence_for(check).is_enough(pl.col("support"), pl.col("row_share"))
    return pairs.with_columns(eligible=sound & supported, is_small=sound & ~supported, alone=pl.len().over(_GROUP) == 1)


def small_references(
    targets: pl.DataFrame, check: Check, measured: Measurements, accepted: pl.Expr
) -> SmallReferences | None:
    """A segment under `min_support` is never picked as the extreme, yet others may breach against it.

    `targets` have their bounds. `accepted` selects the segments whose doubt is known, which must hide no other.
    """
    if measured.plan.config.evidence_for(check).is_enough(1, 0):
        return None
    metric = METRICS[check.metric]
    targets = targets.filter("present", ~pl.col("too_many_invalid"))
    if metric.per_class:
        targets = targets.filter(pl.col("class") != NO_CLASS)
    candidates = _candidates(check, measured, targets).with_columns(small=pl.sum("is_small").over(_GROUP))
    of_pick = pl.col("merit").filter("eligible").max().over(_GROUP)
    beyond = candidates.filter("is_small", (pl.col("merit") > of_pick).fill_null(True))
    if not beyond.height:
        return None
    # A more extreme reference moves a comparison one way only, so the other bound is not at stake.
    spared = pl.lit(None, pl.Float64).alias("max" if check.against == "highest" else "min")
    bounded = targets.select("id", "min", "max", *_GROUP).with_columns(spared)
    pairs = bounded.join(_surest(beyond, check, measured, accepted), _GROUP)
    pairs = pairs.filter(pl.col("id") != pl.col("reference")).sort("id", "reference", "class")
    sides = (measured.model.estimate(metric, targets_of(pairs, ids)) for ids in ("id", "reference"))
    return SmallReferences(pairs, independent(check.kind, *sides))


def _surest(small: pl.DataFrame, check: Check, measured: Measurements, accepted: pl.Expr) -> pl.DataFrame:
    """In each group, the one whose interval's near end is most extreme: of the accepted ones, and of the others."""
    level = Level.of(measured.plan.config.evidence_for(check).confidence).shared(small["small"].to_numpy())
    low, high = measured.model.estimate(METRICS[check.metric], targets_of(small)).interval(level)
    is_accepted = measured.segments.with_columns(accepted=accepted)["accepted"].gather(small["id"])
    near_end = defined(low if check.against == "highest" else -high)
    ranked = small.with_columns(is_accepted, near_end=near_end).sort("near_end", "id", descending=[True, False])
    return ranked.unique([*_GROUP, "accepted"], keep="first").select(*_GROUP, "small", reference="id")
