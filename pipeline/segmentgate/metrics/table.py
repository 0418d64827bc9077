"""Every metric of every segment and class, as one tidy table."""

from io import BytesIO

import polars as pl

from segmentgate.metrics.intervals import Level
from segmentgate.metrics.measurements import Measurements, defined, no_probabilities, targets_of, with_classes
from segmentgate.metrics.registry import METRICS, Metric
from segmentgate.plan.columns import LOSSES

# A block of so many pairs of a segment and a class takes about 100 MB while it is measured.
_BLOCK_PAIRS = 100_000


def metric_table(measured: Measurements, block_pairs: int = _BLOCK_PAIRS) -> pl.LazyFrame:
    """For the segments that are present, by segment, class and the registry's order.

    Many classes can make tens of millions of rows. They are then measured in blocks, and held as Parquet in memory.
    """
    plan, present = measured.plan, measured.segments.filter("present").select("id")
    metrics = [metric for metric in METRICS.values() if _suits(metric, measured)]
    per_class = [metric for metric in metrics if metric.per_class and not plan.binary]
    whole = present.with_columns(measured.whole_class())
    of_segments = _estimated([metric for metric in metrics if metric not in per_class], whole, measured)
    if not per_class:
        return _in_order(of_segments, measured).lazy()
    found = measured.classes.found_numbers
    pairs = measured.occurring(unlabeled=True) if plan.labelled else with_classes(present, found)
    if pairs.height <= block_pairs:
        return _in_order([*of_segments, *_estimated(per_class, pairs, measured)], measured).lazy()
    starts = pairs["id"].gather_every(block_pairs, block_pairs).unique().sort().to_list()
    blocks = []
    for start, end in zip([0, *starts], [*starts, measured.segments.height], strict=True):
        inside = pl.col("id").is_between(start, end, "left")
        frames = [frame.filter(inside) for frame in of_segments] + _estimated(per_class, pairs.filter(inside), measured)
        blocks += [_packed(_in_order(frames, measured))] if frames else []
    return pl.scan_parquet(blocks)


def _suits(metric: Metric, measured: Measurements) -> bool:
    statistic = metric.statistic(measured.plan.task)
    if metric.of_pair and (measured.plan.sampled or not measured.plan.paired):
        return False
    if metric.needs_scores and (measured.plan.sampled or statistic not in measured.counts.tables):
        return False
    if metric.is_expected and not measured.model.expectation:
        return False
    if statistic == LOSSES and no_probabilities(measured.model, ""):
        return False
    return bool(measured.model.method(metric)) and (measured.plan.labelled or metric.uses_unlabeled)


def _estimated(metrics: list[Metric], who: pl.DataFrame, measured: Measurements) -> list[pl.DataFrame]:
    """A frame for each metric that was counted for any of these segments."""
    counted = ((metric, _counted(metric, who, measured)) for metric in metrics)
    return [_rows(metric, own, measured) for metric, own in counted if own.height]


def _counted(metric: Metric, who: pl.DataFrame, measured: Measurements) -> pl.DataFrame:
    if not metric.needs_scores:
        return who
    segmentations = measured.counts.tables[metric.statistic(measured.plan.task)]
    return who.join(measured.segments.filter(measured.among(segmentations)), "id", "semi", maintain_order="left")


def _rows(metric: Metric, who: pl.DataFrame, measured: Measurements) -> pl.DataFrame:
    targets, baseline = targets_of(who), None if metric.of_pair else measured.baseline
    estimate = measured.model.estimate(metric, targets)
    low, high = estimate.interval(Level.of(measured.plan.evidence.confidence))
    return who.select(
        "id",
        "class",
        metric=pl.lit(metric.name, pl.Enum(list(METRICS))),
        value=defined(estimate.value),
        support=pl.Series(estimate.support).cast(pl.Int64),
        low=defined(low),
        high=defined(high),
        baseline=defined(baseline.estimate(metric, targets).value) if baseline else pl.lit(None, pl.Float64),
    )


def _in_order(frames: list[pl.DataFrame], measured: Measurements) -> pl.DataFrame:
    place = pl.col("id") * (len(measured.classes.names) + 1) + pl.col("class")
    return pl.concat(frames).sort(place, maintain_order=True)


def _packed(block: pl.DataFrame) -> bytes:
    file = BytesIO()
    block.write_parquet(file, compression_level=1)
    return file.getvalue()
