"""The exceptions that callers may catch."""


class InputError(Exception):
    """Bad usage, config or data. The message names the place, the cause and the way out."""


class RowError(InputError):
    """Bad data, with an example from a row. The example is shown to the user, and is never stored."""

    def __init__(self, message: str, example: str) -> None:
        super().__init__(message, example)
        self.message, self.example = message, example

    def __str__(self) -> str:
        return f"{self.message} {self.example}"


class StoreError(Exception):
    """A bucket that holds runs failed in a way that a retry may mend. It is no OSError, which would mean damage."""


class GateError(Exception):
    """The verdict was `failed` or `inconclusive`."""

    def __init__(self, message: str, verdict: str) -> None:
        super().__init__(message, verdict)
        self.verdict = verdict

    def __str__(self) -> str:
        return str(self.args[0])
