"""From counts to everything that the reports show."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import date
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from segmentgate.config.model import Config
from segmentgate.counting.counts import Counts
from segmentgate.errors import InputError
from segmentgate.gate.account import Rows, account
from segmentgate.gate.assertions import NOTHING_BLOCKS
from segmentgate.gate.columns import FINDINGS, PUBLIC_COLUMNS
from segmentgate.gate.data_results import DataChecked
from segmentgate.gate.decision import decide, verdict
from segmentgate.gate.doubts import finding_doubts, open_doubts, table_doubts, with_acceptance
from segmentgate.gate.drafts import Draft, draft
from segmentgate.gate.expectations import GxJudge, totalled
from segmentgate.gate.findings import described, worst_standings
from segmentgate.gate.monitor import with_pools
from segmentgate.gate.notices import Notice, notices
from segmentgate.gate.origin import Origin
from segmentgate.gate.past import News, Past, with_streaks
from segmentgate.gate.views import views
from segmentgate.metrics.changes import Changes, changes
from segmentgate.metrics.fairness import Fairness, fairness
from segmentgate.metrics.measurements import Measurements
from segmentgate.metrics.registry import METRICS
from segmentgate.metrics.shifts import Shift, shifts
from segmentgate.phrases import plural, quoted
from segmentgate.runs import Run

MAX_FINDINGS = 10_000_000


@dataclass(frozen=True)
class Assessment:
    """A finished result. Its frames refer to `measured.segments` by `id`; the whole table is 0."""

    run: Run
    origins: Sequence[Origin]
    measured: Measurements
    rows: Rows
    verdict: str
    metrics: pl.DataFrame
    findings: pl.DataFrame
    notices: list[Notice]
    fairness: list[Fairness]
    changes: Changes | None
    gx_suite: dict[str, Any]
    gx_validation: dict[str, Any]
    # With `history`.
    news: News | None = None
    baseline_runs: Sequence[str] = ()
    shifts: Sequence[Shift] = ()
    data: DataChecked = field(default_factory=DataChecked)

    @property
    def config(self) -> Config:
        return self.measured.config

    @property
    def segments(self) -> pl.DataFrame:
        return self.measured.segments

    @cached_property
    def ranked_segments(self) -> pl.DataFrame:
        """The whole table, then the segments from the worst, each with the `standing` of its worst finding."""
        ranked = self.segments.join(worst_standings(self.findings, "id"), "id", "left")
        ranked = ranked.sort(pl.col("id") != 0, "standing", "rank", "id", nulls_last=True)
        return ranked.cast({"standing": pl.String})

    @property
    def public_columns(self) -> list[str]:
        """Those of `findings` that readers get."""
        config = self.config
        more: dict[str, object] = {
            "threshold": any(check.has_threshold for check in config.checks),
            "pooled_runs": config.monitor,
        }
        more |= {"since": config.history, "new": config.history}
        return [*PUBLIC_COLUMNS, *(name for name, named in more.items() if named)]

    @property
    def blocks_anew(self) -> bool:
        """Whether anything blocks that did not in the last run. A doubt or a data check that blocks always does."""
        blocking = self.findings.filter("blocking", pl.col("status") != "passed", ~pl.col("allowed"))
        in_doubt = self.config.strict and self.config.gated and bool(open_doubts(self.notices))
        return in_doubt or bool(self.data.blocking) or bool(blocking["new"].any())

    def count(self, status: str, *, blocking: bool = True, allowed: bool = False) -> int:
        kinds = self.findings.select("status", "blocking", "allowed")
        return kinds.filter(status=status, blocking=blocking, allowed=allowed).height

    @property
    def summary(self) -> str:
        """The verdict's grounds in a sentence. Wherever the verdict is shown, this goes with it."""
        total = plural(int(self.findings["blocking"].sum()), "finding")
        failed, blocked = self.count("failed"), self.count("inconclusive")
        allowed = self.count("inconclusive", allowed=True)
        lead = {
            "not_gated": "No check of severity error was set, so nothing was verified",
            "failed": f"{failed:,} of {total} failed" + (f"; {blocked:,} could not be judged" if blocked else ""),
            "inconclusive": f"Nothing failed, but {blocked:,} of {total} could not be judged",
            "passed": f"{self.count('passed'):,} of {total} passed",
        }["failed" if failed else "inconclusive" if blocked else "passed" if self.config.gated else "not_gated"]
        if allowed:
            lead += f"; {allowed:,} {'more ' if blocked else ''}could not be judged, which the config allows"
        if warnings := self.count("failed", blocking=False):
            lead += f"; {plural(warnings, 'warning')}"
        unchecked = [notice.message for notice in self.notices if notice.code == "unchecked_segments"]
        cluster = self.config.columns.cluster
        clustered = [f"Intervals allow for the clusters of {quoted([cluster])}."] if cluster else []
        grounds = [f"{lead}{self._doubts_counted}.", *([self.data.summary] if self.data.results else [])]
        return " ".join([*(reversed(grounds) if self.data.blocking else grounds), *unchecked, *clustered])

    @property
    def doubts(self) -> list[Notice]:
        return [notice for notice in self.notices if notice.doubt]

    @property
    def _doubts_counted(self) -> str:
        still_open = len(open_doubts(self.notices))
        counted = f"; {plural(still_open, 'doubt')}" if still_open else ""
        if still_open and self.config.strict and self.config.gated:
            counted += f", which {'blocks' if still_open == 1 else 'block'} in strict mode"
        if accepted := len(self.doubts) - still_open:
            counted += f"; {plural(accepted, 'accepted doubt')}"
        return counted


