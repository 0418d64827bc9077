"""CSV and TSV, streamed as text. Nothing is inferred here, so `NA` and `007` stay as typed."""

import codecs
import csv
import io
import re
import weakref
from collections.abc import Collection, Generator, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import groupby, islice
from threading import Event

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from segmentgate.config.fields import loose
from segmentgate.config.shaping import Csv, Source
from segmentgate.errors import InputError
from segmentgate.phrases import plural, quoted
from segmentgate.sources.escapes import Unescaper, refuse_backslashes, unescaped
from segmentgate.sources.files import Entry, decoding
from segmentgate.sources.plain_csv import MOST_ROW_BYTES, plain_rows
from segmentgate.sources.table import Located, Table, Wanted, locate, selected
from segmentgate.sources.text import HEAD_BYTES, Fingerprint, TextPiece, damaged, packed, side_by_side
from segmentgate.sources.versions import Version

_SEPARATORS = ",;\t|"
# After a byte-order mark in the middle of a file, quotes are left as they stand.
_AROUND_NAMES = '\ufeff" \t\xa0'
_BLOCK_BYTES = 1 << 22
_LONG_ROW = f"a quote is never closed, or a row is over {MOST_ROW_BYTES >> 20} MB"
# What a crash or an unfinished download leaves in the place of rows. The row around it may still look whole.
_UNWRITTEN_SECTOR = bytes(512)
_HASHED_BYTES = 1 << 20
_GLANCE_BLOCKS = 256
_TITLE_LINES = 50
_CHUNK_ROWS = 250_000
_CHUNK_VALUES = 4_000_000
_RELEASE_SECONDS = 1


@dataclass(frozen=True)
class Header:
    lines_above: int
    separator: str
    names: list[str]
    # Unless quotes are doubled.
    escape: str | None = None


@dataclass(frozen=True)
class _Place:
    offset: int = 0
    rows: int = 0


@dataclass(frozen=True)
class _Part:
    version: Version
    header: Header
    located: Located
    encoding: str
    # Where every column holds a set, a row of blanks is a row.
    keeps_blank_rows: bool

    def frames(self) -> Iterator[pl.DataFrame]:
        used = list(dict.fromkeys(at for at in self.located.values() if isinstance(at, int))) or [0]
        located = {name: used.index(at) if isinstance(at, int) else at for name, at in self.located.items()}
        return (selected(rows, located, self.version.file.partitions) for rows in self._rows(used) if rows.height)

    def _rows(self, used: list[int]) -> Iterator[pl.DataFrame]:
        file, label = self.version.file, next(iter(self.located.values()))
        if (rest := (yield from self._plain_rows(used))) is None:
            return
        for batch in _batches(file, self.header, self.encoding, rest):
            _refuse_long_rows(batch, file)
            rows = pl.DataFrame(batch.select(used))
            if _has_line_ends(batch) or _may_be_no_rows(rows, self.header):
                rows = pl.DataFrame(batch)
                if not self.keeps_blank_rows:
                    rows = rows.filter(pl.any_horizontal(pl.all().str.strip_chars() != ""))
                rows = _without_headers(rows, file, self.header)
                _refuse_swallowed_rows(rows, file, self.header, label)
                rows = rows[:, used]
            yield rows

    def _plain_rows(self, used: list[int]) -> Generator[pl.DataFrame, None, _Place | None]:
        """For as long as the file is plain. Returns the place from which it is not."""
        if self.header.lines_above or self.header.escape or self.encoding != "utf-8":
            return _Place()
        layout = self.header.separator, len(self.header.names), used
        with _opened(self.version.file, self.encoding) as source, io.BufferedReader(source) as stream:
            head = stream.readline(MOST_ROW_BYTES + 1)
            if plain_rows(head.removeprefix(codecs.BOM_UTF8), *layout) is None:
                return _Place()
            place = _Place(len(head), 1)
            blocks = iter(lambda: stream.read(_BLOCK_BYTES) + stream.readline(MOST_ROW_BYTES + 1), b"")
            for size, rows in side_by_side(lambda lines: (len(lines), plain_rows(lines, *layout)), blocks):
                if rows is None or _may_be_no_rows(rows, self.header):
                    return place
                yield rows
                place = _Place(place.offset + size, place.rows + rows.height)
        return None


