"""Parquet files: footers first, then runs of row groups that share a schema."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import date
from itertools import accumulate, compress, groupby

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from segmentgate.config.fields import loose
from segmentgate.errors import InputError
from segmentgate.sources.files import Entry, reading
from segmentgate.sources.memory import from_arrow
from segmentgate.sources.table import POLARS_ERRORS, Chunk, Pruner, Table, Wanted, locate, raw, selected, source_of

PIECE_ROWS = 25_000_000
_ARROW_BATCH_ROWS = 1_000_000
_FINGERPRINT_BYTES = 1 << 16
_REMOTE_READERS = 16
_PATH = "segmentgate:path"
# Types on which Polars panics, even unselected: a zone such as +05:30, a very long decimal, an interval.
_BEYOND_POLARS = re.compile(r"tz=[-+]\d\d:(?!00)|decimal256|fixed_size_binary\[12\]")


@dataclass(frozen=True)
class _Run:
    """Consecutive row groups of one file."""

    file: Entry
    row_groups: range
    offset: int
    rows: int
    whole: bool
    # The wanted columns that hold one value throughout the file, which its folder names.
    constants: dict[str, object] = field(compare=False)


@dataclass(frozen=True)
class ParquetPiece:
    runs: list[_Run]
    schema: pa.Schema
    located: dict[str, int | str]

    def chunks(self) -> Iterator[Chunk]:
        if self._polars_can_read():
            scans = [self._scan(list(runs)) for _, runs in groupby(self.runs, lambda run: run.whole or run)]
            rows = {run.file.identity: run.rows for run in self.runs}
            yield Chunk(pl.concat(scans), rows, raise_for_damage=self._raise_for_damage)  # type: ignore[arg-type]
        else:
            yield from self._arrow_chunks()

    def _polars_can_read(self) -> bool:
        """Polars gives up on a file with a VARIANT or geometry column, even one that is not selected."""
        if self.runs[0].file.scheme or _BEYOND_POLARS.search(str(self.schema.types)):
            return False
        try:
            self._scan(self.runs[:1]).collect_schema()
        except POLARS_ERRORS:
            return False
        return True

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
        return scan.select(
            **{raw(name): pl.nth(at) for name, at in self.located.items() if isinstance(at, int)},
            **{name: pl.col(_PATH).replace_strict(paths, values) for name, values in by_path.items()},
        )

    def _arrow_chunks(self) -> Iterator[Chunk]:
        """One client lists and reads an object store, so one set of credentials serves both."""
        positions = sorted({source for source in self.located.values() if isinstance(source, int)}) or [0]
        names = [self.schema.names[position] for position in positions]
        located = {name: positions.index(at) if isinstance(at, int) else at for name, at in self.located.items()}
        frames: list[pl.DataFrame] = []
        rows: defaultdict[str | None, int] = defaultdict(int)
        for run in self.runs:
            with _opened(run.file) as source:
                for batch in pq.ParquetFile(source).iter_batches(_ARROW_BATCH_ROWS, run.row_groups, names):
                    frames.append(selected(from_arrow(batch.select(names)), located, run.file.partitions))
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
            except (*POLARS_ERRORS, OSError) as error:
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


def _footers(files: Sequence[Entry]) -> Iterator[tuple[pq.FileMetaData, str | None]]:
    """An object store is slow to answer, so several are asked for at once."""
    if not any(file.scheme for file in files):
        yield from map(_footer, files)
        return
    with ThreadPoolExecutor(_REMOTE_READERS) as pool:
        yield from pool.map(_footer, files)


def add_parquet(table: Table, files: Sequence[Entry], wanted: Wanted, prune: Pruner) -> None:
    layouts: dict[object, tuple[pa.Schema, list[_Run]]] = {}
    for file, (footer, fingerprint) in zip(files, _footers(files), strict=True):
        sizes = _row_group_sizes(file, footer)
        table.files.append(file.record(footer.num_rows, fingerprint))
        if not footer.num_rows:
            continue
        schema = footer.schema.to_arrow_schema()
        constants = _constants(file, footer, schema.names, wanted)
        # Serialized, since Polars tells an Enum from a Categorical by the field's metadata.
        key = (schema.remove_metadata().serialize().to_pybytes(), file.scheme, tuple(file.partitions), tuple(constants))
        layouts.setdefault(key, (schema, []))[1].extend(_runs(file, sizes, constants))
    for schema, runs in layouts.values():
        kept = _unpruned(runs, prune)
        table.pruned_rows += sum(run.rows for run in runs) - sum(run.rows for run in kept)
        table.mark_skipped({run.file.identity for run in runs} - {run.file.identity for run in kept})
        # Only now: an old partition that is skipped may well lack a column that was added since.
        if kept:
            located = locate(wanted, schema.names, list(kept[0].file.partitions), kept[0].file.location)
            table.pieces += [ParquetPiece(pack, schema, located) for pack in _packed(kept)]


def _row_group_sizes(file: Entry, footer: pq.FileMetaData) -> list[int]:
    """A reader takes these on trust, so they are held against the footer's other counts."""
    groups = [footer.row_group(index) for index in range(footer.num_row_groups)]
    sizes = [group.num_rows for group in groups]
    if sum(sizes) != footer.num_rows:
        raise _damaged(file, f"its footer promises {footer.num_rows:,} rows and its row groups {sum(sizes):,}")
    flat = next((at for at in range(footer.num_columns) if not footer.schema.column(at).max_repetition_level), None)
    if flat is not None and (values := sum(group.column(flat).num_values for group in groups)) != footer.num_rows:
        raise _damaged(file, f"its footer promises {footer.num_rows:,} rows and a column {values:,}")
    return sizes


def _runs(file: Entry, sizes: list[int], constants: dict[str, object]) -> Iterator[_Run]:
    starts = [0, *accumulate(sizes)]
    for _, members in groupby(range(len(sizes)), lambda index: starts[index] // PIECE_ROWS):
        indexes = list(members)
        first, end = indexes[0], indexes[-1] + 1
        if rows := starts[end] - starts[first]:
            yield _Run(file, range(first, end), starts[first], rows, rows == starts[-1], constants)


def _constants(file: Entry, footer: pq.FileMetaData, columns: list[str], wanted: Wanted) -> dict[str, object]:
    keys = set(map(loose, file.partitions))
    constants: dict[str, object] = {}
    for name in (name for name in wanted if loose(name) in keys):
        source = source_of(name, wanted[name], columns, list(file.partitions), file.location)
        if isinstance(source, str):
            constants[raw(name)] = file.partitions[source]
        elif source is not None and (value := _only_value(footer, columns[source])) is not None:
            constants[raw(name)] = value
    return constants


def _only_value(footer: pq.FileMetaData, column: str) -> object:
    """Some writers keep the partition column in the file too. Then the file decides, in the column's own type."""
    paths = [footer.schema.column(position).path for position in range(footer.num_columns)]
    if column not in paths:
        return None
    found = [footer.row_group(index).column(paths.index(column)).statistics for index in range(footer.num_row_groups)]
    if not all(stats and stats.has_min_max and stats.null_count == 0 for stats in found):
        return None
    value, *others = {end for stats in found for end in (stats.min, stats.max)}
    # Not a float: its statistics leave out NaN.
    return value if not others and type(value) in (str, int, bool, date) else None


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
