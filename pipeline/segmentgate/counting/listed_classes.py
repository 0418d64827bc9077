"""The classes of scores that come as lists, which only the rows can tell."""

from dataclasses import replace
from functools import partial

import polars as pl

from segmentgate.counting.counts import Counts
from segmentgate.counting.passes import Pass
from segmentgate.errors import InputError
from segmentgate.phrases import quoted
from segmentgate.plan.classes import class_keys
from segmentgate.plan.models import ClassScores
from segmentgate.plan.spec import CountSpec
from segmentgate.rows.class_scores.arrays import list_length
from segmentgate.rows.class_scores.layout import numbered
from segmentgate.rows.sinks import PreparedChunk

_LENGTHS = "lengths"
_ENOUGH_ROWS = 1_000


def with_classes(spec: CountSpec, one_pass: Pass) -> CountSpec:
    """Lists without `class_order` have as many classes as most of the first lists have entries."""
    unknown = (role for role, scores in spec.by_class.items() if not scores.classes)
    spec = replace(spec, by_class={**spec.by_class, **{role: _numbered(role, spec, one_pass) for role in unknown}})
    if "score" in spec.by_class:
        _refuse_unscored(spec)
    return spec


def _refuse_unscored(spec: CountSpec) -> None:
    classes, case_sensitive = spec.by_class["score"].classes, spec.positive.case_sensitive
    scored, checked = class_keys(classes, case_sensitive), class_keys(spec.needs.checked_classes, case_sensitive)
    for (name, place), key in zip(spec.needs.checked_classes.items(), checked, strict=True):
        if key not in scored:
            raise InputError(
                f"{place}: the class {quoted([name])} has no score. Those that have are {quoted(classes)}."
            )


def _numbered(role: str, spec: CountSpec, one_pass: Pass) -> ClassScores:
    scores, (_, place) = spec.by_class[role], spec.named_scores[role]
    lengths = one_pass(partial(_Lengths, spec, scores)).tables[_LENGTHS][()]
    if lengths.is_empty():
        raise InputError(
            f"column {quoted(scores.columns)} ({place}) holds no list of numbers in any row that is kept. "
            'For a column of each class, give a pattern such as "p_*".'
        )
    return numbered(scores, lengths.group_by("length").sum().sort("rows", "length")["length"][-1])


class _Lengths:
    def __init__(self, spec: CountSpec, scores: ClassScores) -> None:
        self.spec, self.scores = spec, scores
        self.lengths = pl.DataFrame(schema={"length": pl.Int64, "rows": pl.Int64})

    @property
    def done(self) -> bool:
        return self.lengths["rows"].sum() >= _ENOUGH_ROWS

    def add(self, rows: PreparedChunk) -> None:
        selection = rows.expressions
        length = list_length(self.scores, selection)
        for part in selection.slices(10 * _ENOUGH_ROWS):
            lengths = selection.only_kept(part).select(length=length).filter(pl.col("length") > 0)
            counted = lengths.group_by("length").agg(rows=pl.len().cast(pl.Int64)).collect()
            self.lengths = pl.concat([self.lengths, counted])
            if self.done:
                break

    def result(self) -> Counts:
        return Counts({_LENGTHS: {(): self.lengths}})
