"""Where a row has one class: the task, the class to find, and the scores that go with them."""

from segmentgate.errors import InputError
from segmentgate.init.draft import ConfigDraft, QuestionError
from segmentgate.init.names import usual_positive
from segmentgate.init.scores import guess_score, no_answer, score_columns
from segmentgate.init.vectors import class_order, find_vectors, use_one_score, use_vectors
from segmentgate.phrases import plural, quoted


def guess_task(draft: ConfigDraft, labelled: dict[str, int]) -> None:
    """`labelled` holds each class, with the rows that have it as their label."""
    values, classes = draft.values, list(labelled)
    has_one_score = "score" in draft.roles or "score_means" in values
    vectors = None if has_one_score else find_vectors(draft, classes)
    order = class_order(draft, vectors, classes) if vectors else None
    if vectors and not order:
        draft.guesses.append(f"The scores {quoted([vectors.name])} do not fit the predictions, and are not used.")
    binary = len(order or classes) <= 2 or "positive" in values
    # Of two logits, neither has a threshold of its own.
    logits = bool(vectors and order and not vectors.are_probabilities)
    if logits and not {"prediction", "positive"} & {*draft.roles, *values}:
        binary = False
    if values.setdefault("task", "binary" if binary else "multiclass") == "binary":
        if "positive" not in values:
            _guess_positive(draft, labelled)
        if vectors and order and not logits:
            use_one_score(draft, vectors, order)
        elif logits and ("prediction" not in draft.roles or "scores" in draft.roles):
            raise InputError("a binary task takes one score, not a logit for each class. Use --task multiclass alone.")
        else:
            guess_score(draft, classes)
        return
    if vectors and order:
        use_vectors(draft, vectors, order)
    elif "prediction" not in draft.roles and not score_columns(draft):
        raise no_answer(draft)
    elif "prediction" not in draft.roles:
        raise InputError(
            f"column {quoted([draft.roles['label']])} holds {quoted(classes)}, and a score tells only two classes "
            "apart. Name the column of predicted classes with --prediction, or a score for each class with --scores."
        )
    draft.guesses.append(f"The task is multiclass, with {plural(len(classes), 'class')}: {quoted(classes)}.")
    if score := draft.roles.pop("score", None):
        draft.guesses.append(f"Column {quoted([score])} is not used: one score cannot speak for so many classes.")


def _guess_positive(draft: ConfigDraft, labelled: dict[str, int]) -> None:
    by_key = dict(zip(draft.keys(list(labelled)), labelled, strict=True))
    rarer = min(labelled, key=labelled.__getitem__)
    if usual := usual_positive(by_key):
        positive, why = by_key[usual], ""
    elif by_key.keys() in ({"0"}, {"-1"}):
        positive, why = "1", ""
    elif len(labelled) == 2 and labelled[rarer] < sum(labelled.values()) / 3:
        positive, why = rarer, ", the rarer one"
    else:
        readings = ((f"it is {quoted([name])}", ["--positive", name]) for name in list(labelled)[:8])
        raise QuestionError("cannot tell which class is the one to find.", *readings)
    draft.values["positive"] = positive
    draft.guesses.append(f"The task is binary, and the positive class is {quoted([positive])}{why}.")
