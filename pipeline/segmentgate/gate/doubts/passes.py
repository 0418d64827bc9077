"""Findings that pass on the rows that were counted, and might not on all the rows or on more."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property

import numpy as np
import polars as pl

from segmentgate.config.checks import Evidence
from segmentgate.counting.counts import Counts
from segmentgate.gate.columns import FINDING_DOUBTS, LEAST_SUPPORT, room
from segmentgate.gate.doubts.chance import beyond_chance
from segmentgate.gate.measured_checks import MeasuredCheck, measure_check
from segmentgate.gate.proofs import EXPECTED_SUPPORT, adjusted, beyond_bounds
from segmentgate.gate.within import LEAST_COMPARED
from segmentgate.metrics.comparisons import Comparison
from segmentgate.metrics.measurements import Measurements, defined, targets_of
from segmentgate.metrics.methods import Mean
from segmentgate.metrics.registry import METRICS
from segmentgate.metrics.views.blanks import with_blanks_wrong
from segmentgate.metrics.views.of_checks import views
from segmentgate.metrics.views.samples import drifts, finer_strata
from segmentgate.metrics.views.strata import Strata, needs_every_stratum, needs_labels
from segmentgate.metrics.views.unanswered import with_invalid_rows

THIN_SUPPORT = 10
# At a rate of 0.5%, chance leaves a stratum of so many rows without a label less than once in a hundred runs.
_DEAD_ROWS = 1_000
_FINDING = ["id", "class_number"]


@dataclass(frozen=True)
class Questions:
    """The counts as predicted, as each check sees them, and as it would if invalid rows counted."""

    measured: Measurements
    by_check: Sequence[Measurements]
    with_invalid: Sequence[Measurements]
    # For each segment, its share of positives on earlier nights.
    usual_prevalence: pl.Series | None = None

    @classmethod
    def of(
        cls, measured: Measurements, earlier: Counts | None, usual_prevalence: pl.Series | None = None
    ) -> "Questions":
        by_check, checks = views(measured, earlier), measured.plan.checks
        return cls(measured, by_check, with_invalid_rows(by_check, checks), usual_prevalence)

    def copied(self, copy: Callable[[list[Measurements]], list[Measurements]]) -> "Questions":
        measured, *others = copy([self.measured, *self.by_check, *self.with_invalid])
        return Questions(measured, others[: len(self.by_check)], others[len(self.by_check) :], self.usual_prevalence)

    @cached_property
    def _strata(self) -> Strata | None:
        return Strata.of(self.measured, beyond_chance(self.measured.plan.config))

    def measure_check(self, number: int, as_of: date) -> MeasuredCheck:
        """A check's findings, with the passes that are in doubt marked."""
        own = measure_check(number, self.by_check[number], as_of)
        passes = (room(own.evidence.decide_by) >= 0).fill_null(False)
        doubts = {
            "thin_pass": passes & _is_thin(own),
            "few_compared": self._few_compared(own),
            **self._unanswered(own, number, as_of),
            **self._selective(own, number, as_of),
        }
        findings = own.findings.with_columns(expected=self._expected(own), **doubts, **self._blanks(own, number, as_of))
        findings = findings.with_columns(pl.col("selective_labels") | pl.col("rests_on_blanks"))
        return replace(
            own, findings=findings.with_columns(pl.col(FINDING_DOUBTS).fill_null(False) & pl.col("blocking"))
        )

    def _blanks(self, own: MeasuredCheck, number: int, as_of: date) -> dict[str, pl.Expr]:
        view, check = self.by_check[number], own.check
        if not view.plan.sampled or check.severity != "error" or METRICS[check.metric].uses_unlabeled:
            return {}
        others = (measure_check(number, each, as_of) for each in with_blanks_wrong(view, check))
        falls = [pl.lit(_again(own, other, own.evidence.decide_by)["falls"]) for other in others]
        return {"rests_on_blanks": pl.any_horizontal(False, *falls)}

    def _expected(self, own: MeasuredCheck) -> pl.Expr:
        """A segment may have fewer positives than the table: as few as on its earlier nights, or as others have now."""
        expected, share = pl.col("expected"), METRICS[own.check.metric].share(self.measured.plan.task)
        if not own.findings["expected"].count() or (share and "tn" in {*share.part, *share.rest}):
            return expected
        is_telling = (expected >= EXPECTED_SUPPORT) & (pl.col("support") > 0) & (pl.col("id") != pl.col("whole"))
        rarity = (pl.col("support") / expected).filter(is_telling).quantile(0.25, "lower").over("whole", "class_number")
        if (usual := self.usual_prevalence) is not None:
            rarity = (
                pl.lit((usual / usual.head(1)).fill_nan(None)).gather(pl.col("id") - pl.col("whole")).fill_null(rarity)
            )
        return expected * rarity.fill_null(1).clip(upper_bound=1)

    def _few_compared(self, own: MeasuredCheck) -> pl.Expr:
        """Also where so few are compared that a segment which is large enough goes unjudged."""
        if not own.check.within:
            return pl.lit(False)
        view, metric = self.by_check[own.findings["number"][0]], METRICS[own.check.metric]
        classes = pl.col("class_number").clip(0) if metric.per_class else pl.col("class_number")
        cases = view.model.estimate(metric, targets_of(own.findings.select("id", classes.alias("class")))).support
        is_large = own.evidence.is_enough(pl.Series(cases), view.segments["row_share"].gather(own.findings["id"]))
        return (pl.col("compared") < LEAST_COMPARED) & pl.lit(is_large)

    def _unanswered(self, own: MeasuredCheck, number: int, as_of: date) -> dict[str, pl.Expr]:
        view, fuller, decide_by = self.by_check[number], self.with_invalid[number], own.evidence.decide_by
        if fuller is view:
            return {}
        if METRICS[own.check.metric].needs_scores:
            return {"unanswered_rows": room(decide_by).is_between(0, _lost_share(own, view, fuller), "left")}
        other = _again(own, measure_check(number, fuller, as_of), decide_by)
        return {"unanswered_rows": pl.lit(other["falls"]), "with_invalid": pl.lit(other["value"])}

    def _selective(self, own: MeasuredCheck, number: int, as_of: date) -> dict[str, pl.Expr]:
        view, check, margin = self.by_check[number], own.check, room(own.evidence.decide_by)
        if view.plan.sampled:
            return self._not_as_sampled(own, number, as_of)
        if not (check.severity == "error" and needs_labels(check, view.plan) and (strata := self._strata)):
            return {}

        def of_either_side(name: str) -> pl.Expr:
            values = pl.lit(strata.by_segment[name])
            return pl.max_horizontal(values.gather("id"), values.gather("reference"))

        def could_cross(shift: pl.Expr) -> pl.Expr:
            return (margin >= 0) & (shift > 0) & (room("interval") < shift)

        if not needs_every_stratum(check, view.plan):
            drift = of_either_side("flagged_drift" if check.metric == "precision" else "drift")
            return {"selective_labels": could_cross(drift)}
        selective, shift, unseen, drift = map(of_either_side, ("selective", "shift", "unseen", "drift"))
        # The rows of a predicted class that has no label could all be errors.
        unknown = (margin >= 0) & (unseen > 0) & (selective | (unseen / (unseen + pl.col("support")) > margin))
        if check.needs_scores or view.plan.multilabel:
            return {"selective_labels": unknown | could_cross(shift * selective + drift)}
        if not strata.by_segment["selective"].any():
            return {"selective_labels": unknown | could_cross(drift)}
        other = _again(own, measure_check(number, strata.scaled(view), as_of), "interval")
        falls = selective & other["falls"] | ((margin >= 0) & (drift > 0) & (pl.lit(other["room"]) < drift))
        return {
            "selective_labels": unknown | falls,
            "over_all_rows": pl.when(~unknown, drift == 0).then(other["value"]),
        }

    def _not_as_sampled(self, own: MeasuredCheck, number: int, as_of: date) -> dict[str, pl.Expr]:
        """With `sampled_by`, only what the strata do not explain is in doubt."""
        view, check, unlabeled = self.by_check[number], own.check, self.measured.segments["unlabeled"]
        if check.severity != "error" or METRICS[check.metric].uses_unlabeled or not unlabeled[0]:
            return {}
        level, passes = beyond_chance(view.plan.config), room(own.evidence.decide_by) >= 0
        sides = (own.measure.segment, own.measure.reference) if isinstance(own.measure, Comparison) else (own.measure,)
        # Only a pass by value can overlook a stratum that has no label.
        rests_on_unknown = (room("interval") < 0) & pl.Series(np.any([side.has_unknown for side in sides], 0))
        # `uncertain` is allowed for thin evidence, and not for a feed of labels that has died.
        is_dead = "uncertain" in own.evidence.allow and _has_dead_stratum(view)
        doubted = rests_on_unknown & (passes | pl.lit(is_dead) & pl.col("reason").is_null() & ~_is_proven_breach(own))
        if drift := drifts(self.measured, level)[check.metric != "precision"]:
            lacks_labels = pl.any_horizontal(pl.lit(unlabeled).gather(side) > 0 for side in ("id", "reference"))
            doubted |= passes & lacks_labels & (room("interval") < drift)
        for finer in finer_strata(view, level):
            falls = _again(own, measure_check(number, finer.view, as_of), "interval")["falls"]
            doubted |= pl.any_horizontal(pl.col("id", "reference").is_in(finer.segments.implode())) & falls
        return {"selective_labels": doubted}


