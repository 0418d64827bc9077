"""The columns that describe a row: its segments, its id, and those that are only pointed out."""

from segmentgate.config.fields import loose
from segmentgate.init.agreement import are_copies, explained
from segmentgate.init.draft import ConfigDraft, named
from segmentgate.init.names import SCORE_WORD, hinted, is_id, is_protected, last_words, usual_names
from segmentgate.phrases import quoted
from segmentgate.rows.profile import as_written, derivation, is_code, unsuitable, words
from segmentgate.rows.sample import Column

_MOST_VALUES = 50
_MOST_SEGMENTATIONS = 6
_BINS = 3
# A column that removes this share of the errors in guessing the label is a copy of it.
_COPY = 0.95
# What tools write about a row's result or its fold.
_BOOKKEEPING = {"error", "wrong", "misclassified", "distribution", "fold", "config", "inst", "identifier"}


def guess_segments(draft: ConfigDraft, ids: list[str]) -> None:
    """`ids` are the columns that may turn out to be the id."""
    label = draft.column("label")
    given = draft.config().columns.id or ()
    # One column of several, such as the shop of an order, names no row.
    naming = set(map(loose, given if len(given) == 1 else ids))
    free = [column for column in draft.free() if column.lists is None and loose(column.name) not in naming]
    suitable = [column for column in free if _suits(column, label.values if label else [])]
    copies = [column for column in suitable if _is_copy(draft, column)]
    # A name that the table has already is not taken over.
    rules = {column: derivation(column, _BINS) for column in suitable if column not in copies}
    rules = {column: rule for column, rule in rules.items() if not (rule and f"{column.name}_band" in draft.table)}
    plain, binned = ([column for column, rule in rules.items() if bool(rule) == kind] for kind in (False, True))
    protected = list(filter(is_protected, [*plain, *binned]))
    # One measurement at most, unless more are protected.
    others = [*plain, *([] if any(map(is_protected, binned)) else binned[:1])]
    chosen = list(dict.fromkeys([*protected, *others]))[: max(_MOST_SEGMENTATIONS, len(protected))]
    names = [f"{column.name}_band" if rules[column] else column.name for column in chosen]
    draft.values["derive"] = {name: rules[column] for name, column in zip(names, chosen, strict=True) if rules[column]}
    draft.values["segments"] = [as_written((name,)) for name in names]
    draft.guesses.append(
        f"Segments: {quoted(names, 25)}." if names else "No column suits as a segment. Add some to `segments`."
    )
    if copies:
        draft.guesses.append(f"Copies of the label or the prediction: {quoted(column.name for column in copies)}.")
    if left_out := [column for column in free if column not in {*chosen, *copies}]:
        left_out.sort(key=lambda column: not is_protected(column))
        draft.guesses.append(f"Not used as segments: {quoted((column.name for column in left_out), 25)}.")


def _suits(column: Column, classes: list[str]) -> bool:
    if last_words(column) in {*usual_names(), *_BOOKKEEPING} - {"class"} or column.temporal or is_code(column):
        return False
    # Within a band of some model's probability most rows have one class, and any model looks bad.
    is_probability = column.fractional and column.numbers is not None and column.numbers.is_between(0, 1).all()
    if is_probability and SCORE_WORD.search(words(column.name)):
        return False
    return not unsuitable(column, _MOST_VALUES, classes)


def _is_copy(draft: ConfigDraft, column: Column) -> bool:
    """In a segment that has one true class, precision is 1 or 0 whatever the model does."""
    label, prediction = draft.column("label"), draft.column("prediction")
    if len(column.values) > _MOST_VALUES:
        return False
    # A model that answers by sex alone is what the gate is there to show.
    if prediction and not is_protected(column) and are_copies(column, prediction):
        return True
    truths = draft.classes("label")
    if label is None or truths is None:
        flags = (draft.table[name] for name in draft.outputs)
        return any(are_copies(column, flag) for flag in flags if not flag.fractional)
    if explained(column.texts, truths) >= _COPY:
        return True
    # A coarser copy, such as the family of a species. Where nearly every row has its own label, anything seems one.
    return truths.n_unique() * 5 < label.rows and explained(truths, column.texts) == 1


def id_candidates(draft: ConfigDraft) -> list[str]:
    """Those that no sampled row lacks or repeats. Only a count of the whole table can confirm one."""
    unique = [
        column
        for column in draft.free()
        if is_id(column) and not column.fractional and len(column.values) == len(column.texts) > 1
    ]
    unique.sort(key=lambda column: (words(column.name) != "id", words(column.name) in ("idx", "inst", "row")))
    return [column.name for column in unique[:2]]


def point_out_the_rest(draft: ConfigDraft) -> None:
    """Columns that would change every number, and so are not acted on unasked."""
    free = draft.free()
    if "weight" not in draft.roles and (weights := hinted("weight", free)):
        draft.guesses.append(f"Column {named(weights[0])} is not used. If it weights the rows, set `columns.weight`.")
    for column in free:
        if len(column.values) <= 4 and {"train", "training"} & set(map(loose, column.values)):
            draft.guesses.append(f"Column {named(column)} marks training rows. Leave them out with `filter`.")
