"""Whatever a writer means as data is read once, and what is passed over and may be data is told."""

import gzip
import ntpath
import os
from types import SimpleNamespace

import pytest
from pyarrow import fs

from segmentgate.errors import InputError
from segmentgate.sources import files, search, stores
from tests.sources.tally import Tally, refusal, segments
from tests.support import outcomes

CSV = b"label,prediction\n1,1\n"


@pytest.fixture
def write(project):
    """Writes Parquet under any name, beside a part of one row."""

    def write(name, rows=2):
        (project.folder / name).parent.mkdir(parents=True, exist_ok=True)
        outcomes(tp=rows).write_parquet(project.folder / name)

    write("out/a.parquet", 1)
    return write


def read(location, **config):
    tally = Tally(location, **config)
    return tally.kept, [doubt.facts for doubt in tally.counted.doubts]


@pytest.mark.parametrize("location", ["out", "out/*", "out/**"])
@pytest.mark.parametrize(
    "name",
    [
        "_NULL_/data_0_0_0.snappy.parquet",
        "2026/__NULL__/data_0_0_0.snappy.parquet",
        "__HIVE_DEFAULT_PARTITION__/part-0.parquet",
        "part-00001-ab12.c000",
        "part-00001-ab12_00003.c001.snappy",
        "export.parquet000000000001",
        "scores.parquet-00000-of-00001",
        "b.parquet.lz4",
    ],
)
def test_parts_that_warehouses_write_are_read(write, location, name):
    write(f"out/{name}")
    assert read(location) == (3, [])


@pytest.mark.parametrize("location", ["out", "out/*", "out/**/*"])
@pytest.mark.parametrize(
    ("name", "place"),
    [
        ("_late/b.parquet", "_late"),
        (".old/g=x/000000_0", ".old"),
        ("_b.parquet", "_b.parquet"),
        ("b.parquet.bak", "b.parquet.bak"),
        ("b.parquet._COPYING_", "b.parquet._COPYING_"),
    ],
)
def test_parquet_that_is_passed_over_is_told(write, location, name, place):
    write(f"out/{name}")
    rows, (sentence,) = read(location)
    assert rows == 1
    assert f"/out/{place} may hold rows" in sentence


def test_a_glob_tells_only_of_what_it_would_match(write):
    write("out/_late/b.parquet")
    assert read("out/*.parquet") == (1, [])
    assert len(read("out/**/*.parquet")[1]) == 1
    assert "nothing matches" in refusal("out/*/*.parquet")


@pytest.mark.parametrize("also", ["out/_late", "out/_l*", "out/_late/*.parquet"])
def test_a_hidden_folder_that_is_listed_is_read(write, also):
    write("out/_late/b.parquet")
    assert read(["out", also]) == (3, [])


def test_hidden_text_is_told_only_beside_text(write, project):
    project.write("out/_logs/times.csv", CSV)
    assert read("out") == (1, [])
    project.write("text/a.csv", CSV)
    project.write("text/_late/b.csv", CSV)
    project.write("text/c.csv.lz4", b"\x04\x22\x4d\x18")
    hidden, skipped = read("text")[1]
    assert ("_late" in hidden, "c.csv.lz4" in skipped) == (True, True)


@pytest.mark.parametrize("name", ["b.jsonl.zst", "b.jsonl.out", "b.csv.part", "b.csv.gz._COPYING_"])
def test_text_that_is_passed_over_is_told(write, project, name):
    project.write(f"out/{name}", CSV)
    rows, (doubt,) = read("out")
    assert (rows, name in doubt) == (1, True)


def test_known_leftovers_are_not_told(write, project):
    folders = ["_temporary/0", ".spark-staging-1", ".hive-staging_hive_1", "_tmp.-ext-10000", "__magic_job-1"]
    for folder in [*folders, "_impala_insert_staging", ".ipynb_checkpoints", "__MACOSX", ".reports", "_history/1"]:
        write(f"out/{folder}/b.parquet")
    for name in ("_metadata", "_common_metadata", "._a.parquet", ".part-0-1.inprogress.ab12"):
        write(f"out/{name}")
    for name in ("_SUCCESS", ".a.parquet.crc", ".gitignore", "_notes/todo.md", "notes.md", "a.parquet.md5"):
        project.write(f"out/{name}", "text")
    assert read("out", output="out/.reports", history="out/_history") == (1, [])


