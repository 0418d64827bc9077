"""Counting lists of scores. A list is one model's scores of one class against the rest, in one segment.

A binary task has one such class. Rows come as a matrix, with a column for each model and class.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from segmentgate.config.fields import Segmentation
from segmentgate.counting.counts import Counts, Tables, summed
from segmentgate.counting.histogram.edges import Floats, ranges
from segmentgate.counting.scores import EXACT_SCORES, pooled
from segmentgate.plan.columns import BUCKETS, MODEL_OF, SUM_TYPES, SUMS, key, keys
from segmentgate.plan.spec import CountSpec, ScoreNeeds
from segmentgate.rows.bins import bin_numbers
from segmentgate.rows.class_scores.ranking import ARRAY, PLACE
from segmentgate.rows.preparing import OUTCOME, RowExpressions, batch_rows
from segmentgate.rows.sinks import PreparedChunk
from segmentgate.rows.tags import by_element, list_keys
from segmentgate.rows.values import positions

Array = NDArray[Any]
# Valid rows in roles, and how to write their values.
Batch = tuple[pl.DataFrame, RowExpressions]
LISTS = "lists"
# Until the counting is done, this packs segment, bucket, column (or bin) and side into one number.
_CODE = key("code")
_SIDES = _NEGATIVE, _POSITIVE, _UNLABELED = range(3)
_UNWANTED, _IF_FEW, _NEEDED = range(3)
_BATCH_ROWS, _WAITING_ROWS = 1_000_000, 3_000_000
# Most segments show their many scores in the first rows, and need no more.
_FIRST_GLANCE = 30_000
_DENSE_CELLS = 8_000_000


def lists_of(spec: CountSpec) -> pl.DataFrame:
    """A row for each column of the matrix."""
    if not spec.class_scores:
        return pl.Series("model", [MODEL_OF[role] for role in spec.score_roles], pl.Int32).to_frame()
    pairs = [(name, MODEL_OF[role]) for role, scores in spec.class_scores.items() for name in scores.classes]
    return pl.DataFrame(pairs, {"class": pl.String, "model": pl.Int32}, orient="row")


@dataclass(frozen=True)
class Scope:
    """Which scores to count, and how finely. By default each is counted by itself."""

    segmentations: tuple[Segmentation, ...]
    # Each column's edges. Bins are numbered through all the columns.
    edges: list[Floats] | None = None
    # For a sample: every so-manyth of each column's positives, and of the rows for the negatives, or with 0 none.
    strides: tuple[Array, int] | None = None
    # By segmentation, the lists to count score by score. One that is not `needed` is given up if it has many scores.
    # A long one is pooled by rank, but never across an edge, so a threshold on an edge still gives exact counts.
    only: Tables | None = None
    by_bucket: bool = False

    @property
    def binned(self) -> bool:
        return self.edges is not None and self.only is None

    def with_ranges(self, tables: Tables, lists: pl.DataFrame) -> Tables:
        """Each bin's number becomes its list and its range of scores."""
        if self.edges and self.binned:
            owners = lists[np.arange(lists.height).repeat([len(own) + 1 for own in self.edges])]
            bins = pl.concat(map(ranges, self.edges), rechunk=True).hstack(owners)
            tables = {columns: table.hstack(bins[table["bin"]]) for columns, table in tables.items()}
        order = *["bucket"] * self.by_bucket, *lists.columns, "positive", "score", "lowest", "highest", *SUMS
        return {columns: table.select(*keys(columns), *order) for columns, table in tables.items()}


