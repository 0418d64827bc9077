"""What a run keeps, and what later runs make of it."""

import json
import os
import shutil
from pathlib import Path

import pytest

from segmentgate.history import trends
from segmentgate.store import history
from segmentgate.store.history import History
from tests.support import joined, outcomes

pytestmark = pytest.mark.usefixtures("quick_judge")

DAILY = {"input": "data", "window": {"column": "day", "days": 1}}


def add_day(project, day, name="part"):
    project.write(f"data/day=2026-03-{day:02}/{name}.parquet", outcomes(tp=day, tn=1))


def run_day(project, day, output):
    project.command("run", "--as-of", f"2026-03-{day:02}", "--run-id", output, "-o", output).expect(0)
    return project.json(f"{output}/report.json")


def test_skipped_partitions_take_one_record_and_the_rows_add_up(project):
    project.configure(**DAILY)
    for day in range(1, 21):
        add_day(project, day)
        if day in (1, 2, 20):
            report = run_day(project, day, f"day{day}")
            inputs = report["run"]["inputs"]
            assert [file["rows"] for file in inputs] == [day + 1, sum(range(2, day + 1))][: min(day, 2)]
            assert report["rows"]["read"] == sum(range(2, day + 2))
    assert Path(inputs[1]["path"]) == Path("data").resolve()
    assert inputs[1]["fingerprint"].startswith("skipped:")
    project.command("judge", "day1", "day2", "-o", "both").expect(0)
    project.command("judge", "both", "day20").expect(0)
    assert project.json()["rows"] == {"read": 230, "filtered": 204, "invalid": 0, "unlabeled": 0, "counted": 26}


def test_a_day_that_was_written_again_under_another_name_is_refused(project):
    project.configure(**DAILY)
    for day in (1, 2):
        add_day(project, day)
    run_day(project, 2, "first")
    shutil.rmtree("data/day=2026-03-02")
    add_day(project, 2, "again")
    run_day(project, 2, "second")
    project.command("judge", "first", "second").expect(2, "same rows")


def test_a_doubt_from_reading_survives_judge(project):
    add_day(project, 2)
    project.configure(**DAILY | {"window": {"column": "day", "days": 2}}, strict=False)
    (notice,) = (each for each in run_day(project, 2, "mon")["notices"] if each["code"] == "empty_days")
    for source, output in (("mon", "week"), ("week", "month")):
        project.command("judge", source, "-o", output).expect(0)
        (again,) = (each for each in project.json(f"{output}/report.json")["notices"] if each["code"] == "empty_days")
        assert again["message"].startswith('In the run "mon": ')
        assert "2026-03-01" in again["message"]
        assert again["message"].count("`accept`") == notice["message"].count("`accept`")


def test_only_the_last_entries_are_opened(project, monkeypatch):
    project.configure(outcomes(tp=1), history="history")
    for name, day in (("b", 3), ("a", 2)):
        project.command("run", "--run-id", name, "--as-of", f"2026-03-0{day}").expect(0)
    project.command("run", "gone.parquet", "--run-id", "c", "--as-of", "2026-03-01").expect(2)
    opened, open_manifest = [], trends.open_manifest
    monkeypatch.setattr(trends, "open_manifest", lambda files: opened.append(files.folder.name) or open_manifest(files))
    assert [run.id for run in trends.past_runs(History(Path("history")), 1)] == opened == ["b"]


@pytest.mark.parametrize(("run_id", "name"), [("at_06:00+01:00", "at_06%3A00+01%3A00"), ("nul.1", "%6Eul.1")])
def test_a_run_id_names_a_folder_on_windows_and_keeps_it_elsewhere(project, monkeypatch, run_id, name):
    for windows, table, code in ((True, outcomes(tp=1), 0), (False, joined(outcomes(fn=1), outcomes(tn=1)), 1)):
        monkeypatch.setattr(history, "_WINDOWS", windows)
        project.configure(table, history="history").command("run", "--run-id", run_id).expect(code)
        assert [entry for entry in os.listdir("history") if not entry.startswith(".")] == [name]
    runs = json.loads(project.command("history", "--json").stdout)["runs"]
    assert [(run["id"], run["verdict"]) for run in runs] == [(run_id, "failed")]
