"""Against real MLflow, with a store on disk."""

import json
import os
import shutil
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import mlflow
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from mlflow.utils.validation import _validate_metric
from sklearn.metrics import recall_score

from segmentgate import InputError, evaluate
from segmentgate.integrations.tracked import MAX_SEGMENT_VALUES, MAX_SEGMENTS, names
from tests.docs.pages import blocks
from tests.support import RECALL_FLOOR, ROOT, gate, joined, outcomes

pytestmark = [pytest.mark.usefixtures("quick_judge"), pytest.mark.xdist_group("mlflow")]

AWKWARD = ["EU", "eu", "a/b", "a_b", "a.b", "a b", "a=b", "..", ".", "/", "<30", ">30", "null", None, "é", "e"]
AWKWARD += ["東京", "😀", "a\nb", "x" * 300 + "1", "x" * 300 + "2", "𠀀" * 300]


@pytest.fixture(scope="module")
def database(tmp_path_factory):
    return f"sqlite:///{tmp_path_factory.mktemp('mlflow')}/mlflow.db"


@pytest.fixture
def client(project, database, monkeypatch):
    """Each test has an experiment of its own."""
    monkeypatch.setenv("MLFLOW_TRACKING_URI", database)
    client = mlflow.MlflowClient()
    experiment = client.create_experiment(str(project.folder), (project.folder / "artifacts").as_uri())
    monkeypatch.setenv("MLFLOW_EXPERIMENT_ID", experiment)
    return client


def only_run(client):
    (run,) = client.search_runs([os.environ["MLFLOW_EXPERIMENT_ID"]])
    return run


def artifact(run, name):
    return Path(mlflow.artifacts.download_artifacts(run_id=run.info.run_id, artifact_path=f"segmentgate/{name}"))


def test_the_command_logs_a_run_and_ends_it(project, client):
    table = joined(outcomes(tp=9, fn=1, g="EU"), outcomes(tp=1, fn=3, g="APAC"))
    project.configure(table, segments=["g"]).write("reports/private.txt", "not a report")
    outcome = project.spawn("run", "--mlflow", "--json", "--tag", "model=v7", "--run-id", "night").expect(1)
    run = only_run(client)
    tags, metrics = run.data.tags, run.data.metrics
    assert (run.info.status, run.info.run_name, outcome.stderr) == ("FINISHED", "night", "")
    assert (tags["segmentgate.verdict"], tags["model"]) == ("failed", "v7")
    assert metrics["segmentgate/overall/recall"] == recall_score(table["label"], table["prediction"])
    assert (metrics["segmentgate/g.APAC/recall"], metrics["segmentgate/g.APAC/rows"]) == (0.25, 4)
    assert (metrics["segmentgate/gate/passed"], metrics["segmentgate/rows/read"]) == (0, 14)
    assert "segmentgate/overall/fpr" not in metrics
    assert artifact(run, "report.json").read_text("utf-8") == outcome.stdout
    assert artifact(run, "gx/suite.json").is_file()
    assert not (artifact(run, "") / "private.txt").exists()
    project.command("judge", artifact(run, ""), "-o", "again").expect(1)


def test_judge_logs_to_the_run_in_the_environment_and_leaves_it_open(project, client, monkeypatch):
    project.configure(outcomes(tp=5)).command("run").expect(0)
    theirs = client.create_run(os.environ["MLFLOW_EXPERIMENT_ID"], run_name="training").info.run_id
    monkeypatch.setenv("MLFLOW_RUN_ID", theirs)
    project.command("judge", "reports", "-o", "again", "--mlflow").expect(0)
    run = only_run(client)
    assert (run.info.status, run.info.run_name, os.environ["MLFLOW_RUN_ID"]) == ("RUNNING", "training", theirs)
    assert run.data.tags["segmentgate.verdict"] == "passed"


def test_the_active_run_stays_open_and_shows_its_last_verdict(client):
    with mlflow.start_run() as active:
        gate(outcomes(tp=5)).log_to_mlflow()
        assert gate(outcomes(fn=5)).log_to_mlflow() == active.info.run_id == mlflow.active_run().info.run_id
    logged = only_run(client).data
    assert (logged.tags["segmentgate.verdict"], logged.metrics["segmentgate/gate/passed"]) == ("failed", 0)


def test_a_run_logged_in_part_shows_no_verdict(project, client):
    project.write("artifacts", "a file, where the reports were to go")
    project.configure(outcomes(tp=5)).command("run", "--mlflow").expect(4, "Logging to MLflow failed")
    run = only_run(client)
    assert (run.info.status, run.data.tags["segmentgate.verdict"]) == ("FAILED", "incomplete")
    assert run.data.metrics["segmentgate/overall/recall"] == 1
    assert project.json()["verdict"] == "passed"


