"""Unknown groups, support as a share of the rows, and the metrics of a pair of models."""

import numpy as np
import polars as pl
import pytest
from statsmodels.stats.proportion import proportion_confint

from segmentgate import InputError
from tests.gate.reading import codes, states
from tests.support import finding, gate, joined, measured, outcomes, value

pytestmark = pytest.mark.usefixtures("quick_judge")
HIGHEST = [{"metric": "selection_rate", "against": "highest", "min_ratio": 0.8}]


def selected(**groups):
    return joined(*(outcomes(tp=chosen, tn=rows - chosen, g=name) for name, (chosen, rows) in groups.items()))


@pytest.mark.parametrize(("codes", "unknown"), [({}, "x"), ({"a": 1.0, "b": 2.0, "x": 99.0}, 99)])
def test_an_unknown_group_is_judged_and_is_never_the_highest(codes, unknown):
    table = selected(a=(50, 100), b=(55, 100), x=(95, 100))
    table = table.with_columns(pl.col("g").replace_strict(codes)) if codes else table
    result = gate(table, labels="none", segments=["g"], unknown=[unknown], checks=HIGHEST)
    assert result.findings["value"].to_list() == pytest.approx([50 / 55, 95 / 55])


def test_the_footer_claims_only_what_holds(project):
    table = joined(selected(a=(50, 100), Unknown=(60, 100)), outcomes(tp=5, tn=5))
    config = {"labels": "none", "segments": ["g"], "checks": HIGHEST}
    assert "never a group with no value" in project.configure(table, **config).command("run").stdout
    assert "listed under `unknown`" in project.configure(unknown="Unknown", **config).command("run").stdout


@pytest.mark.parametrize("share", ["2%", 0.02])
def test_a_share_of_the_rows_decides_who_is_judged_and_compared_with(share):
    table = selected(a=(480, 961), on=(9, 20), under=(12, 19))
    evidence = {"min_support": share, "allow": "low_support"}
    result = gate(table, labels="none", segments=["g"], evidence=evidence, checks=HIGHEST)
    assert (result.verdict, states(result)) == ("passed", {"g=on": "passed", "g=under": "low_support"})
    assert "it holds under 2% of the table's rows" in finding(result, g="under")["message"]


def test_the_share_is_of_rows_and_not_of_cases():
    table = joined(outcomes(tp=500, fn=100, tn=300, g="a"), outcomes(fn=3, tn=97, g="b"))
    assert states(gate(table, segments=["g"], evidence={"min_support": "5%"}))["g=b"] == "failed"


@pytest.mark.parametrize("support", ["101%", "-1%", "x%", 2.5, -1])
def test_other_supports_are_refused(support):
    with pytest.raises(InputError, match="min_support"):
        gate(outcomes(tp=1), evidence={"min_support": support})


@pytest.mark.parametrize(("task", "classes"), [("binary", 2), ("multiclass", 4)])
@pytest.mark.parametrize("columns", [{}, {"weight": "w"}, {"cluster": "user"}])
def test_flips_and_losses_are_shares_of_the_rows(task, classes, columns):
    rng = np.random.default_rng(0)
    label, new, old = rng.integers(classes, size=(3, 600))
    group, weight = rng.integers(2, size=600), rng.random(600)
    table = {"label": label, "prediction": new, "old": old, "g": group, "w": weight, "user": np.arange(600) // 3}
    checks = [{"metric": "lost_rate", "against": "overall", "max_ratio": 2}, {"metric": "flip_rate", "max": 0.9}]
    result = gate(table, task=task, columns=columns, baseline={"column": "old"}, segments=["g"], checks=checks)
    assert result.verdict == "passed"
    for metric, counted in (("flip_rate", new != old), ("lost_rate", (old == label) & (new != label))):
        weights = (group == 1) * (weight if "weight" in columns else 1)
        found = measured(result, metric, g="1")
        assert (found["value"], found["baseline"]) == (pytest.approx(np.average(counted, weights=weights)), None)
        if not columns:
            ends = proportion_confint(counted @ weights, weights.sum(), method="wilson")
            assert (found["low"], found["high"]) == pytest.approx(ends)


def test_flips_need_no_labels(project):
    table = {"prediction": [1, 1, 0, 0] * 10, "old": [1, 0, 0, 0] * 10}
    checks = [{"metric": "flip_rate", "max": 0.2}]
    run = project.configure(table, labels="none", baseline={"column": "old"}, checks=checks).command("run")
    assert run.code == 1
    assert "10 of 40 rows predicted otherwise" in project.json()["findings"][0]["message"]


def test_a_lost_set_is_one_that_only_the_baseline_had_whole():
    table = {
        "label": [["a"], ["a", "b"], [], []],
        "prediction": [["a"], ["a"], ["b"], []],
        "old": [[], ["b", "a"], [], []],
    }
    assert value(gate(table, task="multilabel", baseline={"column": "old"}), "lost_rate") == 0.5


@pytest.mark.parametrize("metric", ["flip_rate", "lost_rate"])
def test_no_answer_does_not_hide_a_change(metric):
    table = joined(outcomes(tp=40, fn=1, old=1), outcomes(tn=40, old=0), pl.DataFrame({"label": [0] * 9, "old": 0}))
    result = gate(table, baseline={"column": "old"}, max_invalid=0.2, checks=[{"metric": metric, "max": 0.05}])
    assert (result.verdict, "unanswered_rows" in codes(result)) == ("inconclusive", True)


def test_they_need_a_baseline_on_the_same_rows():
    with pytest.raises(InputError, match=r"baseline\.column"):
        gate(outcomes(tp=1), checks=[{"metric": "lost_rate", "max": 0.1}])
