import numpy as np
import polars as pl
import pytest
from scipy.special import expit
from sklearn.metrics import average_precision_score, roc_auc_score

from segmentgate.counting import counter
from segmentgate.counting.counts import merged
from tests.metrics.tables import by_segment, measurements, metrics_of
from tests.support import finding, gate, outcomes

pytestmark = pytest.mark.usefixtures("quick_judge")

ROWS = 1_200_000
SCALES = {
    "logits": (0.3, lambda x: 4 * x - 3),
    "piled near 0": (0.001, lambda x: expit(3 * x - 14)),
    "piled near 1": (0.9, lambda x: expit(3 * x + 14)),
    "a narrow band far from 0": (0.05, lambda x: 1e6 + x / 1000),
    "half of them tied": (0.05, lambda x: np.maximum(x, 0)),
}


def scored(share, scale, rows=ROWS):
    rng = np.random.default_rng(1)
    labels = rng.random(rows) < share
    return pl.DataFrame(
        {
            "g": rng.choice(["a", "b", "tiny"], rows, p=[0.8, 0.195, 0.005]),
            "label": labels,
            "score": scale(rng.normal(labels * 2.5)),
            "weight": rng.lognormal(0, 1.5, rows),
        }
    )


def hold_to_scikit_learn(table, weight, tolerance):
    found = metrics_of(table, segments=["g"], score_threshold=0, columns={"score": "score", "weight": weight})
    for segment, rows in by_segment(table).items():
        for name, oracle in (("roc_auc", roc_auc_score), ("average_precision", average_precision_score)):
            expected = oracle(
                rows["label"].to_numpy(), rows["score"].to_numpy(), sample_weight=weight and rows[weight].to_numpy()
            )
            assert found[segment, None, name]["value"] == pytest.approx(expected, abs=tolerance)


@pytest.mark.parametrize("scale", SCALES)
def test_areas_are_within_a_thousandth_on_any_scale(scale):
    hold_to_scikit_learn(scored(*SCALES[scale]), "weight" if scale in ("logits", "piled near 0") else None, 0.001)


def test_few_distinct_scores_are_exact_however_many_rows():
    hold_to_scikit_learn(scored(0.01, lambda x: x.round(2), 600_000), "weight", 1e-9)


def test_the_counts_do_not_grow_with_the_rows():
    counts = measurements(scored(*SCALES["logits"]), score_threshold=0, columns={"score": "score"}).counts
    assert counts.scores[()].height < 10_000


def test_invalid_and_unlabeled_rows_have_no_part_in_an_area():
    table = pl.DataFrame(
        {"label": ["1", "0", " ", "0", "1"], "prediction": [1, 0, 1, None, 1], "score": [0.8, 0.2, 0.9, 0.9, None]}
    )
    assert metrics_of(table, columns={"score": "score"})[(), None, "roc_auc"]["value"] == 1


def test_very_many_segments_get_areas_only_where_a_check_asks(project):
    table = outcomes(tp=1500, fp=1, tn=1499).with_columns(score="label", g=pl.int_range(3000) % 1500)
    settings = {"segments": ["g"], "columns": {"score": "score"}}
    project.configure(table, **settings).command("run").expect(0)
    report = project.json()
    assert ["roc_auc" in segment["metrics"] for segment in report["segments"][:2]] == [True, False]
    assert "scores_left_out" in [notice["code"] for notice in report["notices"]]
    assert finding(gate(table, checks=[{"metric": "roc_auc", "min": 0.9}], **settings), g="7")["value"] == 1


def test_an_area_is_compared_with_the_baselines_own_scores():
    table = {"label": [1, 1, 0, 0], "score": [4, 3, 2, 1], "old": [4, 2, 3, 1]}
    check = {"metric": "roc_auc", "against": "baseline", "min_difference": 0}
    result = gate(
        table,
        columns={"score": "score"},
        score_threshold=3,
        baseline={"score": "old", "score_threshold": 3},
        checks=[check],
    )
    assert finding(result)["value"] == 0.25


def test_a_crossing_that_grows_too_large_hands_its_scores_to_the_coarser_segmentations(monkeypatch):
    monkeypatch.setattr(counter, "_WAITING_CELLS", 500)
    table = scored(0.3, lambda x: x, 4_000).with_columns(row=pl.int_range(pl.len()) // 3)
    found = metrics_of(table, segments=["g", ["g", "row"]], score_threshold=0, columns={"score": "score"})
    assert (("a", "0"), None, "recall") in found
    assert (("a", "0"), None, "roc_auc") not in found
    for segment, rows in by_segment(table).items():
        assert found[segment, None, "roc_auc"]["value"] == pytest.approx(roc_auc_score(rows["label"], rows["score"]))


def test_a_part_without_labels_does_not_lose_the_other_parts_scores():
    labelled = outcomes(tp=2, tn=2).with_columns(score="label")
    parts = [
        measurements(part, columns={"score": "score"}).counts for part in (labelled.with_columns(label=None), labelled)
    ]
    assert merged(parts).scores[()].drop_nulls("positive").height == 2
