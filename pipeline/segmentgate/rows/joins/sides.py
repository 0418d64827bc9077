"""What each table of a join gives, and how its chunks are parted by id."""

import secrets
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from operator import call

import polars as pl

from segmentgate.config.fields import loose
from segmentgate.config.tables import Lookup
from segmentgate.errors import InputError
from segmentgate.phrases import FORMULA_START, quoted
from segmentgate.plan.spec import CountSpec
from segmentgate.rows.joins.ids import as_key, example, hashed, inexact, key_names
from segmentgate.rows.joins.shares import Share, Tally
from segmentgate.rows.passes import naming_damage, refuse_other_rows
from segmentgate.rows.reader import ChunkReader
from segmentgate.rows.row_sources import PREDICTIONS
from segmentgate.rows.selection import Selection
from segmentgate.sources.table import Chunk, raw

# The side that has the ids of all the predictions, kept or not.
EVERY_ID = "every id"
# A second table's own columns: whether the selection holds an id to a prediction, whether the filter keeps the row
# that it joins, and when the row was reported.
IN_SCOPE, KEPT, REPORTED = "in scope", "kept", "reported"
_KNOWN = "known"
_GUARDED = f"^'({FORMULA_START.removeprefix('^')})"
# Small batches are parted twice as quickly, but each share of one has a fixed cost.
_BATCH_ROWS, _SHARE_ROWS = 2_000_000, 15_000
# Does some work, and may try it again once it has learnt how the table writes its numbers and dates.
Settle = Callable[[Callable[[], pl.LazyFrame]], pl.LazyFrame]


