"""What the pages hold, read from their text. These need no browser."""

import html
import re

import polars as pl
import pytest

from segmentgate.reports.names import told_apart
from segmentgate.reports.page.charts import line_path, stepped
from segmentgate.reports.page.scales import UNIT, Scale
from tests.reports.scenarios import ARABIC, SCORED, classes, scored
from tests.support import gate, joined, outcomes


def section(page, name):
    return page.partition(f'<section id="{name}">')[2].partition("<section id=")[0]


def words(markup):
    visible = re.sub(r"(?s)<(style|script)>.*?</\1>|</?bdi[^>]*>", "", markup)
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", visible)).split())


def page_of(folder, name="report.html"):
    return (folder / name).read_text("utf-8")


def test_a_page_names_its_maker_and_shows_no_programmers_values(each):
    page = each.text("report.html")
    assert b'<meta name="generator" content="segmentgate">' in page.encode()[:1000]
    assert not re.search(r"\b(None|nan|inf)\b", page)
    assert each.report["run"]["config_sha256"] in page


@pytest.mark.parametrize(
    ("scenario", "headline"),
    [
        ("passed", "Passed"),
        ("failed", "Failed"),
        ("inconclusive", "Inconclusive"),
        ("allowed", "Passed, with 1 finding not judged"),
        ("not_gated", "Not gated"),
    ],
)
def test_the_headline_is_the_verdict_in_words(written, scenario, headline):
    run = written(scenario)
    assert f"<h1>{headline}</h1>" in run.text("report.html")
    assert run.report["summary"] in words(run.text("report.html"))


def test_the_opening_holds_what_a_reviewer_must_know(written):
    opening = words(written("everything").text("report.html").partition("<nav")[0])
    assert re.search(r"recall is 0\.\d+ \(\d+ of \d+ positives found", opening)
    assert re.search(r"Could not be judged [^:]*plan=gone", opening)
    assert re.search(r"Against the baseline .* went from 0\.\d+ to 0\.\d+", opening)
    assert "until 2999-03-31. Reason: new <b>market</b>." in opening


def test_the_opening_explains_unjudged_findings_that_the_verdict_does_not_count(written):
    assert "Could not be judged, in checks that only warn" in written("example").text("report.html")
    assert "only warn" not in written("allowed").text("report.html")


def test_a_finding_is_drawn_where_its_axis_says(written):
    checks = section(written("failed").text("report.html"), "checks").partition("</article>")[0]
    ticks = {float(text): float(at) for at, text in re.findall(r'<text x="([\d.]+)%" y="12">([\d.]+)<', checks)}
    row = checks.partition("region=APAC")[2].partition("</tr>")[0]

    def value_at(pattern):
        return min(ticks) + float(re.search(pattern + r'="([\d.]+)%', row)[1]) / 100 * (max(ticks) - min(ticks))

    drawn = [value_at(pattern) for pattern in ("<circle cx", '"bound" x1', "<line x1", r'<line x1="[\d.%]+" x2')]
    assert drawn == pytest.approx([0.75, 0.8, 0.3006, 0.9544], abs=0.001)
    assert "0.750 0.301 to 0.954 4 ✕ failed" in words(row)


def test_a_near_miss_does_not_look_like_its_bound(tmp_path):
    gate(outcomes(tp=2499, fn=2501)).write(tmp_path)
    assert "overall 0.4998" in words(section(page_of(tmp_path), "checks"))


def test_a_matrix_has_the_true_classes_down_the_side(written):
    matrices = words(section(written("passed").text("report.html"), "matrices"))
    assert "predicted actual 0 1 0 200 >99% 2 <1% 1 101 10% 903 90%" in matrices


def test_a_grid_puts_each_value_under_its_column_and_marks_failures(tmp_path):
    table = joined(outcomes(tp=1, a="x", b=9), outcomes(tp=1, fn=3, a="y", b=10), outcomes(tn=1, a="z", b=9))
    gate(table, segments=[["a", "b"]]).write(tmp_path)
    grid = words(section(page_of(tmp_path), "grids"))
    assert "a 9 10 x 1.000 1 no rows y no rows ✕ failed 0.250 4 z ? inconclusive undefined 0 no rows" in grid


