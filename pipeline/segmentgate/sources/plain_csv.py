"""The usual CSV: a row to a line, each with all its fields. Polars reads it quickest, and would misread any other."""

import numpy as np
import polars as pl

from segmentgate.sources.table import POLARS_ERRORS

MOST_ROW_BYTES = 1 << 21
_QUOTE, _LINE_END = b'"\n'


def plain_rows(lines: bytes, separator: str, width: int, used: list[int]) -> pl.DataFrame | None:
    """The columns at these positions as text, or None unless the lines are plain."""
    lines = lines.replace(b"\r\n", b"\n") if b"\r" in lines else lines
    # Polars would take some first bytes for a sign of compression.
    lines = b"".join([b"\n", lines, b"" if lines.endswith(b"\n") else b"\n"])
    if not _are_plain(lines, separator, width):
        return None
    schema = dict.fromkeys(map(str, range(width)), pl.String)
    rows = pl.scan_csv(lines, has_header=False, separator=separator, schema=schema, skip_lines=1)
    try:
        return rows.select(pl.nth(used).fill_null("")).collect()
    except POLARS_ERRORS:
        return None


def _are_plain(lines: bytes, separator: str, width: int) -> bool:
    codes = np.frombuffer(lines, np.uint8)
    ends_field = codes == _LINE_END
    rows = np.count_nonzero(ends_field) - 1
    ends_field |= codes == ord(separator)
    if b'"' in lines:
        is_quote = codes == _QUOTE
        quotes = np.flatnonzero(is_quote)
        # A quote opens a field, closes one, or is doubled.
        beside = np.concatenate([quotes[::2] - 1, quotes[1::2] + 1])
        if not (ends_field[beside] | is_quote[beside]).all():
            return False
        ends_field &= ~np.logical_xor.accumulate(is_quote)
    field_ends = np.flatnonzero(ends_field)
    row_ends = field_ends[::width]
    is_table = len(field_ends) == rows * width + 1 and (codes[row_ends] == _LINE_END).all()
    return bool(is_table and np.diff(row_ends).max() <= MOST_ROW_BYTES and b"\r" not in lines)
