"""A grid for two crossed columns: one metric in each cell."""

from dataclasses import dataclass
from typing import Any

import polars as pl

from segmentgate.gate.assessment import Assessment, headline_metrics
from segmentgate.gate.findings import worst_standings
from segmentgate.metrics.registry import METRICS
from segmentgate.phrases import value_name
from segmentgate.plan.columns import key
from segmentgate.reports.figures import of_segments
from segmentgate.reports.page.scales import Scale

_GRIDS = 8
_METRICS = 2
_DOWN, _ACROSS = 25, 10


@dataclass(frozen=True)
class Grid:
    metric: str
    down: str
    across: str
    headers: list[str]
    # A value of `down`, and a cell for each header: None where no row has both values.
    rows: list[tuple[str, list[dict[str, Any] | None]]]
    scale: Scale
    lower_is_better: bool
    left_out: int


def grids(result: Assessment, ranked: pl.DataFrame) -> list[Grid]:
    crossings = [(number, columns) for number, columns in enumerate(result.config.segmentations) if len(columns) == 2]
    wanted = [(*crossing, metric) for metric in headline_metrics(result.config)[:_METRICS] for crossing in crossings]
    return [
        _grid(result, ranked.filter("present", segmentation=number), columns, metric)
        for number, columns, metric in sorted(wanted[:_GRIDS], key=lambda item: item[0])
    ]


def _grid(result: Assessment, segments: pl.DataFrame, columns: tuple[str, ...], metric: str) -> Grid:
    """`segments` come worst first, so the values that are kept are those of the worst cells."""
    across, down = sorted(columns, key=lambda column: segments[key(column)].n_unique())
    kept = segments.select("id", down=key(down), across=key(across))
    for side, most in (("down", _DOWN), ("across", _ACROSS)):
        kept = kept.join(kept.select(side).unique(maintain_order=True).head(most), side, "semi", nulls_equal=True)
    # A check by rows or at an operating point judges another number than the cell shows.
    shown = [number for number, check in enumerate(result.config.checks) if check.measure == metric]
    own = of_segments(result.findings, kept["id"]).filter(pl.col("number").is_in(shown))
    values = of_segments(result.metrics.filter(metric=metric), kept["id"])
    filled = kept.join(values, "id").join(worst_standings(own, "id"), "id", "left")
    cells = {(cell["down"], cell["across"]): cell for cell in filled.to_dicts()}
    downs, acrosses = _in_order(result, down, kept["down"]), _in_order(result, across, kept["across"])
    return Grid(
        metric=metric,
        down=down,
        across=across,
        headers=[value_name(value) for value in acrosses],
        rows=[(value_name(value), [cells.get((value, other)) for other in acrosses]) for value in downs],
        scale=Scale.around(filled["value"]),
        lower_is_better=METRICS[metric].higher_is_better is False,
        left_out=segments.height - kept.height,
    )


def _in_order(result: Assessment, column: str, values: pl.Series) -> list[str | None]:
    """Bins in their own order, numbers by size, and other values by their text."""
    bins = result.config.derive[column].value_names if column in result.config.derive else []
    text = pl.first()
    place = text.replace_strict(bins, range(len(bins)), default=None) if bins else text.cast(pl.Float64, strict=False)
    return values.unique().to_frame().sort(place, text, nulls_last=True).to_series().to_list()
