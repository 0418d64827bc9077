"""From counts to everything that the reports show."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from segmentgate.config.doubts import Doubt
from segmentgate.config.model import Config
from segmentgate.counting.counts import Counts
from segmentgate.errors import InputError
from segmentgate.gate.acceptance import open_doubts
from segmentgate.gate.account import Rows, account
from segmentgate.gate.assertions import NOTHING_BLOCKS
from segmentgate.gate.columns import BLOCKS, FINDINGS, LACKS_ROWS, PUBLIC_COLUMNS
from segmentgate.gate.data.results import DataChecked
from segmentgate.gate.decision import decide, verdict
from segmentgate.gate.doubts.copies import copied_answers
from segmentgate.gate.doubts.feed import feed_doubts, usual_prevalence
from segmentgate.gate.doubts.findings import finding_doubts
from segmentgate.gate.doubts.gathering import sorted_out, table_doubts
from segmentgate.gate.doubts.passes import Questions
from segmentgate.gate.doubts.refusals import refusal_doubts
from segmentgate.gate.doubts.strata import strata_doubts
from segmentgate.gate.expectations import GxJudge
from segmentgate.gate.findings import described, worst_standings
from segmentgate.gate.limits import refuse_many_classes, refuse_many_findings
from segmentgate.gate.measured_checks import MeasuredCheck
from segmentgate.gate.nights.monitor import with_pools
from segmentgate.gate.nights.past import News, Nights, Past, with_streaks
from segmentgate.gate.notices import Notice, notices
from segmentgate.gate.origin import Origin
from segmentgate.metrics.changes import Changes, changes
from segmentgate.metrics.fairness import Fairness, fairness
from segmentgate.metrics.measurements import Measurements
from segmentgate.metrics.registry import METRICS
from segmentgate.metrics.shifts import Shift, shifts
from segmentgate.metrics.strata import refuse_empty_strata
from segmentgate.metrics.table import metric_table
from segmentgate.phrases import plural, quoted
from segmentgate.plan.plan import Plan
from segmentgate.runs import Run

_USUAL_METRICS = {
    "binary": ["recall", "precision", "f1"],
    "multiclass": ["accuracy", "macro_f1", "balanced_accuracy"],
    "multilabel": ["micro_f1", "macro_f1", "accuracy"],
}
_NOT_MEASURED = (
    "Expected metrics are not measured: no label was seen for them, and a change in what a score means cannot show."
)


@dataclass(frozen=True)
class Assessment:
    """A finished result. Its frames refer to `measured.segments` by `id`; the whole table is 0."""

    run: Run
    origins: Sequence[Origin]
    measured: Measurements
    rows: Rows
    verdict: str
    metrics: pl.LazyFrame
    findings: pl.DataFrame
    # The open ones first.
    doubts: list[Doubt]
    notices: list[Notice]
    fairness: list[Fairness]
    changes: Changes | None
    gx_suite: dict[str, Any]
    gx_validation: dict[str, Any]
    # With `history`.
    news: News | None = None
    baseline_runs: Sequence[str] = ()
    baseline_day: str | None = None
    shifts: Sequence[Shift] = ()
    data: DataChecked = field(default_factory=DataChecked)

    @property
    def config(self) -> Config:
        return self.measured.plan.config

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
        threshold = ["threshold"] if any(check.has_threshold for check in config.checks) else []
        pooled = ["pooled_runs"] if config.monitor else []
        compared = ["compared"] if any(check.within for check in config.checks) else []
        streaks = ["since", "new"] if self.news else []
        stratum = ["open_stratum"] if self.measured.plan.sampled else []
        return [*PUBLIC_COLUMNS, *stratum, *threshold, *pooled, *compared, *streaks]

    @property
    def blocks_anew(self) -> bool:
        """Whether anything blocks that did not in the last run. A broken feed does until it is mended."""
        anew = self.findings.filter(BLOCKS, pl.col("new") | LACKS_ROWS)
        return self._doubts_block or bool(self.data.blocking) or bool(anew.height)

    def count(self, status: str, *, blocking: bool = True, allowed: bool = False) -> int:
        return self._counts.get((status, blocking, allowed), 0)

    @cached_property
    def _counts(self) -> dict[tuple[str, bool, bool], int]:
        counted = self.findings.group_by("status", "blocking", "allowed").len()
        return {(status, blocking, allowed): count for status, blocking, allowed, count in counted.rows()}

    @property
    def _doubts_block(self) -> bool:
        return self.config.strict and self.config.gated and bool(open_doubts(self.doubts))

    @property
    def summary(self) -> str:
        """The verdict's grounds in a sentence. Wherever the verdict is shown, this goes with it."""
        sentences = ["; ".join([*self._findings_counted(), *self._doubts_counted()]) + "."]
        if self.data.results:
            sentences.insert(0 if self.data.blocking else 1, self.data.summary)
        if self.config.expecting:
            sentences.append(_NOT_MEASURED)
        sentences += [notice.message for notice in self.notices if notice.code == "unchecked_segments"]
        if cluster := self.config.columns.cluster:
            sentences.append(f"Intervals allow for the clusters of {quoted([cluster])}.")
        if self.measured.plan.sampled and self.rows.unlabeled:
            sentences.append(f"Figures are estimates from {plural(self.rows.counted, 'labelled row')}.")
        return " ".join(sentences)

    def _findings_counted(self) -> Iterator[str]:
        total = plural(int(self.findings["blocking"].sum()), "finding")
        failed, unjudged = self.count("failed"), self.count("inconclusive")
        if failed:
            yield f"{failed:,} of {total} failed"
            if unjudged:
                yield f"{unjudged:,} could not be judged"
        elif unjudged:
            yield f"Nothing failed, but {unjudged:,} of {total} could not be judged"
        elif self.config.gated:
            yield f"{self.count('passed'):,} of {total} passed"
        else:
            yield "No check of severity error was set, so nothing was verified"
        if allowed := self.count("inconclusive", allowed=True):
            yield f"{allowed:,} {'more ' if unjudged else ''}could not be judged, which the config allows"
        yield from self._warnings_counted()

    def _warnings_counted(self) -> Iterator[str]:
        """With a total of their own, since they are no part of the verdict's."""
        statuses = self.findings["status"].filter(~self.findings["blocking"])
        warnings, unjudged = (int((statuses == status).sum()) for status in ("failed", "inconclusive"))
        counts = [plural(warnings, "warning")] * bool(warnings) + [f"{unjudged:,} not judged"] * bool(unjudged)
        if counts:
            total = plural(len(statuses), "more finding" if self.config.gated else "finding")
            yield f"{' and '.join(counts)} among {total} that cannot block"

    def _doubts_counted(self) -> Iterator[str]:
        if still_open := len(open_doubts(self.doubts)):
            verb = "blocks" if still_open == 1 else "block"
            yield plural(still_open, "doubt") + (f", which {verb}" if self._doubts_block else "")
        if accepted := len(self.doubts) - still_open:
            yield plural(accepted, "accepted doubt")


