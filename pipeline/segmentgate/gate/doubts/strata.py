"""A comparison `within` columns that give the outcome away, so that it could not have failed."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from segmentgate.config.checks import Check
from segmentgate.config.doubts import Doubt
from segmentgate.metrics.classes import NO_CLASS, POSITIVE
from segmentgate.metrics.confusion import Targets
from segmentgate.metrics.measurements import Measurements
from segmentgate.metrics.registry import METRICS
from segmentgate.phrases import quoted
from segmentgate.plan.columns import keys

# Smaller strata, such as matched pairs, are all alike whenever the model is fair.
_LEAST_MEAN_CASES = 30


def strata_doubts(measured: Measurements) -> Iterator[Doubt]:
    for check in measured.plan.blocking_checks:
        if check.within and _gives_outcome_away(check, measured):
            yield Doubt(
                "few_compared",
                f"{check.metric} is 0 or 1 in every value of {quoted(check.within)}, so no segments can differ there. "
                "That may be a copy of the outcome. Name in `within` only what was known before it.",
                {"where": {}},
            )


def _gives_outcome_away(check: Check, measured: Measurements) -> bool:
    metric, plan = METRICS[check.metric], measured.plan
    share = metric.share(plan.task)
    if not share or (metric.per_class and not plan.binary):
        return False
    parts = measured.segments.filter("present", measured.among(list(plan.crossings(check).values())[:1]))
    classes = np.full(parts.height, POSITIVE if metric.per_class else NO_CLASS)
    rows = measured.model.tally(metric, Targets(parts["id"].to_numpy(), classes)).support
    hits, cases = pl.col("hits"), pl.col("cases")
    counted = parts.with_columns(hits=share.numerator(rows), cases=share.total(rows))
    strata = counted.group_by(keys(check.within or ())).agg(hits.sum(), cases.sum()).filter(cases > 0)
    none, every = hits == 0, hits == cases
    is_settled = (none | every).all() & none.any() & every.any()
    return bool(strata.select(is_settled & (cases.mean() >= _LEAST_MEAN_CASES)).item())
