"""Choosing the edges of bins from a sample of the scores."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from segmentgate.counting.scores import EXACT_SCORES

Floats = NDArray[np.float64]
# Bins for each true class of a binary task: enough for the areas, and enough to place a threshold.
QUANTILES, FINE_QUANTILES = 1_024, 4_096
# Quantiles are read off this many rows apart and filled in between, since closer ones are mostly noise.
_ROWS_TO_AN_ANCHOR = 16
# Precision changes fastest among the top scores, so there each bin holds only this much more than those above it.
_TOP_GROWTH = 1.03
# With a score for each class, the first k of a class's bins hold (k / CLASS_BINS) ** _NARROWING of its positives.
CLASS_BINS, _NARROWING = 1_280, 1.7


def binary_edges(scores: pl.DataFrame, quantiles: int, cuts: tuple[float, ...]) -> Floats:
    """Each class's quantiles, half by rows and half by weight. A common score gets a bin, and each cut an edge."""
    finite = scores.filter(pl.col("score").is_finite()).sort("score")
    alone = [np.array(cuts, np.float32).astype(float)]  # A Float32 column holds 0.7 as a little less.
    edges = [np.array(cuts, float)]
    for listed in finite.partition_by("positive"):
        values, rows = listed["score"].to_numpy(), listed["rows"].to_numpy()
        few = listed.height <= EXACT_SCORES
        if shares := [mass / mass.sum() for mass in (rows, listed["weight"].to_numpy()) if mass.sum()]:
            edges.append(_quantiles(values, np.mean(shares, 0), int(rows.sum()), quantiles))
            alone.append(values[(rows > 1) & few | (np.max(shares, 0) > 1 / quantiles)])
    tied = np.concatenate(alone)
    every = np.unique(np.concatenate([*edges, tied, np.nextafter(tied, np.inf)]) + 0.0)
    return np.asarray(every[np.isfinite(every)])


def _quantiles(values: Floats, shares: Floats, rows: int, count: int) -> Floats:
    """Evenly spaced, and closer together at the top."""
    below = shares.cumsum() - shares / 2
    tail = 2.0 ** np.arange(-1, np.log2(min(rows, _ROWS_TO_AN_ANCHOR * 8))) / rows
    middle = np.linspace(0, 1, min(rows // _ROWS_TO_AN_ANCHOR, count) + 2)
    anchors = np.unique(np.concatenate([tail, middle, 1 - tail]))
    top = _TOP_GROWTH ** -np.arange(np.log(10 * rows) / np.log(_TOP_GROWTH))
    wanted = np.concatenate([np.linspace(0, 1, count + 1), 1 - top[top * (_TOP_GROWTH - 1) < 1 / count]])
    return np.asarray(np.interp(wanted, anchors, np.interp(anchors, below, values)))


def class_edges(scores: pl.DataFrame) -> Floats:
    """For one class against the rest. The order of two negatives changes no area, so the edges follow the positives.

    Where those are few, each has a bin to itself and the areas are exact. The negatives' quantiles then serve to place
    the positives of another run.
    """
    falling = scores.sort("score", descending=True)
    followed, parts = falling.filter("positive"), []
    if followed.height <= CLASS_BINS:
        own = followed["score"].to_numpy()
        followed, parts = falling.filter(positive=False), [own, np.nextafter(own, np.inf)]
    values = followed["score"].to_numpy()
    for mass in (followed["rows"].to_numpy(), followed["weight"].to_numpy()):
        if total := mass.sum():
            found = np.searchsorted(mass.cumsum() / total, np.linspace(0, 1, CLASS_BINS) ** _NARROWING)
            common = values[mass > total / CLASS_BINS]
            parts += [values[np.minimum(found, len(values) - 1)], common, np.nextafter(common, np.inf)]
    return np.unique(np.concatenate(parts) + 0.0)


def ranges(edges: Floats) -> pl.DataFrame:
    """A row for each bin."""
    lowest = np.concatenate([[-np.inf], edges])
    highest = np.concatenate([np.nextafter(edges, -np.inf), [np.inf]])
    with np.errstate(invalid="ignore"):
        middle = np.where(lowest == highest, lowest, lowest / 2 + highest / 2)
    middle[0], middle[-1] = (highest[0], lowest[-1]) if len(edges) else (0, 0)
    return pl.DataFrame({"score": middle, "lowest": lowest, "highest": highest})
