"""The Spark engine. Executors run the Polars counter, so no rule is written twice, and only counts come back.

A task hands over its counts once, as its result, so one that fails and is retried is not counted twice.
"""

import os
import pickle
import shutil
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial, reduce
from importlib.util import find_spec
from itertools import groupby
from operator import itemgetter
from typing import Any

import pyarrow as pa

from segmentgate.config.fields import URL
from segmentgate.config.shaping import Source
from segmentgate.counting.counts import Counts, merged
from segmentgate.counting.passes import ChunkCounter, count_chunks
from segmentgate.errors import InputError
from segmentgate.sources.delta import DeltaPiece
from segmentgate.sources.files import SCHEMES
from segmentgate.sources.memory import LazyPiece, from_arrow, gathered
from segmentgate.sources.paths import with_leaves
from segmentgate.sources.table import Chunk, InputFile, Piece, Wanted, followed, locate_paths, raw

_RESULT = "counts binary"
_ITEM = "part int, item binary"
_MERGING_TASKS = 8
_TABLE_LOGS = ("_delta_log/*.json", "metadata/*.metadata.json")
Batches = Iterator[pa.RecordBatch]


def is_spark_frame(data: object) -> bool:
    return type(data).__module__.startswith("pyspark.sql")


def _session() -> Any:
    if find_spec("pyspark") is None:
        raise InputError('`engine: spark` needs the extra `spark`. From the checkout, run: pip install ".[spark]".')
    from pyspark.sql import SparkSession

    if active := SparkSession.getActiveSession():
        return active
    if not ({"JAVA_HOME", "SPARK_REMOTE", "PYSPARK_GATEWAY_PORT"} & os.environ.keys() or shutil.which("java")):
        raise InputError("`engine: spark` needs Java 17 or later. Install it, and put it on PATH or in JAVA_HOME.")
    os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
    return SparkSession.builder.getOrCreate()


def connector_inputs(source: Source) -> list[str]:
    """The inputs in stores that only the cluster's connectors reach, such as hdfs:// or s3a://."""
    return [name for name in source.input if URL.match(name) and name.partition(":")[0] not in SCHEMES]


def read_with_spark(source: Source) -> tuple[Any, list[InputFile]] | None:
    """The input as Parquet, if it takes Spark's connectors to read it."""
    if not (foreign := connector_inputs(source)):
        return None
    if len(foreign) < len(source.input):
        raise InputError(f"{foreign[0]} is read by Spark's connectors and the other inputs are not. Use one kind.")
    session = _session()
    from pyspark.errors import AnalysisException

    _refuse_managed_tables(session, foreign)
    paths = list(dict.fromkeys(foreign))
    try:
        # Spark Connect reads the session's settings anew for each query, so the frame must carry its own types.
        frame = session.read.schema(_schema_with_text_partitions(session, paths)).parquet(*paths)
        return frame, [InputFile(name) for name in sorted(frame.inputFiles())]
    except AnalysisException as error:
        raise InputError(f"Spark cannot read {foreign[0]} as Parquet: {str(error).splitlines()[0]}") from None


def _schema_with_text_partitions(session: Any, paths: Sequence[str]) -> Any:
    """Left to itself, Spark takes the partitions 007 and 7 for one number."""
    setting = "spark.sql.sources.partitionColumnTypeInference.enabled"
    earlier = session.conf.get(setting)
    session.conf.set(setting, "false")
    try:
        return session.read.option("mergeSchema", "true").parquet(*paths).schema
    finally:
        session.conf.set(setting, earlier)


def _refuse_managed_tables(session: Any, locations: Sequence[str]) -> None:
    """Their files hold deleted rows, so neither a table nor a folder inside one may be read as Parquet."""
    from pyspark.errors import AnalysisException

    named = dict.fromkeys(location.rstrip("/") for location in locations)
    above = dict.fromkeys(folder for location in named for folder in _folders_above(location))
    for folder in named | above:
        # Credentials may reach the input and not the folders above it, and each connector has its own way to say so.
        absent = AnalysisException if folder in named else Exception
        for log in _TABLE_LOGS:
            try:
                # Spark Connect looks for the files only when it is asked something about them.
                session.read.format("binaryFile").load(f"{folder}/{log}").inputFiles()
            except absent:
                continue
            raise _managed_table(folder)


def _folders_above(location: str) -> Iterator[str]:
    """Those that could be a table's own, which a partition is not."""
    scheme, _, path = location.partition("://")
    while "/" in path and (path := path.rpartition("/")[0]):
        if "=" not in path.rpartition("/")[2]:
            yield f"{scheme}://{path}"


def _managed_table(location: object) -> InputError:
    return InputError(
        f"`engine: spark` does not open a Delta or Iceberg table such as {location}. "
        "Load it with Spark, and pass the DataFrame to segmentgate.evaluate."
    )


