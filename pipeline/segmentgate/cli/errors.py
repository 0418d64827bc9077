"""`segmentgate errors`, and the start of that command as a run's reports show it."""

from contextlib import suppress
from dataclasses import fields, replace
from typing import TYPE_CHECKING, Annotated, get_args

import typer
from rich.text import Text

from segmentgate.cli import screen
from segmentgate.cli.exits import shortened
from segmentgate.cli.flags import apply_flags, pairs, start_run
from segmentgate.cli.options import MODEL, TABLE, Flags, takes
from segmentgate.errors import InputError
from segmentgate.phrases import plural, printable, segment_name
from segmentgate.runs import Rereading, Run

if TYPE_CHECKING:
    from segmentgate.config.model import Config
    from segmentgate.misses import Misses
    from segmentgate.rows.wrong_rows import Asked

# The options of a run that decide which rows it reads, and what it makes of them.
_READING = *TABLE, *MODEL, "baseline", "baseline_input"
_MEANINGS = {None: "wrong", "fn": "missed", "fp": "falsely flagged", "lost": "right only under the baseline"}


@takes(*_READING)
def errors(
    flags: Flags,
    to: Annotated[str | None, typer.Option(metavar="FILE", help="A new .csv or .parquet file. Required.")] = None,
    segment: Annotated[
        list[str] | None,
        typer.Option(metavar="COLUMN=VALUE", help="Only this segment; COLUMN= is null. Repeat it for a crossing."),
    ] = None,
    kind: Annotated[
        str | None, typer.Option("--kind", metavar="KIND", help="fn, fp, or lost: right under the baseline.")
    ] = None,
    class_name: Annotated[
        str | None, typer.Option("--class", metavar="CLASS", help="Only the errors about this class.")
    ] = None,
    limit: Annotated[int, typer.Option(metavar="N", help="The most rows to write.")] = 1_000,
) -> None:
    """Write the rows that the model got wrong, the most confident first.

    Example: segmentgate errors --segment region=EU --kind fn --to misses.csv

    INPUT: Files, folders, globs or URLs, in place of the config's input.
    """
    from segmentgate.cli.job import counting, read_settings
    from segmentgate.cli.row_files import RowFile

    with screen.errors_as_json(flags.as_json):
        if not to:
            raise InputError("rows go only to a file that you name. Add --to misses.csv, or a .parquet file.")
        settings = read_settings(flags.config_path, optional=bool(flags.inputs))
        apply_flags(flags, settings)
        config = settings.validated()
        file = RowFile.named(to, config)
        values = pairs(segment or (), "--segment", "region=EU")
        as_of = start_run(None, flags.as_of).in_zone(config.timezone).as_of
        from segmentgate.misses import find_misses
        from segmentgate.rows.wrong_rows import Asked

        asked = Asked({name: value.strip() or None for name, value in values.items()}, kind, class_name, limit)
        with counting(config, quiet=flags.quiet, judges=False) as progress:
            found = find_misses(config, as_of, asked, progress)
        file.write(found.wrong.rows)
    if flags.as_json:
        numbers = {"rows": found.wrong.total, "lines": found.wrong.lines, "written": found.wrong.kept.height}
        screen.emit_json({"path": str(file.path), **numbers, "left_out": found.left_out})
    elif not flags.quiet:
        sentences = _account(found, asked, config, shortened(str(file.path)))
        screen.show([Text(printable(sentence)) for sentence in sentences], whole=len(sentences))


def _account(found: "Misses", asked: "Asked", config: "Config", path: str) -> list[str]:
    wrong, written = found.wrong, found.wrong.kept.height
    about = segment_name(asked.segment) + (f", class {asked.class_name}" if asked.class_name else "")
    lines = f", in {plural(wrong.lines, 'line')} with a count" if config.columns.count else ""
    sentences = [f"{about}: {plural(wrong.total, 'row')} {_MEANINGS[asked.kind]}{lines}."]
    has_scores = config.columns.score or config.columns.scores
    if written < wrong.lines:
        which = f"{written:,} most confident" if has_scores else f"first {written:,}"
        sentences.append(f"Wrote the {which} to {path}. For all, give --limit {wrong.lines}.")
    elif written:
        sentences.append(f"Wrote them to {path}{', the most confident first' if has_scores else ''}.")
    else:
        sentences.append(f"Wrote only the columns' names to {path}.")
    if found.left_out:
        sentences.append(f"Left out, since not every file has them once: {', '.join(found.left_out)}.")
    return sentences


def with_rereading(run: Run, flags: Flags, config: "Config") -> Run:
    """With the arguments by which `errors` reads the same rows, if the working folder may take its file."""
    from segmentgate.cli.row_files import RowFile

    given = replace(flags, as_of=str(run.as_of))
    words = [f"./{name}" if name.startswith("-") else name for name in flags.inputs or ()]
    for each in fields(Flags):
        value = getattr(given, each.name)
        if each.name in ("config_path", "output", *_READING) and each.name != "inputs" and value not in (None, False):
            option = get_args(each.type)[1].default
            words += [option] if value is True else [option, str(value)]
    for ending in (".csv", ".parquet"):  # The input may be *.csv.
        with suppress(InputError):
            RowFile.named(f"misses-{run.id}{ending}", config)
            return replace(run, rereading=Rereading(tuple(words), ending))
    return run
