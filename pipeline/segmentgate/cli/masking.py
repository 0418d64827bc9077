"""Credentials taken out of what other systems' libraries print."""

import io
import os
import re
from contextlib import suppress
from typing import TextIO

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


class Masked(io.StringIO):
    def __init__(self, stream: TextIO) -> None:
        super().__init__()
        self._stream = stream

    def write(self, text: str) -> int:
        with suppress(OSError):
            self._stream.write(without_credentials(text))
        return len(text)


def without_credentials(text: str) -> str:
    secrets = [value for name, value in os.environ.items() if re.search(_SECRET, name, re.IGNORECASE)]
    for secret in sorted(secrets, key=len, reverse=True):
        if len(secret) >= _SHORTEST_SECRET:
            text = text.replace(secret, _HIDDEN)
    for pattern, mask in _MASKS:
        text = re.sub(pattern, mask, text, flags=re.IGNORECASE)
    return text
