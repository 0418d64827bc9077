"""Each finding as a sentence with its counts, built a column at a time."""

import re
from string import Formatter

import polars as pl

from segmentgate.config.checks import EXTREMES, Check
from segmentgate.config.model import Config
from segmentgate.gate.columns import COARSE_SCORES, DECIMALS, rounded
from segmentgate.gate.sample_size import on_a_bound
from segmentgate.metrics.classes import NO_CLASS
from segmentgate.metrics.methods import WEIGHTLESS
from segmentgate.metrics.registry import METRICS
from segmentgate.metrics.views.of_checks import Thresholds
from segmentgate.phrases import ROUNDING_ERROR, threshold_text


def message(check: Check, config: Config, reason: str | None, thresholds: Thresholds | None) -> pl.Expr:
    """For findings of one check that share a reason."""
    who = pl.col("name") + (", class " + pl.col("class_name")).fill_null("")
    if reason in ("missing", "invalid_rows"):
        cause = _why_missing(check, config) if reason == "missing" else _why_invalid(check)
        return pl.format("{}: {}, because {}.", who, pl.lit(_cannot_be_judged(check)), cause)
    if reason == COARSE_SCORES:
        estimate = (", at about " + _number(pl.col("value"))).fill_null("")
        cause = pl.lit("the bins in which scores were stored leave it open")
        return pl.format(
            "{}: {}, because {}{}; {}.", who, pl.lit(_cannot_be_judged(check)), cause, estimate, _bounds(check)
        )
    if thresholds and thresholds.model is None:
        return who + f": {check.measure} is undefined, because no score meets that condition on the whole table."
    if thresholds:
        who += _at(check, thresholds)
    if reason == "undefined":
        return pl.format("{}: {}.", who, _undefined(check, config))
    statement = _statement(check, config)
    if reason == "low_support":
        return pl.format("{}: {}; {}.", who, statement, _support_needed(check, config))
    if check.against:
        statement += _comparison(check)
    evidence = config.evidence_for(check)
    if evidence.decide_by == "interval":
        statement += _interval(evidence.percent)
    sentence = pl.format("{}: {}; {}.", who, statement, _bounds(check))
    if reason != "uncertain":
        return sentence
    return sentence + (_what_would_settle_it if config.sampled_by is None else _what_to_label)(check, config)


def _at(check: Check, thresholds: Thresholds) -> str:
    """The thresholds that were chosen. A fixed one is in the name of the measure."""
    if check.at and check.at.threshold is not None:
        return ""
    chosen = f", at threshold {threshold_text(thresholds.model)}"
    if check.against == "baseline":
        chosen += f" (the baseline's: {threshold_text(thresholds.baseline)})"
    return chosen


def _statement(check: Check, config: Config) -> pl.Expr:
    metric = METRICS[check.metric]
    phrase = metric.phrase(config.task)
    if config.sampled_by is not None and not metric.uses_unlabeled:
        phrase += ", in the sample"
    elif config.columns.weight and check.weighted:
        phrase += ", before weighting"
    if check.within and not phrase.endswith("weighting"):
        phrase += ", before pooling"
    pieces = []
    for text, name, _, _ in Formatter().parse(phrase):
        singular = re.sub(r"\b(row|positive|negative)s\b", r"\1", text)
        pieces.append(pl.lit(text) if singular == text else _either(pl.col("support") == 1, singular, text))
        pieces += [_count(pl.col(name))] if name else []
    return pl.format("{} is {} ({})", pl.lit(check.measure), _number(pl.col("own_value")), pl.concat_str(pieces))


def _reference(check: Check) -> pl.Expr:
    if check.against == "baseline":
        return pl.lit("the baseline")
    return pl.lit("the whole table") if check.against == "overall" else pl.col("reference_name")


def _comparison(check: Check) -> pl.Expr:
    value, reference = pl.col("value"), _reference(check)
    if check.against in EXTREMES:
        reference = f"the {check.against} (" + reference + ")"
    if check.kind == "ratio":
        result = pl.when(value.is_finite()).then("a ratio of " + _number(value)).otherwise(pl.lit("an infinite ratio"))
    else:
        result = "a difference of " + _either(value.round(DECIMALS) > 0, "+", "") + _number(value)
    if check.within:
        compared = (pl.col("compared") * 100 + 1e-9).floor().cast(pl.Int64)
        result = pl.format("{}, where {}% of its rows had a counterpart", result + check.strata, compared)
    return pl.format(" against {} for {}, {}", _number(pl.col("reference_value")), reference, result)


