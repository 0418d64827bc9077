"""`segmentgate tune` and `segmentgate discover`."""

from dataclasses import replace
from functools import partial
from typing import Annotated

import typer
from rich.text import Text

from segmentgate.cli import screen
from segmentgate.cli.flags import one_segment, start_run
from segmentgate.cli.options import MODEL, POLICY, TABLE, Flags, takes
from segmentgate.errors import InputError
from segmentgate.phrases import printable
from segmentgate.runs import parse_day

_SHOWN = 10
_NOT_DELIVERED = "Note: only run and judge give a verdict, so the project in `gx` gets nothing and no action fires."


@takes(*TABLE, *POLICY, "score", "baseline_input")
def tune(
    flags: Flags,
    by: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="Find a threshold for each value of this column.")
    ] = None,
) -> None:
    """Find the score thresholds at which the gate passes.

    Exits 1 where there is none, and says what change would open one.

    Example: segmentgate tune scores.parquet --score p --min recall=0.7 --min precision=0.5

    INPUT: Files, folders, globs or URLs, in place of the config's input.
    """
    from segmentgate.cli.job import counting, job
    from segmentgate.store.folder import TUNE_FILES

    with job(flags, names=TUNE_FILES) as work:
        config = work.config()
        this = start_run(None, flags.as_of).in_zone(config.timezone)
        if config.gx and not flags.quiet:
            screen.warn(_NOT_DELIVERED)
        if not config.gated:
            raise InputError(
                "there is no check of severity error, so there is nothing to tune for. "
                "Add one under `checks` or with --min recall=0.8."
            )
        from segmentgate.history.nights import earlier_nights
        from segmentgate.history.pooling import baseline_counts
        from segmentgate.history.select import against_last_run
        from segmentgate.reports import advice
        from segmentgate.reports.document import encode
        from segmentgate.reports.page.advice import write_tune_page
        from segmentgate.reports.terminal import passage_lines
        from segmentgate.tune.search import tune as search

        compared = against_last_run(config, this)
        with counting(config, quiet=flags.quiet) as progress:
            found = search(compared, this, baseline_counts(compared), progress, by, earlier_nights(config, this))
            tuning = replace(found, config=config, has_flagged_checks=bool(flags.minimums or flags.maximums))
        document = encode(advice.tune_document(tuning))
        work.folder.write(
            {"tune.html": partial(write_tune_page, tuning), "tune.json": lambda file: file.write(document)}
        )
    if flags.as_json:
        screen.emit(document)
    elif not flags.quiet:
        headline = Text(advice.tune_headline(tuning), "bold red" if tuning.advised is None else "bold green")
        passages = [*advice.tune_passages(tuning), *advice.change_passages(tuning)]
        lines = [line for passage in passages for line in passage_lines(passage)]
        screen.show([headline, *lines], whole=1)
        if tuning.remedy:
            screen.show_snippet("To make it, put these keys in place of the config's:", tuning.remedy.snippet)
        screen.show([Text(), Text(f"Page: {work.path('tune.html')}", "dim")])
    raise typer.Exit(1 if tuning.advised is None else 0)


@takes(*TABLE, *MODEL)
def discover(
    flags: Flags,
    metric: Annotated[
        str | None,
        typer.Option(
            "--metric",
            metavar="METRIC",
            help="The metric to search by.",
            show_default="recall; without labels, selection_rate",
        ),
    ] = None,
    columns: Annotated[
        list[str] | None,
        typer.Option(
            "--column", metavar="COLUMN", help="A column to search. Repeatable.", show_default="all that suit"
        ),
    ] = None,
    depth: Annotated[int, typer.Option(metavar="N", help="How many columns a segment may cross, up to 3.")] = 2,
    where: Annotated[
        list[str] | None,
        typer.Option(metavar="COLUMN=VALUE", help="Search inside this segment. Repeat it for a crossing."),
    ] = None,
    since: Annotated[
        str | None, typer.Option(metavar="DATE", help="Explain the change since the window as of this day.")
    ] = None,
) -> None:
    """Find weak segments that nobody declared, or the causes of a fall.

    Example: segmentgate discover predictions.parquet --metric precision --depth 3

    INPUT: Files, folders, globs or URLs, in place of the config's input.
    """
    from segmentgate.cli.job import counting, job
    from segmentgate.store.folder import DISCOVER_FILES

    with job(flags, names=DISCOVER_FILES) as work:
        config = work.config()
        this = start_run(None, flags.as_of).in_zone(config.timezone)
        if config.gx and not flags.quiet:
            screen.warn(_NOT_DELIVERED)
        from segmentgate.discover.search import discover as search
        from segmentgate.reports import advice, causes
        from segmentgate.reports.digest import Passage
        from segmentgate.reports.document import encode
        from segmentgate.reports.page.advice import write_discover_page
        from segmentgate.reports.terminal import passage_lines

        if metric is None:
            metric = "recall" if config.labelled else "selection_rate"
        segment, earlier = one_segment(where or [], "--where"), parse_day(since, "--since")
        with counting(config, quiet=flags.quiet, judges=False) as progress:
            found = search(config, this, metric, columns or [], depth, progress, segment, earlier)
        document = encode(advice.discover_document(found))
        page = partial(write_discover_page, found)
        work.folder.write({"discover.html": page, "discover.json": lambda file: file.write(document)})
    if flags.as_json:
        screen.emit(document)
    elif not flags.quiet:
        lines = [
            Text(advice.discover_headline(found), "bold"),
            *(Text(line, "dim") for line in advice.discover_scope(found)),
        ]
        if sentences := [printable(weakness.message, 400) for weakness in found.weaknesses]:
            lines += passage_lines(Passage("warning", "Those that cost the most", sentences), _SHOWN)  # type: ignore[arg-type]
        if sentences := [printable(sentence, 400) for _, _, sentence in causes.causes(found)]:
            lines += passage_lines(Passage("warning", "What accounts for it", sentences), _SHOWN)  # type: ignore[arg-type]
        screen.show(lines)
        if found.gating:
            screen.show_snippet(advice.discover_advice(found), found.gating.snippet)
        screen.show([Text(), Text(f"Page: {work.path('discover.html')}", "dim")])
