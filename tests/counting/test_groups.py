"""`derive` groups."""

import json

import polars as pl
import pytest

from segmentgate import InputError
from tests.support import gate, joined, outcomes

pytestmark = pytest.mark.usefixtures("quick_judge")
GROUPS = {"Z": [1], "B": ["2.0", 3]}


def table_of(codes):
    return outcomes(tp=len(codes)).with_columns(code=pl.Series(codes))


def config(groups=GROUPS, **more):
    return {"derive": {"g": {"column": "code", "groups": groups, **more}}, "segments": ["g"]}


def sizes(result):
    recalls = result.metrics.filter(metric="recall", segmentation="g")
    return [(json.loads(segment)["g"], rows) for segment, rows in recalls.select("segment", "support").rows()]


@pytest.mark.parametrize("dtype", [pl.Int8, pl.Float32, pl.Decimal(4, 1)])
def test_numbers_match_as_segments_do_and_groups_keep_their_order(dtype):
    table = table_of([1, 2, 3, 3, 9, None]).cast({"code": dtype})
    assert sizes(gate(table, **config())) == [("Z", 1), ("B", 3), (None, 2)]
    assert sizes(gate(table, **config(other="A"))) == [("Z", 1), ("B", 3), ("A", 1), (None, 1)]


def test_text_is_exact_and_null_may_be_listed():
    table = table_of(["7", " 7 ", "007", "", None])
    assert sizes(gate(table, **config({"seven": [7], "none": [None]}))) == [("seven", 2), ("none", 2), (None, 1)]
    assert sizes(gate(table, **config({"none": [None]}, other="some"))) == [("none", 2), ("some", 3)]


@pytest.mark.parametrize(
    ("settings", "phrase"),
    [
        (config({"a": [1], "b": [1]}), '"1" is in two groups'),
        (config({"a": [1], "b": ["1.0"]}), '"1.0" is in two groups'),
        (config({" ": [1]}), "a blank is no name"),
        (config({}), "at least one item"),
        (config(bins=[1]), "either `bins`"),
        (config(None, bins=[1], other="x"), "the rest of `groups`"),
    ],
)
def test_mistakes(settings, phrase):
    with pytest.raises(InputError, match=phrase):
        gate(table_of([1]), **settings)


def test_a_filter_skips_partitions_and_a_value_that_no_row_has_is_noticed(project):
    for code in "abc":
        project.write(f"parts/code={code}/0.parquet", outcomes(tp=2))
    settings = config({"kept": ["a", "B"], "left": ["c"]}) | {"filter": {"g": ["kept"]}, "segments": []}
    project.configure(input="parts", **settings).command("run").expect(0)
    report = project.json()
    assert (report["rows"]["filtered"], report["rows"]["counted"]) == (4, 2)
    (notice,) = (each["message"] for each in report["notices"] if each["code"] == "unused_group_value")
    assert 'list "B", but' in notice


def test_judge_inherits_the_groups_and_refuses_others(project):
    project.configure(table_of([1, 2, 3]), **config()).command("run", "-o", "first").expect(0)
    project.configure(**config({"B": [3, "2.0"], "Z": [1]})).command("judge", "first", "-o", "same").expect(0)
    project.configure(segments=["g"]).command("judge", "first").expect(0)
    assert [each["rows"] for each in project.json()["segments"]] == [3, 1, 2]
    project.configure(**config({"Z": [1, 2], "B": [3]})).command("judge", "first", "-o", "other").expect(2, "`derive`")


def test_discover_searches_the_groups(project):
    table = joined(outcomes(tp=200, code=1), outcomes(tp=50, fn=50, code=2), outcomes(tp=50, fn=50, code=3))
    project.configure(table, **config()).command("discover").expect(0)
    found = project.json("reports/discover.json")
    assert [each["segment"] for each in found["segments"]] == [{"g": "B"}]
