"""Excel workbooks, as people save them: a title above the header, sheets of notes, numbers as text."""

import io
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from datetime import date, datetime
from functools import lru_cache
from importlib.util import find_spec
from typing import Any

import polars as pl

from segmentgate.config.doubts import Doubt
from segmentgate.config.fields import loose
from segmentgate.errors import InputError
from segmentgate.phrases import quoted
from segmentgate.sources.files import Entry, decoding
from segmentgate.sources.json_types import EXACT_INTEGERS
from segmentgate.sources.memory import BATCH_ROWS
from segmentgate.sources.table import Table, Wanted, locate, selected
from segmentgate.sources.text import Fingerprint, TextPiece, damaged
from segmentgate.sources.versions import Version

_TITLE_ROWS = 50
# A blank cell is an empty text.
Row = list[Any]


@dataclass(frozen=True)
class _Sheet:
    title: str
    above: list[Row]
    names: list[str]
    rows: list[Row]

    def named(self, expected: Collection[str]) -> int:
        return _named(self.names, expected)


@dataclass(frozen=True)
class _Part:
    version: Version
    rows: pl.DataFrame

    def frames(self) -> Iterator[pl.DataFrame]:
        yield self.rows


def workbook_columns(file: Entry, expected: Collection[str]) -> list[str]:
    return _sheets(Version.of(file), expected)[0].names


def add_workbooks(table: Table, files: Sequence[Entry], wanted: Wanted) -> None:
    for version in map(Version.of, files):
        file = version.file
        sheet, *others = _sheets(version, wanted)
        where = f"the sheet {quoted([sheet.title])} of {file.location}"
        located = locate(wanted, sheet.names, list(file.partitions), where)
        _refuse_rows_above(sheet, where)
        _refuse_rivals(sheet, others, wanted, file)
        table.unread += [_unread(other, file) for other in others if other.rows and other.named(wanted) > 1]
        used = list(dict.fromkeys(at for at in located.values() if isinstance(at, int))) or [0]
        cells = pl.DataFrame({str(at): _column([row[at] for row in sheet.rows]) for at in used})
        located = {name: used.index(at) if isinstance(at, int) else at for name, at in located.items()}
        table.files.append(file.record(cells.height, _contents(version)[1]))
        if cells.height:
            table.pieces.append(TextPiece([_Part(version, selected(cells, located, file.partitions))], BATCH_ROWS))


def _refuse_rows_above(sheet: _Sheet, where: str) -> None:
    if sum(_filled(row) >= max(3, _filled(sheet.names) - 1) for row in sheet.above) > 1:
        raise InputError(f"{where} has rows above its header, which would go uncounted. Give each table its own file.")


def _refuse_rivals(sheet: _Sheet, others: Sequence[_Sheet], wanted: Wanted, file: Entry) -> None:
    if rivals := [other.title for other in others if other.rows and other.named(wanted) == sheet.named(wanted)]:
        raise InputError(
            f"the sheets {quoted([sheet.title, *rivals])} of {file.location} each have the columns, and may hold the "
            "same rows. Save those that you mean as files of their own, and list them under `input`."
        )


def _unread(sheet: _Sheet, file: Entry) -> Doubt:
    return Doubt(
        "unread_files",
        f"The sheet {quoted([sheet.title])} of {file.location} has only some of the columns, and was not read. "
        "If it is data, give it the others and a file of its own.",
        {"path": file.location},
    )


def _sheets(version: Version, expected: Collection[str]) -> list[_Sheet]:
    """The likeliest first: that which names the most expected columns, or else the longest."""
    sheets = [_sheet(title, rows, expected) for title, rows in _contents(version)[0].items() if rows]
    if not sheets:
        raise InputError(f"{version.file.location} has no cell with a value. Write it again.")
    return sorted(sheets, key=lambda sheet: (sheet.named(expected), len(sheet.rows)), reverse=True)


def _sheet(title: str, rows: list[Row], expected: Collection[str]) -> _Sheet:
    """The header is the first row that names the most expected columns, or else the first wider than a title."""
    top = [[_text(cell) or "" for cell in row] for row in rows[:_TITLE_ROWS]]
    widest = max(map(_filled, top))
    at = max(range(len(top)), key=lambda at: (_named(top[at], expected), 2 * _filled(top[at]) > widest, -at))
    return _Sheet(title, rows[:at], top[at], [row for row in rows[at + 1 :] if row != rows[at]])


def _named(names: Sequence[str], expected: Collection[str]) -> int:
    return len(set(map(loose, names)).intersection(map(loose, expected)))


def _filled(cells: Collection[Any]) -> int:
    return sum(not _is_blank(cell) for cell in cells)


def _is_blank(cell: object) -> bool:
    return isinstance(cell, str) and not cell.strip()


@lru_cache(maxsize=1)
def _contents(version: Version) -> tuple[dict[str, list[Row]], str]:
    """Each sheet's rows that are not blank, and a fingerprint. Cached, since columns are asked for before rows."""
    file = version.file
    if find_spec("python_calamine") is None:
        raise InputError(
            f"{file.location} is a workbook, which needs the extra `excel`. "
            'Install it from the segmentgate checkout: pip install ".[excel]".'
        )
    from python_calamine import CalamineError, CalamineWorkbook

    with version.unchanged(), decoding(file, damaged), file.open() as source:
        content = source.read()
    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        sheets = {title: _rows(book.get_sheet_by_name(title, load_merged_cells=True)) for title in book.sheet_names}
    except CalamineError as error:
        raise InputError(
            f"{file.location} is damaged, has a password, or is no workbook ({error}). Save it again as .xlsx."
        ) from None
    fingerprint = Fingerprint()
    fingerprint.add(content)
    return sheets, str(fingerprint)


def _rows(sheet: Any) -> list[Row]:
    """A merged cell's value holds for every row that it spans, as a reader sees it."""
    rows = sheet.to_python(skip_empty_area=False)
    filled = [row for row in rows if _filled(row)]
    for (top, left), (bottom, _) in sheet.merged_cell_ranges or ():
        for row in rows[top + 1 : bottom + 1]:
            row[left : left + 1] = rows[top][left : left + 1]
    return filled


def _column(cells: list[Any]) -> pl.Series:
    """In its own type where all cells have one, and else as text, which is read as a CSV's would be."""
    values = [None if _is_blank(cell) else _whole(cell) for cell in cells]
    kinds = {type(value) for value in values if value is not None}
    if kinds <= {int, float} or kinds <= {date, datetime} or kinds == {bool}:
        return pl.Series(values, strict=False)
    return pl.Series(map(_text, values), dtype=pl.String)


def _whole(cell: Any) -> Any:
    """Excel stores every number as a float."""
    return int(cell) if isinstance(cell, float) and cell.is_integer() and abs(cell) < EXACT_INTEGERS else cell


def _text(cell: Any) -> str | None:
    return None if cell is None else str(cell).lower() if isinstance(cell, bool) else str(_whole(cell))
