"""`segmentgate run` and `segmentgate judge`: the same gate, over rows or over saved counts."""

import json
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from segmentgate.cli import options, screen
from segmentgate.cli.deliveries import Deliveries, deliver
from segmentgate.cli.exits import BY_VERDICT, FAULT, explain
from segmentgate.errors import InputError
from segmentgate.phrases import printable, quoted
from segmentgate.runs import Run, parse_day
from segmentgate.versions import error_document

if TYPE_CHECKING:
    from segmentgate.cli.job import Job
    from segmentgate.config.load import Settings
    from segmentgate.gate.assessment import Assessment
    from segmentgate.storage.gx_project import GxProject


def run(
    context: typer.Context,
    inputs: options.Inputs = None,
    config_path: options.ConfigPath = None,
    output: options.Output = None,
    as_json: options.Json = False,
    quiet: options.Quiet = False,
    report_only: options.ReportOnly = False,
    fail_on: options.FailOn = "any",
    strict: options.Strict = False,
    run_id: options.RunId = None,
    as_of: options.AsOf = None,
    tags: options.Tags = None,
    mlflow: options.Mlflow = False,
    label: options.Label = None,
    prediction: options.Prediction = None,
    score: options.Score = None,
    threshold: options.Threshold = None,
    weight: options.Weight = None,
    positive: options.Positive = None,
    task: options.Task = None,
    segments: options.Segments = None,
    minimums: options.Minimums = None,
    maximums: options.Maximums = None,
    id_columns: options.Id = None,
    labels: options.Labels = None,
    no_labels: options.NoLabels = False,
    baseline: options.Baseline = None,
    baseline_input: options.BaselineInput = None,
    engine: options.Engine = None,
) -> None:
    """Count, measure, judge and write the reports.

    Exits 0 passed, 1 failed, 2 bad input, 3 inconclusive, 4 a fault.

    Example: segmentgate run scores.parquet --segment region --min recall=0.8
    """
    from segmentgate.cli.job import counting, job, team_project
    from segmentgate.storage.history import History

    flags = options.Flags.among(locals())

    def unclaimed(settings: "Settings", error: BaseException) -> None:
        if not _own_baseline(settings, flags, run_id):
            with suppress(InputError), _errors_kept(settings, run_id, as_of, tags):
                raise error

    with job(context, config_path, flags, as_json=as_json, unclaimed=unclaimed) as work:
        if own := _own_baseline(work.settings, flags, run_id):
            raise InputError(f"the baseline {own} is the entry that this run replaces. Choose an earlier run.")
        with _errors_kept(work.settings, run_id, as_of, tags) as this:
            config = work.config(flags)
            dated = this if as_of else this.today_in(config.timezone)
            if not report_only:
                config.require_gate()
            _refuse_misuse(fail_on, config.history)
            from segmentgate.stages import assess_rows, publish

            team = team_project(config)
            with counting(config, quiet=quiet) as progress:
                _require_mlflow(mlflow)
                result = assess_rows(config, dated, progress=progress)
                document = publish(result, work.folder, History(Path(config.history)) if config.history else None)
            _tell(result, work, document if as_json else None, quiet)
        arrived = deliver(_deliveries(result, work, team, mlflow=mlflow))
    is_known = fail_on == "new" and not result.blocks_anew
    code = 0 if report_only or is_known else BY_VERDICT[result.verdict]
    raise typer.Exit(code or (0 if arrived else FAULT))


