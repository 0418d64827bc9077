"""Parquet files: footers first, then runs of row groups that share a schema."""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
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
from segmentgate.sources.paths import Path, with_leaves
from segmentgate.sources.table import (
    POLARS_ERRORS,
    Chunk,
    Pruner,
    Table,
    Wanted,
    followed,
    locate_paths,
    raw,
    selected,
    source_of,
)
from segmentgate.sources.versions import hash_of_ends, refuse_changed, version_of

PIECE_ROWS = 25_000_000
_ARROW_BATCH_ROWS = 1_000_000
# What follows a readable footer where columns are encrypted.
_SIGNATURE_BYTES = 28
_REMOTE_READERS = 16
_PATH = "segmentgate:path"
# Types on which Polars panics, even unselected: a very long decimal, an interval.
_BEYOND_POLARS = re.compile(r"decimal256|fixed_size_binary\[12\]")
_ZONE = re.compile(r"tz=(.*?)\]")
# The encodings in which Polars reads values of a fixed length, such as decimals and UUIDs.
_FIXED_ENCODINGS = {"PLAIN", "PLAIN_DICTIONARY", "RLE_DICTIONARY", "RLE", "BIT_PACKED"}


@dataclass(frozen=True)
class _Footer:
    metadata: pq.FileMetaData
    version: Hashable
    fingerprint: str | None
    # Arrow aborts the process when asked about an encrypted column's chunks, so then none are looked at.
    encrypted: bool


@dataclass(frozen=True)
class _Run:
    """Consecutive row groups of one file."""

    file: Entry
    row_groups: range
    offset: int
    rows: int
    whole: bool
    version: Hashable
    # The wanted columns that hold one value throughout the file, which its folder names.
    constants: dict[str, object] = field(compare=False)


@dataclass(frozen=True)
class ParquetPiece:
    runs: list[_Run]
    schema: pa.Schema
    located: dict[str, int | str]
    paths: list[Path]
    needs_arrow: bool

    def chunks(self) -> Iterator[Chunk]:
        """A chunk must be used up before the next is asked for: only then is its file seen to be unchanged."""
        if not self.needs_arrow and self._polars_can_read():
            self._refuse_changed()
            scans = [self._scan(list(runs)) for _, runs in groupby(self.runs, lambda run: run.whole or run)]
            rows = {run.file.identity: run.rows for run in self.runs}
            yield Chunk(pl.concat(scans), rows, raise_for_damage=self._raise_for_damage)  # type: ignore[arg-type]
            self._refuse_changed()
        else:
            yield from self._arrow_chunks()

    def _refuse_changed(self) -> None:
        for run in self.runs:
            refuse_changed(run.file, run.version)

    def _polars_can_read(self) -> bool:
        """Polars gives up on a file with a VARIANT or geometry column, even one that is not selected."""
        types = str(self.schema.types)
        if self.runs[0].file.scheme or _BEYOND_POLARS.search(types):
            return False
        try:
            # Asked this way about a zone such as Z or +05:30, Polars raises. In a file it would panic.
            for zone in set(_ZONE.findall(types)):
                pl.Series(dtype=pl.Datetime).dt.replace_time_zone(zone)
            self._scan(self.runs[:1]).collect_schema()
        except (*POLARS_ERRORS, FileNotFoundError):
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
        columns = scan.select(
            **{raw(name): pl.nth(at) for name, at in self.located.items() if isinstance(at, int)},
            **{name: pl.col(_PATH).replace_strict(paths, values) for name, values in by_path.items()},
        )
        return followed(columns, self.paths)

    def _arrow_chunks(self) -> Iterator[Chunk]:
        """One client lists and reads an object store, so one set of credentials serves both."""
        positions = sorted({source for source in self.located.values() if isinstance(source, int)}) or [0]
        names = [self.schema.names[position] for position in positions]
        located = {name: positions.index(at) if isinstance(at, int) else at for name, at in self.located.items()}
        frames: list[pl.DataFrame] = []
        rows: defaultdict[str | None, int] = defaultdict(int)
        for run in self.runs:
            for batch in _batches(run, names):
                frames.append(followed(selected(from_arrow(batch), located, run.file.partitions), self.paths))
                rows[run.file.identity] += batch.num_rows
                if sum(rows.values()) >= _ARROW_BATCH_ROWS:
                    yield Chunk(pl.concat(frames).lazy(), rows)
                    frames, rows = [], defaultdict(int)
        if frames:
            yield Chunk(pl.concat(frames).lazy(), rows)

    def _raise_for_damage(self) -> None:
        """Polars does not say which file it could not read, so try each."""
        self._refuse_changed()
        for run in self.runs:
            try:
                found = self._scan([run]).select(pl.all().to_physical().hash().count()).collect().row(0)[0]
            except (*POLARS_ERRORS, OSError) as error:
                raise _damaged(run.file, str(error).splitlines()[0]) from None
            if found != run.rows:
                raise _damaged(run.file, f"it holds {found:,} rows where its footer promises {run.rows:,}")


