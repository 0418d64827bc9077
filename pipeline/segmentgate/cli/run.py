"""`segmentgate run` and `segmentgate judge`: the same gate, over rows or over saved counts."""

from dataclasses import replace
from typing import TYPE_CHECKING, Annotated

import typer

from segmentgate.cli import screen
from segmentgate.cli.deliveries import deliver
from segmentgate.cli.errors import with_rereading
from segmentgate.cli.exits import BY_VERDICT, FAULT
from segmentgate.cli.flags import start_run
from segmentgate.cli.options import MODEL, POLICY, TABLE, VERDICT, Flags, job_option, takes
from segmentgate.errors import InputError
from segmentgate.model_files import ModelDigest
from segmentgate.phrases import quoted

if TYPE_CHECKING:
    from segmentgate.cli.job import Job
    from segmentgate.gate.assessment import Assessment


@takes(*TABLE, *MODEL, *POLICY, *VERDICT, "baseline_input")
def run(
    flags: Flags,
    fail_on: Annotated[
        str, job_option("--fail-on", "WHAT", "any, or new: exit 0 if all that blocks also blocked the last run.")
    ] = "any",
    model: Annotated[
        str | None, job_option("--model", "PATH", "The model's file or folder, whose digest `verify` checks.")
    ] = None,
) -> None:
    """Check every segment against your bounds, and write the reports.

    Exits 0 passed, 1 failed, 2 bad input, 3 inconclusive, 4 a fault.

    Example: segmentgate run scores.parquet --segment region --min recall=0.8

    INPUT: Files, folders, globs or URLs, in place of the config's input.
    """
    from segmentgate.cli.failures import Attempt
    from segmentgate.cli.job import counting, job, team_project
    from segmentgate.store.places import history_of_run

    attempt = Attempt(flags.run_id, flags.as_of, flags.tags, flags.baseline)
    with job(flags, unclaimed=attempt.record) as work:
        with attempt.recorded(work.settings) as this:
            config = work.config()
            if not flags.report_only:
                config.require_gate()
            _refuse_misuse(fail_on, config.history)
            if model is not None:
                this = replace(this, model=ModelDigest.of(model, written=(config.output, config.history)))
            from segmentgate.publishing import publish
            from segmentgate.stages import assess_rows

            team, this = team_project(config), with_rereading(this.in_zone(config.timezone), flags, config)
            with counting(config, quiet=flags.quiet, mlflow=flags.mlflow) as progress:
                result = assess_rows(config, this, progress=progress)
                history = history_of_run(config.history, this.started_at) if config.history else None
                document = publish(result, work.folder, history)
            _tell(result, work, document)
        arrived = deliver(result, work.folder.local.path, team, mlflow=flags.mlflow)
    is_known = fail_on == "new" and not result.blocks_anew
    code = 0 if flags.report_only or is_known else BY_VERDICT[result.verdict]
    raise typer.Exit(code or (0 if arrived else FAULT))


@takes(*POLICY, *VERDICT, "as_of")
def judge(
    flags: Flags,
    folders: Annotated[list[str] | None, typer.Argument(metavar="RUN_DIR", hidden=True)] = None,
) -> None:
    """Judge saved counts again, pooling several runs, without the prediction rows.

    Example: segmentgate judge history/2026-03-0* -o reports/week

    RUN_DIR: Output folders, or entries of a history.
    """
    from segmentgate.cli.job import counting, job, team_project

    with job(flags, judged=folders or ()) as work:
        this = start_run(flags.run_id, flags.as_of, flags.tags)
        if work.mistake:
            raise work.mistake
        if not folders:
            raise InputError("there is no run to judge. Name output folders, or entries of a history.")
        from segmentgate.history.pooling import inherit
        from segmentgate.publishing import publish
        from segmentgate.stages import assess_saved
        from segmentgate.store.places import expanded
        from segmentgate.store.saved import SavedRun

        saved = [SavedRun.open(folder) for pattern in folders for folder in expanded(pattern)]
        inherit(work.settings, saved)
        config = work.config()
        if not flags.report_only:
            config.require_gate()
        team = team_project(config)
        with counting(config, quiet=True, mlflow=flags.mlflow):
            result = assess_saved(saved, config, this.in_zone(config.timezone))
        work.claim()
        document = publish(result, work.folder)
        _tell(result, work, document)
        arrived = deliver(result, work.folder.local.path, team, mlflow=flags.mlflow)
    code = 0 if flags.report_only else BY_VERDICT[result.verdict]
    raise typer.Exit(code or (0 if arrived else FAULT))


def _refuse_misuse(fail_on: str, history: str | None) -> None:
    if fail_on not in ("any", "new"):
        raise InputError(f"--fail-on {quoted([fail_on])} is unknown. Choose any or new.")
    if fail_on == "new" and not history:
        raise InputError("--fail-on new compares with the last run, and none is kept. Name a folder in `history`.")


def _tell(result: "Assessment", work: "Job", document: bytes) -> None:
    from rich.text import Text

    from segmentgate.reports.terminal import summary

    if work.flags.as_json:
        screen.emit(document)
    elif not work.flags.quiet:
        screen.show([*summary(result), Text(), Text(f"Report: {work.path('report.html')}", "dim")])
