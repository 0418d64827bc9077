"""Why the whole table moved: because its segments got better or worse, or because their shares did."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from segmentgate.metrics.classes import NO_CLASS, POSITIVE
from segmentgate.metrics.confusion import Targets
from segmentgate.metrics.measurements import Measurements
from segmentgate.metrics.methods import Share
from segmentgate.metrics.registry import METRICS, Metric

_SEGMENTS = 10
_CLASSES = 20


@dataclass(frozen=True)
class Shift:
    metric: str
    class_name: str | None
    segmentation: str
    within: float
    mix: float
    # Those that did most: id, within, mix, and the share of the denominator `before` and `now`.
    segments: pl.DataFrame


def shifts(by_check: Sequence[Measurements]) -> list[Shift]:
    """For each checked metric that is a share of rows, as the first check on it sees the counts."""
    found: dict[str, list[Shift]] = {}
    for number, measured in enumerate(by_check):
        check = measured.plan.checks[number]
        share = METRICS[check.metric].share(measured.plan.task)
        if share and not share.has_costs and measured.baseline and check.metric not in found:
            found[check.metric] = list(_of_metric(measured, METRICS[check.metric], share))
    return [shift for own in found.values() for shift in own]


def _of_metric(measured: Measurements, metric: Metric, share: Share) -> Iterator[Shift]:
    plan, names = measured.plan, measured.classes.names
    classes: dict[int, str | None] = {POSITIVE if plan.binary else NO_CLASS: None}
    if metric.per_class and not plan.binary:
        named = [name for check in plan.checks if check.metric == metric.name for name in check.classes or names]
        classes = {number: names[number] for number in measured.classes.numbers(named)[:_CLASSES]}
    partitions = measured.among([columns for columns in plan.segmentations if measured.counts.partitions(columns)])
    for part in measured.segments.filter(pl.col("id") != 0, partitions).partition_by("segmentation"):
        for number, name in classes.items():
            targets = Targets(part["id"].to_numpy(), np.full(part.height, number))
            if (split := _split(measured, metric, share, targets)) is not None:
                most = split.sort((pl.col("within") + pl.col("mix")).abs(), descending=True, maintain_order=True)
                within, mix = split.select(pl.sum("within", "mix")).row(0)
                yield Shift(metric.name, name, part["segmentation_name"][0], within, mix, most.head(_SEGMENTS))


def _split(measured: Measurements, metric: Metric, share: Share, targets: Targets) -> pl.DataFrame | None:
    """Kitagawa's: within = mean share * change in rate, and mix = change in share * mean rate.

    A segment's rate is measured from the whole table's, which leaves the sum alone and puts it down to the segment that
    differs. One that only one side has keeps its rate, so all that it does is mix.
    """
    assert measured.baseline
    tallies = [model.tally(metric, targets).weight for model in (measured.baseline, measured.model)]
    sizes = np.array([share.denominator(tally) for tally in tallies])
    if not sizes.sum(1).all():
        return None
    before, now = sizes / sizes.sum(1, keepdims=True)
    rates = np.array([share.value(tally) for tally in tallies])
    old, new = np.nan_to_num(np.where(np.isnan(rates), rates[::-1], rates))
    whole = (before @ old + now @ new) / 2
    within, mix = (before + now) / 2 * (new - old), (now - before) * ((old + new) / 2 - whole)
    return pl.DataFrame({"id": targets.ids, "within": within, "mix": mix, "before": before, "now": now})