@dataclass(frozen=True)
class Side:
    name: str
    # The columns to read, and the part of the selection that they allow.
    spec: CountSpec
    id: tuple[str, ...]
    # The columns that it hands on: the name under which each is counted, and its name here.
    carried: dict[str, str] = field(default_factory=dict)
    # Those of them that have few values, and take less room as codes, and those that hold classes, with their role.
    coded: tuple[str, ...] = ()
    classes: dict[str, str | None] = field(default_factory=dict)
    lookup: Lookup | None = None
    # The columns of the filter that only this table has, and those of the whole selection that it lacks.
    filters: tuple[str, ...] = ()
    lacks: tuple[str, ...] = ()
    # Labels of its own, which are only held against the run's: the name of each when carried, and that of the run's.
    compared: dict[str, str] = field(default_factory=dict)
    passengers: tuple[str, ...] = ()
    token: str = field(default_factory=secrets.token_hex)

    @property
    def title(self) -> str:
        owner = "labels'" if self.name == "labels" else f"{self.name}'s"
        return f"the {owner} table" if self.lookup else "the predictions"

    def scatter(self, chunk: Chunk, parts: int, settle: Settle = call) -> Iterator[tuple[int, Share | Tally]]:
        tally = Tally()
        for keyed in self.batches(chunk, tally, min(max(parts, 32) * _SHARE_ROWS, _BATCH_ROWS), settle):
            number = (hashed(keyed.select(key_names(self.id))) % parts).cast(pl.UInt32).alias("part")
            # Rows are gathered three times as quickly from one block of memory.
            by_part = keyed.with_columns(number).rechunk().partition_by("part", include_key=False, as_dict=True)
            for (part,), own in by_part.items():
                yield part, Share(self.name, own, chunk.place, chunk.separator)
        yield 0, tally

    def batches(self, chunk: Chunk, tally: Tally, size: int, settle: Settle) -> Iterator[pl.DataFrame]:
        """The rows that take part, with their ids as keys. The chunk's own tally accounts for the others."""
        with naming_damage(chunk):
            read = self._looked_up if self.lookup else self._kept
            rows = settle(lambda: read(chunk, tally))
            found = tally.counts[self.name, "filtered"]
            for batch in rows.collect_batches(chunk_size=size, maintain_order=False):
                found += batch.height
                yield self._keyed(batch, tally)
        refuse_other_rows(chunk, found)
        tally.rows_by_file.update({(self.name, file): rows for file, rows in chunk.rows_by_file.items()})

    def _columns(self, reader: ChunkReader) -> dict[str, pl.Expr]:
        columns = {key: reader.column(name)[0] for key, name in zip(key_names(self.id), self.id, strict=True)}
        for alias, name in self.carried.items():
            if alias in self.spec.score_columns:  # These may be lists.
                columns[raw(alias)] = pl.col(raw(name))
                continue
            lists = bool(self.spec.sets) and alias in self.classes
            if alias in self.compared and not _may_hold_classes(reader.stored(name)[1], lists):
                columns[raw(alias)] = pl.lit(None, pl.String)
                continue
            is_list = alias in self.coded and reader.stored(name)[1].is_nested()
            column, dtype = reader.column(name, lists=lists or is_list)
            codes = pl.Categorical(pl.Categories(f"{self.token} {alias}"))
            columns[raw(alias)] = column.cast(codes) if alias in self.coded and dtype == pl.String else column
        return columns | {as_passenger(name): pl.col(raw(name)) for name in self.passengers}

    def _kept(self, chunk: Chunk, tally: Tally) -> pl.LazyFrame:
        selection = Selection(self.spec, chunk)
        tally.counts[self.name, "filtered"], tally.kept_values = selection.account()
        tally.typed_columns = selection.typed_columns
        return selection.only_kept(chunk.frame).select(**self._columns(selection))

    def _looked_up(self, chunk: Chunk, tally: Tally) -> pl.LazyFrame:
        """No row is left out: a window never removes the label of a kept prediction."""
        reader = ChunkReader(self.spec, chunk)
        columns = self._columns(reader)
        if (
            self.lookup and self.lookup.of_sample and chunk.separator
        ):  # `sample` guards an id that looks like a formula.
            columns |= {name: columns[name].str.replace(_GUARDED, "$1") for name in key_names(self.id)}
        columns[IN_SCOPE] = Selection(self.spec, chunk, incomplete=True).kept
        if self.filters:
            own = self.spec.selecting_by({name: self.spec.scope.filter[name] for name in self.filters})
            filtering = Selection(own, chunk)
            columns[KEPT] = filtering.kept
            tally.kept_values, tally.typed_columns = filtering.account()[1], filtering.typed_columns
        if self.lookup and self.lookup.latest_by:
            columns[REPORTED] = reader.moments(self.lookup.latest_by)
            columns[_KNOWN] = reader.days(self.lookup.latest_by) <= self.spec.scope.as_of
        return chunk.frame.select(**columns)

    def _keyed(self, batch: pl.DataFrame, tally: Tally) -> pl.DataFrame:
        """With its ids as keys, and without the rows that have none or are not known yet."""
        names = key_names(self.id)
        for name in names:
            self.note(tally, "inexact", inexact(batch[name]).to_frame())
        if REPORTED in batch:
            self.note(tally, "undated", batch.filter(pl.col(REPORTED).is_null()).select(names))
            batch = batch.filter(_KNOWN).drop(_KNOWN)
        keyed = batch.with_columns(as_key(batch[name]) for name in names)
        if not any(keyed[name].has_nulls() for name in names):
            return keyed
        nameless = pl.any_horizontal(pl.col(names).is_null()) & (pl.col(IN_SCOPE) if self.lookup else True)
        tally.counts[self.name, "null"] += keyed.select(nameless.sum()).item()
        return keyed.drop_nulls(names)

    def note(self, tally: Tally, kind: str, ids: pl.DataFrame) -> None:
        if ids.height:
            tally.counts[self.name, kind] += ids.height
            tally.examples.setdefault((self.name, kind), example(ids))


def as_passenger(name: str) -> str:
    return f"stored:{name}"


def _may_hold_classes(dtype: pl.DataType, lists: bool) -> bool:
    inner = dtype.inner if lists and isinstance(dtype, pl.List | pl.Array) else dtype
    return not (inner.is_nested() or inner.is_object())


def label_columns(spec: CountSpec) -> dict[str, str]:
    """The name under which each column of labels is counted, and its name in the table that it comes from."""
    for lookup in spec.ids.lookups:
        if lookup.name == "labels":
            return {lookup.alias(role): column for role, column in lookup.roles.items()}
    if "label" in spec.by_class:
        return {column: column for column in spec.by_class["label"].columns}
    return {column: column for role, column in spec.roles.items() if role == "label"}