class _Table:
    """One segmentation's counts so far."""

    def __init__(self, columns: Segmentation, scope: Scope, lists: pl.DataFrame) -> None:
        self.names, self.scope, self.lists = keys(columns), scope, lists
        self.width = sum(len(own) + 1 for own in scope.edges or ()) if scope.binned else lists.height
        self.segments = pl.DataFrame(schema=dict.fromkeys(self.names, pl.String))
        self.waiting: list[pl.DataFrame] = []
        self.total: pl.DataFrame | None = None
        # By segment and column. The last row is for all other segments.
        self.wanted: Array | None = None
        if scope.only:
            only = scope.only[columns]
            self.segments = only.select(self.names).unique() if columns else self.segments
            numbers = positions(only.select(self.names), self.segments).to_numpy() if columns else 0
            self.wanted = np.zeros((max(self.segments.height, 1) + 1, self.width), np.int8)
            own = positions(only.select(lists.columns), lists).to_numpy()
            self.wanted[numbers, own] = np.where(only["needed"], _NEEDED, _IF_FEW)
            # By code, no fewer than the distinct scores so far.
            self.most = np.zeros((*self.wanted.shape, len(_SIDES)), np.int64)

    @property
    def done(self) -> bool:
        return self.wanted is not None and not self.wanted.any()

    def numbers(self, rows: pl.DataFrame, expressions: RowExpressions) -> Array:
        """Each row's segment, as its position in `segments`. That learns new ones, unless only some are wanted."""
        if not self.names:
            return np.zeros(rows.height, np.int64)
        values = rows.select(self.names).unique()
        texts = expressions.formatted(values)
        if self.wanted is None:
            self.segments = pl.concat([self.segments, texts]).unique(maintain_order=True)
        numbers = positions(texts, self.segments).cast(pl.Int64).fill_null(self.segments.height).to_numpy()
        return numbers.take(positions(rows.select(self.names), values).to_numpy())

    def add(self, frame: pl.DataFrame, labelled: bool) -> None:
        self.waiting.append(frame)
        if self.wanted is not None and (self.wanted == _IF_FEW).any():
            self._give_up(self.wanted, labelled)
        if sum(map(len, self.waiting)) > max(_WAITING_ROWS, 0 if self.total is None else self.total.height):
            self._add_up()

    def _give_up(self, wanted: Array, labelled: bool) -> None:
        """The lists that have many scores in a true class, or in all where there are no labels."""
        most = self.most.reshape(-1)
        most += np.bincount(self.waiting[-1][_CODE].to_numpy(), minlength=len(most))
        suspect = (self.most > EXACT_SCORES) & (wanted == _IF_FEW)[:, :, None]
        suspect[:, :, _UNLABELED] &= not labelled
        if suspect.any():
            frames = [*self.waiting, *([] if self.total is None else [self.total])]
            own = (each.select(_CODE, "score").filter(suspect.take(each[_CODE].to_numpy())) for each in frames)
            codes, distinct = pl.concat(own).group_by(_CODE).n_unique()
            most[codes.to_numpy()] = distinct.to_numpy()
            wanted[(suspect & (self.most > EXACT_SCORES)).any(2)] = _UNWANTED

    def _add_up(self) -> pl.DataFrame:
        if self.waiting:
            rows = self._still_wanted(pl.concat(self.waiting))
            if len(self.waiting) > 1 or not self.scope.binned:
                size = [] if "rows" in rows else [pl.len().alias("rows")]
                rows = rows.group_by(pl.exclude(SUMS)).agg(*(pl.sum(name) for name in SUMS if name in rows), *size)
            rows = rows.with_columns(
                pl.col(name if name in rows else "rows").cast(dtype).alias(name) for name, dtype in SUM_TYPES.items()
            )
            if not self.scope.binned:
                own = self.lists["model"].gather(rows[_CODE] // len(_SIDES) % self.width)
                rows = rows.with_columns(own, lowest="score", highest="score")
            earlier = None if self.total is None else self._still_wanted(self.total).select(rows.columns)
            self.total = pooled(rows) if earlier is None else summed(pl.concat([earlier, rows]), ("code",))
            self.waiting = []
        assert self.total is not None
        return self.total

    def _still_wanted(self, frame: pl.DataFrame) -> pl.DataFrame:
        if self.wanted is None:
            return frame
        return frame.filter((self.wanted > _UNWANTED).take(frame[_CODE].to_numpy() // len(_SIDES)))

    def finished(self) -> pl.DataFrame:
        if self.total is None and not self.waiting:
            own: dict[str, Any] = {} if self.scope.binned else {"score": pl.Float64}
            own |= {"bin": pl.Int32} if self.scope.edges and self.scope.only else {}
            self.waiting = [pl.DataFrame(schema={_CODE: pl.Int64, **own, "rows": pl.Int64})]
        total = self._add_up()
        side, rest = total[_CODE] % len(_SIDES), total[_CODE] // len(_SIDES)
        place, number = rest % self.width, rest // self.width
        unpacked = [(side == _POSITIVE).set(side == _UNLABELED, None).alias("positive")]
        unpacked += [place.cast(pl.Int32).alias("bin")] if self.scope.binned else self.lists[place].get_columns()
        if self.scope.by_bucket:
            unpacked.append((number % BUCKETS).cast(pl.UInt8).alias("bucket"))
            number //= BUCKETS
        values = self.segments[number].get_columns() if self.names else []
        return total.drop(_CODE).with_columns(*values, *unpacked)


class ListCounter:
    def __init__(self, spec: CountSpec, scope: Scope, kept: list[Batch] | None = None) -> None:
        """The batches are added to `kept`, so that the next counter need not read them again."""
        self.spec, self.scope, self.kept = replace(spec, needs=ScoreNeeds()), scope, kept
        self.roles, lists = list(spec.class_scores or spec.score_roles), lists_of(spec)
        self.tables = {columns: _Table(columns, scope, lists) for columns in scope.segmentations}
        self.seen = 0

    @property
    def done(self) -> bool:
        return all(table.done for table in self.tables.values())

    def add(self, prepared: PreparedChunk) -> None:
        expressions, columns = prepared.expressions, dict(prepared.columns)
        if self.spec.class_scores:
            columns |= {role: pl.col(ARRAY.format(role)) for role in self.roles}
            columns |= {PLACE.format(role): pl.col(PLACE.format(role)) for role in self.roles}
        names = [*OUTCOME, "weight", "count", "bucket", *self.roles, *map(PLACE.format, self.roles)]
        names += keys(self.spec.segment_columns) if self.kept is not None else []
        for part in expressions.slices(batch_rows(self.spec) or _BATCH_ROWS):
            in_use = [name for table in self.tables.values() if not table.done for name in table.names]
            needed = {name: columns[name] for name in names + in_use if name in columns}
            rows = expressions.staged(part).select(**needed)
            # Codes join several times as quickly as text.
            batch = self._valid(rows.cast({pl.String: pl.Categorical(pl.Categories.random())}).collect(), expressions)
            if self.kept is not None and batch.height:
                self.kept.append((batch, expressions))
            while batch.height and not self.done:
                size = max(_FIRST_GLANCE, 2 * self.seen) if self.scope.only else batch.height
                self.add_batch(batch.head(size), expressions)
                self.seen, batch = self.seen + min(size, batch.height), batch.slice(size)
            if self.done:
                break

    def _valid(self, rows: pl.DataFrame, expressions: RowExpressions) -> pl.DataFrame:
        """With a score for each class, the labelled ones. In a binary task each has its `side`."""
        label, is_valid = pl.col("label"), pl.col("fault").is_null()
        if self.spec.class_scores:
            is_valid &= label.is_not_null()
        side = pl.when(label.is_null()).then(_UNLABELED).otherwise(self.spec.positive.matches(label).cast(pl.Int8))
        sides = expressions.per_row(rows, pl.when(is_valid).then(side).cast(pl.Int8))
        return rows.with_columns(side=sides).drop_nulls("side")

    def _matrices(self, rows: pl.DataFrame) -> tuple[Array, Array]:
        """By row and column: the score, and the side that it is on."""
        scores = [rows[role].to_numpy().reshape(rows.height, -1) for role in self.roles]
        sides = [
            (rows[PLACE.format(role)].to_numpy()[:, None] == np.arange(own.shape[1], dtype=np.int16)).view(np.int8)
            if self.spec.class_scores
            else rows["side"].to_numpy()[:, None]
            for role, own in zip(self.roles, scores, strict=True)
        ]
        return (np.hstack(scores), np.hstack(sides)) if len(scores) > 1 else (scores[0], sides[0])

    def add_batch(self, rows: pl.DataFrame, expressions: RowExpressions) -> None:
        by_lists: dict[tuple[str, ...], list[_Table]] = {}
        for table in (table for table in self.tables.values() if not table.done):
            by_lists.setdefault(list_keys(rows.schema, table.names), []).append(table)
        for names, tables in by_lists.items():
            self._add_to(tables, by_element(rows.lazy(), names).collect() if names else rows, expressions)

    def _add_to(self, tables: list[_Table], rows: pl.DataFrame, expressions: RowExpressions) -> None:
        (scores, sides), sums, edges = self._matrices(rows), _sums(rows), self.scope.edges
        cells = _cells(scores, sides, edges) if edges and self.scope.binned else None
        for table in tables:
            owners = table.numbers(rows, expressions)
            if self.scope.by_bucket:
                owners = owners * BUCKETS + rows["bucket"].to_numpy()
            if cells is not None:
                frame = _binned(cells, owners, 2 * table.width, sums)
            else:
                row, own = np.nonzero(self._chosen(sides) if table.wanted is None else table.wanted.take(owners, 0))
                frame = {_CODE: (owners[row] * table.width + own) * len(_SIDES) + sides[row, own]}
                frame["score"] = scores[row, own].astype(float) + 0.0
                frame |= {name: each[row] for name, each in sums.items()}
                if edges:
                    frame["bin"] = np.empty(len(row), np.int32)
                    for number, each in enumerate(edges):
                        frame["bin"][own == number] = bin_numbers(frame["score"][own == number], each)
            table.add(pl.DataFrame(frame), "label" in self.spec.roles)

    def _chosen(self, sides: Array) -> Array:
        """By row and column, whether that score is in the sample."""
        if not self.scope.strides:
            return np.ones(sides.shape, bool)
        of_positives, of_negatives = self.scope.strides
        chosen, (row, own) = np.zeros(sides.shape, bool), np.nonzero(sides.view(bool))
        if of_negatives:
            chosen[::of_negatives] = True
        # By chance, since labels may take turns.
        chosen[row, own] = np.random.default_rng(0).random(len(sides))[row] * of_positives[own] < 1
        return chosen

    def result(self) -> Counts:
        return Counts({LISTS: {columns: table.finished() for columns, table in self.tables.items()}})


def _cells(scores: Array, sides: Array, edges: list[Floats]) -> Array:
    """By column and row: twice the number of the score's bin, plus 1 for a positive."""
    cells, first = np.empty(scores.shape[::-1], np.int32), 0
    for number, own in enumerate(edges):
        cells[number] = bin_numbers(scores[:, number].astype(float), own)
        cells[number] += first
        first += len(own) + 1
    cells *= 2
    cells[np.nonzero(sides.view(bool))[::-1]] += 1
    return cells


def _binned(cells: Array, owners: Array, width: int, sums: dict[str, Array]) -> dict[str, Array]:
    codes, filled = (cells + owners * width).ravel(), None
    if (owners.max() + 1) * width > max(_DENSE_CELLS, 2 * len(codes)):
        filled, codes = np.unique(codes, return_inverse=True)
    totals = {"rows": np.bincount(codes)}
    present = np.flatnonzero(totals["rows"])
    totals |= {name: np.bincount(codes, np.tile(each, len(cells))) for name, each in sums.items()}
    place, side = np.divmod(present if filled is None else filled, 2)
    return {_CODE: place * len(_SIDES) + side} | {name: total[present] for name, total in totals.items()}


def _sums(rows: pl.DataFrame) -> dict[str, Array]:
    """What each row adds, where that is not 1."""
    sums = {"rows": rows["count"].to_numpy()} if "count" in rows else {}
    if "weight" in rows:
        weight, times = rows["weight"].to_numpy(), sums.get("rows", 1.0)
        with np.errstate(over="ignore"):
            sums |= {"support": (weight > 0) * times, "weight": weight * times, "squared": weight**2 * times}
    return sums
