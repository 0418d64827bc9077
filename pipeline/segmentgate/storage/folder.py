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

from segmentgate.errors import InputError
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

_MARKS = (b"segmentgate", b'"format_version"', b'"verdict"', b'"segmentation","segment"')
_HEAD_BYTES = 2048


def is_ours(path: Path) -> bool:
    """Each of our files names the product or its format near its start, or in its Parquet footer."""
    with path.open("rb") as file:
        text = file.read(_HEAD_BYTES)
        if text.startswith(b"PAR1"):
            file.seek(-8, os.SEEK_END)
            footer = int.from_bytes(file.read(4), "little")
            file.seek(max(file.tell() - 4 - footer, 0))
            return b'{"format_version"' in file.read(footer)
    return not text or any(mark in text for mark in _MARKS)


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
        if self.path.is_file():
            raise InputError(f"the output folder {self.path} is a file. Choose a folder with -o.")
        self.path.mkdir(parents=True, exist_ok=True)
        self._forget_verdict()  # Before waiting for another run: this one may be killed while it waits.
        with FileLock(self.path / LOCK):
            try:
                if foreign := self._clear():
                    raise InputError(
                        f"{foreign[0]} was not written by segmentgate, which needs that name. "
                        "Move the file, or choose another folder with -o."
                    )
                yield
            except BaseException as error:
                with suppress(OSError):
                    if self.path / self.names[0] not in self._clear():
                        document = _encoded_error(explain(error))
                        write_atomically(self.path / self.names[0], lambda file: file.write(document))
                raise

    def write(self, files: Mapping[str, Callable[[BinaryIO], object]]) -> None:
        for name in sorted(files, key=self.names.index, reverse=True):
            write_atomically(self.path / name, files[name])

    def _forget_verdict(self) -> None:
        verdict = self.path / self.names[0]
        try:
            if verdict.is_file() and is_ours(verdict):
                verdict.unlink()
        except FileNotFoundError:
            return  # Another run has just done the same.
        except PermissionError as error:
            # A folder that may not be changed can still hold a file that may.
            with suppress(OSError):
                verdict.write_bytes(_encoded_error(f"cannot write to {self.path}: {error.strerror}."))
            raise

    def _clear(self) -> list[Path]:
        """Remove our files, and return other people's that have the same names."""
        foreign = []
        for path in (self.path / name for name in self.names):
            with suppress(FileNotFoundError, NotADirectoryError):
                _draft_of(path).unlink()
            with suppress(FileNotFoundError):
                if path.is_file():
                    path.unlink() if is_ours(path) else foreign.append(path)
        return foreign


def _encoded_error(message: str) -> bytes:
    return json.dumps(error_document(message), indent=1).encode() + b"\n"
