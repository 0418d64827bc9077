"""How many more rows to label to settle a finding and, with `sampled_by`, which stratum holds it open."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from segmentgate.gate.columns import LEAST_SUPPORT
from segmentgate.gate.measured_checks import MeasuredCheck
from segmentgate.gate.sample_size import on_a_bound, overreach_of, rounded_up, searches
from segmentgate.metrics.classes import NO_CLASS, POSITIVE
from segmentgate.metrics.comparisons import Comparison
from segmentgate.metrics.confusion import Floats, slopes_of
from segmentgate.metrics.designs.stratified import HAS_LABEL, STRATUM
from segmentgate.metrics.measurements import Measurements, defined
from segmentgate.metrics.methods import OfCells
from segmentgate.metrics.registry import METRICS
from segmentgate.metrics.strata import named_strata

# By how much of themselves the labels grow in the forecasts. Between two of these, the rows are interpolated.
_GROWTHS = 2.0 ** np.arange(-4, 40)
_SIZE, _LABELLED = pl.col("size"), pl.col("labelled")
_OPEN = {"open_stratum": pl.String, "stratum_name": pl.String, "stratum_rows": pl.Int64, "stratum_labelled": pl.Int64}


def with_more_rows(
    findings: pl.DataFrame, measured: Measurements, measured_checks: Sequence[MeasuredCheck]
) -> pl.DataFrame:
    """`findings` are decided, and have `more_cases`. Where no row lacks a label, the rows are new ones."""
    rows = pl.lit(measured.segments["rows"].fill_null(0))
    involved = _with_reference(rows.gather("id"), rows.gather("reference"))
    in_proportion = findings.select((pl.col("more_cases") * involved / LEAST_SUPPORT).round(6)).to_series().to_numpy()
    findings = findings.with_columns(more_rows=defined(rounded_up(in_proportion)).cast(pl.Int64))
    if not measured.plan.sampled:
        return findings.with_columns(open_stratum=None)
    parts = findings.partition_by("number", maintain_order=True)
    return pl.concat(_in_sample(own, check) for own, check in zip(parts, measured_checks, strict=True))


def _with_reference(own: pl.Expr, of_reference: pl.Expr) -> pl.Expr:
    """The whole table holds the segment's rows already."""
    return of_reference.fill_null(0) + own.fill_null(0) * pl.col("reference").ne_missing(pl.col("whole"))


@np.errstate(all="ignore")
def _in_sample(findings: pl.DataFrame, of: MeasuredCheck) -> pl.DataFrame:
    uncertain = pl.col("reason").eq_missing("uncertain")
    if METRICS[of.check.metric].uses_unlabeled:  # No label would help.
        findings, uncertain = findings.with_columns(more_rows=pl.lit(None, pl.Int64)), pl.lit(False)
    if not findings.select(uncertain.any()).item():
        return findings.with_columns(pl.lit(None, dtype).alias(name) for name, dtype in _OPEN.items())
    cells, keys = _cells_at_stake(of)
    strata = cells.unique([*keys, *STRATUM[1:]])

    def in_strata(amount: pl.Expr) -> Floats:
        sums = strata.group_by(keys).agg(amount=amount.sum())
        own, other = (
            findings.with_columns(id=side).join(sums, keys, "left", maintain_order="left")["amount"]
            for side in (pl.col("id"), pl.col("reference"))
        )
        return findings.select(_with_reference(pl.lit(own), pl.lit(other))).to_series().to_numpy()

    labelled, unlabeled = in_strata(_LABELLED), in_strata(_SIZE - _LABELLED)
    needed = np.full(findings.height, np.nan)
    before, excess_before = labelled, _excess(findings, of, pl.col("labelled"))
    is_open = (unlabeled > 0) & (_excess(findings, of, _SIZE) <= 0)
    for growth in _GROWTHS:
        if not is_open.any():
            break
        rows, excess = in_strata(_planned(growth)), _excess(findings, of, _planned(growth))
        fits = is_open & (excess <= 0)
        part = np.clip(np.nan_to_num(excess_before / (excess_before - excess), nan=1), 0, 1)
        needed[fits] = ((before + 1) ** (1 - part) * (rows + 1) ** part - 1 - labelled)[fits]
        before, excess_before, is_open = rows, excess, is_open & ~fits
    to_label = defined(np.minimum(rounded_up(np.maximum(needed, 1)), unlabeled)).cast(pl.Int64)
    is_sampled = uncertain & pl.Series(unlabeled > 0)
    more_rows = pl.when(is_sampled).then(pl.when(~on_a_bound()).then(to_label)).otherwise("more_rows")
    joined = findings.join(_loosest(cells, keys, findings, of), keys, "left", maintain_order="left")
    return joined.with_columns(pl.when(uncertain).then(pl.col(*_OPEN)), more_rows=more_rows)


