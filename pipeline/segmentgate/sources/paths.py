"""Names that lead into a column: `meta.region`, `probs[1]`, `a[0].b`."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice

import polars as pl
import pyarrow as pa
from polars.datatypes import DataTypeClass

from segmentgate.config.fields import loose
from segmentgate.errors import InputError
from segmentgate.phrases import quoted

_INDEX = re.compile(r"\[(\d{1,9})\]")
_KEY = re.compile(r"\.([^.\[]+)")
_MOST_SHOWN = 25
# A struct with more fields has data for keys, such as words.
_MOST_OFFERED = 1_000
# Spark ML's vector. In JSON, a dense one has only the first two fields.
_VECTORS = ({"type", "values"}, {"type", "values", "size", "indices"})


@dataclass(frozen=True)
class Path:
    """A wanted name, the column that it starts in, and where it was asked for and looked for."""

    name: str
    column: str
    steps: str
    place: str
    where: str

    def follow(self, value: pl.Expr, dtype: pl.DataType) -> pl.Expr:
        steps = self.steps
        while steps:
            while isinstance(dtype, pl.BaseExtension):
                value, dtype = value.ext.storage(), dtype.ext_storage()  # type: ignore[assignment]
            index, inside = _INDEX.match(steps), fields(dtype)
            if index and (element := _element(value, dtype, int(index[1]))):
                (value, dtype), steps = element, steps[index.end() :]
            elif steps[0] == "." and (found := first_step(steps[1:], list(inside))):
                position, steps = found
                # Renamed first: Polars would take a field called `*` for a pattern.
                numbered = value.struct.rename_fields([str(at) for at in range(len(inside))])
                value, dtype = numbered.struct.field(str(position)), list(inside.values())[position]
            elif isinstance(dtype, pl.Map) and dtype.key == pl.String and (key := _KEY.match(steps)):
                value, dtype, steps = value.map.get(pl.lit(key[1])), instance(dtype.value), steps[key.end() :]
            elif dtype == pl.Null:  # Nothing was ever written here, so there is no telling what it could hold.
                break
            else:
                raise self._leads_nowhere(self.name.removesuffix(steps), dtype)
        return value

    def _leads_nowhere(self, reached: str, dtype: pl.DataType) -> InputError:
        advice = offer(reached, dtype) or f"{quoted([reached])} is not a struct or a list in every row."
        return InputError(f"the path {quoted([self.name])} leads nowhere in {self.where} ({self.place}). {advice}")


def fields(dtype: pl.DataType) -> Mapping[str, pl.DataType]:
    return {field.name: instance(field.dtype) for field in dtype.fields} if isinstance(dtype, pl.Struct) else {}


def instance(dtype: pl.DataType | DataTypeClass) -> pl.DataType:
    return dtype if isinstance(dtype, pl.DataType) else dtype()


def first_step(path: str, names: Sequence[str]) -> tuple[int, str] | None:
    """The position of the longest of these names that the path starts with, and the rest of the path."""
    ends = [at for at, character in enumerate(path) if character in ".["]
    for end in reversed([*ends, len(path)]):
        exact = [at for at, name in enumerate(names) if name == path[:end]]
        found = exact or [at for at, name in enumerate(names) if loose(name) == loose(path[:end])]
        if len(found) == 1:
            return found[0], path[end:]
    return None


def is_vector(dtype: pl.DataType) -> bool:
    return set(fields(dtype)) in _VECTORS and fields(dtype)["values"] == pl.List and fields(dtype)["type"].is_integer()


def _element(value: pl.Expr, dtype: pl.DataType, index: int) -> tuple[pl.Expr, pl.DataType] | None:
    """Null past the end. A sparse vector holds 0 wherever it lists nothing."""
    if isinstance(dtype, pl.List | pl.Array):
        listed = value if isinstance(dtype, pl.List) else value.arr.to_list()
        return listed.list.get(index, null_on_oob=True), instance(dtype.inner)
    if not is_vector(dtype):
        return None
    values = value.struct["values"].cast(pl.List(pl.Float64))
    element = pl.when(value.struct["type"] == 1).then(values.list.get(index, null_on_oob=True))
    if "indices" not in fields(dtype):
        return element, pl.Float64()
    indices = value.struct["indices"].cast(pl.List(pl.Int64))
    stored = values.list.get(indices.list.eval(pl.element() == index).list.arg_max(), null_on_oob=True)
    sparse = pl.when(indices.list.contains(index)).then(stored).otherwise(0.0)
    return element.when(value.struct["size"] > index).then(sparse), pl.Float64()


def offer(name: str, dtype: pl.DataType) -> str:
    """A sentence with the paths to the single values in a nested column, or nothing if it has none."""
    paths = list(islice(_paths(name, dtype), 10_000)) if dtype.is_nested() else []
    return f"Choose a path into it: {quoted(paths, most=_MOST_SHOWN)}." if paths and paths != [name] else ""


def _paths(name: str, dtype: pl.DataType) -> Iterator[str]:
    if element := _element(pl.first(), dtype, 0):
        yield from _paths(f"{name}[0]", element[1])
    elif isinstance(dtype, pl.Struct):
        for field, inner in fields(dtype).items():
            yield from _paths(f"{name}.{field}", inner)
    else:
        yield f"{name}.KEY" if dtype == pl.Map else name


def with_leaves(columns: Iterable[tuple[str, pa.DataType | None]]) -> list[str]:
    """The columns, and then the paths to the fields of their structs that no column's name hides."""
    columns = list(columns)
    names = [name for name, _ in columns]
    taken = Counter(map(loose, names))
    leaves = (leaf for name, kind in columns if taken[loose(name)] == 1 for leaf in _leaves(name, kind))
    return [*names, *dict.fromkeys(leaf for leaf in leaves if loose(leaf) not in taken)]


def _leaves(name: str, kind: pa.DataType | None) -> Iterator[str]:
    inside = {field.name: field.type for field in kind} if isinstance(kind, pa.StructType) else {}
    is_vector = set(inside) in _VECTORS and pa.types.is_nested(inside["values"])
    if is_vector or not 0 < len(inside) <= _MOST_OFFERED:
        yield name
        return
    for field, inner in inside.items():
        yield from _leaves(f"{name}.{field}", inner)


def polars_columns(schema: Mapping[str, pl.DataType]) -> list[str]:
    """Only structs are converted, since Arrow has no type for a Python object."""
    structs = pl.Schema({name: dtype for name, dtype in schema.items() if dtype == pl.Struct}).to_arrow()
    kinds = dict(zip(structs.names, structs.types, strict=True))
    return with_leaves((name, kinds.get(name)) for name in schema)
