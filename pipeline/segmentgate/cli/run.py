"""`segmentgate run` and `segmentgate judge`: the same gate, over rows or over saved counts."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from segmentgate.cli import options, screen
from segmentgate.cli.deliveries import deliver
from segmentgate.cli.exits import BY_VERDICT, FAULT
from segmentgate.cli.flags import Flags, start_run
from segmentgate.errors import InputError
from segmentgate.phrases import quoted

if TYPE_CHECKING:
    from segmentgate.cli.job import Job
    from segmentgate.gate.assessment import Assessment


def run(
    inputs: options.Inputs = None,
    config_path: options.ConfigPath = None,
    output: options.Output = None,
    as_json: options.Json = False,
    quiet: options.Quiet = False,
    report_only: options.ReportOnly = False,
    fail_on: options.FailOn = "any",
    strict: options.Strict = None,
    accept: options.Accept = None,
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
    from segmentgate.cli.failures import Attempt
    from segmentgate.cli.job import counting, job, team_project
    from segmentgate.store.history import History

    flags = Flags.among(locals())
    attempt = Attempt(run_id, as_of, tags, baseline)
    with job(config_path, flags, as_json=as_json, unclaimed=attempt.record) as work:
        with attempt.recorded(work.settings) as this:
            config = work.config(flags)
            if not report_only:
                config.require_gate()
            _refuse_misuse(fail_on, config.history)
            from segmentgate.publishing import publish
            from segmentgate.stages import assess_rows

            team = team_project(config)
            with counting(config, quiet=quiet, mlflow=mlflow) as progress:
                result = assess_rows(config, this.in_zone(config.timezone), progress=progress)
                document = publish(result, work.folder, History(Path(config.history)) if config.history else None)
            _tell(result, work, document if as_json else None, quiet)
        arrived = deliver(result, work.folder.path, team, mlflow=mlflow)
    is_known = fail_on == "new" and not result.blocks_anew
    code = 0 if report_only or is_known else BY_VERDICT[result.verdict]
    raise typer.Exit(code or (0 if arrived else FAULT))


def judge(
    folders: Annotated[
        list[str] | None,
        typer.Argument(metavar="RUN_DIR", help="Output folders, or entries of a history.", show_default=False),
    ] = None,
    config_path: options.ConfigPath = None,
    output: options.Output = None,
    as_json: options.Json = False,
    quiet: options.Quiet = False,
    report_only: options.ReportOnly = False,
    strict: options.Strict = None,
    accept: options.Accept = None,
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

    flags = Flags.among(locals())
    with job(config_path, flags, as_json=as_json, judged=folders or ()) as work:
        this = start_run(run_id, as_of, tags)
        if work.mistake:
            raise work.mistake
        if not folders:
            raise InputError("there is no run to judge. Name output folders, or entries of a history.")
        from segmentgate.history.pooling import inherit
        from segmentgate.publishing import publish
        from segmentgate.stages import assess_saved
        from segmentgate.store.saved import SavedRun

        saved = [SavedRun.open(folder) for folder in folders]
        inherit(work.settings, saved)
        config = work.config(flags)
        if not report_only:
            config.require_gate()
        team = team_project(config)
        with counting(config, quiet=True, mlflow=mlflow):
            result = assess_saved(saved, config, this.in_zone(config.timezone))
        work.claim()
        document = publish(result, work.folder)
        _tell(result, work, document if as_json else None, quiet)
        arrived = deliver(result, work.folder.path, team, mlflow=mlflow)
    code = 0 if report_only else BY_VERDICT[result.verdict]
    raise typer.Exit(code or (0 if arrived else FAULT))


def _refuse_misuse(fail_on: str, history: str | None) -> None:
    if fail_on not in ("any", "new"):
        raise InputError(f"--fail-on {quoted([fail_on])} is unknown. Choose any or new.")
    if fail_on == "new" and not history:
        raise InputError("--fail-on new compares with the last run, and none is kept. Name a folder in `history`.")


def _tell(result: "Assessment", work: "Job", document: bytes | None, quiet: bool) -> None:
    from rich.text import Text

    from segmentgate.reports.terminal import summary

    if document:
        screen.emit(document)
    elif not quiet:
        screen.show([*summary(result), Text(), Text(f"Report: {work.path('report.html')}", "dim")])
