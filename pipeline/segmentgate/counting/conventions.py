"""A decimal mark or an order of dates is settled once for the whole input, wherever the telling value lies."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import TypeVar

from segmentgate.counting.counter import naming_damage
from segmentgate.counting.parsing import AmbiguousError
from segmentgate.counting.rows import RowExpressions
from segmentgate.counting.spec import CountSpec
from segmentgate.sources.table import Piece

Result = TypeVar("Result")


def settled(work: Callable[[], Result], pieces: Sequence[Piece], spec: CountSpec) -> Result:
    """Do the work. Where it meets text that reads two ways, look for a value that settles it, and start again."""
    while True:
        try:
            return work()
        except AmbiguousError:
            if not _rule_out_more(pieces, spec):
                raise


def _rule_out_more(pieces: Sequence[Piece], spec: CountSpec) -> bool:
    before = _ruled_out(spec)
    for piece in pieces:
        for chunk in piece.chunks():
            with naming_damage(chunk), suppress(AmbiguousError):
                expressions = RowExpressions(spec, chunk)
                expressions.selection()
                expressions.columns()
            if _ruled_out(spec) > before:
                return True
    return False


def _ruled_out(spec: CountSpec) -> int:
    return sum(map(len, spec.ruled_out.values()))
