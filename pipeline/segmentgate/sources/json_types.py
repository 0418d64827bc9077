"""The types of JSON's fields, which no file states. Text is the type that holds any single value as it is written."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import reduce
from typing import Any

import polars as pl
import pyarrow as pa
import pyarrow.json

from segmentgate.sources.json_text import Block
from segmentgate.sources.paths import fields, first_step, instance
from segmentgate.sources.table import POLARS_ERRORS

MOST_FIELDS = 20_000
EXACT_INTEGERS = 2**53
_SINGLE_VALUES: dict[type, pl.DataType] = {bool: pl.Boolean(), int: pl.Int64(), float: pl.Float64()}


def fits(block: Block, row_type: pl.DataType) -> bool:
    """Whether each line is one object of just this type. Arrow refuses a new key, a repeated one and another type."""
    if not block.all_in_braces:
        return False
    try:
        schema = pa.schema(_for_arrow(row_type))
        strictly = pyarrow.json.ParseOptions(explicit_schema=schema, unexpected_field_behavior="error")
        rows = pyarrow.json.read_json(pa.BufferReader(block.content), parse_options=strictly)
    except pa.ArrowException:
        return False
    return bool(rows.num_rows == len(block.numbers))


def _for_arrow(dtype: pl.DataType) -> pa.DataType:
    """Polars' own conversion gives large lists, which Arrow's reader does not take."""
    if isinstance(dtype, pl.List):
        return pa.list_(_for_arrow(instance(dtype.inner)))
    if isinstance(dtype, pl.Struct):
        return pa.struct({name: _for_arrow(inner) for name, inner in fields(dtype).items()})
    return pl.Series(dtype=dtype).to_arrow().type


def inferred(block: Block) -> pl.DataType:
    """Polars gives up on a broken line without naming it, and on a field that changes its shape, even an unused one."""
    if block.all_in_braces:
        for attempt in block.attempts():
            with suppress(*POLARS_ERRORS):
                return pl.Struct(pl.scan_ndjson(attempt.content, infer_schema_length=None).collect_schema())
    return type_of(list(block.rows()))


def type_of(values: list[Any]) -> pl.DataType:
    """Of values that Python parsed. A float would round a large whole number, which may be an id."""
    values = [value for value in values if value is not None]
    kinds = set(map(type, values))
    if int in kinds and any(type(value) is int and abs(value) >= EXACT_INTEGERS for value in values):
        return pl.String()
    if kinds == {list}:
        return pl.List(type_of([element for value in values for element in value]))
    if kinds == {dict}:
        columns = defaultdict(list)
        for name, inner in (pair for value in values for pair in value.items()):
            columns[name].append(inner)
        return pl.Struct({name: type_of(own) for name, own in columns.items()})
    return reduce(merged, [pl.Null(), *(_SINGLE_VALUES.get(kind, pl.String()) for kind in kinds)])


def merged(first: pl.DataType, second: pl.DataType) -> pl.DataType:
    """The type that holds the values of both."""
    if first == pl.Null:
        return second
    if second in (pl.Null, first):
        return first
    if isinstance(first, pl.List) and isinstance(second, pl.List):
        return pl.List(merged(instance(first.inner), instance(second.inner)))
    if isinstance(first, pl.Struct) and isinstance(second, pl.Struct):
        mine = dict(fields(first))
        # Keys that are data, such as words, would otherwise take ever more memory.
        theirs = ((name, dtype) for name, dtype in fields(second).items() if name in mine or len(mine) <= MOST_FIELDS)
        return pl.Struct(mine | {name: merged(mine.get(name, pl.Null()), dtype) for name, dtype in theirs})
    return pl.Float64() if {first, second} == {pl.Int64(), pl.Float64()} else pl.String()


def widened(dtype: pl.DataType, found: pl.DataType) -> pl.DataType:
    """As `merged`, but no field is added."""
    if isinstance(dtype, pl.List) and isinstance(found, pl.List):
        return pl.List(widened(instance(dtype.inner), instance(found.inner)))
    if isinstance(dtype, pl.Struct) and isinstance(found, pl.Struct):
        theirs = fields(found)
        return pl.Struct({name: widened(own, theirs.get(name, pl.Null())) for name, own in fields(dtype).items()})
    return merged(dtype, found)


def narrowed(dtype: pl.DataType, steps: Sequence[str]) -> pl.DataType:
    """Without the fields that no path leads to, which may hold anything."""
    if isinstance(dtype, pl.List) and all(steps):
        return pl.List(narrowed(instance(dtype.inner), [step.partition("]")[2] for step in steps]))
    if not isinstance(dtype, pl.Struct) or not all(step.startswith(".") for step in steps):
        return dtype
    types, needed = fields(dtype), defaultdict(list)
    for at, rest in filter(None, (first_step(step[1:], list(types)) for step in steps)):
        needed[list(types)[at]].append(rest)
    return pl.Struct({name: narrowed(types[name], own) for name, own in needed.items()})


def keys_in(dtype: pl.DataType) -> Iterator[str]:
    if isinstance(dtype, pl.List):
        yield from keys_in(instance(dtype.inner))
    for name, inner in fields(dtype).items():
        yield name
        yield from keys_in(inner)
