"""The limits that rows are held to while they are read."""

import polars as pl

from segmentgate.errors import InputError
from segmentgate.phrases import quoted
from segmentgate.plan.classes import class_key

MAX_CLASSES = 1_000
# Of rows written out. Well below 2**53, so that floats count them exactly.
MAX_ROWS = 10**15
SCORES_ADVICE = "If these are probabilities or scores, name the column in `columns.score` and set `score_threshold`."


class ManyClassesError(InputError):
    """A column holds more classes than the limit."""


def refuse_many_rows(rows: float, column: str) -> None:
    if rows > MAX_ROWS:
        raise InputError(
            f"the counts in column {quoted([column])} add up to more than {MAX_ROWS:,} rows, the limit. "
            "Check that `columns.count` names a column of counts, and not ids or times."
        )


def refuse_many_classes(values: pl.Series, column: str, *, of_answers: bool = False) -> None:
    distinct = values.drop_nulls().unique()
    if len(distinct) > MAX_CLASSES and pl.select(class_key(pl.lit(distinct)).n_unique()).item() > MAX_CLASSES:
        free_text = " If they are free text, set `other_answers: wrong` in a multiclass task." if of_answers else ""
        raise ManyClassesError(
            f"column {quoted([column])} holds more than {MAX_CLASSES:,} classes, the limit, such as "
            f"{quoted(distinct.sort().head(3))}. {SCORES_ADVICE}{free_text}"
        )
