"""The exceptions that callers may catch."""

from collections.abc import Iterator
from contextlib import contextmanager


class InputError(Exception):
    """Bad usage, config or data. The message names the place, the cause and the way out."""


class RowError(InputError):
    """Bad data, with an example from a row. The example is shown to the user, and is never stored."""

    def __init__(self, message: str, example: str) -> None:
        super().__init__(message, example)
        self.message, self.example = message, example

    def __str__(self) -> str:
        return f"{self.message} {self.example}"


@contextmanager
def naming(place: str) -> Iterator[None]:
    """Puts the place before any input error. A row's example stays apart, so that it is never stored."""
    try:
        yield
    except RowError as error:
        raise RowError(f"{place}: {error.message}", error.example) from None
    except InputError as error:
        raise InputError(f"{place}: {error}") from None


class StoreError(Exception):
    """A bucket that holds runs failed in a way that a retry may mend. It is no OSError, which would mean damage."""


class GateError(Exception):
    """The verdict was `failed` or `inconclusive`."""

    def __init__(self, message: str, verdict: str) -> None:
        super().__init__(message, verdict)
        self.verdict = verdict

    def __str__(self) -> str:
        return str(self.args[0])
