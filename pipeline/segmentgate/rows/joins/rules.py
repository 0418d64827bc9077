"""What the tally of a join must show for the run to go on, and what it puts in doubt."""

import re
from collections.abc import Iterator, Sequence

from segmentgate.config.doubts import Doubt
from segmentgate.config.shaping import Window
from segmentgate.errors import InputError, RowError
from segmentgate.phrases import plural, quoted
from segmentgate.rows.joins.shares import Tally
from segmentgate.rows.joins.sides import Side
from segmentgate.rows.row_sources import PREDICTIONS


def refuse_bad_ids(tally: Tally, sides: Sequence[Side], drops_copies: bool) -> None:
    if tally.error:
        raise tally.error
    for side in sides:
        for kind, message in _faults(tally, side, drops_copies):
            if tally.counts[side.name, kind]:
                shown = tally.examples.get((side.name, kind))
                message += _of_spreadsheets(side, shown) if kind == "disputed" else ""
                raise RowError(message, f"One of them is {shown}.") if shown else InputError(message)
    for side in sides[1:]:
        _refuse_unmatched(tally, side)
        _refuse_deleted(tally, side)


def _faults(tally: Tally, side: Side, drops_copies: bool) -> Iterator[tuple[str, str]]:
    """Each kind of fault with its message, the most basic first."""

    def some(kind: str, noun: str) -> str:
        return plural(tally.counts[side.name, kind], noun)

    table, where = side.title, f"{quoted(side.id)} of {side.title}"
    yield (
        "inexact",
        f"the id {where} is a float, and {some('inexact', 'id')} cannot be exact at that size, so two may have become "
        "one. Write ids as integers or as text.",
    )
    yield "null", f"the id {where} is null or blank in {some('null', 'row')}. Give every row an id."
    yield "undated", f"`labels.latest_by` has no date in {some('undated', 'row')} of {table}. Give them dates."
    if side.name == "labels":
        settles = "at the same time, so `labels.latest_by` cannot settle it. Keep one row of each."
        remedy = "Keep one row of each, or name in `labels.latest_by` the time by which the latest stands."
        is_timed = side.lookup and side.lookup.latest_by
        disagree = f"{table} has rows that disagree for {some('disputed', 'id')}"
        yield "disputed", f"{disagree} {settles}" if is_timed else f"{disagree}. {remedy}"
    elif drops_copies:
        verb = "repeats" if tally.counts[side.name, "disputed"] == 1 else "repeat"
        yield (
            "disputed",
            f"{some('disputed', 'id')} of {table} {verb} in rows that disagree, and `repeats: drop` drops only copies. "
            "Keep one row of each, or add to `columns.id` the column that tells them apart.",
        )
    else:
        kind, noun = ("disputed", "id") if side.lookup else ("repeated", "row")
        yield (
            kind,
            f"the id {where} repeats in {some(kind, noun)}, which would count twice. Set `repeats: drop` if they are "
            "copies, or add to `columns.id` the column that tells them apart.",
        )


def _refuse_unmatched(tally: Tally, side: Side) -> None:
    assert side.lookup
    table, limit = side.title, side.lookup.max_unmatched or 0
    if not any(tally.files_of(side.name).values()):
        raise InputError(f"{table} has no rows. Check that the job before this one wrote them.")
    unmatched, ids = (tally.counts[side.name, kind] for kind in ("unmatched", "ids"))
    if not unmatched or (PREDICTIONS, "any") not in tally.examples:
        return
    shown = tally.examples[side.name, "unmatched"]
    if not tally.counts[side.name, "met"]:
        raise RowError(
            f"no id of {table} matches a prediction, of {ids:,}, which no `max_unmatched` allows. Check that "
            f"`{side.name}.id` and `columns.id` name the same id, and spell it alike: 7 is not 007."
            + _of_spreadsheets(side, shown),
            f"It has {shown}, and the predictions have {tally.examples[PREDICTIONS, 'any']}.",
        )
    if not side.lacks and unmatched / ids > limit:
        raise RowError(
            f"{_unmatched(tally, side)}, past `{side.name}.max_unmatched` ({limit:g}). A model looks better without "
            "its hard rows: score them too, or raise `max_unmatched` to the share that you accept."
            + _of_spreadsheets(side, shown),
            f"One of them is {shown}.",
        )


