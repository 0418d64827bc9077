"""Each finding as a sentence with its counts, built a column at a time."""

from string import Formatter

import polars as pl

from segmentgate.config.checks import Check
from segmentgate.config.model import Config
from segmentgate.metrics.registry import METRICS, Metric, Share

_LACKS = {
    ("tp", "fn"): "no row is labelled positive",
    ("tp", "fp"): "nothing was predicted positive",
    ("tn", "fp"): "no row is labelled negative",
    ("tn", "fn"): "nothing was predicted negative",
    ("tp", "fn", "fp"): "no row is labelled or predicted positive",
}


def more_cases(check: Check, config: Config) -> pl.Expr:
    """Roughly how much more support would settle a finding, if its value stayed where it is."""
    value, support = pl.col("value"), pl.min_horizontal("support", "reference_support")
    # An interval's width falls with the square root of the support.
    needs = [
        pl.when(value > pl.col("min")).then((value - pl.col("low")) / (value - pl.col("min"))),
        pl.when(value < pl.col("max")).then((pl.col("high") - value) / (pl.col("max") - value)),
    ]
    proofs = [
        pl.when(value < pl.col("min")).then((pl.col("gx_proof_high") - value) / (pl.col("min") - value)),
        pl.when(value > pl.col("max")).then((value - pl.col("gx_proof_low")) / (value - pl.col("max"))),
    ]
    on_bound = pl.any_horizontal(value.round(12) == pl.col("gx_min"), value.round(12) == pl.col("gx_max"))
    extra = support * (pl.coalesce(*proofs, pl.max_horizontal(needs)) ** 2 - 1)
    rough = pl.when(extra.is_finite() & ~on_bound.fill_null(False)).then(extra.ceil().clip(1, 1e15).round_sig_figs(2))
    return (
        pl.when(pl.col("reason") == "low_support")
        .then(config.evidence_for(check).min_support - support)
        .when(pl.col("reason") == "uncertain")
        .then(rough.round().cast(pl.Int64))
    )


def message(check: Check, config: Config, reason: str | None) -> pl.Expr:
    """For findings of one check that share a reason."""
    metric, evidence = METRICS[check.metric], config.evidence_for(check)
    who = pl.col("name") + (", class " + pl.col("class_name")).fill_null("")
    if reason == "missing":
        return pl.format(
            "{}: {} cannot be judged, because {}.", who, pl.lit(check.subject), _why_missing(check, config)
        )
    if reason == "invalid_rows":
        total = pl.sum_horizontal("rows", "invalid", "unlabeled")
        own = pl.format("{} of its {} rows are invalid", _count(pl.col("invalid")), _count(total))
        cause = pl.when("tainted").then(own).otherwise(pl.lit("too many rows of its reference are invalid"))
        return pl.format("{}: {} cannot be judged, because {}.", who, pl.lit(check.subject), cause)
    if reason == "undefined":
        return pl.format("{}: {} is undefined, because {}.", who, pl.lit(check.subject), _why_undefined(check, config))
    statement = _statement(check, metric, config)
    more = _count(pl.col("more_cases")) + pl.when(pl.col("more_cases") == 1).then(pl.lit(" more case")).otherwise(
        pl.lit(" more cases")
    )
    if reason == "low_support":
        side = (
            pl.when(pl.col("support") > pl.col("reference_support"))
            .then(pl.lit(" in the reference"))
            .otherwise(pl.lit(""))
        )
        needed = pl.lit(f"{evidence.min_support:,}")
        return pl.format("{}: {}; judging it takes a support of {}, so {}{}.", who, statement, needed, more, side)
    if evidence.decide_by == "interval":
        span = pl.format("{} to {}", _number(pl.col("low")), _number(pl.col("high")))
        statement = pl.format("{}, {} interval {}", statement, pl.lit(f"{evidence.confidence * 100:g}%"), span)
    sentence = pl.format("{}: {}; {}.", who, statement, _bounds(check))
    if reason == "uncertain":
        settle = pl.format(" About {} would settle it.", more)
        return sentence + settle.fill_null(" It is so near the bound that more cases may not settle it.")
    return sentence


