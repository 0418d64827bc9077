"""Doubts about the classes that the table holds."""

import re
from collections.abc import Iterator

import polars as pl

from segmentgate.config.doubts import Doubt
from segmentgate.config.model import Config
from segmentgate.metrics.classes import NO_CLASS, POSITIVE
from segmentgate.metrics.estimator import Estimator
from segmentgate.metrics.measurements import Measurements
from segmentgate.metrics.registry import METRICS
from segmentgate.metrics.sets import SetEstimator
from segmentgate.phrases import quoted
from segmentgate.plan.classes import class_key

_MISSING = re.compile(r"n/?a|#n/a|<na>|nan|nat|null|none|nil|\\n|\?|-|missing|-100|-99+")
_LISTED = re.compile(r".+\|.+|\[.*\]|\{.*\}|\(['\"].*\)")
# Beside one of these, a word for a missing value is a class: no symptoms, or North America.
_SIBLINGS = {
    "none": {"mild", "moderate", "severe", "low", "medium", "high", "minor", "major", "partial", "some", "weak"},
    "na": {"eu", "apac", "emea", "latam", "anz", "mena", "za", "bw"},
}
# By their keys, in which `true` is 1 and `false` 0.
_OPPOSITES = {"1": "0", "yes": "no"}


def class_doubts(measured: Measurements) -> Iterator[Doubt]:
    for find in (_absent_positive, _no_shared_class, _suspect_classes, _merged_classes, _one_true_class):
        yield from find(measured)


def rests_on_labels(doubt: Doubt, config: Config) -> bool:
    return any(not METRICS[check.metric].uses_unlabeled or check.at for check in config.blocking_checks)


def labelled_cells(model: Estimator) -> pl.DataFrame:
    """Those that name classes, for every segment."""
    if isinstance(model, SetEstimator):
        return model.members.filter("labelled")
    return model.cells.filter(pl.col("label") != NO_CLASS)


def _absent_positive(measured: Measurements) -> Iterator[Doubt]:
    classes = measured.classes
    holders = " or ".join(role for role in ("label", "prediction") if role in measured.plan.config.roles)
    if not (holders and classes.binary) or (positive := classes.keys[POSITIVE]) in classes.found:
        return
    if {key.lower() for key in classes.found} != {_OPPOSITES.get(positive.lower())}:
        yield Doubt("positive_absent", f"No {holders} is {quoted([classes.names[POSITIVE]])}. Check `positive`.")


def _no_shared_class(measured: Measurements) -> Iterator[Doubt]:
    cells, names = labelled_cells(measured.model).filter(id=0), measured.classes.answers
    labels, predictions = (set(cells[side].unique()) - {NO_CLASS} for side in ("label", "prediction"))
    if not measured.plan.binary and labels and predictions and not labels & predictions:
        labelled, predicted = (quoted((names[n] for n in sorted(side)), most=3) for side in (labels, predictions))
        yield Doubt(
            "no_shared_class",
            f"No predicted class is among the labels: the labels are {labelled}, and the predictions are "
            f"{predicted}. Spell the classes alike in both columns, or `recode` them.",
        )


def _suspect_classes(measured: Measurements) -> Iterator[Doubt]:
    classes, multilabel = measured.classes, measured.plan.multilabel
    names = {key: name for key, name in zip(classes.keys, classes.names, strict=True) if key in classes.found}
    lowered = {key.lower() for key in names}
    for key, name in names.items():
        # A comma may be part of a name, unless it stands between other classes.
        members = {member.strip() for member in re.split("[,;]", key)}
        if _MISSING.fullmatch(key.lower()) and not _is_a_class(key, lowered, measured):
            facts = "counted as a class, and may be a missing value. Leave such values blank, or `recode` them to null."
        elif _LISTED.fullmatch(key) or (len(members) > 1 and members <= names.keys()):
            remedy = "Check `label_separator`." if multilabel else "Give each row one class."
            facts = f"counted as one class, and may be a list of them. {remedy}"
        else:
            continue
        yield Doubt("suspect_classes", f"{quoted([name])} {facts}", {"class": name})
    if multilabel and names.keys() == {"0", "1"}:
        yield Doubt(
            "suspect_classes",
            "The only classes are 0 and 1. If each list says for every class whether the row has it, list the classes "
            "that it has in its place.",
            {"class": "0"},
        )


def _is_a_class(key: str, others: set[str], measured: Measurements) -> bool:
    """Its siblings say so, and the model gets it right at times, which it does not with labels that went missing."""
    if others.isdisjoint(_SIBLINGS.get(key.lower(), ())):
        return False
    number = measured.classes.keys.index(key)
    right = labelled_cells(measured.model).filter(id=0, label=number, prediction=number)
    return not (measured.plan.labelled and right.is_empty())


def _merged_classes(measured: Measurements) -> Iterator[Doubt]:
    """A binary task has two classes, so spellings that were merged there cannot be a third."""
    if measured.plan.binary or measured.plan.case_sensitive:
        return
    label = pl.col("label")
    spellings = measured.counts.class_cells.select(label.drop_nulls().unique().sort())
    # Nobody tells two classes apart by `true` and `TRUE`.
    merged = spellings.filter(label.str.to_lowercase().is_duplicated(), ~class_key(label).is_in(["0", "1"]))
    for _, texts in merged.group_by(label.str.to_lowercase().alias("lowered"), maintain_order=True).agg(label).rows():
        yield Doubt(
            "merged_classes",
            f"The labels {quoted(texts, most=4)} differ only in letter case, and counted as the same class. "
            "Spell each class in one way, or set `case_sensitive: true`.",
            {"class": texts[0]},
        )


def _one_true_class(measured: Measurements) -> Iterator[Doubt]:
    blocking = [check.metric for check in measured.plan.blocking_checks]
    flattered = [name for name in dict.fromkeys(blocking) if METRICS[name].flattered_by_one_class]
    labels = labelled_cells(measured.model).filter(id=0)["label"].unique()
    if flattered and len(labels) == 1 and not measured.plan.multilabel:
        yield Doubt(
            "one_true_class",
            f"Every labelled row is {quoted([measured.classes.names[labels[0]]])}, which flatters "
            f"{' and '.join(flattered)}. Check that a join or a filter did not drop the other rows.",
        )
