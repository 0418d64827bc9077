"""What travels between the steps of a join: rows of one table, and the tally that accounts for the others."""

import os
import pickle
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import IO

import polars as pl
import pyarrow as pa

from segmentgate.errors import InputError
from segmentgate.sources.table import Chunk, Provenance

# Past this many bytes, a store writes its shares to disk.
MEMORY_BYTES = 1 << 30


@dataclass
class Tally:
    """Numbers of rows and ids, by table and kind, and for some kinds an id to show."""

    counts: Counter[tuple[str, str]] = field(default_factory=Counter)
    examples: dict[tuple[str, str], str] = field(default_factory=dict)
    rows_by_file: Counter[tuple[str, str | None]] = field(default_factory=Counter)
    kept_values: set[tuple[str | None, str | None]] = field(default_factory=set)
    typed_columns: set[str] = field(default_factory=set)
    # What an executor ran into.
    error: InputError | None = None

    def add(self, other: "Tally") -> None:
        self.counts.update(other.counts)
        self.rows_by_file.update(other.rows_by_file)
        self.examples = other.examples | self.examples
        self.kept_values |= other.kept_values
        self.typed_columns |= other.typed_columns
        self.error = self.error or other.error


@dataclass(frozen=True)
class Share:
    """Some rows of one table, in their own types."""

    table: str
    rows: pl.DataFrame
    place: str
    separator: str | None
    borrowed: Mapping[str, Provenance] = field(default_factory=dict)

    def chunks(self) -> Iterator[Chunk]:
        yield Chunk(self.rows.lazy(), {self.place: self.rows.height}, self.separator, borrowed=self.borrowed)


def packed(item: Share | Tally) -> bytes:
    data = pickle.dumps(item)
    return len(data).to_bytes(8) + bytes(pa.compress(data, "lz4", asbytes=True))


def unpacked(data: bytes) -> Share | Tally:
    item: Share | Tally = pickle.loads(pa.decompress(memoryview(data)[8:], int.from_bytes(data[:8]), "lz4"))
    return item


def stacked(shares: Iterable[Share]) -> list[Share]:
    """One share for each layout: files may differ in their types and conventions."""
    layouts: defaultdict[object, list[Share]] = defaultdict(list)
    for share in shares:
        layouts[share.separator, *share.rows.schema.items()].append(share)
    stacks = []
    for first, *others in layouts.values():
        alone = all(other.place == first.place for other in others)
        rows = pl.concat([first.rows, *(other.rows for other in others)])
        stacks.append(
            Share(first.table, rows, first.place if alone else f"{first.place} (or a file like it)", first.separator)
        )
    return stacks


class Store:
    """Shares by part, in memory and then in a file that has no name: it is private, and cannot outlive the process."""

    def __init__(self) -> None:
        self.parts: defaultdict[int, list[Share | tuple[int, int]]] = defaultdict(list)
        self.room = MEMORY_BYTES
        self.file: IO[bytes] | None = None

    def put(self, part: int, share: Share) -> None:
        # Polars' estimate leaves out the 16 bytes that point to each text.
        self.room -= int(share.rows.estimated_size()) + 16 * share.rows.height * share.rows.dtypes.count(pl.String())
        if self.room >= 0:
            self.parts[part].append(share)
            return
        self.file = self.file or tempfile.TemporaryFile(prefix="segmentgate-")  # noqa: SIM115
        start = self.file.seek(0, os.SEEK_END)
        self.parts[part].append((start, self.file.write(packed(share))))

    def shares(self, part: int) -> Iterator[Share]:
        for kept in self.parts[part]:
            if isinstance(kept, Share):
                yield kept
            elif self.file:
                self.file.seek(kept[0])
                share = unpacked(self.file.read(kept[1]))
                assert isinstance(share, Share)
                yield share

    def chunks(self) -> Iterator[Chunk]:
        for part in self.parts:
            for share in self.shares(part):
                yield from share.chunks()

    def close(self) -> None:
        self.parts.clear()
        if self.file:
            self.file.close()
