"""How many more cases would settle a finding. For an uncertain one that is found by a search on its interval."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
import polars as pl

from segmentgate.gate.columns import LEAST_SUPPORT, rounded
from segmentgate.gate.measured_checks import MeasuredCheck, passing_level
from segmentgate.metrics.confusion import Floats, Integers, SampleScale
from segmentgate.metrics.intervals import IntervalFn, Level
from segmentgate.metrics.measurements import defined

# The possible answers: 0, and every number of two significant figures.
_LADDER = np.concatenate([np.arange(100.0), *(np.arange(10, 100) * 10.0**power for power in range(1, 14))])
# After so many guesses, the search halves what is left.
_GUESSES = 8
# For chosen findings and their scale: how far the interval reaches, as a multiple of the room that it has.
_Overreach = Callable[[Integers, SampleScale], Floats]


def more_cases(decided: pl.DataFrame, measured_checks: Sequence[MeasuredCheck]) -> pl.Expr:
    """How much more support would settle each finding, if its value stayed where it is."""
    to_settle = np.full(decided.height, np.nan)
    uncertain = pl.col("reason") == "uncertain"
    for number in decided.select(pl.col("number").filter(uncertain).unique()).to_series():
        own = decided["number"] == number
        to_settle[own.to_numpy()] = _to_settle(decided.filter(own), measured_checks[number])
    # No number of cases makes up for too small a share of the rows.
    least = [None if each.evidence.least_share else each.evidence.least_cases for each in measured_checks]
    needed = pl.lit(pl.Series(least, dtype=pl.Int64)).gather("number")
    return (
        pl.when(pl.col("reason") == "low_support")
        .then(needed - LEAST_SUPPORT)
        .when(uncertain, ~on_a_bound())
        .then(defined(to_settle).cast(pl.Int64))
    )


def on_a_bound() -> pl.Expr:
    """An interval that straddles the value then straddles the bound, however narrow it gets."""
    value, low, high, lower, upper = rounded("value", "low", "high", "min", "max")
    on_lower, on_upper = (value == lower) & (low < lower), (value == upper) & (high > upper)
    return (on_lower | on_upper).fill_null(False)


@np.errstate(all="ignore")
def _to_settle(findings: pl.DataFrame, measured_check: MeasuredCheck) -> Floats:
    """For each finding of one check: NaN unless it is uncertain, and more cases of the same kind would settle it."""
    value, support = findings.select("value", LEAST_SUPPORT).cast(pl.Float64).to_numpy().T
    cases = np.full(findings.height, np.nan)
    for chosen, level, floor, ceiling in searches(findings, measured_check):
        overreach = overreach_of(measured_check.measure.interval_fn(level), value, floor, ceiling)
        cases[chosen] = _fewest(overreach, chosen, support[chosen])
    return cases


def rounded_up(numbers: Floats) -> Floats:
    """To two significant figures, or to NaN."""
    return np.asarray(np.append(_LADDER, np.nan)[np.searchsorted(_LADDER, numbers)])


def searches(findings: pl.DataFrame, measured_check: MeasuredCheck) -> Iterator[tuple[Integers, Level, Floats, Floats]]:
    """The uncertain findings of one check, with the level and the limits that their intervals must keep to."""
    uncertain = findings["reason"].eq_missing("uncertain").to_numpy()
    value, lower, upper = findings.select("value", "min", "max").cast(pl.Float64).to_numpy().T
    evidence = measured_check.evidence
    plain = passing_level(evidence)
    proof = Level.of(evidence.confidence).shared(np.maximum(findings["family_size"].to_numpy(), evidence.rivals))
    # A value within its bounds is settled by passing, and one outside by failing, which takes the wider interval.
    under, over = value < lower, value > upper
    kinds = (
        (~(under | over), plain, lower, upper),
        (under | over, proof, np.where(over, upper, np.nan), np.where(under, lower, np.nan)),
    )
    for wanted, level, floor, ceiling in kinds:
        if len(chosen := np.flatnonzero(wanted & uncertain)):
            yield chosen, level, floor, ceiling


def overreach_of(interval_fn: IntervalFn, value: Floats, floor: Floats, ceiling: Floats) -> _Overreach:
    def overreach(chosen: Integers, sample_scale: SampleScale) -> Floats:
        (low, high), centre = interval_fn(chosen, sample_scale), value[chosen]
        in_room = np.fmax((centre - low) / (centre - floor[chosen]), (high - centre) / (ceiling[chosen] - centre))
        # An infinite value has room without end, so only how far the interval overshoots can tell.
        return np.where(np.isinf(centre), np.exp(np.fmax(floor[chosen] - low, high - ceiling[chosen])), in_room)

    return overreach


def _fewest(overreach: _Overreach, chosen: Integers, support: Floats) -> Floats:
    """The first rung at which the interval fits.

    An interval narrows about as a power of the rows, so this is the secant method on logarithms, within a bracket.
    """
    too_few, enough = np.zeros(len(chosen), int), np.full(len(chosen), len(_LADDER))
    size, excess = np.zeros(len(chosen)), np.log(overreach(chosen, np.ones(len(chosen))))
    slope = np.full(len(chosen), -0.5)
    guesses = 0
    while len(at := np.flatnonzero(enough - too_few > 1)):
        guess = support[at] * np.expm1(size[at] - excess[at] / slope[at])
        guided = np.isfinite(guess) & (slope[at] < 0) & (guesses < _GUESSES)
        rung = np.where(guided, np.searchsorted(_LADDER, guess), (too_few[at] + enough[at]) // 2)
        rung = np.clip(rung, too_few[at] + 1, enough[at] - 1)
        sample_scale = 1 + _LADDER[rung] / support[at]
        found = np.log(overreach(chosen[at], sample_scale))
        fits = found <= 0
        too_few[at], enough[at] = np.where(fits, too_few[at], rung), np.where(fits, rung, enough[at])
        slope[at] = (found - excess[at]) / (np.log(sample_scale) - size[at])
        size[at], excess[at] = np.log(sample_scale), found
        guesses += 1
    return np.asarray(np.append(_LADDER, np.nan)[enough])
