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
    # Where `uncertain` is allowed, the gate also passes values beyond a bound, for lack of proof.
    passing = passing.filter(pl.col("unmet") == pl.col("unmet").min())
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


def worth_mending(trials: pl.DataFrame) -> list[list[Row]]:
    """The trials at which to look for a remedy. Those that flag nearly every row come in a later list."""
    sound = trials.filter(~pl.col("hopeless"), ~_VERIFIES_NOTHING, pl.col("selected") < 1)
    is_selective = pl.col("selected") <= NEARLY_ALL
    return [_mendable(part) for part in (sound.filter(is_selective), sound.filter(~is_selective)) if part.height]


def _mendable(trials: pl.DataFrame) -> list[Row]:
    breach, is_broken = pl.col("breach").fill_null(0), pl.col("checks_broken") > 0
    few = pl.col("segments_broken").clip(MOST_OVERRIDES)
    by_overrides = _first_by(trials, pl.col("whole_broken"), few, pl.col("gaps"), pl.col("segments_broken"), breach)
    # A tiny segment that cannot be judged must not force a far greater change to a bound.
    by_little = _first_by(trials, ~is_broken, breach, pl.col("gaps"))
    found = _easiest_to_mend(trials), by_overrides, by_little, best(trials)
    return list({row["threshold"]: row for row in found}.values())


def _easiest_to_mend(trials: pl.DataFrame) -> Row:
    """Where the fewest checks would have to change: for a few segments if that will do, and by the least."""
    changes = pl.col("checks_broken") + (pl.col("gaps") > 0)
    is_general = (pl.col("blockers") - pl.col("gaps") > MOST_OVERRIDES) | pl.col("whole_broken")
    breach = pl.col("breach").fill_null(0)
    least = _first_by(trials, pl.col("gaps"), breach)["breach"] or 0
    near = trials.filter(~is_general | (breach <= FURTHER * max(least, 0)))
    return _first_by(near, changes, pl.col("gaps"), is_general, breach)


def _roomiest(passing: pl.DataFrame) -> Row:
    cost, room = pl.col("cost").round_sig_figs(DECIMALS), pl.col("room").round(DECIMALS)
    return _first_by(passing, cost, -room, pl.col("unjudged"))


def _first_by(trials: pl.DataFrame, *merits: pl.Expr) -> Row:
    """The least by each in turn. Among equals, the middle one."""
    for merit in merits:
        trials = trials.filter(merit.eq_missing(merit.min()))
    return trials.row((trials.height - 1) // 2, named=True)
