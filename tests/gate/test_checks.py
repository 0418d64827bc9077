"""Whom a check covers, with which bounds, and what its findings add up to."""

from datetime import date

import polars as pl
import pytest

from tests.gate.reading import codes, states
from tests.support import finding, gate, joined, outcomes

pytestmark = pytest.mark.usefixtures("quick_judge")
TABLE = joined(
    outcomes(tp=9, fn=1, region="EU", sex="F"),
    outcomes(tp=8, fn=2, region="EU", sex="M"),
    outcomes(tp=3, fn=1, region="US", sex="F"),
)


def recall(**more):
    return {"metric": "recall", "min": 0.8} | more


def test_a_check_covers_the_whole_table_and_every_listed_segmentation():
    result = gate(TABLE, segments=["region", ["sex", "region"], ["region", "sex"]], checks=[recall()])
    assert result.verdict == "failed"
    assert states(result) == {
        "overall": "passed",
        "region=EU": "passed",
        "region=US": "failed",
        "sex=F, region=EU": "passed",
        "sex=F, region=US": "failed",
        "sex=M, region=EU": "passed",
    }


def test_a_segmentation_that_only_one_check_names_is_counted_for_that_check():
    result = gate(TABLE, checks=[recall(segments=["sex"]), recall(name="other")])
    assert states(result, check="recall >= 0.8") == {"sex=F": "passed", "sex=M": "passed"}
    assert states(result, check="other") == {"overall": "passed"}


@pytest.mark.parametrize("column", ["overall", "tp", "id", "name", "^a.*$", "*", "a,b", "{}", "segment:x", "a\nb", "é"])
def test_any_column_name_is_only_a_name(column):
    table = outcomes(tp=1).with_columns(pl.Series(column, ["x"]))
    result = gate(table, require={column: "x"}, checks=[recall(segments=[[column]])])
    assert finding(result, **{column: "x"})["status"] == "passed"


@pytest.mark.parametrize(
    ("only", "state"),
    [
        ({"sex": "F", "region": "EU"}, {"sex=F, region=EU": "passed"}),
        ({"region": "US"}, {"region=US": "failed"}),
        ({"region": "US", "sex": "M"}, {"region=US, sex=M": "missing"}),
        ({"region": "eu"}, {"region=eu": "missing"}),
        ({"region": None}, {"region=(null)": "missing"}),
    ],
)
def test_only_covers_exactly_one_segment(only, state):
    assert states(gate(TABLE, checks=[recall(only=only)])) == state


@pytest.mark.parametrize(
    ("stored", "typed", "state"),
    [
        (3, "3.0", "passed"),
        (3.0, "3", "passed"),
        (True, "True", "passed"),
        (date(2026, 3, 7), "2026-03-07", "passed"),
        (" EU ", "EU ", "passed"),
        (float("nan"), None, "passed"),
        (7, "007", "missing"),
        ("1.1", "1.10", "missing"),
        ("3", "3.0", "passed"),
        ("null", None, "missing"),
    ],
)
def test_values_in_the_config_mean_what_was_typed(stored, typed, state):
    result = gate(outcomes(tp=1, g=stored), checks=[recall(only={"g": typed})])
    assert list(states(result).values()) == [state]


def test_an_absent_required_segment_is_missing_for_each_check_that_covers_its_column():
    checks = [recall(name="a", segments=["overall"]), recall(name="b"), recall(name="c", segments=[["region", "sex"]])]
    result = gate(TABLE, segments=["region"], require={"region": ["EU", "APAC"]}, checks=checks)
    missing = result.findings.filter(reason="missing")
    assert missing.select("check", "segment").rows() == [(name, '{"region":"APAC"}') for name in "bc"]


@pytest.mark.parametrize(
    "first",
    [
        recall(segments=["overall"]),
        recall(only={"sex": "F"}),
        recall(segments=["region"], severity="warning"),
        recall(segments=["sex"], evidence={"allow": ["missing"]}),
    ],
)
def test_an_absent_required_segment_blocks_whatever_the_checks_cover(first):
    assert gate(TABLE, require={"region": "APAC"}, checks=[first, recall()]).verdict == "inconclusive"


def test_required_segments_that_no_check_covers_are_pointed_out():
    result = gate(TABLE, require={"region": ["EU", "US"]}, checks=[recall()])
    assert (states(result), "unchecked_requirement" in codes(result)) == ({"overall": "passed"}, True)
    assert "unchecked_requirement" not in codes(gate(TABLE, segments="region", require={"region": "EU"}))


