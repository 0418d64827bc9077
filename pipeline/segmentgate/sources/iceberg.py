"""Iceberg tables. PyIceberg reads the manifests and the rows, through the file system that found the table."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from itertools import compress

import polars as pl
import pyarrow as pa
from pyiceberg.conversions import from_bytes
from pyiceberg.exceptions import ResolveError, ValidationError
from pyiceberg.expressions import AlwaysTrue
from pyiceberg.io import FileIO, InputFile, OutputFile
from pyiceberg.io.pyarrow import ArrowScan, PyArrowFile
from pyiceberg.schema import Schema
from pyiceberg.serializers import FromInputFile
from pyiceberg.table import DataScan, FileScanTask
from pyiceberg.table.metadata import TableMetadata
from pyiceberg.types import DateType, IntegerType, LongType, NestedField, StringType

from segmentgate.errors import InputError
from segmentgate.sources import table as tables
from segmentgate.sources.checksums import has_checksums, verify
from segmentgate.sources.files import Entry, entry_at
from segmentgate.sources.footers import Footer
from segmentgate.sources.memory import gathered
from segmentgate.sources.names import ICEBERG_METADATA
from segmentgate.sources.paths import Path, with_leaves
from segmentgate.sources.stores import UnreachableError, reading
from segmentgate.sources.table import Chunk, Pruner, Table, Wanted, followed, locate_paths, raw

_VERSION = re.compile(r"v?(\d+)[-.]")
# Types in which a part's least and greatest value are exact where they are equal.
_EXACT = {IntegerType(): pl.Int64(), LongType(): pl.Int64(), StringType(): pl.String(), DateType(): pl.Date()}


class _Parts(FileIO):
    """A table names its files by where it was written. A copy must read its own, and not the original's."""

    def __init__(self, folder: Entry, written_at: str) -> None:
        super().__init__()
        self._folder, self._start = folder, written_at.rstrip("/") + "/"

    def entry(self, location: str) -> Entry:
        if location.startswith(self._start):
            file = self._folder.child(location.removeprefix(self._start))
        else:
            file = entry_at(re.sub("^s3[an]:", "s3:", location))
        if not file.exists:
            raise InputError(
                f"{file.location} is missing from its Iceberg table. Restore it, or write the table again."
            )
        return file

    def new_input(self, location: str) -> InputFile:
        return _input(self.entry(location))

    def new_output(self, location: str) -> OutputFile:
        raise PermissionError(location)

    def delete(self, location: str | InputFile | OutputFile) -> None:
        raise PermissionError(location)


def _input(file: Entry) -> InputFile:
    return PyArrowFile(file.location, file.path, file.filesystem)


@dataclass(frozen=True)
class _Snapshot:
    folder: Entry
    metadata: TableMetadata

    @classmethod
    def of(cls, named: Entry) -> "_Snapshot":
        """`named` is the table's folder, or one of its metadata files."""
        file = _current_metadata(named) if named.is_folder else named
        with _reading(file.location):
            return cls(file.at(file.path.rsplit("/", 2)[0]), FromInputFile.table_metadata(_input(file)))

    @property
    def parts(self) -> _Parts:
        return _Parts(self.folder, self.metadata.location)

    def batches(self, tasks: Sequence[FileScanTask], schema: Schema) -> Iterator[pa.RecordBatch]:
        """A part at a time, since the library would read them all ahead."""
        with _reading(self.folder.location):
            scan = ArrowScan(self.metadata, self.parts, schema, AlwaysTrue())
            for task in tasks:
                yield from scan.to_record_batches([task])

    def rows(self, task: FileScanTask, schema: Schema) -> int:
        return sum(map(len, self.batches([task], schema))) if task.delete_files else task.file.record_count


@dataclass(frozen=True)
class IcebergPiece:
    snapshot: _Snapshot
    tasks: Sequence[FileScanTask]
    schema: Schema
    # Each raw name's column in the table.
    columns: Mapping[str, str]
    paths: list[Path]

    def chunks(self) -> Iterator[Chunk]:
        types = pa.schema([self.schema.as_arrow().field(own).with_name(name) for name, own in self.columns.items()])
        batches = self.snapshot.batches(self.tasks, self.schema)
        named = (pa.record_batch([batch[own] for own in self.columns.values()], types.names) for batch in batches)
        for chunk in gathered(batch.cast(types) for batch in named):
            rows: dict[str | None, int] = {self.snapshot.folder.identity: chunk.rows}
            yield replace(chunk, frame=followed(chunk.frame, self.paths), rows_by_file=rows)


