"""What a writer says that it committed, in a log or in its parts' names, held against the files read."""

import json
import os
import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import takewhile
from urllib.parse import unquote

from segmentgate.config.doubts import Doubt
from segmentgate.phrases import plural, quoted
from segmentgate.sources.files import Entry, partitions_of
from segmentgate.sources.names import COMMIT_MARKER, ONE_OF_MANY, STREAM_LOG
from segmentgate.sources.search import is_under, real_path
from segmentgate.sources.stores import reading

_BATCH = re.compile(r"(\d+)(\.compact)?")
_TRANSACTION = re.compile(r"-tid-(\d+)-")
# Says whether a partition with these values can hold kept rows.
Matters = Callable[[dict[str, str | None]], bool]


class _UnreadableError(Exception):
    """Its argument is the file of a log."""


@dataclass(frozen=True)
class Listing:
    """What a search for a folder or a glob found. A file that is named outright is meant, whatever a log says."""

    sought: Entry
    files: Sequence[Entry]
    # By the real path of the folder that holds them.
    logs: dict[str, list[Entry]]

    def doubts(self, matters: Matters) -> Iterator[Doubt]:
        yield from self._missing_shards()
        beside = defaultdict(list)
        for file in self.files if any(self.logs.values()) else ():
            beside[posixpath.dirname(file.path)].append(file)
        for logs in self.logs.values():
            markers = [log for log in logs if COMMIT_MARKER.fullmatch(log.name)]
            try:
                if markers:
                    folder = posixpath.dirname(markers[0].path)
                    read = {file.name: file for file in beside[folder]}
                    yield from self._differences(markers[0], _by_markers(markers, read), read, matters)
                for log in (log for log in logs if log.name == STREAM_LOG):
                    yield from self._differences(log, _by_stream(log), self._below(log), matters)
            except _UnreadableError as error:
                yield Doubt(
                    "unread_files",
                    f"{error} should list the parts that Spark committed and cannot be understood, so parts of a "
                    "failed job may have been counted. Wait until the job has ended, or write the folder again.",
                    {"path": str(error)},
                )

    def _missing_shards(self) -> Iterator[Doubt]:
        numbers, examples = defaultdict(set), {}
        for file in self.files:
            if "-of-" in file.name and (named := ONE_OF_MANY.fullmatch(file.path)):
                series = named[1], named[3], int(named[4])
                numbers[series].add(int(named[2]))
                examples[series] = file
        for (start, end, total), found in numbers.items():
            every = range(1, total + 1) if total in found else range(total)
            missing = [f"{start}{number:05}{end}" for number in every if number not in found]
            if missing := list(filter(self._would_find, missing)):
                folder = posixpath.dirname(examples[start, end, total].location)
                parts = [f"{folder}/{posixpath.basename(path)}" for path in missing]
                yield from (_lost(part, [part], "the names of the others") for part in parts)

    def _below(self, log: Entry) -> dict[str, Entry]:
        """The files read, by their paths from the log's folder. Either may have been reached through a link."""
        folder, real = (posixpath.dirname(path) + "/" for path in (log.path, real_path(log)))
        by_link = {real_path(file).removeprefix(real): file for file in self.files if real_path(file).startswith(real)}
        return by_link | {file.path.removeprefix(folder): file for file in self.files if file.path.startswith(folder)}

    def _differences(
        self, log: Entry, committed: set[str], read: dict[str, Entry], matters: Matters
    ) -> Iterator[Doubt]:
        folder = posixpath.dirname(log.location)
        named = log.location if log.is_folder else f"{folder}/_committed_*"
        for name in sorted(read.keys() - committed):
            yield Doubt(
                "unread_files",
                f"{read[name].location} was counted, and is not a current part by the log {named}, so a failed, "
                "running or overwritten job may have left it. Move it away, or wait until the job has ended.",
                {"path": read[name].location},
            )
        gone = defaultdict(list)
        for name in sorted(committed - read.keys()):
            if self._would_find(posixpath.join(posixpath.dirname(log.path), name)):
                gone[posixpath.dirname(f"{folder}/{name}")].append(f"{folder}/{name}")
        still_read = {posixpath.dirname(f"{folder}/{name}") for name in read}
        for partition, parts in gone.items():
            if matters(partitions_of(parts[0])):
                # A purged partition is one place, however many parts it had.
                whole = partition not in still_read and partition != folder
                places = {partition: parts} if whole else {part: [part] for part in parts}
                yield from (_lost(place, own, f"the log {named}") for place, own in places.items())

    def _would_find(self, path: str) -> bool:
        patterns = {self.sought.path, real_path(self.sought)}
        return any(is_under(path.split("/"), pattern.rstrip("/").split("/")) for pattern in patterns)


def _lost(place: str, parts: list[str], witness: str) -> Doubt:
    names = quoted(map(posixpath.basename, parts))
    return Doubt(
        "unread_files",
        f"{posixpath.dirname(parts[0])} lacks {plural(len(parts), 'part')}, going by {witness}: {names}. "
        "Restore what is gone, or write the folder again.",
        {"path": place},
    )


def _text(file: Entry) -> str:
    with reading(file.location), file.open() as source:
        return str(source.read().decode())


def _by_markers(markers: Sequence[Entry], read: Collection[str]) -> set[str]:
    """Each `_committed_` file has the names that one job added to its folder, and those that it removed."""
    added, removed = set[str](), set[str]()
    for marker in (marker for marker in markers if marker.name.startswith("_committed_")):
        try:
            changes = json.loads(_text(marker))
            added.update(map(os.fspath, changes["added"]))
            removed.update(changes.get("removed", ()))
        except (ValueError, KeyError, TypeError):
            raise _UnreadableError(marker.location) from None
    jobs = {marker.name.split("_", 2)[2] for marker in markers}
    if any(job.startswith("vacuum") for job in jobs):
        # A vacuum drops the markers of old jobs, once it has deleted every part that they did not commit.
        added.update(name for name in read if (job := _TRANSACTION.search(name)) and job[1] not in jobs)
    return added - removed


def _by_stream(log: Entry) -> set[str]:
    """Each batch has a file of its own, and a compacted one stands for all before it."""
    batches = sorted(
        ((int(named[1]), not named[2], file) for file in log.children() if (named := _BATCH.fullmatch(file.name))),
        key=lambda batch: batch[:2],
    )
    start = max((number for number, plain, _ in batches if not plain), default=0)
    folder, parts = posixpath.basename(posixpath.dirname(real_path(log))), set[str]()
    for file in (file for number, _, file in batches if number >= start):
        try:
            _version, *lines = _text(file).splitlines()
            for entry in map(json.loads, filter(None, lines)):
                change = parts.discard if entry.get("action") == "delete" else parts.add
                change(_from_folder(unquote(entry["path"]), folder))
        except (ValueError, KeyError, TypeError, AttributeError):
            raise _UnreadableError(file.location) from None
    return parts


def _from_folder(url: str, folder: str) -> str:
    """A part's partitions and name. The rest of its URL is the writer's, and the folder may have moved since."""
    *folders, name = url.split("/")
    partitions = list(takewhile(lambda each: "=" in each and each != folder, reversed(folders)))
    return "/".join([*reversed(partitions), name])
