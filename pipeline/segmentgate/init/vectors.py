"""A score for each class, in columns or in one list: where they are, and which belongs to which class."""

import re
from dataclasses import dataclass

import numpy as np
import polars as pl

from segmentgate.config.writing import as_yaml
from segmentgate.errors import InputError
from segmentgate.init.agreement import agree, are_whole, best_match, crossed, ranking
from segmentgate.init.draft import ConfigDraft, QuestionError
from segmentgate.init.names import SCORE_WORD, bare
from segmentgate.init.scores import MOST_REVERSED, assume_threshold
from segmentgate.phrases import quoted
from segmentgate.rows.profile import words
from segmentgate.rows.sample import Column

# The share of predictions that must be the class of the highest score, for that alone to give the order.
_EXACT = 0.99


@dataclass(frozen=True)
class Vectors:
    # A pattern with a star, or the name of a column of lists.
    name: str
    columns: list[Column]
    # What the star stands for in each column. A list has positions.
    members: list[str]
    scores: pl.DataFrame

    @property
    def listed(self) -> bool:
        return self.columns[0].lists is not None

    @property
    def are_probabilities(self) -> bool:
        rows = self.scores.drop_nulls().to_numpy()
        return bool((rows >= 0).all() and np.allclose(rows.sum(1), 1, atol=0.02))

    @property
    def are_ranked(self) -> bool:
        """From the highest down in every row, as ML.NET writes them, so that no score has a class of its own."""
        rows = self.scores.drop_nulls().to_numpy()
        # Of two, the first may just be that of a class that is always the likelier.
        may_be_ranks = are_whole(self.members) and (len(self.members) > 2 or self.members[0] != "0")
        return may_be_ranks and bool((np.diff(rows) <= 0).all())

    @property
    def highest(self) -> pl.Series:
        """Each row's position of the highest score, as text."""
        return self.scores.select(pl.concat_list(pl.all()).list.arg_max().cast(pl.String)).to_series()


def matching(pattern: str, columns: list[Column]) -> dict[str, Column]:
    """By what the star stands for."""
    start, _, end = pattern.partition("*")
    shaped = re.compile(f"{re.escape(start)}(.+){re.escape(end)}")
    return {match[1]: column for column in columns if (match := shaped.fullmatch(column.name))}


def find_vectors(draft: ConfigDraft, classes: list[str]) -> Vectors | None:
    if given := draft.roles.get("scores"):
        column = draft.find(given)
        found = _of_list(column) if column else _of_columns(given, matching(given, _numeric(draft)))
        if found is None:
            raise InputError(f"--scores {quoted([given])} is no column of lists, and matches no columns of numbers.")
        return found
    candidates = likely_vectors(draft, classes)
    draft.outputs |= {column.name for each in candidates for column in each.columns}
    if ranked := [each.name for each in candidates if each.are_ranked]:
        draft.guesses.append(f"The scores {quoted(ranked)} are in order of size, not of class, and are not used.")
    candidates = [each for each in candidates if each.name not in ranked]
    if ranked and not candidates and "prediction" not in draft.roles:
        raise InputError(
            f"the scores {quoted(ranked)} are in order of size in every row, so they do not say which class was "
            "predicted. Name that class's column with --prediction."
        )
    candidates = [each for each in candidates if each.are_probabilities] or candidates
    if "prediction" not in draft.roles and any(not each.highest.equals(candidates[0].highest) for each in candidates):
        readings = ((f"they are {quoted([each.name])}", ["--scores", each.name]) for each in candidates)
        raise QuestionError("cannot tell which are the model's scores.", *readings)
    return candidates[0] if candidates else None


def likely_vectors(draft: ConfigDraft, classes: list[str]) -> list[Vectors]:
    lists = (_of_list(column) for column in draft.free() if SCORE_WORD.search(words(column.name)))
    found = [each for each in (*_families(draft, classes), *lists) if each]
    found = [each for each in found if any(column.fractional for column in each.columns)]
    found = [each for each in found if len(each.members) >= len(classes) or each.are_ranked]
    return [each for each in found if each.are_probabilities or SCORE_WORD.search(words(each.name))]


def _numeric(draft: ConfigDraft) -> list[Column]:
    return [column for column in draft.free() if column.numbers is not None]


def _of_list(column: Column) -> Vectors | None:
    if column.lists is None or not column.lists.head(0).explode().dtype.is_numeric():
        return None
    lengths = column.lists.list.len().drop_nulls().mode()
    if not len(lengths) or lengths[0] < 2:
        return None
    scores = {str(place): column.lists.list.get(place, null_on_oob=True) for place in range(lengths[0])}
    return Vectors(column.name, [column], list(scores), pl.DataFrame(scores))


def _of_columns(pattern: str, members: dict[str, Column]) -> Vectors | None:
    if len(members) < 2:
        return None
    scores = pl.DataFrame({str(place): column.aligned for place, column in enumerate(members.values())})
    return Vectors(pattern, list(members.values()), list(members), scores)


