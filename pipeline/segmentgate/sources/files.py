"""Which files an input names, on disk or in an object store."""

import os
import posixpath
import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from datetime import UTC
from fnmatch import fnmatchcase
from functools import cached_property
from urllib.parse import unquote

import pyarrow as pa
from pyarrow import fs

from segmentgate.config.fields import URL
from segmentgate.errors import InputError
from segmentgate.phrases import suggestion
from segmentgate.sources import doubled
from segmentgate.sources.names import COMMIT_LOG, LEFTOVER, NULL_PARTITION
from segmentgate.sources.table import InputFile

SCHEMES = ("s3", "gs", "az")
PATTERN = re.compile(r"[*?\[]")
_COMPRESSIONS = {"gz": "gzip", "bz2": "bz2", "zst": "zstd"}
_DENIED = re.compile("ACCESS_DENIED|NO_SUCH_BUCKET|INVALID_ACCESS_KEY|SIGNATURE|HTTP status 40|Permission denied")


@dataclass(frozen=True)
class Entry:
    """A file or folder."""

    filesystem: fs.FileSystem
    scheme: str
    path: str
    kind: fs.FileType
    size: int | None
    modified: str | None
    # Of one that a search came upon: the hidden place that it is or lies in, and a log of commits beside it.
    hidden_in: str | None = None
    commit_log: str | None = None

    @property
    def location(self) -> str:
        return f"{self.scheme}://{self.path}" if self.scheme else self.path

    @property
    def name(self) -> str:
        return posixpath.basename(self.path)

    @property
    def compression(self) -> str | None:
        return _COMPRESSIONS.get(self.name.lower().rpartition(".")[2])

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
        pairs = (folder.split("=", 1) for folder in self.path.split("/")[:-1] if "=" in folder)
        return {unquote(key): None if text == "__HIVE_DEFAULT_PARTITION__" else unquote(text) for key, text in pairs}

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

    def stream(self, compression: str | None) -> pa.NativeFile:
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
        return Entry(self.filesystem, self.scheme, info.path, info.type, info.size, modified)


@contextmanager
def reading(location: str) -> Iterator[None]:
    """A refusal is the input's fault; any other failure to read is the environment's."""
    try:
        yield
    except OSError as error:
        if isinstance(error, PermissionError) or _DENIED.search(str(error)):
            raise InputError(
                f"cannot read {location}: it does not exist, or access is denied. "
                "Check its name, its permissions and the credentials in the environment."
            ) from None
        if "AWS Error" in str(error):
            raise OSError(f"cannot reach {location}: {str(error)[str(error).index('AWS Error') :]}") from error
        raise


def matches(location: str, excluded: Collection[str]) -> list[Entry]:
    """The file or folder of that exact name, or else whatever the name matches as a glob, hidden or not."""
    entry = _entry_at(location)
    if entry.exists:
        return [entry]
    root, pattern = entry, list[str]()
    while not root.is_folder and (parent := posixpath.dirname(root.path)) not in ("", root.path):
        root, pattern = root.at(parent), [root.name, *pattern]
    if not any(map(PATTERN.search, pattern)):
        names = [child.name for child in root.children() if not child.hidden] if root.is_folder else []
        advice = suggestion(pattern[0], names) if names and pattern else ""
        raise InputError(f"{location} does not exist. Check the path. {advice}".rstrip())
    found = list(_glob(root, pattern, excluded))
    if not all(entry.hidden_in for entry in found):
        return found
    raise InputError(f"nothing matches {location}. Check the pattern.")


def _entry_at(location: str) -> Entry:
    if not URL.match(location):
        filesystem, scheme, path = fs.LocalFileSystem(), "", os.path.abspath(location).replace(os.sep, "/")
    else:
        scheme, _, rest = location.partition("://")
        if scheme not in SCHEMES:
            raise InputError(f"cannot read {location}. Give a path, or a URL that starts with s3://, gs:// or az://.")
        bucket, _, key = rest.partition("/")
        try:
            with reading(location):
                filesystem, root = fs.FileSystem.from_uri(store_uri(scheme, bucket))
        except pa.ArrowException as error:
            raise InputError(f"cannot open {location}: {error}. Check the URL.") from None
        path = posixpath.join(root, key).rstrip("/")
    return Entry(filesystem, scheme, path, fs.FileType.NotFound, None, None).at(path)


