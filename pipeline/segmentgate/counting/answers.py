"""The classes of the labels and the commonest other answers, found before free text is counted."""

from dataclasses import replace
from functools import partial

import polars as pl

from segmentgate.counting.counts import Counts, summed
from segmentgate.counting.passes import Pass
from segmentgate.plan.answers import NAMED_ANSWERS, KnownAnswers
from segmentgate.plan.columns import CLASS_COLUMNS
from segmentgate.plan.spec import CountSpec
from segmentgate.rows.limits import refuse_many_classes
from segmentgate.rows.sinks import PreparedChunk

_TEXTS = "texts"
_SCHEMA = {"is_label": pl.Boolean(), "text": pl.String(), "rows": pl.Int64()}
_SLICE_ROWS = 500_000
# An answer that is too rare to be among so many goes unnamed, and is counted all the same.
_REMEMBERED = 5_000


def with_answers(spec: CountSpec, one_pass: Pass) -> CountSpec:
    if spec.answers or not spec.named_answers or spec.class_roles == ["label"]:
        return spec
    texts = one_pass(partial(_Texts, spec)).tables[_TEXTS][()]
    labels, answers = texts.filter("is_label")["text"], texts.filter(is_label=False)
    return replace(spec, answers=KnownAnswers.of(labels, answers, spec.named_answers, spec.positive.case_sensitive))


def without_free_text(counts: Counts, case_sensitive: bool) -> Counts:
    """Stored counts, as they would have been counted with `other_answers: wrong`."""
    whole, answering = counts.cells[()], CLASS_COLUMNS[1:]
    answers = whole.unpivot(answering, index="rows", value_name="text")
    known = KnownAnswers.of(whole["label"], answers, NAMED_ANSWERS, case_sensitive)

    def folded(table: pl.DataFrame) -> pl.DataFrame:
        return table.with_columns(known.folded(pl.col(name)).alias(name) for name in answering)

    tables = {
        name: {columns: summed(folded(table), columns) for columns, table in own.items()}
        for name, own in counts.tables.items()
        if () in own and set(answering) <= set(own[()].columns)
    }
    return replace(counts, tables={**counts.tables, **tables})


class _Texts:
    done = False

    def __init__(self, spec: CountSpec) -> None:
        self.spec = spec
        self.texts = pl.DataFrame(schema=_SCHEMA)

    def add(self, prepared: PreparedChunk) -> None:
        expressions, roles = prepared.expressions, self.spec.class_roles
        values = {role: expressions.classes(role).alias(role) for role in roles}
        rows = expressions.stands_for.sum() if "count" in self.spec.roles else pl.len()
        for part in expressions.slices(_SLICE_ROWS) if prepared.account.selected else ():
            kept = expressions.only_kept(part)
            counted = pl.collect_all(kept.group_by(value).agg(rows=rows.cast(pl.Int64)) for value in values.values())
            for role, own in zip(roles, counted, strict=True):
                common = own if role == "label" else own.top_k(_REMEMBERED, by="rows")
                text = expressions.formatters[role](pl.col(role))
                self._add(common.select(is_label=pl.lit(role == "label"), text=text, rows="rows").drop_nulls())
            refuse_many_classes(self.texts.filter("is_label")["text"], self.spec.roles.get("label", ""))

    def _add(self, found: pl.DataFrame) -> None:
        texts = summed(pl.concat([self.texts, found]), ())
        self.texts = pl.concat([texts.filter("is_label"), texts.filter(is_label=False).top_k(_REMEMBERED, by="rows")])

    def result(self) -> Counts:
        return Counts({_TEXTS: {(): self.texts}})
