"""The rules for a row: scores, weights, derived columns, the filter and the window."""

import json
from datetime import UTC, date, datetime
from decimal import Decimal

import duckdb
import numpy as np
import polars as pl
import pytest
from sklearn import metrics

from tests.sources.tally import Tally, refusal, segments
from tests.support import gate, joined, outcomes, value

NAN, INFINITY = float("nan"), float("inf")
WINDOW = {"column": "day", "days": 2, "lag_days": 1}


def table(**columns):
    """True positives, with these further columns."""
    return pl.DataFrame(columns, strict=False).with_columns(label=1, prediction=1)


@pytest.mark.parametrize("dtype", [pl.Float16, pl.Float32, pl.Float64, pl.Decimal(38, 18), pl.String, pl.Categorical])
def test_a_score_at_the_threshold_meets_it_in_any_type(dtype):
    texts = pl.Series(["0.7", "0.69", None])
    scores = (texts.cast(pl.Float64) if dtype in (pl.Float16, pl.Float32) else texts).cast(dtype)
    tally = Tally(table(s=scores), columns={"score": "s"}, score_threshold=0.7)
    assert (tally.matrix(), tally.faults()) == ({("1", "1"): 1, ("1", ""): 1}, {"score": 1})


@pytest.mark.parametrize("scores", [[NAN, 0.9], ["NaN", "0.9"], ["n/a", "0,9"]])
def test_nan_is_invalid_and_never_a_high_score(scores):
    tally = Tally(table(s=scores), columns={"score": "s"}, score_threshold=0.5)
    assert (tally.matrix(), tally.faults()) == ({("1", "1"): 1}, {"score": 1})


def test_each_row_is_the_first_kind_that_applies(project):
    rows = {
        "split": ["train", "test", "test", "test"],
        "label": [None, None, None, 1],
        "prediction": [None, None, 1, 1],
    }
    project.configure(rows, filter={"split": "test"}, max_invalid=0.5, max_unlabeled=0.5).command("run").expect(0)
    assert project.json()["rows"] == {"read": 4, "filtered": 1, "invalid": 1, "unlabeled": 1, "counted": 1}


def test_the_label_cannot_be_its_own_prediction_in_another_letter_case():
    assert "cannot be both" in refusal(outcomes(fn=1), columns={"prediction": "LABEL"})


def test_weights_agree_with_scikit_learn():
    random = np.random.default_rng(0)
    label, prediction = random.integers(0, 2, (2, 500))
    weight = (random.random(500) * random.integers(0, 4, 500)).astype(np.float32)
    result = gate({"label": label, "prediction": prediction, "w": weight}, columns={"weight": "w"})
    for name, reference in {
        "precision": metrics.precision_score,
        "recall": metrics.recall_score,
        "f1": metrics.f1_score,
        "mcc": metrics.matthews_corrcoef,
    }.items():
        assert value(result, name) == pytest.approx(reference(label, prediction, sample_weight=weight.astype(float)))


@pytest.mark.parametrize("dtype", [pl.Float64, pl.String])
def test_a_weight_that_is_null_negative_or_not_finite_is_invalid(dtype):
    tally = Tally(table(w=pl.Series([2.5, 0, -1, NAN, INFINITY, None]).cast(dtype)), columns={"weight": "w"})
    assert tally.faults() == {"weight": 4}
    assert [tally.matrix(amount)["1", "1"] for amount in ("rows", "support", "weight")] == [2, 1, 2.5]


@pytest.mark.parametrize(
    ("ages", "expected"),
    [
        ([24, 25, 44, 45, None], {"<25": 1, "[25, 45)": 2, ">=45": 1, None: 1}),
        ([-INFINITY, 24.999, NAN, INFINITY], {"<25": 2, None: 1, ">=45": 1}),
        (["9", "100", " 25,0", ""], {"<25": 1, ">=45": 1, "[25, 45)": 1, None: 1}),
        ([Decimal("25.00")], {"[25, 45)": 1}),
        ([None], {None: 1}),
    ],
)
def test_an_edge_belongs_to_the_bin_above(ages, expected):
    assert segments(table(age=ages), derive={"g": {"column": "age", "bins": [25, 45]}}) == expected


def test_a_float32_meets_the_edge_that_it_prints_as():
    data = table(g=pl.Series([0.7], dtype=pl.Float32))
    assert segments(data, derive={"g": {"column": "g", "bins": [0.7]}}) == {">=0.7": 1}


def test_bins_are_shown_in_their_natural_order():
    result = gate(table(age=[200, 1, 50, 7]), derive={"g": {"column": "age", "bins": [5, 10, 100]}}, segments=["g"])
    shown = [json.loads(segment).get("g") for segment in result.metrics["segment"].unique(maintain_order=True)]
    assert shown == [None, "<5", "[5, 10)", "[10, 100)", ">=100"]


NEW_YEAR = datetime(2026, 12, 31, 23, 30, tzinfo=UTC)
MOMENTS = {
    "date": pl.Series([NEW_YEAR.date(), None]),
    "no zone": pl.Series([NEW_YEAR.replace(tzinfo=None), None]),
    "zone": pl.Series([NEW_YEAR, None]).dt.convert_time_zone("Asia/Tokyo"),
    "text": pl.Series(["2027-01-01T08:30:00+09:00", ""]),
    "number": pl.Series([20261231, None]),
}


