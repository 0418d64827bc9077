"""The interval of a comparison between two models that answered the same rows: Tango's score interval, for any metric.

Each row pushes the comparison down or up. An end of the interval is judged by the variance that would hold there, where
more rows push towards it and fewer push away. So a sample without a disagreement still allows for some.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from segmentgate.metrics.confusion import Chosen, Floats, Subjects, Tally, slopes_of
from segmentgate.metrics.estimator import Estimate, Estimator
from segmentgate.metrics.influence import of_pair
from segmentgate.metrics.intervals import RARE_CORRECTION, Interval, Level, OutlookAt
from segmentgate.metrics.losses import reach
from segmentgate.metrics.methods import Average, Cost, Formula, Matrix, Mean, OfCells, Share

# The cell that a row has under the new model, and under the old.
_JOINT = [(new, old) for cells in (("tp", "fn"), ("fp", "tn")) for new in cells for old in cells]
_HALVINGS = 30
# Other rows err at the same time, so the move of one kind is enlarged, as if by a second of the same size.
_WITH_THE_REST = 2


class _Push(NamedTuple):
    """The rows that move a comparison one way: their variance, and how far one of them moves it."""

    variance: Floats
    step: Floats


class _Joint(NamedTuple):
    """Sums by kind of row, in the order of `_JOINT`, and by entry."""

    support: Floats
    weight: Floats
    squared: Floats


# Given z², the entries and their growth: how far one unseen row could move the comparison down, and up.
_Unseen = Callable[[Floats, Chosen, Floats | float], tuple[Floats, Floats]]
_Ends = Callable[[Level, Chosen, Floats | float], Interval]


def paired_outlook(
    kind: str, new: Estimator, old: Estimator, subjects: Subjects, segment: Estimate, reference: Estimate
) -> OutlookAt | None:
    """None for a method whose statistic is not counted in pairs."""
    match method := new.method(segment.metric):
        case Average():
            pushes, unseen = _of_average(kind, method, new, old, subjects, segment)
        case Share() | Formula() | Cost():
            joint = _joint_sums(new, old, subjects, segment, reference)
            pushes = _of_matrices(kind, method, segment, reference, joint)
            unseen = partial(_unseen_steps, kind, method, segment.tally, reference.tally, joint)
        case Mean():
            return _of_means(kind, method, new, old, subjects, segment, reference)
        case _:
            return None
    centre = _contrast(kind, segment.value, reference.value)

    def interval(level: Level, chosen: Chosen, growth: Floats | float) -> Interval:
        level = level.at(chosen)
        down, up = (_Push(*(part[chosen] / growth for part in push)) for push in pushes)
        loss, gain = unseen(level.z**2, chosen, growth)
        low = centre[chosen] - _reach(down, up, loss, level)
        high = centre[chosen] + _reach(up, down, gain, level)
        return _from_contrast(kind, low, high)

    return _outlook(interval, kind, segment, reference, pushes[0].variance + pushes[1].variance)


def _outlook(interval: _Ends, kind: str, new: Estimate, old: Estimate, variance: Floats) -> OutlookAt:
    """`variance` is that of the contrast, for independent rows."""
    if not (new.clustering and old.clustering):
        return lambda level: partial(interval, level)
    clustering = of_pair(new.clustering, old.clustering, _contrast_slopes(kind, new.value, old.value), variance)

    def clustered(level: Level, chosen: Chosen, growth: Floats | float) -> Interval:
        return interval(level, chosen, clustering.growth(level.at(chosen), chosen, growth))

    return lambda level: partial(clustered, level)


def _contrast(kind: str, a: Floats, b: Floats) -> Floats:
    """A ratio is handled as the new model's share of the two values, which is bounded and treats both alike."""
    return np.where((a >= 0) & (b >= 0), a / (a + b), np.nan) if kind == "ratio" else a - b


