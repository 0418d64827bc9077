"""Which classes the counts hold, and whether they fit the task."""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import accumulate

import polars as pl

from segmentgate.counting.counts import Counts
from segmentgate.errors import InputError
from segmentgate.phrases import quoted, suggestion
from segmentgate.plan.answers import OTHER_ANSWERS
from segmentgate.plan.classes import class_key, class_keys
from segmentgate.plan.columns import CLASS_COLUMNS, NOT_POSITIVE
from segmentgate.plan.plan import Plan
from segmentgate.rows.limits import SCORES_ADVICE, refuse_many_classes

# The class of a metric that takes all classes together, and the label of an unlabeled row.
NO_CLASS = -1
POSITIVE = 1


@dataclass(frozen=True)
class Classes:
    """Classes by number, spelled as the data spells them. In a binary task they are the negative and the positive."""

    names: list[str]
    keys: list[str]
    # The keys that this run's labels or predictions hold.
    found: frozenset[str]
    binary: bool
    case_sensitive: bool = False
    # Whether only the labels' keys are `found`. Any other answer then has the number after the last class's.
    of_labels: bool = False

    @property
    def answers(self) -> list[str]:
        """The name of each number that a prediction may have."""
        return [*self.names, OTHER_ANSWERS] if self.of_labels else self.names

    def of_run(self, counts: Counts) -> "Classes":
        """For a baseline run, whose own labels say which of its answers are classes."""
        if not self.of_labels:
            return self
        labels = counts.class_cells["label"].drop_nulls().unique()
        return replace(self, found=frozenset(class_keys(labels, self.case_sensitive)))

    def number(self, text: pl.Expr) -> pl.Expr:
        key = class_key(text, self.case_sensitive)
        if self.binary:
            return (key == self.keys[POSITIVE]).cast(pl.Int32)
        if self.of_labels:
            numbers = {self.keys[number]: number for number in self.found_numbers}
            return key.replace_strict(numbers, default=len(self.keys), return_dtype=pl.Int32)
        return key.replace_strict(self.keys, range(len(self.keys)), return_dtype=pl.Int32)

    def numbers(self, texts: Iterable[str]) -> list[int]:
        return sorted({self.keys.index(key) for key in class_keys(texts, self.case_sensitive)})

    @property
    def found_numbers(self) -> list[int]:
        return [number for number, key in enumerate(self.keys) if key in self.found]

    def name(self, number: pl.Expr) -> pl.Expr:
        """As findings and metrics show it: a binary task has no per-class results."""
        names = {} if self.binary else dict(enumerate(self.names))
        return number.replace_strict(names, default=None, return_dtype=pl.String)


def find_classes(counts: Counts, plan: Plan, baseline: Counts | None = None) -> Classes:
    columns = plan.class_sources
    # What a threshold predicts is spelled by the config, so it says nothing of the data's classes.
    spellings = _spellings(counts, plan).filter(pl.col("part").is_in(list(columns)) | plan.multilabel)
    _refuse_scores(spellings, plan)
    spelled = dict(spellings.unique("key", keep="first", maintain_order=True).select("key", "text").iter_rows())
    found = frozenset(spellings.filter(pl.col("part") != "baseline")["key"])
    if plan.binary:
        return _binary(spelled, spellings, found, plan)
    for parts in accumulate([part] for part in columns):
        texts = spellings.filter(pl.col("part").is_in(parts))["text"]
        refuse_many_classes(texts, columns[parts[-1]], of_answers=parts[-1] != "label")
    if plan.other_answers_wrong and OTHER_ANSWERS in found:
        raise InputError(
            f"the label {quoted([OTHER_ANSWERS])} stands for what is no class. `recode` it to another name."
        )
    earlier = dict(_spellings(baseline, plan).select("key", "text").reverse().iter_rows()) if baseline else {}
    named = [name for check in plan.checks for name in check.classes or ()]
    spelled = dict(zip(class_keys(named, plan.case_sensitive), named, strict=True)) | earlier | spelled
    keys = sorted(spelled, key=_natural_order)
    return Classes([spelled[key] for key in keys], keys, found, False, plan.case_sensitive, plan.other_answers_wrong)


