"""When saved runs may be added together, or serve as a baseline."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import combinations
from typing import Any

from segmentgate.config.load import Settings
from segmentgate.config.model import Config
from segmentgate.counting.counts import Counts, merged
from segmentgate.counting.values import as_stored, class_keys
from segmentgate.errors import InputError
from segmentgate.gate.notices import Notice
from segmentgate.gate.origin import Origin
from segmentgate.metrics.registry import METRICS
from segmentgate.phrases import quoted
from segmentgate.sources.table import InputFile, loose
from segmentgate.storage.saved import SavedRun

# Two files of this size do not have the same bytes by chance.
_TELLING_BYTES = 1 << 16

# What a run's counts mean, by the key that sets it.
_MEANINGS: dict[str, Callable[[Config], Any]] = {
    "task": lambda config: config.task,
    "positive": lambda config: class_keys([config.positive])[0] if config.binary else None,
    "score_threshold": lambda config: config.score_threshold,
    "columns.weight": lambda config: config.columns.weight and loose(config.columns.weight),
    "derive": lambda config: {name: item.model_dump(exclude_none=True) for name, item in config.derive.items()},
    "baseline": lambda config: (
        config.baseline.model_dump(exclude_none=True) if config.baseline and config.paired else None
    ),
}


def _refuse_difference(key: str, first: tuple[object, Any], second: tuple[object, Any], remedy: str) -> None:
    if first[1] != second[1]:
        sides = (f"{'not set' if value in (None, {}) else value} in {where}" for where, value in (first, second))
        raise InputError(f"`{key}` is {', but '.join(sides)}, so they count different things. {remedy}")


def baseline_counts(config: Config) -> Counts | None:
    """A baseline may have another threshold: that is a different model, on the same question."""
    if not config.baseline_run:
        return None
    saved = SavedRun.open(config.baseline_run)
    earlier, where = saved.config, f"the baseline run {saved.folder}"
    remedy = "Count the baseline again with this config."
    for key in ("task", "positive", "columns.weight"):
        _refuse_difference(key, ("this run", _MEANINGS[key](config)), (where, _MEANINGS[key](earlier)), remedy)
    for column in {column for columns in config.segmentations for column in columns if saved.source_of((column,))}:
        mine, theirs = (_MEANINGS["derive"](each).get(column) for each in (config, earlier))
        _refuse_difference(f"derive.{column}", ("this run", mine), (where, theirs), remedy)
    for check in config.checks:
        for columns in config.covered_by(check) if check.against == "baseline" else ():
            saved.require(columns, scored=METRICS[check.metric].needs_scores)
    return saved.counts(config.segmentations)


def inherit(settings: Settings, runs: Sequence[SavedRun]) -> None:
    """Fill in what the runs counted wherever the config is silent. Refuses runs that disagree."""
    first = runs[0].config
    for run in runs[1:]:
        for key, meaning in _MEANINGS.items():
            if key != "baseline":
                sides = (runs[0].folder, meaning(first)), (run.folder, meaning(run.config))
                _refuse_difference(key, *sides, "Judge them apart.")
    inherited = ["task", "positive", "score_threshold", "columns", "derive"]
    if first.paired and all(_MEANINGS["baseline"](run.config) == _MEANINGS["baseline"](first) for run in runs):
        inherited.append("baseline")
    saved = {key: value for key, value in first.resolved().items() if key in inherited}
    own = {key: value for key, value in settings.values.items() if value is not None}
    if own.get("task", first.task) != first.task:
        _refuse_difference(
            "task", ("the config", own["task"]), (runs[0].folder, first.task), "Match the config to the runs."
        )
    if isinstance(own.get("columns"), dict):
        own["columns"] = saved["columns"] | own["columns"]
    settings.values = saved | own


def pooled(runs: Sequence[SavedRun], config: Config) -> tuple[Counts, list[Origin], list[Notice]]:
    for run in runs:
        _refuse_misfit(run, config)
    origins = [(run, origin) for run in runs for origin in run.origins]
    notices = list(_refuse_same_rows(origins))
    return merged([run.counts(config.segmentations) for run in runs]), [origin for _, origin in origins], notices[:1]


def _refuse_misfit(run: SavedRun, config: Config) -> None:
    remedy = "Counts cannot be made over: match the config to the run, or run it again."
    for key, meaning in _MEANINGS.items():
        if key != "baseline" or config.paired:
            _refuse_difference(key, ("the config", meaning(config)), (run.folder, meaning(run.config)), remedy)
    for origin in run.origins:
        for column, values in config.filter.items():
            if not (column in origin.filter and set(origin.filter[column]) <= set(values)):
                _refuse_difference(
                    f"filter.{column}", ("the config", list(values)), (run.folder, origin.filter.get(column)), remedy
                )
    for columns in config.segmentations:
        run.require(columns)
    for check in config.checks:
        for columns in config.covered_by(check) if METRICS[check.metric].needs_scores else ():
            run.require(columns, scored=True)


def _marks(file: InputFile) -> Iterator[tuple[object, ...]]:
    """What shows that two files are one: the same place and time, or too many of the same bytes."""
    if file.path and file.rows != 0:
        yield "place", file.path, file.size, file.modified
        if file.fingerprint:
            telling = (file.size or 0) >= _TELLING_BYTES or file.fingerprint.startswith("delta:")
            yield "bytes" if telling else "few bytes", file.fingerprint


def _refuse_same_rows(origins: Sequence[tuple[SavedRun, Origin]]) -> Iterator[Notice]:
    holders: defaultdict[tuple[object, ...], dict[int, str | None]] = defaultdict(dict)
    for number, (_, origin) in enumerate(origins):
        holders["run", origin.run_id, origin.started_at][number] = None
        for file in origin.inputs:
            for mark in _marks(file):
                holders[mark][number] = file.path
    for mark, paths in holders.items():
        for a, b in combinations(paths, 2):
            (first, mine), (second, theirs) = origins[a], origins[b]
            if _disjoint(mine, theirs):
                continue
            both = f"{first.folder} and {second.folder}"
            if mark[0] == "few bytes":
                yield Notice(
                    "identical_inputs", f"{both} read files with the same bytes. Check that their rows differ."
                )
                continue
            shared = f"the run {quoted([mine.run_id])}" if mark[0] == "run" else f"rows of {paths[a]}"
            raise InputError(f"{both} both hold {shared}, so the same rows would count twice. Leave one out.")


def _disjoint(first: Origin, second: Origin) -> bool:
    def kept(origin: Origin, column: str) -> set[str | None]:
        return {as_stored(value, text_column=False) for value in origin.filter[column]}

    if any(not kept(first, column) & kept(second, column) for column in first.filter.keys() & second.filter.keys()):
        return True
    a, b = first.window, second.window
    return bool(a and b and a[0] == b[0] and (a[2] < b[1] or b[2] < a[1]))
