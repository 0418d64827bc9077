"""What a run's counts mean. Only runs that agree in it may be added up or compared."""

import hashlib
import os
from collections.abc import Callable, Mapping
from functools import lru_cache, partial
from typing import Any

from pydantic_core import from_json, to_json

from segmentgate.config.fields import loose
from segmentgate.config.model import Config
from segmentgate.config.outputs import SegmentThresholds
from segmentgate.config.shaping import Derived
from segmentgate.errors import InputError
from segmentgate.plan.classes import as_stored, class_keys
from segmentgate.plan.columns import CLASS_COLUMNS
from segmentgate.plan.recoding import Recoding

CountKey = Mapping[str, Any]

# The keys of a config that decide what its counts mean, and those that say which rows were counted.
COUNTING_KEYS = (
    "task",
    "positive",
    "score_threshold",
    "columns",
    "derive",
    "repeats",
    "labels",
    "recode",
    "case_sensitive",
    "score_means",
    "timezone",
    "label_separator",
    "class_order",
    "other_answers",
    "sampled_by",
)
_SELECTING_KEYS = ("input", "filter", "window", "baseline", "history")
NAMED_ROLES = ("label", "prediction", "score")
# Where a second table lies and how it is matched does not change what its counts mean.
_WHERE = {"input", "id", "max_unmatched"}


@lru_cache(maxsize=256)
def key_of_class(name: str, case_sensitive: bool) -> str:
    """Cached, since each is a query, and a history's runs all name the same few."""
    return class_keys([name], case_sensitive)[0]


@lru_cache(maxsize=1 << 16)
def spelled(value: str | None) -> str | None:
    """A segment's or a filter's value as counting spells it: in NFC, and `1` for `1.0`."""
    return as_stored(value, text_column=True)


def _listed(values: tuple[str | None, ...]) -> list[str | None]:
    return sorted(set(map(spelled, values)), key=lambda value: value or "")


def _derived(item: Derived) -> dict[str, Any]:
    groups = {"groups": {name: _listed(values) for name, values in item.groups.items()}} if item.groups else {}
    return item.model_dump(exclude_none=True) | groups


def _threshold(threshold: float | SegmentThresholds | None) -> float | str | None:
    if not isinstance(threshold, SegmentThresholds):
        return threshold
    listed = ", ".join(sorted(f"{spelled(value)}: {number}" for value, number in threshold.values.items()))
    otherwise = "" if threshold.default is None else f", and otherwise {threshold.default}"
    return f"{{{listed}}} by {threshold.by}{otherwise}"


def _baseline(config: Config) -> dict[str, Any] | None:
    if not (config.baseline and config.paired):
        return None
    named = config.baseline.model_dump(exclude=_WHERE)
    named["score_threshold"] = _threshold(config.baseline.score_threshold)
    return {name: value for name, value in named.items() if value is not None}


def _labels_class(key: str, config: Config) -> str | None:
    name = getattr(config.labels_table, key, None)
    return name and key_of_class(name, config.case_sensitive)


def _column(name: str | None) -> str | None:
    return name and loose(name)


def _recoded(role: str, config: Config) -> dict[str, str | None] | None:
    entries = config.recode.entries(role) if config.recode and role in config.class_columns else []
    return Recoding.of(entries, config.case_sensitive).classes or None


# A baseline run is another model, which may answer in its own way and have labels sampled in its own way.
OF_THE_MODEL = (
    "columns.scores",
    "class_order",
    "score_threshold",
    "score_means",
    "recode.prediction",
    "recode.baseline",
    "baseline",
    "sampled_by",
)
# By the key that sets it. Runs store these, so a new one must give None for what older runs did.
_MEANINGS: dict[str, Callable[[Config], Any]] = {
    "labels": lambda config: None if config.labelled else config.labels,
    "task": lambda config: config.task,
    "label_separator": lambda config: config.label_separator,
    "case_sensitive": lambda config: config.case_sensitive,
    "positive": lambda config: key_of_class(config.positive, config.case_sensitive) if config.binary else None,
    "score_threshold": lambda config: _threshold(config.score_threshold),
    "columns.weight": lambda config: _column(config.columns.weight),
    "columns.cluster": lambda config: _column(config.columns.cluster),
    "sampled_by": lambda config: config.sampled_by and sorted(map(loose, config.sampled_by)),
    "derive": lambda config: {name: _derived(item) for name, item in config.derive.items()},
    "baseline": _baseline,
    "columns.scores": lambda config: config.columns.scores,
    "class_order": lambda config: config.class_order,
    "score_means": lambda config: config.score_means,
    "timezone": lambda config: config.timezone,
    **{f"recode.{role}": partial(_recoded, role) for role in CLASS_COLUMNS},
    "repeats": lambda config: config.repeats,
    **{f"labels.{key}": partial(_labels_class, key) for key in ("present", "absent")},
    "labels.latest_by": lambda config: _column(getattr(config.labels_table, "latest_by", None)),
}


def refuse_difference(key: str, first: tuple[object, Any], second: tuple[object, Any], remedy: str) -> None:
    if first[1] != second[1]:
        sides = (f"{'not set' if value in (None, {}) else value} in {where}" for where, value in (first, second))
        raise InputError(f"`{key}` is {', but '.join(sides)}, so they count different things. {remedy}")


def of_labels(name: str) -> bool:
    return name.startswith("labels") or name.endswith(".label")


def meanings(*, paired: bool) -> list[str]:
    """The parts of a key in which runs must agree. A paired baseline's matter only where its answers are used."""
    return [name for name in _MEANINGS if paired or "baseline" not in name]


def count_key(config: Config) -> dict[str, Any]:
    """What it counts, as JSON. A run stores its own, so a later release's defaults cannot change what it meant."""
    key = {name: meaning(config) for name, meaning in _MEANINGS.items()}
    key |= {f"columns.{role}": _column(config.roles.get(role)) for role in NAMED_ROLES}
    key["filter"] = {column: _listed(values) for column, values in config.filter.items()}
    key |= {"other_answers": config.other_answers} if config.other_answers else {}
    return dict(from_json(to_json(key)))


def input_key(config: Config) -> str:
    """The same in another checkout of the job."""
    home = os.path.dirname(config.history or "")
    return hashlib.sha256(ascii(sorted(location.removeprefix(home) for location in config.input)).encode()).hexdigest()


def lost_answers(config: Config, theirs: CountKey) -> bool:
    """Whether a run kept too little of its stray answers for each to be a class."""
    return bool(theirs.get("other_answers")) and not config.other_answers


def counting_config(stored: Mapping[str, Any]) -> Config:
    """A stored config less its policy, which later releases may hold to stricter rules."""
    return Config.model_validate({name: stored[name] for name in (*COUNTING_KEYS, *_SELECTING_KEYS) if name in stored})


def first_difference(config: Config, theirs: CountKey, *, any_labels: bool = False) -> str | None:
    """The key of the config by which a stored run of the same job counted other things, if there is one."""
    if lost_answers(config, theirs):
        return "other_answers"
    mine = count_key(config)
    names = *meanings(paired=config.paired), *(f"columns.{role}" for role in NAMED_ROLES), "filter"
    compared = (name for name in names if not (any_labels and of_labels(name)))
    return next((name for name in compared if mine[name] != theirs.get(name)), None)
