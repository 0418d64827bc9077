"""The history in a bucket. One listing shows every entry, and an index spares reading each one's day."""

import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial

from pydantic import TypeAdapter, ValidationError

from segmentgate.errors import InputError
from segmentgate.store.bucket import Url, at_once
from segmentgate.store.bucket_folder import Held, staged
from segmentgate.store.files import Files, Folder, Writer
from segmentgate.store.history import SIGNS_OF_A_RUN, Entry, has_counts, run_id_of, surplus
from segmentgate.store.lease import Lease, leased
from segmentgate.store.manifest import EARLIER, MANIFEST, REPORT
from segmentgate.store.opening import when

# Only a cache: a folder's line is used while the listing shows the files that it was read from.
INDEX = ".segmentgate-index.json"
# In an entry without report.json, it tells a writer's unfinished work from damage.
UNFINISHED = ".segmentgate-unfinished"
_Days = dict[str, tuple[str, str]]


@dataclass(frozen=True)
class BucketHistory:
    """Used as a `History` is. It shows the bucket as it was when it was first asked."""

    path: Url

    def entry(self, run_id: str) -> Url:
        return self.path / run_id

    def keep(self, run_id: str, files: Mapping[str, Writer]) -> None:
        with staged(files) as local, leased(self.path) as lease:
            held = Held(self.entry(run_id).afresh(), lease)
            if foreign := held.foreign():
                raise InputError(
                    f"{held.path / foreign[0]} was not written by segmentgate. Move it, or choose another --run-id."
                )
            if not _is_unfinished(held.path):
                held.set_aside()
            _empty(held)
            held.upload(local.files)
            (held.path / UNFINISHED).remove()
            if has_counts(local.path):
                if held.path.files() or held.path.folders():
                    held.forget_earlier()
                self._tidy(run_id, lease)

    def keep_error(self, run_id: str, document: bytes) -> None:
        self.keep(run_id, {REPORT: lambda file: file.write(document)})

    def keep_newest(self, most: int, latest: Entry, baseline: str | None) -> None:
        entries = sorted([latest, *(entry for entry in self.in_order() if entry.id != latest.id)])
        if old := surplus(entries, most, baseline):
            with leased(self.path) as lease:
                at_once(partial(self._forget, latest, lease), old)

    def in_order(self) -> list[Entry]:
        return self._dated({entry: self.last_finished(entry) for entry in self._entries})

    def as_ended(self) -> list[Entry]:
        return self._dated({entry: entry / EARLIER if _is_unfinished(entry) else entry for entry in self._entries})

    def last_finished(self, entry: Url) -> Url:
        is_whole = has_counts(entry) and not _is_unfinished(entry)
        return entry if is_whole or not has_counts(entry / EARLIER) else entry / EARLIER

    @cached_property
    def _listed(self) -> list[Url]:
        self.path.list_all()
        return [self.path / name for name in self.path.folders() if not name.startswith(".")]

    @cached_property
    def _entries(self) -> list[Url]:
        return [entry for entry in self._listed if _is_entry(entry)]

    @cached_property
    def _days(self) -> _Days:
        """By `_stamp`."""
        if (self.path / INDEX).stat():
            with suppress(FileNotFoundError, ValidationError):
                return TypeAdapter(_Days).validate_json((self.path / INDEX).read())
        return {}

    def _dated(self, folders: Mapping[Url, Url]) -> list[Entry]:
        stamps = {folder: self._stamp(folder) for folder in folders.values()}
        unknown = [folder for folder, stamp in stamps.items() if stamp not in self._days]
        self._days.update(zip(map(stamps.__getitem__, unknown), at_once(when, map(Files, unknown)), strict=True))
        return sorted(Entry(*self._days[stamps[own]], run_id_of(entry), own) for entry, own in folders.items())

    def _stamp(self, folder: Url) -> str:
        files = folder.files()
        tags = [files[name].tag for name in (MANIFEST, REPORT) if name in files]
        return " ".join([folder.key.removeprefix(self.path.key), *tags])

    def _tidy(self, run_id: str, lease: Lease) -> None:
        """Bring the index up to date, and remove what killed writers left."""
        dated = {self._stamp(each.folder): each[:2] for each in self.in_order() + self.as_ended() if each.as_of}  # type: ignore[arg-type]
        (self.path / INDEX).write(json.dumps(dated, sort_keys=True).encode())
        for entry in self._listed:
            if entry.name != run_id and _is_unfinished(entry) and not _is_entry(entry):
                held = Held(entry.afresh(), lease)
                if _is_unfinished(held.path) and not _is_entry(held.path):
                    _erase(held)

    def _forget(self, latest: Entry, lease: Lease, old: Entry) -> None:
        entry = _entry_of(old.folder)
        held = Held(entry.afresh(), lease)
        # Unless it was run again since the listing.
        if old == latest or self._stamp(held.path) == self._stamp(entry):
            _erase(held)


def _entry_of(folder: Folder) -> Url:
    assert isinstance(folder, Url)
    return folder.parent if folder.name == EARLIER else folder


def _is_unfinished(entry: Url) -> bool:
    return UNFINISHED in entry.files() and REPORT not in entry.files()


def _is_entry(entry: Url) -> bool:
    if _is_unfinished(entry):
        return has_counts(entry / EARLIER)
    return not {*entry.files(), *entry.folders()}.isdisjoint(SIGNS_OF_A_RUN)


def _empty(held: Held) -> None:
    held.lease.confirm()
    (held.path / UNFINISHED).write(b"")
    held.remove(held.path, held.present(held.path))


def _erase(held: Held) -> None:
    """Other people's files, such as a signed copy of the page, stay."""
    earlier = held.path / EARLIER
    _empty(held)
    held.remove(earlier, held.present(earlier))
    (held.path / UNFINISHED).remove()