def sides_of(spec: CountSpec, columns: dict[str, Sequence[str]]) -> list[Side]:
    """The predictions, and then each second table. `columns` lists those of each table, where they matter."""
    has = {table: set(map(loose, names)) for table, names in columns.items()}
    for names in has.values():  # A table that has a list has the paths into it.
        names |= {loose(name) for name in spec.wanted if loose(name.partition("[")[0]) in names}
    borrowed = [
        name for name in spec.describing if loose(name) in has.get("labels", ()) and loose(name) not in has[PREDICTIONS]
    ]
    own = {name: place for name, place in spec.wanted.items() if name not in borrowed}
    used = {*spec.roles.values(), *spec.columns_by_class, *spec.choosing, *map(spec.read_from, spec.segment_columns)}
    used |= {*spec.ids.carried, *(lookup.fallback for lookup in spec.ids.lookups if lookup.fallback)}
    coded = tuple(name for name in spec.segment_columns if name not in spec.scope.derive)
    carried = {name: name for name in own if name in used}
    predictions = Side(PREDICTIONS, _reading(spec, own), spec.ids.columns, carried, coded, _classes(spec))
    sides = [replace(predictions, passengers=spec.ids.passengers)]
    for lookup in spec.ids.lookups:
        lent = borrowed if lookup.name == "labels" else []
        sides.append(_second_side(spec, lookup, has.get(lookup.name, set()), lent, coded))
    return sides


def every_id(predictions: Side) -> Side:
    wanted = {name: predictions.spec.wanted[name] for name in predictions.id}
    return Side(EVERY_ID, replace(predictions.spec.selecting_by(), wanted=wanted), predictions.id)


def _second_side(spec: CountSpec, lookup: Lookup, has: set[str], lent: list[str], coded: tuple[str, ...]) -> Side:
    if lent and lookup.absent:
        raise InputError(
            f"column {quoted(lent[:1])} ({spec.wanted[lent[0]]}) is only in the labels' table. With `labels.absent`, "
            "only the ids listed would have it, so the label would decide the segment. Add it to the predictions."
        )
    roles = {} if lookup.present else lookup.roles
    carried = {lookup.alias(role): column for role, column in roles.items()} | {name: name for name in lent}
    wanted = dict.fromkeys(lookup.id, f"`{lookup.name}.id` names its id")
    wanted |= {
        column: f"`{lookup.name}.{'score' if 'score' in role else 'column'}` names it" for role, column in roles.items()
    }
    labels = _labels_beside(spec, lookup, has)
    compared = {lookup.alias(f"own {counted}"): counted for counted in labels}
    carried |= {alias: labels[counted] for alias, counted in compared.items()}
    wanted |= dict.fromkeys(labels.values(), "its labels are compared with the input's")
    wanted |= {name: spec.wanted[name] for name in (*lent, *spec.selecting) if loose(name) in has}
    wanted |= {lookup.latest_by: "`labels.latest_by` names it"} if lookup.latest_by else {}
    reading = replace(_reading(spec, wanted), source=lookup.source)
    filters = tuple(name for name in spec.scope.filter if spec.read_from(name) in lent)
    lacks = tuple(name for name in spec.selecting if loose(name) not in has)
    if lacks and lookup.max_unmatched is not None:
        raise InputError(
            f"`{lookup.name}.max_unmatched` cannot be held: that table lacks {quoted(lacks)}, so there is no telling "
            "which of its ids the filter or window wants. Add the column to it, or remove `max_unmatched`."
        )
    classes = _classes(spec)
    classes |= {alias: classes[counted] for alias, counted in compared.items()}
    return Side(lookup.name, reading, lookup.id, carried, coded, classes, lookup, filters, lacks, compared)


def _labels_beside(spec: CountSpec, lookup: Lookup, has: set[str]) -> dict[str, str]:
    """The label columns that another model's table has too. Some tools call their answer `label`: that is none."""
    if lookup.name == "labels":
        return {}
    spare = has - set(map(loose, (*lookup.id, *lookup.roles.values())))
    return {counted: column for counted, column in label_columns(spec).items() if loose(column) in spare}


def _classes(spec: CountSpec) -> dict[str, str | None]:
    by_class = dict.fromkeys(spec.columns_by_class - spec.score_columns)
    return by_class | {column: role for role, column in spec.roles.items() if role in spec.class_roles}


def _reading(spec: CountSpec, wanted: dict[str, str]) -> CountSpec:
    """A spec that counts nothing, and selects by those of its columns that it reads."""
    return (
        spec.after_joins()
        .only_reading(wanted, roles={})
        .selecting_by(
            filter={name: values for name, values in spec.scope.filter.items() if spec.read_from(name) in wanted},
            window=spec.scope.window if spec.scope.window and spec.scope.window.column in wanted else None,
        )
    )
