"""The complete tidy tables, as Parquet and as CSV."""

import json
from dataclasses import asdict
from typing import Any, BinaryIO

import polars as pl

from segmentgate.config.doubts import READING_DOUBTS
from segmentgate.counting.columns import CLASS_COLUMNS, LOSSES, NOT_POSITIVE, SCORES, STORED, SUMS
from segmentgate.gate.assessment import Assessment
from segmentgate.metrics.measurements import finite
from segmentgate.metrics.segments import with_ids
from segmentgate.phrases import printable
from segmentgate.versions import FORMAT_VERSION, METADATA_KEY


def _named(table: pl.DataFrame, result: Assessment) -> pl.DataFrame:
    names = result.segments.select(segmentation="segmentation_name", segment="segment")
    return names[table["id"]].hstack(table.drop("id"))


def metrics_table(result: Assessment) -> pl.DataFrame:
    readable = result.measured.classes.name(pl.col("class")), pl.col("metric").cast(pl.String)
    return _named(result.metrics.with_columns(*readable, *map(finite, ("value", "low", "high", "baseline"))), result)


def findings_table(result: Assessment) -> pl.DataFrame:
    return result.findings.select(result.public_columns).cast({pl.selectors.enum(): pl.String})


def _write(table: pl.DataFrame, result: Assessment, file: BinaryIO, **more: Any) -> None:
    run = result.run
    metadata = {
        "format_version": FORMAT_VERSION,
        "verdict": result.verdict,
        "allowed": result.count("inconclusive", allowed=True),
        "doubts": len(result.doubts),
        "run": run.about(),
        "rows": result.rows.as_dict(),
    }
    stamped = table.with_columns(run_id=pl.lit(run.id), as_of=pl.lit(run.as_of), format_version=pl.lit(FORMAT_VERSION))
    stamped.write_parquet(
        file,
        compression_level=1,
        metadata={"format_version": str(FORMAT_VERSION), METADATA_KEY: json.dumps(metadata | more)},
    )


def write_metrics(result: Assessment, file: BinaryIO) -> None:
    _write(metrics_table(result), result, file)


def write_findings(result: Assessment, file: BinaryIO) -> None:
    """With the columns that the exported suite tests."""
    _write(findings_table(result).hstack(result.findings.select(pl.col("^gx_.*$"))), result, file)


def write_counts(result: Assessment, file: BinaryIO) -> None:
    counts, negative = result.measured.counts, next(iter(result.measured.classes.names), NOT_POSITIVE)
    cells = with_ids(counts.cells, result.segments, result.config).sort("id", *CLASS_COLUMNS, "fault")
    spelled = cells.select("id", pl.col(CLASS_COLUMNS).replace(NOT_POSITIVE, negative), "fault", *SUMS)
    _write(
        _named(spelled.collect(), result),
        result,
        file,
        config=result.config.resolved(),
        **{stored.listed_in: list(counts.tables.get(name, ())) for name, stored in STORED.items()},
        typed_columns=sorted(counts.typed_columns),
        score_types=sorted(counts.score_types),
        origins=[asdict(origin) for origin in result.origins],
        notices=[
            {"code": each.code, "message": each.message} for each in result.notices if each.code in READING_DOUBTS
        ],
    )


def write_statistic(name: str, result: Assessment, file: BinaryIO) -> None:
    table = with_ids(result.measured.counts.tables[name], result.segments, result.config)
    if name == SCORES:
        # Only a check at an operating point may need the unlabeled rows' scores.
        table = table if any(check.at for check in result.config.checks) else table.drop_nulls("positive")
        table = table.select("id", "of_baseline", "positive", "score", *SUMS[1:], "rows", "lowest", "highest")
    elif name == LOSSES:
        own_sums = sorted(column for column in table.collect_schema() if column.startswith("sum_"))
        table = table.select("id", "positive", "weighted", *SUMS, *own_sums)
    sorting = ["id", "of_baseline", "class", "weighted", "positive", "score", *CLASS_COLUMNS, "labelled", "fault"]
    sorting += ["rank", "baseline_rank", "bucket"]
    order = [column for column in sorting if column in table.collect_schema()]
    _write(
        _named(table.sort(order, descending=[column == "score" for column in order]).collect(), result), result, file
    )


def _printable(texts: pl.Series) -> pl.Series:
    """Control characters are spelled out, as on a terminal. Only the few texts with unusual ones go through Python."""
    odd = texts.filter(texts.str.contains(r"[\p{C}\p{Zl}\p{Zp}]")).unique()
    return texts.replace({text: printable(text) for text in odd})


def write_metrics_csv(result: Assessment, file: BinaryIO) -> None:
    """A spreadsheet takes text that starts with = + - or @ for a formula, unless an apostrophe comes first."""

    def as_text(column: str) -> pl.Expr:
        text = pl.col(column).str.replace(r"^\s*[=+\-@\uFF1D\uFF0B\uFF0D\uFF20]", "'$0")
        return text.map_batches(_printable, pl.String)

    names = result.segments.select(segmentation=as_text("segmentation_name"), segment=as_text("name"))
    table = metrics_table(result).with_columns(*names[result.metrics["id"]], as_text("class"))
    table.write_csv(file, include_bom=True, quote_style="non_numeric", float_precision=6)
