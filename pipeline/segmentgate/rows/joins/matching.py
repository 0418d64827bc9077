"""One part of a join: every row of every table that has one of some ids. A prediction never becomes two."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import polars as pl

from segmentgate.errors import InputError
from segmentgate.phrases import quoted
from segmentgate.plan.classes import class_key
from segmentgate.plan.columns import ABSENT, LISTED, PRESENT
from segmentgate.plan.spec import CountSpec
from segmentgate.rows.joins.ids import example, key_names, places, shared, span
from segmentgate.rows.joins.shares import Share, Tally, stacked
from segmentgate.rows.joins.sides import EVERY_ID, IN_SCOPE, KEPT, REPORTED, Side
from segmentgate.rows.row_sources import PREDICTIONS
from segmentgate.rows.values import as_text, each_distinct
from segmentgate.sources.table import Provenance, raw

# Marks the ids whose rows in a second table break the rule for repeats.
_DISPUTED = "disputed"
# The rows without a label row are one cluster, where the clusters come with the labels.
_NO_CLUSTER = "(no label)"


@dataclass(frozen=True)
class Matcher:
    # The predictions come first.
    sides: Sequence[Side]
    drops_copies: bool
    cluster: str | None

    @property
    def keys(self) -> list[str]:
        return key_names(self.sides[0].id)

    def match(self, items: Iterable[Share | Tally]) -> list[Share | Tally]:
        tally, tables = self._sorted(items)
        own = stacked(tables[PREDICTIONS])
        ids, every_id = self._ids(own), self._ids(tables[EVERY_ID])
        if any(tables.values()):
            types = next(share.rows.select(self.keys).schema for shares in tables.values() for share in shares)
            ids, every_id = ids.cast(types), every_id.cast(types)
        if ids.height:
            tally.examples[PREDICTIONS, "any"] = example(ids)
        for kind, keys in (("kept", ids), ("every", every_id)):
            if keys.height and any(side.lacks for side in self.sides):
                tally.widen((PREDICTIONS, kind), span(keys))
        found = {side.name: self._look_up(side, tables[side.name], ids, every_id, tally) for side in self.sides[1:]}
        kept = self._kept(own, ids, found, tally)
        borrowed: dict[str, Provenance] = {}
        lent = []
        for side in self.sides[1:]:
            rows = found[side.name]
            if _DISPUTED in rows:
                side.note(tally, "disputed", ids.filter(rows[_DISPUTED] & kept))
            if side.lookup and side.lookup.absent:
                tally.counts[side.name, "unlisted"] += int((rows[IN_SCOPE].is_null() & kept).sum())
            lent += self._lent(side, rows)
            borrowed |= _provenances(side, tables[side.name])
        joined, start = [], 0
        for share in own:
            size = share.rows.height
            rows = share.rows.with_columns(column.slice(start, size) for column in lent).drop(self.keys)
            rows = rows if kept.all() else rows.filter(kept.slice(start, size))
            for side in self.sides[1:]:
                if side.lookup and side.lookup.fallback:
                    label, own_label = (
                        comparable_texts(rows[raw(name)]) for name in (side.lookup.alias("label"), side.lookup.fallback)
                    )
                    rows = rows.with_columns(_without_blanks(label).fill_null(own_label).alias(label.name))
                if side.compared:
                    tally.counts[side.name, "other labels"] += _with_other_labels(rows, side)
                    rows = rows.drop(map(raw, side.compared))
            joined += [replace(share, rows=rows, borrowed=borrowed)] if rows.height else []
            start += size
        return [tally, *joined]

    def _sorted(self, items: Iterable[Share | Tally]) -> tuple[Tally, dict[str, list[Share]]]:
        """By table. Where any of them has its ids as text, all do."""
        tally, shares = Tally(), []
        for item in items:
            if isinstance(item, Tally):
                tally.add(item)
            else:
                shares.append(item)
        texts = [name for name in self.keys if any(share.rows[name].dtype == pl.String for share in shares)]
        tables: dict[str, list[Share]] = {side.name: [] for side in self.sides} | {EVERY_ID: []}
        for share in shares:
            rows = share.rows.cast(dict.fromkeys(texts, pl.String)) if texts else share.rows
            tables[share.table].append(replace(share, rows=rows))
        return tally, tables

    def _ids(self, shares: list[Share]) -> pl.DataFrame:
        if not shares:
            return pl.DataFrame(schema=dict.fromkeys(self.keys, pl.Int64))
        return pl.concat(share.rows.select(self.keys) for share in shares)

    def _look_up(
        self, side: Side, shares: list[Share], ids: pl.DataFrame, every_id: pl.DataFrame, tally: Tally
    ) -> pl.DataFrame:
        """For each prediction, the table's row or nulls. The ids that no prediction has are tallied."""
        if not shares:
            return pl.repeat(None, ids.height, dtype=pl.Boolean, eager=True).to_frame(IN_SCOPE)
        table = self._one_for_each_id(side, _in_common_types(side, stacked(shares))).rechunk()
        row = places(ids, table.select(self.keys))
        is_met = np.zeros(table.height, bool)
        is_met[row.drop_nulls().to_numpy()] = True
        others = table.filter(~is_met).join(every_id, self.keys, "anti")
        unmatched = others.filter(IN_SCOPE).select(self.keys)
        side.note(tally, "unmatched", unmatched)
        if unmatched.height:
            tally.widen((side.name, "unmatched"), span(unmatched))
        tally.counts[side.name, "ids"] += table.height
        tally.counts[side.name, "met"] += table.height - others.height
        tally.counts[side.name, "joined"] += int(is_met.sum())
        return table.drop(self.keys).select(pl.all().gather(row))

    def _one_for_each_id(self, side: Side, table: pl.DataFrame) -> pl.DataFrame:
        if (repeated := shared(table.select(self.keys))) is None:
            return table
        copies = table.filter(repeated).with_columns(pl.col(IN_SCOPE).any().over(self.keys))
        if REPORTED in copies:
            copies = copies.filter(pl.col(REPORTED) == pl.col(REPORTED).max().over(self.keys))
        if side.lookup and side.lookup.of_sample:  # A later round may fill in what an earlier one left blank.
            labels = _without_blanks(comparable_texts(copies[raw(side.lookup.alias("label"))]))
            has_label = pl.lit(labels.is_not_null())
            copies = (
                copies.with_columns(given=has_label)
                .filter(pl.col("given") == pl.col("given").any().over(self.keys))
                .drop("given")
            )
        may_repeat = side.name == "labels" or self.drops_copies
        versions = (_as_texts(copies, side).unique() if may_repeat else copies).select(self.keys)
        disputed = versions.filter(versions.is_duplicated()).unique()
        first = copies.unique(self.keys).join(disputed.with_columns(**{_DISPUTED: True}), self.keys, "left")
        return pl.concat([table.filter(~repeated), first], how="diagonal")

    def _kept(self, own: list[Share], ids: pl.DataFrame, found: dict[str, pl.DataFrame], tally: Tally) -> pl.Series:
        """Those that a filter on the labels' columns keeps, less the copies. A row without a label row is kept."""
        labels = found.get("labels", pl.DataFrame())
        kept = labels[KEPT].fill_null(True) if KEPT in labels else pl.repeat(True, ids.height, eager=True)
        tally.counts[PREDICTIONS, "filtered"] += ids.height - int(kept.sum())
        # Where each has met an id of its own in a second table, none is repeated.
        is_one_to_one = any(tally.counts[name, "joined"] == ids.height for name in found)
        if not own or is_one_to_one or (repeated := shared(ids)) is None:
            return kept
        side, repeated = self.sides[0], repeated & kept
        starts = np.cumsum([0, *(share.rows.height for share in own)])
        parts = (
            share.rows.filter(repeated.slice(start, share.rows.height))
            for share, start in zip(own, starts, strict=False)
        )
        copies = pl.concat(_as_texts(rows, side) for rows in parts)
        is_first = copies.select(pl.struct(self.keys).is_first_distinct()).to_series()
        side.note(tally, "repeated", copies.filter(~is_first).select(self.keys))
        versions = copies.unique().select(self.keys)
        side.note(tally, "disputed", versions.filter(versions.is_duplicated()).unique())
        return kept.clone().scatter(repeated.arg_true(), is_first)

    def _lent(self, side: Side, found: pl.DataFrame) -> list[pl.Series]:
        """The columns that a second table adds to the predictions."""
        assert side.lookup
        is_listed, label = found[IN_SCOPE].is_not_null(), raw(side.lookup.alias("label"))
        absent = (raw(alias) for alias in side.carried if raw(alias) not in found)
        columns = {name: pl.repeat(None, found.height, dtype=pl.String, eager=True) for name in absent}
        columns |= {raw(alias): found[raw(alias)] for alias in side.carried if raw(alias) in found}
        if side.lookup.of_sample:
            columns[raw(LISTED)] = is_listed
        if side.lookup.present:
            columns[label] = _filled(None, is_listed, PRESENT, side.lookup.absent and ABSENT)
        elif side.lookup.absent:
            columns[label] = _filled(columns[label], is_listed, None, ABSENT)
        if self.cluster and self.cluster in side.carried and not is_listed.all():
            columns[raw(self.cluster)] = _filled(columns[raw(self.cluster)], is_listed, None, _NO_CLUSTER)
        return [column.alias(name) for name, column in columns.items()]


