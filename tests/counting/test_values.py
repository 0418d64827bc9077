"""How values are spelled as segments, and which are one class."""

from datetime import UTC, date, datetime, time
from decimal import Decimal

import polars as pl
import pytest

from segmentgate.counting.values import as_stored, as_text, class_keys

NAN = float("nan")


@pytest.mark.parametrize(
    ("values", "dtype", "texts"),
    [
        ([3, -1, None], pl.Int8, ["3", "-1", None]),
        ([2**64 - 1], pl.UInt64, ["18446744073709551615"]),
        ([3.0, -0.0, 0.1, NAN, None, float("inf")], pl.Float64, ["3", "0", "0.1", None, None, "inf"]),
        ([3.0, 0.1, NAN], pl.Float32, ["3", "0.1", None]),
        ([3.0, 2.5, NAN], pl.Float16, ["3", "2.5", None]),
        ([Decimal("3.00"), Decimal("1.10"), Decimal("-0.00")], pl.Decimal(5, 2), ["3", "1.10", "0"]),
        ([True, False], pl.Boolean, ["true", "false"]),
        ([date(2026, 3, 7)], pl.Date, ["2026-03-07"]),
        ([datetime(2026, 3, 7), datetime(2026, 3, 7, 9, 30)], pl.Datetime, ["2026-03-07", "2026-03-07 09:30:00"]),
        ([datetime(2026, 3, 7, 23, tzinfo=UTC)], pl.Datetime("us", "Asia/Tokyo"), ["2026-03-07 23:00:00"]),
        ([time(9, 30)], pl.Time, ["09:30:00"]),
        ([time(9, 30, 0, 1), time(9, 30, 0, 250_000)], pl.Time, ["09:30:00.000001", "09:30:00.250"]),
        ([datetime(1969, 12, 31, 23, 0, 0, 1), None], pl.Datetime("ns"), ["1969-12-31 23:00:00.000001", None]),
        ([" a\xa0", "", " ", "null", "nan", "007", "3.0"], pl.String, ["a", None, None, "null", "nan", "007", "3.0"]),
        ([" a", ""], pl.Categorical, ["a", None]),
        (["Köln".encode(), b"", b"\xff\x00"], pl.Binary, ["Köln", None, "0xff00"]),
        ([bytes(range(16))], pl.Binary, ["00010203-0405-0607-0809-0a0b0c0d0e0f"]),
    ],
)
def test_each_value_has_one_spelling(values, dtype, texts):
    column = pl.Series("g", values, dtype)
    assert column.to_frame().select(as_text(pl.col("g"), column.dtype)).to_series().to_list() == texts


@pytest.mark.parametrize(
    "spellings",
    [["1", "1.0", "1.00", "true", " TRUE"], ["0", "0.0", "-0.0", "False"], ["Köln", "KÖLN "], ["-2", "-2.0"]],
)
def test_spellings_of_one_class(spellings):
    assert len(set(class_keys(spellings))) == 1


def test_nothing_else_merges():
    texts = ["7", "007", "07.0", "1", "1.1", "1.10", "yes", "t", "10", "1e1", "a b", "a  b"]
    assert len(set(class_keys(texts))) == len(texts)


@pytest.mark.parametrize(("typed", "stored"), [("3.0", "3"), ("True", "true"), ("007", "007"), (None, None)])
def test_a_value_in_the_config_is_respelled_only_for_a_typed_column(typed, stored):
    assert (as_stored(typed, text_column=False), as_stored(typed, text_column=True)) == (stored, typed)


def test_an_accent_has_one_encoding():
    composed, decomposed = "K\xf6ln", "Ko\u0308ln"
    assert pl.select(as_text(pl.lit(decomposed), pl.String())).item() == composed
    assert class_keys([decomposed, composed.upper()]) == [composed.lower()] * 2
    assert [as_stored(decomposed, text_column) for text_column in (True, False)] == [composed] * 2
