"""Line charts, as the paths and marks that the `chart` macro draws."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import groupby
from math import isnan

import polars as pl

from segmentgate.phrases import number_text
from segmentgate.reports.page.scales import Scale

# Past this many points, steps are too small to see.
_VISIBLE_STEPS = 100

Values = Iterable[float | None]


@dataclass(frozen=True)
class Line:
    """`style` is a CSS class. Styles differ in their dashes as well as their colours."""

    name: str
    style: str
    path: str
    points: list[tuple[float, float]] = field(default_factory=list)


@dataclass(frozen=True)
class Rule:
    value: float
    name: str


@dataclass(frozen=True)
class Chart:
    title: str
    x_name: str
    x: Scale
    y: Scale
    lines: list[Line]
    bounds: list[Rule] = field(default_factory=list)
    marks: list[Rule] = field(default_factory=list)
    windows: list[tuple[float, float]] = field(default_factory=list)
    caption: str = ""


def stepped(points: pl.DataFrame, across: str) -> pl.DataFrame:
    """Each point's values hold back to the point before it, as a score's counts do for the thresholds below it."""
    if points.height > _VISIBLE_STEPS:
        return points
    doubled = points.select(pl.all().gather(pl.int_range(2 * pl.len()) // 2))
    return doubled.with_columns(pl.col(across).shift()).slice(1)


def _stretches(x: Scale, y: Scale, across: Values, *ups: Values) -> list[list[tuple[float, ...]]]:
    """Runs of positions from the top left. An undefined value breaks a line; it is never bridged."""
    places = zip(x.along(across), *([100 - place for place in y.along(up)] for up in ups), strict=True)
    runs = groupby(places, lambda place: any(map(isnan, place)))
    return [[place for place, _ in groupby(run)] for undefined, run in runs if not undefined]


def _through(places: Iterable[tuple[float, ...]]) -> str:
    return "M" + " ".join(f"{across:g},{down:.3g}" for across, down in places)


def line_path(x: Scale, y: Scale, across: Values, up: Values) -> str:
    # The last step has no length, and makes a lone point show as a dot.
    return "".join(_through(run) + "h0" for run in _stretches(x, y, across, up))


def band_path(x: Scale, y: Scale, across: Values, lower: Values, upper: Values) -> str:
    return "".join(
        _through([*((at, low) for at, low, _ in run), *((at, high) for at, _, high in reversed(run))]) + "z"
        for run in _stretches(x, y, across, lower, upper)
    )


def bound_rules(lower: float | None, upper: float | None) -> list[Rule]:
    named = (("minimum", lower), ("maximum", upper))
    return [Rule(bound, f"{word} {number_text(bound)}") for word, bound in named if bound is not None]
