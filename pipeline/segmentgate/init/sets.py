"""Whether a row has a set of classes: as a list, as delimited text, or in a column for each class."""

import re
from collections import Counter

from segmentgate.errors import InputError
from segmentgate.init.draft import ConfigDraft, QuestionError, named
from segmentgate.init.scores import assume_threshold, no_answer
from segmentgate.init.vectors import find_vectors, matching, use_vectors
from segmentgate.phrases import quoted
from segmentgate.plan.classes import class_keys
from segmentgate.rows.sample import Column

_PREFIXES = {
    "label": re.compile(r"(y_true|true|label|target|actual|y)_", re.I),
    "prediction": re.compile(r"(y_pred|pred|predicted|prediction)_", re.I),
    "scores": re.compile(r"(y_pred_proba|y_score|y_prob|y_pred|p|prob|proba|score|pred)_", re.I),
}


def guess_class_columns(draft: ConfigDraft) -> bool:
    """Whether the labels are a column for each class, such as `y_cat` and `y_dog` beside `pred_cat` and `pred_dog`."""
    given = draft.roles.get("label")
    if draft.values.get("task", "multilabel") != "multilabel" or (given and draft.find(given)):
        return False
    answered = draft.roles.keys() & {"prediction", "scores"}
    for label in [given] if given else _patterns(draft, "label"):
        truths = matching(label, list(draft.table.values()))
        if len(truths) < 2 or not all(map(_is_flag, truths.values())):
            continue
        answers = {
            role: pattern
            for role, suits in (("prediction", _is_flag), ("scores", lambda column: column.fractional))
            for pattern in _patterns(draft, role)
            if (members := matching(pattern, draft.free())).keys() == truths.keys()
            and all(map(suits, members.values()))
        }
        if given or answers:
            draft.roles.update({"label": label} | ({} if answered else answers))
            for role in _PREFIXES.keys() & draft.roles.keys():
                draft.outputs |= {column.name for column in matching(draft.roles[role], draft.free()).values()}
            _complete(draft, list(truths))
            return True
    return False


def _patterns(draft: ConfigDraft, role: str) -> list[str]:
    return list(dict.fromkeys(f"{match[0]}*" for name in draft.table if (match := _PREFIXES[role].match(name))))


def _is_flag(column: Column) -> bool:
    return column.lists is None and set(class_keys(column.values)) <= {"0", "1"}


def guess_sets(draft: ConfigDraft) -> bool:
    """Whether the label column holds sets."""
    label = draft.column("label")
    if label is None:
        return False
    task = draft.values.get("task", "multilabel")
    if label.lists is None and "label_separator" not in draft.values:
        if task == "multilabel" and (separator := _separator(label, sure="task" in draft.values)):
            draft.values["label_separator"] = separator
        elif task != "multilabel":
            draft.accept_classes(value for value in label.values if "|" in value)
    separator = draft.values.get("label_separator")
    if label.lists is None and not separator and draft.values.get("task") != "multilabel":
        return False
    members = {member.strip() for value in label.values for member in value.split(separator or "\0")}
    if label.lists is not None and _are_indicators(label):
        raise InputError(
            f"column {named(label)} holds lists of 0 and 1 of one length, which as sets would nearly all be equal. "
            "Write the classes that each row has, or a column for each class."
        )
    classes = sorted(members - {""})
    if "prediction" not in draft.roles and (vectors := find_vectors(draft, classes)):
        order = draft.values.pop("class_order", vectors.members)
        if not set(draft.keys(classes)) <= set(draft.keys(order)) or len(order) != len(vectors.members):
            raise InputError(f"cannot tell the class of each score in {quoted([vectors.name])}. Give --class-order.")
        use_vectors(draft, vectors, order)
    _complete(draft, classes)
    return True


def _are_indicators(label: Column) -> bool:
    lengths = set() if label.lists is None else set(label.lists.list.len().drop_nulls())
    return set(class_keys(label.values)) <= {"0", "1"} and len(lengths) == 1 and lengths != {1}


def _separator(label: Column, *, sure: bool) -> str | None:
    """In sets, a class turns up with different others, and not always in the same place."""
    for separator in "|;,":
        sets = [[member.strip() for member in value.split(separator)] for value in label.values]
        if all(len(members) == 1 for members in sets) or any(value.startswith("[") for value in label.values):
            continue
        alone = {members[0] for members in sets if len(members) == 1}
        later = {member for members in sets for member in members[1:]}
        if sure or later & alone or later & {members[0] for members in sets}:
            return separator
        if separator == "|" or max(Counter(member for members in sets for member in members).values()) > 1:
            example = next(value for value in label.values if separator in value)
            raise QuestionError(
                f"cannot tell whether {quoted([example])} in column {named(label)} is one class.",
                ("it is several", ["--label-separator", separator]),
                ("it is one", ["--task", "multiclass"]),
            )
    return None


def _complete(draft: ConfigDraft, classes: list[str]) -> None:
    draft.values.setdefault("task", "multilabel")
    if not draft.roles.keys() & {"prediction", "scores"}:
        raise no_answer(draft)
    draft.guesses.append(f"The task is multilabel: a row has any of {quoted(classes)}.")
    if "prediction" in draft.roles or "score_threshold" in draft.values:
        return
    listed = draft.column("scores")
    columns = [listed] if listed else [draft.table[name] for name in draft.outputs]
    scores = (column.numbers if column.lists is None else column.lists.explode().drop_nulls() for column in columns)
    if not all(each is None or each.is_between(0, 1).all() for each in scores):
        raise InputError("cannot tell from which score the model gives a class. Give --score-threshold.")
    assume_threshold(draft)
