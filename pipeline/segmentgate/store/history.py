"""The history: a folder for each run, in the output folder's format. An entry appears whole or not at all."""

import os
import re
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from filelock import FileLock

from segmentgate.errors import InputError
from segmentgate.store.files import Files, Folder, Writer
from segmentgate.store.folder import LOCK, RUN_FILES, OutputFolder, run_folder
from segmentgate.store.manifest import COUNTS, EARLIER, MANIFEST, REPORT
from segmentgate.store.opening import when
from segmentgate.store.ownership import foreign_files, holds_our_files

# Two levels down, so that a query over history/*/metrics.parquet never meets unfinished work.
_WORK = ".segmentgate-work"
SIGNS_OF_A_RUN = (MANIFEST, REPORT, COUNTS, "findings.parquet", "metrics.parquet", EARLIER)
_WINDOWS = os.name == "nt"
# What Windows refuses in a folder's name: a colon, and the name of a device, whose first letter is matched.
_NOT_ON_WINDOWS = re.compile(r":|^(?=(?:con|prn|aux|nul|com\d|lpt\d) *(?:\.|$)).", re.IGNORECASE)


def run_id_of(entry: Folder) -> str:
    return unquote(entry.name)


class Entry(NamedTuple):
    """The day and the start are blank where the entry is too damaged to tell."""

    as_of: str
    started_at: str
    id: str
    folder: Folder


def surplus(entries: Sequence[Entry], most: int, baseline: str | None) -> list[Entry]:
    """All but the newest. The baseline run stays, and so does an entry of unknown age, which may be the newest."""
    needed = run_folder(baseline) if baseline else None
    dated = [entry for entry in entries if entry.as_of]
    return [entry for entry in dated[:-most] if needed not in (entry.folder, entry.folder.parent)]


@dataclass(frozen=True)
class History:
    path: Path

    def entry(self, run_id: str) -> Path:
        """Named as the run is, but with %3A for a colon on Windows, or in a history that came from there."""
        portable = self.path / _NOT_ON_WINDOWS.sub(lambda match: f"%{ord(match[0]):02X}", run_id)
        return portable if _WINDOWS or os.path.exists(portable) else self.path / run_id

    def keep(self, run_id: str, files: Mapping[str, Writer]) -> None:
        if self.path.is_file():
            raise InputError(f"the history {self.path} is a file. Name a folder in `history`.")
        entry, work = self.entry(run_id), self.path / _WORK
        self.path.mkdir(parents=True, exist_ok=True)
        with FileLock(self.path / LOCK):
            self._tidy()
            foreign = [entry] if entry.is_symlink() else foreign_files(entry, RUN_FILES)
            if foreign and (entry.is_symlink() or not holds_our_files(entry, RUN_FILES)):
                raise InputError(f"{foreign[0]} was not written by segmentgate. Move it, or choose another --run-id.")
            try:
                (work / "replaced").mkdir(parents=True)
                (work / "new").mkdir()
                OutputFolder(work / "new").write(files)
                if entry.exists():
                    entry.rename(work / "replaced" / entry.name)
                (work / "new").rename(entry)
            finally:
                self._tidy()

    def keep_error(self, run_id: str, document: bytes) -> None:
        """A finished run of this id moves to `.earlier` in the entry."""
        self.keep(run_id, {REPORT: lambda file: file.write(document)})

    def keep_newest(self, most: int, latest: Entry, baseline: str | None) -> None:
        """`latest` was just kept. Other people's files, such as a signed copy of the page, stay."""
        with FileLock(self.path / LOCK):
            self._tidy()
            for old in surplus(self.in_order(), most, baseline):
                if not (entry := self.entry(old.id)).is_symlink():
                    self._forget(entry)

    def in_order(self) -> list[Entry]:
        """For later runs to build on: where a retry ended in an error, the finished run that it replaced stands in."""
        folders = {run_id_of(entry): self.last_finished(entry) for entry in self.entries()}
        return sorted(Entry(*when(Files(folder)), run_id, folder) for run_id, folder in folders.items())

    def as_ended(self) -> list[Entry]:
        """From the oldest, errors too."""
        return sorted(Entry(*when(Files(folder)), run_id_of(folder), folder) for folder in self.entries())

    def entries(self) -> list[Path]:
        """Whole or not, and with one that a killed retry had moved aside and not yet replaced."""
        folders = {each.name: each for each in (*_inside(self.path / _WORK / "replaced"), *_inside(self.path))}
        return [folder for folder in folders.values() if any(map(Files(folder).has, SIGNS_OF_A_RUN))]

    def last_finished(self, entry: Path) -> Path:
        """The entry or, if a retry ended in an error, the folder of the run that it replaced."""
        if has_counts(entry):
            return entry
        replaced = self.path / _WORK / "replaced" / entry.name
        return next(filter(has_counts, (entry / EARLIER, replaced, replaced / EARLIER)), entry)

    def _forget(self, entry: Path) -> None:
        """Moved out first, so that no reader meets it half removed."""
        forgotten = self.path / _WORK / "forgotten" / entry.name
        forgotten.parent.mkdir(parents=True)
        entry.rename(forgotten)
        self._tidy()

    def _tidy(self) -> None:
        """Finish what a run left, killed or not."""
        work = self.path / _WORK
        for old in _inside(work / "replaced"):
            if (entry := self.path / old.name).exists():
                _hand_over(old, entry)
            else:
                old.rename(entry)
        for old in _inside(work / "forgotten"):
            _hand_over_foreign(old, self.path / old.name)
        if work.exists():
            shutil.rmtree(work)


def _inside(parent: Path) -> list[Path]:
    names = os.listdir(parent) if parent.is_dir() else []
    return [parent / name for name in names if not name.startswith(".")]


def has_counts(folder: Folder) -> bool:
    return any(map(Files(folder).has, (MANIFEST, COUNTS)))


def _hand_over(old: Path, entry: Path) -> None:
    """Move to the new entry other people's files, such as a signed copy of the page, and under an error the counts."""
    # What we cannot recognise in the place of our own file is damage, or somebody's edit.
    for path in foreign_files(old, RUN_FILES):
        path.replace(path.with_name(f"{path.name}.damaged"))
    _hand_over_foreign(old, entry)
    finished = next(filter(has_counts, (old, old / EARLIER)), None)
    if finished and not (has_counts(entry) or (entry / EARLIER).exists()):
        finished.rename(entry / EARLIER)


def _hand_over_foreign(old: Path, entry: Path) -> None:
    for path in [*old.iterdir(), *old.glob("gx/*")]:
        if (name := path.relative_to(old).as_posix()) not in (*RUN_FILES, "gx", EARLIER):
            (entry / name).parent.mkdir(parents=True, exist_ok=True)
            path.rename(entry / name)
