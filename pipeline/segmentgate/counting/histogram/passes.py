"""The passes over a table that has scores: a sample, the count in bins, and a recount where the bins are too wide."""

from dataclasses import replace

import polars as pl

from segmentgate.config.fields import Segmentation
from segmentgate.counting.counts import Counts
from segmentgate.counting.histogram.binary import BinaryKernel
from segmentgate.counting.histogram.bounds import error_bounds
from segmentgate.counting.histogram.by_class import ClassKernel
from segmentgate.counting.passes import Pass
from segmentgate.counting.scores import TOLERANCE
from segmentgate.plan.columns import keys
from segmentgate.plan.spec import CountSpec
from segmentgate.rows.passes import changed_between_passes
from segmentgate.rows.values import positions


def count_with_scores(spec: CountSpec, one_pass: Pass, rows: int | None) -> Counts:
    """`rows` is the table's size, where that is known."""
    kernel = ClassKernel(spec, one_pass) if spec.class_scores else BinaryKernel(spec, one_pass, rows)
    sample = kernel.sample()
    if sample is None:
        return kernel.exactly()
    counts = kernel.in_bins(sample)
    tables, unsettled = dict(counts.tables[kernel.statistic]), {}
    for columns, table in tables.items():
        lists = _with_ranges(table, columns, spec.needs.areas_by_rows)
        if (wanted := kernel.to_recount(lists, counts)).height:
            unsettled[columns] = wanted
    if unsettled:
        for columns, recount in kernel.recount(unsettled).items():
            tables[columns] = _refined(tables[columns], recount, unsettled[columns], columns)
    return replace(counts, tables={**counts.tables, kernel.statistic: tables})


def _owners(table: pl.DataFrame, columns: Segmentation) -> list[str]:
    return [*keys(columns), *(name for name in ("model", "class") if name in table)]


def _with_ranges(scores: pl.DataFrame, columns: Segmentation, by_rows: bool) -> pl.DataFrame:
    """The lists that have a range of scores in some bin. Where that is too wide, a recount is `needed`."""
    owners = _owners(scores, columns)
    lists = scores.group_by(owners).agg(pl.sum("rows"), ranged=(pl.col("lowest") < pl.col("highest")).any())
    bounds = error_bounds(scores.drop(owners).with_columns(id=positions(scores.select(owners), lists)), by_rows)
    ranged = lists.with_row_index("id").filter("ranged").join(bounds, "id", "left")
    return ranged.select(*owners, "rows", needed=(pl.col("bound") > TOLERANCE).fill_null(False))


def _refined(binned: pl.DataFrame, recount: pl.DataFrame, wanted: pl.DataFrame, columns: Segmentation) -> pl.DataFrame:
    """The recount stands where it saw all of a list's rows."""
    owners = _owners(binned, columns)
    seen = recount.group_by(owners).agg(pl.sum("rows"))
    whole = seen.join(wanted, [*owners, "rows"], "semi", nulls_equal=True)
    if wanted.filter("needed").join(whole, owners, "anti", nulls_equal=True).height:
        raise changed_between_passes()
    if whole.height < seen.height:
        recount = recount.join(whole, owners, "semi", nulls_equal=True)
    return pl.concat([binned.join(whole, owners, "anti", nulls_equal=True), recount.select(binned.columns)])
