"""What was gained and lost against the baseline, whether or not a check asks."""

from dataclasses import dataclass

import polars as pl

from segmentgate.metrics.classes import NO_CLASS
from segmentgate.metrics.intervals import Level
from segmentgate.metrics.measurements import Measurements, defined, targets_of
from segmentgate.metrics.registry import METRICS


@dataclass(frozen=True)
class Changes:
    # id, metric, value, baseline, difference, low, high, support; `harm` is the difference with worse as positive.
    metrics: pl.DataFrame
    # id, gained, lost: rows that only the model, or only the baseline, gets right. Needs a baseline on the same rows.
    rows: pl.DataFrame | None
    appeared: list[int]
    vanished: list[int]

    @property
    def worse(self) -> pl.DataFrame:
        """The drops: those that chance does not explain first, and then the largest."""
        sure = (pl.col("low") > 0) | (pl.col("high") < 0)
        worse = self.metrics.filter(pl.col("harm") > 1e-12).with_columns(sure=sure)
        return worse.sort("sure", "harm", descending=True, maintain_order=True)


def changes(measured: Measurements, metrics: list[str]) -> Changes | None:
    if measured.baseline is None:
        return None
    plan, segments = measured.plan, measured.segments
    present = pl.col("present")
    earlier = pl.col("baseline_present") if plan.stored_baseline else present
    who = segments.filter(present, earlier).select("id", measured.whole_class())
    frames = []
    for metric in (METRICS[name] for name in metrics if not (METRICS[name].of_pair or METRICS[name].is_expected)):
        if metric.per_class and not plan.binary:  # It has no one value for a segment.
            who = who.clear()
        compared = measured.against_baseline("difference", metric, targets_of(who))
        low, high = compared.interval(Level.of(plan.evidence.confidence))
        direction = {True: -1.0, False: 1.0, None: 0.0}[metric.higher_is_better]
        frames.append(
            who.select(
                "id",
                metric=pl.lit(metric.name),
                value=defined(compared.segment.value),
                baseline=defined(compared.reference.value),
                difference=defined(compared.value),
                low=defined(low),
                high=defined(high),
                support=pl.Series(compared.segment.support).cast(pl.Int64),
                harm=defined(compared.value * direction),
            )
        )
    # A segmentation that the baseline run never counted has not appeared.
    shared = earlier.any().over("segmentation")
    appeared, vanished = (
        segments.filter(test)["id"].to_list() for test in (present & ~earlier & shared, earlier & ~present)
    )
    rows = _gained_and_lost(measured.model.cells) if plan.paired and plan.labelled else None
    # A baseline without scores has no area: what was not measured must not read as "no worse".
    compared_at_all = pl.col("difference").is_not_null().any().over("metric")
    return Changes(pl.concat(frames).filter(compared_at_all).sort("id", maintain_order=True), rows, appeared, vanished)


def _gained_and_lost(cells: pl.DataFrame) -> pl.DataFrame:
    new, old = (pl.col(answer) == pl.col("label") for answer in ("prediction", "baseline"))
    labelled = cells.filter(pl.col("label") != NO_CLASS)
    rows = pl.col("support")
    return labelled.group_by("id").agg(gained=(rows * (new & ~old)).sum(), lost=(rows * (old & ~new)).sum()).sort("id")
