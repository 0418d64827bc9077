"""Which strata to draw within. Finer ones steer labels to where they are needed, and each needs some of its own."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from segmentgate.labelling.allocation import Allocation, Needs, allocate
from segmentgate.labelling.needs import in_strata
from segmentgate.metrics.confusion import Integers
from segmentgate.metrics.designs.stratified import HAS_LABEL
from segmentgate.plan.columns import keys

# Further strata must promise to settle this much more.
_GAIN = 1.01
_LABELS_A_STRATUM = 4
# Rows that were chosen before count as labelled, since their file is still there to fill in.
TAKEN = HAS_LABEL | pl.col("blank")


@dataclass(frozen=True)
class Design:
    # The guess's, with the `predicted` class, the `band` among the `finest` edges, and a key for each column.
    cells: pl.DataFrame
    of_cells: pl.DataFrame
    finest: tuple[float, ...]
    columns: tuple[str, ...]
    edges: tuple[float, ...] = ()

    @cached_property
    def _keyed(self) -> pl.DataFrame:
        of_finest = pl.Series(np.searchsorted(self.edges, [-np.inf, *self.finest], "right"))
        coarser = of_finest.gather(self.cells["band"]) if self.edges else pl.repeat(0, self.cells.height, eager=True)
        return self.cells.select("predicted", *keys(self.columns), band=coarser)

    @cached_property
    def numbers(self) -> Integers:
        """Each cell's stratum."""
        return self._keyed.select(pl.struct(pl.all()).rank("dense") - 1).to_series().to_numpy().astype(np.int64)

    @cached_property
    def strata(self) -> pl.DataFrame:
        """In the order of their numbers: their keys, their `size`, and how many rows are `taken`."""
        rows = self.cells.select(size=pl.col("support"), taken=pl.col("support") * TAKEN).cast(pl.Float64)
        whole = self._keyed.hstack(rows).with_columns(number=self.numbers).filter(self.cells["id"] == 0)
        return whole.group_by("number", *self._keyed.columns).sum().sort("number").drop("number")

    @cached_property
    def _needs(self) -> Needs:
        return in_strata(self.of_cells, self.numbers)

    def allocation(self, budget: int) -> Allocation:
        return allocate(self._needs, self.strata["size"].to_numpy(), self.strata["taken"].to_numpy(), budget)

    def shares(self, added: Integers) -> pl.Series:
        """Of each cell's unlabeled rows, the share that would have a label."""
        free = (self.strata["size"] - self.strata["taken"]).to_numpy()
        rate = pl.Series((added / np.maximum(free, 1))[self.numbers])
        cells = self.cells.with_columns(rate=rate, number=self.numbers)
        share = pl.when(TAKEN).then(1.0).otherwise("rate")
        # A segment that can expect under one label in a stratum is as likely to get none.
        expected = (share * pl.col("support")).sum().over("id", "number")
        return cells.select(share * (expected >= 1 - 1e-9)).to_series()


def best(plain: Design, columns: Sequence[str], edges: Sequence[tuple[float, ...]], budget: int) -> Design:
    """Takes the best further column or other bands, for as long as that gains."""
    design, worth = plain, plain.allocation(budget).worth
    labels = budget + plain.strata["taken"].sum()
    tried = {(frozenset(plain.columns), plain.edges)}
    while True:
        others = [replace(design, columns=(*design.columns, name)) for name in columns if name not in design.columns]
        others += [replace(design, edges=each) for each in reversed(edges)]
        others = [each for each in others if (frozenset(each.columns), each.edges) not in tried]
        tried |= {(frozenset(each.columns), each.edges) for each in others}
        fitting = [each for each in others if each.strata.height * _LABELS_A_STRATUM <= labels]
        worths = [each.allocation(budget).worth for each in fitting]
        # By what is left open too, or nothing would gain where nearly all is settled.
        findings = int(plain.of_cells["finding"].n_unique())
        if not worths or _odds(max(worths), findings) < _GAIN * _odds(worth, findings):
            return design
        design, worth = fitting[int(np.argmax(worths))], max(worths)


def _odds(worth: float, findings: int) -> float:
    return worth / max(findings - worth, 1e-12)
