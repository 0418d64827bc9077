"""The kernel for a score for each class. The other statistics are counted first, and tell how to sample."""

from dataclasses import replace
from functools import partial

import numpy as np
import polars as pl

from segmentgate.config.fields import Segmentation
from segmentgate.counting.choice import statistics_of
from segmentgate.counting.counter import MAX_UNASKED_SEGMENTS, RowCounter
from segmentgate.counting.counts import MAX_CELLS, Counts, Tables
from segmentgate.counting.histogram.edges import CLASS_BINS, Floats, class_edges
from segmentgate.counting.histogram.lists import LISTS, Batch, ListCounter, Scope, lists_of
from segmentgate.counting.passes import Pass
from segmentgate.counting.scores import EXACT_PAIRS, POOLABLE_CLASSES
from segmentgate.errors import InputError
from segmentgate.phrases import quoted, segmentation_name
from segmentgate.plan.columns import BUCKETS, BY_BUCKET, CLASS_SCORES, keys
from segmentgate.plan.spec import CountSpec
from segmentgate.rows.class_scores.ranking import BATCH_SCORES, places
from segmentgate.rows.passes import changed_between_passes

_COARSE_BINS = 24
_SAMPLE = 20_000
_UNASKED_CELLS = 2_500_000


class ClassKernel:
    statistic = CLASS_SCORES

    def __init__(self, spec: CountSpec, one_pass: Pass) -> None:
        self.spec, self.one_pass, self.lists = spec, one_pass, lists_of(spec)
        self.counts = one_pass(partial(RowCounter, spec, statistics_of(spec)))
        cells = self.counts.cells[()].filter(pl.col("fault").is_null()).drop_nulls("label")
        self.by_label = cells.group_by("label").agg(pl.sum("rows"))
        self.expanded_rows, read = int(cells["rows"].sum()), sum(self.counts.rows_by_file.values())
        self.rows = min(self.expanded_rows, read)
        self.classes = max(len(each.classes) for each in spec.class_scores.values())
        # A table of one batch is read once. On Spark it is the executors' copies of this list that fill.
        self.kept: list[Batch] | None = [] if read * self.lists.height <= BATCH_SCORES else None

    def sample(self) -> pl.DataFrame | None:
        """Of the whole table, so that a class with few positives shows them all."""
        if self.rows * self.classes <= EXACT_PAIRS:
            return None
        of_label, positives = self.by_label["rows"].to_numpy() * (self.rows / self.expanded_rows), []
        for scores in self.spec.class_scores.values():
            own = places(self.by_label["label"], scores, self.spec.positive.case_sensitive).to_numpy()
            positives += np.bincount(own, of_label, len(scores.classes)).tolist()
        needs_negatives = self.classes <= POOLABLE_CLASSES and min(positives) <= CLASS_BINS
        strides = np.array(positives) / _SAMPLE, self.rows // _SAMPLE + 1 if needs_negatives else 0
        return self._counted(Scope(((),), strides=strides))[()]

    def exactly(self) -> Counts:
        return self._with_lists(None, None)

    def in_bins(self, sample: pl.DataFrame) -> Counts:
        parts = sample.partition_by(self.lists.columns, as_dict=True)
        edges = [class_edges(parts.get(owner, sample.clear())) for owner in self.lists.rows()]
        return self._with_lists(edges, [each[:: max(len(each) // _COARSE_BINS, 1)] for each in edges])

    def to_recount(self, lists: pl.DataFrame, counts: Counts) -> pl.DataFrame:
        return lists.filter("needed")

    def recount(self, wanted: Tables) -> Tables:
        return self._counted(Scope(tuple(wanted), only=wanted))

    def _with_lists(self, edges: list[Floats] | None, coarse: list[Floats] | None) -> Counts:
        tables = {CLASS_SCORES: self._counted(Scope(self._affordable(edges, 1), edges))}
        once_each = (table for columns, table in tables[CLASS_SCORES].items() if self.counts.partitions(columns))
        if any(table["rows"].sum() != self.expanded_rows * self.lists.height for table in once_each):
            raise changed_between_passes()
        if "cluster" in self.spec.roles:
            by_bucket = Scope(self._affordable(coarse, BUCKETS), coarse, by_bucket=True)
            tables[BY_BUCKET[CLASS_SCORES]] = self._counted(by_bucket)
        return replace(self.counts, tables={**self.counts.tables, **tables})

    def _counted(self, scope: Scope) -> Tables:
        counter = ListCounter(self.spec, scope)
        for batch in self.kept or ():
            counter.add_batch(*batch)
        found = counter.result() if self.kept else self.one_pass(partial(ListCounter, self.spec, scope, self.kept))
        return scope.with_ranges(found.tables[LISTS], self.lists)

    def _affordable(self, edges: list[Floats] | None, buckets: int) -> tuple[Segmentation, ...]:
        """The segmentations that a check asks for, and the smallest of the others. The limits are for each model."""
        asked, scores = self.spec.needs.asked[CLASS_SCORES], self.rows * self.classes
        segments = {own: cells.n_unique(keys(own)) if own else 1 for own, cells in self.counts.cells.items()}
        bins = 2 * sum(map(len, edges)) * buckets // len(self.spec.class_scores) if edges else scores
        # Where each positive has a bin of its own, a segment's negatives fill only those between them.
        sparseness = 4 if edges and self.classes > POOLABLE_CLASSES else 1
        chosen, cells = [], 0
        for columns in sorted(segments, key=lambda columns: (columns not in asked, segments[columns])):
            cells += min(scores, segments[columns] * bins // sparseness)
            if columns and columns in asked and cells > MAX_CELLS:
                raise InputError(
                    f"the areas of each class by {quoted([segmentation_name(columns)])} would take more than "
                    f"{MAX_CELLS:,} cells, the limit. Give the checks on areas fewer or coarser `segments`."
                )
            is_cheap = cells <= _UNASKED_CELLS and segments[columns] <= MAX_UNASKED_SEGMENTS
            if not columns or columns in asked or is_cheap:
                chosen.append(columns)
        return tuple(columns for columns in segments if columns in chosen)
