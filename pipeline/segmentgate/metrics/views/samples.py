"""With `sampled_by`: signs that the labelled rows are no random sample of their stratum."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from segmentgate.metrics.classes import POSITIVE
from segmentgate.metrics.confusion import Floats
from segmentgate.metrics.designs.stratified import HAS_LABEL, STRATUM, sized, strata_of
from segmentgate.metrics.intervals import Level
from segmentgate.metrics.measurements import Measurements
from segmentgate.metrics.views.strata import log_likelihood_ratio, score_bands

_ANSWERS = ("prediction", "baseline")


@dataclass(frozen=True)
class FinerStrata:
    """The same counts with the strata split by something that the labels follow, and the segments where they do."""

    view: Measurements
    segments: pl.Series


def finer_strata(view: Measurements, level: Level) -> Iterator[FinerStrata]:
    """By the models' answers and, for the whole table, by each segmentation."""
    cells, segments = view.model.cells, view.segments
    telling = _telling(cells, STRATUM, _ANSWERS, level)["id"]
    if len(telling):
        # What shows in the whole table holds in a segment too small to show it.
        ids = segments["id"] if 0 in telling else telling
        yield FinerStrata(view.with_cells(lambda own: sized(own, (*STRATUM, *_ANSWERS))), ids)
    parts = cells.filter(pl.col("id") > 0).with_columns(segmentation=pl.lit(segments["segmentation"]).gather("id"))
    # Tags overlap, so their segments do not make up the table.
    lists = [at for at, own in enumerate(view.plan.segmentations) if view.counts.list_columns.intersection(own)]
    parts = parts.filter(~pl.col("segmentation").is_in(lists))
    for number in _telling(parts, ("segmentation", *STRATUM[1:]), ("id",), level)["segmentation"].unique().sort():
        whole = parts.filter(segmentation=number).drop("segmentation").with_columns(pl.col("id") * 0)
        changed = pl.concat([whole, cells.filter(pl.col("id") > 0)])
        yield FinerStrata(view.with_cells(lambda _, changed=changed: changed), pl.Series([0]))  # type: ignore[misc]


def _telling(cells: pl.DataFrame, stratum: Sequence[str], by: Sequence[str], level: Level) -> pl.DataFrame:
    """The parts of strata that have a rate of labels of their own, beyond chance by Chernoff's bound."""
    rows = pl.col("support").cast(pl.Float64)
    parts = cells.group_by(*stratum, *by).agg(rows=rows.sum(), labelled=(rows * HAS_LABEL).sum())
    return parts.filter(log_likelihood_ratio(*stratum) > (pl.len() / level.tail).log())


def drifts(measured: Measurements, level: Level) -> tuple[float, float]:
    """How far a share could be moved by labels that follow the score or the amount: of the flagged rows, and of any."""
    cells = measured.model.cells.filter(id=0)
    flagged, others = _by_score(measured, cells, level)
    by_amount = _by_amount(cells, level) if measured.plan.weighted else 0.0
    return max(flagged, by_amount), max(flagged, others, by_amount)


def _by_score(measured: Measurements, cells: pl.DataFrame, level: Level) -> list[float]:
    """Scores are not counted by stratum, so a band tells only if no mix of the strata's rates gives its labels."""
    is_flagged, rows = pl.col("prediction") == POSITIVE, pl.col("support")
    bands = score_bands(measured, cells.select(flagged=rows.filter(is_flagged).sum(), rows=rows.sum()))
    if bands is None:
        return [0.0, 0.0]
    # With any other rule, a band of scores may hold rows of both answers.
    is_by_threshold = isinstance(measured.plan.config.score_threshold, float)
    found = []
    for number, side in enumerate((is_flagged, ~is_flagged)):
        strata = strata_of(cells.filter(side) if is_by_threshold else cells)
        sizes, labelled = bands.filter(stratum=number).select("rows", "labelled").to_numpy().T
        fewest, most = (_labels_among(sizes, strata, densest=densest) for densest in (False, True))
        expected = np.clip(labelled, fewest, most)
        # Poisson's likelihood ratio, which is below the binomial's.
        evidence = np.nan_to_num(labelled * np.log((labelled + 1e-6) / (expected + 1e-6))) - labelled + expected
        is_telling = (evidence > np.log(2 * bands.height / level.tail)).any()
        found.append(min(np.abs(labelled - expected).sum() / labelled.sum(), 1.0) if is_telling else 0.0)
    return found


def _labels_among(rows: Floats, strata: pl.DataFrame, *, densest: bool) -> Floats:
    """Those to expect among so many rows, taken from the strata with the highest rates, or with the lowest."""
    ordered = strata.sort(pl.col("labelled") / pl.col("size"), descending=densest)
    return np.asarray(np.interp(rows, [0, *ordered["size"].cum_sum()], [0, *ordered["labelled"].cum_sum()]))


def _by_amount(cells: pl.DataFrame, level: Level) -> float:
    """Amounts have long tails, so the labelled rows' sum is held to Chebyshev's bound."""
    size, labelled, weight = pl.first("size"), pl.first("labelled"), pl.col("weight")
    mean = weight.sum() / size
    variance = (pl.sum("squared") / size - mean**2).clip(0) + 1e-9 * mean**2
    surplus = (weight * HAS_LABEL).sum() - labelled * mean
    strata = cells.group_by(STRATUM).agg(odds=surplus**2 / (labelled * variance), shift=surplus.abs() / labelled / mean)
    telling = strata.drop_nans("odds").filter(pl.col("odds") > pl.len() / level.tail)
    return min(max(telling["shift"], default=0.0), 1.0)
