"""The files of one stored run. Whatever reads or writes a run's files does it through these few operations."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

Writer = Callable[[BinaryIO], object]


@dataclass(frozen=True)
class Files:
    """In a local folder. A name may have a slash, as `gx/suite.json` has."""

    folder: Path

    def size(self, name: str) -> int | None:
        """None if there is no such file."""
        try:
            return os.stat(os.path.join(self.folder, name)).st_size
        except (FileNotFoundError, NotADirectoryError):
            return None

    def has(self, name: str) -> bool:
        return self.size(name) is not None

    def open(self, name: str) -> BinaryIO:
        return open(os.path.join(self.folder, name), "rb")

    def read(self, name: str, most: int = -1) -> bytes:
        with self.open(name) as file:
            return file.read(most)

    def write(self, name: str, write: Writer) -> None:
        """The file appears whole or not at all."""
        write_atomically(self.folder / name, write)


def write_atomically(path: Path, write: Writer) -> None:
    path.parent.mkdir(exist_ok=True)
    draft = draft_of(path)
    try:
        draft.unlink(missing_ok=True)
        with draft.open("xb") as file:
            write(file)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def draft_of(path: Path) -> Path:
    return path.with_name(f".{path.name}.segmentgate-draft")
