"""A file is read in one version. Its header and its rows are read apart, and a job may replace it in between."""

import hashlib
import os
from collections.abc import Hashable

import pyarrow as pa

from segmentgate.errors import InputError
from segmentgate.sources import doubled
from segmentgate.sources.files import Entry, reading

_END_BYTES = 1 << 16


def hash_of_ends(source: pa.NativeFile) -> str:
    length = min(_END_BYTES, source.size())
    ends = source.read_at(length, 0) + source.read_at(length, source.size() - length)
    return hashlib.sha256(ends).hexdigest()[:32]


def version_of(file: Entry) -> Hashable:
    """The same on every machine that sees the file, which an inode's number need not be."""
    with reading(file.location):
        if file.is_doubled:
            return doubled.tag(file.filesystem, file.path)
        with file.open() as source:
            if not file.scheme:  # A copy may keep the time of its original.
                return source.size(), os.stat(file.path).st_mtime_ns, hash_of_ends(source)
            told = {name.lower(): value for name, value in source.metadata().items()}
            return source.size(), told.get("etag")


def refuse_changed(file: Entry, version: Hashable) -> None:
    try:
        unchanged = version_of(file) == version
    except FileNotFoundError:
        unchanged = False
    if not unchanged:
        raise InputError(
            f"{file.location} changed while it was being read. Wait until nothing writes to it, and run again."
        )
