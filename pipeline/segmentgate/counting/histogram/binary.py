"""The kernel for one score in each row. Its bin is one more key of the scan that counts all the other statistics."""

from collections.abc import Collection
from dataclasses import replace
from functools import partial

import polars as pl

from segmentgate.config.fields import Segmentation
from segmentgate.counting import statistics
from segmentgate.counting.choice import statistics_of
from segmentgate.counting.clusters import coarse_edges, for_many_rows
from segmentgate.counting.counter import RowCounter
from segmentgate.counting.counts import Counts, Tables
from segmentgate.counting.histogram.bounds import error_bounds
from segmentgate.counting.histogram.edges import FINE_QUANTILES, QUANTILES, Floats, binary_edges, ranges
from segmentgate.counting.histogram.lists import LISTS, ListCounter, Scope
from segmentgate.counting.passes import Pass
from segmentgate.counting.scores import EXACT_ROWS, LARGE_TABLE, MAX_UNASKED_AREAS, TOLERANCE
from segmentgate.plan.columns import MODEL_OF, SCORES, keys
from segmentgate.plan.spec import CountSpec, ScoreNeeds
from segmentgate.rows.sinks import PreparedChunk
from segmentgate.sources.table import raw

_RUNS, _RUN_ROWS = 20, 6_000
_ENOUGH_KEPT = 10_000


class BinaryKernel:
    statistic = SCORES

    def __init__(self, spec: CountSpec, one_pass: Pass, rows: int | None) -> None:
        self.spec, self.one_pass, self.rows = spec, one_pass, rows
        self.statistics = statistics_of(spec)
        self.unasked = next(each.optional for each in self.statistics if each.name == SCORES)
        self.left_out: Collection[Segmentation] = ()
        self.edges: list[Floats] = []

    def sample(self) -> pl.DataFrame | None:
        if self.rows is None or self.rows > EXACT_ROWS:
            is_large = (self.rows or 0) > LARGE_TABLE
            sample = self.one_pass(partial(_Sampler, self.spec, self.unasked if is_large else ()))
            if sum(sample.rows_by_file.values()) > EXACT_ROWS:
                self.left_out = self._too_dear(sample) if is_large else ()
                return sample.scores[()]
        self.exact = self.one_pass(partial(RowCounter, self.spec, self.statistics))
        # Few rows that stand for very many get pooled. Only bins bound what that costs, and keep the cuts.
        is_pooled = any((table["lowest"] < table["highest"]).any() for table in self.exact.scores.values())
        return self.exact.scores[()] if is_pooled else None

    def exactly(self) -> Counts:
        return self.exact

    def in_bins(self, sample: pl.DataFrame) -> Counts:
        counts = self._binned(sample)
        if self._too_coarse(counts.scores[()]):  # The sample misled, as the head of a sorted file does.
            whole = counts.scores[()].select(pl.col("model").unique(), needed=True)
            counts = self._binned(self.recount({(): whole})[()].drop("bin"))
        return counts

    def to_recount(self, lists: pl.DataFrame, counts: Counts) -> pl.DataFrame:
        """All of them, since any may have few scores. Where a filter leaves few rows, each is needed."""
        return lists.with_columns(pl.col("needed") | (counts.cells[()]["rows"].sum() <= EXACT_ROWS))

    def recount(self, wanted: Tables) -> Tables:
        scope = Scope(tuple(wanted), self.edges, only=wanted)
        return self.one_pass(partial(ListCounter, self.spec, scope)).tables[LISTS]

    def _binned(self, sample: pl.DataFrame) -> Counts:
        spec, roles = self.spec, self.spec.score_roles
        quantiles = FINE_QUANTILES if spec.needs.places_thresholds else QUANTILES
        self.edges = [binary_edges(sample.filter(model=MODEL_OF[role]), quantiles, spec.needs.cuts) for role in roles]
        edges = dict(zip(roles, map(pl.Series, self.edges), strict=True))
        coarse = coarse_edges(edges, spec.needs.cuts)
        in_bins = []
        for each in self.statistics:
            kept = tuple(own for own in each.segmentations if each.name != SCORES or own not in self.left_out)
            in_bins.append(statistics.in_bins(for_many_rows(replace(each, segmentations=kept), coarse), edges))
        counts = self.one_pass(partial(RowCounter, spec, tuple(in_bins)))
        self.left_out = self._too_dear(counts)
        tables: dict[str, Tables] = {
            name: {
                columns: _with_ranges(table, coarse if "bucket" in table else edges) if "bin" in table else table
                for columns, table in each.items()
                if name != SCORES or columns not in self.left_out
            }
            for name, each in counts.tables.items()
        }
        return replace(counts, tables=tables)

    def _too_dear(self, counts: Counts) -> list[Segmentation]:
        """The segmentations whose areas no check asks for, and would take longer than all the rest."""
        if (self.rows or sum(counts.rows_by_file.values())) <= LARGE_TABLE:
            return []
        return [own for own in self.unasked if counts.cells[own].n_unique(keys(own)) > MAX_UNASKED_AREAS]

    def _too_coarse(self, whole: pl.DataFrame) -> bool:
        if (error_bounds(whole.with_columns(id="model"))["bound"] > TOLERANCE).any():
            return True
        share = (pl.col(name) / pl.col(name).sum().over("model", "positive") for name in ("rows", "weight"))
        # A bin that holds one row cannot be split.
        divisible = (pl.col("lowest") < pl.col("highest")) & (pl.col("rows") > 1)
        crowded = divisible & (pl.max_horizontal(share).fill_nan(0) > TOLERANCE)
        return self.spec.needs.places_thresholds and bool(whole.select(crowded.any()).item())


def _with_ranges(binned: pl.DataFrame, edges: dict[str, pl.Series]) -> pl.DataFrame:
    """Each bin's number becomes the range of scores that it holds."""
    parts = ((binned.filter(model=MODEL_OF[role]), ranges(own.to_numpy())) for role, own in edges.items())
    return pl.concat(rows.drop("bin").hstack(bins[rows["bin"]]) for rows, bins in parts)


class _Sampler:
    """The whole table's scores, and some segments, in a sample of the first chunks. `rows_by_file` has their size."""

    def __init__(self, spec: CountSpec, segmentations: Collection[Segmentation]) -> None:
        scores = (statistics.scores(role, spec.positive, ((),)) for role in spec.score_roles)
        self.spec = spec = replace(spec, segmentations=((), *segmentations), needs=ScoreNeeds())
        self.counter = RowCounter(spec, (statistics.confusion(spec.segmentations), *scores))
        names = (*spec.roles.values(), *spec.selecting, *spec.choosing, *map(spec.read_from, spec.segment_columns))
        self.columns, self.seen = list(dict.fromkeys(map(raw, names))), 0

    @property
    def done(self) -> bool:
        sampled = self.counter.expanded_rows or self.counter.rows_by_file
        return self.seen > EXACT_ROWS and sampled.total() - self.counter.filtered >= _ENOUGH_KEPT

    def add(self, rows: PreparedChunk) -> None:
        chunk = rows.chunk
        runs = (_RUNS, _RUN_ROWS) if chunk.rows > EXACT_ROWS else (1, EXACT_ROWS)
        sample = replace(chunk, frame=chunk.frame.select(self.columns)).spread(*runs)
        sampled = replace(chunk, frame=sample.lazy(), rows_by_file={chunk.place: sample.height})
        self.counter.add(PreparedChunk(self.spec, sampled))
        self.seen += chunk.rows

    def result(self) -> Counts:
        return replace(self.counter.result(), rows_by_file={None: self.seen})
