import json
import os
from pathlib import Path

import duckdb
import polars as pl
import pytest

from tests.docs.pages import blocks
from tests.support import ROOT, joined, outcomes

pytestmark = pytest.mark.usefixtures("quick_judge")

CONFIG = {"history": "history", "segments": ["region", ["region", "band"]]}


def keep(project, run_id, day, found):
    table = joined(outcomes(tp=found, fn=10 - found, region="EU", band="[25, 45)"), outcomes(tp=10, region=None))
    return project.configure(table, **CONFIG).command("run", "--run-id", run_id, "--as-of", f"2026-03-0{day}")


def listed(project, *arguments):
    return json.loads(project.command("history", "--json", *arguments).expect(0).stdout)["runs"]


def keep_week(project):
    """Kept out of order, as after a backfill."""
    keep(project, "wed", 4, 4).expect(1)
    keep(project, "mon", 2, 8).expect(0)
    project.command("run", "gone.parquet", "--run-id", "tue", "--as-of", "2026-03-03", "--tag", "a=b").expect(2)


def keep_monday(project):
    keep(project, "mon", 2, 8).expect(0)


@pytest.fixture
def week(prepared):
    return prepared(keep_week)


def test_runs_are_listed_by_day_with_their_errors(week):
    assert [(run["id"], run["verdict"], run["rows"], run["value"], run["tags"]) for run in listed(week)] == [
        ("mon", "passed", 20, 0.9, {}),
        ("tue", "error", None, None, {"a": "b"}),
        ("wed", "failed", 20, 0.7, {}),
    ]
    assert [run["id"] for run in listed(week, "history", "--last", "1")] == ["wed"]
    title, *lines = week.command("history", "--segment", "region=EU").expect(0).stdout.splitlines()
    assert title == "recall in region=EU"
    assert lines[-1].split()[:5] == ["wed", "2026-03-04", "failed", "20", "0.400"]
    assert week.command("history", "-q").expect(0).stdout == ""


def test_the_trend_follows_any_segment(week):
    def values(*arguments):
        return [run["value"] for run in listed(week, *arguments)]

    assert values("--segment", "region=EU", "--metric", "fnr") == [0.2, None, 0.6]
    assert values("--segment", "band=[25, 45), region=EU") == [0.8, None, 0.4]
    assert values("--segment", "region=EU", "--segment", "band=[25, 45)") == [0.8, None, 0.4]
    assert values("--segment", "region=") == values("--segment", "region=(null)") == [1, None, 1]
    week.command("history", "--segment", "region=US").expect(2, "region=US")
    week.command("history", "--metric", "recal").expect(2, 'Did you mean "recall"')


def test_duckdb_and_polars_query_the_entries(week):
    query = """select run_id, value from 'history/*/metrics.parquet'
               where metric = 'recall' and segment = '{"region":"EU"}' order by as_of"""
    scan = pl.scan_parquet("history/*/metrics.parquet").filter(metric="recall", segment='{"region":"EU"}')
    expected = [("mon", 0.8), ("wed", 0.4)]
    assert duckdb.sql(query).fetchall() == scan.sort("as_of").select("run_id", "value").collect().rows() == expected
    verdicts = "select run.id, verdict from read_json('history/*/report.json', union_by_name = true) order by run.as_of"
    assert duckdb.sql(verdicts).fetchall() == [("mon", "passed"), ("tue", "error"), ("wed", "failed")]
    assert pl.read_parquet("history/*/findings.parquet").filter(status="failed")["run_id"].unique().to_list() == ["wed"]


@pytest.mark.parametrize("strict_day", ["mon", "tue"])
def test_the_manual_stacks_findings_whose_columns_differ(project, strict_day):
    for day in ("mon", "tue"):
        project.configure(outcomes(fn=3), history="history", strict=day == strict_day)
        project.command("run", "--run-id", day).expect(1)
    (recipe,) = [block for block in blocks(ROOT / "docs/history.md", "python") if "findings.parquet" in block]
    exec(recipe, names := {"polars": pl})
    assert sorted(names["findings"].collect()["run_id"]) == ["mon", "tue"]