def _batches(run: _Run, names: list[str]) -> Iterator[pa.RecordBatch]:
    try:
        with _opened(run.file) as source:
            # In nanoseconds, INT96 times outside 1677 to 2262 wrap round.
            reader = pq.ParquetFile(source, coerce_int96_timestamp_unit="us", page_checksum_verification=True)
            for batch in reader.iter_batches(_ARROW_BATCH_ROWS, run.row_groups, names):
                yield batch.select(names)
    except Exception:  # Another version may fail in any way, such as by lacking a column.
        refuse_changed(run.file, run.version)
        raise
    refuse_changed(run.file, run.version)


def _damaged(file: Entry, cause: str) -> InputError:
    if re.search("decrypt", cause, re.IGNORECASE):
        return InputError(f"{file.location} is encrypted, and segmentgate takes no keys. Give it a decrypted copy.")
    return InputError(
        f"{file.location} is damaged, cut short or not Parquet ({cause.rstrip('. ')}). "
        "Write it again; if it is text, give it the ending .csv."
    )


@contextmanager
def _opened(file: Entry) -> Iterator[pa.NativeFile]:
    try:
        with reading(file.location), file.open() as source:
            yield source
    except (pa.ArrowException, OSError) as error:
        # Arrow reports bytes that it cannot decode as an OSError without a number.
        if isinstance(error, OSError) and (error.errno or "AWS Error" in str(error)):
            raise
        raise _damaged(file, str(error).splitlines()[0]) from None


def _footer(file: Entry) -> _Footer:
    version = version_of(file)
    with _opened(file) as source:
        metadata = pq.read_metadata(source)
        length = int.from_bytes(source.read_at(4, source.size() - 8), "little")
        encrypted = length - metadata.serialized_size == _SIGNATURE_BYTES
        return _Footer(metadata, version, None if file.scheme else hash_of_ends(source), encrypted)


def parquet_columns(file: Entry) -> list[str]:
    """Empty for a file without rows, whose schema is not to be trusted."""
    footer = _footer(file).metadata
    return with_leaves((field.name, field.type) for field in footer.schema.to_arrow_schema()) if footer.num_rows else []


def _footers(files: Sequence[Entry]) -> Iterator[_Footer]:
    """An object store is slow to answer, so several are asked for at once."""
    if not any(file.scheme for file in files):
        yield from map(_footer, files)
        return
    with ThreadPoolExecutor(_REMOTE_READERS) as pool:
        yield from pool.map(_footer, files)


