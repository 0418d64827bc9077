"""Confusion matrices as heat maps."""

from collections.abc import Iterator
from dataclasses import dataclass
from math import ceil, sqrt

import polars as pl

from segmentgate.gate.assessment import Assessment
from segmentgate.reports.confusion import matrix_cells, matrix_classes, matrix_rows

_MOST_MATRICES = 12
_MOST_CLASSES = 40
# Past this many classes a cell has room only for a percentage, and only the whole table is drawn.
_ROOMY_CLASSES = 6
_SHADES = 7


@dataclass(frozen=True)
class MatrixPicture:
    """A row of weights for each true class. Its total includes any classes that are left out."""

    id: int
    name: str
    standing: str | None
    classes: list[str]
    rows: list[list[float]]
    totals: list[float]
    left_out: int

    @property
    def dense(self) -> bool:
        return len(self.classes) > _ROOMY_CLASSES

    def shaded(self) -> Iterator[tuple[str, list[tuple[float, str, str]], float]]:
        """Each row's class, cells and total. A cell has its weight, its percentage of the row, and its CSS classes."""
        for label, row, total in zip(self.classes, self.rows, self.totals, strict=True):
            cells = []
            for answer, weight in zip(self.classes, row, strict=True):
                share = weight / total if total else 0
                # Mistakes spread over many classes are each small, and would not show on a linear scale.
                shade = ceil(_SHADES * (sqrt(share) if self.dense else share))
                cells.append((weight, _percent(share), f"h{shade} right" if answer == label else f"h{shade}"))
            yield label, cells, total


def _percent(share: float) -> str:
    if 0 < share < 0.01:
        return "<1"
    return ">99" if 0.99 < round(share, 9) < 1 else f"{100 * share:.0f}"


def matrices(result: Assessment, ranked: pl.DataFrame) -> list[MatrixPicture]:
    """The whole table's, then the worst segments'. Rows that all weigh 0 make none."""
    classes = len(result.measured.classes.names)
    most = _MOST_MATRICES if classes <= _ROOMY_CLASSES else 1
    chosen = ranked.filter(pl.col("rows") > 0).head(most).select("id", "name", "standing")
    drawn = (_matrix(result, *segment) for segment in chosen.rows())
    return [matrix for matrix in drawn if any(matrix.totals)]


def _matrix(result: Assessment, segment: int, name: str, standing: str | None) -> MatrixPicture:
    cells = matrix_cells(result, segment)
    by_mistakes = matrix_classes(result, cells)
    shown = sorted(by_mistakes[:_MOST_CLASSES])
    totals = dict(cells.group_by("label").agg(pl.col("weight").sum()).rows())
    return MatrixPicture(
        id=segment,
        name=name,
        standing=standing,
        classes=[result.measured.classes.answers[number] for number in shown],
        rows=matrix_rows(cells, shown),
        totals=[totals.get(label, 0) for label in shown],
        left_out=len(by_mistakes) - len(shown),
    )
