"""The sink that collects a few columns of the selected rows, for the data checks."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from segmentgate.errors import InputError
from segmentgate.plan.spec import CountSpec, Ids
from segmentgate.rows.row_sources import Frames, RowSource, columns_of
from segmentgate.rows.selected_columns import SelectedColumn
from segmentgate.rows.selection import Selection
from segmentgate.rows.sinks import PreparedChunk
from segmentgate.rows.spark import is_spark_frame
from segmentgate.rows.stream import opened
from segmentgate.sources.table import Wanted, raw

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
    table = RowSource.open(only_selecting(spec.selecting_by(), dict.fromkeys(stems, "`data_checks`")), data).table
    schema = next(table.chunks()).frame.collect_schema()
    paths = tuple(f"{stem}." for stem in stems if schema[raw(stem)].is_nested())
    return [name for name in names if not name.startswith(paths)]


def selected_rows(spec: CountSpec, frames: Frames, wanted: Wanted) -> SelectedRows:
    if any(map(is_spark_frame, frames.values())):
        raise InputError("`data_checks` cannot judge a Spark DataFrame. Remove them, or pass the table's path.")

    def refuse_early(done: int, total: int | None) -> None:
        if not (spec.selecting or spec.ids.drops_copies or "count" in spec.roles):
            _refuse_many(total or 0)

    with opened([reading_for(spec, wanted)], frames, refuse_early) as stream:
        stream = replace(stream, specs=[only_selecting(stream.specs[0], wanted)])
        return stream.settled(partial(stream.feed, [partial(_Collector, stream.specs[0], wanted)]))[0]


def reading_for(spec: CountSpec, wanted: Wanted) -> CountSpec:
    """What to open, for a sink that wants only these columns of the selected rows."""
    if needs_join(spec):
        return replace(spec, wanted={**wanted, **spec.wanted}, ids=replace(spec.ids, carried=tuple(wanted)))
    return only_selecting(spec, wanted)


class _Collector:
    done = False

    def __init__(self, spec: CountSpec, wanted: Wanted) -> None:
        self.spec, self.rows = spec, 0
        self.columns = {name: SelectedColumn(name, spec.source.csv) for name in wanted}

    def add(self, rows: PreparedChunk) -> None:
        self.rows += rows.account.selected
        _refuse_many(self.rows)
        if not self.columns:
            return
        for batch in rows.batches(
            {raw(name): _values(rows.expressions, name) for name in self.columns}, rows.chunk.rows
        ):
            if "count" in self.spec.roles:
                batch = batch[np.repeat(np.arange(batch.height), batch["count"].cast(pl.Int64).to_numpy())]
            for name, column in self.columns.items():
                column.add(batch[raw(name)], rows.chunk.provenance(name).separator)

    def result(self) -> SelectedRows:
        return SelectedRows(self.rows, self.columns)


def only_selecting(spec: CountSpec, wanted: Wanted) -> CountSpec:
    roles = {role: column for role, column in spec.roles.items() if role == "count"}
    needed = [*spec.selecting, *roles.values()]
    # Some column must be read, or a CSV's header and rows could not be told.
    needed = needed or ([] if wanted else list(spec.wanted)[:1])
    reading = spec.only_reading({**wanted, **{name: spec.wanted[name] for name in needed}}, roles)
    return replace(reading, models=(), ids=Ids(), sets=None, by_class={})


def _refuse_many(rows: int) -> None:
    if rows > MAX_ROWS:
        raise InputError(
            f"`data_checks` judge at most {MAX_ROWS:,} rows, and never a sample, but at least {rows:,} are kept. "
            "Keep fewer with `filter` or `window`, or validate this table in a job of its own."
        )


def _values(selection: Selection, name: str) -> pl.Expr:
    is_nested = selection.schema[raw(name)].is_nested()
    return pl.col(raw(name)) if is_nested else selection.written(name)[0].alias(raw(name))