def add_parquet(table: Table, files: Sequence[Entry], wanted: Wanted, prune: Pruner, verify_checksums: bool) -> None:
    layouts: dict[object, tuple[pa.Schema, bool, list[_Run]]] = {}
    loosely_wanted = {_root(name) for name in wanted}
    for file, footer in zip(files, _footers(files), strict=True):
        sizes = _row_group_sizes(file, footer)
        table.files.append(file.record(footer.metadata.num_rows, footer.fingerprint))
        if not footer.metadata.num_rows:
            continue
        schema = footer.metadata.schema.to_arrow_schema()
        constants = _constants(file, footer, schema.names, wanted)
        # Polars does not look at checksums.
        needs_arrow = verify_checksums or footer.encrypted or _polars_misreads(footer.metadata, loosely_wanted)
        # Serialized, since Polars tells an Enum from a Categorical by the field's metadata.
        key = (schema.remove_metadata().serialize().to_pybytes(), file.scheme, tuple(file.partitions), tuple(constants))
        _, _, runs = layouts.setdefault((key, needs_arrow), (schema, needs_arrow, []))
        runs.extend(_runs(file, footer.version, sizes, constants))
    for schema, needs_arrow, runs in layouts.values():
        kept = _unpruned(runs, prune)
        table.pruned_rows += sum(run.rows for run in runs) - sum(run.rows for run in kept)
        table.mark_skipped({run.file.identity for run in runs} - {run.file.identity for run in kept})
        # Only now: an old partition that is skipped may well lack a column that was added since.
        if kept:
            located, paths = locate_paths(wanted, schema.names, list(kept[0].file.partitions), kept[0].file.location)
            table.pieces += [ParquetPiece(pack, schema, located, paths, needs_arrow) for pack in _packed(kept)]


def _root(name: str) -> str:
    return loose(re.split(r"[.\[]", name)[0])


def _polars_misreads(footer: pq.FileMetaData, loosely_wanted: set[str]) -> bool:
    """It clips INT96 times to the years 1677 to 2262, and lacks some encodings."""
    for position, column in enumerate(footer.schema):
        kind = column.physical_type
        if kind in ("INT96", "FIXED_LEN_BYTE_ARRAY") and _root(column.path) in loosely_wanted:
            chunks = (footer.row_group(index).column(position) for index in range(footer.num_row_groups))
            if kind == "INT96" or any(set(chunk.encodings) - _FIXED_ENCODINGS for chunk in chunks):
                return True
    return False


def _row_group_sizes(file: Entry, found: _Footer) -> list[int]:
    """A reader takes these on trust, so they are held against the footer's other counts."""
    footer = found.metadata
    groups = [footer.row_group(index) for index in range(footer.num_row_groups)]
    sizes = [group.num_rows for group in groups]
    if sum(sizes) != footer.num_rows:
        raise _damaged(file, f"its footer promises {footer.num_rows:,} rows and its row groups {sum(sizes):,}")
    if found.encrypted:
        return sizes
    flat = next((at for at in range(footer.num_columns) if not footer.schema.column(at).max_repetition_level), None)
    if flat is not None and (values := sum(group.column(flat).num_values for group in groups)) != footer.num_rows:
        raise _damaged(file, f"its footer promises {footer.num_rows:,} rows and a column {values:,}")
    return sizes


def _runs(file: Entry, version: Hashable, sizes: list[int], constants: dict[str, object]) -> Iterator[_Run]:
    starts = [0, *accumulate(sizes)]
    for _, members in groupby(range(len(sizes)), lambda index: starts[index] // PIECE_ROWS):
        indexes = list(members)
        first, end = indexes[0], indexes[-1] + 1
        if rows := starts[end] - starts[first]:
            yield _Run(file, range(first, end), starts[first], rows, rows == starts[-1], version, constants)


def _constants(file: Entry, footer: _Footer, columns: list[str], wanted: Wanted) -> dict[str, object]:
    keys = set(map(loose, file.partitions))
    constants: dict[str, object] = {}
    for name in (name for name in wanted if loose(name) in keys):
        source = source_of(name, wanted[name], columns, list(file.partitions), file.location)
        if isinstance(source, str):
            constants[raw(name)] = file.partitions[source]
        elif source is not None and not footer.encrypted:
            value = _only_value(footer.metadata, columns[source])
            constants |= {} if value is None else {raw(name): value}
    return constants


def _only_value(footer: pq.FileMetaData, column: str) -> object:
    """Some writers keep the partition column in the file too. Then the file decides, in the column's own type."""
    paths = [footer.schema.column(position).path for position in range(footer.num_columns)]
    if column not in paths:
        return None
    found = [footer.row_group(index).column(paths.index(column)).statistics for index in range(footer.num_row_groups)]
    if not all(stats and stats.has_min_max and stats.null_count == 0 for stats in found):
        return None
    try:
        value, *others = {end for stats in found for end in (stats.min, stats.max)}
    except (OverflowError, ValueError):  # Python has no date for `infinity`.
        return None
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
