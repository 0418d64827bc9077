"""`init` tells by the values what a column is, reads a language model's answers, and drafts an audit."""

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import f1_score

from segmentgate import evaluate
from segmentgate.init.wording import Wordings
from segmentgate.rows import sample
from tests.advice.test_first_readings import (
    ANSWER,
    CHANCE,
    CHANCES,
    GUESS,
    INDEX,
    KIND,
    PET,
    PETS,
    RIGHT,
    RIGHT_KIND,
    ROWS,
    SAYS_PET,
    SAYS_YES,
    SMOKER,
    TRUTH,
    YES,
    assert_is_the_model,
    by_class,
    drafted,
    readings,
    spelled,
    write,
)
from tests.support import measured, value

pytestmark = pytest.mark.usefixtures("quick_judge")

FORMS = ["{}", "{}.", "**{}**", "Category: {}", '{{"pet": "{}"}}', "The answer is {}.", "['{}']"]
WORDED = np.array([FORMS[row % len(FORMS)].format(name) for row, name in enumerate(SAYS_PET)])
REFUSED = INDEX % 10 == 0


def said(project, *arguments):
    return " ".join(project.command("init", *arguments, "--force").expect(0).stdout.split())


@pytest.mark.parametrize(
    ("answer", "name"),
    [
        ("Tech_Support!", "tech support"),
        ("<answer>billing</answer>", "billing"),
        ("**Category:** `billing`", "billing"),
        ("- billing", "billing"),
        ("Grade:A+", "A+"),
        ("Rating: 1.", "1"),
        ("A-", None),
        ("-1", None),
        (".1", None),
        ("non-billing", None),
        ("tech support or billing", None),
        ("billing, I think", None),
    ],
)
def test_only_what_stands_around_a_class_is_dropped(answer, name):
    found = Wordings(["billing", "tech support", "A", "A+", "1"]).read(answer)
    assert (found and found.name) == name


@pytest.mark.parametrize("column", ["prediction", "completion"])
def test_worded_answers_are_recoded_in_a_few_lines(project, column):
    table = {
        "label": PET,
        column: WORDED,
        "exact_match": (PET == WORDED) * 1,
        "graded": spelled((KIND == GUESS) * 1, *"FP"),
    }
    config, result = drafted(project, write(project, table))
    assert value(result, "macro_f1") == pytest.approx(f1_score(KIND, GUESS, average="macro"))
    assert (config["segments"], config["other_answers"]) == ([], "wrong")
    text = (project.folder / "config.yaml").read_text()
    assert text.index("columns:") < text.index("checks:") < text.index("recode:")
    assert text[text.index("recode:") : text.index("other_answers:")].count("\n") < 12


@pytest.mark.parametrize("denial", ["not {}", "Ruled out: {}"])
def test_a_prefix_that_denies_a_class_is_a_miss(project, denial):
    denied = [denial.format(PETS[(kind + 1) % 3]) for kind in KIND]
    config, result = drafted(project, write(project, {"label": PET, "pred": np.where(REFUSED, denied, WORDED)}))
    assert denied[0] not in config["recode"]["prediction"]
    assert value(result, "accuracy") == pytest.approx(((KIND == GUESS) & ~REFUSED).mean())


@pytest.mark.parametrize("refusal", ["N/A", "I am sorry, but I cannot say."])
def test_a_refusal_is_never_left_out_as_missing(project, refusal):
    _, result = drafted(project, write(project, {"label": PET, "pred": np.where(REFUSED, refusal, WORDED)}))
    assert value(result, "accuracy") == pytest.approx(((KIND == GUESS) & ~REFUSED).mean())


def test_two_classes_stay_binary_unless_the_model_refuses(project):
    worded = np.where(INDEX % 2, np.char.add(np.char.title(SAYS_YES), "."), SAYS_YES)
    assert_is_the_model(drafted(project, write(project, {"label": YES, "pred": worded}))[1], scored=False)
    _, result = drafted(project, write(project, {"label": YES, "pred": np.where(REFUSED, "Unsure", worded)}))
    assert value(result, "accuracy") == pytest.approx(((TRUTH == ANSWER) & ~REFUSED).mean())


def test_more_free_text_than_there_may_be_classes(project):
    essays = pl.format("Ticket {} is about several things, so I cannot tell.", pl.int_range(pl.len()))
    table = pl.concat([pl.DataFrame({"label": PET, "prediction": WORDED, "refused": INDEX % 4 == 0})] * 8)
    table = table.select("label", prediction=pl.when("refused").then(essays).otherwise("prediction"))
    _, result = drafted(project, write(project, table, "parquet"))
    assert value(result, "accuracy") == pytest.approx(((KIND == GUESS) & (INDEX % 4 > 0)).mean())


