"""compare.html."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, BinaryIO
from urllib.parse import quote

import polars as pl

from segmentgate.candidates.differences import AHEAD, BEHIND, FINDING, LEVEL
from segmentgate.candidates.ranking import Contest
from segmentgate.config.checks import Check
from segmentgate.reports import contest as words
from segmentgate.reports.names import with_class
from segmentgate.reports.page.rendering import asset, render

_CHECKS, _CELLS, _LEAST_ROWS, _MOST_ROWS = 30, 12_000, 10, 100


@dataclass(frozen=True)
class Board:
    """One check: a row for each segment, with a cell for each candidate that has a finding there."""

    check: Check
    rows: list[tuple[str, list[dict[str, Any] | None]]]
    left_out: int


def write_compare_page(contest: Contest, folders: Mapping[str, str], file: BinaryIO) -> None:
    first = contest.ranked[0].result
    render(
        "compare.html",
        file,
        style=asset("page.css", "compare.css"),
        run=first.run,
        contest=contest,
        config=first.config,
        headline=words.headline(contest),
        grounds=words.grounds(contest),
        notes=words.notes(contest),
        reasons=[words.reason(each) for each in contest.ranked],
        links=[f"{quote(folders[each.name], safe='')}/report.html" for each in contest.ranked],
        names=[each.name for each in contest.ranked],
        positions=(AHEAD, LEVEL, BEHIND),
        boards=_boards(contest),
    )


def _boards(contest: Contest) -> list[Board]:
    """Where not all fit, the rows in which somebody does not pass come first, and then those with a real difference."""
    checks, count = contest.ranked[0].result.config.checks, len(contest.ranked)
    rows = contest.differences.group_by(FINDING).agg(
        pl.col("id", "rank").min(),
        pl.first("name"),
        all_pass=(pl.col("standing") == "passed").all(),
        all_level=(pl.col("position") != BEHIND).all(),
    )
    rows = rows.sort(pl.col("id") != 0, "all_pass", "all_level", "rank", *FINDING)
    numbers = sorted(rows.sort("all_pass", maintain_order=True)["number"].unique(maintain_order=True).head(_CHECKS))
    most = min(max(_CELLS // (count * max(len(numbers), 1)), _LEAST_ROWS), _MOST_ROWS)
    boards = []
    for number in numbers:
        own = rows.filter(number=number)
        shown = own.head(most).sort("id", "class", "segment").select(*FINDING, "name").with_row_index("row")
        lines = [(with_class(name, of), [None] * count) for name, of in shown.select("name", "class").rows()]
        board = Board(checks[number], list(lines), own.height - shown.height)  # type: ignore[arg-type]
        for cell in contest.differences.join(shown.drop("name"), FINDING, nulls_equal=True).iter_rows(named=True):
            board.rows[cell["row"]][1][cell["candidate"]] = cell
        boards.append(board)
    return boards
