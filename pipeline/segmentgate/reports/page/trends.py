"""The headline metrics over the runs in the history, this run last."""

from dataclasses import dataclass

import polars as pl

from segmentgate.gate.assessment import Assessment, headline_metrics
from segmentgate.reports.page.charts import Chart, Line, Rule, bound_rules, line_path
from segmentgate.reports.page.scales import Scale

_METRICS = 4
_SEGMENTS = 6


@dataclass(frozen=True)
class Trends:
    # Each run's id, day and verdict, from the oldest.
    runs: list[tuple[str, str, str]]
    charts: list[Chart]


def trend_charts(result: Assessment, ranked: pl.DataFrame, earlier: pl.DataFrame | None) -> Trends | None:
    if earlier is None or not earlier.height:
        return None
    followed = ranked.head(_SEGMENTS).select("id", "segment", "name")
    this = {"run_id": pl.lit(result.run.id), "as_of": pl.lit(result.run.as_of), "verdict": pl.lit(result.verdict)}
    now = result.metrics.join(followed, "id").select("segment", "metric", "value", **this)
    metrics = headline_metrics(result.config)[:_METRICS]
    values = pl.concat(
        part.select(now.columns).cast({"metric": pl.String, "as_of": pl.String})
        for part in (earlier.filter(pl.col("class").is_null()), now)
    ).filter(pl.col("metric").is_in(metrics))
    runs = values.select("run_id", "as_of", "verdict").unique("run_id", maintain_order=True).rows()
    if len(runs) < 2:
        return None
    return Trends(runs, [_chart(result, metric, values.filter(metric=metric), followed, runs) for metric in metrics])


def _chart(
    result: Assessment, metric: str, values: pl.DataFrame, followed: pl.DataFrame, runs: list[tuple[str, str, str]]
) -> Chart:
    last, bounds = len(runs) - 1, _bounds(result, metric)
    x = Scale((-0.04 * last, 1.04 * last), [(at, runs[at][1]) for at in sorted({0, last // 2, last})])
    y = Scale.around([*values["value"], *(bound.value for bound in bounds)])
    known = {(segment, run): value for segment, run, value in values.select("segment", "run_id", "value").rows()}
    lines = []
    for at, (_, segment, name) in enumerate(followed.rows()):
        series = [known.get((segment, run)) for run, _, _ in runs]
        latest = [] if series[-1] is None else [(float(last), series[-1])]
        lines.append(Line(name, f"s{at}" if at else "whole", line_path(x, y, range(len(runs)), series), latest))
    return Chart(metric, "runs, from the oldest to this one", x, y, lines[::-1], bounds)


def _bounds(result: Assessment, metric: str) -> list[Rule]:
    """The strictest bounds that today's blocking checks set on the metric's own value."""
    pairs = [
        check.bounds()
        for check in result.config.checks
        if check.metric == metric and check.against is None and check.severity == "error" and not check.only
    ]
    lower = max((low for low, _ in pairs if low is not None), default=None)
    upper = min((high for _, high in pairs if high is not None), default=None)
    return bound_rules(lower, upper)
