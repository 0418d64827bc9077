import numpy as np
import polars as pl
import pytest
from scipy.special import expit
from sklearn.metrics import average_precision_score, roc_auc_score

from segmentgate.counting.histogram.bounds import error_bounds
from segmentgate.metrics.areas import Ranking
from segmentgate.plan.columns import key
from segmentgate.sources import parquet
from tests.counting.test_counter import counts_of

ROWS = 400_000
SCORED = {"segments": ["g"], "score_threshold": 0.5, "columns": {"score": "score"}}


def usual(share=0.05):
    rng = np.random.default_rng(2)
    labels = rng.random(ROWS) < share
    groups = rng.choice(["a", "b", "small"], ROWS, p=[0.7, 0.27, 0.03])
    return pl.DataFrame({"g": groups, "label": labels, "score": expit(rng.normal(labels * 2.0))})


def in_small(score):
    return usual().with_columns(score=pl.when(g="small").then(score).otherwise("score"))


TABLES = {
    "sorted by score": lambda: usual().sort("score"),
    "sorted by label": lambda: usual().sort("label"),
    "a small segment apart": lambda: in_small(5 + pl.col("score") / 1e6).sort("g"),
    "a small segment within one bin": lambda: in_small(0.5 + pl.col("score") / 1e7),
    "a rare class": lambda: usual(0.0005),
    "single precision": lambda: usual().cast({"score": pl.Float32}),
    "infinite scores": lambda: in_small(pl.when(pl.col("score") > 0.9).then(np.inf).otherwise("score")),
}


def areas_off(table, scores):
    """For each segment, by how much the worse of the two areas differs from scikit-learn's."""
    off = {}
    for (name,), rows in table.partition_by("g", as_dict=True).items():
        own = scores.filter(pl.col(key("g")) == name).with_columns(id=pl.lit(0, pl.Int64))
        found, truth = Ranking(own, 1).areas.row(0, named=True), (rows["label"], rows["score"].rank())
        errors = found["roc_auc"] - roc_auc_score(*truth), found["average_precision"] - average_precision_score(*truth)
        off[name] = max(map(abs, errors))
        assert off[name] <= error_bounds(own)["bound"].item() + 1e-12
    return off


@pytest.mark.parametrize("kind", TABLES)
def test_every_segment_is_within_a_thousandth(kind, project, monkeypatch):
    monkeypatch.setattr(parquet, "PIECE_ROWS", 260_000)  # So that the sample sees only the file's head.
    table = TABLES[kind]()
    table.write_parquet("scores.parquet", row_group_size=130_000)
    assert max(areas_off(table, counts_of(None, input="scores.parquet", **SCORED).scores["g",]).values()) < 0.001


def test_a_segment_with_few_distinct_scores_is_exact_beside_others_with_many():
    table = in_small((pl.col("score") * 4_000).round() / 4_000)
    scores = counts_of(table, **SCORED).scores["g",]
    assert areas_off(table, scores)["small"] < 1e-12
    assert scores.height < 20_000


def test_the_rows_that_a_filter_leaves_are_exact_when_they_are_few():
    table = usual()
    scores = counts_of(table, filter={"g": ["b"]}, **SCORED).scores["g",]
    assert areas_off(table.filter(g="b"), scores)["b"] < 1e-12


@pytest.mark.parametrize("in_a_file", [False, True])
def test_a_large_table_has_areas_for_hundreds_of_segments_only_where_a_check_asks(project, in_a_file):
    table = pl.concat([usual()] * 3).with_columns(pl.col("score").round(2), many=pl.int_range(3 * ROWS) % 251)
    table.write_parquet("scores.parquet")
    data, source = (None, {"input": "scores.parquet"}) if in_a_file else (table, {})
    settings = SCORED | {"segments": ["g", "many"]}
    counts = counts_of(data, **source, **settings)
    assert set(counts.scores) == {(), ("g",)} == set(counts.tables["losses"]) - {("many",)}
    assert ("many",) in counts_of(data, checks=[{"metric": "roc_auc", "min": 0.5}], **source, **settings).scores
    assert ("many",) in counts_of(table.head(1_000_000), **settings).scores
