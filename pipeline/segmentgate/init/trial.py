"""Count the table as the draft reads it, and judge it as `run` will."""

from collections.abc import Sequence
from datetime import date

import polars as pl

from segmentgate.counting.engines import Counted, count
from segmentgate.errors import RowError
from segmentgate.gate.acceptance import open_doubts, worded
from segmentgate.gate.account import Rows, account
from segmentgate.gate.assertions import Assertion
from segmentgate.gate.assessment import Assessment, assess
from segmentgate.gate.decision import polars_judge
from segmentgate.gate.expectations import GxJudge
from segmentgate.gate.notices import reading_notices
from segmentgate.gate.origin import Origin
from segmentgate.init.draft import ConfigDraft
from segmentgate.metrics.measurements import Measurements
from segmentgate.phrases import printable, quoted
from segmentgate.plan.counting import count_spec
from segmentgate.plan.plan import Plan
from segmentgate.runs import Run


class _Forecast(GxJudge):
    """Makes the same comparisons without the seconds that Great Expectations takes to import. Nothing is exported."""

    def __call__(self, table: pl.DataFrame, assertions: Sequence[Assertion]) -> list[list[int]]:
        return [list(rows) for rows in polars_judge(table, assertions)]


def _tolerant(draft: ConfigDraft) -> dict[str, int]:
    return {"max_invalid": 1, "max_unlabeled": int(draft.labelled)}


def count_with_id(draft: ConfigDraft, candidates: list[str]) -> Counted:
    """With the first of these columns that is unique in the whole table, if any is."""
    for name in candidates:
        config = draft.config(columns=draft.roles | {"id": name}, **_tolerant(draft))
        try:
            counted = count(count_spec(config, date.today()))
        except RowError:
            draft.asides.append(f"Column {quoted([name])} repeats or is blank in some rows, so it is not the id.")
            continue
        draft.roles["id"] = name
        return counted
    return count(count_spec(draft.config(**_tolerant(draft)), date.today()))


def measure(draft: ConfigDraft, counted: Counted) -> tuple[Measurements, Rows]:
    config = draft.config(**_tolerant(draft))
    rows = account(counted.counts, config, date.today())
    return Measurements.of(counted.counts, Plan.of(config)), rows


def first_run(draft: ConfigDraft, counted: Counted) -> Assessment:
    """Doubts are not accepted for the user: each may be a wrong guess, or a broken feed."""
    config, run = draft.config(), Run.start()
    result = assess(
        counted.counts,
        config,
        run,
        [Origin.of(run, config, counted)],
        None,
        reading_notices(counted),
        judge=_Forecast(),
    )
    for doubt in open_doubts(result.doubts):
        draft.guesses.append(f"A doubt will block the first run. {worded(doubt)}")
    if result.verdict != "passed":
        draft.guesses.append(f"The first run's verdict will be {result.verdict}: {printable(result.summary)}")
    elif result.metrics.filter(id=0, metric="accuracy", value=1).collect().height:
        draft.guesses.append("The model is right in every row. Check that the label is not a copy of its answer.")
    return result