@pytest.mark.parametrize("moment", MOMENTS)
def test_periods_are_in_utc(moment):
    periods = {"day": "2026-12-31", "week": "2026-W53", "month": "2026-12", "year": "2026"}
    derive = {every: {"column": "at", "every": every} for every in periods}
    tally = Tally(table(at=MOMENTS[moment]), derive=derive, segments=list(periods))
    assert [tally.by(every) for every in periods] == [{name: 1, None: 1} for name in periods.values()]


def test_a_week_runs_from_monday_and_has_its_own_year():
    data = table(at=[date(2025, 12, 28), date(2025, 12, 29), date(2026, 1, 4)])
    assert segments(data, derive={"g": {"column": "at", "every": "week"}}) == {"2025-W52": 1, "2026-W01": 2}


@pytest.mark.parametrize(
    ("values", "rule", "remedy"),
    [([date(2026, 3, 7)], {"bins": [1]}, "a column of numbers"), ([1.5], {"every": "day"}, "a column of dates")],
)
def test_a_column_of_the_wrong_kind_is_named(values, rule, remedy):
    message = refusal(table(x=values), derive={"g": {"column": "x"} | rule}, segments=["g"])
    assert 'column "x"' in message
    assert remedy in message


@pytest.mark.parametrize(
    ("values", "keep", "kept"),
    [
        (["test", " test ", "Test", None], ["test"], 2),
        (["007", "7", "7.0"], [7], 2),
        ([7, 8], ["7.0"], 1),
        ([7.0, 7.5, NAN], [7, None], 2),
        ([True, False], ["True"], 1),
        (["a", "", None, "null"], [None], 2),
        ([date(2026, 3, 7), date(2026, 3, 8)], ["2026-03-07"], 1),
    ],
)
def test_the_filter_keeps_values_as_segments_spell_them(values, keep, kept):
    tally = Tally(table(x=values), filter={"x": keep})
    assert (tally.kept, tally.filtered) == (kept, len(values) - kept)


def test_a_row_must_meet_every_filter_derived_ones_too():
    data = table(split=["test", "test", "train"], age=[20, 30, 30])
    rules = {"derive": {"band": {"column": "age", "bins": [25]}}, "filter": {"split": "test", "band": ">=25"}}
    assert Tally(data, **rules).kept == 1


def test_junk_in_a_filtered_row_does_no_harm():
    data = table(split=["test", "train", "train"], s=["0.9", "junk", "0.1"], day=["2026-03-09", "never", None])
    tally = Tally(data, filter={"split": "test"}, window=WINDOW, columns={"score": "s"}, score_threshold=0.5)
    assert (tally.matrix(), tally.filtered) == ({("1", "1"): 1}, 2)


@pytest.mark.parametrize("dtype", [pl.Datetime, pl.Date, pl.String])
def test_the_window_keeps_whole_days_and_nothing_later(dtype):
    times = [datetime(2026, 3, 7, 23, 59), datetime(2026, 3, 8), datetime(2026, 3, 9, 23, 59), datetime(2026, 3, 10)]
    assert segments(table(day=pl.Series(times).cast(dtype), g=list("abcd")), window=WINDOW) == {"b": 1, "c": 1}


def test_stale_data_cannot_pass_and_an_empty_day_is_doubted(project):
    project.configure(outcomes(tp=3, day=date(2026, 3, 8)), window=WINDOW)
    project.command("run", "--as-of", "2026-03-10").expect(3)
    assert "2026-03-09" in {notice["code"]: notice["message"] for notice in project.json()["notices"]}["empty_days"]
    project.command("run", "--as-of", "2026-03-11").expect(2, "stale")


@pytest.mark.parametrize("location", ["t.parquet", "t.csv", "out"])
def test_rows_without_a_date_do_not_vanish(project, location):
    data = joined(outcomes(tp=1, day=date(2026, 3, 9)), outcomes(fn=2))
    data.write_parquet("t.parquet")
    data.write_csv("t.csv")
    data.to_pandas().astype({"day": "string"}).to_parquet("out", partition_cols=["day"])
    message = refusal(location, window=WINDOW)
    assert "has no date in at least 2 rows" in message
    assert "`window.skip_undated: true`" in message
    tally = Tally(location, window=WINDOW | {"skip_undated": True})
    assert (tally.kept, tally.filtered) == (1, 2)


@pytest.mark.parametrize("kind", ["date", "timestamp", "timestamptz", "timestamp_ns"])
def test_infinity_is_a_segment_and_lies_in_no_window(project, capfd, kind):
    days = "values ('infinity'), ('infinity'), ('-infinity'), ('2026-03-09 00:00:00+00'), (null)"
    duckdb.sql(f"select 1 as label, 1 as prediction, day::{kind} as day from ({days}) t(day)").write_parquet(
        "t.parquet"
    )
    others = {"infinity": 2, "-infinity": 1, None: 1}
    assert segments("t.parquet", "day") == {"2026-03-09": 1, **others}
    for every, period in {"day": "2026-03-09", "week": "2026-W11", "month": "2026-03", "year": "2026"}.items():
        assert segments("t.parquet", derive={"g": {"column": "day", "every": every}}) == {period: 1, **others}
    assert Tally("t.parquet", window=WINDOW | {"skip_undated": True}).kept == 1
    assert Tally("t.parquet", filter={"day": ["infinity"]}).kept == 2
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("typed", ["K\xf6ln", "Ko\u0308ln"])
def test_a_filter_keeps_both_encodings_of_an_accent(typed):
    rows = table(g=["K\xf6ln", "Ko\u0308ln", "Koln"])
    assert segments(rows, filter={"g": [typed]}) == {"K\xf6ln": 2}
