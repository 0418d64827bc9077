"""Operating points: choosing a threshold from counts of scores, and the confusion cells there."""

from typing import NamedTuple

import numpy as np
import polars as pl

from segmentgate.config.checks import OperatingPoint
from segmentgate.counting.scores import TOLERANCE, has_coarse_ranges
from segmentgate.metrics.classes import NO_CLASS
from segmentgate.metrics.confusion import Floats
from segmentgate.plan.columns import SUMS

DECIMALS = 12


class Cells(NamedTuple):
    """At one threshold, for so many segments. Those by bucket are empty without clusters."""

    of_segments: pl.DataFrame
    by_bucket: pl.DataFrame
    segments: int

    def repeated(self, segments: int) -> "Cells":
        """When thresholds are swept, the segments repeat for each."""
        if segments == self.segments:
            return self
        starts = pl.select(start=pl.int_range(0, segments, self.segments, dtype=pl.Int64))
        own, by_bucket = (
            starts.join(cells, how="cross").with_columns(pl.col("id") + pl.col("start")).drop("start")
            for cells in (self.of_segments, self.by_bucket)
        )
        return Cells(own, by_bucket, segments)


class InexactError(Exception):
    """Completes the sentence "The counts ..."."""


class InRangeError(Exception):
    """The counts hold the scores in ranges, and the threshold falls inside one."""


def choose_threshold(
    scores: pl.DataFrame, point: OperatingPoint, types: set[str], negated: bool = False
) -> float | None:
    """None where no score meets the condition.

    `scores` holds the whole table (`id` 0) and each segment to be judged. `types` names the float types that held them.
    """
    condition, level = point.condition
    if scores["lowest"].has_nulls() or scores["highest"].has_nulls():
        raise InexactError("are from an earlier release, which did not record the scores that it pooled")
    if condition == "threshold":
        return _fixed(scores, level, types, negated)
    counting = scores if condition == "top" else scores.drop_nulls("positive")
    whole, watched = counting.filter(id=0), watched_by(point, scores)
    if not watched.height:
        return None
    if has_coarse_ranges(whole):
        raise InRangeError
    candidates = counting["lowest"].unique().sort().to_numpy()
    candidates = candidates[_splits_no_range(scores, candidates)]
    shares = _share_selected(watched, candidates).round(DECIMALS)
    level = round(level, DECIMALS)
    # The shares fall as the candidates rise, so the condition turns between two neighbours.
    turn = int((shares >= level if condition == "recall" else shares > level).sum())
    below = float(candidates[turn - 1]) if turn else None
    above = float(candidates[turn]) if turn < len(candidates) else None
    if _may_give_up_much(whole, below, above):
        raise InRangeError
    threshold = below if condition == "recall" else above
    # The lowest bin is open below. A report can hold only a finite threshold, so the least float stands for it.
    return float(np.nan_to_num(threshold)) if threshold == -np.inf and scores["highest"].min() != -np.inf else threshold


def watched_by(point: OperatingPoint, scores: pl.DataFrame) -> pl.DataFrame:
    """The whole table's rows of which the condition names a share."""
    whole = scores.filter(id=0)
    return whole if point.top is not None else whole.filter(positive=point.recall is not None)


def as_counted(threshold: float, types: set[str], negated: bool) -> float:
    """In the scores' own precision and sign, as `score_threshold` is: a Float32 holds 0.7 as a little less."""
    if len(types) == 1 and "" not in types:
        threshold = float(np.dtype(min(types).lower()).type(threshold))
    return float(np.nextafter(-threshold, np.inf)) if negated else threshold


def _fixed(scores: pl.DataFrame, threshold: float, types: set[str], negated: bool) -> float:
    single, known = float(np.float32(threshold)), len(types) == 1 and "" not in types
    if not known and single < threshold and (scores["lowest"] == (-single if negated else single)).any():
        raise InexactError(f"do not say in what precision the score {single} is to be compared with it")
    threshold = as_counted(threshold, types, negated)
    if not _splits_no_range(scores, np.array([threshold]))[0]:
        raise InRangeError
    return threshold


def _splits_no_range(scores: pl.DataFrame, thresholds: Floats) -> np.ndarray:
    """A threshold splits the ranges that start below it and do not end below it."""
    ranges = scores.filter(pl.col("lowest") < pl.col("highest"))
    started, ended = (np.searchsorted(ranges[end].sort().to_numpy(), thresholds) for end in ("lowest", "highest"))
    return np.asarray(started == ended)


def _share_selected(scores: pl.DataFrame, thresholds: Floats) -> Floats:
    rising = scores.sort("lowest")
    from_there_up = np.append(rising["weight"].cum_sum(reverse=True).to_numpy(), 0)
    return np.asarray(from_there_up[np.searchsorted(rising["lowest"].to_numpy(), thresholds)] / from_there_up[0])


def _may_give_up_much(whole: pl.DataFrame, below: float | None, above: float | None) -> bool:
    """The best threshold lies between these two. At most the rows between them could be on its other side."""
    between = pl.lit(True) if below is None else pl.col("highest") > below
    if above is not None:
        between &= pl.col("lowest") < above
    weight = pl.col("weight")
    labelled = whole.drop_nulls("positive")
    by_class = (labelled if labelled.height else whole).group_by("positive")
    at_stake = by_class.agg(
        share=weight.filter(between).sum() / weight.sum(), rows=pl.col("support").filter(between).sum()
    )
    # Counting splits a bin only while it holds more than one row of a class.
    return not at_stake.filter(pl.col("share") > TOLERANCE, pl.col("rows") > 1).is_empty()


def unturned(scores: pl.DataFrame, least: float) -> float:
    """For negated scores, the threshold in the user's terms: the lowest of their scores that is not selected."""
    left = scores.filter(pl.col("highest") < least)["highest"].to_numpy()
    return float(np.nan_to_num(-left.max() if len(left) else np.floor(abs(least)) + 1)) + 0.0


def cells_at(scores: pl.DataFrame, threshold: float | None, *keys: str) -> pl.DataFrame:
    """The confusion cells, with any further keys. Without a threshold there are none, so every metric is undefined."""
    return cells_where(scores.clear() if threshold is None else scores, pl.col("highest") >= (threshold or 0), *keys)


def cells_where(scores: pl.DataFrame, selected: pl.Expr, *keys: str) -> pl.DataFrame:
    label = pl.col("positive").cast(pl.Int32).fill_null(NO_CLASS)
    cells = scores.group_by("id", *keys, label=label, prediction=selected.cast(pl.Int32)).agg(pl.col(SUMS).sum())
    return cells.with_columns(baseline=pl.lit(NO_CLASS, pl.Int32)).sort("id", "label", "prediction", *keys)
