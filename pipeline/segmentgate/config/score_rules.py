"""What a score for each class cannot go with, and which checks need one."""

from typing import TYPE_CHECKING

from segmentgate.config.checks import Check
from segmentgate.config.fields import KeyMistakeError, loose
from segmentgate.phrases import quoted

if TYPE_CHECKING:
    from segmentgate.config.model import Config

# These ask only whether each row's own class was found, and so need no single prediction.
TOP_K_METRICS = ("accuracy", "balanced_accuracy", "weighted_recall", "recall", "fnr")
_NAME_THEM = 'a score for each class. Name them in `columns.scores`, as in "p_*".'


def check_keys(config: "Config") -> None:
    scores = config.columns.scores
    if scores and config.binary:
        raise KeyMistakeError(
            "this is for `task: multiclass`, which two classes can be too. For a binary task, name the positive "
            "class's score in `columns.score`: a column, or an entry of a list, as in `probs[1]`.",
            "columns",
            "scores",
        )
    if config.class_order and not scores:
        raise KeyMistakeError("this orders the classes of `columns.scores`. Name those, or remove it.", "class_order")
    if config.baseline and config.baseline.scores and not scores:
        message = "this needs the model's own `columns.scores`. Add them, or remove it."
        raise KeyMistakeError(message, "baseline", "scores")
    if config.labelled and not config.labels and scores:
        columns = scores.values() if isinstance(scores, dict) else [scores]
        if loose(config.columns.label) in map(loose, columns):
            message = f"column {quoted([config.columns.label])} cannot be both the label and a score. Name two."
            raise KeyMistakeError(message, "columns", "scores")


def misfit(config: "Config", check: Check) -> tuple[str, str] | None:
    """Of a check that has `top_k`, or whose metric needs scores in a multiclass task."""
    key, what = ("at", "`top_k`") if check.top_k else ("metric", check.metric)
    if config.task != "multiclass":
        return key, f"{what} is for `task: multiclass`, with a score for each class in `columns.scores`."
    if not config.columns.scores:
        return key, f"{what} needs {_NAME_THEM}"
    if check.top_k and check.metric not in TOP_K_METRICS:
        return key, f"`top_k` is for {quoted(TOP_K_METRICS)}. Remove `at`, or choose one of those."
    if check.against == "baseline" and config.paired and "baseline_score" not in config.class_scores:
        return key, f"{what} needs the baseline's scores. Use `baseline.scores` or `baseline.run`."
    return None
