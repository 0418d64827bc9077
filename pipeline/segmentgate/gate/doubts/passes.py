"""Findings that pass on the rows that were counted, and might not on all the rows or on more."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property

import numpy as np
import polars as pl

from segmentgate.counting.counts import Counts
from segmentgate.gate.columns import LEAST_SUPPORT, room
from segmentgate.gate.doubts.chance import beyond_chance
from segmentgate.gate.drafts import Draft, draft
from segmentgate.gate.proofs import EXPECTED_SUPPORT
from segmentgate.gate.views import views
from segmentgate.metrics.measurements import Measurements, defined, subjects_of
from segmentgate.metrics.methods import Mean
from segmentgate.metrics.registry import METRICS
from segmentgate.metrics.strata import Strata, needs_every_stratum
from segmentgate.metrics.unanswered import with_invalid_rows

THIN_SUPPORT = 10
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
        by_check, checks = views(measured, earlier), measured.config.checks
        return cls(measured, by_check, with_invalid_rows(by_check, checks), usual_prevalence)

    def copied(self, copy: Callable[[list[Measurements]], list[Measurements]]) -> "Questions":
        measured, *others = copy([self.measured, *self.by_check, *self.with_invalid])
        return Questions(measured, others[: len(self.by_check)], others[len(self.by_check) :], self.usual_prevalence)

    @cached_property
    def _strata(self) -> Strata | None:
        return Strata.of(self.measured, beyond_chance(self.measured.config))

    def draft(self, number: int, as_of: date) -> Draft:
        """A check's findings, with the passes that are in doubt marked."""
        own = draft(number, self.by_check[number], as_of)
        passes = pl.col("blocking") & (room(own.evidence.decide_by) >= 0).fill_null(False)
        findings = own.findings.with_columns(thin_pass=passes & _is_thin(own), expected=self._expected(own))
        if own.findings.select(passes.any()).item():
            doubts = self._unanswered(own, number, as_of) | self._selective(own, number, as_of)
            findings = findings.with_columns(**doubts).with_columns(
                pl.col("unanswered_rows", "selective_labels") & passes
            )
        return replace(own, findings=findings)

    def _expected(self, own: Draft) -> pl.Expr:
        """A segment may have fewer positives than the table: as few as on its earlier nights, or as others have now."""
        expected, share = pl.col("expected"), METRICS[own.check.metric].share(self.measured.config.task)
        if not own.findings["expected"].count() or (share and "tn" in {*share.part, *share.rest}):
            return expected
        is_telling = (expected >= EXPECTED_SUPPORT) & (pl.col("support") > 0) & (pl.col("id") != pl.col("whole"))
        rarity = (pl.col("support") / expected).filter(is_telling).quantile(0.25, "lower").over("whole", "class_number")
        if (usual := self.usual_prevalence) is not None:
            rarity = (
                pl.lit((usual / usual.head(1)).fill_nan(None)).gather(pl.col("id") - pl.col("whole")).fill_null(rarity)
            )
        return expected * rarity.fill_null(1).clip(upper_bound=1)

    def _unanswered(self, own: Draft, number: int, as_of: date) -> dict[str, pl.Expr]:
        view, fuller, decide_by = self.by_check[number], self.with_invalid[number], own.evidence.decide_by
        if fuller is view:
            return {}
        if METRICS[own.check.metric].needs_scores:
            return {"unanswered_rows": (room(decide_by) < _lost_share(own, view, fuller)).fill_null(False)}
        other = _again(own, draft(number, fuller, as_of), decide_by)
        return {"unanswered_rows": pl.lit(other["falls"]), "with_invalid": pl.lit(other["value"])}

    def _selective(self, own: Draft, number: int, as_of: date) -> dict[str, pl.Expr]:
        view, check = self.by_check[number], own.check
        if not (needs_every_stratum(check, view.config) and self._strata):
            return {}
        by_segment = self._strata.by_segment
        sides = [
            by_segment.select(pl.all().gather(own.findings[ids].fill_null(own.findings["id"])))
            for ids in ("id", "reference")
        ]
        selective, shift, unseen = (
            pl.max_horizontal(pl.lit(side[name]) for side in sides) for name in ("selective", "shift", "unseen")
        )
        # The rows of a predicted class that has no label could all be errors.
        at_stake = unseen / (unseen + pl.col("support")) > room(own.evidence.decide_by)
        unknown = (unseen > 0) & (selective | at_stake)
        if check.at or METRICS[check.metric].needs_scores or view.config.multilabel:
            unproven, value = room("interval") < shift, pl.lit(None, pl.Float64)
        elif by_segment["selective"].any():
            other = _again(own, draft(number, self._strata.scaled(view), as_of), "interval")
            unproven, value = pl.lit(other["falls"]), pl.when(~unknown).then(other["value"])
        else:
            unproven, value = pl.lit(False), pl.lit(None, pl.Float64)
        return {"selective_labels": (unknown | (selective & unproven)).fill_null(False), "over_all_rows": value}


def _is_thin(own: Draft) -> pl.Expr:
    unasked = own.evidence.decide_by == "value" and "min_support" not in own.evidence.model_fields_set
    return (LEAST_SUPPORT < THIN_SUPPORT) & unasked


def _again(own: Draft, other: Draft, decide_by: str) -> pl.DataFrame:
    """For each of a draft's findings: its `value` in another draft, and whether it `falls` short of passing there."""
    theirs = other.findings.select(*_FINDING, "value", falls=room(decide_by) < 0)
    aligned = own.findings.select(_FINDING).join(theirs, _FINDING, "left", maintain_order="left")
    return aligned.with_columns(pl.col("falls").fill_null(False))


def _lost_share(own: Draft, view: Measurements, fuller: Measurements) -> pl.Series:
    """Invalid rows have no score. Ranked last, positives lower an area by at most their share, and so for a mean."""
    metric = METRICS[own.check.metric]
    classes = pl.col("class_number").clip(0) if metric.per_class else pl.col("class_number")
    subjects = subjects_of(own.findings.select("id", classes.alias("class")))
    before, after = (each.model.labelled.tally(subjects).weight for each in (view, fuller))
    method = metric.method(view.config.task)
    total = np.sum(after, 0) if isinstance(method, Mean) and not method.per_positive else after.tp + after.fn
    return defined((after.tp + after.fn - before.tp - before.fn) / total)
