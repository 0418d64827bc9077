"""An output folder: one writer at a time, each file whole or absent, and nobody else's files touched.

This module imports no array library, so a config error can clear the earlier verdict at once.
"""

import json
import os
import shutil
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import BinaryIO

from filelock import FileLock

from segmentgate.counting.files import STORED
from segmentgate.errors import InputError
from segmentgate.store.attestation import ATTESTATION
from segmentgate.store.files import Files, Folder, Writer, draft_of, folder_at
from segmentgate.store.manifest import EARLIER, MANIFEST, REPORT, Digest
from segmentgate.store.opening import holds_counts
from segmentgate.store.ownership import foreign_files, move_edited
from segmentgate.versions import error_document

# What each command writes. Its first file is the one that says how it ended: removed first, and written last.
_REPORTS = ("junit.xml", "summary.md", "report.html", "gx/validation.json", "gx/suite.json", "metrics.csv")
_TABLES = ("findings.parquet", "metrics.parquet", "feed.parquet")
RUN_FILES = (REPORT, MANIFEST, ATTESTATION, *_REPORTS, *_TABLES, *reversed(STORED.values()))
TUNE_FILES = ("tune.json", "tune.html")
DISCOVER_FILES = ("discover.json", "discover.html")
COMPARE_FILES = ("compare.json", "compare.html")
ALL_FILES = (*RUN_FILES, *TUNE_FILES, *DISCOVER_FILES, *COMPARE_FILES)
LOCK = ".segmentgate.lock"
# On their way to `EARLIER`: the last report.json, and then the folder that its run's files gather in.
_WITHDRAWN, _GATHERING = ".earlier-report", ".earlier-draft"
_SUFFIXES = {Path(name).suffix for name in RUN_FILES}


def _copy(source: Path, file: BinaryIO) -> None:
    with source.open("rb") as original:
        shutil.copyfileobj(original, file)


def _same_folder(first: str | Path, second: str | Path) -> bool:
    if os.path.exists(first) and os.path.exists(second):
        return os.path.samefile(first, second)
    return os.path.realpath(first) == os.path.realpath(second)


def run_folder(name: str | Folder) -> Folder:
    """Any of a run's files names its folder."""
    path = folder_at(name)
    for part in ALL_FILES:
        folder = path.parent.parent if "/" in part else path.parent
        if folder / part == path and (path.is_file() if isinstance(path, Path) else path.stat()):
            return folder
    return path


def lost(folder: Folder, role: str) -> InputError:
    return InputError(f"the output folder {folder} is also {role}, and would be lost. Choose another with -o.")


