"""Ids without a second table. Once they are proven unique, the rows are counted where they lie."""

from dataclasses import replace
from functools import partial

import numpy as np

from segmentgate.plan.spec import CountSpec
from segmentgate.rows.conventions import settled
from segmentgate.rows.joins import shares
from segmentgate.rows.joins.ids import hashed
from segmentgate.rows.joins.shares import Tally
from segmentgate.rows.joins.sides import sides_of
from segmentgate.rows.row_sources import PREDICTIONS, RowSource

_BATCH_ROWS = 250_000


def proven_unique(spec: CountSpec, source: RowSource) -> bool:
    """Whether every kept row has a sound id with a hash of its own. If not, it takes a join to tell what is wrong.

    A table that does not tell its size, as text does not, is dear to read twice. A join reads it once.
    """
    table = source.table
    if source.spark or table.rows is None or 8 * (table.rows - table.pruned_rows) > shares.MEMORY_BYTES:
        return False
    side = replace(sides_of(spec, {})[0], carried={}, passengers=())
    hashes, found = np.empty(table.rows - table.pruned_rows, np.uint64), 0
    for chunk in table.chunks():
        tally = Tally()
        for keys in side.batches(chunk, tally, _BATCH_ROWS, partial(settled, table=table, spec=side.spec)):
            if found + keys.height > len(hashes):  # More rows than the files promise.
                return False
            hashes[found : found + keys.height] = hashed(keys).to_numpy()
            found += keys.height
        if tally.counts[PREDICTIONS, "null"] or tally.counts[PREDICTIONS, "inexact"]:
            return False
    hashes = hashes[:found]
    hashes.sort()
    return not (hashes[1:] == hashes[:-1]).any()
