"""Whether two nights' counts agree too well for their rows to be different ones."""

from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl

from segmentgate.gate.nights.volumes import FEWEST_NIGHTS, NIGHTS
from segmentgate.gate.origin import TELLING_ROWS
from segmentgate.metrics.confusion import Floats

# The largest segments say nearly all that there is to say, and keep the cost level.
_MOST_SEGMENTS = 1_000
# The chance of a false alarm in a year is 1 in 1,000. Two nights that are all that a job has are compared only once.
_ODDS, _FIRST_ODDS = 1_000 * 365 * NIGHTS, 10_000
_CELL = ["segment", "label", "prediction", "fault"]


def largest_segments(cells: pl.DataFrame) -> pl.Series:
    sizes = cells.group_by("segment").agg(pl.col("rows").sum())
    return sizes.top_k(_MOST_SEGMENTS, by=["rows", "segment"])["segment"]


def repeated(tonight: pl.DataFrame, earlier: Sequence[pl.DataFrame]) -> Iterator[tuple[int, int]]:
    """The number of each earlier run whose rows are here again, and how many they are. All hold confusion cells."""
    runs = [tonight, *earlier]
    stacked = pl.concat(cells.select(*_CELL, "rows", run=number) for number, cells in enumerate(runs))
    stacked = stacked.join(tonight.select("segment", "segmentation").unique(), "segment")
    most = np.zeros(len(earlier), int)
    for cells in stacked.partition_by("segmentation"):
        places = cells.select(
            "run",
            "rows",
            cell=pl.struct(_CELL).rank("dense") - 1,
            label=pl.struct("segment", "label").rank("dense") - 1,
            segment=pl.col("segment").rank("dense") - 1,
        )
        layout = places.unique("cell").sort("cell")
        counts = np.zeros((len(runs), layout.height))
        np.add.at(counts, (places["run"].to_numpy(), places["cell"].to_numpy()), places["rows"].to_numpy())
        most = np.maximum(most, rows_repeated(counts, layout["label"].to_numpy(), layout["segment"].to_numpy()))
    yield from ((int(number), int(most[number])) for number in np.flatnonzero(most >= TELLING_ROWS))


def rows_repeated(counts: Floats, labels: np.ndarray, segments: np.ndarray) -> np.ndarray:
    """For each earlier run, the rows of the segments that agree with tonight's, if that is beyond chance.

    `counts` is by run, tonight first, and by cell. The cells are sorted, and numbered by true class and by segment.
    """
    label_starts, segment_starts = _starts(labels), _starts(segments)
    by_label, sizes = (np.add.reduceat(counts, starts, 1) for starts in (label_starts, segment_starts))
    label_segment_starts = _starts(segments[label_starts])
    same_cells = np.logical_and.reduceat(counts[1:] == counts[0], segment_starts, 1)
    same_labels = np.logical_and.reduceat(by_label[1:] == by_label[0], label_segment_starts, 1)
    # A sample may have a fixed number of rows of each class, so those count only where they are seen to vary.
    distinct = np.unique(counts[1:], axis=0)
    same_size = (np.add.reduceat(distinct, segment_starts, 1) == sizes[0]).sum(0)
    varies = (len(distinct) >= FEWEST_NIGHTS) & (same_size <= 1)
    of_labels = np.add.reduceat(_surprise(by_label[0]), label_segment_starts)
    of_answers = np.add.reduceat(_surprise(counts[0]), segment_starts) - of_labels
    of_labels *= varies
    needed = np.log(_FIRST_ODDS if len(distinct) == 1 else _ODDS)
    # Another model or threshold answers the same rows otherwise, and leaves only their labels to go by.
    found = (
        (_evidence(same, surprise) > needed) * (same @ sizes[0])
        for same, surprise in ((same_cells, of_labels + of_answers), (same_labels, of_labels))
    )
    return np.asarray(np.maximum(*found), int)


def _starts(numbers: np.ndarray) -> np.ndarray:
    return np.flatnonzero(np.diff(numbers.astype(int), prepend=-1))


def _surprise(counts: Floats) -> Floats:
    """The logarithm of the odds against two Poisson counts of this size being equal."""
    return np.asarray(np.log1p(4 * np.pi * counts) / 2)


def _evidence(same: np.ndarray, surprise: Floats) -> Floats:
    """By run, the logarithm of a likelihood ratio: that all, half or about one of the segments repeat, or none."""
    each = np.where(same, surprise, -np.inf)
    shares = 0.5, 1 / (len(surprise) + 1)
    ratios = [each, *(np.logaddexp(np.log1p(-share), np.log(share) + each) for share in shares)]
    priors = np.log([[0.8], [0.1], [0.1]])
    return np.asarray(np.logaddexp.reduce(np.sum(ratios, -1) + priors))
