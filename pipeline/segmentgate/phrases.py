"""Small pieces of the sentences that users read."""

import math
import re
from collections.abc import Collection, Iterable, Mapping
from difflib import get_close_matches
from itertools import repeat

NULL_SEGMENT = "(null)"
# How the text "(null)" is written, to tell it from a null.
NULL_AS_TEXT = f'"{NULL_SEGMENT}"'
WHOLE_TABLE = "overall"
# Rounding for a reader moves a number by at most this share of itself.
ROUNDING_ERROR = 0.1
# Those at which values are judged.
_MOST_PLACES = 12

# Control characters, the marks that reorder text, and what XML or UTF-8 cannot hold.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")
_EQUALS_BEFORE_A_BIN = re.compile(r"(?<=\w)=(?=(?:[<>]=?|\[)-?[0-9])")
# A spreadsheet takes text that starts so for a formula, unless an apostrophe comes first.
FORMULA_START = r"^\s*[=+\-@\uFF1D\uFF0B\uFF0D\uFF20]"


def printable(text: str, width: int | None = None) -> str:
    """Spell out characters that a terminal or a parser would act on, and cut to `width`."""
    text = _UNPRINTABLE.sub(lambda match: match[0].encode("unicode_escape").decode(), text)
    return text if width is None or len(text) <= width else text[: width - 1] + "…"


def shortened(text: str, width: int = 80) -> str:
    """Printable, and cut in the middle: the end of a name is often what tells it from its neighbours."""
    text, tail = printable(text), width // 3
    return text if len(text) <= width else f"{text[: width - tail - 1]}…{text[-tail:]}"


def spaced(text: str) -> str:
    """For reading only: `age=<30` and `age=>=60` look like other signs, so a bin's `=` gets room: `age = <30`."""
    return _EQUALS_BEFORE_A_BIN.sub(" = ", text)


def plural(count: int, noun: str) -> str:
    ending = "es" if noun.endswith("s") else "s"
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}{ending}"


def quoted(values: Iterable[object], most: int = 8) -> str:
    texts = list(values)
    shown = ", ".join(f'"{printable(str(text), 60)}"' for text in texts[:most])
    return shown if len(texts) <= most else f"{shown} and {len(texts) - most:,} more"


def quoted_values(values: Iterable[str | None]) -> str:
    """Segment values, of which one may be null."""
    return quoted(NULL_SEGMENT if value is None else value for value in values)


def suggestion(wrong: str, choices: Iterable[str]) -> str:
    """Name the nearest choice, or list them when none is near."""
    by_lowercase = {choice.lower(): choice for choice in choices}
    if near := get_close_matches(wrong.lower()[:200], list(by_lowercase)[:5000], n=1):
        return f"Did you mean {quoted([by_lowercase[near[0]]])}?"
    return f"Choose from {quoted(by_lowercase.values(), most=25)}." if by_lowercase else "There is none to choose from."


def value_name(value: str | None) -> str:
    return {None: NULL_SEGMENT, NULL_SEGMENT: NULL_AS_TEXT}.get(value, str(value))


def segment_name(segment: Mapping[str, str | None]) -> str:
    pairs = (f"{column}={value_name(value)}" for column, value in segment.items())
    return ", ".join(pairs) or WHOLE_TABLE


def segmentation_name(columns: Iterable[str]) -> str:
    name = ",".join(f'"{column}"' if "," in column else column for column in columns)
    return f"[{name}]" if name == WHOLE_TABLE else name or WHOLE_TABLE


def decimal(value: float | None, places: int = 3, bounds: Collection[float] = ()) -> str:
    """A metric for the screen, with more `places` where it needs them."""
    if value is None:
        return "undefined"
    if math.isinf(value):
        return "infinite" if value > 0 else "-infinite"
    return f"{value:z.{_places([value], places, bounds)}f}"


def interval(low: float, high: float | None, bounds: Collection[float] = ()) -> str:
    """Ends that differ never read alike."""
    if high is None or math.isinf(high):
        return f"{decimal(low, bounds=bounds)} to ∞"
    places = _places([low, high], 3, bounds)
    return f"{low:z.{places}f} to {high:z.{places}f}"


def _places(values: list[float], least: int, bounds: Collection[float]) -> int:
    """The fewest at which each value stays near itself, apart from the others, and on its side of every bound."""
    exact = [round(value, _MOST_PLACES) for value in values]
    for places in range(least, _MOST_PLACES):
        short = [round(value, places) for value in exact]
        if len(set(short)) == len(set(exact)) and all(map(_is_true, short, exact, repeat(bounds))):
            return places
    return _MOST_PLACES


def _is_true(short: float, exact: float, bounds: Collection[float]) -> bool:
    if short == exact:
        return True
    looks_perfect = exact < 1 == short
    meets_a_bound = any(min(short, exact) <= bound <= max(short, exact) for bound in bounds)
    return abs(short - exact) <= ROUNDING_ERROR * abs(exact) and not (looks_perfect or meets_a_bound)


def percentage(share: float) -> str:
    """To one decimal, or as many as keep it true."""
    return f"{share:.{_places([share], 3, ()) - 2}%}"


def percentages(first: float, second: float) -> tuple[str, str]:
    """Two shares, with as many decimals as it takes to tell them apart."""
    places = next((n for n in range(3) if f"{first:.{n}%}" != f"{second:.{n}%}"), 0)
    return f"{first:.{places}%}", f"{second:.{places}%}"


def points(change: float) -> str:
    """A change in a share, in signed percentage points."""
    size = round(100 * change, 1)
    return f"{size:+g} point{'' if abs(size) == 1 else 's'}" if size else "0 points"


def amount(value: float) -> str:
    """A count, or a sum of weights."""
    return f"{value:,.0f}" if float(value).is_integer() or value >= 1000 else f"{value:.4g}"


def number_text(number: float) -> str:
    return str(int(number)) if float(number).is_integer() and abs(number) < 1e15 else repr(float(number))


def threshold_text(threshold: float | None) -> str:
    """Short, and marked where that makes it inexact."""
    if threshold is None:
        return "none"
    short = f"{threshold:.6g}"
    return short if float(short) == threshold else f"about {short}"
