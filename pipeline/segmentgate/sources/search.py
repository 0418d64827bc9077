"""Which files an input names: globs, folders, and the tables whose files must not be read loose."""

import os
import posixpath
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase

from segmentgate.errors import InputError
from segmentgate.phrases import suggestion
from segmentgate.sources.files import Entry
from segmentgate.sources.names import COMMIT_MARKER, ICEBERG_METADATA, LEFTOVER, STREAM_LOG

PATTERN = re.compile(r"[*?\[]")
# What a folder holds if something other than its listing may decide which of its files count.
_TABLE_LOGS = {"_delta_log": "Delta", ".hoodie": "Hudi", "metadata": "Iceberg"}
_LOGS = (*_TABLE_LOGS, STREAM_LOG)


@dataclass
class Search:
    """The search for one input's files. It notes the logs that it passes."""

    # The identities of folders that hold no input.
    excluded: Collection[str] = ()
    # The logs in the folders above the input. Searches share them, to spare an object store the requests.
    probed: dict[str, list[Entry]] = field(default_factory=dict)
    # For each folder looked into, by its real path.
    logs: dict[str, list[Entry]] = field(default_factory=dict)

    def matches(self, entry: Entry, location: str) -> list[Entry]:
        """The file or folder of that exact name, or else whatever the name matches as a glob, hidden or not."""
        if entry.exists:
            return [entry]
        root, pattern = entry, list[str]()
        while not root.is_folder and (parent := posixpath.dirname(root.path)) not in ("", root.path):
            root, pattern = root.at(parent), [root.name, *pattern]
        if not any(map(PATTERN.search, pattern)):
            names = [child.name for child in root.children() if not child.hidden] if root.is_folder else []
            advice = suggestion(pattern[0], names) if names and pattern else ""
            raise InputError(f"{location} does not exist. Check the path. {advice}".rstrip())
        found = list(self._glob(root, pattern, ()))
        if all(entry.hidden_in for entry in found):
            raise InputError(f"nothing matches {location}. Check the pattern.")
        return found

    def _glob(self, entry: Entry, pattern: list[str], above: Sequence[str]) -> Iterator[Entry]:
        if not pattern:
            yield entry
            return
        if not entry.is_folder:
            return
        first, *rest = pattern
        if first == "**":
            yield from self._glob(entry, rest, above)
        above = [*above, entry.identity]
        for child in self._children(entry):
            named = child.name == first
            if named or (self._may_be_data(child, above) and fnmatchcase(child.name, first)):
                if named or first.startswith((".", "_")):  # The pattern asks for it, so its own name does not hide it.
                    child = replace(child, hidden_in=entry.hidden_in)
                yield from self._glob(child, pattern if first == "**" else rest, above)

    def walk(self, entry: Entry, above: Sequence[str] = ()) -> Iterator[Entry]:
        """The files below a folder, hidden ones too. A link back to a folder above is not followed."""
        if not entry.is_folder:
            yield entry
            return
        above = [*above, entry.identity]
        for child in self._children(entry):
            if self._may_be_data(child, above):
                yield from self.walk(child, above)

    def _children(self, folder: Entry) -> list[Entry]:
        """Each with its `hidden_in`."""
        try:
            children = folder.children()
        except InputError:
            if folder.hidden_in:  # Somebody's private folder does not stop the run.
                return []
            raise
        if not folder.hidden_in:
            self.logs[real_path(folder)] = list(filter(_is_log, children))
        return [
            replace(child, hidden_in=folder.hidden_in or (child.location if child.hidden else None))
            for child in children
        ]

    def _may_be_data(self, entry: Entry, above: Sequence[str]) -> bool:
        leftover = entry.hidden and LEFTOVER.fullmatch(entry.name)
        return not leftover and not (entry.is_folder and (entry.identity in above or entry.identity in self.excluded))

    def _logs_above(self, folder: str, file: Entry) -> list[Entry]:
        if (place := f"{file.scheme}:{folder}") not in self.probed:
            self.probed[place] = _logs_in(folder, file)
        return self.probed[place]

    def refuse_managed_parts(self, files: Collection[Entry]) -> None:
        """Delta, Iceberg and Hudi keep deleted rows on disk, so their files must not be read loose."""
        for file, folder in folders_above(files):
            if folder not in self.logs:
                self.logs[folder] = self._logs_above(folder, file)
            if kind := next(filter(None, map(_table_kind, self.logs[folder])), None):
                advice = (
                    "Name the table's own folder as the input, and select rows with `filter`. "
                    "On Spark, load the table and pass the DataFrame to segmentgate.evaluate."
                    if kind != "Hudi"
                    else "Export its current rows as Parquet, or pass them to segmentgate.evaluate."
                )
                raise InputError(
                    f"{file.location} is part of the {kind} table {folder}, whose files may hold deleted rows. {advice}"
                )


def real_path(entry: Entry) -> str:
    """A link may lead into a table."""
    return entry.path if entry.scheme else entry.identity.replace(os.sep, "/")


def is_under(path: Sequence[str], pattern: Sequence[str]) -> bool:
    """Whether a search for this name or glob would find a file there. Both are given as their parts."""
    if not (pattern and path):
        return not pattern
    if pattern[0] == "**":
        return is_under(path, pattern[1:]) or is_under(path[1:], pattern)
    return (path[0] == pattern[0] or fnmatchcase(path[0], pattern[0])) and is_under(path[1:], pattern[1:])


def folders_above(files: Iterable[Entry]) -> Iterator[tuple[Entry, str]]:
    """Once each, with a file below each. Any may be a table's own, even one with a name like `model=a`."""
    seen: set[str] = set()
    for file in files:
        folder = real_path(file)
        while (folder := posixpath.dirname(folder)) and folder not in seen:
            seen.add(folder)
            yield file, folder


def is_delta(entry: Entry) -> bool:
    return entry.is_folder and entry.child("_delta_log").is_folder


def is_iceberg(entry: Entry) -> bool:
    """A table's folder, or one of its metadata files."""
    if not entry.is_folder:
        return bool(ICEBERG_METADATA.search(entry.name)) and entry.path.endswith(f"/metadata/{entry.name}")
    log = entry.child("metadata")
    return log.is_folder and _table_kind(log) is not None


def _is_log(entry: Entry) -> bool:
    return entry.name in _LOGS if entry.is_folder else bool(COMMIT_MARKER.fullmatch(entry.name))


def _logs_in(folder: str, file: Entry) -> list[Entry]:
    """Asked for by name, since a folder above the input may be huge."""
    with suppress(InputError):  # Credentials may reach the input and not the folders above it.
        return list(filter(_is_log, (file.at(posixpath.join(folder, name)) for name in _LOGS)))
    return []


def _table_kind(log: Entry) -> str | None:
    if log.name != "metadata":
        return _TABLE_LOGS.get(log.name)
    with suppress(InputError):
        return "Iceberg" if any(".metadata.json" in child.name for child in log.children()) else None
    return None
