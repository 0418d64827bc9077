"""Columns that give a row's result away. In their segments a model is all right or all wrong, whatever it does."""

import polars as pl

from segmentgate.init.agreement import are_copies, explained, ranking
from segmentgate.init.draft import ConfigDraft
from segmentgate.init.names import is_protected
from segmentgate.rows.sample import Column

MOST_VALUES = 50
# A column that removes this share of the errors in guessing another is a copy of it.
COPY = 0.95
# A measurement that puts all but this share of pairs of a right and a wrong row in order, as a row's loss does.
_DISORDER = 0.01
# On fewer, any column may fit by chance.
_LEAST_ROWS = 5


def is_copy(draft: ConfigDraft, column: Column) -> bool:
    """In a segment that has one true class, precision is 1 or 0 whatever the model does."""
    label, prediction = draft.column("label"), draft.column("prediction")
    if len(column.values) > MOST_VALUES:
        return False
    # A model that answers by sex alone is what the gate is there to show.
    if (
        prediction
        and not is_protected(column)
        and (are_copies(column, prediction) or _is_runner_up(column, prediction))
    ):
        return True
    truths = draft.classes("label")
    if label is None or truths is None:
        flags = (draft.table[name] for name in draft.outputs)
        return any(are_copies(column, flag) for flag in flags if not flag.fractional)
    if explained(column.texts, truths) >= COPY:
        return True
    # A coarser copy, such as the family of a species. Where nearly every row has its own label, anything seems one.
    return truths.n_unique() * 5 < label.rows and explained(truths, column.texts) == 1


def _is_runner_up(column: Column, prediction: Column) -> bool:
    """The model's second choice has its classes, and is never its first."""
    has_its_classes = len(column.values) > 1 and set(column.values) <= set(prediction.values)
    return has_its_classes and column.rows > 10 * _LEAST_ROWS and not (column.texts == prediction.texts).any()


def results(draft: ConfigDraft) -> list[pl.Series]:
    """Whether each sampled row is right, in each way that whoever wrote the table may have told."""
    label, prediction, truths = draft.column("label"), draft.column("prediction"), draft.classes("label")
    if label is None or truths is None:
        return []
    found = []
    if prediction:
        keys = (pl.select(draft.keyed(pl.lit(column.texts))).to_series() for column in (label, prediction))
        found = [truths == draft.classes("prediction"), label.texts == prediction.texts, pl.Series.eq(*keys)]
    elif draft.highest is not None:
        found = [truths == draft.highest]
    elif (score := draft.column("score")) and score.aligned is not None:
        met = score.aligned >= float(draft.values["score_threshold"])
        found = [(truths == draft.key(draft.values["positive"])) == met]
    distinct = [each for place, each in enumerate(found) if not any(map(each.equals, found[:place]))]
    return [right for right in distinct if min(right.sum(), (~right).sum()) >= _LEAST_ROWS]


def tells_results(draft: ConfigDraft, column: Column, rights: list[pl.Series]) -> bool:
    """A model that fails exactly one sex is what the gate is there to show."""
    if is_protected(column) or not rights:
        return False
    if column.aligned is not None and len(column.values) > 12:
        return any(abs(ranking(column.aligned, right)[0] - 0.5) >= 0.5 - _DISORDER for right in rights)
    if len(column.values) * _LEAST_ROWS > len(column.texts):
        return False
    return any(_grades(column, right) for right in rights) or _is_strict_match(draft, column, rights[0])


def _is_flag(column: Column) -> bool:
    return column.aligned is not None or {value.lower() for value in column.values} <= {"true", "false", "yes", "no"}


def _grades(column: Column, right: pl.Series) -> bool:
    """A flag may slip now and then. Names must fit exactly, and one failed region among sound ones is no grade."""
    shares = pl.DataFrame({"value": column.texts, "right": right}).group_by("value").mean()["right"]
    if (shares > 0.5).sum() > (shares <= 0.5).sum():
        return False
    return explained(column.texts, right) >= (COPY if _is_flag(column) else 1)


def _is_strict_match(draft: ConfigDraft, column: Column, right: pl.Series) -> bool:
    """A flag that follows from the label and the answer alone, and that marks some of the right rows and no other."""
    label, prediction = draft.column("label"), draft.column("prediction")
    if label is None or prediction is None or len(column.values) != 2 or not _is_flag(column):
        return False
    pairs = label.texts + "\0" + prediction.texts
    marks_right = any(right.filter(column.texts == value).all() for value in column.values)
    return marks_right and pairs.n_unique() * 2 < len(pairs) and explained(pairs, column.texts) == 1
