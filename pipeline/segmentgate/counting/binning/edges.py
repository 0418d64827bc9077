"""Scores by bins: choosing the edges from a sample, and saying for certain how far off an area can be."""

from dataclasses import replace

import numpy as np
import polars as pl
from numpy.typing import NDArray

from segmentgate.counting import statistics
from segmentgate.counting.counter import RowCounter
from segmentgate.counting.counts import Counts, unweighted
from segmentgate.counting.scores import EXACT_ROWS, EXACT_SCORES, curves
from segmentgate.plan.columns import MODEL_OF
from segmentgate.plan.spec import CountSpec, ScoreNeeds
from segmentgate.sources.table import Chunk, raw

Floats = NDArray[np.float64]
# Bins for each class: enough for the areas, and enough to place a threshold.
QUANTILES, FINE_QUANTILES = 1_024, 4_096
_RUNS, _RUN_ROWS = 20, 6_000
_ENOUGH_KEPT = 10_000
# Quantiles are read off this many rows apart and filled in between, since closer ones are mostly noise.
_ROWS_TO_AN_ANCHOR = 16
# Precision changes fastest among the top scores, so there each bin holds only this much more than those above it.
_TOP_GROWTH = 1.03


class Sampler:
    """The whole table's scores in a sample of its first chunks. `rows_by_file` tells how many it saw."""

    def __init__(self, spec: CountSpec) -> None:
        scores = (statistics.scores(role, spec.positive, ((),)) for role in spec.score_roles)
        whole = replace(spec, segmentations=((),), needs=ScoreNeeds())
        self.counter = RowCounter(whole, (statistics.confusion(((),)), *scores))
        self.columns = list(dict.fromkeys(map(raw, (*spec.roles.values(), *spec.selecting, *spec.choosing))))
        self.seen = 0

    @property
    def done(self) -> bool:
        sampled = self.counter.expanded_rows or self.counter.rows_by_file
        return self.seen > EXACT_ROWS and sampled.total() - self.counter.filtered >= _ENOUGH_KEPT

    def add(self, chunk: Chunk) -> None:
        runs = (_RUNS, _RUN_ROWS) if chunk.rows > EXACT_ROWS else (1, EXACT_ROWS)
        sample = replace(chunk, frame=chunk.frame.select(self.columns)).spread(*runs)
        self.counter.add(replace(chunk, frame=sample.lazy(), rows_by_file={chunk.place: sample.height}))
        self.seen += chunk.rows

    def counts(self) -> Counts:
        return replace(self.counter.counts(), rows_by_file={None: self.seen})


def choose_edges(scores: pl.DataFrame, quantiles: int, cuts: tuple[float, ...]) -> pl.Series:
    """Each class's quantiles, by rows and by weight. A common score gets a bin of its own, and each cut an edge."""
    finite = scores.filter(pl.col("score").is_finite()).sort("score")
    alone = [np.array(cuts, np.float32).astype(float)]  # A Float32 column holds 0.7 as a little less.
    edges = [np.array(cuts, float)]
    for listed in finite.partition_by("positive"):
        values, rows = listed["score"].to_numpy(), listed["rows"].to_numpy()
        few = listed.height <= EXACT_SCORES
        for mass in (rows, listed["weight"].to_numpy()):
            if total := mass.sum():
                edges.append(_quantiles(values, mass / total, int(rows.sum()), quantiles))
                alone.append(values[(rows > 1) & few | (mass > total / quantiles)])
    tied = np.concatenate(alone)
    every = np.unique(np.concatenate([*edges, tied, np.nextafter(tied, np.inf)]) + 0.0)
    return pl.Series(every[np.isfinite(every)])


def _quantiles(values: Floats, shares: Floats, rows: int, count: int) -> Floats:
    """Evenly spaced, and closer together at the top."""
    below = shares.cumsum() - shares / 2
    tail = 2.0 ** np.arange(-1, np.log2(min(rows, _ROWS_TO_AN_ANCHOR * 8))) / rows
    middle = np.linspace(0, 1, min(rows // _ROWS_TO_AN_ANCHOR, count) + 2)
    anchors = np.unique(np.concatenate([tail, middle, 1 - tail]))
    top = _TOP_GROWTH ** -np.arange(np.log(10 * rows) / np.log(_TOP_GROWTH))
    wanted = np.concatenate([np.linspace(0, 1, count + 1), 1 - top[top * (_TOP_GROWTH - 1) < 1 / count]])
    return np.asarray(np.interp(wanted, anchors, np.interp(anchors, below, values)))


def with_ranges(binned: pl.DataFrame, edges: dict[str, pl.Series]) -> pl.DataFrame:
    """Each bin's number becomes the range of scores that it holds. Its middle stands for them."""
    parts = []
    for role, own in edges.items():
        rows = binned.filter(model=MODEL_OF[role])
        parts.append(rows.drop("bin").hstack(ranges(own.to_numpy())[rows["bin"]]))
    return pl.concat(parts)


def ranges(edges: Floats) -> pl.DataFrame:
    """A row for each bin."""
    lowest = np.concatenate([[-np.inf], edges])
    highest = np.concatenate([np.nextafter(edges, -np.inf), [np.inf]])
    with np.errstate(invalid="ignore"):
        middle = np.where(lowest == highest, lowest, lowest / 2 + highest / 2)
    middle[0], middle[-1] = (highest[0], lowest[-1]) if len(edges) else (0, 0)
    return pl.DataFrame({"score": middle, "lowest": lowest, "highest": highest})


def error_bounds(scores: pl.DataFrame, also_by_rows: bool = False) -> pl.DataFrame:
    """By `id`, the most by which either area can differ from that of the scores themselves.

    Only the order inside a bin is unknown. For roc_auc that is half the share of the pairs that lie in one bin. For
    average precision, a bin's positives at best come first and tie, and at worst come last, one by one.
    """
    positive, negative, tp, fp = map(pl.col, ("positive_weight", "negative_weight", "tp", "fp"))
    best = tp / (tp + fp - negative)
    worst = 1 - (fp / positive * (positive / (tp - positive + fp)).log1p()).fill_nan(0)
    off = pl.max_horizontal(best - pl.col("precision"), pl.col("precision") - worst)
    unsure = pl.col("ranged") & (positive > 0)
    roc_auc = (positive * negative).filter(unsure).sum() / (2 * positive.sum() * negative.sum())
    average_precision = (positive * off).filter(unsure).sum() / positive.sum()
    bound = pl.max_horizontal(roc_auc.fill_nan(0), average_precision.fill_nan(0))
    views = [scores, unweighted(scores)] if also_by_rows else [scores]
    return pl.concat(curves(view).group_by("id").agg(bound=bound) for view in views).group_by("id").max()
