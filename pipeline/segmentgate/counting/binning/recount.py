"""Reading again the segments that the bins do not settle, to count their scores one by one."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import polars as pl

from segmentgate.config.fields import Segmentation
from segmentgate.counting import statistics
from segmentgate.counting.counter import empty_table
from segmentgate.counting.counts import Counts, summed
from segmentgate.counting.grouping.scan import GroupBy, grouped
from segmentgate.counting.scores import EXACT_SCORES
from segmentgate.plan.columns import MODEL_OF, SCORES, key, keys
from segmentgate.plan.spec import CountSpec, ScoreNeeds
from segmentgate.rows.bins import bin_number
from segmentgate.rows.preparing import OUTCOME, RowExpressions
from segmentgate.sources.table import Chunk

_BATCH_ROWS = 1_500_000
_WAITING_ROWS = 2_000_000
# Most segments show their many scores in the first rows of a batch, and need no more.
_GLANCE_ROWS = (20_000, 200_000)
# No column has a blank name.
_BY_NUMBER, _NUMBER = ("",), key("")

Edges = dict[str, pl.Series]
# By segmentation: the segments' values, `model` and `needed`. The others are wanted only if they have few scores.
Wanted = Mapping[Segmentation, pl.DataFrame]


@dataclass
class _Listing:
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
        self.frames = [self.wanted.select(_NUMBER).clear().hstack(empty_table(self.statistic))]

    def add(self, batch: pl.DataFrame, expressions: RowExpressions) -> None:
        row_keys = (_NUMBER, *(name for name in OUTCOME if name in batch))
        # The last glance is at the whole batch, whose rows are then counted.
        glances = [size for size in _GLANCE_ROWS if size < batch.height and not self.wanted["needed"].all()]
        for size in (*glances, batch.height):
            rows = self._numbered(batch.head(size), expressions)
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
            texts = expressions.formatted(values)
            numbers = texts.join(self.wanted, names, "left", nulls_equal=True, maintain_order="left")[_NUMBER]
            rows = rows.join(values.with_columns(numbers).drop_nulls(_NUMBER).lazy(), names, nulls_equal=True)
        else:
            rows = rows.with_columns(pl.lit(self.wanted[_NUMBER]).first())
        return rows.drop(name for name in batch.columns if name.startswith(key(""))).collect()

    def _glance_at(self, rows: pl.DataFrame, row_keys: tuple[str, ...], expressions: RowExpressions) -> None:
        """Gives up the segments that have many scores in these rows alone."""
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
        if len(self.frames) > 1:
            self._merge()
        (table,) = self.frames
        return table.drop(_NUMBER).with_columns(column.gather(table[_NUMBER]) for column in self.values)

    def _give_up(self, with_many_scores: pl.DataFrame) -> None:
        """Except for the segments that are needed all the same."""
        dropped = self.wanted.filter(~pl.col("needed")).join(with_many_scores, _NUMBER, "semi")[_NUMBER]
        if len(dropped):
            stays = ~pl.col(_NUMBER).is_in(dropped.implode())
            self.wanted, *self.frames = (frame.filter(stays) for frame in (self.wanted, *self.frames))


class Recount:
    """Counts the wanted segments' distinct scores, and stops reading once each has shown that it has too many.

    A long list is pooled by rank, but never across an edge, so a threshold on an edge still gives exact counts.
    """

    def __init__(self, spec: CountSpec, edges: Edges, wanted: Wanted) -> None:
        self.spec = replace(spec, segmentations=tuple(wanted), needs=ScoreNeeds())
        self.listings = []
        listed = pl.col("positive").is_not_null() | ("label" not in spec.roles)
        for columns, segments in wanted.items():
            for role in spec.score_roles:
                each = statistics.scores(role, spec.positive, (columns,))
                within_bins = {**each.keys, "bin": bin_number(each.keys["score"], edges[role])}
                own = segments.filter(model=MODEL_OF[role])
                self.listings.append(_Listing(replace(each, keys=within_bins), own, listed))

    @property
    def done(self) -> bool:
        return not any(listing.wanted.height for listing in self.listings)

    def add(self, chunk: Chunk) -> None:
        expressions = RowExpressions(self.spec, chunk)
        columns = expressions.columns()
        for part in expressions.slices(_BATCH_ROWS):
            rows = expressions.staged(part).select(**columns)
            # Codes join several times as quickly as text.
            batch = rows.cast({pl.String: pl.Categorical(pl.Categories.random())}).collect()
            for listing in self.listings:
                if listing.wanted.height:
                    listing.add(batch, expressions)
            if self.done:
                break

    def counts(self) -> Counts:
        tables: dict[Segmentation, list[pl.DataFrame]] = {}
        for listing in self.listings:
            tables.setdefault(listing.columns, []).append(listing.table())
        return Counts({SCORES: {columns: pl.concat(frames) for columns, frames in tables.items()}})
