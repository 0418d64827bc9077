"""A decimal mark or an order of dates is settled once for the whole input, wherever the telling value lies."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import TypeVar

from segmentgate.counting.parsing import AmbiguousError
from segmentgate.counting.rows import Request, Rules
from segmentgate.sources.table import POLARS_ERRORS, Piece

Result = TypeVar("Result")


def settled(work: Callable[[], Result], pieces: Sequence[Piece], request: Request) -> Result:
    """Do the work. Where it meets text that reads two ways, look for a value that settles it, and start again."""
    while True:
        try:
            return work()
        except AmbiguousError:
            if not _rule_out_more(pieces, request):
                raise


def _rule_out_more(pieces: Sequence[Piece], request: Request) -> bool:
    before = _ruled_out(request)
    for piece in pieces:
        for chunk in piece.chunks():
            try:
                with suppress(AmbiguousError):
                    rules = Rules(request, chunk)
                    rules.selection()
                    rules.columns()
            except (*POLARS_ERRORS, OSError):
                chunk.raise_for_damage()
                raise
            if _ruled_out(request) > before:
                return True
    return False


def _ruled_out(request: Request) -> int:
    return sum(map(len, request.ruled_out.values()))
