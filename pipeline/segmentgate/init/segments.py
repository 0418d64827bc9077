"""The columns that describe a row: its segments, its id, and those that are only pointed out."""

import re

from segmentgate.config.fields import loose
from segmentgate.init.agreement import explained
from segmentgate.init.draft import ConfigDraft, named
from segmentgate.init.giveaways import COPY, MOST_VALUES, is_copy, results, tells_results
from segmentgate.init.names import SCORE_WORD, hinted, is_id, is_protected, last_words, usual_names
from segmentgate.phrases import quoted
from segmentgate.rows.profile import as_written, derivation, is_code, unsuitable, words
from segmentgate.rows.sample import Column

_MOST_SEGMENTATIONS = 6
_BINS = 3
# With fewer, an id is more likely a store's than a ticket's.
_LEAST_CLUSTERS = 10
# `NA` may be North America, and `None` or `Other` an answer.
_NO_ANSWER = re.compile(
    r"unk(nown)?|declined?( to \w+)?|refused|missing|n/a|\?|un(specified|disclosed|reported)|no (answer|response)"
    r"|prefers? not to \w+|not (known|specified|stated|reported|provided|disclosed|available|recorded|given)"
)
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
    copies = [column for column in suitable if is_copy(draft, column)]
    rights = results(draft)
    telling = [column for column in suitable if column not in copies and tells_results(draft, column, rights)]
    # A name that the table has already is not taken over.
    rules = {column: derivation(column, _BINS) for column in suitable if column not in (*copies, *telling)}
    rules = {column: rule for column, rule in rules.items() if not (rule and f"{column.name}_band" in draft.table)}
    plain, binned = ([column for column, rule in rules.items() if bool(rule) == kind] for kind in (False, True))
    protected = list(filter(is_protected, [*plain, *binned]))
    # One measurement at most, unless more are protected.
    others = [*plain, *([] if any(map(is_protected, binned)) else binned[:1])]
    others = others if draft.labelled or not protected else []  # Selection rates may rightly differ by any other.
    chosen = list(dict.fromkeys([*protected, *others]))[: max(_MOST_SEGMENTATIONS, len(protected))]
    names = [f"{column.name}_band" if rules[column] else column.name for column in chosen]
    draft.values["derive"] = {name: rules[column] for name, column in zip(names, chosen, strict=True) if rules[column]}
    draft.values["segments"] = [as_written((name,)) for name in names]
    draft.guesses.append(
        f"Segments: {quoted(names, 25)}." if names else "No column suits as a segment. Add some to `segments`."
    )
    if copies:
        draft.asides.append(f"Copies of the label or the prediction: {quoted(column.name for column in copies)}.")
    if telling:
        draft.guesses.append(
            f"Not segments, since they tell right rows from wrong: {quoted(column.name for column in telling)}. "
            "If one is known before the model answers, add it to `segments`."
        )
    if left_out := [column for column in free if column not in {*chosen, *copies, *telling}]:
        left_out.sort(key=lambda column: not is_protected(column))
        draft.asides.append(f"Not used as segments: {quoted((column.name for column in left_out), 25)}.")


def _suits(column: Column, classes: list[str]) -> bool:
    if last_words(column) in {*usual_names(), *_BOOKKEEPING} - {"class"} or column.temporal or is_code(column):
        return False
    # Within a band of some model's probability most rows have one class, and any model looks bad.
    is_probability = column.fractional and column.numbers is not None and column.numbers.is_between(0, 1).all()
    if is_probability and SCORE_WORD.search(words(column.name)):
        return False
    return not unsuitable(column, MOST_VALUES, classes)


def guess_unknown(draft: ConfigDraft) -> None:
    names = dict.fromkeys(name for columns in draft.config().segments for name in columns)
    values = {value for name in names if (column := draft.find(name)) for value in column.values}
    if unknown := sorted(
        text for text in values if _NO_ANSWER.fullmatch(text.lower().strip("()[]<>").replace("_", " "))
    ):
        draft.values["unknown"] = unknown
        draft.guesses.append(
            f"Unknown groups, which are judged but are never the highest or lowest: {quoted(unknown)}."
        )


def id_candidates(draft: ConfigDraft) -> list[str]:
    """Those that no sampled row lacks or repeats. Only a count of the whole table can confirm one."""
    unique = [
        column
        for column in draft.free()
        if is_id(column) and not column.fractional and len(column.values) == len(column.texts) > 1
    ]
    unique.sort(key=lambda column: (words(column.name) != "id", words(column.name) in ("idx", "inst", "row")))
    return [column.name for column in unique[:2]]


def suggest_cluster(draft: ConfigDraft, repeated: list[str]) -> None:
    """`repeated` are the columns that looked like the id, until the whole table was read."""
    truths, segments = draft.classes("label"), draft.values.get("segments", ())

    def shares_label(column: Column) -> bool:
        """As the answers to one ticket do. A copy of the label has no more values than there are classes."""
        if truths is None or not 5 * truths.n_unique() < len(column.values) < 0.8 * column.rows:
            return False
        return explained(column.texts, truths) >= COPY

    repeating = [
        column
        for column in draft.free()
        if _LEAST_CLUSTERS <= len(column.values) < column.rows == len(column.texts)
        and not (column.fractional or column.temporal or column.name in segments)
    ]
    found = [column for column in repeating if is_id(column) or (column.numbers is None and shares_label(column))]
    # Rows of one user are alike across that user's tickets too, so the coarsest id is the safest.
    found.sort(key=lambda column: (not is_id(column), len(column.values) <= MOST_VALUES, len(column.values)))
    if names := [*(column.name for column in found), *repeated]:
        draft.cluster = names[0]
        draft.guesses.append(
            f"Column {quoted(names[:1])} repeats. If its rows belong together, as several answers to one ticket do, "
            "the intervals are too narrow: uncomment `columns.cluster` in the draft."
        )


def point_out_the_rest(draft: ConfigDraft) -> None:
    """Columns that would change every number, and so are not acted on unasked."""
    free = draft.free()
    if "weight" not in draft.roles and (weights := hinted("weight", free)):
        draft.guesses.append(f"Column {named(weights[0])} is not used. If it weights the rows, set `columns.weight`.")
    for column in free:
        if len(column.values) <= 4 and {"train", "training"} & set(map(loose, column.values)):
            draft.guesses.append(f"Column {named(column)} marks training rows. Leave them out with `filter`.")
