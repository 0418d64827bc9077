"""A JSON array, cut into its items as it is read. It is never held whole."""

import json
import re
from collections.abc import Iterator
from typing import TextIO

from segmentgate.errors import InputError

_READ_CHARACTERS = 1 << 20
_SPACE = re.compile(r"[ \t\r\n]*")
# It only finds an item's end, so no number is converted.
_DECODER = json.JSONDecoder(parse_int=str, parse_float=str)


class Items:
    def __init__(self, stream: TextIO, location: str, longest: int) -> None:
        self._stream, self._location, self._longest = stream, location, longest
        self._text, self._at, self._number = "", 0, 1

    def __iter__(self) -> Iterator[str]:
        """Each as it is written, but on one line."""
        mark = self._take_mark()
        if self._next_mark() == "]":
            mark = self._take_mark()
        while mark != "]":
            yield self._take_item()
            if (mark := self._take_mark()) not in (",", "]"):
                raise self._error("no comma or closing bracket follows it, so the file may be cut short")
            self._number += 1
        if self._next_mark():
            raise InputError(f"{self._location} goes on after its array. Write one array, or one object on each line.")

    def _read_on(self) -> bool:
        more = self._stream.read(_READ_CHARACTERS)
        self._text, self._at = self._text[self._at :] + more, 0
        return bool(more)

    def _next_mark(self) -> str:
        """The next character that is no space, or nothing at the end."""
        while True:
            self._at = _SPACE.match(self._text, self._at).end()  # type: ignore[union-attr]
            if self._at < len(self._text) or not self._read_on():
                return self._text[self._at : self._at + 1]

    def _take_mark(self) -> str:
        mark = self._next_mark()
        self._at += len(mark)
        return mark

    def _take_item(self) -> str:
        if self._next_mark() != "{":
            raise self._error('this is no object, such as {"label": 1, "score": 0.9}')
        while True:
            try:
                _, end = _DECODER.raw_decode(self._text, self._at)
            except RecursionError:
                raise self._error("it is nested too deeply") from None
            except json.JSONDecodeError as error:
                if len(self._text) - self._at > self._longest or not self._read_on():
                    cause = error.msg.removesuffix(" at")
                    raise self._error(f"this is not JSON, is cut short, or is over the limit ({cause})") from None
            else:
                item, self._at = self._text[self._at : end], end
                return item.replace("\n", " ").replace("\r", " ")

    def _error(self, problem: str) -> InputError:
        return InputError(f"{self._location}, item {self._number}: {problem}. Write it again, as an array of objects.")
