"""What every source offers the counting engines."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Protocol, TypeVar

import polars as pl

from segmentgate.config.doubts import Doubt
from segmentgate.config.fields import loose
from segmentgate.errors import InputError
from segmentgate.phrases import plural, quoted, suggestion
from segmentgate.sources.paths import Path, first_step

# What Polars raises on bytes that it cannot decode. A panic is no `Exception`.
POLARS_ERRORS = (pl.exceptions.PolarsError, pl.exceptions.PanicException)
NO_ROWS = "the input has no rows, so there is nothing to judge. Check that the job before this one wrote them."

# Starts the fingerprint of what `filter` or `window` left unread, going by its partition.
SKIPPED = "skipped:"
_MANY_FILES = 100

# Column names to read, each with the place in the config that asks for it.
Wanted = Mapping[str, str]
# Each wanted name's position in a file, or the partition key that supplies it.
Located = dict[str, int | str]
# Given some columns' values for each partition, says which partitions can hold kept rows.
Pruner = Callable[[pl.DataFrame], pl.Series]
# For each column of text and each separator, the decimal marks and date orders that its values have excluded.
RuledOut = dict[tuple[str, str | None], set[str]]
Frame = TypeVar("Frame", pl.DataFrame, pl.LazyFrame)


@dataclass(frozen=True)
class InputFile:
    """Enough to recognise a file again. A table in memory has no path."""

    path: str | None
    size: int | None = None
    modified: str | None = None
    rows: int | None = None
    fingerprint: str | None = None

    @property
    def skipped(self) -> bool:
        return (self.fingerprint or "").startswith(SKIPPED)


class Provenance(NamedTuple):
    """Where a column was read, which decides how its text is parsed and how a message names it."""

    column: str
    place: str
    separator: str | None


@dataclass(frozen=True)
class Chunk:
    """Rows whose columns are the wanted ones, under their `raw` names."""

    frame: pl.LazyFrame
    rows_by_file: Mapping[str | None, int]
    separator: str | None = None
    raise_for_damage: Callable[[], None] = lambda: None
    # The columns that came from another table.
    borrowed: Mapping[str, Provenance] = field(default_factory=dict)
    # The chunks of one table share it.
    ruled_out: RuledOut = field(default_factory=dict)

    def provenance(self, name: str) -> Provenance:
        return self.borrowed.get(name) or Provenance(name, self.place, self.separator)

    @property
    def rows(self) -> int:
        return sum(self.rows_by_file.values())

    def spread(self, runs: int, rows: int) -> pl.DataFrame:
        """So many evenly spaced runs of so many rows, from the first row to the last."""
        if self.rows <= runs * rows:
            return self.frame.collect()
        starts = [(self.rows - rows) * run // (runs - 1) for run in range(runs)]
        if len(self.rows_by_file) > _MANY_FILES:  # Polars opens every file on the way, so take the nearer end.
            starts = [start if start < self.rows / 2 else start - self.rows for start in starts]
        # One by one: collected together, they would share a scan of all the rows.
        return pl.concat(self.frame.slice(start, rows).collect() for start in starts)

    @property
    def place(self) -> str:
        first, *others = self.rows_by_file
        return (first or "the table") + (f" (or one of {plural(len(others), 'file')} after it)" if others else "")


def chunked(
    frames: Iterable[tuple[str, pl.DataFrame]],
    enough: float,
    size_of: Callable[[pl.DataFrame], float] = len,
    separator: str | None = None,
) -> Iterator[Chunk]:
    """Small frames, each with its file's identity, joined into chunks that are worth a query."""
    waiting: list[tuple[str, pl.DataFrame]] = []
    size = 0.0
    for file, frame in frames:
        if waiting and frame.schema != waiting[0][1].schema:
            yield _joined(waiting, separator)
            waiting, size = [], 0
        waiting.append((file, frame))
        size += size_of(frame)
        if size >= enough:
            yield _joined(waiting, separator)
            waiting, size = [], 0
    if waiting:
        yield _joined(waiting, separator)


def _joined(frames: Sequence[tuple[str, pl.DataFrame]], separator: str | None) -> Chunk:
    rows: Counter[str | None] = Counter()
    for file, frame in frames:
        rows[file] += frame.height
    return Chunk(pl.concat(frame for _, frame in frames).rechunk().lazy(), rows, separator)


