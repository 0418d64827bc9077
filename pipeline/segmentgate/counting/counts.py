"""Additive statistics: all that the rest of segmentgate knows of the rows."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import polars as pl

from segmentgate.config.fields import Segmentation
from segmentgate.counting.scores import pooled
from segmentgate.errors import InputError
from segmentgate.phrases import quoted, segmentation_name
from segmentgate.plan.columns import BY_BUCKET, CONFUSION, MEMBERS, SCORES, is_sum, key, keys, weighing_one
from segmentgate.plan.seen import Seen

MAX_SEGMENTS = 1_000_000
MAX_CELLS = 20_000_000
MAX_BUCKET_CELLS = 10_000_000
# Of a segment and a class.
MAX_PAIRS = 3_000_000

Tables = Mapping[Segmentation, pl.DataFrame]


@dataclass(frozen=True)
class Counts:
    """Each statistic's table, by its name and segmentation. `columns.py` declares what they hold."""

    tables: Mapping[str, Tables]
    filtered: int = 0
    rows_by_file: Mapping[str | None, int] = field(default_factory=dict)
    # Segment columns that hold numbers or Booleans, and the values seen in the filter's and the window's columns.
    typed_columns: frozenset[str] = frozenset()
    kept_values: frozenset[Seen] = frozenset()
    # Segment columns that hold lists. Their segments share rows, so no table is ever summed over one of these.
    list_columns: frozenset[str] = frozenset()
    # Each score's role with the float types that held it. The type is blank where an earlier release did not say.
    score_types: frozenset[tuple[str, str]] = frozenset()
    # Whether stored scores are those of the negative class, with their sign turned.
    negated: bool = False
    # Where rows have ids: how many were `repeated`, and the `unmatched_labels` and `unmatched_baseline`.
    of_ids: Mapping[str, int] = field(default_factory=dict)
    # With `columns.count`: how many rows each file's stand for.
    expanded_rows: Mapping[str | None, int] = field(default_factory=dict)

    @property
    def cells(self) -> Tables:
        return self.tables[CONFUSION]

    @property
    def class_cells(self) -> pl.DataFrame:
        """The whole table's cells that name classes, which in a multilabel task the confusion's do not."""
        return self.tables[MEMBERS][()].filter("weighted") if MEMBERS in self.tables else self.cells[()]

    @property
    def scores(self) -> Tables:
        return self.tables.get(SCORES, {})

    @property
    def rows(self) -> int:
        return self.filtered + int(self.cells[()]["rows"].sum())

    def partitions(self, columns: Segmentation) -> bool:
        """Whether each row is in just one segment of this segmentation."""
        return self.list_columns.isdisjoint(columns)

    def by_rows(self) -> "Counts":
        """The counts of the same rows without their weights."""
        tables = {
            name: {columns: unweighted(table) for columns, table in each.items()} for name, each in self.tables.items()
        }
        return replace(self, tables=tables)


def unweighted(table: pl.DataFrame) -> pl.DataFrame:
    """As if each row weighed 1. A statistic with sums of its own is counted both ways."""
    if "weighted" in table:
        return table.filter(weighted=False).with_columns(weighted=True)
    return weighing_one(table)


def summed(table: pl.DataFrame, segmentation: Segmentation) -> pl.DataFrame:
    """Add up the rows of any statistic that differ only in columns outside the segmentation."""
    sums = [name for name in table.columns if is_sum(name)]
    own_keys = [name for name in table.columns if not (is_sum(name) or name.startswith(key("")))]
    return pooled(table.group_by(*keys(segmentation), *own_keys).agg(pl.col(sums).sum()))


def merged(parts: Sequence[Counts]) -> Counts:
    """The counts of all the parts' rows together. A table that one part lacks would not be whole, and is left out."""
    tables = {
        name: {
            columns: summed(pl.concat((part.tables[name][columns] for part in parts), how="diagonal"), columns)
            for columns in segmentations
            if all(columns in part.tables.get(name, {}) for part in parts)
        }
        for name, segmentations in parts[0].tables.items()
    }
    refuse_past_limits(tables.get(CONFUSION, {}))
    refuse_many_buckets(sum(table.height for name in BY_BUCKET.values() for table in tables.get(name, {}).values()))
    kinds = dict.fromkeys(kind for part in parts for kind in part.of_ids)
    return Counts(
        tables,
        filtered=sum(part.filtered for part in parts),
        rows_by_file=sum((Counter(part.rows_by_file) for part in parts), Counter()),
        typed_columns=frozenset().union(*(part.typed_columns for part in parts)),
        list_columns=frozenset().union(*(part.list_columns for part in parts)),
        kept_values=frozenset().union(*(part.kept_values for part in parts)),
        score_types=frozenset().union(*(part.score_types for part in parts)),
        negated=any(part.negated for part in parts),
        of_ids={kind: sum(part.of_ids.get(kind, 0) for part in parts) for kind in kinds},
        expanded_rows=sum((Counter(part.expanded_rows) for part in parts), Counter()),
    )


def refuse_past_limits(cells: Tables) -> None:
    total = sum(frame.height for frame in cells.values())
    if total > MAX_SEGMENTS:
        refuse_many_cells(
            {columns: frame.n_unique(keys(columns)) for columns, frame in cells.items() if columns}, total
        )


def refuse_many_cells(sizes: Mapping[Segmentation, float], total: float) -> None:
    """`sizes` has each segmentation's number of segments."""
    if sum(sizes.values()) > MAX_SEGMENTS:
        raise too_many_segments(max(sizes, key=sizes.__getitem__))
    if total > MAX_CELLS:
        raise InputError(
            f"the segments' confusion matrices have more than {MAX_CELLS:,} cells together, the limit. "
            "Use fewer or coarser segmentations."
        )


def refuse_many_pairs(pairs: float, most: int = MAX_PAIRS) -> None:
    if pairs > most:
        raise InputError(
            f"the segments and their classes make at least {pairs:,.0f} pairs, past the limit of {most:,}. "
            "Use fewer or coarser segmentations."
        )


def refuse_many_buckets(cells: float) -> None:
    if cells > MAX_BUCKET_CELLS:
        raise InputError(
            f"with `columns.cluster`, the segments' counts by cluster have more than {MAX_BUCKET_CELLS:,} cells, the "
            "limit. Use fewer or coarser segmentations."
        )


def too_many_segments(segmentation: Segmentation) -> InputError:
    return InputError(
        f"segmenting by {quoted([segmentation_name(segmentation)])} takes the run past {MAX_SEGMENTS:,} segments, "
        "the limit. If it is an id or a measurement, remove it from `segments`, or bin it with `derive`."
    )
