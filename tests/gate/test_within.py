"""Comparisons inside strata, held to statsmodels."""

import numpy as np
import polars as pl
import pytest
from statsmodels.stats.contingency_tables import StratifiedTable

from segmentgate import InputError
from tests.gate.reading import codes, states
from tests.support import finding, gate, joined, outcomes

pytestmark = pytest.mark.usefixtures("quick_judge")
# Berkeley, 1973 (Bickel, Hammel and O'Connell): admitted and rejected men, then women.
BERKELEY = {
    "A": (512, 313, 89, 19),
    "B": (353, 207, 17, 8),
    "C": (120, 205, 202, 391),
    "D": (138, 279, 131, 244),
    "E": (53, 138, 94, 299),
    "F": (22, 351, 24, 317),
}


def table_of(departments):
    return joined(
        *(
            outcomes(tp=counts[start], fn=counts[start + 1], sex=sex, department=name)
            for name, counts in departments.items()
            for sex, start in (("M", 0), ("F", 2))
        )
    ).vstack(outcomes(tn=1, sex="M", department="A"))


def audit(table, config=None, **check):
    check = {"metric": "recall", "against": {"sex": "M"}, "within": ["department"], "min_ratio": 0.8} | check
    check = {key: value for key, value in check.items() if value is not None}
    return gate(table, **{"segments": ["sex"], "checks": [check]} | (config or {}))


def ratio_of(tables):
    return StratifiedTable([np.reshape(each, (2, 2)) for each in tables]).riskratio_pooled


WOMEN = ratio_of([(*each[2:], *each[:2]) for each in BERKELEY.values()])


def test_the_ratio_is_that_of_statsmodels_and_its_interval_near_greenland_and_robins():
    result = audit(table_of(BERKELEY))
    found = finding(result, sex="F")
    c, d, a, b = np.array(list(BERKELEY.values()), float).T
    n, m = a + b, c + d
    variance = ((n * m * (a + c) - a * c * (n + m)) / (n + m) ** 2).sum() / (a * m / (n + m)).sum()
    reach = 1.96 * np.sqrt(variance / (c * n / (n + m)).sum())
    assert found["value"] == pytest.approx(WOMEN)
    assert [found["low"], found["high"]] == pytest.approx(WOMEN * np.exp([-reach, reach]), abs=0.01)
    assert (result.verdict, found["compared"]) == ("passed", 1)
    assert "1.06 within department, where 100% of its rows had a counterpart" in found["message"]


def test_the_difference_is_mantel_and_haenszels():
    c, d, a, b = np.array(list(BERKELEY.values()), float).T
    n, m = a + b, c + d
    found = finding(audit(table_of(BERKELEY), min_ratio=None, min_difference=-0.1), sex="F")
    assert found["value"] == pytest.approx(((a * m - c * n) / (n + m)).sum() / (n * m / (n + m)).sum())


def test_the_highest_overall_may_be_the_one_that_is_held_back():
    result = audit(table_of(BERKELEY), against="highest", min_ratio=0.96)
    assert states(result) == {"sex=M": "failed", "sex=F": "passed"}
    assert finding(result, sex="M")["value"] == pytest.approx(1 / WOMEN)


@pytest.mark.parametrize(("against", "ratio", "reference"), [("highest", 5 / 8, "X"), ("lowest", 5 / 6, "M")])
def test_the_worst_case_among_the_known_segments_counts(against, ratio, reference):
    found = {"F": 50, "M": 60, "X": 80, "Declined": 99}
    table = joined(*(outcomes(tp=n, fn=100 - n, sex=sex, department="A") for sex, n in found.items()))
    own = finding(audit(table, {"unknown": "Declined"}, against=against), sex="F")
    assert own["low"] < own["value"] == pytest.approx(ratio)
    assert own["value"] < own["high"] < 1.1
    assert reference in own["comparison"]["reference"]


def test_the_whole_table_is_no_counterpart_where_a_segment_is_alone():
    result = audit(table_of({"A": (80, 20, 40, 60), "B": (0, 0, 90, 10)}), against="overall")
    assert [finding(result, sex="F")[name] for name in ("value", "compared")] == pytest.approx([0.4 / 0.6, 0.5])


