"""Runs in S3: the commands, and kills, stalls and failures of the store."""

import json
import secrets
import time
from concurrent.futures import ThreadPoolExecutor, wait
from datetime import timedelta
from functools import partial
from io import BytesIO
from itertools import count
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest

from segmentgate import InputError
from segmentgate.errors import StoreError
from segmentgate.store import bucket as buckets
from segmentgate.store import lease
from segmentgate.store.bucket import Url
from segmentgate.store.bucket_folder import Held, staged
from segmentgate.store.history import has_counts
from segmentgate.store.manifest import Digest, Manifest, StoredRun
from segmentgate.store.places import history_at, output_at
from tests.storage.buckets import SECRETS, answer
from tests.storage.test_contract import files, ids, put, store, whole
from tests.support import outcomes

pytestmark = pytest.mark.usefixtures("quick_judge")
GOOD = outcomes(tp=40, fn=5, tn=40)


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(buckets, "RETRIES", 0)
    # A waiting writer finds that a whole lease has passed whenever it looks again.
    clock = count(step=lease.LEASE_SECONDS + 1)
    monkeypatch.setattr(lease, "time", SimpleNamespace(time=time.time, monotonic=clock.__next__, sleep=lambda _: None))


def stored(s3, bucket):
    name = bucket.removeprefix("s3://")
    keys = [each["Key"] for each in s3.client.list_objects_v2(Bucket=name).get("Contents", [])]
    return {key: s3.client.get_object(Bucket=name, Key=key)["Body"].read() for key in keys}


def test_a_week_from_empty_folders_in_which_the_monitor_catches_a_fall(project, s3, bucket, monkeypatch):
    config = {"output": f"{bucket}/out", "history": f"{bucket}/history", "monitor": {}}
    config |= {"checks": [{"metric": "recall", "min": 0.8}], "window": {"column": "day", "days": 1}}
    config |= {"evidence": {"decide_by": "interval", "allow": ["uncertain"]}}
    codes, home = [], project.folder
    for day, found in enumerate((170, 171, 169, 145, 144, 146, 143), 1):
        project.folder = home / str(day)
        project.configure(outcomes(tp=found, fn=200 - found, fp=day, tn=200, day=f"2026-03-0{day}"), **config)
        monkeypatch.chdir(project.folder)
        codes.append(project.command("run", "--as-of", f"2026-03-0{day}", "--run-id", day).code)
        assert {path.name for path in project.folder.iterdir()} == {"config.yaml", "table.parquet"}
    assert codes[:4] == [0, 0, 0, 0]
    assert codes[-1] == 1
    project.command("judge", f"{bucket}/history/7", "-o", "alone").expect(1)
    project.configure(**config | {"history": "empty"})
    project.command("run", "--as-of", "2026-03-07", "-o", "alone").expect(0)
    listed = json.loads(project.command("history", f"{bucket}/history", "--json").expect(0).stdout)["runs"]
    assert [run["value"] for run in listed[:2]] == [0.85, 0.855]
    everything = b"".join(stored(s3, bucket).values())
    assert not any(secret.encode() in everything for secret in SECRETS.values())


def test_verify_judge_baseline_tune_and_discover(project, bucket):
    project.configure(GOOD, history=f"{bucket}/h", output=f"{bucket}/out")
    assert f"{bucket}/out/report.html" in project.command("run", "--run-id", "d1").expect(0).stdout
    project.command("verify", f"{bucket}/out", "-c", "config.yaml").expect(0)
    put(f"{bucket}/out/summary.md", b"<!-- segmentgate --> PASSED with honours")
    assert "summary.md" in project.command("verify", f"{bucket}/out").expect(1).stdout
    project.write("b.parquet", outcomes(tp=30, fn=4, tn=41))
    project.command("run", "b.parquet", "--run-id", "d2", "--baseline", f"{bucket}/h/d1", "--no-strict").expect(0)
    project.command("judge", f"{bucket}/h/d*", "-o", f"{bucket}/week", "--no-strict").expect(0)
    assert json.loads(files(f"{bucket}/week").read("report.json"))["rows"]["counted"] == 160
    project.command("judge", f"{bucket}/out").expect(2, "would be lost")
    project.command("run", "-o", f"{bucket}/h/d1/").expect(2, "would be lost")
    project.command("judge", f"{bucket}/h/x*").expect(2, "no folder matches")
    project.command("judge", f"{bucket}/none").expect(2, "holds no finished run")
    project.command("compare", "--prediction", "a", "--prediction", "b").expect(2, "cannot write to a bucket")
    label = np.arange(200) % 2
    project.write("s.parquet", pl.DataFrame({"label": label, "p": np.linspace(0, 0.6, 200) + 0.4 * label, "g": "x"}))
    project.command("tune", "s.parquet", "--score", "p", "--no-strict").expect(0)
    project.command("discover", "s.parquet", "--score", "p", "--score-threshold", "0.5", "--column", "g").expect(0)
    assert all(map(files(f"{bucket}/out").has, ("tune.html", "tune.json", "discover.json")))
    assert whole(f"{bucket}/out") == "d2"