def test_many_classes_are_all_listed_and_the_matrix_says_what_it_leaves_out(written):
    page = written("60 classes").text("report.html")
    assert words(section(page, "classes")).count("20 0.850 0.850 0.850") == 60
    assert "The 40 classes in the most mistakes; 20 more are left out." in page


def test_the_operating_point_is_marked_on_both_curves(written):
    run = written("example")
    whole = {name: metric["value"] for name, metric in run.report["segments"][0]["metrics"].items()}
    marks = re.findall(
        r'<circle class="whole" cx="([\d.]+)%" cy="([\d.]+)%"', section(run.text("report.html"), "curves")
    )
    expected = [whole["recall"], 1 - whole["precision"], whole["fpr"], 1 - whole["recall"]]
    assert [float(at) / 100 for mark in marks for at in mark] == pytest.approx(expected, abs=0.001)


@pytest.mark.parametrize(("table", "task"), [(outcomes(tp=3, fn=1), "binary"), (classes(3), "multiclass")])
def test_trends_end_with_this_run(project, table, task):
    project.configure(table, task=task, history="history").command("run", "--run-id", "mon", "--as-of", "2026-03-02")
    assert not section(page_of(project.folder / "reports"), "trends")
    project.command("run", "--run-id", "tue", "--as-of", "2026-03-03", "--min", "accuracy=1").expect(1)
    trends = words(section(page_of(project.folder / "reports"), "trends"))
    assert re.search(r"2026-03-02 ✓ passed mon [\d.]+ 2026-03-03 ✕ failed tue [\d.]+$", trends)
    assert "minimum 1" in trends


def test_right_to_left_text_is_isolated(written):
    page = re.sub("<pre>segmentgate .*?</pre>", "", written("everything").text("report.html"))
    assert page.count(f"<bdi>{ARABIC}</bdi>") == page.count(ARABIC) > 0


def test_the_example_is_under_500_kb(written):
    assert written("example").size("report.html") < 500_000


@pytest.mark.xdist_group("huge")
def test_100_000_segments_show_the_worst_first_and_say_what_is_left_out(written):
    run = written("huge")
    segments = words(section(run.text("report.html"), "segments"))
    assert run.size("report.html") < 5_000_000
    assert "the worst 20,001 of 100,001 segments; the other 80,000 are left out" in segments
    assert segments.index("a=999, b=93") < segments.index("a=0, b=0")


def test_long_names_under_many_checks_stay_under_5_mb(tmp_path):
    table = scored(1100, g=[f"{number}" + "&א" * 150 for number in range(1100)])
    checks = [{"metric": "recall", "min": number / 20} for number in range(1, 8)]
    gate(table, segments=["g"], checks=checks, **SCORED).write(tmp_path)
    assert (tmp_path / "report.html").stat().st_size < 5_000_000


def test_the_tune_page_shades_the_window_in_each_checks_chart(written):
    page = written("example", "tune").text("tune.html")
    charts = section(page, "charts").split("<figure")[1:]
    assert len(charts) == len(written("example").report["run"]["config"]["checks"])
    assert all('class="window"' in chart and 'class="bound"' in chart and "recommended" in chart for chart in charts)
    assert "confirm it with segmentgate run on others" in words(page)


def test_the_tune_page_shows_the_conflict_on_an_axis_that_suits_piled_scores(project):
    checks = [{"metric": "recall", "min": 0.99}, {"metric": "precision", "min": 0.95}]
    table = scored(400).with_columns((pl.col("score") * 20).exp())
    project.configure(table, checks=checks, **SCORED).command("tune").expect(1)
    page = page_of(project.folder / "reports", "tune.html")
    assert re.search("recall in overall passes precision in overall passes Nearest miss", words(page))
    assert "spaced by rank" in page
    assert 'class="window"' not in page


@pytest.mark.parametrize("scenario", ["one class", "everything"])
def test_the_tune_page_copes_with_checks_that_never_pass(written, scenario):
    page = written(scenario, "tune").text("tune.html")
    assert "passes at none tried" in page
    assert not re.search(r"\b(None|nan|inf)\b", page)


