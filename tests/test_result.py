"""A result in a notebook, in a test, and as data."""

import re
import traceback
from html.parser import HTMLParser

import pytest

from segmentgate import GateError, InputError, evaluate
from tests.docs.pages import blocks
from tests.support import RECALL_FLOOR, ROOT, gate, joined, outcomes

pytestmark = pytest.mark.usefixtures("quick_judge")

MARKUP = '<script>x</script><img src="x" onerror=y>'
TABLE = joined(outcomes(tp=9, g="EU", old=1), outcomes(tp=1, fn=3, g=MARKUP, old=1))
POLICY = {"segments": ["g"], "checks": RECALL_FLOOR}


class Shown(HTMLParser):
    def __init__(self, result):
        super().__init__()
        self.tags, self.attributes, self.text = [], set(), ""
        self.feed(result._repr_html_())

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)
        self.attributes |= set(dict(attrs))

    def handle_data(self, data):
        self.text += data


def test_the_fields_are_those_of_the_report(project):
    result = evaluate(TABLE.with_columns(label=1), POLICY, tags={"model": "v7", "epoch": 3}, run_id="night")
    result.write("reports")
    report = project.json()
    assert result.report == report
    assert (result.summary, result.rows, result.notices) == (report["summary"], report["rows"], report["notices"])
    assert (report["run"]["id"], report["run"]["tags"]) == ("night", {"model": "v7", "epoch": "3"})


@pytest.mark.parametrize(
    ("arguments", "phrase"),
    [
        ({"tags": ["model=v7"]}, "Pass a mapping"),
        ({"tags": {"": "v7"}}, "needs a name"),
        ({"tags": {"model": None}}, '"model"'),
        ({"run_id": 7}, "Pass text"),
        ({"run_id": "../up"}, "cannot name a folder"),
    ],
)
def test_bad_tags_and_ids_are_refused(arguments, phrase):
    with pytest.raises(InputError, match=phrase):
        evaluate(TABLE, POLICY, **arguments)


def test_the_display_has_verdict_doubts_findings_and_segments_as_text():
    checks = [*RECALL_FLOOR, {"metric": "precision", "min": 0.5}]
    shown = Shown(evaluate(TABLE, POLICY | {"checks": checks}, tags={MARKUP: MARKUP}))
    order = ["Failed 1 of", "one_true_class", f"g={MARKUP}: recall is 0.25", "Segments", "0.250", f"{MARKUP}={MARKUP}"]
    places = [shown.text.index(phrase) for phrase in order]
    assert places == sorted(places)
    assert set(shown.tags) <= {"div", "span", "ul", "li", "table", "thead", "tbody", "tr", "th", "td"}
    assert shown.attributes == {"class", "style", "scope"}


def test_the_display_and_the_repr_stay_short():
    columns = [letter * 200 for letter in "abc"]
    table = joined(*(outcomes(fn=1, **dict.fromkeys(columns, number)) for number in range(30)))
    result = gate(table, segments=columns, checks=[RECALL_FLOOR[0] | {"segments": columns[:1]}])
    shown = Shown(result)
    assert shown.tags.count("tr") == 21
    assert "The worst of 91 segments" in shown.text
    assert re.fullmatch(r"<Result failed: .{,160}>", repr(result))


def test_an_audit_shows_its_selections():
    shown = Shown(gate(TABLE.drop("label"), labels="none", segments=["g"], checks=[]))
    assert "Not gated" in shown.text
    assert "ratio to highest" in shown.text


def test_the_example_test_fails_at_its_own_line(project):
    project.configure(**POLICY).write("data/adult.parquet", TABLE)
    (example,) = (block for block in blocks(ROOT / "docs/python.md", "python") if "def test_the_model" in block)
    names = {}
    exec(example, names)
    with pytest.raises(GateError) as raised:
        names["test_the_model_serves_every_segment"]()
    assert raised.traceback.filter(raised)[-1].name == "test_the_model_serves_every_segment"
    (message,) = traceback.format_exception_only(raised.value)
    assert "failed: 1 of 3 findings failed" in message
    assert "recall is 0.25" in message


@pytest.mark.parametrize(
    ("baseline", "named"),
    [
        ({"column": "old"}, 'the column "old"'),
        ({"run": "earlier"}, "the run in .*earlier"),
        ({"input": "champion.parquet"}, ".*champion.parquet"),
        ({"history": 7}, "1 earlier run: first"),
    ],
)
def test_the_summary_names_inputs_baseline_and_tags(project, baseline, named):
    table, config = TABLE.with_row_index("id"), POLICY | {"columns": {"id": "id"}, "history": "past"}
    project.write("champion.parquet", table)
    project.write("first.parquet", table.reverse())
    project.configure(table, **config)
    project.command("run", "first.parquet", "-o", "earlier", "--run-id", "first", "--as-of", "2026-03-01").expect(1)
    project.configure(**config, baseline=baseline).command("run", "--tag", "model=*v7*", "--as-of", "2026-03-02")
    text = (project.folder / "reports/summary.md").read_text("utf-8")
    assert re.search(rf"- Input: .*table.parquet\n- Baseline: {named}\n- Tags: model=\\\*v7\\\*\n$", text)


def test_a_judged_summary_names_its_runs(project):
    evaluate(TABLE, POLICY, run_id="first").write("earlier")
    project.configure(**POLICY).command("judge", "earlier").expect(1)
    assert "- Input: a table in memory\n- Runs judged: first\n" in (project.folder / "reports/summary.md").read_text()
