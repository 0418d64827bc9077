"""Count a table with the engine that the config names, and reconcile the rows with what the files promise."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from segmentgate.config.doubts import Doubt
from segmentgate.counting.answers import with_answers
from segmentgate.counting.census import Census, CrowdedError, refuse_by_census
from segmentgate.counting.choice import statistics_of
from segmentgate.counting.counter import RowCounter
from segmentgate.counting.counts import Counts, merged
from segmentgate.counting.histogram.passes import count_with_scores
from segmentgate.counting.listed_classes import with_classes
from segmentgate.counting.passes import Pass, in_step
from segmentgate.counting.statistics import Statistic
from segmentgate.counting.strata import with_strata
from segmentgate.plan.columns import CLUSTERS
from segmentgate.plan.spec import CountSpec
from segmentgate.rows.joins.joined import Joined
from segmentgate.rows.joins.shares import Tally
from segmentgate.rows.row_sources import PREDICTIONS, Frames, RowSource
from segmentgate.rows.stream import Progress, Stream, opened
from segmentgate.sources.memory import rereadable
from segmentgate.sources.table import InputFile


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
    return count_each([spec], data, progress, second, statistics)[0]


def count_each(
    specs: Sequence[CountSpec],
    data: Any = None,
    progress: Progress | None = None,
    second: Frames | None = None,
    statistics: Sequence[Statistic] = (),
) -> list[Counted]:
    """Candidates, whose specs differ only in the model that they judge, share each read of the table.

    Each has its own valid rows and its own counts, so the cells grow with their number and not as a power of it.
    """
    frames = {name: rereadable(table) for name, table in {PREDICTIONS: data, **(second or {})}.items()}
    with opened(specs, frames, progress or (lambda done, total: None)) as stream:
        counted = count_stream(stream, statistics)
    if stream.join:
        return [_of_join(counts, stream.join) for counts in counted]
    of_ids = Tally().of_ids if specs[0].ids.columns else {}
    return [_of_source(replace(counts, of_ids=of_ids), stream.source) for counts in counted]


def count_stream(stream: Stream, statistics: Sequence[Statistic] = ()) -> list[Counts]:
    """For a caller that goes through an open table again. Rows that never reach the stream are not accounted for."""
    return stream.settled(partial(_within_limits, stream, statistics))


def _within_limits(stream: Stream, statistics: Sequence[Statistic]) -> list[Counts]:
    table, feed = stream.source.table, partial(stream.feed, merge=merged)

    def counted(specs: Iterable[CountSpec]) -> list[Counts]:
        return in_step(
            [partial(_passes, spec, statistics, table.rows if table.files else None) for spec in specs], feed
        )

    with suppress(CrowdedError):
        return counted(stream.specs)
    clustered = any(each.name == CLUSTERS for each in statistics or statistics_of(stream.specs[0]))
    specs = [with_known_classes(spec, lambda new_sink: feed([new_sink])[0]) for spec in stream.specs]
    for census in feed([partial(Census, spec, clustered) for spec in specs]):
        refuse_by_census(census)
    return counted(replace(spec, cells_fit=True) for spec in specs)


def with_known_classes(spec: CountSpec, one_pass: Pass) -> CountSpec:
    return with_answers(with_classes(spec, one_pass), one_pass)


def _passes(spec: CountSpec, statistics: Sequence[Statistic], rows: int | None, one_pass: Pass) -> Counts:
    spec = with_known_classes(spec, one_pass)
    if statistics:
        return one_pass(partial(RowCounter, spec, statistics))
    if spec.score_roles or spec.counts_ranks:
        return with_strata(count_with_scores(spec, one_pass, rows), spec)
    return with_strata(one_pass(partial(RowCounter, spec, statistics_of(spec))), spec)


def _of_source(counts: Counts, source: RowSource) -> Counted:
    counts = replace(counts, filtered=counts.filtered + source.table.pruned_rows)
    return Counted(counts, source.inputs(dict(counts.rows_by_file)), source.table.skipped_files, source.table.unread)


def _of_join(counts: Counts, join: Joined) -> Counted:
    tally, own = join.tally, join.tables[PREDICTIONS]
    filtered = tally.counts[PREDICTIONS, "filtered"] + tally.of_ids["repeated"]
    read = sum(tally.files_of(PREDICTIONS).values())
    if counts.rows + filtered != read:
        raise RuntimeError(f"the join was given {read:,} rows and accounts for {counts.rows + filtered:,}")
    counts = replace(
        counts,
        filtered=filtered + own.pruned_rows,
        typed_columns=counts.typed_columns | tally.typed_columns,
        kept_values=counts.kept_values | tally.kept_values,
        of_ids=tally.of_ids,
    )
    skipped = [name for table in join.tables.values() for name in table.skipped_files]
    doubts = [doubt for table in join.tables.values() for doubt in table.unread] + join.doubts
    second = {name: files for name, files in join.inputs.items() if name != PREDICTIONS}
    return Counted(counts, join.inputs[PREDICTIONS], skipped, doubts, second)
