"""What the unlabeled rows are likely to hold. It steers the choice and the forecast, and never a verdict."""

from dataclasses import dataclass

import polars as pl

from segmentgate.config.model import Config
from segmentgate.metrics.designs.stratified import HAS_LABEL, in_strata
from segmentgate.metrics.measurements import Measurements
from segmentgate.metrics.registry import METRICS
from segmentgate.plan.columns import SUMS

# A guess counts for as many errors seen.
_STRENGTH = 3
_MISTAKEN_CLASSES = 10
# Errors that lie at any score, for each one that the bands find.
_ANYWHERE = 0.25
_ROWS, _RATE = pl.col("support"), pl.col("error_rate")
_WRONG = HAS_LABEL & (pl.col("label") != pl.col("prediction"))


def allowed_errors(config: Config) -> float:
    """The share of errors that the strictest plain bound leaves room for."""
    shares = [0.2]
    for check in config.checks:
        if METRICS[check.metric].higher_is_better and check.min is not None:
            shares.append(1 - check.min)
        elif METRICS[check.metric].higher_is_better is False and check.max is not None:
            shares.append(check.max)
    return min(shares[1:] or shares, key=lambda share: share if 0 < share < 1 else 1)


@dataclass(frozen=True)
class Guess:
    # Its cells have each unlabeled row's `error_rate`, and the `hedged` rate that relies less on the scores.
    measured: Measurements
    cells: pl.DataFrame

    @classmethod
    def of(cls, measured: Measurements, cells: pl.DataFrame) -> "Guess":
        """`cells` have the `band` and the `chance` of a positive that the scores give, or null."""
        errors = min(max(allowed_errors(measured.plan.config), 0.001), 0.8) / 2
        whole = _ROWS * (pl.col("id") == 0)
        # Without scores: as many misses as false alarms.
        size = whole.sum().over("prediction")
        plain = errors * (size.min() / size if measured.plan.binary else pl.lit(1))
        scored = (pl.col("prediction") - pl.col("chance")).abs()
        cells = cells.with_columns(error_rate=scored.fill_null(plain).clip(1e-6, 0.99))
        for by, rows in ((["prediction"], whole), (["prediction", "band"], whole), (["id", "prediction"], _ROWS)):
            expected = (rows * HAS_LABEL * _RATE).sum().over(by)
            factor = ((rows * _WRONG).sum().over(by) + _STRENGTH) / (expected + _STRENGTH)
            cells = cells.with_columns(error_rate=(_RATE * factor).clip(upper_bound=0.99))
        # Scores are often too sure of themselves. So some errors are taken to lie anywhere, and the others to be spread
        # evenly over the bands. Until labels say otherwise, they are no fewer than without scores.
        band_rows, own = whole.sum().over("prediction", "band"), ["id", "prediction"]
        shape = _ANYWHERE + size / band_rows / pl.col("band").n_unique().over("prediction")
        cells = cells.with_columns(shape=shape)
        seen = (whole * HAS_LABEL * plain).sum().over("prediction")
        cells = cells.with_columns(least=plain * _STRENGTH / (seen + _STRENGTH))
        total = pl.max_horizontal((_ROWS * rate).sum().over(own) for rate in (_RATE, pl.col("least")))
        hedged = pl.col("shape") * total / (_ROWS * pl.col("shape")).sum().over(own)
        return cls(measured, cells.with_columns(hedged=hedged.clip(upper_bound=0.9)))

    def labelled(self, shares: pl.Series | float, strata: pl.Series | None = None) -> Measurements:
        """As if these shares of the cells' unlabeled rows had labels, in strata of these numbers."""
        cells = self.cells.with_columns(share=shares, **({} if strata is None else {"stratum": strata}))
        share, unlabeled = pl.col("share"), cells.filter(~HAS_LABEL)
        kinds = ["id", "label", "prediction", "baseline", "draw", "stratum", "by_prediction", "blank"]

        def part(rows: pl.DataFrame, factor: pl.Expr, label: str = "label") -> pl.DataFrame:
            return rows.with_columns(label=label).select(*kinds, pl.col(SUMS).cast(pl.Float64) * factor)

        parts = [
            part(cells.filter(HAS_LABEL), pl.lit(1)),
            part(unlabeled, 1 - share),
            part(unlabeled, share * (1 - _RATE), "prediction"),
            part(unlabeled.join(self._mistakes(), "prediction"), share * _RATE * pl.col("of_errors"), "mistaken"),
        ]
        stacked = pl.concat(parts).filter(_ROWS > 0).group_by(kinds).sum().sort(kinds)
        return self.measured.with_cells(lambda _: in_strata(stacked))

    def _mistakes(self) -> pl.DataFrame:
        """For each prediction, the commonest other classes, each with its share `of_errors`."""
        classes = pl.DataFrame({"mistaken": range(len(self.measured.classes.names))}, {"mistaken": pl.Int32})
        sizes = self.cells.filter(id=0).group_by("prediction").agg(size=_ROWS.sum()).sort("prediction")
        common = classes.join(sizes, left_on="mistaken", right_on="prediction", how="left").fill_null(1)
        common = common.sort("size", "mistaken", descending=True).head(_MISTAKEN_CLASSES)
        pairs = sizes.select("prediction").join(common, how="cross").filter(pl.col("prediction") != pl.col("mistaken"))
        return pairs.select(
            "prediction", "mistaken", of_errors=pl.col("size") / pl.col("size").sum().over("prediction")
        )
