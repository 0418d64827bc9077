"""No damaged entry, failed retry or warning takes evidence from a later night."""

import hashlib
import json
import os
import re
import shlex
import shutil
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from zoneinfo import ZoneInfo

import polars as pl
import pytest

from segmentgate.store import opening
from segmentgate.store.manifest import DamagedError
from segmentgate.store.saved import SavedRun
from tests.storage.test_faults import WRITTEN, files_in
from tests.support import gate, outcomes

MONITORED = {
    "history": "history",
    "monitor": {},
    "evidence": {"decide_by": "interval", "allow": ["uncertain"]},
    "checks": [{"metric": "recall", "min": 0.78}],
}
NO_WORSE = {"metric": "recall", "against": "baseline", "min_difference": -0.05}
pytestmark = pytest.mark.usefixtures("quick_judge")


def night(project, day, *flags, table=None, run_id=None, **config):
    project.write(f"{day}.parquet", outcomes(tp=11, fn=9, tn=20 + day) if table is None else table)
    project.configure(input=f"{day}.parquet", **config or MONITORED)
    return project.command("run", "--as-of", f"2026-03-{day:02}", "--run-id", run_id or f"n{day}", *flags)


def three_weak_nights(project):
    """With a fourth they prove a breach, and without any one of them they do not."""
    for day in (1, 2, 3):
        night(project, day).expect(0)


@pytest.fixture
def nights(prepared):
    return prepared(three_weak_nights)


def doubts(project):
    return [each for each in project.json()["notices"] if each["doubt"]]


def cut(path):
    path.write_bytes(path.read_bytes()[:20])


def flip(path):
    stored = path.read_bytes()
    path.write_bytes(bytes([stored[0] ^ 1]) + stored[1:])


def blank(path):
    path.write_bytes(bytes(path.stat().st_size))


def test_the_manifest_has_each_file_s_digest(nights):
    listed = nights.json("history/n1/manifest.json")["files"]
    assert {*listed, "manifest.json", "attestation.json"} == files_in("history/n1") | {"feed.parquet"}
    for name, digest in listed.items():
        assert digest["sha256"] == hashlib.sha256(Path("history/n1", name).read_bytes()).hexdigest()


@pytest.mark.parametrize("name", ["counts.parquet", "manifest.json"])
def test_no_flipped_bit_goes_unseen(nights, monkeypatch, name):
    monkeypatch.setattr(opening, "_CHEAP_BYTES", 0)
    path = Path("history/n1", name)
    stored = path.read_bytes()
    for at in range(0, len(stored), 7):
        path.write_bytes(stored[:at] + bytes([stored[at] ^ 1 << at % 8]) + stored[at + 1 :])
        with pytest.raises(DamagedError):
            SavedRun.open("history/n1").load()


@pytest.mark.parametrize("harm", [cut, flip, blank, Path.unlink])
@pytest.mark.parametrize("name", ["counts.parquet", "manifest.json", "report.json", "report.html"])
def test_a_damaged_entry_is_a_doubt_until_its_day_is_run_again(nights, name, harm):
    harm(Path("history/n2", name))
    night(nights, 4).expect(3)
    (doubt,) = doubts(nights)
    assert (doubt["code"], doubt["subject"]) == ("broken_history", {"path": os.path.abspath("history/n2")})
    nights.command("run", "2.parquet", *shlex.split(re.search("again with (.*?), or", doubt["message"])[1])).expect(0)
    night(nights, 4).expect(1)
    assert not doubts(nights)


@pytest.mark.parametrize("harm", [cut, flip, blank])
def test_a_damaged_output_folder_is_replaced(nights, harm):
    for name in ("counts.parquet", "report.json", "report.html", "junit.xml", "summary.md", "gx/suite.json"):
        harm(Path("reports", name))
    night(nights, 4).expect(1)
    assert files_in("reports") >= set(WRITTEN)


def test_the_doubt_ends_with_another_id_the_offered_line_or_no_folder(nights):
    cut(Path("history/n2/counts.parquet"))
    night(nights, 4).expect(3)
    night(nights, 4, "--accept", re.search("add `(.*?)` to", doubts(nights)[0]["message"])[1]).expect(0)
    nights.write("other.parquet", outcomes(tp=16, fn=4, tn=9))
    nights.command("run", "other.parquet", "--as-of", "2026-03-02", "--run-id", "other").expect(0)
    night(nights, 4).expect(3)
    shutil.rmtree("history/other")
    night(nights, 2, run_id="again").expect(0)
    night(nights, 4).expect(1)
    assert not doubts(nights)
    for name in ("n2", "again"):
        shutil.rmtree(f"history/{name}")
    night(nights, 4).expect(0)


def test_damage_that_no_pool_would_meet_stops_nothing(nights):
    cut(Path("history/n1/counts.parquet"))
    for change in ({"monitor": {"runs": 2}}, {"monitor": None}, {"timezone": "Asia/Tokyo"}):
        assert night(nights, 4, **MONITORED | change).code in (0, 1)
        assert not doubts(nights)


