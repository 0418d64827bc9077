"""A file or folder, on disk or in an object store."""

import os
import posixpath
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC
from functools import cached_property
from urllib.parse import unquote
from urllib.request import url2pathname

import pyarrow as pa
from pyarrow import fs

from segmentgate.config.fields import URL
from segmentgate.errors import InputError
from segmentgate.sources import doubled
from segmentgate.sources.names import NULL_PARTITION
from segmentgate.sources.stores import UnreachableError, azure_account, bucket_at, reading
from segmentgate.sources.table import InputFile

SCHEMES = ("s3", "gs", "az")
_LOCAL_URL = re.compile(r"file:(?://(?:localhost)?)?(/(?!/).*)")
_COMPRESSIONS = {"gz": "gzip", "bz2": "bz2", "zst": "zstd"}


@dataclass(frozen=True)
class Entry:
    filesystem: fs.FileSystem
    scheme: str
    path: str
    kind: fs.FileType
    size: int | None
    modified: str | None
    # Set by a search: the outermost hidden folder or file on its path.
    hidden_in: str | None = None
    # On Azure, where a container's name is unique only within its storage account.
    account: str | None = None

    @property
    def location(self) -> str:
        host = f"{self.account}.blob.core.windows.net/" if self.account else ""
        return f"{self.scheme}://{host}{self.path}" if self.scheme else self.path

    @property
    def name(self) -> str:
        return posixpath.basename(self.path)

    @property
    def is_folder(self) -> bool:
        return bool(self.kind == fs.FileType.Directory)

    @property
    def exists(self) -> bool:
        return bool(self.kind != fs.FileType.NotFound)

    @property
    def hidden(self) -> bool:
        """Marker files and `_temporary`, but not a partition whose name starts with an underscore."""
        partition = self.is_folder and ("=" in self.name or NULL_PARTITION.fullmatch(self.name))
        return self.name.startswith((".", "_")) and not partition

    @property
    def is_doubled(self) -> bool:
        return self.scheme == "s3" and "//" in self.path

    @cached_property
    def identity(self) -> str:
        return self.location if self.scheme else os.path.realpath(self.path)

    @cached_property
    def partitions(self) -> dict[str, str | None]:
        return partitions_of(self.path)

    def record(self, rows: int | None, fingerprint: str | None = None) -> InputFile:
        return InputFile(self.identity, self.size, self.modified, rows, fingerprint)

    def at(self, path: str) -> "Entry":
        with reading(self.location):
            if self.scheme == "s3" and "//" in path:
                return self._entry(doubled.info(self.filesystem, path))
            return self._entry(self.filesystem.get_file_info(path))

    def open(self) -> pa.NativeFile:
        if self.is_doubled:
            return doubled.content(self.filesystem, self.path)
        return self.filesystem.open_input_file(self.path)

    def decompressed(self) -> pa.NativeFile:
        compression = _COMPRESSIONS.get(self.name.lower().rpartition(".")[2])
        if self.is_doubled:
            return pa.input_stream(self.open(), compression)
        return self.filesystem.open_input_stream(self.path, compression)

    def child(self, name: str) -> "Entry":
        return self.at(posixpath.join(self.path, name))

    def children(self) -> list["Entry"]:
        with reading(self.location):
            if not self.scheme:  # Arrow's own listing hides a broken link, which may be a lost part.
                return [self.child(name) for name in sorted(os.listdir(self.path))]
            found = [] if self.is_doubled else self.filesystem.get_file_info(fs.FileSelector(self.path))
            # Where a second slash follows its name, Arrow lists a folder as its own child.
            if self.is_doubled or any(info.path.rstrip("/") == self.path for info in found):
                found = doubled.children(self.filesystem, self.path)
        return sorted(map(self._entry, found), key=lambda entry: entry.path)

    def _entry(self, info: fs.FileInfo) -> "Entry":
        modified = info.mtime and info.mtime.astimezone(UTC).isoformat()
        return Entry(self.filesystem, self.scheme, info.path, info.type, info.size, modified, account=self.account)


def partitions_of(file: str) -> dict[str, str | None]:
    pairs = (folder.split("=", 1) for folder in file.split("/")[:-1] if "=" in folder)
    return {unquote(key): None if text == "__HIVE_DEFAULT_PARTITION__" else unquote(text) for key, text in pairs}


@contextmanager
def decoding(file: Entry, damaged: Callable[[Entry, str], InputError]) -> Iterator[None]:
    """As `reading`, and bytes that Arrow cannot decode raise `damaged` with the cause."""
    try:
        with reading(file.location):
            yield
    except (pa.ArrowException, OSError) as error:
        # Arrow reports bad bytes as an OSError without a number.
        if isinstance(error, UnreachableError) or getattr(error, "errno", None):
            raise
        raise damaged(file, str(error).partition("\n")[0]) from None


def needs_connector(location: str) -> bool:
    """Whether only a Spark cluster's connectors reach it, as with hdfs:// or s3a://."""
    return bool(URL.match(location)) and location.partition(":")[0] not in SCHEMES and not _LOCAL_URL.match(location)


def entry_at(location: str) -> Entry:
    if local := _LOCAL_URL.match(location):
        # Spark takes the path as it is written, and other tools escape it.
        location = local[1] if os.path.exists(local[1]) else url2pathname(local[1])
    account = None
    if not URL.match(location):
        filesystem, scheme, path = fs.LocalFileSystem(), "", os.path.abspath(location).replace(os.sep, "/")
    else:
        scheme, _, rest = location.partition("://")
        if scheme not in SCHEMES:
            raise InputError(
                f"cannot read {location}. Give a path, or a URL that starts with s3://, gs:// or az://. "
                "`engine: spark` reads other URLs, through the cluster's connectors."
            )
        bucket, _, key = rest.partition("/")
        try:
            with reading(location):
                filesystem, root = bucket_at(scheme, bucket)
        except pa.ArrowException as error:
            raise InputError(f"cannot open {location}: {error}. Check the URL.") from None
        path = posixpath.join(root, key).rstrip("/")
        account = azure_account(bucket) if scheme == "az" else None
    return Entry(filesystem, scheme, path, fs.FileType.NotFound, None, None, account=account).at(path)
