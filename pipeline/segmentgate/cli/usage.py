"""Mistakes that the parser finds end in exit 2, with a document for --json. They touch no folder."""

import sys
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NoReturn

import typer
from typer.core import TyperCommand, TyperGroup, TyperOption

from segmentgate.cli import screen
from segmentgate.cli.exits import BAD_INPUT, FAULT
from segmentgate.errors import InputError


class Command(TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """Click would keep the last of an option's values, and drop the others without a word."""
        _, _, given = self.make_parser(ctx).parse_args(list(args))
        for option, times in Counter(given).items():
            if times > 1 and isinstance(option, TyperOption) and _takes_one_value(option):
                names = "/".join([*option.opts, *option.secondary_opts])
                ctx.fail(f"{names} is given {times} times, and takes one value. Keep one.")
        return super().parse_args(ctx, args)


def _takes_one_value(option: TyperOption) -> bool:
    return bool(option.secondary_opts) or not (option.multiple or option.is_flag)


class Commands(TyperGroup):
    def main(self, args: Sequence[str] | None = None, prog_name: str | None = None, *_: Any, **__: Any) -> NoReturn:
        arguments = list(sys.argv[1:] if args is None else args)
        try:
            code = self._attempt(arguments, prog_name)
        except typer.TyperException as error:
            code = self._refuse(error, arguments) if arguments else BAD_INPUT
        except OSError as error:  # Help or the version could not be written.
            screen.abandon(sys.stdout)
            screen.complain(error)
            code = FAULT
        sys.exit(code)

    def _attempt(self, arguments: list[str], prog_name: str | None) -> int:
        try:
            return super().main(arguments, prog_name, standalone_mode=False) or 0
        except SystemExit:  # Help was cut short by a closed pipe. Typer would exit 1, which means `failed`.
            return 0 if arguments else BAD_INPUT

    def _refuse(self, error: typer.TyperException, arguments: list[str]) -> int:
        name = next((argument for argument in arguments if argument in self.commands), None)
        advice = f"See `segmentgate {name} --help`." if name else "See `segmentgate --help`."
        if name and arguments[0].startswith("-"):
            advice = f"Options go after `segmentgate {name}`."
        message = error.format_message()
        mistake = InputError(f"{message if message.endswith(('.', '?')) else message + '.'} {advice}")
        with suppress(InputError), screen.errors_as_json("--json" in arguments):
            raise mistake
        screen.complain(mistake)
        return BAD_INPUT
