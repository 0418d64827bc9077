"""Confusion matrices as heat maps."""

from dataclasses import dataclass

import polars as pl

from segmentgate.gate.assessment import Assessment
from segmentgate.metrics.classes import NO_CLASS

_MOST_CLASSES = 40
# Past this many classes a cell has room only for a percentage, and only the whole table is drawn.
_ROOMY_CLASSES = 6
_MISTAKES = 10


@dataclass(frozen=True)
class Matrix:
    """A row of weights for each true class. Its total includes any classes that are left out."""

    name: str
    standing: str | None
    classes: list[str]
    rows: list[list[float]]
    totals: list[float]
    left_out: int

    @property
    def dense(self) -> bool:
        return len(self.classes) > _ROOMY_CLASSES


def matrices(result: Assessment, ranked: pl.DataFrame) -> list[Matrix]:
    """The whole table's, then the worst segments'."""
    classes = len(result.measured.classes.names)
    most = 12 if classes == 2 else 6 if classes <= _ROOMY_CLASSES else 1
    chosen = ranked.filter(pl.col("rows") > 0).head(most).select("id", "name", "standing")
    return [_matrix(result, *segment) for segment in chosen.rows()]


def commonest_mistakes(result: Assessment) -> list[tuple[str, str, float, float]]:
    """The true class, the predicted one, the weight, and its share of the true class."""
    if result.config.binary:
        return []
    names, weight = result.measured.classes.names, pl.col("weight")
    shared = _cells(result, 0).with_columns(share=weight / weight.sum().over("label"))
    wrong = shared.filter(pl.col("label") != pl.col("prediction")).sort(-weight, "label", "prediction")
    return [(names[label], names[answer], *amounts) for label, answer, *amounts in wrong.head(_MISTAKES).rows()]


def _cells(result: Assessment, segment: int) -> pl.DataFrame:
    cells = result.measured.model.cells.filter(pl.col("label") != NO_CLASS, id=segment)
    return cells.group_by("label", "prediction").agg(pl.col("weight").sum())


def _matrix(result: Assessment, segment: int, name: str, standing: str | None) -> Matrix:
    cells = _cells(result, segment)
    by_mistakes = [0, 1] if result.config.binary else _most_confused_first(cells)
    shown = sorted(by_mistakes[:_MOST_CLASSES])
    totals = dict(cells.group_by("label").agg(pl.col("weight").sum()).rows())
    inside = cells.filter(pl.col("label").is_in(shown), pl.col("prediction").is_in(shown))
    weights = {(label, answer): weight for label, answer, weight in inside.rows()}
    return Matrix(
        name=name,
        standing=standing,
        classes=[result.measured.classes.names[number] for number in shown],
        rows=[[weights.get((label, answer), 0) for answer in shown] for label in shown],
        totals=[totals.get(label, 0) for label in shown],
        left_out=len(by_mistakes) - len(shown),
    )


def _most_confused_first(cells: pl.DataFrame) -> list[int]:
    wrong = cells.with_columns(pl.col("weight") * (pl.col("label") != pl.col("prediction")))
    involved = wrong.unpivot(["label", "prediction"], index="weight").group_by("value").agg(pl.col("weight").sum())
    return involved.sort(-pl.col("weight"), "value")["value"].to_list()
