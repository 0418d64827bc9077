"""Each segment's rows, now and in the baseline, summed in bands of score. The bands part at the threshold."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from segmentgate.metrics.confusion import Floats, Integers
from segmentgate.metrics.expected.calibration import Calibration
from segmentgate.metrics.expected.points import Points
from segmentgate.metrics.methods import Matrix

# The edges, as quantiles of the baseline's rows below the threshold and above it. No label has a say in them.
_BELOW, _ABOVE = np.array([1 / 8, 1 / 2, 7 / 8, 31 / 32]), np.array([1 / 3, 2 / 3])
_ROUNDING = 1e-9


class Banded(NamedTuple):
    """Each is indexed by `positive`, segment and band. `expected` is the weight that the calibration calls positive."""

    weight: Floats
    squared: Floats
    expected: Floats


def banded(now: Points, then: Points, measured: Matrix) -> tuple[Banded, Banded]:
    """`now` is by prediction and `then` by label. `measured` has the baseline's cells for each segment."""
    whole, segments = then.of_whole_table(), len(measured.tp)
    calibration, cut = Calibration.of(whole), _cut(now.of_whole_table(), whole, measured)
    lower, upper = whole.where(whole.score < cut).quantiles(_BELOW), whole.where(whole.score >= cut).quantiles(_ABOVE)
    # An edge at the lowest score of either side would open a band that no row of the baseline can be in.
    first_above = whole.score[whole.score >= cut].min(initial=np.inf)
    edges = np.unique(np.concatenate([lower[lower > whole.score[0]], [cut], upper[upper > first_above]]))

    def summed(points: Points, bands: Integers) -> Floats:
        shape = 2, segments, len(edges) + 1
        places = np.ravel_multi_index((points.positive.astype(int), points.ids, bands), shape)
        sums = points.weight, points.squared, points.weight * calibration(points.score)
        return np.array([np.bincount(places, each, np.prod(shape)).reshape(shape) for each in sums], float)

    last_below, its_bands = np.searchsorted(edges, cut), np.searchsorted(edges, then.score, "right")
    above = _shares_above(then, cut, measured)
    unflagged, flagged = (then._replace(score=towards(then.score, cut)) for towards in (np.minimum, np.maximum))
    below_cut = summed(unflagged.times(1 - above), np.minimum(its_bands, last_below))
    above_cut = summed(flagged.times(above), np.maximum(its_bands, last_below + 1))
    return Banded(*summed(now, np.searchsorted(edges, now.score, "right"))), Banded(*(below_cut + above_cut))


def _cut(now: Points, then: Points, measured: Matrix) -> float:
    """The score from which as many rows lie as are flagged. Between two of this run's scores, the baseline's."""
    below, inside = now.around_top(now.weight[now.positive].sum())
    _, its_own = then.around_top(measured.tp[0] + measured.fp[0])
    return min(max(its_own, float(np.nextafter(below, np.inf))), inside)


def _shares_above(then: Points, cut: float, measured: Matrix) -> Floats:
    """How much of each point is at the cut or above it.

    A bin may lie across the cut. Where the baseline's own cells fit a threshold there, they say how it divides.
    """
    lists, flagged = 2 * then.ids + then.positive, np.ravel([measured.fp, measured.tp], "F")
    is_above, is_across = then.lowest >= cut, (then.lowest < cut) & (cut <= then.highest)
    sure, across = (np.bincount(lists, then.weight * each, len(flagged)) for each in (is_above, is_across))
    slack = _ROUNDING * flagged
    is_within = (sure - slack <= flagged) & (flagged <= sure + across + slack)
    fits = is_within[::2] & is_within[1::2]
    # In each list, the highest points make up what is lacking.
    falling = np.flatnonzero(is_across & fits[then.ids])
    falling = falling[np.lexsort((-then.score[falling], lists[falling]))]
    own, weight = lists[falling], then.weight[falling]
    before = weight.cumsum() - weight
    shares = (then.score >= cut).astype(float)
    shares[falling] = np.clip(((flagged - sure)[own] - before + before[np.searchsorted(own, own)]) / weight, 0, 1)
    return shares


def in_todays_mix(now: Banded, then: Banded, segmentations: Integers) -> Banded:
    """The baseline, with its whole table made of its segments in the shares that they have now.

    A score may mean more in one segment than in another. Of several segmentations, that whose mix matters most stands.
    """
    weight, groups = now.weight.sum((0, 2)), (segmentations == number for number in np.unique(segmentations[1:]))
    # Only segments that hold each row once make up the whole table.
    mixes = [_mixed(now, then, chosen) for chosen in groups if np.isclose(weight[chosen].sum(), weight[0], atol=0)]
    if not mixes:
        return then
    _, whole = max(mixes, key=lambda mix: mix[0])
    has_rows = whole.weight.sum(0) > 0
    mixed = Banded(*(each.copy() for each in then))
    for own, new in zip(mixed, whole, strict=True):
        own[:, 0] = np.where(has_rows, new, own[:, 0])
    return mixed


def _mixed(now: Banded, then: Banded, chosen: NDArray[np.bool_]) -> tuple[float, Banded]:
    """How far beyond chance these segments' new shares move the positives (a chi-square), and their sums in those."""
    weight, squared, expected = (each[:, chosen] for each in then)
    before = weight.sum(0)
    after = now.weight[:, chosen].sum(0) * (before > 0)
    factor = quotient(after * before.sum(0), before * after.sum(0))
    moved = (factor - 1) * (after.sum(0) > 0)
    chance = quotient(expected.sum(0), before)
    effect = (moved * (weight[1] - expected.sum(0))).sum(0)
    variance = (moved**2 * squared.sum(0) * chance * (1 - chance)).sum(0)
    sums = Banded(*((each * factor**power).sum(1) for each, power in ((weight, 1), (squared, 2), (expected, 1))))
    return float(quotient(effect**2, variance).sum()), sums


def quotient(above: Floats, below: Floats) -> Floats:
    return np.where(below > 0, above / below, 0.0)
