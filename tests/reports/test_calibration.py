"""The page's calibration plot."""

import numpy as np
import pytest
from sklearn.calibration import calibration_curve

from segmentgate.reports.page.curves import curve_sets
from tests.support import gate

pytestmark = pytest.mark.usefixtures("quick_judge")


def whole_table(labels, scores):
    result = gate({"label": labels.astype(int), "s": scores}, columns={"score": "s"}, score_threshold=0.5)._assessment
    return curve_sets(result, result.ranked_segments)[0]


def test_the_points_are_scikit_learns_and_need_probabilities():
    rng = np.random.default_rng(0)
    scores = rng.random(1000)
    labels = rng.random(1000) < scores**2
    shares, means = calibration_curve(labels, scores, n_bins=10, strategy="quantile")
    *_, chart = whole_table(labels, scores).charts
    assert np.array(chart.lines[-1].points) == pytest.approx(np.column_stack([means, shares]))
    assert len(whole_table(labels, 2 * scores).charts) == 2


def test_a_heavy_row_gets_no_point_of_its_own():
    table = {"label": [0, 1] * 50, "s": np.linspace(0.1, 0.9, 100), "w": [1] * 99 + [50]}
    result = gate(table, columns={"score": "s", "weight": "w"}, score_threshold=0.5)._assessment
    (curve,) = curve_sets(result, result.ranked_segments)[0].curves
    assert len(curve.calibration) > 1
    assert max(score for score, _ in curve.calibration) < 0.89
