"""A segment's confusion matrix, and the whole table's commonest mistakes. Classes are numbers."""

import polars as pl

from segmentgate.gate.assessment import Assessment


def matrix_cells(result: Assessment, segment: int = 0) -> pl.DataFrame:
    """The label, prediction and weight of each cell that has rows."""
    cells = result.measured.model.estimated.filter(id=segment)
    return cells.group_by("label", "prediction").agg(pl.col("weight").sum())


def matrix_classes(result: Assessment, cells: pl.DataFrame) -> list[int]:
    """From the class that is in the most mistakes."""
    if result.config.binary:
        return [0, 1]
    wrong = cells.with_columns(pl.col("weight") * (pl.col("label") != pl.col("prediction")))
    involved = wrong.unpivot(["label", "prediction"], index="weight").group_by("value").agg(pl.col("weight").sum())
    return involved.sort(-pl.col("weight"), "value")["value"].to_list()


def matrix_rows(cells: pl.DataFrame, classes: list[int]) -> list[list[float]]:
    """A row of weights for each true class."""
    inside = cells.filter(pl.col("label").is_in(classes), pl.col("prediction").is_in(classes))
    weights = {(label, answer): weight for label, answer, weight in inside.rows()}
    return [[weights.get((label, answer), 0) for answer in classes] for label in classes]


def commonest_mistakes(result: Assessment, most: int) -> list[tuple[str, str, float, float]]:
    """The true class's name, the predicted one's, the weight, and its share of the true class."""
    names, weight = result.measured.classes.answers, pl.col("weight")
    shared = matrix_cells(result).with_columns(share=weight / weight.sum().over("label"))
    wrong = shared.filter(pl.col("label") != pl.col("prediction")).sort(-weight, "label", "prediction")
    return [(names[label], names[answer], *amounts) for label, answer, *amounts in wrong.head(most).rows()]
