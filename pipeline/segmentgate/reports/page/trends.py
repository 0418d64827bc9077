"""The headline metrics over the runs in the history, this run last, dated by their rows, led by what fails."""

from dataclasses import dataclass
from datetime import date, timedelta
from itertools import pairwise
from statistics import median_low
from typing import Any, NamedTuple

import polars as pl

from segmentgate.gate.assessment import Assessment, headline_metrics
from segmentgate.gate.columns import DECIMALS
from segmentgate.metrics.falls import Fall, find_fall
from segmentgate.metrics.intervals import Level
from segmentgate.metrics.measurements import finite
from segmentgate.metrics.registry import METRICS
from segmentgate.reports.baseline import since_command
from segmentgate.reports.figures import of_segments
from segmentgate.reports.page.charts import Chart, Line, Rule, bound_rules, line_path
from segmentgate.reports.page.scales import Scale

FOLLOWED_METRICS = 4
# The whole table, and as many segments as the page holds.
FOLLOWED_SEGMENTS = 20_001
_DRAWN = 6
_CHANGES = 10
_LONGEST_GAP = 3
_DAY_LABELS = 6
# A month has many spells, so one must lie this many arms further out to count as much.
_SPELL_HANDICAP = 1.0
# Past so many values, the explorer's further segments keep only their first metric.
_VALUES_IN_FULL = 240_000


class Night(NamedTuple):
    """A run, or with no id a day on which one was due."""

    run_id: str
    day: str
    verdict: str


@dataclass(frozen=True)
class Series:
    """A segment's value on each night, and the bounds that hold for it today."""

    id: int
    name: str
    values: list[float | None]
    lower: float | None
    upper: float | None

    def breaks(self, value: float) -> bool:
        value = round(value, DECIMALS)
        return (self.lower is not None and value < self.lower) or (self.upper is not None and value > self.upper)


@dataclass(frozen=True)
class Trend:
    chart: Chart
    series: list[Series]


@dataclass(frozen=True)
class Failing:
    """A segment that fails today, in the metric of its worst finding that is followed."""

    id: int
    name: str
    metric: str
    value: float | None
    fall: Fall | None
    # The day of the fall's first rows, and the command that explains it.
    began: str | None
    command: str | None


@dataclass(frozen=True)
class Trends:
    nights: list[Night]
    # For the explorer: id, metric, night and value.
    values: pl.DataFrame
    failing: list[Failing]
    changed: list[dict[str, Any]]
    # The first day after each change in what the config counts, and that change.
    events: list[tuple[str, str]]
    metrics: list[Trend]
    left_out: int


