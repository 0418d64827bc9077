import polars as pl
import pytest
from statsmodels.stats.proportion import proportion_confint

from tests.support import finding, gate, joined, outcomes

pytestmark = pytest.mark.usefixtures("quick_judge")

BY_INTERVAL = {"decide_by": "interval"}


def more_cases(table, check, **config):
    return finding(gate(table, checks=[{"metric": "recall", **check}], evidence=BY_INTERVAL, **config))["more_cases"]


@pytest.mark.parametrize(("found", "missed", "floor"), [(20, 0, 0.95), (9, 1, 0.8), (40, 10, 0.72)])
def test_more_cases_are_the_fewest_that_pass(found, missed, floor):
    rows = found + missed
    lows = (proportion_confint(found / rows * total, total, method="wilson")[0] for total in range(rows, rows + 100))
    assert more_cases(outcomes(tp=found, fn=missed), {"min": floor}) == [low >= floor for low in lows].index(True)


def test_more_cases_are_the_fewest_that_fail():
    highs = (proportion_confint(0.6 * total, total, method="beta")[1] for total in range(10, 110))
    assert more_cases(outcomes(tp=6, fn=4), {"min": 0.8}) == [high < 0.8 for high in highs].index(True)


def segment(name, found, missed, lost=0):
    return joined(
        outcomes(tp=found, g=name, old=1, w=1.0),
        outcomes(fn=missed, g=name, old=0, w=2.0),
        outcomes(fn=lost, tp=1, g=name, old=1, w=2.0),
        outcomes(tn=9, fp=1, g=name, old=0, w=1.0),
    )


@pytest.mark.parametrize("weight", [None, "w"])
@pytest.mark.parametrize(
    "check",
    [
        {"metric": "mcc", "min": 0.5},
        {"metric": "f2", "min": 0.95},
        {"metric": "recall", "against": {"g": "b"}, "min_ratio": 0.85},
        {"metric": "recall", "against": "overall", "min_difference": 0.03},
        {"metric": "recall", "against": "highest", "min_difference": -0.15},
        {"metric": "recall", "against": "baseline", "min_difference": -0.08},
        {"metric": "f1", "against": "baseline", "min_ratio": 1},
    ],
    ids=str,
)
def test_that_many_more_cases_settle_it_and_fewer_do_not(check, weight):
    table = joined(segment("a", 16, 2, lost=1), segment("b", 18, 2))
    config = {"segments": ["g"], "columns": {"weight": weight}, "baseline": {"column": "old"}, "checks": [check]}

    def with_copies(copies):
        return finding(gate(pl.concat([table] * copies), evidence=BY_INTERVAL, **config), g="a")

    first = with_copies(1)
    support = min(first["support"], (first["comparison"] or {}).get("reference_support", first["support"]))
    sample_scale = 1 + first["more_cases"] / support
    assert with_copies(int(sample_scale) + 1)["reason"] is None
    assert with_copies(int(sample_scale * 0.9))["reason"] == "uncertain"
