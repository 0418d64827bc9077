"""What a Parquet file's footer says of it, and how far that can be trusted."""

import re
from collections.abc import Callable, Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from datetime import date

import polars as pl
import pyarrow.parquet as pq

from segmentgate.config.fields import loose
from segmentgate.errors import InputError
from segmentgate.sources.files import Entry, decoding
from segmentgate.sources.table import POLARS_ERRORS, Wanted, raw, source_of
from segmentgate.sources.versions import Version

# What follows a readable footer where columns are encrypted.
_SIGNATURE_BYTES = 28
_REMOTE_READERS = 16
# Types on which Polars panics, even unselected: a very long decimal, an interval.
_BEYOND_POLARS = re.compile(r"decimal256|fixed_size_binary\[12\]")
_ZONE = re.compile(r"tz=(.*?)\]")
# The encodings in which Polars reads values of a fixed length, such as decimals and UUIDs.
_FIXED_ENCODINGS = {"PLAIN", "PLAIN_DICTIONARY", "RLE_DICTIONARY", "RLE", "BIT_PACKED"}


@dataclass(frozen=True)
class Footer:
    version: Version
    metadata: pq.FileMetaData
    # Arrow aborts the process when asked about an encrypted column's chunks, so then none are looked at.
    encrypted: bool

    @classmethod
    def of(cls, file: Entry) -> "Footer":
        version = Version.of(file)
        with decoding(file, damaged), file.open() as source:
            metadata = pq.read_metadata(source)
            length = int.from_bytes(source.read_at(4, source.size() - 8), "little")
        return cls(version, metadata, encrypted=length - metadata.serialized_size == _SIGNATURE_BYTES)

    def row_group_sizes(self) -> list[int]:
        """A reader takes these on trust, so they are held against the footer's other counts."""
        metadata = self.metadata
        sizes = [metadata.row_group(index).num_rows for index in range(metadata.num_row_groups)]
        self._refuse_other_total(sum(sizes), "its row groups")
        flat = next((at for at, column in enumerate(metadata.schema) if not column.max_repetition_level), None)
        if flat is not None and not self.encrypted:
            self._refuse_other_total(sum(chunk.num_values for chunk in self._chunks(flat)), "a column")
        return sizes

    def _refuse_other_total(self, total: int, whose: str) -> None:
        if total != (promised := self.metadata.num_rows):
            raise damaged(self.version.file, f"its footer promises {promised:,} rows and {whose} {total:,}")

    def needs_arrow(self, wanted: Wanted, types: bytes, opens: dict[bytes, bool]) -> bool:
        """The one choice between the readers. `opens` remembers, by their types, which files Polars can open."""
        # One client lists and reads an object store, so one set of credentials serves both.
        if self.version.file.scheme or self.encrypted or self._polars_would_misread(wanted):
            return True
        if types not in opens:
            opens[types] = self._polars_can_open()
        return not opens[types]

    def _polars_can_open(self) -> bool:
        """Polars gives up on a file with a VARIANT or geometry column, even one that is not selected."""
        types = str(self.metadata.schema.to_arrow_schema().types)
        if _BEYOND_POLARS.search(types):
            return False
        try:
            # Asked this way about a zone such as Z or +05:30, Polars raises. In a file it would panic.
            for zone in set(_ZONE.findall(types)):
                pl.Series(dtype=pl.Datetime).dt.replace_time_zone(zone)
            pl.scan_parquet(self.version.file.path, glob=False, hive_partitioning=False).collect_schema()
        except (*POLARS_ERRORS, FileNotFoundError):
            return False
        return True

    def _polars_would_misread(self, wanted: Wanted) -> bool:
        """Polars clips INT96 times to the years 1677 to 2262, and lacks some encodings."""
        for position, column in enumerate(self.metadata.schema):
            kind = column.physical_type
            if kind not in ("INT96", "FIXED_LEN_BYTE_ARRAY") or _root(column.path) not in map(_root, wanted):
                continue
            if kind == "INT96" or any(set(chunk.encodings) - _FIXED_ENCODINGS for chunk in self._chunks(position)):
                return True
        return False

    def constants(self, columns: Sequence[str], wanted: Wanted) -> dict[str, object]:
        """By raw name, the wanted columns that the file's folders name and that hold one value throughout it."""
        file = self.version.file
        keys = set(map(loose, file.partitions))
        constants: dict[str, object] = {}
        for name in (name for name in wanted if loose(name) in keys):
            source = source_of(name, wanted[name], columns, list(file.partitions), file.location)
            if isinstance(source, str):
                constants[raw(name)] = file.partitions[source]
            elif source is not None and (value := self._only_value(columns[source])) is not None:
                constants[raw(name)] = value
        return constants

    def _only_value(self, name: str) -> object:
        """Some writers keep the partition column in the file too. Then the file decides, in the column's own type."""
        paths = [column.path for column in self.metadata.schema]
        if self.encrypted or name not in paths:
            return None
        found = [chunk.statistics for chunk in self._chunks(paths.index(name))]
        if not all(stats and stats.has_min_max and stats.null_count == 0 for stats in found):
            return None
        try:
            value, *others = {end for stats in found for end in (stats.min, stats.max)}
        except (OverflowError, ValueError):  # Python has no date for `infinity`.
            return None
        # Not a float: its statistics leave out NaN.
        return value if not others and type(value) in (str, int, bool, date) else None

    def _chunks(self, position: int) -> list[pq.ColumnChunkMetaData]:
        return [self.metadata.row_group(index).column(position) for index in range(self.metadata.num_row_groups)]


