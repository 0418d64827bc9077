"""JSON Lines, parsed by Polars a block at a time. Types come from every line, so no late field or value is misread."""

import hashlib
from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache, reduce
from itertools import accumulate, groupby
from typing import Any

import polars as pl

from segmentgate.errors import InputError
from segmentgate.phrases import quoted
from segmentgate.sources.files import Entry
from segmentgate.sources.json_text import Block, blocks
from segmentgate.sources.json_types import (
    EXACT_INTEGERS,
    MOST_FIELDS,
    inferred,
    keys_in,
    merged,
    narrowed,
    type_of,
    widened,
)
from segmentgate.sources.paths import Path, fields, polars_columns
from segmentgate.sources.table import POLARS_ERRORS, Chunk, Table, Wanted, followed, locate_paths, raw, selected
from segmentgate.sources.versions import refuse_changed, version_of

_HEAD_BYTES = 1 << 16
_CHUNK_BYTES = 1 << 23
_PIECE_BYTES = 1 << 28
_NESTED = r"^(\[.*\]|\{.*\})$"


@dataclass(frozen=True)
class _Version:
    file: Entry = field(compare=False)
    identity: str
    version: Hashable


@dataclass(frozen=True)
class _Survey:
    row: pl.DataType
    rows: int
    fingerprint: str


@dataclass(frozen=True)
class _Part:
    """A file, the fields to parse in it, and the way from those to the wanted names."""

    file: Entry
    version: Hashable
    row: pl.DataType
    located: dict[str, int | str]
    paths: list[Path]
    # A glance reads every field, and must not stop at one that a run would never use.
    glance: bool

    def frames(self) -> Iterator[pl.DataFrame]:
        refuse_changed(self.file, self.version)
        try:
            for block in blocks(self.file):
                rows = _rows(block, self.row)
                if not self.glance:
                    _refuse_mixed_shapes(block, rows)
                yield followed(selected(rows, self.located, self.file.partitions), self.paths)
        except InputError:
            refuse_changed(self.file, self.version)
            raise
        refuse_changed(self.file, self.version)


@dataclass(frozen=True)
class JsonPiece:
    parts: list[_Part]

    def chunks(self) -> Iterator[Chunk]:
        frames: list[pl.DataFrame] = []
        rows: defaultdict[str | None, int] = defaultdict(int)
        size = 0.0
        for part in self.parts:
            for frame in part.frames():
                if frames and (frame.schema != frames[0].schema or size >= _CHUNK_BYTES):
                    yield Chunk(pl.concat(frames).rechunk().lazy(), rows)
                    frames, rows, size = [], defaultdict(int), 0
                frames.append(frame)
                rows[part.file.identity] += frame.height
                size += frame.estimated_size() + frame.height * frame.width * 8
        if frames:
            yield Chunk(pl.concat(frames).rechunk().lazy(), rows)


def json_columns(files: Sequence[Entry]) -> list[str]:
    """The fields that any line has. Spark leaves out a null, so a part may lack one."""
    rows = [_survey(_Version(file, file.identity, version_of(file))).row for file in files]
    return polars_columns(fields(reduce(merged, rows)))


