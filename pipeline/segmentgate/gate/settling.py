"""How many more cases would settle an uncertain finding, found by asking its interval what more cases would give."""

from collections.abc import Callable, Sequence

import numpy as np
import polars as pl

from segmentgate.gate.drafts import Draft
from segmentgate.metrics.confusion import Floats, Integers
from segmentgate.metrics.intervals import Level, Outlook

# The possible answers: 0, and every number of two significant figures.
_LADDER = np.concatenate([np.arange(100.0), *(np.arange(10, 100) * 10.0**power for power in range(1, 14))])
# After so many guesses, the search halves what is left.
_GUESSES = 8
# For chosen findings and their growth: how far the interval reaches, as a multiple of the room that it has.
_Overreach = Callable[[Integers, Floats], Floats]


@np.errstate(all="ignore")
def cases_to_settle(decided: pl.DataFrame, drafts: Sequence[Draft]) -> pl.Series:
    """An entry for each finding; null unless it is uncertain and more cases of the same kind would settle it."""
    cases = np.full(decided.height, np.nan)
    uncertain = decided["reason"].eq_missing("uncertain").to_numpy()
    for number in decided["number"].filter(uncertain).unique():
        places = np.flatnonzero(decided["number"].to_numpy() == number)
        draft = drafts[number]
        level = Level.of(draft.evidence.confidence)
        proof = Level(level.tail / decided["sharing"].to_numpy()[places], exact=True)
        support = pl.min_horizontal("support", "reference_support")
        findings = decided[places].select("value", "min", "max", support).cast(pl.Float64)
        value, lower, upper, rows = findings.to_numpy().T
        # A value within its bounds is settled by passing, and one outside by failing, which takes the wider interval.
        under, over = value < lower, value > upper
        searches = (
            (~(under | over), level, lower, upper),
            (under | over, proof, np.where(over, upper, np.nan), np.where(under, lower, np.nan)),
        )
        for wanted, asked, floor, ceiling in searches:
            if len(chosen := np.flatnonzero(wanted & uncertain[places])):
                overreach = _overreach(draft.measure.outlook(asked), value, floor, ceiling)
                cases[places[chosen]] = _fewest(overreach, chosen, rows[chosen])
    return pl.Series(cases, nan_to_null=True).cast(pl.Int64)


def _overreach(outlook: Outlook, value: Floats, floor: Floats, ceiling: Floats) -> _Overreach:
    def overreach(chosen: Integers, growth: Floats) -> Floats:
        (low, high), centre = outlook(chosen, growth), value[chosen]
        in_room = np.fmax((centre - low) / (centre - floor[chosen]), (high - centre) / (ceiling[chosen] - centre))
        # An infinite value has room without end, so only how far the interval overshoots can tell.
        return np.where(np.isinf(centre), np.exp(np.fmax(floor[chosen] - low, high - ceiling[chosen])), in_room)

    return overreach


def _fewest(overreach: _Overreach, chosen: Integers, support: Floats) -> Floats:
    """The first rung at which the interval fits. An interval narrows about as a power of the rows, which guides it."""
    too_few, enough = np.zeros(len(chosen), int), np.full(len(chosen), len(_LADDER))
    size, excess = np.zeros(len(chosen)), np.log(overreach(chosen, np.ones(len(chosen))))
    slope = np.full(len(chosen), -0.5)
    guesses = 0
    while len(at := np.flatnonzero(enough - too_few > 1)):
        guess = support[at] * np.expm1(size[at] - excess[at] / slope[at])
        guided = np.isfinite(guess) & (slope[at] < 0) & (guesses < _GUESSES)
        rung = np.where(guided, np.searchsorted(_LADDER, guess), (too_few[at] + enough[at]) // 2)
        rung = np.clip(rung, too_few[at] + 1, enough[at] - 1)
        growth = 1 + _LADDER[rung] / support[at]
        found = np.log(overreach(chosen[at], growth))
        fits = found <= 0
        too_few[at], enough[at] = np.where(fits, too_few[at], rung), np.where(fits, rung, enough[at])
        slope[at] = (found - excess[at]) / (np.log(growth) - size[at])
        size[at], excess[at] = np.log(growth), found
        guesses += 1
    return np.asarray(np.append(_LADDER, np.nan)[enough])