def overrules_path(file: Entry, keys: Collection[str]) -> bool:
    """Whether it has a column for one of these partitions, with other values than its path says."""
    footer = Footer.of(file)
    if not footer.metadata.num_rows:
        return False
    constants = footer.constants(footer.metadata.schema.to_arrow_schema().names, dict.fromkeys(keys, "a partition"))
    return any(str(constants.get(raw(key))) != str(file.partitions[key]) for key in keys)


def footers(files: Sequence[Entry], may_fail: Callable[[Entry], bool] = lambda file: False) -> Iterator[Footer | None]:
    """An object store is slow to answer, so several are asked for at once."""

    def footer(file: Entry) -> Footer | None:
        try:
            return Footer.of(file)
        except InputError:
            if may_fail(file):
                return None
            raise

    if not any(file.scheme for file in files):
        yield from map(footer, files)
        return
    with ThreadPoolExecutor(_REMOTE_READERS) as pool:
        yield from pool.map(footer, files)


def _root(path: str) -> str:
    return loose(re.split(r"[.\[]", path)[0])


def database_error(file: Entry) -> InputError | None:
    """Going by its first bytes, since such a file may have any ending."""
    head = b""
    with suppress(OSError), file.open() as source:
        head = source.read(16)
    if head.startswith(b"SQLite format 3"):
        kind, export = "SQLite", f'sqlite3 -csv -header {file.name} "SELECT * FROM predictions" > predictions.csv'
    elif head[8:12] == b"DUCK":
        kind, export = "DuckDB", f"duckdb {file.name} \"COPY predictions TO 'predictions.parquet'\""
    else:
        return None
    return InputError(f"{file.location} is a {kind} database, which is not read. Export its table, as in: {export}")


def damaged(file: Entry, cause: str) -> InputError:
    if error := database_error(file):
        return error
    if re.search("decrypt", cause, re.IGNORECASE):
        return InputError(f"{file.location} is encrypted, and segmentgate takes no keys. Give it a decrypted copy.")
    return InputError(
        f"{file.location} is damaged, cut short or not Parquet ({cause.rstrip('. ')}). "
        "Write it again; if it is text, give it the ending .csv or .jsonl."
    )
