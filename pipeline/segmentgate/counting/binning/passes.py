"""Counting with scores in bins, and a closer look at the segments that the bins do not settle."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial

import polars as pl

from segmentgate.config.fields import Segmentation
from segmentgate.counting import statistics
from segmentgate.counting.binning.edges import (
    FINE_QUANTILES,
    QUANTILES,
    Sampler,
    choose_edges,
    error_bounds,
    with_ranges,
)
from segmentgate.counting.binning.lookup import bin_number
from segmentgate.counting.clusters import coarse_edges, for_many_rows
from segmentgate.counting.columns import SCORES, key, keys
from segmentgate.counting.counter import Pass, RowCounter, empty_table, naming_damage
from segmentgate.counting.counts import Counts, Tables, summed, unweighted
from segmentgate.counting.grouping.scan import GroupBy, grouped
from segmentgate.counting.rows import OUTCOME, RowExpressions
from segmentgate.counting.scores import EXACT_ROWS, EXACT_SCORES, TOLERANCE
from segmentgate.counting.spec import CountSpec
from segmentgate.errors import InputError
from segmentgate.sources.table import Chunk

_BATCH_ROWS = 1_500_000
_WAITING_ROWS = 2_000_000
# Most segments show their many scores in the first rows of a batch, and need no more.
_GLANCE_ROWS = (20_000, 200_000, _BATCH_ROWS)
# No column has a blank name.
_BY_NUMBER, _NUMBER = ("",), key("")

Edges = dict[str, pl.Series]
# By segmentation: the segments' values, `of_baseline` and `needed`. The others are wanted only if they have few scores.
Wanted = Mapping[Segmentation, pl.DataFrame]


def count_with_scores(spec: CountSpec, one_pass: Pass, rows: int | None) -> Counts:
    """A small table has each score counted by itself. `rows` is its size, where that is known."""
    sample = None if rows is not None and rows <= EXACT_ROWS else one_pass(partial(Sampler, spec))
    if sample is None or sum(sample.rows_by_file.values()) <= EXACT_ROWS:
        counts = one_pass(partial(RowCounter, spec))
        # Few rows that stand for very many get pooled. Only bins bound what that costs, and keep the cuts.
        if not any((table["lowest"] < table["highest"]).any() for table in counts.scores.values()):
            return counts
        sample = counts
    edges = _edges(sample.scores[()], spec)
    counts = _binned(spec, edges, one_pass)
    if _too_coarse(counts.scores[()], spec):  # The sample misled, as the head of a sorted file does.
        whole: Wanted = {(): counts.scores[()].select(pl.col("of_baseline").unique(), needed=True)}
        edges = _edges(one_pass(partial(CloserLook, spec, edges, whole)).scores[()].drop("bin"), spec)
        counts = _binned(spec, edges, one_pass)
    small = counts.cells[()]["rows"].sum() <= EXACT_ROWS
    unsettled = {
        columns: _unsettled(table, columns, small, spec.areas_by_rows) for columns, table in counts.scores.items()
    }
    if not (wanted := {columns: segments for columns, segments in unsettled.items() if segments.height}):
        return counts
    closer = one_pass(partial(CloserLook, spec, edges, wanted)).scores
    refined = {
        columns: _refined(counts.scores[columns], closer[columns], wanted[columns], columns) for columns in wanted
    }
    return replace(counts, tables={**counts.tables, SCORES: {**counts.scores, **refined}})


def _edges(scores: pl.DataFrame, spec: CountSpec) -> Edges:
    quantiles = FINE_QUANTILES if spec.places_thresholds else QUANTILES
    return {
        role: choose_edges(scores.filter(of_baseline=role != "score"), quantiles, spec.cuts)
        for role in spec.score_roles
    }


def _binned(spec: CountSpec, edges: Edges, one_pass: Pass) -> Counts:
    coarse = coarse_edges(edges, spec.cuts)
    in_bins = tuple(statistics.in_bins(for_many_rows(statistic, coarse), edges) for statistic in spec.statistics)
    counts = one_pass(partial(RowCounter, replace(spec, statistics=in_bins)))
    tables: dict[str, Tables] = {
        name: {
            columns: with_ranges(table, coarse if "bucket" in table else edges) if "bin" in table else table
            for columns, table in each.items()
        }
        for name, each in counts.tables.items()
    }
    return replace(counts, tables=tables)


def _too_coarse(whole: pl.DataFrame, spec: CountSpec) -> bool:
    if (error_bounds(whole.with_columns(id="of_baseline"))["bound"] > TOLERANCE).any():
        return True
    share = (pl.col(name) / pl.col(name).sum().over("of_baseline", "positive") for name in ("rows", "weight"))
    # A bin that holds one row cannot be split.
    divisible = (pl.col("lowest") < pl.col("highest")) & (pl.col("rows") > 1)
    crowded = divisible & (pl.max_horizontal(share).fill_nan(0) > TOLERANCE)
    return spec.places_thresholds and bool(whole.select(crowded.any()).item())


def _unsettled(scores: pl.DataFrame, columns: Segmentation, small: bool, by_rows: bool) -> pl.DataFrame:
    """The segments with a range of scores in some bin. It is too wide, or else their scores may be few."""
    owners = [*keys(columns), "of_baseline"]
    segments = scores.filter(pl.col("lowest") < pl.col("highest")).select(owners).unique().with_row_index("id")
    numbered = scores.join(segments, owners, nulls_equal=True)
    bounds = error_bounds(numbered)
    if by_rows:
        bounds = pl.concat([bounds, error_bounds(unweighted(numbered))]).group_by("id").max()
    needed = (pl.col("bound") > TOLERANCE).fill_null(False) | small
    return segments.join(bounds, "id", "left").select(*owners, needed=needed)


def _refined(binned: pl.DataFrame, closer: pl.DataFrame, wanted: pl.DataFrame, columns: Segmentation) -> pl.DataFrame:
    """The closer look stands where it saw all of a segment's rows."""
    owners = [*keys(columns), "of_baseline"]
    before, after = (table.group_by(owners).agg(pl.sum("rows")) for table in (binned, closer))
    whole = after.join(before, [*owners, "rows"], "semi", nulls_equal=True)
    if wanted.filter("needed").join(whole, owners, "anti", nulls_equal=True).height:
        raise InputError("the input gave other rows when it was read again. Check that nothing is writing to it.")
    kept = binned.join(whole, owners, "anti", nulls_equal=True)
    return pl.concat([kept, closer.join(whole, owners, "semi", nulls_equal=True).select(binned.columns)])


