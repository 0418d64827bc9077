"""A multilabel row's sets of classes, from lists, from delimited text, or from a column or a score for each class."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import polars as pl
import pyarrow as pa
from numpy.typing import NDArray

from segmentgate.errors import InputError
from segmentgate.phrases import quoted
from segmentgate.plan.classes import class_key, class_keys
from segmentgate.plan.columns import CLASS_COLUMNS, EMPTY_SET, ROLE_BITS, SET_MARKS, cooccurrence, kinds_of
from segmentgate.plan.models import Model
from segmentgate.plan.recoding import as_class
from segmentgate.plan.seen import Seen
from segmentgate.plan.spec import CountSpec, Sets
from segmentgate.rows.class_scores.arrays import score_array
from segmentgate.rows.limits import refuse_many_classes
from segmentgate.rows.reader import ChunkReader
from segmentgate.rows.values import as_text, is_text, texts_of

_THRESHOLD = "threshold of the {}"
# From so many lists it shows whether they are sets or vectors, and more than the second number tell no more.
_TELLING_LISTS, _ENOUGH_LISTS = 10, 1_000
# How the first class starts where Python, JSON, NumPy or PostgreSQL printed the list.
_PRINTED = r"""^[\[{]\s*(['"\]}]|-?\d[\d\s,.]*[\]}]?$)"""


class _Members(NamedTuple):
    """One role's classes, as each one's row and its place in `texts`. A row whose set is `missing` has none."""

    rows: NDArray[Any]
    places: NDArray[Any]
    texts: list[str]
    missing: NDArray[np.bool_]


@dataclass(frozen=True)
class SetReader:
    """`used` learns the entries of `recode` that the rows use."""

    reader: ChunkReader
    sets: Sets
    used: set[Seen]

    @property
    def spec(self) -> CountSpec:
        return self.reader.spec

    @property
    def roles(self) -> list[str]:
        return [role for role in CLASS_COLUMNS if role in self.spec.roles or role in self.spec.by_class]

    def columns(self, threshold: Callable[[Model], pl.Expr]) -> dict[str, pl.Expr]:
        """What `read` takes."""
        thresholds = {
            _THRESHOLD.format(model.prediction): threshold(model) for model in self.spec.models if model.named_scores
        }
        return {role: self._column(role) for role in self.roles} | thresholds

    def _column(self, role: str) -> pl.Expr:
        reader = self.reader
        if (each := self.spec.by_class.get(role)) and role in self.spec.named_scores:
            return score_array(each, reader)
        if each:
            return pl.struct(reader.column(name)[0].alias(str(place)) for place, name in enumerate(each.columns))
        name = self.spec.roles[role]
        column, dtype = reader.column(name, lists=True)
        if isinstance(dtype, pl.List):
            return column
        if self.sets.separator is None:
            if reader.chunk.frame.select(column.is_null().all()).collect().item():  # Nulls alone show no type.
                return pl.repeat(None, pl.len(), dtype=pl.List(pl.String))
            raise InputError(
                f"{reader.where(name)} holds single values, and a multilabel task needs sets. If they are lists "
                'written as text, set `label_separator`, such as "|". For one class a row, set `task: multiclass`.'
            )
        return (column.cast(pl.String) if is_text(dtype) else as_text(column, dtype)).str.split(self.sets.separator)

    def read(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Each role becomes a mark that compares whole sets. The lists `class` and `kind` hold the row's classes."""
        members = {role: self._members(role, rows) for role in self.roles}
        self._refuse_unshared(members)
        row, spelling, kind, texts = _merged(members, self.spec.positive.case_sensitive)
        kinds = kinds_of(len(self.spec.models) > 1)
        by_kind = np.bincount(row * 8 + kind, minlength=8 * rows.height).reshape(-1, 8)
        marks = {role: _marks(role, by_kind, own.missing) for role, own in members.items()}
        ends = np.concatenate([[0], np.cumsum(np.bincount(row, minlength=rows.height))])
        classes = pa.DictionaryArray.from_arrays(spelling.astype(np.int32), pa.array(texts, pa.large_string()))
        lists = {"class": _lists(ends, classes), "kind": _lists(ends, pa.array(kind))}
        counts = {cooccurrence(each): pl.Series(by_kind[:, each].astype(np.uint16)) for each in kinds}
        return rows.drop(map(_THRESHOLD.format, self.spec.named_scores)).with_columns(**marks, **lists, **counts)

    def _members(self, role: str, rows: pl.DataFrame) -> _Members:
        column = rows[role]
        if role not in self.spec.by_class:
            return self._of_lists(role, column)
        if column.dtype == pl.Struct:
            held, missing = self._of_indicators(role, column.struct.unnest())
        else:
            scores = column.to_numpy().reshape(-1, len(self.spec.by_class[role].classes))
            # In the scores' own precision, as for one score.
            held = scores >= rows[_THRESHOLD.format(role)].to_numpy().astype(scores.dtype)[:, None]
            missing = np.isnan(scores).any(1)
        holders, places = np.nonzero(held & ~missing[:, None])
        return _Members(holders, places, list(self.spec.by_class[role].classes), missing)

    def _spelled(self, role: str, name: str, values: pl.Series) -> pl.DataFrame:
        """Each value as it is `written`, and the `text` of its class, which is null for a missing value."""
        written, recoding = texts_of(values), self.spec.recodings.get(role)
        if recoding:
            self.used.update(recoding.used(written))
        in_csv = bool(self.reader.chunk.provenance(name).separator)
        return written.to_frame("written").with_columns(text=as_class(pl.col("written"), recoding, in_csv))

    def _of_lists(self, role: str, lists: pl.Series) -> _Members:
        """A missing value among the classes makes the set missing. A blank one is nothing."""
        name, lengths = self.spec.roles[role], lists.list.len().fill_null(0).to_numpy()
        values = lists.filter(pl.Series(lengths > 0)).explode() if lengths.any() else pl.Series(dtype=pl.String)
        distinct = values.unique()
        spelled = self._spelled(role, name, distinct)
        refuse_many_classes(spelled["text"], name)
        self._refuse_printed(name, spelled["written"])
        is_blank = spelled["written"].is_null() & distinct.is_not_null() & is_text(values.dtype)
        texts = spelled["text"].drop_nulls().to_list()
        # Each value gets its place in `texts`, or one of these two past their end.
        blank, absent = len(texts), len(texts) + 1
        named = spelled["text"].is_not_null().to_numpy()
        numbers = np.where(named, np.cumsum(named) - 1, np.where(is_blank.to_numpy(), blank, absent))
        table = pl.DataFrame({"value": distinct, "place": numbers.astype(np.int32)})
        places = values.to_frame("value").join(table, "value", "left", nulls_equal=True, maintain_order="left")
        rows, place = np.repeat(np.arange(len(lists)), lengths), places["place"].to_numpy()
        missing = lists.is_null().to_numpy(writable=True)
        if len(texts) < len(distinct):
            missing[rows[place == absent]] = True
            kept = (place < blank) & ~missing[rows]
            rows, place = rows[kept], place[kept]
        members = _Members(rows, place, texts, missing)
        if values.dtype == pl.Boolean or _are_vectors(members):
            raise InputError(
                f"{self.reader.where(name)} holds lists of one length that seem to be padded or, like lists of 0 and "
                "1, to say for each class whether the row has it. List only the classes that it has, or write a "
                'column for each and name them as in "y_*".'
            )
        return members

    def _refuse_printed(self, name: str, written: pl.Series) -> None:
        """`[]` would be a class, which a model that predicts nothing gets right."""
        printed = written.filter(written.str.contains(_PRINTED))
        if len(printed) and not self.reader.column(name, lists=True)[1].is_nested():
            raise InputError(
                f"{self.reader.where(name)} holds printed lists, whose brackets would be part of classes such as "
                f"{quoted(printed.sort(), most=3)}. Write only the classes with `label_separator` between them, or "
                "store lists in Parquet or JSON Lines."
            )

    def _of_indicators(self, role: str, columns: pl.DataFrame) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
        """Whether each row has each class, and whether it lacks an answer for any."""
        held, missing = np.zeros(columns.shape, bool), np.zeros(columns.height, bool)
        for place, (name, column) in enumerate(zip(self.spec.by_class[role].columns, columns, strict=True)):
            distinct = column.unique()
            keys = self._spelled(role, name, distinct).select(class_key(pl.col("text"))).to_series()
            if len(others := keys.filter(~keys.is_in(["0", "1"]))):
                raise InputError(
                    f"{self.reader.where(name)} holds {quoted(others.sort(), most=3)}, and a class's column holds 0 or "
                    "1. Name scores in `columns.scores`, `recode` other values, or narrow the pattern."
                )
            held[:, place] = column.is_in(distinct.filter(keys == "1").implode()).fill_null(False).to_numpy()
            if keys.has_nulls():
                missing |= column.is_in(distinct.filter(keys.is_null()).implode(), nulls_equal=True).to_numpy()
        return held, missing

    def _refuse_unshared(self, members: dict[str, _Members]) -> None:
        """Where each class has a column, a class without one could never be predicted, or never be verified."""
        by_class, case_sensitive = self.spec.by_class, self.spec.positive.case_sensitive
        for predicted in (role for role in members if role != "label" and "label" in members):
            for role, other in ((predicted, "label"), ("label", predicted)):
                if role not in by_class:
                    continue
                known, texts = set(class_keys(by_class[role].classes, case_sensitive)), members[other].texts
                keyed = zip(texts, class_keys(texts, case_sensitive), strict=True)
                if lacking := sorted(text for text, key in keyed if key not in known):
                    what = "score" if role in self.spec.named_scores else f"column of the {role}"
                    raise InputError(
                        f"the class {quoted(lacking, most=3)} of the {other} has no {what}: those are for "
                        f"{quoted(by_class[role].classes, most=8)}. Add it, or spell the classes alike."
                    )


def _are_vectors(members: _Members) -> bool:
    """Read as sets, [0, 1, 0] and [1, 0, 0] are equal, and any model would be right. It is right about padding too."""
    lengths = np.bincount(members.rows)
    lengths = lengths[lengths > 0][:_ENOUGH_LISTS]
    if len(lengths) < _TELLING_LISTS:
        return False
    width = np.bincount(lengths).argmax()
    if (lengths == width).mean() < 0.9:
        return False
    classes, numbers = np.unique(class_keys(members.texts), return_inverse=True)
    lists = numbers[members.places[: lengths.sum()]][np.repeat(lengths == width, lengths)].reshape(-1, width)
    if width == 2 and set(classes) == {"0", "1"}:
        return len(np.unique(lists, axis=0)) > 1
    # Most lists repeat a value, and only the marks for yes and no are ever repeated, or that for not known.
    rising = np.sort(lists)
    repeats = rising[:, 1:] == rising[:, :-1]
    marks = classes[np.unique(rising[:, 1:][repeats])]
    return bool(repeats.any(1).mean() > 0.5) and sum(not mark.startswith("-") for mark in marks) <= 2


def _merged(
    members: dict[str, _Members], case_sensitive: bool
) -> tuple[NDArray[Any], NDArray[Any], NDArray[Any], list[str]]:
    """Each class of each row once: the row, its spelling's place in the texts, and the bits of the roles that hold it.

    One sort of packed numbers does it. The label's spelling stands, and of several the first in order.
    """
    texts = sorted({text for own in members.values() for text in own.texts})
    spellings = {text: place for place, text in enumerate(texts)}
    classes = np.unique(np.array(class_keys(texts, case_sensitive), object), return_inverse=True)[1]
    width = len(texts).bit_length()
    packed = []
    for role, own in members.items():
        spelling = np.array([spellings[text] for text in own.texts], np.int64)
        tail = (classes[spelling] << 2 | CLASS_COLUMNS.index(role)) << width | spelling
        packed.append(own.rows.astype(np.int64) << (2 * width + 2) | tail[own.places])
    ordered = np.sort(np.concatenate(packed))
    starts = np.flatnonzero(np.diff(ordered >> (width + 2), prepend=-1))
    bits = np.array([ROLE_BITS[role] for role in CLASS_COLUMNS], np.uint8)[ordered >> width & 3]
    first = ordered[starts]
    return first >> (2 * width + 2), first & (2**width - 1), np.bitwise_or.reduceat(bits, starts), texts


def _marks(role: str, by_kind: NDArray[Any], missing: NDArray[np.bool_]) -> pl.Series:
    """A mark equals the label's exactly where the set does."""
    holds, labelled = (np.arange(8) & ROLE_BITS[each] > 0 for each in (role, "label"))
    filled, differs = (by_kind[:, kinds].any(1) for kinds in (holds, holds != labelled))
    places = pl.Series(np.where(filled, 1 + differs, SET_MARKS.index(EMPTY_SET)).astype(np.uint8))
    return places.set(pl.Series(missing), None).cat.to(pl.Enum(SET_MARKS))


def _lists(ends: NDArray[Any], values: pa.Array) -> pl.Series:
    return pl.Series(pa.LargeListArray.from_arrays(pa.array(ends, pa.int64()), values))
