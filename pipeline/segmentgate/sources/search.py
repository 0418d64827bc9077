"""Which files an input names: globs, folders, and the tables whose files must not be read loose."""

import os
import posixpath
import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from fnmatch import fnmatchcase

from segmentgate.errors import InputError
from segmentgate.phrases import suggestion
from segmentgate.sources.files import Entry, entry_at
from segmentgate.sources.names import COMMIT_LOG, LEFTOVER

PATTERN = re.compile(r"[*?\[]")


def matches(location: str, excluded: Collection[str]) -> list[Entry]:
    """The file or folder of that exact name, or else whatever the name matches as a glob, hidden or not."""
    entry = entry_at(location)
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
    if all(entry.hidden_in for entry in found):
        raise InputError(f"nothing matches {location}. Check the pattern.")
    return found


def _glob(entry: Entry, pattern: list[str], excluded: Collection[str]) -> Iterator[Entry]:
    if not pattern:
        yield entry
        return
    if not entry.is_folder:
        return
    first, *rest = pattern
    if first == "**":
        yield from _glob(entry, rest, excluded)
    excluded = [*excluded, entry.identity]
    for child in _searched(entry):
        named = child.name == first
        if named or (_may_be_data(child, excluded) and fnmatchcase(child.name, first)):
            if named or first.startswith((".", "_")):  # The pattern asks for it, so its own name does not hide it.
                child = replace(child, hidden_in=entry.hidden_in)
            yield from _glob(child, pattern if first == "**" else rest, excluded)


def walk(entry: Entry, excluded: Collection[str]) -> Iterator[Entry]:
    """The files below a folder, hidden ones too. A link back to a folder above is not followed."""
    if not entry.is_folder:
        yield entry
        return
    excluded = [*excluded, entry.identity]
    for child in _searched(entry):
        if _may_be_data(child, excluded):
            yield from walk(child, excluded)


def _searched(folder: Entry) -> list[Entry]:
    """The children, each with its `hidden_in` and `commit_log`."""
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
        if is_delta(folder):
            return "Delta"
        if folder.child(".hoodie").is_folder:
            return "Hudi"
    return None
