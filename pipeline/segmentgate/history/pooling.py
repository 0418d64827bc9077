"""When saved runs may be added together, or serve as a baseline."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from segmentgate.config.doubts import Doubt
from segmentgate.config.fields import loose
from segmentgate.config.load import Settings
from segmentgate.config.model import Config
from segmentgate.counting.answers import without_free_text
from segmentgate.counting.counts import Counts, merged
from segmentgate.counting.scores import POOLABLE_CLASSES, has_coarse_ranges
from segmentgate.errors import InputError
from segmentgate.gate.notices import Notice
from segmentgate.gate.origin import Origin
from segmentgate.history.overlap import distinct_rows, refuse_same_rows
from segmentgate.metrics.registry import METRICS
from segmentgate.phrases import quoted, segmentation_name
from segmentgate.plan.classes import class_keys
from segmentgate.plan.columns import BY_BUCKET, CLASS_SCORES, SCORES
from segmentgate.plan.plan import Plan
from segmentgate.store.count_key import (
    COUNTING_KEYS,
    NAMED_ROLES,
    OF_THE_MODEL,
    count_key,
    lost_answers,
    meanings,
    of_labels,
    refuse_difference,
    spelled,
)
from segmentgate.store.saved import SavedRun

_MATCH_CONFIG = "Counts cannot be made over: match the config to the run, or run it again."


def baseline_counts(config: Config) -> Counts | None:
    """A baseline may have another threshold: that is a different model, on the same question."""
    if not config.baseline_run:
        return None
    saved = SavedRun.open(config.baseline_run)
    counted, where = count_key(config), f"the baseline run {saved.folder}"
    remedy = "Count the baseline again with this config."
    if config.expecting:
        _refuse_other_score(saved, config)
    for key in meanings(paired=True):
        if key not in (*OF_THE_MODEL, "derive") and not (config.borrows_labels and of_labels(key)):
            refuse_difference(key, ("this run", counted[key]), (where, saved.key.get(key)), remedy)
    if lost_answers(config, saved.key):
        refuse_difference("other_answers", ("this run", None), (where, "wrong"), remedy)
    plan = Plan.of(config)
    shared = {
        column
        for columns in config.segmentations
        for column in columns
        if saved.source_of((column,)) or saved.source_of(columns)
    }
    for column in sorted(shared):
        mine, theirs = (each["derive"].get(column) for each in (counted, saved.key))
        refuse_difference(f"derive.{column}", ("this run", mine), (where, theirs), remedy)
    for check in config.checks:
        if check.against == "baseline" and not check.is_expected:
            for columns in plan.covered_by(check):
                saved.require(columns, check.metric)
    return saved.counts(config.segmentations)


def _refuse_other_score(saved: SavedRun, config: Config) -> None:
    """An expected metric needs the labels of this very score, in each segment that it covers."""
    counted, plan = count_key(config), Plan.of(config)
    for check in config.expecting:
        lead = f"{config.place('checks', config.checks.index(check))}: {check.metric} needs a baseline"
        run = f"the run in {saved.folder}"
        if not saved.config.labelled:
            raise InputError(f"{lead} that had labels, and {run} had `labels: none`. Name a labelled run.")
        if saved.config.sampled_by is not None:
            raise InputError(
                f"{lead} whose labels stand for themselves, and {run} had `sampled_by`, which leaves it no honest "
                "interval. Name a run that had all its labels."
            )
        for key in ("columns.score", "score_means"):
            if (theirs := saved.key.get(key)) != counted[key]:
                raise InputError(
                    f"{lead} of the same score, but `{key}` is {counted[key]} here and {theirs or 'not set'} in {run}. "
                    "Name a labelled run of this score."
                )
        for columns in plan.covered_by(check):
            saved.require(columns)
            if saved.source_of(columns, SCORES) is None:
                raise InputError(
                    f"{lead} with the scores of each segment, and {run} left out those by "
                    f"{quoted([segmentation_name(columns)])}. Run it again with a check on roc_auc there."
                )


def inherit(settings: Settings, runs: Sequence[SavedRun]) -> None:
    """Fill in what the runs counted wherever the config is silent. Refuses runs that disagree."""
    first = runs[0].config
    for run in runs[1:]:
        for key in meanings(paired=False):
            sides = (runs[0].folder, runs[0].key.get(key)), (run.folder, run.key.get(key))
            refuse_difference(key, *sides, "Judge them apart.")
    inherited = [*COUNTING_KEYS]
    if first.paired and all(run.key["baseline"] == runs[0].key["baseline"] for run in runs):
        inherited.append("baseline")
    saved = {key: value for key, value in first.resolved().items() if key in inherited}
    if "recode" in saved and "baseline" not in saved:
        saved["recode"].pop("baseline", None)
    own = {key: value for key, value in settings.values.items() if value is not None}
    _refuse_contradiction(own, runs)
    for key in ("columns", "derive", "labels"):
        if isinstance(own.get(key), dict) and isinstance(saved.get(key), dict):
            own[key] = saved[key] | own[key]
    among, evidence = max(run.candidates for run in runs), own.get("evidence", {})
    if among > 1 and isinstance(evidence, dict):  # Judged again, a candidate is still one of several.
        own["evidence"] = {"candidates": among} | evidence
    settings.values = saved | own


def _refuse_contradiction(own: dict[str, Any], runs: Sequence[SavedRun]) -> None:
    """What must be compared before inheriting: a verdict on one column must not go out under another's name."""
    columns = own["columns"] if isinstance(own.get("columns"), dict) else {}
    for run in runs:
        counted = run.config.resolved()
        pairs = {"task": (own.get("task"), counted["task"])}
        if str(own.get("labels", "")).strip().lower() == "none" and run.config.labelled:
            refuse_difference("labels", ("the config", "none"), (run.folder, None), _MATCH_CONFIG)
        if run.config.prediction_column:
            pairs["score_threshold"] = own.get("score_threshold"), None
        for role in NAMED_ROLES:
            if role == "prediction" or role in counted["columns"]:
                pairs[f"columns.{role}"] = columns.get(role), counted["columns"].get(role)
        for key, (mine, theirs) in pairs.items():
            if mine is not None and loose(str(mine)) != loose(str(theirs)):
                refuse_difference(key, ("the config", mine), (run.folder, theirs), _MATCH_CONFIG)


