"""Count the table as the draft reads it, set floors under today's values, and judge it as `run` will."""

import math
from datetime import date

import polars as pl

from segmentgate.advice.first_config.draft import Draft
from segmentgate.counting.engines import Counted, count
from segmentgate.counting.spec import CountSpec
from segmentgate.errors import InputError, RowError
from segmentgate.gate.account import account
from segmentgate.gate.assessment import Assessment, assess
from segmentgate.gate.doubts.acceptance import open_doubts, worded
from segmentgate.gate.notices import reading_notices
from segmentgate.gate.origin import Origin
from segmentgate.metrics.measurements import Measurements
from segmentgate.phrases import decimal, printable, quoted, spaced
from segmentgate.runs import Run

_METRICS = {
    "binary": ("recall", "precision", "f1"),
    "multiclass": ("macro_f1", "accuracy"),
    "multilabel": ("micro_f1", "macro_f1"),
}
_TOLERANT = {"max_invalid": 1, "max_unlabeled": 1}
_MIN_SUPPORT = 30
_ROOM = 0.02
_LOWEST_FLOOR = 0.01


def count_with_id(draft: Draft, candidates: list[str]) -> Counted:
    """With the first of these columns that is unique in the whole table, if any is."""
    for name in candidates:
        config = draft.config(columns=draft.roles | {"id": name}, **_TOLERANT)
        try:
            counted = count(CountSpec.of(config, date.today()))
        except RowError:
            draft.guesses.append(f"Column {quoted([name])} repeats or is blank in some rows, so it is not the id.")
            continue
        draft.roles["id"] = name
        return counted
    return count(CountSpec.of(draft.config(**_TOLERANT), date.today()))


def set_floors(draft: Draft, counted: Counted) -> None:
    config = draft.config(**_TOLERANT)
    rows, measured = account(counted.counts, config, date.today()), Measurements.of(counted.counts, config)
    total = pl.sum_horizontal("rows", "invalid", "unlabeled")
    worst = measured.segments.select((pl.col("invalid") / total).max()).item()
    for key, share in (("max_invalid", worst), ("max_unlabeled", rows.unlabeled / rows.read)):
        if share:
            draft.values[key] = math.ceil(share * 100 + 1e-9) / 100 if share < 1 else 1
            draft.guesses.append(
                f"{getattr(rows, key[4:]):,} rows are {key[4:]}, so `{key}` is {draft.values[key]}. Check why."
            )
    names = _METRICS[config.task]
    metrics = measured.table().filter(pl.col("metric").is_in(names)).drop_nulls("value")
    if not metrics.height:
        raise InputError("no metric is defined on these rows. Check the label column, and --positive.")
    support = min(_MIN_SUPPORT, *metrics.filter(id=0)["support"])
    draft.values |= {"evidence": {"min_support": support, "allow": ["low_support", "undefined"]}, "strict": True}
    judged = metrics.filter(pl.col("support") >= support).sort("value", "id")
    for name in names:
        for number, value in judged.filter(metric=name).select("id", "value").head(1).rows():
            floor = max(math.floor(round((value - _ROOM) * 100, 9)) / 100, _LOWEST_FLOOR)
            where = spaced(printable(measured.segments["name"][number], 60))
            today = f"today {decimal(value)} at its lowest, in {where}"
            if value < floor:  # A floor of 0 would verify nothing.
                draft.guesses.append(f"The first run will fail: {name} is {today}.")
            draft.values.setdefault("checks", []).append({"metric": name, "min": floor})
            draft.today.append(today)


def first_run(draft: Draft, counted: Counted) -> Assessment:
    """Doubts are not accepted for the user: each may be a wrong guess, or a broken feed."""
    config, run = draft.config(), Run.start()
    result = assess(counted.counts, config, run, [Origin.of(run, config, counted)], None, reading_notices(counted))
    for doubt in open_doubts(result.doubts):
        draft.guesses.append(f"A doubt will block the first run. {worded(doubt)}")
    if result.verdict != "passed":
        draft.guesses.append(f"The first run's verdict will be {result.verdict}: {printable(result.summary)}")
    elif result.metrics.filter(id=0, metric="accuracy", value=1).height:
        draft.guesses.append("The model is right in every row. Check that the label is not a copy of its answer.")
    return result
