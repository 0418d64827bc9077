"""JSON Lines, parsed by Polars a block at a time. Types come from every line, so no late field or value is misread."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache, reduce
from typing import Any

import polars as pl

from segmentgate.config.fields import loose
from segmentgate.errors import InputError
from segmentgate.phrases import quoted
from segmentgate.sources import json_types
from segmentgate.sources.files import Entry
from segmentgate.sources.json_text import Block, blocks
from segmentgate.sources.json_types import EXACT_INTEGERS, MOST_FIELDS, keys_in, merged
from segmentgate.sources.paths import Path, fields, instance, polars_columns
from segmentgate.sources.table import POLARS_ERRORS, Located, Table, Wanted, followed, locate_paths, raw, selected
from segmentgate.sources.text import Fingerprint, TextPiece, packed, side_by_side
from segmentgate.sources.versions import Version

_CHUNK_BYTES = 1 << 25
_NESTED = r"^(\[.*\]|\{.*\})$"


@dataclass(frozen=True)
class _Survey:
    row_type: pl.DataType
    rows: int
    fingerprint: str
    # The numbers of the blocks that a strict reader did not take. Only these may repeat a key.
    odd_blocks: set[int]


@dataclass(frozen=True)
class _Part:
    version: Version
    odd_blocks: set[int]
    # Only the fields in use.
    row_type: pl.DataType
    located: Located
    paths: list[Path]
    # Whether the input spells a key in use in a second way: in another letter case, or nested in place of a dot.
    has_twin_keys: bool
    # A glance reads every field, and must not stop at one that a run would never use.
    glance: bool

    def frames(self) -> Iterator[pl.DataFrame]:
        return side_by_side(lambda numbered: self._frame(*numbered), enumerate(blocks(self.version.file)))

    def _frame(self, number: int, block: Block) -> pl.DataFrame:
        if number in self.odd_blocks:
            block.refuse_repeated(set(keys_in(self.row_type)))
        rows = _rows(block, self.row_type)
        if not self.glance and (self.has_twin_keys or _has_nested_text(rows)):
            _refuse_misreadings(block, pl.Struct(rows.schema))
        return followed(selected(rows, self.located, self.version.file.partitions), self.paths)


def json_columns(files: Sequence[Entry]) -> list[str]:
    """The fields that any line has. Spark leaves out a null, so a part may lack one."""
    row_types = (_survey(Version.of(file)).row_type for file in files)
    return polars_columns(fields(reduce(merged, row_types)))


def add_json(table: Table, files: Sequence[Entry], wanted: Wanted, glance: bool) -> None:
    surveys = {version: _survey(version) for version in map(Version.of, files)}
    row_type = reduce(merged, [pl.Null(), *(survey.row_type for survey in surveys.values())])
    table.files += [version.file.record(survey.rows, survey.fingerprint) for version, survey in surveys.items()]
    parts = [_part(version, survey, row_type, wanted, glance) for version, survey in surveys.items() if survey.rows]
    table.pieces += [TextPiece(pack, _CHUNK_BYTES, _bytes_in_memory) for pack in packed(parts)]


def _bytes_in_memory(frame: pl.DataFrame) -> float:
    return frame.estimated_size() + frame.height * frame.width * 8


@lru_cache(maxsize=4096)
def _survey(version: Version) -> _Survey:
    """Cached, since a file's columns are asked for before its rows."""
    row_type: pl.DataType = pl.Struct({})
    rows, fingerprint, odd_blocks = 0, Fingerprint(), set()
    with version.unchanged():
        for number, block in enumerate(blocks(version.file)):
            fingerprint.add(block.content)
            rows += len(block.numbers)
            if json_types.fits(block, row_type):
                continue
            odd_blocks.add(number)
            block.refuse_deep_nesting()
            row_type = merged(row_type, json_types.inferred(block))
            if len(fields(row_type)) > MOST_FIELDS:
                raise InputError(f"{block.location} has over {MOST_FIELDS:,} fields. Leave out those not in use.")
    return _Survey(row_type, rows, str(fingerprint), odd_blocks)


