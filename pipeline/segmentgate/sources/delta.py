"""Delta tables. One library reads the log and the rows, so both are of one version and use one set of credentials."""

import os
import re
import weakref
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from importlib.util import find_spec
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING
from urllib.parse import unquote

import polars as pl
import pyarrow as pa

from segmentgate.config.fields import URL
from segmentgate.errors import InputError
from segmentgate.sources.checksums import has_checksums, verify
from segmentgate.sources.files import Entry, needs_connector
from segmentgate.sources.footers import footers
from segmentgate.sources.memory import gathered
from segmentgate.sources.paths import Path, with_leaves
from segmentgate.sources.search import Search
from segmentgate.sources.stores import fault, refused, s3_endpoint
from segmentgate.sources.table import Chunk, InputFile, Pruner, Table, Wanted, followed, locate_paths, raw

if TYPE_CHECKING:
    from deltalake import DeltaTable

_DELETED = "deletion_vector.cardinality"
_STORED_AS = "delta.columnMapping.physicalName"
_DECORATION = re.compile(r"\x1b\[\d+m|↳")


@dataclass(frozen=True)
class DeltaPiece:
    """The rows of one version that meet an SQL condition. `columns` gives each raw name its column in the table."""

    log: "DeltaTable"
    path: str
    columns: Mapping[str, str]
    paths: list[Path]
    condition: str | None

    def chunks(self) -> Iterator[Chunk]:
        for chunk in gathered(self._batches()):
            yield replace(chunk, frame=followed(chunk.frame, self.paths), rows_by_file={self.path: chunk.rows})

    def _batches(self) -> Iterator[pa.RecordBatch]:
        with _reading(self.path):
            scan = self.log.scan(list(dict.fromkeys(self.columns.values())), self.condition)
            for batch in pa.RecordBatchReader.from_stream(scan):
                yield pa.record_batch({name: batch[column] for name, column in self.columns.items()})


@contextmanager
def _reading(location: str) -> Iterator[None]:
    """A store that does not answer is the environment's fault; any other failure to read is the input's."""
    from deltalake.exceptions import DeltaError

    try:
        yield
    except (DeltaError, pa.ArrowException, OSError) as error:
        cause = " ".join(_DECORATION.sub("", str(error)).split())
        if "Permission denied" in cause or "loading credentials" in cause:
            raise refused(location) from None
        if "type: 'udt'" in cause:
            raise InputError(
                f"the Delta table {location} has a column of a type that only Spark knows, such as an ML vector. "
                "Write it with `vector_to_array` or without that column, or pass its DataFrame to segmentgate.evaluate."
            ) from None
        raise fault(location, cause) or InputError(
            f"cannot read the Delta table {location} ({cause}). "
            "Restore it if it is damaged, or else export its current rows as Parquet."
        ) from None


def not_on_spark(location: str) -> InputError:
    return InputError(
        f"`engine: spark` does not open a Delta table such as {location}. "
        "Load it with Spark, and pass the DataFrame to segmentgate.evaluate."
    )


def _open(folder: Entry) -> "DeltaTable":
    if needs_connector(folder.location):
        raise not_on_spark(folder.location)
    if find_spec("deltalake") is None:
        raise InputError(
            f"{folder.location} is a Delta table, which needs the extra `delta`. "
            'Install it from the segmentgate checkout: pip install ".[delta]".'
        )
    if not folder.scheme and {"[", "]"} & set(folder.identity):  # The library panics on these.
        raise InputError(f"the path of the Delta table {folder.identity} holds a square bracket. Rename the folder.")
    from deltalake import DeltaTable

    with _reading(folder.location):
        if folder.scheme or unquote(folder.identity) == folder.identity:
            return DeltaTable(_url(folder), storage_options=_storage_options(folder))
        # However `pa%20b` is escaped, the library opens the log of `pa b`. So it gets links in a plainer place.
        plain = TemporaryDirectory(prefix="segmentgate-")
        for child in folder.children():
            os.symlink(child.path, os.path.join(plain.name, child.name))
        log = DeltaTable(plain.name)
        weakref.finalize(log, plain.cleanup)
        return log


def _url(folder: Entry) -> str:
    """Without Azure's account, which is an option."""
    return f"{folder.scheme}://{folder.path}" if folder.scheme else folder.path


def _storage_options(folder: Entry) -> dict[str, str] | None:
    """The region, the endpoint and the chain of credentials with which Arrow listed the folder."""
    if folder.account:
        return {"azure_storage_account_name": folder.account}
    if folder.scheme != "s3":
        return None
    # Unless it is forced, the library skips profiles and roles wherever an endpoint is set.
    options = {"AWS_REGION": folder.filesystem.region, "AWS_FORCE_CREDENTIAL_LOAD": "true"}
    if endpoint := s3_endpoint():
        options |= {"aws_endpoint_url": endpoint, "allow_http": str(endpoint.startswith("http://")).lower()}
    return options


