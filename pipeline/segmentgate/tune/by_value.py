"""A threshold for each value of a column, by moving one value's at a time while the others stay."""

from dataclasses import replace

import numpy as np
import polars as pl

from segmentgate.config.fields import Segmentation, loose
from segmentgate.config.outputs import SegmentThresholds
from segmentgate.counting.counts import Counts, summed
from segmentgate.errors import InputError
from segmentgate.metrics.confusion import Floats
from segmentgate.phrases import quoted
from segmentgate.plan.columns import key
from segmentgate.tune.candidates import thinned
from segmentgate.tune.choice import NEARLY_ALL, best
from segmentgate.tune.scored_table import ScoredTable

MAX_VALUES = 30
_ROUNDS = 3
_FEWEST_THRESHOLDS = 30
Value = str | None


def values_of(table: ScoredTable, by: str) -> list[Value]:
    """The commonest first."""
    config = table.config
    source = config.derive[by].column if by in config.derive else by
    if config.labelled and loose(source) == loose(config.columns.label):
        raise InputError(
            f"--by: column {quoted([by])} gives away the label, so any model would pass. "
            "Choose one that is known when the model predicts."
        )
    cells = table.plain_counts([(by,)]).cells[by,]
    sizes = cells.group_by(key(by)).agg(pl.sum("rows")).sort("rows", key(by), descending=[True, False])
    if sizes.height > MAX_VALUES:
        raise InputError(
            f"--by: column {quoted([by])} has {sizes.height:,} values, past the limit of {MAX_VALUES}. "
            "Gather them into groups with `derive`."
        )
    if sizes[key(by)].is_null().all():
        raise InputError(f"--by: column {quoted([by])} is null in every row. Choose another.")
    return sizes[key(by)].to_list()


def by_value(
    table: ScoredTable, by: str, values: list[Value], candidates: Floats, single: float, affordable: int
) -> SegmentThresholds:
    """Every value starts at `single`, the best threshold for all. A round makes about the `affordable` trials."""
    thresholds = np.union1d(thinned(candidates, max(affordable // len(values), _FEWEST_THRESHOLDS)), single)
    segmentations, start = table.config.segmentations, int(thresholds.searchsorted(single))
    ranked = table.ranked(thresholds, [_crossed(columns, by) for columns in segmentations]).counts
    chosen = dict.fromkeys(values, start)
    for _ in range(_ROUNDS):
        before = dict(chosen)
        for value in values:
            rank = _rank_while_moving(by, value, chosen, len(thresholds))
            swept = table.sweep_of(_reranked(ranked, segmentations, by, rank), thresholds)
            chosen[value] = _nearest(swept.trials, chosen[value])
        if chosen == before or swept.passed[chosen[value]]:
            break
    own = {value: float(thresholds[trial]) for value, trial in chosen.items() if value is not None}
    default = float(thresholds[chosen.get(None, start)])
    return SegmentThresholds(by=by, values=dict(sorted(own.items())), default=default)


def _crossed(columns: Segmentation, by: str) -> Segmentation:
    return columns if by in columns else (*columns, by)


def _nearest(trials: pl.DataFrame, current: int) -> int:
    """Until all pass, every breach counts: the worst may be another value's, which this one cannot move."""
    if not (trials["verdict"] == "passed").any():
        trials = trials.with_columns(shortfall=pl.col("total_shortfall").round(9))
    # Only this value's rows move, so the range of the whole table's share is the range of its own.
    selected = pl.col("selected") - pl.min("selected")
    trials = trials.with_columns((selected / selected.max()).fill_nan(0))
    found, now = best(trials), trials.row(current, named=True)
    is_good = now["verdict"] == "passed" and now["selected"] <= NEARLY_ALL
    # Or each value in turn would give up half of the room that the last one left.
    if is_good and now["cost"] is None and (found["room"] or 0) < (now["room"] or 0):
        return current
    merits = ("verdict", "shortfall", "room", "cost", "selected")
    return current if all(found[name] == now[name] for name in merits) else int(found["trial"])


def _rank_while_moving(by: str, value: Value, chosen: dict[Value, int], trials: int) -> pl.Expr:
    """The other values' rows meet every threshold or none, as they do their own."""
    column = pl.col(key(by))
    own = column.replace_strict(pl.Series(list(chosen), dtype=pl.String), list(chosen.values()))
    fixed = (pl.col("rank") > own).cast(pl.UInt16) * trials
    return pl.when(column.eq_missing(value)).then("rank").otherwise(fixed).cast(pl.UInt16)


def _reranked(ranked: Counts, segmentations: list[Segmentation], by: str, rank: pl.Expr) -> Counts:
    """Each segmentation's cells, added up from those of its crossing with `by`."""
    known = {frozenset(columns): columns for columns in ranked.cells}
    crossings = {columns: known[frozenset(_crossed(columns, by))] for columns in segmentations}
    tables = {
        name: {
            columns: summed(each[crossing].with_columns(rank=rank), columns) for columns, crossing in crossings.items()
        }
        for name, each in ranked.tables.items()
        if "rank" in each[()]
    }
    return replace(ranked, tables={**ranked.tables, **tables})
