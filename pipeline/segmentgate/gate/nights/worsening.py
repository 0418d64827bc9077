"""A known breach is new again when it is provably worse than on the night when it last was new."""

from datetime import date

import numpy as np
import polars as pl

from segmentgate.config.model import Config
from segmentgate.gate.nights.past import FINDING, LAST_NEW, LastRun, identified
from segmentgate.metrics.confusion import Floats
from segmentgate.metrics.intervals import Level
from segmentgate.phrases import decimal

_FIGURES = ("value", "low", "high")
# The sum of 1 / k over a year of nights. Night k gets 1 / k of the chance of a false alarm, divided by this.
_YEAR = 6.5


def with_worsening(findings: pl.DataFrame, last: LastRun | None, config: Config, as_of: date) -> pl.DataFrame:
    """Of findings with streaks: sets `new` for those that got worse, and adds `LAST_NEW` to those that failed."""
    before = pl.DataFrame(schema=LAST_NEW).clear(findings.height)
    if last:
        before = identified(findings).join(last.standing, FINDING, "left", nulls_equal=True, maintain_order="left")
    table = findings.hstack(before.select(*LAST_NEW))
    failed = pl.col("status") == "failed"
    is_known = failed & ~pl.col("new") & pl.col("last_new_value").is_not_null()
    known = table.with_row_index("row").filter(is_known)
    worse = known.filter(_is_worse(known, config, as_of)) if known.height else known
    remarks = [
        f"{message} That is provably worse than {decimal(value, 2)} on {day}."
        for message, value, day in worse.select("message", "last_new_value", "last_new").iter_rows()
    ]
    if remarks:
        rows = worse["row"]
        table = table.with_columns(table["new"].scatter(rows, True), table["message"].scatter(rows, remarks))
    tonight = dict(zip(LAST_NEW, (pl.lit(str(as_of)), *map(pl.col, _FIGURES)), strict=True))
    return table.with_columns(
        **{name: pl.when(is_known).then(name).when(failed).then(figure) for name, figure in tonight.items()}
    )


def _is_worse(known: pl.DataFrame, config: Config, as_of: date) -> pl.Series:
    """A warning takes no share of the chance from the findings that block."""
    sizes = known.select(
        "number",
        family_size=pl.when("blocking").then(pl.col("blocking").sum()).otherwise(pl.len()),
        nights=(pl.lit(as_of) - pl.col("last_new").str.to_date()).dt.total_days().clip(1),
    )
    number, family_size, nights = sizes.to_numpy().T
    tails = np.array([Level.of(config.evidence_for(check).confidence).tail for check in config.checks])
    now, then = (known.select(prefix + name for name in _FIGURES).to_numpy().T for prefix in ("", "last_new_"))
    level = Level(tails[number])
    fell, rose = (is_below(*sides, level, family_size, nights) for sides in ((now, then), (then, now)))
    value, lower, upper = known.select("value", "min", "max").to_numpy().T
    return pl.Series((fell & (value < lower)) | (rose & (value > upper)))


def is_below(one: Floats, other: Floats, level: Level, family_size: np.ndarray | int, nights: np.ndarray) -> np.ndarray:
    """Each has values, and the low and high ends at `level`. The two that face each other are combined (MOVER)."""
    margin = np.hypot(one[2] - one[0], other[0] - other[1])
    return np.asarray(other[0] - one[0] > margin * level.shared(family_size * nights * _YEAR).z / level.z)
