"""Laws that every metric of the registry obeys, in both tasks."""

import math
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from segmentgate.metrics.intervals import EVERY, Level
from segmentgate.metrics.measurements import targets_of
from segmentgate.metrics.methods import Formula
from segmentgate.metrics.registry import METRICS
from segmentgate.metrics.table import metric_table
from tests.metrics.tables import as_chances, measurements, metrics_of, tables
from tests.support import outcomes

BINARY = {"segments": ["g"], "columns": {"score": "score", "weight": "weight"}, "costs": {"fn": 20, "fp": 3}}
MULTICLASS = {"segments": ["g"], "columns": {"weight": "weight"}, "task": "multiclass"}
CASES = st.tuples(tables([0, 1]).map(as_chances), st.just(BINARY)) | st.tuples(tables([0, 1, 2]), st.just(MULTICLASS))


def figures(table, settings, fields=("value", "support", "low", "high")):
    return {(*key, field): row[field] for key, row in metrics_of(table, **settings).items() for field in fields}


def same(expected):
    return pytest.approx(expected, abs=1e-7)


@given(CASES)
def test_row_order_does_not_matter(case):
    table, settings = case
    assert figures(table.reverse(), settings) == same(figures(table, settings))


@given(CASES)
def test_class_names_do_not_matter(case):
    table, settings = case
    names = {0: "z", 1: "y", 2: "x"}
    renamed = table.with_columns(pl.col("label", "prediction").replace_strict(names))
    expected = {
        (segment, name and names[int(name)], *rest): x for (segment, name, *rest), x in figures(table, settings).items()
    }
    assert figures(renamed, settings | ({"positive": "y"} if settings is BINARY else {})) == same(expected)


@given(CASES)
def test_double_weight_is_the_row_twice(case):
    table, settings = case
    doubled = pl.concat([table.head(1).with_columns(pl.col("weight") * 2), table.slice(1)])
    assert figures(doubled, settings, ["value"]) == same(
        figures(pl.concat([table.head(1), table]), settings, ["value"])
    )


@given(CASES)
def test_weight_0_is_no_row(case):
    table, settings = case
    ghosts = table.with_columns(weight=0.0, label=pl.col("prediction"), prediction=pl.col("label").reverse(), score=9.0)
    assert figures(pl.concat([table, ghosts]), settings) == same(figures(table, settings))


@given(CASES)
def test_the_weights_scale_does_not_matter(case):
    table, settings = case
    assert figures(table.with_columns(pl.col("weight") / 1000), settings) == pytest.approx(
        figures(table, settings), abs=1e-5
    )


@given(CASES)
def test_an_interval_holds_its_value_within_the_range_and_is_never_a_point(case):
    table, settings = case
    for (_, _, name), row in metrics_of(table, **settings).items():
        if row["value"] is None:
            assert (row["low"], row["high"]) == (None, None)
        else:
            assert METRICS[name].lowest <= row["low"] <= row["value"] <= row["high"] <= METRICS[name].highest
            assert row["high"] - row["low"] > 0.01, name


@given(CASES)
@np.errstate(all="ignore")
def test_a_value_is_in_its_range_before_any_clipping(case):
    measured = measurements(case[0], **case[1])
    for (name,), rows in metric_table(measured).collect().drop_nulls("value").group_by("metric"):
        metric = METRICS[name]
        values = measured.model.estimate(replace(metric, range=(-math.inf, math.inf)), targets_of(rows)).value
        assert metric.lowest - 1e-9 <= values.min() <= values.max() <= metric.highest + 1e-9, name


@given(CASES)
@np.errstate(all="ignore")
def test_more_rows_or_less_confidence_narrow_an_interval(case):
    measured, level = measurements(case[0], **case[1]), Level.of(0.95)
    for (name,), rows in metric_table(measured).collect().drop_nulls("value").group_by("metric"):
        estimate = measured.model.estimate(METRICS[name], targets_of(rows))
        low, high = estimate.interval(level)
        # A formula is tried at the ends of prevalence, and may turn between them: it peaks above 0, and dips below.
        turns = isinstance(measured.model.method(METRICS[name]), Formula)
        low, high = np.where(turns & (estimate.value < 0), -1, low), np.where(turns, 1, high)
        for narrower in (estimate.interval_fn(level)(EVERY, 100.0), estimate.interval(Level.of(0.5))):
            assert (narrower[0] >= low - 1e-9).all(), name
            assert (narrower[1] <= high + 1e-9).all(), name


@pytest.mark.parametrize("task", ["binary", "multiclass"])
def test_a_small_perfect_sample_is_not_sure(task):
    table = outcomes(tp=5, tn=5).with_columns(score="label")
    found = metrics_of(table, task=task, columns={"score": "score"} if task == "binary" else {})
    assert max(row["low"] for (_, _, name), row in found.items() if name != "lr_positive") < 0.8
    assert all(1 < row["low"] < 3 for (_, _, name), row in found.items() if name == "lr_positive")


def test_support():
    found = metrics_of(outcomes(tp=1, fp=2, fn=4, tn=8, score=0.5), columns={"score": "score"}, costs=BINARY["costs"])
    expected = {
        **dict.fromkeys(("lr_positive", "lr_negative", "calibration"), 5),
        **dict.fromkeys(("cost", "brier", "log_loss"), 15),
        **dict.fromkeys(("recall", "fnr", "balanced_accuracy", "mcc", "roc_auc", "average_precision"), 5),
        **dict.fromkeys(("f1", "f2", "f0_5"), 7),
        **dict.fromkeys(("selection_rate", "prevalence", "accuracy"), 15),
        "specificity": 10,
        "fpr": 10,
        "precision": 3,
        "npv": 12,
    }
    assert {name: found[(), None, name]["support"] for name in expected} == expected