@dataclass
class _Look:
    """One model's scores in some segments of one segmentation."""

    statistic: statistics.Statistic
    wanted: pl.DataFrame
    # Selects the scores that may be few enough to list: the labelled rows', or all where there are no labels.
    listed: pl.Expr

    def __post_init__(self) -> None:
        (self.columns,) = self.statistic.segmentations
        # Millions of scores are grouped far more quickly by their segment's number than by its values.
        self.values = self.wanted.select(keys(self.columns))
        self.wanted = self.wanted.with_row_index(_NUMBER)
        self.frames = [empty_table(self.statistic, _BY_NUMBER).cast({_NUMBER: self.wanted[_NUMBER].dtype})]

    def add(self, batch: pl.DataFrame, expressions: RowExpressions) -> None:
        row_keys = (_NUMBER, *(name for name in OUTCOME if name in batch))
        for glance in _GLANCE_ROWS:
            if self.wanted.height and (glance == _BATCH_ROWS or not self.wanted["needed"].all()):
                rows = self._numbered(batch.head(glance), expressions)
                self._glance_at(rows, row_keys, expressions)
        if not self.wanted.height:
            return
        still_wanted = rows.lazy().filter(pl.col(_NUMBER).is_in(self.wanted[_NUMBER].implode()))
        group = GroupBy((*row_keys, *self.statistic.keys))
        (frame,) = grouped(still_wanted.with_columns(**self.statistic.keys), [group], {})
        self.frames.append(self.statistic.finish(expressions.cells(frame)))
        if sum(frame.height for frame in self.frames[1:]) >= max(self.frames[0].height, _WAITING_ROWS):
            self._merge()

    def _numbered(self, batch: pl.DataFrame, expressions: RowExpressions) -> pl.DataFrame:
        """The wanted segments' rows, with a number in place of every segment column."""
        rows = batch.lazy()
        if names := keys(self.columns):
            values = batch.select(names).unique()
            texts = values.select(expressions.formatters[name](pl.col(name)).alias(name) for name in names)
            numbers = texts.join(self.wanted, names, "left", nulls_equal=True, maintain_order="left")[_NUMBER]
            rows = rows.join(values.with_columns(numbers).drop_nulls(_NUMBER).lazy(), names, nulls_equal=True)
        else:
            rows = rows.with_columns(pl.lit(self.wanted[_NUMBER]).first())
        return rows.drop(name for name in batch.columns if name.startswith(key(""))).collect()

    def _glance_at(self, rows: pl.DataFrame, row_keys: tuple[str, ...], expressions: RowExpressions) -> None:
        unsure = rows.lazy().filter(pl.col(_NUMBER).is_in(self.wanted.filter(~pl.col("needed"))[_NUMBER].implode()))
        varied = unsure.group_by(row_keys).agg(rows=self.statistic.keys["score"].n_unique())
        many = expressions.cells(varied.filter(pl.col("rows") > EXACT_SCORES).collect())
        self._give_up(self.statistic.finish(many).filter(self.listed))

    def _merge(self) -> None:
        self.frames = [summed(pl.concat(self.frames, how="diagonal"), _BY_NUMBER)]
        is_pooled = (pl.col("lowest") < pl.col("highest")).any()
        lists = self.frames[0].filter(self.listed).group_by(_NUMBER, "positive")
        self._give_up(lists.agg(many=(pl.len() > EXACT_SCORES) | is_pooled).filter("many"))

    def table(self) -> pl.DataFrame:
        self._merge()
        (table,) = self.frames
        return table.drop(_NUMBER).with_columns(column.gather(table[_NUMBER]) for column in self.values)

    def _give_up(self, with_many_scores: pl.DataFrame) -> None:
        """Except for the segments that are needed all the same."""
        dropped = self.wanted.filter(~pl.col("needed")).join(with_many_scores, _NUMBER, "semi")[_NUMBER]
        if len(dropped):
            stays = ~pl.col(_NUMBER).is_in(dropped.implode())
            self.wanted, *self.frames = (frame.filter(stays) for frame in (self.wanted, *self.frames))


