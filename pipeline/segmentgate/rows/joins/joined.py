"""A whole join: open the tables, part them, match each part, and keep the joined rows for the passes that count."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from segmentgate.config.doubts import Doubt
from segmentgate.errors import InputError
from segmentgate.plan.spec import CountSpec
from segmentgate.rows.conventions import settled
from segmentgate.rows.joins import rules
from segmentgate.rows.joins.matching import Matcher
from segmentgate.rows.joins.shares import Share, Store, Tally, packed, unpacked
from segmentgate.rows.joins.sides import Side, every_id, sides_of
from segmentgate.rows.row_sources import PREDICTIONS, Frames, RowSource, columns_of
from segmentgate.rows.spark import OnSpark, shuffled
from segmentgate.sources.table import Chunk, InputFile, Table

# A part's hash table should fit the processor's cache.
PART_ROWS = 600_000
# For a table whose rows are not known before they are read.
_BYTES_A_ROW, _PARTS_OF_UNKNOWN = 20, 16

Feeds = Sequence[tuple[Side, RowSource]]


@dataclass(frozen=True)
class Joined:
    # The kept predictions, each once, with the columns of the second tables.
    rows: RowSource
    tally: Tally
    # By table: what was opened, and its files with their rows.
    tables: dict[str, Table]
    inputs: dict[str, list[InputFile]]
    doubts: list[Doubt]


@contextmanager
def joined(spec: CountSpec, frames: Frames, progress: Callable[[int, int | None], None]) -> Iterator[Joined]:
    sides = sides_of(spec, _columns(spec, frames))
    feeds = [(side, _opened(side, frames.get(side.name))) for side in sides]
    progress(0, feeds[0][1].table.rows)
    engine = _on_spark if any(feed.spark for _, feed in feeds) else _here
    matcher = Matcher(sides, spec.ids.drops_copies, spec.roles.get("cluster"))
    # An id whose prediction is filtered is not unmatched. Those predictions are read only where that can matter.
    attempts = (True,) if any(side.lacks for side in sides) else (False, True)
    unfiltered = every_id(sides[0])
    for reads_every_id in attempts:
        with ExitStack() as stack:
            more = [(unfiltered, RowSource.open(unfiltered.spec, frames.get(PREDICTIONS)))] if reads_every_id else []
            rows, tally = engine([*feeds, *more], matcher, stack)
            has_unmatched = any(tally.counts[side.name, "unmatched"] for side in sides)
            if has_unmatched and spec.selecting and not reads_every_id:
                continue
            rules.refuse_bad_ids(tally, sides, spec.ids.drops_copies)
            tables = {side.name: feed.table for side, feed in feeds}
            inputs = {side.name: feed.inputs(tally.files_of(side.name)) for side, feed in feeds}
            doubts = rules.doubts(tally, sides, spec.scope.window)
            yield Joined(rows, tally, tables, inputs, list(doubts))
            return


def _columns(spec: CountSpec, frames: Frames) -> dict[str, Sequence[str]]:
    columns: dict[str, Sequence[str]] = {}
    for lookup in spec.ids.lookups:
        if not lookup.source.input and frames.get(lookup.name) is None:
            flag = "--labels" if lookup.name == "labels" else f"--{lookup.name}-input"
            raise InputError(f"`{lookup.name}` names no table. Give its path in `{lookup.name}.input`, or with {flag}.")
        lends = lookup.name == "labels" and bool(spec.describing)
        may_have_labels = lookup.name != "labels" and "label" in spec.roles
        if lends or may_have_labels or spec.selecting:
            with _naming(lookup.name):
                columns[lookup.name] = columns_of(
                    replace(spec, source=lookup.source), frames.get(lookup.name), lookup.id
                )
        if lends:
            columns[PREDICTIONS] = columns_of(spec, frames.get(PREDICTIONS), spec.ids.columns)
    return columns


def _opened(side: Side, data: Any) -> RowSource:
    if not side.lookup:
        return RowSource.open(side.spec, data)
    with _naming(side.name):
        return RowSource.open(side.spec, data, second=True)


@contextmanager
def _naming(table: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"`{table}.input`: {error}".replace("the input has", "the table has")) from None


def _parts(feeds: Feeds) -> int:
    def needed(feed: RowSource) -> int:
        rows = feed.table.rows
        if rows is None and all(file.size for file in feed.table.files):
            rows = sum(file.size or 0 for file in feed.table.files) // _BYTES_A_ROW
        elif rows is None and feed.spark:
            rows = feed.spark.frame.count()
        return _PARTS_OF_UNKNOWN if rows is None else (rows - feed.table.pruned_rows) // PART_ROWS + 1

    return max(needed(feed) for _, feed in feeds)


def _scattered(side: Side, table: Table, parts: int) -> Iterator[tuple[int, Share | Tally]]:
    for chunk in table.chunks():
        yield from side.scatter(chunk, parts, partial(settled, table=table, spec=side.spec))


def _here(feeds: Feeds, matcher: Matcher, stack: ExitStack) -> tuple[RowSource, Tally]:
    parts, tally, matched = _parts(feeds), Tally(), stack.enter_context(closing(Store()))

    def keep(store: Store, part: int, item: Share | Tally) -> None:
        if isinstance(item, Tally):
            tally.add(item)
        else:
            store.put(part, item)

    with closing(Store()) as store:
        for side, feed in feeds:
            for part, item in _scattered(side, feed.table, parts):
                keep(store, part, item)
        for part in range(parts):
            for item in matcher.match(store.shares(part)):
                keep(matched, part, item)
            del store.parts[part]
    return RowSource(Table([matched], [InputFile(None, rows=matched.rows)])), tally


def _on_spark(feeds: Feeds, matcher: Matcher, stack: ExitStack) -> tuple[RowSource, Tally]:
    parts = _parts(feeds)

    def scatter(side: Side, chunks: Iterator[Chunk]) -> Iterator[tuple[int, bytes]]:
        try:
            yield from ((part, packed(item)) for chunk in chunks for part, item in side.scatter(chunk, parts))
        except InputError as error:
            yield 0, packed(Tally(error=error))

    def match(items: Iterator[bytes]) -> Iterator[tuple[bool, bytes]]:
        return ((isinstance(item, Share), packed(item)) for item in matcher.match(map(unpacked, items)))

    remote = [(feed.spark, partial(scatter, side)) for side, feed in feeds if feed.spark]
    local = [
        (part, packed(item))
        for side, feed in feeds
        if not feed.spark
        for part, item in _scattered(side, feed.table, parts)
    ]
    frame, tallies = stack.enter_context(shuffled(remote, local, parts, match))
    tally = Tally()
    for item in map(unpacked, tallies):
        assert isinstance(item, Tally)
        tally.add(item)
    return RowSource(Table(), OnSpark(frame, _chunks_of_shares)), tally


def _chunks_of_shares(batches: Iterator[Any]) -> Iterator[Chunk]:
    for batch in batches:
        for item in batch["item"]:
            share = unpacked(item.as_py())
            assert isinstance(share, Share)
            yield share.chunk()
