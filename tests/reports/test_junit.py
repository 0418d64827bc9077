from xml.etree import ElementTree

import pytest

from tests.reports.scenarios import MARKUP
from tests.support import gate, outcomes


def parsed(folder):
    return ElementTree.parse(folder / "junit.xml").getroot()


def test_it_holds_a_failure_exactly_when_the_gate_blocks(each):
    assert bool(parsed(each.folder).findall(".//failure")) == (each.report["verdict"] in ("failed", "inconclusive"))


def test_its_totals_match_its_cases(each):
    root = parsed(each.folder)
    doubts = sum(notice["doubt"] for notice in each.report["notices"])
    assert int(root.get("tests")) == len(each.report["findings"]) + doubts + 1
    for suite in (root, *root):
        assert int(suite.get("tests")) == len(suite.findall(".//testcase"))
        assert int(suite.get("failures")) == len(suite.findall(".//failure"))
    assert all(int(suite.get("skipped")) == len(suite.findall(".//skipped")) for suite in root)


def test_a_failure_reads_as_a_sentence_with_counts(written):
    failure = parsed(written("failed").folder).find(".//testcase[@name='region=APAC']/failure")
    assert failure.get("message") == "region=APAC: recall is 0.75 (3 of 4 positives found); the minimum is 0.80."


@pytest.mark.parametrize(("scenario", "word"), [("warned", "warning"), ("allowed", "not judged")])
def test_what_neither_passed_nor_blocks_is_skipped(written, scenario, word):
    skipped = parsed(written(scenario).folder).find(".//testcase[@name='region=APAC']/skipped")
    assert skipped.get("message").startswith(f"{word}: region=APAC")


def test_markup_and_control_characters_stay_text(written):
    root = parsed(written("hostile").folder)
    assert root[1].get("name") == MARKUP
    assert r"=b=bell\x07\x1b[31m" in [case.get("name") for case in root.iter("testcase")]


def test_no_two_cases_share_a_name_for_a_server_to_merge(tmp_path):
    check = {"metric": "recall", "min": 0.5}
    table = outcomes(tp=1, g="(null)").vstack(outcomes(fn=1, g="x").with_columns(g=None))
    gate(table, segments=["g"], checks=[check, check | {"severity": "warning"}]).write(tmp_path)
    names = [(case.get("classname"), case.get("name")) for case in parsed(tmp_path).iter("testcase")]
    assert len(names) == len(set(names)) == 7


@pytest.mark.xdist_group("huge")
def test_of_100_000_findings_it_lists_the_worst_and_says_so(written):
    root = parsed(written("huge").folder)
    assert (root.get("tests"), root.get("failures")) == ("5001", "8")
    assert "95,001 findings are not listed" in root.find(".//failure").get("message")