def trend_charts(result: Assessment, ranked: pl.DataFrame, earlier: pl.DataFrame | None) -> Trends | None:
    """`earlier` is in the runs' order, and has a row for each run, even one without metrics."""
    if earlier is None or not earlier.height:
        return None
    runs = earlier.filter(pl.col("run_id").is_first_distinct())
    window = result.config.window
    today = Night(result.run.id, str(window.span(result.run.as_of)[1] if window else result.run.as_of), result.verdict)
    nights = _with_gaps([*map(Night._make, runs.select("run_id", "day", "verdict").rows()), today])
    metrics = headline_metrics(result.config)[:FOLLOWED_METRICS]
    followed = ranked.head(FOLLOWED_SEGMENTS).select("id", "segment")
    then, now = _then(earlier, followed, nights), _now(result, followed["id"], metrics)
    values = pl.concat([then, now.select("id", "metric", night=len(nights) - 1, value="value")], how="vertical_relaxed")
    failed = ranked.filter(standing="failed")["id"]
    failing = [_failing(result, number, values, now, metrics, nights) for number in failed.head(_CHANGES)]
    others = now.filter(~pl.col("id").is_in(failed.head(_CHANGES).implode()))
    changed = _changed(then, others, metrics, _least_arms(result, followed.height, runs.height)).head(_CHANGES)
    days = pl.Series("around", [night.day for night in nights])
    changed = changed.with_columns(result.segments["name"].gather(changed["id"]), days.gather(changed["night"]))
    in_order = pl.concat([followed["id"].head(1), failed.head(_CHANGES), changed["id"], followed["id"]]).unique(
        maintain_order=True
    )
    drawn = in_order.head(_DRAWN)
    events = _events(runs, nights)
    trends = [_trend(result, metric, of_segments(values, drawn), drawn, nights, events) for metric in metrics]
    in_full = in_order.head(_VALUES_IN_FULL // (len(nights) * len(metrics)))
    kept = values.filter(pl.col("id").is_in(in_full.implode()) | (pl.col("metric") == metrics[0]))
    dated = [(nights[at].day, change) for at, change in events.items()]
    return Trends(nights, kept, failing, changed.to_dicts(), dated, trends, ranked.height - followed.height)


def _events(runs: pl.DataFrame, nights: list[Night]) -> dict[int, str]:
    """Each change in what the config counts, by the first night that had it."""
    changes = dict(runs.drop_nulls("change").select("run_id", "change").rows())
    finished = [at for at, night in enumerate(nights) if night.verdict not in ("no run", "error", "damaged")]
    return {at: changes[nights[last].run_id] for last, at in pairwise(finished) if nights[last].run_id in changes}


def _failing(
    result: Assessment, number: int, values: pl.DataFrame, now: pl.DataFrame, metrics: list[str], nights: list[Night]
) -> Failing:
    broken = result.findings.filter("blocking", id=number, status="failed").sort("rank")["metric"]
    metric = next((name for name in broken if name in metrics), metrics[0])
    series = values.filter(id=number, metric=metric).drop_nulls("value").sort("night")
    today = now.filter(id=number, metric=metric).select("value", "low", "high").drop_nulls()
    value, low, high = today.row(0) if today.height else (None, 0, 0)
    noise = (high - low) / (2 * float(Level.of(result.config.evidence.confidence).z))
    fall = find_fall(series["value"].to_numpy(), noise, METRICS[metric].higher_is_better)
    began = command = None
    if fall:
        last_good, began = (nights[series["night"][at]].day for at in (fall.start - 1, fall.start))
        if last_good and (window := result.config.window):
            as_of = date.fromisoformat(last_good) + timedelta(window.lag_days)
            command = since_command(result, number, metric, str(as_of))
    return Failing(number, result.segments["name"][number], metric, value, fall, began, command)


def _least_arms(result: Assessment, segments: int, runs: int) -> float:
    """The earlier value is uncertain too, and among many segments a few lie far out by chance."""
    level = Level.of(result.config.evidence.confidence)
    return float(level.shared(segments).z / level.z * (1 + 1 / ((runs + 1) // 2)) ** 0.5)


def _then(earlier: pl.DataFrame, followed: pl.DataFrame, nights: list[Night]) -> pl.DataFrame:
    numbers = {night.run_id: number for number, night in enumerate(nights)}
    values = earlier.select("segment", "metric", night=pl.col("run_id").replace_strict(numbers), value="value")
    numbered = values.join(followed, "segment", maintain_order="left")
    return numbered.select("id", pl.col("metric").cast(pl.Enum(list(METRICS))), "night", "value")


def _now(result: Assessment, ids: pl.Series, metrics: list[str]) -> pl.DataFrame:
    """As the history will hold it, where an infinite value is null."""
    wanted = pl.col("metric").is_in(metrics), pl.col("class") == result.measured.whole_class()
    return of_segments(result.metrics.filter(*wanted), ids).with_columns(finite("value"))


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


def _changed(then: pl.DataFrame, now: pl.DataFrame, metrics: list[str], least_arms: float) -> pl.DataFrame:
    """The segments with a metric whose earlier value lies far outside today's interval, from the surest change.

    A change is measured in lengths of the interval's arm on its side, or small segments would lead by chance.
    Of a segment's larger changes, that of the first metric is given, since the metrics that are checked come first.
    """
    value, before, arms = pl.col("value"), pl.col("before"), pl.col("arms")
    end = pl.when(before > value).then("high").otherwise("low")
    moved = now.join(_earlier_values(then.drop_nulls("value")), ["id", "metric"]).with_columns(
        change=value - before, arms=((before - value) / (end - value)).abs() - pl.col("handicap")
    )
    outside = moved.filter((before > pl.col("high") + 1e-9) | (before < pl.col("low") - 1e-9), arms >= least_arms)
    larger = outside.filter(arms >= arms.max().over("id") / 2)
    in_order = larger.sort(pl.col("metric").cast(pl.String).cast(pl.Enum(metrics)), -arms, "handicap")
    return in_order.unique("id", keep="first").sort(-arms, "id")


def _earlier_values(then: pl.DataFrame) -> pl.DataFrame:
    """Up to three for each segment and metric.

    The median of the older half of the runs shows a slow fall, which would hide in its own past. The means of the
    lowest and the highest spell of three runs show one that has ended. A spell has its middle `night`.
    """
    value, series = pl.col("value"), ["id", "metric"]
    older_half = value.head((pl.len() + 1) // 2)
    usual = then.group_by(series).agg(before=older_half.median(), handicap=0.0)
    is_inside = pl.all_horizontal(pl.col(name).shift(1) == pl.col(name).shift(-1) for name in series)
    spells = then.sort(*series, "night").with_columns(value.rolling_mean(3, center=True)).filter(is_inside)
    extremes = (
        spells.group_by(series).agg(pl.col("night").get(at), before=value.get(at), handicap=_SPELL_HANDICAP)
        for at in (value.arg_min(), value.arg_max())
    )
    return pl.concat([usual, *extremes], how="diagonal")


def _trend(
    result: Assessment, metric: str, values: pl.DataFrame, drawn: pl.Series, nights: list[Night], events: dict[int, str]
) -> Trend:
    values, last = values.filter(metric=metric), len(nights) - 1
    known = {(number, night): value for number, night, value in values.select("id", "night", "value").rows()}
    bounds, series = _bounds(result, metric, drawn), []
    for number in drawn:
        own = [known.get((number, night)) for night in range(len(nights))]
        series.append(Series(number, result.segments["name"][number], own, *bounds.get(number, (None, None))))
    rules = list(dict.fromkeys(rule for each in series for rule in bound_rules(each.lower, each.upper)))
    days = [(at, nights[at].day[5:]) for at in range(last, -1, -(last // _DAY_LABELS + 1))]
    x, y = Scale((-0.04 * last, 1.04 * last), days), Scale.around([*values["value"], *(rule.value for rule in rules)])
    lines = []
    for at, each in enumerate(series):
        points = [(float(night), value) for night, value in enumerate(each.values) if value is not None]
        style = f"s{at}" if at else "whole"
        lines.append(Line(each.name, f"{style} grouped", line_path(x, y, range(len(nights)), each.values), points))
    gaps = [Rule(at, "") for at in sorted(set(range(len(nights))) - set(values["night"]))]
    marks = [*gaps, *(Rule(at, "new config") for at in events)]
    across = "month and day of the rows" if result.config.window else "month and day, up to this run"
    return Trend(Chart(metric, across, x, y, lines[::-1], rules, marks), series)


def _bounds(result: Assessment, metric: str, ids: pl.Series) -> dict[int, tuple[float | None, float | None]]:
    """The strictest bounds that today's findings set on each segment's own value: those that block, if any does."""
    checks = [at for at, check in enumerate(result.config.checks) if check.measure == metric and check.against is None]
    findings = of_segments(result.findings, ids).filter(pl.col("number").is_in(checks))
    decisive = findings.filter(pl.col("blocking") == pl.col("blocking").any().over("id"))
    strictest = decisive.group_by("id").agg(pl.max("min"), pl.min("max"))
    return {number: (lower, upper) for number, lower, upper in strictest.rows()}
