"""A folder with a commit log is no doubt while the log lists exactly the files that were read."""

import json
import os
from urllib.parse import quote

import pytest

from tests.sources.tally import Tally
from tests.support import outcomes

FIRST, SECOND, THIRD = (f"part-00000-tid-{job}-ab12-1-1-c000.snappy.parquet" for job in (71, 72, 73))


def doubted(location="out", **config):
    doubts = Tally(location, **config).counted.doubts
    assert all(doubt.kind == "unread_files" for doubt in doubts)
    return [os.path.relpath(doubt.subject["path"], "out") for doubt in doubts]


def parts(project, *names):
    for name in names:
        project.write(f"out/{name}", outcomes(tp=1))


def commit(project, job, added=(), removed=(), folder="out"):
    project.write(f"{folder}/_started_{job}", "")
    project.write(f"{folder}/_committed_{job}", json.dumps({"added": added, "removed": removed}))


def batch(project, name, *added, action="add"):
    entries = ({"path": f"s3a://elsewhere/sink/{quote(part, '/=')}", "action": action} for part in added)
    project.write(f"out/_spark_metadata/{name}", "\n".join(["v1", *map(json.dumps, entries)]))


@pytest.mark.parametrize("location", ["out", "out/*", "out/*.parquet", "out/**/*.parquet"])
class TestDatabricks:
    def test_committed_parts(self, project, location):
        parts(project, FIRST, SECOND)
        commit(project, 71, [FIRST])
        commit(project, 72, [SECOND])
        assert doubted(location) == []

    def test_a_part_of_a_job_that_never_committed(self, project, location):
        parts(project, FIRST, SECOND)
        commit(project, 71, [FIRST])
        assert doubted(location) == [SECOND]
        project.write("out/_started_72", "")
        assert doubted(location) == [SECOND]
        assert doubted(f"out/{SECOND}") == []

    def test_an_overwritten_part_until_it_is_deleted(self, project, location):
        parts(project, FIRST, SECOND)
        commit(project, 71, [FIRST])
        commit(project, 72, [SECOND], [FIRST])
        assert doubted(location) == [FIRST]
        os.remove(f"out/{FIRST}")
        assert doubted(location) == []

    def test_a_part_that_is_gone(self, project, location):
        parts(project, FIRST)
        commit(project, 71, [FIRST, SECOND])
        assert doubted(location) == [SECOND]

    def test_parts_whose_markers_a_vacuum_dropped(self, project, location):
        parts(project, FIRST, SECOND, THIRD, "copy.parquet")
        commit(project, 72, [SECOND])
        project.write("out/_started_73", "")
        project.write("out/_committed_vacuum5", '{"added": [], "removed": ["_committed_71"]}')
        assert doubted(location) == ["copy.parquet", THIRD]


@pytest.mark.parametrize("location", ["out", "out/*/*.parquet"])
def test_a_partition_that_has_only_its_markers_left(project, location):
    parts(project, f"g=a/{FIRST}")
    for partition in ("g=a", "g=b"):
        commit(project, 71, [FIRST], folder=f"out/{partition}")
    assert doubted(location) == [f"g=b/{FIRST}"]
    assert doubted(location, filter={"g": ["a"]}) == doubted("out/g=a") == []


@pytest.mark.parametrize("log", ["_committed_71", "_spark_metadata/0"])
@pytest.mark.parametrize("content", ["", 'v1\n{"pa', "v1\n[]", '{"added": [1]}\n1', b"\xff"])
def test_a_log_that_makes_no_sense(project, log, content):
    parts(project, FIRST)
    project.write(f"out/{log}", content)
    assert doubted() == [log]


@pytest.fixture
def stream(project):
    parts(project, "g=a b/0.parquet", "g=a b/1.parquet", "g=c%2Fd/2.parquet")
    batch(project, "8", "g=a b/expired.parquet")
    batch(project, "9.compact", "g=a b/0.parquet", "g=a b/deleted.parquet")
    batch(project, "10", "g=a b/1.parquet", "g=c%2Fd/2.parquet")
    batch(project, "11", "g=a b/deleted.parquet", action="delete")
    batch(project, ".12.ab12.tmp", "g=a b/unfinished.parquet")
    os.symlink("out/g=a b", "current")


@pytest.mark.parametrize("location", ["out", "out/g=a b", "out/*/*.parquet", "current", ["out", "out/g=a*"]])
def test_a_stream_is_held_to_its_log(project, stream, location):
    def names():
        return list(map(os.path.basename, doubted(location)))

    assert names() == []
    os.rename("out/g=a b/1.parquet", "out/g=a b/stray.parquet")
    assert names() == ["stray.parquet", "1.parquet"]


def test_a_purged_partition_is_one_doubt_and_none_where_it_is_not_asked_for(project, stream):
    for name in "01":
        os.remove(f"out/g=a b/{name}.parquet")
    assert doubted() == ["g=a b"]
    assert doubted(filter={"g": ["c/d"]}) == doubted("out/g=c*") == []


@pytest.mark.parametrize("name", ["train-{:05}-of-00003.parquet", "scores.parquet-{:05}-of-00003"])
@pytest.mark.parametrize("first", [0, 1])
def test_parts_that_say_how_many_there_are(project, name, first):
    names = [name.format(first + number) for number in range(3)]
    parts(project, *names)
    assert doubted() == []
    os.remove(f"out/{names[1]}")
    assert doubted() == doubted("out/*") == [names[1]]
    assert doubted(f"out/*-0000{first}-of-*") == []
