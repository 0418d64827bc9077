"""The Spark engine. Executors feed the same sinks, so no rule is written twice, and only results come back.

A task hands over its result once, so one that fails and is retried is not counted twice.
"""

import os
import pickle
import re
import shutil
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial, reduce
from importlib.util import find_spec
from itertools import groupby
from operator import itemgetter
from typing import Any, NamedTuple

import polars as pl
import pyarrow as pa

from segmentgate.config.shaping import Source
from segmentgate.errors import InputError
from segmentgate.rows.sinks import Result
from segmentgate.sources.delta import DeltaPiece, not_on_spark
from segmentgate.sources.files import Entry, needs_connector
from segmentgate.sources.hadoop import Connectors
from segmentgate.sources.memory import BATCH_ROWS, LazyPiece, from_arrow, gathered
from segmentgate.sources.parquet import ParquetPiece
from segmentgate.sources.paths import Path, with_leaves
from segmentgate.sources.table import (
    Chunk,
    Located,
    Piece,
    RuledOut,
    Wanted,
    chunked,
    followed,
    locate_paths,
    raw,
    selected,
)

_RESULT = "result binary"
_ITEM = "part int, item binary"
_MERGING_TASKS = 8
_UNREADABLE = re.compile(r"\[FAILED_READ_FILE[\w.]*\] Encountered error while reading file (\S+?)\.?\s")
_DAMAGE = re.compile(
    r"Checksum(Exception| error)|checksum verification failed|can not read class|ParquetDecodingException"
)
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
    return list(filter(needs_connector, source.input))


def connectors_for(source: Source) -> Connectors | None:
    """The session's connectors, if it takes those to reach the input."""
    if not (foreign := connector_inputs(source)):
        return None
    if len(foreign) < len(source.input):
        raise InputError(f"{foreign[0]} is read by Spark's connectors and the other inputs are not. Use one kind.")
    session = _session()
    if type(session).__module__.startswith("pyspark.sql.connect"):
        raise InputError(
            f"Spark Connect cannot list every file of {foreign[0]}, so rows could be left out unseen. Give a URL that "
            "starts with s3://, gs:// or az://, or load it with Spark and pass the DataFrame to segmentgate.evaluate."
        )
    return Connectors(session._jvm.org.apache.hadoop.fs, session._jsparkSession.sessionState().newHadoopConf())


@dataclass(frozen=True)
class OnSpark:
    """A DataFrame, and how a task makes chunks of its batches."""

    frame: Any
    chunks: Callable[[Batches], Iterator[Chunk]]

    def knowing(self, ruled_out: RuledOut) -> "OnSpark":
        """Each task starts from what has been ruled out here by the time that it is sent."""
        chunks = self.chunks
        return OnSpark(self.frame, lambda batches: (replace(chunk, ruled_out=ruled_out) for chunk in chunks(batches)))

    def reduced(self, work: Callable[[Iterator[Chunk]], Result], merge: Callable[[Result, Result], Result]) -> Result:
        """Each task works on its own chunks, and the results are merged, partly on the executors."""
        chunks = self.chunks  # The tasks must not hold the DataFrame, which cannot be sent to them.

        def merged(results: Iterable[bytes]) -> Result:
            return reduce(merge, map(_outcome, results), work(iter(())))

        def merge_partition(batches: Batches) -> Result:
            return merged(result for batch in batches for result in batch["result"].to_pylist())

        parts = self.frame.mapInArrow(_as_task(lambda batches: work(chunks(batches))), _RESULT)
        results = _collected(parts.repartition(_MERGING_TASKS).mapInArrow(_as_task(merge_partition), _RESULT))
        return merged(row.result for row in results)


def _collected(frame: Any) -> list[Any]:
    """A damaged file is the input's fault, and any other failure the cluster's."""
    try:
        return list(frame.collect())
    except Exception as error:  # Py4J, PySpark and Spark Connect each have their own.
        if (file := _UNREADABLE.search(str(error))) and _DAMAGE.search(str(error)):
            raise InputError(
                f"{file[1]} is damaged: a page is broken, or fails its checksum. Write it again."
            ) from None
        raise


def pieces_on_spark(pieces: Sequence[Piece]) -> OnSpark | None:
    """Each task reads its own pieces, through the same readers as one machine does."""
    for piece in pieces:
        if isinstance(piece, DeltaPiece):
            raise not_on_spark(piece.path)
        if isinstance(piece, LazyPiece):
            raise InputError("`engine: spark` counts files or a Spark DataFrame. For this table, remove it.")
    if not pieces:
        return None

    def chunks(batches: Batches) -> Iterator[Chunk]:
        for batch in batches:
            for index in batch["id"].to_pylist():
                yield from pieces[index].chunks()

    return OnSpark(_session().range(len(pieces), numPartitions=len(pieces)), chunks)