def _refuse_deleted(tally: Tally, side: Side) -> None:
    assert side.lookup
    if (ids := tally.counts[side.name, "ids"]) < (chosen := side.lookup.chosen or 0):
        raise InputError(
            f"{side.title} lists {plural(ids, 'id')}, and `labels.chosen` is {chosen:,}. A model looks better without "
            "its hard rows: put the deleted ones back, blank if nobody can label them. The same config and --seed "
            "choose them again. If this is another sample, use the keys that `sample` printed for it."
        )


def _of_spreadsheets(side: Side, shown: str | None) -> str:
    """The likely cause, where an id of a CSV that a person saved has become a number."""
    is_csv = side.name == "labels" and any(name.lower().endswith(".csv") for name in side.spec.source.input)
    if not (is_csv and re.search(r'"-?\d[\d.,]*(E\+\d+)?"', shown or "", re.IGNORECASE)):
        return ""
    return (
        " If a spreadsheet saved the file, it may have dropped leading zeros, or rounded long ids to 15 digits or to "
        "a form such as 1.23E+18. Then import the id column as text, and paste the labels beside the original ids."
    )


def _unmatched(tally: Tally, side: Side) -> str:
    unmatched, ids = (tally.counts[side.name, kind] for kind in ("unmatched", "ids"))
    verb = "has" if unmatched == 1 else "have"
    return f"{unmatched:,} of {plural(ids, 'id')} in {side.title} {verb} no prediction"


def doubts(tally: Tally, sides: Sequence[Side], window: Window | None) -> Iterator[Doubt]:
    for side in sides[1:]:
        assert side.lookup
        if facts := _left_out(tally, side, window):
            yield Doubt("unmatched_ids", facts, {"value": side.name})
        if (unlisted := tally.counts[side.name, "unlisted"]) and not (window and window.lag_days):
            absent = quoted([side.lookup.absent or ""])
            yield Doubt(
                "unsettled_labels",
                f"The labels do not list {plural(unlisted, 'id')}, which counted as {absent} "
                "though a label may yet arrive. Judge only rows that are old enough, with `window.lag_days`.",
            )
        if differing := tally.counts[side.name, "other labels"]:
            columns = quoted((side.carried[alias] for alias in side.compared), most=3)
            yield Doubt(
                "labels_differ",
                f"In {plural(differing, 'row')}, {columns} of {side.title} has another class than the label "
                "that was counted. Check that this run's labels are the true ones, and were not overwritten.",
            )


def _left_out(tally: Tally, side: Side, window: Window | None) -> str | None:
    """Why the model may have left out rows, though no limit is provably broken."""
    assert side.lookup
    if not (unmatched := tally.counts[side.name, "unmatched"]):
        return None
    if side.lacks:
        if window and window.column in side.lacks and _were_purged(tally, side, window):
            return None
        return (
            f"{_unmatched(tally, side)}. That table lacks {quoted(side.lacks)}, so they may lie outside the filter "
            "or window, as after old predictions are purged, or the model may have left them out. Add the column to it."
        )
    share = unmatched / (unmatched + tally.counts[side.name, "joined"])
    if share <= (side.lookup.max_unmatched or 0):
        return None
    return (
        f"{_unmatched(tally, side)}. That is {share:.1%} of those that the filter or window keeps, which is "
        f"past `{side.name}.max_unmatched`. Check that the model scored every row."
    )


def _were_purged(tally: Tally, side: Side, window: Window) -> bool:
    """Whether ids rise with time, and every unmatched one is older than the oldest prediction that is left.

    They rise if predictions outside the window reach below its own ids by half a day's worth or more.
    """
    if (PREDICTIONS, "kept") not in tally.spans:
        return False
    (first, last), (oldest, _) = tally.spans[PREDICTIONS, "kept"], tally.spans[PREDICTIONS, "every"]
    a_day = (last - first + 1) / window.days
    return tally.spans[side.name, "unmatched"][1] < oldest and first - oldest >= a_day / 2