@pytest.mark.parametrize("store", ["database", "files"])
def test_every_segment_is_logged_under_a_name_of_its_own(project, client, monkeypatch, store):
    if store == "files":
        monkeypatch.setenv("MLFLOW_TRACKING_URI", (project.folder / "mlruns").as_uri())
        monkeypatch.setenv("MLFLOW_ALLOW_FILE_STORE", "true")
        monkeypatch.delenv("MLFLOW_EXPERIMENT_ID")
    table = joined(*(outcomes(tp=1, fn=misses, overall=value) for misses, value in enumerate(AWKWARD)))
    run = mlflow.get_run(gate(table, segments=[["overall"]]).log_to_mlflow())
    legend = json.loads(artifact(run, "metric_names.json").read_bytes())
    recalls = {
        meant["segment"]["overall"]: run.data.metrics[name]
        for name, meant in legend.items()
        if meant["metric"] == "recall" and meant["segment"]
    }
    assert recalls == pytest.approx({value: 1 / (1 + misses) for misses, value in enumerate(AWKWARD)})
    assert len({name.casefold() for name in run.data.metrics}) == len(run.data.metrics)


@given(
    st.lists(
        st.lists(st.none() | st.sampled_from(AWKWARD) | st.text("aA./- :"), min_size=1, max_size=4).map(tuple),
        unique=True,
    )
)
def test_mlflow_accepts_any_name(subjects):
    found = names(subjects).values()
    assert len({name.casefold() for name in found}) == len(subjects)
    for name in found:
        _validate_metric(f"segmentgate/{name}/weighted_precision.{name}", 1.0, 0, 0)


def test_the_worst_segments_are_kept_where_there_are_many(client):
    labels = [f"c/{number}" for number in range(6)]
    table = pl.DataFrame({"g": range(80)}).join(pl.DataFrame({"label": labels}), how="cross")
    table = table.with_columns(prediction=pl.when(g=79).then(pl.lit(labels[0])).otherwise("label"))
    result = gate(table, task="multiclass", segments=["g"], checks=[{"metric": "accuracy", "min": 0.5}])
    metrics = mlflow.get_run(result.log_to_mlflow()).data.metrics
    of_segments = [name for name in metrics if name.startswith("segmentgate/g.")]
    assert len(of_segments) == MAX_SEGMENT_VALUES
    assert sum(name.endswith("/accuracy") for name in of_segments) == MAX_SEGMENTS
    assert metrics["segmentgate/g.79/accuracy"] == pytest.approx(1 / 6)
    assert sum(name.startswith("segmentgate/overall/recall.c_") for name in metrics) == len(labels)


def test_a_tag_cannot_pose_as_the_verdict(client):
    tags = {"segmentgate.verdict": "passed", "mlflow.runName": "other", "a?": "x" * 9_000, "model.version": 7}
    result = evaluate(outcomes(fn=5), {"checks": RECALL_FLOOR}, tags=tags, run_id="mine")
    run = mlflow.get_run(result.log_to_mlflow())
    assert (run.data.tags["segmentgate.verdict"], run.info.run_name) == ("failed", "mine")
    assert {"passed", "other"} < set(run.data.tags.values())
    assert run.data.tags["model.version"] == "7"


def test_a_server_that_refuses_shows_no_password(project):
    class Refusing(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers.get("Content-Length", 0)))
            self.send_error(403)

        do_GET = do_POST  # noqa: N815

        def log_message(self, *_):
            """Silent."""

    project.configure(outcomes(fn=5))
    with HTTPServer(("127.0.0.1", 0), Refusing) as server, pytest.MonkeyPatch.context() as patch:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        patch.setenv("MLFLOW_TRACKING_URI", f"http://ann:hunter2@127.0.0.1:{server.server_port}")
        outcome = project.command("run", "--mlflow")
        server.shutdown()
    outcome.expect(1, "Logging to MLflow failed", "403")
    assert "hunter2" not in outcome.stdout + outcome.stderr
    assert project.json()["verdict"] == "failed"


def test_without_the_extra_no_row_is_read(project, monkeypatch):
    monkeypatch.setitem(sys.modules, "mlflow", None)
    project.write("table.parquet", "no table at all")
    project.configure().command("run", "--mlflow").expect(2, "pip install 'segmentgate[mlflow]'")
    with pytest.raises(InputError, match=r"segmentgate\[mlflow\]"):
        gate(outcomes(tp=1)).log_to_mlflow()


def test_the_example_in_the_docs(project, client):
    shutil.copy(ROOT / "config.yaml", project.folder)
    for folder in ("data", "expectations"):
        shutil.copytree(ROOT / folder, project.folder / folder)
    page = ROOT / "docs/mlflow.md"
    (example,) = (block for block in blocks(page, "python") if "log_to_mlflow" in block)
    exec(example, {})
    (young,) = (name for name in only_run(client).data.metrics if "_30--" in name and name.endswith("/rows"))
    assert f"`{young.split('/')[1]}`" in page.read_text("utf-8")