def _has_dead_stratum(view: Measurements) -> bool:
    return not view.model.cells.filter(pl.col("size") >= _DEAD_ROWS, id=0, labelled=0).is_empty()


def doubts_thin(evidence: Evidence) -> bool:
    """Whether nothing says how few cases are enough."""
    return evidence.decide_by == "value" and "min_support" not in evidence.model_fields_set


def _is_thin(own: MeasuredCheck) -> pl.Expr:
    return (LEAST_SUPPORT < THIN_SUPPORT) & doubts_thin(own.evidence)


def _again(own: MeasuredCheck, other: MeasuredCheck, decide_by: str) -> pl.DataFrame:
    """For each finding: its `value` and `room` in another view, and whether it `falls` there.

    A pass falls if it is one no longer. A finding that the config lets through falls if it becomes a proven breach.
    """
    theirs = other.findings.select(*_FINDING, "value", room=room(decide_by), breaks=_is_proven_breach(other))
    may_pass = pl.col("reason").is_in(list(own.evidence.allow)).fill_null("uncertain" in own.evidence.allow)
    mine = own.findings.select(
        *_FINDING, passes=room(own.evidence.decide_by) >= 0, is_open=may_pass & ~_is_proven_breach(own)
    )
    aligned = mine.join(theirs, _FINDING, "left", maintain_order="left")
    falls = (pl.col("passes") & (pl.col("room") < 0)) | (pl.col("is_open") & pl.col("breaks"))
    return aligned.select("value", "room", falls=falls.fill_null(False))


