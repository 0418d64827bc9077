"""Counting each class's scores against the rest. A list is one model's scores of one class in one segment."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from segmentgate.config.fields import Segmentation
from segmentgate.counting.counts import Counts, summed
from segmentgate.plan.columns import BUCKETS, CLASS_SCORES, SUM_TYPES, key, keys
from segmentgate.plan.spec import CountSpec
from segmentgate.rows.bins import bin_numbers
from segmentgate.rows.class_scores.ranking import ARRAY, PLACE
from segmentgate.rows.preparing import OUTCOME, RowExpressions, batch_rows
from segmentgate.sources.table import Chunk

Array = NDArray[Any]
# Valid, labelled rows in roles, and how to write their values.
Batch = tuple[pl.DataFrame, RowExpressions]
# A segment's number stands for its values until the counting is done.
_NUMBER = key("number")
_DENSE_CELLS = 8_000_000
_EXACT_KEYS = {"class": pl.Int64, "score": pl.Float64, "lowest": pl.Float64, "highest": pl.Float64}


@dataclass(frozen=True)
class Scope:
    """Which of a model's scores to count, and how finely. By default each is counted by itself."""

    role: str
    segmentations: tuple[Segmentation, ...]
    # Each class's edges. Bins are numbered through all the classes.
    edges: list[Array] | None = None
    # For a sample: every so-manyth of each class's positives, and of the rows for the negatives, or with 0 none.
    strides: tuple[Array, int] | None = None
    # By segmentation, the only lists to count: the segments' values and `class`.
    only: Mapping[Segmentation, pl.DataFrame] | None = None
    by_bucket: bool = False


@dataclass
class _Table:
    """One segmentation's counts so far."""

    columns: Segmentation
    segments: pl.DataFrame = field(init=False)
    frames: list[pl.DataFrame] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.segments = pl.DataFrame(schema=dict.fromkeys(keys(self.columns), pl.String))

    def numbers(self, rows: pl.DataFrame, expressions: RowExpressions) -> Array:
        """Each row's segment, as its position in `segments`, which learns the new ones."""
        if not (names := keys(self.columns)):
            return np.zeros(rows.height, np.int64)
        values = rows.select(names).unique()
        texts = expressions.formatted(values)
        self.segments = pl.concat([self.segments, texts]).unique(maintain_order=True)
        return _positions(texts, self.segments)[_positions(rows.select(names), values)]

    def add(self, frame: pl.DataFrame) -> None:
        self.frames.append(frame)
        if sum(map(len, self.frames[1:])) > 2 * len(self.frames[0]):
            self.frames = [self.total()]

    def total(self) -> pl.DataFrame:
        is_summed = len(self.frames) == 1 and "bin" in self.frames[0]
        return self.frames[0] if is_summed else summed(pl.concat(self.frames), ("number",))


def _positions(rows: pl.DataFrame, distinct: pl.DataFrame) -> Array:
    joined = rows.join(distinct.with_row_index(), rows.columns, "left", nulls_equal=True, maintain_order="left")
    return joined["index"].cast(pl.Int64).to_numpy()


