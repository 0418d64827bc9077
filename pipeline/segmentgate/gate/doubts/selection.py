"""Doubts about which rows were kept, and about values that the config lists."""

from collections.abc import Iterator
from datetime import date, timedelta

from segmentgate.config.doubts import Doubt
from segmentgate.metrics.measurements import Measurements
from segmentgate.metrics.segments import stored
from segmentgate.phrases import NULL_SEGMENT, quoted, quoted_values
from segmentgate.plan.columns import key
from segmentgate.plan.seen import SIMILAR, similar_to

_SATURDAY = 5


def selection_doubts(measured: Measurements, as_of: date) -> Iterator[Doubt]:
    similar = dict.fromkeys([*_similar_in_rows(measured), *_similar_in_checks(measured)])
    for column, value in similar:
        yield Doubt(
            "similar_values",
            f"Some rows have {quoted([value])} in {quoted([column])}, which the config lists only in another letter "
            "case, so they were treated as other rows. List it too, or spell the rows alike.",
            {"column": column, "value": value},
        )
    if measured.counts.kept_values:  # Saved counts were selected by their own runs.
        yield from _empty_days(measured, as_of)
        yield from _unused_filters(measured)


def _similar_in_rows(measured: Measurements) -> list[tuple[str, str]]:
    """Of the filter, the thresholds and the groups, which counting looked for."""
    marked = ((name, value) for name, value in measured.counts.kept_values if name and value)
    return sorted((name.removeprefix(SIMILAR), value) for name, value in marked if name.startswith(SIMILAR))


def _similar_in_checks(measured: Measurements) -> Iterator[tuple[str, str]]:
    segments = measured.segments
    for check in measured.plan.blocking_checks:
        named = [stored(where, measured.counts) for where in (check.only, *(o.where for o in check.overrides)) if where]
        for column in dict.fromkeys(column for where in named for column in where if key(column) in segments):
            values = segments[key(column)].filter(segments["present"])
            yield from ((column, value) for value in similar_to([where.get(column) for where in named], values))


def _empty_days(measured: Measurements, as_of: date) -> Iterator[Doubt]:
    if not (window := measured.plan.config.window):
        return
    days = [window.span(as_of)[0] + timedelta(offset) for offset in range(window.days)]
    empty = {day for day in days if (None, str(day)) not in measured.counts.kept_values}
    weekends = [[day for day in days if day.weekday() == weekday] for weekday in (_SATURDAY, _SATURDAY + 1)]
    closed = [each for each in weekends if each and empty.issuperset(each)]
    advice = "Check that the predictions were written."
    # A feed that rests on that day in two weeks or more has the habit.
    if closed and max(map(len, closed)) == 1:
        weekend = quoted(each[0] for each in closed)
        yield Doubt(
            "empty_days", f"The window had no rows on {weekend}, at the weekend. {advice}", {"value": "weekend"}
        )
    for day in sorted(empty.difference(*closed)):
        yield Doubt("empty_days", f"The window had no rows on {day}. {advice}", {"value": str(day)})


def _unused_filters(measured: Measurements) -> Iterator[Doubt]:
    counts = measured.counts
    for column, values in measured.plan.config.filter.items():
        for value in values:
            if (column, stored({column: value}, counts)[column]) not in counts.kept_values:
                yield Doubt(
                    "unused_filter",
                    f"`filter` keeps {quoted_values([value])} of {quoted([column])}, but no row kept has that. "
                    "Check how the rows spell it.",
                    {"column": column, "value": value or NULL_SEGMENT},
                )
