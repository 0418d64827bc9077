"""How many labels each stratum gets, so that the most findings are likely to be settled.

A finding's load is the square of its interval's reach over the room that it has. It is settled below 1.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from segmentgate.metrics.confusion import Floats, Integers

_STEPS = 12
# So that a stratum which no finding needs still gets what the others cannot take.
_TRACE = 1e-9


@dataclass(frozen=True)
class Needs:
    """An entry for each finding and each stratum that has rows in its segment."""

    finding: Integers
    stratum: Integers
    rows: Floats
    # Summed over those rows, in units of the finding's room: their squared effects, and the effect if all were errors.
    variance: Floats
    stake: Floats
    # The part of `min_support` that they would give, if all had a label.
    support: Floats


class Allocation(NamedTuple):
    added: Integers
    # About how many findings it settles.
    worth: float


def allocate(needs: Needs, sizes: Floats, taken: Floats, budget: int) -> Allocation:
    """Neyman's allocation for a weighted sum of the loads. A finding weighs most while it is nearly settled."""
    least = _least(sizes, taken, budget)
    total = taken.sum() + budget
    labels = _filled(np.sqrt(sizes), least, sizes, total)
    for _ in range(_STEPS):
        load = _loads(needs, labels / sizes)
        variance = np.bincount(needs.finding, needs.variance * (sizes / labels.clip(0.1))[needs.stratum])
        # The slope of the chance of settling, and the load per unit of variance.
        pull = load / (1 + load) ** 2 / variance.clip(_TRACE)
        wanted = np.sqrt(sizes * np.bincount(needs.stratum, needs.variance * pull[needs.finding], len(sizes)))
        labels = (labels + _filled(wanted + _TRACE * (wanted.max() or 1) * np.sqrt(sizes), least, sizes, total)) / 2
    added = _whole(labels - taken, budget)
    return Allocation(added, float((1 / (1 + _loads(needs, (taken + added) / sizes))).sum()))


def _least(sizes: Floats, taken: Floats, budget: int) -> Floats:
    """A stratum with no label could hold anything, so each gets two or one, as far as half the budget goes."""
    for each, share in ((2, 0.5), (1, 1)):
        least = np.maximum(taken, np.minimum(sizes, each))
        if (least - taken).sum() <= share * budget:
            return least
    return taken


def _loads(needs: Needs, rates: Floats) -> Floats:
    """The reach has three parts: chance, one unseen error of the heaviest weight, and rows that no label stands for."""
    rate = rates[needs.stratum]
    stands_for = np.minimum(1 / rate.clip(_TRACE), needs.rows)
    spread = 1.96 * np.sqrt(np.bincount(needs.finding, needs.variance * stands_for))
    unseen = np.zeros(len(spread))
    np.maximum.at(unseen, needs.finding, stands_for * needs.stake / needs.rows)
    unknown = np.bincount(needs.finding, needs.stake * (1 - rate) ** needs.rows)
    reach = np.hypot(spread, 2.7 * unseen) + unseen + unknown
    return np.asarray(np.maximum(reach**2, np.bincount(needs.finding, needs.support * rate).clip(_TRACE) ** -2))


def _filled(shares: Floats, least: Floats, most: Floats, total: float) -> Floats:
    """In proportion to the shares, within the bounds."""
    low, high = np.log(_TRACE / shares.max()), np.log((most / shares).max())
    for _ in range(60):
        middle = (low + high) / 2
        low, high = (middle, high) if np.clip(np.exp(middle) * shares, least, most).sum() < total else (low, middle)
    return np.asarray(np.clip(np.exp(high) * shares, least, most))


def _whole(numbers: Floats, total: int) -> Integers:
    """By the largest remainders."""
    numbers = numbers.round(6)
    whole = np.floor(numbers).astype(np.int64)
    whole[np.argsort(whole - numbers, kind="stable")[: total - whole.sum()]] += 1
    return whole
