"""Compiling the config into a `CountSpec`, which is all that `rows/` and `counting/` know of it."""

import math
from collections.abc import Mapping
from dataclasses import replace
from datetime import date

from segmentgate.config.model import NOWHERE, Config
from segmentgate.config.outputs import SegmentThresholds
from segmentgate.config.sampling import PREDICTION
from segmentgate.metrics.registry import METRICS
from segmentgate.plan.answers import NAMED_ANSWERS
from segmentgate.plan.classes import Positive
from segmentgate.plan.columns import ABSENT, CLASS_SCORES, LISTED, LOSSES, PREDICTED_SCORES, PRESENT, RANKS, SCORES
from segmentgate.plan.models import BASELINE, JUDGED, Model
from segmentgate.plan.plan import Plan
from segmentgate.plan.recoding import Recoding
from segmentgate.plan.spec import CountSpec, Ids, Scope, ScoreNeeds, Sets


def count_spec(config: Config, as_of: date, *, scores: bool = True) -> CountSpec:
    """Without `scores`, only the confusion cells are counted."""
    roles = config.roles | {role: each.alias(role) for each in config.lookups for role in each.roles}
    recodings = _recodings(config)
    models = [_model(config, model, roles, recodings) for model in (JUDGED, BASELINE)[: 1 + config.paired]]
    of_models = {role for model in models for role in model.roles}
    return CountSpec(
        source=config.source,
        on_spark=config.engine == "spark",
        wanted=_wanted(config),
        columns={role: column for role, column in roles.items() if role not in of_models},
        models=tuple(models),
        segmentations=tuple(config.segmentations),
        scope=Scope(config.derive, config.filter, config.window, as_of, config.timezone),
        ids=Ids(config.columns.id or (), config.repeats == "drop", tuple(config.lookups)),
        needs=_score_needs(Plan.of(config)) if scores else ScoreNeeds(),
        positive=Positive(config.positive, config.case_sensitive),
        label_recoding=recodings.get("label"),
        sets=Sets(config.label_separator) if config.multilabel else None,
        class_order=config.class_order,
        named_answers=NAMED_ANSWERS if config.other_answers else 0,
        sampled_by=config.sampled_by,
        listing=tuple(LISTED for lookup in config.lookups if lookup.of_sample),
        lists_only_chosen=any(lookup.chosen for lookup in config.lookups),
    )


def _model(config: Config, model: Model, roles: Mapping[str, str], recodings: Mapping[str, Recoding]) -> Model:
    section = model.name or "columns"
    named = getattr(config, section).scores
    return replace(
        model,
        prediction_column=roles.get(model.prediction),
        score_column=roles.get(model.score),
        named_scores=(named, config.place(section, "scores")) if named else None,
        threshold=config.thresholds.get(model.score),
        score_means=config.score_meanings.get(model.score, "positive"),
        recoding=recodings.get(model.prediction),
    )


def _score_needs(plan: Plan) -> ScoreNeeds:
    points = [check.at for check in plan.checks if check.at]
    cuts = sorted({point.threshold for point in points if point.threshold is not None})
    # A negated score selects the rows beyond a threshold, and not those on it.
    negated = [end for cut in cuts for end in (-cut, math.nextafter(-cut, math.inf))] if plan.negated else []
    return ScoreNeeds(
        asked={name: frozenset(plan.needing(name)) for name in (SCORES, LOSSES, CLASS_SCORES, RANKS, PREDICTED_SCORES)},
        cuts=(*cuts, *negated),
        places_thresholds=any(point.threshold is None and not point.top_k for point in points),
        areas_by_rows=any(
            not check.weighted and METRICS[check.metric].statistic(plan.task) in (SCORES, CLASS_SCORES)
            for check in plan.checks
        ),
        checked_classes={
            name: plan.place("checks", number, "classes")
            for number, check in enumerate(plan.checks)
            for name in check.classes or ()
            if METRICS[check.metric].needs_scores or check.top_k or not plan.config.columns.prediction
        },
    )


def _recodings(config: Config) -> dict[str, Recoding]:
    entries = {role: config.recode.entries(role) for role in config.class_columns} if config.recode else {}
    if labels := config.labels_table:  # These two are classes already, and the join writes marks in their place.
        marks = [("", mark, name) for mark, name in ((PRESENT, labels.present), (ABSENT, labels.absent)) if name]
        entries["label"] = [*marks, *entries.get("label", ())]
    return {role: Recoding.of(own, config.case_sensitive) for role, own in entries.items() if own}


def _wanted(config: Config) -> dict[str, str]:
    wanted: dict[str, str] = {}
    looked_up = {role for lookup in config.lookups for role in lookup.roles}
    own = [(role, column) for role, column in config.roles.items() if role not in looked_up]
    for role, column in [*own, *(("id", column) for column in config.columns.id or ())]:
        place = config.place("baseline") if role.startswith("baseline") else config.place("columns", role)
        if place == NOWHERE:
            without = ", and `labels: none` audits a table that has none" if role == "label" else ""
            place = f"`columns.{role}` names the {role} column{without}"
        wanted.setdefault(column, place)
    grouped = [(column, keys) for columns, keys in config.segmentation_keys().items() for column in columns]
    grouped += [(name, ("sampled_by", at)) for at, name in enumerate(config.sampled_by or ()) if name != PREDICTION]
    for role, each in config.thresholds.items():
        if isinstance(each, SegmentThresholds):
            grouped.append((each.by, ("score_threshold", "by") if role == "score" else ("baseline", "score_threshold")))
    for column, keys in [*grouped, *((column, ("filter", column)) for column in config.filter)]:
        if column in config.derive:
            column, keys = config.derive[column].column, ("derive", column)
        wanted.setdefault(column, config.place(*keys))
    if config.labels_table and (fallback := config.labels_table.fallback):
        wanted.setdefault(fallback, config.place("labels", "fallback"))
    if config.window:
        wanted.setdefault(config.window.column, config.place("window"))
    return wanted
