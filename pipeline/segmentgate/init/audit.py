"""A draft for `--no-labels`: who is selected, and the four-fifths rule."""

from segmentgate.errors import InputError
from segmentgate.init.draft import ConfigDraft, QuestionError, named, which_column
from segmentgate.init.names import bare, hinted, is_protected, most_usual, usual_positive
from segmentgate.init.scores import guess_score, no_answer, score_columns
from segmentgate.init.shapes import ask_about_lists_of_one, check_spoiled_scores
from segmentgate.init.spellings import MISSING, count_answers
from segmentgate.phrases import quoted
from segmentgate.rows.sample import Column

_MOST_DECISIONS = 10
_FOUR_FIFTHS, _MIN_SUPPORT = 0.8, 30


def guess_selections(draft: ConfigDraft) -> None:
    if "prediction" not in draft.roles and "score_threshold" not in draft.values:
        _guess_decision(draft)
    check_spoiled_scores(draft)
    ask_about_lists_of_one(draft)
    if "prediction" not in draft.roles:
        draft.values |= {"task": "binary", "positive": draft.values.get("positive", "1")}
        guess_score(draft, [draft.values["positive"]])
        return
    if (column := draft.column("prediction")) and column.lists is not None:
        raise InputError(
            f"column {named(column)} holds lists. Name a column with one decision a row with --prediction."
        )
    decisions = _decisions(draft)
    binary = len(decisions) <= 2 or "positive" in draft.values
    if draft.values.setdefault("task", "binary" if binary else "multiclass") != "binary":
        draft.guesses.append(f"Each of {quoted(decisions.values())} is audited.")
        return
    if "positive" not in draft.values:
        # How common a decision is says nothing of whether it is the good one.
        if not (usual := usual_positive(decisions)):
            readings = ((f"it is {quoted([name])}", ["--positive", name]) for name in decisions.values())
            raise QuestionError("cannot tell which decision is the favourable one.", *readings)
        draft.values["positive"] = decisions[usual]
    draft.guesses.append(
        f"{quoted([draft.values['positive']])} is taken to be favourable. If it does harm, give another --positive."
    )


def _guess_decision(draft: ConfigDraft) -> None:
    """Without labels, only a name or the user can tell a decision from a trait."""
    few = [column for column in draft.free() if _may_be_decisions(column)]
    found = most_usual("prediction", hinted("prediction", few))
    if len(found) == 1:
        draft.roles["prediction"] = found[0].name
    elif found or not score_columns(draft):
        offered = found or sorted(few, key=lambda column: (not hinted("label", [column]), len(column.values)))
        doubt = "cannot tell which column is the decision."
        raise which_column(doubt, "--prediction", offered) if offered else no_answer(draft)


def _may_be_decisions(column: Column) -> bool:
    return 1 < len(column.values) <= _MOST_DECISIONS and not (column.fractional or is_protected(column))


def _decisions(draft: ConfigDraft) -> dict[str, str]:
    """Each one's spelling, by its key."""
    name = draft.roles["prediction"]
    written = count_answers(draft, name)["label"].drop_nulls().sort().to_list()
    recoding, found = draft.recoding("prediction"), {}
    for text, key in zip(written, draft.keys(written), strict=True):
        if key not in recoding and MISSING.fullmatch(bare(key)):
            draft.recode("prediction", {text: None})
            draft.guesses.append(f"{quoted([text])} in column {quoted([name])} is a missing value.")
        elif meant := recoding.get(key, text):
            found[draft.key(meant)] = meant
    if not found:
        raise InputError(f"column {quoted([name])} holds no decision. Name another with --prediction.")
    return found


def set_four_fifths(draft: ConfigDraft) -> None:
    if not draft.values.get("segments"):
        raise InputError("an audit compares groups, and no column suits as one. Name one with --segment.")
    draft.values["evidence"] = {"min_support": _MIN_SUPPORT, "allow": ["low_support"]}
    check = {"name": "four-fifths rule", "metric": "selection_rate", "against": "highest", "min_ratio": _FOUR_FIFTHS}
    draft.add_check(check, "a rule of thumb: passing it does not show that a selection is fair or lawful")
