"""`segmentgate sample`."""

from typing import Annotated

import typer
from rich.text import Text

from segmentgate.cli import screen
from segmentgate.cli.exits import shortened
from segmentgate.cli.flags import apply_flags, start_run
from segmentgate.cli.options import MODEL, TABLE, Flags, takes
from segmentgate.errors import InputError
from segmentgate.phrases import printable, quoted


@takes(*TABLE, *MODEL, "segments", "minimums", "maximums", "baseline", "baseline_input")
def sample(
    flags: Flags,
    rows: Annotated[int | None, typer.Option(metavar="N", help="How many rows to choose.")] = None,
    to: Annotated[str | None, typer.Option(metavar="FILE", help="A new .csv or .parquet file for them.")] = None,
    columns: Annotated[
        list[str] | None, typer.Option("--column", metavar="COLUMN", help="Show whoever labels this too. Repeatable.")
    ] = None,
    seed: Annotated[int, typer.Option(metavar="N", help="Another seed chooses other rows.")] = 0,
) -> None:
    """Choose the rows whose labels would settle the most findings.

    Example: segmentgate sample --rows 2000 --to to-label.csv --column text

    INPUT: Files, folders, globs or URLs, in place of the config's input.
    """
    from segmentgate.cli.job import counting, read_settings

    with screen.errors_as_json(flags.as_json):
        if rows is None or to is None:
            raise InputError("`sample` needs --rows and --to, as in --rows 2000 --to to-label.csv.")
        settings = read_settings(flags.config_path, optional=bool(flags.inputs))
        apply_flags(flags, settings)
        config = settings.validated()
        from segmentgate.cli.row_files import RowFile
        from segmentgate.labelling.choice import Request
        from segmentgate.labelling.keys import snippet
        from segmentgate.reports import labelling
        from segmentgate.stages import choose_rows

        file, this = RowFile.named(to, config), start_run(None, flags.as_of).in_zone(config.timezone)
        with counting(config, quiet=flags.quiet, judges=False) as progress:
            choice = choose_rows(config, this, Request(rows, seed, columns or ()), {}, progress)
        keys = snippet(choice.keys, file.path, settings.folder)
        file.write(choice.rows, config.csv)
    name = printable(shortened(str(file.path)))
    if flags.as_json:
        screen.emit_json(labelling.sample_document(choice, name, keys))
    elif not flags.quiet:
        notices = (Text(f"Note: {each}", "yellow") for each in labelling.sample_notices(choice, is_csv=file.is_csv))
        lines = map(Text, labelling.forecast_lines(choice))
        screen.show([Text(labelling.sample_headline(choice, name), "bold"), *lines, *notices])
        label = quoted(choice.rows.columns[-1:])
        heading = f"Fill in the column {label}, and delete no row. Then put these keys in place of the config's:"
        screen.show_snippet(heading, keys)
