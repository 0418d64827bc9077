"""A panel for each check and each unchecked headline metric: values with their intervals, against the bound."""

from dataclasses import dataclass
from typing import Any

import polars as pl

from segmentgate.config.checks import Check
from segmentgate.gate.assessment import Assessment, headline_metrics
from segmentgate.gate.findings import STANDINGS, standing
from segmentgate.metrics.registry import METRICS
from segmentgate.phrases import number_text, plural, threshold_text
from segmentgate.reports.page.scales import Scale

_MOST_PANELS = 100
_ROWS_IN_ALL = 1_500
_ROWS_IN_A_GROUP = 15
_PLOTTED = ("value", "low", "high", "min", "max")
_REFERENCES = {
    "overall": "the whole table's",
    "baseline": "the baseline's",
    "highest": "the highest segment's",
    "lowest": "the lowest segment's",
}

Row = dict[str, Any]


@dataclass(frozen=True)
class Group:
    """The rows shown of a segmentation, and how many it has."""

    name: str
    rows: list[Row]
    total: int


@dataclass(frozen=True)
class Panel:
    title: str
    rule: str
    meaning: str
    kind: str
    tally: list[tuple[str, int]]
    scale: Scale
    groups: list[Group]
    left_out: int


def check_panels(result: Assessment) -> list[Panel]:
    """In the config's order. Of very many checks, those with the worst findings."""
    findings = result.findings.select(
        *("number", "segmentation", "id", "name", "class", "rank", "support", "reason", "threshold", *_PLOTTED),
        standing=standing(),
        overridden=pl.col("override").is_not_null(),
    )
    worst = findings.group_by("number").agg(pl.col("rank").min()).sort("rank")["number"].head(_MOST_PANELS)
    panels = []
    for number in sorted(worst):
        check, own = result.config.checks[number], findings.filter(number=number)
        counts = dict(own["standing"].value_counts().rows())
        tally = [(word, counts[word]) for word in STANDINGS if word in counts]
        rows = _shown(own, _ROWS_IN_ALL // len(worst))
        panels.append(
            _panel(
                check.title,
                _rule(check, result, own["threshold"][0]),
                check.metric,
                check.kind,
                tally,
                rows,
                own.height,
            )
        )
    return panels


def unchecked_panels(result: Assessment) -> list[Panel]:
    bounded = {check.metric for check in result.config.checks if check.subject == check.metric}
    compared = {check.metric for check in result.config.checks if check.against}
    names = result.segments.select("id", "name", segmentation="segmentation_name")
    blanks = dict.fromkeys(("class", "min", "max", "reason", "standing", "overridden"), pl.lit(None, pl.Float64))
    panels = []
    for metric in [name for name in headline_metrics(result.config) if name not in bounded][:6]:
        worst_first = pl.col("value").arg_sort(descending=METRICS[metric].higher_is_better is False, nulls_last=True)
        values = result.metrics.filter(metric=metric).with_columns(rank=worst_first.arg_sort(), **blanks)
        rule = "Checks compare it, but none bounds its own value." if metric in compared else "No check bounds it."
        if any(check.metric == metric != check.measure for check in result.config.checks):
            rule = "These are its values for the run's own predictions and weights, which no check bounds."
        rows = _shown(values.join(names, "id"), _ROWS_IN_ALL // 10)
        panels.append(_panel(metric, rule, metric, "value", [], rows, values.height))
    return panels


def _shown(rows: pl.DataFrame, most: int) -> pl.DataFrame:
    """Each segmentation's worst rows. One that is shown whole keeps its natural order."""
    each = min(max(most // max(rows["segmentation"].n_unique(), 1), 1), _ROWS_IN_A_GROUP)
    parts = []
    for part in rows.partition_by("segmentation"):
        kept = part.bottom_k(each, by="rank").sort("rank") if part.height > each else part.sort("id", "rank")
        parts.append(kept.with_columns(total=part.height, first=pl.lit(part["id"].min())))
    worst = pl.concat(parts).filter(pl.col("rank").rank("ordinal") <= most)
    return worst.sort("first", maintain_order=True)


def _panel(
    title: str, rule: str, metric: str, kind: str, tally: list[tuple[str, int]], rows: pl.DataFrame, total: int
) -> Panel:
    groups = [
        Group(part["segmentation"][0], part.to_dicts(), part["total"][0]) for part in rows.partition_by("segmentation")
    ]
    meaning = f"{metric} is {METRICS[metric].plain_meaning}."
    return Panel(
        title, rule, meaning, kind, tally, _scale(rows, kind, METRICS[metric].highest), groups, total - rows.height
    )


def _scale(rows: pl.DataFrame, kind: str, highest: float) -> Scale:
    # A small segment's ratio can have an interval so long that it would squeeze the others into a dot.
    longest = 2 * pl.max_horizontal(pl.col("value", "min", "max").max(), 1)
    capped = rows.with_columns(pl.col("high").clip(upper_bound=longest))
    neutral = {"ratio": [1.0], "difference": [0.0]}.get(kind, [])
    # A bound at the very end of the axis would have no side to shade.
    lower, upper = pl.col("min").min(), pl.col("max").max()
    beyond = rows.select(
        pl.when((lower > 0) | (kind == "difference")).then(lower - lower.abs() * 1e-3 - 1e-6),
        pl.when((upper < highest) | (kind != "value")).then(upper + upper.abs() * 1e-3 + 1e-6),
    )
    return Scale.around([*neutral, *beyond.row(0), *(value for name in _PLOTTED for value in capped[name])])


def _rule(check: Check, result: Assessment, threshold: float | None) -> str:
    subject = check.measure
    if check.against is not None:
        reference = _REFERENCES.get(str(check.against), f"that of {check.reference_name}")
        subject += f" {'divided by' if check.kind == 'ratio' else 'minus'} {reference}"
    ends = zip(("at least", "at most"), check.bounds(), strict=True)
    bounds = " and ".join(f"{word} {number_text(bound)}" for word, bound in ends if bound is not None)
    evidence = result.config.evidence_for(check)
    sentences = [f"{subject} {'must' if check.severity == 'error' else 'should'} be {bounds}."]
    if check.has_threshold and threshold is None:
        sentences.append("No score meets that condition.")
    elif check.at and check.has_threshold and check.at.threshold is None:
        sentences.append(f"The threshold, chosen on the whole table, is {threshold_text(threshold)}.")
        sentences.append("The intervals take it as fixed.")
    if check.severity == "warning":
        sentences.append("A breach is only a warning.")
    if evidence.decide_by == "interval":
        sentences.append(f"The whole {evidence.confidence * 100:g}% interval must meet it.")
    if evidence.min_support > 1:
        sentences.append(f"Judged from {plural(evidence.min_support, 'case')} up.")
    return " ".join(sentences)
