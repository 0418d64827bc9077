"""When two spellings are one class, or one value of the config."""

import re
import unicodedata
from collections.abc import Iterable
from typing import NamedTuple

import polars as pl

# How programs write a float that may be whole. They give an exponent a sign, as C does, or put a point before it, as
# Java does. `1E5` and `12e3` have neither, and are as likely codes or hexadecimal ids.
AS_A_FLOAT = r"^(-0|-?(0|[1-9][0-9]*)(\.0+|\.[0-9]+[eE]\+?[0-9]{1,3}|[eE]\+[0-9]{1,3}))$"
# From here on, a float may be a neighbouring integer that was rounded.
FLOAT_REACH = 2**53


def whole_as_digits(text: pl.Expr) -> pl.Expr:
    """`1.0` and `1e+00` become `1`. Any other text stays as written, such as `007`, `1.10` and `1E5`."""
    number = text.cast(pl.Float64, strict=False)
    # Told from the digits: as a float, 1.0000000000000000001e+00 would be whole too.
    decimals = text.str.extract(r"\.([0-9]*[1-9])").str.len_bytes().fill_null(0)
    exponent = text.str.extract(r"[eE]\+?([0-9]+)$").cast(pl.Int64, strict=False).fill_null(0)
    is_whole = text.str.contains(AS_A_FLOAT) & (decimals <= exponent) & (number.abs() < FLOAT_REACH)
    return pl.when(is_whole).then(number.cast(pl.Int64, strict=False).cast(pl.String)).otherwise(text)


def class_key(text: pl.Expr, case_sensitive: bool = False) -> pl.Expr:
    """Equal for `1`, `1.0` and `TRUE`, and for text in any Unicode form or, by default, letter case. No more."""
    plain = text.str.strip_chars()
    lowered = plain.str.to_lowercase()
    spelled = whole_as_digits((plain if case_sensitive else lowered).str.normalize("NFC"))
    return lowered.replace_strict({"true": "1", "false": "0"}, default=spelled)


def class_keys(texts: Iterable[str], case_sensitive: bool = False) -> list[str]:
    listed = pl.DataFrame({"text": list(texts)}, {"text": pl.String})
    return listed.select(class_key(pl.col("text"), case_sensitive)).to_series().to_list()


class Positive(NamedTuple):
    """The class to find."""

    name: str
    case_sensitive: bool

    @property
    def key(self) -> str:
        return class_keys([self.name], self.case_sensitive)[0]

    def matches(self, text: pl.Expr) -> pl.Expr:
        return class_key(text, self.case_sensitive) == self.key


def as_stored(typed: str | None, text_column: bool) -> str | None:
    """A value from the config, as its column spells it: `3.0` is 3 in any, and `True` is true in one of Booleans."""
    if typed is None:
        return None
    typed = unicodedata.normalize("NFC", typed)
    if re.match(AS_A_FLOAT, typed):
        return str(pl.select(whole_as_digits(pl.lit(typed))).item())
    return typed.lower() if not text_column and typed.lower() in ("true", "false") else typed
