"""The account of rows: each is filtered, invalid, unlabeled or counted."""

from dataclasses import dataclass
from datetime import date

import polars as pl

from segmentgate.config.model import Config
from segmentgate.counting.counts import Counts
from segmentgate.errors import InputError
from segmentgate.phrases import plural, quoted, quoted_values
from segmentgate.rows.limits import refuse_many_rows
from segmentgate.sources.table import NO_ROWS

_UNUSABLE = {"weight": "null, negative or not finite", "count": "not a whole number from 0 up"}
_SAMPLING_ADVICE = (
    " If the labelled rows are a random sample, say within what, as in `sampled_by: [prediction]`, "
    "and they will stand for all."
)


@dataclass(frozen=True)
class Rows:
    read: int
    filtered: int
    invalid: int
    unlabeled: int
    counted: int
    # Only where rows have ids. `repeated` is part of `filtered`, and the others are ids of the second tables.
    repeated: int | None = None
    unmatched_labels: int | None = None
    unmatched_baseline: int | None = None

    def as_dict(self) -> dict[str, int]:
        return {kind: rows for kind, rows in vars(self).items() if rows is not None}


def account(counts: Counts, config: Config, as_of: date) -> Rows:
    """Refuses counts that hold nothing to judge, or more invalid or unlabeled rows than the config allows."""
    cells = counts.cells[()]
    faults = cells.drop_nulls("fault").group_by("fault").agg(pl.col("rows").sum()).sort("fault")
    valid = cells.filter(pl.col("fault").is_null())
    kept, invalid = int(cells["rows"].sum()), int(faults["rows"].sum())
    unlabeled = int(valid.filter(pl.col("label").is_null())["rows"].sum()) if config.labelled else 0
    if config.columns.count:
        refuse_many_rows(counts.rows, config.columns.count)
    if not kept:
        raise InputError(_why_empty(counts, config, as_of))
    if invalid / kept > config.max_invalid:
        causes = "; ".join(f"{_cause(role, config)} in {plural(rows, 'row')}" for role, rows in faults.iter_rows())
        raise InputError(
            f"{invalid:,} of {plural(kept, 'row')} {'is' if invalid == 1 else 'are'} invalid, "
            f"past `max_invalid` ({config.max_invalid:g}): {causes}. "
            "Mend those rows, or raise `max_invalid` to the share that you accept."
        )
    if unlabeled / kept > config.max_unlabeled:
        raise InputError(
            f"{_cause('label', config)} in {unlabeled:,} of {plural(kept, 'row')}, "
            f"past `max_unlabeled` ({config.max_unlabeled:g}). "
            "Label those rows, or raise `max_unlabeled` to the share that you accept."
            + (_SAMPLING_ADVICE if config.sampled_by is None else "")
        )
    if not valid["support"].sum():
        fates = [fate for fate, rows in (("is invalid", invalid), ("has weight 0", kept - invalid)) if rows]
        raise InputError(f"every row {' or '.join(fates)}, so there is nothing to judge. Check the input.")
    if config.columns.weight:
        _refuse_extreme_weights(counts, config.columns.weight)
    return Rows(counts.rows, counts.filtered, invalid, unlabeled, kept - invalid - unlabeled, **counts.of_ids)


def _cause(role: str, config: Config) -> str:
    """What is wrong with a row that has no usable value in this role."""
    column = ({"baseline": config.roles.get("baseline_score")} | config.roles).get(role, role)
    if any(role in (lookup.name, *lookup.roles) for lookup in config.lookups):
        return f"the {role} is blank, or its table does not list the id,"
    if role not in config.roles and config.columns.scores and role in ("score", "baseline"):
        key = "columns.scores" if role == "score" else "baseline.scores"
        return f"`{key}` has a null, a NaN or a list of another length"
    return f"column {quoted([column])} is {_UNUSABLE.get(role, 'null, NaN or blank')}"


def _refuse_extreme_weights(counts: Counts, column: str) -> None:
    """Where squared weights round to 0 an interval shrinks to a point, and where sums overflow a rate becomes 0."""
    usable = pl.col("fault").is_null() & (pl.col("support") > 0)
    extreme = (usable & ~pl.col("squared").is_between(1e-301, 1e301)).any()
    if any(cells.select(extreme).item() for cells in counts.cells.values()):
        raise InputError(
            f"column {quoted([column])} holds weights beyond about 1e-150 or 1e150, too extreme to compute with. "
            "Rescale the weights, and round those that are negligible to 0."
        )


def _why_empty(counts: Counts, config: Config, as_of: date) -> str:
    if not counts.filtered:
        return NO_ROWS
    rules = [f"`filter` keeps {quoted_values(kept)} of {quoted([column])}" for column, kept in config.filter.items()]
    if config.window:
        first, last = config.window.span(as_of)
        rules.append(f"`window` keeps {first} to {last} of {quoted([config.window.column])}")
    return f"no rows are left of {counts.filtered:,}: {' and '.join(rules)}. " + (
        "The data may be stale: check its dates and --as-of." if config.window else "Check the values' spelling."
    )
