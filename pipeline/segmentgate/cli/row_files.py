"""The one file to which a command may write rows. It is new, and lies apart from what is published or read."""

import os
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatch
from pathlib import Path

import polars as pl

from segmentgate.config.fields import URL
from segmentgate.config.load import absolute
from segmentgate.config.model import Config
from segmentgate.config.shaping import Csv
from segmentgate.errors import InputError
from segmentgate.phrases import FORMULA_START
from segmentgate.store.folder import LOCK
from segmentgate.store.manifest import MANIFEST
from segmentgate.store.ownership import holds_our_files

_NEGATIVE_NUMBER = r"^-[0-9]+([.,][0-9]+)?([eE][-+]?[0-9]+)?$"


@dataclass(frozen=True)
class RowFile:
    path: Path

    @classmethod
    def named(cls, name: str, config: Config) -> "RowFile":
        """Refuses a bad `--to` before any row is read."""
        if URL.match(name):
            raise InputError("--to must be a local file. Copy it to the object store afterwards.")
        path = Path(absolute(name))
        if path.suffix.lower() not in (".csv", ".parquet"):
            raise InputError(f"--to {path}: its ending chooses the format. End it in .csv or .parquet.")
        if os.path.lexists(path):
            raise _taken(path)
        if results := _results_around(path, config):
            raise InputError(f"--to {path} lies in {results}, which must hold no rows. Name a file elsewhere.")
        inputs = (*config.input, *(location for lookup in config.lookups for location in lookup.source.input))
        if any(_would_read(location, path) for location in inputs):
            raise InputError(f"--to {path} would be read as a part of the input. Name a file elsewhere.")
        return cls(path)

    @property
    def is_csv(self) -> bool:
        return self.path.suffix.lower() == ".csv"

    def write(self, rows: pl.DataFrame, read_by: Csv | None = None) -> None:
        """A failure leaves no part of the file. A CSV that a config is to read again follows its `csv`."""
        self.path.parent.mkdir(parents=True, exist_ok=True)
        try:
            file = self.path.open("xb")
        except FileExistsError:
            raise _taken(self.path) from None
        try:
            with file:
                if self.is_csv:
                    file.write(_as_csv(rows, read_by or Csv()))
                else:
                    rows.write_parquet(file)
        except BaseException:
            with suppress(OSError):
                self.path.unlink()
            raise


def _as_csv(rows: pl.DataFrame, options: Csv) -> bytes:
    """A spreadsheet knows UTF-8 by its mark."""
    text = _for_a_spreadsheet(rows).write_csv(separator=options.separator or ",")
    try:
        return text.encode("utf-8-sig" if options.encoding == "utf-8" else options.encoding)
    except UnicodeEncodeError:
        raise InputError(
            f"the rows hold text that `csv.encoding` ({options.encoding}) cannot. Write Parquet."
        ) from None


def _taken(path: Path) -> InputError:
    return InputError(f"--to {path} exists, and is never written over. Name another file.")


def _results_around(path: Path, config: Config) -> str | None:
    """This config's folders, whether or not they exist yet, and those that any run wrote."""
    path = path.resolve()
    own = {"output folder": config.output, "history": config.history, "baseline run": config.baseline_run}
    for role, folder in own.items():
        if folder and path.is_relative_to(Path(folder).resolve()):
            return f"the {role} {folder}"
    for parent in path.parents:
        if (parent / LOCK).exists() or holds_our_files(parent, (MANIFEST,)):
            return f"the output folder or history {parent}"
    return None


def _would_read(location: str, path: Path) -> bool:
    """Whether a folder or a glob takes in the file."""
    if URL.match(location):
        return False
    matches = len(path.parts) == len(Path(location).parts) or "**" in location
    return path.resolve().is_relative_to(Path(location).resolve()) or (matches and fnmatch(str(path), location))


def _for_a_spreadsheet(rows: pl.DataFrame) -> pl.DataFrame:
    """Every cell flat, and no text that a spreadsheet would run as a formula."""
    names = pl.Series(rows.columns).str.replace(FORMULA_START, "'$0")
    return pl.DataFrame(_cells(column).alias(name) for column, name in zip(rows, names, strict=True))


def _cells(column: pl.Series) -> pl.Series:
    if isinstance(column.dtype, pl.BaseExtension):
        return _cells(column.ext.storage())
    if column.dtype.is_nested():
        as_json = column.to_frame("v").to_struct().struct.json_encode().str.strip_prefix('{"v":').str.strip_suffix("}")
        return as_json.set(column.is_null(), None)
    if column.dtype == pl.Binary:
        return column.bin.encode("hex")
    if column.dtype == pl.Duration:
        return column.dt.to_string("iso")
    if column.dtype in (pl.String, pl.Categorical, pl.Enum):
        text = column.cast(pl.String)  # A CSV's numbers are text too, and must stay numbers.
        return text.zip_with(text.str.contains(_NEGATIVE_NUMBER), text.str.replace(FORMULA_START, "'$0"))
    return column
