"""Numbers and dates as text: read one way, or refused."""

from datetime import date

import polars as pl
import pytest

from segmentgate.config.shaping import Csv
from segmentgate.errors import InputError
from segmentgate.rows.parsing import parse_days, parse_numbers


def numbers(texts, separator=",", **options):
    return parse_numbers(pl.Series(texts), Csv(**options), separator, "the column").to_list()


def days(texts, **options):
    return parse_days(pl.Series(texts), Csv(**options), "the column").to_list()


@pytest.mark.parametrize(
    ("texts", "separator", "expected"),
    [
        (["0.75", " 1e-3 ", "+2", ".5", "\u22124"], ",", [0.75, 0.001, 2, 0.5, -4]),
        (["1.234"], ",", [1.234]),
        (["1.234"], None, [1.234]),
        (["1.234", "0.500"], ";", [1.234, 0.5]),
        (["1.234", "2.5"], "\t", [1.234, 2.5]),
        (["12", "1200"], ";", [12, 1200]),
        (["0,75", "1,234", "1,5E-3"], ";", [0.75, 1.234, 0.0015]),
        (["1.234", "2,5"], ";", [1234, 2.5]),
        (["1,234", "2.5", "1,000,000.5"], ",", [1234, 2.5, 1_000_000.5]),
        (["1 234,5", "1\u202f000"], ";", [1234.5, 1000]),
        (["1'234.5"], ";", [1234.5]),
        (["57%", "0.5 %"], ",", [0.57, 0.005]),
        (["1", "", " ", "NA", "#N/A", "null", "\\N", "-"], ",", [1, *[None] * 7]),
    ],
)
def test_numbers(texts, separator, expected):
    assert numbers(texts, separator) == expected


@pytest.mark.parametrize(
    ("text", "separator"), [("1,234", ","), ("1,234", ";"), ("1,234", None), ("1.234", ";"), ("1.234", "\t")]
)
def test_a_mark_that_could_be_either_needs_the_config(text, separator):
    with pytest.raises(InputError, match=r"the column holds .1.234.*`csv\.decimal`"):
        numbers([text, "7"], separator)
    assert {mark: numbers([text], separator, decimal=mark) == [1.234] for mark in ".,"} == {
        mark: mark in text for mark in ".,"
    }


@pytest.mark.parametrize("junk", ["about 0.7", "#DIV/0!", "1,2,3", "0,5", "(20)", "0x10", "1 2"])
def test_what_is_no_number_is_named(junk):
    with pytest.raises(InputError, match="not a number") as refused:
        numbers(["0.25", "0.75", junk])
    assert junk in str(refused.value)


@pytest.mark.parametrize(
    "text",
    [
        "2026-03-14",
        " 2026/3/14",
        "20260314",
        "2026-03-14 23:59:59.999999",
        "2026-03-14T00:00:00Z",
        "2026-03-14 10:00:00 UTC",
        "2026-03-13T23:30:00-05:00",
        "2026-03-15 01:00:00.5 +0200",
        "2026-03-13 23:00:00-02",
        "14.03.2026",
        "14/3/2026 9:30",
        "3/14/2026 9:30 PM",
        "3/14/26",
        "14-Mar-26",
        "14 March 2026",
        "Mar 14, 2026",
    ],
)
def test_dates_give_their_day_in_utc(text):
    assert days([text, "", "NaT"]) == [date(2026, 3, 14), None, None]


def test_one_clear_date_settles_the_order_of_the_others():
    assert days(["01/02/2026", "13/02/2026"])[0] == date(2026, 2, 1)
    assert days(["01/02/2026", "02/13/2026"])[0] == date(2026, 1, 2)


@pytest.mark.parametrize(
    ("text", "pattern"),
    [
        ("07/03/2026", "%d/%m/%Y"),
        ("03/07/2026 10:00", "%m/%d/%Y"),
        ("26-03-07", "%y-%m-%d"),
        ("07.03.26", "%d.%m.%y"),
        ("03/07/2026 10:00", "%m/%d/%Y %H:%M"),
    ],
)
def test_an_ambiguous_date_needs_its_pattern(text, pattern):
    with pytest.raises(InputError, match=r"ambiguous.*`csv\.date_format`"):
        days([text])
    assert days([text, "2026-03-07"], date_format=pattern) == [date(2026, 3, 7)] * 2


def test_seconds_since_1970_need_their_pattern():
    assert days(["1772841600"], date_format="%s") == [date(2026, 3, 7)]


@pytest.mark.parametrize(
    ("texts", "pattern"),
    [
        *(
            ([text], None)
            for text in ("2026-02-30", "2026-03", "202611", "46088", "1772841600", "2026-03-07 10:00 EST")
        ),
        (["13/02/2026", "02/13/2026"], None),
        (["07/03/26"], "%d/%m/%Y"),
        (["2026-07-03", "2026-03-25"], "%Y-%d-%m"),
    ],
)
def test_what_is_no_date_is_refused(texts, pattern):
    with pytest.raises(InputError, match="not a date"):
        days(texts, date_format=pattern)


@pytest.mark.parametrize(("pattern", "cause"), [("DD/MM/YYYY", "has no year"), ("%F %R %Z", "ignore the time zone")])
def test_a_pattern_that_would_misread_is_refused(pattern, cause):
    with pytest.raises(ValueError, match=cause):
        Csv(date_format=pattern)


@pytest.mark.parametrize("zeros", [3, 6, 9])
def test_finer_units_than_seconds_are_refused(zeros):
    with pytest.raises(InputError, match=r"the column holds .*divide milliseconds"):
        days(["1772841600" + "0" * zeros], date_format="%s")
