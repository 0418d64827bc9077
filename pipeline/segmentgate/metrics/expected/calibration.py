"""The chance that a row is positive, by its score: isotonic regression on the baseline's whole table."""

from typing import NamedTuple

import numpy as np

from segmentgate.metrics.confusion import Floats
from segmentgate.metrics.expected.points import Points

# The regression is on bins at these quantiles of each true class, which narrow towards both ends.
_TAIL = 2.0 ** np.arange(-16, -7)
_SHARES = np.concatenate([_TAIL, np.arange(1, 128) / 128, 1 - _TAIL])


class Calibration(NamedTuple):
    """Straight between these scores, and level beyond them."""

    scores: Floats
    chances: Floats

    @classmethod
    def of(cls, whole: Points) -> "Calibration":
        """Each step of the regression becomes a point at its mean score."""
        edges = np.unique(np.concatenate([whole.where(whole.positive == each).quantiles(_SHARES) for each in (0, 1)]))
        bins = np.searchsorted(edges, whole.score, "right")
        sums = np.array([np.bincount(bins, whole.weight * each) for each in (1, whole.positive, whole.score)], float).T
        weight, positives, scores = _pooled(sums[sums[:, 0] > 0]).T
        # Half a row of each class keeps a step in which one was never seen from being sure.
        row = whole.squared.sum() / whole.weight.sum()
        return cls(scores / weight, (positives + row / 2) / (weight + row))

    def __call__(self, scores: Floats) -> Floats:
        return np.interp(scores, self.scores, self.chances)


def _pooled(bins: Floats) -> Floats:
    """Pool adjacent violators. A bin's first sum is its weight, and the second that of its positives."""
    steps: list[Floats] = []
    for own in bins:
        steps.append(own)
        while len(steps) > 1 and steps[-2][1] * steps[-1][0] >= steps[-1][1] * steps[-2][0]:
            steps[-2:] = [steps[-2] + steps[-1]]
    return np.array(steps)
