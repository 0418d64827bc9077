"""`segmentgate init`."""

import os
import re
from pathlib import Path
from typing import Annotated

import typer
from rich.text import Text

from segmentgate.cli import options, screen
from segmentgate.errors import InputError
from segmentgate.phrases import printable

_CSV_KEY = re.compile(r"`csv\.(encoding|separator|decimal)`")


def init(
    inputs: Annotated[list[str], typer.Argument(metavar="INPUT...", help="The table: a file, folder, glob or URL.")],
    config_path: options.ConfigPath = None,
    output: options.Output = None,
    as_json: options.Json = False,
    quiet: options.Quiet = False,
    force: Annotated[bool, typer.Option("--force", help="Overwrite the config.")] = False,
    encoding: Annotated[str | None, typer.Option(metavar="CODEC", help="A CSV's encoding, such as cp1252.")] = None,
    separator: Annotated[str | None, typer.Option(metavar="CHARACTER", help="A CSV's separator.")] = None,
    decimal: Annotated[str | None, typer.Option(metavar="MARK", help="A CSV's decimal mark: . or ,")] = None,
    label: options.Label = None,
    prediction: options.Prediction = None,
    score: options.Score = None,
    threshold: options.Threshold = None,
    weight: options.Weight = None,
    positive: options.Positive = None,
    task: options.Task = None,
    segments: options.Segments = None,
) -> None:
    """Look at a table and draft a commented config that `run` accepts.

    Example: segmentgate init predictions.parquet
    """
    flags, path = options.Flags.among(locals()), config_path or options.DEFAULT_CONFIG
    with screen.errors_as_json(as_json):
        if os.path.lexists(path) and not force:
            raise InputError(f"{path} exists. Pass --force to overwrite it, or name another file with -c.")
        from segmentgate.advice.first_config import as_text, draft_config
        from segmentgate.config.load import Settings
        from segmentgate.storage.folder import write_atomically

        csv = {"encoding": encoding, "separator": separator, "decimal": decimal}
        settings = Settings({"csv": {key: value for key, value in csv.items() if value}})
        flags.apply(settings)
        try:
            draft = draft_config(settings.values)
        except InputError as error:  # There is no config yet in which to set such a key.
            raise InputError(_CSV_KEY.sub(r"--\1", str(error))) from None
        paths = {"input": [_from(path, name) for name in inputs], "output": output and _from(path, output)}
        text = as_text(draft, paths)
        path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(path, lambda file: file.write(text.encode()))
    if as_json:
        screen.emit_json({"path": str(path), "guesses": draft.guesses, "config": draft.values})
    elif not quiet:
        from segmentgate.reports.terminal import bullets

        command = "segmentgate run" + (f" -c {path}" if config_path else "")
        closing = f"The floors sit a little under today's values, as a starting point. Next: {command}"
        screen.show(
            [Text(printable(f"Wrote {path}. It guesses:"), "bold"), bullets(draft.guesses), Text(printable(closing))]
        )


def _from(config: Path, location: str) -> str:
    """As the config must spell it: its relative paths start at its own folder."""
    if "://" in location or os.path.isabs(location) or location.startswith("~"):
        return location
    return Path(os.path.relpath(location, config.parent)).as_posix()