@dataclass(frozen=True)
class OutputFolder:
    path: Path
    names: tuple[str, ...] = RUN_FILES

    @property
    def files(self) -> Files:
        return Files(self.path)

    @property
    def local(self) -> "OutputFolder":
        """Where its files are on the disk, as for a folder in a bucket."""
        return self

    def is_named_by(self, name: str | Folder) -> bool:
        """By its own path, or by that of a file in it, even a misspelt one."""
        path = Path(str(name))
        is_part = path.name == "gx" or (path.suffix in _SUFFIXES and not path.is_dir())
        return _same_folder(str(run_folder(path)), self.path) or (is_part and _same_folder(path.parent, self.path))

    def holds_counted_run(self) -> bool:
        """Whether `run` wrote it. Its counts may be the only copy, where those of `judge` can be added up again."""
        return self.files.has(REPORT) and holds_counts(self.files)

    def holds_only_results(self, name: str | Path) -> bool:
        """Whether this input is the folder, or a part of it, with nothing in it but what segmentgate wrote."""
        ours = [self.path / each for each in (*ALL_FILES, "gx")]
        if _same_folder(name, self.path):
            return all(path in ours for path in self.path.glob("[!.]*"))
        return any(_same_folder(name, path) for path in ours)

    def refuse_if_among(self, folders: Iterable[str | Folder | None], role: str) -> None:
        if any(folder and self.is_named_by(folder) for folder in folders):
            raise lost(self.path, role)

    @contextmanager
    def claimed(self, explain: Callable[[BaseException], str] = str) -> Iterator[None]:
        """Hold the folder, with a finished run set aside and the rest cleared. An error inside leaves its message."""
        if self.path.is_file():
            raise InputError(f"the output folder {self.path} is a file. Choose a folder with -o.")
        if self.path.name == EARLIER:
            raise InputError(f"the output folder {self.path} is where a finished run is kept. Choose another with -o.")
        self.path.mkdir(parents=True, exist_ok=True)
        lock = FileLock(self.path / LOCK)
        try:
            self._withdraw_verdict()  # Before waiting for another run: this one may be killed while it waits.
            lock.acquire()
        except OSError as error:
            if not self._leave_error(explain(error)):
                raise OSError(f"{error}. {self.path / self.names[0]} is from an earlier run") from error
            raise
        try:
            move_edited(self.path, self.names)
            self._set_aside()
            self._clear()
            yield
        except BaseException as error:
            self._leave_error(explain(error))
            raise
        finally:
            lock.release()

    def write(self, files: Mapping[str, Writer]) -> dict[str, Digest]:
        digests = {}
        for name in sorted(files, key=self.names.index, reverse=True):
            self.files.write(name, files[name])
            with self.files.open(name) as file:
                digests[name] = Digest.of(file)
        return digests

    def copies(self, names: Iterable[str]) -> dict[str, Writer]:
        """What writes these of its files elsewhere."""
        return {name: partial(_copy, self.path / name) for name in names}

    def forget_earlier(self) -> None:
        if (self.path / EARLIER).exists():
            shutil.rmtree(self.path / EARLIER)

    def _withdraw_verdict(self) -> None:
        """A run's is kept under a hidden name, which takes no room and says that the files beside it are finished."""
        withdrawn = self.path / _WITHDRAWN
        for path in self._ours(self.names[:1]):
            with suppress(FileNotFoundError):  # Another run was quicker.
                if path.name == REPORT and not withdrawn.exists():
                    path.rename(withdrawn)
                else:
                    path.unlink()

    def _set_aside(self) -> None:
        """Only by renaming, so that it works on a full disk. After a kill, the next run goes on from the same step."""
        self._withdraw_verdict()
        if self.names != RUN_FILES:
            return
        withdrawn, gathering, earlier = (self.path / name for name in (_WITHDRAWN, _GATHERING, EARLIER))
        # A job's script may have removed report.json itself.
        is_finished = withdrawn.exists() or (self.files.has(MANIFEST) and not earlier.exists())
        if gathering.exists() or (is_finished and holds_counts(self.files)):
            (gathering / "gx").mkdir(parents=True, exist_ok=True)
            for path in reversed(self._ours(self.names)):
                path.replace(gathering / path.relative_to(self.path))
            if withdrawn.exists():
                withdrawn.replace(gathering / REPORT)
            self.forget_earlier()
            gathering.rename(earlier)
        withdrawn.unlink(missing_ok=True)

    def _ours(self, names: tuple[str, ...]) -> list[Path]:
        foreign = foreign_files(self.path, self.names, among=names)
        return [path for name in names if (path := self.path / name).is_file() and path not in foreign]

    def _clear(self) -> None:
        for path in self._ours(self.names):
            path.unlink(missing_ok=True)
        if foreign := foreign_files(self.path, self.names):
            raise InputError(
                f"{foreign[0]} was not written by segmentgate, which needs that name. "
                "Move the file, or choose another folder with -o."
            )
        for name in self.names:
            draft_of(self.path / name).unlink(missing_ok=True)

    def _leave_error(self, message: str) -> bool:
        """In the place of our files, as far as the disk allows. Returns whether the verdict is gone."""
        document = json.dumps(error_document(message), indent=1).encode() + b"\n"
        verdict, gone, others = self.path / self.names[0], False, self.names[1:]
        try:
            self._set_aside()
        except OSError:  # Its counts stay where they are, until a later run can move them.
            others = _REPORTS if self.names == RUN_FILES else others
        with suppress(OSError):
            self._withdraw(verdict.name, document)
            gone = True
        for name in others:
            with suppress(OSError):
                self._withdraw(name, b"")
        with suppress(OSError):
            if not os.path.lexists(verdict):
                self.files.write(verdict.name, lambda file: file.write(document))
        return gone

    def _withdraw(self, name: str, replacement: bytes) -> None:
        """A folder that may not be changed can still hold files that may."""
        for path in self._ours((name,)):
            try:
                path.unlink(missing_ok=True)
            except PermissionError:
                if path.is_symlink() or path.stat().st_nlink > 1:
                    raise  # The file has another name, under which it may be somebody's record.
                path.write_bytes(replacement)
