"""Invalid, unlabeled and weightless rows, and what makes a class."""

import re

import polars as pl
import pytest

from segmentgate import InputError
from tests.gate.reading import codes, notices, states
from tests.support import gate, joined, outcomes, value

pytestmark = pytest.mark.usefixtures("quick_judge")
THRESHOLD = {"columns": {"score": "score"}, "score_threshold": 0.5}
WEIGHTED = {"columns": {"weight": "w"}}
MULTICLASS = {"task": "multiclass"}


def test_each_row_is_the_first_kind_that_applies(project):
    table = {
        "split": ["train", "test", "test", "test", "test"],
        "label": [None, None, None, 1, 1],
        "prediction": [None, None, 1, 1, 0],
    }
    project.configure(table, filter={"split": "test"}, max_invalid=0.25, max_unlabeled=0.25).command("run").expect(0)
    assert project.json()["rows"] == {"read": 5, "filtered": 1, "invalid": 1, "unlabeled": 1, "counted": 2}


@pytest.mark.parametrize(("column", "key"), [("prediction", "max_invalid"), ("label", "max_unlabeled")])
def test_a_share_exactly_at_its_limit_is_within_it(column, key):
    table = joined(outcomes(tp=43), outcomes(tp=57, **{column: None}))
    assert gate(table, accept=["unanswered_rows"], **{key: "57%"}).verdict == "passed"
    with pytest.raises(InputError, match=f"57 of 100 rows.*{key}"):
        gate(table, **{key: "56.9%"})


@pytest.mark.parametrize(
    ("table", "config", "message"),
    [
        (outcomes(tp=1, prediction=" "), {}, '1 of 1 row is invalid, past `max_invalid` (0): column "prediction"'),
        (outcomes(tp=2, w=-1), WEIGHTED, 'column "w" is null, negative or not finite in 2 rows'),
        (outcomes(tp=2, old=None), {"baseline": {"column": "old"}}, 'column "old" is null, NaN or blank in 2 rows'),
        (outcomes(tp=2, prediction=None), {"max_invalid": 1}, "every row is invalid"),
        (outcomes(fp=1, tn=1, w=1.7e308), WEIGHTED, "Rescale the weights"),
        (joined(outcomes(tp=1, g="a", w=1e-200), outcomes(tp=1, g="b", w=1)), WEIGHTED | {"segments": "g"}, "Rescale"),
        (outcomes(tp=2, w=0), WEIGHTED, "every row has weight 0"),
        (outcomes(tp=2, g="a"), {"filter": {"g": ["b", None]}}, 'no rows are left of 2: `filter` keeps "b", "(null)"'),
        ({"label": [1, 0, 2], "prediction": [1, 0, 0]}, {}, '"label" holds "0", "1", "2"; column "prediction" holds'),
        ({"label": [1, 0], "prediction": [1, -1]}, {}, "Spell the classes alike"),
        ({"label": [1, 0], "prediction": [1, 0], "b": [1, 2]}, {"baseline": {"column": "b"}}, '"b" holds "1", "2"'),
        ({"label": ["007", "7"], "prediction": [1, 1]}, {}, '"007", "7"'),
        (
            {"label": ["yes", "no"], "prediction": ["yes", "no"]},
            {},
            'Set `positive` to the class to find. Choose from "no"',
        ),
        ({"label": ["yes", "no"], "score": [0.9, 0.1]}, THRESHOLD, "Set `positive` to the class to find"),
        ({"label": ["spam", "ham"], "score": [0.9, 0.1]}, THRESHOLD | {"positive": "spm"}, 'Did you mean "spam"?'),
        ({"label": [1, 0], "prediction": [0.9, 1e-9]}, {}, "set `score_threshold`"),
        ({"label": [1, 1], "prediction": [0.9, 0.9]}, {}, "set `score_threshold`"),
        ({"label": [1, 2], "prediction": [0.9, 0.2]}, MULTICLASS, "write the predicted class"),
        ({"label": [1, 0], "prediction": [1, 0], "b": [0.9, 0.2]}, {"baseline": {"column": "b"}}, "`baseline.score`"),
        ({"label": range(600), "prediction": range(600, 1200)}, MULTICLASS, '"prediction" holds more than 1,000'),
    ],
)
def test_rows_that_cannot_be_judged_are_refused(table, config, message):
    with pytest.raises(InputError, match=re.escape(message)):
        gate(table, **config)


