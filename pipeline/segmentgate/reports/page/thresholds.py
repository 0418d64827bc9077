"""What each check measures against the score threshold, with the passing window shaded."""

import polars as pl

from segmentgate.config.checks import Check
from segmentgate.reports.page.charts import Chart, Line, Rule, band_path, bound_rules, line_path, stepped
from segmentgate.reports.page.scales import Scale
from segmentgate.tune.tuning import Tuning

_MOST_CHARTS = 40
# Where the middle half of the thresholds would get less of a linear axis than this, they are spaced by rank.
_CROWDED = 0.08


def threshold_axis(tuning: Tuning) -> Scale:
    # A closer look tries many thresholds between the same two scores. They would take up most of an axis by rank.
    changed = pl.struct("overall", "lowest", "highest").rle_id().is_last_distinct().over("number")
    tried = sorted({float(tuning.swept.thresholds[0]), *tuning.swept.values.filter(changed)["threshold"].unique()})
    last = len(tried) - 1
    if last < 8 or tried[3 * last // 4] - tried[last // 4] >= _CROWDED * (tried[-1] - tried[0]):
        return Scale.around([*tried, tuning.current])
    return Scale(tried, [(value, f"{value:.3g}") for value in (tried[last * at // 4] for at in range(5))])


def threshold_charts(tuning: Tuning, x: Scale) -> list[Chart]:
    checks = list(enumerate(tuning.result.config.checks))
    checks.sort(key=lambda item: item[1].severity != "error")
    values = tuning.swept.values
    return [_chart(tuning, check, values.filter(number=number), x) for number, check in checks[:_MOST_CHARTS]]


def _chart(tuning: Tuning, check: Check, values: pl.DataFrame, x: Scale) -> Chart:
    bounds = bound_rules(*check.bounds())
    values = stepped(values, "threshold")
    across = values["threshold"]
    overall, lowest, highest = (values[name].fill_nan(None) for name in ("overall", "lowest", "highest"))
    # A ratio soars where its reference nears 0, and would flatten the part that matters.
    ceiling = 2 * max(1, *(bound.value for bound in bounds))
    extremes = pl.concat([overall, lowest, highest]).clip(upper_bound=ceiling).drop_nulls().sort()
    y = Scale.around([*extremes.head(1), *extremes.tail(1), *(bound.value for bound in bounds)])
    deciding = [edge for edge, bound in zip((lowest, highest), check.bounds(), strict=True) if bound is not None]
    lines = [
        Line("all judged segments", "band", band_path(x, y, across, lowest, highest)),
        Line("the worst segment", "edge", "".join(line_path(x, y, across, edge) for edge in deciding)),
        Line("the whole table", "whole", line_path(x, y, across, overall)),
    ]
    remarks = [
        *([check.subject] if check.name else []),
        *(["only a warning, so it does not narrow the window"] if check.severity == "warning" else []),
        *(["it has a threshold of its own, so it does not move"] if check.at else []),
        *(["overrides give some segments other bounds"] if any(item.kinds for item in check.overrides) else []),
        *(["segments where it only warns are left out"] if check.softening else []),
        *(["decided by intervals"] if tuning.result.config.evidence_for(check).decide_by == "interval" else []),
    ]
    return Chart(
        title=check.title,
        x_name="score threshold" + (", spaced by rank" if len(x.knots) > 2 else ""),
        x=x,
        y=y,
        lines=lines,
        bounds=bounds,
        marks=[Rule(tuning.threshold, "recommended" if tuning.passing else "nearest miss")],
        windows=[(span.start, span.end) for span in tuning.passing],
        caption="; ".join(remarks),
    )
