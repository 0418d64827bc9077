"""A file is read in one version. Its header and its rows are read apart, and a job may replace it in between."""

import hashlib
import os
import time
from collections.abc import Hashable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

import pyarrow as pa

from segmentgate.errors import InputError
from segmentgate.sources import doubled
from segmentgate.sources.files import Entry
from segmentgate.sources.stores import reading

_END_BYTES = 1 << 16
# Two changes this close together may get the same time from a file system.
_TICK_SECONDS = 2


@dataclass(frozen=True)
class Version:
    """Equal on every machine that sees the same file."""

    file: Entry = field(compare=False)
    identity: str
    # An object's ETag, or a local file's size and time.
    tag: Hashable
    # Of a local file, since a copy may keep the time of its original.
    hash_of_ends: str | None = None
    # While this stays the same, nothing has touched the file, and it need not be opened again.
    inode: Hashable = field(default=None, compare=False)

    @classmethod
    def of(cls, file: Entry) -> "Version":
        with reading(file.location):
            if file.is_doubled:
                return cls(file, file.identity, doubled.tag(file.filesystem, file.path))
            if file.scheme:
                with file.open() as source:
                    headers = {name.lower(): value for name, value in source.metadata().items()}
                    return cls(file, file.identity, (source.size(), headers.get("etag")))
            status = os.stat(file.path)
            with file.open() as source:
                ends = _hash_of_ends(source)
        settled = time.time() - status.st_ctime > _TICK_SECONDS
        return cls(file, file.identity, (status.st_size, status.st_mtime_ns), ends, _inode(status) if settled else None)

    def refuse_changed(self) -> None:
        with suppress(FileNotFoundError), reading(self.file.location):
            untouched = self.inode and self.inode == _inode(os.stat(self.file.path))
            if untouched or Version.of(self.file) == self:
                return
        raise InputError(
            f"{self.file.location} changed while it was being read. Wait until nothing writes to it, and run again."
        )

    @contextmanager
    def unchanged(self) -> Iterator[None]:
        """Checks afterwards, also after an error: another version may fail in any way, such as by lacking a column."""
        try:
            yield
        except Exception:
            self.refuse_changed()
            raise
        self.refuse_changed()


def _inode(status: os.stat_result) -> Hashable:
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _hash_of_ends(source: pa.NativeFile) -> str:
    size = source.size()
    length = min(_END_BYTES, size)
    return hashlib.sha256(source.read_at(length, 0) + source.read_at(length, size - length)).hexdigest()[:32]
