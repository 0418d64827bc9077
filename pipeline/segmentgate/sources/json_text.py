"""JSON Lines as text: blocks of whole lines within limits, and a slow, strict look at the lines that need one."""

import codecs
import io
import json
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import Any, BinaryIO

import numpy as np
import polars as pl

from segmentgate.errors import InputError
from segmentgate.phrases import quoted
from segmentgate.sources.files import Entry, decoding
from segmentgate.sources.json_array import Items
from segmentgate.sources.text import damaged

MOST_LEVELS = 64
MOST_LINE_BYTES = 1 << 24
_BLOCK_BYTES = 1 << 23
# All but the brackets that lie outside strings.
_NO_BRACKET = r'"(?:[^"\\]|\\.)*"|[^\[\]{}"]+|"'
_ESCAPED_KEY = r'\\[u/][^"]*"\s*:'
_LONGEST_INTEGER = 18
_BEYOND_POLARS = r"NaN|Infinity|[^.\d]\d{19}"
# Python writes these, though JSON has no such numbers.
_CONSTANTS = {"NaN": None, "Infinity": "inf", "-Infinity": "-inf"}
_CONVERT = "Write one object on each line, as `jq -c .` does, or an array of objects."


@dataclass(frozen=True)
class Block:
    """Lines that are not blank, stripped and each ended by a line feed, and their numbers in the file."""

    location: str
    content: bytes
    numbers: pl.Series
    all_in_braces: bool
    # What the numbers count: in an array, its items.
    unit: str = "line"

    @cached_property
    def lines(self) -> pl.DataFrame:
        return pl.DataFrame({"number": self.numbers, "text": self.content.decode().split("\n")[:-1]})

    @classmethod
    def of(cls, location: str, lines: pl.DataFrame, unit: str = "line") -> "Block":
        texts = lines["text"]
        in_braces = (texts.str.starts_with("{") & texts.str.ends_with("}")).all()
        return cls(location, (texts + "\n").str.join().cast(pl.Binary).item(), lines["number"], in_braces, unit)

    def error(self, number: int, problem: str) -> InputError:
        return InputError(f"{self.location}, {self.unit} {number}: {problem}")

    def refuse_deep_nesting(self) -> None:
        """Before a parser sees it, since one that recurses would overflow its stack."""
        text = pl.col("text")
        opened = text.str.count_matches("[", literal=True) + text.str.count_matches("{", literal=True)
        suspects = self.lines.filter(opened > MOST_LEVELS).with_columns(text.str.replace_all(_NO_BRACKET, ""))
        for number, brackets in suspects.unique("text", keep="first", maintain_order=True).iter_rows():
            if any(depth > MOST_LEVELS for depth in accumulate(1 if mark in "[{" else -1 for mark in brackets)):
                raise self.error(number, f"it is nested more than {MOST_LEVELS} levels deep. Write it flatter.")

    def refuse_repeated(self, keys: Collection[str]) -> None:
        """Parsers disagree on which value of a repeated key counts."""
        text = pl.col("text")
        found = text.str.extract_many([json.dumps(key, ensure_ascii=False) for key in keys])
        suspect = (found.list.n_unique() < found.list.len()) | text.str.contains(_ESCAPED_KEY)

        def raise_repeated(pairs: list[tuple[str, Any]]) -> None:
            if len(dict(pairs)) < len(pairs):
                for key, times in Counter(key for key, _ in pairs).items():
                    if times > 1 and key in keys:
                        raise KeyError(key)

        decoder = json.JSONDecoder(object_pairs_hook=raise_repeated, parse_int=str, strict=False)
        for number, line in self.lines.filter(suspect).iter_rows():
            try:
                decoder.raw_decode(line)
            except KeyError as error:
                raise self.error(number, f"an object has the key {quoted(error.args)} twice. Keep one.") from None
            except json.JSONDecodeError:
                self.parsed(number, line)

    def rewritten(self) -> "Block":
        """In the JSON that Polars reads: NaN is null, and an infinity or a very long integer is text."""
        odd = self.lines["text"].str.contains(_BEYOND_POLARS).arg_true()
        texts = pl.Series(
            [json.dumps(row) for row in Block.of(self.location, self.lines[odd], self.unit).rows()], dtype=pl.String
        )
        return Block.of(
            self.location, self.lines.with_columns(self.lines["text"].clone().scatter(odd, texts)), self.unit
        )

    def attempts(self) -> Iterator["Block"]:
        """What to offer Polars, the cheapest first."""
        yield self
        yield self.rewritten()

    def rows(self) -> Iterator[dict[str, Any]]:
        return (self.parsed(number, line) for number, line in self.lines.iter_rows())

    def parsed(self, number: int, line: str) -> dict[str, Any]:
        if line == "{":
            raise self.error(number, f"this is pretty-printed JSON, and not JSON Lines. {_CONVERT}")
        try:
            row = _DECODER.decode(line)
        except json.JSONDecodeError as error:
            cause = f"{error.msg.removesuffix(' at')} at character {error.pos + 1}"
            advice = "Write each row as one whole object on a line of its own, ended by a line feed."
            raise self.error(number, f"this is not JSON ({cause}). {advice}") from None
        if not isinstance(row, dict):
            raise self.error(number, 'this is no object. Write each row as one, such as {"label": 1, "score": 0.9}.')
        return row