def _families(draft: ConfigDraft, classes: list[str]) -> list[Vectors | None]:
    """Columns whose names differ only in a class, or in a number that counts from 0 or 1."""
    numeric, found = _numeric(draft), []
    first = re.compile("|".join([re.escape(classes[0]), re.escape(words(classes[0]) or classes[0]), "0", "1"]), re.I)
    places = ((column.name, match) for column in numeric for match in first.finditer(column.name))
    for pattern in dict.fromkeys(f"{name[: match.start()]}*{name[match.end() :]}" for name, match in places):
        members = matching(pattern, numeric)
        own = {name: members[name] for name, meant in _by_name(draft, list(members), classes).items() if meant}
        numbered = {name: members[name] for name in sorted(filter(str.isdecimal, members), key=int)}
        if len(own) == len(classes):
            whole = _of_columns(pattern, members)  # With classes that the model knows and no row has.
            found.append(whole if whole and whole.are_probabilities else _of_columns(pattern, own))
        elif len(numbered) <= len(classes):  # Ranked ones may stop at the best few.
            found.append(_of_columns(pattern, numbered))
    return found


def _by_name(draft: ConfigDraft, members: list[str], classes: list[str]) -> dict[str, str | None]:
    keys = dict(zip(draft.keys(classes), classes, strict=True))
    loosely = {words(bare(key)): name for key, name in keys.items()}
    loosely = loosely if len(loosely) == len(keys) and not are_whole(list(keys)) else {}
    named = zip(members, draft.keys(members), strict=True)
    return {member: keys.get(key) or loosely.get(words(member)) for member, key in named}


def class_order(draft: ConfigDraft, vectors: Vectors, classes: list[str]) -> list[str] | None:
    """The class of each score. None where the predictions show that these are not their scores."""
    if given := draft.values.pop("class_order", None):
        if len(given) != len(vectors.members):
            raise InputError(f"--class-order names {len(given)} classes for {len(vectors.members)} scores.")
        return list(given)
    by_name = _by_name(draft, vectors.members, classes)
    named = set(by_name.values()) >= set(classes)
    if not named and len(vectors.members) != len(classes):
        if "prediction" in draft.roles and "scores" not in draft.roles:
            return None
        raise InputError(
            f"{quoted([vectors.name])} holds {len(vectors.members)} scores, and the labels are {quoted(classes)}. "
            "Name the class of each score with --class-order, as in --class-order cat,dog,bird."
        )
    usual = [meant or member for member, meant in by_name.items()] if named else classes
    positions, keys = vectors.scores.columns, draft.keys(usual)
    predictions = draft.classes("prediction")
    answers = draft.classes("label") if predictions is None else predictions
    cells = crossed(vectors.highest, pl.Series(answers))
    best = best_match(cells, positions, keys)
    found = [usual[keys.index(best[position])] for position in positions]
    if predictions is not None:
        matched = cells.filter(pl.col("first").replace(best) == pl.col("second"))["rows"].sum()
        if found == usual and (named or agree(cells, best)):
            return usual
        if not named and matched >= _EXACT * float(cells["rows"].sum()):
            return found
        # A threshold far from a half leaves the highest score with one class.
        if named and not agree(cells, best):
            return usual
        if "scores" not in draft.roles:
            return None
    elif (found == usual and agree(cells, best)) or (named and not agree(cells, best)):
        return usual
    orders = [found, usual if usual != found else found[::-1]]
    raise QuestionError(
        f"cannot tell which class each score of {quoted([vectors.name])} belongs to. Most rows agree under the first.",
        *((f"they are those of {quoted(order)}", ["--class-order", as_yaml(order)]) for order in orders),
    )


def use_vectors(draft: ConfigDraft, vectors: Vectors, order: list[str]) -> None:
    draft.outputs |= {column.name for column in vectors.columns}
    draft.highest = vectors.highest.replace(dict(zip(vectors.scores.columns, draft.keys(order), strict=True)))
    if vectors.listed:
        draft.roles["scores"] = vectors.name
        draft.values |= {} if order == vectors.members else {"class_order": order}
        return
    exact = draft.keys(order) == draft.keys(vectors.members)
    alone = len(matching(vectors.name, list(draft.table.values()))) == len(order)
    by_class = {name: column.name for name, column in zip(order, vectors.columns, strict=True)}
    draft.roles["scores"] = vectors.name if exact and alone else by_class


def use_one_score(draft: ConfigDraft, vectors: Vectors, order: list[str]) -> None:
    """Of two probabilities, that of the positive class says it all."""
    keys, positive = draft.keys(order), draft.key(draft.values["positive"])
    if positive not in keys:
        raise InputError(f"{quoted([vectors.name])} holds no score of {quoted([positive])}. Check --positive.")
    place = keys.index(positive)
    name = f"{vectors.name}[{place}]" if vectors.listed else vectors.columns[place].name
    draft.outputs |= {column.name for column in vectors.columns}
    given, predictions = draft.roles.pop("scores", None), draft.classes("prediction")
    if not given and predictions is not None:
        area, _ = ranking(vectors.scores.to_series(place), predictions == positive)
        if area < 1 - MOST_REVERSED:
            draft.guesses.append(f"Column {quoted([name])} does not order the predictions, so it is not used.")
            return
    draft.roles["score"] = name
    if "prediction" not in draft.roles and "score_threshold" not in draft.values:
        assume_threshold(draft)
