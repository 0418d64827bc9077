"""What the report says of a fall, and what it leaves to `discover --since`."""

import html
import re
import shlex

import numpy as np
import pytest

from segmentgate.metrics.falls import find_fall
from segmentgate.phrases import percentages
from tests.reports.test_page_content import page_of, section, words
from tests.support import finding, gate, joined, outcomes

pytestmark = pytest.mark.usefixtures("quick_judge")
NIGHTLY = {"window": {"column": "day", "days": 1}, "history": "history"}
BY_PROOF = {"decide_by": "interval", "allow": ["uncertain"]}


def run(project, day):
    return project.command("run", "--as-of", f"2026-03-{day:02}", "--run-id", f"n{day}")


def on(day, tp, fn, **columns):
    return outcomes(tp=tp, fn=fn, fp=1, tn=50, day=f"2026-03-{day:02}", **columns)


def test_the_report_does_not_blame_the_model_and_its_command_finds_the_mix(project):
    def night(day, android):
        ios = 1000 - android
        brazil = on(day, android * 6 // 10, android * 4 // 10, country="BR", device="android")
        others = (
            on(day, ios * 9 // 10, ios // 10, country="BR", device="ios"),
            on(day, 85, 15, country="US", device="ios"),
        )
        return joined(brazil, *others)

    project.configure(joined(night(1, 100), night(2, 600)), segments=["country"], baseline={"history": 7}, **NIGHTLY)
    run(project, 1)
    told = run(project, 2).stdout
    assert "within segments" not in told
    assert "none of it because the segments' shares moved" in told
    command = shlex.split(re.search("segmentgate (discover .*)", told)[1])
    assert command[:5] == ["discover", "--since", "2026-03-01", "--where", "country=BR"]
    assert "mostly a shift in the mix" in " ".join(project.command(*command).expect(0).stdout.split())


def test_shares_that_differ_never_read_alike():
    assert percentages(0.203, 0.198) == ("20.3%", "19.8%")


@pytest.mark.parametrize(("found", "runs"), [((90, 60, 61, 62), ["n1"]), ((60, 61, 62, 63), ["n3", "n2", "n1"])])
def test_nights_under_a_floor_join_the_baseline_only_if_there_are_no_others(project, found, runs):
    table = joined(*(on(day, tp, 100 - tp) for day, tp in enumerate(found, 1)))
    project.configure(table, checks=[{"metric": "recall", "min": 0.8}], baseline={"history": 7}, **NIGHTLY)
    for day in range(1, 5):
        run(project, day)
    assert project.json()["baseline"]["runs"] == runs


def test_trends_lead_with_what_fails_and_date_its_fall_by_the_rows(project):
    rng = np.random.default_rng(0)
    found = [
        (day, store, rng.binomial(20, 0.3 if store == 7 and day > 3 else 0.9))
        for day in range(1, 8)
        for store in range(60)
    ]
    table = joined(*(on(day, tp, 20 - tp, store=f"s{store}", device="ab"[day % 2]) for day, store, tp in found))
    config = NIGHTLY | {"window": NIGHTLY["window"] | {"lag_days": 7}, "monitor": {}, "evidence": BY_PROOF}
    project.configure(table, segments=["store"], checks=[{"metric": "recall", "min": 0.8}], **config)
    for day in range(8, 15):
        told = run(project, day).stdout
    page = section(page_of(project.folder / "reports"), "trends")
    assert re.search(r"The fall began store=s7 recall [\d.]+ 2026-03-04 ?, from 0\.[89]", words(page))
    assert "No other segment changed" in words(page)
    assert "2026-03-14" not in words(re.sub("<pre>.*?</pre>", "", page))
    assert "--since 2026-03-10 --where store=s7" in html.unescape(page)
    assert "New:" not in told.partition("does not block")[2]
    assert re.search("n14 +2026-03-14 +2026-03-07", project.command("history").stdout)


def test_trends_say_that_the_threshold_changed(project):
    table = joined(*(on(day, 90, 10 + day) for day in (1, 2, 3))).rename({"prediction": "s"})
    for day, threshold in enumerate((0.5, 0.6, 0.6), 1):
        run(project.configure(table, columns={"score": "s"}, score_threshold=threshold, **NIGHTLY), day)
    trends = words(section(page_of(project.folder / "reports"), "trends"))
    assert re.findall(r"On (\S+), `score_threshold` went from 0.5 to 0.6", trends) == ["2026-03-02"]


def test_a_steady_series_has_no_fall_and_a_rise_in_errors_is_one():
    rng = np.random.default_rng(0)
    assert np.mean([bool(find_fall(rng.normal(0.8, 0.05, 30), 0.05, True)) for _ in range(500)]) < 0.05
    assert find_fall(np.array([0.1, 0.1, 0.1, 0.3, 0.3]), 0.02, False) == pytest.approx((3, 0.1, 0.3))


@pytest.mark.parametrize(
    ("metric", "cases"),
    [
        ("recall", "positives"),
        ("specificity", "negatives"),
        ("accuracy", "rows"),
        ("f1", "rows labelled or predicted positive"),
        ("balanced_accuracy", "rows in the rarer class"),
    ],
)
def test_more_cases_are_named_for_what_they_are(metric, cases):
    result = gate(outcomes(tp=18, fn=2, tn=18, fp=2), checks=[{"metric": metric, "min": 0.85}], evidence=BY_PROOF)
    assert f" more {cases} would settle it" in finding(result)["message"]


def test_a_ratio_of_zeros_is_mended_by_a_difference_and_not_by_more_rows(project):
    table, check = outcomes(tp=90, fn=10, tn=100, old=0), {"metric": "fpr", "against": "baseline"}
    project.configure(table, baseline={"column": "old"}, checks=[check | {"max_ratio": 1.1}])
    told = project.command("run").expect(3).stdout
    assert "absent class" not in told
    assert "max_difference" in told
    project.configure(baseline={"column": "old"}, checks=[check | {"max_difference": 0.01}])
    project.command("run")
    assert project.json()["findings"][0]["status"] == "passed"
