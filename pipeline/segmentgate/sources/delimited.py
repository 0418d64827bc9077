"""CSV and TSV, streamed as text. Nothing is inferred here, so `NA` and `007` stay as typed."""

import codecs
import csv
import hashlib
import io
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import groupby, islice

import polars as pl
import pyarrow as pa
import pyarrow.csv

from segmentgate.config.shaping import Csv
from segmentgate.errors import InputError
from segmentgate.phrases import plural
from segmentgate.sources.files import Entry, reading
from segmentgate.sources.memory import from_arrow
from segmentgate.sources.table import Chunk, Table, Wanted, locate, loose, selection

_SEPARATORS = ",;\t|"
_HEAD_BYTES = 1 << 16
_TITLE_LINES = 50
_CHUNK_ROWS = 250_000
_PIECE_BYTES = 1 << 28


@dataclass(frozen=True)
class Header:
    lines_above: int
    separator: str
    names: list[str]
    fingerprint: str


@dataclass(frozen=True)
class CsvPiece:
    files: list[tuple[Entry, Header, dict[str, int | str]]]
    encoding: str

    def chunks(self) -> Iterator[Chunk]:
        separator = self.files[0][1].separator
        frames: list[pl.DataFrame] = []
        rows: defaultdict[str | None, int] = defaultdict(int)
        for file, header, located in self.files:
            for frame in _rows(file, header, self.encoding):
                frames.append(frame.select(selection(located, file.partitions)))
                rows[file.identity] += frame.height
                if sum(rows.values()) >= _CHUNK_ROWS:
                    yield Chunk(pl.concat(frames).lazy(), rows, separator)
                    frames, rows = [], defaultdict(int)
        if frames:
            yield Chunk(pl.concat(frames).lazy(), rows, separator)


def add_csv(table: Table, files: Sequence[Entry], wanted: Wanted, options: Csv) -> None:
    opened = []
    for file in files:
        header = read_header(file, wanted, options)
        opened.append((file, header, locate(wanted, header.names, list(file.partitions), file.location)))
        table.files.append(file.record(None, header.fingerprint))
    size = 0

    def piece_of(item: tuple[Entry, Header, object]) -> tuple[str, int]:
        nonlocal size
        size += item[0].size or 0
        return item[1].separator, size // _PIECE_BYTES

    table.pieces += [CsvPiece(list(members), options.encoding) for _, members in groupby(opened, piece_of)]


@contextmanager
def _opened(file: Entry, encoding: str) -> Iterator[pa.NativeFile]:
    try:
        with reading(file.location), file.filesystem.open_input_stream(file.path) as stream:
            yield stream
    except (UnicodeError, pa.ArrowInvalid, OSError) as error:
        if isinstance(error, OSError) and (error.errno or "AWS Error" in str(error)):
            raise
        if isinstance(error, UnicodeError) or "UTF8" in str(error):
            raise InputError(
                f"{file.location} is not text in {encoding}. Save it as CSV in UTF-8, "
                "or name its encoding in `csv.encoding`, such as cp1252 or utf-16."
            ) from None
        cause = "a quote is never closed, or a row is over 1 MB" if "straddl" in str(error) else str(error)[:100]
        raise InputError(f"{file.location} is damaged or cut short ({cause}). Write it again.") from None


def read_header(file: Entry, expected: Collection[str], options: Csv) -> Header:
    """The first line that names the most expected columns, or else the first as wide as the line below it."""
    with _opened(file, options.encoding) as stream:
        head = stream.read(_HEAD_BYTES)
        text = codecs.getincrementaldecoder(options.encoding)().decode(head).removeprefix("\ufeff")
        if "\0" in text:
            raise UnicodeError
    lines = list(islice(io.StringIO(text, newline=""), 2 * _TITLE_LINES))
    hints = set(map(loose, expected))
    candidates = []
    for separator in options.separator or _SEPARATORS:
        for start in range(min(len(lines), _TITLE_LINES)):
            records = csv.reader(lines[start:], delimiter=separator)
            names = next(records, [])
            below = next(filter(any, records), names)
            if filled := sum(map(bool, names)):
                fit = (len(hints.intersection(map(loose, names))), filled > 1 and len(names) == len(below))
                candidates.append(((*fit, -start, filled), start, separator, names))
    if not candidates:
        raise InputError(f"{file.location} has no header. Write it again, with a line that names the columns.")
    _, start, separator, names = max(candidates, key=lambda candidate: candidate[0])
    # Of the start only, so that a file is still recognised after rows were appended.
    return Header(start, separator, names, "text:" + hashlib.sha256(head).hexdigest()[:32])


def _rows(file: Entry, header: Header, encoding: str) -> Iterator[pl.DataFrame]:
    """Every column is read: a reader that skips some cannot see that a row is ragged, or wholly empty."""
    ragged: list[pyarrow.csv.InvalidRow] = []

    def sort_out(row: pyarrow.csv.InvalidRow) -> str:
        if row.text.strip(f'{header.separator}" \t\xa0\x1a') and not ragged:
            ragged.append(row)
        return "skip"

    names = [str(position) for position in range(len(header.names))]
    read = pyarrow.csv.ReadOptions(
        use_threads=False, skip_rows=header.lines_above, column_names=names, encoding=encoding
    )
    parse = pyarrow.csv.ParseOptions(delimiter=header.separator, newlines_in_values=True, invalid_row_handler=sort_out)
    convert = pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()))
    last_field = ""
    is_empty = pl.all_horizontal(pl.all().str.strip_chars() == "")
    # The header comes again where files were joined end to end.
    is_header = pl.all_horizontal(pl.nth(position) == name for position, name in enumerate(header.names))
    with _opened(file, encoding) as stream:
        for batch in pyarrow.csv.open_csv(stream, read, parse, convert):
            frame = from_arrow(batch)
            if ragged:
                break
            if frame.height:
                last_field = frame[-1, -1]
                if (rows := frame.filter(~is_empty & ~is_header)).height:
                    yield rows
    if ragged:
        row = ragged[0]
        raise InputError(
            f"{file.location}, row {row.number}: {plural(row.actual_columns, 'field')} where the header has "
            f"{row.expected_columns}. Quote values that hold {header.separator!r}, and remove notes below the table."
        )
    if any(line.count(header.separator) == len(names) - 1 for line in last_field.splitlines()[1:]):
        raise InputError(
            f"{file.location}: a quote is never closed, so the last rows ran together. Close or remove it."
        )
