"""Where no threshold passes: the changes to the checks with which one would."""

import json
import math
from dataclasses import dataclass
from decimal import ROUND_CEILING, ROUND_FLOOR, Context

import polars as pl

from segmentgate.config.checks import Check, Evidence, Override
from segmentgate.config.model import Config
from segmentgate.config.writing import as_section, as_yaml
from segmentgate.gate.assessment import Assessment
from segmentgate.gate.columns import BLOCKS, DECIMALS
from segmentgate.metrics.registry import METRICS
from segmentgate.phrases import number_text, quoted, segment_name, shortened
from segmentgate.rows.profile import as_written
from segmentgate.tune.choice import FURTHER, MOST_OVERRIDES
from segmentgate.tune.sweep import JUDGED

_ALLOWABLE = {"low_support", "undefined"}


@dataclass(frozen=True)
class Remedy:
    threshold: float
    changes: list[str]
    checks: tuple[Check, ...]
    # How many of them would be left with nothing to verify.
    voided: int

    @property
    def snippet(self) -> str:
        """The keys to put in place of the config's own."""
        checks = as_section("checks", list(map(_written, self.checks)))
        return f"score_threshold: {as_yaml(self.threshold)}\n{checks}"


def _written(check: Check) -> dict[str, object]:
    """As a person would write it: what the bounds are of comes before them."""
    keys = check.model_dump(mode="json", exclude_unset=True, exclude_none=True)
    if check.segments:
        keys["segments"] = list(map(as_written, check.segments))
    if check.overrides:
        keys["overrides"] = [{"where": override["where"]} | override for override in keys["overrides"]]
    return {key: keys[key] for key in ("name", "metric", "against") if key in keys} | keys


def remedy(missed: Assessment, threshold: float) -> Remedy | None:
    """None where rows are absent or unusable, which no bound mends. The caller must verify it."""
    blockers = missed.findings.filter(BLOCKS)
    config, checks, changes = missed.config, list(missed.config.checks), list[str]()
    voided = 0
    for (number,), own in blockers.partition_by("number", as_dict=True).items():
        check, gaps = checks[number], own.filter(~JUDGED)
        if not (reasons := set(gaps["reason"])) <= _ALLOWABLE:
            return None
        breaches = own.filter(JUDGED)
        if config.evidence_for(check).decide_by == "value":
            breaches = breaches.with_columns(low="value", high="value")
        checks[number], steps = _relaxed(check, breaches)
        if steps and _any_model_meets(checks[number]):
            steps[0] += ", which any model meets"
            voided += 1
        if reasons:
            checks[number] = _allowing(checks[number], reasons, config)
            steps.append(f"allow {' and '.join(sorted(reasons))}, which leaves {gaps.height:,} unjudged")
        changes += [f"In {quoted([check.title])}, {step}." for step in steps]
    return Remedy(threshold, changes, tuple(checks), voided) if changes else None


def _relaxed(check: Check, breaches: pl.DataFrame) -> tuple[Check, list[str]]:
    """The check with bounds that these findings meet, and the changes in words."""
    overrides, steps = list(check.overrides), []
    for place, override in enumerate(overrides):
        if bounds := _bounds(check, breaches.filter(_is_under(override))):
            overrides[place] = override.model_copy(update=bounds)
            steps.append(f"set {_in_words(bounds)} in the override for {shortened(segment_name(override.where))}")
    plain = breaches.filter(pl.col("override").is_null())
    general, exceptional = (plain, plain.clear()) if check.only else _parted(plain)
    if bounds := _bounds(check, general):
        check = check.model_copy(update=bounds)
        steps.insert(0, f"set {_in_words(bounds)}")
    # A crossing comes before its parent, whose override would match it too.
    for finding in exceptional.sort(pl.col("segment").str.len_chars(), descending=True).iter_slices(1):
        if bounds := _bounds(check, finding):
            overrides.append(Override.model_validate({"where": json.loads(finding["segment"][0]), **bounds}))
            steps.append(f"give {shortened(finding['name'][0])} an override with {_in_words(bounds)}")
    return (check.model_copy(update={"overrides": tuple(overrides)}) if overrides else check), steps


def _parted(breaches: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Those that the check's own bound gives way to, and the few that get an override.

    A bound that sank to one far segment would let all the others sink unnoticed.
    """
    is_whole = pl.col("segment") == "{}"
    if breaches.height <= MOST_OVERRIDES and breaches.filter(is_whole).is_empty():
        return breaches.clear(), breaches
    depth = pl.max_horizontal(pl.col("min") - pl.col("low"), pl.col("high") - pl.col("max"))
    is_among_deepest = (depth.rank("ordinal", descending=True) <= MOST_OVERRIDES) & ~is_whole
    is_far = (depth > FURTHER * depth.filter(~is_among_deepest).max()).fill_null(False)
    return breaches.filter(~is_far), breaches.filter(is_far)


def _any_model_meets(check: Check) -> bool:
    least, greatest = METRICS[check.metric].range
    ranges = {"value": (least, greatest), "ratio": (0, math.inf), "difference": (least - greatest, greatest - least)}
    (least, greatest), (lower, upper) = ranges[check.kind], check.bounds()
    return (lower is None or lower <= least) and (upper is None or upper >= greatest)


def _is_under(override: Override) -> pl.Expr:
    where, until = (pl.col("override").struct[name] for name in ("where", "until"))
    return (where == json.dumps(override.where)) & until.eq_missing(override.until and str(override.until))


def _bounds(check: Check, breaches: pl.DataFrame) -> dict[str, float]:
    """Those that every finding's `low` and `high` would meet, to three figures."""
    low, high = pl.col("low").round(DECIMALS), pl.col("high").round(DECIMALS)
    under, over = breaches.select(low.filter(low < pl.col("min")).min(), high.filter(high > pl.col("max")).max()).row(0)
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
