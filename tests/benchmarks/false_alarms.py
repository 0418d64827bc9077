"""How often the gate, deciding by interval, fails a model that sits exactly on its bound in 200 segments. Seeded."""

from dataclasses import replace
from datetime import date

import numpy as np
import polars as pl

from segmentgate.config.load import Settings
from segmentgate.counting.engines import count
from segmentgate.gate.decision import decide, polars_judge, verdict
from segmentgate.gate.measured_checks import measure_check
from segmentgate.metrics.measurements import Measurements
from segmentgate.plan.counting import count_spec
from segmentgate.plan.plan import Plan
from tests.benchmarks.coverage import cells_of

SEGMENTS = 200
DROP = 0.15
# The first segment is the reference, and the second the one that drops.
POSITIVES = np.array([2000, 500, *np.geomspace(10, 2000, SEGMENTS - 2).round()], int)

# A check, then the chances that a positive is found by both models, the new one only and the old one only.
CASES = {
    "recall at a floor of 0.8": ({"min": 0.8}, (0.8, 0, 0)),
    "recall at a floor of 0.95": ({"min": 0.95}, (0.95, 0, 0)),
    "recall at 0.8 times a named segment's 0.95": ({"against": {"g": 0}, "min_ratio": 0.8}, (0.76, 0, 0)),
    "recall at 0.8 times the highest's 0.95": ({"against": "highest", "min_ratio": 0.8}, (0.76, 0, 0)),
    "recall of 0.8, equal to the whole table's": ({"against": "overall", "min_difference": 0}, (0.8, 0, 0)),
    "recall of 0.8, equal to a paired baseline's": ({"against": "baseline", "min_difference": 0}, (0.75, 0.05, 0.05)),
    "recall 0.02 under a paired baseline's 0.95": (
        {"against": "baseline", "min_difference": -0.02},
        (0.92, 0.01, 0.03),
    ),
}


def _tables(rng, case, runs, drop):
    bounds, (both, new, old) = CASES[case]
    chances = np.tile([1 - both - new - old, old, new, both], (SEGMENTS, 1))
    if "min_ratio" in bounds:
        chances[0] = [0.05, 0, 0, 0.95]
    chances[1] += [0, drop, 0, -drop]
    tables = np.zeros((runs, 1 + SEGMENTS, 2, 2, 2))
    tables[:, 1:, 1] = rng.multinomial(POSITIVES, chances, (runs, SEGMENTS)).reshape(runs, SEGMENTS, 2, 2)
    tables[:, 0] = tables.sum(1)
    return tables.reshape(-1, 2, 2, 2)


@np.errstate(all="ignore")
def findings(case, runs, drop=0.0):
    """Each run is a whole table of its own in the gate's own code."""
    check = {"metric": "recall", "segments": ["g"], **CASES[case][0]}
    settings = {"baseline": {"column": "label"}, "evidence": {"decide_by": "interval"}, "checks": [check]}
    config = Settings.from_mapping(settings).validated()
    rows = pl.DataFrame({"g": range(SEGMENTS), "label": 1, "prediction": 1})
    measured = Measurements.of(count(count_spec(config, date.today()), rows).counts, Plan.of(config))
    cells, size = cells_of(_tables(np.random.default_rng(0), case, runs, drop)), runs * (1 + SEGMENTS)
    ids = np.arange(size)
    overall_ids = ids - ids % (1 + SEGMENTS)
    measured = replace(
        measured,
        segments=measured.segments[ids % (1 + SEGMENTS)].with_columns(id=ids, whole=overall_ids),
        model=replace(measured.model, cells=cells, overall_ids=overall_ids),
        baseline=replace(measured.baseline, cells=cells, overall_ids=overall_ids),
    )
    return decide([measure_check(0, measured, date.today())], polars_judge, strict=False)


def failed_runs(case, runs):
    return findings(case, runs).group_by("whole").agg(verdict=verdict())["verdict"].eq("failed").mean()


def caught_drops(case, runs):
    dropped = findings(case, runs, DROP).filter(pl.col("id") % (1 + SEGMENTS) == 2)
    return dropped["status"].eq("failed").sum() / runs
