import numpy as np
import polars as pl
import pytest
import yaml

from segmentgate.discover import tallies
from tests.benchmarks import discovery

pytestmark = pytest.mark.usefixtures("quick_judge")

A, B, C = pl.col("a") == "p", pl.col("b") == "q", pl.col("c") == "r"


def table_with(weak, rows=60_000, **columns):
    """Right nine times in ten, and half the time where `weak` holds."""
    rng = np.random.default_rng(0)
    table = pl.DataFrame({name: rng.choice(list("pqrs"), rows) for name in "abc"})
    table = table.with_columns(label=rng.integers(0, 2, rows), age=rng.integers(18, 80, rows), luck=rng.random(rows))
    right = pl.col("luck") < pl.when(weak).then(0.5).otherwise(0.9)
    return table.with_columns(prediction=pl.when(right).then("label").otherwise(1 - pl.col("label")), **columns).drop(
        "luck"
    )


def found(project, table, *arguments, **config):
    project.configure(table, **config).command("discover", *arguments).expect(0)
    return project.json("reports/discover.json")


def segments(*arguments, **config):
    return [item["segment"] for item in found(*arguments, **config)["segments"]]


def test_a_planted_crossing_comes_first_and_noise_gives_nothing(tmp_path):
    assert discovery.rates(tmp_path, tables=4) == (1, 0)


@pytest.mark.parametrize(
    ("weak", "expected"),
    [
        (A, [{"a": "p"}]),
        (A & B, [{"a": "p", "b": "q"}]),
        (A & B & C, [{"a": "p", "b": "q", "c": "r"}]),
        (A & pl.col("b").is_in(["q", "r"]), [{"a": "p", "b": "q"}, {"a": "p", "b": "r"}]),
    ],
)
def test_each_weakness_is_reported_once(project, weak, expected):
    assert sorted(segments(project, table_with(weak), "--depth", 3), key=str) == expected


def test_a_column_that_echoes_another_adds_nothing(project):
    assert len(segments(project, table_with(A, twin=pl.col("a").str.to_uppercase()))) == 1


def test_segments_rank_by_the_errors_they_add(project):
    table = table_with(A | (B & C))
    first, second = found(project, table)["segments"][:2]
    positives = table.filter(label=1)
    inside, outside = (positives.filter(test)["prediction"] for test in (A, ~A))
    assert (first["segment"], second["segment"]) == ({"a": "p"}, {"b": "q", "c": "r"})
    assert (first["value"], first["support"]) == (pytest.approx(inside.mean()), len(inside))
    assert first["added_errors"] == pytest.approx((outside.mean() - inside.mean()) * len(inside))


def test_numbers_are_binned_and_the_snippet_puts_the_segment_under_the_gate(project):
    report = found(project, table_with(pl.col("age") < 33))
    assert report["segments"][0]["segment"] == {"age_band": "<33"}
    project.configure(**yaml.safe_load(report["snippet"])).command("run").expect(1)
    assert [each["segment"] for each in project.json()["findings"] if each["status"] == "failed"] == [
        {"age_band": "<33"}
    ]


def test_ids_and_model_outputs_are_left_out(project):
    table = table_with(
        A,
        customer=pl.int_range(pl.len()),
        probability=pl.col("luck"),
        yhat=pl.col("luck") > 0.9,
        note="seen at " + pl.col("luck").cast(pl.String),
    )
    assert found(project, table)["columns"] == ["a", "b", "c", "age_band"]


def test_for_a_rate_of_errors_higher_is_worse(project):
    assert segments(project, table_with(B), "--metric", "fpr", "--column", "b") == [{"b": "q"}]


def test_a_multiclass_task_is_searched_class_by_class(project):
    (weakness,) = found(project, table_with(A & (pl.col("label") == 0)), task="multiclass")["segments"]
    assert (weakness["segment"], weakness["class"]) == ({"a": "p"}, "0")


