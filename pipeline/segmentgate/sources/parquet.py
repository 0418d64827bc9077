"""Parquet files: footers first, then runs of row groups that share a schema."""

import hashlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import accumulate, groupby

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from segmentgate.errors import InputError
from segmentgate.sources.files import Entry, reading
from segmentgate.sources.memory import from_arrow
from segmentgate.sources.table import Chunk, Pruner, Table, Wanted, locate, loose, raw, selection

PIECE_ROWS = 25_000_000
_ARROW_BATCH_ROWS = 1_000_000
_FINGERPRINT_BYTES = 1 << 16


@dataclass(frozen=True)
class _Run:
    """Consecutive row groups of one file."""

    file: Entry
    row_groups: range
    offset: int
    rows: int
    whole: bool


@dataclass(frozen=True)
class ParquetPiece:
    runs: list[_Run]
    columns: list[str]
    located: dict[str, int | str]

    def chunks(self) -> Iterator[Chunk]:
        if not self.runs[0].file.scheme and self._polars_can_read():
            scans = [self._scan(list(runs)) for _, runs in groupby(self.runs, self._scan_key)]
            rows = {run.file.identity: run.rows for run in self.runs}
            yield Chunk(pl.concat(scans), rows, raise_for_damage=self._raise_for_damage)  # type: ignore[arg-type]
        else:
            yield from self._arrow_chunks()

    def _polars_can_read(self) -> bool:
        """Polars gives up on a file with a VARIANT or geometry column, even one that is not selected."""
        try:
            self._scan(self.runs[:1]).collect_schema()
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException):
            return False
        return True

    def _scan_key(self, run: _Run) -> object:
        return [run.file.partitions[key] for key in self.located.values() if isinstance(key, str)] if run.whole else run

    def _scan(self, runs: list[_Run]) -> pl.LazyFrame:
        first = runs[0]
        scan = pl.scan_parquet([run.file.path for run in runs], glob=False, hive_partitioning=False)
        scan = scan if first.whole else scan.slice(first.offset, first.rows)
        return scan.select(selection(self.located, first.file.partitions))

    def _arrow_chunks(self) -> Iterator[Chunk]:
        """One client lists and reads an object store, so one set of credentials serves both."""
        positions = sorted({source for source in self.located.values() if isinstance(source, int)})
        located = {name: positions.index(at) if isinstance(at, int) else at for name, at in self.located.items()}
        frames: list[pl.DataFrame] = []
        rows: defaultdict[str | None, int] = defaultdict(int)
        for run in self.runs:
            with _opened(run.file) as source:
                names = [self.columns[position] for position in positions]
                for batch in pq.ParquetFile(source).iter_batches(_ARROW_BATCH_ROWS, run.row_groups, names):
                    frames.append(from_arrow(batch.select(names)).select(selection(located, run.file.partitions)))
                    rows[run.file.identity] += batch.num_rows
                    if sum(rows.values()) >= _ARROW_BATCH_ROWS:
                        yield Chunk(pl.concat(frames).lazy(), rows)
                        frames, rows = [], defaultdict(int)
        if frames:
            yield Chunk(pl.concat(frames).lazy(), rows)

    def _raise_for_damage(self) -> None:
        """Polars does not say which file it could not read, so try each."""
        for run in self.runs:
            try:
                found = self._scan([run]).select(pl.all().to_physical().hash().count()).collect().row(0)[0]
            except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
                raise _damaged(run.file, str(error).splitlines()[0]) from None
            if found != run.rows:
                raise _damaged(run.file, f"it holds {found:,} rows where its footer promises {run.rows:,}")


def _damaged(file: Entry, cause: str) -> InputError:
    return InputError(
        f"{file.location} is damaged, cut short or not Parquet ({cause.rstrip('. ')}). "
        "Write it again; if it is text, give it the ending .csv."
    )


@contextmanager
def _opened(file: Entry) -> Iterator[pa.NativeFile]:
    try:
        with reading(file.location), file.filesystem.open_input_file(file.path) as source:
            yield source
    except (pa.ArrowException, OSError) as error:
        # Arrow reports bytes that it cannot decode as an OSError without a number.
        if isinstance(error, OSError) and (error.errno or "AWS Error" in str(error)):
            raise
        raise _damaged(file, str(error).splitlines()[0]) from None