def judge(
    context: typer.Context,
    folders: Annotated[
        list[str] | None,
        typer.Argument(metavar="RUN_DIR", help="Output folders, or entries of a history.", show_default=False),
    ] = None,
    config_path: options.ConfigPath = None,
    output: options.Output = None,
    as_json: options.Json = False,
    quiet: options.Quiet = False,
    report_only: options.ReportOnly = False,
    strict: options.Strict = False,
    run_id: options.RunId = None,
    as_of: options.AsOf = None,
    tags: options.Tags = None,
    mlflow: options.Mlflow = False,
    segments: options.Segments = None,
    minimums: options.Minimums = None,
    maximums: options.Maximums = None,
    baseline: options.Baseline = None,
) -> None:
    """Judge saved counts again, pooling several runs, without the prediction rows.

    Example: segmentgate judge history/2026-03-0* -o reports/week
    """
    from segmentgate.cli.job import counting, job, team_project

    flags = options.Flags.among(locals())
    with job(context, config_path, flags, as_json=as_json, judged=folders or ()) as work:
        this = start(run_id, as_of, tags)
        if work.mistake:
            raise work.mistake
        if not folders:
            raise InputError("there is no run to judge. Name output folders, or entries of a history.")
        from segmentgate.stages import assess_saved, publish
        from segmentgate.storage.pooling import inherit
        from segmentgate.storage.saved import SavedRun

        saved = [SavedRun.open(folder) for folder in folders]
        inherit(work.settings, saved)
        config = work.config(flags)
        if not report_only:
            config.require_gate()
        team = team_project(config)
        with counting(config, quiet=True):
            _require_mlflow(mlflow)
            result = assess_saved(saved, config, this if as_of else this.today_in(config.timezone))
        work.claim()
        document = publish(result, work.folder)
        _tell(result, work, document if as_json else None, quiet)
        arrived = deliver(_deliveries(result, work, team, mlflow=mlflow))
    code = 0 if report_only else BY_VERDICT[result.verdict]
    raise typer.Exit(code or (0 if arrived else FAULT))


def _deliveries(result: "Assessment", work: "Job", team: "GxProject | None", *, mlflow: bool) -> Deliveries:
    """Who else gets the finished run. Each raises if it did not arrive."""
    deliveries: dict[str, Callable[[], object]] = {}
    if team:
        deliveries["the Great Expectations project"] = partial(team.receive, result)
    if mlflow:
        from segmentgate.storage.mlflow import log

        deliveries["Logging to MLflow"] = lambda: log(result, work.folder.path)
    return deliveries


def _require_mlflow(wanted: bool) -> None:
    """Call it once PySpark is hidden, or MLflow would import that."""
    if wanted:
        from segmentgate.storage.mlflow import require_mlflow

        os.environ.setdefault("MLFLOW_LOGGING_LEVEL", "WARNING")
        require_mlflow()


def _refuse_misuse(fail_on: str, history: str | None) -> None:
    if fail_on not in ("any", "new"):
        raise InputError(f"--fail-on {quoted([fail_on])} is unknown. Choose any or new.")
    if fail_on == "new" and not history:
        raise InputError("--fail-on new compares with the last run, and none is kept. Name a folder in `history`.")


def start(run_id: str | None, as_of: str | None, tags: list[str] | None = None) -> Run:
    pairs = (options.pair(printable(tag), "--tag", "model=v7") for tag in tags or ())
    return Run.start(run_id, parse_day(as_of), dict(pairs))


def _own_baseline(settings: "Settings", flags: options.Flags, run_id: str | None) -> str | None:
    """A script that takes the newest entry for its baseline would compare a retry with itself."""
    from segmentgate.storage.folder import OutputFolder
    from segmentgate.storage.history import History

    history, baseline = settings.path("history"), flags.baseline or settings.path("baseline", "run")
    if history and baseline and run_id and OutputFolder(History(Path(history)).entry(run_id)).is_named_by(baseline):
        return baseline
    return None


def _keep_error(settings: "Settings", this: Run, error: BaseException) -> None:
    """The history keeps a run that ends in an error too, so that a retry never hides behind an earlier pass."""
    from segmentgate.storage.history import History

    if (history := settings.path("history")) and "://" not in history:
        document = json.dumps(error_document(explain(error)) | {"run": this.about()}, indent=1).encode()
        with suppress(OSError):
            History(Path(history)).keep_error(this.id, document)


@contextmanager
def _errors_kept(settings: "Settings", run_id: str | None, as_of: str | None, tags: list[str] | None) -> Iterator[Run]:
    this = start(run_id, None)
    try:
        this = start(run_id, as_of, tags)
        yield this
    except BaseException as error:
        _keep_error(settings, this, error)
        raise


def _tell(result: "Assessment", work: "Job", document: bytes | None, quiet: bool) -> None:
    from rich.text import Text

    from segmentgate.reports.terminal import summary

    if document:
        screen.emit(document)
    elif not quiet:
        screen.show([*summary(result), Text(), Text(f"Report: {work.path('report.html')}", "dim")])
