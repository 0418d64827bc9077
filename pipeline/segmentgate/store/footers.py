"""What a stored table says of its run, in the metadata of its Parquet footer."""

from collections.abc import Iterator
from contextlib import contextmanager
from io import BytesIO
from typing import Any

import polars as pl
from pydantic import BaseModel, ConfigDict, ValidationError

from segmentgate.gate.origin import Origin
from segmentgate.sources.table import POLARS_ERRORS
from segmentgate.store.files import Files
from segmentgate.store.manifest import DamagedError, StoredRun
from segmentgate.versions import METADATA_KEY


class Footer(BaseModel):
    # Version 1 kept here what is now in the manifest.
    model_config = ConfigDict(extra="allow")

    format_version: int
    run: StoredRun
    # Only counts.parquet has these.
    config: dict[str, Any] = {}
    origins: list[Origin] = []


def read_footer(files: Files, name: str, stored: bytes) -> Footer:
    with parsing(files, name):
        return Footer.model_validate_json(pl.read_parquet_metadata(BytesIO(stored)).get(METADATA_KEY, ""))


@contextmanager
def parsing(files: Files, name: str) -> Iterator[None]:
    """Polars reports some bad pages as errors of the system, though the bytes are in memory."""
    try:
        yield
    except (ValidationError, OSError, *POLARS_ERRORS):
        raise DamagedError(files, f"{name} is damaged") from None
