"""s3:// inputs, against a moto server on loopback."""

import gzip
import io
import os
import re
import socket
from threading import Thread

import boto3
import pytest
from moto.server import DomainDispatcherApplication, ThreadedMotoServer, create_backend_app
from werkzeug.serving import make_server

from segmentgate import InputError
from segmentgate.sources import stores
from tests.sources.tally import Tally, refusal, segments
from tests.support import joined, outcomes

KEY, SECRET, TOKEN = "dummy-key-id", "dummy-secret-key", "dummy-session-token"


@pytest.fixture(scope="module")
def store():
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    address = f"http://127.0.0.1:{server.get_host_and_port()[1]}"
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            patch.delenv(name)
        for name, value in {
            "ENDPOINT_URL": address,
            "METADATA_ENDPOINT": address,  # delta-rs ignores EC2_METADATA_DISABLED.
            "EC2_METADATA_SERVICE_ENDPOINT": address,
            "ACCESS_KEY_ID": KEY,
            "SECRET_ACCESS_KEY": SECRET,
            "SESSION_TOKEN": TOKEN,
            "REGION": "us-east-1",
            "DEFAULT_REGION": "us-east-1",
            "EC2_METADATA_DISABLED": "true",
            "CONFIG_FILE": os.devnull,
            "SHARED_CREDENTIALS_FILE": os.devnull,
        }.items():
            patch.setenv(f"AWS_{name}", value)
        client = boto3.client("s3")
        client.create_bucket(Bucket="scores")

        def put(key, content):
            if not isinstance(content, bytes):
                content.write_parquet(buffer := io.BytesIO())
                content = buffer.getvalue()
            client.put_object(Bucket="scores", Key=key, Body=content)

        put("out/", b"")
        put("out/_SUCCESS", b"")
        put("out/_temporary/0/part.parquet", outcomes(fn=50))
        put("out/g=007/part.parquet", outcomes(tp=1))
        put("out/g=a%2Fb c/part.parquet", outcomes(tp=2))
        put("out2/part.parquet", outcomes(fn=50))
        yield put
    server.stop()


def assert_no_secret(project, outcome):
    files = b"".join(path.read_bytes() for path in project.folder.rglob("*") if path.is_file())
    everything = files + (outcome.stdout + outcome.stderr).encode()
    assert [secret for secret in (KEY, SECRET, TOKEN) if secret.encode() in everything] == []


@pytest.mark.parametrize(
    "location", ["s3://scores/out", "s3://scores/out/*/*.parquet", ["s3://scores/out/", "s3://scores/out/g=007"]]
)
def test_folders_globs_and_lists(store, location):
    assert segments(location) == {"007": 1, "a/b c": 2}


def test_partitions_that_are_left_out_are_neither_opened_nor_counted(store):
    tally = Tally("s3://scores/out", filter={"g": ["007"]})
    assert (tally.kept, tally.filtered) == (1, 0)


def test_compressed_text(store):
    store("text/t.csv.gz", gzip.compress(b"g;label;prediction\nNA;1;1\n"))
    assert segments("s3://scores/text/t.csv.gz") == {"NA": 1}


def test_json_lines(store):
    store("json/day=007/part-0.json.gz", gzip.compress(b'{"label": 1, "prediction": 1}'))
    assert segments("s3://scores/json", "day") == {"007": 1}


def test_a_delta_table(project, store):
    options = {"delta_write_options": {"partition_by": ["g"]}, "mode": "overwrite"}
    outcomes(fn=9, g="old").write_delta("d", **options)
    joined(outcomes(tp=1, g="x"), outcomes(tp=2, g="y")).write_delta("d", **options)
    for path in project.folder.rglob("*.*"):
        store(path.relative_to(project.folder).as_posix(), path.read_bytes())
    assert segments("s3://scores/d") == {"x": 1, "y": 2}
    assert Tally("s3://scores/d", filter={"g": ["x"]}).filtered == 2
    assert "is part of the Delta table" in refusal("s3://scores/d/g=old")


class Door:
    """Another way into the same store, which notes who signed each request, and can turn away those for rows."""

    def __init__(self):
        self.store = DomainDispatcherApplication(create_backend_app)
        self.signers = set()
        self.refusal = None
        self.body = b""

    def __call__(self, request, respond):
        signed = re.search(r"Credential=([^/]+)/\d+/([^/]+)", request.get("HTTP_AUTHORIZATION", ""))
        self.signers.add(signed and signed.groups())
        if self.refusal and request["PATH_INFO"].endswith(".parquet"):
            respond(self.refusal, [])
            return [self.body]
        return self.store(request, respond)


@pytest.fixture
def door(project, store, monkeypatch):
    """Leads to a Delta table with column mapping, which is the project's input."""
    outcomes(tp=2, g="x").write_delta(
        "mapped", delta_write_options={"configuration": {"delta.columnMapping.mode": "name"}}
    )
    for path in project.folder.rglob("*.*"):
        store(path.relative_to(project.folder.parent).as_posix(), path.read_bytes())
    server = make_server("127.0.0.1", 0, door := Door(), threaded=True)
    Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{server.port}")
    project.configure(input=f"s3://scores/{project.folder.name}/mapped")
    yield door
    server.shutdown()