def _footer(file: Entry) -> tuple[pq.FileMetaData, str | None]:
    with _opened(file) as source:
        footer = pq.read_metadata(source)
        if file.scheme:
            return footer, None
        length = min(_FINGERPRINT_BYTES, source.size())
        ends = source.read_at(length, 0) + source.read_at(length, source.size() - length)
        return footer, hashlib.sha256(ends).hexdigest()[:32]


def parquet_columns(file: Entry) -> list[str]:
    """Empty for a file without rows, whose schema is not to be trusted."""
    footer, _ = _footer(file)
    return list(footer.schema.to_arrow_schema().names) if footer.num_rows else []


def add_parquet(table: Table, files: Sequence[Entry], wanted: Wanted, prune: Pruner) -> None:
    layouts: dict[object, ParquetPiece] = {}
    constants: dict[str, dict[str, str | None]] = {}
    for file in files:
        footer, fingerprint = _footer(file)
        sizes = [footer.row_group(index).num_rows for index in range(footer.num_row_groups)]
        if sum(sizes) != footer.num_rows:
            raise _damaged(file, f"its footer promises {footer.num_rows:,} rows and its row groups {sum(sizes):,}")
        table.files.append(file.record(footer.num_rows, fingerprint))
        if not footer.num_rows:
            continue
        schema = footer.schema.to_arrow_schema()
        # Polars tells an Enum from a Categorical by the field's metadata.
        key = (schema.remove_metadata().serialize().to_pybytes(), file.scheme, tuple(file.partitions))
        if key not in layouts:
            located = locate(wanted, schema.names, list(file.partitions), file.location)
            layouts[key] = ParquetPiece([], schema.names, located)
        layouts[key].runs.extend(_runs(file, sizes))
        constants[file.path] = _constants(file, footer, layouts[key])
    for layout in layouts.values():
        kept = _unpruned(layout.runs, constants, prune)
        table.pruned_rows += sum(run.rows for run in layout.runs) - sum(run.rows for run in kept)
        table.pieces += [ParquetPiece(runs, layout.columns, layout.located) for runs in _packed(kept)]


def _runs(file: Entry, sizes: list[int]) -> Iterator[_Run]:
    starts = [0, *accumulate(sizes)]
    for _, members in groupby(range(len(sizes)), lambda index: starts[index] // PIECE_ROWS):
        indexes = list(members)
        first, end = indexes[0], indexes[-1] + 1
        if rows := starts[end] - starts[first]:
            yield _Run(file, range(first, end), starts[first], rows, whole=rows == starts[-1])


def _constants(file: Entry, footer: pq.FileMetaData, layout: ParquetPiece) -> dict[str, str | None]:
    """The wanted columns whose value the file's folder gives."""
    by_key = {loose(key): value for key, value in file.partitions.items()}
    return {
        raw(name): by_key[loose(name)]
        for name, source in layout.located.items()
        if loose(name) in by_key
        and (isinstance(source, str) or _holds_only(footer, layout.columns[source], by_key[loose(name)]))
    }


def _holds_only(footer: pq.FileMetaData, column: str, text: str | None) -> bool:
    """Some writers keep the partition column in the file too. The folder stands for it only where they agree."""
    if column not in footer.schema.names:
        return False
    position = footer.schema.names.index(column)
    found = (footer.row_group(index).column(position).statistics for index in range(footer.num_row_groups))
    return all(
        stats and stats.has_min_max and stats.null_count == 0 and str(stats.min) == str(stats.max) == text
        for stats in found
    )


def _unpruned(runs: list[_Run], constants: dict[str, dict[str, str | None]], prune: Pruner) -> list[_Run]:
    by_columns: defaultdict[tuple[str, ...], list[_Run]] = defaultdict(list)
    for run in runs:
        by_columns[tuple(constants[run.file.path])].append(run)
    kept = by_columns.pop((), [])
    for columns, members in by_columns.items():
        values = pl.DataFrame([constants[run.file.path] for run in members], dict.fromkeys(columns, pl.String))
        kept += [run for run, keep in zip(members, prune(values), strict=True) if keep]
    return kept


def _packed(runs: list[_Run]) -> Iterator[list[_Run]]:
    pack: list[_Run] = []
    rows = 0
    for run in runs:
        if pack and (rows + run.rows > PIECE_ROWS or run.file is pack[-1].file):
            yield pack
            pack, rows = [], 0
        pack.append(run)
        rows += run.rows
    if pack:
        yield pack
