"""How to group a chunk: the one place where speed is decided.

One group-by over several segmentations' columns, rolled up afterwards, reads the rows once. That stops paying
as its keys approach a cell per row, so segmentations share a group-by only while it stays small.
"""

from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import dataclass
from math import prod

import polars as pl

from segmentgate.config.fields import Segmentation
from segmentgate.counting.grouping.dense import MAX_CELLS
from segmentgate.plan.columns import keys

_SHARED_CELLS = 50_000
_LARGE_CELLS = 1_000_000
_MANY_OUTCOMES = 1_000
_SLICE_ROWS = 2_000_000
# Text is grouped by the narrowest codes that leave room for values not seen yet. Past these, plain text is faster.
_CODES = {200: pl.UInt8(), 20_000: pl.UInt16()}


@dataclass(frozen=True)
class Grouping:
    columns: Segmentation
    serves: tuple[Segmentation, ...]


@dataclass(frozen=True)
class Plan:
    groupings: list[Grouping]
    codes: Mapping[str, pl.DataType]
    # Set where cells may be so many that the limits must be checked before the whole chunk is in memory.
    slice_rows: int | None


def choose_plan(
    segmentations: Sequence[Segmentation],
    outcome: Sequence[str],
    distinct: Mapping[str, int],
    lists: Set[str] = frozenset(),
) -> Plan:
    """`distinct` estimates how many values each key takes, and `outcome` lists the keys of every grouping.

    A row has several values in the columns of `lists`, so nothing is rolled up over one of those.
    """

    def segments(columns: Iterable[str]) -> int:
        return prod(max(distinct[name], 1) for name in keys(columns))

    outcomes = prod(max(distinct[name], 1) for name in outcome)

    def is_dear(columns: Segmentation) -> bool:
        """Rolling up so many bins takes longer than counting the rows once more."""
        return outcomes > _MANY_OUTCOMES and segments(columns) * outcomes > _LARGE_CELLS

    groupings: list[Grouping] = []
    for segmentation in sorted(segmentations, key=lambda columns: (-segments(columns), -len(columns))):
        joined = [tuple(dict.fromkeys(grouping.columns + segmentation)) for grouping in groupings]
        growth = [
            (segments(columns) / segments(grouping.columns), index)
            for index, (grouping, columns) in enumerate(zip(groupings, joined, strict=True))
            if lists & set(grouping.columns) == lists & set(segmentation)
            if segments(columns) * outcomes <= _SHARED_CELLS or (columns == grouping.columns and not is_dear(columns))
        ]
        if growth:
            index = min(growth)[1]
            groupings[index] = Grouping(joined[index], (*groupings[index].serves, segmentation))
        else:
            groupings.append(Grouping(segmentation, (segmentation,)))
    codes = {
        name: next(width for most, width in _CODES.items() if count <= most)
        for name, count in distinct.items()
        if count <= max(_CODES)
    }
    most = MAX_CELLS if outcomes > _MANY_OUTCOMES else _LARGE_CELLS
    large = any(segments(grouping.columns) * outcomes > most for grouping in groupings)
    return Plan(groupings, codes, _SLICE_ROWS if large else None)
