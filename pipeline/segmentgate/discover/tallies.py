"""What `discover` keeps of the counts: each class against the rest, in every segment.

Many classes make far more confusion cells than that. So a few segmentations are counted at a time, and then let go.
"""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from functools import cached_property
from typing import NamedTuple

import numpy as np
import polars as pl

from segmentgate.config.fields import Segmentation
from segmentgate.config.model import Config
from segmentgate.counting.counts import Counts
from segmentgate.counting.engines import count
from segmentgate.errors import InputError
from segmentgate.gate.account import Rows, account
from segmentgate.metrics.classes import NO_CLASS, POSITIVE, Classes, find_classes
from segmentgate.metrics.confusion import Floats, Integers, Tally, Targets
from segmentgate.metrics.intervals import EVERY, Level
from segmentgate.metrics.measurements import Measurements
from segmentgate.metrics.methods import Matrix, Share
from segmentgate.metrics.registry import Metric
from segmentgate.phrases import quoted
from segmentgate.plan.counting import count_spec
from segmentgate.plan.plan import Plan
from segmentgate.rows.stream import Progress

MAX_PAIRS = 5_000_000
MAX_CELLS = 5_000_000
_CELLS_AT_ONCE = 2_500_000
Segment = frozenset[tuple[str, str | None]]


class Worth(NamedTuple):
    """What a row is worth as evidence, which without clusters is 1: in a segment's test, and in its interval."""

    inside: Floats
    rest: Floats
    in_interval: Floats


class _Batch(NamedTuple):
    """The arrays have a row for each class and a column for each segment, the whole table first."""

    segments: pl.DataFrame
    tally: Tally
    worth: Worth


@dataclass(frozen=True)
class Tallies:
    """Segments are numbered through all the batches. The whole table is 0."""

    rows: Rows
    # Of the classes searched. Where the metric has one value for a segment, there is one, and it has no name.
    class_names: Sequence[str | None]
    _batches: Sequence[_Batch]

    @cached_property
    def segments(self) -> pl.DataFrame:
        """Each one's values as JSON (`segment`), and its `rows`."""
        return pl.concat([self._batches[0].segments.head(1), *(batch.segments.slice(1) for batch in self._batches)])

    @cached_property
    def values(self) -> list[Segment]:
        return [frozenset(json.loads(text).items()) for text in self.segments["segment"]]

    @cached_property
    def numbers(self) -> dict[Segment, int]:
        return {segment: number for number, segment in enumerate(self.values)}

    @property
    def tests(self) -> int:
        return (self.segments.height - 1) * len(self.class_names)

    def of_class(self, place: int) -> tuple[Tally, Worth]:
        def joined(arrays: Sequence[Floats]) -> Floats:
            return np.concatenate([arrays[0][place, :1], *(array[place, 1:] for array in arrays)])

        _, tallies, worths = zip(*self._batches, strict=True)
        matrices = (Matrix(*map(joined, zip(*each, strict=True))) for each in zip(*tallies, strict=True))
        return Tally(*matrices), Worth(*map(joined, zip(*worths, strict=True)))


def count_by(
    segmentations: Sequence[Segmentation], config: Config, as_of: date, progress: Progress | None = None
) -> tuple[Config, Counts]:
    """The config with these segmentations alone, and its counts."""
    config = config.model_copy(update={"segments": tuple(segmentations), "require": {}, "checks": (), "baseline": None})
    return config, count(count_spec(config, as_of, scores=False), progress=progress).counts


def tally_segments(
    sizes: Mapping[Segmentation, int],
    metric: Metric,
    share: Share,
    config: Config,
    as_of: date,
    progress: Progress | None,
) -> Tallies:
    """`sizes` holds about how many segments each segmentation has."""
    batches, to_come, counted = [], sum(sizes.values()), 0
    for segmentations in _in_batches(sizes, metric, config, as_of):
        narrowed, counts = count_by(segmentations, config, as_of, progress)
        rows, measured = account(counts, narrowed, as_of), Measurements.of(counts, Plan.of(narrowed))
        classes = _classes(measured.classes, metric)
        counted += measured.segments.height - 1
        to_come -= sum(sizes[columns] for columns in segmentations)
        _refuse_many_pairs(tests := (counted + to_come) * len(classes))
        batches.append(_batch(measured, metric, share, np.array(list(classes)), tests))
        del counts, measured  # Before the next are counted.
    return Tallies(rows, list(classes.values()), batches)


