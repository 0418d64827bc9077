"""Opening a stored run of any version, and checking its files. Only version 1 needs an array library for that."""

import hashlib
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from io import BytesIO
from pathlib import Path

from pydantic import BaseModel, ValidationError

from segmentgate.store.files import Files
from segmentgate.store.manifest import (
    COUNTS,
    EARLIER,
    MANIFEST,
    REPORT,
    UNSEALED,
    DamagedError,
    Digest,
    Manifest,
    refuse_newer,
)

# On opening, larger files and a bucket's are checked by size. A file that is read is always checked by its digest.
_CHEAP_BYTES = 1 << 19
_HEAD_BYTES = 4096
_ERROR_REPORT = re.compile(rb'\{\s*"format_version": ?\d+,\s*"verdict": ?"error"')
_WHEN = re.compile(rb'"started_at": ?"(?P<started_at>[\w:.+-]+)",\s*"as_of": ?"(?P<as_of>\d{4}-\d\d-\d\d)"')


class _Version(BaseModel):
    format_version: int


def open_manifest(files: Files) -> Manifest:
    """Of a run of any version, however it ended. Its other files are not checked yet."""
    with _reading(files, MANIFEST):
        if files.has(MANIFEST):
            return _unsealed(files)
    with _reading(files, REPORT):
        if ended_in_error(files):
            return _of_error(files)
    if not files.has(COUNTS):
        raise DamagedError(files, f"{COUNTS} is missing")
    from segmentgate.store.version_1 import migrated_manifest

    with _reading(files, COUNTS):
        return migrated_manifest(files)


def ended_in_error(files: Files) -> bool:
    """Such a run leaves report.json alone. Only the start is read, since a finished one's may hold megabytes."""
    return files.has(REPORT) and bool(_ERROR_REPORT.match(files.read(REPORT, _HEAD_BYTES)))


def _of_error(files: Files) -> Manifest:
    with suppress(ValidationError):
        return Manifest.model_validate_json(files.read(REPORT))
    return Manifest(verdict="error")


def _unsealed(files: Files) -> Manifest:
    stored = files.read(MANIFEST)
    with suppress(ValidationError):
        refuse_newer(files, _Version.model_validate_json(stored).format_version)
        manifest = Manifest.model_validate_json(stored)
        blank = stored.replace(manifest.sha256.encode(), UNSEALED.encode(), 1)
        if hashlib.sha256(blank).hexdigest() == manifest.sha256:
            return manifest
    raise DamagedError(files, f"{MANIFEST} is damaged")


def check_files(files: Files, manifest: Manifest) -> None:
    """What was set aside need only have the files that are read: its reports may have been emptied on the way."""
    if files.folder.name == EARLIER:
        return
    if not manifest.files:
        from segmentgate.store.version_1 import check_report

        with _reading(files, REPORT):
            check_report(files)
    for name, digest in manifest.files.items():
        with _reading(files, name):
            size = files.size(name)
        if size != digest.size:
            raise DamagedError(files, f"{name} is {'missing' if size is None else 'damaged'}")
        if size <= _CHEAP_BYTES and isinstance(files.folder, Path):
            checked_bytes(files, manifest, name)


def checked_bytes(files: Files, manifest: Manifest, name: str) -> bytes:
    with _reading(files, name):
        stored = files.read(name)
    if manifest.files and Digest.of(BytesIO(stored)) != manifest.files.get(name):
        raise DamagedError(files, f"{name} is damaged")
    return stored


def holds_counts(files: Files) -> bool:
    """Whether `run` left counts here, whole or not."""
    if not (files.has(MANIFEST) or files.has(COUNTS)):
        return False
    try:
        return not open_manifest(files).judged
    except DamagedError:
        return True


def when(files: Files) -> tuple[str, str]:
    """The day and the start, from whichever file still tells them, or blanks. There may be thousands of runs to ask."""
    with suppress(OSError, DamagedError):
        if files.has(MANIFEST):
            run = _unsealed(files).run
            return run.as_of, run.started_at
    with suppress(OSError):
        if found := _WHEN.search(files.read(REPORT, _HEAD_BYTES)):
            return found["as_of"].decode(), found["started_at"].decode()
    from segmentgate.store.footers import read_footer

    for name in (COUNTS, "findings.parquet", "metrics.parquet"):
        with suppress(OSError, DamagedError):
            run = read_footer(files, name, files.read(name)).run
            return run.as_of, run.started_at
    return "", ""


@contextmanager
def _reading(files: Files, name: str) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError:
        raise DamagedError(files, f"{name} is missing") from None
    except OSError as error:
        raise DamagedError(files, f"{name} cannot be read ({error.strerror})", "Check its permissions.") from None
