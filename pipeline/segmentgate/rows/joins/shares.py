"""What travels between the steps of a join: rows of one table, and the tally that accounts for the others."""

import os
import pickle
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import IO

import polars as pl
import pyarrow as pa

from segmentgate.errors import InputError
from segmentgate.plan.seen import Seen
from segmentgate.rows.row_sources import PREDICTIONS
from segmentgate.sources.table import Chunk, Provenance

# Past this many bytes, a store writes its shares to disk.
MEMORY_BYTES = 1 << 30
# Each chunk has a fixed cost to count, so shares are stacked up to about this many bytes.
_CHUNK_BYTES = 1 << 27
_AND_OTHERS = " (or a file like it)"


@dataclass
class Tally:
    """Numbers of rows and ids, by table and kind, and for some kinds an id to show."""

    counts: Counter[tuple[str, str]] = field(default_factory=Counter)
    examples: dict[tuple[str, str], str] = field(default_factory=dict)
    # For some kinds, the lowest and the highest id, where ids are whole numbers.
    spans: dict[tuple[str, str], tuple[float, float]] = field(default_factory=dict)
    rows_by_file: Counter[tuple[str, str | None]] = field(default_factory=Counter)
    kept_values: set[Seen] = field(default_factory=set)
    typed_columns: set[str] = field(default_factory=set)
    # What an executor ran into.
    error: InputError | None = None

    @property
    def of_ids(self) -> dict[str, int]:
        unmatched = {f"unmatched_{name}": self.counts[name, "unmatched"] for name in ("labels", "baseline")}
        return {"repeated": self.counts[PREDICTIONS, "repeated"], **unmatched}

    def files_of(self, table: str) -> dict[str | None, int]:
        return {file: rows for (name, file), rows in self.rows_by_file.items() if name == table}

    def widen(self, kind: tuple[str, str], span: tuple[float, float]) -> None:
        low, high = self.spans.get(kind, span)
        self.spans[kind] = min(low, span[0]), max(high, span[1])

    def add(self, other: "Tally") -> None:
        self.counts.update(other.counts)
        self.rows_by_file.update(other.rows_by_file)
        self.examples = other.examples | self.examples
        for kind, span in other.spans.items():
            self.widen(kind, span)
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

    @property
    def size(self) -> int:
        """In bytes. Polars' estimate leaves out the 16 that point to each text."""
        return int(self.rows.estimated_size()) + 16 * self.rows.height * self.rows.dtypes.count(pl.String())

    def chunk(self) -> Chunk:
        return Chunk(self.rows.lazy(), {self.place: self.rows.height}, self.separator, borrowed=self.borrowed)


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
        layouts[share.separator, *share.rows.schema.items(), *share.borrowed.items()].append(share)
    stacks = []
    for first, *others in layouts.values():
        one_file = all(other.place == first.place for other in others)
        place = first.place if one_file else first.place.removesuffix(_AND_OTHERS) + _AND_OTHERS
        rows = pl.concat([first.rows, *(other.rows for other in others)])
        stacks.append(replace(first, rows=rows, place=place))
    return stacks


class Store:
    """Shares by part, in memory and then in a file that has no name: it is private, and cannot outlive the process."""

    def __init__(self) -> None:
        self.parts: defaultdict[int, list[Share | tuple[int, int]]] = defaultdict(list)
        self.rows, self.room = 0, MEMORY_BYTES
        self.file: IO[bytes] | None = None

    def put(self, part: int, share: Share) -> None:
        self.rows += share.rows.height
        self.room -= share.size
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
        waiting: list[Share] = []
        for part in self.parts:
            waiting += self.shares(part)
            if sum(share.size for share in waiting) >= _CHUNK_BYTES:
                yield from map(Share.chunk, stacked(waiting))
                waiting = []
        yield from map(Share.chunk, stacked(waiting))

    def close(self) -> None:
        self.parts.clear()
        if self.file:
            self.file.close()
