import re
import shutil
from datetime import date
from pathlib import Path

import polars as pl
import pytest
from scipy.stats import beta

from segmentgate import InputError
from tests.benchmarks import nights
from tests.storage.test_format_1 import FIXTURE
from tests.support import ROOT, finding, gate, joined, outcomes

FLOOR = [{"metric": "recall", "min": 0.8, "segments": ["g"]}]
MONITOR = {"monitor": {}, "evidence": {"decide_by": "interval", "allow": ["uncertain"]}}
AGAINST_HISTORY = {
    "baseline": {"history": 2},
    "checks": [{"metric": "recall", "against": "baseline", "min_difference": -0.1}],
}
GOOD, BAD = {"tp": 19, "fn": 1}, {"tp": 11, "fn": 9}


def night(project, day, *flags, a=GOOD, b=GOOD, **config):
    """Each night has a file of its own."""
    joined(outcomes(**a, g="a", day=day), outcomes(**b, g="b", day=day)).write_parquet(f"{day}.parquet")
    project.configure(**{"input": f"{day}.parquet", "segments": ["g"], "history": "history", "checks": FLOOR} | config)
    return project.command("run", "--as-of", f"2026-03-{day:02}", "--run-id", f"n{day}", *flags)


def of(project, segment):
    (found,) = (each for each in project.json()["findings"] if each["segment"] == {"g": segment})
    return found


def left_out(project):
    return " ".join(each["message"] for each in project.json()["notices"] if each["code"] == "runs_left_out")


@pytest.mark.usefixtures("quick_judge")
class TestStreaks:
    def test_it_pages_once_and_says_since_when(self, project):
        new = "--fail-on", "new"
        night(project, 1, *new).expect(0)
        night(project, 2, *new, a=BAD).expect(1)
        night(project, 3, *new, input="absent.parquet").expect(2)
        told = night(project, 4, *new, a=BAD).expect(0).stdout
        assert (project.json()["verdict"], of(project, "a")["since"]) == ("failed", "2026-03-02")
        assert "Since the run of 2026-03-02: 1 ongoing, since 2026-03-02." in told
        night(project, 5, *new, a={"tn": 5}).expect(3)
        assert (of(project, "a")["since"], of(project, "a")["new"]) == ("2026-03-05", True)
        night(project, 6, *new, b=BAD).expect(1)
        assert project.json()["resolved"] == [
            {"check": of(project, "a")["check"], "segment": {"g": "a"}, "class": None}
        ]
        for name in ("summary.md", "report.html", "junit.xml"):
            assert "1 new; 1 resolved" in Path("reports", name).read_text()

    @pytest.mark.parametrize(
        ("before", "config", "code"),
        [(BAD, {}, 3), (GOOD, {}, 0), ({"fn": 3}, {}, 0), (BAD, {"filter": {"g": ["b"]}}, 0)],
    )
    def test_a_segment_does_not_stop_failing_by_losing_its_rows(self, project, before, config, code):
        night(project, 1, a=before)
        told = night(project, 2, "--fail-on", "new", a={}, **config).expect(code).stdout
        assert ('vanished_segment: "g=a" failed in the run of 2026-03-01' in told) == bool(code)

    def test_a_label_feed_that_dies_alerts_though_its_segment_was_failing(self, project):
        config = MONITOR | {"evidence": {"decide_by": "interval", "allow": ["uncertain", "undefined"]}}
        night(project, 1, "--fail-on", "new", a={"tp": 20, "fn": 80}, **config).expect(1)
        told = night(project, 2, "--fail-on", "new", a={"tn": 400}, b={"tp": 380, "fn": 20}, **config).expect(1).stdout
        assert (of(project, "a")["status"], of(project, "a")["new"]) == ("failed", False)
        assert "unexpected_undefined: g=a" in told

    def test_a_breach_is_new_after_a_night_whose_findings_are_lost(self, project):
        night(project, 1, a=BAD).expect(1)
        night(project, 2).expect(0)
        Path("history/n2/findings.parquet").write_bytes(b"PAR1")
        night(project, 3, "--fail-on", "new", a=BAD).expect(1)

    def test_a_backfill_reads_only_earlier_days_and_corrects_later_streaks(self, project):
        for day in (1, 3, 4):
            night(project, day, a=BAD).expect(1)
        night(project, 2).expect(0)
        assert len(project.json()["resolved"]) == 1
        night(project, 5, a=BAD)
        assert of(project, "a")["since"] == "2026-03-03"

    def test_a_warning_that_starts_to_block_and_a_doubt_are_new(self, project):
        night(project, 1, a=BAD, checks=[FLOOR[0] | {"severity": "warning"}, {"metric": "recall", "min": 0}]).expect(0)
        night(project, 2, "--fail-on", "new", a=BAD).expect(1)
        doubted = {"checks": [{"metric": "precision", "min": 0}]}
        for day in (3, 4):
            night(project, day, "--fail-on", "new", **doubted).expect(3)
        night(project, 5, "--fail-on", "new", history=None).expect(2, "history")