@pytest.mark.parametrize("task", ["binary", "multiclass"])
@pytest.mark.parametrize(
    ("odd", "recall", "selection"),
    [
        ({"prediction": None}, "invalid_rows", "invalid_rows"),
        ({"label": None}, "undefined", "undefined"),
        ({"w": 0}, "undefined", "undefined"),
    ],
)
def test_a_segment_without_usable_rows_still_gets_its_findings(task, odd, recall, selection):
    table = joined(outcomes(tp=9, g="a", w=1), outcomes(tp=1, **{"g": "b", "w": 1} | odd))
    checks = [{"metric": name, "min": 0.5, "segments": "g"} for name in ("recall", "selection_rate", "accuracy")]
    result = gate(table, task=task, max_invalid=0.1, max_unlabeled=0.1, checks=checks, **WEIGHTED)
    found = result.findings.filter(segment='{"g":"b"}').select(pl.coalesce("reason", "status")).to_series()
    assert (found.to_list(), result.verdict) == ([recall, selection, recall], "inconclusive")


@pytest.mark.parametrize("task", ["binary", "multiclass"])
def test_a_table_without_labels_can_only_be_judged_on_selection(task):
    table, config = outcomes(tp=1, tn=1, label=None), {"task": task, "max_unlabeled": 1}
    assert gate(table, evidence={"allow": ["undefined"]}, **config).verdict == "inconclusive"
    assert gate(table, checks=[{"metric": "selection_rate", "min": 0.5}], **config).verdict == "passed"


def test_rows_of_weight_zero_add_no_support():
    table = joined(outcomes(tp=2, w=5), outcomes(tp=9, w=0))
    assert states(gate(table, evidence={"min_support": 3}, **WEIGHTED)) == {"overall": "low_support"}


def test_spellings_of_a_class_merge_under_the_labels_commonest():
    table = {
        "label": ["Cat", "Cat", " cat", "1.0", "007", "1.1"],
        "prediction": ["CAT", "cat", "cat", "TRUE", "7", "1.10"],
    }
    assert states(gate(table, checks=[{"metric": "f1", "min": 1}], **MULTICLASS)) == {
        **{f"overall: {name}": "passed" for name in ("Cat", "1")},
        **{f"overall: {name}": "failed" for name in ("007", "7", "1.1", "1.10")},
    }


@pytest.mark.parametrize("positive", [0, "0.0", False, " FALSE"])
def test_positive_is_spelled_as_freely_as_the_data(positive):
    assert value(gate(outcomes(tp=1, tn=3, fp=1), positive=positive), "recall") == 0.75


def test_multiclass_covers_the_labelled_classes_and_the_predicted_ones_that_have_a_value():
    table = {"g": list("xxxy"), "label": list("aabc"), "prediction": list("acbc")}
    checks = [{"name": name, "metric": name, "min": 0.5} for name in ("recall", "precision", "macro_f1")]
    result = gate(table, checks=[check | {"segments": "g"} for check in checks], **MULTICLASS)
    passed = dict.fromkeys(["g=x: a", "g=x: b", "g=y: c"], "passed")
    assert states(result, check="recall") == passed
    assert states(result, check="precision") == passed | {"g=x: c": "failed"}
    assert states(result, check="macro_f1") == {"g=x": "passed", "g=y": "passed"}


def test_a_class_that_a_check_names_must_occur():
    """Nothing is ever flagged as a mistyped class, so its false-positive rate would be a perfect 0."""
    check = {"metric": "fpr", "max": 0.5, "classes": ["A", "typo"]}
    result = gate({"label": list("ab"), "prediction": list("ab")}, checks=[check], **MULTICLASS)
    assert states(result) == {"overall: a": "passed", "overall: typo": "missing"}


@pytest.mark.parametrize(
    ("table", "config", "code", "words"),
    [
        (outcomes(tn=98, fn=1, tp=1, fp=1), {}, "accuracy_paradox", 'always answering "0" would score 0.980'),
        (outcomes(tn=9978, fp=12, fn=2, tp=8), {}, "accuracy_paradox", "is 0.9986, but always"),
        (outcomes(tn=2), {"positive": "x"}, "positive_absent", 'No label or prediction is "x"'),
        ({"label": ["yes"], "score": [0.9]}, THRESHOLD, "positive_absent", 'No label is "1"'),
        ({"label": list("ab"), "prediction": [0, 1]}, MULTICLASS, "no_shared_class", 'the labels are "a", "b"'),
        (joined(outcomes(tp=1, g="EU"), outcomes(tp=1, g="eu")), {"segments": "g"}, "similar_segments", '"EU", "eu"'),
        (outcomes(tp=1, g="a"), {"filter": {"g": ["a", None]}}, "unused_filter", 'keeps "(null)" of "g"'),
        (outcomes(tp=1), {"baseline": {"column": "prediction"}}, "own_baseline", 'both column "prediction"'),
    ],
)
def test_notices(table, config, code, words):
    assert words in notices(gate(table, **config))[code]


def test_an_ordinary_run_gives_no_notice():
    assert codes(gate(outcomes(tn=98, tp=2, g="a", old=0), segments="g", baseline={"column": "old"})) == []
