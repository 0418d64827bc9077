"""The errors of a pass over the input, for rows that are not as promised."""

from collections.abc import Iterator
from contextlib import contextmanager

from segmentgate.errors import InputError
from segmentgate.sources.table import POLARS_ERRORS, Chunk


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
