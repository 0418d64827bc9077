"""Tango's score interval for two models on the same rows, for any metric of their confusion matrices.

Each row pushes the contrast down or up. An end of the interval is judged by the variance that would hold there, where
more rows push towards it and fewer push away. So a sample without a disagreement still allows for some.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from segmentgate.metrics.combining import contrast, contrast_slopes
from segmentgate.metrics.confusion import Chosen, Floats, Integers, SampleScale, Tally, slopes_of
from segmentgate.metrics.estimate import Estimate
from segmentgate.metrics.estimator import Estimator
from segmentgate.metrics.intervals import RARE_CORRECTION, Interval, Level
from segmentgate.metrics.methods import Average, Matrix, OfCells
from segmentgate.metrics.registry import Metric

# The cell that a row has under the new model, and under the old.
_JOINT = [(new, old) for cells in (("tp", "fn"), ("fp", "tn")) for new in cells for old in cells]
_HALVINGS = 30
# Other rows err at the same time, so the move of one kind is enlarged, as if by a second of the same size.
_WITH_THE_REST = 2


class _Push(NamedTuple):
    """The rows that move a comparison one way: their variance, and how far one of them moves it."""

    variance: Floats
    step: Floats


class Pushes(NamedTuple):
    down: _Push
    up: _Push
    # Given z², the entries and their scale: how far one unseen row could move the contrast down, and up.
    unseen: Callable[[Floats, Chosen, SampleScale], tuple[Floats, Floats]]

    @property
    def variance(self) -> Floats:
        return self.down.variance + self.up.variance

    def reaches(self, level: Level, chosen: Chosen, sample_scale: SampleScale) -> Interval:
        """How far the interval reaches below the contrast, and above it."""
        down, up = (
            _Push(push.variance[chosen] / sample_scale, push.step[chosen] / sample_scale)
            for push in (self.down, self.up)
        )
        loss, gain = self.unseen(level.z**2, chosen, sample_scale)
        return _reach(down, up, loss, level), _reach(up, down, gain, level)


def _reach(towards: _Push, away: _Push, unseen: Floats, level: Level) -> Floats:
    """The distance d that is z deviations, under the likeliest rates that put the truth at that distance.

    With each side's variance v and step s, bisection solves d = z² (v₁ / (d - z² s₁) + v₂ / (d + z² s₂)).
    """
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


def _by_side(slopes: Floats, weight: Floats, squared: Floats, total: Callable[[Floats], Floats]) -> list[_Push]:
    """Down, then up. A side's step is its third moment over its variance."""
    row, pushes = np.nan_to_num(squared / weight), []
    for side in (np.maximum(-slopes, 0), np.maximum(slopes, 0)):
        variance, skew = total(side**2 * squared), total(side**3 * squared * row)
        pushes.append(_Push(variance, np.nan_to_num(skew / variance)))
    return pushes


def of_average(kind: str, metric: Metric, method: Average, new: Estimator, old: Estimator, ids: Integers) -> Pushes:
    first, second, cells = new.average(metric, method), old.average(metric, method), new.labelled
    by_new, by_old = contrast_slopes(kind, first.value, second.value)
    slopes = by_new[cells.ids] * first.slopes + by_old[cells.ids] * second.slopes
    _, weight, squared = cells.sums
    sides = _by_side(slopes, weight, squared, lambda part: cells.by_segment(cells.ids, part)[ids])
    effect = new.design_effect(slopes)[ids]
    down, up = (_Push(push.variance * effect, push.step * effect) for push in sides)
    largest = np.maximum(abs(by_new) * first.largest_step, abs(by_old) * second.largest_step)[ids]

    def unseen(z2: Floats, chosen: Chosen, sample_scale: SampleScale) -> tuple[Floats, Floats]:
        # Each further row moves a mean less than the one before.
        step = largest[chosen] / (sample_scale + z2 * largest[chosen])
        return step, step

    return Pushes(down, up, unseen)


class _Joint(NamedTuple):
    """Sums by kind of row, in the order of `_JOINT`, and by entry."""

    support: Floats
    weight: Floats
    squared: Floats


def of_cells(kind: str, method: OfCells, new: Estimate, old: Estimate, agreed: Tally) -> Pushes:
    """`agreed` is the tally of a model that answers only where the two agree."""
    joint = _Joint(*map(_joint, new.tally[:3], old.tally[:3], agreed[:3]))
    by_new, by_old = contrast_slopes(kind, new.value, old.value)
    first, second = slopes_of(method, new.tally), slopes_of(method, old.tally)
    slopes = np.array([by_new * getattr(first, a) + by_old * getattr(second, b) for a, b in _JOINT])
    seen = joint.support > 0
    down, up = _by_side(slopes, joint.weight * seen, joint.squared * seen, lambda part: part.sum(0))
    return Pushes(down, up, partial(_unseen_steps, kind, method, new.tally, old.tally, joint))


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
    sample_scale: SampleScale,
) -> tuple[Floats, Floats]:
    """A sample can miss z² rows of a kind. Add those of each kind, at their heaviest, and see what moves most."""
    new, old = new.grown(chosen, sample_scale), old.grown(chosen, sample_scale)

    def value(tally: Tally, cell: str, extra: Floats) -> Floats:
        return np.asarray(method.value(tally.weight._replace(**{cell: getattr(tally.weight, cell) + extra})))

    def move(a: str, b: str, extra: Floats) -> Floats:
        first, second = value(new, a, extra), value(old, b, extra)
        if kind == "ratio":
            first, second = np.maximum(first, 0), np.maximum(second, 0)
        return contrast(kind, first, second) - centre

    centre, moves = contrast(kind, method.value(new.weight), method.value(old.weight)), []
    weights, squares = joint.weight[:, chosen] * sample_scale, joint.squared[:, chosen] * sample_scale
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
