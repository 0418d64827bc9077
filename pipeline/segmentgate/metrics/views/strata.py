"""The labelled rows of each predicted class, taken as a sample of all the rows of that class."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from segmentgate.config.checks import Check
from segmentgate.metrics.classes import NO_CLASS, POSITIVE
from segmentgate.metrics.intervals import Level
from segmentgate.metrics.measurements import Measurements
from segmentgate.metrics.registry import METRICS
from segmentgate.metrics.sets import EMPTY
from segmentgate.plan.plan import Plan

_ROWS, _LABELLED = pl.col("rows"), pl.col("labelled")
# The labelled rows' weights add up to about all the rows of their stratum, if they are weights of sampling.
_ABOUT = (0.8, 1.25)
# Bands of score, as shares of the flagged rows and of the others from the highest. They narrow towards the threshold.
_HALVES = 2.0 ** np.arange(-8, 0)
_BANDS = np.array([[0, *(1 - _HALVES[::-1]), 1], [0, *_HALVES, 1]])
_PREDICTED_CLASSES = ({"tp", "fp"}, {"fn", "tn"})


def needs_labels(check: Check, plan: Plan) -> bool:
    return not METRICS[check.metric].uses_unlabeled or (plan.weighted and not check.is_expected)


def needs_every_stratum(check: Check, plan: Plan) -> bool:
    """Precision looks at one predicted class."""
    share = None if check.at or plan.multilabel else METRICS[check.metric].share(plan.task)
    strata = _PREDICTED_CLASSES if plan.binary else _PREDICTED_CLASSES[:1]
    return not (share and {*share.part, *share.rest} in strata)


@dataclass(frozen=True)
class Strata:
    # By `id` and `prediction`: the `factor` that scales the labelled rows up to all.
    factors: pl.DataFrame
    # For each segment: whether its labels are `selective`, the most by which scaling could `shift` a share, and the
    # rows of predicted classes that are `unseen`, having no label. Where labels follow the score inside a predicted
    # class, the most by which that could move a share: of the flagged rows (`flagged_drift`), and of any (`drift`).
    by_segment: pl.DataFrame

    @classmethod
    def of(cls, measured: Measurements, level: Level) -> "Strata | None":
        """None where every row has a label. `level` is that at which labels count as selective."""
        if not (measured.plan.labelled and measured.segments["unlabeled"][0]):
            return None
        segments, plan = measured.segments, measured.plan
        checked = measured.among([(), *plan.read_by(*plan.blocking_checks)])
        strata = _strata(measured).join(segments.filter(checked).select("id", "whole"), "id")
        # Chernoff's bound: a likelihood ratio exceeds x with a chance of at most 1 / x.
        is_telling = log_likelihood_ratio("id") > (pl.len().over("whole") / level.tail).log()
        rate = _LABELLED / _ROWS
        spread = (rate.max() / rate.filter(_LABELLED > 0).min()).sqrt()
        found = (
            strata.with_columns(telling=is_telling)
            .group_by("id")
            .agg(
                selective=pl.col("telling").any(),
                shift=(spread - 1) / (spread + 1),
                unseen=_ROWS.filter(_LABELLED == 0).sum(),
            )
        )
        by_segment = segments.select("id", "whole").join(found, "id", "left", maintain_order="left").fill_null(0)
        selective = pl.col("selective").fill_null(False)
        # What shows in the whole table holds in a segment too small to show it.
        by_segment = by_segment.with_columns(selective=selective | selective.gather("whole"))
        drifts = by_segment.select("whole").join(
            _drifts(measured, strata, level), "whole", "left", maintain_order="left"
        )
        has_unlabeled = pl.lit(segments["unlabeled"].fill_null(0) > 0)
        by_segment = by_segment.hstack(drifts.drop("whole")).with_columns(
            pl.col("selective") & has_unlabeled, pl.col("drift", "flagged_drift").fill_null(0) * has_unlabeled
        )
        return cls(_factors(strata, weighted=plan.weighted), by_segment)

    def scaled(self, view: Measurements) -> Measurements:
        factor = pl.col("factor" if view.plan.weighted else "by_rows").fill_null(1)

        def scale(cells: pl.DataFrame) -> pl.DataFrame:
            labelled = cells.filter(pl.col("label") != NO_CLASS)
            joined = labelled.join(self.factors, ["id", "prediction"], "left", maintain_order="left")
            return joined.with_columns(pl.col("weight") * factor, pl.col("squared") * factor**2).select(cells.columns)

        # Each segment has its own rates, so the whole table does not say how heavy a row that it missed may be.
        return view.with_cells(scale, overall_ids=np.arange(view.segments.height))


def _strata(measured: Measurements) -> pl.DataFrame:
    """A row with several classes is told apart only by whether it was given any."""
    has_label, rows = pl.col("label") != NO_CLASS, pl.col("support").cast(pl.Float64)
    stratum = (pl.col("prediction") != EMPTY).cast(pl.Int32) if measured.plan.multilabel else pl.col("prediction")
    sums = {"rows": rows.sum(), "labelled": (rows * has_label).sum(), "weight": (pl.col("weight") * has_label).sum()}
    return measured.model.cells.group_by("id", stratum).agg(**sums)


def score_bands(measured: Measurements, sizes: pl.DataFrame) -> pl.DataFrame | None:
    """The sums in each band of each table's `flagged` rows, and of the rest of its `rows`. None without the scores.

    Rows are taken to be flagged from the highest score down, so one list of scores serves every threshold.
    """
    scores = measured.counts.scores.get(())
    if scores is None or (own := scores.filter(model=0))["support"].sum() != sizes["rows"].first():
        return None
    has_label = pl.col("positive").is_not_null()
    sums = {
        "rows": pl.col("support"),
        "labelled": pl.col("support") * has_label,
        "weight": pl.col("weight") * has_label,
    }
    by_score = own.group_by("score").agg(each.sum().alias(name) for name, each in sums.items())
    running = by_score.sort("score", descending=True).select(pl.col(*sums).cum_sum()).to_numpy().T
    flagged, rows = sizes.select("flagged", "rows").to_numpy().T[..., None]
    edges = np.stack([flagged * _BANDS[0], flagged + (rows - flagged) * _BANDS[1]], 1)
    in_bands = [np.diff(np.interp(edges, [0, *running[0]], [0, *each])).ravel() for each in running]
    return pl.DataFrame(dict(zip(sums, in_bands, strict=True))).with_columns(
        stratum=pl.int_range(pl.len()) // (_BANDS.shape[1] - 1)
    )


def _drifts(measured: Measurements, strata: pl.DataFrame, level: Level) -> pl.DataFrame:
    """By `whole`: the distance in total variation between the labelled rows' scores and all rows', beyond chance."""
    tables = strata.filter(id=pl.col("whole")).group_by("whole")
    sizes = tables.agg(flagged=_ROWS.filter(prediction=POSITIVE).sum(), rows=_ROWS.sum())
    if (bands := score_bands(measured, sizes)) is None:
        return sizes.select("whole", flagged_drift=0.0, drift=0.0)
    is_sampling = measured.plan.weighted and bands.select((pl.sum("weight") / _ROWS.sum()).is_between(*_ABOUT)).item()
    mass = pl.col("weight") if is_sampling else _LABELLED
    is_telling = log_likelihood_ratio("stratum") > np.log(_BANDS.size / level.tail)
    gap = (mass / mass.sum() - _ROWS / _ROWS.sum()).abs().fill_nan(0).sum() / 2
    by_stratum = bands.with_columns(telling=is_telling).group_by("stratum").agg(drift=gap * pl.col("telling").any())
    drifts = by_stratum.sort("stratum")["drift"].to_numpy().reshape(-1, 2)
    return sizes.select("whole", flagged_drift=drifts[:, 0], drift=drifts.max(1))


def log_likelihood_ratio(*within: str) -> pl.Expr:
    """Of a part having its own rate of labels, against the rate of all that it is a part of."""

    def fit(labelled: pl.Expr, rows: pl.Expr) -> pl.Expr:
        return pl.sum_horizontal((part * (part / rows).log()).fill_nan(0) for part in (labelled, rows - labelled))

    labelled, rows = _LABELLED.sum().over(within), _ROWS.sum().over(within)
    return fit(_LABELLED, _ROWS) + fit(labelled - _LABELLED, rows - _ROWS) - fit(labelled, rows)


def _factors(strata: pl.DataFrame, *, weighted: bool) -> pl.DataFrame:
    """Weights that already stand for the unlabeled rows must not be scaled up a second time."""
    stands_for_all = (pl.col("weight") / _ROWS).is_between(*_ABOUT).filter(pl.col("id") == pl.col("whole")).all()
    counted = pl.when(stands_for_all.over("whole") & weighted).then("weight").otherwise(_LABELLED)
    sampled = strata.with_columns(factor=_ROWS / counted, by_rows=_ROWS / _LABELLED).filter(_LABELLED > 0)
    return sampled.select("id", "prediction", "factor", "by_rows")
