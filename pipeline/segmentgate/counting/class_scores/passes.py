"""The passes over a table that has a score for each class: each score by itself, or in bins where they are many."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial

import numpy as np
import polars as pl

from segmentgate.config.fields import Segmentation
from segmentgate.counting.binning.edges import error_bounds, ranges
from segmentgate.counting.choice import statistics_of
from segmentgate.counting.class_scores.counter import Array, Batch, ListCounter, Scope
from segmentgate.counting.counter import MAX_UNASKED_SEGMENTS, RowCounter
from segmentgate.counting.counts import MAX_CELLS, Counts, Tables
from segmentgate.counting.scores import EXACT_ROWS, POOLABLE_CLASSES, TOLERANCE
from segmentgate.errors import InputError
from segmentgate.phrases import quoted, segmentation_name
from segmentgate.plan.columns import BUCKETS, BY_BUCKET, CLASS_SCORES, MODEL_OF, SUMS, keys
from segmentgate.plan.spec import CountSpec
from segmentgate.rows.class_scores.ranking import BATCH_SCORES, places
from segmentgate.rows.passes import Pass, changed_between_passes

EXACT_PAIRS = 2 * EXACT_ROWS
# Bins for each class. Precision changes fastest among the top scores, so the first k hold (k / _BINS) ** _NARROWING.
_BINS, _NARROWING = 1_280, 1.7
_COARSE_BINS = 24
_SAMPLE = 20_000
_UNASKED_CELLS = 2_500_000
_ORDER = ("class", "model", "positive", "score", "lowest", "highest", *SUMS)


def count_with_class_scores(spec: CountSpec, one_pass: Pass) -> Counts:
    counts = one_pass(partial(RowCounter, spec, statistics_of(spec)))
    if not spec.counts_ranks:
        return counts
    models = [_of_model(spec, role, counts, one_pass) for role in spec.class_scores]
    tables = {
        name: {
            columns: pl.concat(model[name][columns] for model in models)
            for columns in first
            if all(columns in model[name] for model in models)
        }
        for name, first in models[0].items()
    }
    return replace(counts, tables={**counts.tables, **tables})


def _of_model(spec: CountSpec, role: str, counts: Counts, one_pass: Pass) -> dict[str, Tables]:
    classes = spec.class_scores[role].classes

    # A table of one batch is read once. On Spark it is the executors' copies of this list that fill.
    kept: list[Batch] = []
    fits = sum(counts.rows_by_file.values()) * len(classes) <= BATCH_SCORES

    def counted(scope: Scope) -> Tables:
        counter = ListCounter(spec, scope)
        for batch in kept:
            counter.add_batch(*batch)
        found = counter.counts() if kept else one_pass(partial(ListCounter, spec, scope, kept if fits else None))
        tables = found.tables[CLASS_SCORES]
        if scope.edges is not None:
            bins = _bins(scope.edges, classes)
            tables = {columns: table.hstack(bins[table["bin"]]) for columns, table in tables.items()}
        further = ["bucket"] * scope.by_bucket
        return {
            columns: table.with_columns(model=MODEL_OF[role]).select(*keys(columns), *further, *_ORDER)
            for columns, table in tables.items()
        }

    labelled = counts.cells[()].filter(pl.col("fault").is_null()).drop_nulls("label")
    expanded_rows = int(labelled["rows"].sum())
    rows = min(expanded_rows, sum(counts.rows_by_file.values()))
    edges = coarse = None
    if rows * len(classes) > EXACT_PAIRS:
        strides = _strides(spec, role, labelled, rows)
        edges = _edges(counted(Scope(role, ((),), strides=strides))[()], classes)
        coarse = [each[:: max(len(each) // _COARSE_BINS, 1)] for each in edges]
    tables = counted(Scope(role, _affordable(spec, counts, rows * len(classes), edges, 1), edges))
    if edges and (unsettled := _unsettled(tables, spec.needs.areas_by_rows)):
        closer = counted(Scope(role, tuple(unsettled), only=unsettled))
        for columns, lists in unsettled.items():
            others = tables[columns].join(lists, lists.columns, "anti", nulls_equal=True)
            tables = {**tables, columns: pl.concat([others, closer[columns]])}
    if any(table["rows"].sum() != expanded_rows * len(classes) for table in tables.values()):
        raise changed_between_passes()
    if "cluster" not in spec.roles:
        return {CLASS_SCORES: tables}
    segmentations = _affordable(spec, counts, rows * len(classes), coarse, BUCKETS)
    by_bucket = counted(Scope(role, segmentations, coarse, by_bucket=True))
    return {CLASS_SCORES: tables, BY_BUCKET[CLASS_SCORES]: by_bucket}


def _strides(spec: CountSpec, role: str, labelled: pl.DataFrame, rows: int) -> tuple[Array, int]:
    """Those of the sample from which the edges are chosen. `labelled` holds the confusion cells of so many rows."""
    scores, by_label = spec.class_scores[role], labelled.group_by("label").agg(pl.sum("rows"))
    own = places(by_label["label"], scores, spec.positive.case_sensitive).to_numpy()
    scale = rows / int(by_label["rows"].sum())
    positives = np.bincount(own, by_label["rows"].to_numpy() * scale, len(scores.classes))
    needs_negatives = len(scores.classes) <= POOLABLE_CLASSES and positives.min() <= _BINS
    return positives / _SAMPLE, rows // _SAMPLE + 1 if needs_negatives else 0


def _affordable(
    spec: CountSpec, counts: Counts, scores: int, edges: list[Array] | None, buckets: int
) -> tuple[Segmentation, ...]:
    """The segmentations that a check asks for, and the smallest of the others."""
    asked = spec.needs.asked[CLASS_SCORES]
    segments = {columns: cells.n_unique(keys(columns)) if columns else 1 for columns, cells in counts.cells.items()}
    bins = 2 * sum(map(len, edges)) * buckets if edges else scores
    # Where each positive has a bin of its own, a segment's negatives fill only those between them.
    sparseness = 4 if edges and len(edges) > POOLABLE_CLASSES else 1
    chosen, cells = [], 0
    for columns in sorted(segments, key=lambda columns: (columns not in asked, segments[columns])):
        cells += min(scores, segments[columns] * bins // sparseness)
        if columns and columns in asked and cells > MAX_CELLS:
            raise InputError(
                f"the areas of each class by {quoted([segmentation_name(columns)])} would take more than "
                f"{MAX_CELLS:,} cells, the limit. Give the checks on areas fewer or coarser `segments`."
            )
        if not columns or columns in asked or (cells <= _UNASKED_CELLS and segments[columns] <= MAX_UNASKED_SEGMENTS):
            chosen.append(columns)
    return tuple(columns for columns in segments if columns in chosen)


def _edges(sample: pl.DataFrame, classes: tuple[str, ...]) -> list[Array]:
    """The order of two negatives changes no area, so the edges follow the positives.

    Where those are few, each has a bin to itself and the areas are exact. The negatives' quantiles then serve to place
    the positives of another run.
    """
    lists = sample.sort("score", descending=True).partition_by("class", "positive", as_dict=True)
    edges = []
    for name in classes:
        positives, negatives = (lists.get((name, side), sample.clear()) for side in (True, False))
        scores = positives["score"].to_numpy()
        if positives.height <= _BINS:
            parts = [scores, np.nextafter(scores, np.inf), *_quantiles(negatives)]
        else:
            parts = _quantiles(positives)
        edges.append(np.unique(np.concatenate(parts) + 0.0))
    return edges


def _quantiles(falling: pl.DataFrame) -> list[Array]:
    """By rows and by weight. A score that many rows share gets a bin of its own."""
    scores, parts = falling["score"].to_numpy(), []
    for mass in (falling["rows"].to_numpy(), falling["weight"].to_numpy()):
        if total := mass.sum():
            found = np.searchsorted(mass.cumsum() / total, np.linspace(0, 1, _BINS) ** _NARROWING)
            common = scores[mass > total / _BINS]
            parts += [scores[np.minimum(found, len(scores) - 1)], common, np.nextafter(common, np.inf)]
    return parts


def _bins(edges: list[Array], classes: tuple[str, ...]) -> pl.DataFrame:
    """By its number, each bin's class and range of scores."""
    names = pl.Series("class", classes)[np.arange(len(classes)).repeat([len(own) + 1 for own in edges])]
    return pl.concat(map(ranges, edges), rechunk=True).with_columns(names)


def _unsettled(tables: Tables, by_rows: bool) -> Mapping[Segmentation, pl.DataFrame]:
    """The lists whose bins could put an area off by more than the tolerance."""
    found = {}
    for columns, table in tables.items():
        owners = [*keys(columns), "class"]
        ranged = table.filter("positive", pl.col("lowest") < pl.col("highest"))
        lists = ranged.select(owners).unique().with_row_index("id")
        numbered = table.join(lists, owners, nulls_equal=True).drop(owners)
        bounds = error_bounds(numbered, by_rows)
        if (wide := lists.join(bounds.filter(pl.col("bound") > TOLERANCE), "id", "semi")).height:
            found[columns] = wide.drop("id")
    return found
