"""What a multilabel task asks of the rest of the config."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from segmentgate.config.fields import KeyMistakeError
from segmentgate.phrases import quoted

if TYPE_CHECKING:
    from segmentgate.config.model import Config


def refuse_misfit_of_sets(config: "Config") -> None:
    if config.label_separator is not None and not config.multilabel:
        raise KeyMistakeError("this is for sets of classes. Remove it, or set `task: multilabel`.", "label_separator")
    if config.task == "multiclass" and config.baseline and config.baseline.score_threshold is not None:
        raise KeyMistakeError("the highest score is the prediction here. Remove it.", "baseline", "score_threshold")
    for message, *keys in _misfits(config) if config.multilabel else ():
        raise KeyMistakeError(message, *keys)


def _misfits(config: "Config") -> Iterator[tuple[str, ...]]:
    """Each message, with the keys that it is about."""
    columns = config.class_columns
    for role, name in columns.items():
        if name.count("*") > 1:
            keys = ("baseline", "column") if role == "baseline" else ("columns", role)
            yield f"{quoted([name])} has several stars. Write one, where the class stands.", *keys
    if config.label_separator is not None and all("*" in name for name in columns.values()):
        yield "each class has a column of its own, so there is no text to split. Remove it.", "label_separator"
    for key in ("present", "absent"):
        if getattr(config.labels_table, key, None):
            message = "this gives one class, and a multilabel row has a set. List every id with its set, and remove it."
            yield message, "labels", key
    if config.columns.scores and config.score_threshold is None:
        message = (
            "a row may have any number of classes, so the scores need a `score_threshold`, and no prediction column."
        )
        yield message, "columns", "scores"
    if config.baseline and config.baseline.scores and config.baseline.score_threshold is None:
        yield "these need a `baseline.score_threshold`, and no `baseline.column`.", "baseline", "scores"
    if config.score_threshold is not None and not config.columns.scores:
        yield "a threshold needs a score for each class. Name them in `columns.scores`.", "score_threshold"
