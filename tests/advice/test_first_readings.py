"""`init` reads the output of known tools rightly, asks where two readings remain, and its advice works."""

import re
import shlex

import numpy as np
import polars as pl
import pytest
import yaml
from sklearn.metrics import accuracy_score, confusion_matrix, f1_score, roc_auc_score

from segmentgate import evaluate
from segmentgate.rows import sample
from tests.support import value

pytestmark = pytest.mark.usefixtures("quick_judge")

ROWS = 600
_random = np.random.default_rng(5)
TRUTH = (_random.random(ROWS) < 0.3).astype(int)
CHANCE = (1 / (1 + np.exp(1.3 - 2.2 * TRUTH - _random.normal(size=ROWS)))).round(4)
ANSWER = (CHANCE >= 0.5).astype(int)
CONFIDENCE = np.maximum(CHANCE, 1 - CHANCE).round(4)
PAIRS = np.column_stack([1 - CHANCE, CHANCE]).round(4)
SMOKER, MEMBER = _random.integers(2, size=(2, ROWS))
KIND = _random.integers(3, size=ROWS)
LOGITS = 1.8 * np.eye(3)[KIND] + _random.normal(size=(ROWS, 3))
CHANCES = np.exp(LOGITS) / np.exp(LOGITS).sum(1, keepdims=True)
GUESS = LOGITS.argmax(1)
TAGS = _random.random((ROWS, 3)) < 0.5
TAG_CHANCES = (0.3 * TAGS + 0.7 * _random.random((ROWS, 3))).round(4)
TAGGED = TAG_CHANCES >= 0.5
PETS = ["bird", "cat", "dog"]
INDEX = np.arange(ROWS)
KEPT = INDEX % 20 > 0


def spelled(numbers, *names):
    return np.array(names)[numbers]


def by_class(pattern, matrix, names=PETS):
    return {pattern.replace("*", name): matrix[:, place] for place, name in enumerate(names)}


def sets(flags):
    return [[name for name, has in zip(PETS, row, strict=True) if has] for row in flags]


def vectors(matrix):
    """As Spark ML stores them, with every other one sparse."""
    sparse = {"type": 0, "size": matrix.shape[1], "indices": list(range(matrix.shape[1]))}
    dense = {"type": 1, "size": None, "indices": None}
    return [(sparse, dense)[place % 2] | {"values": row} for place, row in enumerate(matrix.tolist())]


def write(project, table, ending="csv"):
    frame = pl.DataFrame(table)
    text = {"csv": frame.write_csv, "jsonl": frame.write_ndjson}
    project.write(f"t.{ending}", text[ending]() if ending in text else frame)
    return f"t.{ending}"


def drafted(project, name, *flags):
    """The config as its file has it, and the result of running that, which must pass."""
    project.command("init", name, "--force", *flags).expect(0)
    path = project.folder / "config.yaml"
    result = evaluate(None, path)
    assert result.verdict == "passed"
    return yaml.load(path.read_text(), yaml.BaseLoader), result


def readings(project, name, *flags):
    message = project.command("init", name, *flags).expect(2).stderr
    assert not (project.folder / "config.yaml").exists()
    return [shlex.split(advice) for advice in re.findall("add `(.+?)`", message)]


def assert_is_the_model(result, kept=slice(None), scored=True):
    tn, fp, fn, tp = confusion_matrix(TRUTH[kept], ANSWER[kept]).ravel()
    found = [value(result, name) for name in ("recall", "precision", "specificity")]
    assert found == pytest.approx([tp / (tp + fn), tp / (tp + fp), tn / (tn + fp)])
    if scored:
        assert value(result, "roc_auc") == pytest.approx(roc_auc_score(TRUTH[kept], CHANCE[kept]), abs=1e-3)


