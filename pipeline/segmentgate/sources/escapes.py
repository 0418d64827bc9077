"""CSV in which a character escapes a quote, as Spark's backslash does.

Spark escapes only inside quotes. Arrow's own option would also drop the backslash of a bare `C:\\temp`.
"""

import codecs
import re

import polars as pl
import pyarrow as pa

from segmentgate.errors import InputError
from segmentgate.sources.plain_csv import MOST_ROW_BYTES


class Unescaper:
    """Rewrites a text, given in parts, with its quotes doubled."""

    def __init__(self, escape: str, separators: str) -> None:
        mark, starts = re.escape(escape), re.escape(separators)
        self._field = re.compile(rf'(?<![^{starts}\r\n\ufeff])"(?:[^"{mark}]++|{mark}.|"")*+(?P<closed>")?', re.DOTALL)
        self._pair = re.compile(f'{mark}(["{mark}])')
        self._escape, self._held = escape, ""

    def rewrite(self, part: str, *, final: bool) -> str:
        """The last line, or the last field if it is still open, waits for the next part."""
        text = self._held + part
        final = final or len(self._held) > 2 * MOST_ROW_BYTES  # The reader refuses such a row.
        end = len(text) if final else max(text.rfind("\n"), text.rfind("\r")) + 1
        done, pieces = 0, []
        for field in self._field.finditer(text, 0, end):
            if not (field["closed"] or final):
                end = field.start()
            elif self._escape in field[0]:
                pieces += [text[done : field.start()], self._pair.sub(_doubled, field[0])]
                done = field.end()
        self._held = text[end:]
        return "".join([*pieces, text[done:end]])


def _doubled(pair: re.Match[str]) -> str:
    return '""' if pair[1] == '"' else pair[1]


def unescaped(stream: pa.NativeFile, encoding: str, unescaper: Unescaper) -> pa.NativeFile:
    decoder, encoder = codecs.getincrementaldecoder(encoding)(), codecs.getincrementalencoder(encoding)()

    def transform(block: pa.Buffer) -> bytes:
        final = not block.size
        text = unescaper.rewrite(decoder.decode(block.to_pybytes(), final), final=final)
        return encoder.encode(text) if text else b""

    return pa.TransformInputStream(stream, transform)


def refuse_backslashes(text: str, separator: str, location: str) -> None:
    """Where a line is CSV only if its backslashes escape quotes. Read plainly, it would give other values."""
    between = rf"\x{ord(separator):02x}"

    def line_of(quoted: str) -> str:
        field = rf'(?:"(?:{quoted})*"|[^"{between}]*)'
        return rf"^{field}(?:{between}{field})*\r?$"

    lines = pl.Series(text.split("\n"))
    lines = lines.filter(lines.str.contains('\\"', literal=True))
    if (lines.str.contains(line_of(r'[^"\\]|\\.')) & ~lines.str.contains(line_of('[^"]|""'))).any():
        raise InputError(
            f"{location} escapes its quotes with a backslash, as Spark does. Set `csv.escape` to '\\', "
            "or to '\"' if its backslashes are plain text."
        )
