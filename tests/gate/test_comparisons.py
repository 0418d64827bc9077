"""Who is compared with whom. The intervals' arithmetic has its tests in tests/metrics."""

import pytest

from segmentgate import InputError
from tests.gate.reading import codes, states
from tests.support import finding, gate, joined, outcomes

pytestmark = pytest.mark.usefixtures("quick_judge")


def recalls(*segments):
    """A table from each segment's name, the positives found, and all its positives."""
    return joined(*(outcomes(tp=found, fn=total - found, g=name) for name, found, total in segments))


def compare(table, against, bounds=None, **config):
    check = {"metric": "recall", "against": against} | (bounds or {"min_ratio": 0.8})
    return gate(table, **{"segments": ["g"], "checks": [check]} | config)


THREE = recalls(("a", 10, 10), ("b", 8, 10), ("c", 6, 10))


@pytest.mark.parametrize(
    ("against", "ratios", "differences"),
    [
        ({"g": "b"}, [1.25, 0.75], [0.2, -0.2]),
        ("overall", [1.25, 1, 0.75], [0.2, 0, -0.2]),
        ("highest", [0.8, 0.6], [-0.2, -0.4]),
        ("lowest", [10 / 6, 8 / 6], [0.4, 0.2]),
    ],
)
def test_each_reference_covers_the_others(against, ratios, differences):
    assert compare(THREE, against).findings["value"].to_list() == pytest.approx(ratios)
    assert compare(THREE, against, {"max_difference": 1}).findings["value"].to_list() == pytest.approx(differences)


def test_each_segmentation_has_its_own_highest():
    table = joined(outcomes(tp=4, g="a", h="x"), outcomes(fn=4, g="a", h="y"), outcomes(tp=3, fn=1, g="b", h="y"))
    result = compare(table, "highest", segments=["g", "h"])
    assert result.findings["comparison"].struct.field("reference").to_list() == ['{"g":"b"}', '{"h":"x"}']


def test_a_null_segment_is_compared_but_never_picked():
    result = compare(recalls(("a", 5, 10), (None, 10, 10)), "highest")
    assert (states(result), finding(result, g=None)["value"]) == ({"g=(null)": "passed"}, 2)
    assert states(compare(recalls(("a", 5, 10), (None, 10, 10)), {"g": None})) == {"g=a": "failed"}


def test_a_tie_goes_to_the_segment_with_more_support():
    assert states(compare(recalls(("a", 1, 2), ("b", 5, 10)), "highest")) == {"g=a": "passed"}


@pytest.mark.parametrize("against", ["highest", "lowest", {"g": "a"}])
def test_a_lone_segment_is_missing(against):
    result = compare(recalls(("a", 5, 10)), against, evidence={"allow": ["missing"]})
    assert (states(result), result.verdict) == ({"g=a": "missing"}, "inconclusive")


def test_segments_that_share_no_class_do_not_pass_for_want_of_findings():
    table = {"g": ["a", "b"], "label": ["x", "y"], "prediction": ["x", "y"]}
    result = compare(table, "highest", task="multiclass")
    assert (states(result), result.verdict) == ({"g=a: x": "missing", "g=b: y": "missing"}, "inconclusive")


def test_each_class_has_its_own_highest():
    table = {"g": list("aaabbb"), "label": list("xyyxxy"), "prediction": list("xyxxyy")}
    assert states(compare(table, "highest", task="multiclass")) == {"g=a: y": "failed", "g=b: x": "failed"}


def test_both_sides_need_support():
    table, evidence = recalls(("a", 2, 2), ("b", 9, 10), ("c", 9, 10)), {"min_support": 5}
    assert states(compare(table, {"g": "a"}, evidence=evidence)) == {"g=b": "low_support", "g=c": "low_support"}
    assert states(compare(table, "highest", evidence=evidence)) == {"g=a": "low_support", "g=c": "passed"}
    assert set(states(compare(table, "highest", evidence={"min_support": 11})).values()) == {"low_support"}


def test_a_segment_with_invalid_rows_is_no_reference():
    table = joined(THREE, outcomes(tp=2, g="a", prediction=None))
    assert states(compare(table, {"g": "a"}, max_invalid=0.1)) == {"g=b": "invalid_rows", "g=c": "invalid_rows"}
    assert states(compare(table, "highest", max_invalid=0.1)) == {"g=a": "invalid_rows", "g=c": "failed"}


@pytest.mark.parametrize(
    ("bounds", "state"), [({"max_ratio": 2}, "failed"), ({"max_ratio": 1e300}, "failed"), ({"min_ratio": 2}, "passed")]
)
def test_a_ratio_to_zero(bounds, state):
    result = compare(recalls(("a", 0, 10), ("b", 0, 10), ("c", 1, 10)), {"g": "a"}, bounds)
    assert states(result) == {"g=b": "undefined", "g=c": state}
    assert result.findings["value"].to_list() == [None, None]


def test_an_undefined_reference_makes_the_finding_undefined():
    assert states(compare(joined(outcomes(tn=5, g="a"), outcomes(tp=5, g="b")), {"g": "a"})) == {"g=b": "undefined"}


def test_a_reference_that_has_no_rows_is_an_error():
    with pytest.raises(InputError, match=r'the reference segment g=white has no rows\. Did you mean "White"\?'):
        compare(recalls(("White", 1, 1), ("Black", 1, 1)), {"g": "white"})


@pytest.mark.parametrize(("against", "unused"), [({"g": "a"}, True), ("highest", False)])
def test_an_override_for_a_named_reference_is_unused(against, unused):
    bounds = {"min_ratio": 0.8, "overrides": [{"where": {"g": "a"}, "min_ratio": 0.5}]}
    assert ("unused_override" in codes(compare(THREE, against, bounds))) == unused


def test_a_baseline_score_meets_its_own_threshold():
    table = joined(outcomes(tp=3, old=0.4), outcomes(fn=1, old=0.4), outcomes(fn=1, old=0.39))
    result = compare(table, "baseline", segments=[], baseline={"score": "old", "score_threshold": 0.4})
    assert (finding(result)["value"], result.verdict) == (pytest.approx(0.75), "failed")


@pytest.mark.parametrize(("task", "suffix"), [("binary", ""), ("multiclass", ": 1")])
def test_a_segment_in_only_one_of_two_runs_is_missing(tmp_path, task, suffix):
    earlier = joined(
        recalls(("gone", 5, 5), ("kept", 5, 5), ("dirty", 1, 1)), outcomes(tp=1, g="dirty", prediction=None)
    )
    config = {"task": task, "max_invalid": 0.1}
    gate(earlier, segments=["g"], **config).write(tmp_path)
    table = recalls(("kept", 3, 5), ("new", 5, 5), ("dirty", 5, 5))
    result = compare(table, "baseline", baseline={"run": tmp_path}, **config)
    assert states(result) == {
        f"overall{suffix}": "passed",
        f"g=dirty{suffix}": "invalid_rows",
        "g=gone": "missing",
        f"g=kept{suffix}": "failed",
        f"g=new{suffix}": "missing",
    }
    assert finding(result, g="gone")["message"].endswith("because it is in the baseline run and has no rows now.")
    assert finding(result, g="new")["message"].endswith("because it is not in the baseline run.")
    assert "g=gone" not in states(gate(table, segments=["g"], baseline={"run": tmp_path}, **config))
