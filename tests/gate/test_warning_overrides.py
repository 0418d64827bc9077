"""Overrides that make a segment's findings warnings."""

from xml.etree import ElementTree

import numpy as np
import polars as pl
import pytest

from segmentgate import InputError
from tests.support import finding, gate, joined, outcomes

TABLE = joined(outcomes(tp=95, fn=5, g="good"), outcomes(tp=2, fn=18, g="weak"))
SOFT = {"where": {"g": "weak"}, "severity": "warning"}


def policy(*overrides, **more):
    check = {"metric": "recall", "min": 0.8, "segments": ["g"], "overrides": list(overrides or [SOFT])}
    return {"segments": ["g"], "checks": [check], **more}


def standing(result, **segment):
    return [result.verdict, *map(finding(result, **segment).get, ("status", "severity"))]


@pytest.mark.parametrize("decide_by", ["value", "interval"])
def test_every_file_agrees_that_a_warning_does_not_block(project, decide_by):
    printed = project.configure(TABLE, **policy(evidence={"decide_by": decide_by})).command("run").expect(0).stdout
    assert "1 of 1 finding passed; 1 warning" in printed
    assert "g=weak: only a warning in" in printed
    assert project.json()["findings"][-1]["message"].endswith("is 0.80, and an override makes this a warning.")
    results = project.json("reports/gx/validation.json")["results"]
    assert {item["expectation_config"]["severity"] for item in results if not item["success"]} == {"warning"}
    totals = ElementTree.parse(project.folder / "reports/junit.xml").getroot()
    assert (totals.get("failures"), len(list(totals.iter("skipped")))) == ("0", 1)


@pytest.mark.usefixtures("quick_judge")
class TestFindings:
    def test_it_stands_beside_a_check_without_one(self):
        config = policy()
        config["checks"].append({"metric": "accuracy", "min": 0.05})
        assert gate(TABLE, **config).findings["status"].to_list() == ["passed", "failed", *["passed"] * 3]

    def test_it_is_judged_against_its_own_bounds(self):
        assert standing(gate(TABLE, **policy(SOFT | {"min": 0.1})), g="weak") == ["passed", "passed", "warning"]
        assert standing(gate(TABLE, **policy(SOFT | {"min": 0.2})), g="weak") == ["passed", "failed", "warning"]

    def test_an_expired_one_and_a_later_one_do_not_apply(self):
        dated = policy(SOFT | {"until": "2027-01-31"})
        assert gate(TABLE, as_of="2027-01-31", **dated).verdict == "passed"
        assert standing(gate(TABLE, as_of="2027-02-01", **dated), g="weak") == ["failed", "failed", "error"]
        assert gate(TABLE, **policy({"where": {"g": "weak"}, "min": 0.5}, SOFT)).verdict == "failed"

    def test_absent_and_invalid_rows_still_block(self):
        blocked = ["inconclusive", "inconclusive", "error"]
        assert standing(gate(TABLE.head(100), **policy(require={"g": ["weak"]})), g="weak") == blocked
        unanswered = joined(TABLE, outcomes(tp=5, g="weak").drop("prediction"))
        assert standing(gate(unanswered, **policy(max_invalid=0.1)), g="weak") == blocked

    def test_nothing_left_to_block_is_an_error(self):
        with pytest.raises(InputError, match="leave no finding that can block"):
            gate(TABLE.tail(20), **policy())

    def test_a_warning_does_not_vouch_for_segments_that_were_let_through(self):
        table = joined(outcomes(tp=3, g="small"), outcomes(fn=50, g="weak"))
        assert gate(table, **policy(evidence={"min_support": 10, "allow": ["low_support"]})).verdict == "inconclusive"

    def test_a_proven_breach_there_is_no_doubt(self):
        small = {"evidence": {"min_support": 30, "allow": ["low_support"]}, "strict": True}
        assert gate(TABLE, **policy(**small)).verdict == "passed"
        assert gate(TABLE, **policy(SOFT | {"where": {"g": "other"}}, **small)).verdict == "failed"

    def test_the_other_findings_are_decided_as_if_it_were_not_there(self):
        near = joined(outcomes(tp=71, fn=29, g="near"), TABLE.tail(20))
        by_interval = policy(evidence={"decide_by": "interval"})
        assert finding(gate(near, **by_interval), g="near") == finding(gate(near.head(100), **by_interval), g="near")


@pytest.mark.parametrize(
    ("override", "phrase"),
    [
        ({"where": {"g": "weak"}}, "or `severity: warning`"),
        (SOFT | {"min_ratio": 0.5}, "and no other"),
        (SOFT | {"severity": "error"}, "can only set `warning`"),
    ],
)
def test_mistakes(override, phrase):
    with pytest.raises(InputError, match=phrase):
        gate(TABLE, **policy(override))


def test_tune_is_not_held_back_by_a_warning(project):
    scores = np.concatenate([np.arange(1, 11) / 10, np.full(5, 0.1)])
    table = pl.DataFrame({"score": scores, "g": ["good"] * 10 + ["weak"] * 5, "label": 1})
    project.configure(table, **policy(columns={"score": "score"})).command("tune").expect(0)
    assert project.json("reports/tune.json")["passing"][0]["to"] == 0.3
