"""`columns.scores`: which classes have a score, where each lies, and a chunk's scores as one array for each row."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from segmentgate.config.fields import loose
from segmentgate.counting.counts import MAX_CLASSES
from segmentgate.counting.values import class_keys, is_text
from segmentgate.errors import InputError
from segmentgate.phrases import quoted
from segmentgate.sources.table import Chunk, raw

# A column as floats, with their type.
Numbers = Callable[[str], tuple[pl.Expr, pl.DataType]]
# How Spark ML stores a vector. `type` is 0 for a sparse one, whose other entries are 0.
_VECTOR_FIELDS = {"type", "size", "indices", "values"}


@dataclass(frozen=True)
class ClassScores:
    """`columns` has one for each class or, if `listed`, the one that holds them all.

    Lists without `class_order` have no classes until their length is known, and `numbered` gives them.
    """

    classes: tuple[str, ...]
    columns: tuple[str, ...]
    listed: bool = False

    def numbered(self, length: int) -> "ClassScores":
        _refuse_too_many(length, self.columns[0])
        return replace(self, classes=tuple(map(str, range(length))))

    def array(self, chunk: Chunk, numbers: Numbers) -> pl.Expr:
        """Each row's scores in the order of the classes. NaN is missing, as is all of a list of another length."""
        if not self.listed:
            schema = chunk.frame.collect_schema()
            floats = (pl.col(raw(name)) if schema[raw(name)].is_float() else numbers(name)[0] for name in self.columns)
            array = pl.concat_arr([column.fill_null(np.nan) for column in floats])
            halves = all(schema[raw(name)] == pl.Float16 for name in self.columns)
            return array.cast(pl.Array(pl.Float32, len(self.columns))) if halves else array
        column, precision = self._lists(chunk)
        dtype = pl.Array(precision, len(self.classes))
        return column.map_batches(partial(_as_array, dtype=dtype), dtype, is_elementwise=True)

    def each(self, chunk: Chunk, numbers: Numbers) -> list[pl.Expr]:
        """A score for each class, null where it is missing. With lists and many classes, `array` is far quicker."""
        if not self.listed:
            return [numbers(column)[0] for column in self.columns]
        array = self.array(chunk, numbers)
        return [array.arr.get(place).fill_nan(None) for place in range(len(self.classes))]

    def length(self, chunk: Chunk) -> pl.Expr:
        """Of each row's list."""
        return self._lists(chunk)[0].map_batches(_lengths, pl.Int64, is_elementwise=True)

    def _lists(self, chunk: Chunk) -> tuple[pl.Expr, pl.DataType]:
        """The column as lists or as vectors, and the type of float that holds their numbers."""
        (name,) = self.columns
        column, dtype = pl.col(raw(name)), chunk.frame.collect_schema()[raw(name)]
        if isinstance(dtype, pl.BaseExtension):
            column = column.ext.storage()
            dtype = chunk.frame.select(column).collect_schema().dtypes()[0]
        if isinstance(dtype, pl.Struct) and {field.name for field in dtype.fields} == _VECTOR_FIELDS:
            return column, pl.Float64()
        if is_text(dtype) or dtype == pl.Null:
            # As Python, NumPy and JSON print a list.
            inside = column.cast(pl.String).str.extract(r"(?s)^\s*\[(.*)\]\s*$").str.strip_chars()
            items = inside.str.replace_all(r"\s*,\s*|\s+", ",").str.split(",")
            return items.cast(pl.List(pl.Float64), strict=False), pl.Float64()
        if isinstance(dtype, pl.List | pl.Array) and (dtype.inner.is_numeric() or dtype.inner == pl.Null):
            precision = pl.Float32() if dtype.inner in (pl.Float32, pl.Float16) else pl.Float64()
            return column.cast(pl.List(precision)), precision
        own, place, _ = chunk.provenance(name)
        raise InputError(
            f"column {quoted([own])} of {place} holds {dtype} values, and `columns.scores` needs lists of numbers. "
            'For a column of each class, give a pattern such as "p_*" or a mapping such as {cat: p0, dog: p1}.'
        )


def is_pattern(name: object) -> bool:
    return isinstance(name, str) and "*" in name


def matching(pattern: str, names: Sequence[str], place: str, taken: Collection[str] = ()) -> dict[str, str]:
    """Each column that fits, with the class that the star stands for. `taken` columns play other parts."""
    start, end = pattern.strip().split("*")
    others = set(map(loose, taken))
    found = {}
    for name in (name for name in names if loose(name) not in others):
        plain = name.strip()
        middle = plain[len(start) : max(len(plain) - len(end), 0)].strip()
        if middle and plain.lower().startswith(start.lower()) and plain.lower().endswith(end.lower()):
            found[name] = middle
    if not found:
        raise InputError(
            f"the pattern {quoted([pattern])} ({place}) matches no column. The star stands for the class, "
            f"and the columns are {quoted(names, most=25)}."
        )
    return found


