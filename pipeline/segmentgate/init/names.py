"""What names hint at. A hint proposes a column, and its values decide."""

import re
from collections.abc import Iterable

from segmentgate.rows.profile import words
from segmentgate.rows.sample import Column

USUAL = {
    "label": "label y_true target actual truth ground_truth true_label labels y obs observed outcome gold class "
    "label_value label_id label_ids y_test true reference references",
    "prediction": "prediction y_pred pred predicted predicted_label pred_label predicted_class y_hat yhat predictions "
    "predict preds pred_class prediction_label",
    "score": "score y_score probability proba prob y_prob y_proba pred_proba pred_prob model_score logit scores "
    "y_pred_proba prediction_score confidence probabilities probs logits",
    "weight": "weight sample_weight weights",
}
# Names made of a usual word and the user's own, such as `true_species` or `churn_probability`.
_COMPOUNDS = {
    "label": re.compile(r"^(true|actual|gold)_|^label_(name|text)$|_(true|actual|truth)$|^(?!pred)\w+_(label|target)$"),
    "prediction": re.compile(r"^(pred|predicted|prediction)_(?!prob|score)|_(pred|predicted|prediction)$"),
    "score": re.compile(r"(^|_)(prob|proba|probability)(_|$)|^(pred|predicted)_(score|probabilities)|^p_?[01]$"),
    "weight": re.compile(r"^(survey|row|case)_weight$"),
}
# The columns that each tool writes, spelled as it does, with their roles.
TOOLS = {
    "Weka": {"label": "actual", "prediction": "predicted", "score": "prediction"},
    "PyCaret 3": {"prediction": "prediction_label"},
    "PyCaret 2": {"prediction": "Label", "score": "Score"},
    "tidymodels": {"prediction": ".pred_class"},
    "H2O": {"prediction": "predict"},
}
SCORE_WORD = re.compile(r"(^|_)(p|prob[a-z]*|scores?|pred[a-z]*|logits?|conf[a-z]*)(_|$)")
WRITE_CONFIDENCE = ("Weka", "PyCaret 2", "PyCaret 3")
_POSITIVE = ("yes", "y", "t", "positive", "pos", "spam", "fraud", "sick", "churn", "default", "malignant")
_PROTECTED = re.compile(
    r"(^|_)(sex|gender|race|rac\dp|ethnic\w*|hispanic|age|agep|religion|disability|disabled|nationality|nativity"
    r"|native_country|national_origin|citizenship|marital|pregnan\w*|veteran|caste)(_|$)|^(dis|cit|mar|hisp)$"
)
_ID = re.compile(r"(^|_)(id|uuid|guid|identifier)$|^id_|^(idx|inst|row|key)$")


def usual_names() -> list[str]:
    return [name for names in USUAL.values() for name in names.split()]


def may_be_a_list_in_use(name: str) -> bool:
    """Any other list, such as an embedding, is too large to sample for nothing."""
    own = words(name)
    return bool(SCORE_WORD.search(own) or {*own.split("_")} & {*USUAL["label"].split(), "tags", "classes"})


def last_words(column: Column) -> str:
    """Of a path such as `output.predicted_label`, the last step."""
    return words(column.name.rpartition(".")[2])


def is_usual(role: str, column: Column) -> bool:
    return last_words(column) in USUAL[role].split()


def hinted(role: str, columns: Iterable[Column]) -> list[Column]:
    """Those whose names suit the role, the most usual first."""
    usual = {name: place for place, name in enumerate(USUAL[role].split())}

    def suits(column: Column) -> bool:
        names = (last_words(column), words(column.name))
        return names[0] in usual or any(map(_COMPOUNDS[role].search, names))

    return sorted(filter(suits, columns), key=lambda column: usual.get(last_words(column), len(usual)))


def predicted_by_name(columns: list[Column]) -> list[Column]:
    """`species`, where `predicted_species` stands beside it."""
    names = (words(column.name) for column in columns if not column.fractional)
    stems = {_COMPOUNDS["prediction"].sub("", name) for name in names if _COMPOUNDS["prediction"].search(name)}
    return [column for column in columns if words(column.name) in stems]


def most_usual(role: str, columns: list[Column]) -> list[Column]:
    """`prediction` is the model's, where `old_prediction` stands beside it."""
    return [column for column in columns if is_usual(role, column)] or columns


def is_protected(column: Column) -> bool:
    return bool(_PROTECTED.search(words(column.name)))


def is_id(column: Column) -> bool:
    return bool(_ID.search(last_words(column)))


def bare(key: str) -> str:
    """A class without what tools put around it, as in `1:yes`, `LABEL_1`, `__label__spam` and `>50K.`."""
    key = re.sub(r"^\d+:(?=\D|\d$)|^(__label__|label_)(?=.)|(?<=\w)\.$", "", key.lower())
    key = re.sub(r"^b?'(.+)'$", r"\1", key)
    return {"true": "1", "false": "0"}.get(key, re.sub(r"(?<=[a-z])[ _-](?=[a-z])", " ", key))


def usual_positive(keys: Iterable[str]) -> str | None:
    """The class that a model finds by convention. Against 2, it is as often the 2 as the 1."""
    by_word = {bare(key): key for key in keys}
    if by_word.keys() <= {"1", "0", "-1"}:
        return by_word.get("1")
    return next((by_word[word] for word in _POSITIVE if word in by_word), None)
