"""An output folder in a bucket. Its files are made on the local disk, and go up together under a lease."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from itertools import count, filterfalse
from pathlib import Path
from tempfile import TemporaryDirectory

from segmentgate.errors import InputError, StoreError
from segmentgate.store.attestation import ATTESTATION, START
from segmentgate.store.bucket import Url, at_once
from segmentgate.store.files import Files, Writer
from segmentgate.store.folder import ALL_FILES, RUN_FILES, OutputFolder, lost
from segmentgate.store.lease import Lease, leased
from segmentgate.store.manifest import EARLIER, MANIFEST, REPORT, DamagedError, Digest
from segmentgate.store.opening import holds_counts, open_manifest
from segmentgate.store.ownership import foreign_files, listed_files
from segmentgate.versions import error_document


@dataclass(frozen=True)
class Held:
    """A folder while its lease is held. A bucket cannot rename, so the order of the steps keeps a run whole."""

    path: Url
    lease: Lease
    names: tuple[str, ...] = RUN_FILES

    def present(self, folder: Url) -> list[str]:
        folder.files()  # Its listing tells which inner folders there are.
        return [name for name in self.names if Files(folder).has(name)]

    def foreign(self) -> list[str]:
        """Other people's files in the way. One written over a file that the manifest lists is copied out of it."""
        files, unknown, edited = Files(self.path), self._unknown(), set[str]()
        with suppress(DamagedError):
            edited = listed_files(files).intersection(unknown) if unknown else edited
        for name in edited:
            spares = (f"{name}.damaged{number or ''}" for number in count())
            (self.path / name).copy(self.path / next(filterfalse(files.has, spares)))
        return [name for name in unknown if name not in edited]

    def _unknown(self) -> list[str]:
        """Files are fetched to be looked at only where no manifest vouches for them."""
        files, present = Files(self.path), self.present(self.path)
        with suppress(DamagedError):
            recorded = open_manifest(files).files if MANIFEST in present else {}
            vouched = {name for name, digest in recorded.items() if files.size(name) == digest.size}
            if ATTESTATION in present and files.read(ATTESTATION).startswith(START):
                vouched.add(ATTESTATION)
            if vouched.issuperset(name for name in present if name != MANIFEST):
                return []
        with TemporaryDirectory(prefix="segmentgate-") as copy:
            for name, body in zip(present, at_once(files.read, present), strict=True):
                Path(copy, name).parent.mkdir(exist_ok=True)
                Path(copy, name).write_bytes(body)
            return [path.relative_to(copy).as_posix() for path in foreign_files(Path(copy), self.names)]

    def set_aside(self, foreign: Iterable[str] = ()) -> None:
        """Copy a finished run to `.earlier`. It stays whole where it is until the copy is."""
        files, earlier = Files(self.path), self.path / EARLIER
        ours = [name for name in self.present(self.path) if name not in foreign]
        # A job's script may have removed report.json itself.
        is_finished = REPORT in ours or (MANIFEST in ours and not earlier.files())
        if is_finished and holds_counts(files):
            self.remove(earlier, self.present(earlier))
            self._in_steps(lambda name: (self.path / name).copy(earlier / name), self._steps(ours)[::-1])

    def remove(self, folder: Url, names: Iterable[str]) -> None:
        self._in_steps(lambda name: (folder / name).remove(), self._steps(names))

    def upload(self, source: Files) -> None:
        """Never over a file, so a writer that lost its lease cannot change the run of the one that took it."""
        steps = self._steps(filter(source.has, self.names))[::-1]
        self._in_steps(lambda name: (self.path / name).swap(source.read(name), None), steps)

    def forget_earlier(self) -> None:
        earlier = (self.path / EARLIER).afresh()
        self.remove(earlier, self.present(earlier))

    def _steps(self, names: Iterable[str]) -> list[list[str]]:
        """The verdict, the manifest, and all the rest."""
        wanted, first = list(names), (self.names[0], MANIFEST)
        return [*([name] for name in first if name in wanted), [name for name in wanted if name not in first]]

    def _in_steps(self, change: Callable[[str], object], steps: list[list[str]]) -> None:
        def confirmed(name: str) -> None:
            self.lease.confirm()
            change(name)

        for step in steps:
            at_once(confirmed, step)


