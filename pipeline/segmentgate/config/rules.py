"""Which keys of a config go together, and which checks suit it."""

from typing import TYPE_CHECKING

from segmentgate.config import score_rules
from segmentgate.config.checks import Check
from segmentgate.config.fields import (
    KeyMistakeError,
    loose,
)
from segmentgate.config.outputs import Recode
from segmentgate.config.sets import refuse_misfit_of_sets
from segmentgate.config.shaping import ColumnNames
from segmentgate.metrics.registry import METRICS
from segmentgate.phrases import quoted

if TYPE_CHECKING:
    from segmentgate.config.model import Config


def refuse_misfits(config: "Config") -> None:
    _check_history(config)
    _check_ids(config)
    _check_task(config)
    _check_columns(config)
    _check_without_labels(config)
    _check_count(config)
    _check_score_means(config)
    _check_recode(config)
    _check_checks(config)


def _check_history(config: "Config") -> None:
    message = "this reads earlier runs, and none are kept. Name a folder in `history`."
    if config.monitor and not config.history:
        raise KeyMistakeError(message, "monitor")
    if config.baseline and config.baseline.history and not config.history:
        raise KeyMistakeError(message, "baseline", "history")


def _check_ids(config: "Config") -> None:
    ids = config.columns.id or ()
    if config.columns.count and (ids or config.lookups):
        message = "a row that stands for many has no id, so this cannot go with `columns.id` or a second table."
        raise KeyMistakeError(f"{message} Keep one.", "columns", "count")
    if config.repeats == "drop" and not ids:
        raise KeyMistakeError("copies are known by their id. Name its column in `columns.id`.", "repeats")
    for lookup in config.lookups:
        if not ids:
            message = "a second table is matched by id. Name its column in `columns.id`, or with --id."
            raise KeyMistakeError(message, lookup.name)
        if len(lookup.id) != len(ids):
            message = f"this must name as many columns as `columns.id` ({len(ids)}), in the same order."
            raise KeyMistakeError(message, lookup.name, "id")


def _check_task(config: "Config") -> None:
    binary_only: dict[tuple[str, ...], object] = {
        ("positive",): "positive" in config.model_fields_set,
        ("score_threshold",): config.score_threshold is not None and not config.multilabel,
        ("columns", "score"): config.columns.score,
        ("costs",): config.costs,
        ("baseline", "score"): config.baseline and config.baseline.score,
    }
    for keys, given in binary_only.items():
        if given and not config.binary:
            raise KeyMistakeError("this is for a binary task only. Remove it, or set `task: binary`.", *keys)
    refuse_misfit_of_sets(config)
    if not config.positive.strip():
        raise KeyMistakeError("a blank is no class. Name the class to find.", "positive")


def _check_columns(config: "Config") -> None:
    if config.score_threshold is not None and config.columns.prediction:
        message = "this and `columns.prediction` both say what the model predicted. Keep one."
        raise KeyMistakeError(message, "score_threshold")
    if config.score_threshold is not None and not (config.columns.score or config.multilabel):
        raise KeyMistakeError("a threshold needs a score. Name its column in `columns.score`.", "score_threshold")
    # Labels compared with themselves are always right, and labels as weights hide every negative.
    others = {"prediction": config.prediction_column, "score": config.columns.score, "weight": config.columns.weight}
    for part, column in others.items():
        if column and not config.labels and loose(column) == loose(config.columns.label):
            message = f"column {quoted([column])} cannot be both the label and the {part}. Name a column for each."
            raise KeyMistakeError(message, "columns", part if part in config.columns.model_fields_set else "label")


def _check_without_labels(config: "Config") -> None:
    of_labels: dict[tuple[str, ...], object] = {
        ("columns", "label"): config.columns.label != ColumnNames().label,
        ("max_unlabeled",): config.max_unlabeled,
        ("costs",): config.costs,
    }
    for keys, given in of_labels.items():
        if given and not config.labelled:
            raise KeyMistakeError("this needs labels, and there is `labels: none`. Remove one of them.", *keys)


def _check_count(config: "Config") -> None:
    """Counted by its label or its answer, a row of class 0 would vanish."""
    for part, column in config.roles.items():
        if config.columns.count and part not in ("count", "weight") and loose(column) == loose(config.columns.count):
            message = f"column {quoted([column])} cannot be both the {part} and the count. Name a column for each."
            raise KeyMistakeError(message, "columns", "count")


