"""Whether pooled runs hold the same rows, going by what each recorded of its input."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from segmentgate.config.doubts import Doubt
from segmentgate.errors import InputError
from segmentgate.gate.origin import TELLING_ROWS, Origin
from segmentgate.phrases import quoted
from segmentgate.plan.classes import as_stored
from segmentgate.sources.table import InputFile
from segmentgate.store.files import Folder

# Two files of this size do not have the same bytes by chance.
_TELLING_BYTES = 1 << 16
_TELLING_ROWS = 1_000
# Grounds for suspicion that prove nothing, the strongest first.
_DOUBTS = {
    "few bytes": "read small files with the same bytes",
    "path": "read the same file, which changed in between",
    "head": "read files that start with the same rows",
    "memory": "counted tables in memory of the same length",
    "days": "have days of their windows in common",
}

_Filter = dict[str, set[str | None]]


class _Mark(NamedTuple):
    """Something that two runs have in common if they read the same rows."""

    kind: str
    key: object
    # Runs that also share the mark of kind `apart` with this key hold different rows after all.
    unless: object = None


def refuse_same_rows(held: Sequence[tuple[Folder, Origin]]) -> list[Doubt]:
    """Raises where two runs surely share rows, and returns a notice where they may."""
    doubts, seen = {}, Seen()
    for second, theirs in held:
        for kind, subject, earlier in seen.shared_with(theirs):
            first, mine = held[earlier]
            # A file that grows or is rewritten each day still holds yesterday's days.
            if kind == "same" or (kind == "path" and mine.window and theirs.window):
                raise InputError(
                    f"{first} and {second} both hold {subject}, so the same rows would count twice. Leave one out."
                )
            doubts[kind] = f"{first} and {second} {_DOUBTS[kind]}. Check that they hold different rows."
        seen.add([theirs])
    return [Doubt("possible_overlap", doubts[kind]) for kind in _DOUBTS if kind in doubts][:1]


def distinct_rows(origins: Sequence[Origin]) -> int | None:
    """How many rows were read, a file counting once however many runs read it. None where that was not recorded.

    Skipped partitions are known only by their sum, so their table counts as the largest that any run found it.
    """
    most: dict[tuple[object, ...], int] = {}
    tables: dict[str, int] = {}
    for origin in origins:
        for file in origin.inputs_written_out:
            if file.rows is None:
                return None
            if file.skipped:
                folder = file.path or ""
                tables[folder] = max(tables.get(folder, 0), sum(each.rows or 0 for each in origin.inputs))
            else:
                key = (file.path, file.size, file.modified) if file.path else (None, origin.run_id, origin.started_at)
                most[key] = max(file.rows, most.get(key, 0))
    folders = sorted(tables, key=len)

    def outermost(path: object) -> str | None:
        return next((folder for folder in folders if isinstance(path, str) and path.startswith(folder)), None)

    totals: Counter[str | None] = Counter()
    for (path, *_), rows in most.items():
        totals[outermost(path)] += rows
    for folder, rows in tables.items():
        totals[outermost(folder)] = max(totals[outermost(folder)], rows)
    return totals.total()


class Seen:
    """The origins so far, by number. A set of them is the bits of an integer, which keeps a year of runs quick."""

    def __init__(self, origins: Sequence[Origin] = ()) -> None:
        self._origins: list[tuple[Origin, _Filter]] = []
        self._holders: defaultdict[tuple[str, object], int] = defaultdict(int)
        # Those whose marks are in `_holders`. Daily windows never meet, so most never need be.
        self._indexed = 0
        self._windowed = 0
        self.add(origins)

    def add(self, origins: Sequence[Origin]) -> None:
        for origin in origins:
            self._windowed |= bool(origin.window) << len(self._origins)
            self._origins.append((origin, _kept_values(origin)))

    def shared_with(self, origin: Origin) -> Iterator[tuple[str, str, int]]:
        """The kind and subject of each sign that it holds the same rows as an earlier origin, and that one's number."""
        yield from self._copies(origin)
        if not (candidates := self._candidates(origin)):
            return
        for mark, subject in _marks(origin):
            cleared = self._holders.get(("apart", mark.unless), 0)
            sharers = self._holders[mark.kind, mark.key] & candidates & ~cleared
            if sharers and mark.kind != "apart":
                # One with a window comes first: that can turn a doubt into a refusal.
                yield mark.kind, subject, (sharers & self._windowed or sharers).bit_length() - 1

    def _copies(self, origin: Origin) -> Iterator[tuple[str, str, int]]:
        """Windows keep rows apart only if each partition has its own."""
        mine = _kept_values(origin)
        for number, (other, theirs) in enumerate(self._origins):
            copies = origin.copies_of(other) or other.copies_of(origin)
            if sum(copy.rows for copy in copies) >= TELLING_ROWS and _filters_meet(mine, theirs):
                yield "same", f"the rows of {copies[0].original}, of which {copies[0].path} is a copy", number

    def _candidates(self, origin: Origin) -> int:
        """Those whose filter and window let through some of the same rows. Their marks are indexed on the way."""
        candidates, mine = 0, _kept_values(origin)
        for number, (other, theirs) in enumerate(self._origins):
            if _windows_meet(origin, other) and _filters_meet(mine, theirs):
                candidates |= 1 << number
                if not self._indexed >> number & 1:
                    for mark, _ in _marks(other):
                        self._holders[mark.kind, mark.key] |= 1 << number
        self._indexed |= candidates
        return candidates


def _windows_meet(one: Origin, other: Origin) -> bool:
    if not (one.window and other.window):
        return True
    (column, first, last), (its_column, its_first, its_last) = one.window, other.window
    return column != its_column or (first <= its_last and its_first <= last)


def _filters_meet(one: _Filter, other: _Filter) -> bool:
    return all(one[column] & other[column] for column in one.keys() & other)


def _kept_values(origin: Origin) -> _Filter:
    return {
        column: {as_stored(value, text_column=False) for value in values} for column, values in origin.filter.items()
    }


def _marks(origin: Origin) -> Iterator[tuple[_Mark, str]]:
    yield _Mark("same", (origin.run_id, origin.started_at)), f"the run {quoted([origin.run_id])}"
    if origin.window:
        yield _Mark("days", origin.window[0]), "days"
    for file, written_out in zip(origin.inputs, origin.inputs_written_out, strict=True):
        # Small tables of counts have one length, whatever they count.
        for mark in _file_marks(file if file.path else written_out):
            yield mark, f"rows of {file.path}"


def _file_marks(file: InputFile) -> Iterator[_Mark]:
    if file.rows == 0:
        return
    if file.skipped:
        yield _Mark("same", file.fingerprint)
        return
    if not file.path:
        yield _Mark("memory", file.rows)
        return
    yield _Mark("same", (file.path, file.size, file.modified))
    yield _Mark("path", file.path)
    if not file.fingerprint:
        return
    large = (file.size or 0) >= _TELLING_BYTES or (file.rows or 0) >= _TELLING_ROWS
    kind = "same" if large or file.fingerprint.startswith(("delta:", "iceberg:")) else "few bytes"
    head, apart = file.fingerprint, None
    if head.startswith("text:") and head.count(":") == 2:
        # `text:<head>:<rest>`. A file with rows appended keeps its head, and earlier releases recorded no more.
        # But of two files of one size that differ in the rest, neither grew out of the other.
        head = head.rpartition(":")[0]
        apart = (head, file.size)
        yield _Mark("same", file.fingerprint)
        yield _Mark("head", head)
        yield _Mark("apart", apart)
    yield _Mark("same", (file.path, head), apart)
    yield _Mark(kind, head, apart)
