"""How often a healthy table raises a doubt, through the gate's own code."""

from datetime import date

import numpy as np
import polars as pl

from segmentgate.config.model import Config
from segmentgate.counting.columns import CONFUSION, key
from segmentgate.counting.counts import Counts, summed
from segmentgate.gate.decision import decide, polars_judge
from segmentgate.gate.doubts import finding_doubts, table_doubts
from segmentgate.gate.drafts import draft
from segmentgate.metrics.measurements import Measurements

RUNS = 500
SEGMENTS = 200
UNLABELED = 0.01
# The recall of every segment and `max_unlabeled`. The floor is 0.8, and 1% of the labels are missing.
CASES = {
    "recall of 0.9, and room under `max_unlabeled`": (0.9, 0.02),
    "every segment exactly on the floor and on `max_unlabeled`": (0.8, UNLABELED),
}


def healthy_counts(rng, recall):
    positives = np.exp(rng.uniform(np.log(10), np.log(2_000), SEGMENTS)).round().astype(int)
    prevalence = np.exp(rng.uniform(np.log(0.01), np.log(0.5), SEGMENTS))
    negatives = (positives * (1 - prevalence) / prevalence).round().astype(int)
    tp, fp = rng.binomial(positives, recall), rng.binomial(negatives, 0.002)
    frames = []
    for label, prediction, rows in (
        ("1", "1", tp),
        ("1", "0", positives - tp),
        ("0", "1", fp),
        ("0", "0", negatives - fp),
    ):
        lost = rng.binomial(rows, UNLABELED)
        for text, count in ((label, rows - lost), (None, lost)):
            cells = pl.DataFrame({key("g"): map(str, range(SEGMENTS)), "rows": count})
            frames.append(cells.with_columns(label=pl.lit(text, pl.String), prediction=pl.lit(prediction)))
    blank, weight = pl.lit(None, pl.String), pl.col("rows").cast(pl.Float64)
    cells = pl.concat(frames).filter(pl.col("rows") > 0)
    cells = cells.with_columns(baseline=blank, fault=blank, support="rows", weight=weight, squared=weight)
    return Counts({CONFUSION: {columns: summed(cells, columns) for columns in [(), ("g",)]}})


@np.errstate(all="ignore")
def runs_in_doubt(case, runs):
    recall, max_unlabeled = CASES[case]
    config = Config(
        segments=["g"],
        strict=True,
        max_unlabeled=max_unlabeled,
        evidence={"min_support": 30, "allow": ["low_support", "undefined"]},
        checks=[{"metric": "recall", "min": 0.8}, {"metric": "precision", "min": 0.5}],
    )
    rng, raised = np.random.default_rng(8), 0
    for _ in range(runs):
        measured = Measurements.of(healthy_counts(rng, recall), config)
        decided = decide([draft(number, measured, date(2026, 1, 1)) for number in range(2)], polars_judge, strict=True)
        raised += bool(table_doubts(measured) or finding_doubts(decided, measured))
    return raised / runs
