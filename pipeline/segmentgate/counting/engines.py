"""Count a table with the engine that the config names, and reconcile the rows with what the files promise."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from segmentgate.config.doubts import Doubt
from segmentgate.counting.choice import statistics_of
from segmentgate.counting.counter import RowCounter
from segmentgate.counting.counts import Counts
from segmentgate.counting.histogram.passes import count_with_scores
from segmentgate.counting.listed_classes import with_classes
from segmentgate.counting.statistics import Statistic
from segmentgate.plan.spec import CountSpec
from segmentgate.rows.conventions import settled
from segmentgate.rows.joins.joined import joined
from segmentgate.rows.joins.shares import Tally
from segmentgate.rows.joins.unique import proven_unique
from segmentgate.rows.passes import ChunkCounter, count_chunks
from segmentgate.rows.patterns import with_columns_by_class
from segmentgate.rows.row_sources import PREDICTIONS, Frames, RowSource
from segmentgate.sources.memory import rereadable
from segmentgate.sources.table import Chunk, InputFile, Table

# Called with the rows counted so far and, where it is known, the number in all.
Progress = Callable[[int, int | None], None]


@dataclass(frozen=True)
class Counted:
    counts: Counts
    inputs: list[InputFile]
    skipped_files: list[str]
    doubts: list[Doubt]
    # The files of the labels' table and of the baseline's.
    second_inputs: dict[str, list[InputFile]] = field(default_factory=dict)


def count(
    spec: CountSpec,
    data: Any = None,
    progress: Progress | None = None,
    second: Frames | None = None,
    statistics: Sequence[Statistic] = (),
) -> Counted:
    """Count `data`, a table in memory or in Spark, or else the spec's source. `second` has such tables to join.

    Any `statistics` are counted in place of the spec's own.
    """
    frames = {PREDICTIONS: data, **(second or {})}
    progress = progress or (lambda done, total: None)
    spec = with_columns_by_class(spec, frames)
    if spec.ids.lookups:
        return _count_joined(spec, frames, progress, statistics)
    data = rereadable(data)
    feed = RowSource.open(spec, data)
    if spec.ids.columns and not proven_unique(spec, feed):
        return _count_joined(spec, frames, progress, statistics)
    counts = _statistics(spec, feed, progress, statistics)
    counts = replace(counts, filtered=counts.filtered + feed.table.pruned_rows)
    counts = replace(counts, of_ids=_of_ids(Tally())) if spec.ids.columns else counts
    return Counted(counts, feed.inputs(dict(counts.rows_by_file)), feed.table.skipped_files, feed.table.unread)


def _count_joined(spec: CountSpec, frames: Frames, progress: Progress, statistics: Sequence[Statistic]) -> Counted:
    with joined(spec, frames, progress) as join:
        counts = _statistics(spec.after_joins(), join.rows, progress, statistics)
    tally, own = join.tally, join.tables[PREDICTIONS]
    of_ids = _of_ids(tally)
    filtered = tally.counts[PREDICTIONS, "filtered"] + of_ids["repeated"]
    read = sum(tally.files_of(PREDICTIONS).values())
    if counts.rows + filtered != read:
        raise RuntimeError(f"the join was given {read:,} rows and accounts for {counts.rows + filtered:,}")
    counts = replace(
        counts,
        filtered=filtered + own.pruned_rows,
        typed_columns=counts.typed_columns | tally.typed_columns,
        kept_values=counts.kept_values | tally.kept_values,
        of_ids=of_ids,
    )
    skipped = [name for table in join.tables.values() for name in table.skipped_files]
    doubts = [doubt for table in join.tables.values() for doubt in table.unread] + join.doubts
    return Counted(counts, join.inputs.pop(PREDICTIONS), skipped, doubts, join.inputs)


def _of_ids(tally: Tally) -> dict[str, int]:
    unmatched = {f"unmatched_{name}": tally.counts[name, "unmatched"] for name in ("labels", "baseline")}
    return {"repeated": tally.counts[PREDICTIONS, "repeated"], **unmatched}


def _statistics(spec: CountSpec, feed: RowSource, progress: Progress, statistics: Sequence[Statistic]) -> Counts:
    table = feed.table
    one_pass = feed.spark.count if feed.spark else partial(_pass_here, table, progress)
    progress(table.pruned_rows, table.rows)

    def every_pass() -> Counts:
        known = with_classes(spec, one_pass)
        if statistics:
            return one_pass(partial(RowCounter, known, statistics))
        if known.score_roles or known.counts_ranks:
            return count_with_scores(known, one_pass, table.rows if table.files else None)
        return one_pass(partial(RowCounter, known, statistics_of(known)))

    return settled(every_pass, table, spec)


def _pass_here(table: Table, progress: Progress, new_counter: Callable[[], ChunkCounter]) -> Counts:
    def chunks() -> Iterator[Chunk]:
        rows = table.pruned_rows
        for chunk in table.chunks():
            yield chunk
            rows += chunk.rows
            progress(rows, table.rows)

    return count_chunks(new_counter(), chunks())
