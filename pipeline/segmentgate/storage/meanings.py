"""What a run's counts mean. Only runs that agree in it may be added up or compared."""

from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

from segmentgate.config.fields import loose
from segmentgate.config.model import Config
from segmentgate.counting.columns import CLASS_COLUMNS
from segmentgate.counting.recoding import Recoding
from segmentgate.counting.values import class_keys
from segmentgate.errors import InputError
from segmentgate.storage.saved import composed

NAMED_ROLES = ("label", "prediction", "score")
# Where a second table lies and how it is matched does not change what its counts mean.
_WHERE = {"input", "id", "max_unmatched"}


@lru_cache(maxsize=256)
def key_of_class(name: str, case_sensitive: bool) -> str:
    """Cached, since each is a query, and a history's runs all name the same few."""
    return class_keys([name], case_sensitive)[0]


def _labels_class(key: str, config: Config) -> str | None:
    name = getattr(config.labels_table, key, None)
    return name and key_of_class(name, config.case_sensitive)


def _column(name: str | None) -> str | None:
    return name and loose(name)


def _recoded(role: str, config: Config) -> dict[str, str | None] | None:
    entries = config.recode.entries(role) if config.recode and role in config.class_columns else []
    return Recoding.of(entries, config.case_sensitive).classes or None


# A baseline run is another model, which may answer in its own way.
OF_THE_MODEL = (
    "columns.scores",
    "class_order",
    "score_threshold",
    "score_means",
    "recode.prediction",
    "recode.baseline",
    "baseline",
)
# By the key that sets it.
MEANINGS: dict[str, Callable[[Config], Any]] = {
    "labels": lambda config: None if config.labelled else config.labels,
    "task": lambda config: config.task,
    "label_separator": lambda config: config.label_separator,
    "case_sensitive": lambda config: config.case_sensitive,
    "positive": lambda config: (
        composed(key_of_class(config.positive, config.case_sensitive)) if config.binary else None
    ),
    "score_threshold": lambda config: config.score_threshold,
    "columns.weight": lambda config: _column(config.columns.weight),
    "columns.cluster": lambda config: _column(config.columns.cluster),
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
    **{f"labels.{key}": partial(_labels_class, key) for key in ("present", "absent")},
    "labels.latest_by": lambda config: _column(getattr(config.labels_table, "latest_by", None)),
}


def refuse_difference(key: str, first: tuple[object, Any], second: tuple[object, Any], remedy: str) -> None:
    if first[1] != second[1]:
        sides = (f"{'not set' if value in (None, {}) else value} in {where}" for where, value in (first, second))
        raise InputError(f"`{key}` is {', but '.join(sides)}, so they count different things. {remedy}")


def meanings(*, paired: bool) -> dict[str, Callable[[Config], Any]]:
    """Those of a paired baseline matter only where its answers are used."""
    return {key: meaning for key, meaning in MEANINGS.items() if paired or "baseline" not in key}


def first_difference(config: Config, other: Config) -> str | None:
    """The key by which two runs of one job counted different things, if there is one."""
    for key, meaning in meanings(paired=config.paired).items():
        if meaning(config) != meaning(other):
            return key
    for role in NAMED_ROLES:
        if _column(config.roles.get(role)) != _column(other.roles.get(role)):
            return f"columns.{role}"
    mine, theirs = ({column: set(values) for column, values in each.filter.items()} for each in (config, other))
    return None if mine == theirs else "filter"