def test_the_discover_page_gives_each_weakness_and_the_snippet(written):
    page = written("example", "discover").text("discover.html")
    assert "education=HS-grad: recall is 0.33 (277 of 828 positives found)" in words(page)
    assert "\n  - education\n" in section(page, "snippet")


def test_finding_no_weakness_is_not_called_a_pass(written):
    page = written("passed", "discover").text("discover.html")
    assert "This is not a pass" in page
    assert not section(page, "snippet")


@pytest.mark.parametrize(
    "values", [[], [None], [0], [0.5, 0.5], [-3, 1e-9], [1e-9, 3e-9], [1e6, 1e6 + 0.1], [0.29, 0.3]]
)
def test_an_axis_holds_its_values_with_a_few_distinct_ticks(values):
    scale = Scale.around(values)
    assert 2 <= len({text for _, text in scale.ticks}) == len(scale.ticks) <= 6
    low, high = scale.knots
    assert all(-1e-6 < (value - low) / (high - low) < 1 + 1e-6 for value in values if value is not None)


def test_a_line_breaks_where_its_value_is_undefined():
    assert line_path(UNIT, UNIT, [0, 0.25, 0.5, 1], [0, 1, None, 0.5]) == "M0,100 25,0h0M100,50h0"


def test_a_value_holds_back_to_the_point_before_it():
    assert stepped(pl.DataFrame({"x": [1, 2], "y": [9, 5]}), "x").rows() == [(1, 9), (1, 5), (2, 5)]


def test_long_names_that_differ_in_the_middle_are_told_apart():
    names = [f"{'x' * 90}{first}{'y' * 90}{second}{'z' * 90}" for first in "ab" for second in "cd"]
    labels = told_apart(names, 64).values()
    assert len(set(labels)) == 4
    assert max(map(len, labels)) < 130


def test_a_reviewer_is_told_what_is_signed(written):
    signed = words(section(written("everything").text("report.html"), "signed"))
    assert 'Scores in "score", at the threshold 0.5' in signed
    assert re.search(r"1,200 rows counted.* 4 blocking checks.* city=東京: minimum 0.1 .* until 2999-03-31", signed)
    allowed = words(section(written("allowed").text("report.html"), "signed"))
    assert "1 finding allowed to go unjudged: low_support" in allowed


def test_no_sentence_of_the_examples_opening_comes_twice(written):
    sentences = re.findall("<li[^>]*>(.*?)</li>", written("example").text("report.html").partition("<nav")[0])
    assert len(set(sentences)) == len(sentences) > 10


@pytest.mark.usefixtures("quick_judge")
def test_trends_lead_with_a_fall_that_has_ended(project):
    for day, found in enumerate((90, 90, 90, 90, 40, 45, 45, 90), 1):
        drift = 80 if day == 8 else 90
        table = joined(outcomes(tp=found, fn=100 - found, g="fell"), outcomes(tp=drift, fn=100 - drift, g="drifts"))
        project.configure(table, segments=["g"], history="history")
        project.command("run", "--run-id", f"r{day}", "--as-of", f"2026-03-0{day}")
    trends = words(section(page_of(project.folder / "reports"), "trends"))
    assert "Change g=fell recall around 03-06 0.433 0.900" in trends
    assert "g=drifts recall 0.900 0.800" in trends


def test_a_trend_gives_the_checked_metric_against_a_bound_that_only_warns(project):
    checks = [{"metric": "accuracy", "min": 0.1}, {"metric": "recall", "min": 0.7, "severity": "warning"}]
    for day, found in ((1, 95), (2, 60)):
        project.configure(outcomes(tp=found, fn=100 - found, tn=100), checks=checks, history="history")
        project.command("run", "--run-id", f"r{day}", "--as-of", f"2026-03-0{day}").expect(0)
    trends = words(section(page_of(project.folder / "reports"), "trends"))
    assert "overall accuracy 0.975 0.800" in trends
    assert "minimum 0.7 2026-03-01 ✓ passed r1 0.950 2026-03-02 ✓ passed r2 ✕ 0.600" in trends