@pytest.mark.parametrize(("alone", "verdict"), [(25, "passed"), (26, "inconclusive")])
def test_few_compared_is_a_doubt(alone, verdict):
    table = table_of({"A": (50, 50, 50, 50), "B": (0, 0, 0, alone)})
    result = audit(table)
    assert result.verdict == verdict
    assert ("few_compared" in codes(result)) == (verdict != "passed")
    assert audit(table, {"accept": [{"doubt": "few_compared", "where": {"sex": "F"}}]}).verdict == "passed"


@pytest.mark.parametrize("metric", ["recall", "selection_rate", "accuracy"])
def test_strata_that_copy_the_outcome_do_not_hide_a_gap(metric):
    table = table_of({"A": (60, 0, 10, 0), "B": (0, 40, 0, 90)}).filter(label=1)
    result = audit(table, metric=metric)
    assert result.verdict == "inconclusive"
    assert "few_compared" in codes(result)
    assert audit(table, {"accept": [{"doubt": "few_compared", "where": "overall"}]}, metric=metric).verdict == "passed"


def test_one_row_is_no_counterpart_of_a_thousand():
    result = audit(table_of({"A": (50, 50, 50, 50), "B": (0, 1, 20, 980)}))
    assert finding(result, sex="F")["compared"] == pytest.approx(200 / 1100)
    assert result.verdict == "inconclusive"


def test_matched_pairs_that_are_all_treated_alike_pass():
    assert audit(table_of({str(n): (n % 2, 1 - n % 2) * 2 for n in range(40)})).verdict == "passed"


def test_a_segment_without_any_counterpart_is_not_let_through():
    table = joined(table_of({"A": (50, 50, 50, 50)}), outcomes(fn=40, sex="X", department="B"))
    result = audit(table, {"evidence": {"allow": ["undefined", "low_support"]}})
    assert result.verdict == "inconclusive"
    assert "none of its cases has a counterpart within department" in finding(result, sex="X")["message"]


@pytest.mark.parametrize("against", ["highest", "overall", {"sex": "M"}])
@pytest.mark.parametrize("columns", [{}, {"cluster": "person"}])
def test_a_lone_segment_does_not_pass(against, columns):
    table = outcomes(tp=30, fn=10, tn=5, sex="M", department="A").with_row_index("person")
    assert audit(table, {"columns": columns}, against=against).verdict == "inconclusive"


def test_no_fairness_gap_is_taken_across_the_strata():
    assert [each["segmentation"] for each in audit(table_of(BERKELEY)).report["fairness"]] == [["sex"]]


def test_copies_of_a_cluster_do_not_narrow_the_interval():
    table = table_of(BERKELEY).with_row_index("person")
    once = finding(audit(table), sex="F")
    copied = finding(audit(pl.concat([table] * 9), {"columns": {"cluster": "person"}}), sex="F")
    assert copied["value"] == pytest.approx(WOMEN)
    assert 0.9 < (copied["high"] - copied["low"]) / (once["high"] - once["low"]) < 1.5


def test_each_class_has_its_own_weights():
    table = table_of(BERKELEY).with_columns(pl.col("label", "prediction").replace_strict({0: "no", 1: "yes"}))
    assert finding(audit(table, {"task": "multiclass"}, classes="yes"), sex="F")["value"] == pytest.approx(WOMEN)


def test_stored_counts_are_judged_alike(project):
    check = {"metric": "recall", "against": "highest", "within": "department", "min_ratio": 0.8}
    project.configure(table_of(BERKELEY), segments=["sex"], checks=[check])
    assert project.command("run").code == 0
    assert project.command("judge", "reports", "--output", "again").code == 0
    assert project.json("again/report.json")["findings"] == project.json()["findings"]


@pytest.mark.parametrize(
    ("check", "cause"),
    [
        ({"within": "SEX"}, "column of the segments themselves"),
        ({"within": "prediction"}, "model's output"),
        ({"within": "faculty"}, "faculty"),
        ({"metric": "f1"}, "pools shares of rows"),
        ({"against": None, "min_ratio": None, "min": 0.5}, "for comparing segments"),
    ],
)
def test_what_cannot_be_pooled_is_refused(check, cause):
    with pytest.raises(InputError, match=cause):
        audit(table_of(BERKELEY), **check)
