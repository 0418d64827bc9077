"""The one way to a table's rows: open it, join it, and feed its chunks to sinks on whichever engine holds them."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from functools import partial

import polars as pl

from segmentgate.plan.spec import CountSpec
from segmentgate.rows.conventions import settled
from segmentgate.rows.joins.joined import Joined, joined
from segmentgate.rows.joins.shares import Share, Store
from segmentgate.rows.joins.unique import proven_unique
from segmentgate.rows.patterns import with_columns_by_class
from segmentgate.rows.row_sources import PREDICTIONS, Frames, RowSource
from segmentgate.rows.sinks import Result, Sink, fed
from segmentgate.sources.table import Chunk

# Called with the rows read so far and, where it is known, the number in all.
Progress = Callable[[int, int | None], None]


@dataclass(frozen=True)
class Stream:
    # Those that it was opened with, as they apply to its chunks.
    specs: list[CountSpec]
    source: RowSource
    progress: Progress
    join: Joined | None = None

    def feed(
        self, new_sinks: Sequence[Callable[[], Sink[Result]]], merge: Callable[[Sequence[Result]], Result] | None = None
    ) -> list[Result]:
        """One pass. On Spark each task makes sinks of its own, whose results it takes a `merge` to join."""
        if spark := self.source.spark:
            if merge is None:
                raise RuntimeError("a sink whose results cannot be merged was sent to Spark")
            return spark.reduced(partial(fed, new_sinks), lambda *tasks: list(map(merge, zip(*tasks, strict=True))))
        return fed(new_sinks, self._chunks())

    def settled(self, work: Callable[[], Result]) -> Result:
        """Passes start again once a later value has shown how the table writes its numbers and dates."""
        for spec in self.specs:
            work = partial(settled, work, self.source.table, spec)
        return work()

    def _chunks(self) -> Iterator[Chunk]:
        table = self.source.table
        rows = table.pruned_rows
        for chunk in table.chunks():
            yield chunk
            rows += chunk.rows
            self.progress(rows, table.rows)


@contextmanager
def opened(specs: Sequence[CountSpec], frames: Frames, progress: Progress) -> Iterator[Stream]:
    """The specs may differ only in the model that they judge."""
    specs = [with_columns_by_class(spec, frames) for spec in specs]
    spec, data = _reading_all(specs), frames.get(PREDICTIONS)
    with ExitStack() as stack:
        source, join = None if spec.ids.lookups else RowSource.open(spec, data), None
        if source is None or (spec.ids.columns and not proven_unique(spec, source)):
            join = stack.enter_context(joined(spec, frames, progress))
            source, specs = join.rows, [each.after_joins() for each in specs]
        elif isinstance(data, pl.LazyFrame) and (spec.score_roles or spec.named_scores):  # Scores take several passes.
            source.table.pieces = [_Replay(source.table.chunks(), stack.enter_context(closing(Store())))]
        progress(source.table.pruned_rows, source.table.rows)
        yield Stream(specs, source, progress, join)


def _reading_all(specs: Sequence[CountSpec]) -> CountSpec:
    """The first spec with the others' candidates as further models, so that one read and one join serve them all."""
    spec, *others = specs
    for other in others:
        own, number = other.models[0], len(spec.models)
        model = replace(own, number=number, name=f"candidate {number}")
        roles = {own.prediction: model.prediction, own.score: model.score}
        by_class = {roles[role]: scores for role, scores in other.by_class.items() if role in roles}
        wanted = {**other.wanted, **spec.wanted}
        spec = replace(spec, wanted=wanted, models=(*spec.models, model), by_class={**spec.by_class, **by_class})
    return spec


@dataclass
class _Replay:
    """A query's rows, kept for every pass: running it again may be dear, or give other rows."""

    unread: Iterator[Chunk]
    store: Store

    def chunks(self) -> Iterator[Chunk]:
        for chunk in self.unread:
            self.store.put(0, Share(PREDICTIONS, chunk.frame.collect(), chunk.place, None))
        return (Chunk(share.rows.lazy(), {None: share.rows.height}) for share in self.store.shares(0))