YES, SAYS_YES = (spelled(each, "no", "yes") for each in (TRUTH, ANSWER))
PET, SAYS_PET = (spelled(each, *PETS) for each in (KIND, GUESS))
BINARY = {
    "scikit-learn": {"y_test": TRUTH, "y_pred": ANSWER, "proba_0": 1 - CHANCE, "proba_1": CHANCE},
    "Weka": {
        "inst#": INDEX % 60 + 1,
        "actual": spelled(TRUTH, "2:no", "1:yes"),
        "predicted": spelled(ANSWER, "2:no", "1:yes"),
        "error": np.where(TRUTH == ANSWER, "", "+"),
        "prediction": CONFIDENCE,
    },
    "PyCaret 2": {"target": TRUTH, "smoker": SMOKER, "Label": ANSWER, "Score": CONFIDENCE},
    "PyCaret 2, early": {"bought": TRUTH, "Label": ANSWER, "Score": CHANCE},
    "PyCaret 3": {"smoker": SMOKER, "bought": TRUTH, "prediction_label": ANSWER, "prediction_score": CONFIDENCE},
    "PyCaret 3, raw": {"bought": YES, "prediction_label": SAYS_YES}
    | by_class("prediction_score_*", PAIRS, ["no", "yes"]),
    "H2O": {"predict": ANSWER, "p0": 1 - CHANCE, "p1": CHANCE, "response": TRUTH},
    "tidymodels": {".pred_class": SAYS_YES, ".pred_yes": CHANCE, ".pred_no": 1 - CHANCE, ".row": INDEX, "left": YES},
    "Spark ML.parquet": {
        "label": TRUTH * 1.0,
        "features": vectors(LOGITS),
        "rawPrediction": vectors(np.log(PAIRS)),
        "probability": vectors(PAIRS),
        "prediction": ANSWER * 1.0,
    },
    "Hugging Face pipeline.jsonl": {
        "true_label": TRUTH,
        "label": spelled(ANSWER, "LABEL_0", "LABEL_1"),
        "score": CONFIDENCE,
    },
    "SageMaker": {"label": TRUTH, "predicted_label": ANSWER, "probability": CONFIDENCE},
    "SageMaker, nested.jsonl": {
        "label": TRUTH,
        "SageMakerOutput": [{"predicted_label": a, "score": c} for a, c in zip(ANSWER, CHANCE, strict=True)],
    },
    "NannyML": {"identifier": INDEX, "y_pred_proba": CHANCE, "y_pred": ANSWER, "clf_target": TRUTH},
    "a confidence beside its prediction": {"Label": TRUTH, "Score": CONFIDENCE, "Prediction": ANSWER},
    "named after the truth": {"smoker": SMOKER, "bought": TRUTH, "predicted_bought": ANSWER, "score": CHANCE},
    "label_value": {"label_value": TRUTH, "score": CHANCE},
    "the score of the other class": {"label": spelled(TRUTH, "good", "bad"), "probability": (1 - CHANCE).round(4)},
    "-1 for 0": {"label": TRUTH, "prediction": 2 * ANSWER - 1, "score": CHANCE},
    "1 for yes": {"label": YES, "prediction": ANSWER, "score": CHANCE},
    "a full stop": {"label": spelled(TRUTH, "<=50K.", ">50K."), "pred": spelled(ANSWER, "<=50K", ">50K"), "p1": CHANCE},
    "letter case": {"label": np.where(KEPT, YES, np.char.upper(YES)), "pred": SAYS_YES, "score": CHANCE},
}
MULTICLASS = {
    "H2O": {"predict": SAYS_PET, **by_class("*", CHANCES), "pet": PET},
    "tidymodels": {"pet": PET, **by_class(".pred_*", CHANCES), ".pred_class": SAYS_PET},
    "NannyML": {**by_class("y_pred_proba_*", CHANCES), "y_pred": SAYS_PET, "y_true": PET},
    "only scores": {"label": PET, **by_class("prob_*", CHANCES)},
    "numbered scores": {"label": PET, **by_class("p*", CHANCES, "012")},
    "Hugging Face trainer.jsonl": {"label_ids": KIND, "predictions": LOGITS.tolist()},
    "Spark ML.parquet": {"label": KIND * 1.0, "probability": vectors(CHANCES), "prediction": GUESS * 1.0},
    "a list in its own order.parquet": {"label": PET, "pred": SAYS_PET, "probs": CHANCES[:, [2, 0, 1]].tolist()},
}
MULTILABEL = {
    "text": {"label": list(map("|".join, sets(TAGS))), "pred": list(map("|".join, sets(TAGGED))), "cat": TAGS[:, 1]},
    "lists.jsonl": {"labels": sets(TAGS), "predictions": sets(TAGGED)},
    "columns": by_class("y_*", TAGS * 1) | by_class("pred_*", TAGGED * 1),
    "scores": by_class("true_*", TAGS * 1) | by_class("prob_*", TAG_CHANCES),
}


def shape(project, shapes, name):
    return drafted(project, write(project, shapes[name], name.partition(".")[2] or "csv"))


@pytest.mark.parametrize("name", BINARY)
def test_binary_outputs_need_no_flag(project, name):
    config, result = shape(project, BINARY, name)
    assert_is_the_model(result)
    assert set(config["segments"]) <= {"smoker"}


