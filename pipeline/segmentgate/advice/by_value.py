"""A threshold for each value of a column, by moving one value's at a time while the others stay."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import polars as pl

from segmentgate.advice.choice import best
from segmentgate.config.fields import Segmentation
from segmentgate.config.model import Config
from segmentgate.config.outputs import SegmentThresholds
from segmentgate.counting.columns import key
from segmentgate.counting.counts import Counts, summed
from segmentgate.errors import InputError
from segmentgate.phrases import quoted

MAX_VALUES = 30
_ROUNDS = 3


def crossed(columns: Segmentation, by: str) -> Segmentation:
    return columns if by in columns else (*columns, by)


def crossed_config(config: Config, by: str) -> Config:
    """It also counts each segmentation by that column."""
    more = (crossed(columns, by) for columns in config.segmentations)
    return config.model_copy(update={"segments": (*config.segments, *more)})


def values_of(counts: Counts, by: str) -> list[str | None]:
    """The commonest first."""
    sizes = counts.cells[by,].group_by(key(by)).agg(pl.sum("rows")).sort("rows", key(by), descending=[True, False])
    if sizes.height > MAX_VALUES:
        raise InputError(
            f"--by: column {quoted([by])} has {sizes.height:,} values, past the limit of {MAX_VALUES}. "
            "Gather them into groups with `derive`."
        )
    if sizes[key(by)].is_null().all():
        raise InputError(f"--by: column {quoted([by])} is null in every row. Choose another.")
    return sizes[key(by)].to_list()


def by_value(
    ranked: Counts,
    config: Config,
    by: str,
    thresholds: Sequence[float],
    start: int,
    sweep: Callable[[Counts], pl.DataFrame],
) -> SegmentThresholds:
    """`ranked` are the counts of `crossed_config`. Every value starts at the trial `start`, the best for all."""
    chosen = dict.fromkeys(values_of(ranked, by), start)
    for _ in range(_ROUNDS):
        before = dict(chosen)
        for value in chosen:
            trials = sweep(_moving(ranked, config, by, chosen, value, len(thresholds)))
            chosen[value] = _nearest(trials, chosen[value])
        if chosen == before or trials.row(chosen[value], named=True)["verdict"] == "passed":
            break
    own = {value: thresholds[trial] for value, trial in chosen.items() if value is not None}
    return SegmentThresholds(by=by, values=dict(sorted(own.items())), default=thresholds[chosen.get(None, start)])


def _nearest(trials: pl.DataFrame, current: int) -> int:
    """Until all pass, every breach counts: the worst may be another value's, which this one cannot move."""
    if not (trials["verdict"] == "passed").any():
        trials = trials.with_columns(shortfall=pl.col("total_shortfall").round(9))
    found, now = best(trials), trials.row(current, named=True)
    merits = ("verdict", "shortfall", "room", "cost", "selected")
    return current if all(found[name] == now[name] for name in merits) else int(found["trial"])


def _moving(
    ranked: Counts, config: Config, by: str, chosen: dict[str | None, int], value: str | None, trials: int
) -> Counts:
    """The other values' rows meet every threshold or none, as they do their own."""
    column = pl.col(key(by))
    own = column.replace_strict(pl.Series(list(chosen), dtype=pl.String), list(chosen.values()))
    fixed = (pl.col("rank") > own).cast(pl.UInt16) * trials
    rank = pl.when(column.eq_missing(value)).then("rank").otherwise(fixed).cast(pl.UInt16).alias("rank")
    known = {frozenset(columns): columns for columns in ranked.cells}
    tables = {
        name: {
            columns: summed(each[known[frozenset(crossed(columns, by))]].with_columns(rank), columns)
            if "rank" in each[()]
            else each[columns]
            for columns in config.segmentations
            if columns in each
        }
        for name, each in ranked.tables.items()
    }
    return replace(ranked, tables=tables)
