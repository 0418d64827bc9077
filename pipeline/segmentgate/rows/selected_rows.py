"""A pass that counts nothing: it collects a few columns of the kept rows, for the data checks."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from segmentgate.errors import InputError
from segmentgate.plan.spec import CountSpec
from segmentgate.rows.conventions import settled
from segmentgate.rows.joins.joined import joined
from segmentgate.rows.passes import naming_damage, refuse_other_rows
from segmentgate.rows.patterns import with_columns_by_class
from segmentgate.rows.row_sources import PREDICTIONS, Frames, RowSource, columns_of
from segmentgate.rows.selected_columns import SelectedColumn
from segmentgate.rows.selection import Selection
from segmentgate.rows.spark import is_spark_frame
from segmentgate.sources.table import Table, Wanted, raw

MAX_ROWS = 30_000_000


@dataclass(frozen=True)
class SelectedRows:
    """The rows that the filter and the window keep, each id once, and each row as often as its count says."""

    rows: int
    columns: Mapping[str, SelectedColumn]


def needs_join(spec: CountSpec) -> bool:
    """Ids alone change no row: a repeat ends the run."""
    return bool(spec.ids.lookups or spec.ids.drops_copies)


def header(spec: CountSpec, data: Any) -> list[str]:
    """The input's own columns, without the paths into them."""
    names = columns_of(spec, data, spec.wanted)
    stems = {name.rpartition(".")[0].partition(".")[0] for name in names} & set(names)
    if not stems:
        return names
    # A column may have a dot in its name too, so it takes the type of the stem to tell.
    table = RowSource.open(_only_selecting(spec, dict.fromkeys(stems, "`data_checks`")), data).table
    schema = next(table.chunks()).frame.collect_schema()
    paths = tuple(f"{stem}." for stem in stems if schema[raw(stem)].is_nested())
    return [name for name in names if not name.startswith(paths)]


def selected_rows(spec: CountSpec, frames: Frames, wanted: Wanted) -> SelectedRows:
    if any(map(is_spark_frame, frames.values())):
        raise InputError("`data_checks` cannot judge a Spark DataFrame. Remove them, or pass the table's path.")
    with _opened(spec, frames, wanted) as (reading, table):
        return settled(lambda: _collected(reading, table, wanted), table, reading)


@contextmanager
def _opened(spec: CountSpec, frames: Frames, wanted: Wanted) -> Iterator[tuple[CountSpec, Table]]:
    def refuse_early(done: int, total: int | None) -> None:
        if not (spec.selecting or spec.ids.drops_copies or "count" in spec.roles):
            _refuse_many(total or 0)

    if needs_join(spec):
        spec = with_columns_by_class(spec, frames)
        spec = replace(spec, wanted={**wanted, **spec.wanted}, ids=replace(spec.ids, carried=tuple(wanted)))
        with joined(spec, frames, refuse_early) as join:
            yield _only_selecting(spec.after_joins(), wanted), join.rows.table
    else:
        reading = _only_selecting(spec, wanted)
        table = RowSource.open(reading, frames.get(PREDICTIONS)).table
        refuse_early(0, table.rows)
        yield reading, table


def _only_selecting(spec: CountSpec, wanted: Wanted) -> CountSpec:
    roles = {role: column for role, column in spec.roles.items() if role == "count"}
    needed = [*spec.selecting, *roles.values()]
    # Some column must be read, or a CSV's header and rows could not be told.
    needed = needed or ([] if wanted else list(spec.wanted)[:1])
    return spec.only_reading({**wanted, **{name: spec.wanted[name] for name in needed}}, roles)


def _refuse_many(rows: int) -> None:
    if rows > MAX_ROWS:
        raise InputError(
            f"`data_checks` judge at most {MAX_ROWS:,} rows, and never a sample, but at least {rows:,} are kept. "
            "Keep fewer with `filter` or `window`, or validate this table in a job of its own."
        )


def _collected(spec: CountSpec, table: Table, wanted: Wanted) -> SelectedRows:
    columns, rows = {name: SelectedColumn(name, spec.source.csv) for name in wanted}, 0
    counted = "count" in spec.roles
    for chunk in table.chunks():
        with naming_damage(chunk):
            selection = Selection(spec, chunk)
            held, by_file = selection.expanded_rows() if counted else (chunk.rows, chunk.rows_by_file)
            filtered, _ = selection.account()
            own = sum(by_file.values()) - filtered
            rows += own
            _refuse_many(rows)
            if not (own and wanted):
                continue
            times = [selection.stands_for.cast(pl.Int64).alias("times")] if counted else []
            named = (_values(selection, name) for name in wanted)
            frame = selection.only_kept(chunk.frame).select(*named, *times).collect()
        if counted:
            frame = frame[np.repeat(np.arange(frame.height), frame["times"].to_numpy())]
        refuse_other_rows(chunk, held - own + frame.height)
        for name, column in columns.items():
            column.add(frame[raw(name)], chunk.provenance(name).separator)
    return SelectedRows(rows, columns)


def _values(selection: Selection, name: str) -> pl.Expr:
    is_nested = selection.schema[raw(name)].is_nested()
    return pl.col(raw(name)) if is_nested else selection.written(name)[0].alias(raw(name))
