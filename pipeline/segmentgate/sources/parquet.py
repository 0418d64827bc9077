"""Parquet files, read as runs of row groups that share a schema."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import accumulate, compress, groupby

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from segmentgate.sources.checksums import has_checksums, verify
from segmentgate.sources.files import Entry, decoding
from segmentgate.sources.footers import Footer, damaged, footers, overrules_path
from segmentgate.sources.memory import BATCH_ROWS, from_arrow
from segmentgate.sources.paths import Path, with_leaves
from segmentgate.sources.pruning import left_out
from segmentgate.sources.table import (
    POLARS_ERRORS,
    SKIPPED,
    Chunk,
    Located,
    Pruner,
    Table,
    Wanted,
    chunked,
    followed,
    locate_paths,
    raw,
    selected,
)
from segmentgate.sources.versions import Version

PIECE_ROWS = 25_000_000
_PATH = "segmentgate:path"


@dataclass(frozen=True)
class _Run:
    """Consecutive row groups of one file."""

    version: Version
    row_groups: range
    offset: int
    rows: int
    whole: bool
    constants: dict[str, object] = field(compare=False)
    checksummed: bool

    @property
    def file(self) -> Entry:
        return self.version.file


@dataclass(frozen=True)
class ParquetPiece:
    runs: list[_Run]
    schema: pa.Schema
    located: Located
    paths: list[Path]
    needs_arrow: bool
    # Scores take several passes, and one check serves them all.
    _verified: set[_Run] = field(default_factory=set)

    @property
    def columns(self) -> list[str]:
        """Those to read from the files. One is needed to tell the number of rows."""
        positions = sorted({source for source in self.located.values() if isinstance(source, int)}) or [0]
        return [self.schema.names[position] for position in positions]

    @property
    def located_in_columns(self) -> Located:
        names, columns = self.schema.names, self.columns
        return {name: columns.index(names[at]) if isinstance(at, int) else at for name, at in self.located.items()}

    def chunks(self) -> Iterator[Chunk]:
        """A chunk must be used up before the next is asked for: only then is its file seen to be unchanged."""
        if self.needs_arrow:
            yield from chunked(self._arrow_frames(), BATCH_ROWS)
            return
        self._refuse_changed()
        self._verify_checksums()
        # Whole files share a scan, and a slice of a file has its own.
        scans = [self._scan(list(runs)) for _, runs in groupby(self.runs, lambda run: run.whole or run)]
        rows: dict[str | None, int] = {run.file.identity: run.rows for run in self.runs}
        yield Chunk(pl.concat(scans), rows, raise_for_damage=self._raise_for_damage)
        self._refuse_changed()

    def _refuse_changed(self) -> None:
        for run in self.runs:
            run.version.refuse_changed()

    def _verify_checksums(self) -> None:
        """Arrow does so as it reads, and Polars does not."""
        for run in self.runs:
            if run.checksummed and run not in self._verified:
                with run.version.unchanged():
                    verify(run.file, self.columns, run.row_groups)
                self._verified.add(run)

    def _scan(self, runs: list[_Run]) -> pl.LazyFrame:
        """One scan however many partitions there are: a scan for each is several times slower."""
        first, paths = runs[0], [run.file.path for run in runs]
        by_path = {
            raw(name): pl.Series([run.file.partitions[key] for run in runs], dtype=pl.String)
            for name, key in self.located.items()
            if isinstance(key, str)
        }
        scan = pl.scan_parquet(
            paths, glob=False, hive_partitioning=False, include_file_paths=_PATH if by_path else None
        )
        scan = scan if first.whole else scan.slice(first.offset, first.rows)
        columns = scan.select(
            **{raw(name): pl.nth(at) for name, at in self.located.items() if isinstance(at, int)},
            **{name: pl.col(_PATH).replace_strict(paths, values) for name, values in by_path.items()},
        )
        return followed(columns, self.paths)

    def _arrow_frames(self) -> Iterator[tuple[str, pl.DataFrame]]:
        located = self.located_in_columns
        for run in self.runs:
            for batch in _batches(run, self.columns):
                yield run.file.identity, followed(selected(from_arrow(batch), located, run.file.partitions), self.paths)

    def _raise_for_damage(self) -> None:
        """Polars does not say which file it could not read, so try each."""
        self._refuse_changed()
        for run in self.runs:
            try:
                found = self._scan([run]).select(pl.all().to_physical().hash().count()).collect().row(0)[0]
            except (*POLARS_ERRORS, OSError) as error:
                raise damaged(run.file, str(error).splitlines()[0]) from None
            if found != run.rows:
                raise damaged(run.file, f"it holds {found:,} rows where its footer promises {run.rows:,}")


def _batches(run: _Run, names: list[str]) -> Iterator[pa.RecordBatch]:
    with run.version.unchanged(), decoding(run.file, damaged), run.file.open() as source:
        # In nanoseconds, INT96 times outside 1677 to 2262 wrap round.
        reader = pq.ParquetFile(source, coerce_int96_timestamp_unit="us", page_checksum_verification=True)
        for batch in reader.iter_batches(BATCH_ROWS, run.row_groups, names):
            yield batch.select(names)


def parquet_columns(file: Entry) -> list[str]:
    """Empty for a file without rows, whose schema is not to be trusted."""
    metadata = Footer.of(file).metadata
    if not metadata.num_rows:
        return []
    return with_leaves((field.name, field.type) for field in metadata.schema.to_arrow_schema())


def add_parquet(table: Table, files: Sequence[Entry], wanted: Wanted, prune: Pruner, verify_checksums: bool) -> None:
    layouts: dict[object, tuple[pa.Schema, bool, list[_Run]]] = {}
    opens: dict[bytes, bool] = {}
    outside = cache(lambda: left_out(files, wanted, prune, overrules_path))
    for file, footer in zip(files, footers(files, may_fail=lambda file: file.identity in outside()), strict=True):
        if footer is None:
            table.files.append(file.record(0, SKIPPED))
            continue
        sizes = footer.row_group_sizes()
        table.files.append(file.record(sum(sizes), footer.version.hash_of_ends))
        if not sum(sizes):
            continue
        schema = footer.metadata.schema.to_arrow_schema()
        constants = footer.constants(schema.names, wanted)
        # Serialized, since Polars tells an Enum from a Categorical by the field's metadata.
        types = schema.remove_metadata().serialize().to_pybytes()
        needs_arrow = footer.needs_arrow(wanted, types, opens)
        checksummed = verify_checksums and not needs_arrow and has_checksums(file, footer.metadata)
        layout = types, file.scheme, tuple(file.partitions), tuple(constants), needs_arrow
        _, _, runs = layouts.setdefault(layout, (schema, needs_arrow, []))
        runs.extend(_runs(footer.version, sizes, constants, checksummed))
    for schema, needs_arrow, runs in layouts.values():
        kept = _unpruned(runs, prune)
        table.pruned_rows += sum(run.rows for run in runs) - sum(run.rows for run in kept)
        table.mark_skipped({run.file.identity for run in runs} - {run.file.identity for run in kept})
        # Only now: an old partition that is skipped may well lack a column that was added since.
        if kept:
            located, paths = locate_paths(wanted, schema.names, list(kept[0].file.partitions), kept[0].file.location)
            table.pieces += [ParquetPiece(pack, schema, located, paths, needs_arrow) for pack in _packed(kept)]


def _runs(version: Version, sizes: list[int], constants: dict[str, object], checksummed: bool) -> Iterator[_Run]:
    starts = [0, *accumulate(sizes)]
    for _, members in groupby(range(len(sizes)), lambda index: starts[index] // PIECE_ROWS):
        indexes = list(members)
        first, end = indexes[0], indexes[-1] + 1
        if rows := starts[end] - starts[first]:
            yield _Run(version, range(first, end), starts[first], rows, rows == starts[-1], constants, checksummed)


def _unpruned(runs: list[_Run], prune: Pruner) -> list[_Run]:
    if not runs[0].constants:
        return runs
    values = pl.DataFrame([run.constants for run in runs], infer_schema_length=None)
    return list(compress(runs, prune(values)))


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