@pytest.mark.parametrize("name", MULTICLASS)
def test_a_score_for_each_class_needs_no_flag(project, name):
    config, result = shape(project, MULTICLASS, name)
    assert value(result, "accuracy") == pytest.approx(accuracy_score(KIND, GUESS))
    if "trainer" not in name:
        area = roc_auc_score(KIND, CHANCES, multi_class="ovr")
        assert value(result, "macro_roc_auc") == pytest.approx(area, abs=1e-3)
    assert config["segments"] == []


@pytest.mark.parametrize("name", MULTILABEL)
def test_sets_of_classes_need_no_flag(project, name):
    config, result = shape(project, MULTILABEL, name)
    assert (config["task"], config["segments"]) == ("multilabel", [])
    assert value(result, "macro_f1") == pytest.approx(f1_score(TAGS, TAGGED, average="macro"))


@pytest.mark.parametrize("missing", ["NA", "-100", "?"])
def test_a_missing_label_is_no_third_class(project, missing):
    table = {"label": np.where(KEPT, TRUTH.astype(str), missing), "prediction": ANSWER}
    config, result = drafted(project, write(project, table))
    assert config["recode"] == {"label": {missing: "null"}}
    assert_is_the_model(result, KEPT, scored=False)


def test_pycarets_label_is_the_prediction_among_many_classes_too(project):
    config, _ = drafted(project, write(project, {"pet": PET, "Label": SAYS_PET, "Score": CHANCES.max(1)}))
    assert config["columns"] == {"label": "pet", "prediction": "Label"}


def test_numbers_stand_for_the_classes_in_order(project):
    _, result = drafted(project, write(project, {"label": PET, "prediction": GUESS}))
    assert value(result, "accuracy") == pytest.approx(accuracy_score(KIND, GUESS))


def test_a_model_that_tells_letter_cases_apart_keeps_them(project):
    table = {"label": spelled(KIND, *"aAb"), "prediction": spelled(GUESS, *"aAb")}
    assert value(drafted(project, write(project, table))[1], "accuracy") == pytest.approx(accuracy_score(KIND, GUESS))


# Each with the place of the right reading among those offered, and the accuracy that it gives.
RIGHT, RIGHT_KIND = accuracy_score(TRUTH, ANSWER), accuracy_score(KIND, GUESS)
REGIONS, PATHS = ("EU", "NA", "US"), ("pet|cat", "pet|dog", "wild|fox")
QUESTIONS = {
    "two truths": ({"label": SMOKER, "target": TRUTH, "prediction": ANSWER}, 1, RIGHT),
    "no prediction by name": ({"target": TRUTH, "label": ANSWER}, 0, RIGHT),
    "a feature named like the truth": ({"class": MEMBER, "bought": TRUTH, "prediction": ANSWER}, 0, RIGHT),
    "two models": ({"label": TRUTH, "rf_pred": ANSWER, "lr_pred": SMOKER}, 0, RIGHT),
    "two scores": ({"label": TRUTH, "rf_prob": CHANCE, "lr_prob": (CHANCE + CHANCES[:, 0]) / 2}, 0, RIGHT),
    "no name": ({"smoker": SMOKER, "bought": TRUTH, "Label": ANSWER, "Score": CONFIDENCE}, 0, RIGHT),
    "a copy of the answer": ({"label": ANSWER, "bought": TRUTH, "prediction": ANSWER}, 0, RIGHT),
    "a reversed score": ({"label": TRUTH, "score": 1 - CHANCE}, 1, RIGHT),
    "an anomaly detector": ({"label": TRUTH, "prediction": 1 - 2 * ANSWER}, 0, RIGHT),
    "off by one": ({"label": KIND + 1, "prediction": GUESS}, 0, RIGHT_KIND),
    "numbers out of order": ({"label": spelled(KIND, "low", "mid", "high"), "prediction": GUESS}, 0, RIGHT_KIND),
    "-1": ({"label": np.where(KEPT, TRUTH, -1), "prediction": ANSWER}, 0, accuracy_score(TRUTH[KEPT], ANSWER[KEPT])),
    "North America": ({"label": spelled(KIND, *REGIONS), "prediction": spelled(GUESS, *REGIONS)}, 1, RIGHT_KIND),
    "letter case": ({"label": np.where(KEPT, PET, np.char.upper(PET)), "prediction": SAYS_PET}, 1, RIGHT_KIND),
    "scores out of order": ({"label": PET, **by_class("p*", CHANCES[:, [2, 0, 1]], "012")}, 0, RIGHT_KIND),
    "two sets of scores": (
        {"label": PET, **by_class("new_p_*", CHANCES), **by_class("old_p_*", (CHANCES + CHANCES[::-1]) / 2)},
        0,
        RIGHT_KIND,
    ),
    "a path or a set": ({"label": spelled(KIND, *PATHS), "prediction": spelled(GUESS, *PATHS)}, 1, RIGHT_KIND),
    "no usual positive": ({"label": 1 + SMOKER, "prediction": 1 + (SMOKER ^ ~KEPT)}, 1, KEPT.mean()),
}
# What is left to ask after the wrong reading.
NEXT_QUESTIONS = {"no name": "the confidence in the predicted class", "North America": "--positive EU"}


