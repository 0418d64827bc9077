"""Delta tables, read through their log."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from importlib.util import find_spec
from typing import Any

import polars as pl

from segmentgate.errors import InputError
from segmentgate.sources.files import Entry
from segmentgate.sources.memory import LazyPiece
from segmentgate.sources.table import Chunk, InputFile, Pruner, Table, Wanted, locate, raw, selection


@dataclass(frozen=True)
class DeltaPiece(LazyPiece):
    def chunks(self) -> Iterator[Chunk]:
        try:
            yield from super().chunks()
        except (pl.exceptions.PolarsError, FileNotFoundError) as error:
            raise _unreadable(str(self.path), error) from None


def _unreadable(location: str, error: Exception) -> InputError:
    return InputError(f"cannot read the Delta table {location} ({str(error).splitlines()[0]}). Repair or restore it.")


def _open(folder: Entry) -> tuple[Any, pl.LazyFrame]:
    if find_spec("deltalake") is None:
        raise InputError(
            f"{folder.location} is a Delta table, which needs the extra `delta`. "
            'Install it from the segmentgate checkout: pip install ".[delta]".'
        )
    from deltalake import DeltaTable
    from deltalake.exceptions import DeltaError

    try:
        log = DeltaTable(folder.location)
        return log, pl.scan_delta(log)
    except (DeltaError, pl.exceptions.PolarsError) as error:
        raise _unreadable(folder.location, error) from None


def delta_columns(folder: Entry) -> list[str]:
    return _open(folder)[1].collect_schema().names()


def add_delta(table: Table, folder: Entry, wanted: Wanted, prune: Pruner) -> None:
    log, scan = _open(folder)
    columns = scan.collect_schema().names()
    located = locate(wanted, columns, [], folder.location)
    parts = pl.DataFrame(log.get_add_actions(flatten=True))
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
    except (pl.exceptions.PolarsError, FileNotFoundError) as error:
        raise _unreadable(folder.location, error) from None
    committed = datetime.fromtimestamp(next(iter(log.history(1))).get("timestamp", 0) / 1000, UTC).isoformat()
    size = int(parts["size_bytes"].sum()) if parts.height else 0
    # Two versions that share their oldest file share rows.
    oldest = parts.sort("modification_time", "path")["path"][0] if parts.height else None
    table.files.append(InputFile(folder.identity, size, committed, rows, oldest and f"delta:{oldest}"))
    table.pieces.append(DeltaPiece(scan.select(selection(located, {})), folder.identity))