class _Part(NamedTuple):
    """What a task must know of a file that Spark reads for it."""

    identity: str
    # Files that have one schema share a scan, whose columns stand in a struct of this name.
    scan: str
    located: Located
    paths: list[Path]
    partitions: dict[str, str | None]

    def frame(self, rows: pa.RecordBatch) -> pl.DataFrame:
        stored = from_arrow(pa.RecordBatch.from_struct_array(rows[self.scan]))
        return followed(selected(stored, self.located, self.partitions), self.paths)


def through_connectors(pieces: Sequence[Piece], connectors: Connectors, verify_checksums: bool) -> OnSpark | None:
    """Spark fetches and decodes the files that were chosen. It lists no folder, and reads no partition's name."""
    scans: dict[object, tuple[str, list[str], list[Entry]]] = {}
    parts: dict[str, _Part] = {}
    for piece in pieces:
        if not isinstance(piece, ParquetPiece):
            raise InputError("through Spark's connectors only Parquet is read. Pass other tables as a DataFrame.")
        name, _, files = scans.setdefault((piece.schema, *piece.columns), (f"s{len(scans)}", piece.columns, []))
        for file in (run.file for run in piece.runs):
            if (url := connectors.url_of(file)) not in parts:
                parts[url] = _Part(file.identity, name, piece.located_in_columns, piece.paths, file.partitions)
                files.append(file)
    if not parts:
        return None
    frames = [_scan(*scan, verify_checksums) for scan in scans.values()]
    rows = reduce(lambda a, b: a.unionByName(b, allowMissingColumns=True), frames)
    # A number is far cheaper to send with each row than a URL is.
    numbers = _session().createDataFrame(pa.table({"url": list(parts), "part": range(len(parts))}))
    frame = rows.join(numbers.hint("broadcast"), "url").drop("url")
    return OnSpark(frame, partial(_chunks_of_parts, list(parts.values())))


def _scan(name: str, columns: Sequence[str], files: Sequence[Entry], verify_checksums: bool) -> Any:
    from pyspark.errors import AnalysisException
    from pyspark.sql.functions import col, struct

    if hidden := next((file for file in files if file.hidden), None):
        raise InputError(f"Spark does not read {hidden.location}, since its name starts with _ or a dot. Rename it.")
    options = {
        "parquet.page.verify-checksum.enabled": verify_checksums,
        "ignoreCorruptFiles": False,
        "ignoreMissingFiles": False,
        "mergeSchema": False,
        "recursiveFileLookup": True,  # With this, Spark looks for no partitions.
    }
    literal = (re.sub(r"[*?\[\]{}\\]", r"\\\g<0>", file.location) for file in files)
    try:
        frame = _session().read.options(**options).parquet(*literal)
        stored = struct(*(col("`" + column.replace("`", "``") + "`") for column in columns))
        return frame.select(stored.alias(name), frame.metadataColumn("_metadata")["file_path"].alias("url"))
    except AnalysisException as error:
        raise InputError(f"Spark cannot read {files[0].location}: {str(error).splitlines()[0]}") from None


def _chunks_of_parts(parts: Sequence[_Part], batches: Batches) -> Iterator[Chunk]:
    def frames() -> Iterator[tuple[str, pl.DataFrame]]:
        for batch in batches:
            runs = pl.Series(batch["part"]).rle().struct.unnest()
            for (rows, number), end in zip(runs.rows(), runs["len"].cum_sum(), strict=True):
                yield parts[number].identity, parts[number].frame(batch.slice(end - rows, rows))

    return chunked(frames(), BATCH_ROWS)


def _arrow_type(field: Any) -> pa.DataType:
    from pyspark.sql.pandas.types import to_arrow_type

    return to_arrow_type(field.dataType, timezone="UTC")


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

    chosen = (numbered[int(position)].alias(f"w{index}") for index, position in enumerate(located.values()))
    return OnSpark(numbered.select(*chosen), chunks)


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
        yield matched.where("has_rows"), [bytes(row.item) for row in _collected(matched.where("not has_rows"))]
    finally:
        matched.unpersist()


def _as_task(work: Callable[[Batches], object]) -> Callable[[Batches], Batches]:
    def task(batches: Batches) -> Batches:
        try:
            outcome = work(batches)
        except InputError as error:  # Sent as a result: a retry would not help, and Spark would bury the message.
            outcome = error
        yield pa.record_batch({"result": pa.array([pickle.dumps(outcome)], pa.binary())})

    return task


def _outcome(result: bytes) -> Any:
    outcome = pickle.loads(result)
    if isinstance(outcome, InputError):
        raise outcome
    return outcome
