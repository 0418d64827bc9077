"""A sink takes prepared rows, chunk by chunk. The same code feeds it on one machine and on Spark's executors."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Protocol, TypeVar

import polars as pl

from segmentgate.plan.seen import Seen
from segmentgate.plan.spec import CountSpec
from segmentgate.rows.passes import changed_between_passes, naming_damage, refuse_other_rows
from segmentgate.rows.preparing import RowExpressions, batch_rows
from segmentgate.sources.table import Chunk, raw

Result_co = TypeVar("Result_co", covariant=True)
Result = TypeVar("Result")
_BATCH_ROWS = 1_500_000
_SHARED_BYTES = 70_000_000
_CODES = (pl.UInt8(), pl.UInt16(), pl.UInt32())
# A row's place in its chunk.
POSITION = "place in the chunk"


class Account(NamedTuple):
    """A chunk's rows, each as often as its count says."""

    by_file: Mapping[str | None, int]
    filtered: int
    # The values of the filter, the window and the groups that the selected rows have.
    seen: set[Seen]

    @property
    def selected(self) -> int:
        return sum(self.by_file.values()) - self.filtered


@dataclass
class PreparedChunk:
    """A chunk as one spec reads it. Nothing is worked out until a sink asks for it."""

    spec: CountSpec
    chunk: Chunk

    @cached_property
    def expressions(self) -> RowExpressions:
        return RowExpressions(self.spec, self.chunk)

    @cached_property
    def columns(self) -> dict[str, pl.Expr]:
        return self.expressions.columns()

    @cached_property
    def account(self) -> Account:
        by_file = self.chunk.rows_by_file
        if "count" in self.spec.roles:
            held, by_file = self.expressions.expanded_rows()
            refuse_other_rows(self.chunk, held)
        return Account(by_file, *self.expressions.account())

    def in_roles(self, part: pl.LazyFrame, more: Mapping[str, pl.Expr] | None = None) -> pl.LazyFrame:
        """The selected rows of a part of the chunk, with any `more` columns."""
        columns, expressions = {**self.columns, **(more or {})}, self.expressions
        rows = expressions.staged(part).select(**columns)
        return expressions.sets.read(rows.collect()).lazy() if expressions.sets else rows

    def batches(self, more: Mapping[str, pl.Expr] | None = None, rows: int = _BATCH_ROWS) -> Iterator[pl.DataFrame]:
        """All the selected rows in roles, held to the account. `expressions.per_row` tells which are valid.

        `more` may ask for `POSITION`.
        """
        found, size = 0, batch_rows(self.spec) or rows
        for number, part in enumerate(self.expressions.slices(size) if self.account.selected else ()):
            # Numbered before it is sliced, the chunk would be read from its start for every batch.
            numbered = part.with_row_index(POSITION, number * size) if POSITION in (more or {}) else part
            batch = self.in_roles(numbered, more).collect()
            found += int(batch["count"].sum()) if "count" in self.spec.roles else batch.height
            yield batch
        self.reconcile(found)

    def reconcile(self, selected: int) -> None:
        """Refuses a chunk in which a sink found other rows than the account has."""
        if "count" not in self.spec.roles:
            refuse_other_rows(self.chunk, selected + self.account.filtered)
        elif selected != self.account.selected:
            raise changed_between_passes(self.chunk.place)


class Sink(Protocol[Result_co]):
    """Its rows are prepared by its `spec`. One that is `done` needs no more."""

    @property
    def spec(self) -> CountSpec: ...

    @property
    def done(self) -> bool: ...

    def add(self, rows: PreparedChunk) -> None: ...

    def result(self) -> Result_co: ...


def fed(new_sinks: Sequence[Callable[[], Sink[Result]]], chunks: Iterable[Chunk]) -> list[Result]:
    """Each chunk is read once, however many sinks there are."""
    sinks = [new() for new in new_sinks]
    for chunk in chunks:
        with naming_damage(chunk):
            for part in _in_memory(chunk, [sink.spec for sink in sinks]) if len(sinks) > 1 else [chunk]:
                for sink in (sink for sink in sinks if not sink.done):
                    sink.add(PreparedChunk(sink.spec, part))
                if all(sink.done for sink in sinks):
                    return [sink.result() for sink in sinks]
    return [sink.result() for sink in sinks]


def _in_memory(chunk: Chunk, specs: Sequence[CountSpec]) -> Iterator[Chunk]:
    """A batch at a time, each with its share of the files' rows."""
    left, found = dict(chunk.rows_by_file), 0
    for batch in _compact_batches(chunk, specs):
        found += batch.height
        by_file, unplaced = {}, batch.height
        for file, rows in left.items():
            if taken := min(rows, unplaced):
                by_file[file], left[file], unplaced = taken, rows - taken, unplaced - taken
        if not unplaced:
            yield replace(chunk, frame=batch.lazy(), rows_by_file=by_file)
    refuse_other_rows(chunk, found)


def _compact_batches(chunk: Chunk, specs: Sequence[CountSpec]) -> Iterator[pl.DataFrame]:
    """Each batch costs each sink a fixed time, so as many rows as fit are packed into one."""
    schema = chunk.frame.collect_schema()
    classes = {raw(spec.roles[role]) for spec in specs for role in spec.class_roles}
    whole = [name for name in classes if name in schema and schema[name].is_signed_integer()]
    # A CSV's text is left as it is, since it may hold numbers with decimal commas.
    named = (raw(name) for name in _only_segments(specs) if not chunk.provenance(name).separator)
    texts = [name for name in named if schema.get(name) == pl.String]
    # Narrow codes are the quickest. Only a file is sure to give its rows in the same order once they run out.
    widths = _CODES if texts and None not in chunk.rows_by_file else _CODES[-1:]
    found = 0
    for width in widths:
        codes = pl.Schema({name: pl.Categorical(pl.Categories.random(physical=width)) for name in texts})
        rest = chunk.frame.slice(found) if found else chunk.frame
        try:
            for batch in _packed(rest.cast(codes), whole):
                found += batch.height
                yield batch
            return
        except pl.exceptions.ComputeError:
            if width == widths[-1]:
                raise


def _packed(rows: pl.LazyFrame, whole: Sequence[str]) -> Iterator[pl.DataFrame]:
    """`whole` names columns of whole numbers, which get the narrowest type that holds them."""
    waiting, size = [], 0.0
    for part in filter(len, rows.collect_batches()):
        waiting.append(part.with_columns(part[name].shrink_dtype() for name in whole))
        size += waiting[-1].estimated_size()
        if size >= _SHARED_BYTES:
            yield pl.concat(waiting, how="vertical_relaxed")
            waiting, size = [], 0.0
    if waiting:
        yield pl.concat(waiting, how="vertical_relaxed")


def _only_segments(specs: Sequence[CountSpec]) -> set[str]:
    """The columns that name segments, and play no other part."""
    names = {name for spec in specs for name in spec.segment_columns}
    for spec in specs:
        names -= {*spec.roles.values(), *spec.columns_by_class, *spec.selecting, *spec.scope.derive}
        names -= {derived.column for derived in spec.scope.derive.values()}
    return names
