"""Intervals under `at` allow for the threshold having been chosen on the same rows."""

import numpy as np
import polars as pl
import pytest
from statsmodels.stats.proportion import proportion_confint

from tests.benchmarks.operating_points import Case, error_rates
from tests.support import finding, gate

pytestmark = pytest.mark.usefixtures("quick_judge")
SCORED = {"columns": {"score": "s"}, "score_threshold": 0.5, "evidence": {"decide_by": "interval"}}


def ranked(positives, negatives):
    return pl.DataFrame({"label": [1] * len(positives) + [0] * len(negatives), "s": np.append(positives, negatives)})


def recall_at(table, floor, **config):
    return finding(gate(table, checks=[{"metric": "recall", "at": {"fpr": 0.01}, "min": floor}], **SCORED | config))


@pytest.mark.parametrize(("negatives", "status"), [(367, "inconclusive"), (368, "passed")])
def test_an_fpr_of_one_percent_takes_368_negatives(negatives, status):
    found = recall_at(ranked(np.linspace(2, 3, 200), np.linspace(0, 1, negatives)), 0.9)
    assert (found["value"], found["status"]) == (1, status)
    assert bool(found["more_cases"]) == (status != "passed")


def test_the_ends_are_clopper_and_pearsons_at_two_order_statistics():
    positives = np.linspace(970.2, 1010.2, 300)
    found = recall_at(ranked(positives, np.arange(1000.0)), 0.1)
    # Of 1,000 negatives, from 4 to 17 are above the true threshold, with 95% confidence.
    low, high = (proportion_confint((positives > 1000 - rank).sum(), 300, method="beta") for rank in (4, 18))
    assert (found["low"], found["high"]) == pytest.approx((low[0], high[1]))


def test_an_unlucky_threshold_proves_no_breach():
    table = ranked(np.linspace(988.1, 988.9, 500), np.arange(1000.0))
    assert recall_at(table, 0.5)["status"] == "inconclusive"
    assert recall_at(table.with_columns(pl.col("s") - 100 * pl.col("label")), 0.5)["status"] == "failed"


def test_copies_in_a_cluster_place_the_threshold_no_better():
    table = ranked(np.linspace(2, 3, 200), np.linspace(0, 1, 200)).with_row_index("c")
    copied = pl.concat([table] * 5)
    assert recall_at(copied, 0.9)["status"] == "passed"
    assert recall_at(copied, 0.9, columns={"score": "s", "cluster": "c"})["status"] == "inconclusive"


@pytest.mark.parametrize(
    "case",
    [
        Case({"fpr": 0.01}, "bunched below", "plain", 2_000, 400),
        Case({"recall": 0.8}, "bunched above", "weights"),
        Case({"top": 0.1}, "smooth", "clusters"),
    ],
    ids=str,
)
def test_few_samples_pass_a_bound_on_the_truth(case):
    assert max(error_rates(case, 60).values()) <= 0.1
