"""Labels that are a random sample within strata. In each segment, a stratum's labelled rows stand for all its rows."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
import polars as pl

from segmentgate.metrics.classes import NO_CLASS
from segmentgate.metrics.confusion import Chosen, Confusion, Floats, SampleScale, Tally, Targets
from segmentgate.metrics.designs.gamma import at_extremes, cells_interval
from segmentgate.metrics.estimate import Estimate
from segmentgate.metrics.estimator import Design, Estimator
from segmentgate.metrics.intervals import Interval, Level
from segmentgate.metrics.methods import Average, Matrix, OfCells
from segmentgate.metrics.registry import Metric
from segmentgate.metrics.weights import Weights

# What tells strata apart. Each run is a `draw` of its own, and `predicted` is null unless it is in `sampled_by`.
STRATUM = ("id", "draw", "stratum", "predicted")
HAS_LABEL = pl.col("label") != NO_CLASS
# The rows that a labelled row stands for: in the values, and in the intervals. They differ only in a forecast.
_STANDS_FOR = pl.col("size") / pl.col("labelled")
_WOULD_STAND_FOR = pl.col("size") / pl.col("planned")


def in_strata(cells: pl.DataFrame) -> pl.DataFrame:
    """The cells of `STRATA`, each with the `size` of its stratum and how many of those rows are `labelled`.

    To forecast the intervals that more labels would give, raise `planned`.
    """
    return sized(cells.with_columns(predicted=pl.when("by_prediction").then("prediction")), STRATUM)


def sized(cells: pl.DataFrame, stratum: Sequence[str]) -> pl.DataFrame:
    """As if the sample had been drawn within these keys."""
    rows = pl.col("support").cast(pl.Float64)
    labelled = (rows * HAS_LABEL).sum().over(stratum)
    return cells.with_columns(size=rows.sum().over(stratum), labelled=labelled, planned=labelled)


def strata_of(cells: pl.DataFrame) -> pl.DataFrame:
    """A row for each stratum of each segment."""
    return cells.select(*STRATUM, "size", "labelled").unique(STRATUM, maintain_order=True)


class _Sample(Confusion):
    """The estimated matrices, and what the rows without a label could add to them."""

    def __init__(self, model: Estimator) -> None:
        self._model, cells = model, model.cells
        # A class that is predicted only in unlabeled rows keeps its place, with no weight.
        self._own = cells.with_columns(
            pl.when(HAS_LABEL).then("label").otherwise(model.answer).alias("label"),
            pl.col("support", "weight", "squared") * HAS_LABEL,
        )
        super().__init__(*model.confusion_parts(_scaled(self._own)))
        is_unknown = (cells["planned"] == 0).to_numpy()
        self._unknown = [cells[name].to_numpy() * is_unknown for name in ("weight", "squared")]
        self.has_unknown = bool(is_unknown.any())
        self.is_whole = self.by_segment(self.ids, (cells["planned"] < cells["size"]).to_numpy()) == 0

    @cached_property
    def weights(self) -> Weights:
        """An unseen row is as heavy as in a plain run, or as its stratum's rows are, times the rows it stands for."""
        cells, weights = self._model.cells, Confusion(*self._model.confusion_parts(self._own)).weights
        factor = cells.select(pl.when(pl.col("planned") > 0).then(_WOULD_STAND_FOR).otherwise(1)).to_series().to_numpy()
        heavy = factor * (cells["squared"] / cells["weight"]).to_numpy()
        scaled = np.array(weights.possible) * np.maximum(self._largest_that_could_be(factor), 1)
        weights.possible = Matrix(*np.fmax(scaled, self._largest_that_could_be(heavy)))
        weights.heaviest = np.fmax(weights.heaviest * self.largest(factor, self.ids), self.largest(heavy, self.ids))
        weights.lightest = weights.lightest / self.largest(1 / factor, self.ids)
        return weights

    def _largest_that_could_be(self, values: Floats) -> Floats:
        """By cell of the matrix and by pair. A row's prediction is known, so it could be in two cells."""
        own, ids = np.zeros(len(self.pairs)), self.pair_ids
        np.fmax.at(own, self.prediction_pair, values)
        best = self.largest(own)[ids]
        is_only_best = (own == best) & (self.by_segment(ids, (own == best) * 1.0)[ids] == 1)
        others = np.where(is_only_best, self.largest(own * ~is_only_best)[ids], best)
        return np.array([own, own, others, others])

    def unknown(self, targets: Targets) -> tuple[Matrix, Matrix]:
        """The weight, and the squared weight, of the rows in strata with no label that could be in each cell."""

        def by_cell(mass: Floats) -> Matrix:
            total = self.by_segment(self.ids, mass)[targets.ids]
            if (targets.classes == NO_CLASS).all():
                return Matrix(total, 0 * total, total, 0 * total)
            own = np.bincount(self.prediction_pair, mass, len(self.pairs) + 1)[self.pair_numbers(*targets)]
            others = np.maximum(total - own, 0)
            return Matrix(own, own, others, others)

        return by_cell(self._unknown[0]), by_cell(self._unknown[1])


