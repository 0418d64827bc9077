"""Which of a sweep's trials to recommend, or to mend."""

from typing import Any

import polars as pl

from segmentgate.gate.columns import DECIMALS

# A row of `Sweep.trials`, with its place there as `trial`.
Row = dict[str, Any]
# The shares of the rows past which a threshold flags most of them, and nearly all.
_MOST, NEARLY_ALL = 0.5, 0.9
# The share of the greatest room that is enough, where more means flagging more.
_ENOUGH_ROOM = 0.5
# With more segments in the way than this, it is the check's own bound that does not suit.
MOST_OVERRIDES = 2
# To change fewer checks, the bound for all segments may move so many times as far as it otherwise must.
FURTHER = 2
_VERIFIES_NOTHING = pl.col("verdict") == "not_gated"


def best(trials: pl.DataFrame) -> Row:
    """The cheapest pass, or else that with the most room; without a pass, the nearest miss."""
    trials = trials.with_row_index("trial")
    passing = trials.filter(verdict="passed")
    if not passing.height:
        return _first_by(trials, _VERIFIES_NOTHING, pl.col("shortfall").fill_null(0), pl.col("blockers"))
    found = _roomiest(passing)
    if found["cost"] is not None or found["room"] is None or found["selected"] <= _MOST:
        return found
    # Where no check objects to flagging more, the most room lies in flagging everything.
    if passing["selected"].max() == trials["selected"].max() or found["selected"] > NEARLY_ALL:
        # The room is negative where a finding passes only because it is allowed to be uncertain.
        enough = min(found["room"], found["room"] * _ENOUGH_ROOM)
        found = _first_by(passing.filter(pl.col("room") >= enough), pl.col("selected"))
    selective = passing.filter(pl.col("selected") <= NEARLY_ALL, pl.col("room").round(DECIMALS) > 0)
    return _roomiest(selective) if found["selected"] > NEARLY_ALL and selective.height else found


def easiest_to_mend(trials: pl.DataFrame) -> Row:
    """Where the fewest checks would have to change: for a few segments if that will do, and by the least."""
    changes = pl.col("checks_broken") + (pl.col("gaps") > 0)
    is_general = (pl.col("blockers") - pl.col("gaps") > MOST_OVERRIDES) | pl.col("whole_broken")
    breach = pl.col("breach").fill_null(0)
    least = _first_by(trials, _VERIFIES_NOTHING, pl.col("gaps"), breach)["breach"] or 0
    near = trials.with_row_index("trial").filter(~is_general | (breach <= FURTHER * max(least, 0)))
    return _first_by(near, _VERIFIES_NOTHING, changes, pl.col("gaps"), is_general, breach)


def _roomiest(passing: pl.DataFrame) -> Row:
    cost, room = pl.col("cost").round_sig_figs(DECIMALS), pl.col("room").round(DECIMALS)
    return _first_by(passing, cost, -room, pl.col("unjudged"))


def _first_by(trials: pl.DataFrame, *merits: pl.Expr) -> Row:
    """The least by each in turn. Among equals, the middle one."""
    for merit in merits:
        trials = trials.filter(merit.eq_missing(merit.min()))
    return trials.row((trials.height - 1) // 2, named=True)
