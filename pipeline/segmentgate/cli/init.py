"""`segmentgate init`."""

import os
import re
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from rich.text import Text

from segmentgate.cli import options, screen
from segmentgate.cli.flags import apply_flags
from segmentgate.cli.options import MODEL, Flags, takes
from segmentgate.errors import InputError
from segmentgate.phrases import printable, quoted

if TYPE_CHECKING:
    from segmentgate.config.load import Settings

_CSV_KEY = re.compile(r"`csv\.(encoding|separator|decimal)`")


def _flag(metavar: str, text: str, *names: str) -> object:
    return typer.Option(*names, metavar=metavar, help=text, rich_help_panel="How to read the model's output")


Scores = Annotated[str | None, _flag("PATTERN", "A score for each class: columns such as 'p_*', or one of lists.")]
ClassOrder = Annotated[str | None, _flag("CLASSES", "The class of each of those scores: cat,dog,bird.")]
ScoreMeans = Annotated[str | None, _flag("MEANING", "Whose score it is: positive, negative or predicted.")]
Recode = Annotated[list[str] | None, _flag("ENTRIES", "As in the config: 'label: {NA: null}'. Repeatable.")]
CaseSensitive = Annotated[bool, _flag("", "Classes a and A differ.", "--case-sensitive")]
LabelSeparator = Annotated[str | None, _flag("CHARACTER", "What stands between a row's several classes.")]


@takes(*MODEL, "label", "weight", "positive", "segments", "id_columns", "no_labels")
def init(
    flags: Flags,
    inputs: Annotated[list[str], typer.Argument(metavar="INPUT", hidden=True)],
    force: Annotated[bool, typer.Option("--force", metavar="", help="Overwrite the config.")] = False,
    encoding: Annotated[str | None, typer.Option(metavar="CODEC", help="A CSV's encoding, such as cp1252.")] = None,
    separator: Annotated[str | None, typer.Option(metavar="CHARACTER", help="A CSV's separator.")] = None,
    escape: Annotated[str | None, typer.Option(metavar="CHARACTER", help="What escapes a CSV's quotes.")] = None,
    decimal: Annotated[str | None, typer.Option(metavar="MARK", help="A CSV's decimal mark: . or ,")] = None,
    scores: Scores = None,
    class_order: ClassOrder = None,
    score_means: ScoreMeans = None,
    recode: Recode = None,
    case_sensitive: CaseSensitive = False,
    label_separator: LabelSeparator = None,
) -> None:
    """Draft a commented config from a table.

    Where the table can be read in two ways, it asks for a flag.

    Example: segmentgate init predictions.parquet

    INPUT: The table, as a file, folder, glob or URL.
    """
    path = flags.config_path or options.DEFAULT_CONFIG
    with screen.errors_as_json(flags.as_json):
        if os.path.lexists(path) and not force:
            raise InputError(f"{path} exists. Pass --force to overwrite it, or name another file with -c.")
        from segmentgate.config.load import Settings
        from segmentgate.init.steps import draft_config
        from segmentgate.init.text import as_text
        from segmentgate.store.files import write_atomically

        csv = {"encoding": encoding, "separator": separator, "escape": escape, "decimal": decimal}
        settings = Settings({"csv": {key: value for key, value in csv.items() if value}})
        apply_flags(replace(flags, inputs=inputs), settings)
        readings = {
            "class_order": class_order and _classes(class_order),
            "score_means": score_means,
            "case_sensitive": case_sensitive,
            "label_separator": label_separator,
        }
        settings.values |= {key: value for key, value in readings.items() if value}
        if scores:
            settings.replace("--scores", scores, "columns", "scores")
        for entries in recode or ():
            _add_recode(settings, entries)
        try:
            draft, result = draft_config(settings.values)
        except InputError as error:  # There is no config yet in which to set such a key.
            raise InputError(_CSV_KEY.sub(r"--\1", str(error))) from None
        paths = {"input": [_from(path, name) for name in inputs], "output": flags.output and _from(path, flags.output)}
        text = as_text(draft, paths)
        path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(path, lambda file: file.write(text.encode()))
    if flags.as_json:
        said = [*draft.guesses, *draft.asides]
        drafted = {"path": str(path), "alarms": draft.alarms, "guesses": said, "config": draft.values}
        screen.emit_json(drafted | {"verdict": result.verdict})
    elif not flags.quiet:
        from segmentgate.reports.terminal import bullets, confusion, selection_rates

        command = "segmentgate run" + (f" -c {path}" if flags.config_path else "")
        floors = "The floors come from the whole table's values, as a starting point. " if draft.labelled else ""
        guesses = Text(printable(f"Wrote {path}. It guesses:"), "bold"), bullets(draft.guesses)
        counts = Text("Read that way, the table gives these counts. Check that they are your model's.", "bold")
        alarms = [bullets(draft.alarms), Text()] if draft.alarms else []
        figures = confusion(result) if draft.labelled else selection_rates(result)
        asides = [Text(), *(Text(aside, "dim") for aside in draft.asides)] if draft.asides else []
        closing = Text(printable(f"{floors}Next: {command}"))
        screen.show([*alarms, *guesses, Text(), counts, *figures, *asides, Text(), closing])


def _classes(text: str) -> list[str]:
    """`cat,dog`, or a YAML list where a class holds a comma."""
    from segmentgate.config.document import parse_document

    classes = parse_document(os.fsencode(text), "--class-order").content if text[0] == "[" else text.split(",")
    if not (isinstance(classes, list) and all(isinstance(name, str) and name.strip() for name in classes)):
        raise InputError(f"--class-order {quoted([text])} is no list of classes. Write it like cat,dog,bird.")
    return [name.strip() for name in classes]


def _add_recode(settings: "Settings", text: str) -> None:
    from segmentgate.config.document import parse_document

    given = parse_document(os.fsencode(text), "--recode").content
    sections = list(given.values()) if isinstance(given, dict) else [None]
    if not all(isinstance(each, dict) and all(isinstance(v, str | None) for v in each.values()) for each in sections):
        raise InputError(f"--recode {quoted([text])} lists no values. Write it like --recode 'label: {{NA: null}}'.")
    for section, entries in given.items():
        settings.values.setdefault("recode", {}).setdefault(section, {}).update(entries)


def _from(config: Path, location: str) -> str:
    """As the config must spell it: its relative paths start at its own folder."""
    if "://" in location or os.path.isabs(location) or location.startswith("~"):
        return location
    return Path(os.path.relpath(location, config.parent)).as_posix()