def _planned(growth: float) -> pl.Expr:
    """Each stratum's labels grow alike, until it has no more rows. One with none starts at its segment's rate."""
    more = pl.when(_LABELLED > 0).then(_LABELLED).otherwise(_SIZE * pl.col("rate")) * growth
    return pl.min_horizontal(_SIZE, _LABELLED + more.ceil())


def _with_rates(cells: pl.DataFrame) -> pl.DataFrame:
    return cells.with_columns(rate=((pl.col("support") * HAS_LABEL).sum() / pl.sum("support")).over("id"))


def _excess(findings: pl.DataFrame, of: MeasuredCheck, planned: pl.Expr) -> Floats:
    """The logarithm of how far each uncertain finding's interval would overreach its room, with so many labels."""
    measure = of.remeasure(of.view.with_cells(lambda cells: _with_rates(cells).with_columns(planned=planned)))
    excess = np.full(findings.height, np.nan)
    for chosen, level, floor, ceiling in searches(findings, of):
        excess[chosen] = np.log(overreach_of(measure.interval_fn(level), measure.value, floor, ceiling)(chosen, 1.0))
    return excess


def _cells_at_stake(of: MeasuredCheck) -> tuple[pl.DataFrame, list[str]]:
    """Those whose labels bear on the check, and the columns that tie them to a finding. Precision needs few."""
    plan, cells = of.view.plan, _with_rates(of.view.model.cells)
    metric = METRICS[of.check.metric]
    share = None if of.check.against == "baseline" and plan.paired else metric.share(plan.task)
    counted = {*share.part, *share.rest} if share else None
    if counted == {"tp", "fp"}:
        return cells.with_columns(class_number="prediction"), ["id", "class_number"]
    return cells.filter(pl.col("prediction") != POSITIVE) if counted == {"tn", "fn"} and plan.binary else cells, ["id"]


def _loosest(cells: pl.DataFrame, keys: list[str], findings: pl.DataFrame, of: MeasuredCheck) -> pl.DataFrame:
    """The stratum whose unlabeled rows add the most variance, with one unseen row at its most harmful."""
    seen, unseen = _slopes(findings, of)
    stands_for, unit = _SIZE / _LABELLED, pl.col("squared") / pl.col("weight")
    squares = (seen**2 * pl.col("squared") * HAS_LABEL).sum() + ((unseen * unit) ** 2).max()
    variance = pl.when(_LABELLED.first() > 0).then(squares * (stands_for * (stands_for - 1)).first())
    strata = cells.group_by(*keys, *STRATUM[1:], maintain_order=True).agg(
        pl.first("size", "labelled"), variance=variance.otherwise((unseen * pl.col("weight")).sum() ** 2)
    )
    loosest = strata.filter(pl.col("variance") > 0).sort("variance", descending=True, maintain_order=True)
    named = named_strata(loosest.unique(keys, keep="first"), of.view.classes)
    return named.select(
        *keys, open_stratum="values", stratum_name="name", stratum_rows="rows", stratum_labelled="labelled"
    )


def _slopes(findings: pl.DataFrame, of: MeasuredCheck) -> tuple[pl.Expr, pl.Expr]:
    """How far a row of each cell moves the value, and the most that one with its prediction could."""
    model, label, prediction = of.view.model, pl.col("label"), pl.col("prediction")
    method = model.method(METRICS[of.check.metric])
    if not (of.view.plan.binary and isinstance(method, OfCells)):
        return ((label != prediction) & (label != NO_CLASS)).cast(pl.Float64), pl.lit(1.0)
    own = of.measure.segment if isinstance(of.measure, Comparison) else of.measure
    slopes, by_segment = slopes_of(method, own.tally), np.zeros((model.segments, 2, 2))
    by_segment[findings["id"].to_numpy()] = np.abs([[slopes.tn, slopes.fn], [slopes.fp, slopes.tp]]).transpose(2, 0, 1)
    by_segment, row = np.nan_to_num(by_segment), pl.col("id") * 2 + prediction
    seen = pl.lit(pl.Series(by_segment.ravel())).gather(row * 2 + label.clip(0))
    return seen, pl.lit(pl.Series(by_segment.max(2).ravel())).gather(row)
