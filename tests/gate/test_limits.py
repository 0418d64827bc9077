import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from segmentgate import InputError
from segmentgate.gate.limits import refuse_many_classes, refuse_many_findings
from segmentgate.metrics.table import metric_table
from tests.metrics.tables import measurements

RNG = np.random.default_rng(0)
TABLE = pl.DataFrame({name: RNG.integers(0, 4, 400) for name in ("g", "label", "prediction", "old")})


@pytest.mark.parametrize(
    ("check", "findings"),
    [
        ({"metric": "accuracy", "min": 0.5}, 5),
        ({"metric": "recall", "min": 0.5}, 20),
        ({"metric": "recall", "against": {"g": 0}, "min_ratio": 0.5}, 12),
    ],
)
def test_too_many_findings_are_refused(check, findings):
    views = [measurements(TABLE, task="multiclass", segments=["g"], checks=[check])]
    refuse_many_findings(views, findings)
    with pytest.raises(InputError, match=f"more than {findings - 1} findings"):
        refuse_many_findings(views, findings - 1)


def test_too_many_pairs_are_refused():
    measured = measurements(TABLE, task="multiclass", segments=["g"])
    refuse_many_classes(measured, 20)
    with pytest.raises(InputError, match="20 pairs, past the limit of 19"):
        refuse_many_classes(measured, 19)


@np.errstate(all="ignore")
@pytest.mark.parametrize("block_pairs", [3, 9])
def test_metrics_in_blocks_equal_those_measured_at_once(block_pairs):
    measured = measurements(TABLE, task="multiclass", segments=["g"], baseline={"column": "old"})
    assert_frame_equal(metric_table(measured, block_pairs).collect(), metric_table(measured).collect())
