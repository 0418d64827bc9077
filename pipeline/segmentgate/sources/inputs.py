"""From the `input` of a config to a table, each file by its format."""

import os
from collections import Counter
from collections.abc import Callable, Collection, Hashable, Iterable
from dataclasses import dataclass, field
from functools import partial
from importlib.util import find_spec

import polars as pl

from segmentgate.config.fields import URL, loose
from segmentgate.config.shaping import Csv, Source
from segmentgate.errors import InputError
from segmentgate.sources import names
from segmentgate.sources.commits import Listing
from segmentgate.sources.delimited import add_csv, read_header
from segmentgate.sources.delta import add_delta, delta_columns
from segmentgate.sources.files import SCHEMES, Entry, entry_at
from segmentgate.sources.footers import database_error, overrules_path
from segmentgate.sources.json_lines import add_json, json_columns
from segmentgate.sources.parquet import add_parquet, parquet_columns
from segmentgate.sources.pruning import left_out
from segmentgate.sources.search import Search, is_delta, is_iceberg
from segmentgate.sources.table import NO_ROWS, SKIPPED, Pruner, Table, Wanted, raw
from segmentgate.sources.unread import hidden_tables, skipped_tables
from segmentgate.sources.workbooks import add_workbooks, workbook_columns

# Finds what a location names, whether or not it exists.
Locator = Callable[[str], Entry]


@dataclass
class _Inputs:
    parquet: list[Entry] = field(default_factory=list)
    text: list[Entry] = field(default_factory=list)
    json: list[Entry] = field(default_factory=list)
    workbooks: list[Entry] = field(default_factory=list)
    delta: list[Entry] = field(default_factory=list)
    iceberg: list[Entry] = field(default_factory=list)
    skipped: list[Entry] = field(default_factory=list)
    hidden: list[Entry] = field(default_factory=list)
    listings: list[Listing] = field(default_factory=list)

    @property
    def files(self) -> list[Entry]:
        return [*self.parquet, *self.text, *self.json, *self.workbooks]

    def take_unopened(self, wanted: Wanted, prune: Pruner, options: Csv) -> list[Entry]:
        """Removes the files that their paths leave out. On a local disk all are read, which counts their rows."""

        def in_header(file: Entry, keys: Collection[str]) -> bool:
            return _shares_a_name(read_header(file, wanted, options).names, keys)

        def in_lines(file: Entry, keys: Collection[str]) -> bool:
            return _shares_a_name(json_columns([file]), keys)

        taken = []
        for files, overrules in ((self.parquet, overrules_path), (self.text, in_header), (self.json, in_lines)):
            if outside := left_out([file for file in files if file.scheme in SCHEMES], wanted, prune, overrules):
                taken += [file for file in files if file.identity in outside]
                files[:] = [file for file in files if file.identity not in outside]
        return taken

    def list_for(self, file: Entry, meant: bool) -> list[Entry]:
        """Going by its name. A file that is `meant` to be read is never skipped."""
        name = file.name
        in_metadata = "/metadata/" in file.path  # As Iceberg's manifests are.
        if file.hidden_in:
            return self.hidden
        if names.OTHER_TABLE.search(name) and not in_metadata:
            raise database_error(file) or InputError(
                f"{file.location} is in a format that segmentgate does not read. Save it as Parquet or CSV."
            )
        if names.WORKBOOK.search(name):
            return self.skipped if name.startswith(names.WORKBOOK_LOCK) else self.workbooks
        if names.JSON_LINES.search(name) and not in_metadata:
            return self.json
        if meant and (names.JSON.search(name) or names.JSON_PART.search(name)):
            return self.json
        if names.TEXT.search(name) or (meant and names.PLAIN_TEXT.search(name)):
            return self.text
        if meant or (names.PARQUET.search(name) and not names.NO_TABLE.fullmatch(name)):
            return self.parquet
        return self.skipped


