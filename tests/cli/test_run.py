import json
from datetime import UTC, datetime
from pathlib import Path

import polars as pl
import pytest

from segmentgate import __version__
from segmentgate.cli.exits import shortened
from tests.support import joined, outcomes

TABLE = joined(outcomes(tp=8, fn=2, tn=5, region="EU", sex="F"), outcomes(tp=6, fn=4, fp=1, region="US", sex="F"))


def report_of(done):
    return json.loads(done.stdout)


@pytest.mark.parametrize(
    ("table", "code", "verdict"),
    [(outcomes(tp=1), 0, "passed"), (outcomes(fn=1), 1, "failed"), (outcomes(tn=1), 3, "inconclusive")],
)
def test_each_verdict_has_its_code_unless_report_only(project, table, code, verdict):
    done = project.configure(table).command("run").expect(code)
    assert done.stdout.startswith(verdict.upper())
    assert "reports/report.html" in done.stdout
    assert (done.stderr, "\x1b" in done.stdout) == ("", False)
    done = project.command("run", "--report-only", "--json").expect(0)
    assert done.stdout == Path("reports/report.json").read_text()
    assert report_of(done)["verdict"] == verdict


def test_no_blocking_check_is_an_error_unless_report_only(project):
    project.configure(TABLE, checks=[{"metric": "recall", "min": 0.5, "severity": "warning"}])
    project.command("run").expect(2, "no check of severity error")
    project.command("validate").expect(2, "no check of severity error")
    project.command("validate", "--report-only").expect(0)
    assert report_of(project.command("run", "--report-only", "--json").expect(0))["verdict"] == "not_gated"


def test_errors_keep_their_code_and_their_message_whatever_the_flags(project):
    done = project.configure(TABLE.clear()).command("run", "--report-only", "-q", "--json").expect(2, "no rows")
    assert report_of(done) == project.json()
    assert project.command("run").expect(2).stdout == ""


def test_quiet_prints_nothing_but_the_document(project):
    done = project.configure(TABLE).command("run", "-q").expect(0)
    assert done.stdout + done.stderr == ""
    assert report_of(project.command("run", "-q", "--json")) == project.json()


@pytest.mark.parametrize("crash", [ZeroDivisionError(), SystemExit(0), MemoryError(), pl.exceptions.PanicException()])
def test_a_crash_is_neither_a_pass_nor_a_failed_gate(project, monkeypatch, crash):
    def assess(*_):
        raise crash

    monkeypatch.setattr("segmentgate.stages.assess", assess)
    done = project.configure(TABLE).command("run", "--json", "--report-only").expect(4)
    assert report_of(done)["verdict"] == project.json()["verdict"] == "error"
    monkeypatch.setenv("SEGMENTGATE_DEBUG", "1")
    assert "Traceback" in project.command("run").stderr


def test_flags_are_enough_without_a_config(project):
    words = pl.col("label", "prediction").replace_strict({0: "no", 1: "yes"})
    project.write("t.parquet", TABLE.with_columns(words).rename({"label": "y", "prediction": "guess"}))
    flags = "--label y --prediction guess --positive yes --segment region --segment region,sex --max fnr=30% --json"
    report = report_of(project.command("run", "t.parquet", *flags.split()).expect(1))
    failed = [item["segment"] for item in report["findings"] if item["status"] == "failed"]
    assert failed == [{"region": "US"}, {"region": "US", "sex": "F"}]
    assert report == project.json()


def test_segments_and_bounds_add_and_other_flags_replace(project):
    project.configure(input="gone.parquet", output="theirs", segments=["sex"], positive=0, columns={"label": "gone"})
    project.write("t.parquet", TABLE.with_columns(w=2))
    flags = "--label label --positive 1 --weight w --engine polars --task binary --segment region --min f1=0.1 -o mine"
    project.command("run", "t.parquet", *flags.split()).expect(0)
    report = project.json("mine/report.json")
    assert report["run"]["config"]["segments"] == [["sex"], ["region"]]
    assert [check["metric"] for check in report["run"]["config"]["checks"]] == ["recall", "f1"]
    assert report["segments"][0]["counts"]["tp"] == 28
    assert not Path("theirs").exists()


def test_a_threshold_and_a_prediction_replace_each_other(project):
    project.configure(outcomes(fn=4, p=0.6), columns={"prediction": "prediction"})
    project.command("run", "--score", "p", "--score-threshold", "0.5").expect(0)
    project.configure(columns={"score": "p"}, score_threshold=0.5)
    project.command("run", "--prediction", "prediction").expect(1)
    project.command("run", "--prediction", "prediction", "--score-threshold", "0.5").expect(2, "Keep one")


def test_config_paths_start_at_its_folder_and_flags_at_the_working_folder(project):
    project.write("gate/t.parquet", outcomes(tp=10))
    project.write("t.parquet", outcomes(fn=1))
    project.write("gate/nightly.yaml", "input: t.parquet\nchecks: [{metric: recall, min: 0.5}]\n")
    project.command("run", "-c", "gate/nightly.yaml").expect(0)
    project.command("run", "t.parquet", "--config", "gate/nightly.yaml", "--output", "out").expect(1)
    assert project.json("gate/reports/report.json")["verdict"] == "passed"
    assert project.json("out/report.json")["verdict"] == "failed"


def test_a_run_records_its_id_day_and_tags(project):
    flags = ("--run-id", "nightly 7", "--as-of", "2026-03-07", "--tag", "model=v7", "--tag", "query=a=b")
    run = report_of(project.configure(TABLE).command("run", "--json", *flags))["run"]
    assert (run["id"], run["as_of"], run["tags"]) == ("nightly 7", "2026-03-07", {"model": "v7", "query": "a=b"})
    run = report_of(project.command("run", "--json"))["run"]
    assert run["as_of"] == str(datetime.fromisoformat(run["started_at"]).astimezone(UTC).date())
    assert run["config_sha256"] == report_of(project.command("validate", "--json"))["config_sha256"]


def test_validate_reads_no_data_and_writes_nothing(project):
    assert "is valid" in project.configure(input="gone.parquet").command("validate").expect(0).stdout
    assert project.command("validate", "-q").expect(0).stdout == ""
    done = project.configure(checks=["gone.yaml"]).command("validate", "--json").expect(2, "gone.yaml")
    assert report_of(done)["verdict"] == "error"
    assert [path.name for path in project.folder.iterdir()] == ["config.yaml"]


def test_a_config_that_needs_the_baseline_flag_serves_validate_and_history(project):
    project.configure(history="history", checks=[{"metric": "f1", "against": "baseline", "min_difference": 0}])
    project.command("validate").expect(2, "--baseline")
    project.command("validate", "--baseline", "production").expect(0)
    project.command("history").expect(0)


def test_version_and_schema(project):
    assert project.command("--version").expect(0).stdout == f"segmentgate {__version__}\n"
    assert "checks" in report_of(project.command("schema").expect(0))["properties"]


@pytest.mark.parametrize(
    ("here", "text", "short"),
    [
        ("/app", "/app/a (/app/b) and /data/app/c", "a (b) and /data/app/c"),
        ("/", "s3://bucket/a and /data/b", "s3://bucket/a and /data/b"),
    ],
)
def test_only_paths_inside_the_working_folder_are_shortened(monkeypatch, here, text, short):
    with monkeypatch.context() as patch:
        patch.setattr("os.getcwd", lambda: here)
        assert shortened(text) == short
