"""No slip on the command line destroys counts, and no retry that ends in an error leaves a pass."""

import json
from pathlib import Path

import pytest

from tests.support import outcomes


def count_once(project):
    project.configure(outcomes(tp=3, tn=1), history="history").command("run", "--run-id", "mon").expect(0)


@pytest.fixture
def counted(prepared):
    return prepared(count_once)


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("[!.]*") if path.is_file()}


@pytest.mark.parametrize(
    "line",
    [
        "judge",
        "judge report",
        "judge reports/report.json",
        "judge reports/gx/suite.json",
        "judge reports/gx",
        "judge history/mon history/mon",
        "judge history/mon --min recal=0.5",
        "judge history/mon --segment unknown",
        "judge history/mon --bogus",
        "judge history/mon --baseline reports/counts.parquet",
        "run --baseline reports/report.json",
        "run --baseline reports/reprot.json",
        "run --baselin reports",
        "run reports",
        "run reports/counts.parquet",
    ],
)
def test_a_slip_leaves_the_run_as_it_was(counted, line):
    before = contents("reports")
    assert json.loads(counted.command(*line.split(), "--json").expect(2).stdout)["verdict"] == "error"
    assert contents("reports") == before


def test_a_file_of_a_run_names_its_folder(counted):
    counted.command("judge", "reports/report.html", "--baseline", "history/mon/report.json", "-o", "again").expect(0)
    assert counted.json("again/report.json")["run"]["judged_runs"] == ["mon"]
    counted.command("judge", "reports/tuesday", "-o", "again").expect(2, "no finished run")
    assert counted.json("again/report.json")["verdict"] == "error"


def test_a_verdict_of_judge_replaces_the_run(counted):
    counted.command("judge", "history/mon", "--max", "recall=0.5").expect(1)
    assert counted.json()["verdict"] == "failed"


def test_a_retry_spares_the_entry_whose_file_is_its_baseline(counted):
    before = contents("history")
    counted.command("run", "--run-id", "mon", "--baseline", "history/mon/report.json").expect(2, "this run replaces")
    assert contents("history") == before


@pytest.mark.parametrize("name", ["reports/summary.md", "history/mon/summary.md", "history/mon/report.json"])
def test_a_retry_that_meets_a_foreign_file_leaves_no_pass(counted, name):
    theirs = counted.write(name, "mine")
    counted.command("run", "--run-id", "mon").expect(2, "was not written by segmentgate")
    (run,) = json.loads(counted.command("history", "--json").expect(0).stdout)["runs"]
    assert run["verdict"] == ("damaged" if name.endswith("json") else "error")
    assert theirs.read_text() == "mine"


def test_a_retry_whose_output_is_a_file_leaves_no_pass(counted):
    counted.command("run", "--run-id", "mon", "-o", "table.parquet").expect(2, "is a file")
    assert counted.json("history/mon/report.json")["verdict"] == "error"
