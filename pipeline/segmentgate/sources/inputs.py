"""From the `input` of a config to a table, each file by its format."""

import os
import re
from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field

from segmentgate.config.fields import loose
from segmentgate.config.model import Config
from segmentgate.errors import InputError
from segmentgate.sources.delimited import add_csv, read_header
from segmentgate.sources.delta import add_delta, delta_columns
from segmentgate.sources.files import Entry, is_delta, matches, refuse_managed_parts, walk
from segmentgate.sources.parquet import add_parquet, parquet_columns
from segmentgate.sources.table import NO_ROWS, Pruner, Table, Wanted

_TEXT = re.compile(r"\.(csv|tsv|tab|psv)(\.(gz|bz2|zst))?$", re.IGNORECASE)
_PLAIN_TEXT = re.compile(r"\.(txt|dat)(\.(gz|bz2|zst))?$", re.IGNORECASE)
_PARQUET = re.compile(r"\.(parquet|parq|pq|pqt)(\.(gzip|gz|snappy|zst|zstd))?$|^[^.]+$", re.IGNORECASE)
_OTHER_TABLE = re.compile(
    r"\.(xls[xmb]?|ods|numbers|jsonl|ndjson|orc|avro|feather|arrow|ipc|pkl|pickle|h5|sav|dta|rds|zip|xz|db)(\.gz)?$",
    re.IGNORECASE,
)


@dataclass
class _Inputs:
    parquet: list[Entry] = field(default_factory=list)
    text: list[Entry] = field(default_factory=list)
    delta: list[Entry] = field(default_factory=list)
    skipped: list[Entry] = field(default_factory=list)


def open_table(config: Config, wanted: Wanted, prune: Pruner, *, glance: bool = False) -> Table:
    """A `glance` is for a sample, and need not go through a long file to fingerprint it."""
    inputs = _find(config)
    table = Table(skipped_files=[file.location for file in inputs.skipped])
    add_parquet(table, inputs.parquet, wanted, prune)
    add_csv(table, inputs.text, wanted, config.csv)
    for folder in inputs.delta:
        add_delta(table, folder, wanted, prune)
    return table


def column_names(config: Config, expected: Collection[str]) -> list[str]:
    """The columns and partition keys that every file has. `expected` helps to find a header below a title."""
    inputs = _find(config)
    files = [(file, names) for file in inputs.parquet if (names := parquet_columns(file))]
    files += [(file, read_header(file, expected, config.csv).names) for file in inputs.text]
    tables = [delta_columns(folder) for folder in inputs.delta]
    # A name that a file has twice cannot be asked for.
    tables += [
        [*(name for name, times in Counter(names).items() if times == 1), *file.partitions] for file, names in files
    ]
    if not tables:
        raise InputError(NO_ROWS)
    first, *others = tables
    shared = set(map(loose, first)).intersection(*(map(loose, names) for names in others))
    return [name for name in dict.fromkeys(first) if name.strip() and loose(name) in shared]


def _find(config: Config) -> _Inputs:
    if not config.input:
        raise InputError("there is no input. Name a table after the command, or under `input` in the config.")
    ours = {os.path.realpath(folder) for folder in (config.output, config.history, config.baseline_run) if folder}
    found = [_at(location, ours) for location in config.input]
    return _Inputs(
        parquet=_once(file for each in found for file in each.parquet),
        text=_once(file for each in found for file in each.text),
        delta=_once(folder for each in found for folder in each.delta),
        skipped=_once(file for each in found for file in each.skipped),
    )


def _once(entries: Iterable[Entry]) -> list[Entry]:
    """Of a file's several names, the one that tells most: `day=7/a.parquet`, and not a link `current/a.parquet`."""
    best: dict[str, Entry] = {}
    for entry in entries:
        if len(entry.partitions) > len(best.setdefault(entry.identity, entry).partitions):
            best[entry.identity] = entry
    return list(best.values())


def _at(location: str, ours: Collection[str]) -> _Inputs:
    found = _Inputs()
    for entry in matches(location, ours):
        if is_delta(entry):
            found.delta.append(entry)
            continue
        for file in walk(entry, ours):
            # A file that is named outright, or by its ending, is meant to be read.
            _sort(found, file, meant=file is entry and not location.endswith("*"))
    refuse_managed_parts([*found.parquet, *found.text, *found.skipped])
    for file in (*found.parquet, *found.text):
        if file.exists and file.size is None:
            raise InputError(f"{file.location} is a pipe or a device. Save the rows to a file, and name that.")
        if not file.size:
            problem = "is empty (0 bytes)" if file.exists else "is a link to nothing"
            raise InputError(f"{file.location} {problem}, so its rows may be lost. Write it again, or remove it.")
    if found.parquet and found.text:
        raise InputError(
            f"{location} holds both Parquet ({found.parquet[0].name}) and text ({found.text[0].name}), "
            "which may be the same rows. Choose with a glob such as **/*.parquet, or list both."
        )
    if not (found.parquet or found.text or found.delta):
        raise InputError(f"{location} holds no Parquet or CSV file. Check the path, and that the job wrote its output.")
    return found


def _sort(found: _Inputs, file: Entry, meant: bool) -> None:
    name = file.name
    if (_OTHER_TABLE.search(name) or (meant and name.lower().endswith(".json"))) and "/metadata/" not in file.path:
        raise InputError(f"{file.location} is in a format that segmentgate does not read. Save it as Parquet or CSV.")
    if _TEXT.search(name) or (meant and _PLAIN_TEXT.search(name)):
        found.text.append(file)
    elif meant or (_PARQUET.search(name) and not re.fullmatch(r"README|LICENSE|SUCCESS|.*_\$folder\$", name)):
        found.parquet.append(file)
    else:
        found.skipped.append(file)