def test_a_profile_signs_for_the_listing_the_log_and_the_rows(project, door, monkeypatch):
    keys = "[{0}]\naws_access_key_id = {0}-key\naws_secret_access_key = dummy\n"
    for name in ("ACCESS_KEY_ID", "SECRET_ACCESS_KEY", "SESSION_TOKEN", "REGION", "DEFAULT_REGION"):
        monkeypatch.delenv(f"AWS_{name}")
    credentials = project.write("credentials", keys.format("default") + keys.format("scoring"))
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(credentials))
    monkeypatch.setenv("AWS_CONFIG_FILE", str(project.write("config", "[profile scoring]\nregion = eu-west-2\n")))
    monkeypatch.setenv("AWS_PROFILE", "scoring")
    project.spawn("run").expect(0)  # Arrow reads the profiles once in a process.
    assert door.signers == {("scoring-key", "eu-west-2")}


def test_delta_rows_that_are_denied_are_not_called_damaged(project, door):
    door.refusal = "403 Forbidden"
    assert_no_secret(project, project.command("run").expect(2, "access is denied", "credentials"))


@pytest.mark.parametrize("table", ["out", "twice", "delta"])
@pytest.mark.parametrize(("status", "code"), [("403 Forbidden", 2), ("408 Timeout", 4), ("400 Bad Request", 4)])
def test_a_retry_is_asked_for_only_where_it_may_help(project, store, door, table, status, code):
    store("twice//a.parquet", outcomes(tp=1))
    door.refusal = status
    door.body = f"<Error><Code>Any</Code><Message>No.</Message><Token-0>{TOKEN}</Token-0></Error>".encode()
    if table != "delta":
        project.configure(input=f"s3://scores/{table}")
    assert_no_secret(project, project.command("run").expect(code, "s3://scores/"))


def test_a_body_that_is_cut_short_is_not_called_damaged(project, store, door):
    store("cut//a.parquet", outcomes(tp=1))
    whole = door.store

    def cut_short(request, respond):
        body = b"".join(whole(request, respond))
        return [body[:5] if body.startswith(b"PAR1") else body]

    door.store = cut_short
    project.configure(input="s3://scores/cut").command("run").expect(4, "cannot reach s3://scores/cut//a.parquet")


@pytest.mark.parametrize(
    ("message", "kind"),
    [
        ("key 'SIGNATURE' in bucket 'b': AWS Error NETWORK_CONNECTION during GetObject operation", OSError),
        ("GetProperties for 'a' failed. Azure Error: [AuthorizationFailure] 403 This request", InputError),
        ("GetProperties for 'a' failed. Azure Error: [ServerBusy] 503 The server is busy", OSError),
        ("Generic S3 error: HTTP error: request or response body error", OSError),
        (f"Error performing GET http://ann:{SECRET}@host/a - status code: 400: <Token-0>{TOKEN}", OSError),
        ("Couldn't deserialize thrift", type(None)),
    ],
)
def test_a_stores_answer_is_told_from_damage(message, kind):
    error = stores.fault("s3://b/a", message)
    assert isinstance(error, kind)
    assert "dummy" not in str(error)


@pytest.mark.parametrize("content", [b"", b"PAR1 and no more"])
def test_a_damaged_part_is_named(store, content):
    store("bad/a.parquet", outcomes(tp=1))
    store("bad/b.parquet", content)
    assert "s3://scores/bad/b.parquet is " in refusal("s3://scores/bad")


def test_a_run_names_its_files_and_no_secret(project, store):
    outcome = project.configure(input="s3://scores/out").command("run").expect(0)
    assert project.json()["run"]["inputs"][0]["path"] == "s3://scores/out/g=007/part.parquet"
    assert_no_secret(project, outcome)


@pytest.mark.parametrize("location", ["s3://absent/out", "s3://absent", "s3://scores/absent", "s3://scores/out/*.csv"])
def test_what_is_not_there_is_bad_input(project, store, location):
    assert_no_secret(project, project.configure(input=location).command("run").expect(2, location))


def test_a_secret_in_the_url_is_refused_and_not_repeated(project, store):
    outcome = project.command("run", f"s3://{KEY}:{SECRET}@scores/out", "--min", "recall=0.5")
    assert_no_secret(project, outcome.expect(2, "credentials in the environment"))


def test_a_store_that_does_not_answer_is_a_fault_of_the_environment(project, store, monkeypatch):
    with socket.socket() as closed:  # Bound, so that nothing else can take the port, but not listening.
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{closed.getsockname()[1]}")
        outcome = project.configure(input="s3://scores/out").command("run")
    assert_no_secret(project, outcome.expect(4, "s3://scores/out", "connection"))


@pytest.mark.parametrize("ending", ["parquet", "csv", "jsonl"])
def test_partitions_outside_the_window_are_never_opened(store, project, quick_judge, ending):
    rows = outcomes(tp=30, fn=1, tn=30)
    today = {"parquet": rows, "csv": rows.write_csv().encode(), "jsonl": rows.write_ndjson().encode()}[ending]
    store(f"days-{ending}/day=2026-03-10/a.{ending}", today)
    store(f"days-{ending}/day=2026-03-09/a.{ending}", b"\xff would not open")
    project.configure(input=f"s3://scores/days-{ending}", window={"column": "day", "days": 1})
    project.command("run", "--as-of", "2026-03-10").expect(0)
    assert project.json()["rows"]["read"] == 61
    project.command("errors", "--as-of", "2026-03-10", "--to", "misses.csv").expect(0)
    project.command("run", "--as-of", "2026-03-09").expect(2, "day=2026-03-09")


def test_a_column_in_the_files_overrules_their_paths(store):
    store("late/g=a/part.parquet", joined(outcomes(tp=1, g="a"), outcomes(tp=2, g="b")))
    store("late/g=b/part.parquet", joined(outcomes(tp=4, g="a"), outcomes(tp=8, g="b")))
    assert segments("s3://scores/late", filter={"g": "a"}) == {"a": 5}
