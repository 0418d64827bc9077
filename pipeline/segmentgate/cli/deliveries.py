"""Handing a finished run to other systems. Whatever goes wrong there, the reports and the verdict stand."""

import io
import os
import re
import sys
from collections.abc import Callable, Mapping
from contextlib import redirect_stderr, redirect_stdout, suppress
from typing import TextIO

from segmentgate.cli import screen
from segmentgate.phrases import printable

# By the name that a failure is reported under.
Deliveries = Mapping[str, Callable[[], object]]

_HIDDEN = "***"
_SECRET = r"token|secret|passw(?:or)?d|pwd|credential|signature|webhook|(?:api|access|account|private)[_-]?key"
_SHORTEST_SECRET = 4
_MASKS = (
    # Of a URL only the host is kept, since a webhook's path is its key.
    (r"(\b[a-z][\w+.-]*://)\S*@", r"\1"),
    (r"""(\bhttps?://[^\s/?#'"]+)[/?#][^\s'"]*""", rf"\1/{_HIDDEN}"),
    (r"""(\burl: )/\S*""", rf"\1/{_HIDDEN}"),
    (r"\b(bearer|basic) [\w.~+/=-]{8,}", rf"\1 {_HIDDEN}"),
    (rf"""((?:{_SECRET})['"]?(?:=|: ?)['"]?)[^\s&;,'"]+""", rf"\1{_HIDDEN}"),
)


class _Masked(io.StringIO):
    def __init__(self, stream: TextIO) -> None:
        super().__init__()
        self._stream = stream

    def write(self, text: str) -> int:
        with suppress(OSError):
            self._stream.write(without_credentials(text))
        return len(text)


def deliver(deliveries: Deliveries) -> bool:
    """Try each in turn, and say whether all arrived."""
    arrived = True
    for name, send in deliveries.items():
        try:
            # Libraries print their addresses, and stdout may hold a JSON document.
            with redirect_stdout(_Masked(sys.stderr)) as masked, redirect_stderr(masked):
                send()
        except BaseException as error:  # Also a library's own exit, which could read as a pass.
            arrived = False
            screen.warn(f"Error: {name} failed ({_cause(error)}). The reports are written, and the verdict stands.")
            if isinstance(error, KeyboardInterrupt):
                break
    return arrived


def _cause(error: BaseException) -> str:
    words = " ".join(without_credentials(str(error)).split())
    return printable(f"{type(error).__name__}: {words}" if words else type(error).__name__, 600)


def without_credentials(text: str) -> str:
    secrets = [value for name, value in os.environ.items() if re.search(_SECRET, name, re.IGNORECASE)]
    for secret in sorted(secrets, key=len, reverse=True):
        if len(secret) >= _SHORTEST_SECRET:
            text = text.replace(secret, _HIDDEN)
    for pattern, mask in _MASKS:
        text = re.sub(pattern, mask, text, flags=re.IGNORECASE)
    return text
