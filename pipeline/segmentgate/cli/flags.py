"""How the options change the config, and name the run."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any

from segmentgate.errors import InputError
from segmentgate.phrases import printable, quoted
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


def start_run(run_id: str | None, as_of: str | None, tags: list[str] | None = None) -> Run:
    return Run.start(run_id, parse_day(as_of), pairs(map(printable, tags or ()), "--tag", "model=v7"))


@dataclass(frozen=True, kw_only=True)
class Flags:
    """Values stay text, and are validated as if they stood in the config."""

    inputs: list[str] | None = None
    output: str | None = None
    label: str | None = None
    prediction: str | None = None
    score: str | None = None
    threshold: str | None = None
    weight: str | None = None
    positive: str | None = None
    task: str | None = None
    engine: str | None = None
    baseline: str | None = None
    id_columns: str | None = None
    labels: str | None = None
    no_labels: bool | None = None
    baseline_input: str | None = None
    strict: bool | None = None
    accept: list[str] | None = None
    segments: list[str] | None = None
    minimums: list[str] | None = None
    maximums: list[str] | None = None

    @classmethod
    def among(cls, parameters: Mapping[str, Any]) -> "Flags":
        """Those of a command's parameters that are flags, by name."""
        return cls(**{field.name: parameters.get(field.name) for field in fields(cls)})

    def apply(self, settings: "Settings") -> None:
        self._remove_replaced(settings)
        for flag, (value, *keys) in self._replacements().items():
            if value is not None:
                settings.replace(flag, value, *keys)
        for text in self.accept or ():
            settings.append("--accept", _yaml(text, "--accept"), "accept")
        for text in self.segments or ():
            columns = _names(text)
            settings.append("--segment", columns[0] if len(columns) == 1 else columns, "segments")
        for bound, texts in (("min", self.minimums), ("max", self.maximums)):
            for text in texts or ():
                metric, value = pair(text, f"--{bound}", "recall=0.8")
                settings.append(f"--{bound}", {"metric": metric, bound: value}, "checks")

    def _replacements(self) -> dict[str, tuple[object, *tuple[str, ...]]]:
        """Each flag's value, and the keys under which it stands."""
        return {
            "INPUT": (list(map(_located, self.inputs)) if self.inputs else None, "input"),
            "--output": (_located(self.output), "output"),
            "--label": (self.label, "columns", "label"),
            "--prediction": (self.prediction, "columns", "prediction"),
            "--score": (self.score, "columns", "score"),
            "--weight": (self.weight, "columns", "weight"),
            "--score-threshold": (self.threshold, "score_threshold"),
            "--positive": (self.positive, "positive"),
            "--task": (self.task, "task"),
            "--engine": (self.engine, "engine"),
            "--strict": (self.strict, "strict"),
            "--baseline": (None if self.baseline is None else {"run": _located(self.baseline)}, "baseline"),
            "--id": (self.id_columns and _names(self.id_columns), "columns", "id"),
            "--labels": (_located(self.labels), "labels", "input"),
            "--no-labels": ("none" if self.no_labels else None, "labels"),
            "--baseline-input": (_located(self.baseline_input), "baseline", "input"),
        }

    def _remove_replaced(self, settings: "Settings") -> None:
        """A flag also replaces the config's other ways of saying the same."""
        if self.baseline is not None and self.baseline_input is not None:
            raise InputError("--baseline and --baseline-input each name a model to compare with. Keep one.")
        if self.no_labels and (self.label is not None or self.labels is not None):
            raise InputError("--no-labels says that there are none, and --label or --labels names some. Keep one.")
        if self.no_labels:
            settings.remove("max_unlabeled")
            settings.remove("columns", "label")
        if self.labels is not None and not isinstance(settings.values.get("labels"), dict):
            settings.remove("labels")
        if self.baseline_input is not None and {"run", "history"} & set(settings.values.get("baseline") or ()):
            settings.remove("baseline")
        if self.prediction and not self.threshold:
            settings.remove("score_threshold")
        if self.threshold and not self.prediction:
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
