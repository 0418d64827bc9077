"""Whether pooled runs hold the same rows, going by what each recorded of its input."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import combinations
from pathlib import Path

from segmentgate.counting.values import as_stored
from segmentgate.errors import InputError
from segmentgate.gate.notices import Notice
from segmentgate.gate.origin import Origin
from segmentgate.phrases import quoted
from segmentgate.sources.table import InputFile

# Two files of this size do not have the same bytes by chance.
_TELLING_BYTES = 1 << 16
_TELLING_ROWS = 1_000
# Grounds for suspicion that prove nothing, the strongest first.
_DOUBTS = {
    "few bytes": "read small files with the same bytes",
    "path": "read the same file, which changed in between",
    "memory": "counted tables in memory of the same length",
    "days": "have days of their windows in common",
}


def refuse_same_rows(held: Sequence[tuple[Path, Origin]]) -> list[Notice]:
    """Raises where two runs surely share rows, and returns a notice where they may."""
    doubts = {}
    for (kind, numbers), subject in _shared_marks([origin for _, origin in held]).items():
        for (first, mine), (second, theirs) in combinations((held[number] for number in numbers), 2):
            if _disjoint(mine, theirs):
                continue
            # A file that grows or is rewritten each day still holds yesterday's days.
            if kind == "same" or (kind == "path" and mine.window and theirs.window):
                raise InputError(
                    f"{first} and {second} both hold {subject}, so the same rows would count twice. Leave one out."
                )
            doubts[kind] = f"{first} and {second} {_DOUBTS[kind]}. Check that they hold different rows."
    return [Notice("possible_overlap", doubts[kind]) for kind in _DOUBTS if kind in doubts][:1]


def distinct_rows(origins: Sequence[Origin]) -> int | None:
    """How many rows were read, a file counting once however many runs read it. None where that was not recorded."""
    most: dict[object, int] = {}
    for origin in origins:
        for file in origin.inputs:
            if file.rows is None:
                return None
            key = (file.path, file.size, file.modified) if file.path else (origin.run_id, origin.started_at)
            most[key] = max(file.rows, most.get(key, 0))
    return sum(most.values())


def _shared_marks(origins: Sequence[Origin]) -> dict[tuple[str, tuple[int, ...]], str]:
    """For each kind of mark and each set of origins that share one, what they share."""
    holders: defaultdict[tuple[str, object], dict[int, str]] = defaultdict(dict)
    for number, origin in enumerate(origins):
        holders["same", (origin.run_id, origin.started_at)][number] = f"the run {quoted([origin.run_id])}"
        if origin.window:
            holders["days", origin.window[0]][number] = "days"
        for file in origin.inputs:
            for mark in _marks(file):
                holders[mark][number] = f"rows of {file.path}"
    return {(kind, tuple(found)): next(iter(found.values())) for (kind, _), found in holders.items() if len(found) > 1}


def _marks(file: InputFile) -> Iterator[tuple[str, object]]:
    if file.rows == 0:
        return
    if not file.path:
        yield "memory", file.rows
        return
    yield "same", (file.path, file.size, file.modified)
    yield "path", file.path
    if file.fingerprint:
        large = (file.size or 0) >= _TELLING_BYTES or (file.rows or 0) >= _TELLING_ROWS
        yield "same", (file.path, file.fingerprint)
        yield "same" if large or file.fingerprint.startswith("delta:") else "few bytes", file.fingerprint


def _disjoint(first: Origin, second: Origin) -> bool:
    def kept(origin: Origin, column: str) -> set[str | None]:
        return {as_stored(value, text_column=False) for value in origin.filter[column]}

    if any(not kept(first, column) & kept(second, column) for column in first.filter.keys() & second.filter.keys()):
        return True
    a, b = first.window, second.window
    return bool(a and b and a[0] == b[0] and (a[2] < b[1] or b[2] < a[1]))
