"""A segment column that holds lists: each segment is held to a run on just its rows."""

import json

import numpy as np
import polars as pl
import pytest

from segmentgate import InputError
from tests.support import gate, measured, rows_of

pytestmark = pytest.mark.usefixtures("quick_judge")


def tagged(rows=400, seed=0):
    rng = np.random.default_rng(seed)
    label, noise = rng.integers(2, size=rows), rng.random(rows)
    score = 0.3 * label + 0.7 * noise
    names = pl.Series(["a", "b", "c", "d"])
    drawn = pl.DataFrame({f"t{n}": names[rng.integers(4, size=rows)] for n in range(3)})
    table = {"id": np.arange(rows), "label": label, "score": score, "prediction": (score > 0.5) * 1, "w": 1 + noise}
    table |= {"n": rng.integers(1, 4, rows), "g": rng.integers(2, size=rows), "p_0": 1 - score, "p_1": score}
    lists = drawn.select(tags=pl.concat_list(pl.all()).list.head(pl.lit(pl.Series(rng.integers(4, size=rows)))))
    return (
        pl.DataFrame(table)
        .hstack(lists)
        .with_columns(truth=pl.concat_list("label", 7), said=pl.concat_list("prediction"))
    )


def sizes(result):
    found = result.metrics.filter(metric="accuracy").select("segment", "support").rows()
    return {tuple(json.loads(segment).values()): support for segment, support in found}


def of_lists(lists, dtype=None):
    return pl.DataFrame({"label": 1, "prediction": 1, "tags": pl.Series(lists, dtype=dtype)})


@pytest.mark.parametrize(
    ("lists", "dtype", "expected"),
    [
        ([["de", "long", "de"], ["long"], [], None], None, {"de": 1, "long": 2, None: 2}),
        ([["de", " de "], ["é", "e\u0301"], ["", None, "de"]], None, {"de": 2, "é": 1, None: 1}),
        ([["a", "b"] * 10, ["b"]], None, {"a": 1, "b": 2}),
        ([["a", "a"], ["b", "a"]], pl.List(pl.Categorical), {"a": 2, "b": 1}),
        ([[1.0, 1.0], [2.5, float("nan")]], None, {"1": 1, "2.5": 1, None: 1}),
        ([[1, 1], [1, 2]], pl.Array(pl.Int8, 2), {"1": 2, "2": 1}),
        ([[True], [True, False], []], None, {"true": 2, "false": 1, None: 1}),
        ([[], []], None, {None: 2}),
    ],
)
def test_a_row_is_once_in_the_segment_of_each_distinct_element(lists, dtype, expected):
    found = sizes(gate(of_lists(lists, dtype), segments=["tags"]))
    assert found == {(): len(lists)} | {(name,): rows for name, rows in expected.items()}


def test_two_lists_cross():
    table = of_lists([["a", "b"], ["a"]]).with_columns(more=pl.Series([["x", "y"], ["x"]]))
    crossed = {("a", "x"): 2, ("a", "y"): 1, ("b", "x"): 1, ("b", "y"): 1}
    assert sizes(gate(table, segments=["more", ["tags", "more"]])) == {(): 2, ("x",): 2, ("y",): 1} | crossed


