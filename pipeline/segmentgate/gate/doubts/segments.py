"""Doubts about the segments, and one record for each segment that is in doubt."""

import json
import re
from collections.abc import Callable, Iterator
from typing import Any

import polars as pl

from segmentgate.config.doubts import Doubt
from segmentgate.gate.acceptance import LISTED, accepted_in
from segmentgate.gate.doubts.chance import beyond_chance
from segmentgate.metrics.intervals import binomial
from segmentgate.metrics.measurements import Measurements
from segmentgate.metrics.segments import having
from segmentgate.phrases import NULL_SEGMENT, plural, printable, quoted, quoted_values
from segmentgate.plan.columns import CLASS_COLUMNS, key

_WORDS_FOR_TOTAL = "totals?|all|overall|sum|any|gesamt|summe|totale|totaal|tous|todos|итого|合計|合计|总计"
_TOTAL = re.compile(rf"(?i)[\W_]*((grand|sub)[ _-]?)?({_WORDS_FOR_TOTAL})[\W_]*|(total|all) .+|.+ total|\*")


def segment_doubts(measured: Measurements) -> Iterator[Doubt]:
    for find in (_blank_columns, _totals_rows, _unlabeled_segments):
        yield from find(measured)


def in_segments(
    kind: str, found: pl.DataFrame, measured: Measurements, seen: Callable[[dict[str, Any]], str], advice: str
) -> Iterator[Doubt]:
    """`found` has an `id` for each case, the worst first.

    A segment speaks for its crossings. Past the first few, one record stands for the rest.
    """
    if not found.height:
        return
    width = pl.col("segmentation").replace_strict(dict(enumerate(map(len, measured.plan.segmentations))))
    segments = measured.segments.with_columns(width=width, accepted=accepted_in(kind, measured))
    cases = found.unique("id", keep="first", maintain_order=True)
    cases = cases.hstack(segments.select(pl.exclude(cases.columns))[cases["id"]]).sort("width", maintain_order=True)
    for accepted in cases["accepted"].unique().sort():
        left = cases.filter(accepted=accepted)
        for _ in range(min(LISTED - (left.height > LISTED), left.height)):
            if not left.height:
                break
            case, left = left.row(0, named=True), left.slice(1)
            where = json.loads(case["segment"])
            if where:
                left = left.filter(~having(where, measured.plan, measured.counts, exactly=False))
            yield Doubt(kind, f"{printable(case['name'], 80)}: {seen(case)}. {advice}", {"where": where}, accepted)
        if left.height:
            names = quoted(left["name"].head(3))
            yield Doubt(kind, f"Likewise in {plural(left.height, 'more segment')}, such as {names}.", {}, accepted)


def _checked_columns(measured: Measurements) -> list[str]:
    plan = measured.plan
    covered = (columns for check in plan.blocking_checks for columns in plan.covered_by(check))
    return list(dict.fromkeys(column for columns in covered for column in columns))


def _blank_columns(measured: Measurements) -> Iterator[Doubt]:
    """Its one segment is the whole table again, so no part of the table was checked."""
    segments = measured.segments
    for column in _checked_columns(measured):
        if column not in measured.plan.config.filter and not segments[key(column)].filter(segments["present"]).count():
            yield Doubt(
                "blank_column",
                f"No row has a value in {quoted([column])}, so its segments could not be told apart. "
                "Check that the feed still fills it.",
                {"column": column},
            )


def _totals_rows(measured: Measurements) -> Iterator[Doubt]:
    """A table of counts is often a pivot table, whose margins would count every row again."""
    config, tables = measured.plan.config, measured.counts.cells
    if not config.columns.count:
        return
    advice = "as the others together, so it may be their total. Remove its rows from the table."
    classes = {name: rows for part in CLASS_COLUMNS for name, rows in _totals(tables[()], part, []) if name}
    for name, rows in classes.items():
        yield Doubt("totals_row", f"The class {quoted([name])} has {rows} {advice}", {"class": name})
    partitions = filter(measured.counts.partitions, tables)
    for column, cells in {column: tables[columns] for columns in partitions for column in columns}.items():
        for value, rows in _totals(cells, key(column), list(CLASS_COLUMNS)):
            subject = {"column": column, "value": value or NULL_SEGMENT}
            yield Doubt("totals_row", f"{quoted_values([value])} of {quoted([column])} has {rows} {advice}", subject)


def _totals(cells: pl.DataFrame, column: str, within: list[str]) -> Iterator[tuple[str | None, str]]:
    """Under a name that is not known, a total must be the sum of several others in each cell `within`."""
    own, others = pl.col("rows"), pl.col("rows").sum() - pl.col("rows")
    sizes = cells.group_by(column).agg(own.sum()).with_columns(others=others).sort(column)
    # Subtotals of a crossing count some rows twice on one side.
    for value, rows, rest in sizes.filter((own == others) | (own == 2 * others) | (2 * own == others)).rows():
        is_own = pl.col(column).eq_missing(pl.lit(value, pl.String))
        gaps = cells.group_by(*within, pl.lit(0)).agg(gap=pl.when(is_own).then(own).otherwise(-own).sum())["gap"]
        is_sum = len(gaps) > 2 and not gaps.cast(pl.Boolean).any() and (sizes.height > 2 or value is None)
        if is_sum or _TOTAL.fullmatch(value or ""):
            multiple = "" if rows == rest else "twice " if rows > rest else "half "
            yield value, f"{plural(rows, 'row')}, {multiple}as many"


def _unlabeled_segments(measured: Measurements) -> Iterator[Doubt]:
    config, rows = measured.plan.config, pl.sum_horizontal("rows", "invalid", "unlabeled")
    if not measured.segments["unlabeled"][0]:
        return
    checked = measured.among(measured.plan.covered_by(*config.blocking_checks))
    sized = measured.segments.filter("present", checked).select("id", "unlabeled", total=rows)
    shares = sized.with_columns(share=pl.col("unlabeled") / pl.col("total"))
    past = shares.filter(pl.col("share") > config.max_unlabeled)
    if not past.height:
        return
    unlabeled, total = (past[name].to_numpy().astype(float) for name in ("unlabeled", "total"))
    level = beyond_chance(config).shared(sized.height)
    # Clusters that come with the labels say nothing of the rows that have none.
    worth = 1.0 if config.labels_table else measured.model.design.worth_of_rows(past["id"].to_numpy(), level)
    low, _ = binomial(unlabeled * worth, (total - unlabeled) * worth, level)
    yield from in_segments(
        "unlabeled_segment",
        past.filter(pl.Series(low > config.max_unlabeled)).sort("share", descending=True, maintain_order=True),
        measured,
        lambda row: f"{row['unlabeled']:,} of {plural(row['total'], 'row')} have no label",
        f"That is past `max_unlabeled` ({config.max_unlabeled:g}), and the rest may not be typical. Label them.",
    )
