"""Which column is the truth, and which the model's answer."""

import re

import polars as pl

from segmentgate.errors import InputError
from segmentgate.init.agreement import agree, are_copies, crossed, matches, ranking
from segmentgate.init.draft import ConfigDraft, QuestionError, named, which_column
from segmentgate.init.names import (
    TOOLS,
    bare,
    hinted,
    is_protected,
    is_usual,
    last_words,
    most_usual,
    predicted_by_name,
)
from segmentgate.init.scores import could_be_confidence, score_columns
from segmentgate.init.shapes import ask_about_lists_of_one, check_spoiled_scores
from segmentgate.init.spellings import MISSING
from segmentgate.init.vectors import likely_vectors
from segmentgate.init.wording import Wordings
from segmentgate.phrases import quoted
from segmentgate.plan.classes import class_key, class_keys
from segmentgate.rows.limits import MAX_CLASSES
from segmentgate.rows.profile import is_output
from segmentgate.rows.sample import Column

# Classes that any feature may have, so that sharing them says little.
_COMMON = {"0", "1", "-1", "yes", "no", "y", "n", "t", "f"}
_ENOUGH_ROWS = 30
# Free text is read in Python, so only this many rows of it.
_WORDED_ROWS = 1_000


def guess_roles(draft: ConfigDraft) -> None:
    settled = set(draft.roles)
    _recognise_tool(draft)
    given = draft.column("prediction")
    if given and given.fractional and not any(label.fractional for label in _labels(draft)):
        draft.roles.setdefault("score", draft.roles.pop("prediction"))
    if "prediction" not in draft.roles and "score_threshold" not in draft.values:
        _guess_prediction(draft)
    if "label" not in draft.roles:
        draft.roles["label"] = _truth(draft).name
    if not draft.roles.keys() & {"prediction", "score", "scores"} and "score_threshold" not in draft.values:
        _prediction_by_values(draft)
    check_spoiled_scores(draft)
    ask_about_lists_of_one(draft)
    for role, other in (("label", "prediction"), ("prediction", "label")):
        if role not in settled:
            _ask_about_codings(draft, role, other)


def _labels(draft: ConfigDraft) -> list[Column]:
    given = draft.column("label")
    free = draft.free()
    predicted = [column for column in predicted_by_name(list(draft.table.values())) if column in free]
    return [given] if given else hinted("label", free) or predicted


def _holds_classes(column: Column) -> bool:
    if column.lists is not None:
        return not column.fractional
    return not (column.fractional or column.temporal) and len(_members(column)) <= MAX_CLASSES


def _members(column: Column) -> set[str]:
    """Sets of classes are compared by their members, since nearly every row may have a set of its own."""
    return {member for value in column.values for member in re.split("[|;,]", value)}


def _classes(column: Column) -> set[str]:
    found = {bare(key) for key in class_keys(_members(column))}
    return {key for key in found if not MISSING.fullmatch(key)}


def _share_classes(first: Column, second: Column) -> bool:
    """Either may lack a class, but a count from 0 to 9 is not the truth of a model that answers 0 and 1."""
    own, other = _classes(first), _classes(second)
    return len(own & other) >= max(len(own | other) / 2, 1)


def _crossed(first: Column, second: Column) -> pl.DataFrame:
    return crossed(*(column.texts.to_frame().select(class_key(pl.first())).to_series() for column in (first, second)))


def _agree(truth: Column, answer: Column) -> bool:
    return agree(_crossed(truth, answer)) or agree(_worded(answer, truth))


def _worded(answer: Column, truth: Column) -> pl.DataFrame:
    """Some rows' classes, crossed with those that their answers say in words. Empty unless most answers say one."""
    is_text = answer.numbers is None and answer.lists is None and len(answer.values) > 1
    step = len(answer.texts) // _WORDED_ROWS + 1
    answers, truths = (column.texts.gather_every(step).head(_WORDED_ROWS * is_text) for column in (answer, truth))
    said = Wordings(truth.values[:MAX_CLASSES]).classes(answers)
    cells = crossed(said, truths)
    return cells if 2 * said.count() >= answers.count() else cells.clear()


def _answers(answer: Column, truth: Column) -> bool:
    """Whether it has the truth's classes, by their names or in more words."""
    if _holds_classes(answer) and _share_classes(answer, truth):
        return True
    return 2 * _worded(answer, truth)["first"].n_unique() >= max(min(len(_classes(truth)), _ENOUGH_ROWS), 3)


def _distinct(columns: list[Column]) -> list[Column]:
    kept: list[Column] = []
    for column in columns:
        if not any(are_copies(column, other) for other in kept):
            kept.append(column)
    return kept


