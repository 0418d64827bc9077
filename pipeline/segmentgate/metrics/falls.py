"""When a metric that is followed from run to run got worse."""

from typing import NamedTuple

import numpy as np

from segmentgate.metrics.confusion import Floats

# Any of a month's runs could be the start, so one must stand out by more than the usual 2 standard errors.
_LEAST_Z = 3.0


class Fall(NamedTuple):
    """The place of the first worse value, and the means before it and from it on."""

    start: int
    before: float
    after: float


def find_fall(values: Floats, noise: float, higher_is_better: bool | None) -> Fall | None:
    """The one step that fits best, by least squares. `noise` is the least standard error that a value has."""
    if len(values) < 2:
        return None
    earlier = np.arange(1, len(values))
    later, sums = len(values) - earlier, values.cumsum()[:-1]
    before, after = sums / earlier, (values.sum() - sums) / later
    harm = {True: before - after, False: after - before, None: np.abs(after - before)}[higher_is_better]
    evidence = harm * np.sqrt(earlier * later / len(values))
    at = int(evidence.argmax())
    scatter = max(len(values) * values.var() - evidence[at] ** 2, 0) / max(len(values) - 2, 1)
    if evidence[at] <= _LEAST_Z * max(noise, np.sqrt(scatter), 1e-9):
        return None
    return Fall(at + 1, float(before[at]), float(after[at]))
