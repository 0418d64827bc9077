"""The digest of a model's file or folder."""

import hashlib
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from segmentgate.errors import InputError
from segmentgate.phrases import printable


@dataclass(frozen=True)
class ModelDigest:
    name: str
    # `file` or `folder`, so that a file which lists a folder's digests is not taken for the folder.
    kind: str
    sha256: str

    @classmethod
    def of(cls, location: str, written: Iterable[str | None] = ()) -> "ModelDigest":
        """A folder's is that of what `sha256sum` prints for its files, in the order of their paths' bytes."""
        if not location:
            raise InputError("--model is empty, as from an unset variable. Name the model's file or folder.")
        path = Path(os.path.abspath(os.path.expanduser(location)))
        for folder in filter(None, written):
            if "://" not in folder and Path(folder).resolve().is_relative_to(path.resolve()):
                raise InputError(f"{folder} is inside the model {path}, which this run would change. Write elsewhere.")
        files = sorted(_files(path, ()), key=lambda file: os.fsencode(file.as_posix()))
        if not any(file.stat().st_size for file in files):
            raise InputError(f"the model {path} is empty. Save the model there first.")
        if path.is_file():
            return cls(printable(path.name), "file", _sha256(path))
        listing = b"".join(_line(file, path) for file in files)
        return cls(printable(path.name), "folder", hashlib.sha256(listing).hexdigest())

    def is_same(self, other: "ModelDigest") -> bool:
        return (self.kind, self.sha256) == (other.kind, other.sha256)


def _files(path: Path, above: tuple[Path, ...]) -> Iterator[Path]:
    """Links are followed, as whatever loads the model follows them."""
    if path.is_file():
        yield path
    elif not path.is_dir():
        raise InputError(f"--model: there is no file or folder {path}. Name the model's copy on this machine.")
    elif path.resolve() in above:
        raise InputError(f"--model: {path} is a link to a folder above it. Remove the link.")
    else:
        for inner in path.iterdir():
            yield from _files(inner, (*above, path.resolve()))


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _line(file: Path, folder: Path) -> bytes:
    name = os.fsencode(file.relative_to(folder).as_posix())
    escaped = name.replace(b"\\", b"\\\\").replace(b"\n", b"\\n").replace(b"\r", b"\\r")
    return b"%s%s  %s\n" % (b"" if escaped == name else b"\\", _sha256(file).encode(), escaped)
