"""Delta tables are read through their log."""

from datetime import date

import polars as pl
import pytest
from deltalake import DeltaTable

from segmentgate.sources import delta
from tests.sources.tally import Tally, refusal, segments, spoil_rows
from tests.support import joined, outcomes

TABLE = joined(
    outcomes(tp=1, g="007", day=date(2026, 3, 9), k=1),
    outcomes(fn=2, g="a b/c", day=date(2026, 3, 10), k=2),
    outcomes(tn=4, g=None, day=date(2026, 1, 1), k=3),
)
WINDOW = {"column": "day", "days": 2}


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
def test_partitions_select_rows(table, rule, kept):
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
    assert "cannot read the Delta table" in refusal("d")


def test_a_partition_without_a_date_does_not_vanish(project):
    undated = joined(TABLE, outcomes(fn=8).with_columns(day=pl.lit(None, pl.Date)))
    undated.write_delta("d", delta_write_options={"partition_by": ["day"]})
    assert "has no date in at least 8 rows" in refusal("d", window=WINDOW)


def test_an_emptied_table_has_no_rows(project, table):
    table.delete()
    project.configure(input="d").command("run").expect(2, "no rows")


def test_what_the_reader_lacks_is_named(project):
    TABLE.write_delta("d", delta_write_options={"configuration": {"delta.columnMapping.mode": "name"}})
    assert "column mapping" in refusal("d")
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