def _filled(column: pl.Series | None, is_listed: pl.Series, present: str | None, absent: str | None) -> pl.Series:
    listed = present if column is None else comparable_texts(column)
    chosen = pl.when(is_listed).then(pl.lit(listed, pl.String)).otherwise(pl.lit(absent, pl.String))
    return pl.select(chosen).to_series()


def comparable_texts(column: pl.Series) -> pl.Series:
    """A list of scores is printed as `columns.scores` reads it."""
    if isinstance(column.dtype, pl.List | pl.Array):
        return ("[" + _items(column).list.join(",", ignore_nulls=False) + "]").alias(column.name)
    if column.dtype.is_nested():
        return column.to_frame().to_struct(column.name).struct.json_encode()
    return each_distinct(column, lambda value: as_text(value, column.dtype))


def _items(lists: pl.Series) -> pl.Series:
    inner = lists.dtype.inner  # type: ignore[attr-defined]
    return lists.cast(pl.List(inner)).list.eval(as_text(pl.element(), inner))


def _as_texts(rows: pl.DataFrame, side: Side) -> pl.DataFrame:
    """The ids, and the other columns in the spelling by which two rows agree."""
    return rows.select(key_names(side.id)).hstack([_agreeing(rows[raw(alias)], alias, side) for alias in side.carried])


