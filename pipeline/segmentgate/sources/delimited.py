"""CSV and TSV, streamed as text. Nothing is inferred here, so `NA` and `007` stay as typed."""

import codecs
import csv
import hashlib
import io
import re
from collections import defaultdict
from collections.abc import Collection, Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import accumulate, groupby, islice

import polars as pl
import pyarrow as pa
import pyarrow.csv

from segmentgate.config.fields import loose
from segmentgate.config.shaping import Csv
from segmentgate.errors import InputError
from segmentgate.phrases import plural, quoted
from segmentgate.sources.files import Entry, reading
from segmentgate.sources.memory import from_arrow
from segmentgate.sources.table import Chunk, Table, Wanted, locate, selected
from segmentgate.sources.versions import refuse_changed, version_of

_SEPARATORS = ",;\t|"
# After a byte-order mark in the middle of a file, quotes are left as they stand.
_AROUND_NAMES = '\ufeff" \t\xa0'
_HEAD_BYTES = 1 << 16
_BLOCK_BYTES = 1 << 22
_GLANCE_BLOCKS = 64
_TITLE_LINES = 50
_CHUNK_ROWS = 250_000
_PIECE_BYTES = 1 << 28


@dataclass(frozen=True)
class Header:
    lines_above: int
    separator: str
    names: list[str]
    # Whether a row of blanks is a row, as it is where every column holds a set.
    has_blank_rows: bool = False


@dataclass(frozen=True)
class CsvPiece:
    files: list[tuple[Entry, Header, dict[str, int | str], Hashable]]
    encoding: str

    def chunks(self) -> Iterator[Chunk]:
        separator = self.files[0][1].separator
        frames: list[pl.DataFrame] = []
        rows: defaultdict[str | None, int] = defaultdict(int)
        for file, header, located, version in self.files:
            for frame in _rows_of_version(file, version, header, self.encoding):
                _refuse_swallowed_rows(frame, file, header, next(iter(located.values())))
                frames.append(selected(frame, located, file.partitions))
                rows[file.identity] += frame.height
                if sum(rows.values()) >= _CHUNK_ROWS:
                    yield Chunk(pl.concat(frames).rechunk().lazy(), rows, separator)
                    frames, rows = [], defaultdict(int)
        if frames:
            yield Chunk(pl.concat(frames).lazy(), rows, separator)


