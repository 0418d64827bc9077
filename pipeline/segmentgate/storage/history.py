"""The history: a folder for each run, in the output folder's format. An entry appears whole or not at all."""

import os
import shutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from filelock import FileLock

from segmentgate.errors import InputError
from segmentgate.storage.folder import LOCK, RUN_FILES, OutputFolder, is_ours

# Two levels down, so that a query over history/*/metrics.parquet never meets unfinished work.
_WORK = ".segmentgate-work"


@dataclass(frozen=True)
class History:
    path: Path

    def keep(self, run_id: str, files: Mapping[str, Callable[[BinaryIO], object]]) -> None:
        if self.path.is_file():
            raise InputError(f"the history {self.path} is a file. Name a folder in `history`.")
        entry, work = self.path / run_id, self.path / _WORK
        self.path.mkdir(parents=True, exist_ok=True)
        with FileLock(self.path / LOCK):
            self._tidy()
            self._refuse_foreign(entry)
            try:
                (work / "replaced").mkdir(parents=True)
                (work / "new").mkdir()
                OutputFolder(work / "new").write(files)
                if entry.exists():
                    entry.rename(work / "replaced" / run_id)
                (work / "new").rename(entry)
            finally:
                self._tidy()

    def entries(self) -> list[Path]:
        """With an entry that a killed retry had moved aside and not yet replaced."""
        found = {
            folder.name: folder
            for parent in (self.path / _WORK / "replaced", self.path)
            if parent.is_dir()
            for folder in parent.iterdir()
            if (folder / "report.json").is_file()
        }
        return list(found.values())

    def _tidy(self) -> None:
        """Finish what a run left, killed or not. Other people's files in a replaced entry move to the new one."""
        work = self.path / _WORK
        for old in list((work / "replaced").iterdir()) if (work / "replaced").is_dir() else ():
            entry = self.path / old.name
            if not entry.exists():
                old.rename(entry)
                continue
            for path in [path for path in old.rglob("*") if not path.is_dir()]:
                if (name := path.relative_to(old).as_posix()) not in RUN_FILES:
                    os.renames(path, entry / name)
        if work.exists():
            shutil.rmtree(work)

    @staticmethod
    def _refuse_foreign(entry: Path) -> None:
        taken = [entry] if entry.is_file() else [entry / name for name in RUN_FILES if (entry / name).is_file()]
        if foreign := [path for path in taken if path == entry or not is_ours(path)]:
            raise InputError(f"{foreign[0]} was not written by segmentgate. Move it, or choose another --run-id.")