def test_the_first_override_in_force_replaces_the_bounds_that_it_names():
    overrides = [
        {"where": {"region": "US"}, "min": 0.1, "until": "2027-03-30"},
        {"where": {"region": "US"}, "min": 0.7, "until": "2027-03-31", "reason": "new market"},
        {"where": {"sex": "F"}, "max": 0.85},
        {"where": {"region": "APAC"}, "min": 0},
    ]
    check = recall(max=0.95, overrides=overrides)
    result = gate(TABLE, date(2027, 3, 31), segments=["region", ["region", "sex"]], checks=[check])
    bounds = [(0.8, 0.95), (0.8, 0.95), (0.7, 0.95), (0.8, 0.85), (0.8, 0.95), (0.7, 0.95)]
    assert result.findings.select("min", "max").rows() == bounds
    assert finding(result, region="EU", sex="F")["status"] == "failed"
    assert finding(result, region="US")["override"]["reason"] == "new market"
    assert [code for code in codes(result) if "override" in code] == ["expired_override", "unused_override"]


def test_an_override_may_add_the_other_bound():
    check = recall(min=0.5, overrides=[{"where": {"region": "EU"}, "max": 0.6}])
    assert states(gate(TABLE, segments="region", checks=[check]))["region=EU"] == "failed"


@pytest.mark.parametrize(
    ("bounds", "status"),
    [
        ({"min": 0.8, "max": 0.8}, "passed"),
        ({"min": 0.8000000000004}, "passed"),
        ({"min": 0.800000000001}, "failed"),
        ({"max": 0.799999999999}, "failed"),
        ({"max": 0}, "failed"),
    ],
)
def test_bounds_are_inclusive_at_twelve_decimal_places(bounds, status):
    assert gate(outcomes(tp=6, fp=1, fn=2), checks=[{"metric": "f1", **bounds}]).verdict == status


def test_a_warning_never_changes_the_verdict():
    warnings = [recall(severity="warning", min=1), recall(severity="warning", only={"region": "APAC"})]
    result = gate(TABLE, checks=[*warnings, recall()])
    assert "1 of 1 finding passed; 1 warning and 1 not judged among 2 more findings that cannot block." in repr(result)
    assert gate(TABLE, checks=warnings).verdict == "not_gated"


def test_a_failure_outranks_what_could_not_be_judged():
    result = gate(TABLE, segments="region", require={"region": "APAC"}, checks=[recall()])
    assert repr(result) == "<Result failed: 1 of 4 findings failed; 1 could not be judged.>"


def test_a_checks_evidence_is_merged_over_the_configs():
    config = {"segments": "region", "evidence": {"min_support": 5, "allow": ["low_support"]}}
    passing = gate(TABLE, checks=[recall(evidence={"confidence": 0.9})], **config)
    assert "2 of 3 findings passed; 1 could not be judged, which the config allows" in repr(passing)
    assert gate(TABLE, checks=[recall(evidence={"allow": []})], **config).verdict == "inconclusive"
    assert gate(TABLE, checks=[recall(evidence={"min_support": 4})], **config).verdict == "failed"


def test_a_check_that_judged_nothing_blocks_whatever_is_allowed():
    checks = [recall(), {"metric": "fpr", "max": 0.1}]
    result = gate(TABLE, evidence={"allow": ["undefined"]}, checks=checks)
    assert (result.verdict, result.findings["allowed"].any()) == ("inconclusive", False)


@pytest.mark.parametrize(
    ("found", "allow", "state", "verdict"),
    [
        (900, [], "passed", "passed"),
        (810, [], "uncertain", "inconclusive"),
        (790, [], "uncertain", "inconclusive"),
        (790, ["uncertain"], "uncertain", "passed"),
        (700, ["uncertain"], "failed", "failed"),
    ],
)
def test_deciding_by_interval(found, allow, state, verdict):
    evidence = {"decide_by": "interval", "allow": allow}
    result = gate(outcomes(tp=found, fn=1000 - found), evidence=evidence, checks=[recall()])
    assert (states(result)["overall"], result.verdict) == (state, verdict)


def test_proof_of_a_breach_allows_for_the_other_findings_but_not_for_warnings():
    others = pl.DataFrame({"g": [str(n) for n in range(200)], "label": 1, "prediction": 1})
    table, evidence = joined(outcomes(tp=70, fn=30, g="weak"), others), {"decide_by": "interval"}
    alone, many = recall(only={"g": "weak"}), recall(name="many", segments="g")
    assert gate(table, evidence=evidence, checks=[alone, many | {"severity": "warning"}]).verdict == "failed"
    assert gate(table, evidence=evidence, checks=[alone, many]).verdict == "inconclusive"