def _agreeing(column: pl.Series, alias: str, side: Side) -> pl.Series:
    """Classes agree as they are counted. A set has no order and no repeats."""
    if alias not in side.classes:
        return comparable_texts(column)
    keyed = partial(_as_counted, spec=side.spec, role=side.classes[alias])
    if not (side.spec.sets and side.classes[alias]):
        return each_distinct(comparable_texts(column), keyed)
    if column.dtype != pl.List:
        column = column.cast(pl.String).str.split(side.spec.sets.separator or "\0")
    return _items(column).list.eval(keyed(pl.element())).list.unique().list.sort()


def _as_counted(text: pl.Expr, spec: CountSpec, role: str | None) -> pl.Expr:
    recoding = spec.recodings.get(role) if role else None
    return class_key(recoding.apply(text, text) if recoding else text, spec.positive.case_sensitive)


def _with_other_labels(rows: pl.DataFrame, side: Side) -> int:
    """In how many joined rows the table's own label is another class than the run's. A blank contradicts nothing."""
    differs = np.zeros(rows.height, bool)
    for alias, counted in side.compared.items():
        pair = rows[raw(alias)], rows[raw(counted)]
        # Most rows are spelled alike, and reading them as classes is dear.
        is_suspect = pair[0] != pair[1] if pair[0].dtype == pair[1].dtype else pair[0].is_not_null()
        places = is_suspect.arg_true()
        own, other = (_without_blanks(_agreeing(column.gather(places), alias, side)) for column in pair)
        differs[places.filter(own != other).to_numpy()] = True
    return int(differs.sum())


def _without_blanks(classes: pl.Series) -> pl.Series:
    """A CSV writes a missing number as NaN."""
    if classes.dtype == pl.List:
        return classes.list.eval(pl.element().filter(pl.element() != ""))
    return pl.select(pl.when(classes.str.to_lowercase() != "nan").then(classes)).to_series()


def _in_common_types(side: Side, layouts: list[Share]) -> pl.DataFrame:
    """A column whose type differs between files becomes text, in which each value keeps its own spelling."""
    frames = [share.rows for share in layouts]
    for alias, name in side.carried.items():
        columns = [frame[raw(alias)] for frame in frames]
        if all(column.dtype == columns[0].dtype for column in columns):
            continue
        holds_sets = side.spec.sets and side.classes.get(alias)
        spelled = _sets_alike(columns, name, side) if holds_sets else map(comparable_texts, columns)
        frames = [frame.with_columns(column) for frame, column in zip(frames, spelled, strict=True)]
    return pl.concat(frames)


def _sets_alike(columns: list[pl.Series], name: str, side: Side) -> list[pl.Series]:
    """Text stays as it is, since a blank is the empty set. A column of nulls shows no type."""
    listed = {column.dtype == pl.List for column in columns if column.is_not_null().any()}
    if len(listed) > 1:
        raise InputError(
            f"`{side.name}.input`: some files have the sets of column {quoted([name])} as lists, and others as text. "
            "Write them in one way."
        )
    dtype = pl.List(pl.String) if any(listed) else pl.String()
    nulls = pl.Series(dtype=dtype)
    return [
        column.cast(dtype) if column.is_not_null().any() else nulls.clear(len(column)).alias(column.name)
        for column in columns
    ]


def _provenances(side: Side, shares: list[Share]) -> dict[str, Provenance]:
    """Text is read by its own file's conventions, where the files share them."""
    assert side.lookup
    separators = {share.separator for share in shares}
    place, separator = shares[0].place if shares else side.name, separators.pop() if len(separators) == 1 else None
    names = {side.lookup.alias(role): column for role, column in side.lookup.roles.items()} | side.carried
    return {alias: Provenance(column, place, separator) for alias, column in names.items()}