def test_a_retry_replaces_its_entry_and_spares_other_files(prepared):
    project = prepared(keep_monday)
    theirs = [project.write(f"history/mon/{name}", "mine") for name in ("signed.pdf", "gx/notes.txt", "talk/1.txt")]
    os.symlink("talk", "history/mon/link")
    keep(project, "mon", 2, 1).expect(1)
    assert [(run["id"], run["verdict"]) for run in listed(project)] == [("mon", "failed")]
    assert Path("history/mon/report.json").read_bytes() == Path("reports/report.json").read_bytes()
    assert [path.read_text() for path in (*theirs, Path("history/mon/link/1.txt"))] == ["mine"] * 4


@pytest.mark.parametrize("mistake", [["gone.parquet"], ["--as-of", "soon"], ["--min", "recal=1"]])
def test_a_retry_that_ends_in_an_error_replaces_the_pass(prepared, mistake):
    project = prepared(keep_monday)
    project.command("run", "--run-id", "mon", *mistake).expect(2)
    assert sorted(os.listdir("history/mon")) == [".earlier", "report.json"]
    assert [run["verdict"] for run in listed(project)] == ["error"]


@pytest.mark.parametrize("name", ["history/mon", "history/mon/summary.md"])
def test_an_entry_does_not_replace_other_files(project, name):
    path = project.write(name, "mine")
    keep(project, "mon", 2, 8).expect(2, "was not written by segmentgate")
    assert (path.read_text(), project.json()["verdict"]) == ("mine", "error")


@pytest.mark.parametrize("run_id", ["../up", "a/b", ".hidden", "", "x" * 201])
def test_a_run_id_must_name_a_folder(project, run_id):
    keep(project, run_id, 2, 8).expect(2, "cannot name a folder")
    assert not Path("history").exists()


def test_a_scheduler_s_run_id_is_accepted(project):
    keep(project, "scheduled__2026-03-02T00:00:00+00:00", 2, 8).expect(0)
    assert listed(project)[0]["id"] == "scheduled__2026-03-02T00:00:00+00:00"


def test_the_output_may_not_be_in_the_history(prepared):
    project = prepared(keep_monday)
    for output in ("history", "history/mon"):
        project.command("run", "-o", output).expect(2, "part of the history")
    assert [run["verdict"] for run in listed(project)] == ["passed"]


def test_a_damaged_entry_is_listed_and_stops_nothing(prepared):
    project = prepared(keep_monday)
    for name in ("counts.parquet", "metrics.parquet"):
        project.write(f"history/mon/{name}", "PAR1 cut short")
    keep(project, "tue", 3, 8).expect(0)
    assert [run["verdict"] for run in listed(project)] == ["damaged", "passed"]


def test_a_pass_on_allowed_findings_says_so(project):
    table = joined(outcomes(tp=9, g="a"), outcomes(tp=1, g="b"))
    project.configure(table, history="history", segments=["g"], evidence={"min_support": 5, "allow": ["low_support"]})
    project.command("run").expect(0)
    assert listed(project)[0]["allowed"] == 1
    assert "passed (1 not judged)" in project.command("history").stdout


def test_a_multiclass_trend_takes_a_class(project):
    table = {"label": ["Cat", "Cat", "Dog", "Eel"], "prediction": ["Cat", "Dog", "Dog", "Eel"]}
    project.configure(table, history="history", task="multiclass").command("run").expect(0)
    assert (listed(project)[0]["value"], listed(project, "--class", "cat")[0]["value"]) == (0.75, 0.5)
    project.command("history", "--metric", "recall").expect(2, "--class")


def test_a_class_keeps_its_case_where_the_runs_told_cases_apart(project):
    table = {"label": list("AAaa") * 5, "prediction": list("Aaaa") * 5}
    project.configure(table, history="history", task="multiclass", case_sensitive=True).command("run").expect(0)
    assert [listed(project, "--class", name)[0]["value"] for name in "Aa"] == [0.5, 1]


def test_history_says_when_there_is_none(project):
    project.configure().command("history").expect(2, "keeps no history")
    project.command("history", "nowhere").expect(2, "nowhere")
    assert project.configure(history="history").command("history").expect(0).stdout == "No run is kept yet.\n"
    assert listed(project) == []
