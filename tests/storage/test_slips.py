"""No slip on the command line destroys counts, and no retry that ends in an error leaves a pass."""

import json
from pathlib import Path

import pytest

from segmentgate import InputError
from tests.support import gate, outcomes

pytestmark = pytest.mark.usefixtures("quick_judge")


def count_once(project):
    project.configure(outcomes(tp=30, tn=10), history="history").command("run", "--run-id", "mon").expect(0)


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


def test_a_verdict_of_judge_sets_the_run_aside_until_the_next_run(counted):
    before = Path("reports/counts.parquet").read_bytes()
    for line, code in (("judge history/mon --max recall=0.5", 1), ("judge history/mon", 0), ("judge nowhere", 2)):
        counted.command(*line.split()).expect(code)
        assert Path("reports/.earlier/counts.parquet").read_bytes() == before
    counted.command("run", "-o", "reports/.earlier").expect(2, "where a finished run is kept")
    gate(outcomes(tp=30, tn=1)).write("reports")
    assert not Path("reports/.earlier").exists()


@pytest.mark.parametrize("spoil", [Path.unlink, lambda path: path.write_bytes(b"")], ids=["removed", "redirected to"])
def test_counts_are_kept_where_a_script_took_the_report(counted, spoil):
    spoil(Path("reports/report.json"))
    counted.command("run", "gone.parquet").expect(2)
    counted.command("judge", "reports/.earlier", "-o", "again").expect(0)


def test_a_write_that_fails_keeps_the_last_run(counted):
    counted.write("reports/scores.parquet", {"mine": [1]})
    with pytest.raises(InputError, match="not written by segmentgate"):
        gate(outcomes(tp=30, tn=1)).write("reports")
    counted.command("judge", "reports/.earlier", "-o", "again").expect(0)


def test_a_retry_spares_the_entry_whose_file_is_its_baseline(counted):
    before = contents("history")
    counted.command("run", "--run-id", "mon", "--baseline", "history/mon/report.json").expect(2, "this run replaces")
    assert contents("history") == before


def test_a_retry_that_meets_a_foreign_file_leaves_no_pass(counted):
    theirs = counted.write("reports/scores.parquet", {"mine": [1]})
    counted.command("run", "--run-id", "mon").expect(2, "was not written by segmentgate")
    assert (theirs.exists(), counted.json("history/mon/report.json")["verdict"]) == (True, "error")


@pytest.mark.parametrize("name", ["summary.md", "report.json"])
def test_a_retry_repairs_an_entry_and_keeps_what_was_written_over_its_file(counted, name):
    counted.write(f"history/mon/{name}", "mine")
    counted.command("run", "--run-id", "mon").expect(0)
    assert Path(f"history/mon/{name}.damaged").read_text() == "mine"


def test_a_retry_whose_output_is_a_file_leaves_no_pass(counted):
    counted.command("run", "--run-id", "mon", "-o", "table.parquet").expect(2, "is a file")
    assert counted.json("history/mon/report.json")["verdict"] == "error"