def resolve(
    scores: str | Mapping[str, str],
    order: Sequence[str] | None,
    names: Callable[[], Sequence[str]],
    place: str,
    *,
    taken: Collection[str] = (),
    case_sensitive: bool = False,
) -> ClassScores:
    """`names` lists the table's columns, and is asked only for a pattern."""
    if isinstance(scores, str) and not is_pattern(scores):
        _by_key([(name, name) for name in order or ()], "`class_order`", case_sensitive)
        _refuse_too_many(len(order or ()), scores)
        return ClassScores(tuple(order or ()), (scores,), listed=True)
    if isinstance(scores, str):
        pairs = [(name, column) for column, name in matching(scores, names(), place, taken).items()]
    else:
        pairs = list(scores.items())
    _refuse_too_many(len(pairs), pairs[0][1])
    columns = _by_key(pairs, place, case_sensitive)
    if order:
        ordered = _by_key([(name, name) for name in order], "`class_order`", case_sensitive)
        if lacking := [name for key, (name, _) in ordered.items() if key not in columns]:
            raise InputError(f"{quoted(lacking)} of `class_order` has no score ({place}). Add its column, or drop it.")
        if extra := [column for key, (_, column) in columns.items() if key not in ordered]:
            raise InputError(f"column {quoted(extra)} ({place}) is the score of no class in `class_order`. List it.")
        pairs = [(name, columns[key][1]) for key, (name, _) in ordered.items()]
    return ClassScores(tuple(name for name, _ in pairs), tuple(column for _, column in pairs))


def _by_key(pairs: list[tuple[str, str]], place: str, case_sensitive: bool) -> dict[str, tuple[str, str]]:
    found: dict[str, tuple[str, str]] = {}
    for key, pair in zip(class_keys((name for name, _ in pairs), case_sensitive), pairs, strict=True):
        if key in found:
            raise InputError(
                f"{quoted([found[key][1], pair[1]])} ({place}) stand for one class. "
                "Keep one, or set `case_sensitive: true` if they differ in letter case."
            )
        found[key] = pair
    return found


def _refuse_too_many(classes: int, column: str) -> None:
    if classes > MAX_CLASSES:
        raise InputError(
            f"`columns.scores` gives {classes:,} classes, from column {quoted([column])} on, past the limit of "
            f"{MAX_CLASSES:,}. Check that these are scores, or name the predicted class in `columns.prediction` alone."
        )


def _lengths(lists: pl.Series) -> pl.Series:
    if lists.dtype != pl.Struct:
        return lists.list.len().cast(pl.Int64)
    length = pl.when(type=0).then("size").when(type=1).then(pl.col("values").list.len())
    return lists.struct.unnest().select(length.cast(pl.Int64)).to_series()


def _as_array(lists: pl.Series, dtype: pl.Array) -> pl.Series:
    fits = (_lengths(lists) == dtype.size).fill_null(False)
    matrix = np.full((len(lists), dtype.size), np.nan, np.float32 if dtype.inner == pl.Float32 else np.float64)
    if lists.dtype == pl.Struct:
        sparse = fits & (lists.struct.field("type") == 0)
        matrix[sparse.to_numpy()] = _of_sparse(lists.filter(sparse), dtype.size)
        lists, fits = lists.struct.field("values"), fits & ~sparse
    if fits.any():
        matrix[fits.to_numpy()] = _flat(lists.filter(fits)).reshape(-1, dtype.size)
    return pl.Series(matrix, dtype=dtype)


def _flat(lists: pl.Series) -> NDArray[Any]:
    return np.asarray(lists.to_arrow().flatten().to_numpy(zero_copy_only=False), float)


def _of_sparse(vectors: pl.Series, size: int) -> NDArray[np.float64]:
    """A vector whose indices do not fit its values or its size is all NaN."""
    indices, values = vectors.struct.field("indices"), vectors.struct.field("values")
    paired = (indices.list.len() == values.list.len()).fill_null(False)
    rows = np.flatnonzero(paired.to_numpy()).repeat(indices.filter(paired).list.len().to_numpy())
    places = _flat(indices.filter(paired))
    inside = (places >= 0) & (places < size)
    matrix = np.zeros((len(vectors), size))
    matrix[rows[inside], places[inside].astype(int)] = _flat(values.filter(paired))[inside]
    matrix[rows[~inside]] = matrix[~paired.to_numpy()] = np.nan
    return matrix