def open_table(
    source: Source, wanted: Wanted, prune: Pruner, *, glance: bool = False, locate: Locator = entry_at
) -> Table:
    """A `glance` is for a sample, and need not go through a long file to fingerprint or verify it."""
    inputs = _find(source, locate)
    table = Table(skipped_files=[file.location for file in inputs.skipped])
    table.unread += hidden_tables(inputs.hidden, reads_text=bool(inputs.text), reads_json=bool(inputs.json))
    table.unread += skipped_tables(inputs.skipped)
    of_logs = (doubt for listing in inputs.listings for doubt in listing.doubts(partial(_matters, wanted, prune)))
    table.unread += {doubt.subject["path"]: doubt for doubt in of_logs}.values()
    verifies = source.verify_checksums and not glance
    table.files += [file.record(0, SKIPPED) for file in inputs.take_unopened(wanted, prune, source.csv)]
    add_parquet(table, inputs.parquet, wanted, prune, verifies)
    add_csv(table, inputs.text, wanted, source, glance)
    add_json(table, inputs.json, wanted, glance)
    for folder in inputs.delta:
        add_delta(table, folder, wanted, prune, verifies)
    add_workbooks(table, inputs.workbooks, wanted)
    for folder in inputs.iceberg:
        from segmentgate.sources.iceberg import add_iceberg

        add_iceberg(table, folder, wanted, prune, verifies)
    return table


def _shares_a_name(columns: Iterable[str], keys: Iterable[str]) -> bool:
    return not set(map(loose, columns)).isdisjoint(map(loose, keys))


def _matters(wanted: Wanted, prune: Pruner, partitions: dict[str, str | None]) -> bool:
    """A partition that was purged does no harm outside the filter or the window."""
    values = {loose(key): text for key, text in partitions.items()}
    known = {raw(name): pl.Series([values[loose(name)]], dtype=pl.String) for name in wanted if loose(name) in values}
    return not known or prune(pl.DataFrame(known)).any()


def column_names(
    source: Source,
    expected: Collection[str],
    *,
    in_any_file: bool = False,
    locate: Locator = entry_at,
    kept: tuple[Wanted, Pruner] | None = None,
) -> list[str]:
    """The columns, structs' fields and partition keys that every file has, or any. `expected` helps find a header."""
    inputs = _find(source, locate)
    if kept:
        unopened = inputs.take_unopened(*kept, source.csv)
        inputs = inputs if inputs.files or not unopened else _find(source, locate)
    headers = [(file, own) for file in inputs.parquet if (own := parquet_columns(file))]
    headers += [(file, read_header(file, expected, source.csv).names) for file in inputs.text]
    if inputs.json and (in_any := json_columns(inputs.json)):
        headers += [(file, in_any) for file in inputs.json]
    headers += [(file, workbook_columns(file, expected)) for file in inputs.workbooks]
    tables = [delta_columns(folder) for folder in inputs.delta]
    for folder in inputs.iceberg:
        from segmentgate.sources.iceberg import iceberg_columns

        tables.append(iceberg_columns(folder))
    tables += [[*_unrepeated(own), *file.partitions] for file, own in headers]
    if not tables:
        raise InputError(NO_ROWS)
    if in_any_file:
        known = set(map(loose, tables[0]))
        every = [*tables, *(own for _, own in headers)]
        others = {loose(name): name for columns in every for name in columns if loose(name) not in known}
        return [*tables[0], *others.values()]
    shared = set.intersection(*(set(map(loose, columns)) for columns in tables))
    return [name for name in dict.fromkeys(tables[0]) if name.strip() and loose(name) in shared]


def _unrepeated(columns: Iterable[str]) -> list[str]:
    """A name that a file has twice cannot be asked for."""
    return [name for name, times in Counter(columns).items() if times == 1]


def _find(source: Source, locate: Locator) -> _Inputs:
    if not source.input:
        raise InputError("there is no input. Name a table after the command, or under `input` in the config.")
    ours = {folder.rstrip("/") if URL.match(folder) else os.path.realpath(folder) for folder in source.own_folders}
    probed: dict[str, list[Entry]] = {}
    found = [_inputs_at(locate(location), location, Search(ours, probed)) for location in source.input]
    read = {file.identity for each in found for file in each.files}
    tables = tuple(f"{folder.location}/" for each in found for folder in (*each.delta, *each.iceberg))
    hidden = (file for each in found for file in each.hidden if not file.location.startswith(tables))
    return _Inputs(
        parquet=_once(file for each in found for file in each.parquet),
        text=_once(file for each in found for file in each.text),
        json=_once(file for each in found for file in each.json),
        delta=_once(folder for each in found for folder in each.delta),
        workbooks=_once(file for each in found for file in each.workbooks),
        iceberg=_once(folder for each in found for folder in each.iceberg),
        skipped=_once(file for each in found for file in each.skipped if file.identity not in read),
        hidden=[file for file in hidden if file.identity not in read],
        listings=[listing for each in found for listing in each.listings],
    )