def pooled(runs: Sequence[SavedRun], config: Config) -> tuple[Counts, list[Origin], list[Notice | Doubt]]:
    for run in runs:
        _refuse_misfit(run, config)
    held = [(run.folder, origin) for run in runs for origin in run.origins]
    origins = [origin for _, origin in held]
    notices: list[Notice | Doubt] = [
        *refuse_same_rows(held),
        *_mixed_columns(runs),
        *(doubt for run in runs for doubt in run.doubts_of_rows),
    ]
    parts = [run.counts(config.segmentations, paired=config.paired) for run in runs]
    counts = merged(_with_poolable_areas(parts, config))
    if config.other_answers and not all(run.config.other_answers for run in runs):
        counts = without_free_text(counts, config.case_sensitive)
    # Runs that kept different rows of one file have each read it whole.
    if (read := distinct_rows(origins)) is not None:
        kept = counts.rows - counts.filtered
        counts = replace(counts, filtered=read - kept)
    return counts, origins, notices


def _with_poolable_areas(parts: list[Counts], config: Config) -> list[Counts]:
    """The areas of each class are left out where adding the runs' counts would not give them."""
    wholes = [part.tables[CLASS_SCORES][()] for part in parts if CLASS_SCORES in part.tables]
    classes = {frozenset(class_keys(whole["class"].unique(), config.case_sensitive)) for whole in wholes}
    binned = any(not has_coarse_ranges(whole) and (whole["lowest"] < whole["highest"]).any() for whole in wholes)
    if len(classes) > 1:
        cause = "they have scores for different classes"
    elif len(wholes) > 1 and binned and len(classes.pop()) > POOLABLE_CLASSES:
        cause = f"with more than {POOLABLE_CLASSES} classes, each has bins that suit only its own rows"
    else:
        return parts
    for number, check in enumerate(config.checks):
        if METRICS[check.metric].statistic(config.task) == CLASS_SCORES:
            raise InputError(
                f"{config.place('checks', number)}: the runs do not add up to a {check.metric}: {cause}. "
                "Count their rows in one run, or drop the check."
            )
    areas = CLASS_SCORES, BY_BUCKET[CLASS_SCORES]
    return [
        replace(part, tables={name: own for name, own in part.tables.items() if name not in areas}) for part in parts
    ]


def _mixed_columns(runs: Sequence[SavedRun]) -> Iterator[Doubt]:
    """A column may have been renamed between two days, or two models may have been mixed up."""
    columns = [run.config.resolved()["columns"] | run.config.class_columns for run in runs]
    for role in NAMED_ROLES:
        if len(names := {loose(each[role]): each[role] for each in columns if role in each}) > 1:
            message = f"The runs took the {role} from different columns: {quoted(names.values())}."
            yield Doubt("mixed_columns", f"{message} Check that they mean the same.", {"column": [*names.values()][1]})


def _refuse_misfit(run: SavedRun, config: Config) -> None:
    def refuse(key: str, mine: Any, theirs: Any) -> None:
        refuse_difference(key, ("the config", mine), (run.folder, theirs), _MATCH_CONFIG)

    counted = count_key(config)
    for key in meanings(paired=config.paired):
        refuse(key, counted[key], run.key.get(key))
    if lost_answers(config, run.key):
        refuse("other_answers", None, "wrong")
    tables = config.labels_table, run.config.labels_table
    if all(tables) and any(table and table.column for table in tables):
        refuse("labels.column", *(loose(each.roles["label"]) for each in (config, run.config)))
    if config.columns.id and not run.config.columns.id:
        refuse("columns.id", quoted(config.columns.id), None)
    limits = {lookup.name: lookup.max_unmatched or 0 for lookup in run.config.lookups}
    for lookup in config.lookups:
        # The run held its unmatched ids to its own limit, which shows nothing about a lower one.
        limit, its_limit = lookup.max_unmatched or 0, limits.get(lookup.name, 0)
        if limit < its_limit and run.manifest.rows.get(f"unmatched_{lookup.name}"):
            refuse(f"{lookup.name}.max_unmatched", limit, its_limit)
    for origin in run.origins:
        for column, values in config.filter.items():
            allowed = set(map(spelled, values))
            if not (column in origin.filter and allowed.issuperset(map(spelled, origin.filter[column]))):
                refuse(f"filter.{column}", list(values), origin.filter.get(column))
        # Each run chose its own days: that is what lets the daily config pool a week.
        if config.window:
            refuse("window.column", config.window.column, origin.window and origin.window[0])
    plan = Plan.of(config)
    for columns in plan.segmentations:
        run.require(columns)
    for check in config.checks:
        for columns in plan.covered_by(check):
            run.require(columns, check.metric)
