"""No number is rounded into a false one, and no name is changed."""

import polars as pl
import pytest

from segmentgate.phrases import decimal, interval, percentage
from segmentgate.reports.page.explorer import _rounded
from segmentgate.reports.page.rendering import _as_text
from tests.reports.test_page_content import page_of, section, words
from tests.support import gate, joined, outcomes

pytestmark = pytest.mark.usefixtures("quick_judge")


@pytest.mark.parametrize(
    ("value", "bound", "text"),
    [
        (0.65, 0.5, "0.650"),
        (0.01004, 0.01, "0.01004"),
        (0.01247, 0.0124, "0.0125"),
        (0.0014, 0.5, "0.0014"),
        (0.99996, 0.5, "0.99996"),
        (1.000030629, 0.5, "1.000"),
        (1.000030629, 1, "1.00003"),
        (0.1 + 0.2, 0.3, "0.300"),
        (-1e-17, 0.5, "0.000"),
    ],
)
def test_the_page_and_its_explorer_round_a_value_on_its_side_of_the_bound(value, bound, text):
    assert decimal(value, bounds=[bound]) == text
    packed = pl.select(value=value).select(_rounded("value", [pl.lit(bound)])).item()
    assert packed == float(text)


def test_the_ends_of_an_interval_stay_apart_and_off_the_bound():
    assert interval(0.0062, 0.0079, [0.01]) == "0.006 to 0.008"
    assert interval(0.0087, 0.0102, [0.01]) == "0.0087 to 0.0102"
    assert interval(0.70012, 0.70031) == "0.7001 to 0.7003"
    assert (percentage(0.0002), percentage(0.9999), percentage(0.25)) == ("0.02%", "99.99%", "25.0%")


def test_small_rates_keep_their_digits_in_every_report(tmp_path):
    table = joined(*(outcomes(tp=20, fp=fp, tn=10_000 - fp, g=g) for g, fp in (("a", 70), ("b", 140), ("c", 104))))
    checks = [{"metric": "fpr", "max": 0.01, "evidence": {"decide_by": "interval"}}]
    gate(table, segments=["g"], checks=checks).write(tmp_path)
    panel = words(section(page_of(tmp_path), "checks"))
    assert "g=a 0.007 0.006 to 0.009" in panel
    assert "g=b 0.014 0.012 to 0.016" in panel
    summary = page_of(tmp_path, "summary.md")
    assert "fpr is 0.014 " in summary
    assert "| 0.0104 |" in summary


def test_what_is_signed_does_not_call_rows_allowed_that_blocked(tmp_path):
    unanswered = outcomes(tp=5, g="b").with_columns(prediction=None)
    table = joined(outcomes(tp=500, fn=50, tn=400, g="a"), outcomes(tp=15, g="b"), unanswered)
    gate(table, segments=["g"], max_invalid=0.01).write(tmp_path)
    assert "5 invalid rows left out, past max_invalid in 1 segment" in words(section(page_of(tmp_path), "signed"))


def test_a_backtick_in_a_value_stays_in_the_doubt_and_in_its_way_out(tmp_path):
    table = joined(outcomes(tp=50, fn=5, tn=50, g="a"), outcomes(tp=3, tn=50, g="O`Hare"))
    gate(table, segments=["g"], evidence={"min_support": None}).write(tmp_path)
    facts, _, offer = page_of(tmp_path).partition("thin_pass: ")[2].partition('<code class="offer">')
    assert "g=O`Hare" in facts
    assert offer.startswith("{doubt: thin_pass, where: {g: O`Hare}}</code>")


def test_the_examples_summary_accounts_for_every_finding(written):
    report = written("example").report
    assert len(report["findings"]) == 49 + 11
    assert report["summary"].startswith("41 of 49 findings passed; 8 could not be judged")
    assert "1 warning and 2 not judged among 11 more findings" in report["summary"]


def test_a_comparison_draws_its_reference_and_a_null_is_not_the_text_that_spells_it(tmp_path):
    table = joined(outcomes(tp=9, fn=1, g="(null)"), outcomes(tp=8, fn=2, g="best"), outcomes(tp=7, fn=3, g="x"))
    checks = [{"metric": "recall", "against": {"g": "best"}, "min_ratio": 0.8}]
    gate(table.with_columns(pl.col("g").replace("x", None)), segments=["g"], checks=checks).write(tmp_path)
    panel = words(section(page_of(tmp_path), "checks"))
    assert "g=best 1.000 \N{EN DASH} reference at 0.800" in panel
    assert 'g="(null)" 1.125' in panel
    assert "g=(null) 0.875" in panel


@pytest.mark.parametrize("name", ["תל אביב, יפו", "תל אביב (מרכז)", 'צה"ל דרום', "ת. אביב / יפו"])
def test_the_words_of_a_right_to_left_name_are_set_apart_as_one(name):
    assert _as_text(f"city={name}, סוג=1").count("<bdi>") == 2