def test_each_place_is_a_doubt_of_its_own(write, project):
    for name in ("_late/b.parquet", "_late/c.parquet", "_d.parquet", "e.parquet.bak", "f.parquet.bak"):
        write(f"out/{name}")
    places = ["_d.parquet", "_late", "e.parquet.bak", "f.parquet.bak"]
    subjects = [doubt.subject for doubt in Tally("out").counted.doubts]
    assert subjects == [{"path": str(project.folder / "out" / place)} for place in places]


@pytest.mark.parametrize("location", ["lake", "lake/model=a/g=x", "lake/model=a/*/*.parquet"])
def test_a_delta_table_in_a_folder_that_is_named_like_a_partition_is_not_read_loose(project, location):
    outcomes(tp=2, g="x").write_delta("lake/model=a", delta_write_options={"partition_by": ["g"]})
    assert "part of the Delta table" in refusal(location)


@pytest.mark.parametrize("url", ["file://{}/a b", "file:{}/a%20b", "file://localhost{}/a%20b/*.parquet"])
def test_a_file_url_is_a_path(write, project, url):
    write("a b/c.parquet")
    assert read(url.format(project.folder)) == (2, [])


def test_a_hard_link_adds_no_rows(write):
    os.link("out/a.parquet", "out/b.parquet")
    os.link("out/a.parquet", "c.parquet")
    assert [read(location) for location in ("out", ["c.parquet", "out"])] == [(1, [])] * 2


def test_hard_links_in_two_partitions_are_the_rows_of_both(write, project):
    for value in "xy":
        (project.folder / f"out/g={value}").mkdir()
        os.link("out/a.parquet", f"out/g={value}/a.parquet")
    assert segments("out") == {"x": 1, "y": 1}


def test_a_file_beside_its_compressed_copy_is_refused(project):
    project.write("out/a.csv", CSV)
    project.write("out/a.csv.gz", gzip.compress(CSV))
    assert all("a.csv and a.csv.gz" in refusal(location) for location in ("out", "out/a.*"))
    assert [Tally(location).kept for location in ("out/*.csv", ["out/a.csv", "out/a.csv.gz"])] == [1, 2]


def test_the_folders_above_a_windows_path(monkeypatch):
    for module in (files, search):
        monkeypatch.setattr(module, "os", SimpleNamespace(sep="\\", path=SimpleNamespace(realpath=ntpath.normpath)))
    file = files.Entry(fs.LocalFileSystem(), "", "C:/lake/table/g=x/a.parquet", fs.FileType.File, 1, None)
    assert [folder for _, folder in search.folders_above([file])] == [
        "C:/lake/table/g=x",
        "C:/lake/table",
        "C:/lake",
        "C:",
    ]


def test_an_azure_account_comes_from_the_url_or_the_environment(monkeypatch):
    monkeypatch.delenv("AZURE_STORAGE_ACCOUNT_NAME", raising=False)
    assert stores.store_uri("az", "acme.blob.core.windows.net") == "abfs://acme.blob.core.windows.net"
    with pytest.raises(InputError, match="names no storage account"):
        stores.store_uri("az", "scores")
    monkeypatch.setenv("AZURE_STORAGE_ACCOUNT_NAME", "acme")
    assert stores.store_uri("az", "scores") == "abfs://scores@acme.dfs.core.windows.net"


@pytest.mark.parametrize("folder", ["_staging", "_tmp_backfill", ".temp-late-rows"])
def test_a_name_that_only_resembles_a_leftover_is_told(write, folder):
    write(f"out/{folder}/b.parquet")
    rows, (doubt,) = read("out")
    assert (rows, folder in doubt) == (1, True)
