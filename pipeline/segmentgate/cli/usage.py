"""Mistakes that the parser finds end like any other error: exit 2, a document for --json, and no earlier verdict."""

import sys
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NoReturn

import typer
from typer.core import TyperGroup

from segmentgate.cli import screen
from segmentgate.cli.exits import BAD_INPUT, FAULT
from segmentgate.errors import InputError

_CLEAR_OUTPUT = ("run", "judge", "tune", "discover")
# The options that say which folders to clear, and which to spare.
_PLACES = ("-c", "--config", "-o", "--output", "--baseline", "--run-id")


class Commands(TyperGroup):
    def main(self, args: Sequence[str] | None = None, prog_name: str | None = None, *_: Any, **__: Any) -> NoReturn:
        arguments = list(sys.argv[1:] if args is None else args)
        try:
            code = self._attempt(arguments, prog_name)
        except typer.TyperException as error:
            code = self._refuse(error, arguments, prog_name) if arguments else BAD_INPUT
        except OSError as error:  # Help or the version could not be written.
            screen.abandon(sys.stdout)
            screen.complain(error)
            code = FAULT
        sys.exit(code)

    def _attempt(self, arguments: list[str], prog_name: str | None, mistake: InputError | None = None) -> int:
        try:
            return super().main(arguments, prog_name, standalone_mode=False, obj=mistake) or 0
        except SystemExit:  # Help was cut short by a closed pipe. Typer would exit 1, which means `failed`.
            return 0 if arguments else BAD_INPUT

    def _refuse(self, error: typer.TyperException, arguments: list[str], prog_name: str | None) -> int:
        name = next((argument for argument in arguments if argument in self.commands), None)
        advice = f"See `segmentgate {name} --help`." if name else "See `segmentgate --help`."
        if name and arguments[0].startswith("-"):
            advice = f"Options go after `segmentgate {name}`."
        message = error.format_message()
        mistake = InputError(f"{message if message.endswith(('.', '?')) else message + '.'} {advice}")
        if name in _CLEAR_OUTPUT and not {"-h", "--help"} & set(arguments):
            # The command starts over with what can be understood, and raises the mistake once its folder is clear.
            return self._attempt([name, *self._understood(name, arguments)], prog_name, mistake)
        with suppress(InputError), screen.errors_as_json("--json" in arguments):
            raise mistake
        screen.complain(mistake)
        return BAD_INPUT

    def _understood(self, name: str, arguments: list[str]) -> list[str]:
        known = {option for parameter in self.commands[name].params for option in parameter.opts}
        words = [part for argument in arguments for part in _split(argument)]
        words.remove(name)
        options, others = ["--json"] if "--json" in words else [], []
        for before, word in zip(["", *words], words, strict=False):
            if word.startswith("-"):
                continue
            if before not in _PLACES:
                others.append(word)
            elif before in known:
                options += [before, word]
        # Any other word may be a run that was to be judged or compared with, and must not be cleared.
        return options + others if name in ("run", "judge") else options


def _split(argument: str) -> list[str]:
    """`--output=x`, `-ox` and `-qox` as an option and its value."""
    if argument.startswith("--"):
        return argument.split("=", 1)
    short = argument.removeprefix("-").lstrip("q")
    if argument.startswith("-") and short[:1] in ("c", "o"):
        return [f"-{short[0]}", short[1:]] if short[1:] else [f"-{short}"]
    return [argument]