def _part(version: Version, survey: _Survey, row_type: pl.DataType, wanted: Wanted, glance: bool) -> _Part:
    """`row_type` is that of all the files together."""
    file, types = version.file, fields(row_type)
    # A field that only other files have must not hide this file's partition.
    own, partitions = fields(survey.row_type), set(map(loose, file.partitions))
    names = [name for name in types if name in own or loose(name) not in partitions]
    located, paths = locate_paths(wanted, names, list(file.partitions), file.location)
    if survey.rows == 1 and len(own) > 1 and all(map(fields, own.values())) and not (paths or glance):
        raise InputError(
            f"{file.location} holds one object for each column, and is not JSON Lines. "
            'From pandas, write it with `to_json(orient="records", lines=True, date_format="iso")`.'
        )
    for path in paths:  # One that leads nowhere is refused before a row is read.
        path.follow(pl.col(raw(path.name)), types[path.column])
    steps = {path.name: path.steps for path in paths}
    steps_by_field: defaultdict[str, list[str]] = defaultdict(list)
    for name, at in located.items():
        if isinstance(at, int):
            steps_by_field[names[at]].append(steps.get(name, ""))
    used = {name: json_types.narrowed(types[name], into) for name, into in steps_by_field.items()}
    position = {name: at for at, name in enumerate(used)}
    located = {name: position[names[at]] if isinstance(at, int) else at for name, at in located.items()}
    used_type = pl.Struct(used or {"": pl.String()})  # Some field must be parsed, for the rows to be counted.
    spellings = Counter(map(loose, set(keys_in(row_type))))
    nests = tuple(f"{key}." for key in spellings)
    keys = set(map(loose, keys_in(used_type)))
    has_twin_keys = any(spellings[key] > 1 or key.startswith(nests) for key in keys)
    return _Part(version, survey.odd_blocks, used_type, located, paths, has_twin_keys, glance)


def _rows(block: Block, row_type: pl.DataType) -> pl.DataFrame:
    for attempt in block.attempts():
        frame = _read(attempt, row_type)
        if frame is not None and not _may_be_rounded(frame):
            return frame
    # Polars takes `true` beside 2 for a number and then cannot read it, and it rounds a large integer beside 0.5.
    row_type = json_types.widened(row_type, json_types.type_of(list(block.rows())))
    block = block.rewritten()
    if (frame := _read(block, row_type)) is not None:
        return frame

    def fails_up_to(line: int) -> bool:
        return _read(Block.of(block.location, block.lines.head(line + 1)), row_type) is None

    line = bisect_left(range(block.lines.height), True, key=fails_up_to)
    raise block.error(block.lines["number"][line], "a value cannot be read. Look for a number beyond 1e308.")


def _read(block: Block, row_type: pl.DataType) -> pl.DataFrame | None:
    try:
        return pl.read_ndjson(block.content, schema=fields(row_type))
    except POLARS_ERRORS:
        return None


def _leaves(frame: pl.DataFrame, dtype: pl.DataType) -> Iterator[pl.Series]:
    """The single values of one type, however deep they lie."""
    for column in frame:
        while column.dtype == pl.List:
            column = column.explode()
        if column.dtype == dtype:
            yield column
        elif fields(column.dtype):
            yield from _leaves(column.struct.unnest(), dtype)


def _may_be_rounded(frame: pl.DataFrame) -> bool:
    return any((leaf.abs() >= EXACT_INTEGERS).any() for leaf in _leaves(frame, pl.Float64()))


def _has_nested_text(frame: pl.DataFrame) -> bool:
    return any(leaf.str.contains(_NESTED).any() for leaf in _leaves(frame, pl.String()))


def _refuse_misreadings(block: Block, row_type: pl.DataType) -> None:
    for number, line in block.lines.iter_rows():
        if problem := next(_misreadings(block.parsed(number, line), row_type, ""), None):
            raise block.error(number, problem)


def _misreadings(value: Any, dtype: pl.DataType, path: str) -> Iterator[str]:
    """Without complaint, Polars reads a list or an object as text, and a key in another spelling as missing."""
    if isinstance(value, list | dict) and dtype == pl.String:
        yield (
            f"{quoted([path[1:]])} holds a list or an object, and another shape elsewhere. "
            "Give the field one shape, or null."
        )
    elif isinstance(value, list) and isinstance(dtype, pl.List):
        for element in value:
            yield from _misreadings(element, instance(dtype.inner), f"{path}[]")
    elif isinstance(value, dict):
        types = fields(dtype)
        missing = {loose(name): name for name in types if name not in value}
        for key, inner in value.items():
            if key in types:
                yield from _misreadings(inner, types[key], f"{path}.{key}")
            elif name := missing.get(loose(key)):
                yield f"the key {quoted([key])} is {quoted([name])} on other lines. Spell it one way throughout."
            for name in filter(None, map(missing.get, map(loose, _dotted(key, inner)))):
                yield f"{quoted([name])} is nested here, and one key on other lines. Write it one way throughout."


def _dotted(key: str, value: Any) -> Iterator[str]:
    """The keys inside an object, as flattening it would name them."""
    if isinstance(value, dict):
        for name, inner in value.items():
            yield f"{key}.{name}"
            yield from _dotted(f"{key}.{name}", inner)