def headline_metrics(config: Config) -> list[str]:
    """The metrics that a summary shows: those that the checks bound, then the usual ones."""
    if not config.labelled:
        return [*dict.fromkeys(check.metric for check in config.expecting), "selection_rate"]
    checked = [check.metric for check in config.checks if config.binary or not METRICS[check.metric].per_class]
    return list(dict.fromkeys([*checked, *_USUAL_METRICS[config.task]]))


@np.errstate(divide="ignore", invalid="ignore", over="ignore")
def assess(
    counts: Counts,
    config: Config,
    run: Run,
    origins: Sequence[Origin],
    earlier: Counts | None = None,
    remarks: Sequence[Notice | Doubt] = (),
    past: Past | None = None,
    data: DataChecked | None = None,
    nights: Nights | None = None,
    judge: GxJudge | None = None,
) -> Assessment:
    """`earlier` holds the counts of a baseline run, and `remarks` the notices that arose in reading.

    `tune` has no `past`, and gives only the `nights` that tell which segments seldom have positives.
    """
    has_streaks = config.history and past is not None
    past, data = past or Past(), data or DataChecked()
    rows = account(counts, config, run.as_of)
    data.refuse_other_rows(rows.read - rows.filtered)
    measured = Measurements.of(counts, Plan.of(config), earlier)
    refuse_many_classes(measured)
    refuse_empty_strata(measured)
    questions = Questions.of(measured, earlier, usual_prevalence(past.nights or nights, measured))
    refuse_many_findings(questions.by_check)
    own_checks = [questions.measure_check(number, run.as_of) for number in range(len(config.checks))]
    measured_checks, of_pools = with_pools(own_checks, measured, past.pools, run.as_of)
    _refuse_only_warnings(measured_checks, config)
    # These come before the judge, whose library the command may still be importing.
    metrics, gaps = metric_table(measured), fairness(measured)
    found = [*table_doubts(measured, origins, run.as_of), *(doubt for _, doubt in copied_answers(measured, origins))]
    found += feed_doubts(past, measured)
    found += [*refusal_doubts(own_checks, measured), *strata_doubts(measured)]
    doubts, noted = sorted_out([*found, *notices(measured, measured_checks, run.as_of), *remarks, *of_pools], measured)
    judge = judge or GxJudge()
    if measured_checks:
        decided = decide(
            measured_checks, judge, strict=config.strict, doubts=len(open_doubts(doubts)), bad_data=bool(data.blocking)
        )
        doubts += finding_doubts(decided, measured)
        findings, outcome = described(decided, measured, measured_checks), decided.select(verdict()).item()
    else:
        findings, outcome = pl.DataFrame(schema=FINDINGS), "not_gated"
        judge(findings, [NOTHING_BLOCKS])
        if data.blocking:
            judge.demand_findings()
    judge.name_segments(findings)
    judge.add_results(result.as_gx() for result in data.results)
    news = None
    if has_streaks:
        findings, news = with_streaks(findings, past.last, str(run.as_of))
    return Assessment(
        run=run,
        origins=origins,
        measured=measured,
        rows=rows,
        verdict=data.verdict(outcome),
        metrics=metrics,
        findings=findings,
        doubts=sorted(doubts, key=lambda doubt: doubt.accepted),
        notices=noted,
        fairness=gaps,
        changes=changes(measured, headline_metrics(config)),
        gx_suite=judge.suite,
        gx_validation=judge.validation,
        news=news,
        data=data,
        baseline_runs=past.baseline_runs,
        baseline_day=past.baseline_day,
        shifts=shifts(questions.by_check) if config.stored_baseline else (),
    )


def _refuse_only_warnings(measured_checks: Sequence[MeasuredCheck], config: Config) -> None:
    softened = [number for number, check in enumerate(config.checks) if check.softening]
    if softened and not any(measured_check.findings["blocking"].any() for measured_check in measured_checks):
        raise InputError(
            f"{config.place('checks', softened[0], 'overrides')}: overrides with `severity: warning` leave no finding "
            "that can block, so nothing would be verified. Narrow their `where`, or add a check of severity error."
        )
