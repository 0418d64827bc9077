"""How the options change the config, and name the run."""

import re
from collections.abc import Iterable
from typing import TYPE_CHECKING

from segmentgate.cli.options import Flags
from segmentgate.errors import InputError
from segmentgate.phrases import NULL_SEGMENT, WHOLE_TABLE, printable, quoted
from segmentgate.runs import Run, parse_day

if TYPE_CHECKING:
    from segmentgate.config.load import Settings


def pair(text: str, flag: str, example: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not (equals and key.strip()):
        raise InputError(f"{flag} {quoted([text])} needs a name, an equals sign and a value, such as {flag} {example}.")
    return key.strip(), value


def pairs(texts: Iterable[str], flag: str, example: str) -> dict[str, str]:
    values: dict[str, str] = {}
    for text in texts:
        key, value = pair(text, flag, example)
        if values.setdefault(key, value) != value:
            raise InputError(f"{flag} gives {quoted([key])} two values. Keep one.")
    return values


def one_segment(texts: Iterable[str], flag: str) -> dict[str, str | None]:
    # A comma starts the next column only where a name and an equals sign follow, so `[25, 45)` stays whole.
    parts = [part for text in texts if text != WHOLE_TABLE for part in re.split(r",\s*(?=[^,=<>]+=)", text)]
    values = pairs(parts, flag, "region=EU").items()
    return {column: None if value.strip() in ("", NULL_SEGMENT) else value.strip() for column, value in values}


def start_run(run_id: str | None, as_of: str | None, tags: list[str] | None = None) -> Run:
    return Run.start(run_id, parse_day(as_of), pairs(map(printable, tags or ()), "--tag", "model=v7"))


def apply_flags(flags: Flags, settings: "Settings") -> None:
    _remove_replaced(flags, settings)
    for flag, (value, *keys) in _replacements(flags).items():
        if value is not None:
            settings.replace(flag, value, *keys)
    for text in flags.accept or ():
        settings.append("--accept", _yaml(text, "--accept"), "accept")
    for text in flags.segments or ():
        columns = _names(text)
        settings.append("--segment", columns[0] if len(columns) == 1 else columns, "segments")
    for bound, texts in (("min", flags.minimums), ("max", flags.maximums)):
        for text in texts or ():
            metric, value = pair(text, f"--{bound}", "recall=0.8")
            settings.append(f"--{bound}", {"metric": metric, bound: value}, "checks")


def _replacements(flags: Flags) -> dict[str, tuple[object, *tuple[str, ...]]]:
    """Each flag's value, and the keys under which it stands."""
    return {
        "INPUT": (list(map(_located, flags.inputs)) if flags.inputs else None, "input"),
        "--output": (_located(flags.output), "output"),
        "--label": (flags.label, "columns", "label"),
        "--prediction": (flags.prediction, "columns", "prediction"),
        "--score": (flags.score, "columns", "score"),
        "--weight": (flags.weight, "columns", "weight"),
        "--score-threshold": (flags.threshold, "score_threshold"),
        "--positive": (flags.positive, "positive"),
        "--task": (flags.task, "task"),
        "--engine": (flags.engine, "engine"),
        "--strict": (flags.strict, "strict"),
        "--baseline": (None if flags.baseline is None else {"run": _located(flags.baseline)}, "baseline"),
        "--id": (flags.id_columns and _names(flags.id_columns), "columns", "id"),
        "--labels": (_located(flags.labels), "labels", "input"),
        "--no-labels": ("none" if flags.no_labels else None, "labels"),
        "--baseline-input": (_located(flags.baseline_input), "baseline", "input"),
    }


def _remove_replaced(flags: Flags, settings: "Settings") -> None:
    """A flag also replaces the config's other ways of saying the same."""
    if flags.baseline is not None and flags.baseline_input is not None:
        raise InputError("--baseline and --baseline-input each name a model to compare with. Keep one.")
    if flags.no_labels and (flags.label is not None or flags.labels is not None):
        raise InputError("--no-labels says that there are none, and --label or --labels names some. Keep one.")
    if flags.no_labels:
        settings.remove("max_unlabeled")
        settings.remove("columns", "label")
    if flags.labels is not None and not isinstance(settings.values.get("labels"), dict):
        settings.remove("labels")
    if flags.baseline_input is not None and {"run", "history"} & set(settings.values.get("baseline") or ()):
        settings.remove("baseline")
    if flags.prediction and not flags.threshold:
        settings.remove("score_threshold")
    if flags.threshold and not flags.prediction:
        settings.remove("columns", "prediction")


def _yaml(text: str, flag: str) -> object:
    from segmentgate.config.document import parse_document

    return parse_document(printable(text).encode(), flag).content


def _names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",")]


def _located(name: str | None) -> str | None:
    """An empty name, as from an unset variable, is left for validation to refuse."""
    from segmentgate.config.load import absolute

    return name and absolute(name)
