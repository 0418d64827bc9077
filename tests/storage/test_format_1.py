"""Folders that version 0.1.0 wrote must open for ever. Never write them again: a new format gets a new fixture.

They hold three daily runs over one table: Monday passed, Tuesday had no rows, and Wednesday failed and is also in
reports/. With the threshold at 0.5, the positives found were:

    region   Monday    Wednesday
    EU       8 of 10   4 of 10
    null     5 of 5    5 of 5
"""

import json
import shutil
from pathlib import Path

import polars as pl
import pytest
from sklearn.metrics import roc_auc_score

from segmentgate.store.folder import RUN_FILES
from tests.support import joined, outcomes

FIXTURE = Path(__file__).parent / "format_1"


@pytest.fixture
def stored(project):
    shutil.copytree(FIXTURE, project.folder, dirs_exist_ok=True)
    return project


def test_judging_the_folder_gives_its_own_report_again(stored):
    earlier = stored.json()
    stored.write("config.yaml", json.dumps(earlier["run"]["config"] | {"output": "again", "history": None}))
    stored.command("judge", "reports").expect(1)
    again = stored.json("again/report.json")
    assert again["rows"] == earlier["rows"]
    for key, fields in (("segments", ("segment", "rows", "counts")), ("findings", ("segment", "status", "value"))):
        for old, new in zip(earlier[key], again[key], strict=True):
            assert [old[field] for field in fields] == [new[field] for field in fields]
    for path in Path("reports").glob("*.parquet"):
        assert pl.read_parquet_schema(path).items() <= pl.read_parquet_schema(Path("again", path.name)).items()


def test_the_entries_pool(stored):
    stored.command("judge", "history/mon", "history/wed", "--segment", "region", "--min", "recall=0.6").expect(0)
    _, europe, null = stored.json()["segments"]
    assert (europe["segment"], europe["counts"]) == ({"region": "EU"}, {"tn": 20, "fp": 0, "fn": 8, "tp": 12})
    assert (null["segment"], null["metrics"]["recall"]["value"]) == ({"region": None}, 1)
    assert europe["metrics"]["roc_auc"]["value"] == pytest.approx(0.8)
    stored.command("judge", "history/wed", "history/wed", "--min", "recall=0.6").expect(2, "same rows")


def test_its_scores_pool_with_those_of_a_new_run(stored):
    table = outcomes(tp=3, tn=3, region="EU", age=30).select(pl.exclude("prediction"), score=pl.col("label") * 2 - 0.5)
    earlier = stored.json("history/mon/report.json")["run"]["config"]
    same = {name: earlier[name] for name in ("columns", "score_threshold", "derive", "segments")} | {"checks": []}
    stored.configure(table, **same).command("run", "--report-only").expect(0)
    stored.command("judge", "history/mon", "reports", "-o", "both", "--min", "roc_auc=0.5").expect(3)
    old = pl.read_parquet("history/mon/scores.parquet").filter(segment="{}")
    labels, scores = [*old["positive"], *table["label"]], [*old["score"], *table["score"]]
    expected = roc_auc_score(labels, scores, sample_weight=[*old["weight"], *[1] * 6])
    assert stored.json("both/report.json")["segments"][0]["metrics"]["roc_auc"]["value"] == pytest.approx(expected)


def test_an_entry_is_a_baseline_and_the_history_goes_on(stored):
    table = joined(outcomes(tp=7, fn=3, region="EU"), outcomes(tp=5, region=None))
    check = {"metric": "recall", "against": "baseline", "min_difference": -0.08}
    stored.configure(table, segments=["region"], checks=[check], history="history")
    stored.command("run", "--baseline", "history/mon", "--run-id", "thu", "--as-of", "2026-03-05").expect(1)
    runs = json.loads(stored.command("history", "--segment", "region=EU", "--json").expect(0).stdout)["runs"]
    assert [(run["id"], run["verdict"], run["value"]) for run in runs] == [
        ("mon", "passed", 0.8),
        ("tue", "error", None),
        ("wed", "failed", 0.4),
        ("thu", "failed", 0.7),
    ]


def test_every_file_is_known_as_ours_and_replaced(stored):
    assert {path.relative_to("reports").as_posix() for path in Path("reports").rglob("*.*")} <= set(RUN_FILES)
    stored.configure(history="history").command("run", "--run-id", "wed").expect(2, "table.parquet")
    assert [name for name in RUN_FILES if Path("reports", name).exists()] == ["report.json"]
    assert stored.json()["verdict"] == stored.json("history/wed/report.json")["verdict"] == "error"