class TestMonitor:
    def test_pools_prove_what_no_night_does_and_the_suite_agrees(self, project):
        codes = [night(project, day, a=BAD, **MONITOR).code for day in range(1, 5)]
        assert codes == [0, 0, 0, 1]
        found = of(project, "a")
        assert (found["pooled_runs"], found["support"]) == (4, 20)
        assert re.search("44 of 80 positives.*last 4 runs together, from 2026-03-01", found["message"])
        assert not project.json("reports/gx/validation.json")["success"]
        stored = pl.read_parquet("reports/findings.parquet").filter(status="failed")
        assert stored["gx_proof_high"].item() == pytest.approx(beta.isf(0.05 / (365 * 8 * 2), 45, 36))
        night(project, 5, a={"tp": 100}, **MONITOR).expect(0)
        night(project, 6, a={"tp": 8, "fn": 2}, **MONITOR).expect(0)

    @pytest.mark.usefixtures("quick_judge")
    def test_a_segment_too_small_for_any_night_is_judged_on_its_pools(self, project):
        config = {"monitor": {}, "evidence": {"decide_by": "interval", "min_support": 10, "allow": ["low_support"]}}
        codes = [night(project, day, a={"fn": 3}, b={"tp": 50}, **config).code for day in range(1, 5)]
        assert codes == [0, 0, 0, 1]

    @pytest.mark.usefixtures("quick_judge")
    def test_a_pool_never_makes_a_finding_pass(self, project):
        config = {"monitor": {}, "evidence": {"decide_by": "interval"}}
        night(project, 1, a={"tp": 900}, b={"tp": 900}, **config).expect(0)
        night(project, 2, **config).expect(3)

    @pytest.mark.usefixtures("quick_judge")
    def test_what_cannot_serve_is_left_out_and_named(self, project):
        for day in (2, 3):
            night(project, day, a=BAD, **MONITOR)
        night(project, 4, a=BAD, filter={"g": "a"}, **MONITOR)
        night(project, 5, input="absent.parquet", **MONITOR)
        night(project, 6, input="3.parquet", **MONITOR)
        night(project, 7, a=BAD, **MONITOR).expect(0)
        for run, cause in {"n3": "share rows", "n4": "`filter`", "n5": "an error"}.items():
            assert re.search(rf'"{run}"\): it [^.]*{cause}', left_out(project))

    @pytest.mark.usefixtures("quick_judge")
    def test_overlapping_windows_give_every_other_run(self, project):
        joined(*(outcomes(tp=5, fn=5, g="a", day=date(2026, 3, day)) for day in range(1, 9))).write_parquet(
            "all.parquet"
        )
        for day in range(2, 9):
            night(project, day, input="all.parquet", window={"column": "day", "days": 2}, **MONITOR)
        assert "40 of 80" in of(project, "a")["message"]
        assert '"n7", "n5", "n3"' in left_out(project)

    @pytest.mark.parametrize("kind", ["weight", "cluster", "comparison", "area", "at"])
    @pytest.mark.usefixtures("quick_judge")
    def test_every_kind_of_interval_pools(self, project, kind):
        checks = {
            "comparison": {"metric": "recall", "against": "highest", "min_ratio": 0.9},
            "area": {"metric": "roc_auc", "min": 0.72, "segments": ["g"]},
            "at": FLOOR[0] | {"at": {"threshold": 0.5}},
        }
        columns = {"score": "prediction"} | ({kind: "n"} if kind in ("weight", "cluster") else {})
        for day in range(1, 5):
            table = joined(outcomes(tp=7, fn=7, tn=7, fp=7, g="a"), outcomes(tp=20, tn=20, g="b"))
            table.with_columns(n=pl.int_range(pl.len()) + 100 * day).write_parquet(f"own{day}.parquet")
            config = {"input": f"own{day}.parquet", "columns": columns, "checks": [checks.get(kind, FLOOR[0])]}
            night(project, day, **MONITOR | config | {"monitor": {"horizon": 5, "runs": 4}, "stored_scores": "exact"})
        assert of(project, "a")["pooled_runs"] > 1

    def test_this_run_alone_and_its_doubts_are_held_to_the_stricter_level(self, project):
        table = joined(outcomes(tp=3, fn=7, g="a"), outcomes(tp=99, g="b"))
        small = {"evidence": {"min_support": 30, "allow": ["low_support"]}}
        for config in ({"evidence": MONITOR["evidence"]}, small):
            assert finding(gate(table, checks=FLOOR, **config), g="a")["status"] == "failed"
            assert gate(table, checks=FLOOR, monitor={}, history="h", **config).verdict == "passed"
        with pytest.raises(InputError, match="history"):
            gate(table, monitor={})

    def test_a_short_simulation(self):
        assert nights.nights_to_fail(0.4, 4, 9) <= 2
        assert nights.stopped_years("120 each, 50% positive", "Poisson", 0.1, 3)["feed_shrank"] == 0
        assert nights.breaches_that_alert_again(200) <= 0.05


