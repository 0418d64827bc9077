"""`judge` of pooled runs must equal one run over all their rows, or refuse."""

import json
import os
import shutil
from datetime import date, timedelta
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from tests.support import gate, joined, outcomes

pytestmark = pytest.mark.usefixtures("quick_judge")

FLOORS = [{"metric": "recall", "min": 0.6}, {"metric": "precision", "min": 0.5, "evidence": {"decide_by": "interval"}}]
SCORED = {"columns": {"score": "score"}, "score_threshold": 0.5}
BANDED = {"derive": {"band": {"column": "age", "bins": [30]}}}
NO_WORSE = {"metric": "f1", "against": "baseline", "min_difference": -0.05}
CASES = {
    "binary": {},
    "multiclass": {"task": "multiclass", "columns": {"label": "kind", "prediction": "guess"}},
    "weights": {"columns": {"weight": "weight"}},
    "threshold over text labels": SCORED | {"columns": {"label": "answer", "score": "score"}, "positive": "yes"},
    "weighted scores": {
        "columns": {"score": "score", "weight": "weight"},
        "checks": [{"metric": "roc_auc", "min": 0.8}, {"metric": "average_precision", "min": 0.7}],
    },
    "paired column": {"baseline": {"column": "old"}, "checks": [NO_WORSE]},
    "paired scores": SCORED
    | {
        "baseline": {"score": "old_score", "score_threshold": 0.4},
        "checks": [NO_WORSE, NO_WORSE | {"metric": "roc_auc"}],
    },
    "gaps": {"columns": {"label": "late", "prediction": "shy"}, "max_invalid": 0.1, "max_unlabeled": 0.3},
    "shaped": {
        "derive": {"band": {"column": "age", "bins": [30, 50]}},
        "segments": ["band"],
        "filter": {"tier": [1, 2]},
    },
}


def day(seed, rows=300):
    """Each day has a region and a class of its own, and a null region beside the text "null"."""
    random = np.random.default_rng(seed)
    label = random.integers(0, 2, rows)
    score, old_score = ((0.3 * label + 0.7 * random.random(rows)).round(2) for _ in range(2))
    kinds = ["cat", "dog", f"rare {seed}"]
    table = pl.DataFrame(
        {
            "label": label,
            "score": score,
            "old_score": old_score,
            "weight": random.integers(0, 5, rows) / 4,
            "region": [["EU", 'a "b", é', "null", None, f"day {seed}"][n] for n in random.integers(0, 5, rows)],
            "tier": random.integers(1, 4, rows),
            "age": random.integers(18, 70, rows),
            "kind": random.choice(kinds, rows),
            "guess": random.choice(kinds, rows),
        }
    )
    prediction = (pl.col("score") >= 0.5).cast(pl.Int64)
    return table.with_columns(
        prediction=prediction,
        old=(pl.col("old_score") >= 0.5).cast(pl.Int64),
        answer=pl.col("label").replace_strict({0: "No", 1: "Yes"}),
        late=pl.when(pl.col("age") > 25).then("label"),
        shy=pl.when(pl.col("age") < 68).then(prediction),
    )


def count_days(project, config):
    project.configure(**config, stored_scores="exact")
    for name, seed in (("mon", 1), ("tue", 2)):
        project.write(f"{name}.parquet", day(seed))
        project.command("run", f"{name}.parquet", "-o", name, "--report-only").expect(0)


def count_monday(project):
    project.configure(day(1), segments=["tier", "region"], **BANDED)
    project.command("run", "-o", "mon", "--report-only").expect(0)


def run_whole(project):
    return project.command("run", "mon.parquet", "tue.parquet", "-o", "whole").code


def assert_same(project, folder, expected="whole"):
    tables = [path.name for path in Path(expected).glob("*.parquet")]
    assert len(tables) >= 3
    for name in tables:
        assert_frame_equal(*(pl.read_parquet(Path(each, name)).drop("run_id", "as_of") for each in (folder, expected)))
    mine, theirs = (project.json(f"{each}/report.json") for each in (folder, expected))
    for key in ("verdict", "summary", "rows", "notices"):
        assert mine[key] == theirs[key]


@pytest.mark.parametrize("case", CASES)
def test_pooled_runs_equal_one_run(project, case):
    count_days(project, {"segments": ["region", ["tier", "region"]], "checks": FLOORS} | CASES[case])
    code = run_whole(project)
    for name in ("mon.parquet", "tue.parquet"):
        os.remove(name)
    project.command("judge", "mon", "tue", "-o", "week").expect(code)
    assert_same(project, "week")
    if case in ("multiclass", "threshold over text labels", "paired scores"):
        project.command("judge", "week", "-o", "again").expect(code)
        assert_same(project, "again")


