"""`segmentgate compare`."""

from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from segmentgate.cli import screen
from segmentgate.cli.errors import with_rereading
from segmentgate.cli.exits import BY_VERDICT, explain
from segmentgate.cli.flags import apply_flags, start_run
from segmentgate.cli.options import POLICY, TABLE, Flags, takes
from segmentgate.runs import Run

if TYPE_CHECKING:
    from segmentgate.candidates.lineup import Candidate, Entry
    from segmentgate.candidates.ranking import Contest
    from segmentgate.cli.job import Job
    from segmentgate.config.load import Settings
    from segmentgate.store.folder import OutputFolder

_NOT_DELIVERED = "Note: a candidate is not deployed, so the project in `gx` gets nothing and no action fires."


@takes(*TABLE, *POLICY, "threshold", "task", "baseline_input", "report_only", "run_id", "tags")
def compare(
    flags: Flags,
    predictions: Annotated[
        list[str] | None, typer.Option("--prediction", metavar="COLUMN", help="A candidate's class. Repeatable.")
    ] = None,
    scores: Annotated[
        list[str] | None, typer.Option("--score", metavar="COLUMN", help="A candidate's score. Repeatable.")
    ] = None,
) -> None:
    """Judge several candidates under one config, and name the one to ship.

    Exits 0 if one passes, else 3 if one is inconclusive, else 1.

    Example: segmentgate compare predictions.parquet --prediction m1 --prediction m2

    INPUT: The table of the candidates' columns, or else a table for each candidate.
    """
    from segmentgate.candidates.lineup import entries, named_tables
    from segmentgate.cli.job import counting, job
    from segmentgate.store.candidates import CandidateFolders
    from segmentgate.store.folder import COMPARE_FILES, OutputFolder

    def unclaimed(settings: "Settings", error: BaseException) -> None:
        with suppress(OSError):
            _withdraw_earlier(flags, settings)

    with job(flags, names=COMPARE_FILES, unclaimed=unclaimed) as work, ExitStack() as claims:
        assert isinstance(work.folder, OutputFolder)  # `job` refuses a bucket.
        _withdraw_earlier(flags, work.settings)
        if work.mistake:
            raise work.mistake
        found = entries(predictions or [], scores or [], named_tables(flags.inputs))
        folders = {entry.name: CandidateFolders(work.folder).of(entry.name) for entry in found}
        _clear(work, list(folders.values()))
        lineup = _lineup(work, found)
        config = lineup[0].config
        this = start_run(flags.run_id, flags.as_of, flags.tags).in_zone(config.timezone)
        if config.gx and not flags.quiet:
            screen.warn(_NOT_DELIVERED)
        from segmentgate.stages import assess_candidates

        with counting(config, quiet=flags.quiet) as progress:
            outputs = {name: str(folder.path) for name, folder in folders.items()}
            contest = assess_candidates(lineup, this, progress, outputs=outputs)
            runs = {
                entry.name: with_rereading(replace(this, is_candidate=True), _own_flags(flags, entry), each.config)
                for entry, each in zip(found, lineup, strict=True)
            }
            document = _publish(contest, runs, work, folders, claims)
    _tell(contest, work, document)
    raise typer.Exit(0 if flags.report_only else BY_VERDICT[contest.verdict])


def _withdraw_earlier(flags: Flags, settings: "Settings") -> None:
    """The verdicts of earlier comparisons, but for a winner that is now the baseline."""
    from segmentgate.cli.job import output_location
    from segmentgate.store.candidates import CandidateFolders, withdraw
    from segmentgate.store.folder import OutputFolder

    baseline = flags.baseline or settings.path("baseline", "run")
    earlier = CandidateFolders(OutputFolder(Path(output_location(settings, flags)))).marked()
    withdraw(folder for folder in earlier if not (baseline and folder.is_named_by(baseline)))


def _clear(work: "Job", folders: Sequence["OutputFolder"]) -> None:
    """Whatever verdict stands where a candidate's will, before anything else can go wrong."""
    from segmentgate.cli.job import refuse_to_lose_runs
    from segmentgate.store.candidates import withdraw

    for folder in folders:
        refuse_to_lose_runs(folder, work.settings, work.flags, ())
        folder.refuse_if_among([*(work.flags.inputs or ()), work.settings.path("input")], "an input")
    withdraw(folder for folder in folders if folder.path.is_dir())


def _lineup(work: "Job", found: Sequence["Entry"]) -> list["Candidate"]:
    from segmentgate.candidates.lineup import candidates

    flags = work.flags
    apply_flags(replace(flags, prediction=found[0].prediction), work.settings)
    lineup = candidates(work.settings, found, keeps_threshold=bool(flags.threshold))
    if not flags.report_only:
        lineup[0].config.require_gate()
    return lineup


def _own_flags(flags: Flags, entry: "Entry") -> Flags:
    """Those of a run of this candidate alone."""
    inputs = [entry.table] if entry.table else flags.inputs
    return replace(flags, inputs=inputs, prediction=entry.prediction, score=entry.score)


def _publish(
    contest: "Contest", runs: dict[str, Run], work: "Job", folders: dict[str, "OutputFolder"], claims: ExitStack
) -> bytes:
    """Every folder is held until compare.json is written, so that an error takes back all the verdicts."""
    from segmentgate.publishing import publish
    from segmentgate.reports.contest import contest_document
    from segmentgate.reports.document import encode
    from segmentgate.reports.page.contest import write_compare_page
    from segmentgate.store.candidates import mark

    for folder in folders.values():
        claims.enter_context(folder.claimed(explain))
        mark(folder)
    for each in contest.ranked:
        publish(replace(each.result, run=runs[each.name]), folders[each.name])
    names = {name: folder.path.name for name, folder in folders.items()}
    document = encode(contest_document(contest, names))
    page = partial(write_compare_page, contest, names)
    work.folder.write({"compare.html": page, "compare.json": lambda file: file.write(document)})
    return document


def _tell(contest: "Contest", work: "Job", document: bytes) -> None:
    from rich.text import Text

    from segmentgate.reports.contest import contest_summary

    if work.flags.as_json:
        screen.emit(document)
    elif not work.flags.quiet:
        screen.show([*contest_summary(contest), Text(), Text(f"Page: {work.path('compare.html')}", "dim")])