def test_results_inside_the_input_are_not_read(project, bucket):
    put(f"{bucket}/data/part.parquet", project.write("t.parquet", GOOD).read_bytes())
    project.configure(input=f"{bucket}/data", output=f"{bucket}/data/out/", history=f"{bucket}/data/history")
    for _ in range(2):
        project.command("run").expect(0)


def killed_at(s3, write, work):
    """From that write on, nothing more reaches the store, which is all that a store sees of a kill."""
    writes, dead = count(), []

    def fault(request, serve):
        if dead or (request.method != "GET" and next(writes) >= write):
            dead.append(request)
            return answer(503, "SlowDown")
        return None

    s3.fault = fault
    try:
        work()
    except StoreError:
        assert dead
    s3.fault = None
    return bool(dead)


def small_run(run_id, day):
    """Only the files that are read, since every further file adds the same steps again."""
    footer = b'{"format_version" segmentgate ' + secrets.token_hex(4).encode()
    bodies = {"counts.parquet": footer + len(footer).to_bytes(4, "little") + b"PAR1"}
    bodies["gx/suite.json"] = b'{"name": "segmentgate", "id": "%s"}' % secrets.token_hex(4).encode()
    bodies["report.json"] = b'{"format_version": 2, "verdict": "passed", "id": "%s"}' % secrets.token_hex(4).encode()
    digests = {name: Digest.of(BytesIO(body)) for name, body in bodies.items()}
    run = StoredRun(id=run_id, as_of=f"2026-03-0{day}")
    bodies["manifest.json"] = Manifest(verdict="passed", run=run, files=digests).sealed()
    return {name: lambda file, body=body: file.write(body) for name, body in bodies.items()}


def write_output(location, run_id):
    folder = output_at(location)
    with folder.claimed():
        folder.write(small_run(run_id, 1))


def test_a_kill_at_each_write_of_the_output(s3, bucket, impatient):
    for write in count():
        write_output(place := f"{bucket}/{write}", "old")
        was_killed = killed_at(s3, write, lambda place=place: write_output(place, "new"))
        assert whole(place if files(place).has("report.json") else f"{place}/.earlier") in ("old", "new")
        write_output(place, "next")
        assert (whole(place), has_counts(Url.parse(f"{place}/.earlier"))) == ("next", False)
        if not was_killed:
            break
    assert write > 15


@pytest.mark.parametrize("first", ["new", "other"])
def test_a_kill_at_each_write_of_the_history(s3, bucket, impatient, first):
    for write in count():
        history_at(place := f"{bucket}/{write}").keep(first, small_run("old", 1))
        was_killed = killed_at(s3, write, lambda place=place: history_at(place).keep("new", small_run("new", 2)))
        seen = [whole(entry.folder) for entry in history_at(place).in_order()]
        assert seen in ([["old"], ["new"]] if first == "new" else [["old"], ["old", "new"]])
        assert [whole(entry.folder) for entry in history_at(place).as_ended()] == seen
        history_at(place).keep("next", small_run("next", 3))
        assert [whole(entry.folder) for entry in history_at(place).in_order()] == [*seen, "next"]
        assert len(Url.parse(place).folders()) == len(seen) + 1
        if not was_killed:
            break
    assert write > 6


def test_a_kill_at_each_write_of_forgetting(s3, bucket, impatient):
    for write in count():
        for day in (1, 2):
            history_at(place := f"{bucket}/{write}").keep(str(day), small_run(str(day), day))
        history = history_at(place)
        was_killed = killed_at(s3, write, partial(history.keep_newest, 1, history.in_order()[-1], None))
        assert [whole(entry.folder) for entry in history_at(place).in_order()] in (["1", "2"], ["2"])
        if not was_killed:
            break
    assert Url.parse(place).folders() == {"2"}


def test_a_stalled_writer_cannot_touch_the_run_that_took_over(bucket, impatient):
    stalled = lease.Lease(folder := Url.parse(f"{bucket}/out"))
    stalled.take()
    write_output(str(folder), "next")
    stalled._renewed -= lease.LEASE_SECONDS
    with pytest.raises(StoreError, match="took over"):
        Held(folder, stalled).remove(folder, ["report.json"])
    stalled.confirm = lambda: None  # It stalled between the check and the write.
    with staged(small_run("stalled", 1)) as local, pytest.raises(StoreError, match="another run wrote it"):
        Held(folder, stalled).upload(local.files)
    assert whole(str(folder)) == "next"