def test_a_changed_policy_rolls_up_from_a_crossing(project):
    count_days(project, SCORED | {"segments": [["tier", "region"]], "baseline": {"column": "old"}})
    policy = {
        "segments": ["region", ["region", "tier"]],
        "require": {"tier": ["3.0", 4]},
        "checks": [{"metric": "roc_auc", "min": 0.99}, {"metric": "fpr", "max": 0.5, "only": {"region": None}}],
    }
    project.configure(**SCORED, **policy, baseline={"column": "old"})
    assert run_whole(project) == 1
    project.configure(**policy).command("judge", "mon", "tue", "-o", "week").expect(1)
    assert_same(project, "week")


def test_a_baseline_that_only_one_run_counted_is_dropped(project):
    count_days(project, {"baseline": {"column": "old"}})
    project.configure().command("run", "tue.parquet", "-o", "tue").expect(0)
    project.command("judge", "mon", "tue", "-o", "week").expect(run_whole(project))
    assert_same(project, "week")


def test_judge_needs_no_config_and_takes_flags(project):
    count_days(project, {"segments": ["tier"], "positive": 0})
    os.remove("config.yaml")
    project.command("judge", "mon", "tue").expect(2, "no check")
    flags = ("--min", "recall=0.99", "--segment", "Tier", "--run-id", "week", "--tag", "a=b", "--json")
    report = json.loads(project.command("judge", "mon", "tue", *flags).expect(1).stdout)
    assert report == project.json()
    assert (report["run"]["id"], report["run"]["tags"], report["run"]["config"]["positive"]) == (
        "week",
        {"a": "b"},
        "0",
    )
    assert [Path(file["path"]).name for file in report["run"]["inputs"]] == ["mon.parquet", "tue.parquet"]
    assert [entry["segment"] for entry in report["segments"]] == [{}, {"Tier": "1"}, {"Tier": "2"}, {"Tier": "3"}]
    project.command("judge", "mon", *flags, "--report-only").expect(0)


def test_a_column_renamed_between_runs_is_a_doubt(project):
    project.configure(outcomes(tp=2, tn=1)).command("run", "-o", "mon").expect(0)
    project.write("tue.parquet", outcomes(tp=3).rename({"prediction": "guess"}))
    project.command("run", "tue.parquet", "--prediction", "guess", "-o", "tue").expect(0)
    project.command("judge", "mon", "tue").expect(3)
    assert [notice["code"] for notice in project.json()["notices"]] == ["mixed_columns"]
    project.command("judge", "mon", "tue", "--accept", "{doubt: mixed_columns, column: guess}").expect(0)


def test_columns_that_differ_in_letter_case_stay_apart(project):
    table = outcomes(tp=2, g="lower", G="upper")
    project.configure(table, segments=["g", "G"]).command("run", "-o", "mon").expect(0)
    project.command("judge", "mon").expect(0)
    assert_same(project, "reports", "mon")


@pytest.mark.parametrize(
    ("key", "other"),
    [
        ("task", {"task": "multiclass"}),
        ("positive", {"positive": 0}),
        ("score_threshold", SCORED),
        ("columns.weight", {"columns": {"weight": "weight"}}),
        ("derive", {"derive": {"band": {"column": "age", "bins": [40]}}}),
    ],
)
def test_runs_that_counted_different_things_are_refused(prepared, key, other):
    project = prepared(count_monday)
    project.configure(day(2), **BANDED | other).command("run", "-o", "tue", "--report-only").expect(0)
    project.command("judge", "mon").expect(2, f"`{key}`", "the config")
    project.configure().command("judge", "mon", "tue").expect(2, f"`{key}`", "mon", "tue")


@pytest.mark.parametrize(
    ("config", "phrase"),
    [
        ({"columns": {"prediction": "old"}}, "`columns.prediction` is old"),
        ({"columns": {"label": "late"}}, "`columns.label` is late"),
        ({"filter": {"tier": [1]}}, "`filter.tier`"),
        ({"window": {"column": "day", "days": 7}}, "`window.column`"),
        ({"baseline": {"column": "old"}}, "`baseline`"),
        ({"segments": ["age"]}, 'rows by "age"'),
        ({"segments": [["tier", "region"]]}, 'rows by "tier,region"'),
        ({"columns": {"score": "score"}, "checks": [{"metric": "roc_auc", "min": 0.5}]}, "did not count scores"),
    ],
)
def test_a_config_that_asks_for_other_counts_is_refused(prepared, config, phrase):
    project = prepared(count_monday)
    project.configure(**config).command("judge", "mon").expect(2, phrase)
    assert project.json()["verdict"] == "error"


