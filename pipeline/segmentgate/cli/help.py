"""`--help` without the Python types that Typer would show."""

from typing import Any

from typer.core import TyperArgument, TyperOption


class PlainHelp:
    """For a command or a group of them."""

    help: str | None

    def format_help(self, context: Any, formatter: Any) -> None:
        for parameter in self.get_params(context):  # type: ignore[attr-defined]
            if isinstance(parameter, TyperOption) and parameter.is_flag:
                parameter.metavar = ""
            elif isinstance(parameter, TyperArgument) and not parameter.hidden:
                parameter.hidden = True
                self.help = f"{self.help}\n\n{parameter.metavar}: {parameter.help}"
        super().format_help(context, formatter)  # type: ignore[misc]
