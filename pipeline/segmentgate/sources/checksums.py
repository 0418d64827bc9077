"""Parquet's page checksums, which Polars and delta-rs ignore. They cover the stored bytes, so nothing is decoded."""

import re
import zlib
from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from segmentgate.phrases import quoted
from segmentgate.sources.files import Entry, decoding
from segmentgate.sources.footers import damaged

_NUMBER = rb"[\x80-\xff]{0,4}[\x00-\x7f]"
# A page's header, in Thrift's compact form, starts with its type, two sizes and, if it has one, its checksum.
_HEADER_START = re.compile(rb"\x15%b\x15%b\x15(%b)(?:\x15(%b))?" % ((_NUMBER,) * 4))
_HEADER_START_BYTES = 24
_TRUE, _FALSE, _I16, _I32, _I64, _BINARY, _STRUCT = 1, 2, 4, 5, 6, 8, 12
# Columns that lie this close together are fetched in one read, of up to this size.
_GAP_BYTES, _READ_BYTES = 1 << 16, 1 << 24
# On more, zlib lets go of the GIL. Winning it back after each page takes far longer than the checksum does.
_STEP_BYTES = 5 * 1024


class _Pages(NamedTuple):
    """Where one column's pages lie in one row group."""

    start: int
    end: int
    column: str


def has_checksums(file: Entry, metadata: pq.FileMetaData) -> bool:
    """A writer gives them to all pages or to none, so one page tells. The file must not be encrypted."""
    groups = map(metadata.row_group, range(metadata.num_row_groups))
    if (group := next((group for group in groups if group.num_rows), None)) is None:
        return False
    with decoding(file, damaged), file.open() as source:
        header = _HEADER_START.match(source.read_at(_HEADER_START_BYTES, group.column(0).data_page_offset))
    # A header that makes no sense is damage, and the other pages may have checksums.
    return header is None or header[2] is not None


def verify(file: Entry, columns: Collection[str], row_groups: range | None = None) -> None:
    """Only these top-level columns are checked: damage in the others changes no count."""
    with decoding(file, damaged), file.open() as source:
        for pages, content in _fetched(source, _places(pq.read_metadata(source), columns, row_groups)):
            if not _is_intact(content):
                raise damaged(file, f"a page of column {quoted([pages.column])} is broken, or fails its checksum")


def _places(metadata: pq.FileMetaData, columns: Collection[str], row_groups: range | None) -> Iterator[_Pages]:
    starts = tuple(f"{name}." for name in columns)
    leaves = {at: leaf.path for at, leaf in enumerate(metadata.schema) if f"{leaf.path}.".startswith(starts)}
    for group in map(metadata.row_group, row_groups or range(metadata.num_row_groups)):
        for position, name in leaves.items() if group.num_rows else ():
            chunk = group.column(position)
            start = min(chunk.data_page_offset, chunk.dictionary_page_offset or chunk.data_page_offset)
            yield _Pages(start, start + chunk.total_compressed_size, name)


def _fetched(source: pa.NativeFile, places: Iterable[_Pages]) -> Iterator[tuple[_Pages, memoryview]]:
    reads: list[list[_Pages]] = []
    for pages in sorted(places):
        if reads and pages.start - reads[-1][-1].end < _GAP_BYTES and pages.end - reads[-1][0].start < _READ_BYTES:
            reads[-1].append(pages)
        else:
            reads.append([pages])
    for near in reads:
        first = near[0].start
        content = memoryview(source.read_at(min(near[-1].end, source.size()) - first, first))
        yield from ((pages, content[pages.start - first : pages.end - first]) for pages in near)


def _is_intact(pages: memoryview) -> bool:
    at, rest = 0, b""
    while at < len(pages):
        if not (header := _HEADER_START.match(pages, at)):
            return False
        at = header.end()
        # The rest of a header is mostly that of the page before, which spares parsing it.
        if not rest or pages[at : at + len(rest)] != rest:
            try:
                rest = bytes(pages[at : _end_of_struct(pages, at)])
            except (IndexError, ValueError, RecursionError):
                return False
        start = at + len(rest)
        at = start + _as_unsigned(header[1])
        if at > len(pages) or (header[2] and _crc32(pages, start, at) != _as_unsigned(header[2])):
            return False
    return True


def _crc32(content: memoryview, start: int, end: int) -> int:
    page, crc = content[start:end], 0
    for at in range(0, len(page), _STEP_BYTES):
        crc = zlib.crc32(page[at : at + _STEP_BYTES], crc)
    return crc


def _as_unsigned(field: bytes) -> int:
    """The 32 bits of a zigzag number."""
    number, _ = _varint(field, 0)
    return (number >> 1 ^ -(number & 1)) & 0xFFFFFFFF


def _varint(content: bytes | memoryview, at: int) -> tuple[int, int]:
    """The number, and where it ends."""
    number = shift = 0
    while (byte := content[at]) & 0x80:
        number |= (byte & 0x7F) << shift
        at, shift = at + 1, shift + 7
    return number | byte << shift, at + 1


def _end_of_struct(content: memoryview, at: int) -> int:
    """Steps over fields of the types that a page's header has."""
    while field := content[at]:
        kind = field & 0x0F
        at = at + 1 if field >> 4 else _varint(content, at + 1)[1]
        if kind in (_I16, _I32, _I64, _BINARY):
            number, at = _varint(content, at)
            at += number if kind == _BINARY else 0
        elif kind == _STRUCT:
            at = _end_of_struct(content, at)
        elif kind not in (_TRUE, _FALSE):
            raise ValueError(f"no page header has a field of type {kind}")
    return at + 1