def _from_contrast(kind: str, low: Floats, high: Floats) -> Interval:
    return (low / (1 - low), np.where(high < 1, high / (1 - high), np.inf)) if kind == "ratio" else (low, high)


def _contrast_slopes(kind: str, a: Floats, b: Floats) -> tuple[Floats, Floats]:
    return (b / (a + b) ** 2, -a / (a + b) ** 2) if kind == "ratio" else (np.ones(len(a)), -np.ones(len(a)))


def _reach(towards: _Push, away: _Push, unseen: Floats, level: Level) -> Floats:
    """The distance that is z deviations, under the likeliest rates that put the truth at that distance."""
    z2, variance = level.z**2, towards.variance + away.variance
    least, back = z2 * np.minimum(towards.step, unseen), z2 * away.step
    beyond, span = np.zeros(len(variance)), np.sqrt(z2 * variance)
    for _ in range(_HALVINGS):
        span = span / 2
        tried = beyond + span
        distance = least + tried
        allowed = z2 * (towards.variance / tried + away.variance / (distance + back))
        beyond += span * (distance < allowed)
    # A few heavy rows that push away are trusted too much, as few successes are by Wilson's interval.
    correction = np.maximum(away.step - unseen, 0) * RARE_CORRECTION
    distance = np.maximum(least + beyond + span, z2 * unseen) + correction
    # Far out, the score interval is too narrow to convict by.
    return np.asarray(np.maximum(distance, np.sqrt(z2 * variance + (z2 * unseen) ** 2)) if level.exact else distance)


def _pushes(slopes: Floats, weight: Floats, squared: Floats, total: Callable[[Floats], Floats]) -> list[_Push]:
    """Down, then up."""
    sides = (np.maximum(-slopes, 0), np.maximum(slopes, 0))
    row = np.nan_to_num(squared / weight)
    moments = ((total(side**2 * squared), total(side**3 * squared * row)) for side in sides)
    return [_Push(variance, np.nan_to_num(skew / variance)) for variance, skew in moments]


def _of_average(
    kind: str, method: Average, new: Estimator, old: Estimator, subjects: Subjects, segment: Estimate
) -> tuple[list[_Push], _Unseen]:
    first, second, cells = new.average(segment.metric, method), old.average(segment.metric, method), new.labelled
    by_new, by_old = _contrast_slopes(kind, first.value, second.value)
    slopes = by_new[cells.ids] * first.slopes + by_old[cells.ids] * second.slopes
    pushes = _pushes(slopes, cells.sums[1], cells.sums[2], lambda part: cells.by_segment(cells.ids, part)[subjects.ids])
    effect = new.design_effect(slopes)[subjects.ids]
    pushes = [_Push(push.variance * effect, push.step * effect) for push in pushes]
    largest = np.maximum(abs(by_new) * first.largest_step, abs(by_old) * second.largest_step)[subjects.ids]

    def unseen(z2: Floats, chosen: Chosen, growth: Floats | float) -> tuple[Floats, Floats]:
        # Each further row moves a mean less than the one before.
        step = largest[chosen] / (growth + z2 * largest[chosen])
        return step, step

    return pushes, unseen


def _of_means(
    kind: str, mean: Mean, new: Estimator, old: Estimator, subjects: Subjects, segment: Estimate, reference: Estimate
) -> OutlookAt:
    """The variance is that of the rows' own differences. An unseen row may give either model its largest quantity."""
    assert new.losses
    assert old.losses
    first = new.losses.moments(mean, subjects.ids, segment.tally)
    second = old.losses.moments(mean, subjects.ids, reference.tally)
    by_new, by_old = _contrast_slopes(kind, first.value, second.value)
    crossed = 2 * by_new * by_old * new.losses.covariance(old.losses, mean, subjects.ids)
    variance = np.maximum(by_new**2 * first.variance + by_old**2 * second.variance + crossed, 0)
    centre = _contrast(kind, first.value, second.value)
    # A row also joins the denominator, which scales a difference and leaves a ratio as it is.
    diluted = np.maximum(first.row, second.row) * abs(centre) * (kind == "difference")
    steps = diluted - by_old * second.rise, diluted + by_new * first.rise

    def interval(level: Level, chosen: Chosen, growth: Floats | float) -> Interval:
        below, above = (reach(variance[chosen] / growth, step[chosen] / growth, level.at(chosen)) for step in steps)
        return _from_contrast(kind, centre[chosen] - below, centre[chosen] + above)

    return _outlook(interval, kind, segment, reference, variance)