def add_json(table: Table, files: Sequence[Entry], wanted: Wanted, glance: bool) -> None:
    versions = [_Version(file, file.identity, version_of(file)) for file in files]
    surveys = list(map(_survey, versions))
    row = reduce(merged, [pl.Null(), *(survey.row for survey in surveys)])
    parts = []
    for each, survey in zip(versions, surveys, strict=True):
        table.files.append(each.file.record(survey.rows, survey.fingerprint))
        if survey.rows:
            parts.append(_part(each, row, wanted, glance))
    shares = [size // _PIECE_BYTES for size in accumulate(part.file.size or 0 for part in parts)]
    for _, members in groupby(zip(parts, shares, strict=True), lambda pair: pair[1]):
        table.pieces.append(JsonPiece([part for part, _ in members]))


def _part(version: _Version, row: pl.DataType, wanted: Wanted, glance: bool) -> _Part:
    file, types = version.file, fields(row)
    names = list(types)
    located, paths = locate_paths(wanted, names, list(file.partitions), file.location)
    steps = {path.name: path.steps for path in paths}
    needed: defaultdict[str, list[str]] = defaultdict(list)
    for name, at in located.items():
        if isinstance(at, int):
            needed[names[at]].append(steps.get(name, ""))
    for path in paths:
        path.follow(pl.col(raw(path.name)), types[path.column])
    # Some field must be parsed, for the rows to be counted.
    kept = {name: narrowed(types[name], own) for name, own in needed.items()} or {"": pl.String()}
    position = {name: at for at, name in enumerate(kept)}
    located = {name: position[names[at]] if isinstance(at, int) else at for name, at in located.items()}
    return _Part(file, version.version, pl.Struct(kept), located, paths, glance)


@lru_cache(maxsize=4096)
def _survey(version: _Version) -> _Survey:
    """Kept, since a file's columns are asked for before its rows. The fingerprint has the form of a CSV's."""
    row: pl.DataType = pl.Struct({})
    rows, room, head, rest = 0, _HEAD_BYTES, hashlib.sha256(), hashlib.sha256()
    try:
        for block in blocks(version.file):
            block.refuse_deep_nesting()
            row = merged(row, inferred(block))
            if len(fields(row)) > MOST_FIELDS:
                raise InputError(f"{block.location} has over {MOST_FIELDS:,} fields. Leave out those not in use.")
            content = block.content.getvalue() + b"\n"
            head.update(content[: max(room, 0)])
            rest.update(content[max(room, 0) :])
            rows, room = rows + block.lines.height, room - len(content)
    finally:
        refuse_changed(version.file, version.version)
    hashes = [head, rest] if room < 0 else [head]
    return _Survey(row, rows, ":".join(["text", *(each.hexdigest()[:32] for each in hashes)]))


def _rows(block: Block, row: pl.DataType) -> pl.DataFrame:
    block.refuse_repeated(set(keys_in(row)))
    for version in block.attempts():
        with suppress(*POLARS_ERRORS):
            frame = _read(version, row)
            if not any((leaf.abs() >= EXACT_INTEGERS).any() for _, leaf in _leaves(frame, pl.Float64())):
                return frame
    # Polars takes `true` beside 2 for a number and then cannot read it, and it rounds a large integer beside 0.5.
    return _read_or_name_line(block.rewritten(), widened(row, type_of(list(block.rows()))))


def _read_or_name_line(block: Block, row: pl.DataType) -> pl.DataFrame:
    """The shortest run of first lines that Polars gives up on ends in the line at fault."""
    with suppress(*POLARS_ERRORS):
        return _read(block, row)
    good, bad = 0, block.lines.height
    while bad - good > 1:
        middle = (good + bad) // 2
        try:
            _read(Block(block.location, block.lines.head(middle)), row)
            good = middle
        except POLARS_ERRORS:
            bad = middle
    raise block.error(block.lines["number"][bad - 1], "a value cannot be read. Look for a number beyond 1e308.")


def _read(block: Block, row: pl.DataType) -> pl.DataFrame:
    return pl.read_ndjson(block.content, schema=fields(row))


def _leaves(frame: pl.DataFrame, dtype: pl.DataType) -> Iterator[tuple[list[str | None], pl.Series]]:
    """The single values of one type, and the keys that lead to them. None stands for a list's elements."""
    waiting: list[tuple[list[str | None], pl.Series]] = [([column.name], column) for column in frame]
    while waiting:
        keys, values = waiting.pop()
        if values.dtype == dtype:
            yield keys, values
        elif values.dtype == pl.List:
            waiting.append(([*keys, None], values.explode()))
        elif fields(values.dtype):
            waiting += [([*keys, column.name], column) for column in values.struct.unnest()]


def _refuse_mixed_shapes(block: Block, frame: pl.DataFrame) -> None:
    """Polars writes a list or an object as text where the field's type is text."""
    suspects = [keys for keys, leaf in _leaves(frame, pl.String()) if leaf.str.contains(_NESTED).any()]
    if not suspects:
        return
    for number, row in zip(block.lines["number"], block.rows(), strict=True):
        if keys := next((keys for keys in suspects if _is_nested_at(row, keys)), None):
            name = "".join("[]" if key is None else f".{key}" for key in keys)[1:]
            raise block.error(
                number,
                f"{quoted([name])} holds a list or an object, and another shape elsewhere. "
                "Give the field one shape, or null.",
            )


def _is_nested_at(value: Any, keys: Sequence[str | None]) -> bool:
    if not keys:
        return isinstance(value, list | Mapping)
    if keys[0] is None:
        return isinstance(value, list) and any(_is_nested_at(element, keys[1:]) for element in value)
    return isinstance(value, Mapping) and _is_nested_at(value.get(keys[0]), keys[1:])