def _recognise_tool(draft: ConfigDraft) -> None:
    for tool, header in TOOLS.items():
        if not set(header.values()) <= draft.table.keys():
            continue
        answer = draft.table[header["prediction"]]
        if tool == "PyCaret 2" and not _is_answer(draft, answer):  # Anyone may call two columns Label and Score.
            continue
        if _holds_classes(answer) and ("score" not in header or draft.table[header["score"]].numbers is not None):
            draft.tool = tool
            if "prediction" not in draft.roles and "score_threshold" not in draft.values and answer in draft.free():
                draft.roles["prediction"] = answer.name
            return


def _is_answer(draft: ConfigDraft, column: Column) -> bool:
    """Whether a column called `label` was written by the model, going by the score beside it."""
    if column is draft.column("label") or not _holds_classes(column):
        return False
    others = [other for other in draft.table.values() if _holds_classes(other) and other is not column]
    if any(_share_classes(column, other) for other in hinted("prediction", others)):
        return False
    scores = score_columns(draft)[:1]
    if len(column.values) > 2:  # One score cannot stand in for the prediction, so one of the two columns is that.
        return bool(scores) and any(_share_classes(column, other) and not are_copies(column, other) for other in others)
    rivals = any(_share_classes(column, other) for other in _labels(draft) if not are_copies(column, other))
    return any(could_be_confidence(score) or _is_cut_from(column, score, rivals) for score in scores)


def _is_cut_from(column: Column, score: Column, rivals: bool) -> bool:
    """A perfect model leaves a gap between its classes. A threshold leaves none."""
    if len(column.values) != 2 or score.aligned is None:
        return False
    first = column.texts == column.values[0]
    if ranking(score.aligned, first)[0] not in (0, 1):
        return False
    low, high = sorted((score.aligned.filter(side).drop_nulls().sort() for side in (first, ~first)), key=min)
    return rivals or (column.rows >= _ENOUGH_ROWS and high[0] - low[-1] < (high[-1] - low[0]) / 10)


def _guess_prediction(draft: ConfigDraft) -> None:
    labels = _labels(draft)
    fractions_are_classes = bool(labels) and all(label.fractional for label in labels)
    named_so = [column for column in hinted("prediction", draft.free()) if not _is_setting(column, labels)]
    found = [column for column in named_so if fractions_are_classes or _holds_classes(column)]
    fitting = [column for column in found if any(_share_classes(column, label) for label in labels)]
    fitting = fitting or [column for column in named_so if any(_answers(column, label) for label in labels)]
    found = list(dict.fromkeys([*found, *fitting]))
    # A column such as `prediction_day` has only the name.
    plausible = [
        column
        for column in found
        if column in most_usual("prediction", found) and (column in fitting or _is_near(column, labels))
    ]
    found = _distinct([*(c for c in fitting if c in plausible or any(are_copies(c, p) for p in plausible)), *plausible])
    found = found or _distinct(fitting)
    if len(found) > 1:
        raise which_column("cannot tell which column is the prediction.", "--prediction", found)
    found = found or [each for each in draft.free() if last_words(each) == "label" and _is_answer(draft, each)][:1]
    if found:
        draft.roles["prediction"] = found[0].name


def _is_setting(column: Column, labels: list[Column]) -> bool:
    """A constant, such as the class that was asked about. Only `prediction` itself may be a model that is stuck."""
    if len(column.values) != 1 or column.lists is not None:
        return False
    could_be_stuck = not labels or any(_classes(column) <= _classes(label) | _COMMON for label in labels)
    return not (is_usual("prediction", column) and could_be_stuck)


def _prediction_by_values(draft: ConfigDraft) -> None:
    """Where no name and no score gives it. Any feature may hold 0 and 1, so then only ranked scores vouch for it."""
    label = draft.column("label")
    if label is None or label.lists is not None or not label.values or not _holds_classes(label):
        return
    classes = [value for value in label.values if not MISSING.fullmatch(bare(value))] or label.values
    vectors = likely_vectors(draft, classes)
    if not all(each.are_ranked for each in vectors) or (len(_classes(label)) <= 2 and score_columns(draft)):
        return
    free = [column for column in draft.free() if _answers(column, label)]
    differing = _distinct([column for column in free if not _equal(column, label) and _agree(label, column)])
    # Without scores beside it, one that equals the label is more likely its copy.
    found = differing or _distinct([column for column in free if vectors and _equal(column, label)])
    is_distinctive = not _classes(label) <= _COMMON and label.numbers is None
    if len(found) == 1 and (vectors or is_distinctive):
        draft.roles["prediction"] = found[0].name
        draft.guesses.append(f"No name says which column is the prediction. Only {named(found[0])} follows the label.")
    elif found:
        found.sort(key=lambda column: -matches(_crossed(label, column)))
        doubt = "cannot tell which column is the prediction. Name it with --prediction or --score."
        raise which_column(doubt, "--prediction", found)


