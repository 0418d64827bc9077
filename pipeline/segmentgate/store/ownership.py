"""Telling our files from other people's of the same name."""

import os
import re
from contextlib import suppress
from itertools import count, filterfalse
from pathlib import Path
from typing import BinaryIO

from segmentgate.store.attestation import ATTESTATION, PREDICATE_TYPE, START
from segmentgate.store.files import Files
from segmentgate.store.manifest import DamagedError
from segmentgate.store.opening import open_manifest
from segmentgate.versions import FORMAT_VERSION

_HEAD_BYTES = 2048
# How each kind of file starts. A file that merely mentions segmentgate is somebody else's.
_SIGNATURES = {
    "report.json": rb'\A\{\s*"format_version": ?\d+,\s*"verdict":',
    "manifest.json": rb'\A\{\s*"format_version": ?\d+,\s*"sha256":',
    ATTESTATION: rb'\A\{\s*"_type": ?"[^"]*",\s*"predicateType": ?"%s"' % PREDICATE_TYPE.encode(),
    "suite.json": rb'\A\{\s*"name": ?"segmentgate"',
    "validation.json": rb'\A\{\s*"suite_name": ?"segmentgate"',
    ".json": rb'\A\{\s*"format_version": ?\d+,',
    ".xml": rb'<testsuites name="segmentgate"',
    ".md": rb"\A<!-- segmentgate -->",
    ".html": rb'<meta name="generator" content="segmentgate',
    ".csv": rb'\A\xef\xbb\xbf"segmentation","segment",',
}
# What comes before a signature is complete, which is all that is left of a file that was cut very short.
_STARTS = (
    *(b'{\n "format_version": %d,\n "verdict":' % version for version in range(1, FORMAT_VERSION + 1)),
    b'{\n "format_version": %d,\n "sha256":' % FORMAT_VERSION,
    START,
    b'{\n "name": "segmentgate"',
    b'{\n "suite_name": "segmentgate"',
    b"<?xml version='1.0' encoding='utf-8'?>\n<testsuites name=\"segmentgate\"",
    b"<!-- segmentgate -->",
    b'<!doctype html>\n<html lang="en">\n<head>\n<meta charset="utf-8">\n<meta name="generator" content="segmentgate',
    b'\xef\xbb\xbf"segmentation","segment",',
)


def is_ours(path: Path) -> bool:
    """An empty file counts too: it holds nothing to lose, and `--json > reports/report.json` makes one."""
    with path.open("rb") as file:
        head = file.read(_HEAD_BYTES)
        if not head:
            return True
        if path.suffix == ".parquet":
            footer = _parquet_footer(file)
            return b'{"format_version"' in footer and b"segmentgate" in footer
    return bool(re.search(_SIGNATURES.get(path.name) or _SIGNATURES[path.suffix], head))


def foreign_files(folder: Path, names: tuple[str, ...], among: tuple[str, ...] = ()) -> list[Path]:
    """What stands where a file of these names would go, and is not ours, whole or damaged.

    `names` are all that a command writes, its verdict first. With `among`, only those are looked at.
    """
    asked = among or names
    paths = [folder / name for name in asked]
    parents = [parent for parent in dict.fromkeys(path.parent for path in paths) if parent.is_file()]
    unsigned = [name for name in asked if os.path.lexists(folder / name) and not _is_our_file(folder / name)]
    if unsigned:
        sizes = _written_sizes(folder, names)
        unsigned = [name for name in unsigned if not (name in sizes and _is_ruined(folder / name, sizes[name]))]
    return parents + [folder / name for name in unsigned]


def move_edited(folder: Path, names: tuple[str, ...]) -> None:
    """What was written over a file that the manifest lists may be somebody's work. It is kept, as in the history."""
    with suppress(DamagedError):
        listed = listed_files(Files(folder))
        for path in foreign_files(folder, names):
            if path.relative_to(folder).as_posix() in listed and path.is_file() and not path.is_symlink():
                spares = (path.with_name(f"{path.name}.damaged{number or ''}") for number in count())
                path.rename(next(filterfalse(os.path.lexists, spares)))


def listed_files(files: Files) -> set[str]:
    manifest = open_manifest(files)
    return {*manifest.files, ATTESTATION} if manifest.predicate_sha256 else set(manifest.files)


def holds_our_files(folder: Path, names: tuple[str, ...]) -> bool:
    return any((folder / name).is_file() and _is_our_file(folder / name) for name in names)


def _is_our_file(path: Path) -> bool:
    try:
        return not path.is_dir() and is_ours(path)
    except FileNotFoundError:
        return not path.is_symlink()  # Else another run has just removed it.


def _written_sizes(folder: Path, names: tuple[str, ...]) -> dict[str, int | None]:
    """The files that a run may have left here, with their sizes where its manifest still tells them."""
    with suppress(DamagedError):
        if recorded := open_manifest(Files(folder)).files:
            return {ATTESTATION: None} | {name: digest.size for name, digest in recorded.items()}
    return dict.fromkeys(names if holds_our_files(folder, names[1:]) else names[:1])


def _is_ruined(path: Path, recorded_size: int | None) -> bool:
    """Whether it is what a crash or a bad disk leaves of our file: changed in place, blanked, or cut short."""
    if not path.is_file():
        return False
    if path.stat().st_size == recorded_size:
        return True
    with path.open("rb") as file:
        head = file.read(_HEAD_BYTES).rstrip(b"\0")
        if path.suffix == ".parquet":
            return not _parquet_footer(file)
    return any(start.startswith(head) for start in _STARTS)


def _parquet_footer(file: BinaryIO) -> bytes:
    """Without Arrow or Polars, which are slow to import. A file ends in the footer, its length and a magic word."""
    size = file.seek(0, os.SEEK_END)
    end = file.seek(max(size - 8, 0))
    length, magic = int.from_bytes(file.read(4), "little"), file.read(4)
    file.seek(max(end - length, 0))
    return file.read(length) if magic == b"PAR1" else b""
