"""The columns of the frames that the gate hands on: findings as measured, as decided, and as readers get them."""

from collections.abc import Mapping

import polars as pl

from segmentgate.config.checks import REASONS

# Values and bounds are compared at so many decimal places.
DECIMALS = 12
# The one reason that no config can allow.
COARSE_SCORES = "coarse_scores"
STATUS, REASON = pl.Enum(["passed", "failed", "inconclusive"]), pl.Enum([*REASONS, COARSE_SCORES])
_TEXT, _NUMBER, _COUNT, _INDEX, _FLAG = pl.String(), pl.Float64(), pl.Int64(), pl.Int32(), pl.Boolean()

# A finding has a flag under the name of each.
FINDING_DOUBTS = (
    "proven_breach",
    "unexpected_undefined",
    "unanswered_rows",
    "selective_labels",
    "thin_pass",
    "few_compared",
)


def accepts(kind: str) -> str:
    """The flag that says whether the config accepts that doubt in the finding's segment."""
    return f"accepts_{kind}"


# `id`, `reference` and `whole` number segments, and `number` the check. `reason` is null where it can be judged.
MEASURED = {
    **dict.fromkeys(("id", "reference", "whole", "support", "reference_support", "tp", "fp", "fn", "part"), _COUNT),
    **dict.fromkeys(("number", "class_number", "override_number"), _INDEX),
    **dict.fromkeys(("value", "low", "high", "own_value", "reference_value", "min", "max", "expected"), _NUMBER),
    **dict.fromkeys(("blocking", *FINDING_DOUBTS, *map(accepts, FINDING_DOUBTS)), _FLAG),
    # The value if invalid rows counted, and if the labelled rows stood for all.
    **dict.fromkeys(("with_invalid", "over_all_rows"), _NUMBER),
    # With `within`: the share of the segment that had a counterpart.
    "compared": _NUMBER,
    # Whether a pass would not survive the rows that were chosen and left blank being errors.
    "rests_on_blanks": _FLAG,
    "reason": REASON,
}
# What the judge sees. `gx_unjudged` marks every finding that blocks. Unless `strict` is off there is also `gx_doubts`.
GX_COLUMNS = {
    **{f"gx_{name}": _NUMBER for name in ("low", "high", "proof_low", "proof_high", "min", "max", "unjudged", "zero")},
    **dict.fromkeys(("gx_min_check", "gx_max_check"), _COUNT),
}
# Segment `breached_by` would break its bound, with `breach_value`, if the small `breached_against` were the extreme.
SMALL_BREACH = {"breached_by": _COUNT, "breached_against": _COUNT, "breach_value": _NUMBER}
DECIDED = {
    **(MEASURED | GX_COLUMNS | SMALL_BREACH),
    "status": STATUS,
    "allowed": _FLAG,
    # How many findings share the allowance for false alarms with this one.
    "family_size": _COUNT,
    # Whether a doubt of its own blocks, and whether any doubt does.
    "doubted": _FLAG,
    "in_doubt": _FLAG,
    # Which of its check's pools proves its breach, where this run alone does not.
    "pool": _INDEX,
}

OVERRIDE = pl.Struct(dict.fromkeys(("where", "reason", "until"), _TEXT))
COMPARISON = pl.Struct(
    dict.fromkeys(("kind", "against", "reference"), _TEXT)
    | {"segment_value": _NUMBER, "reference_value": _NUMBER, "reference_support": _COUNT}
)
PUBLIC_COLUMNS = {
    **dict.fromkeys(("check", "metric", "segmentation", "segment", "class"), _TEXT),
    "status": STATUS,
    "reason": REASON,
    "allowed": _FLAG,
    "severity": _TEXT,
    "value": _NUMBER,
    "low": _NUMBER,
    "high": _NUMBER,
    "support": _COUNT,
    "min": _NUMBER,
    "max": _NUMBER,
    "override": OVERRIDE,
    "comparison": COMPARISON,
    "more_cases": _COUNT,
    "more_rows": _COUNT,
    "message": _TEXT,
}
# `name` is the segment's, and `rank` counts from the worst finding. `threshold` is that of a check with `at`.
FINDINGS = PUBLIC_COLUMNS | GX_COLUMNS | {"id": _COUNT, "number": _INDEX, "name": _TEXT, "blocking": _FLAG}
FINDINGS |= {"rank": _COUNT, "open_stratum": _TEXT, "threshold": _NUMBER, "pooled_runs": _COUNT, "compared": _NUMBER}

BLOCKS = pl.col("blocking") & (pl.col("status") != "passed") & ~pl.col("allowed")
# Neither an override nor an earlier run makes up for rows that are absent or unusable.
LACKS_ROWS = pl.col("reason").is_in(["missing", "invalid_rows"]).fill_null(False)
# A comparison is as well supported as its weaker side.
LEAST_SUPPORT = pl.min_horizontal("support", "reference_support")


def rounded(*names: str) -> list[pl.Expr]:
    return [pl.col(name).round(DECIMALS) for name in names]


def room(decide_by: str) -> pl.Expr:
    """How far a finding is inside its nearer bound. It is negative outside, and null for one that is not judged."""
    low, high = (pl.col(name if decide_by == "interval" else "value").round(DECIMALS) for name in ("low", "high"))
    lower, upper = rounded("min", "max")
    return pl.when(pl.col("reason").is_null()).then(pl.min_horizontal(low - lower, upper - high))


def declared(columns: Mapping[str, pl.DataType]) -> list[pl.Expr]:
    """Selects just these columns, and fails on a value that does not fit."""
    return [pl.col(name).cast(dtype) for name, dtype in columns.items()]