@pytest.mark.parametrize(
    ("config", "rows"),
    [
        ({"columns": {"score": "score", "weight": "w"}}, 400),
        ({"columns": {"score": "score"}, "checks": [{"metric": "roc_auc", "min": 0.5}]}, 250_000),
        ({"columns": {"count": "n"}, "filter": {"prediction": [0, 1]}}, 400),
        ({"columns": {"cluster": "id", "id": "id"}, "repeats": "drop"}, 400),
        ({"task": "multiclass", "columns": {"scores": "p_*"}}, 400),
        ({"task": "multilabel", "columns": {"label": "truth", "prediction": "said"}}, 400),
    ],
)
def test_each_segment_has_the_values_of_its_own_rows(config, rows):
    table, has_a = tagged(rows), pl.col("tags").list.contains("a")
    result = gate(table, segments=["g", "tags", ["g", "tags"]], **config)
    for segment, kept in (({}, True), ({"g": "1"}, pl.col("g") == 1), ({"tags": "a"}, has_a)):
        alone = gate(table.filter(kept), **config).metrics
        found = {(row["metric"], row["class"]): row["value"] for row in rows_of(result.metrics, segment)}
        expected = {(row["metric"], row["class"]): row["value"] for row in alone.to_dicts()}
        assert found == pytest.approx(expected, abs=1e-3 if rows > 400 else 1e-9)
    crossed = gate(table.filter(has_a, g=1), **config)
    assert measured(result, "accuracy", g="1", tags="a")["support"] == measured(crossed, "accuracy")["support"]


def test_tags_come_through_a_join_from_either_table(project):
    table = tagged()
    expected = table["tags"].list.contains("a").sum()
    for own, lent in ((["tags"], []), ([], ["tags"])):
        project.write("labels.parquet", table.select("id", "label", *lent))
        config = {"columns": {"id": "id"}, "labels": {"input": "labels.parquet"}, "segments": ["tags"]}
        assert project.configure(table.select("id", "prediction", *own), **config).command("run").code == 0
        assert [each["rows"] for each in project.json()["segments"] if each["segment"] == {"tags": "a"}] == [expected]


def test_stored_counts_are_never_rolled_up_over_a_list(project):
    table = tagged()
    assert project.configure(table, columns={"score": "score"}, segments=[["g", "tags"]]).command("run").code == 0
    assert project.configure(segments=["tags"]).command("judge", "reports", "--output", "by_tag").code == 0
    rows = {each["segment"].get("tags", "all"): each["rows"] for each in project.json("by_tag/report.json")["segments"]}
    assert (rows["all"], rows["a"]) == (400, table["tags"].list.contains("a").sum())
    refused = project.configure(segments=["g"]).command("judge", "reports", "--output", "by_g")
    assert refused.code == 2
    assert "did not count rows by" in refused.stderr


def test_a_change_is_not_split_over_segments_that_overlap(project):
    assert project.configure(tagged(), segments=["g", "tags"], output="old").command("run").code == 0
    assert project.configure(tagged(seed=1), segments=["g", "tags"], baseline={"run": "old"}).command("run").code == 0
    assert {shift["segmentation"] for shift in project.json()["baseline"]["changes"]} == {"g"}


def test_errors_writes_the_misses_of_a_tag(project):
    table = tagged()
    project.configure(table, segments=["tags"])
    assert project.command("errors", "--segment", "tags=a", "--kind", "fn", "--to", "misses.csv").code == 0
    missed = table.filter(pl.col("tags").list.contains("a"), label=1, prediction=0)
    assert sorted(pl.read_csv("misses.csv")["id"]) == missed["id"].to_list()
    refused = project.command("errors", "--segment", "tags=aa", "--to", "none.csv")
    assert (refused.code, "tags=a" in refused.stderr.replace("tags=aa", "")) == (2, True)


def test_rows_to_label_are_not_stratified_by_a_list(project):
    config = {"columns": {"id": "id"}, "segments": ["g", "tags"], "evidence": {"min_support": "2%"}}
    project.configure(tagged().drop("label"), **config)
    assert project.command("sample", "--rows", "100", "--to", "chosen.csv").code == 0
    assert pl.read_csv("chosen.csv")["id"].n_unique() == 100
    with pytest.raises(InputError, match="single value"):
        gate(tagged(), segments=["tags"], sampled_by=["tags"])


def test_a_list_cannot_be_the_strata():
    check = {"metric": "recall", "against": "highest", "within": "tags", "min_ratio": 0.8}
    with pytest.raises(InputError, match="holds lists"):
        gate(tagged(), segments=["g"], checks=[check])