def stray_answers(counts: Counts, plan: Plan) -> pl.DataFrame:
    """The model's answers that are no class of the labels, the commonest first, with their `rows` and `share`."""
    cells, rows = counts.class_cells, pl.col("rows")
    labels = class_keys(cells["label"].drop_nulls().unique(), plan.case_sensitive)
    answers = cells.filter(pl.col("fault").is_null()).group_by(text="prediction").agg(rows.sum())
    keyed = answers.sort("rows", "text").group_by(key=class_key(pl.col("text"), plan.case_sensitive))
    shared = keyed.agg(pl.last("text"), rows.sum()).with_columns(share=rows / rows.sum())
    return shared.filter(~pl.col("key").is_in(labels)).sort("rows", "text", descending=[True, False]).drop("key")


def _natural_order(key: str) -> tuple[float, str]:
    return float(key) if re.fullmatch(r"-?\d+", key) else math.inf, key


def _spellings(counts: Counts, plan: Plan) -> pl.DataFrame:
    """Each spelling of each class, the labels' commonest first."""
    cells = counts.class_cells
    return pl.concat(
        cells.filter(pl.col(part) != NOT_POSITIVE)
        .group_by(text=part)
        .agg(pl.col("rows").sum())
        .sort("rows", "text", descending=[True, False])
        .with_columns(part=pl.lit(part), key=class_key(pl.col("text"), plan.case_sensitive))
        for part in (["label"] if plan.other_answers_wrong else CLASS_COLUMNS)
    )


def _refuse_scores(spellings: pl.DataFrame, plan: Plan) -> None:
    labels = spellings.filter(part="label")["key"].to_list() + class_keys([plan.positive], plan.case_sensitive)
    fractions = spellings.filter(pl.col("key").str.contains(r"^-?\d*[.,]\d+(e-\d+)?$|^\de-\d+$"))
    # Classes such as 1.1 and 1.10 are fine where the labels have them too.
    if not fractions.filter(part="label").height and (stray := fractions.filter(~pl.col("key").is_in(labels))).height:
        part = stray["part"][0]
        advice = SCORES_ADVICE
        if not plan.binary:
            advice = "If these are probabilities, write the predicted class as a column of its own."
        elif part == "baseline":
            advice = "For scores, use `baseline.score` and its `score_threshold`."
        raise InputError(
            f"column {quoted([plan.class_sources[part]])} holds fractions that are not among the labels: "
            f"{quoted(stray.filter(part=part)['text'], most=3)}. {advice}"
        )


def _binary(spelled: dict[str, str], spellings: pl.DataFrame, found: frozenset[str], plan: Plan) -> Classes:
    (positive,) = class_keys([plan.positive], plan.case_sensitive)
    others = [key for key in spelled if key != positive]
    if len(others) > 1:
        raise InputError(_too_many_classes(list(spelled.values()), spellings, plan))
    name = spelled.get(positive, plan.positive.strip())
    opposite = {"1": "0", "0": "1", "true": "false", "false": "true"}.get(name.lower(), f"not {name}")
    negative = spelled[others[0]] if others else opposite
    keys = [*class_keys([negative], plan.case_sensitive), positive]
    return Classes([negative, name], keys, found, True, plan.case_sensitive)


def _too_many_classes(names: list[str], spellings: pl.DataFrame, plan: Plan) -> str:
    held = "; ".join(
        f"column {quoted([column])} holds {quoted(texts)}"
        for part, column in plan.class_sources.items()
        if (texts := sorted(spellings.filter(part=part).unique("key", keep="first")["text"]))
    )
    if len(names) == 2:
        remedy = f"Set `positive` to the class to find. {suggestion(plan.positive, sorted(names))}"
    else:
        remedy = "Spell the classes alike or `recode` them, leave missing ones blank, or set `task: multiclass`."
    return f"a binary task has one class besides `positive` ({quoted([plan.positive])}), but {held}. {remedy}"
