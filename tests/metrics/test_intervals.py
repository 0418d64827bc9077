import numpy as np
import polars as pl
import pytest
from scipy.optimize import brentq
from statsmodels.stats.proportion import confint_proportions_2indep, proportion_confint

from segmentgate.metrics.intervals import Level, binomial
from segmentgate.metrics.registry import METRICS
from tests.benchmarks import coverage, false_alarms
from tests.metrics.tables import metrics_of
from tests.support import finding, gate, joined, outcomes

pytestmark = pytest.mark.usefixtures("quick_judge")


def ends(row):
    return row["low"], row["high"]


@pytest.mark.parametrize(("method", "exact"), [("wilson", False), ("beta", True)])
@pytest.mark.parametrize("alpha", [0.05, 0.0001])
def test_binomial_intervals_equal_statsmodels(method, exact, alpha):
    successes, trials = np.array([0.0, 1, 5, 5, 80, 99_990]), np.array([7.0, 1, 5, 9, 100, 100_000])
    found = binomial(successes, trials - successes, Level(alpha / 2, exact))
    np.testing.assert_allclose(found, proportion_confint(successes, trials, alpha, method), atol=1e-10)


def test_f1_goes_through_the_jaccard_index():
    jaccard = np.array(proportion_confint(8, 22, 0.1, "wilson"))
    found = metrics_of(outcomes(tp=8, fp=12, fn=2, tn=50), evidence={"confidence": 0.9})
    assert ends(found[(), None, "f1"]) == pytest.approx(2 * jaccard / (1 + jaccard))


def weighted(*parts, **config):
    return metrics_of(joined(*parts), columns={"weight": "w"}, **config)


def test_weights_of_the_outcome_map_the_rows_own_interval():
    rows = proportion_confint(30, 33, method="wilson")[0]
    found = weighted(outcomes(tp=30, fp=5, w=1.0), outcomes(fn=3, tn=50, w=10.0))[(), None, "recall"]
    assert found["low"] == pytest.approx(rows / (rows + 10 * (1 - rows)))


def test_weights_of_the_other_label_leave_recall_alone():
    found = weighted(outcomes(tp=30, fn=3, w=1.0), outcomes(fp=3, tn=50, w=20.0))[(), None, "recall"]
    assert ends(found) == pytest.approx(proportion_confint(30, 33, method="wilson"))


def test_a_segment_without_a_heavy_row_allows_for_the_tables():
    parts = outcomes(tp=100, g="a", w=1.0), outcomes(tp=100, g="b", w=1.0), outcomes(tn=5, g="b", w=50.0)
    rows = proportion_confint(100, 100, method="wilson")[0]
    lows = [row["low"] for key, row in weighted(*parts, segments=["g"]).items() if key[0] and key[2] == "recall"]
    assert lows == pytest.approx([rows / (rows + 50 * (1 - rows))] * 2)


def test_segments_sampled_at_their_own_rates_keep_wilsons_interval():
    parts = outcomes(tp=30, fn=3, g="a", w=1.0), outcomes(tp=30, fn=3, g="b", w=50.0)
    lows = [row["low"] for key, row in weighted(*parts, segments=["g"]).items() if key[0] and key[2] == "recall"]
    assert lows == pytest.approx([proportion_confint(30, 33, method="wilson")[0]] * 2)


@pytest.mark.parametrize("task", ["binary", "multiclass"])
def test_a_constant_weight_is_no_weight(task):
    table = outcomes(tp=30, fn=3, tn=20, w=0.3)
    plain, found = metrics_of(table, task=task), weighted(table, task=task)
    np.testing.assert_allclose([ends(found[key]) for key in plain], [ends(row) for row in plain.values()], atol=1e-6)


def compared(table, against, bound, **config):
    return gate(table, checks=[{"metric": "recall", "against": against, bound: 0}], **config)


TWO = joined(outcomes(tp=56, fn=14, g="a"), outcomes(tp=48, fn=32, g="b"))


def test_a_difference_between_segments_is_newcombes():
    expected = confint_proportions_2indep(56, 70, 48, 80, method="newcomb")
    assert ends(finding(compared(TWO, {"g": "b"}, "min_difference"), g="a")) == pytest.approx(expected)