def store_uri(scheme: str, bucket: str) -> str:
    """The bucket as Arrow names it. In `az://container/path`, other tools take the account from the environment."""
    if scheme != "az":
        return f"{scheme}://{bucket}"
    if "." in bucket:
        return f"abfs://{bucket}"
    if account := os.getenv("AZURE_STORAGE_ACCOUNT_NAME"):
        return f"abfs://{bucket}@{account}.dfs.core.windows.net"
    raise InputError(
        f"az://{bucket} names no storage account. Set AZURE_STORAGE_ACCOUNT_NAME, "
        f"or write az://ACCOUNT.blob.core.windows.net/{bucket}/ and the path."
    )


def _glob(entry: Entry, pattern: list[str], excluded: Collection[str]) -> Iterator[Entry]:
    if not pattern:
        yield entry
    elif entry.is_folder:
        first, *rest = pattern
        if first == "**":
            yield from _glob(entry, rest, excluded)
        excluded = [*excluded, entry.identity]
        for child in _searched(entry):
            named = child.name == first
            if named or (_may_be_data(child, excluded) and fnmatchcase(child.name, first)):
                if named or first.startswith((".", "_")):
                    child = replace(child, hidden_in=entry.hidden_in)
                yield from _glob(child, pattern if first == "**" else rest, excluded)


def walk(entry: Entry, excluded: Collection[str]) -> Iterator[Entry]:
    """The files below a folder, those `hidden_in` it too. A link back to a folder above is not followed."""
    if not entry.is_folder:
        yield entry
        return
    excluded = [*excluded, entry.identity]
    for child in _searched(entry):
        if _may_be_data(child, excluded):
            yield from walk(child, excluded)


def _searched(folder: Entry) -> list[Entry]:
    try:
        children = folder.children()
    except InputError:
        if folder.hidden_in:  # Somebody's private folder does not stop the run.
            return []
        raise
    log = next((child.location for child in children if COMMIT_LOG.fullmatch(child.name)), None)
    return [
        replace(child, hidden_in=folder.hidden_in or (child.location if child.hidden else None), commit_log=log)
        for child in children
    ]


def _may_be_data(entry: Entry, excluded: Collection[str]) -> bool:
    leftover = entry.hidden and LEFTOVER.fullmatch(entry.name)
    return not leftover and not (entry.is_folder and entry.identity in excluded)


def folders_above(files: Iterable[Entry]) -> Iterator[tuple[Entry, str]]:
    """Once each, the folders that may be a table's own, with a file below each."""
    seen: set[str] = set()
    for file in files:
        folder = file.path if file.scheme else file.identity.replace(os.sep, "/")  # A link may lead into a table.
        while (folder := posixpath.dirname(folder)) and folder not in seen:
            seen.add(folder)
            if "=" not in posixpath.basename(folder):
                yield file, folder


def is_delta(entry: Entry) -> bool:
    return entry.is_folder and entry.child("_delta_log").is_folder


def refuse_managed_parts(files: Collection[Entry]) -> None:
    """Delta, Iceberg and Hudi keep deleted rows on disk, so their files must not be read loose."""
    for file, folder in folders_above(files):
        if kind := _table_kind(file, folder):
            advice = (
                "Name the table's own folder as the input, and select rows with `filter`."
                if kind == "Delta"
                else "Export its current rows as Parquet, or pass them to segmentgate.evaluate."
            )
            raise InputError(
                f"{file.location} is part of the {kind} table {folder}, whose files may hold deleted rows. {advice}"
            )


def _table_kind(file: Entry, path: str) -> str | None:
    with suppress(InputError):  # Credentials may reach the input and not the folders above it.
        folder = file.at(path)
        metadata = folder.child("metadata")
        if metadata.is_folder and any(".metadata.json" in child.name for child in metadata.children()):
            return "Iceberg"
        return "Delta" if is_delta(folder) else "Hudi" if folder.child(".hoodie").is_folder else None
    return None
