"""Delta tables are read through their log."""

import json
from datetime import UTC, date, datetime

import numpy as np
import polars as pl
import pytest
from deltalake import DeltaTable

from segmentgate.sources import delta
from tests.sources.delta_log import VECTOR_FILE, Log
from tests.sources.tally import Tally, refusal, segments, spoil_rows
from tests.support import joined, outcomes

TABLE = joined(
    outcomes(tp=1, g="007", day=date(2026, 3, 9), k=1),
    outcomes(fn=2, g="a b/c", day=date(2026, 3, 10), k=2),
    outcomes(tn=4, g=None, day=date(2026, 1, 1), k=3),
)
WINDOW = {"column": "day", "days": 2}
MAPPED = {"configuration": {"delta.columnMapping.mode": "name"}}


@pytest.fixture
def table(project):
    TABLE.write_delta("d", delta_write_options={"partition_by": ["day", "g", "k"]})
    return DeltaTable("d")


def test_only_current_rows_count(project):
    outcomes(fn=9, g="old").write_delta("d")
    joined(outcomes(tp=1, g="x"), outcomes(tp=2, g="y")).write_delta("d", mode="overwrite")
    outcomes(tp=4, g="z").write_delta("d", mode="append")
    log = DeltaTable("d")
    log.delete("g = 'y'")
    log.create_checkpoint()
    project.write("d/uncommitted.parquet", outcomes(fn=9, g="lost"))
    assert segments(["d", "d/"]) == {"x": 1, "z": 4}


def test_a_column_added_later_is_null_in_older_rows(project):
    outcomes(tp=1).write_delta("d")
    outcomes(tp=2, g="x").write_delta("d", mode="append", delta_write_options={"schema_mode": "merge"})
    assert segments("d") == {None: 1, "x": 2}


@pytest.mark.parametrize(
    ("rule", "kept"),
    [
        ({}, {"007": 1, "a b/c": 2, None: 4}),
        ({"filter": {"g": [None, "007"]}}, {"007": 1, None: 4}),
        ({"filter": {"G": ["a b/c"]}}, {"a b/c": 2}),
        ({"filter": {"k": ["1.0", 3], "label": [1]}}, {"007": 1}),
        ({"filter": {"g": ["7"]}}, {}),
        ({"window": WINDOW}, {"007": 1, "a b/c": 2}),
    ],
)
@pytest.mark.parametrize("options", [{}, MAPPED], ids=["plain", "column mapping"])
def test_partitions_select_rows(project, options, rule, kept):
    TABLE.write_delta("d", delta_write_options={"partition_by": ["day", "g", "k"]} | options)
    tally = Tally("d", segments=["g"], **rule)
    assert (tally.by("g"), tally.filtered) == (kept, 7 - sum(kept.values()))


@pytest.mark.parametrize("content", [None, b"", b"not Parquet at all"], ids=["gone", "empty", "spoilt"])
def test_a_damaged_part_is_named(project, table, content):
    (old,) = project.folder.glob("d/day=2026-01-01/**/*.parquet")
    old.unlink() if content is None else old.write_bytes(content)
    assert old.name in refusal("d")


def test_partitions_left_out_are_counted_without_being_read(project, table):
    (old,) = project.folder.glob("d/day=2026-01-01/**/*.parquet")
    spoil_rows(old)
    tally = Tally("d", window=WINDOW)
    assert (tally.kept, tally.filtered) == (3, 4)
    assert f"{old.name} is damaged" in refusal("d")
    assert "cannot read the Delta table" in refusal("d", verify_checksums=False)


def test_a_partition_without_a_date_does_not_vanish(project):
    undated = joined(TABLE, outcomes(fn=8).with_columns(day=pl.lit(None, pl.Date)))
    undated.write_delta("d", delta_write_options={"partition_by": ["day"]})
    assert "has no date in at least 8 rows" in refusal("d", window=WINDOW)


def test_an_emptied_table_has_no_rows(project, table):
    table.delete()
    project.configure(input="d").command("run").expect(2, "no rows")


@pytest.mark.parametrize(
    ("values", "wanted"),
    [
        (["it's", "it"], "it's"),
        (["a\\b", "ab"], "a\\b"),
        (["a''b", "a'b"], "a''b"),
        (["a\\'b", "a'b"], "a\\'b"),
        ([True, False], True),
        ([-1, 1], -1),
        ([0.7, 0.1], 0.7),
        ([None, 1], None),
        ([datetime(2026, 1, 1, hour, tzinfo=UTC) for hour in (1, 2)], "2026-01-01 01:00:00"),
    ],
)
def test_a_partition_of_any_name_and_type_selects_as_a_column_does(project, values, wanted):
    name = 'The "a.b"'
    rows = outcomes(tp=3).with_columns(pl.Series(name, [*values, values[1]]))
    rows.write_delta("d", delta_write_options={"partition_by": [name]} | MAPPED)
    tallies = [Tally(data, filter={name: [wanted]}) for data in ("d", rows)]
    assert [(tally.kept, tally.filtered) for tally in tallies] == [(1, 2), (1, 2)]


@pytest.mark.parametrize("blank", ["", None])
def test_a_blank_partition_is_the_missing_value(project, blank):
    log = Log(outcomes(tp=1, g="x"), "deletionVectors", partition_by=["g"])
    log.add("blank.parquet", outcomes(tp=1, g=blank))
    log.add("x.parquet", outcomes(tp=2, g="x"))
    assert segments("d", filter={"g": [None]}) == {None: 1}
    assert segments("d", filter={"g": ["x"]}) == {"x": 2}