def _interval(percent: str) -> pl.Expr:
    low, high = _number(pl.col("low"), pl.col("high")), _number(pl.col("high"), pl.col("low"))
    return pl.format(", {} interval {} to {}", pl.lit(percent), low, high)


def _bounds(check: Check) -> pl.Expr:
    """Worded once for the check and once for each override, and then handed to the findings."""
    kind = "" if check.kind == "value" else f" {check.kind}"
    lower, upper = _padded(pl.col("min")), _padded(pl.col("max"))
    words = pl.coalesce(
        pl.format(f"the{kind or ' value'} must be from {{}} to {{}}", lower, upper),
        f"the minimum{kind} is " + lower,
        f"the maximum{kind} is " + upper,
    )
    pairs = [check.bounds(), *map(check.bounds, check.overrides)]
    own, *others = pl.DataFrame(pairs, {"min": pl.Float64, "max": pl.Float64}, orient="row").select(words).to_series()
    if not others:
        return pl.lit(own)
    others = [text + " by an override" * bool(item.kinds) for text, item in zip(others, check.overrides, strict=True)]
    override = pl.col("override_number")
    bounds = override.replace_strict(dict(enumerate(others)), default=own)
    softened = override.is_in(check.softening) & (pl.col("status") != "passed")
    return pl.when(softened).then(bounds + ", and an override makes this a warning").otherwise(bounds)


def _more(check: Check, config: Config) -> pl.Expr:
    """In the metric's own support, which is seldom all the rows."""
    several = METRICS[check.metric].cases(config.task)
    one = re.sub(r"\b(row|positive|negative)s\b", r"\1", several).replace("that have", "that has")
    return _count(pl.col("more_cases")) + " more " + _either(pl.col("more_cases") == 1, one, several)


def _support_needed(check: Check, config: Config) -> pl.Expr:
    evidence = config.evidence_for(check)
    if evidence.least_share:
        is_small = pl.col("row_share") < evidence.least_share
        who = pl.when(is_small).then(pl.lit("it")).otherwise(_reference(check))
        return who + f" holds under {evidence.min_support} of the table's rows, which judging it takes"
    needed = f"judging it takes a support of {evidence.least_cases:,}, so " + _more(check, config)
    if check.against is None:
        return needed
    reference_lacks_more = pl.col("support") > pl.col("reference_support")
    return pl.when(reference_lacks_more).then(needed + " in " + _reference(check)).otherwise(needed)


def _what_would_settle_it(check: Check, config: Config) -> pl.Expr:
    without_a_guess = _either(
        on_a_bound(), " It is so near the bound that more cases may not settle it.", " More cases may settle it."
    )
    more = _more(check, config) + (", in new clusters," if config.columns.cluster else "")
    return pl.coalesce(pl.format(" About {} would settle it.", more), without_a_guess)


def _what_to_label(check: Check, config: Config) -> pl.Expr:
    rows, counts = pl.col("more_rows"), map(_count, (pl.col("stratum_labelled"), pl.col("stratum_rows")))
    more = pl.format(" About {} more {} would settle it.", _count(rows), _either(rows == 1, "label", "labels"))
    stratum = pl.format(" The stratum {} holds it open, with {} of {} rows labelled.", "stratum_name", *counts)
    in_vain = pl.when(pl.col("stratum_name").is_not_null(), ~on_a_bound()).then(
        pl.lit(" Labels alone may not settle it.")
    )
    return pl.coalesce(more, in_vain, _what_would_settle_it(check, config)) + stratum.fill_null("")


def _cannot_be_judged(check: Check) -> str:
    if check.against is None:
        return f"{check.measure} cannot be judged"
    if isinstance(check.against, dict):
        return f"{check.measure} cannot be compared with {check.reference_name}"
    reference = "whole table" if check.against == "overall" else check.against
    return f"{check.measure} cannot be compared with the {reference}"


def _why_missing(check: Check, config: Config) -> pl.Expr:
    absent, no_class = pl.lit("it has no rows"), pl.lit("no row has that class")
    if check.against in (None, "baseline", "overall"):
        other = no_class
    else:
        only_nulls = pl.col("unknown") & pl.lit(check.against in EXTREMES)
        alone = _either(
            only_nulls,
            "every segment of its segmentation has a null" + (" or unknown value" if config.unknown else " value"),
            "there is no other segment to compare",
        )
        other = pl.when(pl.col("reference").is_null()).then(alone).otherwise(no_class)
    if check.uses_baseline and config.stored_baseline:
        earlier = pl.col("baseline_present")
        runs = "the baseline run" if config.baseline_run else "the earlier runs that make the baseline"
        absent = pl.when(earlier).then(pl.lit(f"it is in {runs} and has no rows now")).otherwise(absent)
        other = pl.when(earlier).then(other).otherwise(pl.lit(f"it is not in {runs}"))
    return pl.when("present").then(other).otherwise(absent)


