"""The floors that `init` drafts excuse no failed segment and no useless model, and let a healthy one pass."""

import json

import numpy as np
import polars as pl
import pytest

from segmentgate import evaluate
from tests.support import joined, outcomes

pytestmark = pytest.mark.usefixtures("quick_judge")

US = outcomes(tp=900, fn=100, fp=100, tn=900, region="US")
EU = outcomes(tp=140, fn=60, fp=20, tn=180, region="EU")
ROWS = 3_000


def init(project, table, *flags):
    """What it warns of, and the result of the first run."""
    project.write("t.parquet", table)
    drafted = json.loads(project.command("init", "t.parquet", "--json", *flags).expect(0).stdout)
    result = rerun(project, table)
    assert result.verdict == drafted["verdict"]
    return " ".join(drafted["alarms"]), result


def rerun(project, table):
    project.write("t.parquet", table)
    return evaluate(None, project.folder / "config.yaml")


def failed(result):
    return {"/".join(json.loads(each).values()) for each in result.findings.filter(status="failed")["segment"]}


@pytest.mark.parametrize("cases", [20, 200])
def test_a_failed_segment_is_named_and_fails(project, cases):
    alarms, result = init(project, joined(US, outcomes(tp=cases // 10, fn=cases * 9 // 10, tn=cases, region="EU")))
    assert "region=EU (0.100)" in alarms
    assert failed(result) == {"EU"}


def test_a_gap_just_past_ten_points_fails_where_the_rows_prove_it(project):
    table = joined(*[US] * 90, outcomes(tp=23_070, fn=6_930, fp=3_000, tn=27_000, region="EU"))
    assert failed(init(project, table)[1]) == set()
    table = joined(*[US] * 90, outcomes(tp=22_500, fn=7_500, fp=3_000, tn=27_000, region="EU"))
    assert failed(init(project, table, "--force")[1]) == {"EU"}


def test_an_unlucky_segment_lowers_only_its_own_floor(project):
    unlucky = outcomes(tp=20, fn=10, fp=3, tn=27, region=None)
    alarms, result = init(project, joined(US, US.with_columns(region=pl.lit("CA")), unlucky))
    assert (alarms, result.verdict) == ("", "passed")
    assert failed(rerun(project, joined(*[US] * 9, unlucky, EU))) == {"EU"}


def test_an_unlucky_segment_does_not_cover_for_a_failed_crossing(project):
    small = outcomes(tp=22, fn=18, tn=40, region="EU", sex="f"), outcomes(tp=50, tn=50, region="EU", sex="m")
    flags = "--segment", "region", "--segment", "region,sex"
    alarms, result = init(project, joined(US.with_columns(sex=pl.lit("f")), *small), *flags)
    assert "sex=f (0.550)" in alarms
    assert failed(result) == {"EU/f"}


def test_many_small_segments_of_a_healthy_model_pass(project):
    random = np.random.default_rng(0)
    label = random.integers(2, size=ROWS)
    groups = {name: random.integers(40, size=ROWS).astype(str) for name in ("shop", "clerk")}
    table = pl.DataFrame({"label": label, "prediction": label ^ (random.random(ROWS) < 0.2)} | groups)
    alarms, result = init(project, table, "--segment", "shop", "--segment", "clerk")
    assert (alarms, result.verdict) == ("", "passed")


def classes(seed, *shares):
    return np.random.default_rng(seed).choice(len(shares), ROWS, p=shares)


def sets(seed, *shares):
    has = np.random.default_rng(seed).random((ROWS, len(shares))) < shares
    return [[name for name, own in zip("abc", row, strict=True) if own] for row in has]


USELESS = {
    "a coin": lambda seed: (classes(seed, 0.5, 0.5), classes(seed + 1, 0.5, 0.5)),
    "a biased coin": lambda seed: (classes(seed, 0.05, 0.95), classes(seed + 1, 0.05, 0.95)),
    "always yes": lambda seed: (classes(seed, 0.02, 0.98), np.ones(ROWS, int)),
    "always wrong": lambda seed: (classes(seed, 0.5, 0.5), 1 - classes(seed, 0.5, 0.5)),
    "a die": lambda seed: (classes(seed, 0.9, 0.07, 0.03), classes(seed + 1, 0.9, 0.07, 0.03)),
    "the commonest class": lambda seed: (classes(seed, 0.9, 0.07, 0.03), np.zeros(ROWS, int)),
    "random sets": lambda seed: (sets(seed, 0.9, 0.5, 0.05), sets(seed + 1, 0.9, 0.5, 0.05)),
    "every class": lambda seed: (sets(seed, 0.9, 0.5, 0.05), sets(seed, 1, 1, 1)),
}


@pytest.mark.parametrize("name", USELESS)
def test_a_useless_model_fails_today_and_tomorrow(project, name):
    today, tomorrow = (dict(zip(("label", "prediction"), USELESS[name](seed), strict=True)) for seed in (0, 2))
    alarms, result = init(project, today, "--label", "label", "--prediction", "prediction")
    assert "chance" in alarms
    assert (result.verdict, rerun(project, tomorrow).verdict) == ("failed", "failed")


def test_a_draft_for_a_good_model_fails_one_that_always_says_yes(project):
    assert init(project, outcomes(tp=930, fn=50, fp=4, tn=16))[1].verdict == "passed"
    assert rerun(project, outcomes(tp=980, fp=20)).verdict == "failed"


def test_the_draft_does_not_vouch_for_a_handful_of_cases(project):
    few = outcomes(tp=4, fp=1, tn=300)
    assert init(project, few)[1].verdict == "inconclusive"
    assert init(project, US, "--force")[1].verdict == "passed"
    assert rerun(project, outcomes(tp=4, tn=300)).verdict == "inconclusive"


def test_a_segment_without_answers_does_not_set_max_invalid(project):
    alarms, result = init(project, joined(*[US] * 5, outcomes(tn=100, region="EU").with_columns(prediction=None)))
    assert "region=EU (1.000)" in alarms
    assert result.verdict == "inconclusive"


def test_small_segments_of_many_classes_are_held_to_accuracy_alone(project):
    label, shop = np.random.default_rng(0).integers(50, size=(2, ROWS))
    prediction = np.where((np.arange(ROWS) % 4 > 0) & (shop > 0), label, np.roll(label, 1))
    alarms, result = init(project, {"label": label, "prediction": prediction, "shop": shop}, "--segment", "shop")
    assert "macro_f1" not in alarms
    assert failed(result) == {"0"}
