"""Delta tables, read through their log."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from importlib.util import find_spec
from typing import Any
from urllib.parse import unquote

import polars as pl

from segmentgate.config.fields import URL
from segmentgate.errors import InputError
from segmentgate.sources.files import Entry, walk
from segmentgate.sources.memory import LazyPiece
from segmentgate.sources.table import POLARS_ERRORS, Chunk, InputFile, Pruner, Table, Wanted, locate, raw, selected

_DAMAGE = (*POLARS_ERRORS, FileNotFoundError)


@dataclass(frozen=True)
class DeltaPiece(LazyPiece):
    def chunks(self) -> Iterator[Chunk]:
        try:
            yield from super().chunks()
        except _DAMAGE as error:
            raise _unreadable(str(self.path), error) from None


def _unreadable(location: str, error: Exception) -> InputError:
    return InputError(
        f"cannot read the Delta table {location} ({str(error).splitlines()[0]}). "
        "Restore it if it is damaged, or else export its current rows as Parquet."
    )


def _open(folder: Entry) -> tuple[Any, pl.LazyFrame]:
    if find_spec("deltalake") is None:
        raise InputError(
            f"{folder.location} is a Delta table, which needs the extra `delta`. "
            'Install it from the segmentgate checkout: pip install ".[delta]".'
        )
    if not folder.scheme and {"[", "]"} & set(folder.identity):  # The library panics on these.
        raise InputError(f"the path of the Delta table {folder.identity} holds a square bracket. Rename the folder.")
    from deltalake import DeltaTable
    from deltalake.exceptions import DeltaError

    try:
        log = DeltaTable(folder.location, storage_options=_storage_options(folder))
        scan = pl.scan_delta(log, storage_options=_storage_options(folder))
        scan.collect_schema()  # Only now does Polars refuse a feature that it lacks, such as column mapping.
    except (DeltaError, pl.exceptions.PolarsError) as error:
        raise _unreadable(folder.location, error) from None
    return log, scan


def _storage_options(folder: Entry) -> dict[str, str] | None:
    """The endpoint that Arrow listed the folder on. Unlike Arrow, this client must be told to accept plain HTTP."""
    endpoint = os.getenv("AWS_ENDPOINT_URL_S3") or os.getenv("AWS_ENDPOINT_URL")
    if folder.scheme != "s3" or not endpoint:
        return None
    return {"aws_endpoint_url": endpoint, "allow_http": str(endpoint.startswith("http://")).lower()}


def _refuse_lost_parts(folder: Entry, parts: pl.DataFrame) -> None:
    """Polars would not say which part it is. A clone's parts lie elsewhere, and are left to it."""
    sizes = {file.path: file.size for file in walk(folder, ())}
    for path, size in parts.select("path", "size_bytes").rows():
        if not (URL.match(path) or path.startswith("/")) and sizes.get(f"{folder.path}/{unquote(path)}") != size:
            raise InputError(
                f"{folder.location}/{unquote(path)} is missing, or is not the {size:,} bytes that the Delta log "
                "promises. Restore it, or write the table again."
            )


def delta_columns(folder: Entry) -> list[str]:
    return _open(folder)[1].collect_schema().names()


def add_delta(table: Table, folder: Entry, wanted: Wanted, prune: Pruner) -> None:
    log, scan = _open(folder)
    columns = scan.collect_schema().names()
    located = locate(wanted, columns, [], folder.location)
    parts = pl.DataFrame(log.get_add_actions(flatten=True))
    if parts.height:
        _refuse_lost_parts(folder, parts)
    keys = {name: columns[int(at)] for name, at in located.items() if f"partition.{columns[int(at)]}" in parts.columns}
    try:
        rows = scan.select(pl.len()).collect().item()
        if keys and parts.height:
            partitions = parts.select(pl.col(f"partition.{key}").alias(raw(name)) for name, key in keys.items())
            kept = partitions.filter(prune(partitions))
            for name, key in keys.items():
                values = kept[raw(name)].unique().implode()
                scan = scan.filter(pl.nth(columns.index(key)).is_in(values, nulls_equal=True))
            table.pruned_rows += rows - scan.select(pl.len()).collect().item()
    except _DAMAGE as error:
        raise _unreadable(folder.location, error) from None
    committed = datetime.fromtimestamp(next(iter(log.history(1))).get("timestamp", 0) / 1000, UTC).isoformat()
    size = int(parts["size_bytes"].sum()) if parts.height else 0
    # Two versions that share their oldest file share rows.
    oldest = parts.sort("modification_time", "path")["path"][0] if parts.height else None
    table.files.append(InputFile(folder.identity, size, committed, rows, oldest and f"delta:{oldest}"))
    table.pieces.append(DeltaPiece(selected(scan, located, {}), folder.identity))
