"""The sink that draws: of each stratum's unlabeled rows, those with the lowest lots."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import polars as pl

from segmentgate.errors import InputError
from segmentgate.labelling.lots import lots, mixed
from segmentgate.metrics.classes import Classes
from segmentgate.plan.columns import LISTED, key, keys
from segmentgate.plan.spec import CountSpec
from segmentgate.rows.preparing import OUTCOME
from segmentgate.rows.sinks import PreparedChunk
from segmentgate.rows.stream import Stream
from segmentgate.rows.values import positions, texts_of

_BATCH_ROWS = 500_000
_WANTED = pl.col("wanted")
# So many rows are kept, on average, that fewer than those wanted has a chance of about one in a trillion.
_KEPT = _WANTED + 7 * _WANTED.sqrt() + 25


@dataclass(frozen=True)
class Order:
    # A row for each stratum: its keys, how many rows are `free` to be chosen, and how many are `wanted`.
    strata: pl.DataFrame
    classes: Classes
    ids: Sequence[str]
    further: Sequence[str]
    seed: int
    # Whether a row that the labels' table lists has been chosen before.
    skips_listed: bool


def draw(stream: Stream, spec: CountSpec, order: Order) -> pl.DataFrame:
    """The ids and the further columns, in an order that does not show the strata."""
    (kept,) = stream.settled(partial(stream.feed, [partial(_Drawer, spec, order)], _stacked))
    ranked = kept.sort("lot", "0")
    chosen = ranked.filter(pl.int_range(pl.len()).over("stratum") < pl.lit(order.strata["wanted"]).gather("stratum"))
    if chosen.height != order.strata["wanted"].sum():
        raise InputError("the input changed while it was read. Check that nothing is writing to it, and run again.")
    shuffled = chosen[mixed(chosen["lot"].to_numpy()).argsort(kind="stable")]
    # A time must come back from a CSV in the spelling by which ids match.
    times = (column for column in shuffled.select(map(str, range(len(order.ids)))) if column.dtype.is_temporal())
    shuffled = shuffled.with_columns(texts_of(column) for column in times if column.dtype != pl.Date)
    return pl.DataFrame({name: shuffled[str(at)] for at, name in enumerate((*order.ids, *order.further))})


def _stacked(parts: Sequence[pl.DataFrame]) -> pl.DataFrame:
    return pl.concat([part for part in parts if part.width] or parts, how="vertical_relaxed")


class _Drawer:
    done = False

    def __init__(self, spec: CountSpec, order: Order) -> None:
        self.spec, self.order = spec, order
        self.kept = [pl.DataFrame()]

    def add(self, rows: PreparedChunk) -> None:
        order, reader = self.order, rows.expressions
        shown = [*(reader.column(name)[0] for name in order.ids), *(reader.stored(name)[0] for name in order.further)]
        more = {str(at): column for at, column in enumerate(shown)}
        for batch in rows.batches(more, _BATCH_ROWS):
            if not batch.height:
                continue
            kinds = batch.select(name for name in (*keys(self.spec.segment_columns), *OUTCOME) if name in batch)
            distinct = kinds.unique()
            strata = self._strata_of(reader.cells(distinct.with_row_index("kind")).sort("kind"))
            kind = positions(kinds, distinct).to_numpy()
            lot = lots(batch.select(list(more)[: len(order.ids)]), order.seed)
            is_kept = lot < strata["limit"].to_numpy()[kind]
            if "weight" in batch:  # Such a row is in no stratum.
                is_kept &= batch["weight"].to_numpy() > 0
            kept = batch.select(list(more)).filter(is_kept)
            found = pl.Series(lot[is_kept]), strata["stratum"].gather(kind[is_kept])
            self.kept.append(pl.DataFrame(map(_plain, kept)).with_columns(lot=found[0], stratum=found[1]))

    def _strata_of(self, cells: pl.DataFrame) -> pl.DataFrame:
        """For each kind of row: its `stratum`, and the `limit` below which its lot may be among the lowest."""
        order = self.order
        is_free = pl.col("fault").is_null() & pl.col("label").is_null()
        is_free &= pl.col(key(LISTED)) != "true" if order.skips_listed else True
        strata = order.strata.with_row_index("stratum").filter(_WANTED > 0)
        on = order.strata.drop("free", "wanted").columns
        numbered = cells.with_columns(
            predicted=order.classes.number(pl.when(is_free).then("prediction").otherwise(pl.lit(order.classes.keys[0])))
            if strata["predicted"].count()
            else pl.lit(None, pl.Int32),
            is_free=is_free,
        )
        joined = numbered.join(strata, on, "left", nulls_equal=True, maintain_order="left")
        limit = (_KEPT / pl.col("free") * 2.0**64).cast(pl.UInt64, strict=False).fill_null(2**64 - 1)
        return joined.select("stratum", limit=pl.when("is_free", _WANTED > 0).then(limit).otherwise(0))

    def result(self) -> pl.DataFrame:
        return _stacked(self.kept)


def _plain(column: pl.Series) -> pl.Series:
    """Codes are one chunk's own, and bytes are matched by their text."""
    if column.dtype == pl.Binary:
        return texts_of(column)
    return column.cast(pl.String) if column.dtype in (pl.Categorical, pl.Enum) else column
