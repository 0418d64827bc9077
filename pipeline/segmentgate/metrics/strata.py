"""The strata of a sample as readers get them: their values, and how many of their rows have a label."""

import json

import polars as pl

from segmentgate.config.sampling import PREDICTION
from segmentgate.errors import InputError
from segmentgate.metrics.classes import Classes
from segmentgate.metrics.designs.stratified import strata_of
from segmentgate.metrics.measurements import Measurements
from segmentgate.phrases import quoted, segment_name

# Up to so many, strata without a label are taken to be a gap in the sample, and not a wrong column.
_FEW_STRATA = 20


def named_strata(strata: pl.DataFrame, classes: Classes) -> pl.DataFrame:
    """With each one's `values` as a JSON object, its `name`, and its `rows`."""
    distinct = strata.select("stratum", "predicted").unique()
    values = [
        ({} if predicted is None else {PREDICTION: classes.answers[predicted]}) | json.loads(stratum)
        for stratum, predicted in distinct.rows()
    ]
    names = distinct.with_columns(
        values=pl.Series(
            [json.dumps(each, ensure_ascii=False, separators=(",", ":")) for each in values], dtype=pl.String
        ),
        name=pl.Series([segment_name(each) if each else "all rows" for each in values], dtype=pl.String),
    )
    named = strata.join(names, distinct.columns, nulls_equal=True, maintain_order="left")
    return named.with_columns(pl.col("labelled").cast(pl.Int64), rows=pl.col("size").cast(pl.Int64))


def table_strata(measured: Measurements) -> pl.DataFrame:
    """Those of the whole table, with pooled runs together, from the one whose labels stand for the most rows."""
    strata = (
        strata_of(measured.model.cells.filter(id=0)).group_by("stratum", "predicted").agg(pl.sum("size", "labelled"))
    )
    ordered = strata.sort(pl.col("labelled") / pl.col("size"), -pl.col("size"), "predicted", "stratum")
    return named_strata(ordered, measured.classes)


def refuse_empty_strata(measured: Measurements) -> None:
    plan = measured.plan
    if not plan.sampled:
        return
    by_stratum = measured.model.cells.filter(id=0).group_by("stratum", "predicted").agg(pl.max("labelled"))
    strata, empty = by_stratum.height, by_stratum.filter(labelled=0).height
    if strata > _FEW_STRATA and 2 * empty > strata:
        raise InputError(
            f"{plan.place('sampled_by')}: `sampled_by` {quoted(plan.config.sampled_by or ())} makes {strata:,} strata, "
            f"and {empty:,} of them have no label. Name only what the sample was drawn by, group its values with "
            "`derive`, or label rows of each stratum."
        )