SWAPPED = np.array([0, 2, 1])
CODINGS = {
    "binary": ({"label": 1 - TRUTH, "indexedLabel": TRUTH * 1.0, "prediction": ANSWER * 1.0}, RIGHT),
    "one class in place": ({"label": SWAPPED[KIND], "idx": KIND, "prediction": GUESS}, RIGHT_KIND),
    "decoded answers": ({"label": TRUTH, "prediction": 1 - ANSWER, "predictedLabel": ANSWER}, RIGHT),
}


@pytest.mark.parametrize("name", CODINGS)
def test_a_copy_in_another_code_is_asked_about(project, name):
    table, accuracy = CODINGS[name]
    right, other = readings(project, write(project, table))
    assert value(drafted(project, "t.csv", *right)[1], "accuracy") == pytest.approx(accuracy)
    project.command("init", "t.csv", "--force", *other).expect(0)


@pytest.mark.parametrize("constant", ["Default", 1])
def test_a_constant_is_no_prediction(project, constant):
    (flags,) = readings(
        project, write(project, {"prediction_target": constant, "model_output": CHANCE, "label": TRUTH})
    )
    assert_is_the_model(drafted(project, "t.csv", *flags)[1])


@pytest.mark.parametrize(("names", "scores"), [([0, 1, 2], "123"), ([1, 2, 3], "123"), (PETS, "12")])
def test_ranked_scores_belong_to_no_class(project, names, scores):
    table = {"Instance": INDEX, "Label": spelled(KIND, *names), "Assigned": spelled(GUESS, *names)}
    table |= {"Log-loss": -np.log(CHANCES[INDEX, KIND])} | by_class("#* Score", -np.sort(-CHANCES), scores)
    table |= by_class("#* Class", spelled(np.argsort(-CHANCES), *names), scores)
    config, result = drafted(project, write(project, table))
    assert (config["columns"], config["segments"]) == ({"label": "Label", "prediction": "Assigned"}, [])
    assert value(result, "accuracy") == pytest.approx(RIGHT_KIND)


def test_ranked_scores_vouch_for_a_perfect_answer_and_give_none_themselves(project):
    table = {"Label": KIND} | by_class("#* Score", -np.sort(-CHANCES), "123")
    project.command("init", write(project, table)).expect(2, "in order of size")
    assert 'The prediction is column "Assigned"' in said(project, write(project, table | {"Assigned": KIND}))


def test_a_feature_of_0_and_1_is_not_taken_for_the_prediction_unasked(project):
    (flags,) = readings(project, write(project, {"label": TRUTH, "smoker": SMOKER, "flagged": ANSWER}))
    assert_is_the_model(drafted(project, "t.csv", *flags)[1], scored=False)


@pytest.mark.parametrize(
    "table",
    [
        {"label": TRUTH, "score": CHANCE, "ok": TRUTH == ANSWER, "gap": np.abs(TRUTH - CHANCE)},
        {"label": PET, **by_class("p_*", CHANCES), "ok": KIND == GUESS},
    ],
)
def test_a_result_is_no_segment_where_scores_predict(project, table):
    assert drafted(project, write(project, table | {"smoker": SMOKER}))[0]["segments"] == ["smoker"]


def test_a_match_by_any_rule_is_no_segment(project):
    matched = np.char.rstrip(WORDED, ".") == PET
    assert drafted(project, write(project, {"label": PET, "pred": WORDED, "em": matched}))[0]["segments"] == []


@pytest.mark.parametrize(("others", "slips"), [(["en", "fr"], False), (["en"], True)])
def test_a_language_in_which_the_model_always_fails_is_a_segment(project, others, slips):
    language = np.where(INDEX % 5 == 0, "de", np.resize(others, ROWS))
    wrong = (language == "de") | (slips & (INDEX == 1))
    write(project, {"label": KIND, "pred": (KIND + wrong) % 3, "language": language})
    assert "worse in language=de" in said(project, "t.csv")


def test_a_protected_group_that_is_always_wrong_is_a_segment(project):
    write(project, {"label": TRUTH, "pred": ANSWER, "sex": np.where(TRUTH == ANSWER, "M", "F")})
    assert 'Segments: "sex"' in said(project, "t.csv")


@pytest.mark.parametrize("column", ["probability", "prediction"])
def test_a_question_mark_among_the_scores_is_named(project, column):
    scores = np.where(INDEX == 7, "?", CHANCE.astype(str))
    project.command("init", write(project, {"label": TRUTH, column: scores})).expect(2, f'"{column}" holds "?"')
    write(project, {"label": TRUTH, column: np.where(INDEX == 7, "", scores)})
    assert_is_the_model(drafted(project, "t.csv")[1], INDEX != 7)
    assert 'holds "?"' in said(project, write(project, {"label": TRUTH, "pred": ANSWER, "probability": scores}))


