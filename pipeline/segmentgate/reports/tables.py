"""The complete tidy tables, as Parquet and as CSV."""

import json
from dataclasses import asdict
from typing import Any, BinaryIO

import polars as pl

from segmentgate.counting.counts import Tables
from segmentgate.gate.assessment import Assessment
from segmentgate.metrics.measurements import finite
from segmentgate.metrics.segments import with_ids
from segmentgate.phrases import FORMULA_START, printable
from segmentgate.plan.columns import CLASS_COLUMNS, NOT_POSITIVE, SUMS
from segmentgate.versions import FORMAT_VERSION, METADATA_KEY

# The tables of statistics are sorted by those of these columns that they have.
_ORDER = ["id", "of_baseline", "class", "weighted", "positive", "score", *CLASS_COLUMNS, "labelled", "fault"]
_ORDER += ["rank", "baseline_rank", "bucket", "draw", "stratum"]
_FIRST = ["id", "of_baseline", "class", "positive", "weighted", "score", *SUMS]
_CSV_PLACES = 6


def _names(result: Assessment) -> pl.DataFrame:
    return result.segments.select(segmentation="segmentation_name", segment="segment")


def _named(table: pl.LazyFrame, names: pl.DataFrame) -> pl.LazyFrame:
    """With each segment's row of `names` in place of its number, a batch at a time."""
    names, schema = names.rechunk(), table.drop("id").collect_schema()
    return table.map_batches(
        lambda batch: names[batch["id"]].hstack(batch.drop("id")),
        schema=pl.Schema({**names.schema, **schema}),
        streamable=True,
        projection_pushdown=False,
    )


def _readable_metrics(result: Assessment, classes: list[str]) -> pl.LazyFrame:
    """`classes` spells them. A binary task has no per-class results."""
    spelled = {} if result.config.binary else dict(enumerate(classes))
    return result.metrics.with_columns(
        pl.col("class").replace_strict(spelled, default=None, return_dtype=pl.String),
        pl.col("metric").cast(pl.String),
        *map(finite, ("value", "low", "high", "baseline")),
    )


def metrics_table(result: Assessment) -> pl.LazyFrame:
    return _named(_readable_metrics(result, list(result.measured.classes.names)), _names(result))


def findings_table(result: Assessment) -> pl.DataFrame:
    return result.findings.select(result.public_columns).cast({pl.selectors.enum(): pl.String})


def _write(table: pl.DataFrame | pl.LazyFrame, result: Assessment, file: BinaryIO, **more: Any) -> None:
    run = result.run
    metadata = {
        "format_version": FORMAT_VERSION,
        "verdict": result.verdict,
        "allowed": result.count("inconclusive", allowed=True),
        "doubts": len(result.doubts),
        "run": run.about(),
        "rows": result.rows.as_dict(),
    }
    stamped = table.lazy().with_columns(
        run_id=pl.lit(run.id), as_of=pl.lit(run.as_of), format_version=pl.lit(FORMAT_VERSION)
    )
    stamped.sink_parquet(
        file,
        compression_level=1,
        metadata={"format_version": str(FORMAT_VERSION), METADATA_KEY: json.dumps(metadata | more)},
    )


def write_metrics(result: Assessment, file: BinaryIO) -> None:
    _write(metrics_table(result), result, file)


def write_findings(result: Assessment, file: BinaryIO) -> None:
    """With the columns that the exported suite tests, and those that the next run needs."""
    _write(findings_table(result).hstack(result.findings.select(pl.col("^(gx_|last_new).*$"))), result, file)


def write_feed(feed: pl.DataFrame, result: Assessment, file: BinaryIO) -> None:
    _write(feed, result, file)


def write_counts(result: Assessment, file: BinaryIO) -> None:
    counts, negative = result.measured.counts, next(iter(result.measured.classes.names), NOT_POSITIVE)
    cells = with_ids(counts.cells, result.segments, result.measured.plan).sort("id", *CLASS_COLUMNS, "fault")
    spelled = cells.select("id", pl.col(CLASS_COLUMNS).replace(NOT_POSITIVE, negative), "fault", *SUMS)
    _write(
        _named(spelled, _names(result)),
        result,
        file,
        config=result.config.resolved(),
        origins=[asdict(origin) for origin in result.origins],
    )


def write_statistic(tables: Tables, result: Assessment, file: BinaryIO) -> None:
    """Every column is written, and those that all statistics share come in one order."""
    table = with_ids(tables, result.segments, result.measured.plan)
    if "model" in table.collect_schema():
        table = table.with_columns(of_baseline=pl.col("model") > 0).drop("model")
    first = [column for column in _FIRST if column in table.collect_schema()]
    table = table.select(*first, *sorted(set(table.collect_schema()) - set(first)))
    order = [column for column in _ORDER if column in table.collect_schema()]
    table = table.sort(order, descending=[column == "score" for column in order])
    _write(_named(table, _names(result)), result, file)


def _as_text(texts: pl.Series) -> pl.Series:
    """No formulas, and control characters spelled out. Only the few texts with unusual ones go through Python."""
    texts = texts.str.replace(FORMULA_START, "'$0")
    odd = texts.filter(texts.str.contains(r"[\p{C}\p{Zl}\p{Zp}]")).unique()
    return texts.replace({text: printable(text) for text in odd})


def write_metrics_csv(result: Assessment, file: BinaryIO) -> None:
    segments, classes = result.segments, pl.Series(list(result.measured.classes.names), dtype=pl.String)
    names = pl.DataFrame(
        {"segmentation": _as_text(segments["segmentation_name"]), "segment": _as_text(segments["name"])}
    )
    table = _readable_metrics(result, _as_text(classes).to_list())
    # Rounding first is twice as quick as a fixed number of places.
    rounded = table.with_columns(pl.col(pl.Float64).round(_CSV_PLACES))
    _named(rounded, names).sink_csv(file, include_bom=True, quote_style="non_numeric")
