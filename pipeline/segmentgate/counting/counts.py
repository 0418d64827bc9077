"""Additive counts: all that the rest of segmentgate knows of the rows."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import polars as pl

from segmentgate.config.fields import Segmentation
from segmentgate.counting.scores import merged_scores
from segmentgate.counting.values import class_key
from segmentgate.errors import InputError
from segmentgate.phrases import quoted, segmentation_name

MAX_SEGMENTS = 1_000_000
MAX_CLASSES = 1_000
MAX_CELLS = 20_000_000

# What a threshold predicts below it. No class is blank, so this collides with none.
NOT_POSITIVE = ""
CLASS_COLUMNS = ("label", "prediction", "baseline")
# `support` leaves out rows of weight 0; `squared` sums squared weights, for the effective sample size.
SUMS = ("rows", "support", "weight", "squared")


def key(column: str) -> str:
    """The name of a segment column inside our tables."""
    return f"segment:{column}"


def keys(segmentation: Iterable[str]) -> list[str]:
    return [key(column) for column in segmentation]


@dataclass(frozen=True)
class Counts:
    """For each segmentation, a cell for each segment, label, prediction and baseline that occur together.

    A cell's `fault` names the part (prediction, score, baseline or weight) that makes its rows invalid.
    `scores` holds each class's scores by segment, for the segmentations that have them.
    """

    cells: Mapping[Segmentation, pl.DataFrame]
    scores: Mapping[Segmentation, pl.DataFrame] = field(default_factory=dict)
    filtered: int = 0
    rows_by_file: Mapping[str | None, int] = field(default_factory=dict)
    # Segment columns that hold numbers or Booleans, and the values seen in the filter's and the window's columns.
    typed_columns: frozenset[str] = frozenset()
    kept_values: frozenset[tuple[str | None, str | None]] = frozenset()

    @property
    def rows(self) -> int:
        return self.filtered + int(self.cells[()]["rows"].sum())


def summed(cells: pl.DataFrame, segmentation: Segmentation) -> pl.DataFrame:
    """Add up the cells that differ only in columns outside the segmentation."""
    outcome = [name for name in cells.columns if name not in SUMS and not name.startswith(key(""))]
    return cells.group_by(*keys(segmentation), *outcome).agg(pl.col(SUMS).sum())


def merged(parts: Sequence[Counts]) -> Counts:
    """The counts of all the parts' rows together."""
    cells = {
        segmentation: summed(pl.concat(part.cells[segmentation] for part in parts), segmentation)
        for segmentation in parts[0].cells
    }
    refuse_past_limits(cells)
    return Counts(
        cells,
        merged_scores([part.scores for part in parts]),
        sum(part.filtered for part in parts),
        sum((Counter(part.rows_by_file) for part in parts), Counter()),
        frozenset().union(*(part.typed_columns for part in parts)),
        frozenset().union(*(part.kept_values for part in parts)),
    )


def refuse_past_limits(cells: Mapping[Segmentation, pl.DataFrame]) -> None:
    if sum(frame.height for frame in cells.values()) <= MAX_SEGMENTS:
        return
    sizes = {columns: frame.n_unique(keys(columns)) for columns, frame in cells.items() if columns}
    if sum(sizes.values()) > MAX_SEGMENTS:
        raise too_many_segments(max(sizes, key=sizes.__getitem__))
    if sum(frame.height for frame in cells.values()) > MAX_CELLS:
        raise InputError(
            f"the segments' confusion matrices have more than {MAX_CELLS:,} cells together, the limit. "
            "Use fewer or coarser segmentations."
        )


def too_many_segments(segmentation: Segmentation) -> InputError:
    return InputError(
        f"segmenting by {quoted([segmentation_name(segmentation)])} takes the run past {MAX_SEGMENTS:,} segments, "
        "the limit. If it is an id or a measurement, remove it from `segments`, or bin it with `derive`."
    )


def refuse_many_classes(values: pl.Series, column: str) -> None:
    distinct = values.drop_nulls().unique()
    if len(distinct) > MAX_CLASSES and pl.select(class_key(pl.lit(distinct)).n_unique()).item() > MAX_CLASSES:
        raise InputError(
            f"column {quoted([column])} holds more than {MAX_CLASSES:,} classes, the limit, such as "
            f"{quoted(distinct.sort().head(3))}. {SCORES_ADVICE}"
        )


SCORES_ADVICE = "If these are probabilities or scores, name the column in `columns.score` and set `score_threshold`."