def _scaled(cells: pl.DataFrame) -> pl.DataFrame:
    sums = pl.col("weight") * _STANDS_FOR, pl.col("squared") * _STANDS_FOR * _WOULD_STAND_FOR
    return cells.with_columns(each.fill_nan(0) for each in sums)


class Stratified(Design):
    """The model's cells are those of `in_strata`, as they were counted."""

    def estimated(self, cells: pl.DataFrame) -> pl.DataFrame:
        return _scaled(cells.filter(HAS_LABEL))

    def confusion(self, model: Estimator) -> Confusion:
        return _Sample(model)

    def adds_up(self, model: Estimator, metric: Metric) -> bool:
        return metric.uses_unlabeled or model.with_unlabeled is model.labelled

    def estimate(self, model: Estimator, metric: Metric, targets: Targets) -> Estimate:
        if metric.uses_unlabeled:
            return super().estimate(model, metric, targets)
        sample, method = model.labelled, model.method(metric)
        assert isinstance(sample, _Sample)
        if isinstance(method, OfCells):
            return _of_cells(super().estimate(model, metric, targets), method, sample, targets)
        if isinstance(method, Average):
            return _of_average(super().estimate(model, metric, targets), method, model, sample, targets)
        # Scores are not counted by stratum.
        nothing = np.full(len(targets.ids), np.nan)
        tally, support = model.tally(metric, targets), np.zeros(len(nothing))
        return Estimate(metric, nothing, support, tally, lambda _, chosen, __: (nothing[chosen], nothing[chosen]))


def _of_cells(plain: Estimate, method: OfCells, sample: _Sample, targets: Targets) -> Estimate:
    tallies: list[Tally] = [plain.tally]
    unknown = None
    if sample.has_unknown:
        tallies = at_extremes(method, plain.tally, sample.unknown(targets))
        values = [plain.value, *(method.value(each.weight) for each in tallies)]
        unknown = np.fmin.reduce(values), np.fmax.reduce(values)
    is_whole = sample.is_whole[targets.ids]

    def interval(level: Level, chosen: Chosen, sample_scale: SampleScale) -> Interval:
        ends = [cells_interval(method, each.grown(chosen, sample_scale), level) for each in tallies]
        if is_whole[chosen].any():  # Near 0 and 1, Wilson's interval reaches farther than the exact one.
            low, high = np.where(is_whole[chosen], plain._interval(level, chosen, sample_scale), ends[0])
            ends.append((low, high))
        return np.min(ends, 0)[0], np.max(ends, 0)[1]

    return replace(plain, _interval=interval, unknown=unknown)


def _of_average(plain: Estimate, method: Average, model: Estimator, sample: _Sample, targets: Targets) -> Estimate:
    """The unknown rows are given to each class in turn, and the effects are added, which errs on the wide side."""
    if not sample.has_unknown:
        return plain
    effect, ids = model.average(plain.metric, method).effect, sample.pair_ids
    rows, _ = sample.unknown(Targets(ids, sample.pairs % sample.classes))
    effects = np.array([effect(cell, getattr(rows, cell)) for cell in ("tp", "fp", "fn")])
    loss, gain = (sample.by_segment(ids, np.maximum(sign * effects, 0).sum(0))[targets.ids] for sign in (-1, 1))

    def interval(level: Level, chosen: Chosen, sample_scale: SampleScale) -> Interval:
        low, high = plain._interval(level, chosen, sample_scale)
        return low - loss[chosen], high + gain[chosen]

    least, most = np.clip([plain.value - loss, plain.value + gain], *plain.metric.range)
    return replace(plain, _interval=interval, unknown=(least, most))
