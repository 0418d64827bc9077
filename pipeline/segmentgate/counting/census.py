"""How many cells a table would make, told from a sample of their hashes. Holding them all could take gigabytes."""

from functools import cache, partial

import polars as pl

from segmentgate.counting.counts import MAX_PAIRS, Counts, refuse_many_buckets, refuse_many_cells, refuse_many_pairs
from segmentgate.counting.strata import with_crossings
from segmentgate.errors import InputError
from segmentgate.plan.classes import class_key
from segmentgate.plan.columns import CLUSTERS, CONFUSION, CONFUSION_KEYS, keys
from segmentgate.plan.spec import CountSpec
from segmentgate.rows.preparing import OUTCOME
from segmentgate.rows.sinks import PreparedChunk
from segmentgate.rows.tags import by_element, list_keys
from segmentgate.rows.values import each_distinct

# The statistics whose cells are limited, and how many of them a counter takes on without a census.
LIMITED, CROWDED_CELLS = (CONFUSION, CLUSTERS), 4_000_000
_SEGMENTS, _PAIRS = "segments", "pairs"
_ONE_IN = 64
# Over six standard errors at each limit. A table that is nearer to one is counted, and held to it exactly.
_MARGINS = {_SEGMENTS: 1.05, CONFUSION: 1.015, CLUSTERS: 1.02, _PAIRS: 1.03}


class CrowdedError(InputError):
    """A counter asks for a census before it goes on. As an `InputError` it comes back from Spark's executors."""


class Census:
    """Its result has the sampled hashes of each segmentation's segments, of their cells, and of their classes."""

    done = False

    def __init__(self, spec: CountSpec, clustered: bool) -> None:
        self.spec = spec
        self.further = {_SEGMENTS: [], CONFUSION: [*CONFUSION_KEYS]}
        self.further |= {CLUSTERS: [*CONFUSION_KEYS, "bucket"]} if clustered else {}
        empty = pl.DataFrame(schema={"hash": pl.UInt64, "rows": pl.Int64})
        self.tables = {name: dict.fromkeys(filter(None, with_crossings(spec)), empty) for name in self.further}
        self.tables[_PAIRS] = dict.fromkeys(filter(None, () if spec.sets else spec.segmentations), empty)

    def add(self, rows: PreparedChunk) -> None:
        needed = pl.selectors.by_name(*keys(self.spec.segment_columns), *OUTCOME, "bucket", require_all=False)
        for batch in rows.batches():
            hashed = cache(partial(_hashed_cells, batch.select(needed), rows))
            for name, tables in self.tables.items():
                for columns, earlier in tables.items():
                    cells = hashed(list_keys(batch.schema, keys(columns)))
                    hashes = self._counted_by(name, cells, keys(columns)).hash_rows()
                    sample = (
                        hashes.filter(hashes % _ONE_IN == 0).to_frame("hash").with_columns(rows=pl.lit(1, pl.Int64))
                    )
                    tables[columns] = pl.concat([earlier, sample]).unique()
            refuse_by_census(self.result())

    def _counted_by(self, name: str, cells: pl.DataFrame, segment: list[str]) -> pl.DataFrame:
        if name != _PAIRS:
            return cells.select(*segment, *self.further[name])
        roles = ("label",) if self.spec.named_answers else ("label", "prediction")  # Other answers are no classes.
        return pl.concat(cells.filter("counted").select(*segment, of_class=f"{role} key") for role in roles)

    def result(self) -> Counts:
        return Counts({f"hashes of {name}": tables for name, tables in self.tables.items()})


def _hashed_cells(batch: pl.DataFrame, rows: PreparedChunk, lists: tuple[str, ...]) -> pl.DataFrame:
    single = by_element(batch.lazy(), lists).drop(pl.selectors.list()).collect()
    cells = rows.expressions.cells(single)
    spelled = partial(class_key, case_sensitive=rows.spec.positive.case_sensitive)
    classes = (each_distinct(cells[role], spelled).alias(f"{role} key") for role in ("label", "prediction"))
    counted = cells["fault"].is_null() & cells["label"].is_not_null()
    return cells.with_columns(classes).select(pl.all().hash(), counted=counted)


def refuse_by_census(census: Counts, most_pairs: int = MAX_PAIRS) -> None:
    segments, cells, by_bucket, pairs = (
        {
            columns: len(hashes) * _ONE_IN / margin
            for columns, hashes in census.tables.get(f"hashes of {name}", {}).items()
        }
        for name, margin in _MARGINS.items()
    )
    refuse_many_cells(segments, sum(cells.values()))
    refuse_many_buckets(sum(by_bucket.values()))
    refuse_many_pairs(sum(pairs.values()), most_pairs)