def test_a_ratio_between_segments_is_near_the_score_interval():
    expected = confint_proportions_2indep(56, 70, 48, 80, method="score", compare="ratio")
    assert ends(finding(compared(TWO, {"g": "b"}, "min_ratio"), g="a")) == pytest.approx(expected, abs=0.015)


def test_a_segment_is_part_of_the_whole_table():
    against_rest = np.array(confint_proportions_2indep(56, 70, 48, 80, method="newcomb"))
    found = finding(compared(TWO, "overall", "min_difference", segments=["g"]), g="a")
    assert ends(found) == pytest.approx(against_rest * 80 / 150)


def test_the_highest_of_many_is_less_sure_than_a_named_segment():
    table = joined(outcomes(tp=60, fn=40, g="low"), *(outcomes(tp=80 - n, fn=20 + n, g=str(n)) for n in range(10)))
    named, picked = (
        finding(compared(table, to, "min_difference", segments=["g"]), g="low") for to in ({"g": 0}, "highest")
    )
    assert picked["value"] == named["value"]
    assert picked["high"] > named["high"] + 0.03


def test_pairing_counts_only_the_disagreements():
    def width(agreed):
        table = joined(
            outcomes(tp=agreed, old=1),
            outcomes(fn=agreed, old=0),
            outcomes(tp=500 - agreed, old=0),
            outcomes(fn=500 - agreed, old=1),
        )
        return np.diff(ends(finding(compared(table, "baseline", "min_difference", baseline={"column": "old"}))))[0]

    assert width(400) == pytest.approx(2 * 1.96 * 200**0.5 / 1000, rel=0.01)
    assert 0 < width(500) < 0.01


def tango(gained, lost, rows):
    """The ends of the score interval for a difference of paired proportions, from its closed-form statistic."""

    def score(gap):
        linear = -gained - lost + (2 * rows - gained + lost) * gap
        losing = (np.sqrt(linear**2 + 8 * rows * lost * gap * (1 - gap)) - linear) / (4 * rows)
        return (gained - lost - rows * gap) / np.sqrt(rows * (2 * losing + gap * (1 - gap)))

    return [brentq(lambda gap, z=z: score(gap) - z, -0.99, 0.98) for z in (1.959964, -1.959964)]


@pytest.mark.parametrize(("gained", "lost"), [(0, 0), (0, 3), (5, 1), (12, 15)])
def test_a_paired_difference_is_near_tangos(gained, lost):
    parts = outcomes(tp=100 - gained - lost, fn=lost, old=1), outcomes(tp=gained, fn=10, old=0)
    found = finding(compared(joined(*parts), "baseline", "min_difference", baseline={"column": "old"}))
    assert ends(found) == pytest.approx(tango(gained, lost, 110), abs=0.005)


def test_an_interval_on_unlabeled_rows_uses_them():
    table = pl.DataFrame({"label": [1] + [None] * 99, "prediction": [1, 0] * 50})
    found = metrics_of(table)[(), None, "selection_rate"]
    assert ends(found) == pytest.approx(proportion_confint(50, 100, method="wilson"))


@pytest.mark.parametrize(("name", "task"), coverage.METRIC_CASES)
def test_intervals_cover_from_a_support_of_30(name, task):
    assert 0.93 <= coverage.of_metric(np.random.default_rng(0), METRICS[name], task, 30, 300) <= 0.99


@pytest.mark.parametrize(("name", "task", "kind", "against"), coverage.COMPARISONS)
def test_comparisons_cover_from_a_support_of_30(name, task, kind, against):
    assert 0.93 <= coverage.of_comparison(np.random.default_rng(0), METRICS[name], task, kind, against, 30, 200) <= 0.99


@pytest.mark.parametrize("case", false_alarms.CASES)
def test_false_alarms_are_rare_and_a_real_drop_is_caught(case):
    assert false_alarms.failed_runs(case, 200) <= 0.05
    assert false_alarms.caught_drops(case, 100) >= 0.95
