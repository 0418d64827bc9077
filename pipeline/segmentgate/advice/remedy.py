"""Where no threshold passes: the changes to the checks with which one would."""

import json
import math
from collections.abc import Iterator
from dataclasses import dataclass
from decimal import ROUND_CEILING, ROUND_FLOOR, Context

import polars as pl

from segmentgate.advice.choice import MOST_OVERRIDES
from segmentgate.config.checks import Check, Evidence, Override
from segmentgate.config.model import Config
from segmentgate.config.writing import as_section, as_yaml
from segmentgate.gate.assessment import Assessment
from segmentgate.phrases import number_text, quoted, shortened

_ALLOWABLE = {"low_support", "undefined"}


@dataclass(frozen=True)
class Remedy:
    threshold: float
    changes: list[str]
    checks: tuple[Check, ...]

    @property
    def snippet(self) -> str:
        """The keys to put in place of the config's own."""
        written = (check.model_dump(mode="json", exclude_unset=True, exclude_none=True) for check in self.checks)
        checks = [{"metric": check["metric"]} | check for check in written]
        return f"score_threshold: {as_yaml(self.threshold)}\n{as_section('checks', checks)}"


def remedy(missed: Assessment, threshold: float) -> Remedy | None:
    """None where rows are absent or unusable, which no bound mends. The caller must verify it."""
    blockers = missed.findings.filter("blocking", ~pl.col("allowed"), pl.col("status") != "passed")
    checks, changes = list(missed.config.checks), list[str]()
    for (number,), own in blockers.partition_by("number", as_dict=True).items():
        is_judged = pl.col("reason").is_null() | (pl.col("reason") == "uncertain")
        reasons = set(own.filter(~is_judged)["reason"])
        if not reasons <= _ALLOWABLE:
            return None
        title = quoted([checks[number].title])
        for step, change in _relaxed(checks[number], own.filter(is_judged)):
            checks[number] = step
            changes.append(f"In {title}, {change}.")
        if reasons:
            checks[number] = _allowing(checks[number], reasons, missed.config)
            gaps = own.filter(~is_judged)["segment"].n_unique()
            changes.append(f"In {title}, allow {' and '.join(sorted(reasons))}, which leaves {gaps:,} unjudged.")
    return Remedy(threshold, changes, tuple(checks)) if changes else None


def _relaxed(check: Check, breaches: pl.DataFrame) -> Iterator[tuple[Check, str]]:
    """The check after each change, and the change in words."""
    few = breaches["segment"].n_unique() <= MOST_OVERRIDES and not check.only and "{}" not in breaches["segment"]
    excepted = pl.col("override").is_not_null() | few
    if bounds := _bounds(check, breaches.filter(~excepted)):
        check = check.model_copy(update=bounds)
        yield check, f"set {_in_words(bounds)}"
    for (segment, name), own in breaches.filter(excepted).partition_by("segment", "name", as_dict=True).items():
        if bounds := _bounds(check, own):
            override = Override.model_validate({"where": json.loads(segment), **bounds})
            check = check.model_copy(update={"overrides": (override, *check.overrides)})
            yield check, f"give {shortened(name)} an override with {_in_words(bounds)}"


def _bounds(check: Check, breaches: pl.DataFrame) -> dict[str, float]:
    """Those that the findings would meet, to three figures."""
    under = breaches.select(pl.col("gx_low").filter(pl.col("gx_low") < pl.col("gx_min")).min()).item()
    over = breaches.select(pl.col("gx_high").filter(pl.col("gx_high") > pl.col("gx_max")).max()).item()
    suffix = "" if check.kind == "value" else f"_{check.kind}"
    ends = (("min", under, ROUND_FLOOR), ("max", over, ROUND_CEILING))
    return {
        key + suffix: float(Context(3, rounding).create_decimal(repr(value)))
        for key, value, rounding in ends
        if value is not None and math.isfinite(value)
    }


def _in_words(bounds: dict[str, float]) -> str:
    return " and ".join(f"`{key}: {number_text(value)}`" for key, value in bounds.items())


def _allowing(check: Check, reasons: set[str], config: Config) -> Check:
    own = check.evidence.model_dump(exclude_unset=True) if check.evidence else {}
    allow = sorted(reasons.union(config.evidence_for(check).allow))
    return check.model_copy(update={"evidence": Evidence.model_validate(own | {"allow": allow})})
