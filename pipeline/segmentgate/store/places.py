"""From a location, as the user writes it, to the local or the bucket's kind of folder."""

from fnmatch import fnmatchcase
from functools import lru_cache
from pathlib import Path

from segmentgate.errors import InputError
from segmentgate.store.bucket import Url
from segmentgate.store.bucket_folder import BucketFolder
from segmentgate.store.bucket_history import BucketHistory
from segmentgate.store.files import folder_at
from segmentgate.store.folder import RUN_FILES, OutputFolder
from segmentgate.store.history import History

AnyFolder = OutputFolder | BucketFolder
AnyHistory = History | BucketHistory


def output_at(location: str | Path | Url, names: tuple[str, ...] = RUN_FILES) -> AnyFolder:
    path = folder_at(location)
    return BucketFolder(path, names) if isinstance(path, Url) else OutputFolder(path, names)


def history_at(location: str) -> AnyHistory:
    path = folder_at(location)
    return BucketHistory(path) if isinstance(path, Url) else History(path)


@lru_cache(maxsize=1)
def history_of_run(location: str, started_at: str) -> AnyHistory:
    """All the stages of a run share one, so that a bucket is listed once."""
    return history_at(location)


def expanded(location: str) -> list[str]:
    """A shell cannot expand a `*` in the last part of a URL."""
    pattern = folder_at(location)
    if isinstance(pattern, Path) or not {"*", "["} & set(pattern.name):
        return [location]
    names = [name for name in pattern.parent.folders() if fnmatchcase(name, pattern.name) and name[0] != "."]
    if not names:
        raise InputError(f"no folder matches {pattern}. Check the pattern.")
    return [str(pattern.parent / name) for name in sorted(names)]
