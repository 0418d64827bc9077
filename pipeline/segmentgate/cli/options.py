"""The options that commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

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
Strict = Annotated[bool | None, _flag("--strict/--no-strict", "", "Whether a doubt blocks a pass. By default it does.")]
Accept = Annotated[list[str] | None, _flag("--accept", "DOUBT", "Accept a doubt, as its message spells it.")]
Segments = Annotated[list[str] | None, _flag("--segment", "COLUMNS", "Add a segmentation: region, or region,sex.")]
Minimums = Annotated[list[str] | None, _flag("--min", "METRIC=BOUND", "Add a floor, such as recall=0.8.")]
Maximums = Annotated[list[str] | None, _flag("--max", "METRIC=BOUND", "Add a ceiling, such as fpr=0.1.")]