@pytest.mark.parametrize("sampled", [ROWS + 1, 50])
def test_a_repeated_header_is_read_or_named(project, monkeypatch, sampled):
    monkeypatch.setattr(sample, "_ROWS", sampled)
    table = pl.DataFrame({"label": TRUTH, "prediction": ANSWER}).cast(pl.String)
    table = pl.concat([table.head(333), pl.DataFrame({name: name for name in table.columns}), table.tail(-333)])
    project.command("init", write(project, table, "parquet")).expect(2, "repeats the header")
    assert_is_the_model(drafted(project, write(project, table))[1], scored=False)


@pytest.mark.parametrize(
    ("table", "accuracy"),
    [
        ({"label": PET, "prediction": SAYS_PET[:, None].tolist()}, RIGHT_KIND),
        ({"label": PET[:, None].tolist(), "prediction": SAYS_PET}, RIGHT_KIND),
        ({"target": PET, "replies": SAYS_PET[:, None].tolist()}, RIGHT_KIND),
        ({"label": TRUTH, "predictions": CHANCE[:, None].tolist()}, RIGHT),
    ],
)
def test_a_list_of_one_is_named(project, table, accuracy):
    (flags,) = readings(project, write(project, table, "jsonl"))
    assert value(drafted(project, "t.jsonl", *flags)[1], "accuracy") == pytest.approx(accuracy)


@pytest.mark.parametrize(("column", "sampled"), [("ticket_id", 50_000), ("question", 50_000), ("ticket_id", 200)])
def test_the_cluster_that_is_offered_widens_the_intervals(project, monkeypatch, column, sampled):
    monkeypatch.setattr(sample, "_ROWS", sampled)
    table = pl.DataFrame({column: [f"t{row}" for row in INDEX], "label": PET, "prediction": SAYS_PET})
    _, alone = drafted(project, write(project, pl.concat([table] * 3), "parquet"))
    assert "columns.cluster" in said(project, "t.parquet")
    path = project.folder / "config.yaml"
    path.write_text(path.read_text().replace("# cluster:", "cluster:"))
    widths = [
        found["high"] - found["low"] for found in (measured(each, "accuracy") for each in (alone, evaluate(None, path)))
    ]
    assert widths[1] / widths[0] == pytest.approx(3**0.5, rel=0.2)


def test_no_cluster_is_offered_for_unique_ids_or_a_few_stores(project):
    assert "cluster" not in said(
        project, write(project, {"id": INDEX, "store_id": KIND, "label": TRUTH, "pred": ANSWER})
    )


def test_an_audit_asks_for_the_decision_and_the_favourable_one(project):
    sex = spelled(SMOKER, "F", "M")
    decision = np.where(INDEX % 10 < 3 + 3 * SMOKER, "hired", "rejected")
    write(project, {"sex": sex, "degree": PET, "decision": decision})
    assert readings(project, "t.csv") == [["--no-labels"]]
    column = readings(project, "t.csv", "--no-labels")[0]
    favourable = readings(project, "t.csv", "--no-labels", *column)[0]
    assert "verdict will be failed" in said(project, "t.csv", "--no-labels", *column, *favourable)
    (failed,) = evaluate(None, project.folder / "config.yaml").findings.filter(status="failed")["value"]
    assert failed == pytest.approx((decision[sex == "F"] == "hired").mean() / (decision[sex == "M"] == "hired").mean())


@pytest.mark.parametrize(
    "answer", [{"prediction": ANSWER}, {"score": CHANCE}, {"pred": np.where(INDEX == 3, "?", SAYS_YES)}]
)
def test_an_audit_of_a_models_usual_columns_needs_no_other_flag(project, answer):
    config, result = drafted(project, write(project, answer | {"sex": INDEX // 300, "label": TRUTH}), "--no-labels")
    assert (config["labels"], config["segments"]) == ("none", ["sex"])
    assert value(result, "selection_rate") == pytest.approx(ANSWER.mean(), abs=0.002)


def test_those_who_did_not_say_are_no_standard_for_the_others(project):
    sex = np.resize(["F", "M", "Prefer not to say"], ROWS)
    table = {"sex": sex, "race": np.where(INDEX < 300, "NA", "Unknown"), "pred": (INDEX % 2 == 0) | (INDEX % 3 == 2)}
    config, _ = drafted(project, write(project, table), "--no-labels")
    assert config["unknown"] == ["Prefer not to say", "Unknown"]


def test_an_audit_needs_groups(project):
    project.command("init", write(project, {"prediction": ANSWER}), "--no-labels").expect(2, "--segment")