@pytest.mark.parametrize(
    ("arguments", "phrases"),
    [
        (["--depth", 4], ["--depth"]),
        (["--depth", 3], ["--column", "--depth"]),
        (["--metric", "mcc"], ["--metric", "recall"]),
        (["--column", "agee"], ['"age"']),
        (["hdfs:///absent", "--engine", "spark"], ["`discover`", "connectors"]),
    ],
)
def test_refusals_name_the_flag(project, arguments, phrases):
    wide = table_with(A, rows=500, **{f"x{number}": pl.col("a") for number in range(30)})
    project.configure(wide).command("discover", *arguments).expect(2, *phrases)


def test_a_crossing_is_not_repeated_under_another_columns_name(project):
    assert len(segments(project, table_with(A & B, twin=pl.col("a").str.to_uppercase()))) == 1


@pytest.mark.parametrize("partner", ["q", "r", "s"])
@pytest.mark.parametrize(("weak", "expected"), [(A, {"a": "p"}), (A & B, {"a": "p", "b": "q"})])
def test_a_wider_segment_gives_way_to_the_weak_part_of_it(project, partner, weak, expected):
    assert segments(project, table_with(weak, wider=pl.col("a").replace({partner: "p"}))) == [expected]


def test_a_filter_on_a_number_keeps_its_meaning(project):
    table = table_with(A)
    report = found(project, table, filter={"age": [20, 21, 22]})
    assert report["rows"]["counted"] == table.filter(pl.col("age").is_between(20, 22)).height
    assert [item["segment"] for item in report["segments"]] == [{"a": "p"}]


def test_one_value_and_blanks_make_two_segments(project):
    report = found(project, table_with(A, flag=pl.when(~A).then(pl.lit("Y")), same=pl.lit("x")).drop("a"))
    assert [item["segment"] for item in report["segments"]] == [{"flag": None}]
    assert report["left_out"] == {"same": "has one value"}


def test_a_column_that_varies_only_beyond_the_sample_is_searched(project):
    unsampled = pl.int_range(pl.len()).is_between(5_100, 5_900)
    assert segments(project, table_with(unsampled, outage=unsampled)) == [{"outage": "true"}]


def test_an_undefined_metric_is_not_an_all_clear(project):
    outcome = project.configure(table_with(A, rows=100).with_columns(label=0)).command("discover").expect(0)
    assert "recall is undefined" in outcome.stdout


def test_bins_of_the_score_are_a_models_output(project):
    table = table_with(A).rename({"prediction": "p"})
    config = {"columns": {"score": "p"}, "score_threshold": 0.5, "derive": {"band": {"column": "p", "bins": [0.5]}}}
    assert segments(project, table, **config) == [{"a": "p"}]


def test_an_f_score_counts_whole_errors(project):
    table = table_with(A)
    inside, outside = (table.filter(test).select(wrong=pl.col("label") != pl.col("prediction")) for test in (A, ~A))
    added = (inside["wrong"].mean() - outside["wrong"].mean()) * inside.height
    assert found(project, table, "--metric", "f1")["segments"][0]["added_errors"] == pytest.approx(added, rel=0.02)


@pytest.mark.parametrize("config", [{"task": "multiclass"}, {"columns": {"cluster": "person"}}])
def test_counting_in_batches_finds_the_same(project, monkeypatch, config):
    table = table_with(A | (B & C), rows=20_000, person=pl.int_range(pl.len()) // 3)
    at_once = found(project, table, **config)
    monkeypatch.setattr(tallies, "_CELLS_AT_ONCE", 50)
    in_batches = found(project, table, **config)
    assert len(at_once["segments"]) > 1
    assert [
        each | {"low": pytest.approx(each["low"]), "high": pytest.approx(each["high"])} for each in at_once["segments"]
    ] == in_batches["segments"]


@pytest.mark.parametrize(("limit", "phrase"), [("MAX_PAIRS", "segments and classes"), ("MAX_CELLS", "counts by")])
def test_too_many_classes_in_too_many_segments_are_refused(project, monkeypatch, limit, phrase):
    monkeypatch.setattr(tallies, limit, 20)
    project.configure(table_with(A, rows=500), task="multiclass").command("discover").expect(2, phrase, "--depth")
