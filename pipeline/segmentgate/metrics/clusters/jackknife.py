"""What clusters cost an estimate: one jackknife over their buckets, whatever the metric.

An interval for clustered rows is that of fewer independent rows. docs/intervals.md gives the reasoning.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from segmentgate.metrics.confusion import Chosen, Floats, Integers, SampleScale
from segmentgate.metrics.intervals import EVERY, Level
from segmentgate.plan.columns import BUCKETS

_BLOCK = 256
# Past about so many clusters that hold the rarer outcome, what they show soon counts for all. Set by simulation.
_TRUSTED_HOLDERS = 8
# Where fewer buckets than this make the variance, drawing the effect towards its worst allows for that already.
_FEWEST_DEGREES = 15
_ROUNDING = 1e-8
_MOST_CORRELATION = 0.97


class Influence(NamedTuple):
    """How an estimate rests on its rows. The first three have a row for each entry and a column for each bucket."""

    # How far the bucket's rows move the estimate, to first order. An entry's shifts add up to 0.
    shift: Floats
    # How far they could, whatever their outcomes, as a share of what all the rows could.
    stake: Floats
    # How much the bucket holds of each outcome that the variance depends on, such as hits and misses.
    outcomes: Sequence[Floats]
    # The sums of the single rows' squared shifts, and of their squared stakes.
    variance: Floats
    squared_stake: Floats
    # How many groups of rows, such as true classes, each need clusters of their own.
    strata: Floats | float = 1.0


class _Design(NamedTuple):
    """By entry. Clusters of unequal size count as fewer of one size."""

    clusters: Floats
    # The design effect if each cluster's rows were all alike, and the one that the buckets show.
    worst: Floats
    shown: Floats
    # The clusters that hold the rarest outcome.
    holders: Floats
    # Satterthwaite's degrees of freedom for the jackknife, which are few where a few buckets make most of it.
    degrees: Floats


def _squares(masses: Floats) -> Floats:
    return np.asarray(np.einsum("ij,ij->i", masses, masses))


def _clusters_holding(masses: Floats) -> Floats:
    """(Σ x)² / Σ x² over the clusters. They fall into buckets by chance, so Σ x² is the buckets' spread, rescaled."""
    total = masses.sum(1)
    of_clusters = (_squares(masses) - total**2 / BUCKETS) / (1 - 1 / BUCKETS)
    return np.where(total > 0, total**2 / np.maximum(of_clusters, 0), 0.0)


def _left_out(influence: Influence) -> Floats:
    """How far the estimate moves without each bucket: exactly for a share, and else to first order."""
    return np.asarray(influence.shift / np.maximum(1 - influence.stake, _ROUNDING))


def _design(influence: Influence) -> _Design:
    """The design effect is the delete-one-bucket jackknife's variance over that of independent rows."""
    clusters = np.minimum(_clusters_holding(influence.stake), 1 / influence.squared_stake)
    squared = _left_out(influence) ** 2
    jackknife = squared.sum(1)
    varies = influence.variance > _ROUNDING * influence.squared_stake
    holders = np.min([clusters / influence.strata, *map(_clusters_holding, influence.outcomes)], 0)
    known = varies & np.isfinite(jackknife)
    shown = np.where(known, jackknife / influence.variance, 0.0)
    degrees = np.where(known, 3 / _squares(squared / jackknife[:, None]), np.inf)
    return _Design(clusters, 1 / (clusters * influence.squared_stake), shown, np.where(known, holders, 0.0), degrees)


@dataclass(frozen=True)
class Clustering:
    """`influence` gives that of the chosen entries. It is asked for a block at a time, which bounds the memory."""

    influence: Callable[[Integers], Influence]
    entries: int

    def _blocks(self) -> Iterator[Integers]:
        for start in range(0, max(self.entries, 1), _BLOCK):
            yield np.arange(start, min(start + _BLOCK, self.entries))

    @cached_property
    def _design(self) -> _Design:
        blocks = (_design(self.influence(block)) for block in self._blocks())
        return _Design(*map(np.concatenate, zip(*blocks, strict=True)))

    def effect(self, chosen: Chosen = EVERY, sample_scale: SampleScale = 1.0) -> Floats:
        """The design effect. Few clusters with the rarer outcome show little, so it is drawn towards the worst."""
        _, worst, shown, holders, _ = (part[chosen] for part in self._design)
        holders = holders * sample_scale
        distrust = 1 / (1 + holders / 2 + (holders / _TRUSTED_HOLDERS) ** 3)
        return np.maximum(shown + distrust * np.maximum(worst - shown, 0), 1)

    def sample_scale(self, level: Level, chosen: Chosen, sample_scale: SampleScale) -> Floats:
        """What `sample_scale` times the clusters are worth, as a multiple of the rows taken as independent.

        As in Korn and Graubard's interval, that is scale / (effect (t / z)²). With one cluster it is NaN: unknown.
        """
        from scipy.special import stdtrit  # Slow to import.

        buckets = 1 / (1 / BUCKETS + (1 - 1 / BUCKETS) / (self._design.clusters[chosen] * sample_scale))
        steady = np.fmax(self._design.degrees[chosen] * sample_scale, _FEWEST_DEGREES)
        degrees = np.where(buckets > 1.1, np.minimum(buckets - 1, steady), np.nan)
        return np.asarray(
            sample_scale / self.effect(chosen, sample_scale) * (level.z / stdtrit(degrees, level.tail)) ** 2
        )

    def correlation(self, other: "Clustering", of_rows: Floats | float = 0.0) -> Floats:
        """With another estimate, through the clusters that both have. `of_rows` is that which shared rows give.

        A negative one widens a comparison, and is taken as it is. A positive one narrows it: that is cut to the part of
        the variances which the buckets show, and never makes clusters better than independent rows.
        """

        def of_block(block: Integers) -> Floats:
            own, others = _left_out(self.influence(block)), _left_out(other.influence(block))
            return np.asarray(np.einsum("ij,ij->i", own, others) / np.sqrt(_squares(own) * _squares(others)))

        found = np.nan_to_num(np.concatenate([of_block(block) for block in self._blocks()]), posinf=0, neginf=0)
        effects = self.effect(), other.effect()
        shown = np.sqrt(self._design.shown * other._design.shown / (effects[0] * effects[1]))
        most = np.minimum(1 - (1 - of_rows) / np.minimum(*effects), _MOST_CORRELATION)
        trusted = np.nan_to_num(np.clip(found * shown, 0, most))
        return np.asarray(np.where(found < 0, found, trusted))
