"""The comparisons that a judge makes, in words that a person can read in the exported suite."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import polars as pl

from segmentgate.gate.measured_checks import MeasuredCheck
from segmentgate.phrases import number_text, printable

NOT_COVERED = -1
# The findings of check n that an override makes warnings are selected by this number minus n.
SOFTENED = -2


@dataclass(frozen=True)
class Assertion:
    """`larger` must be at least `smaller` in each row whose `selector` column holds `number`.

    A breach gives a finding the status `outcome`. `about` tells a program what `description` tells a person.
    """

    larger: str
    smaller: str
    selector: str
    number: int
    outcome: str
    blocking: bool
    description: str
    about: Mapping[str, object] = field(default_factory=dict, compare=False)


# Given the table and the assertions, returns for each assertion the positions of the rows that breach it.
Judge = Callable[[pl.DataFrame, Sequence[Assertion]], Sequence[Sequence[int]]]

# Every suite ever exported holds this comparison, and it knows no check by number. So `gx_unjudged` marks all that
# blocks, whatever the cause, and a stored suite fails on the findings of checks that it has never heard of.
NOTHING_BLOCKS = Assertion(
    "gx_zero", "gx_unjudged", "gx_zero", 0, "blocks", True, "No finding blocks the gate, whichever check it is of."
)
NO_OPEN_DOUBT = Assertion("gx_zero", "gx_doubts", "gx_zero", 0, "in doubt", True, "Each doubt is accepted.")


def of_check(number: int, measured_check: MeasuredCheck, table: pl.DataFrame) -> list[Assertion]:
    assertions = _of_bounds(
        number, measured_check, table, "each segment judged", blocking=measured_check.check.severity == "error"
    )
    if measured_check.check.softening:
        who = "each segment where an override makes it a warning"
        assertions += _of_bounds(SOFTENED - number, measured_check, table, who, blocking=False)
    return assertions


def _of_bounds(
    number: int, measured_check: MeasuredCheck, table: pl.DataFrame, who: str, *, blocking: bool
) -> list[Assertion]:
    check, evidence = measured_check.check, measured_check.evidence
    title, subject = f"{printable(check.title)}: in {who},", printable(check.subject)
    bounds = dict(zip(("min", "max"), check.bounds(), strict=True))
    about = {"check": check.title, "metric": check.metric} | bounds
    assertions = []
    for bound, side, passes, proof in (
        ("min", "at least", ("gx_low", "gx_min"), ("gx_proof_high", "gx_min")),
        ("max", "at most", ("gx_max", "gx_high"), ("gx_max", "gx_proof_low")),
    ):
        rows = (f"gx_{bound}_check", number)
        used = table[bound].filter(table[rows[0]] == number)
        if used.is_empty():
            continue
        claim = f"{subject} is {side} {_bound_text(bounds[bound], used)}."
        if evidence.decide_by == "value":
            assertions.append(Assertion(*passes, *rows, "failed", blocking, f"{title} {claim}", about))
        else:
            must_pass = blocking and "uncertain" not in evidence.allow
            assertions += [
                Assertion(*passes, *rows, "uncertain", must_pass, f"{title} the whole interval of {claim}", about),
                Assertion(*proof, *rows, "failed", blocking, f"{title} the data allow that {claim}", about),
            ]
    return assertions


def _bound_text(own: float | None, used: pl.Series) -> str:
    """Such as `0.8, or its override's 0.6 to 0.7`."""
    others = used.filter(used.ne_missing(own)).unique().sort()
    if own is not None and others.is_empty():
        return number_text(own)
    ends = " to ".join(dict.fromkeys(number_text(others[end]) for end in (0, -1)))
    return f"its override's {ends}" if own is None else f"{number_text(own)}, or its override's {ends}"
