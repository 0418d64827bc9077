"""Real Iceberg tables, written by PyIceberg."""

import pickle
import shutil
from datetime import date
from pathlib import Path

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyiceberg.catalog.sql import SqlCatalog
from pyiceberg.manifest import DataFile, DataFileContent, FileFormat, ManifestContent, ManifestWriterV2
from pyiceberg.typedef import Record
from pyiceberg.types import StringType

from segmentgate.config.shaping import Csv, Source
from segmentgate.sources.inputs import open_table
from tests.sources.tally import Tally, refusal, segments, spoil_rows
from tests.support import outcomes

TODAY = date(2026, 3, 10)
TABLE = "lake/scores/t"


@pytest.fixture
def table(project):
    catalog = SqlCatalog("tests", uri="sqlite:///:memory:", warehouse=(project.folder / "lake").as_uri())
    catalog.create_namespace("scores")
    old = outcomes(tp=1, fn=2, region="x", day=date(2026, 1, 1)).to_arrow()
    table = catalog.create_table("scores.t", old.schema)
    table.append(old)
    table.append(outcomes(tp=4, fp=1, region="y", day=TODAY).to_arrow())
    with table.update_schema() as schema:
        schema.rename_column("region", "g")
    with table.update_schema() as schema:
        schema.add_column("region", StringType())
    table.delete("label = 0")
    yield table
    catalog.close()


def test_deleted_rows_are_gone_and_a_renamed_column_keeps_its_values(project, table):
    first = str(min(Path(TABLE).glob("metadata/00001-*.json")))
    assert segments([TABLE, f"{TABLE}/"]) == {"x": 3, "y": 4}
    assert segments(TABLE, "region") == {None: 7}
    assert segments(first, "region") == {"x": 3}
    assert "Name just one" in refusal(f"{TABLE}/metadata/*.json")
    assert "table's own folder" in refusal(f"{TABLE}/data")
    project.command("init", TABLE).expect(0)


class _DeletesWriter(ManifestWriterV2):
    def content(self):
        return ManifestContent.DELETES


def commit_deletes(table, monkeypatch, content):
    """As Spark's merge-on-read does. PyIceberg itself rewrites the part."""
    part = max(table.scan().plan_files(), key=lambda task: task.file.record_count).file.file_path
    ids = [{"PARQUET:field_id": str(number)} for number in (2147483546, 2147483545)]
    schema = pa.schema(
        [pa.field("file_path", pa.string(), metadata=ids[0]), pa.field("pos", pa.int64(), metadata=ids[1])]
    )
    path = Path(TABLE, "data/deletes.parquet").absolute()
    pq.write_table(pa.table([[part, part], [0, 2]], schema=schema), path)
    about = {"file_path": path.as_uri(), "record_count": 2, "file_size_in_bytes": path.stat().st_size}
    deletes = DataFile.from_args(content=content, file_format=FileFormat.PARQUET, partition=Record(), **about)
    monkeypatch.setattr("pyiceberg.manifest.ManifestWriterV2", _DeletesWriter)
    with table.transaction() as change, change.update_snapshot().fast_append() as snapshot:
        snapshot.append_data_file(deletes)


def test_position_deletes_are_applied(table, monkeypatch):
    commit_deletes(table, monkeypatch, DataFileContent.POSITION_DELETES)
    assert segments(TABLE) == {"x": 3, "y": 2}


def test_equality_deletes_are_refused_by_name(table, monkeypatch):
    commit_deletes(table, monkeypatch, DataFileContent.EQUALITY_DELETES)
    assert "equality deletes" in refusal(TABLE)


def test_parts_outside_the_window_are_counted_and_not_opened(table):
    oldest = min(table.scan().plan_files(), key=lambda task: task.file.record_count).file.file_path
    path = Path(TABLE, "data", oldest.rpartition("/")[2])
    spoil_rows(path)
    assert "is damaged" in refusal(TABLE)
    path.unlink()
    assert "is missing" in refusal(TABLE)
    tally = Tally(TABLE, window={"column": "day", "days": 1})
    assert (tally.kept, tally.filtered) == (4, 3)
    assert Tally(TABLE, filter={"g": "y"}).filtered == 3


def test_a_piece_can_be_sent_to_an_executor(table):
    opened = open_table(Source((TABLE,), Csv()), {"g": "here"}, lambda values: pl.Series([True] * len(values)))
    (piece,) = pickle.loads(pickle.dumps(opened.pieces))
    assert sum(chunk.rows for chunk in piece.chunks()) == 7


def test_a_moved_table_is_read_and_two_newest_versions_are_refused(table):
    shutil.move(TABLE, "moved")
    assert Tally("moved").kept == 7
    newest = max(Path("moved/metadata").glob("*.json"))
    shutil.copy(newest, newest.with_name(f"{newest.name[:5]}-rival.metadata.json"))
    assert "only its catalog knows" in refusal("moved")
