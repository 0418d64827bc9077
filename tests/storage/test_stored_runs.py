"""What a run keeps, and what later runs make of it."""

import json
import os
import shutil
from pathlib import Path

import polars as pl
import pytest

from segmentgate.storage import history, trends
from segmentgate.storage.history import History
from tests.support import joined, outcomes

DAILY = {"input": "data", "window": {"column": "day", "days": 1}}
COMPOSED, DECOMPOSED = "K\u00f6ln", "Ko\u0308ln"


def add_day(project, day, name="part"):
    project.write(f"data/day=2026-03-{day:02}/{name}.parquet", outcomes(tp=day, tn=1))


def run_day(project, day, output):
    project.command("run", "--as-of", f"2026-03-{day:02}", "--run-id", output, "-o", output).expect(0)
    return project.json(f"{output}/report.json")


def rewrite(path, change=lambda table: table, without=None):
    """Make a stored table look as an earlier release wrote it."""
    metadata = json.loads(pl.read_parquet_metadata(path)["segmentgate"])
    metadata.pop(without, None)
    table = change(pl.read_parquet(Path(path).read_bytes()))
    table.write_parquet(path, metadata={"segmentgate": json.dumps(metadata)})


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


@pytest.mark.parametrize("released", [False, True])
def test_a_doubt_from_reading_survives_judge(project, released):
    add_day(project, 2)
    project.configure(**DAILY | {"window": {"column": "day", "days": 2}})
    (notice,) = (each for each in run_day(project, 2, "mon")["notices"] if each["code"] == "empty_days")
    if released:
        rewrite("mon/counts.parquet", without="notices")
        earlier = {"code": "empty_days", "message": '1 day of the window had no rows: "2026-03-01".'}
        project.write("mon/report.json", json.dumps(project.json("mon/report.json") | {"notices": [earlier]}, indent=1))
    for source, output in (("mon", "week"), ("week", "month")):
        project.command("judge", source, "-o", output).expect(0)
        (again,) = (each for each in project.json(f"{output}/report.json")["notices"] if each["code"] == "empty_days")
        assert again["message"].startswith('In the run "mon": 1 day')
        assert "2026-03-01" in again["message"]
        assert again["message"].count("`accept`") == notice["message"].count("`accept`")


def test_accents_that_were_stored_decomposed_still_match(project):
    def decomposed(table):
        return table.with_columns(pl.col(pl.String).str.replace_all(COMPOSED, DECOMPOSED))

    config = {"history": "history", "task": "multiclass", "segments": ["city"]}
    for name, rows in (("mon", 2), ("tue", 3)):
        table = dict.fromkeys(("label", "prediction", "city"), [COMPOSED] * rows + ["Bonn"])
        project.write(f"{name}.parquet", pl.DataFrame(table))
        project.configure(**config).command("run", f"{name}.parquet", "--run-id", name).expect(0)
    for name in ("counts", "metrics"):
        rewrite(f"history/mon/{name}.parquet", decomposed)
    project.command("judge", "history/mon", "history/tue", "-o", "week").expect(0)
    _, _, city = project.json("week/report.json")["segments"]
    assert (city["segment"], city["rows"], city["matrix"][COMPOSED][COMPOSED]) == ({"city": COMPOSED}, 5, 5)
    for name in (COMPOSED, DECOMPOSED):
        done = project.command("history", "--json", "--segment", f"city={name}", "--class", name).expect(0)
        assert [run["support"] for run in json.loads(done.stdout)["runs"]] == [2, 3]


def test_only_the_last_entries_are_opened(project, monkeypatch):
    project.configure(outcomes(tp=1), history="history")
    for name, day in (("b", 3), ("a", 2)):
        project.command("run", "--run-id", name, "--as-of", f"2026-03-0{day}").expect(0)
    project.command("run", "gone.parquet", "--run-id", "c", "--as-of", "2026-03-01").expect(2)
    opened, ending_of = [], trends.ending_of
    monkeypatch.setattr(trends, "ending_of", lambda folder: opened.append(folder.name) or ending_of(folder))
    assert [run.id for run in trends.past_runs(History(Path("history")), 1)] == opened == ["b"]


@pytest.mark.parametrize(("run_id", "name"), [("at_06:00+01:00", "at_06%3A00+01%3A00"), ("nul.1", "%6Eul.1")])
def test_a_run_id_names_a_folder_on_windows_and_keeps_it_elsewhere(project, monkeypatch, run_id, name):
    for windows, table, code in ((True, outcomes(tp=1), 0), (False, joined(outcomes(fn=1), outcomes(tn=1)), 1)):
        monkeypatch.setattr(history, "_WINDOWS", windows)
        project.configure(table, history="history").command("run", "--run-id", run_id).expect(code)
        assert [entry for entry in os.listdir("history") if not entry.startswith(".")] == [name]
    runs = json.loads(project.command("history", "--json").stdout)["runs"]
    assert [(run["id"], run["verdict"]) for run in runs] == [(run_id, "failed")]
