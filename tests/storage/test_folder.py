import json
import os
from pathlib import Path

import polars as pl
import pytest

from segmentgate.gate.expectations import load
from segmentgate.store.ownership import is_ours
from tests.storage.test_faults import WRITTEN, files_in
from tests.support import joined, outcomes

SCORED = {"columns": {"score": "score"}}


def test_a_failed_gate_writes_every_file_and_knows_each_again(project):
    project.configure(outcomes(tp=1, fn=9, tn=1, score=0.5), **SCORED).command("run", "--run-id", "mon").expect(1)
    written = [Path("reports", name) for name in (*WRITTEN, "scores.parquet", "losses.parquet")]
    assert all(path.stat().st_size and is_ours(path) for path in written)
    for path in Path("reports").glob("*.parquet"):
        assert pl.read_parquet(path).select("format_version", "run_id").unique().rows() == [(2, "mon")]
        assert pl.read_parquet_metadata(path)["format_version"] == "2"
    project.configure().command("run").expect(1)
    assert not Path("reports/scores.parquet").exists()


def test_an_error_leaves_its_message_and_other_people_s_files(project):
    project.configure(outcomes(tp=1)).command("run").expect(0)
    theirs = {"notes.txt", "gx/great_expectations.yml", "tune.json"}
    for name in theirs:
        project.write(f"reports/{name}", "mine")
    message = project.command("run", "gone.parquet").expect(2).stderr.removeprefix("Error: ").strip()
    assert project.json() == {"format_version": 2, "verdict": "error", "error": {"message": message}}
    left = files_in("reports")
    assert left == theirs | {"report.json"}


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("summary.md", "# Why we use segmentgate\n"),
        ("junit.xml", '<testsuites><testcase name="test_segmentgate"/></testsuites>'),
        ("report.json", '{"verdict": "guilty"}'),
        ("report.html", "<title>segmentgate coverage</title>"),
        ("metrics.csv", "tool,loss\nsegmentgate,0.1\n"),
        ("gx/suite.json", '{"name": "orders", "notes": "before segmentgate"}'),
        ("gx", "a file"),
        ("scores.parquet", {"segmentgate": [1]}),
        ("counts.parquet", b"PAR1"),
        ("summary.md/inside", "a folder has the name"),
    ],
)
def test_another_s_file_of_the_same_name_is_never_touched(project, name, content):
    path = project.write(f"reports/{name}", content)
    before = path.read_bytes()
    project.configure(outcomes(tp=1)).command("run").expect(2, "was not written by segmentgate")
    assert path.read_bytes() == before


def test_a_file_in_the_way_does_not_save_the_earlier_pass(project):
    project.configure(outcomes(tp=1)).command("run").expect(0)
    project.write("reports/scores.parquet", {"mine": [1]})
    project.command("run").expect(2, "scores.parquet")
    assert project.json()["verdict"] == "error"


def test_the_output_must_be_a_local_folder(project):
    project.configure(outcomes(tp=1)).command("run", "-o", "table.parquet").expect(2, "is a file")
    project.command("run", "-o", "hdfs://cluster/reports").expect(2, "local folder")
    assert sorted(os.listdir()) == ["config.yaml", "table.parquet"]


@pytest.mark.parametrize(
    ("segment", "code"), [(outcomes(tp=5, g="b"), 0), (outcomes(fn=5, g="b"), 1), (outcomes(tn=5, g="b"), 3)]
)
def test_plain_great_expectations_gets_the_same_result(project, monkeypatch, segment, code):
    project.configure(joined(outcomes(tp=9, g="a"), segment), segments=["g"]).command("run").expect(code)
    gx = load()
    import pandas

    monkeypatch.setenv("GX_ANALYTICS_ENABLED", "false")
    context = gx.get_context(mode="ephemeral")
    asset = context.data_sources.add_pandas("reports").add_dataframe_asset("findings")
    findings = pandas.read_parquet("reports/findings.parquet")
    batch = asset.add_batch_definition_whole_dataframe("all").get_batch({"dataframe": findings})
    result = batch.validate(gx.ExpectationSuite(**json.loads(Path("reports/gx/suite.json").read_text())))
    assert result.success == project.json("reports/gx/validation.json")["success"] == (code == 0)
    assert max(item.result["unexpected_count"] for item in result.results) == (code != 0)