def _classes(classes: Classes, metric: Metric) -> dict[int, str | None]:
    """The number and the name of each one to search."""
    if classes.binary:
        return {POSITIVE: None}
    return dict(enumerate(classes.names)) if metric.per_class else {NO_CLASS: None}


def _in_batches(
    sizes: Mapping[Segmentation, int], metric: Metric, config: Config, as_of: date
) -> Iterator[list[Segmentation]]:
    if config.binary and not config.columns.cluster:  # A segment has only a few cells.
        yield list(sizes)
        return
    batch, held = list[Segmentation](), 0
    for columns, cells in _most_cells(sizes, metric, config, as_of).items():
        if batch and held + cells > _CELLS_AT_ONCE:
            yield batch
            batch, held = [], 0
        batch.append(columns)
        held += cells
    yield batch


def _most_cells(
    sizes: Mapping[Segmentation, int], metric: Metric, config: Config, as_of: date
) -> dict[Segmentation, int]:
    """A cell of the whole table parts into at most one for each segment, and one for each of its rows."""
    config, whole = count_by([], config, as_of)
    account(whole, config, as_of)
    classes = len(_classes(find_classes(whole, Plan.of(config)), metric))
    _refuse_many_pairs(sum(sizes.values()) * classes)
    rows = pl.concat(tables[()]["rows"] for tables in whole.tables.values())
    cells = {columns: max(int(rows.clip(upper_bound=size).sum()), size * classes) for columns, size in sizes.items()}
    if cells[largest := max(cells, key=cells.__getitem__)] > MAX_CELLS:
        raise too_large(f"up to {cells[largest]:,} counts by {quoted(largest)} alone", MAX_CELLS)
    return cells


def _refuse_many_pairs(pairs: int) -> None:
    if pairs > MAX_PAIRS:
        raise too_large(f"up to {pairs:,} segments and classes", MAX_PAIRS)


def too_large(size: str, limit: int) -> InputError:
    return InputError(
        f"the search would cover {size} (the limit is {limit:,}). Narrow it with --column, or lower --depth."
    )


def _batch(measured: Measurements, metric: Metric, share: Share, classes: Integers, tests: int) -> _Batch:
    shape = len(classes), measured.segments.height
    everyone = Targets(np.tile(np.arange(shape[1]), shape[0]), classes.repeat(shape[1]))
    tally = Tally(*(Matrix(*(cell.reshape(shape) for cell in each)) for each in measured.model.tally(metric, everyone)))
    worth = Worth(*(each.reshape(shape) for each in _worth(measured, metric, share, everyone, tests)))
    return _Batch(measured.segments.select("segment", rows=pl.col("rows") + pl.col("unlabeled")), tally, worth)


def _worth(measured: Measurements, metric: Metric, share: Share, subjects: Targets, tests: int) -> Worth:
    model, level = measured.model, Level.of(measured.plan.evidence.confidence)
    if not model.design.tables:
        whole_row = np.ones(len(subjects.ids))
        return Worth(whole_row, whole_row, whole_row)
    inside = model.estimate(metric, subjects).clustering
    rest = model.design.of_rest(model, metric, share, subjects, subjects._replace(ids=0 * subjects.ids)).clustering
    assert inside
    assert rest
    shared, opposed = Level(level.tail / tests), 1 - np.minimum(inside.correlation(rest), 0)
    return Worth(
        inside=inside.sample_scale(shared, EVERY, 1.0) / opposed,
        rest=rest.sample_scale(shared, EVERY, 1.0) / opposed,
        in_interval=inside.sample_scale(level, EVERY, 1.0),
    )
