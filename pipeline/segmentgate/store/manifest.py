"""manifest.json: what a stored run is, and the digest of each of its files.

It imports no array library, so that a config error can clear the earlier verdict at once.
"""

import hashlib
from typing import Any, BinaryIO

from pydantic import BaseModel
from pydantic_core import to_json

from segmentgate.config.doubts import Doubt
from segmentgate.errors import InputError
from segmentgate.model_files import ModelDigest
from segmentgate.store.files import Files
from segmentgate.versions import FORMAT_VERSION

MANIFEST, REPORT, COUNTS = "manifest.json", "report.json", "counts.parquet"
# Where a finished run's files go when an error or `judge` takes their place.
EARLIER = ".earlier"
# The manifest's own digest is that of its bytes with this in the digest's place.
UNSEALED = "0" * 64


class DamagedError(InputError):
    """A stored run that cannot be trusted."""

    def __init__(self, files: Files, cause: str, remedy: str = "Run that job again.") -> None:
        super().__init__(f"the run in {files.folder} does not open: {cause}. {remedy}")
        self.cause = cause


class Digest(BaseModel):
    size: int
    sha256: str

    @classmethod
    def of(cls, file: BinaryIO) -> "Digest":
        digest = hashlib.file_digest(file, "sha256")  # type: ignore[call-overload]
        return cls(size=file.seek(0, 2), sha256=digest.hexdigest())


class StoredRun(BaseModel):
    id: str = ""
    started_at: str = ""
    as_of: str = ""
    tags: dict[str, str] = {}


class Manifest(BaseModel):
    """The config and the input files, which may be long, are in the footer of counts.parquet."""

    format_version: int = FORMAT_VERSION
    sha256: str = UNSEALED
    verdict: str
    run: StoredRun = StoredRun()
    # Whether `judge` wrote it. Its counts can then be added up again, where those of `run` may be the only copy.
    judged: bool = False
    rows: dict[str, Any] = {}
    # How many findings were not judged, and did not block.
    allowed: int = 0
    # A digest of the config's `input`, by which a day that is run again is known.
    input: str = ""
    # What was counted: see `meanings.count_key`.
    key: dict[str, Any] = {}
    # The segmentations by which each statistic was counted.
    statistics: dict[str, list[tuple[str, ...]]] = {}
    typed_columns: list[str] = []
    list_columns: list[str] = []
    score_types: list[tuple[str, str]] = []
    doubts: list[Doubt] = []
    model: ModelDigest | None = None
    # Of the runs that `judge` added up, or its own.
    oldest_day: str = ""
    # Of what attestation.json states. That file holds the manifest's digest, so it cannot be among `files`.
    predicate_sha256: str = ""
    # Empty in version 1.
    files: dict[str, Digest] = {}

    def sealed(self) -> bytes:
        blank = to_json(self.model_copy(update={"sha256": UNSEALED}), indent=1) + b"\n"
        return blank.replace(UNSEALED.encode(), hashlib.sha256(blank).hexdigest().encode(), 1)


def refuse_newer(files: Files, version: int) -> None:
    if version > FORMAT_VERSION:
        raise DamagedError(files, f"it has format version {version}, which is newer", "Upgrade segmentgate.")