def _why_invalid(check: Check) -> pl.Expr:
    invalid, total = pl.col("invalid"), pl.sum_horizontal("rows", "invalid", "unlabeled")
    some = pl.format("{} of its {} rows {} invalid", _count(invalid), _count(total), _either(invalid == 1, "is", "are"))
    own = pl.when(total == 1).then(pl.lit("its only row is invalid")).otherwise(some)
    if check.against is None and not check.is_expected:
        return own
    other = _reference(check)
    if check.is_expected:
        other = pl.when("baseline_too_many_invalid").then(pl.lit("the baseline")).otherwise(other)
    return pl.when("too_many_invalid").then(own).otherwise("too many rows of " + other + " are invalid")


def _undefined(check: Check, config: Config) -> pl.Expr:
    own = f"{check.measure} is undefined, because " + _why_undefined(check, config)
    if check.against is None:
        return own
    shared = _either(pl.col("own_value") == 0, "0", "infinity")
    alike = pl.format(f"it is {{}} for {{}} too, so the {check.kind} is undefined", shared, _reference(check))
    cause = pl.when(pl.col("reference_value").is_null()).then("it is undefined for " + _reference(check))
    compared = pl.format("{}, but {}", _statement(check, config), cause.otherwise(alike))
    return pl.when(pl.col("own_value").is_null()).then(own).otherwise(compared)


def _why_undefined(check: Check, config: Config) -> pl.Expr:
    metric, labelled, unlabeled = METRICS[check.metric], pl.col("rows"), pl.col("unlabeled")
    needs_labels = not metric.uses_unlabeled or bool(config.columns.weight and check.weighted)
    return (
        pl.when(labelled + unlabeled == 0)
        .then(pl.lit("it has no valid rows"))
        .when((labelled == 0) & pl.lit(needs_labels and not metric.is_expected))
        .then(pl.lit("it has no labelled rows"))
        .when(pl.col("compared") == 0)
        .then(pl.lit(f"none of its cases has a counterpart{check.strata}"))
        .when(pl.lit(metric.per_class) & (pl.col("class_number") == NO_CLASS))
        .then(pl.lit(WEIGHTLESS))
        .otherwise(pl.lit(metric.lack(config.task, bool(config.columns.weight) and check.weighted)))
    )


def _either(condition: pl.Expr, then: str, otherwise: str) -> pl.Expr:
    return pl.when(condition).then(pl.lit(then)).otherwise(pl.lit(otherwise))


def _number(value: pl.Expr, *others: pl.Expr) -> pl.Expr:
    """Two decimals, or as many as it takes to stay near the value and to tell it from a bound, 1 and the `others`."""
    marks = [*rounded("min", "max"), pl.lit(1)]

    def clear_at(places: int) -> pl.Expr:
        short, exact = value.round(places), value.round(DECIMALS)
        sides = (((short - mark).sign() == (exact - mark).sign()).fill_null(True) for mark in marks)
        apart = (short.ne_missing(other.round(places)) | (short == exact) for other in others)
        return pl.all_horizontal((short - exact).abs() <= ROUNDING_ERROR * exact.abs(), *sides, *apart)

    shown = pl.coalesce(*(pl.when(clear_at(n)).then(value.round(n)) for n in (2, 3, 4, 6)), value.round(DECIMALS))
    return pl.when(value.is_infinite()).then(_either(value > 0, "infinity", "-infinity")).otherwise(_padded(shown))


def _padded(value: pl.Expr) -> pl.Expr:
    text = pl.when(value == 0).then(pl.lit("0.0")).otherwise(value.cast(pl.String))
    return pl.when(text.str.slice(-2, 1) == ".").then(text + "0").otherwise(text)


def _count(number: pl.Expr) -> pl.Expr:
    digits = number.cast(pl.String)
    grouped = pl.when(number >= 1000).then(digits).str.reverse().str.replace_all(r"(\d{3})\B", "$1,").str.reverse()
    return pl.coalesce(grouped, digits)