@pytest.mark.usefixtures("quick_judge")
class TestBaseline:
    def test_it_is_missing_at_first_and_never_a_regression(self, project):
        night(project, 1, **AGAINST_HISTORY).expect(3)
        assert of(project, "a")["reason"] == "missing"
        night(project, 2, **AGAINST_HISTORY).expect(0)
        for day in (3, 4, 5):
            night(project, day, a=BAD, **AGAINST_HISTORY).expect(1)
        assert project.json()["baseline"]["runs"] == ["n2", "n1"]

    def test_the_split_adds_up_and_names_the_cause(self, project):
        night(project, 1, a={"tp": 810, "fn": 90}, b={"tp": 70, "fn": 30})
        told = night(project, 2, a={"tp": 665, "fn": 85}, b={"tp": 175, "fn": 75}, **AGAINST_HISTORY).stdout
        (change,) = project.json()["baseline"]["changes"]
        assert change["within"] == pytest.approx((0.9 + 0.75) / 2 * (665 / 750 - 0.9))
        assert change["within"] + change["mix"] == pytest.approx(0.84 - 0.88)
        assert sum(each["mix"] for each in change["segments"]) == pytest.approx(change["mix"])
        sentence = (
            "Recall fell 4 points: 2.9 because g=b grew from 10% to 25% of the positives, and 1.1 for other reasons."
        )
        assert sentence in " ".join(told.split())


def test_the_first_releases_entries_take_part(project):
    shutil.copytree(FIXTURE / "history", "history")
    earlier = project.json("history/wed/report.json")["run"]["config"]
    table = outcomes(tp=1, fn=9, region="EU", age=30, old=1, day=date(2026, 3, 9)).rename({"prediction": "score"})
    same = {name: earlier[name] for name in ("columns", "score_threshold", "derive", "window", "baseline", "checks")}
    project.configure(table, history="history", **same).command("run", "--as-of", "2026-03-09").expect(1)
    (europe,) = (each for each in project.json()["findings"] if each["segment"] == {"region": "EU"})
    assert (europe["new"], europe["since"]) == (False, project.json("history/wed/report.json")["run"]["as_of"])
    check = {"metric": "recall", "against": "baseline", "min_difference": -0.1}
    project.configure(table, history="history", **same | {"baseline": {"history": 5}, "checks": [check]})
    project.command("run", "--as-of", "2026-03-09").expect(1)
    assert project.json()["baseline"]["runs"] == ["mon"]  # Wednesday broke its floor.


@pytest.mark.usefixtures("quick_judge")
def test_the_manuals_nightly_job_over_a_month(project):
    manual = (ROOT / "docs/nightly-job.md").read_text()
    project.write("config.yaml", re.search(r"# nightly\.yaml\n(.*?)```", manual, re.DOTALL)[1])
    paged = []
    for day in range(1, 31):
        europe = BAD if 10 <= day < 20 else {"tp": 20}
        table = joined(outcomes(**europe, tn=50, region="EU"), outcomes(**GOOD, tn=50, region="US"))
        table.write_parquet(f"predictions/day=2026-03-{day:02}/part.parquet", mkdir=True)
        as_of = f"2026-03-{day + 1:02}"
        paged += [day] * project.command("run", "-q", "--as-of", as_of, "--run-id", as_of, "--fail-on", "new").code
    assert paged == [13]
    assert project.json()["verdict"] == "passed"


@pytest.mark.usefixtures("quick_judge")
class TestOneOddNight:
    """It must not blind the pools of the nights after it."""

    def test_with_another_spelling_of_the_negative_class(self, project):
        weak = {"tp": 10, "fn": 10}
        night(project, 1, a=weak, **MONITOR).expect(0)
        night(project, 2, a=weak, **MONITOR).expect(0)
        project.write("odd.parquet", {"label": ["1", "no"], "prediction": ["1", "no"], "g": ["a", "a"]})
        night(project, 3, input="odd.parquet", **MONITOR)
        night(project, 4, a=weak, **MONITOR).expect(1)
        assert of(project, "a")["pooled_runs"] == 3
        assert '"n3"): it spells the classes in another way' in left_out(project)

    def test_with_a_segment_of_invalid_rows(self, project):
        config = MONITOR | {"max_invalid": 0.05}
        weak, unscored = {"tp": 10, "fn": 10}, pl.DataFrame({"label": [1] * 20, "g": "a"})
        project.write("odd.parquet", joined(outcomes(tp=900, g="b"), unscored))
        night(project, 1, a=weak, **config).expect(0)
        night(project, 2, a=weak, **config).expect(0)
        night(project, 3, input="odd.parquet", **config).expect(3)
        night(project, 4, a=weak, **config).expect(1)
        assert "30 of 60" in of(project, "a")["message"]

    def test_that_is_the_baseline_run(self, project):
        config = MONITOR | AGAINST_HISTORY | {"baseline": {"run": "history/n1"}}
        night(project, 1, a={"tp": 1900, "fn": 100}).expect(0)
        for day in (2, 3, 4):
            night(project, day, a={"tp": 12, "fn": 8}, **config)
        assert (of(project, "a")["status"], of(project, "a")["pooled_runs"]) == ("failed", 3)
        assert '"n1"): it is in the baseline' in left_out(project)
