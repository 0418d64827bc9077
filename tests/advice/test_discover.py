import numpy as np
import polars as pl
import pytest
import yaml

from tests.benchmarks import discovery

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
    assert report["segments"][0]["segment"] == {"age": "<33"}
    project.configure(checks=[{"metric": "recall", "min": 0.7}], **yaml.safe_load(report["snippet"])).command(
        "run"
    ).expect(1)
    assert [each["segment"] for each in project.json()["findings"] if each["status"] == "failed"] == [{"age": "<33"}]


def test_ids_and_model_outputs_are_left_out(project):
    table = table_with(
        A, customer=pl.int_range(pl.len()), probability=pl.col("luck"), note=pl.col("luck").cast(pl.String)
    )
    assert found(project, table)["columns"] == ["a", "b", "c", "age"]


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
    ],
)
def test_refusals_name_the_flag(project, arguments, phrases):
    wide = table_with(A, rows=500, **{f"x{number}": pl.col("a") for number in range(30)})
    project.configure(wide).command("discover", *arguments).expect(2, *phrases)
