"""What CSV and JSON Lines share: a fingerprint, and pieces of whole files that are read as streams."""

import hashlib
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from itertools import accumulate, groupby
from typing import Protocol, TypeVar

import polars as pl

from segmentgate.errors import InputError
from segmentgate.sources.files import Entry
from segmentgate.sources.table import Chunk, chunked
from segmentgate.sources.versions import Version

HEAD_BYTES = 1 << 16
_PIECE_BYTES = 1 << 28
_AT_ONCE = 3
Block = TypeVar("Block")
Parsed = TypeVar("Parsed")


class Fingerprint:
    """A hash of the head, by which a file is recognised after rows were appended, and one of the rest, if any."""

    def __init__(self) -> None:
        self._head, self._rest, self._size = hashlib.sha256(), hashlib.sha256(), 0

    def add(self, content: bytes) -> None:
        room = max(HEAD_BYTES - self._size, 0)
        self._head.update(content[:room])
        self._rest.update(memoryview(content)[room:])
        self._size += len(content)

    def __str__(self) -> str:
        hashes = [self._head, self._rest] if self._size > HEAD_BYTES else [self._head]
        return ":".join(["text", *(each.hexdigest()[:32] for each in hashes)])


class Part(Protocol):
    """A file, and how to read its wanted columns."""

    @property
    def version(self) -> Version: ...

    def frames(self) -> Iterator[pl.DataFrame]: ...


@dataclass(frozen=True)
class TextPiece:
    parts: Sequence[Part]
    chunk_size: int
    size_of: Callable[[pl.DataFrame], float] = len
    separator: str | None = None

    def chunks(self) -> Iterator[Chunk]:
        """The next chunk is parsed while this one is counted."""
        chunks = chunked(self._frames(), self.chunk_size, self.size_of, self.separator)
        with ThreadPoolExecutor(1) as reader:
            coming = reader.submit(next, chunks, None)
            while chunk := coming.result():
                coming = reader.submit(next, chunks, None)
                yield chunk

    def _frames(self) -> Iterator[tuple[str, pl.DataFrame]]:
        for part in self.parts:
            part.version.refuse_changed()  # A reader may stop before the end.
            with part.version.unchanged():
                yield from ((part.version.identity, frame) for frame in part.frames())


def side_by_side(parse: Callable[[Block], Parsed], blocks: Iterable[Block]) -> Iterator[Parsed]:
    """As `map`, with the next blocks under way: parsing one block keeps only one core busy for much of the time."""
    with ThreadPoolExecutor(_AT_ONCE) as pool:
        coming: deque[Future[Parsed]] = deque()
        for block in blocks:
            coming.append(pool.submit(parse, block))
            if len(coming) > _AT_ONCE:
                yield coming.popleft().result()
        yield from (each.result() for each in coming)


def packed(parts: Sequence[Part]) -> Iterator[list[Part]]:
    """Consecutive parts that make up a piece."""
    ends = accumulate(part.version.file.size or 0 for part in parts)
    for _, members in groupby(zip(parts, ends, strict=True), lambda pair: pair[1] // _PIECE_BYTES):
        yield [part for part, _ in members]


def damaged(file: Entry, cause: str) -> InputError:
    return InputError(f"{file.location} is damaged or cut short ({cause[:100]}). Write it again.")
