"""Whom a check covers, and against whom."""

import polars as pl

from segmentgate.config.checks import Check
from segmentgate.config.model import Config
from segmentgate.counting.columns import key
from segmentgate.errors import InputError
from segmentgate.gate.columns import DECIMALS
from segmentgate.metrics.classes import NO_CLASS
from segmentgate.metrics.comparisons import Candidates
from segmentgate.metrics.measurements import Measurements, defined, refuse_many_pairs, subjects_of
from segmentgate.metrics.registry import METRICS
from segmentgate.metrics.segments import Values, having, stored
from segmentgate.phrases import printable, segment_name, suggestion

GROUP = ["whole", "segmentation", "class"]


def covered(check: Check, measured: Measurements) -> pl.DataFrame:
    """A row for each finding to come: the segment's columns and a class. Absent segments have `present` false."""
    config, segments = measured.config, measured.segments
    if check.only:
        chosen = having(check.only, config, measured.counts, exactly=True)
    else:
        in_a_run = pl.col("present")
        if check.against == "baseline" and config.stored_baseline:
            in_a_run |= pl.col("baseline_present")
        chosen = pl.col("segmentation").is_in(measured.numbers(config.covered_by(check))) & in_a_run
    required = measured.numbers([(column,) for column in _required_of(check, config)])
    absent = pl.col("segmentation").is_in(required) & pl.col("required") & ~pl.col("present")
    return _with_classes(check, measured, segments.filter(chosen | absent))


def _required_of(check: Check, config: Config) -> list[str]:
    """The required columns that the check covers. One blocking check also takes those that no blocking check does."""
    blocking = [other for other in config.checks if other.severity == "error"] or config.checks
    # A check that allows `missing` for its own segments must not excuse segments that are not its own.
    strict = (other for other in blocking if "missing" not in config.evidence_for(other).allow)
    takes_the_rest = check is next(strict, blocking[0])
    own = [column for column in config.require if config.covers(check, column)]
    uncovered = [column for column in config.require if not any(config.covers(other, column) for other in blocking)]
    return own + uncovered if takes_the_rest else own


def _with_classes(check: Check, measured: Measurements, segments: pl.DataFrame) -> pl.DataFrame:
    metric = METRICS[check.metric]
    if measured.config.binary or not metric.per_class:
        return segments.with_columns(measured.whole_class())
    present = segments.filter("present").select("id")
    if check.classes:
        pairs = _every_pair(present, measured.classes.numbers(check.classes))
    elif metric.uses_unlabeled and (measured.config.strict or not measured.config.labelled):
        # A class that a segment is never given is the worst breach of a floor on selections.
        pairs = measured.with_every_class(present)
    else:
        pairs = measured.occurring(unlabeled=metric.uses_unlabeled).join(segments, "id", "semi")
        value = defined(measured.model.estimate(metric, subjects_of(pairs)).value)
        pairs = pairs.filter(pl.col("labelled") | value.is_not_null()).drop("labelled")
    # A segment with no class to speak of still gets a finding.
    return segments.join(pairs, "id", "left").with_columns(pl.col("class").fill_null(NO_CLASS)).sort("id", "class")


def _every_pair(segments: pl.DataFrame, classes: list[int]) -> pl.DataFrame:
    refuse_many_pairs(segments.height * len(classes))
    return segments.join(pl.DataFrame({"class": pl.Series(classes, dtype=pl.Int32)}), how="cross")


def with_named_reference(subjects: pl.DataFrame, check: Check, measured: Measurements) -> pl.DataFrame:
    assert isinstance(check.against, dict)
    config, present = measured.config, measured.segments.filter("present")
    named = present.filter(having(check.against, config, measured.counts, exactly=True))
    if not named.height:
        place = config.place("checks", config.checks.index(check), "against")
        advice = _advice(stored(check.against, measured.counts), present)
        raise InputError(
            f"{place}: the reference segment {printable(segment_name(check.against))} has no rows. {advice}"
        )
    joined = subjects.join(named.select("whole", reference="id"), "whole", maintain_order="left")
    return _without_references(joined, pl.col("id") == pl.col("reference"))


def _advice(reference: Values, present: pl.DataFrame) -> str:
    for column, text in reference.items():
        values = present[key(column)].drop_nulls().unique().sort()
        if text is not None and len(values) and text not in values:
            return suggestion(text, values)
    return "Name one that has."


def _without_references(subjects: pl.DataFrame, is_reference: pl.Expr) -> pl.DataFrame:
    """A reference is not compared with itself.

    Where that would leave nothing of a segmentation to compare, it stays, with no reference, and is `missing`.
    """
    itself = is_reference.fill_null(False)
    compared = (pl.col("present") & ~itself).any().over("whole", "segmentation")
    return subjects.filter(~(itself & compared)).with_columns(reference=pl.when(~itself).then("reference"))


def with_extreme(subjects: pl.DataFrame, check: Check, measured: Measurements) -> tuple[pl.DataFrame, Candidates]:
    """Pick the highest or lowest of each segmentation and class, and return those that it was picked from."""
    candidates = extreme_candidates(check, measured, subjects["class"].unique().to_list())
    # Where none is eligible, the best supported stands in, and its own reason makes the findings inconclusive.
    merit = pl.when("eligible").then(pl.col("value") * (1 if check.against == "highest" else -1))
    ranked = candidates.filter(~pl.col("has_null"), ~pl.col("alone"))
    picks = (
        ranked.sort(merit, "support", "id", descending=[True, True, False], nulls_last=True)
        .unique(GROUP, keep="first", maintain_order=True)
        .select(*GROUP, "eligible", reference="id")
        .with_row_index("group", offset=1)
    )
    eligible = candidates.filter("eligible").join(picks, GROUP)
    joined = subjects.join(picks, GROUP, "left", maintain_order="left").with_columns(pl.col("group").fill_null(0))
    if not check.only:
        joined = _without_references(joined, pl.col("eligible") & (pl.col("id") == pl.col("reference")))
    return joined, Candidates(subjects_of(eligible), eligible["group"].to_numpy())


def extreme_candidates(check: Check, measured: Measurements, classes: list[int]) -> pl.DataFrame:
    """Each covered segment's value for these classes, and whether it may be picked as the extreme."""
    config, metric = measured.config, METRICS[check.metric]
    in_scope = pl.col("segmentation").is_in(measured.numbers(config.covered_by(check)))
    segments = measured.segments.filter("present", in_scope)
    if metric.per_class and not config.binary:
        classes = [number for number in classes if number != NO_CLASS]
    pairs = _every_pair(segments.select("id", "whole", "segmentation", "has_null", "too_many_invalid"), classes)
    estimate = measured.model.estimate(metric, subjects_of(pairs))
    pairs = pairs.with_columns(value=defined(estimate.value).round(DECIMALS), support=estimate.support)
    supported = pl.col("support") >= config.evidence_for(check).min_support
    sound = pl.col("value").is_not_null() & ~pl.col("too_many_invalid") & ~pl.col("has_null")
    return pairs.with_columns(eligible=sound & supported, is_small=sound & ~supported, alone=pl.len().over(GROUP) == 1)