@contextmanager
def _reading(location: str) -> Iterator[None]:
    try:
        with reading(location):
            yield
    except UnreachableError:
        raise
    except (
        pa.ArrowException,
        OSError,
        EOFError,
        ValueError,
        NotImplementedError,
        ValidationError,
        ResolveError,
    ) as error:
        cause = str(error).partition("\n")[0].partition(": http")[0][:200]
        raise InputError(
            f"cannot read the Iceberg table at {location} ({cause}). "
            "Restore it if it is damaged, or else compact it or export its current rows as Parquet."
        ) from None


def _current_metadata(folder: Entry) -> Entry:
    """The highest version. A version hint is written after its commit, so it may lag."""
    files = [file for file in folder.child("metadata").children() if ICEBERG_METADATA.search(file.name)]
    versions = [int(found[1]) if (found := _VERSION.match(file.name)) else None for file in files]
    numbers = [version for version in versions if version is not None]
    if len(files) > 1 and (None in versions or _is_unsettled(files, numbers)):
        raise InputError(
            f"only its catalog knows which version of the Iceberg table {folder.location} is current. "
            "Name that file in its folder `metadata` as the input."
        )
    return files[versions.index(max(numbers))] if numbers else files[0]


def _is_unsettled(files: Sequence[Entry], versions: list[int]) -> bool:
    """A lost race leaves two files of one version, and so does a table that was dropped and made again."""
    if len(set(versions)) == len(versions):
        return False
    last_written = max(zip((file.modified or "" for file in files), versions, strict=True))[1]
    return versions.count(max(versions)) > 1 or last_written != max(versions)


def iceberg_columns(named: Entry) -> list[str]:
    return with_leaves((field.name, field.type) for field in _Snapshot.of(named).metadata.schema().as_arrow())


def add_iceberg(table: Table, named: Entry, wanted: Wanted, prune: Pruner, verify_checksums: bool) -> None:
    snapshot = _Snapshot.of(named)
    metadata, folder = snapshot.metadata, snapshot.folder
    fields = metadata.schema().fields
    located, paths = locate_paths(wanted, [field.name for field in fields], [], folder.location)
    columns = {raw(name): fields[int(at)] for name, at in located.items()}
    schema = Schema(*{field.field_id: field for field in columns.values()}.values())
    with _reading(folder.location):
        tasks = list(DataScan(metadata, snapshot.parts).plan_files())
    rows, kept = [snapshot.rows(task, schema) for task in tasks], _unpruned(tasks, columns, prune)
    table.pruned_rows += sum(rows) - sum(compress(rows, kept))
    for task in compress(tasks, kept) if verify_checksums else ():
        _verify_checksums(snapshot.parts.entry(task.file.file_path))
    committed = datetime.fromtimestamp(metadata.last_updated_ms / 1000, UTC).isoformat()
    size = sum(task.file.file_size_in_bytes for task in tasks)
    # Two versions that share their oldest file, which is listed last, share rows.
    oldest = f"iceberg:{tasks[-1].file.file_path.rpartition('/')[2]}" if tasks else None
    table.files.append(tables.InputFile(folder.identity, size, committed, sum(rows), oldest))
    names = {name: field.name for name, field in columns.items()}
    table.pieces.append(IcebergPiece(snapshot, list(compress(tasks, kept)), schema, names, paths))


def _verify_checksums(file: Entry) -> None:
    """Of every column, since a part may know those in use by older names."""
    footer = Footer.of(file)
    if not footer.encrypted and has_checksums(file, footer.metadata):
        verify(file, footer.metadata.schema.to_arrow_schema().names)


def _unpruned(tasks: Sequence[FileScanTask], columns: Mapping[str, NestedField], prune: Pruner) -> list[bool]:
    """Whether each part can hold kept rows, going by the columns that have one value throughout it."""
    kept = pl.Series([True] * len(tasks), dtype=pl.Boolean)
    for name, field in columns.items():
        if field.field_type.is_primitive and (dtype := _EXACT.get(field.field_type)):  # type: ignore[call-overload]
            values = pl.Series(name, [_only_value(task, field) for task in tasks]).cast(dtype)
            known = values.is_not_null().arg_true()
            if len(known):
                kept[known] = kept[known] & prune(values[known].to_frame())
    return kept.to_list()


def _only_value(task: FileScanTask, field: NestedField) -> object:
    part, key = task.file, field.field_id
    least, greatest = (part.lower_bounds or {}).get(key), (part.upper_bounds or {}).get(key)
    if least is None or least != greatest or (part.null_value_counts or {}).get(key) != 0:
        return None
    return from_bytes(field.field_type, least)  # type: ignore[arg-type]