@dataclass
class BucketFolder:
    """Used as an `OutputFolder` is. The lease is held to clear it and to fill it, so most kills leave none behind."""

    path: Url
    names: tuple[str, ...] = RUN_FILES
    # Where this run's files are on the disk, while it is claimed.
    local: OutputFolder = field(init=False)

    def is_named_by(self, name: str | Path | Url) -> bool:
        own = str(self.path)
        return str(name).rstrip("/") in (own, *(f"{own}/{each}" for each in ALL_FILES))

    def holds_counted_run(self) -> bool:
        files = Files(self.path)
        return files.has(REPORT) and holds_counts(files)

    def holds_only_results(self, name: str | Path) -> bool:
        if str(name).rstrip("/") == str(self.path):
            inside = {*self.path.files(), *self.path.folders()} - {*ALL_FILES, "gx"}
            return all(each.startswith(".") for each in inside)
        return self.is_named_by(name)

    def refuse_if_among(self, folders: Iterable[str | Path | Url | None], role: str) -> None:
        if any(folder and self.is_named_by(folder) for folder in folders):
            raise lost(self.path, role)

    @contextmanager
    def claimed(self, explain: Callable[[BaseException], str] = str) -> Iterator[None]:
        if self.path.name == EARLIER:
            raise InputError(f"the output folder {self.path} is where a finished run is kept. Choose another with -o.")
        try:
            foreign = self._replace(None)
        except (StoreError, InputError) as error:
            stale = f"Any {self.path / self.names[0]} is from an earlier run"
            if isinstance(error, InputError):
                raise InputError(f"{error} {stale}.") from None
            raise StoreError(f"{error}. {stale}") from None
        try:
            self._refuse(foreign)
            with staged({}, self.names) as self.local:
                yield
        except BaseException as error:
            self._leave_error(explain(error))
            raise

    def write(self, files: Mapping[str, Writer]) -> dict[str, Digest]:
        digests = self.local.write(files)
        if self.names[0] in files:
            self._refuse(self._replace(self.local.files))
        return digests

    def copies(self, names: Iterable[str]) -> dict[str, Writer]:
        return self.local.copies(names)

    def forget_earlier(self) -> None:
        """It went with the upload, under the same lease. By now `.earlier` may hold this very run."""

    def _replace(self, source: Files | None, *, is_error: bool = False) -> list[str]:
        """Returns other people's files that are in the way."""
        with leased(self.path) as lease:
            held = Held(self.path.afresh(), lease, self.names)
            foreign = held.foreign()
            if self.names == RUN_FILES:
                held.set_aside(foreign)
            held.remove(held.path, [name for name in held.present(held.path) if name not in foreign])
            if source and (self.names[0] not in foreign if is_error else not foreign):
                held.upload(source)
                if holds_counts(source):
                    held.forget_earlier()
        return foreign

    def _refuse(self, foreign: list[str]) -> None:
        if foreign:
            raise InputError(
                f"{self.path / foreign[0]} was not written by segmentgate, which needs that name. "
                "Move the file, or choose another folder with -o."
            )

    def _leave_error(self, message: str) -> None:
        document = json.dumps(error_document(message), indent=1).encode() + b"\n"
        verdict: dict[str, Writer] = {self.names[0]: lambda file: file.write(document)}
        with suppress(OSError, StoreError, InputError), staged(verdict, self.names) as local:
            self._replace(local.files, is_error=True)


@contextmanager
def staged(files: Mapping[str, Writer], names: tuple[str, ...] = RUN_FILES) -> Iterator[OutputFolder]:
    with TemporaryDirectory(prefix="segmentgate-") as path:
        folder = OutputFolder(Path(path), names)
        folder.write(files)
        yield folder