def _is_proven_breach(of: MeasuredCheck) -> pl.Expr:
    suspect = beyond_bounds(pl.col("low"), pl.col("high"))
    if not (of.evidence.allow and of.findings.select(suspect.any()).item()):  # The exact interval is dear.
        return pl.lit(False)
    family_size = of.findings.select(pl.len().over("whole")).to_series().to_numpy().astype(int) * (of.strictness or 1)
    return beyond_bounds(*adjusted(of, family_size))


def _lost_share(own: MeasuredCheck, view: Measurements, fuller: Measurements) -> pl.Series:
    """Invalid rows have no score. Ranked last, positives lower an area by at most their share, and so for a mean."""
    metric = METRICS[own.check.metric]
    if metric.is_expected:  # Their labels are not known either, so they are taken to be like the other rows'.
        share = pl.col("invalid") / pl.sum_horizontal("rows", "invalid", "unlabeled")
        return (
            view.segments.select(share * (metric.name != "expected_precision")).to_series().gather(own.findings["id"])
        )
    classes = pl.col("class_number").clip(0) if metric.per_class else pl.col("class_number")
    targets = targets_of(own.findings.select("id", classes.alias("class")))
    before, after = (each.model.labelled.tally(targets).weight for each in (view, fuller))
    method = metric.method(view.plan.task)
    total = np.sum(after, 0) if isinstance(method, Mean) and not method.per_positive else after.tp + after.fn
    return defined((after.tp + after.fn - before.tp - before.fn) / total)
