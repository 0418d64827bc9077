"""The one table of an audit without labels: who was selected, how often, and how that compares with the highest."""

import polars as pl

from segmentgate.config.checks import Evidence
from segmentgate.config.model import Config
from segmentgate.gate.assessment import Assessment
from segmentgate.gate.columns import DECIMALS
from segmentgate.gate.findings import standing
from segmentgate.metrics.measurements import targets_of
from segmentgate.metrics.registry import METRICS
from segmentgate.phrases import NULL_SEGMENT, decimal, plural
from segmentgate.reports.figures import Figures, Line
from segmentgate.reports.names import told_apart, with_class

_RATE = METRICS["selection_rate"]
# Rates are compared among the lines that share these.
_GROUP = ("segmentation", "class")


def shows_selections(config: Config) -> bool:
    """A run without labels is an audit of selections, unless all that it asks is what to expect."""
    return not config.labelled and not 0 < len(config.expecting) == len(config.checks)


def shows_metrics(config: Config) -> bool:
    return config.labelled or bool(config.expecting)


def selections(result: Assessment, most: int) -> Figures:
    table = _with_ratios(_counted(result), _evidence(result.config))
    shown = _shown(table, most).with_columns(starts_group=pl.struct(_GROUP).is_first_distinct())
    counts = ["rows", "invalid", "selected"] if result.rows.invalid else ["rows", "selected"]
    labels = told_apart(shown["name"])
    lines = [
        Line(
            with_class(labels[row["name"]], row["class_name"]),
            [*(f"{row[name]:,}" for name in counts), _figure(row["value"]), _figure(row["ratio"])],
            row["standing"] or ("highest" if row["is_highest"] else "unchecked"),
            row["starts_group"],
        )
        for row in shown.to_dicts()
    ]
    headers = [*counts, "weighted rate" if result.config.columns.weight else "rate", "ratio to highest"]
    return Figures("Selections", "segment", headers, lines, _notes(result, table, len(lines)))


def _shown(table: pl.DataFrame, most: int) -> pl.DataFrame:
    """In the config's order. Of more than `most` lines, the unknown groups and the worst."""
    is_unknown = pl.col("unknown") & ~pl.col("crossed")
    first = [pl.col("id") != 0, ~is_unknown]
    if table.filter(~pl.col("crossed")).height <= most:  # Only the crossings need be cut.
        first += [pl.col("crossed"), ~pl.col("is_highest")]
    return table.sort(*first, "rank", "ratio", "id", "class", nulls_last=True).head(most).sort(*_GROUP, "id")


def _figure(value: float | None) -> str:
    return "-" if value is None else decimal(value)


def _counted(result: Assessment) -> pl.DataFrame:
    """A row for each segment and class. A segment that a check misses has one too."""
    measured, config = result.measured, result.config
    rates = result.metrics.filter(metric=_RATE.name).select("id", "class", "value", "support").collect()
    if config.checks and all(check.classes for check in config.checks):
        named = measured.classes.numbers(name for check in config.checks for name in check.classes or ())
        rates = rates.filter(pl.col("class").is_in(named))
    rows = measured.model.tally(_RATE, targets_of(rates)).support
    rates = rates.with_columns(
        selected=pl.Series(rows.tp + rows.fp).cast(pl.Int64), class_name=measured.classes.name(pl.col("class"))
    )
    findings = result.findings.filter(metric=_RATE.name).select("id", "rank", class_name="class", standing=standing())
    worst = findings.sort("rank").unique(["id", "class_name"], keep="first")
    crossed = [number for number, columns in enumerate(config.segmentations) if len(columns) > 1]
    return (
        rates.join(worst, ["id", "class_name"], "full", nulls_equal=True, coalesce=True)
        .with_columns(pl.col("class").fill_null(measured.whole_class()))
        .join(result.segments, "id")
        .with_columns(pl.col("rows", "invalid", "selected").fill_null(0), crossed=pl.col("segmentation").is_in(crossed))
    )


def _evidence(config: Config) -> Evidence:
    """That of the check which compares with the highest, so that the table shows the ratios that it judged."""
    comparing = (config.evidence_for(check) for check in config.checks if check.against == "highest")
    return next(comparing, config.evidence)


def _with_ratios(table: pl.DataFrame, evidence: Evidence) -> pl.DataFrame:
    """As in a check, a segment that is unknown, too small or unsound is never the one compared with."""
    rate = pl.col("value")
    eligible = (pl.col("id") != 0) & ~pl.col("unknown") & ~pl.col("too_many_invalid")
    eligible &= evidence.is_enough(pl.col("support"), pl.col("row_share"))
    highest = rate.filter(eligible).max().over(_GROUP)
    is_highest = eligible & (rate.round(DECIMALS) == highest.round(DECIMALS))
    return table.with_columns(ratio=pl.when(highest > 0).then(rate / highest), is_highest=is_highest.fill_null(False))


def _notes(result: Assessment, table: pl.DataFrame, shown: int) -> list[str]:
    config, evidence = result.config, _evidence(result.config)
    barred = []
    if table["unknown"].any():
        unknown = f"a group that is {NULL_SEGMENT} or listed under `unknown`,"
        barred.append(unknown if config.unknown else f"a group with no value, shown as {NULL_SEGMENT},")
    if not (evidence.is_enough(1, 0) or evidence.is_enough(table["support"], table["row_share"]).all()):
        least = f"{evidence.min_support} of the rows" if evidence.least_share else plural(evidence.least_cases, "row")
        barred.append(f"a group of under {least}")
    notes = [f"The highest is never {' or '.join(barred).rstrip(',')}."] if barred else []
    if any(check.measure != check.metric for check in config.checks):
        notes.append("These are the run's own selections. A check with `at` or by rows judges other figures.")
    if any(check.within for check in config.checks):
        notes.append("These ratios are over all rows. A check with `within` judges the pooled ratio in its finding.")
    if shown < table.height:
        notes.append(f"These are {shown:,} of {plural(table.height, 'line')}; metrics.csv has every rate.")
    return notes