def add_csv(table: Table, files: Sequence[Entry], wanted: Wanted, source: Source, glance: bool) -> None:
    encoding, may_be_blank = source.csv.encoding, set(map(loose, source.blank_columns))
    parts = []
    for file in files:
        version = Version.of(file)
        header = read_header(file, wanted, source.csv)
        located = locate(wanted, header.names, list(file.partitions), file.location)
        parts.append(_Part(version, header, located, encoding, may_be_blank.issuperset(map(loose, header.names))))
        table.files.append(
            file.record(None, _fingerprint(file, header, source.csv, _GLANCE_BLOCKS if glance else None))
        )
    # Each chunk has a fixed cost, so a narrow one gets more rows.
    rows = _CHUNK_ROWS if glance else max(_CHUNK_ROWS, _CHUNK_VALUES // max(len(wanted), 1))
    for separator, alike in groupby(parts, lambda part: part.header.separator):
        table.pieces += [TextPiece(pack, rows, separator=separator) for pack in packed(list(alike))]


@contextmanager
def _opened(file: Entry, encoding: str) -> Iterator[pa.NativeFile]:
    not_text = InputError(
        f"{file.location} is not text in {encoding}. Save it as CSV in UTF-8, "
        "or name its encoding in `csv.encoding`, such as cp1252 or utf-16."
    )

    def explained(file: Entry, cause: str) -> InputError:
        if "UTF8" in cause:
            return not_text
        return damaged(file, _LONG_ROW if "straddl" in cause else cause)

    try:
        with decoding(file, explained), file.decompressed() as stream:
            yield stream
    except UnicodeError:
        raise not_text from None


def read_header(file: Entry, expected: Collection[str], options: Csv) -> Header:
    """The first line that names the most expected columns, or else the first as wide as the line below it."""
    with _opened(file, options.encoding) as stream:
        text = codecs.getincrementaldecoder(options.encoding)().decode(stream.read(HEAD_BYTES))
        if "\0" in text:
            raise UnicodeError
    if escape := None if options.escape == '"' else options.escape:
        text = Unescaper(escape, options.separator or _SEPARATORS).rewrite(text, final=True)
    lines = list(islice(io.StringIO(text.removeprefix("\ufeff"), newline=""), 2 * _TITLE_LINES))
    hints = set(map(loose, expected))
    ranked = list(_ranked_headers(lines, options.separator or _SEPARATORS, hints))
    if not ranked:
        raise InputError(f"{file.location} has no header. Write it again, with a line that names the columns.")
    _, header = max(ranked, key=lambda pair: pair[0])
    if len(header.names) == 1 and loose(header.names[0]) not in hints:
        raise InputError(
            f"{file.location} seems to have one column, {quoted(header.names)}. Name what separates its fields in "
            "`csv.separator`, or save it with commas."
        )
    above = csv.reader(lines[: header.lines_above], delimiter=header.separator)
    rows_above = [record for record in above if _filled(record) >= max(3, len(header.names) - 1)]
    if len(rows_above) > 1:
        raise InputError(
            f"{file.location} has rows above the header on line {header.lines_above + 1}, which would go uncounted. "
            "Remove them, or give each table a file and a header of its own."
        )
    return replace(header, escape=escape)


def _ranked_headers(lines: list[str], separators: str, hints: set[str]) -> Iterator[tuple[tuple[int, ...], Header]]:
    """Each way to take a line for the header, with a rank that is highest for the likeliest."""
    for separator in separators:
        for start in range(min(len(lines), _TITLE_LINES)):
            records = csv.reader(lines[start:], delimiter=separator)
            names = next(records, [])
            below = next(filter(any, records), names)
            if filled := _filled(names):
                named = len(hints.intersection(map(loose, names)))
                tabular = named > 1 or (filled > 1 and len(names) == len(below))
                yield (named, tabular, -start, filled), Header(start, separator, names)


def _filled(fields: list[str]) -> int:
    return sum(map(bool, fields))


def _fingerprint(file: Entry, header: Header, options: Csv, most_blocks: int | None) -> str:
    """The text is decoded on the way: Arrow would print a traceback on a ragged row that it cannot decode."""
    encoding = options.encoding
    fingerprint, decoder = Fingerprint(), codecs.getincrementaldecoder(encoding)()
    with _opened(file, encoding) as stream:
        tail, sector = b"", len(_UNWRITTEN_SECTOR)
        for block in islice(iter(lambda: stream.read(_HASHED_BYTES), b""), most_blocks):
            if _UNWRITTEN_SECTOR in block or _UNWRITTEN_SECTOR in tail + block[:sector]:
                raise damaged(file, "part of it is only zero bytes")
            tail = block[-sector:]
            may_escape = not options.escape and b"\\" in block
            # ASCII is the same in UTF-8, so its first byte is enough to end a character that was left open.
            text = decoder.decode(block[:1] if encoding == "utf-8" and block.isascii() and not may_escape else block)
            if may_escape and '\\"' in text:  # A line that the block cuts is left out.
                end = text.rfind("\n") if len(block) == _HASHED_BYTES else len(text)
                refuse_backslashes(text[text.find("\n") + 1 : end], header.separator, file.location)
            fingerprint.add(block)
        decoder.decode(b"", final=not stream.read(1))
    return str(fingerprint)


def _parse_options(separator: str, ragged: list[pyarrow.csv.InvalidRow], released: Event) -> pyarrow.csv.ParseOptions:
    """The first ragged row goes into the list. The event is set once Arrow has let go of the function that does so."""

    def note_ragged(row: pyarrow.csv.InvalidRow) -> str:
        if row.text.strip(f'{separator}" \t\xa0\x1a') and not ragged:
            ragged.append(row)
        return "skip"

    weakref.finalize(note_ragged, released.set)
    return pyarrow.csv.ParseOptions(delimiter=separator, newlines_in_values=True, invalid_row_handler=note_ragged)


def _batches(file: Entry, header: Header, encoding: str, start: _Place) -> Iterator[pa.RecordBatch]:
    """Every column is read: a stray quote may be in any, and only all of them show that a row is empty."""
    ragged: list[pyarrow.csv.InvalidRow] = []
    released = Event()
    names = [str(position) for position in range(len(header.names))]
    read = pyarrow.csv.ReadOptions(
        use_threads=False,
        block_size=MOST_ROW_BYTES,
        skip_rows=header.lines_above,
        column_names=names,
        encoding=encoding,
    )
    convert = pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()))
    with _opened(file, encoding) as stream:
        if header.escape:
            stream = unescaped(stream, encoding, Unescaper(header.escape, header.separator))
        for offset in range(0, start.offset, _BLOCK_BYTES):  # A compressed stream cannot seek.
            stream.read_buffer(min(_BLOCK_BYTES, start.offset - offset))
        try:
            for batch in pyarrow.csv.open_csv(
                stream, read, _parse_options(header.separator, ragged, released), convert
            ):
                if ragged:
                    break
                yield batch
        finally:
            # A thread of Arrow's does that. If Python is exiting by then, the process aborts and its exit code is lost.
            released.wait(_RELEASE_SECONDS)
    if ragged:
        row = ragged[0]
        raise InputError(
            f"{file.location}, row {start.rows + row.number}: {plural(row.actual_columns, 'field')} where the "
            f"header has {row.expected_columns}. Quote values that hold {header.separator!r}, close every quote, "
            "and remove notes below the table."
        )


