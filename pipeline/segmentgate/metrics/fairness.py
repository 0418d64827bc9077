"""The usual fairness gaps of each segmentation: how far apart its two most different segments are."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from segmentgate.config.fields import Segmentation
from segmentgate.metrics.classes import POSITIVE
from segmentgate.metrics.measurements import Measurements, targets_of
from segmentgate.metrics.registry import METRICS
from segmentgate.plan.plan import Plan

CRITERIA = {
    "demographic_parity": ("selection_rate",),
    "equal_opportunity": ("recall",),
    "equalized_odds": ("recall", "fpr"),
    "predictive_parity": ("precision",),
}
_MAX_PAIRS = 1_000_000


@dataclass(frozen=True)
class End:
    id: int
    value: float
    support: int


@dataclass(frozen=True)
class Gap:
    """Undefined, with no ends, unless two segments have enough support. `left_out` numbers those that lack it."""

    metric: str
    left_out: list[int]
    lowest: End | None = None
    highest: End | None = None
    difference: float | None = None
    ratio: float | None = None


@dataclass(frozen=True)
class Fairness:
    segmentation: Segmentation
    class_name: str | None
    gaps: dict[str, Gap]


def fairness(measured: Measurements) -> list[Fairness]:
    classes = measured.classes
    numbers = [POSITIVE] if classes.binary else classes.found_numbers
    present = measured.segments.select("id", "segmentation", "too_many_invalid", "row_share", "present").filter(
        "present"
    )
    summaries, strata = [], _only_strata(measured.plan)
    criteria = CRITERIA if measured.plan.labelled else {"demographic_parity": CRITERIA["demographic_parity"]}
    for number, columns in enumerate(measured.plan.segmentations):
        segments = present.filter(segmentation=number)
        if columns and columns not in strata and numbers and segments.height * len(numbers) <= _MAX_PAIRS:
            pairs = pl.DataFrame({"class": numbers}).join(segments, how="cross", maintain_order="left_right")
            gaps = {name: _gaps(measured, name, pairs, len(numbers)) for name in set().union(*criteria.values())}
            for row, class_number in enumerate(numbers):
                widest = {name: _widest([gaps[metric][row] for metric in criteria[name]]) for name in criteria}
                summaries.append(Fairness(columns, None if classes.binary else classes.names[class_number], widest))
    return summaries


def _only_strata(plan: Plan) -> set[Segmentation]:
    """Counted only for `within`. A gap across them would be the very one that it sets aside."""
    declared = set(map(frozenset, plan.config.segments))
    crossings = set(plan.read_by(*plan.checks)) - set(plan.covered_by(*plan.checks))
    return {columns for columns in crossings if frozenset(columns) not in declared}


def _gaps(measured: Measurements, metric: str, pairs: pl.DataFrame, classes: int) -> list[Gap]:
    estimate = measured.model.estimate(METRICS[metric], targets_of(pairs))
    supported = measured.plan.evidence.is_enough(estimate.support, pairs["row_share"].to_numpy())
    usable = supported & (estimate.support > 0) & ~pairs["too_many_invalid"].to_numpy()
    by_class = (
        np.split(array, classes) for array in (pairs["id"].to_numpy(), estimate.value, estimate.support, usable)
    )
    gaps = []
    for ids, values, supports, kept in zip(*by_class, strict=True):
        left_out = ids[~kept].tolist()
        if kept.sum() < 2:
            gaps.append(Gap(metric, left_out))
            continue
        order = np.flatnonzero(kept)[np.argsort(values[kept], kind="stable")]
        low, high = (End(int(ids[at]), float(values[at]), int(supports[at])) for at in (order[0], order[-1]))
        ratio = low.value / high.value if high.value else None
        gaps.append(Gap(metric, left_out, low, high, high.value - low.value, ratio))
    return gaps


def _widest(gaps: list[Gap]) -> Gap:
    """A criterion on several metrics takes the largest difference and the smallest ratio."""
    if len(gaps) == 1:
        return gaps[0]
    left_out = sorted(set().union(*(gap.left_out for gap in gaps)))
    widest = max(gaps, key=lambda gap: np.inf if gap.difference is None else gap.difference)
    ratios = [gap.ratio for gap in gaps if gap.ratio is not None]
    ratio = min(ratios) if len(ratios) == len(gaps) else None
    return replace(widest, left_out=left_out, ratio=ratio)
