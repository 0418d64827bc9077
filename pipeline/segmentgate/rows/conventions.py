"""A decimal mark or an order of dates is settled once for the whole input, wherever the telling value lies."""

from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

from segmentgate.plan.spec import CountSpec
from segmentgate.rows.parsing import AmbiguousError
from segmentgate.rows.passes import naming_damage
from segmentgate.rows.preparing import RowExpressions
from segmentgate.sources.table import Table

Result = TypeVar("Result")


def settled(work: Callable[[], Result], table: Table, spec: CountSpec) -> Result:
    """Do the work. Where it meets text that reads two ways, look for a value that settles it, and start again."""
    while True:
        try:
            return work()
        except AmbiguousError:
            if not _rule_out_more(table, spec):
                raise


def _rule_out_more(table: Table, spec: CountSpec) -> bool:
    before = _ruled_out(table)
    for chunk in table.chunks():
        with naming_damage(chunk), suppress(AmbiguousError):
            RowExpressions(spec, chunk).columns()
        if _ruled_out(table) > before:
            return True
    return False


def _ruled_out(table: Table) -> int:
    return sum(map(len, table.ruled_out.values()))