def _of_matrices(kind: str, method: OfCells, new: Estimate, old: Estimate, joint: _Joint) -> list[_Push]:
    by_new, by_old = _contrast_slopes(kind, new.value, old.value)
    first, second = slopes_of(method, new.tally), slopes_of(method, old.tally)
    slopes = np.array([by_new * getattr(first, a) + by_old * getattr(second, b) for a, b in _JOINT])
    seen = joint.support > 0
    return _pushes(slopes, joint.weight * seen, joint.squared * seen, lambda part: part.sum(0))


def _joint_sums(new: Estimator, old: Estimator, subjects: Subjects, segment: Estimate, reference: Estimate) -> _Joint:
    shared = new.agreeing_with(old).tally(segment.metric, subjects)
    return _Joint(*map(_joint, segment.tally[:3], reference.tally[:3], shared[:3]))


def _joint(new: Matrix, old: Matrix, both: Matrix) -> Floats:
    lost, cleared = old.tp - both.tp, old.fp - both.fp
    positives = [both.tp, new.tp - both.tp, lost, new.fn - lost]
    return np.asarray(np.maximum([*positives, both.fp, new.fp - both.fp, cleared, new.tn - cleared], 0))


def _unseen_steps(
    kind: str,
    method: OfCells,
    new: Tally,
    old: Tally,
    joint: _Joint,
    z2: Floats,
    chosen: Chosen,
    growth: Floats | float,
) -> tuple[Floats, Floats]:
    """A sample can miss z² rows of a kind. Add those of each kind, at their heaviest, and see what moves most."""
    new, old = new.grown(chosen, growth), old.grown(chosen, growth)

    def value(tally: Tally, cell: str, extra: Floats) -> Floats:
        return np.asarray(method.value(tally.weight._replace(**{cell: getattr(tally.weight, cell) + extra})))

    def move(a: str, b: str, extra: Floats) -> Floats:
        first, second = value(new, a, extra), value(old, b, extra)
        if kind == "ratio":
            first, second = np.maximum(first, 0), np.maximum(second, 0)
        return _contrast(kind, first, second) - centre

    centre, moves = _contrast(kind, method.value(new.weight), method.value(old.weight)), []
    weights, squares = joint.weight[:, chosen] * growth, joint.squared[:, chosen] * growth
    units = np.where(joint.support[:, chosen] > 0, squares / weights, np.nan)
    lightest = np.fmin.reduce(units)
    for (a, b), weight, unit in zip(_JOINT, weights, units, strict=True):
        heaviest = np.maximum(getattr(new.heaviest, a), getattr(old.heaviest, b))
        moves.append(move(a, b, z2 * heaviest) / z2)
        if (unit > lightest).any():
            # A few heavy rows can hide a gap, and the sample may hold too many of them.
            # The move need not grow with the surplus, so a milder count is tried beside the corrected one.
            for rows in (weight / unit, weight / unit - RARE_CORRECTION):
                fewest = rows**2 / (rows + z2 / 2 + np.sqrt(z2 * (rows + z2 / 4)))
                without_surplus = move(a, b, fewest * unit - weight)
                moves.append(without_surplus * (1 - lightest / unit) * _WITH_THE_REST / z2)
    return np.fmax(-np.fmin.reduce(moves), 0), np.fmax(np.fmax.reduce(moves), 0)
