"""Which findings so many labels should settle. The gate's own intervals are worked out for the guessed labels."""

from dataclasses import dataclass
from datetime import date
from math import ceil, floor, log10

import polars as pl

from segmentgate.gate.decision import decide, polars_judge
from segmentgate.gate.measured_checks import MeasuredCheck, measure_check
from segmentgate.labelling.design import Design
from segmentgate.labelling.guess import Guess
from segmentgate.metrics.measurements import Measurements

_FINDING = ["number", "id", "class_number"]


def measured_checks(measured: Measurements, as_of: date) -> list[MeasuredCheck]:
    return [measure_check(number, measured, as_of) for number in range(len(measured.plan.checks))]


@dataclass(frozen=True)
class Forecast:
    # A row for each blocking finding: its `check`, `segment`, `name` and `class`, and whether it is `settled`.
    findings: pl.DataFrame
    # How many more labels would settle all that labels can, and how many findings even every label leaves open.
    more_rows: int | None
    beyond_labels: int


def forecast(guess: Guess, design: Design, budget: int, as_of: date) -> Forecast:
    def decided(labels: int) -> pl.DataFrame:
        shares = design.shares(design.allocation(labels).added)
        checks = measured_checks(guess.labelled(shares, pl.Series(design.numbers)), as_of)
        return decide(checks, polars_judge, strict=False).filter("blocking")

    def settled(labels: int) -> pl.DataFrame:
        return decided(labels).filter(pl.col("status") != "inconclusive").select(_FINDING)

    now, free = decided(budget), int((design.strata["size"] - design.strata["taken"]).sum())
    left = now.filter(status="inconclusive").select(_FINDING)
    within_reach = left.join(settled(free), _FINDING, "semi") if left.height else left
    more_rows = None
    if within_reach.height:
        too_few, enough = budget, free
        while enough > 1.25 * too_few + 1:
            labels = round((too_few * enough) ** 0.5)
            suffices = within_reach.join(settled(labels), _FINDING, "anti").is_empty()
            too_few, enough = (too_few, labels) if suffices else (max(labels, too_few + 1), enough)
        more_rows = min(_rounded_up(enough - budget), free - budget)
    return Forecast(_named(now, guess.measured), more_rows, left.height - within_reach.height)


def _rounded_up(rows: int) -> int:
    unit = 10 ** max(floor(log10(rows)) - 1, 0)
    return int(ceil(rows / unit) * unit)


def _named(decided: pl.DataFrame, measured: Measurements) -> pl.DataFrame:
    return decided.select(
        pl.lit(pl.Series([check.title for check in measured.plan.checks])).gather("number").alias("check"),
        *(pl.lit(measured.segments[name]).gather("id").alias(name) for name in ("segment", "name")),
        measured.classes.name(pl.col("class_number")).alias("class"),
        settled=pl.col("status") != "inconclusive",
    )
