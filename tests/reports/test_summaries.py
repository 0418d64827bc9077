"""What must hold in every format that people read: the terminal, Markdown, JUnit and the page."""

import re
from xml.etree import ElementTree

import polars as pl
import pytest

from tests.reports.conftest import Written
from tests.reports.test_page_content import section, words
from tests.support import joined, outcomes

pytestmark = pytest.mark.usefixtures("quick_judge")


def ran(project, table, **config):
    outcome = project.configure(table, **config).command("run", "--report-only")
    return Written(project.folder / "reports", outcome.expect(0).stdout)


def texts(run):
    """The terminal's, Markdown's and the page's words, without their markup."""
    markdown = re.sub(r"\\(.)| \|", r"\1", run.text("summary.md"))
    return [" ".join(run.stdout.split()), " ".join(markdown.split()), words(run.text("report.html"))]


def test_unjudged_findings_name_their_checks_and_are_as_many_as_the_verdict_says(written):
    run = written("example")
    assert "8 could not be judged" in run.report["summary"]
    listed = run.text("summary.md").partition("and does not block\n")[2].partition("###")[0].strip().splitlines()
    assert len(listed) == len(set(listed)) == 8
    assert "and does not block (6 more in the report)" in run.stdout
    for text in texts(run):
        assert "Could not be judged, in checks that only warn" in text
        assert '4 more rows labelled or predicted positive. Check: "usable in every segment".' in text
    cases = ElementTree.parse(run.folder / "junit.xml").findall(".//testcase[skipped]")
    assert len({(case.get("classname"), case.get("name")) for case in cases}) == len(cases) == 8 + 2 + 1


def test_a_gap_between_a_few_cases_comes_last_and_hides_no_real_one(project):
    table = joined(
        outcomes(tp=90, fn=10, group="a", sex="f"),
        outcomes(tp=60, fn=40, group="b", sex="m"),
        outcomes(tp=2, group="c", sex="f"),
        outcomes(fn=4, group="d", sex="m"),
    )
    for text in texts(ran(project, table, segments=["group", "sex"])):
        few = "from 0.00 (group=d) to 1.00 (group=c), on 4 and 2 cases: too few to rely on."
        real = "Among segments with 30 or more, from 0.60 (group=b) to 0.90 (group=a), on 100 and 100 cases."
        assert text.index("(sex=f), on 104 and 102 cases.") < text.index(f"{few} {real}")
        assert "1.00*" in text


def test_a_reference_is_called_one_and_unchecked_segments_go_by_their_number(project):
    shops = (outcomes(tp=40 - number, fn=number, g="a", shop=f"s{number:02}") for number in range(35))
    checks = [{"metric": "recall", "against": {"g": "b"}, "min_ratio": 0.1, "segments": ["g"]}]
    table = joined(*shops, outcomes(tp=1, fn=99, g="b", shop="s99"))
    terminal, markdown, page = texts(ran(project, table, segments=["g", "shop"], checks=checks))
    for text in (terminal, markdown):
        assert re.search(r"g=b 100 [\d. ]+ reference", text)
    assert "g=b \N{EN DASH} reference" in page
    for text in (terminal, markdown, page):
        assert re.findall(r"shop=s(\d+) (?:\N{EN DASH} unchecked )?40 ", text)[:3] == ["34", "33", "32"]


def test_long_names_stay_distinct_everywhere(project):
    names = [f"{'x' * 400}-{word}-{'y' * 400}" for word in ("north", "south")]
    table = joined(*(outcomes(tp=found, fn=50, g=name) for found, name in enumerate(names)))
    run = ran(project, table.with_columns(old=1), segments=["g"], baseline={"column": "old"})
    for text in texts(run):
        for word in ("north", "south"):
            assert re.search(rf"{word}\S*( \S+)?: recall is", text)
        assert re.search(r"north\S*( \S+)?: recall went", text)
        assert re.search(r"from 0.00 \([^)]*north[^)]*\) to 0.02 \([^)]*south", text)
    cases = " ".join(case.get("name") for case in ElementTree.parse(run.folder / "junit.xml").iter("testcase"))
    assert re.search("north.*south", cases)
    assert re.search(r'title="g=x{300}', run.text("report.html"))


def test_long_classes_stay_distinct_in_a_matrix(project):
    names = [f"{'x' * 30}-{word}-{'y' * 30}" for word in ("cat", "dog", "owl")]
    checks = [{"metric": "accuracy", "min": 0.5}]
    run = ran(project, pl.DataFrame({"label": names, "prediction": names}), task="multiclass", checks=checks)
    for text in (re.sub(r"\s", "", run.stdout), words(section(run.text("report.html"), "matrices"))):
        assert re.search("cat.*dog.*owl", text)


def test_a_bin_does_not_read_as_another_sign(written):
    run = written("example")
    for text in texts(run)[:2]:
        assert all(f"age_band = {name}" in text for name in ("<30", "[30, 45)", ">=60"))
        assert "age_band=" not in re.sub(r"--segment '?age_band=", "", text)
    assert 'age_band<bdi class="is">=</bdi>&gt;=60' in run.text("report.html")
    case = ElementTree.parse(run.folder / "junit.xml").find(".//testcase[@name='age_band=<30']/skipped")
    assert case.get("message").startswith("warning: age_band = <30: recall")
