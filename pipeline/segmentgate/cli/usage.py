"""Mistakes that the parser finds end like any other error: exit 2, a document for --json, and no earlier verdict."""

import sys
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NoReturn

import typer
from typer.core import TyperGroup

from segmentgate.cli import screen
from segmentgate.cli.exits import BAD_INPUT, FAULT
from segmentgate.cli.help import PlainHelp
from segmentgate.errors import InputError

_CLEAR_OUTPUT = ("run", "judge", "tune", "discover")


class Commands(PlainHelp, TyperGroup):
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
            arguments.remove(name)
            return self._attempt([name, *_understood(self.commands[name], arguments)], prog_name, mistake)
        with suppress(InputError), screen.errors_as_json("--json" in arguments):
            raise mistake
        screen.complain(mistake)
        return BAD_INPUT


def _understood(command: Any, words: list[str]) -> list[str]:
    """The words that the command's parser accepts, each alone or with the next."""

    def parses(arguments: list[str]) -> bool:
        try:
            command.make_context(command.name, arguments, help_option_names=[])
        except typer.TyperException:
            return False
        return True

    kept: list[str] = []
    at = 0
    while at < len(words):
        size = next((size for size in (1, 2) if parses(words[at : at + size])), 0)
        value = words[at].partition("=")[2]
        if size:
            kept += words[at : at + size]
        elif value and not value.startswith("-"):
            kept.append(value)  # It may name a run to judge or to compare with, which must not be cleared.
        at += size or 1
    return kept
