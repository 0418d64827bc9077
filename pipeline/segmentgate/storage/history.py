"""The history: a folder for each run, in the output folder's format. An entry appears whole or not at all."""

import shutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from glob import glob
from pathlib import Path
from typing import BinaryIO

from filelock import FileLock

from segmentgate.errors import InputError
from segmentgate.storage.folder import LOCK, RUN_FILES, OutputFolder
from segmentgate.storage.ownership import foreign_files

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
            if foreign := [entry] if entry.is_symlink() else foreign_files(entry, RUN_FILES):
                raise InputError(f"{foreign[0]} was not written by segmentgate. Move it, or choose another --run-id.")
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
