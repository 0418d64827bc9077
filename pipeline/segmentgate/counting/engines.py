"""Count a table with the engine that the config names, and reconcile the rows with what the files promise."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from segmentgate.counting.closer import count_with_scores
from segmentgate.counting.conventions import settled
from segmentgate.counting.counter import ChunkCounter, Pass, RowCounter
from segmentgate.counting.counts import Counts
from segmentgate.counting.rows import prune
from segmentgate.counting.spark import frame_pass, is_spark_frame, pieces_pass, read_with_spark
from segmentgate.counting.spec import CountSpec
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


def count(spec: CountSpec, data: Any = None, progress: Progress | None = None) -> Counted:
    """Count `data`, a table in memory or in Spark, or else the spec's source."""
    spec, progress = replace(spec, ruled_out={}), progress or (lambda done, total: None)
    files = [InputFile(None)]
    if data is None and spec.on_spark and (found := read_with_spark(spec.source)):
        data, files = found
    if is_spark_frame(data):
        counts = _statistics(spec, frame_pass(data, spec.wanted), None)
        return Counted(counts, [file if file.path else InputFile(None, rows=counts.rows) for file in files], [], [])
    table = (
        open_table(spec.source, spec.wanted, partial(prune, spec)) if data is None else memory_table(data, spec.wanted)
    )
    progress(table.pruned_rows, table.rows)
    one_pass = pieces_pass(table.pieces) if spec.on_spark else partial(_pass_here, table, progress)
    return _reconciled(settled(lambda: _statistics(spec, one_pass, table.rows), table.pieces, spec), table)


def _statistics(spec: CountSpec, one_pass: Pass, rows: int | None) -> Counts:
    return count_with_scores(spec, one_pass, rows) if spec.score_roles else one_pass(partial(RowCounter, spec))


def _pass_here(table: Table, progress: Progress, new_counter: Callable[[], ChunkCounter]) -> Counts:
    counter, rows = new_counter(), table.pruned_rows
    for chunk in (chunk for piece in table.pieces for chunk in piece.chunks()):
        counter.add(chunk)
        if counter.done:
            break
        rows += chunk.rows
        progress(rows, table.rows)
    return counter.counts()


def _reconciled(counts: Counts, table: Table) -> Counted:
    counts = replace(counts, filtered=counts.filtered + table.pruned_rows)
    inputs = [
        replace(file, rows=counts.rows_by_file.get(file.path, 0)) if file.rows is None else file for file in table.files
    ]
    if (promised := sum(file.rows or 0 for file in inputs)) != counts.rows:
        raise InputError(
            f"the input promises {promised:,} rows, but {counts.rows:,} were found. "
            "Check that nothing was writing to it, and run again."
        )
    return Counted(counts, inputs, table.skipped_files, table.unread)
