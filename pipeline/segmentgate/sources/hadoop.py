"""A store that only Spark's connectors reach, as a file system that the usual rules can list and open."""

import errno
import io
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NoReturn

import pyarrow as pa
from pyarrow import fs

from segmentgate.errors import InputError
from segmentgate.sources.files import Entry
from segmentgate.sources.stores import reading

_ABSENT = ("FileNotFoundException", "ParentNotDirectoryException")
_DENIED = ("AccessControlException", "AccessDeniedException", "Permission denied")
_UNKNOWN = ("UnsupportedFileSystemException", "ClassNotFoundException", "IllegalArgumentException")


@dataclass(frozen=True)
class Connectors:
    """Hadoop's Java package `fs`, and the settings of a Spark session."""

    package: Any
    settings: Any

    def entry_at(self, location: str) -> Entry:
        with reading(location), _in_python(location):
            path = self.package.Path(location)
            store = path.getFileSystem(self.settings)
            url = store.makeQualified(path).toUri()
        handler = _Handler(self.package, store, url.getScheme(), url.getAuthority() or "")
        unknown = Entry(fs.PyFileSystem(handler), handler.scheme, "", fs.FileType.NotFound, None, None)
        return unknown.at((handler.authority + url.getPath()).rstrip("/") or "/")

    def url_of(self, file: Entry) -> str:
        """As Spark names the file that a row came from."""
        return str(self.package.Path(file.location).toUri().toString())


@contextmanager
def _in_python(location: str) -> Iterator[None]:
    """Java's exceptions, as those that a file system raises."""
    try:
        yield
    except Exception as error:  # PySpark wraps some, and passes others on.
        cause = str(getattr(error, "java_exception", None) or f"{type(error).__name__}: {error}").partition("\n")[0]
        if any(name in cause for name in _DENIED):
            raise PermissionError(errno.EACCES, cause) from None
        if any(name in cause for name in _ABSENT):
            raise FileNotFoundError(errno.ENOENT, cause) from None
        if any(name in cause for name in _UNKNOWN):
            raise InputError(f"Spark cannot open {location} ({cause}). Check the URL, and its connector.") from None
        if "ChecksumException" in cause:
            raise InputError(f"{location} is damaged ({cause}). Write it again.") from None
        raise OSError(errno.EIO, f"cannot reach {location}: {cause}") from error


class _Stream(io.RawIOBase):
    def __init__(self, stream: Any, size: int, location: str) -> None:
        self._stream, self._size, self._location, self._position = stream, size, location, 0

    def readable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = offset + {io.SEEK_SET: 0, io.SEEK_CUR: self._position, io.SEEK_END: self._size}[whence]
        return self._position

    def read(self, size: int = -1) -> bytes:
        if not (left := max(self._size - self._position, 0)):
            return b""
        with _in_python(self._location):
            self._stream.seek(self._position)
            content = bytes(self._stream.readNBytes(left if size < 0 else min(size, left)))
        self._position += len(content)
        return content

    def close(self) -> None:
        if not self.closed:
            self._stream.close()
        super().close()


@dataclass(frozen=True)
class _Handler(fs.FileSystemHandler):  # type: ignore[misc]
    """A path starts with the authority, as one in an object store starts with the bucket."""

    package: Any
    store: Any
    scheme: str
    authority: str

    def _location(self, path: str) -> str:
        return f"{self.scheme}://{path}" + ("/" if path == self.authority else "")

    def _java(self, path: str) -> Any:
        return self.package.Path(self._location(path))

    def get_file_info(self, paths: list[str]) -> list[fs.FileInfo]:
        return list(map(self._info, paths))

    def _info(self, path: str) -> fs.FileInfo:
        try:
            with _in_python(self._location(path)):
                return _as_info(path, self.store.getFileStatus(self._java(path)))
        except FileNotFoundError:
            return fs.FileInfo(path, fs.FileType.NotFound)

    def get_file_info_selector(self, selector: fs.FileSelector) -> list[fs.FileInfo]:
        folder = selector.base_dir
        with _in_python(self._location(folder)):
            statuses = self.store.listStatus(self._java(folder))
            return [_as_info(f"{folder.rstrip('/')}/{status.getPath().getName()}", status) for status in statuses]

    def open_input_file(self, path: str) -> pa.NativeFile:
        location, file = self._location(path), self._java(path)
        with _in_python(location):
            size = self.store.getFileStatus(file).getLen()
            return pa.PythonFile(_Stream(self.store.open(file), size, location), "r")

    open_input_stream = open_input_file

    def get_type_name(self) -> str:
        return self.scheme

    def normalize_path(self, path: str) -> str:
        return path

    def _refuse_writing(self, *arguments: object, **options: object) -> NoReturn:
        raise PermissionError("an input is only read")

    create_dir = delete_dir = delete_dir_contents = delete_root_dir_contents = delete_file = _refuse_writing
    move = copy_file = open_output_stream = open_append_stream = _refuse_writing


def _as_info(path: str, status: Any) -> fs.FileInfo:
    if status.isDirectory():
        return fs.FileInfo(path, fs.FileType.Directory)
    return fs.FileInfo(path, fs.FileType.File, size=status.getLen(), mtime_ns=status.getModificationTime() * 10**6)