def test_a_live_writer_keeps_its_lease(bucket, monkeypatch):
    monkeypatch.setattr(lease, "LEASE_SECONDS", 2)
    with ThreadPoolExecutor() as pool, lease.leased(Url.parse(f"{bucket}/out")):
        waiting = pool.submit(write_output, f"{bucket}/out", "b")
        assert not wait([waiting], 3).done
    assert whole(f"{bucket}/out") == "b"


def test_a_lock_that_is_always_refused_is_given_up(s3, bucket, impatient):
    s3.fault = lambda request, serve: answer(412, "PreconditionFailed") if request.method == "PUT" else None
    with pytest.raises(StoreError, match="no other run holds it"):
        write_output(f"{bucket}/out", "a")


def test_a_write_whose_answer_is_lost_and_a_cut_body_are_retried(s3, bucket):
    spoiled = set()

    def once(request, serve):
        if (kind := (request.method, request.path)) in spoiled or "list-type" in request.args:
            return None
        spoiled.add(kind)
        response = serve()
        if request.method == "GET" and response.status_code == 200:
            response.response = [response.get_data()[:10]]
        return response if request.method == "GET" else answer(503, "SlowDown")

    s3.fault = once
    write_output(f"{bucket}/out", "a")
    assert whole(f"{bucket}/out") == "a"


@pytest.mark.parametrize("step", ["list", "GET", "PUT"])
@pytest.mark.parametrize(
    ("status", "code", "exit_code"),
    [(403, "AccessDenied", 2), (404, "NoSuchBucket", 2), (503, "SlowDown", 4), (408, "", 4), (400, "ExpiredToken", 4)],
)
def test_whose_fault_it_is(project, s3, bucket, impatient, step, status, code, exit_code):
    """A failure to read an entry is never taken for damage, which a run would go on without."""
    history_at(f"{bucket}/history").keep("a", small_run("a", 1))
    kind = lambda request: "list" if "list-type" in request.args else request.method  # noqa: E731
    s3.fault = lambda request, serve: answer(status, code) if kind(request) == step else None
    outcome = project.configure(GOOD, history=f"{bucket}/history").command("run").expect(exit_code, str(status), bucket)
    assert project.json()["verdict"] == "error"
    assert not any(secret in outcome.stderr + str(project.json()) for secret in SECRETS.values())


@pytest.mark.parametrize("trouble", ["silence", "cut"])
def test_no_whole_answer_is_for_a_retry(project, s3, bucket, impatient, monkeypatch, trouble):
    store(bucket, "a")
    monkeypatch.setattr(buckets, "PATIENCE", timedelta(seconds=1))

    def fault(request, serve):
        response = serve()
        if request.path.endswith("manifest.json"):
            time.sleep(2 * (trouble == "silence"))
            response.response = [response.get_data()[:10]]
        return response

    s3.fault = fault
    project.configure().command("judge", f"{bucket}/out").expect(4, "no whole answer")


def test_mistakes_of_the_user(project, bucket, monkeypatch):
    project.configure(GOOD)
    project.command("run", "-o", "s3://no-such-bucket/out").expect(2, "404")
    project.command("run", "-o", f"{bucket}//out").expect(2, "cannot hold runs")
    for url in ("s3://key:hunter2@bucket/out", "az://container/out?sig=hunter2"):
        assert "hunter2" not in project.command("run", "-o", url).expect(2, "credentials").stderr
        project.configure(history=url)
        assert "hunter2" not in project.command("run").expect(2, "credentials").stderr + str(project.json())
    project.configure(history_keep=3).command("run").expect(2, "no history is kept")
    project.configure(history="h", history_keep=3, monitor={"runs": 8}).command("run").expect(2, "needs 7 earlier runs")
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    with pytest.raises(InputError, match="credentials"):  # The mock is the metadata endpoint too.
        files(bucket).has("a")
    monkeypatch.setenv("AWS_PROFILE", "team")
    with pytest.raises(InputError, match="export-credentials"):
        files(bucket).has("a")


def test_requests_do_not_grow_with_the_history_and_a_bad_index_costs_only_time(s3, bucket):
    asked = []
    for night in range(8):
        s3.requests.clear()
        history = history_at(f"{bucket}/history")
        assert len(history.in_order()) == night
        history.keep(str(night), small_run(str(night), night + 1))
        asked.append(len(s3.requests))
    assert len(set(asked[1:])) == 1
    put(f"{bucket}/history/.segmentgate-index.json", b"[")
    assert ids(bucket) == list("01234567")
