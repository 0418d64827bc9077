"""A pass must survive the rows that have no answer, and those that have no label."""

import polars as pl
import pytest

from tests.gate.test_doubts import codes, offered
from tests.support import gate, joined, outcomes, value

pytestmark = pytest.mark.usefixtures("quick_judge")
ANSWERED = outcomes(tp=48, fn=2, fp=10, tn=940, g="a")


def without(column, **cells):
    return outcomes(**cells).with_columns(pl.lit(None, pl.Int64).alias(column))


def doubts_and_their_cure(table, **config):
    result = gate(table, **config)
    assert result.verdict == ("inconclusive" if codes(result) else "passed")
    assert (
        gate(table, accept=offered(" ".join(each["message"] for each in result.notices)), **config).verdict == "passed"
    )
    return codes(result)


@pytest.mark.parametrize(
    ("unanswered", "check", "doubted"),
    [
        ({"fn": 50}, {"metric": "recall", "min": 0.8}, True),
        ({"fn": 10}, {"metric": "recall", "min": 0.8}, False),
        ({"fn": 11}, {"metric": "recall", "min": 0.8}, True),
        ({"fn": 5}, {"metric": "recall", "min": 0.8, "evidence": {"decide_by": "interval"}}, True),
        ({"fn": 50}, {"metric": "fnr", "max": 0.2}, True),
        ({"fn": 50}, {"metric": "precision", "min": 0.82}, False),
        ({"tn": 50}, {"metric": "recall", "min": 0.96}, False),
        ({"tn": 50}, {"metric": "fpr", "max": 0.011}, False),
        ({"tn": 50}, {"metric": "precision", "min": 0.82}, False),
        ({"tn": 50}, {"metric": "accuracy", "min": 0.98}, True),
        ({"tn": 50}, {"metric": "selection_rate", "min": 0.057}, True),
    ],
)
def test_no_answer_is_a_miss_and_flags_nobody(unanswered, check, doubted):
    table = joined(ANSWERED, without("prediction", **unanswered))
    assert doubts_and_their_cure(table, checks=[check], max_invalid=0.1) == ({"unanswered_rows"} if doubted else set())


@pytest.mark.parametrize(
    "check",
    [
        {"metric": "recall", "min": 0.8},
        {"metric": "roc_auc", "min": 0.8},
        {"metric": "recall", "min": 0.8, "at": {"threshold": 0.5}},
        {"metric": "recall", "min": 0.8, "at": {"fpr": 0.05}},
    ],
)
@pytest.mark.parametrize(("unanswered", "doubted"), [({"fn": 50}, True), ({"fn": 1, "tn": 50}, False)])
def test_no_score_is_no_answer(check, unanswered, doubted):
    table = joined(ANSWERED, without("prediction", **unanswered)).with_columns(s="prediction")
    config = {"columns": {"score": "s"}, "score_threshold": 0.5, "max_invalid": 0.1}
    assert bool(doubts_and_their_cure(table, checks=[check], **config)) == doubted


def test_misses_that_the_baseline_did_not_answer_still_count():
    table = joined(ANSWERED.with_columns(old=0), outcomes(fn=50))
    config = {"baseline": {"column": "old"}, "max_invalid": 0.1, "checks": [{"metric": "recall", "min": 0.8}]}
    assert doubts_and_their_cure(table, **config) == {"unanswered_rows"}


@pytest.mark.parametrize("task", ["multiclass", "multilabel"])
@pytest.mark.parametrize(("lost", "doubted"), [(1, False), (40, True)])
def test_no_answer_is_no_class_of_its_own(task, lost, doubted):
    table = pl.DataFrame({"label": ["a", "b"] * 50 + ["b"] * lost, "prediction": ["a", "b"] * 50 + [None] * lost})
    config = {"task": task, "max_invalid": 0.5} | ({"label_separator": "|"} if task == "multilabel" else {})
    assert bool(doubts_and_their_cure(table, checks=[{"metric": "macro_f1", "min": 0.9}], **config)) == doubted


REVIEWED = joined(outcomes(tp=100, fp=100, fn=4, tn=496), without("label", tn=9500))
ONLY_FLAGGED = joined(outcomes(tp=100, fp=100), without("label", tn=9500))
RECALL = {"metric": "recall", "min": 0.8}


@pytest.mark.parametrize(
    ("table", "check", "doubted"),
    [
        (REVIEWED, RECALL, True),
        (REVIEWED, RECALL | {"min": 0.25}, False),
        (REVIEWED, {"metric": "precision", "min": 0.5}, False),
        (REVIEWED, {"metric": "selection_rate", "max": 0.02}, False),
        (ONLY_FLAGGED, RECALL | {"min": 0.001, "evidence": {"decide_by": "interval"}}, True),
        (ONLY_FLAGGED, {"metric": "precision", "min": 0.5}, False),
        # No miss among 1 row in 100 leaves room for a recall of 0.68.
        (joined(outcomes(tp=800, fp=200, tn=990), without("label", tn=98_010)), RECALL, True),
        (joined(outcomes(tp=800, fp=200, tn=990), without("label", tn=98_010)), RECALL | {"min": 0.65}, False),
        (joined(outcomes(tp=81, fn=19, fp=10, tn=890), without("label", tp=91, tn=909)), RECALL, False),
    ],
)
def test_labels_that_follow_the_prediction(table, check, doubted):
    assert doubts_and_their_cure(table, checks=[check], max_unlabeled=1) == ({"selective_labels"} if doubted else set())


