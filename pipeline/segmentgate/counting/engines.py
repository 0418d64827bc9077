"""Count a table with the engine that the config names, and reconcile the rows with what the files promise."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from segmentgate.counting.conventions import settled
from segmentgate.counting.counter import RowCounter
from segmentgate.counting.counts import Counts
from segmentgate.counting.rows import Request
from segmentgate.counting.score_counter import segmentations_to_score
from segmentgate.counting.spark import count_frame, count_pieces, is_spark_frame, read_with_spark
from segmentgate.errors import InputError
from segmentgate.sources.inputs import open_table
from segmentgate.sources.memory import memory_table
from segmentgate.sources.table import InputFile, Table

# Called with the rows counted so far and, where it is known, the number in all.
Progress = Callable[[int, int | None], None]


@dataclass(frozen=True)
class Counted:
    counts: Counts
    inputs: list[InputFile]
    skipped_files: list[str]
    unread: list[str]


def count(request: Request, data: Any = None, progress: Progress | None = None, *, scores: bool = True) -> Counted:
    """Count `data`, a table in memory or in Spark, or else the config's input."""
    config = request.config
    request = replace(request, ruled_out={})
    table = Table(files=[InputFile(None)])
    if data is None and config.engine == "spark" and (found := read_with_spark(config)):
        data, table.files = found
    if not is_spark_frame(data):
        table = (
            open_table(config, request.wanted, request.prune) if data is None else memory_table(data, request.wanted)
        )
    if scores:
        request = replace(request, scored=segmentations_to_score(config, table.rows))
    progress = progress or (lambda done, total: None)
    progress(table.pruned_rows, table.rows)
    if is_spark_frame(data):
        counts = count_frame(data, request)
    elif config.engine == "spark":
        counts = settled(lambda: count_pieces(table.pieces, request), table.pieces, request)
    else:
        counts = settled(lambda: _count_here(table, request, progress), table.pieces, request)
    counts = replace(counts, filtered=counts.filtered + table.pruned_rows)
    inputs = [
        replace(file, rows=counts.rows_by_file.get(file.path, 0)) if file.rows is None else file for file in table.files
    ]
    if is_spark_frame(data):
        return Counted(counts, [replace(file, rows=None) if file.path else file for file in inputs], [], [])
    if (promised := sum(file.rows or 0 for file in inputs)) != counts.rows:
        raise InputError(
            f"the input promises {promised:,} rows, but {counts.rows:,} were found. "
            "Check that nothing was writing to it, and run again."
        )
    return Counted(counts, inputs, table.skipped_files, table.unread)


def _count_here(table: Table, request: Request, progress: Progress) -> Counts:
    counter = RowCounter(request)
    for piece in table.pieces:
        for chunk in piece.chunks():
            counter.add(chunk)
            progress(table.pruned_rows + counter.rows_by_file.total(), table.rows)
    return counter.counts()
