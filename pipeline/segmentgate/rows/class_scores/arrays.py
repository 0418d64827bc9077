"""A chunk's scores as one array for each row: from columns, from lists, from text or from Spark ML's vectors."""

from functools import partial
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from segmentgate.errors import InputError
from segmentgate.plan.models import ClassScores
from segmentgate.rows.reader import ChunkReader
from segmentgate.rows.values import is_text
from segmentgate.sources.paths import is_vector

# How Spark ML stores a vector. `type` is 0 for a sparse one, whose other entries are 0.
_VECTOR_FIELDS = {"type", "size", "indices", "values"}


def score_array(scores: ClassScores, reader: ChunkReader) -> pl.Expr:
    """Each row's scores in the order of the classes. NaN is missing, as is all of a list of another length."""
    if scores.listed:
        column, precision = _lists(scores, reader)
        dtype = pl.Array(precision, len(scores.classes))
        return column.map_batches(partial(_as_array, dtype=dtype), dtype, is_elementwise=True)
    stored = dict(zip(scores.columns, map(reader.stored, scores.columns), strict=True))
    floats = (column if dtype.is_float() else reader.numbers(name)[0] for name, (column, dtype) in stored.items())
    array = pl.concat_arr([column.fill_null(np.nan) for column in floats])
    all_halves = all(dtype == pl.Float16 for _, dtype in stored.values())
    return array.cast(pl.Array(pl.Float32, len(scores.columns))) if all_halves else array


def list_length(scores: ClassScores, reader: ChunkReader) -> pl.Expr:
    return _lists(scores, reader)[0].map_batches(_lengths, pl.Int64, is_elementwise=True)


def _lists(scores: ClassScores, reader: ChunkReader) -> tuple[pl.Expr, pl.DataType]:
    """The column as lists or as vectors, and the type of float that holds their numbers."""
    (name,) = scores.columns
    column, dtype = reader.stored(name)
    if isinstance(dtype, pl.Struct) and {field.name for field in dtype.fields} == _VECTOR_FIELDS:
        return column, pl.Float64()
    if is_vector(dtype):  # In JSON, where all are dense.
        return pl.when(column.struct["type"] == 1).then(column.struct["values"].cast(pl.List(pl.Float64))), pl.Float64()
    if is_text(dtype) or dtype == pl.Null:
        # As Python, NumPy and JSON print a list.
        inside = column.cast(pl.String).str.extract(r"(?s)^\s*\[(.*)\]\s*$").str.strip_chars()
        items = inside.str.replace_all(r"\s*,\s*|\s+", ",").str.split(",")
        return items.cast(pl.List(pl.Float64), strict=False), pl.Float64()
    if isinstance(dtype, pl.List | pl.Array) and (dtype.inner.is_numeric() or dtype.inner == pl.Null):
        precision = pl.Float32() if dtype.inner in (pl.Float32, pl.Float16) else pl.Float64()
        return column.cast(pl.List(precision)), precision
    raise InputError(
        f"{reader.where(name)} holds {dtype} values, and `columns.scores` needs lists of numbers. "
        'For a column of each class, give a pattern such as "p_*" or a mapping such as {cat: p0, dog: p1}.'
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
