"""What a column is likely to be, going by its name and a sample of its values."""

import re

import polars as pl

from segmentgate.config.fields import Segmentation
from segmentgate.phrases import WHOLE_TABLE
from segmentgate.rows.sample import Column

_CODE = re.compile(r"(^|_)(zip|zipcode|postcode|postal|code|phone)(_|$)")
_ID = re.compile(r"(^|_)(id|uuid|guid|key|index|idx|email|unnamed)(_|$)|^row(_|$)")
ONE_VALUE = "has one value"
_OUTPUT = re.compile(
    r"(^|_)(pred|predicted|prediction|prob|proba|probability|logit|label|baseline|champion|correct)s?(_|\d|$)"
    r"|^(model|old|new|y|decile|risk)?_?scores?(_|$)|^y_?hat$"
)


def words(name: str) -> str:
    """`Ground Truth` and `groundTruth` as `ground_truth`."""
    return re.sub(r"[\W_]+", "_", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name)).strip("_").lower()


def as_written(columns: Segmentation) -> str | list[str]:
    """A segmentation as a config has it. Only in a list is `overall` a column's name."""
    if not columns:
        return WHOLE_TABLE
    return columns[0] if len(columns) == 1 and columns != (WHOLE_TABLE,) else list(columns)


def is_output(name: str) -> bool:
    return bool(_OUTPUT.search(words(name)))


def is_code(column: Column) -> bool:
    """An id, or a number that names a thing and measures nothing."""
    name = words(column.name)
    return bool(_ID.search(name) or (_CODE.search(name) and column.numbers is not None and len(column.values) > 12))


def unsuitable(column: Column, most_values: int, classes: list[str]) -> str | None:
    """Why a column makes a poor segmentation, if it does."""
    name, distinct = words(column.name), len(column.values)
    if is_output(column.name) or (column.numbers is not None and column.name in classes):
        return "looks like a label or a model's output"
    if _ID.search(name) and distinct > most_values / 2:
        return "looks like an id"
    if distinct < 2:
        return ONE_VALUE
    if (numbers := column.numbers) is not None and distinct > 12 and not is_code(column):
        return "looks like an id" if distinct == column.rows and (numbers == numbers.floor()).all() else None
    if column.temporal:
        return None
    if _ID.search(name) and distinct > column.rows / 5:
        return "looks like an id"
    return "has too many values" if distinct > most_values or (distinct > column.rows / 2 and distinct > 3) else None


def derivation(column: Column, parts: int) -> dict[str, object] | None:
    """How to turn a measurement or a time into a few segments; None where its own values serve."""
    if column.temporal and len(column.values) > 12:
        months = {value[:7] for value in column.values}
        return {"column": column.name, "every": "year" if len(months) > 24 else "month" if len(months) > 2 else "week"}
    if column.numbers is None or len(column.values) <= 12 or is_code(column):
        return None
    numbers = column.numbers.filter(column.numbers.is_finite())
    quantiles = pl.Series([numbers.quantile(part / parts, "nearest") for part in range(1, parts)], dtype=pl.Float64)
    # An edge at the minimum would leave an empty bin. Where most rows sit there, split them from the others.
    edges = quantiles.filter(quantiles > numbers.min()).unique()
    edges = edges if len(edges) else numbers.filter(numbers > numbers.min()).sort().head(1)
    rounded = (edges.round_sig_figs(digits).unique().sort() for digits in (2, 3, 4, 6, 9, 15))
    fitting = (
        each
        for each in rounded
        if len(each) == len(edges) and each.is_between(numbers.min(), numbers.max(), "right").all()
    )
    return {"column": column.name, "bins": next(fitting, edges.sort()).to_list()}
