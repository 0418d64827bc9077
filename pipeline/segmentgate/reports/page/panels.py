"""A panel for each check and each unchecked headline metric: values with their intervals, against the bound."""

import json
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import polars as pl

from segmentgate.config.checks import Check
from segmentgate.gate.assessment import Assessment, headline_metrics
from segmentgate.gate.findings import STANDINGS, standing
from segmentgate.metrics.registry import METRICS, Metric
from segmentgate.phrases import number_text, plural, segment_name, threshold_text
from segmentgate.reports.page.scales import Scale

_MOST_PANELS, _MOST_UNCHECKED = 100, 6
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


class Reference(NamedTuple):
    """What rows are compared with. It has no one value where each row meets it in other strata."""

    name: str
    class_name: str | None
    value: float | None


@dataclass(frozen=True)
class Group:
    """The rows shown of a segmentation, and how many it has."""

    name: str
    rows: list[Row]
    total: int

    @property
    def references(self) -> list[Reference]:
        values: dict[tuple[str, str | None], set[float | None]] = {}
        for row in self.rows:
            if (comparison := row.get("comparison")) and comparison["reference"]:
                values.setdefault((comparison["reference"], row["class"]), set()).add(comparison["reference_value"])
        return [
            Reference(segment_name(json.loads(segment)), class_name, own.pop() if len(own) == 1 else None)
            for (segment, class_name), own in values.items()
        ]


@dataclass(frozen=True)
class Panel:
    title: str
    rule: str
    metric: Metric
    # value, ratio or difference
    kind: str
    # Each standing, and how many findings have it.
    tally: list[tuple[str, int]]
    rows: pl.DataFrame
    total: int

    @property
    def groups(self) -> list[Group]:
        parts = self.rows.partition_by("segmentation")
        return [Group(part["segmentation"][0], part.to_dicts(), part["total"][0]) for part in parts]

    @property
    def neutral(self) -> float | None:
        """Where a segment equals what it is compared with."""
        return {"ratio": 1.0, "difference": 0.0}.get(self.kind)

    @cached_property
    def scale(self) -> Scale:
        # A small segment's ratio can have an interval so long that it would squeeze the others into a dot.
        longest = 2 * pl.max_horizontal(pl.col("value", "min", "max").max(), 1)
        capped = self.rows.with_columns(pl.col("high").clip(upper_bound=longest))
        # A bound at the very end of the axis would have no side to shade, so the axis goes a little beyond it.
        lower, upper = pl.col("min").min(), pl.col("max").max()
        room_below = (lower > 0) | (self.kind == "difference")
        room_above = (upper < self.metric.highest) | (self.kind != "value")
        beyond = self.rows.select(
            pl.when(room_below).then(lower - lower.abs() * 1e-3 - 1e-6),
            pl.when(room_above).then(upper + upper.abs() * 1e-3 + 1e-6),
        )
        return Scale.around([self.neutral, *beyond.row(0), *(value for name in _PLOTTED for value in capped[name])])


def check_panels(result: Assessment) -> list[Panel]:
    """In the config's order. Of very many checks, those with the worst findings."""
    of_baseline = [number for number, check in enumerate(result.config.checks) if check.against == "baseline"]
    findings = result.findings.select(
        *("number", "segmentation", "id", "name", "class", "rank", "support", "reason", "threshold", *_PLOTTED),
        comparison=pl.when(~pl.col("number").is_in(of_baseline)).then("comparison"),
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
        rule = _rule(check, result, own["threshold"][0])
        panels.append(Panel(check.title, rule, METRICS[check.metric], check.kind, tally, rows, own.height))
    return panels


def unchecked_panels(result: Assessment) -> list[Panel]:
    bounded = {check.metric for check in result.config.checks if check.subject == check.metric}
    compared = {check.metric for check in result.config.checks if check.against}
    names = result.segments.select("name", segmentation="segmentation_name")
    blanks = dict.fromkeys(("class", "min", "max", "reason", "standing", "overridden"), pl.lit(None, pl.Float64))
    panels = []
    for metric in [name for name in headline_metrics(result.config) if name not in bounded][:_MOST_UNCHECKED]:
        worst_first = pl.col("value").arg_sort(descending=METRICS[metric].higher_is_better is False, nulls_last=True)
        values = result.metrics.filter(metric=metric).with_columns(rank=worst_first.arg_sort(), **blanks).collect()
        values = values.hstack(names[values["id"]])
        rule = "Checks compare it, but none bounds its own value." if metric in compared else "No check bounds it."
        if any(check.metric == metric != check.measure for check in result.config.checks):
            rule = "These are its values for the run's own predictions and weights, which no check bounds."
        rows = _shown(values, _ROWS_IN_ALL // 10)
        panels.append(Panel(metric, rule, METRICS[metric], "value", [], rows, values.height))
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


def requirement(check: Check) -> str:
    subject = check.measure
    if check.against is not None:
        reference = _REFERENCES.get(str(check.against), f"that of {check.reference_name}")
        subject += f" {'divided by' if check.kind == 'ratio' else 'minus'} {reference}"
    ends = zip(("at least", "at most"), check.bounds(), strict=True)
    bounds = " and ".join(f"{word} {number_text(bound)}" for word, bound in ends if bound is not None)
    return f"{subject} {'must' if check.severity == 'error' else 'should'} be {bounds}."


def _rule(check: Check, result: Assessment, threshold: float | None) -> str:
    evidence = result.config.evidence_for(check)
    sentences = [requirement(check)]
    if check.has_threshold and threshold is None:
        sentences.append("No score meets that condition.")
    elif check.at and check.has_threshold and check.at.threshold is None:
        sentences.append(f"The threshold, chosen on the whole table, is {threshold_text(threshold)}.")
        sentences.append("The intervals take it as fixed.")
    if check.severity == "warning":
        sentences.append("A breach is only a warning.")
    if evidence.decide_by == "interval":
        sentences.append(f"The whole {evidence.percent} interval must meet it.")
    if evidence.rivals > 1:
        sentences.append(f"That level allows for {evidence.rivals} candidates.")
    if evidence.least_share:
        sentences.append(f"Judged from {evidence.min_support} of the rows up.")
    if evidence.least_cases > 1:
        sentences.append(f"Judged from {plural(evidence.least_cases, 'case')} up.")
    return " ".join(sentences)
