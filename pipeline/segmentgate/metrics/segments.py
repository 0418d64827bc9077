"""Segments as numbered rows of one frame, and the counts tied to those numbers."""

from collections.abc import Mapping

import polars as pl

from segmentgate.config.fields import Segmentation
from segmentgate.counting.counts import Counts, Tables
from segmentgate.metrics.classes import NO_CLASS, Classes
from segmentgate.phrases import NULL_AS_TEXT, NULL_SEGMENT, WHOLE_TABLE, segmentation_name
from segmentgate.plan.classes import as_stored
from segmentgate.plan.columns import CLASS_COLUMNS, CONFUSION_KEYS, is_sum, key, keys
from segmentgate.plan.plan import Plan

Values = Mapping[str, str | None]


def stored(segment: Values, counts: Counts) -> dict[str, str | None]:
    return {column: as_stored(value, column not in counts.typed_columns) for column, value in segment.items()}


def having(segment: Values, plan: Plan, counts: Counts, *, exactly: bool) -> pl.Expr:
    """Selects the segments that have these values: the one that has no others, or crossed ones too."""
    numbers = [
        number
        for number, columns in enumerate(plan.segmentations)
        if (set(columns) == set(segment) if exactly else set(columns) >= set(segment))
    ]
    if not numbers:
        return pl.lit(False)
    values = (
        pl.col(key(column)).eq_missing(pl.lit(text, pl.String)) for column, text in stored(segment, counts).items()
    )
    return pl.all_horizontal(pl.col("segmentation").is_in(numbers), *values)


def list_segments(plan: Plan, counts: Counts, baseline: Counts | None) -> pl.DataFrame:
    """Every segment in this run or the baseline run, or that the config insists on, in natural order.

    `present` ones have rows in this run. `too_many_invalid` ones are past `max_invalid` by themselves.
    `unknown` ones have a value that is null, or listed as unknown. `row_share` is their share of the table's rows.
    `whole` is the id of a segment's whole table, so that several tables can be stacked and judged at once.
    """
    required = [{column: value} for column, values in plan.require.items() for value in values]
    insisted = [stored(segment, counts) for segment in (*required, *(check.only for check in plan.checks)) if segment]
    frames = []
    for number, columns in enumerate(plan.segmentations):
        named = [[segment[column] for column in columns] for segment in insisted if set(segment) == set(columns)]
        parts = [_account(counts.cells[columns], columns, "", plan)]
        if baseline and columns in baseline.cells:
            parts.append(_account(baseline.cells[columns], columns, "baseline_", plan))
        if named:
            parts.append(pl.LazyFrame(named, dict.fromkeys(keys(columns), pl.String), orient="row"))
        joined = pl.concat(parts, how="diagonal")
        if len(parts) > 1:
            joined = joined.group_by(keys(columns)).sum() if columns else joined.sum()
        ordered = joined.sort(_natural_order(columns, plan), nulls_last=True) if columns else joined
        unknown = pl.any_horizontal(False, *(_is_unknown(column, plan, counts) for column in columns))
        frames.append(ordered.with_columns(segmentation=pl.lit(number, pl.Int32), unknown=unknown, **_names(columns)))
    segments = pl.concat(pl.collect_all(frames), how="diagonal")
    is_required = pl.any_horizontal(False, *(_is_required(column, plan, counts) for column in plan.require))
    flags = _flags(plan, "") | (_flags(plan, "baseline_") if baseline else {})
    held = pl.sum_horizontal("rows", "invalid", "unlabeled")
    return segments.with_columns(
        row_share=(held / held.first()).fill_nan(0),
        id=pl.int_range(pl.len(), dtype=pl.Int64),
        whole=pl.lit(0, pl.Int64),
        required=is_required,
        **flags,
    )


def _is_unknown(column: str, plan: Plan, counts: Counts) -> pl.Expr:
    listed = pl.Series([stored({column: text}, counts)[column] for text in plan.unknown], dtype=pl.String)
    return pl.col(key(column)).is_in(listed.implode()).fill_null(True)


