import numpy as np
import polars as pl
import pytest
from fairlearn import metrics as fl
from sklearn.metrics import precision_score

from segmentgate.metrics.fairness import fairness
from tests.metrics.tables import measurements
from tests.support import ROOT, joined, outcomes


@np.errstate(all="ignore")
def gaps_of(table, **settings):
    measured = measurements(table, **settings)
    return fairness(measured), measured.segments["name"]


@pytest.mark.parametrize(("columns", "weight"), [(["race"], None), (["sex", "race"], "weight")])
def test_gaps_equal_fairlearns(columns, weight):
    table = pl.read_parquet(ROOT / "data/adult.parquet")
    (summary,), _ = gaps_of(table, segments=[columns], columns={"weight": weight})
    answers = table["label"].to_numpy(), table["prediction"].to_numpy()
    weights = {"sample_weight": table[weight].to_numpy()} if weight else {}
    groups = {"sensitive_features": table[columns].to_pandas()}
    for criterion in ("demographic_parity", "equal_opportunity", "equalized_odds"):
        for kind in ("difference", "ratio"):
            expected = getattr(fl, f"{criterion}_{kind}")(*answers, **groups, **weights)
            assert getattr(summary.gaps[criterion], kind) == pytest.approx(expected)
    precision = fl.MetricFrame(
        metrics=precision_score, y_true=answers[0], y_pred=answers[1], sample_params=weights, **groups
    )
    assert summary.gaps["predictive_parity"].difference == pytest.approx(precision.difference())


def test_segments_without_support_are_left_out_and_named():
    table = joined(outcomes(tp=9, fn=1, g="a"), outcomes(tp=5, fn=5, g="b"), outcomes(fn=2, tn=20, g="c"))
    (summary,), names = gaps_of(table, segments=["g"], evidence={"min_support": 5})
    gap = summary.gaps["equal_opportunity"]
    assert [names[at] for at in (gap.lowest.id, gap.highest.id, *gap.left_out)] == ["g=b", "g=a", "g=c"]
    assert gap.difference == pytest.approx(0.4)
    assert summary.gaps["equalized_odds"].difference is None


def test_a_class_that_a_segment_never_gets_is_a_gap():
    table = pl.DataFrame({"g": list("aabb"), "label": list("xyxx"), "prediction": list("xyxx")})
    summaries, _ = gaps_of(table, task="multiclass", segments=["g"])
    assert {each.class_name: each.gaps["demographic_parity"].ratio for each in summaries} == {"x": 0.5, "y": 0}
