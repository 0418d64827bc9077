"""The doubts about single findings, as records. `decide` has marked the findings that they are about."""

import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import polars as pl

from segmentgate.config.doubts import Doubt
from segmentgate.gate.columns import LEAST_SUPPORT
from segmentgate.gate.doubts.segments import in_segments
from segmentgate.metrics.measurements import Measurements
from segmentgate.phrases import decimal, plural, printable, quoted

Finding = dict[str, Any]


class _Wording(NamedTuple):
    worst_first: pl.Expr
    # Follows the name of what the check measures.
    seen: Callable[[Finding], str]
    advice: str


def _breach(finding: Finding) -> str:
    if finding["breached_by"] is None:
        return f"is {decimal(finding['value'], 2)} on {plural(finding['support'], 'case')}"
    own, small = (printable(finding[side], 80) for side in ("breached_by", "breached_against"))
    return f"would be {decimal(finding['breach_value'], 2)} in {own}, against the small {small}"


def _passes_at(finding: Finding) -> str:
    return f"gets through at {decimal(finding['value'], 2)}"


def _would_be(value: float | None, lead: str) -> str:
    return "" if value is None else f" {lead} {decimal(value, 2)}"


_WORDINGS = {
    "proven_breach": _Wording(
        -pl.col("support"), _breach, "That is under `min_support`, and still proves a breach. Mend the model there."
    ),
    "unexpected_undefined": _Wording(
        -pl.col("expected"),
        lambda row: f"is undefined, where about {row['expected']:,.0f} cases were to be expected",
        "Check that labels arrive there, and that the model answers.",
    ),
    "unanswered_rows": _Wording(
        -pl.col("support"),
        lambda row: (
            f"{_passes_at(row)}, but would not{_would_be(row['with_invalid'], 'at')} with its invalid rows, "
            "where no answer is a miss"
        ),
        "Have the model answer every row.",
    ),
    "selective_labels": _Wording(
        -pl.col("support"),
        lambda row: (
            f"{_passes_at(row)}, but which rows have a label depends on the model's output, and the labelled "
            f"ones do not prove a pass for all{_would_be(row['over_all_rows'], 'rows, where it is about')}"
        ),
        "Label more of the other rows, at random. If these are a random sample, say so: `sampled_by: [prediction]`.",
    ),
    "few_compared": _Wording(
        pl.col("compared"),
        lambda row: f"finds a counterpart for only {math.floor(row['compared'] * 100 + 1e-9)}% of its rows",
        "The others were not compared. Use coarser columns in `within`.",
    ),
    "thin_pass": _Wording(
        LEAST_SUPPORT,
        lambda row: f"passes on only {plural(min(row['support'], row['reference_support'] or row['support']), 'case')}",
        "Get more, or say in `evidence.min_support` how few are enough.",
    ),
}

_OF_BLANKS = _Wording(
    -pl.col("support"),
    lambda row: f"{_passes_at(row)}, but would not if the rows that were chosen and left blank were errors",
    "Label every row that the labels' table lists.",
)
_OF_A_SAMPLE = _WORDINGS | {
    "selective_labels": _Wording(
        -pl.col("support"),
        lambda row: (
            f"{_passes_at(row)}, but the labelled rows are no random sample of each stratum, and do not prove a pass "
            "for all: a stratum has none, or they follow the answer, a segment, the score or the weight"
        ),
        "Add what they were chosen by to `sampled_by`, or label more rows at random.",
    )
}


def finding_doubts(decided: pl.DataFrame, measured: Measurements) -> Iterator[Doubt]:
    names = pl.lit(measured.segments["name"])
    of_blanks = pl.col("rests_on_blanks") & pl.col("blocking")
    cases = [
        (kind, pl.col(kind) & ~(of_blanks & (kind == "selective_labels")), wording)
        for kind, wording in (_OF_A_SAMPLE if measured.plan.sampled else _WORDINGS).items()
    ]
    for kind, applies, wording in [("selective_labels", of_blanks, _OF_BLANKS), *cases]:
        if not (found := decided.filter(applies)).height:
            continue
        found = found.sort(wording.worst_first, maintain_order=True)
        found = found.with_columns(
            *(names.gather(side).alias(side) for side in ("breached_by", "breached_against")),
            class_name=measured.classes.name(pl.col("class_number")),
        )

        def seen(finding: Finding, wording: _Wording = wording) -> str:
            of_class = f" of class {quoted([finding['class_name']])}" if finding["class_name"] else ""
            return f"{measured.plan.checks[finding['number']].subject}{of_class} {wording.seen(finding)}"

        yield from in_segments(kind, found, measured, seen, wording.advice)
