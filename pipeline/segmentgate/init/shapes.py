"""Tables that are nearly right. Each is refused by its cause, which a later step would only trip over."""

import polars as pl

from segmentgate.errors import InputError
from segmentgate.init.draft import ConfigDraft, QuestionError, named
from segmentgate.init.names import SCORE_WORD, hinted
from segmentgate.phrases import quoted
from segmentgate.rows.profile import words
from segmentgate.rows.sample import Column

# A column holds numbers if this share of its values does.
_MOSTLY = 0.9


def refuse_repeated_header(texts: dict[str, pl.Series]) -> None:
    """A CSV's reader drops such a row. In a table that was made from joined CSVs, it is a row like any other."""
    own = [column == name for name, column in texts.items()]
    if len(own) > 1 and pl.select(pl.sum_horizontal(map(pl.lit, own)).max()).item() > max(len(own) / 2, 1):
        raise InputError(
            f"a row repeats the header ({quoted(texts, 3)}), as where files were joined end to end. "
            "Remove such rows, or name the folder of the files themselves."
        )


def check_spoiled_scores(draft: ConfigDraft) -> None:
    """Scores with a `?` among them. Beside a prediction they can be done without."""
    needed = [column for role in ("score", "prediction") if (column := draft.column(role))]
    free = draft.free()
    likely = [*hinted("score", free), *(column for column in free if SCORE_WORD.search(words(column.name)))]
    for column in dict.fromkeys([*needed, *likely]):
        if not (odd := _no_numbers(column)):
            continue
        cause = f"{named(column)} holds {quoted(odd, 3)}, which is not a number like the others"
        if column in needed or "prediction" not in draft.roles:
            raise InputError(f"column {cause}. Correct it, or leave it blank.")
        draft.outputs.add(column.name)
        draft.guesses.append(f"Column {cause}, so it is not used. Correct it, or leave it blank.")


def _no_numbers(column: Column) -> list[str]:
    """The other values of a column that holds mostly fractions."""
    if column.aligned is not None or column.lists is not None:
        return []
    texts = column.texts.drop_nulls()
    is_number = texts.str.contains(r"^[-+]?\d*[.,]?\d+([eE][-+]?\d+)?%?$")
    if not texts.str.contains(r"^0?[.,]\d|\d%$").any() or is_number.sum() < _MOSTLY * len(texts):
        return []
    return texts.filter(~is_number).unique().sort().to_list()


def ask_about_lists_of_one(draft: ConfigDraft) -> None:
    """Only a sample was seen, so the first entry is not taken unasked. Lists on both sides are sets."""
    label, answer = draft.column("label"), draft.column("prediction")
    if draft.values.get("task") == "multilabel" or "label_separator" in draft.values:
        return
    pairs = [("label", label, answer), ("prediction", answer, label)]
    if answer is None and "scores" not in draft.roles:
        pairs = [("score", draft.column("score"), label)]
        pairs += [
            ("score", column, label) for column in draft.free() if column.fractional and "score" not in draft.roles
        ]
    for role, column, other in pairs:
        if column is None or column.lists is None or column.lists.list.len().max() != 1:
            continue
        if other is None or (other.lists is None and not any("|" in value for value in other.values)):
            raise QuestionError(
                f"column {named(column)} holds lists of one value, and a single value is needed.",
                ("no list is longer", [f"--{role}", f"{column.name}[0]"]),
            )
