import polars as pl
import pytest

from segmentgate.metrics.registry import METRICS
from tests.support import gate, joined, outcomes

pytestmark = pytest.mark.usefixtures("quick_judge")
TABLE = joined(
    outcomes(tp=1240, fn=760, tn=100, g="big"),
    outcomes(tp=9, fn=1, fp=5, tn=5, g="good"),
    outcomes(tp=1, g="one"),
    outcomes(tn=5, g="none"),
    outcomes(tp=3, g="unlabeled", label=None),
    outcomes(tp=3, g="dirty"),
    outcomes(tp=1, g="dirty", prediction=None),
)
INTERVAL = {"evidence": {"decide_by": "interval"}}
SUPPORT = {"evidence": {"min_support": 30}}
CASES = [
    ("big", {"min": 0.8}, "recall is 0.62 (1,240 of 2,000 positives found); the minimum is 0.80."),
    (
        "one",
        {"min": 0.5, "max": 0.925},
        "recall is 1.00 (1 of 1 positive found); the value must be from 0.50 to 0.925.",
    ),
    (
        "good",
        {"metric": "precision", "max": 0.64},
        "precision is 0.643 (9 of 14 predicted positives right); the maximum is 0.64.",
    ),
    (
        "big",
        {"min": 0.8, "overrides": [{"where": {"g": "big"}, "min": 0.6}]},
        "recall is 0.62 (1,240 of 2,000 positives found); the minimum is 0.60 by an override.",
    ),
    (
        "good",
        {"min": 0.8, **SUPPORT},
        "recall is 0.90 (9 of 10 positives found); judging it takes a support of 30, so 20 more positives.",
    ),
    (
        "good",
        {"min": 0.8, **INTERVAL},
        "recall is 0.90 (9 of 10 positives found), 95% interval 0.60 to 0.98; "
        "the minimum is 0.80. About 52 more positives would settle it.",
    ),
    (
        "good",
        {"min": 0.9, **INTERVAL},
        "recall is 0.90 (9 of 10 positives found), 95% interval 0.60 to 0.98; "
        "the minimum is 0.90. It is so near the bound that more cases may not settle it.",
    ),
    ("absent", {"min": 0.8}, "recall cannot be judged, because it has no rows."),
    ("dirty", {"min": 0.8}, "recall cannot be judged, because 1 of its 4 rows is invalid."),
    ("none", {"min": 0.8}, "recall is undefined, because no row is labelled positive."),
    (
        "none",
        {"metric": "balanced_accuracy", "min": 0.8},
        "balanced_accuracy is undefined, because its rows do not have both labels.",
    ),
    ("unlabeled", {"min": 0.8}, "recall is undefined, because it has no labelled rows."),
    (
        "big",
        {"against": {"g": "good"}, "min_ratio": 0.8},
        "recall is 0.62 (1,240 of 2,000 positives found) against 0.90 for g=good, a ratio of 0.69; "
        "the minimum ratio is 0.80.",
    ),
    (
        "good",
        {"against": "lowest", "max_difference": 0.1},
        "recall is 0.90 (9 of 10 positives found) against 0.62 for the lowest (g=big), a difference of +0.28; "
        "the maximum difference is 0.10.",
    ),
    (
        "good",
        {"metric": "fpr", "against": {"g": "big"}, "max_ratio": 2},
        "fpr is 0.50 (5 of 10 negatives flagged) against 0.00 for g=big, an infinite ratio; the maximum ratio is 2.00.",
    ),
    (
        "none",
        {"metric": "fpr", "against": {"g": "big"}, "max_ratio": 2},
        "fpr is 0.00 (0 of 5 negatives flagged), but it is 0 for g=big too, so the ratio is undefined.",
    ),
    (
        "good",
        {"against": {"g": "none"}, "min_ratio": 1},
        "recall is 0.90 (9 of 10 positives found), but it is undefined for g=none.",
    ),
    (
        "big",
        {"against": {"g": "one"}, "min_ratio": 1, **SUPPORT},
        "recall is 0.62 (1,240 of 2,000 positives found); "
        "judging it takes a support of 30, so 29 more positives in g=one.",
    ),
    (
        "big",
        {"against": {"g": "dirty"}, "min_ratio": 1},
        "recall cannot be compared with g=dirty, because too many rows of g=dirty are invalid.",
    ),
]


@pytest.mark.parametrize(("segment", "check", "sentence"), CASES)
def test_a_finding_reads_as_a_sentence_with_its_counts(segment, check, sentence):
    check = {"metric": "recall", "only": {"g": segment}} | check
    result = gate(TABLE, max_invalid=0.01, max_unlabeled=0.01, checks=[check])
    assert result.findings["message"].item() == f"g={segment}: {sentence}"


def test_a_class_and_weights_are_named():
    table = {"label": ["a", "b", "b"], "prediction": ["a", "a", "b"], "w": [1, 1, 0]}
    result = gate(table, task="multiclass", columns={"weight": "w"}, checks=[{"metric": "precision", "min": 0.5}])
    assert result.findings["message"].to_list() == [
        "overall, class a: precision is 0.50 (1 of 2 predicted positives right, before weighting); "
        "the minimum is 0.50.",
        "overall, class b: precision is undefined, because no row of weight above 0 is predicted as that class.",
    ]


@pytest.mark.parametrize("task", ["binary", "multiclass"])
def test_every_metric_has_a_sentence_for_every_finding(task):
    names = [
        name for name, metric in METRICS.items() if metric.method(task) and not (metric.of_pair or metric.is_expected)
    ]
    checks = [{"metric": name, "against": "highest", "min_difference": -0.1} for name in names]
    columns = {"score": "score"} if task == "binary" else {"scores": "p_*", "prediction": "prediction"}
    table = TABLE.with_columns(score="prediction", p_0=1 - pl.col("prediction"), p_1="prediction")
    config = {"task": task, "columns": columns, "segments": "g", "max_invalid": 0.01, "max_unlabeled": 0.01}
    config |= {"costs": {"fn": 5, "fp": 1}} if task == "binary" else {}
    findings = gate(table, checks=checks, **config, **INTERVAL).findings
    assert findings["metric"].unique(maintain_order=True).to_list() == names
    assert findings["message"].str.contains(r"^g=\w+.*: .*\.$").all(ignore_nulls=False)
    assert not findings["message"].str.contains(r"NaN|\binf\b|null").any()
