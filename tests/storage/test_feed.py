"""The doubts that compare a night with the nights before it."""

import re
import shutil
from datetime import date, timedelta
from pathlib import Path

import polars as pl
import pytest
import yaml

import segmentgate
from tests.support import joined, outcomes

pytestmark = pytest.mark.usefixtures("quick_judge")

NIGHTLY = {
    "input": "feed",
    "window": {"column": "day", "days": 1},
    "history": "history",
    "segments": ["g"],
    "evidence": {"decide_by": "interval", "allow": ["uncertain", "undefined"]},
    "checks": [{"metric": "recall", "min": 0.8}],
}
FAILING = {"tp": 10, "fn": 20, "tn": 10}


def day(number):
    """The first is a Sunday."""
    return str(date(2026, 3, 1) + timedelta(number - 1))


def healthy(number, *names, **more):
    return joined(*(outcomes(tp=180 + number, fn=20, fp=15, tn=300 + number, g=name, **more) for name in names))


def night(project, number, table, *flags, **config):
    if table is not None:
        project.write(f"feed/day={day(number)}/part.parquet", table)
    project.configure(**NIGHTLY | config)
    return project.command("run", "--as-of", day(number), "--run-id", day(number), "--fail-on", "new", *flags)


def settle(project, nights=3, **config):
    for number in range(1, nights + 1):
        night(project, number, healthy(number, "a", "b"), **config).expect(0)


def doubts(project, folder="reports"):
    found = [each for each in project.json(f"{folder}/report.json")["notices"] if each.get("doubt")]
    return [(each["code"], each["message"]) for each in found]


def kinds(project, folder="reports"):
    return sorted({kind for kind, _ in doubts(project, folder)})


def offered(project):
    return [yaml.safe_load(re.search(r"add `(.*)` to `accept`", text)[1]) for _, text in doubts(project)]


