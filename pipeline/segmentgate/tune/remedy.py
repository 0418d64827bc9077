"""Where no threshold passes: the changes to the checks with which one would."""

import json
import math
from dataclasses import dataclass
from decimal import ROUND_CEILING, ROUND_FLOOR, Context
from itertools import combinations

import polars as pl

from segmentgate.config.checks import Check, Evidence, Override
from segmentgate.config.writing import as_section, as_yaml
from segmentgate.gate.assessment import Assessment
from segmentgate.gate.columns import BLOCKS, DECIMALS
from segmentgate.gate.doubts.passes import THIN_SUPPORT, doubts_thin
from segmentgate.phrases import number_text, quoted, segment_name, shortened
from segmentgate.rows.profile import as_written
from segmentgate.tune.choice import FURTHER, MOST_OVERRIDES
from segmentgate.tune.sweep import JUDGED, value_range

_ALLOWABLE = {"low_support", "undefined"}


@dataclass(frozen=True)
class Remedy:
    threshold: float
    changes: list[str]
    checks: tuple[Check, ...]
    # The furthest that a check's own bound moves, and so that of every segment.
    given_way: float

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
    """None where rows are absent or unusable, or a bound could no longer fail. The caller must verify it."""
    blockers = missed.findings.filter(BLOCKS)
    config, checks, changes = missed.config, list(missed.config.checks), list[str]()
    given_way = 0.0
    for (number,), own in blockers.partition_by("number", as_dict=True).items():
        check, gaps = checks[number], own.filter(~JUDGED)
        if not (reasons := set(gaps["reason"])) <= _ALLOWABLE:
            return None
        breaches = own.filter(JUDGED)
        if config.evidence_for(check).decide_by == "value":
            breaches = breaches.with_columns(low="value", high="value")
        checks[number], steps = _relaxed(check, breaches)
        if _idle_bounds(checks[number]) > _idle_bounds(check):
            return None
        pairs = zip(check.bounds(), checks[number].bounds(), strict=True)
        given_way = max(given_way, *(abs((new or 0) - (old or 0)) for old, new in pairs))
        if reasons:
            checks[number] = _with_evidence(
                checks[number], allow=sorted(reasons.union(config.evidence_for(check).allow))
            )
            steps.append(f"allow {' and '.join(sorted(reasons))}, which leaves {gaps.height:,} unjudged")
        changes += [f"In {quoted([check.title])}, {step}." for step in steps]
    for number, least in _thin_passes(missed).items():
        checks[number] = _with_evidence(checks[number], min_support=least)
        step = f"set `min_support: {least}`, which takes a pass on so few cases"
        changes.append(f"In {quoted([config.checks[number].title])}, {step}.")
    return Remedy(threshold, changes, tuple(checks), given_way) if changes else None


def _relaxed(check: Check, breaches: pl.DataFrame) -> tuple[Check, list[str]]:
    """The check with bounds that these findings meet, and the changes in words."""
    overrides, steps = list(check.overrides), []
    for place, override in enumerate(overrides):
        if bounds := _bounds(check, breaches.filter(_is_under(override))):
            overrides[place] = override.model_copy(update=bounds)
            steps.append(f"set {_in_words(bounds)} in the override for {shortened(segment_name(override.where))}")
    plain = breaches.filter(pl.col("override").is_null())
    general, exceptional = (plain, plain.clear()) if check.only else _parted(_with_roots(plain))
    if bounds := _bounds(check, general):
        check = check.model_copy(update=bounds)
        steps.insert(0, f"set {_in_words(bounds)}")
    for group in exceptional.sort("root").partition_by("root") if exceptional.height else ():
        if bounds := _bounds(check, group):
            where = json.loads(group["root"][0])
            overrides.append(Override.model_validate({"where": where, **bounds}))
            steps.append(f"give {shortened(segment_name(where))} an override with {_in_words(bounds)}")
    return (check.model_copy(update={"overrides": tuple(overrides)}) if overrides else check), steps


def _with_roots(breaches: pl.DataFrame) -> pl.DataFrame:
    """Each with the widest segment among them that it lies in, whose override would cover it too."""
    texts: dict[frozenset[tuple[str, str | None]], str]
    texts = {frozenset(json.loads(text).items()): text for text in breaches["segment"]}

    def root(segment: frozenset[tuple[str, str | None]]) -> str:
        parts = (frozenset(part) for size in range(1, len(segment)) for part in combinations(sorted(segment), size))
        return next((texts[part] for part in parts if part in texts), texts[segment])

    roots = {text: root(segment) for segment, text in texts.items()}
    return breaches.with_columns(root=pl.col("segment").replace(roots))


def _parted(breaches: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Those that the check's own bound gives way to, and the few that get an override.

    A bound that sank to one far segment would let all the others sink unnoticed.
    """
    is_whole = pl.col("segment") == "{}"
    if breaches["root"].n_unique() <= MOST_OVERRIDES and breaches.filter(is_whole).is_empty():
        return breaches.clear(), breaches
    depth = pl.max_horizontal(pl.col("min") - pl.col("low"), pl.col("high") - pl.col("max"))
    depth = depth.max().over("root")
    deepest = pl.col("root").sort_by(depth, descending=True, maintain_order=True).unique(maintain_order=True)
    is_among_deepest = pl.col("root").is_in(deepest.head(MOST_OVERRIDES).implode()) & ~is_whole
    is_far = (depth > FURTHER * depth.filter(~is_among_deepest).max()).fill_null(False)
    return breaches.filter(~is_far), breaches.filter(is_far)


def _idle_bounds(check: Check) -> int:
    """How many of its bounds, and of its overrides', any model meets."""
    ends = value_range(check)
    pairs = (check.bounds(), *(override.pair(check.kind) for override in check.overrides))
    return sum(bound == end for pair in pairs for bound, end in zip(pair, ends, strict=True))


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


def _thin_passes(missed: Assessment) -> dict[int, int]:
    """The checks that would be left with the doubt `thin_pass`, and the least support that each judges."""
    config = missed.config
    is_accepted = any(item.doubt == "thin_pass" and not item.where for item in config.accept)
    if is_accepted or not config.strict:
        return {}
    support = pl.min_horizontal("support", pl.col("comparison").struct["reference_support"])
    least = missed.findings.filter("blocking", JUDGED, support < THIN_SUPPORT).group_by("number").agg(support.min())
    return {
        number: cases
        for number, cases in sorted(least.rows())
        if doubts_thin(config.evidence_for(config.checks[number]))
    }


def _with_evidence(check: Check, **keys: object) -> Check:
    own = check.evidence.model_dump(exclude_unset=True) if check.evidence else {}
    return check.model_copy(update={"evidence": Evidence.model_validate(own | keys)})
