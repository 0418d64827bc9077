"""The files of one stored run. Whatever reads or writes a run's files does it through these few operations."""

import os
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path
from typing import BinaryIO

from segmentgate.store.bucket import Url, at_once

Writer = Callable[[BinaryIO], object]
Folder = Path | Url
# As in `config/fields.py`, which would bring Pydantic into `verify`.
_URL = re.compile(r"[A-Za-z][A-Za-z0-9+.-]+:/")


def folder_at(location: str | Folder) -> Folder:
    if isinstance(location, str):
        return Url.parse(location) if _URL.match(location) else Path(location)
    return location


def read_ahead(folders: Iterable[Folder], *names: str) -> None:
    """Fetch together those files of buckets that are about to be read one by one."""

    def fetch(file: Url) -> None:
        with suppress(FileNotFoundError):
            file.read()

    files = (folder / name for folder in folders if isinstance(folder, Url) for name in names)
    at_once(fetch, filter(Url.stat, files))


@dataclass(frozen=True)
class Files:
    """In a local folder or a bucket. A name may have a slash, as `gx/suite.json` has."""

    folder: Folder

    def size(self, name: str) -> int | None:
        """None if there is no such file."""
        if isinstance(self.folder, Url):
            stat = (self.folder / name).stat()
            return stat.size if stat else None
        try:
            return os.stat(os.path.join(self.folder, name)).st_size
        except (FileNotFoundError, NotADirectoryError):
            return None

    def has(self, name: str) -> bool:
        return self.size(name) is not None

    def open(self, name: str) -> BinaryIO:
        if isinstance(self.folder, Url):
            return BytesIO(self.read(name))
        return open(os.path.join(self.folder, name), "rb")

    def read(self, name: str, most: int = -1) -> bytes:
        if isinstance(self.folder, Url):
            return (self.folder / name).read(most)
        with self.open(name) as file:
            return file.read(most)

    def write(self, name: str, write: Writer) -> None:
        """The file appears whole or not at all."""
        if isinstance(self.folder, Url):
            write(body := BytesIO())
            (self.folder / name).write(body.getvalue())
            self.folder.forget()
        else:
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
