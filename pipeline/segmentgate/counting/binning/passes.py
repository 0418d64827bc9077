"""The passes over a table that has scores: a sample, the count in bins, and a recount where the bins are too wide."""

from dataclasses import replace
from functools import partial

import polars as pl

from segmentgate.config.fields import Segmentation
from segmentgate.counting import statistics
from segmentgate.counting.binning.edges import (
    FINE_QUANTILES,
    QUANTILES,
    Sampler,
    choose_edges,
    error_bounds,
    with_ranges,
)
from segmentgate.counting.binning.recount import Edges, Recount, Wanted
from segmentgate.counting.choice import statistics_of
from segmentgate.counting.clusters import coarse_edges, for_many_rows
from segmentgate.counting.counter import RowCounter
from segmentgate.counting.counts import Counts, Tables
from segmentgate.counting.scores import EXACT_ROWS, TOLERANCE
from segmentgate.plan.columns import MODEL_OF, SCORES, keys
from segmentgate.plan.spec import CountSpec
from segmentgate.rows.passes import Pass, changed_between_passes


def count_with_scores(spec: CountSpec, one_pass: Pass, rows: int | None) -> Counts:
    """A small table has each score counted by itself. `rows` is its size, where that is known."""
    sample = None if rows is not None and rows <= EXACT_ROWS else one_pass(partial(Sampler, spec))
    if sample is None or sum(sample.rows_by_file.values()) <= EXACT_ROWS:
        counts = one_pass(partial(RowCounter, spec, statistics_of(spec)))
        # Few rows that stand for very many get pooled. Only bins bound what that costs, and keep the cuts.
        if not any((table["lowest"] < table["highest"]).any() for table in counts.scores.values()):
            return counts
        sample = counts
    edges = _edges(sample.scores[()], spec)
    counts = _binned(spec, edges, one_pass)
    if _too_coarse(counts.scores[()], spec):  # The sample misled, as the head of a sorted file does.
        whole: Wanted = {(): counts.scores[()].select(pl.col("model").unique(), needed=True)}
        edges = _edges(one_pass(partial(Recount, spec, edges, whole)).scores[()].drop("bin"), spec)
        counts = _binned(spec, edges, one_pass)
    small = counts.cells[()]["rows"].sum() <= EXACT_ROWS
    unsettled = {
        columns: _unsettled(table, columns, small, spec.needs.areas_by_rows) for columns, table in counts.scores.items()
    }
    if not (wanted := {columns: segments for columns, segments in unsettled.items() if segments.height}):
        return counts
    recounted = one_pass(partial(Recount, spec, edges, wanted)).scores
    refined = {
        columns: _refined(counts.scores[columns], recounted[columns], wanted[columns], columns) for columns in wanted
    }
    return replace(counts, tables={**counts.tables, SCORES: {**counts.scores, **refined}})


def _edges(scores: pl.DataFrame, spec: CountSpec) -> Edges:
    quantiles = FINE_QUANTILES if spec.needs.places_thresholds else QUANTILES
    return {
        role: choose_edges(scores.filter(model=MODEL_OF[role]), quantiles, spec.needs.cuts) for role in spec.score_roles
    }


def _binned(spec: CountSpec, edges: Edges, one_pass: Pass) -> Counts:
    coarse = coarse_edges(edges, spec.needs.cuts)
    in_bins = tuple(statistics.in_bins(for_many_rows(statistic, coarse), edges) for statistic in statistics_of(spec))
    counts = one_pass(partial(RowCounter, spec, in_bins))
    tables: dict[str, Tables] = {
        name: {
            columns: with_ranges(table, coarse if "bucket" in table else edges) if "bin" in table else table
            for columns, table in each.items()
        }
        for name, each in counts.tables.items()
    }
    return replace(counts, tables=tables)


def _too_coarse(whole: pl.DataFrame, spec: CountSpec) -> bool:
    if (error_bounds(whole.with_columns(id="model"))["bound"] > TOLERANCE).any():
        return True
    share = (pl.col(name) / pl.col(name).sum().over("model", "positive") for name in ("rows", "weight"))
    # A bin that holds one row cannot be split.
    divisible = (pl.col("lowest") < pl.col("highest")) & (pl.col("rows") > 1)
    crowded = divisible & (pl.max_horizontal(share).fill_nan(0) > TOLERANCE)
    return spec.needs.places_thresholds and bool(whole.select(crowded.any()).item())


def _unsettled(scores: pl.DataFrame, columns: Segmentation, small: bool, by_rows: bool) -> pl.DataFrame:
    """The segments with a range of scores in some bin. It is too wide, or else their scores may be few."""
    owners = [*keys(columns), "model"]
    segments = scores.filter(pl.col("lowest") < pl.col("highest")).select(owners).unique().with_row_index("id")
    numbered = scores.join(segments, owners, nulls_equal=True)
    bounds = error_bounds(numbered, by_rows)
    needed = (pl.col("bound") > TOLERANCE).fill_null(False) | small
    return segments.join(bounds, "id", "left").select(*owners, needed=needed)


def _refined(binned: pl.DataFrame, recount: pl.DataFrame, wanted: pl.DataFrame, columns: Segmentation) -> pl.DataFrame:
    """The recount stands where it saw all of a segment's rows."""
    owners = [*keys(columns), "model"]
    before, after = (table.group_by(owners).agg(pl.sum("rows")) for table in (binned, recount))
    whole = after.join(before, [*owners, "rows"], "semi", nulls_equal=True)
    if wanted.filter("needed").join(whole, owners, "anti", nulls_equal=True).height:
        raise changed_between_passes()
    kept = binned.join(whole, owners, "anti", nulls_equal=True)
    return pl.concat([kept, recount.join(whole, owners, "semi", nulls_equal=True).select(binned.columns)])
