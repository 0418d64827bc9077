"""How values are spelled as segments, and which are one class."""

from datetime import UTC, date, datetime, time
from decimal import Decimal

import polars as pl
import pytest

from segmentgate.plan.classes import as_stored, class_keys
from segmentgate.rows.values import as_text, texts_of
from tests.sources.tally import Tally, refusal, segments
from tests.support import outcomes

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
        ([" a\xa0", "", " ", "null", "nan", "007", "3.0"], pl.String, ["a", None, None, "null", "nan", "007", "3"]),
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


def test_a_truth_value_in_the_config_is_respelled_only_for_a_typed_column():
    assert [as_stored("True", text_column) for text_column in (False, True)] == ["true", "True"]


def in_every_place(text):
    """As a segment or an id, as a class, and as a value that the config lists."""
    return {texts_of(pl.Series([text, "a"]))[0], *class_keys([text], case_sensitive=True), as_stored(text, True)}


@pytest.mark.parametrize("number", [0, 1, -3, 100_000, 12_345_678, 2**53 - 1])
@pytest.mark.parametrize("pattern", ["{:.1f}", "{:.6f}", "{:.18e}", "{:.15E}"])
def test_a_whole_number_is_one_value_however_it_is_written(number, pattern):
    assert in_every_place(pattern.format(number)) == {str(number)} == set(texts_of(pl.Series([float(number)])))


@pytest.mark.parametrize(
    ("text", "digits"), [("1e+05", "100000"), ("1.2345678E7", "12345678"), ("0.10E+01", "1"), ("-0", "0")]
)
def test_whole_numbers_as_r_java_fortran_and_c_write_them(text, digits):
    assert in_every_place(text) == {digits}


@pytest.mark.parametrize(
    "text",
    [
        *("007", "07.0", "1.10", "1.5e+00", "+1", "1.0.0", "v1.0", "1,0"),
        *("1E5", "12e3", "0e0", "10E-1", "1e+999"),
        *("9007199254740993", "9007199254740993.0", "1.2345678901234568e+18", "1.0000000000000000001e+00"),
    ],
)
def test_codes_and_digits_past_a_floats_reach_stay_as_written(text):
    assert in_every_place(text) == {text}


@pytest.mark.parametrize("listed", [1, "1.0", "1e+00"])
def test_files_of_every_format_agree_on_a_number(project, listed):
    project.write("t.csv", "label,prediction,g\n1,1.0,1\n1.0,1e+00,1.0\n1e+00,1,1e+00\n1,1,01\n")
    project.write("t.jsonl", "".join(f'{{"label": 1, "prediction": 1, "g": {g}}}\n' for g in ("1e0", '"1.0"', '"x"')))
    project.write("parts/g=1.0/a.parquet", outcomes(tp=1))
    project.write("floats.parquet", outcomes(tp=1, g=1.0))
    tally = Tally(["t.csv", "t.jsonl", "parts", "floats.parquet"], segments=["g"], filter={"g": [listed]})
    assert (tally.by("g"), tally.matrix(), tally.filtered) == ({"1": 7}, {("1", "1"): 7}, 2)


def test_ids_join_however_they_are_written_and_codes_stay_apart(project):
    project.write("t.csv", "id,prediction\n1.0,1\n1e+05,1\n1E5,0\n")
    project.write("labels.csv", "id,label\n1,1\n100000,1\n1E5,0\n")
    assert Tally("t.csv", columns={"id": "id"}, labels="labels.csv").matrix() == {("1", "1"): 2, ("0", "0"): 1}


def test_an_accent_has_one_encoding():
    composed, decomposed = "K\xf6ln", "Ko\u0308ln"
    assert pl.select(as_text(pl.lit(decomposed), pl.String())).item() == composed
    assert class_keys([decomposed, composed.upper()]) == [composed.lower()] * 2
    assert [as_stored(decomposed, text_column) for text_column in (True, False)] == [composed] * 2


def test_many_ids_are_spelled_as_few_are():
    assert texts_of(pl.Series([f"{number:e}" for number in range(2_000)])).to_list() == list(map(str, range(2_000)))


def test_a_whole_number_with_a_decimal_comma(project):
    project.write("t.csv", "label;prediction;g\n" + "".join(f"1;1;{g}\n" for g in ("1", "1,0", "1,5", "1,000")))
    assert segments("t.csv") == {"1": 2, "1,5": 1, "1,000": 1}
    assert len(segments("t.csv", csv={"decimal": "."})) == 4


def test_round_thousands_are_not_taken_for_a_small_number(project):
    project.write("t.csv", "label;prediction;g\n1.000;1;2\n1.000;1;2.000\n")
    assert 'holds "2.000", whose point' in refusal("t.csv", segments=["g"])
    assert [segments("t.csv", csv={"decimal": mark}) for mark in ".,"] == [{"2": 2}, {"2": 1, "2000": 1}]
    assert Tally("t.csv").matrix() == {("1", "1"): 2}