class ListCounter:
    """The statistic `class_scores`: that of a binary task's scores, with the further key `class`."""

    done = False

    def __init__(self, spec: CountSpec, scope: Scope, kept: list[Batch] | None = None) -> None:
        """The batches are added to `kept`, so that the next counter need not read them again."""
        self.spec, self.scope, self.kept = spec, scope, kept
        self.classes = pl.Series(spec.class_scores[scope.role].classes, dtype=pl.String)
        self.tables = [_Table(columns) for columns in scope.segmentations]

    def add(self, chunk: Chunk) -> None:
        expressions, role = RowExpressions(self.spec, chunk), self.scope.role
        columns = expressions.columns()
        outcome = [name for name in OUTCOME if name in columns]
        names = [*outcome, *keys(self.spec.segment_columns), *({"weight", "count", "bucket"} & columns.keys())]
        needed = {name: columns[name] for name in names}
        for part in expressions.slices(batch_rows(self.spec) or chunk.rows):
            rows = expressions.staged(part).select(**needed, scores=ARRAY.format(role), place=PLACE.format(role))
            batch = _valid_and_labelled(rows.collect(), outcome, expressions)
            if batch.height:
                self.add_batch(batch, expressions)
                if self.kept is not None:
                    self.kept.append((batch, expressions))

    def add_batch(self, rows: pl.DataFrame, expressions: RowExpressions) -> None:
        scores, place = rows["scores"].to_numpy(), rows["place"].to_numpy()
        sums = _sums(rows)
        buckets = rows["bucket"].to_numpy() if self.scope.by_bucket else None
        cells = None if self.scope.edges is None else _bins(scores, place, self.scope.edges)
        for table in self.tables:
            numbers = table.numbers(rows, expressions)
            if cells is not None:
                table.add(self._binned(cells, numbers, buckets, sums))
                continue
            row, own = np.nonzero(self._chosen(table, numbers, place))
            score = scores[row, own].astype(float) + 0.0
            frame = {_NUMBER: numbers[row], "class": own, "positive": own == place[row]}
            frame |= {"score": score, "lowest": score, "highest": score}
            frame |= {} if buckets is None else {"bucket": buckets[row]}
            table.add(_with_all_sums(pl.DataFrame(frame | {name: each[row] for name, each in sums.items()})))

    def _chosen(self, table: _Table, numbers: Array, place: Array) -> Array:
        """By row and class, whether that score is to be counted."""
        shape = len(place), len(self.classes)
        if self.scope.strides:
            of_positives, of_negatives = self.scope.strides
            chosen, row = np.zeros(shape, bool), np.arange(len(place))
            if of_negatives:
                chosen[::of_negatives] = True
            # By chance, since labels may take turns.
            chosen[row, place] = np.random.default_rng(0).random(len(place)) * of_positives[place] < 1
            return chosen
        if self.scope.only is None:
            return np.ones(shape, bool)
        lists, names = self.scope.only[table.columns], keys(table.columns)
        numbered = table.segments.with_row_index()
        lists = lists.join(numbered, names, nulls_equal=True) if names else lists.with_columns(index=0)
        wanted = np.zeros((max(table.segments.height, 1), shape[1]), bool)
        own = _positions(lists.select("class"), self.classes.to_frame("class"))
        wanted[lists["index"].to_numpy(), own] = True
        return np.asarray(wanted[numbers])

    def _binned(self, cells: Array, numbers: Array, buckets: Array | None, sums: dict[str, Array]) -> pl.DataFrame:
        """Segment, bucket and cell are packed into one code, which is counted and then taken apart."""
        width = 2 * sum(len(own) + 1 for own in self.scope.edges or ())
        owners = numbers if buckets is None else numbers * BUCKETS + buckets
        codes, filled = (cells + owners * width).ravel(), None
        if (owners.max() + 1) * width > max(_DENSE_CELLS, 2 * len(codes)):
            filled, codes = np.unique(codes, return_inverse=True)
        totals = {"rows": np.bincount(codes)}
        present = np.flatnonzero(totals["rows"])
        totals |= {name: np.bincount(codes, np.tile(each, len(cells))) for name, each in sums.items() if each.any()}
        owner, cell = np.divmod(present if filled is None else filled, width)
        frame = {_NUMBER: owner, "bin": (cell >> 1).astype(np.int32), "positive": (cell & 1).astype(bool)}
        if buckets is not None:
            frame |= {_NUMBER: owner // BUCKETS, "bucket": (owner % BUCKETS).astype(np.uint8)}
        frame |= {name: np.zeros(len(present)) for name in sums}
        return _with_all_sums(pl.DataFrame(frame | {name: total[present] for name, total in totals.items()}))

    def counts(self) -> Counts:
        return Counts({CLASS_SCORES: {table.columns: self._finished(table) for table in self.tables}})

    def _finished(self, table: _Table) -> pl.DataFrame:
        own: dict[str, Any] = {"positive": pl.Boolean}
        own |= _EXACT_KEYS if self.scope.edges is None else {"bin": pl.Int32}
        own |= ({"bucket": pl.UInt8} if self.scope.by_bucket else {}) | SUM_TYPES
        total = table.total() if table.frames else pl.DataFrame(schema={_NUMBER: pl.Int64, **own})
        values = table.segments[total[_NUMBER]].get_columns() if table.columns else []
        classes = [self.classes[total["class"]].alias("class")] if "class" in own else []
        return total.select(*own).with_columns(*values, *classes)


def _valid_and_labelled(rows: pl.DataFrame, outcome: list[str], expressions: RowExpressions) -> pl.DataFrame:
    outcomes = rows.select(outcome).unique()
    cells = expressions.cells(outcomes)
    usable = cells["fault"].is_null() & cells["label"].is_not_null()
    return rows if usable.all() else rows.filter(usable[_positions(rows.select(outcome), outcomes)])


def _bins(scores: Array, place: Array, edges: list[Array]) -> Array:
    """By class and row: twice the number of the score's bin, plus 1 for a positive."""
    cells, first = np.empty(scores.shape[::-1], np.int32), 0
    for number, own in enumerate(edges):
        cells[number] = bin_numbers(scores[:, number].astype(float), own)
        cells[number] += first
        first += len(own) + 1
    cells *= 2
    cells[place, np.arange(len(place))] += 1
    return cells


def _sums(rows: pl.DataFrame) -> dict[str, Array]:
    """What each row adds, where that is not 1."""
    sums = {"rows": rows["count"].to_numpy()} if "count" in rows else {}
    if "weight" in rows:
        weight, times = rows["weight"].to_numpy(), sums.get("rows", 1.0)
        with np.errstate(over="ignore"):
            sums |= {"support": (weight > 0) * times, "weight": weight * times, "squared": weight**2 * times}
    return sums


def _with_all_sums(frame: pl.DataFrame) -> pl.DataFrame:
    rows = pl.col("rows") if "rows" in frame else pl.lit(1)
    return frame.with_columns(
        (pl.col(name) if name in frame else rows).cast(dtype).alias(name) for name, dtype in SUM_TYPES.items()
    )
