"""An output folder: one writer at a time, each file whole or absent, and nobody else's files touched.

This module imports no array library, so a config error can clear the earlier verdict at once.
"""

import json
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from filelock import FileLock

from segmentgate.config.fields import URL
from segmentgate.errors import InputError
from segmentgate.storage.ownership import foreign_files
from segmentgate.versions import error_document

# What each command writes. Its first file is the one that says how it ended: removed first, and written last.
RUN_FILES = (
    "report.json",
    "junit.xml",
    "summary.md",
    "report.html",
    "gx/validation.json",
    "gx/suite.json",
    "metrics.csv",
    "findings.parquet",
    "metrics.parquet",
    "scores.parquet",
    "counts.parquet",
)
TUNE_FILES = ("tune.json", "tune.html")
DISCOVER_FILES = ("discover.json", "discover.html")
LOCK = ".segmentgate.lock"


def write_atomically(path: Path, write: Callable[[BinaryIO], object]) -> None:
    path.parent.mkdir(exist_ok=True)
    draft = _draft_of(path)
    try:
        draft.unlink(missing_ok=True)
        with draft.open("xb") as file:
            write(file)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _draft_of(path: Path) -> Path:
    return path.with_name(f".{path.name}.segmentgate-draft")


def same_folder(first: str | Path, second: str | Path) -> bool:
    if os.path.exists(first) and os.path.exists(second):
        return os.path.samefile(first, second)
    return os.path.realpath(first) == os.path.realpath(second)


@dataclass(frozen=True)
class OutputFolder:
    path: Path
    names: tuple[str, ...] = RUN_FILES

    def refuse_if_among(self, folders: Iterable[str | Path | None], role: str) -> None:
        if any(folder and same_folder(folder, self.path) for folder in folders):
            raise InputError(
                f"the output folder {self.path} is also {role}, and would be lost. Choose another with -o."
            )

    @contextmanager
    def claimed(self, explain: Callable[[BaseException], str] = str) -> Iterator[None]:
        """Clear the earlier results and hold the folder. An error inside leaves its message and no results."""
        if URL.match(self.path.as_posix()):
            raise InputError("the output must be a local folder. Copy it to the object store afterwards.")
        if self.path.is_file():
            raise InputError(f"the output folder {self.path} is a file. Choose a folder with -o.")
        self.path.mkdir(parents=True, exist_ok=True)
        lock = FileLock(self.path / LOCK)
        try:
            self._remove(self.names[:1])  # Before waiting for another run: this one may be killed while it waits.
            lock.acquire()
        except OSError as error:
            if not self._leave_error(explain(error)):
                raise OSError(f"{error}. {self.path / self.names[0]} is from an earlier run") from error
            raise
        try:
            self._clear()
            yield
        except BaseException as error:
            self._leave_error(explain(error))
            raise
        finally:
            lock.release()

    def write(self, files: Mapping[str, Callable[[BinaryIO], object]]) -> None:
        for name in sorted(files, key=self.names.index, reverse=True):
            write_atomically(self.path / name, files[name])

    def _ours(self, names: tuple[str, ...]) -> list[Path]:
        foreign = foreign_files(self.path, names)
        return [path for name in names if (path := self.path / name).is_file() and path not in foreign]

    def _remove(self, names: tuple[str, ...]) -> None:
        for path in self._ours(names):
            path.unlink(missing_ok=True)

    def _clear(self) -> None:
        self._remove(self.names)
        if foreign := foreign_files(self.path, self.names):
            raise InputError(
                f"{foreign[0]} was not written by segmentgate, which needs that name. "
                "Move the file, or choose another folder with -o."
            )
        for name in self.names:
            _draft_of(self.path / name).unlink(missing_ok=True)

    def _leave_error(self, message: str) -> bool:
        """As far as the disk allows. Returns whether the earlier verdict is gone."""
        document = json.dumps(error_document(message), indent=1).encode() + b"\n"
        verdict, gone = self.path / self.names[0], False
        with suppress(OSError):
            self._withdraw(verdict.name, document)
            gone = True
        for name in self.names[1:]:
            with suppress(OSError):
                self._withdraw(name, b"")
        with suppress(OSError):
            if not os.path.lexists(verdict):
                write_atomically(verdict, lambda file: file.write(document))
        return gone

    def _withdraw(self, name: str, replacement: bytes) -> None:
        """A folder that may not be changed can still hold files that may."""
        for path in self._ours((name,)):
            try:
                path.unlink(missing_ok=True)
            except PermissionError:
                if path.is_symlink() or path.stat().st_nlink > 1:
                    raise  # The file has another name, under which it may be somebody's record.
                path.write_bytes(replacement)
