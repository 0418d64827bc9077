"""The statistics that have the bucket of a cluster as one more key."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial

import numpy as np
import polars as pl

from segmentgate.counting.statistics import Statistic, in_bins
from segmentgate.plan.columns import BUCKETS, BY_BUCKET, LOSSES, SCORES

_COARSE_BINS = 32
_UNUSED_SUMS = ("_by_squared", "_paired", "_outside")


def by_bucket(statistic: Statistic) -> Statistic:
    """The same statistic with one more key. Of the losses it keeps the sums that one model's influence needs."""
    return replace(
        statistic,
        name=BY_BUCKET[statistic.name],
        keys={**statistic.keys, "bucket": pl.col("bucket")},
        sizes={**statistic.sizes, "bucket": BUCKETS},
        sums={
            name: value
            for name, value in statistic.sums.items()
            if not (name.endswith(_UNUSED_SUMS) or statistic.exploded)
        },
        finish=partial(_without_unused, statistic.finish),
    )


def _without_unused(finish: Callable[[pl.DataFrame], pl.DataFrame], cells: pl.DataFrame) -> pl.DataFrame:
    return finish(cells).drop(pl.selectors.ends_with(*_UNUSED_SUMS))


def coarse_edges(edges: Mapping[str, pl.Series], cuts: tuple[float, ...]) -> dict[str, pl.Series]:
    """A few of each score's edges, and the fixed thresholds."""
    fixed = pl.Series(np.minimum(np.array(cuts, float), np.array(cuts, np.float32)))
    steps = {role: max(len(own) // _COARSE_BINS, 1) for role, own in edges.items()}
    # From the top, where the edges lie closest and operating points are usual.
    return {
        role: own.reverse().gather_every(steps[role], steps[role] // 4).append(fixed).unique().sort()
        for role, own in edges.items()
    }


def for_many_rows(statistic: Statistic, coarse: Mapping[str, pl.Series]) -> Statistic:
    """Scores and losses by bucket are dear, so a large table has them only where a check asks, and in coarse bins."""
    if statistic.name not in (BY_BUCKET[SCORES], BY_BUCKET[LOSSES]):
        return statistic
    asked = tuple(columns for columns in statistic.segmentations if columns not in statistic.optional)
    return in_bins(replace(statistic, segmentations=asked), coarse)