def add_csv(
    table: Table,
    files: Sequence[Entry],
    wanted: Wanted,
    options: Csv,
    glance: bool,
    blank_columns: Collection[str] = (),
) -> None:
    opened = []
    for file in files:
        version = version_of(file)
        header = read_header(file, wanted, options)
        header = replace(header, has_blank_rows=set(map(loose, header.names)) <= set(map(loose, blank_columns)))
        opened.append((file, header, locate(wanted, header.names, list(file.partitions), file.location), version))
        table.files.append(file.record(None, _fingerprint(file, options.encoding, _GLANCE_BLOCKS if glance else None)))
    shares = [size // _PIECE_BYTES for size in accumulate(file.size or 0 for file in files)]
    for _, members in groupby(zip(opened, shares, strict=True), lambda pair: (pair[0][1].separator, pair[1])):
        table.pieces.append(CsvPiece([member for member, _ in members], options.encoding))


@contextmanager
def _opened(file: Entry, encoding: str) -> Iterator[pa.NativeFile]:
    try:
        with reading(file.location), file.stream(file.compression) as stream:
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
        cause = cause.partition("\n")[0]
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
                named = len(hints.intersection(map(loose, names)))
                tabular = named > 1 or (filled > 1 and len(names) == len(below))
                candidates.append(((named, tabular, -start, filled), start, separator, names))
    if not candidates:
        raise InputError(f"{file.location} has no header. Write it again, with a line that names the columns.")
    _, start, separator, names = max(candidates, key=lambda candidate: candidate[0])
    if len(names) == 1 and loose(names[0]) not in hints:
        raise InputError(
            f"{file.location} seems to have one column, {quoted(names)}. Name what separates its fields in "
            "`csv.separator`, or save it with commas."
        )
    above = csv.reader(lines[:start], delimiter=separator)
    if sum(sum(map(bool, record)) >= max(3, len(names) - 1) for record in above) > 1:
        raise InputError(
            f"{file.location} has rows above the header on line {start + 1}, which would go uncounted. "
            "Remove them, or give each table a file and a header of its own."
        )
    return Header(start, separator, names)


def _fingerprint(file: Entry, encoding: str, blocks: int | None) -> str:
    """A hash of the head, by which a file is recognised after rows were appended, and one of the rest, if any.

    The text is decoded on the way: Arrow would print a traceback on a ragged row that it cannot decode.
    """
    decoder = codecs.getincrementaldecoder(encoding)()
    rest, longer = hashlib.sha256(), False
    with _opened(file, encoding) as stream:
        head = stream.read(_HEAD_BYTES)
        decoder.decode(head)
        for block in islice(iter(lambda: stream.read(_BLOCK_BYTES), b""), blocks):
            decoder.decode(block)
            rest.update(block)
            longer = True
        decoder.decode(b"", final=not stream.read(1))
    hashes = [hashlib.sha256(head), rest] if longer else [hashlib.sha256(head)]
    return ":".join(["text", *(each.hexdigest()[:32] for each in hashes)])


def _rows_of_version(file: Entry, version: Hashable, header: Header, encoding: str) -> Iterator[pl.DataFrame]:
    refuse_changed(file, version)
    try:
        yield from _rows(file, header, encoding)
    except InputError:
        refuse_changed(file, version)
        raise
    refuse_changed(file, version)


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
    with _opened(file, encoding) as stream:
        for batch in pyarrow.csv.open_csv(stream, read, parse, convert):
            if ragged:
                break
            rows = from_arrow(batch) if header.has_blank_rows else _without_empty_rows(from_arrow(batch))
            if (rows := _without_headers(rows, file, header)).height:
                yield rows
    if ragged:
        row = ragged[0]
        raise InputError(
            f"{file.location}, row {row.number}: {plural(row.actual_columns, 'field')} where the header has "
            f"{row.expected_columns}. Quote values that hold {header.separator!r}, close every quote, "
            "and remove notes below the table."
        )


def _without_empty_rows(frame: pl.DataFrame) -> pl.DataFrame:
    return frame.filter(pl.any_horizontal(pl.all().str.strip_chars() != ""))


def _without_headers(frame: pl.DataFrame, file: Entry, header: Header) -> pl.DataFrame:
    """The header comes again where files were joined end to end."""
    names = [_bare(name) for name in header.names]
    is_name = pl.exclude("index").str.strip_chars(_AROUND_NAMES).str.to_lowercase().is_in(names)
    # The first column alone rules out nearly every row.
    candidates = frame.with_row_index().filter(frame.select(pl.first()).select(is_name).to_series())
    headers = []
    for index, *fields in candidates.filter(pl.all_horizontal(is_name)).iter_rows():
        if (found := list(map(_bare, fields))) == names:
            headers.append(index)
        elif sorted(found) == sorted(names):
            raise InputError(
                f"{file.location} has a second header, in another order: {quoted(fields)}. "
                "Keep the tables in separate files, and name their folder."
            )
    return frame.remove(pl.int_range(pl.len()).is_in(headers)) if headers else frame


def _bare(name: str) -> str:
    return name.strip(_AROUND_NAMES).lower()


def _refuse_swallowed_rows(frame: pl.DataFrame, file: Entry, header: Header, label: int | str) -> None:
    """A stray quote makes one value of all up to the next quote or the end, and the row may still look whole."""
    if (broken := frame.filter(pl.any_horizontal(pl.all().str.contains("[\r\n]")))).is_empty():
        return
    labels = set(frame.to_series(label).unique()) if isinstance(label, int) else set()
    for fields in broken.iter_rows():
        lines = re.split(r"\r\n|\r|\n", header.separator.join(fields))
        rows = [line.split(header.separator) for line in lines if line]
        # Two lines of a real note may have a row's number of commas by chance, but hardly a label between them.
        if (
            len(rows) > 1
            and all(len(row) == len(fields) for row in rows)
            and (len(lines) > 2 or (isinstance(label, int) and rows[1][label] in labels))
        ):
            raise InputError(
                f"{file.location}: a quote in the row {quoted(lines[:1])} is not closed there, "
                "so the rows below it ran together. Close or remove it."
            )
