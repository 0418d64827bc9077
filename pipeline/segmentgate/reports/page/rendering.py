"""From a template to one self-contained file, in which users' text can only be text."""

import re
from base64 import b64encode
from functools import cache
from hashlib import sha256
from importlib.resources import files
from typing import Any, BinaryIO

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from segmentgate.gate.columns import DECIMALS
from segmentgate.gate.findings import STANDINGS
from segmentgate.phrases import amount, decimal, interval, number_text, percentage, plural, printable, shortened
from segmentgate.reports.names import told_apart
from segmentgate.reports.page.scales import UNIT
from segmentgate.versions import VERSION

_TOOLTIP_WIDTH = 600
_RIGHT_TO_LEFT = "[\u0590-\u08ff\u200f\ufb1d-\ufdff\ufe70-\ufefc\U00010800-\U00010fff\U0001e800-\U0001efff]"
_WHOLE_NUMBER = "[ _-]?[0-9]+(?![.,]?[0-9])"
# What may stand between the words of one name, in escaped text. A comma before a column's name ends the name.
_GAP = "[ …\u200c\u200d0-9_\u2013\u2014-]*"
_MARK = "(?:[./+|!?\u2019\u201d]|&#3[49];|&amp;|,(?![^,=]*=))"
_PHRASE = f"{_RIGHT_TO_LEFT}(?:{_GAP}(?:{_MARK}{_GAP})?{_RIGHT_TO_LEFT})*(?:{_WHOLE_NUMBER})?"
_RIGHT_TO_LEFT_WORDS = re.compile(rf"{_PHRASE}(?: ?\({_PHRASE}\)(?: ?{_PHRASE})?)*")
# The style sheet gives it room, as `spaced` does elsewhere, so that a name is still copied as it is.
_EQUALS_BEFORE_A_BIN = re.compile(r"(?<=\w)=(?=(?:&[lg]t;=?|\[)-?[0-9])")


def _as_text(value: object) -> object:
    """Every value that a template prints passes here. Unisolated, Hebrew or Arabic would drag nearby numbers along."""
    if not isinstance(value, str) or isinstance(value, Markup):
        return value
    text = printable(value)
    if text.isascii() and not re.search(r"=[<>\[]", text):
        return text
    isolated = _RIGHT_TO_LEFT_WORDS.sub(r"<bdi>\g<0></bdi>", str(escape(text)))
    return Markup(_EQUALS_BEFORE_A_BIN.sub('<bdi class="is">=</bdi>', isolated))


def _figure(value: float | None, *bounds: float | None, signed: bool = False) -> str:
    """With as many places as it takes to tell the value from its bounds."""
    text = decimal(value, bounds=[bound for bound in bounds if bound is not None])
    return f"+{text}" if signed and value is not None and round(value, DECIMALS) > 0 else text


def _interval(low: float | None, high: float | None, *bounds: float | None) -> str:
    return "" if low is None else interval(low, high, [bound for bound in bounds if bound is not None])


def _tooltip(name: str, width: int) -> Markup:
    """The attribute that gives a name which is cut at `width`."""
    return Markup(' title="{}"').format(shortened(name, _TOOLTIP_WIDTH)) if len(name) > width else Markup()


@cache
def asset(*names: str) -> dict[str, str]:
    """A style sheet or script, and the hash by which the Content-Security-Policy admits it and nothing else."""
    text = "\n".join((files(__package__) / "templates" / name).read_text("utf-8") for name in names)
    return {"text": Markup(text), "hash": b64encode(sha256(text.encode()).digest()).decode()}


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        finalize=_as_text,
        undefined=StrictUndefined,
        auto_reload=False,
        optimized=False,  # A template is rendered once, so optimizing it costs more than it saves.
    )
    environment.filters |= {
        "amount": amount,
        "decimal": decimal,
        "plural": plural,
        "figure": _figure,
        "interval": _interval,
        "exact": number_text,
        "percentage": percentage,
        "short": shortened,
        "told_apart": told_apart,
        "tooltip": _tooltip,
    }
    environment.globals |= {
        "version": VERSION,
        "standings": STANDINGS,
        "unit": UNIT,
        "style": asset("page.css"),
        "script": asset("page.js"),
    }
    return environment


def rendered(template: str, **content: Any) -> str:
    return _environment().get_template(template).render(content)


def render(template: str, file: BinaryIO, **content: Any) -> None:
    file.write(rendered(template, **content).encode())