class TestFeedShrank:
    @pytest.mark.parametrize(
        ("b", "seen"),
        [({}, "0 rows"), ({"fn": 2, "tn": 2}, "4 rows"), ({"tp": 1, "fp": 20, "tn": 500}, "1 positive,")],
    )
    def test_its_offer_makes_the_night_the_new_normal(self, project, b, seen):
        settle(project)
        night(project, 4, joined(healthy(4, "a"), outcomes(**b, g="b"))).expect(3)
        ((kind, text),) = doubts(project)
        assert (kind, f'"g=b" has {seen}' in text) == ("feed_shrank", True)
        night(project, 4, None, accept=offered(project)).expect(0)
        night(project, 5, joined(healthy(5, "a"), outcomes(**b, g="b"))).expect(0)
        assert not doubts(project)

    def test_a_loss_outlasts_any_number_of_nights_and_hides_no_second_one(self, project):
        settle(project)
        for number in range(4, 21):
            night(project, number, healthy(number, "a")).expect(3)
        assert f"since the run of {day(4)}" in doubts(project)[0][1]
        night(project, 21, healthy(21, "a", "b")).expect(0)
        night(project, 23, healthy(23, "a")).expect(3)

    def test_errors_retries_and_trials_with_other_keys_do_not_clear_it(self, project):
        settle(project)
        night(project, 4, healthy(4, "a")).expect(3)
        night(project, 4, None).expect(3)
        night(project, 5, None).expect(2)
        night(project, 6, healthy(6, "a"), filter={"g": ["a"]}).expect(0)
        night(project, 7, healthy(7, "a"), segments=[]).expect(0)
        night(project, 2, None).expect(0)
        night(project, 8, healthy(8, "a")).expect(3)
        night(project, 9, healthy(9, "a")).expect(3)

    def test_an_acceptance_holds_for_a_retry_and_for_nights_that_have_run_since(self, project):
        settle(project)
        for number in (4, 5):
            night(project, number, healthy(number, "a")).expect(3)
        night(project, 4, None, "--accept", "feed_shrank").expect(0)
        night(project, 4, None).expect(0)
        night(project, 6, healthy(6, "a")).expect(0)

    def test_accepting_one_segment_leaves_the_other_lost(self, project):
        for number in (1, 2, 3):
            night(project, number, healthy(number, "a", "b", "c"))
        night(project, 4, healthy(4, "a"), accept=[{"doubt": "feed_shrank", "where": {"g": "b"}}]).expect(3)
        night(project, 5, healthy(5, "a")).expect(3)
        assert offered(project) == [{"doubt": "feed_shrank", "where": {"g": "c"}, "value": day(4)}]

    def test_another_model_or_threshold_does_not_blind_it(self, project):
        settle(project)
        scored = healthy(4, "a").rename({"prediction": "p"})
        night(project, 4, scored, columns={"score": "p"}, score_threshold=0.5).expect(3)
        assert kinds(project) == ["feed_shrank"]

    @pytest.mark.parametrize(
        "config",
        [
            {"filter": {"g": ["a"]}},
            {"checks": [{"metric": "recall", "min": 0.8, "only": {"g": "a"}}]},
            {
                "segments": [],
                "checks": [*NIGHTLY["checks"], {"metric": "f1", "min": 0, "segments": ["g"], "severity": "warning"}],
            },
        ],
    )
    def test_what_is_no_longer_asked_for_is_no_loss(self, project, config):
        settle(project)
        night(project, 4, healthy(4, "a"), **config).expect(0)

    def test_nor_is_a_shorter_window_or_other_groups(self, project):
        for number in range(1, 9):
            project.write(f"feed/day={day(number)}/part.parquet", healthy(number, "a", "b"))
        for number in (6, 7, 8):
            night(project, number, None, window={"column": "day", "days": 6}).expect(0)
        for number, name in enumerate(["x", "x", "x", "y"], 9):
            derive = {"team": {"column": "g", "groups": {name: ["a", "b"]}}}
            night(project, number, healthy(number, "a", "b"), derive=derive, segments=["team"]).expect(0)

    def test_a_history_without_the_table_is_read_from_its_counts(self, project):
        settle(project)
        for path in Path("history").glob("*/feed.parquet"):
            path.unlink()
        night(project, 4, healthy(4, "a")).expect(3)
        assert "feed_shrank" in kinds(project)

    def test_many_losses_make_few_records_and_the_last_offer_accepts_all(self, project):
        names = [f"s{number}" for number in range(70)]
        for number in (1, 2, 3):
            night(project, number, healthy(number, *names)).expect(0)
        night(project, 4, healthy(4, "s0")).expect(3)
        assert "67 more segments" in doubts(project)[-1][1]
        night(project, 4, None, "--accept", "feed_shrank").expect(0)
        night(project, 5, healthy(5, "s0")).expect(0)

    def test_evaluate_and_judge_say_what_run_says(self, project):
        settle(project)
        table = healthy(4, "a", day=date(2026, 3, 4))
        config = {key: value for key, value in NIGHTLY.items() if key != "input"}
        assert segmentgate.evaluate(table, config, as_of=day(4)).verdict == "inconclusive"
        project.write(f"feed/day={day(4)}/part.parquet", healthy(4, "a"))
        project.configure(**NIGHTLY | {"history": None}).command("run", "--as-of", day(4), "-o", "alone").expect(0)
        project.configure(**NIGHTLY).command("judge", "alone", "-o", "judged").expect(3)
        night(project, 4, None).expect(3)
        project.configure(**NIGHTLY | {"history": None})
        project.command("judge", f"history/{day(3)}", f"history/{day(4)}", "-o", "judged").expect(3)
        assert kinds(project, "judged") == ["feed_shrank"]
        project.command("judge", "judged", "-o", "again").expect(3)
        project.configure(**NIGHTLY).command("judge", f"history/{day(3)}", "-o", "judged").expect(0)


class TestVanishedSegment:
    def test_it_stands_until_its_offer_is_taken(self, project):
        night(project, 1, joined(healthy(1, "a"), outcomes(**FAILING, g="b"))).expect(1)
        for number in range(2, 18):
            night(project, number, healthy(number, "a")).expect(3)
        assert f'"g=b" failed in the run of {day(1)}' in doubts(project)[0][1]
        night(project, 17, None, accept=offered(project)).expect(0)
        night(project, 18, healthy(18, "a")).expect(0)

    @pytest.mark.parametrize("kind", ["feed_shrank", "vanished_segment"])
    def test_either_doubt_settles_a_retired_segment(self, project, kind):
        for number in (1, 2, 3):
            night(project, number, joined(healthy(number, "a"), outcomes(tp=50 + number, fn=90, g="b")))
        night(project, 4, healthy(4, "a")).expect(3)
        night(project, 4, None, "--accept", kind).expect(0)
        assert kinds(project) == [kind]
        night(project, 5, healthy(5, "a")).expect(0)