def _once(entries: Iterable[Entry]) -> list[Entry]:
    """Of a file's several names, the one that tells most: `day=7/a.parquet`, and not a link `current/a.parquet`."""
    best: dict[str, Entry] = {}
    for entry in entries:
        if len(entry.partitions) > len(best.setdefault(entry.identity, entry).partitions):
            best[entry.identity] = entry
    # Tools that save space hard-link equal files, and in different partitions those are different rows.
    links: dict[Hashable, list[Entry]] = {}
    for entry in sorted(best.values(), key=lambda entry: -len(entry.partitions)):
        others = links.setdefault(_inode(entry), [])
        if any(entry.partitions.items() <= other.partitions.items() for other in others):
            del best[entry.identity]
        else:
            others.append(entry)
    return list(best.values())


def _inode(entry: Entry) -> Hashable:
    if entry.scheme or entry.size is None:
        return entry.identity
    status = os.stat(entry.path)
    return (status.st_dev, status.st_ino) if status.st_ino and status.st_nlink > 1 else entry.identity


def _inputs_at(sought: Entry, location: str, search: Search) -> _Inputs:
    found = _Inputs()
    for entry in search.matches(sought, location):
        if not entry.hidden_in and is_delta(entry):
            found.delta.append(entry)
            continue
        if not entry.hidden_in and is_iceberg(entry):
            found.iceberg.append(entry)
            continue
        for file in search.walk(entry):
            # A file that is named outright, or by its ending, is meant to be read.
            found.list_for(file, meant=file is entry and not location.endswith("*")).append(file)
    _refuse_unreadable_iceberg(found.iceberg)
    if not (found.parquet or found.text or found.workbooks or found.delta or found.iceberg):
        found.json += [file for file in found.skipped if names.JSON_PART.search(file.name)]
        found.skipped = [file for file in found.skipped if not names.JSON_PART.search(file.name)]
    search.refuse_managed_parts([*found.files, *found.skipped])
    if sought.is_folder or not sought.exists:
        found.listings.append(Listing(sought, found.files, search.logs))
    _refuse_empty(found.files)
    _refuse_other_than_one_format(found, location)
    _refuse_twins(found.files)
    return found


def _refuse_unreadable_iceberg(tables: list[Entry]) -> None:
    versions = [entry for entry in tables if not entry.is_folder]
    if len(versions) > 1:
        raise InputError(f"{versions[0].location} is one of several versions of an Iceberg table. Name just one.")
    if tables and find_spec("pyiceberg") is None:
        raise InputError(
            f"{tables[0].location} is an Iceberg table, which needs the extra `iceberg`. "
            'Install it from the segmentgate checkout: pip install ".[iceberg]".'
        )


def _refuse_empty(files: Iterable[Entry]) -> None:
    for file in files:
        if file.exists and file.size is None:
            raise InputError(f"{file.location} is a pipe or a device. Save the rows to a file, and name that.")
        if not file.size and not (file.exists and names.MAY_BE_EMPTY.fullmatch(file.name)):
            problem = "is empty (0 bytes)" if file.exists else "is a link to nothing"
            raise InputError(f"{file.location} {problem}, so its rows may be lost. Write it again, or remove it.")


def _refuse_other_than_one_format(found: _Inputs, location: str) -> None:
    formats = {"Parquet": found.parquet, "text": found.text, "JSON Lines": found.json, "Excel": found.workbooks}
    held = [f"{kind} ({files[0].name})" for kind, files in formats.items() if files]
    if len(held) > 1:
        raise InputError(
            f"{location} holds both {held[0]} and {held[1]}, "
            "which may be the same rows. Choose with a glob such as **/*.parquet, or list both."
        )
    if not (held or found.delta or found.iceberg):
        advice = "Check the path, and that the job wrote its output."
        if plain := next(filter(None, (names.JSON.search(file.name) for file in found.skipped)), None):
            advice += f" To read its {plain[0]} files, name them with a glob such as **/*{plain[0]}."
        raise InputError(f"{location} holds no Parquet or CSV file, and none named as JSON Lines. {advice}")


def _refuse_twins(files: Iterable[Entry]) -> None:
    first: dict[str, Entry] = {}
    for file in files:
        twin = first.setdefault(names.COMPRESSION.sub("", file.location), file)
        if twin.identity != file.identity:
            raise InputError(
                f"{twin.location} and {file.name} differ only in their compression, and may be the same rows. "
                "Remove one, or choose with a glob such as *.csv."
            )