class Piece(Protocol):
    """A share of the reading. It can be pickled and sent to an executor."""

    def chunks(self) -> Iterator[Chunk]: ...


@dataclass
class Table:
    pieces: list[Piece] = field(default_factory=list)
    files: list[InputFile] = field(default_factory=list)
    pruned_rows: int = 0
    skipped_files: list[str] = field(default_factory=list)
    # For each place that may hold rows, or decide which files count, and was not read.
    unread: list[Doubt] = field(default_factory=list)
    ruled_out: RuledOut = field(default_factory=dict)

    @property
    def rows(self) -> int | None:
        """How many rows there are, where that is known before reading them."""
        counts = [file.rows for file in self.files]
        return None if None in counts else sum(filter(None, counts))

    def chunks(self) -> Iterator[Chunk]:
        return (replace(chunk, ruled_out=self.ruled_out) for piece in self.pieces for chunk in piece.chunks())

    def mark_skipped(self, paths: set[str]) -> None:
        self.files = [replace(file, fingerprint=SKIPPED) if file.path in paths else file for file in self.files]


def raw(name: str) -> str:
    """A name that Polars cannot take for a pattern, and that none of ours collides with."""
    return f"raw:{name}"


def _find_column(name: str, columns: Sequence[str], where: str, place: str) -> int | None:
    """The position of the exact name, or else of the only one that differs in letter case and outer spaces."""
    exact = [index for index, column in enumerate(columns) if column == name]
    found = exact or [index for index, column in enumerate(columns) if loose(column) == loose(name)]
    if len(found) > 1:
        raise InputError(
            f"column {quoted([name])} ({place}) could be any of {quoted(columns[index] for index in found)} "
            f"in {where}. Spell it exactly, or rename one of them."
        )
    return found[0] if found else None


def source_of(name: str, place: str, columns: Sequence[str], partitions: Sequence[str], where: str) -> int | str | None:
    """A name's position in the file, or else the partition key that supplies it."""
    if name in partitions and name not in columns:
        return name
    if (position := _find_column(name, columns, where, place)) is not None:
        return position
    position = _find_column(name, partitions, where, place)
    return None if position is None else partitions[position]


def locate(wanted: Wanted, columns: Sequence[str], partitions: Sequence[str], where: str) -> Located:
    located = {}
    for name, place in wanted.items():
        if (source := source_of(name, place, columns, partitions, where)) is None:
            advice = suggestion(name, [*columns, *partitions])
            raise InputError(f"column {quoted([name])} is not in {where} ({place}). {advice}")
        located[name] = source
    return located


def locate_paths(
    wanted: Wanted, columns: Sequence[str], partitions: Sequence[str], where: str
) -> tuple[Located, list[Path]]:
    """As `locate`, for a format that nests. A path is located at its column, and must then be `followed`."""
    located: Located = {}
    paths = []
    for name, place in wanted.items():
        if source_of(name, place, columns, partitions, where) is None and (start := first_step(name, columns)):
            position, steps = start
            located[name] = position
            paths.append(Path(name, columns[position], steps, place, where))
        else:
            located |= locate({name: place}, columns, partitions, where)
    return located, paths


def followed(frame: Frame, paths: Sequence[Path]) -> Frame:
    """Selected columns, with the value at the end of each path in place of the column that it starts in."""
    if not paths:
        return frame
    schema = frame.collect_schema()
    ends = {raw(path.name): path.follow(pl.col(raw(path.name)), schema[raw(path.name)]) for path in paths}
    return frame.with_columns(**ends)


def selected(frame: Frame, located: Located, partitions: Mapping[str, str | None]) -> Frame:
    """The located columns under their raw names."""
    stored = {raw(name): pl.nth(source) for name, source in located.items() if isinstance(source, int)}
    given = {raw(name): pl.lit(partitions[key], pl.String) for name, key in located.items() if isinstance(key, str)}
    # Constants selected by themselves would make one row, however many there are.
    rows = frame.select(**stored) if stored else frame
    return rows.with_columns(**given).select(map(raw, located)) if given else rows
