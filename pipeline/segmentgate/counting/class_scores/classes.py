"""Tying `columns.scores` to a table: the columns that a pattern matches, and the length of its lists."""

import math
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import polars as pl

from segmentgate.counting.class_scores.layout import ClassScores, is_pattern, resolve
from segmentgate.counting.counter import Pass, naming_damage
from segmentgate.counting.counts import Counts
from segmentgate.counting.feeds import columns_of
from segmentgate.counting.rows import RowExpressions
from segmentgate.counting.spec import CountSpec
from segmentgate.counting.values import class_keys
from segmentgate.errors import InputError
from segmentgate.phrases import quoted
from segmentgate.sources.table import Chunk

_LENGTHS = "lengths"
_ENOUGH_ROWS = 1_000


def with_columns(spec: CountSpec, data: Any) -> CountSpec:
    """The spec that also reads the scores, from the predictions or from the baseline's table."""
    found, wanted, lookups = {}, dict(spec.wanted), list(spec.lookups)
    differ = len({str(scores) for scores, _ in spec.named_scores.values()}) > 1
    share_a_table = differ and all(each.name != "baseline" for each in lookups)
    # These play other parts, whatever pattern they fit. So do the columns of a model whose own pattern is narrower.
    taken = [*spec.roles.values(), *spec.id, *(name for name in spec.segment_columns if name not in spec.derive)]
    for role, (scores, place) in sorted(spec.named_scores.items(), key=lambda item: _breadth(item[1][0])):
        table = next((each for each in lookups if each.name == "baseline" and role != "score"), None)
        if table:
            names = partial(columns_of, replace(spec, source=table.source), spec.frames.get(table.name), table.id)
        else:
            names = partial(columns_of, spec, data, spec.wanted)
        others = [*taken, *((*table.id, *table.roles.values()) if table else ())]
        own = resolve(scores, spec.class_order, names, place, taken=others, case_sensitive=spec.positive.case_sensitive)
        if table:
            roles = {f"{role} {column}": column for column in own.columns}
            lookups[lookups.index(table)] = replace(table, roles={**table.roles, **roles})
            own = replace(own, columns=tuple(map(table.alias, roles)))
        else:
            wanted = dict.fromkeys(own.columns, place) | wanted
            taken += own.columns if share_a_table else ()
        found[role] = own
    return replace(spec, class_scores=found, wanted=wanted, lookups=tuple(lookups))


def _breadth(scores: str | Mapping[str, str]) -> float:
    return -len(scores) if is_pattern(scores) else -math.inf


def with_classes(spec: CountSpec, one_pass: Pass) -> CountSpec:
    """Lists without `class_order` have as many classes as most of the first lists have entries."""
    found = {
        role: _numbered(scores, spec.named_scores[role][1], spec, one_pass)
        for role, scores in spec.class_scores.items()
    }
    case_sensitive = spec.positive.case_sensitive
    scored = class_keys(found["score"].classes, case_sensitive) if "score" in found else None
    for (name, place), key in zip(
        spec.checked_classes.items(), class_keys(spec.checked_classes, case_sensitive), strict=True
    ):
        if scored and key not in scored:
            listed = quoted(found["score"].classes)
            raise InputError(f"{place}: the class {quoted([name])} has no score. Those that have are {listed}.")
    return replace(spec, class_scores=found)


def with_classes_of_sets(spec: CountSpec, one_pass: Pass) -> CountSpec:
    """The same for the scores of a multilabel task."""
    if not (sets := spec.sets):
        return spec
    found = {role: _numbered(sets.by_class[role], place, spec, one_pass) for role, (_, place) in sets.scores.items()}
    return replace(spec, sets=replace(sets, by_class={**sets.by_class, **found}))


def _numbered(scores: ClassScores, place: str, spec: CountSpec, one_pass: Pass) -> ClassScores:
    if scores.classes:
        return scores
    lengths = one_pass(partial(_Lengths, spec, scores)).tables[_LENGTHS][()]
    commonest = lengths.group_by("length").sum().sort("rows", "length")["length"].to_list()
    if not commonest:
        raise InputError(
            f"column {quoted(scores.columns)} ({place}) holds no list of numbers in any row that is kept. "
            'For a column of each class, give a pattern such as "p_*".'
        )
    return scores.numbered(commonest[-1])


class _Lengths:
    def __init__(self, spec: CountSpec, scores: ClassScores) -> None:
        self.spec, self.scores = spec, scores
        self.lengths = pl.DataFrame(schema={"length": pl.Int64, "rows": pl.Int64})

    @property
    def done(self) -> bool:
        return self.lengths["rows"].sum() >= _ENOUGH_ROWS

    def add(self, chunk: Chunk) -> None:
        with naming_damage(chunk):
            kept, _ = RowExpressions(self.spec, chunk).selection()
            for offset in range(0, chunk.rows, 10 * _ENOUGH_ROWS):
                rows = chunk.frame.slice(offset, 10 * _ENOUGH_ROWS).filter(kept)
                lengths = rows.select(length=self.scores.length(chunk)).filter(pl.col("length") > 0)
                counted = lengths.group_by("length").agg(rows=pl.len().cast(pl.Int64)).collect()
                self.lengths = pl.concat([self.lengths, counted])
                if self.done:
                    break

    def counts(self) -> Counts:
        return Counts({_LENGTHS: {(): self.lengths}})
