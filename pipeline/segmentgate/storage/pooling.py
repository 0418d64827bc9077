"""When saved runs may be added together, or serve as a baseline."""

import operator
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any

from segmentgate.config.fields import loose
from segmentgate.config.load import Settings
from segmentgate.config.model import Config
from segmentgate.counting.columns import BY_BUCKET, CLASS_COLUMNS, CLASS_SCORES
from segmentgate.counting.counts import Counts, merged
from segmentgate.counting.recoding import Recoding
from segmentgate.counting.scores import POOLABLE_CLASSES
from segmentgate.counting.values import class_keys
from segmentgate.errors import InputError
from segmentgate.gate.notices import Notice
from segmentgate.gate.origin import Origin
from segmentgate.metrics.registry import METRICS
from segmentgate.phrases import quoted
from segmentgate.storage.overlap import distinct_rows, refuse_same_rows
from segmentgate.storage.saved import SavedRun, composed

_MATCH_CONFIG = "Counts cannot be made over: match the config to the run, or run it again."

# Where a second table lies and how it is matched does not change what its counts mean.
_WHERE = {"input", "id", "max_unmatched"}


def _of_labels(key: str, config: Config) -> str | None:
    value = getattr(config.labels_table, key, None)
    return value and (loose(value) if key == "latest_by" else class_keys([value], config.case_sensitive)[0])


def _recoded(role: str, config: Config) -> dict[str, str | None] | None:
    entries = config.recode.entries(role) if config.recode and role in config.class_columns else []
    return Recoding.of(entries, config.case_sensitive).classes or None


# A baseline run is another model, which may answer in its own way.
_OF_THE_MODEL = (
    "columns.scores",
    "class_order",
    "score_threshold",
    "score_means",
    "recode.prediction",
    "recode.baseline",
    "baseline",
)
# What a run's counts mean, by the key that sets it.
_MEANINGS: dict[str, Callable[[Config], Any]] = {
    "labels": lambda config: None if config.labelled else config.labels,
    "task": lambda config: config.task,
    "label_separator": lambda config: config.label_separator,
    "case_sensitive": lambda config: config.case_sensitive,
    "positive": lambda config: (
        composed(class_keys([config.positive], config.case_sensitive)[0]) if config.binary else None
    ),
    "score_threshold": lambda config: config.score_threshold,
    "columns.weight": lambda config: config.columns.weight and loose(config.columns.weight),
    "columns.cluster": lambda config: config.columns.cluster and loose(config.columns.cluster),
    "derive": lambda config: {name: item.model_dump(exclude_none=True) for name, item in config.derive.items()},
    "baseline": lambda config: (
        config.baseline.model_dump(exclude_none=True, exclude=_WHERE) if config.baseline and config.paired else None
    ),
    "columns.scores": lambda config: config.columns.scores,
    "class_order": lambda config: config.class_order,
    "score_means": lambda config: config.score_means,
    "timezone": lambda config: config.timezone,
    **{f"recode.{role}": partial(_recoded, role) for role in CLASS_COLUMNS},
    "repeats": lambda config: config.repeats,
    **{f"labels.{key}": partial(_of_labels, key) for key in ("present", "absent", "latest_by")},
}


def _refuse_difference(key: str, first: tuple[object, Any], second: tuple[object, Any], remedy: str) -> None:
    if first[1] != second[1]:
        sides = (f"{'not set' if value in (None, {}) else value} in {where}" for where, value in (first, second))
        raise InputError(f"`{key}` is {', but '.join(sides)}, so they count different things. {remedy}")


def first_difference(config: Config, other: Config) -> str | None:
    """The key by which two runs of one job counted different things, if there is one."""
    differing = (key for key, meaning in _MEANINGS.items() if meaning(config) != meaning(other))
    differing = (key for key in differing if config.paired or "baseline" not in key)
    mine, theirs = ({role: loose(name) for role, name in each.roles.items()} for each in (config, other))
    renamed = (f"columns.{role}" for role in ("label", "prediction", "score") if mine.get(role) != theirs.get(role))
    filters = ({column: set(values) for column, values in each.filter.items()} for each in (config, other))
    return next(chain(differing, renamed, ["filter"] if operator.ne(*filters) else []), None)


def baseline_counts(config: Config) -> Counts | None:
    """A baseline may have another threshold: that is a different model, on the same question."""
    if not config.baseline_run:
        return None
    saved = SavedRun.open(config.baseline_run)
    earlier, where = saved.config, f"the baseline run {saved.folder}"
    remedy = "Count the baseline again with this config."
    for key in (key for key in _MEANINGS if key not in (*_OF_THE_MODEL, "derive")):
        _refuse_difference(key, ("this run", _MEANINGS[key](config)), (where, _MEANINGS[key](earlier)), remedy)
    for column in {column for columns in config.segmentations for column in columns if saved.source_of((column,))}:
        mine, theirs = (_MEANINGS["derive"](each).get(column) for each in (config, earlier))
        _refuse_difference(f"derive.{column}", ("this run", mine), (where, theirs), remedy)
    for check in config.checks:
        for columns in config.covered_by(check) if check.against == "baseline" else ():
            saved.require(columns, check.metric)
    return saved.counts(config.segmentations)


