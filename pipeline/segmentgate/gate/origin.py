"""Which rows a run counted."""

import hashlib
import re
from dataclasses import dataclass, field, replace
from functools import cached_property
from os.path import commonprefix
from typing import NamedTuple
from urllib.parse import unquote

from segmentgate.config.fields import loose
from segmentgate.config.model import Config
from segmentgate.counting.engines import Counted
from segmentgate.runs import Run
from segmentgate.sources.table import SKIPPED, InputFile

# Two files of so many rows do not have the same bytes by chance.
TELLING_ROWS = 500
_PARTITION = re.compile(r"(?P<column>[^/\\=]+)=(?P<value>[^/\\]+)(?=[/\\])")


class Copy(NamedTuple):
    """A file in one day's partition that has the bytes of a file in another's."""

    path: str
    original: str
    partition: str
    rows: int


@dataclass(frozen=True)
class Origin:
    """Which rows one run counted. Pooled counts have several origins, and no row may be in two."""

    run_id: str
    started_at: str
    inputs: list[InputFile]
    filter: dict[str, list[str | None]]
    # The column, the first day and the last.
    window: tuple[str, str, str] | None
    # The files of the labels' table and of the baseline's. Many runs may share those.
    second_inputs: dict[str, list[InputFile]] = field(default_factory=dict)
    # With `columns.count`: how many rows each of `inputs` stands for.
    written_out: list[int] | None = None

    @classmethod
    def of(cls, run: Run, config: Config, counted: Counted) -> "Origin":
        window = None
        if config.window:
            first, last = config.window.span(run.as_of)
            window = (config.window.column, str(first), str(last))
        kept = {column: list(values) for column, values in config.filter.items()}
        inputs, by_file = _folded(counted.inputs), counted.counts.expanded_rows
        written_out = [by_file.get(file.path, 0) for file in inputs] if config.columns.count else None
        return cls(run.id, run.started_at, inputs, kept, window, counted.second_inputs, written_out)

    @property
    def inputs_written_out(self) -> list[InputFile]:
        """The inputs, each with the rows that it stands for."""
        if self.written_out is None:
            return self.inputs
        pairs = zip(self.inputs, self.written_out, strict=True)
        return [file if file.rows is None else replace(file, rows=rows) for file, rows in pairs]

    def copies_of(self, other: "Origin") -> list[Copy]:
        """Its files that repeat one which `other` read in an earlier partition of the window's column."""
        copies = []
        for mark in self._dated.keys() & other._dated.keys():
            first_day, _, original = other._dated[mark][0]
            later = ((partition, file) for day, partition, file in self._dated[mark] if day > first_day)
            copies += [Copy(file.path or "", original.path or "", folder, file.rows or 0) for folder, file in later]
        return sorted(copies)

    @cached_property
    def _dated(self) -> dict[tuple[str, int | None], list[tuple[str, str, InputFile]]]:
        """By their bytes, the files that the window kept for their partition, each with that one's day and path."""
        dated: dict[tuple[str, int | None], list[tuple[str, str, InputFile]]] = {}
        if not self.window:
            return dated
        for file in self.inputs_written_out:
            if file.fingerprint and file.rows and not file.skipped:
                for step in _PARTITION.finditer(file.path or ""):
                    if loose(unquote(step["column"])) == loose(self.window[0]):
                        place = unquote(step["value"]), step.string[: step.end()], file
                        dated.setdefault((file.fingerprint, file.size), []).append(place)
        return {mark: sorted(places, key=lambda place: place[:2]) for mark, places in dated.items()}


def _folded(files: list[InputFile]) -> list[InputFile]:
    """One record stands for all the skipped partitions, or each day's record would be longer than the last.

    It names the folder that holds the whole input, and keeps the sum of the rows right.
    """
    if not any(file.skipped for file in files):
        return files
    read = [file for file in files if file.rows != 0 and not file.skipped]
    rest = [file for file in files if file.rows == 0 or file.skipped]
    shared = commonprefix([file.path or "" for file in files])  # noqa: RUF071 (commonpath would spoil a URL)
    # A table that grows keeps its oldest file, by which two runs can tell that they read the same table.
    oldest = min((file.modified or "", file.path or "", file.size) for file in files if file.rows != 0 or file.skipped)
    summary = InputFile(
        path=shared[: max(shared.rfind("/"), shared.rfind("\\")) + 1],
        size=sum(file.size or 0 for file in rest),
        modified=max(file.modified or "" for file in rest) or None,
        rows=sum(file.rows or 0 for file in rest),
        fingerprint=SKIPPED + hashlib.sha256(ascii(oldest).encode()).hexdigest()[:32],
    )
    return [*read, summary]
