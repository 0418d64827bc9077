"""Which checks suit a config. Each rule yields a key of the check and what is wrong with it."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from segmentgate.config.checks import Check
from segmentgate.config.fields import KeyMistakeError, loose
from segmentgate.metrics.registry import METRICS
from segmentgate.phrases import quoted

if TYPE_CHECKING:
    from segmentgate.config.model import Config

Misfits = Iterator[tuple[str, str]]
# These ask only whether each row's own class was found, and so need no single prediction.
_TOP_K_METRICS = ("accuracy", "balanced_accuracy", "weighted_recall", "recall", "fnr")


def check_mistakes(config: "Config") -> Iterator[KeyMistakeError]:
    for index, check in enumerate(config.checks):
        for rule in (_metric, _expected, _class_scores, _inputs, _pair, _reference, _within, _threshold):
            for key, message in rule(config, check):
                yield KeyMistakeError(message, "checks", index, key)


def _metric(config: "Config", check: Check) -> Misfits:
    metric = METRICS[check.metric]
    if not (config.labelled or metric.uses_unlabeled):
        has_stand_in = config.binary and f"expected_{metric.name}" in METRICS
        stand_in = f" Until they arrive, expected_{metric.name} estimates it from a labelled run." * has_stand_in
        message = f"{metric.name} needs labels. With `labels: none` the only metric is selection_rate, or flip_rate."
        yield "metric", message + stand_in
    if not config.labelled and check.at and (condition := check.at.condition[0]) in METRICS:
        yield "at", f"{condition} needs labels. With `labels: none`, choose the threshold by `top` or `threshold`."
    if metric.method(config.task) is None:
        other = next(task for task in ("binary", "multiclass", "multilabel") if metric.method(task))
        yield "metric", f"{metric.name} is for a {other} task. Choose another metric, or set `task: {other}`."


def _expected(config: "Config", check: Check) -> Misfits:
    if not check.is_expected:
        return
    if not config.columns.score:
        yield "metric", f"{check.metric} needs scores. Name their column in `columns.score`."
    if not config.stored_baseline:
        remedy = "Name its folder in `baseline.run` or with --baseline, or set `baseline.history`."
        yield "metric", f"{check.metric} needs a baseline run that had labels, to tell what a score means. {remedy}"
    if check.at:
        yield "at", f"{check.metric} is for the run's own predictions. Remove `at`, or set `score_threshold`."
    if config.columns.cluster:
        yield "metric", f"{check.metric} has no interval that allows for `columns.cluster`. Remove one of them."


def _class_scores(config: "Config", check: Check) -> Misfits:
    if not (check.top_k or (METRICS[check.metric].needs_scores and not config.binary)):
        return
    key, what = ("at", "`top_k`") if check.top_k else ("metric", check.metric)
    if config.task != "multiclass":
        yield key, f"{what} is for `task: multiclass`, with a score for each class in `columns.scores`."
    if not config.columns.scores:
        yield key, f'{what} needs a score for each class. Name them in `columns.scores`, as in "p_*".'
    if check.top_k and check.metric not in _TOP_K_METRICS:
        yield key, f"`top_k` is for {quoted(_TOP_K_METRICS)}. Remove `at`, or choose one of those."
    if check.against == "baseline" and config.paired and "baseline_score" not in config.class_scores:
        yield key, f"{what} needs the baseline's scores. Use `baseline.scores` or `baseline.run`."


def _inputs(config: "Config", check: Check) -> Misfits:
    metric = METRICS[check.metric]
    if metric.needs_scores and config.binary and not config.columns.score:
        yield "metric", f"{metric.name} needs scores. Name their column in `columns.score`."
    if metric.needs_costs and not config.costs:
        yield "metric", f"{metric.name} needs the cost of each error. Add them, as in `costs: {{fn: 100, fp: 5}}`."
    if check.classes and (config.binary or not metric.per_class):
        yield "classes", "this is for a per-class metric, such as recall, of a multiclass task. Remove it."
    if check.weighted and "weighted" in check.model_fields_set and not config.columns.weight:
        yield "weighted", "there are no weights. Name their column in `columns.weight`, or remove this."


def _pair(config: "Config", check: Check) -> Misfits:
    if not METRICS[check.metric].of_pair:
        return
    if not config.paired:
        yield "metric", f"{check.metric} needs the baseline's answer on each row. Name its column in `baseline.column`."
    if check.against == "baseline":
        yield "against", f"{check.metric} compares with the baseline already. Remove `against`, and give it a `max`."
    if check.at:
        yield "at", f"{check.metric} is of the two models' own predictions. Remove `at`."


def _reference(config: "Config", check: Check) -> Misfits:
    if check.against == "baseline" and config.baseline is None:
        yield "against", "there is no baseline. Set `baseline` in the config, or pass --baseline RUN_DIR."
    if METRICS[check.metric].needs_scores and config.binary and _baseline_lacks_scores(config, check):
        yield "against", f"{check.metric} needs the baseline's scores. Use `baseline.score` or `baseline.run`."
    if not config.scope(check):
        yield "against", f"comparing with {check.against} needs a segmentation. Add a column to `segments`."


def _within(config: "Config", check: Check) -> Misfits:
    if not check.within:
        return
    if check.against in (None, "baseline"):
        yield "within", "this is for comparing segments. Set `against` to a segment, `highest`, `lowest` or `overall`."
    share = METRICS[check.metric].share(config.task)
    if not share or share.has_costs:
        yield "within", f"this pools shares of rows, such as recall, and {check.metric} is none. Choose such a metric."
    if check.at:
        yield "within", "this cannot go with `at`. Set `score_threshold` in its place."
    if len(set(map(loose, check.within))) < len(check.within):
        yield "within", f"{quoted(check.within)} names a column twice. Name each once."
    own = {loose(column) for columns in config.scope(check) for column in columns}
    answers = {loose(config.roles[role]) for role in ("prediction", "score") if role in config.roles}
    for column in check.within:
        if loose(column) in own:
            cause = f"{quoted([column])} is a column of the segments themselves, so none would have a counterpart."
            yield "within", f"{cause} Name another, or leave it out of the check with the check's own `segments`."
        if loose(column) in answers:
            yield "within", f"{quoted([column])} is the model's output, inside which no segments differ. Name another."


def _threshold(config: "Config", check: Check) -> Misfits:
    if not check.has_threshold:
        return
    if not config.binary:
        yield "at", "a threshold is for a binary task only. Remove `at`, or set `task: binary`."
    if not METRICS[check.metric].follows_threshold:
        yield "at", f"{check.metric} does not depend on a threshold. Remove `at`, or choose another metric."
    if not config.columns.score:
        yield "at", "`at` needs scores to choose a threshold from. Name their column in `columns.score`."
    if _baseline_lacks_scores(config, check):
        yield "at", "`at` needs the baseline's scores. Use `baseline.score` or `baseline.run`."


def _baseline_lacks_scores(config: "Config", check: Check) -> bool:
    return check.against == "baseline" and config.paired and "baseline_score" not in config.roles