def inherit(settings: Settings, runs: Sequence[SavedRun]) -> None:
    """Fill in what the runs counted wherever the config is silent. Refuses runs that disagree."""
    first = runs[0].config
    for run in runs[1:]:
        for key, meaning in _MEANINGS.items():
            if "baseline" not in key:
                sides = (runs[0].folder, meaning(first)), (run.folder, meaning(run.config))
                _refuse_difference(key, *sides, "Judge them apart.")
    inherited = ["task", "positive", "score_threshold", "columns", "derive", "repeats", "labels"]
    inherited += ["recode", "case_sensitive", "score_means", "timezone", "label_separator", "class_order"]
    if first.paired and all(_MEANINGS["baseline"](run.config) == _MEANINGS["baseline"](first) for run in runs):
        inherited.append("baseline")
    saved = {key: value for key, value in first.resolved().items() if key in inherited}
    if "recode" in saved and "baseline" not in saved:
        saved["recode"].pop("baseline", None)
    own = {key: value for key, value in settings.values.items() if value is not None}
    _refuse_contradiction(own, runs)
    for key in ("columns", "derive", "labels"):
        if isinstance(own.get(key), dict) and isinstance(saved.get(key), dict):
            own[key] = saved[key] | own[key]
    settings.values = saved | own


def _refuse_contradiction(own: dict[str, Any], runs: Sequence[SavedRun]) -> None:
    """What must be compared before inheriting: a verdict on one column must not go out under another's name."""
    columns = own["columns"] if isinstance(own.get("columns"), dict) else {}
    for run in runs:
        counted = run.config.resolved()
        pairs = {"task": (own.get("task"), counted["task"])}
        if str(own.get("labels", "")).strip().lower() == "none" and run.config.labelled:
            _refuse_difference("labels", ("the config", "none"), (run.folder, None), _MATCH_CONFIG)
        if run.config.prediction_column:
            pairs["score_threshold"] = own.get("score_threshold"), None
        for part in ("label", "prediction", "score"):
            if part == "prediction" or part in counted["columns"]:
                pairs[f"columns.{part}"] = columns.get(part), counted["columns"].get(part)
        for key, (mine, theirs) in pairs.items():
            if mine is not None and loose(str(mine)) != loose(str(theirs)):
                _refuse_difference(key, ("the config", mine), (run.folder, theirs), _MATCH_CONFIG)


def pooled(runs: Sequence[SavedRun], config: Config) -> tuple[Counts, list[Origin], list[Notice]]:
    for run in runs:
        _refuse_misfit(run, config)
    held = [(run.folder, origin) for run in runs for origin in run.origins]
    notices, origins = [*refuse_same_rows(held), *_mixed_columns(runs)], [origin for _, origin in held]
    notices += [notice for run in runs for notice in run.notices]
    counts = merged(
        _with_poolable_areas([run.counts(config.segmentations, paired=config.paired) for run in runs], config)
    )
    kept, read = counts.rows - counts.filtered, distinct_rows(origins)
    # Runs that kept different rows of one file have each read it whole.
    return counts if read is None else replace(counts, filtered=read - kept), origins, notices


def _with_poolable_areas(parts: list[Counts], config: Config) -> list[Counts]:
    """The areas of each class are left out where adding the runs' counts would not give them."""
    wholes = [part.tables[CLASS_SCORES][()] for part in parts if CLASS_SCORES in part.tables]
    classes = {frozenset(class_keys(whole["class"].unique(), config.case_sensitive)) for whole in wholes}
    binned = any((whole["lowest"] < whole["highest"]).any() for whole in wholes)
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


def _mixed_columns(runs: Sequence[SavedRun]) -> Iterator[Notice]:
    """A column may have been renamed between two days, or two models may have been mixed up."""
    columns = [run.config.resolved()["columns"] | run.config.class_columns for run in runs]
    for part in ("label", "prediction", "score"):
        if len(names := {loose(each[part]): each[part] for each in columns if part in each}) > 1:
            message = f"The runs took the {part} from different columns: {quoted(names.values())}."
            yield Notice("mixed_columns", f"{message} Check that they mean the same.")


def _refuse_misfit(run: SavedRun, config: Config) -> None:
    def refuse(key: str, mine: Any, theirs: Any) -> None:
        _refuse_difference(key, ("the config", mine), (run.folder, theirs), _MATCH_CONFIG)

    for key, meaning in _MEANINGS.items():
        if "baseline" not in key or config.paired:
            refuse(key, meaning(config), meaning(run.config))
    tables = config.labels_table, run.config.labels_table
    if all(tables) and any(table and table.column for table in tables):
        refuse("labels.column", *(loose(each.roles["label"]) for each in (config, run.config)))
    if config.columns.id and not run.config.columns.id:
        refuse("columns.id", quoted(config.columns.id), None)
    limits = {lookup.name: lookup.max_unmatched or 0 for lookup in run.config.lookups}
    for lookup in config.lookups:
        # The run held its unmatched ids to its own limit, which shows nothing about a lower one.
        limit, its_limit = lookup.max_unmatched or 0, limits.get(lookup.name, 0)
        if limit < its_limit and run.metadata["rows"].get(f"unmatched_{lookup.name}"):
            refuse(f"{lookup.name}.max_unmatched", limit, its_limit)
    for origin in run.origins:
        for column, values in config.filter.items():
            allowed = set(map(composed, values))
            if not (column in origin.filter and allowed.issuperset(map(composed, origin.filter[column]))):
                refuse(f"filter.{column}", list(values), origin.filter.get(column))
        # Each run chose its own days: that is what lets the daily config pool a week.
        if config.window:
            refuse("window.column", config.window.column, origin.window and origin.window[0])
    for columns in config.segmentations:
        run.require(columns)
    for check in config.checks:
        for columns in config.covered_by(check):
            run.require(columns, check.metric)
