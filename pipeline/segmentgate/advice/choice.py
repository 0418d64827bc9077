"""Which of a sweep's trials to recommend, or to mend."""

from typing import Any

import polars as pl

from segmentgate.gate.columns import DECIMALS

Row = dict[str, Any]
# Past this share of the rows, a threshold flags nearly all.
_NEARLY_ALL = 0.9
# With more segments in the way than this, it is the check's own bound that does not suit.
MOST_OVERRIDES = 2


def best(trials: pl.DataFrame) -> Row:
    """The cheapest pass, or else that with the most room; without a pass, the nearest miss."""
    passing = trials.filter(verdict="passed")
    if not passing.height:
        shortfall = pl.col("shortfall").fill_null(0)
        return _first_by(trials, pl.col("verdict") == "not_gated", shortfall, pl.col("blockers"))
    roomiest = _roomiest(passing)
    if roomiest["cost"] is not None or roomiest["room"] is None or roomiest["selected"] <= 0.5:
        return roomiest
    # Where no check objects to flagging more, the most room lies in flagging everything. Half of it is enough.
    if passing["selected"].max() == trials["selected"].max() or roomiest["selected"] > _NEARLY_ALL:
        roomiest = _first_by(passing.filter(pl.col("room") >= roomiest["room"] / 2), pl.col("selected"))
    selective = passing.filter(pl.col("selected") <= _NEARLY_ALL, pl.col("room").round(DECIMALS) > 0)
    return _roomiest(selective) if roomiest["selected"] > _NEARLY_ALL and selective.height else roomiest


def easiest_to_mend(trials: pl.DataFrame) -> Row:
    """Where the fewest checks would have to change: for a few segments if that will do, and by the least."""
    changes = pl.col("checks_broken") + (pl.col("gaps") > 0)
    is_general = pl.col("blockers") - pl.col("gaps") > MOST_OVERRIDES
    breach = pl.col("breach").fill_null(0)
    return _first_by(trials, pl.col("verdict") == "not_gated", changes, pl.col("gaps"), is_general, breach)


def _roomiest(passing: pl.DataFrame) -> Row:
    cost, room = pl.col("cost").round_sig_figs(DECIMALS), pl.col("room").round(DECIMALS)
    return _first_by(passing, cost, -room, pl.col("unjudged"))


def _first_by(trials: pl.DataFrame, *merits: pl.Expr) -> Row:
    """The least by each in turn. Among equals, the middle one."""
    for merit in merits:
        trials = trials.filter(merit.eq_missing(merit.min()))
    return trials.row((trials.height - 1) // 2, named=True)