def _ask_about_codings(draft: ConfigDraft, role: str, other: str) -> None:
    """A copy with its classes numbered otherwise, as Spark's StringIndexer makes, may be what the model learnt."""
    own, against = draft.column(role), draft.column(other)
    if own is None or against is None or own.lists is not None:
        return
    alike = [column for column in draft.free() if len(column.values) == len(own.values) and are_copies(column, own)]
    closer = [each for each in alike if matches(_crossed(each, against)) > matches(_crossed(own, against))]
    if closer := [column for column in closer if _share_classes(column, against) and not is_protected(column)]:
        doubt = f"{named(closer[0])} is {named(own)} in another code, and matches more of {named(against)}."
        raise which_column(f"{doubt} Which is the {role}?", f"--{role}", [*closer[:7], own])


def _is_near(column: Column, labels: list[Column]) -> bool:
    """Whether it may be the labels' classes in another spelling, and so is no score from 1 to 10."""
    return not labels or any(len(_classes(column)) <= max(len(_classes(label)), 1) + 1 for label in labels)


def _truth(draft: ConfigDraft) -> Column:
    answer, named_so = draft.column("prediction"), _labels(draft)
    likely = [column for column in named_so if _holds_classes(column)]
    if answer is None:
        _ask_which_answers(draft, _distinct(likely))
        return _only(most_usual("label", likely) or named_so[:1], draft)
    sharing = [column for column in draft.free() if _holds_classes(column) and _share_classes(column, answer)]
    sharing = sharing or [column for column in draft.free() if _holds_classes(column) and _answers(answer, column)]
    unnamed = [column for column in sharing if column not in likely and not is_output(column.name)]
    if fitting := [column for column in likely if column in sharing]:
        differing = [column for column in fitting if not _equal(column, answer)]
        rivals = [column for column in unnamed if not _equal(column, answer) and _agree(column, answer)]
        if not differing and rivals:
            doubt = f"{named(fitting[0])} equals the prediction in every row, so it may not be the truth. Which is?"
            raise which_column(doubt, "--label", [*rivals, fitting[0]])
        if rivals and not any(_agree(column, answer) for column in differing):
            doubt = f"the predictions follow {named(rivals[0])}, and not {named(differing[0])}. Which is the truth?"
            raise which_column(doubt, "--label", [*rivals[:7], differing[0]])
        return _only(differing or fitting, draft)
    if not likely and (settled := _by_values(draft, answer, unnamed)):
        return settled
    respelled = [column for column in likely if len(_classes(column)) == len(_classes(answer))]
    if named_so and not unnamed:
        return _only(respelled or most_usual("label", likely) or named_so[:1], draft)
    choices = [*respelled, *sorted(unnamed, key=lambda column: not _agree(column, answer))]
    if last_words(answer) == "label":
        doubt = f"going by its score, {named(answer)} is the model's answer, and no column is clearly the truth."
        readings = [(f"{named(each)} is the truth", ["--label", each.name]) for each in [*choices[:7], answer]]
        raise QuestionError(doubt, *readings)
    raise which_column("cannot tell which column is the label.", "--label", choices) if choices else _no_label(draft)


def _ask_which_answers(draft: ConfigDraft, truths: list[Column]) -> None:
    """Of two columns that are both named like the truth, one may be the prediction."""
    if len(truths) != 2 or not _share_classes(*truths) or "score_threshold" in draft.values:
        return
    readings = [
        (
            f"{named(truth)} is the truth and {named(answer)} the prediction",
            ["--label", truth.name, "--prediction", answer.name],
        )
        for truth, answer in (truths[::-1], truths)
    ]
    if score_columns(draft):
        readings += [
            (f"{named(each)} is the truth and the score predicts it", ["--label", each.name]) for each in truths
        ]
    raise QuestionError("cannot tell which column is the label.", *readings)


def _equal(first: Column, second: Column) -> bool:
    return bool((first.texts == second.texts).all())


def _by_values(draft: ConfigDraft, answer: Column, sharing: list[Column]) -> Column | None:
    """Never the one that agrees best: a model may follow a feature more closely than it follows the truth."""
    if draft.tool == "PyCaret 3":  # It writes the target just before its own columns.
        names = list(draft.table)
        before = [column for column in sharing if names.index(column.name) == names.index(answer.name) - 1]
        sharing = before or sharing
    classes = _classes(answer)
    distinctive = not classes <= _COMMON and answer.numbers is None
    if len(sharing) == 1 and (draft.tool or distinctive) and _agree(sharing[0], answer):
        return None if _equal(sharing[0], answer) else sharing[0]
    return None


def _only(columns: list[Column], draft: ConfigDraft) -> Column:
    if not (columns := _distinct(columns)):
        raise _no_label(draft)
    if len(columns) > 1:
        raise which_column("cannot tell which column is the label.", "--label", columns)
    return columns[0]


def _no_label(draft: ConfigDraft) -> InputError:
    return InputError(
        f"cannot tell which column is the label. Name one of {quoted(draft.table, 25)} with --label. "
        "If there is none, add `--no-labels`, which audits selection rates."
    )
