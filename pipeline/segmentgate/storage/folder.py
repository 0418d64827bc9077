"""An output folder: one writer at a time, each file whole or absent, and nobody else's files touched.

This module imports no array library, so a config error can clear the earlier verdict at once.
"""

import json
import os
import re
import shutil
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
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
    "cluster_members.parquet",
    "members.parquet",
    "cluster_losses.parquet",
    "class_scores.parquet",
    "ranks.parquet",
    "cluster_class_scores.parquet",
    "cluster_ranks.parquet",
    "cluster_scores.parquet",
    "clusters.parquet",
    "losses.parquet",
    "scores.parquet",
    "counts.parquet",
)
TUNE_FILES = ("tune.json", "tune.html")
DISCOVER_FILES = ("discover.json", "discover.html")
_ALL_FILES = (*RUN_FILES, *TUNE_FILES, *DISCOVER_FILES)
LOCK = ".segmentgate.lock"
_SET_ASIDE = ".earlier"
_SUFFIXES = {Path(name).suffix for name in RUN_FILES}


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


def _copy(source: Path, file: BinaryIO) -> None:
    with source.open("rb") as original:
        shutil.copyfileobj(original, file)


def _draft_of(path: Path) -> Path:
    return path.with_name(f".{path.name}.segmentgate-draft")


def _same_folder(first: str | Path, second: str | Path) -> bool:
    if os.path.exists(first) and os.path.exists(second):
        return os.path.samefile(first, second)
    return os.path.realpath(first) == os.path.realpath(second)


def run_folder(name: str | Path) -> Path:
    """Any of a run's files names its folder."""
    path = Path(name)
    for part in map(Path, _ALL_FILES):
        if path.parts[-len(part.parts) :] == part.parts and path.is_file():
            return path.parents[len(part.parts) - 1]
    return path


@dataclass(frozen=True)
class OutputFolder:
    path: Path
    names: tuple[str, ...] = RUN_FILES

    def is_named_by(self, name: str | Path) -> bool:
        """By its own path, or by that of a file in it, even a misspelt one."""
        path = Path(name)
        is_part = path.name == "gx" or (path.suffix in _SUFFIXES and not path.is_dir())
        return _same_folder(run_folder(path), self.path) or (is_part and _same_folder(path.parent, self.path))

    def holds_counted_run(self) -> bool:
        """Whether `run` wrote it. Its counts may be the only copy, where those of `judge` can be added up again."""
        try:
            report = (self.path / "report.json").read_bytes()
        except OSError:
            return False
        return (self.path / "counts.parquet").is_file() and bool(re.search(rb'"judged_runs": ?\[\]', report))

    def holds_only_results(self, name: str | Path) -> bool:
        """Whether this input is the folder, or a part of it, with nothing in it but what segmentgate wrote."""
        ours = [self.path / each for each in (*_ALL_FILES, "gx")]
        if _same_folder(name, self.path):
            return all(path in ours for path in self.path.glob("[!.]*"))
        return any(_same_folder(name, path) for path in ours)

    def refuse_if_among(self, folders: Iterable[str | Path | None], role: str) -> None:
        if any(folder and self.is_named_by(folder) for folder in folders):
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

    def copies(self, names: Iterable[str]) -> dict[str, Callable[[BinaryIO], object]]:
        """What writes these of its files elsewhere."""
        return {name: partial(_copy, self.path / name) for name in names}

    def set_aside(self) -> Path:
        """Copy what `judge` and a baseline need of its run to a hidden folder, in place of the last such copy."""
        aside = OutputFolder(self.path / _SET_ASIDE)
        tables = [path.name for path in self._ours(self.names) if path.suffix == ".parquet"]
        with aside.claimed():
            aside.write(self.copies([*tables, "report.json"]))
        return aside.path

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
        """As far as the disk allows."""
        return self.withdraw(json.dumps(error_document(message), indent=1).encode() + b"\n")

    def withdraw(self, document: bytes) -> bool:
        """Put this error in the place of our files, around other people's. Returns whether the verdict is gone."""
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
