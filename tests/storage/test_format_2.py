"""A history of format 2, which must open for ever. Never write it again.

Its one night, under config.yaml, found 30 of 50 positives in each of two regions, with a ROC AUC of 0.96.
"""

import shutil
from pathlib import Path

import polars as pl
import pytest

from tests.support import joined, outcomes

FIXTURE = Path(__file__).parent / "format_2"
pytestmark = pytest.mark.usefixtures("quick_judge")


@pytest.fixture
def stored(project):
    shutil.copytree(FIXTURE, project.folder, dirs_exist_ok=True)
    return project


def test_judging_the_entry_gives_its_own_findings_again(stored):
    stored.command("judge", "history/mon", "--as-of", "2026-03-02").expect(0)
    again, earlier = (stored.json(f"{folder}/report.json")["findings"] for folder in ("reports", "history/mon"))
    assert [(each["status"], each["value"]) for each in again] == [(each["status"], each["value"]) for each in earlier]
    assert sorted(each["value"] for each in again) == pytest.approx([0.6] * 3 + [0.96] * 3)


def test_the_next_night_pools_with_it(stored):
    table = joined(*(outcomes(tp=33, fn=17, tn=50, region=region) for region in ("EU", "US")))
    stored.write("feed/day=2026-03-03/part.parquet", table.select("label", "region", score=pl.col("prediction") * 0.8))
    stored.command("run", "--as-of", "2026-03-03").expect(1)
    (whole,) = (each for each in stored.json()["findings"] if (each["segment"], each["metric"]) == ({}, "recall"))
    assert "126 of 200" in whole["message"]
    assert (whole["status"], whole["pooled_runs"]) == ("failed", 2)
