"""Which files an input names."""

import os
import sqlite3
from contextlib import closing

import duckdb
import pytest

from tests.sources.tally import Tally, refusal, segments
from tests.support import outcomes


@pytest.fixture
def parts(project):
    for name, rows in {"out/a.parquet": 1, "out/b.parquet": 2, "out/deep/er/c.parquet": 4}.items():
        project.write(name, outcomes(tp=rows))
    return project


@pytest.mark.parametrize(
    ("location", "rows"),
    [
        ("out", 7),
        ("out/", 7),
        ("out/*", 7),
        ("out/**", 7),
        ("out/*.parquet", 3),
        ("out/**/*.parquet", 7),
        ("out/?.parquet", 3),
        ("out/[b-z].parquet", 2),
        ("o*/deep", 4),
        (["out/a.parquet", "out/deep"], 5),
        (["out/a.parquet", "out", "out/deep/../a.parquet", "out/*.parquet"], 7),
    ],
)
def test_folders_globs_and_lists_count_each_file_once(parts, location, rows):
    assert Tally(location).kept == rows


def test_marker_files_and_unfinished_work_are_left_out(parts):
    for name in ("_SUCCESS", ".a.parquet.crc", "_committed_1", "_metadata", ".DS_Store", "deep_$folder$"):
        parts.write(f"out/{name}", b"")
    parts.write("out/_temporary/0/part.parquet", outcomes(fn=50))
    parts.write("out/.spark-staging-1/g=x/part.parquet", outcomes(fn=50))
    assert [Tally(location).kept for location in ("out", "out/*", "out/**/*.parquet")] == [7, 7, 7]


@pytest.mark.parametrize("name", ["000000_0", "part-0.c000.snappy.parquet", "D.PARQUET", "d.pq", "d.parquet.gzip"])
def test_parquet_goes_by_many_names(parts, name):
    parts.write(f"out/{name}", outcomes(tp=8))
    assert Tally("out").kept == 15


def test_other_files_are_reported_as_unread(parts):
    parts.write("out/notes.md", "# March")
    tally = Tally("out")
    assert (tally.kept, tally.counted.skipped_files) == (7, [str(parts.folder / "out/notes.md")])


@pytest.mark.parametrize("location", [".", "*", "**/*.parquet"])
def test_our_own_output_is_no_input(parts, location):
    for name in ("reports/counts.parquet", "history/1/counts.parquet"):
        parts.write(name, outcomes(fn=50))
    assert Tally(location, history="history").kept == 7


def test_an_exact_name_is_no_pattern(project):
    project.write("run1/a1.parquet", outcomes(tp=1))
    project.write("run[1]/a[1].parquet", outcomes(tp=2))
    assert [Tally(name).kept for name in ("run[1]", "run[1]/a[1].parquet", "run[1]/*.parquet")] == [2, 2, 2]


def test_links_add_no_rows(parts):
    (parts.folder / "out/again.parquet").symlink_to("a.parquet")
    (parts.folder / "out/latest").symlink_to("deep")
    (parts.folder / "out/deep/up").symlink_to("..")
    assert [Tally(location).kept for location in ("out", "out/**/*.parquet", "out/latest/er")] == [7, 7, 4]


def test_a_link_to_a_partition_does_not_hide_its_key(project):
    project.write("out/g=x/a.parquet", outcomes(tp=2))
    (project.folder / "out/current").symlink_to("g=x")
    assert segments("out") == {"x": 2}


def test_a_pipe_is_refused(project):
    os.mkfifo("t.csv")
    assert "t.csv is a pipe" in refusal("t.csv")


def test_a_broken_link_may_be_a_lost_part(parts):
    (parts.folder / "out/lost.parquet").symlink_to("nowhere.parquet")
    assert "lost.parquet is a link to nothing" in refusal("out")


@pytest.mark.parametrize("location", ["y=9/out", "y=9/out/*/*.parquet", ["y=9/out/g=007", "y=9/out/g=*"]])
def test_partitions_are_text_and_never_replace_a_column(project, location):
    for rows, value in enumerate(["007", "7", "a%2Fb%20c", "__HIVE_DEFAULT_PARTITION__", "x=y"], 1):
        project.write(f"y=9/out/g={value}/part.parquet", outcomes(tp=rows, y="own"))
    assert segments(location) == {"007": 1, "7": 2, "a/b c": 3, None: 4, "x=y": 5}
    assert segments(location, "y") == {"own": 15}


def test_an_exact_partition_key_comes_before_a_column_in_another_case(project):
    project.write("out/g=folder/part.parquet", outcomes(tp=1, G="file"))
    assert (segments("out", "g"), segments("out", "G")) == ({"folder": 1}, {"file": 1})


def test_a_partition_key_may_start_with_an_underscore(project):
    project.write("out/_g=x/part.parquet", outcomes(tp=1))
    assert segments("out", "_g") == {"x": 1}


@pytest.mark.parametrize(
    ("added", "location", "phrases"),
    [
        (None, "out/deeep", ["does not exist", 'Did you mean "deep"?']),
        (None, "out/*.csv", ["nothing matches"]),
        (None, ["out", "gone.parquet"], ["gone.parquet does not exist"]),
        (None, "ftp://host/a.parquet", ["Give a path"]),
        ("new/_SUCCESS", "new", ["holds no Parquet or CSV file"]),
        ("out/a.csv", "out", ["both Parquet", "a.csv"]),
        ("a.xls", "a.xls", ["a.xls", "Save it as Parquet or CSV"]),
        ("a.xlsx", "a.xlsx", ["a.xlsx", "is no workbook"]),
        ("a.json", "a.json", ["a.json", "line 1"]),
        ("out/d.orc", "out", ["d.orc", "Save it as Parquet or CSV"]),
        ("out/metadata/v1.metadata.json", "out", ["Iceberg", "export its current rows"]),
        ("out/metadata/00001-a.metadata.json", "out/deep/*/*.parquet", ["Iceberg"]),
        ("out/.hoodie/hoodie.properties", "out", ["Hudi"]),
    ],
)
def test_what_cannot_be_read_is_named(parts, added, location, phrases):
    if added:
        parts.write(added, "label,prediction\n")
    message = refusal(location)
    assert [phrase for phrase in phrases if phrase not in message] == []


def test_bad_input_ends_in_one_message_and_exit_2(parts):
    parts.write("out/d.parquet", b"")
    outcome = parts.configure(input="out").command("run").expect(2, "out/d.parquet is empty", "Write it again")
    assert outcome.stderr.count("Error") == 1


@pytest.mark.parametrize("name", ["t.db", "t.sqlite", "t.duckdb"])
def test_a_database_is_named(project, name):
    kind, connect = ("DuckDB", duckdb.connect) if "duck" in name else ("SQLite", sqlite3.connect)
    with closing(connect(name)) as database:
        database.execute("CREATE TABLE predictions (label int)")
    assert f"is a {kind} database" in refusal(name)


def test_a_file_that_does_not_open_matters_only_in_a_kept_partition(project):
    project.write("out/g=a/part.parquet", outcomes(tp=1))
    project.write("out/g=b/part.parquet", "archived")
    project.write("out/g=c/part.parquet", outcomes(tp=2))
    assert Tally("out", filter={"g": "a"}).filtered == 2
    assert "g=b" in refusal("out", filter={"g": ["a", "b"]})
