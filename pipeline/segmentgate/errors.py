"""The exceptions that callers may catch."""


class InputError(Exception):
    """Bad usage, config or data. The message names the place, the cause and the way out."""


class GateError(Exception):
    """The verdict was `failed` or `inconclusive`."""

    def __init__(self, message: str, verdict: str) -> None:
        super().__init__(message, verdict)
        self.verdict = verdict

    def __str__(self) -> str:
        return str(self.args[0])
