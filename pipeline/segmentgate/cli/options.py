"""The options that commands share, and how they change the config."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from segmentgate.errors import InputError
from segmentgate.phrases import printable, quoted
from segmentgate.runs import Run, parse_day

if TYPE_CHECKING:
    from segmentgate.config.load import Settings

DEFAULT_CONFIG = Path("config.yaml")
_FLAGS = "In place of, or on top of, the config"

Inputs = Annotated[
    list[str] | None,
    Argument(
        metavar="INPUT", help="Files, folders, globs or URLs, in place of the config's input.", show_default=False
    ),
]
ConfigPath = Annotated[
    Path | None,
    Option("--config", "-c", metavar="FILE", help="The config.", show_default="./config.yaml", readable=False),
]
Output = Annotated[
    str | None, Option("--output", "-o", metavar="FOLDER", help="The output folder.", show_default="reports")
]
Json = Annotated[bool, Option("--json", help="Print the JSON document, and nothing else.")]
Quiet = Annotated[bool, Option("--quiet", "-q", help="Print no summary and no progress.")]
ReportOnly = Annotated[bool, Option("--report-only", help="Exit 0 whatever the verdict. Errors keep their codes.")]
FailOn = Annotated[
    str, Option("--fail-on", metavar="WHAT", help="any, or new: exit 0 if all that blocks also blocked the last run.")
]
RunId = Annotated[
    str | None, Option("--run-id", metavar="ID", help="Names the run. A repeat replaces it in the history.")
]
AsOf = Annotated[
    str | None, Option("--as-of", metavar="DATE", help="The day for windows and overrides.", show_default="today")
]
Tags = Annotated[list[str] | None, Option("--tag", metavar="KEY=VALUE", help="Recorded in the report. Repeatable.")]
Mlflow = Annotated[bool, Option("--mlflow", help="Log the verdict, metrics and reports to MLflow.")]


def _flag(name: str, metavar: str, text: str) -> object:
    return Option(name, metavar=metavar, help=text, rich_help_panel=_FLAGS)


Label = Annotated[str | None, _flag("--label", "COLUMN", "The true class.")]
Prediction = Annotated[str | None, _flag("--prediction", "COLUMN", "The predicted class.")]
Score = Annotated[str | None, _flag("--score", "COLUMN", "The score; higher means more likely positive.")]
Threshold = Annotated[str | None, _flag("--score-threshold", "NUMBER", "Predict positive from this score up.")]
Weight = Annotated[str | None, _flag("--weight", "COLUMN", "How much each row counts.")]
Positive = Annotated[str | None, _flag("--positive", "CLASS", "The class to find.")]
Task = Annotated[str | None, _flag("--task", "TASK", "binary, multiclass or multilabel.")]
Engine = Annotated[str | None, _flag("--engine", "ENGINE", "polars or spark.")]
Baseline = Annotated[str | None, _flag("--baseline", "RUN_DIR", "An earlier run's output folder to compare with.")]
Id = Annotated[str | None, _flag("--id", "COLUMNS", "What tells rows apart: txn, or shop,order.")]
Labels = Annotated[str | None, _flag("--labels", "PATH", "A table that holds the labels, by id.")]
NoLabels = Annotated[bool, _flag("--no-labels", "", "Audit the selections: there are no labels.")]
BaselineInput = Annotated[str | None, _flag("--baseline-input", "PATH", "Another model's predictions, by id.")]
Strict = Annotated[bool, _flag("--strict", "", "Let a doubt that is not accepted block a pass.")]
Segments = Annotated[list[str] | None, _flag("--segment", "COLUMNS", "Add a segmentation: region, or region,sex.")]
Minimums = Annotated[list[str] | None, _flag("--min", "METRIC=BOUND", "Add a floor, such as recall=0.8.")]
Maximums = Annotated[list[str] | None, _flag("--max", "METRIC=BOUND", "Add a ceiling, such as fpr=0.1.")]


def pair(text: str, flag: str, example: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not (equals and key.strip()):
        raise InputError(f"{flag} {quoted([text])} needs a name, an equals sign and a value, such as {flag} {example}.")
    return key.strip(), value


def start_run(run_id: str | None, as_of: str | None, tags: list[str] | None = None) -> Run:
    pairs = (pair(printable(tag), "--tag", "model=v7") for tag in tags or ())
    return Run.start(run_id, parse_day(as_of), dict(pairs))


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
    segments: list[str] | None = None
    minimums: list[str] | None = None
    maximums: list[str] | None = None

    @classmethod
    def among(cls, parameters: Mapping[str, Any]) -> "Flags":
        """Those of a command's parameters that are flags, by name."""
        return cls(**{field.name: parameters.get(field.name) for field in fields(cls)})

    def apply(self, settings: "Settings") -> None:
        from segmentgate.config.load import absolute

        def located(name: str) -> str:
            """An empty name, as from an unset variable, is left for validation to refuse."""
            return name and absolute(name)

        replacements: dict[str, tuple[object, tuple[str, ...]]] = {
            "INPUT": (list(map(located, self.inputs)) if self.inputs else None, ("input",)),
            "--output": (self.output and located(self.output), ("output",)),
            "--label": (self.label, ("columns", "label")),
            "--prediction": (self.prediction, ("columns", "prediction")),
            "--score": (self.score, ("columns", "score")),
            "--weight": (self.weight, ("columns", "weight")),
            "--score-threshold": (self.threshold, ("score_threshold",)),
            "--positive": (self.positive, ("positive",)),
            "--task": (self.task, ("task",)),
            "--engine": (self.engine, ("engine",)),
            "--strict": (self.strict or None, ("strict",)),
            "--baseline": (None if self.baseline is None else {"run": located(self.baseline)}, ("baseline",)),
            "--id": (self.id_columns and [name.strip() for name in self.id_columns.split(",")], ("columns", "id")),
            "--labels": (self.labels and located(self.labels), ("labels", "input")),
            "--no-labels": ("none" if self.no_labels else None, ("labels",)),
            "--baseline-input": (self.baseline_input and located(self.baseline_input), ("baseline", "input")),
        }
        if self.baseline is not None and self.baseline_input is not None:
            raise InputError("--baseline and --baseline-input each name a model to compare with. Keep one.")
        if self.no_labels:
            self._forget_labels(settings)
        if self.labels is not None and not isinstance(settings.values.get("labels"), dict):
            settings.values.pop("labels", None)
        if self.baseline_input is not None and {"run", "history"} & set(settings.values.get("baseline") or ()):
            del settings.values["baseline"]
        # Either flag says what the model predicted, so it replaces the config's other way of saying so.
        if self.prediction and not self.threshold:
            settings.values.pop("score_threshold", None)
        if self.threshold and not self.prediction and isinstance(settings.values.get("columns"), dict):
            settings.values["columns"].pop("prediction", None)
        for flag, (value, keys) in replacements.items():
            if value is not None:
                settings.replace(flag, value, *keys)
        for text in self.segments or ():
            columns = [column.strip() for column in text.split(",")]
            settings.append("--segment", columns[0] if len(columns) == 1 else columns, "segments")
        for bound, texts in (("min", self.minimums), ("max", self.maximums)):
            for text in texts or ():
                metric, value = pair(text, f"--{bound}", "recall=0.8")
                settings.append(f"--{bound}", {"metric": metric, bound: value}, "checks")

    def _forget_labels(self, settings: "Settings") -> None:
        """The flag replaces whatever the config says about labels."""
        if self.label is not None or self.labels is not None:
            raise InputError("--no-labels says that there are none, and --label or --labels names some. Keep one.")
        settings.values.pop("max_unlabeled", None)
        if isinstance(settings.values.get("columns"), dict):
            settings.values["columns"].pop("label", None)