def _files(folder: Entry, parts: pl.DataFrame) -> dict[str, Entry]:
    """By their paths in the log. None may be lost, even if a filter leaves it out."""
    present, files = {file.path: file for file in Search().walk(folder)}, {}
    for path, size in parts.select("path", "size_bytes").rows():
        if URL.match(path) or path.startswith("/"):  # A clone's parts lie elsewhere, and are left to the scan.
            continue
        file = present.get(f"{folder.path}/{unquote(path)}")
        if file is None or file.size != size:
            raise InputError(
                f"{folder.location}/{unquote(path)} is missing, or is not the {size:,} bytes that the Delta log "
                "promises. Restore it, or write the table again."
            )
        files[path] = file
    return files


def _verify_checksums(log: "DeltaTable", files: Sequence[Entry], columns: Collection[str]) -> None:
    """Under column mapping, the files have other names for the columns."""
    stored = [each.metadata.get(_STORED_AS, each.name) for each in log.schema().fields if each.name in columns]
    for file, footer in zip(files, footers(files), strict=True):
        if footer and not footer.encrypted and has_checksums(file, footer.metadata):
            verify(file, stored)


def delta_columns(folder: Entry) -> list[str]:
    return with_leaves((field.name, field.type) for field in pa.schema(_open(folder).schema().to_arrow()))


def add_delta(table: Table, folder: Entry, wanted: Wanted, prune: Pruner, verify_checksums: bool) -> None:
    log = _open(folder)
    names = [field.name for field in log.schema().fields]
    located, paths = locate_paths(wanted, names, [], folder.location)
    columns = {raw(name): names[int(at)] for name, at in located.items()}
    with _reading(folder.location):
        parts = pl.DataFrame(log.get_add_actions(flatten=True))
        committed = datetime.fromtimestamp(next(log.history(1), {}).get("timestamp", 0) / 1000, UTC).isoformat()
    if not parts.height:
        table.files.append(InputFile(folder.identity, 0, committed, 0))
        return
    files = _files(folder, parts)
    kept, condition = _pruned(parts, columns, prune)
    if verify_checksums:
        _verify_checksums(log, [files[path] for path in kept["path"] if path in files], set(columns.values()))
    with _reading(folder.location):
        rows = _rows(log, parts, None)
        if condition:
            table.pruned_rows += rows - _rows(log, kept, condition)
    # Two versions that share their oldest file share rows.
    oldest = parts.sort("modification_time", "path")["path"][0]
    table.files.append(InputFile(folder.identity, int(parts["size_bytes"].sum()), committed, rows, f"delta:{oldest}"))
    table.pieces.append(DeltaPiece(log, folder.identity, columns, paths, condition))


def _rows(log: "DeltaTable", parts: pl.DataFrame, condition: str | None) -> int:
    """How many rows the log promises in these parts, which the scan is held to. A log need not say."""
    if parts["num_records"].has_nulls():
        return sum(batch.num_rows for batch in log.scan([], condition))
    return int(parts["num_records"].sum()) - int(parts[_DELETED].sum() if _DELETED in parts.columns else 0)


def _pruned(parts: pl.DataFrame, columns: Mapping[str, str], prune: Pruner) -> tuple[pl.DataFrame, str | None]:
    """The parts that can hold kept rows, and the same choice as an SQL condition."""
    keys = {name: column for name, column in columns.items() if _is_exact(parts.schema.get(f"partition.{column}"))}
    if not keys:
        return parts, None
    partitions = parts.select(pl.col(f"partition.{column}").alias(name) for name, column in keys.items())
    partitions = partitions.with_columns(pl.col(pl.String).replace("", None))  # As the protocol reads it.
    kept = partitions.filter(prune(partitions))
    if kept.height == parts.height:
        return parts, None
    chosen = [partitions[name].is_in(kept[name].unique().implode(), nulls_equal=True) for name in keys]
    return parts.filter(*chosen), " AND ".join(_is_among(column, kept[name]) for name, column in keys.items())


def _is_exact(dtype: pl.DataType | None) -> bool:
    """Whether values survive being written in SQL. Partitions of another type are read, and filtered row by row."""
    return dtype is not None and (dtype.is_integer() or dtype in (pl.String, pl.Boolean, pl.Date, pl.Datetime))


def _is_among(column: str, values: pl.Series) -> str:
    name = _enclosed(column, '"')
    literals: list[str] = values.drop_nulls().unique().cast(pl.String).to_list()
    if values.dtype == pl.String and values.has_nulls():
        literals.append("")
    if values.dtype == pl.String or values.dtype.is_temporal():
        literals = [_enclosed(text, "'") for text in literals]
    listed = f"{name} IN ({', '.join(literals)})" if literals else "false"
    return f"({listed} OR {name} IS NULL)" if values.has_nulls() else listed


def _enclosed(text: str, quote: str) -> str:
    return quote + text.replace(quote, quote * 2) + quote