def _statement(check: Check, metric: Metric, config: Config) -> pl.Expr:
    counts = pl.concat_str(
        piece
        for text, name, _, _ in Formatter().parse(
            metric.counts_phrase + (", before weighting" if config.columns.weight else "")
        )
        for piece in (pl.lit(text), *([_count(pl.col(name))] if name else []))
    )
    own = pl.format("{} is {} ({})", pl.lit(metric.name), _number(pl.col("own_value")), counts)
    if check.against is None:
        return own
    value, reference = pl.col("value"), _number(pl.col("reference_value"))
    source = {"baseline": pl.lit("the baseline"), "overall": pl.lit("the whole table")}.get(
        str(check.against), pl.col("reference_name")
    )
    if check.kind == "ratio":
        ratio = pl.when(value.is_finite()).then(_number(value) + " times").otherwise(pl.lit("against"))
        return pl.format("{}, {} the {} of {}", own, ratio, reference, source)
    signed = pl.when(value.round(12) > 0).then(pl.lit("+")).otherwise(pl.lit("")) + _number(value)
    return pl.format("{}, {} from the {} of {}", own, signed, reference, source)


def _bounds(check: Check) -> pl.Expr:
    kind = "" if check.kind == "value" else f" {check.kind}"
    lower, upper = (_padded(pl.col(name)) for name in ("min", "max"))
    bounds = pl.coalesce(
        pl.format(f"the{kind or ' value'} must be from {{}} to {{}}", lower, upper),
        f"the minimum{kind} is " + lower,
        f"the maximum{kind} is " + upper,
    )
    return pl.when(pl.col("override").is_null()).then(bounds).otherwise(bounds + " by an override")


def _why_missing(check: Check, config: Config) -> pl.Expr:
    absent, other = pl.lit("it has no rows"), pl.lit("there is no other segment to compare it with")
    if check.against == "baseline" and config.baseline_run:
        earlier = pl.col("baseline_present")
        absent = pl.when(earlier).then(pl.lit("it is in the baseline run and has no rows now")).otherwise(absent)
        other = pl.when(~earlier).then(pl.lit("it is not in the baseline run"))
    elif check.against in (None, "baseline", "overall"):
        other = pl.lit(None, pl.String)
    else:
        other = pl.when(pl.col("reference").is_null()).then(other)
    return pl.when(~pl.col("present")).then(absent).otherwise(other.fill_null("no row has that class"))


def _why_undefined(check: Check, config: Config) -> pl.Expr:
    method = METRICS[check.metric].method(config.task)
    cells = {*method.part, *method.rest} if isinstance(method, Share) else set()
    lack = next((text for key, text in _LACKS.items() if set(key) == cells), "its rows lack one of the classes")
    return (
        pl.when(pl.col("own_value").is_null() & (pl.col("rows") == 0))
        .then(pl.lit("it has no labelled rows"))
        .when(pl.col("own_value").is_null())
        .then(pl.lit(lack if check.metric != "mcc" else "its labels or its predictions are all one class"))
        .when(pl.col("reference_value").is_null())
        .then(pl.lit(f"the reference's {check.metric} is"))
        .otherwise(pl.lit("both sides are 0"))
    )


def _number(value: pl.Expr) -> pl.Expr:
    """Two decimals, or as many as it takes to tell the value from a bound, 0 or 1."""
    marks = (pl.col("gx_min"), pl.col("gx_max"), 0, 1)

    def clear_at(places: int) -> pl.Expr:
        rounded, exact = value.round(places), value.round(12)
        return pl.all_horizontal(((rounded - mark).sign() == (exact - mark).sign()).fill_null(True) for mark in marks)

    return _padded(pl.coalesce(*(pl.when(clear_at(n)).then(value.round(n)) for n in (2, 3, 4, 6)), value.round(12)))


def _padded(value: pl.Expr) -> pl.Expr:
    text = pl.when(value == 0).then(pl.lit("0.0")).otherwise(value.cast(pl.String))
    return pl.when(text.str.slice(-2, 1) == ".").then(text + "0").otherwise(text)


def _count(number: pl.Expr) -> pl.Expr:
    digits = number.cast(pl.String)
    grouped = pl.when(number >= 1000).then(digits).str.reverse().str.replace_all(r"(\d{3})\B", "$1,").str.reverse()
    return pl.coalesce(grouped, digits)
