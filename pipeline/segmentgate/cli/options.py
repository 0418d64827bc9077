"""The options that commands share. Each is declared once, and a command takes them by the group."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import update_wrapper
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Context, Exit, Option, echo

DEFAULT_CONFIG = Path("config.yaml")

EVERY_COMMAND = "config_path", "output", "as_json", "quiet", "help"
# How to read the rows, whichever model answered them.
TABLE = "inputs", "as_of", "label", "weight", "positive", "id_columns", "labels", "no_labels", "engine"
MODEL = "prediction", "score", "threshold", "task"
POLICY = "strict", "accept", "segments", "minimums", "maximums", "baseline"
VERDICT = "report_only", "run_id", "tags", "mlflow"


def _option(names: str, metavar: str, text: str, **more: Any) -> Any:
    return Option(*names.split(), metavar=metavar, help=text, **more)


def _table(names: str, metavar: str, text: str) -> Any:
    return _option(names, metavar, text, rich_help_panel="How to read the table, in place of the config's keys")


def _policy(names: str, metavar: str, text: str) -> Any:
    return _option(names, metavar, text, rich_help_panel="Baselines and doubts")


def job_option(names: str, metavar: str, text: str, **more: Any) -> Any:
    return _option(names, metavar, text, rich_help_panel="For scripts and scheduled jobs", **more)


def _print_help(context: Context, wanted: bool) -> None:
    if wanted:
        echo(context.get_help())
        raise Exit


# Typer's own would show `<bool>`, as any switch does whose metavar is not empty.
Help = Annotated[bool, _option("--help -h", "", "Show this message and exit.", callback=_print_help, is_eager=True)]


@dataclass(frozen=True, kw_only=True)
class Flags:
    """In the order of `--help`. Values stay text, and are validated as if they stood in the config."""

    # Arguments are hidden, or their help would show a Python type. A command's docstring says what they are.
    inputs: Annotated[list[str] | None, Argument(metavar="INPUT", hidden=True)] = None
    config_path: Annotated[
        Path | None, _option("--config -c", "FILE", "The config.", show_default="./config.yaml", readable=False)
    ] = None
    output: Annotated[str | None, _option("--output -o", "FOLDER", "The output folder.", show_default="reports")] = None
    segments: Annotated[
        list[str] | None, _option("--segment", "COLUMNS", "Add a segmentation: region, or region,sex.")
    ] = None
    minimums: Annotated[list[str] | None, _option("--min", "METRIC=BOUND", "Add a floor, such as recall=0.8.")] = None
    maximums: Annotated[list[str] | None, _option("--max", "METRIC=BOUND", "Add a ceiling, such as fpr=0.1.")] = None
    help: Help = False

    label: Annotated[str | None, _table("--label", "COLUMN", "The true class.")] = None
    prediction: Annotated[str | None, _table("--prediction", "COLUMN", "The predicted class.")] = None
    score: Annotated[str | None, _table("--score", "COLUMN", "The score; higher means more likely positive.")] = None
    threshold: Annotated[str | None, _table("--score-threshold", "NUMBER", "Predict positive from this score up.")] = (
        None
    )
    positive: Annotated[str | None, _table("--positive", "CLASS", "The class to find.")] = None
    task: Annotated[str | None, _table("--task", "TASK", "binary, multiclass or multilabel.")] = None
    weight: Annotated[str | None, _table("--weight", "COLUMN", "How much each row counts.")] = None
    id_columns: Annotated[str | None, _table("--id", "COLUMNS", "What tells rows apart: txn, or shop,order.")] = None
    labels: Annotated[str | None, _table("--labels", "PATH", "A table that holds the labels, by id.")] = None
    no_labels: Annotated[bool, _table("--no-labels", "", "Audit the selections: there are no labels.")] = False
    engine: Annotated[str | None, _table("--engine", "ENGINE", "polars or spark.")] = None

    baseline: Annotated[
        str | None, _policy("--baseline", "RUN_DIR", "An earlier run's output folder to compare with.")
    ] = None
    baseline_input: Annotated[
        str | None, _policy("--baseline-input", "PATH", "Another model's predictions, by id.")
    ] = None
    accept: Annotated[list[str] | None, _policy("--accept", "DOUBT", "Accept a doubt, as its message spells it.")] = (
        None
    )
    strict: Annotated[
        bool | None, _policy("--strict/--no-strict", "", "Whether a doubt blocks a pass. By default it does.")
    ] = None

    as_json: Annotated[bool, job_option("--json", "", "Print the JSON document, and nothing else.")] = False
    quiet: Annotated[bool, job_option("--quiet -q", "", "Print no summary and no progress.")] = False
    report_only: Annotated[
        bool, job_option("--report-only", "", "Exit 0 whatever the verdict. Errors keep their codes.")
    ] = False
    as_of: Annotated[
        str | None, job_option("--as-of", "DATE", "The day for windows and overrides.", show_default="today")
    ] = None
    run_id: Annotated[
        str | None, job_option("--run-id", "ID", "Names the run. A repeat replaces it in the history.")
    ] = None
    tags: Annotated[list[str] | None, job_option("--tag", "KEY=VALUE", "Recorded in the report. Repeatable.")] = None
    mlflow: Annotated[bool, job_option("--mlflow", "", "Log the verdict, metrics and reports to MLflow.")] = False


def takes(*names: str) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Gives a command these options beside its own, gathered in its first parameter.

    A parameter of its own replaces the shared option of that name.
    """
    declared = inspect.signature(Flags).parameters

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        _, *own = inspect.signature(command).parameters.values()
        chosen = sorted({*EVERY_COMMAND, *names} - {each.name for each in own}, key=list(declared).index)

        def gathering(**given: Any) -> None:
            flags = Flags(**{name: given.pop(name) for name in chosen})
            command(flags, **given)

        shared = [declared[name] for name in chosen]
        parameters = [*shared, *(each.replace(kind=each.KEYWORD_ONLY) for each in own)]
        update_wrapper(gathering, command)
        gathering.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        return gathering

    return decorate