def test_a_mapped_column_is_read_under_its_present_name(project):
    outcomes(fn=2).write_delta("d", delta_write_options=MAPPED)
    commit = project.folder / "d/_delta_log/00000000000000000000.json"
    (metadata,) = (line for line in commit.read_text().splitlines() if line.startswith('{"metaData"'))
    swapped = metadata.replace("label", "@").replace("prediction", "label").replace("@", "prediction")
    assert Tally("d").matrix() == {("1", "0"): 2}
    project.write("d/_delta_log/00000000000000000001.json", swapped)
    assert Tally("d").matrix() == {("0", "1"): 2}


def test_a_v2_checkpoint_is_read_with_its_sidecar(project):
    log = Log(outcomes(tp=1, g="x"), "v2Checkpoint")
    old = log.add("old.parquet", outcomes(fn=9, g="old"))
    log.commit({"remove": {"path": old["path"], "dataChange": True}})
    first = log.add("x.parquet", outcomes(tp=1, g="x"))
    log.checkpoint(first, log.add("y.parquet", outcomes(tp=2, g="y")))
    log.add("z.parquet", outcomes(tp=4, g="z"))
    assert segments("d") == {"x": 1, "y": 2, "z": 4}


@pytest.mark.parametrize(("inline", "stats"), [(False, True), (True, False)], ids=["in a file", "inline, no counts"])
def test_a_row_deleted_by_a_deletion_vector_is_never_counted(project, inline, stats):
    """Only the deleted rows are hits, so one that came back, or a neighbour that went in its place, would show."""
    rng, size = np.random.default_rng(0), 1_200_000
    deleted = np.unique([0, size - 1, *rng.integers(0, size, 3_000)])
    hits = np.isin(np.arange(size), deleted).astype(int)
    # The noise makes the file so large that the scan may share it among threads.
    rows = pl.DataFrame({"label": 1, "prediction": hits, "g": "x", "noise": rng.random(size), "more": rng.random(size)})
    log = Log(rows, "deletionVectors", partition_by=["g"])
    log.delete(log.add("x.parquet", rows, stats), deleted.tolist(), inline)
    log.add("y.parquet", rows[deleted[:5]].with_columns(g=pl.lit("y"), prediction=pl.col("prediction") * 0), stats)
    left = size - len(deleted)
    for names, kept, filtered in ((["x", "y"], left + 5, 0), (["x"], left, 5), (["y"], 5, left)):
        tally = Tally("d", filter={"g": names})
        assert (tally.matrix(), tally.filtered) == ({("1", "0"): kept}, filtered)


@pytest.mark.parametrize("damage", ["gone", "cut", "changed"])
def test_a_damaged_deletion_vector_brings_no_row_back(project, damage):
    rows = outcomes(tp=3, fn=3)
    log = Log(rows, "deletionVectors")
    log.delete(log.add("x.parquet", rows), [0, 1])
    vector = project.folder / "d" / VECTOR_FILE
    content = vector.read_bytes()
    vector.unlink()
    if damage != "gone":
        vector.write_bytes(content[:20] if damage == "cut" else content[:-6] + b"\x05" + content[-5:])
    assert "cannot read the Delta table" in refusal("d")


def test_the_scan_is_held_to_the_rows_that_the_log_promises(project):
    log = Log(outcomes(tp=3), "deletionVectors")
    log.commit({"add": log.add("x.parquet", outcomes(tp=3)) | {"stats": '{"numRecords": 4}'}})
    assert "promises 4 rows, but 3 were found" in refusal("d")


def test_what_the_reader_lacks_is_named(project):
    Log(outcomes(tp=1), "notInventedYet").add("x.parquet", outcomes(tp=1))
    assert "notInventedYet" in refusal("d")
    (project.folder / "d").rename("run[1]")
    assert "square bracket" in refusal("run[1]")


def test_a_damaged_log_is_named(project, table):
    project.write("d/_delta_log/00000000000000000001.json", "{cut")
    assert "cannot read the Delta table" in refusal("d")


@pytest.mark.parametrize("location", [".", "d/*", "d/**/*.parquet", "d/day=2026-03-09", "link"])
def test_parts_are_never_read_loose(project, table, location):
    (project.folder / "link").symlink_to("d/day=2026-03-09")
    assert "is part of the Delta table" in refusal(location)


def test_without_the_extra_the_remedy_is_named(table, monkeypatch):
    monkeypatch.setattr(delta, "find_spec", lambda name: None)
    assert "needs the extra `delta`" in refusal("d")


def test_a_percent_sign_in_the_path_is_no_escape(project):
    for name, rows in {"a": outcomes(tp=1, g="meant"), "pa b": outcomes(tp=2, g="other")}.items():
        rows.write_delta(name)
    (project.folder / "a").rename("pa%20b")
    assert segments("pa%20b") == {"meant": 1}
    assert segments("pa b") == {"other": 2}


def test_a_spark_vector_column_is_named(project):
    outcomes(tp=1, g="x").write_delta("d")
    commit = next(project.folder.glob("d/_delta_log/*.json"))
    vector = {
        "type": "udt",
        "class": "org.apache.spark.ml.linalg.VectorUDT",
        "sqlType": {"type": "struct", "fields": []},
    }
    commit.write_text(commit.read_text().replace('\\"string\\"', json.dumps(json.dumps(vector))[1:-1]))
    assert "vector_to_array" in refusal("d")
