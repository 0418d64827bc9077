"""What a local folder and a bucket both promise. SEGMENTGATE_TEST_BUCKET names one more place to hold to it."""

import os
import secrets
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import pytest

from segmentgate import InputError
from segmentgate.publishing import publish
from segmentgate.store import lease
from segmentgate.store.files import Files, folder_at
from segmentgate.store.manifest import DamagedError
from segmentgate.store.opening import checked_bytes
from segmentgate.store.places import history_at, output_at
from segmentgate.store.saved import SavedRun
from tests.storage.nights import assessed
from tests.support import outcomes

pytestmark = pytest.mark.usefixtures("quick_judge")
OTHER = os.getenv("SEGMENTGATE_TEST_BUCKET")
result = cache(assessed)


@pytest.fixture(params=["disk", "s3", *(["other"] if OTHER else [])])
def root(request, project, monkeypatch):
    monkeypatch.setattr(lease, "LEASE_SECONDS", 8)
    if request.param == "s3":
        return request.getfixturevalue("bucket") + "/job"
    (project.folder / "job").mkdir()
    return f"{OTHER}/{secrets.token_hex(4)}" if request.param == "other" else str(project.folder / "job")


def put(location, body):
    folder, _, name = location.rpartition("/")
    Files(folder_at(folder)).write(name, lambda file: file.write(body))


def files(location):
    return Files(folder_at(location))


def store(root, run_id, day=1, **config):
    folder = output_at(f"{root}/out")
    with folder.claimed():
        publish(result(run_id, day, **config), folder, history_at(f"{root}/history"))


def whole(location):
    """The id of the run there, with every byte checked."""
    saved = SavedRun.open(location)
    for name in saved.manifest.files:
        checked_bytes(saved.files, saved.manifest, name)
    return saved.manifest.run.id


def ids(root):
    return [entry.id for entry in history_at(f"{root}/history").in_order()]


@pytest.mark.parametrize("name", ["a.json", "gx/a.json", "06:00+01 é=@,%41.txt"])
@pytest.mark.parametrize("body", [b"", b"12345"])
def test_files(root, name, body):
    own = files(root)
    assert own.size(name) is None
    with pytest.raises(FileNotFoundError):
        own.read(name)
    own.write(name, lambda file: file.write(b"replaced"))
    own.write(name, lambda file: file.write(body))
    assert (own.size(name), own.read(name, 2), own.read(name, 9), own.read(name)) == (len(body), body[:2], body, body)


def test_a_run_opens_by_its_folder_or_any_file(root):
    store(root, "at 06:00+01")
    places = ("out", "out/", "out/report.json", "out/gx/suite.json", "history/at 06:00+01")
    assert {whole(f"{root}/{place}") for place in places} == {"at 06:00+01"}


def test_an_error_takes_the_verdict_and_keeps_the_run(root):
    store(root, "a")
    for _ in range(2):
        with pytest.raises(InputError), output_at(f"{root}/out").claimed():
            raise InputError("no input")
        history_at(f"{root}/history").keep_error("a", files(f"{root}/out").read("report.json"))
        with pytest.raises(InputError, match="ended in an error"):
            SavedRun.open(f"{root}/out")
        assert not files(f"{root}/out").has("report.html")
        (entry,) = history_at(f"{root}/history").in_order()
        assert whole(f"{root}/out/.earlier") == whole(entry.folder) == "a"
    store(root, "a")
    assert not any(files(f"{root}/{place}/.earlier").has("counts.parquet") for place in ("out", "history/a"))


def test_what_was_written_over_our_file_is_kept(root):
    store(root, "a")
    for place in ("out", "history/a"):
        put(f"{root}/{place}/summary.md", b"edited")
    store(root, "a")
    for place in ("out", "history/a"):
        assert (whole(f"{root}/{place}"), files(f"{root}/{place}").read("summary.md.damaged")) == ("a", b"edited")


def test_other_peoples_files_stay(root):
    put(f"{root}/out/summary.md", b"mine")
    with pytest.raises(InputError, match=r"summary\.md was not written by segmentgate"):
        store(root, "b")
    assert files(f"{root}/out").read("summary.md") == b"mine"
    assert b'"error"' in files(f"{root}/out").read("report.json")


def test_damage_is_seen_and_a_new_run_mends_it(root):
    store(root, "a")
    for place in ("out", "history/a"):
        put(f"{root}/{place}/counts.parquet", files(f"{root}/{place}").read("counts.parquet")[:50])
        with pytest.raises(DamagedError, match=r"counts\.parquet is damaged"):
            whole(f"{root}/{place}")
    store(root, "a")
    assert whole(f"{root}/out") == whole(f"{root}/history/a") == "a"


def test_entries_are_in_the_order_of_their_days_even_after_one_moves(root):
    for run_id, day in (("c", 1), ("a", 3), ("b", 2)):
        store(root, run_id, day)
    assert ids(root) == ["c", "b", "a"]
    store(root, "c", 4)
    assert ids(root) == ["b", "a", "c"]


def test_history_keep_forgets_the_oldest_days_and_only_our_files(root):
    keep = {"history": "unused", "history_keep": 2}
    store(root, "1", 1, **keep)
    put(f"{root}/history/1/signed.pdf", b"signed")
    for day in (4, 3, 2):
        store(root, str(day), day, **keep)
    assert ids(root) == ["3", "4"]
    assert not any(files(f"{root}/history/{day}").has("counts.parquet") for day in (1, 2))
    assert files(f"{root}/history/1").read("signed.pdf") == b"signed"


def test_history_keep_spares_the_baseline(root, project):
    project.configure(outcomes(tp=40, fn=5, tn=40), history=f"{root}/history", history_keep=1)
    project.command("run", "--run-id", "1", "--as-of", "2026-03-01").expect(0)
    for day in "23":
        flags = "--run-id", day, "--as-of", f"2026-03-0{day}", "--baseline", f"{root}/history/1", "--no-strict"
        project.command("run", *flags).expect(0)
    assert ids(root) == ["1", "3"]


def test_racing_runs_never_mix_and_none_is_lost(root):
    runs = [("a", 1), ("b", 2), ("same", 3), ("same", 4)]
    for run in runs:
        result(*run)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda run: store(root, *run), runs))
    assert whole(f"{root}/out") in ("a", "b", "same")
    assert [whole(entry.folder) for entry in history_at(f"{root}/history").in_order()] == ["a", "b", "same"]
