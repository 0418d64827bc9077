"""The one score of a binary model: which column, what it is the score of, and its threshold."""

import polars as pl

from segmentgate.errors import InputError
from segmentgate.init.agreement import ranking
from segmentgate.init.draft import ConfigDraft, QuestionError, Reading, named, which_column
from segmentgate.init.names import WRITE_CONFIDENCE, bare, hinted, most_usual, usual_positive
from segmentgate.phrases import quoted
from segmentgate.rows.profile import words
from segmentgate.rows.sample import Column

# Thresholds that differ between segments turn fewer pairs of predictions round than this.
MOST_REVERSED = 0.1


def score_columns(draft: ConfigDraft) -> list[Column]:
    """The likeliest first. A column that is called a prediction is a score where it holds no classes."""
    if given := draft.column("score"):
        return [given]
    numeric = [column for column in draft.free() if column.numbers is not None and column.rows]
    any_numbers = "score_threshold" in draft.values or draft.tool == "Weka"
    predictions = [c for c in hinted("prediction", numeric) if c.fractional or any_numbers or len(c.values) > 3]
    return list(dict.fromkeys([*hinted("score", numeric), *predictions]))


def could_be_confidence(score: Column) -> bool:
    """The likelier of two classes has at least a half."""
    return score.numbers is not None and score.rows > 0 and score.numbers.is_between(0.5, 1).all()


def guess_score(draft: ConfigDraft, classes: list[str]) -> None:
    candidates = score_columns(draft)
    if "prediction" in draft.roles:
        _beside_prediction(draft, candidates, classes)
    else:
        _in_place_of_prediction(draft, candidates, classes)
    meaning = draft.values.get("score_means", "positive")
    if "score" in draft.roles and meaning != "positive":
        draft.guesses.append(f"The score is {_meanings(draft, classes)[meaning]}.")


def _meanings(draft: ConfigDraft, classes: list[str]) -> dict[str, str]:
    positive = draft.values["positive"]
    others = [name for name in classes if draft.key(name) != draft.key(positive)]
    return {
        "positive": f"that of {quoted([positive])}",
        "negative": f"that of {quoted(others) or 'the other class'}",
        "predicted": "the confidence in the predicted class",
    }


def _readings(draft: ConfigDraft, classes: list[str], *meanings: str) -> list[Reading]:
    return [(f"it is {_meanings(draft, classes)[each]}", ["--score-means", each]) for each in meanings]


def _ranks(draft: ConfigDraft, score: Column, role: str) -> tuple[float, bool]:
    keys = draft.classes(role)
    if keys is None or score.aligned is None:
        return 0.5, False
    return ranking(score.aligned, keys == draft.key(draft.values["positive"]))


def _set_meaning(draft: ConfigDraft, meaning: str) -> None:
    if meaning != "positive":
        draft.values["score_means"] = meaning


def _beside_prediction(draft: ConfigDraft, candidates: list[Column], classes: list[str]) -> None:
    if "score_means" in draft.values:
        if candidates:
            draft.roles.setdefault("score", candidates[0].name)
        return
    for score in candidates:
        if meaning := _by_predictions(draft, score, classes):
            draft.roles.setdefault("score", score.name)
            _set_meaning(draft, meaning)
            return
    if candidates and "score" not in draft.roles:
        draft.guesses.append(f"Column {named(candidates[0])} does not order the predictions, so it is not used.")


def _by_predictions(draft: ConfigDraft, score: Column, classes: list[str]) -> str | None:
    area, _ = _ranks(draft, score, "prediction")
    ordered = "positive" if area > 0.5 else "negative"
    if could_be_confidence(score):
        if area not in (0, 1) or draft.tool in WRITE_CONFIDENCE or "confidence" in words(score.name):
            return "predicted"
        raise QuestionError(
            f"column {named(score)} orders the predictions, and yet is never below 0.5.",
            *_readings(draft, classes, ordered, "predicted"),
        )
    return ordered if min(area, 1 - area) <= MOST_REVERSED else None


def _in_place_of_prediction(draft: ConfigDraft, candidates: list[Column], classes: list[str]) -> None:
    if not candidates:
        raise no_answer(draft)
    score, *others = most_usual("score", candidates)
    if rivals := [other for other in others if not _rank_alike(score, other)]:
        raise which_column("cannot tell which column is the model's score.", "--score", [score, *rivals])
    draft.roles.setdefault("score", score.name)
    if "score_threshold" not in draft.values:
        _guess_threshold(draft, score)
    if "score_means" not in draft.values:
        _set_meaning(draft, _by_labels(draft, score, classes))


def no_answer(draft: ConfigDraft) -> InputError:
    constants = [column.name for column in hinted("prediction", draft.free()) if len(column.values) == 1]
    aside = f" A constant, such as {quoted(constants)}, is none." if constants else ""
    chances = [column for column in draft.free() if _is_chance(column) and draft.values.get("task") == "binary"]
    return QuestionError(
        f"cannot tell which column is the prediction.{aside} Name one of {quoted(draft.table, 25)} "
        "with --prediction or --score.",
        *((f"{named(column)} is the model's score", ["--score", column.name]) for column in chances[:3]),
        *((f"{quoted([name])} holds it in a list of one", ["--prediction", f"{name}[0]"]) for name in draft.unseen[:3]),
    )


def _is_chance(column: Column) -> bool:
    return column.fractional and column.numbers is not None and column.numbers.is_between(0, 1).all()


def _rank_alike(first: Column, second: Column) -> bool:
    """As a probability and its logit do."""
    both = pl.DataFrame({"first": first.aligned, "second": second.aligned}).drop_nulls()
    return both.sort("first", "second")["second"].is_sorted()


def _guess_threshold(draft: ConfigDraft, score: Column) -> None:
    if could_be_confidence(score):
        raise InputError(
            f"column {named(score)} is never below 0.5. If it is the confidence in the predicted class, name that "
            "class's column with --prediction. If it is the score of one class, give --score-threshold."
        )
    if score.numbers is None or not score.numbers.is_between(0, 1).all() or (score.numbers < 0.5).all():
        raise InputError(f"cannot tell from which value of {named(score)} the model says yes. Give --score-threshold.")
    assume_threshold(draft)


def assume_threshold(draft: ConfigDraft) -> None:
    draft.values["score_threshold"] = 0.5
    draft.guesses.append("There is no prediction column, so the threshold is 0.5. Set the one that you deploy.")


def _by_labels(draft: ConfigDraft, score: Column, classes: list[str]) -> str:
    """Where the labels contradict the convention, the model may as well be reversed, and that must not be hidden."""
    keys, positive = draft.keys(classes), draft.key(draft.values["positive"])
    whole = draft.find(score.name.removesuffix("[0]"))
    # The place in a list of one names no class.
    name = whole.name if whole and whole.lists is not None and whole.lists.list.len().max() == 1 else score.name
    in_name = [key for key in keys if f"_{words(bare(key))}_" in f"_{words(name)}_" or name == f"p{key}"]
    owner = in_name[0] if len(in_name) == 1 else usual_positive([*keys, positive])
    expected = None if owner is None else "positive" if owner == positive else "negative"
    area, clear = _ranks(draft, score, "label")
    seen = "positive" if area >= 0.5 else "negative"
    if seen == expected or (clear and expected is None):
        return seen
    if expected and not clear:
        return expected
    evidence = f"ranks rows as if it were {_meanings(draft, classes)[seen]}" if clear else "tells no class apart"
    raise QuestionError(
        f"cannot tell which class {named(score)} is the score of: it {evidence}.",
        *_readings(draft, classes, "positive", "negative"),
    )
