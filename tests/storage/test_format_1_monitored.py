"""Folders of the last release that wrote format 1. Never write them again.

history/ has the nights of 2 to 4 March under config.yaml, each from a CSV that wrote whole numbers as floats and
its accents decomposed. Each night found 11 of 20 positives in the tier `1`, which it knew as `1` and `1.0`, and
19 of 20 in `2e+00`. reports/ has the first night under a window of two days, segmented by its id column.
"""

import json
import shutil
from datetime import date
from pathlib import Path

import duckdb
import polars as pl
import pytest
import yaml

from tests.docs.pages import blocks
from tests.support import ROOT, joined, outcomes

FIXTURE = Path(__file__).parent / "format_1_monitored"
NIGHT = "run", "--as-of", "2026-03-05", "--run-id", "n5"
pytestmark = pytest.mark.usefixtures("quick_judge")


@pytest.fixture
def stored(project):
    shutil.copytree(FIXTURE, project.folder, dirs_exist_ok=True)
    table = joined(
        outcomes(tp=11, fn=9, tn=15, fp=2, tier=1, city="Köln"), outcomes(tp=19, fn=1, tn=9, fp=1, tier=2, city="Bonn")
    )
    rest = {"score": pl.col("prediction") * 0.6 + 0.3, "site": 7, "day": date(2026, 3, 5)}
    project.write("feed/5.parquet", table.with_row_index("mail").select(pl.exclude("prediction"), **rest))
    return project


def reconfigure(project, **keys):
    project.configure(**yaml.safe_load(Path("config.yaml").read_bytes()) | keys)


@pytest.mark.parametrize("site", ["7", "7.0"])
def test_its_nights_pool_with_a_new_one_in_todays_spelling(stored, site):
    reconfigure(stored, filter={"site": site})
    stored.command(*NIGHT).expect(1)
    (failed,) = (each for each in stored.json()["findings"] if each["status"] == "failed")
    assert (failed["segment"], failed["pooled_runs"]) == ({"tier": "1"}, 4)
    assert "44 of 80" in failed["message"]


def test_judge_adds_old_and_new(stored):
    stored.command(*NIGHT)
    stored.command("judge", "history/n4", "history/n5", "-o", "both")
    segments = stored.json("both/report.json")["segments"][1:]
    found = {value: each["counts"]["tp"] for each in segments for value in each["segment"].values()}
    assert found == {"1": 22, "2": 38, "Köln": 22, "Bonn": 38}


@pytest.mark.parametrize("baseline", [{"run": "history/n3"}, {"history": 3}])
def test_its_nights_are_a_baseline(stored, baseline):
    checks = [{"metric": "recall", "against": "baseline", "min_difference": -0.01}]
    reconfigure(stored, baseline=baseline, checks=checks, monitor=None, evidence={}, accept="baseline_rows_differ")
    stored.command(*NIGHT).expect(0)
    assert [each["value"] for each in stored.json()["findings"]] == pytest.approx([0] * 5)


def test_a_trend_goes_on_through_both_formats(stored):
    stored.command(*NIGHT)
    for segment, value in (("tier=2.0", 0.95), ("city=Köln", 0.55), ("city=Ko\u0308ln", 0.55)):
        runs = json.loads(stored.command("history", "--json", "--segment", segment).expect(0).stdout)["runs"]
        assert [run["value"] for run in runs] == [value] * 4


def test_the_manuals_queries_read_both_formats(stored):
    stored.command(*NIGHT)
    (queries,) = blocks(ROOT / "docs/history.md", "sql")
    metrics, verdicts = queries.replace('"region":"EU"', '"city":"Bonn"').split(";")[:2]
    assert [row[1:] for row in duckdb.sql(metrics).fetchall()] == [(0.95, 20)] * 4
    assert dict(duckdb.sql(verdicts).fetchall()) == {"n2": "passed", "n3": "passed", "n4": "passed", "n5": "failed"}
    (recipe,) = blocks(ROOT / "docs/history.md", "python")
    exec(recipe, names := {})
    assert set(names["findings"].collect()["format_version"]) == {1, 2}
    assert pl.read_parquet("history/*/metrics.parquet")["run_id"].n_unique() == 4


def test_a_run_whose_config_is_now_refused_opens_with_its_doubt(stored):
    stored.command("judge", "reports", "-o", "again", "--segment", "tier").expect(2, "city")
    reconfigure(stored, segments=["tier"], history=None, monitor=None)
    for source, output in (("reports", "week"), ("week", "month")):
        stored.command("judge", source, "-o", output).expect(1)
        (doubt,) = (each for each in stored.json(f"{output}/report.json")["notices"] if each["doubt"])
        assert doubt["message"].startswith('In the run "once": 1 day')


@pytest.mark.parametrize("name", ["counts.parquet", "report.json"])
def test_an_entry_that_is_cut_short_is_a_doubt(stored, name):
    path = Path("history/n3", name)
    path.write_bytes(path.read_bytes()[:100])
    stored.command(*NIGHT).expect(3)
    assert [each["code"] for each in stored.json()["notices"] if each["doubt"]] == ["broken_history"]


def test_counts_that_disagree_between_segmentations_are_damaged(stored):
    path = "history/n3/counts.parquet"
    footer = {"segmentgate": pl.read_parquet_metadata(path)["segmentgate"]}
    moved = pl.when(segmentation="tier").then(pl.col("label")).otherwise("prediction")
    pl.read_parquet(Path(path).read_bytes()).with_columns(prediction=moved).write_parquet(path, metadata=footer)
    stored.command("judge", "history/n3", "-o", "again").expect(2, "does not add up")


def test_an_error_keeps_its_counts(stored):
    stored.command("run", "gone.parquet", "--run-id", "n4").expect(2)
    assert Path("reports/.earlier/counts.parquet").read_bytes() == (FIXTURE / "reports/counts.parquet").read_bytes()
    stored.command(*NIGHT).expect(1)
