"""A pass over the input: what an engine feeds, and the errors for rows that are not as promised."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Protocol

from segmentgate.counting.counts import Counts
from segmentgate.errors import InputError
from segmentgate.sources.table import POLARS_ERRORS, Chunk


class ChunkCounter(Protocol):
    """One that is `done` needs no more rows."""

    @property
    def done(self) -> bool: ...

    def add(self, chunk: Chunk) -> None: ...

    def counts(self) -> Counts: ...


# An engine makes a counter for each share of the rows, and merges their counts.
Pass = Callable[[Callable[[], ChunkCounter]], Counts]


def count_chunks(counter: ChunkCounter, chunks: Iterable[Chunk]) -> Counts:
    for chunk in chunks:
        with naming_damage(chunk):
            counter.add(chunk)
        if counter.done:
            break
    return counter.counts()


@contextmanager
def naming_damage(chunk: Chunk) -> Iterator[None]:
    try:
        yield
    except (*POLARS_ERRORS, OSError):
        chunk.raise_for_damage()
        raise


def refuse_other_rows(chunk: Chunk, found: int) -> None:
    if found != chunk.rows:
        chunk.raise_for_damage()
        raise InputError(f"{chunk.place} promises {chunk.rows:,} rows and holds {found:,}. Write it again.")


def changed_between_passes(place: str = "the input") -> InputError:
    return InputError(f"{place} gave other rows when it was read again. Check that nothing is writing to it.")