def test_the_message_gives_the_recall_of_all_rows():
    assert "about 0.56" in gate(REVIEWED, checks=[RECALL], max_unlabeled=1).notices[0]["message"]


@pytest.mark.parametrize(("flagged", "others", "doubted"), [(100, 500, True), (12, 4, True), (100, 1, False)])
def test_a_segment_in_which_only_flagged_rows_have_labels(flagged, others, doubted):
    table = joined(*[ANSWERED] * 50, outcomes(tp=flagged, g="b"), without("label", tn=others, g="b"))
    result = gate(table, segments=["g"], checks=[RECALL], max_unlabeled=1)
    assert [each["subject"] for each in result.notices if each["doubt"]] == [{"where": {"g": "b"}}] * doubted


def test_an_area_of_rows_that_were_chosen_by_the_score():
    config = {"columns": {"score": "s"}, "checks": [{"metric": "roc_auc", "min": 0.8}], "max_unlabeled": 1}
    assert doubts_and_their_cure(REVIEWED.with_columns(s="prediction"), **config) == {"selective_labels"}


def test_weights_that_stand_for_the_unlabeled_rows_are_not_scaled_again():
    table = joined(outcomes(tp=1000, fp=1000, w=1), outcomes(fn=4, tn=4896, w=20), without("label", tn=93_100, w=20))
    assert not doubts_and_their_cure(table, columns={"weight": "w"}, checks=[RECALL], max_unlabeled=1)
    assert value(gate(table, columns={"weight": "w"}, max_unlabeled=1), "selection_rate") == pytest.approx(0.02)


@pytest.mark.parametrize(
    ("lacking", "config", "kind"),
    [
        (without("prediction", fn=50), {"max_invalid": 0.1}, "unanswered_rows"),
        (without("label", tn=20_000), {"max_unlabeled": 1}, "selective_labels"),
    ],
)
def test_tune_doubts_what_run_would(project, lacking, config, kind):
    checks = [RECALL, {"metric": "selection_rate", "max": 0.5}]
    table = joined(ANSWERED, lacking).with_columns(s="prediction")
    project.configure(table, columns={"score": "s"}, score_threshold=0.5, checks=checks, **config)
    project.command("tune").expect(1)
    project.command("tune", "--accept", kind).expect(0)


# All high scores were reviewed, and 1 in 20 of the others.
BY_SCORE = joined(
    outcomes(tp=3000, fp=500, s=0.9),
    *(outcomes(tp=found, fp=rows - found, s=s) for s, rows, found in ((0.3, 300, 50), (0.1, 500, 100))),
    *(without("label", tn=rows, s=s) for s, rows in ((0.3, 5700), (0.1, 9500))),
)
SCORED = {"columns": {"score": "s"}, "max_unlabeled": 1}


@pytest.mark.parametrize(("threshold", "doubted"), [(0.2, True), (0.5, False)])
def test_labels_that_follow_the_score_inside_a_predicted_class(project, threshold, doubted):
    """Precision at 0.2 is 0.80 in the labelled rows, and 0.42 in all."""
    config = SCORED | {"score_threshold": threshold, "checks": [{"metric": "precision", "min": 0.7}]}
    assert bool(doubts_and_their_cure(BY_SCORE, **config)) == doubted
    project.configure(BY_SCORE, **config).command("run").expect(3 * doubted)
    project.command("judge", "reports", "-o", "again").expect(3 * doubted)


def test_tune_does_not_escape_to_a_threshold_below_that_of_the_review(project):
    project.configure(BY_SCORE, checks=[RECALL | {"min": 0.72}, {"metric": "precision", "min": 0.7}], **SCORED)
    project.command("tune").expect(1)


@pytest.mark.parametrize(
    ("table", "kind"),
    [
        (joined(outcomes(tp=85, fn=15, tn=10_000), without("prediction", fn=100)), "unanswered_rows"),
        (joined(outcomes(tp=400, fp=50, fn=100, tn=1000), without("label", tn=3300)), "selective_labels"),
        (joined(outcomes(tp=85, fn=15, tn=10_000), without("prediction", fn=3)), None),
    ],
)
def test_missing_rows_do_not_hide_a_breach_from_a_gate_that_fails_only_on_proof(table, kind):
    config = {"evidence": {"decide_by": "interval", "allow": ["uncertain"]}, "max_invalid": 0.01, "max_unlabeled": 1}
    assert doubts_and_their_cure(table, checks=[RECALL], **config) == {kind} - {None}


def test_a_segment_that_has_all_its_labels_is_not_doubted_for_the_others():
    half = joined(outcomes(tp=900, fn=100, tn=1000, g="US"), without("label", tp=900, tn=1100, g="US"))
    table = joined(half, outcomes(tp=900, fn=100, tn=9000, g="EU"), outcomes(tp=27, fn=3, tn=90, g="JP"))
    assert not doubts_and_their_cure(table, segments=["g"], checks=[RECALL], max_unlabeled=1)
