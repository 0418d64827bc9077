"""The `segmentgate` command."""

import gc
import os
import sys
from collections.abc import Callable
from functools import wraps
from typing import Annotated, Any

import typer

from segmentgate import __version__
from segmentgate.cli import advice, compare, errors, exits, history, init, run, sample, screen, validate, verify
from segmentgate.cli.options import Help
from segmentgate.cli.usage import Command, Commands

app = typer.Typer(
    cls=Commands,
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": []},
)


def _print_version(wanted: bool) -> None:
    if wanted:
        screen.emit(f"segmentgate {__version__}\n".encode())
        raise typer.Exit


@app.callback()
def _commands(
    version: Annotated[
        bool, typer.Option("--version", metavar="", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
    help: Help = False,
) -> None:
    """Decide whether a classifier is good enough for every segment it serves.

    Example: segmentgate init predictions.parquet && segmentgate run
    """


def _with_exit_codes(command: Callable[..., None]) -> Callable[..., None]:
    """A crash must never exit 1, which means `failed`, and a library's own exit must never read as a pass."""

    @wraps(command)
    def guarded(*arguments: Any, **keywords: Any) -> None:
        try:
            command(*arguments, **keywords)
        except typer.Exit:
            raise
        except BaseException as error:
            screen.complain(error)
            raise typer.Exit(exits.code_for(error)) from None

    return guarded


_PANELS: dict[str, list[Callable[..., None]]] = {
    "Start here": [init.init, run.run],
    "Look deeper": [errors.errors, advice.discover, advice.tune, compare.compare, sample.sample],
    "Use finished runs": [verify.verify, history.history, run.judge],
    "Edit the config": [validate.validate, validate.schema],
}
for _panel, _members in _PANELS.items():
    for _command in _members:
        app.command(cls=Command, rich_help_panel=_panel)(_with_exit_codes(_command))


def main() -> None:
    # Imports make millions of objects that live to the end. Searching them for cycles costs a second.
    gc.set_threshold(1_000_000)
    for name in ("stdout", "stderr"):
        if getattr(sys, name) is None:  # Closed by the caller, as some daemons do.
            setattr(sys, name, open(os.devnull, "w"))  # noqa: SIM115
    try:
        app(args=sys.argv[1:], prog_name="segmentgate")
    finally:
        gc.freeze()
