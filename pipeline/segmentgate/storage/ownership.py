"""Telling our files from other people's of the same name."""

import os
import re
from pathlib import Path
from typing import BinaryIO

_HEAD_BYTES = 2048
# How each kind of file starts. A file that merely mentions segmentgate is somebody else's.
_SIGNATURES = {
    "report.json": rb'\A\{\s*"format_version": ?\d+,\s*"verdict":',
    "suite.json": rb'\A\{\s*"name": ?"segmentgate"',
    "validation.json": rb'\A\{\s*"suite_name": ?"segmentgate"',
    ".json": rb'\A\{\s*"format_version": ?\d+,',
    ".xml": rb'<testsuites name="segmentgate"',
    ".md": rb"\A<!-- segmentgate -->",
    ".html": rb'<meta name="generator" content="segmentgate',
    ".csv": rb'\A\xef\xbb\xbf"segmentation","segment",',
}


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


def foreign_files(folder: Path, names: tuple[str, ...]) -> list[Path]:
    """What stands where a file of these names would go, and is not ours."""
    paths = [folder / name for name in names]
    parents = [parent for parent in dict.fromkeys(path.parent for path in paths) if parent.is_file()]
    return parents + [path for path in paths if os.path.lexists(path) and not _is_our_file(path)]


def _is_our_file(path: Path) -> bool:
    try:
        return not path.is_dir() and is_ours(path)
    except FileNotFoundError:
        return not path.is_symlink()  # Else another run has just removed it.


def _parquet_footer(file: BinaryIO) -> bytes:
    """Without Arrow or Polars, which are slow to import. A file ends in the footer, its length and a magic word."""
    size = file.seek(0, os.SEEK_END)
    end = file.seek(max(size - 8, 0))
    length, magic = int.from_bytes(file.read(4), "little"), file.read(4)
    file.seek(max(end - length, 0))
    return file.read(length) if magic == b"PAR1" else b""
