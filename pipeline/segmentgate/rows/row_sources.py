"""A table as the engines take it: in pieces that any machine can read, or as a Spark DataFrame."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from segmentgate.errors import InputError
from segmentgate.plan.spec import CountSpec
from segmentgate.rows.selection import prune
from segmentgate.rows.spark import (
    OnSpark,
    connectors_for,
    is_spark_frame,
    on_spark,
    pieces_on_spark,
    spark_columns,
    through_connectors,
)
from segmentgate.sources.files import entry_at
from segmentgate.sources.inputs import column_names, open_table
from segmentgate.sources.memory import memory_columns, memory_table
from segmentgate.sources.table import InputFile, RuledOut, Table

# The tables that a caller handed over, by name. Those that it lacks are read from their files.
Frames = Mapping[str, Any]
PREDICTIONS = "predictions"


@dataclass
class RowSource:
    table: Table
    # Set where Spark does the reading.
    spark: OnSpark | None = None

    def __post_init__(self) -> None:
        self.spark = self.spark and self.spark.knowing(self.table.ruled_out)

    @classmethod
    def open(cls, spec: CountSpec, data: Any, *, second: bool = False) -> "RowSource":
        """`data` is a table in memory or in Spark, or None for the spec's source. A `second` table is read whole."""
        if is_spark_frame(data):
            return cls(Table(files=[InputFile(None)]), on_spark(data, spec.wanted))
        if data is not None:
            table = memory_table(data, spec.wanted)
            # A second table in memory is read here, and handed to Spark afterwards.
            return cls(table, pieces_on_spark(table.pieces) if spec.on_spark and not second else None)
        ruled_out: RuledOut = {}  # The names of partitions tell too.
        pruner = partial(prune, spec.selecting_by() if second else spec, ruled_out)
        connectors = connectors_for(spec.source) if spec.on_spark else None
        table = open_table(spec.source, spec.wanted, pruner, locate=connectors.entry_at if connectors else entry_at)
        table.ruled_out = ruled_out
        if connectors:
            return cls(table, through_connectors(table.pieces, connectors, spec.source.verify_checksums))
        return cls(table, pieces_on_spark(table.pieces) if spec.on_spark else None)

    def inputs(self, rows_by_file: dict[str | None, int]) -> list[InputFile]:
        """The files with their rows, which must be those that they promised."""
        found = sum(rows_by_file.values()) + self.table.pruned_rows
        if self.spark and not self.table.pieces:
            return [InputFile(None, rows=found)]
        inputs = [
            replace(file, rows=rows_by_file.get(file.path, 0)) if file.rows is None else file
            for file in self.table.files
        ]
        if (promised := sum(file.rows or 0 for file in inputs)) != found:
            raise InputError(
                f"the input promises {promised:,} rows, but {found:,} were found. "
                "Check that nothing was writing to it, and run again."
            )
        return inputs


def columns_of(spec: CountSpec, data: Any, expected: Collection[str], *, in_any_file: bool = False) -> list[str]:
    if data is None:
        connectors = connectors_for(spec.source) if spec.on_spark else None
        locate = connectors.entry_at if connectors else entry_at
        return column_names(
            spec.source, expected, in_any_file=in_any_file, locate=locate, kept=(spec.wanted, partial(prune, spec, {}))
        )
    return spark_columns(data) if is_spark_frame(data) else memory_columns(data)
