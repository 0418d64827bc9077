"""With `sampled_by`, the confusion is counted by the strata's columns too, in the same group-by."""

from dataclasses import replace

import polars as pl

from segmentgate.config.fields import Segmentation
from segmentgate.counting.counts import Counts
from segmentgate.plan.columns import CONFUSION, LISTED, STRATA, key, keys
from segmentgate.plan.spec import CountSpec


def _crossed(columns: Segmentation, spec: CountSpec) -> Segmentation:
    return tuple(dict.fromkeys((*columns, *spec.stratum_columns, *spec.listing)))


def with_crossings(spec: CountSpec) -> tuple[Segmentation, ...]:
    """The spec's segmentations, and each crossed with the strata."""
    return tuple(dict.fromkeys((*spec.segmentations, *(_crossed(columns, spec) for columns in spec.segmentations))))


def with_strata(counts: Counts, spec: CountSpec) -> Counts:
    """The crossings become the statistic `STRATA` of the spec's own segmentations."""
    if spec.sampled_by is None:
        return counts
    names = spec.stratum_columns
    stratum = pl.struct(keys(names)).struct.rename_fields(names).struct.json_encode() if names else pl.lit("{}")
    own_keys = {
        "stratum": stratum,
        "by_prediction": pl.lit(len(names) < len(spec.sampled_by)),
        "draw": pl.lit(None, pl.String),
        "blank": _left_blank(counts.cells[_crossed((), spec)], spec) if spec.listing else pl.lit(False),
    }
    cells = {columns: counts.cells[columns] for columns in spec.segmentations}
    strata = {
        columns: counts.cells[_crossed(columns, spec)].select(*own.columns, **own_keys)
        for columns, own in cells.items()
    }
    return replace(counts, tables={**counts.tables, CONFUSION: cells, STRATA: strata})


def _left_blank(whole: pl.DataFrame, spec: CountSpec) -> pl.Expr:
    """Chosen and not labelled. A table that lists every row, most with no label, does not say which were chosen."""
    is_listed, rows = pl.col(key(LISTED)) == "true", pl.col("rows")
    blank = is_listed & pl.col("label").is_null()
    if spec.lists_only_chosen:
        return blank
    is_an_export = is_listed.all() & (2 * rows.filter(blank).sum() > rows.sum())
    return blank & (not whole.select(is_an_export).item())
