"""The counts as a check with `top_k` sees them: a row is right if its class is among the k highest scores."""

from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from segmentgate.config.checks import Check
from segmentgate.counting.columns import BY_BUCKET, RANK_OF, RANKS, SCORE_OF
from segmentgate.counting.counts import Counts
from segmentgate.errors import InputError
from segmentgate.metrics.classes import NO_CLASS
from segmentgate.metrics.estimator import Estimator
from segmentgate.metrics.measurements import Measurements
from segmentgate.metrics.segments import valid_cells
from segmentgate.phrases import quoted, segmentation_name


def at_top(k: int, checks: Sequence[Check], measured: Measurements, earlier: Counts | None) -> Measurements:
    config = measured.config

    def cells(counts: Counts, name: str) -> pl.DataFrame:
        table = valid_cells(counts.tables[name], measured.segments, measured.classes, config)
        answers = {
            answer: pl.when(pl.col(RANK_OF[role]) < k).then("label").otherwise(NO_CLASS)
            for answer, role in SCORE_OF.items()
            if RANK_OF[role] in table
        }
        return table.with_columns(**answers)

    def within(model: Estimator, counts: Counts, asking: Sequence[Check]) -> Estimator:
        for check in asking:
            for columns in config.covered_by(check):
                names = [RANKS, *([BY_BUCKET[RANKS]] if model.by_bucket else [])]
                if columns in counts.cells and any(columns not in counts.tables.get(name, {}) for name in names):
                    whose = "the baseline run's counts" if counts is earlier else "the counts"
                    raise InputError(
                        f"{config.place('checks', config.checks.index(check), 'at')}: {whose} hold no ranks by "
                        f"{quoted([segmentation_name(columns)])}. "
                        "Count the rows again, with `columns.scores` and this check."
                    )
        by_bucket = model.by_bucket and replace(model.by_bucket, cells=cells(counts, BY_BUCKET[RANKS]))
        return replace(model, cells=cells(counts, RANKS), by_bucket=by_bucket)

    baseline = None
    if measured.baseline and (comparing := [check for check in checks if check.against == "baseline"]):
        baseline = within(measured.baseline, earlier or measured.counts, comparing)
    return replace(measured, model=within(measured.model, measured.counts, checks), baseline=baseline)
