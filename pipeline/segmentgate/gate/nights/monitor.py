"""`monitor`: each check that decides by interval, asked again of this run pooled with those before it."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import date

import polars as pl

from segmentgate.config.model import Config
from segmentgate.errors import InputError
from segmentgate.gate.measured_checks import MeasuredCheck, PooledCheck, measure_check
from segmentgate.gate.nights.past import Pool
from segmentgate.gate.notices import Notice
from segmentgate.metrics.measurements import Measurements
from segmentgate.metrics.views.of_checks import views
from segmentgate.plan.plan import Plan


def with_pools(
    measured_checks: Sequence[MeasuredCheck], measured: Measurements, pools: Sequence[Pool], as_of: date
) -> tuple[list[MeasuredCheck], list[Notice]]:
    """A pool that cannot be judged is named, and never stops the run."""
    config = measured.plan.config
    numbers = [number for number, each in enumerate(measured_checks) if each.evidence.decide_by == "interval"]
    if config.monitor and not numbers:
        message = "`monitor` pools only checks that decide by interval. Set `evidence: {decide_by: interval}`."
        return list(measured_checks), [Notice("nothing_pooled", message)]
    found: dict[int, list[PooledCheck]] = {number: [] for number in numbers}
    causes: list[str] = []
    for pool in pools:
        for number, view in _views(pool, config, numbers, causes):
            found[number].append(aligned(measured_checks[number], measured, view, pool.runs, pool.first_day, as_of))
    left_out = [f"Earlier runs could not be pooled for every check: {cause}" for cause in causes[:1]]
    pooled = [replace(each, pools=found.get(number, ())) for number, each in enumerate(measured_checks)]
    return pooled, [Notice("runs_left_out", message) for message in left_out]


def _views(pool: Pool, config: Config, numbers: list[int], causes: list[str]) -> Iterator[tuple[int, Measurements]]:
    """Runs whose bins differ cannot give a threshold exactly, and that must not keep the other checks from them."""
    plain = tuple(check.model_copy(update={"at": None}) for check in config.checks)
    for checks in (config.checks, plain):
        try:
            measured = Measurements.of(
                pool.counts, Plan.of(config.model_copy(update={"checks": checks})), pool.baseline
            )
            by_check = views(measured, pool.baseline)
        except InputError as error:
            causes.append(str(error))
            continue
        yield from ((number, by_check[number]) for number in numbers if checks[number].at == config.checks[number].at)
        return


def aligned(
    own: MeasuredCheck, measured: Measurements, view: Measurements, runs: int, first_day: str, as_of: date
) -> PooledCheck:
    """A pool may have more segments and classes than its last run, and so other numbers for them."""
    pooled = measure_check(own.findings["number"][0], view, as_of)
    theirs = _targets(pooled, view).with_row_index("row")
    rows = _targets(own, measured).join(theirs, theirs.columns[1:], "left", nulls_equal=True, maintain_order="left")
    return PooledCheck(runs, first_day, view, pooled, rows["row"])


def _targets(of: MeasuredCheck, measured: Measurements) -> pl.DataFrame:
    keys = dict(enumerate(measured.classes.keys))
    segment = measured.segments["segment"].gather(of.findings["id"])
    class_key = pl.col("class_number").replace_strict(keys, default=None, return_dtype=pl.String)
    return of.findings.select("whole", segment, class_key)