def _integer(text: str) -> int | str:
    return int(text) if len(text) <= _LONGEST_INTEGER else text


_DECODER = json.JSONDecoder(parse_constant=_CONSTANTS.get, parse_int=_integer)


def blocks(file: Entry) -> Iterator[Block]:
    with decoding(file, damaged), io.BufferedReader(file.decompressed()) as stream:
        is_array = stream.peek().removeprefix(codecs.BOM_UTF8).lstrip().startswith(b"[")
        yield from (_of_array if is_array else _of_lines)(file, stream)


def _of_array(file: Entry, stream: BinaryIO) -> Iterator[Block]:
    items, first = iter(Items(io.TextIOWrapper(stream, "utf-8-sig", newline=""), file.location, MOST_LINE_BYTES)), 1
    try:
        while texts := _a_block_of(items):
            yield Block.of(
                file.location, pl.DataFrame({"number": range(first, first + len(texts)), "text": texts}), "item"
            )
            first += len(texts)
    except UnicodeDecodeError:
        raise InputError(f"{file.location} is not text in UTF-8. Save it as JSON in UTF-8.") from None


def _a_block_of(items: Iterator[str]) -> list[str]:
    texts, size = [], 0
    while size < _BLOCK_BYTES and (text := next(items, None)):
        texts.append(text)
        size += len(text)
    return texts


def _of_lines(file: Entry, stream: BinaryIO) -> Iterator[Block]:
    first = 1
    while content := stream.read(_BLOCK_BYTES):
        content += stream.readline(MOST_LINE_BYTES + 1)
        _refuse_long_line(file, content, first)
        _refuse_other_encoding(file, content, first)
        content = content.replace(b"\r\n", b"\n") if b"\r" in content else content
        content += b"" if content.endswith(b"\n") else b"\n"
        codes = np.frombuffer(content, np.uint8)
        ends = np.flatnonzero(codes == ord("\n"))
        numbers = pl.Series(np.arange(first, first + len(ends)))
        first += len(ends)
        in_braces = (codes[np.r_[0, ends[:-1] + 1]] == ord("{")) & (codes[ends - 1] == ord("}"))
        block = Block(file.location, content, numbers, bool(in_braces.all()))
        if not block.all_in_braces:
            # A byte-order mark comes again where files were joined end to end.
            lines = block.lines.with_columns(pl.col("text").str.strip_chars(" \t\r\ufeff"))
            block = Block.of(file.location, lines.filter(pl.col("text") != ""))
        if block.content:
            yield block


def _refuse_long_line(file: Entry, content: bytes, first: int) -> None:
    """Only a block's last line can be too long."""
    start = content.rfind(b"\n", 0, -1) + 1
    if len(content) - start > MOST_LINE_BYTES:
        advice = "Leave out its largest fields."
        number = first + content.count(b"\n", 0, start)
        raise InputError(f"{file.location}, line {number}: it is longer than {MOST_LINE_BYTES >> 20} MB. {advice}")


def _refuse_other_encoding(file: Entry, content: bytes, first: int) -> None:
    try:
        if not content.isascii():
            content.decode()
    except UnicodeDecodeError as error:
        number = first + content.count(b"\n", 0, error.start)
        raise InputError(
            f"{file.location}, line {number}: this is not text in UTF-8. Save it as JSON Lines in UTF-8."
        ) from None
