import pytest
from markdown_it import MarkdownIt

from tests.reports.scenarios import MARKUP
from tests.support import gate, joined, outcomes

pytestmark = pytest.mark.usefixtures("quick_judge")


def inline_tokens(text):
    blocks = MarkdownIt("commonmark").enable(["table", "strikethrough"]).parse(text)
    return blocks, [token for block in blocks for token in block.children or ()]


def test_it_opens_with_the_verdict_and_its_grounds(each):
    report, (mark, heading, _, grounds, *_) = each.report, each.text("summary.md").splitlines()
    assert mark == "<!-- segmentgate -->"
    assert heading.lower() == f"## segmentgate: {report['verdict'].replace('_', ' ')}"
    assert grounds.startswith(report["summary"])


def test_values_become_no_markup_link_or_mention(written):
    blocks, tokens = inline_tokens(written("hostile").text("summary.md"))
    assert {token.type for token in tokens} == {"text"}
    assert [block.content for block in blocks if block.type == "html_block"] == ["<!-- segmentgate -->\n"]
    text = " ".join(token.content for token in tokens)
    assert MARKUP in text
    assert "a|b" in text
    assert not any(live in text for live in ("@everyone", "#12", "http://", "\x07", "\u202e"))


@pytest.mark.parametrize("column", ["1. a", "2) b", "- c", "# d", "> e", "    f"])
def test_a_name_at_the_start_of_a_sentence_opens_no_block(tmp_path, column):
    gate(outcomes(fn=1, **{column: "x"}), segments=[column]).write(tmp_path)
    blocks, tokens = inline_tokens((tmp_path / "summary.md").read_text("utf-8"))
    assert any(token.content.startswith(f"{column.strip()}=x: recall is") for token in tokens)
    assert "code_block" not in {block.type for block in blocks}


@pytest.mark.xdist_group("huge")
def test_it_says_what_it_leaves_out_of_100_000_segments(written):
    run = written("huge")
    assert run.size("summary.md") < 60_000
    assert "The worst of 100,001 segments;" in run.text("summary.md")
    assert "a=999, b=99: recall is 0.00" in run.text("summary.md")


def test_it_stays_under_60_kb_when_escaping_swells_every_name(tmp_path):
    columns = [f"{'@' * 200}{number}" for number in range(10)]
    table = joined(*(outcomes(tp=n % 2, fn=1, tn=1, **dict.fromkeys(columns, f"{n}{'#' * 500}")) for n in range(12)))
    checks = [{"metric": "recall", "min": 0.9, "severity": severity} for severity in ("error", "warning")]
    gate(table, segments=columns, checks=checks).write(tmp_path)
    assert 1_000 < (tmp_path / "summary.md").stat().st_size < 60_000