@pytest.mark.parametrize("name", QUESTIONS)
def test_where_two_readings_remain_each_flag_gives_a_draft(project, name):
    table, right, accuracy = QUESTIONS[name]
    offered = readings(project, write(project, table))
    assert len(offered) >= 2
    assert value(drafted(project, "t.csv", *offered.pop(right))[1], "accuracy") == pytest.approx(accuracy)
    for flags in offered:
        outcome = project.command("init", "t.csv", "--force", *flags)
        assert outcome.code == 0 or NEXT_QUESTIONS[name] in outcome.stderr


@pytest.mark.parametrize("score", [CONFIDENCE, CHANCE])
def test_a_models_answers_alone_are_not_taken_for_the_truth(project, score):
    write(project, {"label": ANSWER, "score": score})
    project.command("init", "t.csv").expect(2, "is the model's answer")


def test_a_prediction_outside_0_to_1_takes_the_threshold_asked_for(project):
    write(project, {"label": TRUTH, "pred": (CHANCE - 0.5) * 1.2 + 0.5})
    project.command("init", "t.csv").expect(2, "--score-threshold")
    assert_is_the_model(drafted(project, "t.csv", "--score-threshold", "0.5")[1])


def test_a_confidence_named_with_a_flag_is_still_a_confidence(project):
    write(project, BINARY["PyCaret 3"])
    assert_is_the_model(drafted(project, "t.csv", "--score", "prediction_score")[1])


def test_lists_of_indicators_are_not_taken_for_sets(project):
    write(project, {"labels": (TAGS * 1).tolist(), "predictions": (TAGGED * 1).tolist()}, "parquet")
    project.command("init", "t.parquet").expect(2, "lists of 0 and 1")


@pytest.mark.parametrize("flags", [["--recode", "NA"], ["--recode", "label: {a: [b]}"], ["--class-order", "a,,b"]])
def test_a_malformed_flag_shows_its_form(project, flags):
    project.command("init", write(project, BINARY["H2O"]), *flags).expect(2, flags[0], "Write it like")


def test_the_drafts_confusion_matrix_is_shown(project):
    shown = " ".join(project.command("init", write(project, BINARY["PyCaret 2"])).expect(0).stdout.split())
    assert "actual 0 {} {} actual 1 {} {}".format(*confusion_matrix(TRUTH, ANSWER).ravel()) in shown


def test_protected_attributes_come_first_and_copies_of_the_label_never(project):
    features = {f"F{number}": (INDEX // (number + 1)) % 3 for number in range(8)}
    copies = {"status": spelled(TRUTH, "stayed", "left"), "reason": np.where(TRUTH, PET, "")}
    people = {"AGEP": 18 + INDEX % 60, "SEX": ANSWER + 1, "RAC1P": KIND + 1}
    project.command("init", write(project, {"label": TRUTH, "pred": SMOKER} | copies | features | people)).expect(0)
    config = yaml.safe_load((project.folder / "config.yaml").read_text())
    assert config["segments"] == ["SEX", "RAC1P", "AGEP_band", "F0", "F1", "F2"]


@pytest.mark.parametrize(("last", "id_column"), [(ROWS, "txn_id"), (0, None)])
def test_an_id_is_unique_in_the_whole_table_and_not_only_in_the_sample(project, monkeypatch, last, id_column):
    monkeypatch.setattr(sample, "_ROWS", 200)
    table = {"user_id": INDEX // 2, "txn_id": np.where(INDEX == 40, last, INDEX), "label": TRUTH, "pred": ANSWER}
    assert drafted(project, write(project, table, "parquet"))[0]["columns"].get("id") == id_column


def test_only_the_class_that_was_vouched_for_is_accepted(project):
    write(project, QUESTIONS["North America"][0])
    config, _ = drafted(project, "t.csv", "--recode", "both: {NA: NA}")
    assert config["accept"] == [{"doubt": "suspect_classes", "class": "NA"}]
