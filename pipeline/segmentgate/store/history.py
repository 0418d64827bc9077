"""The history: a folder for each run, in the output folder's format. An entry appears whole or not at all."""

import os
import re
import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote

from filelock import FileLock

from segmentgate.errors import InputError
from segmentgate.store.files import Files, Writer
from segmentgate.store.folder import LOCK, RUN_FILES, OutputFolder
from segmentgate.store.manifest import COUNTS, EARLIER, MANIFEST, REPORT
from segmentgate.store.ownership import foreign_files, holds_our_files

# Two levels down, so that a query over history/*/metrics.parquet never meets unfinished work.
_WORK = ".segmentgate-work"
_SIGNS_OF_A_RUN = (MANIFEST, REPORT, COUNTS, "findings.parquet", "metrics.parquet", EARLIER)
_WINDOWS = os.name == "nt"
# What Windows refuses in a folder's name: a colon, and the name of a device, whose first letter is matched.
_NOT_ON_WINDOWS = re.compile(r":|^(?=(?:con|prn|aux|nul|com\d|lpt\d) *(?:\.|$)).", re.IGNORECASE)


def run_id_of(entry: Path) -> str:
    return unquote(entry.name)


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

    def entries(self) -> list[Path]:
        """Whole or not, and with one that a killed retry had moved aside and not yet replaced."""
        folders = {each.name: each for each in (*_inside(self.path / _WORK / "replaced"), *_inside(self.path))}
        return [folder for folder in folders.values() if any(map(Files(folder).has, _SIGNS_OF_A_RUN))]

    def last_finished(self, entry: Path) -> Path:
        """The entry or, if a retry ended in an error, the folder of the run that it replaced."""
        if _has_counts(entry):
            return entry
        replaced = self.path / _WORK / "replaced" / entry.name
        return next(filter(_has_counts, (entry / EARLIER, replaced, replaced / EARLIER)), entry)

    def _tidy(self) -> None:
        """Finish what a run left, killed or not."""
        work = self.path / _WORK
        for old in _inside(work / "replaced"):
            if (entry := self.path / old.name).exists():
                _hand_over(old, entry)
            else:
                old.rename(entry)
        if work.exists():
            shutil.rmtree(work)


def _inside(parent: Path) -> list[Path]:
    names = os.listdir(parent) if parent.is_dir() else []
    return [parent / name for name in names if not name.startswith(".")]


def _has_counts(folder: Path) -> bool:
    return any(map(Files(folder).has, (MANIFEST, COUNTS)))


def _hand_over(old: Path, entry: Path) -> None:
    """Move to the new entry other people's files, such as a signed copy of the page, and under an error the counts."""
    # What we cannot recognise in the place of our own file is damage, or somebody's edit.
    for path in foreign_files(old, RUN_FILES):
        path.replace(path.with_name(f"{path.name}.damaged"))
    for path in [*old.iterdir(), *old.glob("gx/*")]:
        if (name := path.relative_to(old).as_posix()) not in (*RUN_FILES, "gx", EARLIER):
            (entry / name).parent.mkdir(exist_ok=True)
            path.rename(entry / name)
    finished = next(filter(_has_counts, (old, old / EARLIER)), None)
    if finished and not (_has_counts(entry) or (entry / EARLIER).exists()):
        finished.rename(entry / EARLIER)
