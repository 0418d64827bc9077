"""`segmentgate history`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from rich.console import RenderableType
from rich.text import Text

from segmentgate.cli import screen
from segmentgate.cli.flags import one_segment
from segmentgate.cli.options import Flags, takes
from segmentgate.errors import InputError
from segmentgate.phrases import decimal, plural, printable, segment_name
from segmentgate.versions import FORMAT_VERSION

if TYPE_CHECKING:
    from segmentgate.history.trends import PastRun

_BAR_WIDTH = 10


@takes()
def history(
    flags: Flags,
    folder: Annotated[str | None, typer.Argument(metavar="FOLDER", hidden=True)] = None,
    output: Annotated[str | None, typer.Option("--output", "-o", hidden=True)] = None,
    metric: Annotated[
        str | None,
        typer.Option("--metric", metavar="METRIC", help="The metric to follow.", show_default="recall, or accuracy"),
    ] = None,
    segment: Annotated[
        list[str] | None, typer.Option(metavar="COLUMN=VALUE", help="The segment to follow. Repeat it for a crossing.")
    ] = None,
    class_name: Annotated[
        str | None, typer.Option("--class", metavar="CLASS", help="The class, for a per-class metric.")
    ] = None,
    last: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="How many runs to show.", show_default="30; all with --json")
    ] = None,
) -> None:
    """List past runs and a metric's trend.

    Example: segmentgate history --metric recall --segment region=EU

    FOLDER: The history, in place of the config's.
    """
    from segmentgate.cli.job import read_settings
    from segmentgate.history.trends import follow, past_runs
    from segmentgate.store.places import history_at

    with screen.errors_as_json(flags.as_json):
        if output:
            raise InputError("`history` writes no files, so it takes no --output. Redirect --json to keep its answer.")
        # Not validated: a config may be whole only with the flags that its runs are given.
        location = folder or read_settings(flags.config_path, optional=False).path("history")
        if not location:
            raise InputError(
                "the config keeps no history. Set `history: history`, or name the folder after the command."
            )
        kept = history_at(location)
        is_there = kept.path.is_dir() if isinstance(kept.path, Path) else kept.path.folders()
        if not is_there and (folder or Path(location).exists()):
            raise InputError(f"the history {location} is not a folder. Check the path.")
        runs = past_runs(kept, last or (None if flags.as_json else 30))
        values = one_segment(segment or [], "--segment")
        metric, points = follow(runs, metric, values, class_name)
    if flags.as_json:
        listed = [
            {key: getattr(run, key) for key in ("id", "started_at", "as_of", "day", "verdict", "tags", "rows")}
            | {"allowed": run.allowed, "doubts": run.doubts}
            | points.get(run.id, dict.fromkeys(("value", "low", "high", "support")))
            for run in runs
        ]
        about = {"format_version": FORMAT_VERSION, "metric": metric, "segment": values, "class": class_name}
        screen.emit_json(about | {"runs": listed})
    elif not flags.quiet:
        title = f"{metric} in {segment_name(values)}" + (f", class {class_name}" if class_name else "")
        screen.show(
            [Text(printable(title), "bold"), _table(runs, metric, points)] if runs else [Text("No run is kept yet.")]
        )


def _verdict(run: "PastRun") -> str:
    caveats = [f"{run.allowed:,} not judged"] if run.allowed else []
    caveats += [plural(run.doubts, "doubt")] if run.doubts else []
    return f"{run.verdict} ({', '.join(caveats)})" if caveats else run.verdict


def _table(runs: list["PastRun"], metric: str, points: dict[str, dict[str, Any]]) -> RenderableType:
    from rich.bar import Bar

    from segmentgate.reports.terminal import STYLES, plain_table

    dates = ["as of", "rows of"] if any(run.day not in (None, run.as_of) for run in runs) else ["as of"]
    numbers = range(len(dates) + 2, len(dates) + 5)
    table = plain_table("run", *dates, "verdict", "rows", metric, "interval", "", numbers=numbers)
    # A ratio or a loss has no ceiling, so its largest value fills the bar.
    full = max([1, *(point["value"] or 0 for point in points.values())])
    for run in runs:
        point = points.get(run.id, {})
        value, low, high = (point.get(key) for key in ("value", "low", "high"))
        table.add_row(
            Text(printable(run.id, 60)),
            *[run.as_of, run.day or ""][: len(dates)],
            Text(_verdict(run), STYLES.get(run.verdict, "red")),
            "" if run.rows is None else f"{run.rows:,}",
            decimal(value) if point else "",
            "" if low is None else f"{decimal(low, 2)} to {decimal(high, 2)}",
            "" if value is None else Bar(full, 0, max(value, 0), width=_BAR_WIDTH),
        )
    return table
