"""Which keys of a config go together. Each rule yields its mistakes, and the first is reported."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from segmentgate.config.fields import KeyMistakeError, loose
from segmentgate.config.outputs import Recode
from segmentgate.config.shaping import ColumnNames
from segmentgate.phrases import quoted

if TYPE_CHECKING:
    from segmentgate.config.model import Config

Mistakes = Iterator[KeyMistakeError]


def key_mistakes(config: "Config") -> Mistakes:
    for rule in (_history, _ids, _task, _sets, _threshold, _shared_columns, _no_labels, _score_means, _recode, _scores):
        yield from rule(config)


def _history(config: "Config") -> Mistakes:
    message = "this reads earlier runs, and none are kept. Name a folder in `history`."
    if config.monitor and not config.history:
        yield KeyMistakeError(message, "monitor")
    if config.baseline and config.baseline.history and not config.history:
        yield KeyMistakeError(message, "baseline", "history")
    if not config.history_keep:
        return
    if not config.history:
        yield KeyMistakeError("no history is kept. Name a folder in `history`, or remove this key.", "history_keep")
    pooled = config.monitor.runs - 1 if config.monitor and "runs" in config.monitor.model_fields_set else 0
    compared = config.baseline.history if config.baseline else None
    for key, needed in (("monitor.runs", pooled), ("baseline.history", compared)):
        if needed and needed > config.history_keep:
            yield KeyMistakeError(f"`{key}` needs {needed:,} earlier runs. Keep at least so many.", "history_keep")


def _ids(config: "Config") -> Mistakes:
    ids = config.columns.id or ()
    if config.columns.count and (ids or config.lookups):
        message = "a row that stands for many has no id, so this cannot go with `columns.id` or a second table."
        yield KeyMistakeError(f"{message} Keep one.", "columns", "count")
    for columns, keys in config.segmentation_keys().items():
        if ids and set(map(loose, ids)) <= {loose(column) for column in columns if column not in config.derive}:
            message = f"{quoted(ids)} is the id, so each segment would be one row, and the reports would show them."
            yield KeyMistakeError(f"{message} Segment by something that rows share.", *keys)
    if config.repeats == "drop" and not ids:
        yield KeyMistakeError("copies are known by their id. Name its column in `columns.id`.", "repeats")
    for lookup in config.lookups:
        if not ids:
            message = "a second table is matched by id. Name its column in `columns.id`, or with --id."
            yield KeyMistakeError(message, lookup.name)
        if len(lookup.id) != len(ids):
            message = f"this must name as many columns as `columns.id` ({len(ids)}), in the same order."
            yield KeyMistakeError(message, lookup.name, "id")


def _task(config: "Config") -> Mistakes:
    binary_only: dict[tuple[str, ...], object] = {
        ("positive",): "positive" in config.model_fields_set,
        ("score_threshold",): config.score_threshold is not None and not config.multilabel,
        ("columns", "score"): config.columns.score,
        ("costs",): config.costs,
        ("baseline", "score"): config.baseline and config.baseline.score,
    }
    for keys, given in binary_only.items():
        if given and not config.binary:
            yield KeyMistakeError("this is for a binary task only. Remove it, or set `task: binary`.", *keys)
    if config.label_separator is not None and not config.multilabel:
        yield KeyMistakeError("this is for sets of classes. Remove it, or set `task: multilabel`.", "label_separator")
    if config.other_answers and config.task != "multiclass":
        message = "this is for `task: multiclass`, which two classes can be too. Set that, or remove this."
        yield KeyMistakeError(message, "other_answers")
    if config.task == "multiclass" and config.baseline and config.baseline.score_threshold is not None:
        yield KeyMistakeError("the highest score is the prediction here. Remove it.", "baseline", "score_threshold")
    if not config.positive.strip():
        yield KeyMistakeError("a blank is no class. Name the class to find.", "positive")


def _sets(config: "Config") -> Mistakes:
    if not config.multilabel:
        return
    columns = config.class_columns
    for role, name in columns.items():
        if name.count("*") > 1:
            keys = ("baseline", "column") if role == "baseline" else ("columns", role)
            yield KeyMistakeError(f"{quoted([name])} has several stars. Write one, where the class stands.", *keys)
    if config.label_separator is not None and all("*" in name for name in columns.values()):
        message = "each class has a column of its own, so there is no text to split. Remove it."
        yield KeyMistakeError(message, "label_separator")
    if getattr(config.labels_table, "fallback", None):
        yield KeyMistakeError(
            "this cannot go with sets of classes. Put every label in the table.", "labels", "fallback"
        )
    for key in ("present", "absent"):
        if getattr(config.labels_table, key, None):
            message = "this gives one class, and a multilabel row has a set. List every id with its set, and remove it."
            yield KeyMistakeError(message, "labels", key)
    if config.columns.scores and config.score_threshold is None:
        need = "the scores need a `score_threshold`, and no prediction column"
        yield KeyMistakeError(f"a row may have any number of classes, so {need}.", "columns", "scores")
    if config.baseline and config.baseline.scores and config.baseline.score_threshold is None:
        message = "these need a `baseline.score_threshold`, and no `baseline.column`."
        yield KeyMistakeError(message, "baseline", "scores")
    if config.score_threshold is not None and not config.columns.scores:
        message = "a threshold needs a score for each class. Name them in `columns.scores`."
        yield KeyMistakeError(message, "score_threshold")


def _threshold(config: "Config") -> Mistakes:
    if config.score_threshold is None:
        return
    if config.columns.prediction:
        message = "this and `columns.prediction` both say what the model predicted. Keep one."
        yield KeyMistakeError(message, "score_threshold")
    if not (config.columns.score or config.multilabel):
        yield KeyMistakeError("a threshold needs a score. Name its column in `columns.score`.", "score_threshold")


def _shared_columns(config: "Config") -> Mistakes:
    columns = config.columns

    def shared(column: str, first: str, second: str, key: str) -> KeyMistakeError:
        message = f"column {quoted([column])} cannot be both the {first} and {second}. Name a column for each."
        return KeyMistakeError(message, "columns", key)

    # Labels compared with themselves are always right, and labels as weights hide every negative.
    if not config.labels:
        for role in ("prediction", "score", "weight"):
            if (column := config.roles.get(role)) and loose(column) == loose(columns.label):
                yield shared(column, "label", f"the {role}", role if role in columns.model_fields_set else "label")
        scores = columns.scores.values() if isinstance(columns.scores, dict) else [columns.scores or ""]
        if loose(columns.label) in map(loose, scores):
            yield shared(columns.label, "label", "a score", "scores")
    fallback = config.labels_table and config.labels_table.fallback
    for role in ("prediction", "score", "weight"):
        if fallback and loose(fallback) == loose(config.roles.get(role, "")):
            message = f"column {quoted([fallback])} cannot be both the label and the {role}. Name a column for each."
            yield KeyMistakeError(message, "labels", "fallback")
    # Counted by its label or its answer, a row of class 0 would vanish.
    for role, column in config.roles.items():
        if columns.count and role not in ("count", "weight") and loose(column) == loose(columns.count):
            yield shared(column, role, "the count", "count")


def _no_labels(config: "Config") -> Mistakes:
    of_labels: dict[tuple[str, ...], object] = {
        ("columns", "label"): config.columns.label != ColumnNames().label,
        ("max_unlabeled",): config.max_unlabeled,
        ("costs",): config.costs,
        ("other_answers",): config.other_answers,
    }
    for keys, given in of_labels.items():
        if given and not config.labelled:
            yield KeyMistakeError("this needs labels, and there is `labels: none`. Remove one of them.", *keys)


def _score_means(config: "Config") -> Mistakes:
    if config.baseline and config.baseline.score_means and "baseline_score" not in config.roles:
        message = "the baseline has no score. Name its column in `baseline.score`, or remove this."
        yield KeyMistakeError(message, "baseline", "score_means")
    if config.score_means != "positive" and not config.score_meanings:
        yield KeyMistakeError("there is no score. Name its column in `columns.score`, or remove this.", "score_means")
    misused = {role for role in config.thresholds if config.score_meanings.get(role) == "predicted"}
    cause = "a confidence in the predicted class does not say which class that is, so it takes no threshold."
    if "score" in misused:
        yield KeyMistakeError(f"{cause} Name the prediction column.", "score_means")
    if "baseline_score" in misused:
        yield KeyMistakeError(f"{cause} Set `baseline.column`, or its `score_means`.", "baseline", "score_means")


def _recode(config: "Config") -> Mistakes:
    recode, columns = config.recode or Recode(), config.class_columns
    for role in ("label", "prediction", "baseline"):
        if getattr(recode, role) and role not in columns:
            yield KeyMistakeError(f"no column holds the {role} here, so nothing is recoded. Remove it.", "recode", role)
    if recode.both and not columns:
        yield KeyMistakeError("no column holds classes here, so nothing is recoded. Remove it.", "recode", "both")
    if recode.prediction and recode.baseline is None and "baseline" in columns:
        message = "the baseline may write its classes as the model does. Give `recode.baseline` too, or `{}` for none."
        yield KeyMistakeError(message, "recode", "prediction")


def _scores(config: "Config") -> Mistakes:
    scores = config.columns.scores
    if scores and config.binary:
        message = (
            "this is for `task: multiclass`, which two classes can be too. For a binary task, name the positive "
            "class's score in `columns.score`: a column, or an entry of a list, as in `probs[1]`."
        )
        yield KeyMistakeError(message, "columns", "scores")
    if config.class_order and not scores:
        yield KeyMistakeError("this orders the classes of `columns.scores`. Name those, or remove it.", "class_order")
    if config.baseline and config.baseline.scores and not scores:
        message = "this needs the model's own `columns.scores`. Add them, or remove it."
        yield KeyMistakeError(message, "baseline", "scores")