def headline_metrics(config: Config) -> list[str]:
    """The metrics that a summary shows: those that the checks bound, then the usual ones."""
    if not config.labelled:
        return ["selection_rate"]
    usual = ["recall", "precision", "f1"] if config.binary else ["accuracy", "macro_f1", "balanced_accuracy"]
    usual = ["micro_f1", "macro_f1", "accuracy"] if config.multilabel else usual
    checked = [check.metric for check in config.checks if config.binary or not METRICS[check.metric].per_class]
    return list(dict.fromkeys([*checked, *usual]))


@np.errstate(divide="ignore", invalid="ignore", over="ignore")
def assess(
    counts: Counts,
    config: Config,
    run: Run,
    origins: Sequence[Origin],
    earlier: Counts | None = None,
    remarks: Sequence[Notice] = (),
    past: Past | None = None,
    data: DataChecked | None = None,
) -> Assessment:
    """`earlier` holds the counts of a baseline run, and `remarks` the notices that arose in reading."""
    rows, data = account(counts, config, run.as_of), data or DataChecked()
    data.refuse_other_rows(rows.read - rows.filtered)
    measured = Measurements.of(counts, config, earlier)
    by_check, past = views(measured, earlier), past or Past()
    drafts, of_pools = with_pools(_drafts(by_check, run.as_of), measured, past.pools, run.as_of)
    _refuse_only_warnings(drafts, config)
    metrics, judge = measured.table(), GxJudge()
    found = with_acceptance([*table_doubts(measured), *notices(measured, drafts, run.as_of), *remarks], config)
    found += of_pools
    if drafts:
        decided = decide(
            drafts, judge, strict=config.strict, doubts=len(open_doubts(found)), bad_data=bool(data.blocking)
        )
        found = finding_doubts(decided, measured) + found
        findings, outcome = described(decided, measured, drafts), decided.select(verdict()).item()
        if config.strict:
            findings = findings.with_columns(decided["gx_doubts"])
    else:
        findings, outcome = pl.DataFrame(schema=FINDINGS), "not_gated"
        judge(findings.select(pl.col("^gx_.*$")), [NOTHING_BLOCKS])
    judge.name_segments(findings)
    if data.results:
        judge.validation |= totalled([*judge.validation.get("results", ()), *(each.as_gx() for each in data.results)])
    news = None
    if config.history:
        findings, news = with_streaks(findings, past.last, str(run.as_of))
    return Assessment(
        run=run,
        origins=origins,
        measured=measured,
        rows=rows,
        verdict=data.verdict(outcome),
        metrics=metrics,
        findings=findings,
        notices=sorted(found, key=lambda notice: (not notice.doubt, notice.accepted)),
        fairness=fairness(measured),
        changes=changes(measured, headline_metrics(config)),
        gx_suite=judge.suite,
        gx_validation=judge.validation,
        news=news,
        data=data,
        baseline_runs=past.baseline_runs,
        shifts=shifts(by_check) if config.stored_baseline else (),
    )


def _refuse_only_warnings(drafts: Sequence[Draft], config: Config) -> None:
    softened = [number for number, check in enumerate(config.checks) if check.softening]
    if softened and not any(draft.findings["blocking"].any() for draft in drafts):
        raise InputError(
            f"{config.place('checks', softened[0], 'overrides')}: overrides with `severity: warning` leave no finding "
            "that can block, so nothing would be verified. Narrow their `where`, or add a check of severity error."
        )


def _drafts(by_check: Sequence[Measurements], as_of: date) -> list[Draft]:
    drafts, findings = [], 0
    for number, measured in enumerate(by_check):
        drafts.append(draft(number, measured, as_of))
        findings += drafts[-1].findings.height
        if findings > MAX_FINDINGS:
            raise InputError(
                f"the checks and their segments make more than {MAX_FINDINGS:,} findings, the limit. "
                "Use coarser segmentations, or narrow each check with its `segments`."
            )
    return drafts