def _is_required(column: str, plan: Plan, counts: Counts) -> pl.Expr:
    values = pl.Series([stored({column: text}, counts)[column] for text in plan.require[column]], dtype=pl.String)
    by_that_column = pl.col("segmentation") == plan.segmentations.index((column,))
    return by_that_column & pl.col(key(column)).is_in(values.implode(), nulls_equal=True)


def _account(cells: pl.DataFrame, columns: Segmentation, prefix: str, plan: Plan) -> pl.LazyFrame:
    invalid, unlabeled = pl.col("fault").is_not_null(), pl.col("label").is_null() & plan.labelled
    kinds = {"rows": ~invalid & ~unlabeled, "invalid": invalid, "unlabeled": ~invalid & unlabeled}
    sums = {prefix + name: (pl.col("rows") * test).sum() for name, test in kinds.items()}
    return cells.lazy().group_by(keys(columns)).agg(**sums) if columns else cells.lazy().select(**sums)


def _flags(plan: Plan, prefix: str) -> dict[str, pl.Expr]:
    total = pl.sum_horizontal(prefix + name for name in ("rows", "invalid", "unlabeled"))
    invalid = pl.col(prefix + "invalid").fill_null(0)
    return {
        prefix + "present": total > 0,
        prefix + "too_many_invalid": (invalid > 0) & (invalid / total > plan.max_invalid),
    }


def _natural_order(columns: Segmentation, plan: Plan) -> list[pl.Expr]:
    order = []
    for column in columns:
        text = pl.col(key(column))
        bins = plan.value_orders.get(column)
        place = (
            text.replace_strict(bins, range(len(bins)), default=None) if bins else text.cast(pl.Float64, strict=False)
        )
        order += [place, text]
    return order


def _names(columns: Segmentation) -> dict[str, pl.Expr]:
    """A segment as people read it (`name`) and as programs do (`segment`, a JSON object)."""
    if not columns:
        name, json = pl.lit(WHOLE_TABLE), pl.lit("{}")
    else:
        values = {column: pl.col(key(column)).replace(NULL_SEGMENT, NULL_AS_TEXT) for column in columns}
        pairs = (pl.lit(f"{column}=") + value.fill_null(NULL_SEGMENT) for column, value in values.items())
        name = pl.concat_str(pairs, separator=", ")
        json = pl.struct(keys(columns)).struct.rename_fields(list(columns)).struct.json_encode()
    return {"name": name, "segment": json, "segmentation_name": pl.lit(segmentation_name(columns))}


def with_ids(tables: Mapping[Segmentation, pl.DataFrame], segments: pl.DataFrame, plan: Plan) -> pl.LazyFrame:
    """The tables stacked, with a segment's number in place of its values."""
    frames = []
    for number, columns in enumerate(plan.segmentations):
        if columns in tables:
            table = tables[columns].lazy()
            ids = segments.lazy().filter(segmentation=number).select("id", *keys(columns))
            joined = table.join(ids, keys(columns), nulls_equal=True) if columns else table.join(ids, how="cross")
            frames.append(joined.drop(keys(columns)))
    return pl.concat(frames)


def valid_cells(tables: Tables, segments: pl.DataFrame, classes: Classes, plan: Plan) -> pl.DataFrame:
    """The cells that metrics use, with classes as numbers, in a fixed order."""
    texts = pl.concat(tables[()][part] for part in CLASS_COLUMNS).drop_nulls().unique()
    numbers = pl.select(classes.number(pl.lit(texts))).to_series()
    numbered = pl.col(CLASS_COLUMNS).replace_strict(texts, numbers, default=NO_CLASS, return_dtype=pl.Int32)
    cells = with_ids(tables, segments, plan).filter(pl.col("fault").is_null(), pl.col("support") > 0)
    sums = [name for name in tables[()].columns if is_sum(name)]
    further_keys = [name for name in tables[()].columns if name not in (*CONFUSION_KEYS, *sums)]
    cells = cells.with_columns(numbered).select("id", *CLASS_COLUMNS, *further_keys, *sums)
    # One key that seldom ties sorts several times faster than three.
    size = len(classes.keys) + 1
    place = (pl.col("id") * size + pl.col("label")) * size + pl.col("prediction")
    paired = ["baseline"] if tables[()]["baseline"].count() else []
    return cells.sort(place, *paired, *further_keys).collect()