def _check_score_means(config: "Config") -> None:
    if config.baseline and config.baseline.score_means and "baseline_score" not in config.roles:
        message = "the baseline has no score. Name its column in `baseline.score`, or remove this."
        raise KeyMistakeError(message, "baseline", "score_means")
    if config.score_means != "positive" and not config.score_meanings:
        raise KeyMistakeError("there is no score. Name its column in `columns.score`, or remove this.", "score_means")
    for role, meaning in config.score_meanings.items():
        if meaning == "predicted" and role in config.thresholds:
            message = (
                "a confidence in the predicted class does not say which class that is, so it takes no threshold. "
                + ("Name the prediction column." if role == "score" else "Set `baseline.column`, or its `score_means`.")
            )
            raise KeyMistakeError(message, *(["baseline"] * (role != "score")), "score_means")


def _check_recode(config: "Config") -> None:
    recode, columns = config.recode or Recode(), config.class_columns
    for role in ("label", "prediction", "baseline"):
        if getattr(recode, role) and role not in columns:
            raise KeyMistakeError(f"no column holds the {role} here, so nothing is recoded. Remove it.", "recode", role)
    if recode.both and not columns:
        raise KeyMistakeError("no column holds classes here, so nothing is recoded. Remove it.", "recode", "both")
    if recode.prediction and recode.baseline is None and "baseline" in columns:
        message = "the baseline may write its classes as the model does. Give `recode.baseline` too, or `{}` for none."
        raise KeyMistakeError(message, "recode", "prediction")


def _check_checks(config: "Config") -> None:
    score_rules.check_keys(config)
    for index, check in enumerate(config.checks):
        if misfit := _misfit(config, check):
            raise KeyMistakeError(misfit[1], "checks", index, misfit[0])


def _misfit(config: "Config", check: Check) -> tuple[str, str] | None:
    metric = METRICS[check.metric]
    if not (config.labelled or metric.uses_unlabeled):
        return "metric", f"{metric.name} needs labels. With `labels: none` the only metric is selection_rate."
    if not config.labelled and check.at and (condition := check.at.condition[0]) in METRICS:
        return "at", f"{condition} needs labels. With `labels: none`, choose the threshold by `top` or `threshold`."
    if metric.method(config.task) is None:
        other = next(task for task in ("binary", "multiclass", "multilabel") if metric.method(task))
        return "metric", f"{metric.name} is for a {other} task. Choose another metric, or set `task: {other}`."
    by_class = check.top_k or (metric.needs_scores and not config.binary)
    if by_class and (misfit := score_rules.misfit(config, check)):
        return misfit
    if metric.needs_scores and not (by_class or config.columns.score):
        return "metric", f"{metric.name} needs scores. Name their column in `columns.score`."
    if metric.needs_costs and not config.costs:
        return "metric", f"{metric.name} needs the cost of each error. Add them, as in `costs: {{fn: 100, fp: 5}}`."
    if check.classes and (config.binary or not metric.per_class):
        return "classes", "this is for a per-class metric, such as recall, of a multiclass task. Remove it."
    if check.against == "baseline" and config.baseline is None:
        return "against", "there is no baseline. Set `baseline` in the config, or pass --baseline RUN_DIR."
    if (
        check.against == "baseline"
        and metric.needs_scores
        and config.binary
        and config.paired
        and "baseline_score" not in config.roles
    ):
        return "against", f"{metric.name} needs the baseline's scores. Use `baseline.score` or `baseline.run`."
    if not config.scope(check):
        return "against", f"comparing with {check.against} needs a segmentation. Add a column to `segments`."
    if check.weighted and "weighted" in check.model_fields_set and not config.columns.weight:
        return "weighted", "there are no weights. Name their column in `columns.weight`, or remove this."
    return _misfit_of_point(config, check) if check.has_threshold else None


def _misfit_of_point(config: "Config", check: Check) -> tuple[str, str] | None:
    if not config.binary:
        return "at", "a threshold is for a binary task only. Remove `at`, or set `task: binary`."
    if not METRICS[check.metric].follows_threshold:
        return "at", f"{check.metric} does not depend on a threshold. Remove `at`, or choose another metric."
    if not config.columns.score:
        return "at", "`at` needs scores to choose a threshold from. Name their column in `columns.score`."
    if check.against == "baseline" and config.paired and "baseline_score" not in config.roles:
        return "at", "`at` needs the baseline's scores. Use `baseline.score` or `baseline.run`."
    return None
