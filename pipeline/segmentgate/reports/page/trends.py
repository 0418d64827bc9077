"""The headline metrics over the runs in the history, this run last, led by the segments that changed."""

from dataclasses import dataclass
from datetime import date, timedelta
from itertools import pairwise
from statistics import median_low
from typing import Any, NamedTuple

import polars as pl

from segmentgate.gate.assessment import Assessment, headline_metrics
from segmentgate.reports.page.charts import Chart, Line, Rule, bound_rules, line_path
from segmentgate.reports.page.scales import Scale

FOLLOWED_METRICS = 4
# The whole table and the worst segments are followed, and a few of them drawn.
FOLLOWED_SEGMENTS = 2_001
_DRAWN = 5
_CHANGES = 10
_LONGEST_GAP = 3


class Night(NamedTuple):
    """A run, or with no id a day on which one was due."""

    run_id: str
    day: str
    verdict: str


@dataclass(frozen=True)
class Trend:
    chart: Chart
    # A line's name, and its value on each night.
    series: list[tuple[str, list[float | None]]]
    lower: float | None
    upper: float | None


@dataclass(frozen=True)
class Trends:
    nights: list[Night]
    # The id, metric, night and value of every segment that is followed.
    values: pl.DataFrame
    changed: list[dict[str, Any]]
    metrics: list[Trend]
    left_out: int


def trend_charts(result: Assessment, ranked: pl.DataFrame, earlier: pl.DataFrame | None) -> Trends | None:
    """`earlier` has a row for each run, even one without metrics."""
    if earlier is None or not earlier.height:
        return None
    runs = earlier.select("run_id", "as_of", "verdict").unique("run_id", maintain_order=True).rows()
    nights = _with_gaps([*map(Night._make, runs), Night(result.run.id, str(result.run.as_of), result.verdict)])
    metrics = headline_metrics(result.config)[:FOLLOWED_METRICS]
    followed = ranked.head(FOLLOWED_SEGMENTS).select("id", "segment", "name")
    now = result.metrics.filter(pl.col("metric").is_in(metrics), result.measured.whole_class() == pl.col("class"))
    now = now.join(followed, "id").with_columns(pl.col("metric").cast(pl.String), night=len(nights) - 1)
    numbers = {night.run_id: number for number, night in enumerate(nights)}
    then = earlier.join(followed, "segment").with_columns(night=pl.col("run_id").replace_strict(numbers))
    values = pl.concat([part.select("id", "metric", "night", "value") for part in (then, now)], how="vertical_relaxed")
    changed = _changed(then, now)
    chosen = pl.concat([followed["id"].head(1), changed["id"], followed["id"]]).unique(maintain_order=True)
    drawn = [(number, result.segments["name"][number]) for number in chosen.head(_DRAWN + 1)]
    own = values.filter(pl.col("id").is_in(chosen.head(_DRAWN + 1).implode()))
    trends = [_trend(result, metric, own.filter(metric=metric), drawn, nights) for metric in metrics]
    return Trends(nights, values, changed.head(_CHANGES).to_dicts(), trends, ranked.height - followed.height)


def _with_gaps(runs: list[Night]) -> list[Night]:
    """Adds the days that the usual step between runs skips."""
    dated = [(date.fromisoformat(run.day), run) for run in runs if run.day]
    steps = [(later - day).days for (day, _), (later, _) in pairwise(dated)]
    usual = median_low([step for step in steps if step > 0] or [1])
    nights = [run for run in runs if not run.day]
    for (day, run), step in zip(dated, [*steps, 0], strict=True):
        skipped = range(1, min(round(step / usual), _LONGEST_GAP + 1))
        nights += [run, *(Night("", str(day + timedelta(usual * count)), "no run") for count in skipped)]
    return nights


def _changed(then: pl.DataFrame, now: pl.DataFrame) -> pl.DataFrame:
    """Each segment's metric whose earlier value lies furthest outside today's interval, from the furthest.

    The earlier value is the median of the older half of the runs, so that a slow fall does not hide in its own past.
    """
    older_half = pl.col("value").sort_by("night").head((pl.len() + 1) // 2)
    before = then.drop_nulls("value").group_by("id", "metric").agg(before=older_half.median())
    beyond = pl.max_horizontal(pl.col("before") - pl.col("high"), pl.col("low") - pl.col("before"))
    moved = now.join(before, ["id", "metric"]).with_columns(beyond=beyond, change=pl.col("value") - pl.col("before"))
    furthest_first = moved.filter(pl.col("beyond") > 1e-9).sort(-pl.col("beyond"), "id", "metric")
    return furthest_first.unique("id", keep="first", maintain_order=True)


def _trend(
    result: Assessment, metric: str, values: pl.DataFrame, drawn: list[tuple[int, str]], nights: list[Night]
) -> Trend:
    last, (lower, upper) = len(nights) - 1, _bounds(result, metric)
    bounds = bound_rules(lower, upper)
    x = Scale((-0.04 * last, 1.04 * last), [(at, nights[at].day[5:]) for at in range(last, -1, -(last // 6 + 1))])
    y = Scale.around([*values["value"], *(bound.value for bound in bounds)])
    known = {(number, night): value for number, night, value in values.select("id", "night", "value").rows()}
    series = [(name, [known.get((number, night)) for night in range(len(nights))]) for number, name in drawn]
    lines = []
    for at, (name, own) in enumerate(series):
        points = [(float(night), value) for night, value in enumerate(own) if value is not None]
        style = f"s{at}" if at else "whole"
        lines.append(Line(name, f"{style} grouped", line_path(x, y, range(len(nights)), own), points))
    measured = set(values["night"])
    gaps = [Rule(at, "") for at in range(len(nights)) if at not in measured]
    chart = Chart(metric, "month and day, up to this run", x, y, lines[::-1], bounds, gaps)
    return Trend(chart, series, lower, upper)


def _bounds(result: Assessment, metric: str) -> tuple[float | None, float | None]:
    """The strictest bounds that today's blocking checks set on the metric's own value."""
    pairs = [
        check.bounds()
        for check in result.config.checks
        if check.measure == metric and check.against is None and check.severity == "error" and not check.only
    ]
    lower = max((low for low, _ in pairs if low is not None), default=None)
    upper = min((high for _, high in pairs if high is not None), default=None)
    return lower, upper
