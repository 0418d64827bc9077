"""How much each cell's rows can move each finding."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from segmentgate.gate.measured_checks import MeasuredCheck
from segmentgate.labelling.allocation import Needs
from segmentgate.labelling.guess import Guess
from segmentgate.metrics.classes import NO_CLASS
from segmentgate.metrics.confusion import Floats, Integers
from segmentgate.metrics.methods import Matrix, OfCells
from segmentgate.metrics.registry import METRICS

# A value that is guessed to lie on its bound is hardly ever there.
_LEAST_ROOM, _USUAL_ROOM = 0.05, 0.1
_STEP = 1e-6


def cell_needs(guess: Guess, checks: Sequence[MeasuredCheck]) -> pl.DataFrame:
    """The columns of `Needs`, by `finding` and by `cell`, the row of the guess. `checks` are measured on the guess."""
    cells = guess.cells.with_row_index("cell").select("cell", "id", "prediction", "hedged", rows="support")
    parts = [_of_check(cells, each, guess) for each in checks] or [_of_classes(cells, _every_segment(cells), False)]
    stacked = pl.concat(part.with_columns(check=number) for number, part in enumerate(parts))
    return stacked.with_columns(finding=pl.struct("check", "finding").rank("dense") - 1).sort("finding", "cell")


def _every_segment(cells: pl.DataFrame) -> pl.DataFrame:
    return cells.select(pl.col("id").unique().sort()).with_columns(room=_USUAL_ROOM, min_support=1)


def _of_check(cells: pl.DataFrame, own: MeasuredCheck, guess: Guess) -> pl.DataFrame:
    metric, plan = METRICS[own.check.metric], guess.measured.plan
    value, reference = pl.col("value"), pl.col("reference_value")
    room = pl.min_horizontal((value - pl.col(bound)).abs() for bound in ("min", "max"))
    room = (room * reference if own.check.kind == "ratio" else room).fill_nan(None).fill_null(_USUAL_ROOM)
    # Near 0 or 1, a little room is much.
    least = _LEAST_ROOM * 2 * (pl.col("own_value") * (1 - pl.col("own_value"))).abs().sqrt().clip(0.02).fill_null(0.5)
    findings = own.findings.filter("blocking").with_columns(room=pl.max_horizontal(room, least).clip(upper_bound=1))
    sides = pl.concat(findings.select("room", id=side) for side in ("id", "reference")).drop_nulls()
    segments = (
        sides.group_by("id").agg(pl.col("room").min()).sort("id").with_columns(min_support=own.evidence.least_cases)
    )
    method = guess.measured.model.method(metric)
    if plan.binary and isinstance(method, OfCells):
        return _of_matrix(cells, segments, method)
    return _of_classes(cells, segments, by_class=metric.share(plan.task) is None or metric.per_class)


def _of_matrix(cells: pl.DataFrame, segments: pl.DataFrame, method: OfCells) -> pl.DataFrame:
    own = cells.join(segments.with_row_index("finding"), "id", maintain_order="left")
    finding, flagged = own["finding"].to_numpy(), own["prediction"].to_numpy() == 1
    rows, wrong, room, needed = own.select("rows", "hedged", "room", "min_support").cast(pl.Float64).to_numpy().T
    shares = Matrix(flagged * (1 - wrong), flagged * wrong, ~flagged * wrong, ~flagged * (1 - wrong))
    matrix = Matrix(*(np.bincount(finding, rows * share, segments.height) for share in shares))
    slopes = Matrix(*(_slope(method, matrix, cell)[finding] / room for cell in Matrix._fields))
    moves = [slope != 0 for slope in slopes]
    return own.select(
        pl.col("finding").cast(pl.Int64),
        "cell",
        rows=rows,
        variance=rows * sum(share * slope**2 for share, slope in zip(shares, slopes, strict=True)),
        stake=rows * np.abs(np.where(flagged, slopes.fp - slopes.tp, slopes.fn - slopes.tn)),
        support=rows * sum(share * own for share, own in zip(shares, moves, strict=True)) / np.maximum(needed, 1),
    )


def _slope(method: OfCells, matrix: Matrix, cell: str) -> Floats:
    step = _STEP * sum(matrix)
    moved = matrix._replace(**{cell: getattr(matrix, cell) + step})
    return np.asarray(np.nan_to_num((method.value(moved) - method.value(matrix)) / step, posinf=0, neginf=0))


def _of_classes(cells: pl.DataFrame, segments: pl.DataFrame, by_class: bool) -> pl.DataFrame:
    """Among many classes, the share of errors stands in for the metric: the segment's, and each predicted class's."""
    own = cells.join(segments, "id", maintain_order="left")
    parts = [
        own.with_columns(of=pl.lit(NO_CLASS, pl.Int32)),
        *([own.with_columns(of="prediction")] if by_class else []),
    ]
    rows, wrong, finding = pl.col("rows").cast(pl.Float64), pl.col("hedged"), pl.struct("id", "of").rank("dense")
    slope = 1 / rows.sum().over("id", "of") / pl.col("room")
    return pl.concat(parts).select(
        finding=finding.cast(pl.Int64),
        cell="cell",
        rows=rows,
        variance=rows * wrong * (1 - wrong) * slope**2,
        stake=rows * slope,
        support=rows / pl.col("min_support").clip(1),
    )


def in_strata(of_cells: pl.DataFrame, strata: Integers) -> Needs:
    """`strata` has each cell's."""
    finding, stratum = of_cells["finding"].to_numpy().astype(np.int64), strata[of_cells["cell"].to_numpy()]
    count = int(strata.max()) + 1
    pairs, place = np.unique(finding * count + stratum, return_inverse=True)
    sums = (
        np.bincount(place, of_cells[name].to_numpy()).astype(float) for name in ("rows", "variance", "stake", "support")
    )
    return Needs(pairs // count, pairs % count, *sums)