def test_a_damaged_baseline_is_a_doubt(nights):
    cut(Path("history/n3/counts.parquet"))
    night(nights, 4, history="history", baseline={"history": 1}, checks=[NO_WORSE]).expect(3)
    assert [each["code"] for each in doubts(nights)] == ["broken_history"]


def test_a_fault_of_ours_is_not_taken_for_damage(nights, monkeypatch):
    monkeypatch.setattr(SavedRun, "load", lambda self, without: len(1))
    night(nights, 4).expect(4, "TypeError")


def test_pools_read_the_night_that_failed_retries_replaced(nights):
    for _ in range(2):
        nights.command("run", "purged.parquet", "--run-id", "n2").expect(2)
    night(nights, 4).expect(1)
    nights.command("judge", "history/n2", "-o", "again").expect(2, "ended in an error", "history/n2/.earlier")
    night(nights, 2).expect(0)
    assert not list(Path().rglob(".earlier*"))


@pytest.mark.parametrize("zone", ["Pacific/Kiritimati", "Etc/GMT+12"])
def test_an_error_is_dated_in_the_config_s_zone(project, zone):
    project.configure(history="history", timezone=zone).command("run", "--run-id", "a").expect(2)
    run = project.json("history/a/report.json")["run"]
    assert run["as_of"] == str(datetime.fromisoformat(run["started_at"]).astimezone(ZoneInfo(zone)).date())


def test_a_warning_that_trips_leaves_its_night_in_the_baseline(project):
    checks = [NO_WORSE, NO_WORSE | {"metric": "precision", "severity": "warning"}]
    for day, (found, false) in enumerate([(70, 5), (90, 60), (72, 5)], 1):
        table = outcomes(tp=found, fn=100 - found, fp=false, tn=100)
        done = night(project, day, table=table, history="history", baseline={"history": 1}, checks=checks)
    done.expect(1)


@pytest.mark.parametrize(
    "warning",
    [{"segments": ["g"]}, {"metric": "roc_auc"}, {"metric": "brier"}, {"at": {"threshold": 0.5}, "segments": ["g"]}],
    ids=str,
)
@pytest.mark.parametrize("against", [{}, NO_WORSE], ids=["pools", "baseline"])
def test_a_warning_that_needs_other_counts_costs_no_earlier_night(project, warning, against):
    def scored(day):
        return outcomes(tp=11, fn=9, tn=20 + day, g="a").with_columns(s=pl.col("prediction") * 0.5 + 0.2)

    config = MONITORED | {"columns": {"score": "s"}, "baseline": {"history": 9} if against else None}
    for day in (1, 2, 3):
        night(project, day, table=scored(day), **config)
    added = (against or {"min": 0.1}) | {"metric": "recall", "severity": "warning"} | warning
    checks = [*config["checks"], *([against] if against else []), added]
    night(project, 4, table=scored(4), **config | {"checks": checks}).expect(1)
    assert not against or project.json()["baseline"]["runs"] == ["n3", "n2", "n1"]


@pytest.mark.parametrize(("severity", "compared"), [("error", ["n1"]), ("warning", ["n2", "n1"])])
def test_an_entry_without_ranks_stops_no_later_night(project, severity, compared):
    table = pl.DataFrame(
        {"label": list("abc") * 20, "prediction": list("abb") * 20, "p_a": 0.5, "p_b": 0.3, "p_c": 0.2}
    )
    plain = NO_WORSE | {"metric": "accuracy"}
    checks = [plain, plain | {"at": {"top_k": 2}, "severity": severity}]
    config = {"history": "history", "task": "multiclass", "baseline": {"history": 5}, "strict": False}
    config["columns"] = {"scores": "p_*", "prediction": "prediction"}
    night(project, 1, table=table.with_columns(g=1), **config, segments=["g"], checks=checks)
    night(project, 2, table=table.with_columns(g=1, day=2), **config, segments=["g"], checks=[plain])
    kept = SavedRun.open("history/n2").manifest
    del kept.statistics["ranks"]
    project.write("history/n2/manifest.json", kept.sealed())
    night(project, 3, table=table.with_columns(g=1, day=3), **config, segments=["g"], checks=checks).expect(0)
    assert project.json()["baseline"]["runs"] == compared


def test_judge_gives_a_verdict_on_hundreds_of_stored_doubts(project):
    table = outcomes(tp=20, fn=2, tn=9, day=datetime(2026, 3, 2))
    gate(table, "2026-03-02", window={"column": "day", "days": 2}).write("first")
    saved = SavedRun.open("first")
    many = saved.manifest.model_copy(
        update={"doubts": [replace(saved.doubts[0], facts=f"Day {n}.") for n in range(300)]}
    )
    project.write("first/manifest.json", many.sealed())
    done = project.command("judge", "first", "--min", "recall=0.5", "--json").expect(3)
    assert json.loads(done.stdout)["verdict"] == "inconclusive"