class CloserLook:
    """Counts the wanted segments' distinct scores, and stops reading once each has shown that it has too many.

    A long list is pooled by rank, but never across an edge, so a threshold on an edge still gives exact counts.
    """

    def __init__(self, spec: CountSpec, edges: Edges, wanted: Wanted) -> None:
        self.spec = replace(spec, statistics=tuple(each for each in spec.statistics if each.name == SCORES))
        self.looks = []
        listed = pl.col("positive").is_not_null() | ("label" not in spec.roles)
        for columns, segments in wanted.items():
            for role in spec.score_roles:
                each = statistics.scores(role, spec.positive, (columns,))
                within_bins = {**each.keys, "bin": bin_number(each.keys["score"], edges[role])}
                own = segments.filter(of_baseline=role != "score")
                self.looks.append(_Look(replace(each, keys=within_bins), own, listed))

    @property
    def done(self) -> bool:
        return not any(look.wanted.height for look in self.looks)

    def add(self, chunk: Chunk) -> None:
        with naming_damage(chunk):
            expressions = RowExpressions(self.spec, chunk)
            kept, _ = expressions.selection()
            columns = expressions.columns()
            for offset in range(0, chunk.rows, _BATCH_ROWS):
                batch = chunk.frame.slice(offset, _BATCH_ROWS).filter(kept).select(**columns).collect()
                for look in self.looks:
                    if look.wanted.height:
                        look.add(batch, expressions)
                if self.done:
                    break

    def counts(self) -> Counts:
        tables: dict[Segmentation, list[pl.DataFrame]] = {}
        for look in self.looks:
            tables.setdefault(look.columns, []).append(look.table())
        return Counts({SCORES: {columns: pl.concat(frames) for columns, frames in tables.items()}})