def _refuse_long_rows(batch: pa.RecordBatch, file: Entry) -> None:
    """Arrow's own limit depends on where in a block the row starts."""
    if np.any(sum(pc.binary_length(column).to_numpy() for column in batch.columns) > MOST_ROW_BYTES):
        raise damaged(file, _LONG_ROW)


def _has_line_ends(batch: pa.RecordBatch) -> bool:
    texts = (column.buffers()[2].to_pybytes() for column in batch.columns)
    return any(b"\n" in text or b"\r" in text for text in texts)


def _may_be_no_rows(rows: pl.DataFrame, header: Header) -> bool:
    """Whether some line may be blank or a header, going by these columns."""
    names = [_bare(name) for name in header.names]
    # The label comes first. It has few values, and nearly always rules out every line.
    for name in rows.columns:
        is_odd = (pl.col(name).str.strip_chars() == "") | _bare_texts(pl.col(name)).is_in(names)
        odd = rows[name].unique().to_frame().filter(is_odd)
        if odd.is_empty():
            return False
        rows = rows.join(odd, name, "semi")
    return True


def _without_headers(frame: pl.DataFrame, file: Entry, header: Header) -> pl.DataFrame:
    """The header comes again where files were joined end to end."""
    names = [_bare(name) for name in header.names]
    is_name = _bare_texts(pl.exclude("index")).is_in(names)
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


def _bare_texts(texts: pl.Expr) -> pl.Expr:
    return texts.str.strip_chars(_AROUND_NAMES).str.to_lowercase()


def _refuse_swallowed_rows(frame: pl.DataFrame, file: Entry, header: Header, label: int | str) -> None:
    """A stray quote makes one value of all up to the next quote or the end, and the row may still look whole."""
    if (broken := frame.filter(pl.any_horizontal(pl.all().str.contains("[\r\n]")))).is_empty():
        return
    labels = set(frame.to_series(label).unique()) if isinstance(label, int) else set()
    for fields in broken.iter_rows():
        lines = re.split(r"\r\n|\r|\n", header.separator.join(fields))
        rows = [line.split(header.separator) for line in lines if line]
        if len(rows) < 2 or any(len(row) != len(fields) for row in rows):
            continue
        # Two lines of a real note may have a row's number of commas by chance, but hardly a label between them.
        if len(lines) > 2 or (isinstance(label, int) and rows[1][label] in labels):
            raise InputError(
                f"{file.location}: a quote in the row {quoted(lines[:1])} is not closed there, "
                "so the rows below it ran together. Close or remove it."
            )
