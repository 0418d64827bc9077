"""The history: a folder for each run, in the output folder's format. An entry appears whole or not at all."""

import os
import re
import shutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from glob import glob
from pathlib import Path
from typing import BinaryIO
from urllib.parse import unquote

from filelock import FileLock

from segmentgate.errors import InputError
from segmentgate.storage.folder import LOCK, RUN_FILES, OutputFolder
from segmentgate.storage.ownership import foreign_files

# Two levels down, so that a query over history/*/metrics.parquet never meets unfinished work.
_WORK = ".segmentgate-work"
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

    def keep(self, run_id: str, files: Mapping[str, Callable[[BinaryIO], object]]) -> None:
        if self.path.is_file():
            raise InputError(f"the history {self.path} is a file. Name a folder in `history`.")
        entry, work = self.entry(run_id), self.path / _WORK
        self.path.mkdir(parents=True, exist_ok=True)
        with FileLock(self.path / LOCK):
            self._tidy()
            foreign = [entry] if entry.is_symlink() else foreign_files(entry, RUN_FILES)
            if foreign:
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
        """Where somebody else's file keeps the entry from being replaced, our files in it are withdrawn."""
        try:
            self.keep(run_id, {"report.json": lambda file: file.write(document)})
        except InputError:
            entry = self.entry(run_id)
            if (entry / "report.json").exists() and not entry.is_symlink():
                with FileLock(self.path / LOCK):
                    OutputFolder(entry).withdraw(document)

    def entries(self) -> list[Path]:
        """With an entry that a killed retry had moved aside and not yet replaced."""
        reports = [
            self.path / name
            for pattern in (f"{_WORK}/replaced/*/report.json", "*/report.json")
            for name in glob(pattern, root_dir=self.path)
        ]
        return list({report.parent.name: report.parent for report in reports}.values())

    def _tidy(self) -> None:
        """Finish what a run left, killed or not."""
        work = self.path / _WORK
        for old in list(work.glob("replaced/*")):
            if (entry := self.path / old.name).exists():
                _hand_over(old, entry)
            else:
                old.rename(entry)
        if work.exists():
            shutil.rmtree(work)


def _hand_over(old: Path, entry: Path) -> None:
    """Move other people's files, such as a signed copy of the page, from a replaced entry to the new one."""
    for path in [*old.iterdir(), *old.glob("gx/*")]:
        if (name := path.relative_to(old).as_posix()) not in (*RUN_FILES, "gx"):
            (entry / name).parent.mkdir(exist_ok=True)
            path.rename(entry / name)