class TestRepeatedInput:
    def test_a_copied_file_is_doubted_and_never_pooled(self, project):
        night(project, 1, healthy(1, "a")).expect(0)
        night(project, 1, None).expect(0)
        shutil.copytree(f"feed/day={day(1)}", f"feed/day={day(2)}")
        night(project, 2, None, monitor={}).expect(3)
        assert offered(project) == [{"doubt": "repeated_input", "path": f"feed/day={day(2)}/part.parquet"}]
        assert "share rows" in Path("reports/report.json").read_text()
        night(project, 2, None, accept=offered(project)).expect(0)
        for order in ((1, 2), (2, 1)):
            project.command("judge", *(f"history/{day(each)}" for each in order), "-o", "both").expect(2, "a copy")

    def test_a_copy_beside_new_rows_or_inside_a_longer_window(self, project):
        project.write(f"feed/day={day(1)}/part.parquet", healthy(1, "a"))
        project.write(f"feed/day={day(2)}/old.parquet", healthy(1, "a"))
        night(project, 2, healthy(2, "a"), window={"column": "day", "days": 2}).expect(3)
        assert kinds(project) == ["repeated_input"]

    def test_rows_that_were_written_again_are_known_by_their_counts(self, project):
        settle(project)
        night(project, 4, healthy(2, "a", "b").reverse()).expect(3)
        assert offered(project) == [{"doubt": "repeated_input", "path": f"history/{day(2)}"}]
        night(project, 4, None, accept=offered(project)).expect(0)

    def test_small_days_and_one_growing_folder_are_no_repeats(self, project):
        for number in (1, 2):
            night(project, number, outcomes(tp=90, fn=9, tn=400, g="a")).expect(0)
        for number in (3, 4, 5):
            project.write(f"loose/{number}.parquet", healthy(number, "a", day=date(2026, 3, number)))
            night(project, number, None, input="loose").expect(0)


class TestABreachThatGetsWorse:
    def codes(self, project, found, **config):
        tables = (outcomes(tp=tp, fn=500 - tp, fp=5, tn=500 + number, g="a") for number, tp in enumerate(found))
        return [night(project, number, table, **config).code for number, table in enumerate(tables, 1)]

    def test_a_slow_slide_alerts_at_each_provable_step(self, project):
        assert self.codes(project, [350, 335, 320, 305, 280, 275, 290, 0]) == [1, 0, 0, 0, 1, 0, 0, 1]
        (message, _) = (each["message"] for each in project.json()["findings"])
        assert f"provably worse than 0.56 on {day(5)}" in message
        assert pl.read_parquet("reports/findings.parquet")["since"].to_list() == [day(1)] * 2

    def test_worse_is_away_from_the_bound(self, project):
        checks = [{"metric": "fnr", "max": 0.1}]
        assert self.codes(project, [250, 400, 250, 100], checks=checks, evidence={}) == [1, 0, 0, 1]


def test_a_segment_that_seldom_has_positives_may_have_none(project):
    for number in (1, 2, 3):
        night(project, number, joined(healthy(number, "a"), outcomes(tp=2, tn=400 + number, g="b"))).expect(0)
    night(project, 4, joined(healthy(4, "a"), outcomes(tn=400, g="b"))).expect(0)


def test_a_required_segment_without_rows_alerts_every_night(project):
    for number in (1, 2):
        night(project, number, healthy(number, "a"), require={"g": ["a", "b"]}).expect(3)


def test_tune_doubts_a_feed_that_shrank(project):
    config = {"columns": {"score": "prediction"}, "score_threshold": 0.5}
    settle(project, **config)
    night(project, 4, healthy(4, "a"), **config).expect(3)
    assert "feed_shrank" in project.command("tune", "--as-of", day(4)).expect(1).stdout
    project.command("tune", "--as-of", day(4), "--accept", "feed_shrank").expect(0)


def test_an_offer_that_stays_in_the_config_accepts_no_later_loss(project):
    settle(project)
    night(project, 4, healthy(4, "a")).expect(3)
    accept = offered(project)
    night(project, 5, healthy(5, "a"), accept=accept).expect(0)
    for number in range(6, 18):
        night(project, number, healthy(number, "a", "b"), accept=accept).expect(0)
    night(project, 18, healthy(18, "a"), accept=accept).expect(3)