@dataclass(frozen=True)
class OnSpark:
    """A DataFrame, and how a task makes chunks of its batches."""

    frame: Any
    chunks: Callable[[Batches], Iterator[Chunk]]

    def count(self, new_counter: Callable[[], ChunkCounter]) -> Counts:
        chunks = self.chunks  # The tasks must not hold the DataFrame, which cannot be sent to them.

        def count_partition(batches: Batches) -> Counts:
            return count_chunks(new_counter(), chunks(batches))

        def merge_partition(batches: Batches) -> Counts:
            return _merged((result for batch in batches for result in batch["counts"].to_pylist()), new_counter())

        parts = self.frame.mapInArrow(_as_task(count_partition), _RESULT)
        results = parts.repartition(_MERGING_TASKS).mapInArrow(_as_task(merge_partition), _RESULT).collect()
        return _merged((row.counts for row in results), new_counter())


def pieces_on_spark(pieces: Sequence[Piece]) -> OnSpark | None:
    """Each task reads its own pieces, through the same readers as one machine does."""
    for piece in pieces:
        if isinstance(piece, DeltaPiece):
            raise _managed_table(piece.path)
        if isinstance(piece, LazyPiece):
            raise InputError("`engine: spark` counts files or a Spark DataFrame. For this table, remove it.")
    if not pieces:
        return None

    def chunks(batches: Batches) -> Iterator[Chunk]:
        for batch in batches:
            for index in batch["id"].to_pylist():
                yield from pieces[index].chunks()

    return OnSpark(_session().range(len(pieces), numPartitions=len(pieces)), chunks)


def _arrow_type(field: Any) -> pa.DataType:
    from pyspark.sql.pandas.types import to_arrow_type

    return to_arrow_type(field.dataType)


def spark_columns(frame: Any) -> list[str]:
    return with_leaves(
        (field.name, _arrow_type(field) if field.dataType.typeName() == "struct" else None) for field in frame.schema
    )


def on_spark(frame: Any, wanted: Wanted) -> OnSpark:
    located, paths = locate_paths(wanted, frame.columns, [], "the Spark DataFrame")
    # By position: Spark would take a dot or a backtick in a name for syntax.
    numbered = frame.toDF(*(f"c{position}" for position in range(len(frame.columns))))
    names = [raw(name) for name in located]
    if paths:  # One that leads nowhere is refused before a job starts.
        starts = {raw(path.name): _arrow_type(frame.schema[located[path.name]]) for path in paths}
        followed(from_arrow(pa.schema(starts).empty_table()), paths)

    def chunks(batches: Batches) -> Iterator[Chunk]:
        for chunk in gathered(batch.rename_columns(names) for batch in batches):
            yield replace(chunk, frame=followed(chunk.frame, paths))

    selected = (numbered[int(position)].alias(f"w{index}") for index, position in enumerate(located.values()))
    return OnSpark(numbered.select(*selected), chunks)


@contextmanager
def shuffled(
    remote: Sequence[tuple[OnSpark, Callable[[Iterator[Chunk]], Iterator[tuple[int, bytes]]]]],
    local: Sequence[tuple[int, bytes]],
    parts: int,
    match: Callable[[Iterator[bytes]], Iterator[tuple[bool, bytes]]],
) -> Iterator[tuple[Any, list[bytes]]]:
    """Spark brings the items of each part together, and a task matches them.

    Gives a DataFrame of the results that hold rows, which stays on the cluster, and the other results.
    """

    def scatter_partition(
        chunks: Callable[[Batches], Iterator[Chunk]],
        scatter: Callable[[Iterator[Chunk]], Iterator[tuple[int, bytes]]],
        batches: Batches,
    ) -> Batches:
        for part, item in scatter(chunks(batches)):
            yield pa.record_batch({"part": pa.array([part], pa.int32()), "item": pa.array([item], pa.binary())})

    def match_partition(batches: Batches) -> Batches:
        rows = (row for batch in batches for row in zip(batch["part"].to_pylist(), batch["item"], strict=True))
        for _, own in groupby(rows, itemgetter(0)):
            for has_rows, item in match(item.as_py() for _, item in own):
                yield pa.record_batch({"has_rows": [has_rows], "item": pa.array([item], pa.binary())})

    frames = [each.frame.mapInArrow(partial(scatter_partition, each.chunks, work), _ITEM) for each, work in remote]
    frames += [frames[0].sparkSession.createDataFrame(local, _ITEM)] if local else []
    by_part = reduce(lambda a, b: a.union(b), frames).repartition(parts, "part").sortWithinPartitions("part")
    matched = by_part.mapInArrow(match_partition, "has_rows boolean, item binary").persist()
    try:
        yield matched.where("has_rows"), [bytes(row.item) for row in matched.where("not has_rows").collect()]
    finally:
        matched.unpersist()


def _as_task(work: Callable[[Batches], Counts]) -> Callable[[Batches], Batches]:
    def task(batches: Batches) -> Batches:
        try:
            outcome: Counts | InputError = work(batches)
        except InputError as error:  # Sent as a result: a retry would not help, and Spark would bury the message.
            outcome = error
        yield pa.record_batch({"counts": pa.array([pickle.dumps(outcome)], pa.binary())})

    return task


def _merged(results: Iterable[bytes], empty: ChunkCounter) -> Counts:
    total = empty.counts()
    for result in results:
        outcome = pickle.loads(result)
        if isinstance(outcome, InputError):
            raise outcome
        total = merged([total, outcome])
    return total