def test_the_same_rows_are_refused_under_any_name(project):
    project.configure(outcomes(tp=900, fn=100))
    project.command("run", "-o", "first").expect(0)
    project.command("run", "-o", "second").expect(0)
    shutil.copytree("first", "copy")
    project.command("judge", "first", "-o", "judged").expect(0)
    shutil.copy("table.parquet", "elsewhere.parquet")
    project.command("run", "elsewhere.parquet", "-o", "moved").expect(0)
    for twin in ("first", "second", "copy", "judged", "moved"):
        project.command("judge", "first", twin).expect(2, "same rows")


def test_a_small_file_written_again_with_the_same_bytes_is_refused(project):
    project.configure(outcomes(tp=3)).command("run", "-o", "first").expect(0)
    os.utime("table.parquet", (0, 0))
    project.command("run", "-o", "second").expect(0)
    project.command("judge", "first", "second").expect(2, "same rows")


def test_rows_that_may_be_the_same_get_a_notice(project):
    project.configure(outcomes(tp=3, tn=1)).command("run", "-o", "first").expect(0)
    project.command("run", shutil.copy("table.parquet", "twin.parquet"), "-o", "twin").expect(0)
    project.configure(outcomes(tp=4, tn=1)).command("run", "-o", "grown").expect(0)
    for name in ("one", "two"):
        gate(outcomes(tp=3, tn=1)).write(name)
    for folders in (("first", "twin"), ("first", "grown"), ("one", "two")):
        project.command("judge", *folders).expect(3)
        assert [notice["code"] for notice in project.json()["notices"]] == ["possible_overlap"]


def march(days):
    return joined(*(outcomes(tp=n, fn=1, tn=2, day=date(2026, 2, 28) + timedelta(n)) for n in range(1, days + 1)))


def test_windows_on_one_file_pool_unless_they_overlap(project):
    project.configure(march(6), window={"column": "day", "days": 2})
    for last in (2, 3, 4):
        project.command("run", "--as-of", f"2026-03-0{last}", "-o", f"to{last}").expect(0)
    project.command("judge", "to2", "to3").expect(2, "same rows")
    project.command("judge", "to2", "to4", "-o", "week").expect(0)
    project.command("judge", "week", "to3").expect(2, "same rows")
    project.configure(window={"column": "day", "days": 4}).command("run", "--as-of", "2026-03-04", "-o", "whole")
    assert_same(project, "week")


def test_overlapping_windows_on_a_file_that_grows_are_refused(project):
    for last in (2, 3, 4):
        project.configure(march(last), window={"column": "day", "days": 2})
        project.command("run", "--as-of", f"2026-03-0{last}", "-o", f"to{last}").expect(0)
    project.command("judge", "to2", "to3").expect(2, "same rows")
    project.command("judge", "to2", "to4").expect(0)
    assert project.json()["segments"][0]["counts"]["tp"] == 1 + 2 + 3 + 4


def test_filters_on_one_file_pool_unless_they_overlap(project):
    project.write("table.parquet", day(1))
    for name, tiers in (("one", [1]), ("also", ["1.0", 3]), ("two", [2]), ("whole", [1, 2])):
        project.configure(filter={"tier": tiers}).command("run", "-o", name, "--report-only").expect(0)
    project.command("judge", "one", "two", "-o", "both", "--report-only").expect(0)
    assert_same(project, "both")
    project.configure().command("judge", "one", "also").expect(2, "same rows")


def test_a_run_being_judged_is_never_the_output(project):
    project.configure(outcomes(tp=3)).command("run").expect(0)
    os.symlink("reports", "link")
    for arguments in (["reports"], ["link"], ["reports/", "-o", "./reports"]):
        project.command("judge", *arguments).expect(2, "also a run being judged")
    project.command("judge", "reports", "--tag").expect(2, "--tag")
    assert project.json()["verdict"] == "passed"


def test_folders_without_whole_counts_are_refused(project):
    project.configure(outcomes(tp=3)).command("run", "-o", "good").expect(0)
    project.command("run", "missing.parquet", "-o", "error").expect(2)
    for name in ("cut", "bare", "withdrawn", "newer"):
        shutil.copytree("good", name)
    project.write("cut/counts.parquet", Path("good/counts.parquet").read_bytes()[:-20])
    os.remove("bare/counts.parquet")
    shutil.copy("error/report.json", "withdrawn")
    project.write("newer/manifest.json", '{"format_version": 3}')
    refusals = {"nowhere": "no finished run", "table.parquet": "no finished run", "cut": "damaged", "bare": "missing"}
    refusals |= {"error": "ended in an error", "withdrawn": "ended in an error", "newer": "Upgrade"}
    for name, phrase in refusals.items():
        project.command("judge", "good", name).expect(2, name, phrase)
