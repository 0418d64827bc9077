"""A doubt is shown wherever the verdict is, and blocks until it is mended or accepted."""

import re
from datetime import date
from xml.etree import ElementTree

import polars as pl
import pytest
import yaml

import segmentgate
from segmentgate.config.document import parse_document
from segmentgate.config.doubts import DOUBTS
from segmentgate.gate import expectations
from tests.benchmarks import doubts as simulation
from tests.support import ROOT, finding, gate, joined, outcomes, rows_of

pytestmark = pytest.mark.usefixtures("quick_judge")

GOOD = outcomes(tp=380, fn=20, fp=20, tn=380, g="a")
FLOOR = [{"metric": "recall", "min": 0.85}]
PRECISION = [{"metric": "precision", "min": 0.5}]
SMALL = {"min_support": 30, "allow": ["low_support"]}
UNDEFINED = {"allow": ["undefined"]}
MULTICLASS = {"task": "multiclass", "checks": [{"metric": "accuracy", "min": 0}]}


def classes(labels, predictions=None):
    return pl.DataFrame({"label": labels * 9, "prediction": (predictions or labels) * 9, "g": "a"})


def unlabeled(rows, **constants):
    return outcomes(tn=rows, **constants).with_columns(label=pl.lit(None, pl.Int64))


def counted(*rows):
    return pl.DataFrame(rows, {"label": str, "prediction": str, "g": str, "n": int}, orient="row")


def with_total(name):
    cells = {("a", "a"): (50, 7), ("a", "b"): (3, 4), ("b", "b"): (20, 31)}
    return counted(*((*cell, g, n) for cell, (x, y) in cells.items() for g, n in (("x", x), ("y", y), (name, x + y))))


def daily(*days):
    return joined(*(GOOD.with_columns(day=date(2026, 3, day)) for day in days))


NO_WORSE = {"metric": "recall", "against": "baseline", "min_difference": -0.5}
UNASKED = {"evidence": {"min_support": None}}
OF_COUNTS = MULTICLASS | {"columns": {"count": "n"}}
COIN = outcomes(tp=150, fn=150, fp=150, tn=150, g="a")
TWO_CASES = joined(GOOD, GOOD.with_columns(g=pl.lit("A")))
CASES = [
    (
        "unexpected_undefined",
        joined(GOOD, outcomes(fn=400, tn=400, g="b")),
        {"checks": PRECISION, "evidence": UNDEFINED},
    ),
    ("unexpected_undefined", joined(GOOD, outcomes(fp=9, tn=400, g="b")), {"evidence": UNDEFINED}),
    (
        "unlabeled_segment",
        joined(
            *[GOOD] * 10,
            outcomes(tp=5, tn=5, g="b"),
            unlabeled(90, g="b").with_columns(prediction=pl.int_range(90) % 2),
        ),
        {"max_unlabeled": 0.02},
    ),
    ("blank_column", GOOD.with_columns(g=pl.lit(None, pl.String)), {}),
    ("blank_column", GOOD.with_columns(g=pl.lit(float("nan"))), {}),
    ("one_true_class", outcomes(tp=90, fn=10, g="a"), {"checks": PRECISION}),
    ("one_true_class", outcomes(tp=90, fn=10, g="a"), {"checks": [{"metric": "f2", "min": 0.5}]}),
    ("reversed_score", GOOD.with_columns(s=1.0 - pl.col("label")), {"columns": {"score": "s"}, "score_threshold": 0}),
    (
        "reversed_score",
        GOOD.with_columns(s=pl.col("prediction"), old=-pl.col("label")),
        {"columns": {"score": "s"}, "baseline": {"score": "old", "score_threshold": 0}, "checks": [NO_WORSE]},
    ),
    (
        "score_disagrees",
        GOOD.with_columns(s=0.5 + pl.int_range(pl.len()) % 5 / 10),
        {"columns": {"score": "s"}, "checks": [{"metric": "roc_auc", "min": 0.1}]},
    ),
    ("merged_classes", classes(list("aAbB"), list("AaBb")), MULTICLASS),
    ("suspect_classes", classes(["x", "y", "NA"]), MULTICLASS),
    ("suspect_classes", classes([1, 2, -100]), MULTICLASS),
    ("suspect_classes", classes(["1", "None"]), {}),
    ("suspect_classes", classes(["a", "a|b"]), MULTICLASS),
    ("suspect_classes", classes(["a", "['a', 'b']"]), MULTICLASS),
    ("suspect_classes", classes(["a", "b", "a, b"]), MULTICLASS),
    ("no_shared_class", classes(["a", "b"], ["x", "y"]), MULTICLASS),
    ("positive_absent", outcomes(tn=9, g="a"), {"checks": [{"metric": "fpr", "max": 0.1}], "positive": "fraud"}),
    ("suspect_classes", classes(["None", "Mild", "Mild"], ["Mild", "None", "Mild"]), MULTICLASS),
    ("thin_pass", joined(GOOD, outcomes(tp=3, tn=50, g="b")), UNASKED),
    ("thin_pass", joined(GOOD, *(outcomes(tp=9, g=str(n)) for n in range(9))), UNASKED),
    ("thin_pass", outcomes(tp=1, tn=50, g="a"), UNASKED),
    ("perfect_agreement", outcomes(tp=50, tn=450, g="a"), {}),
    ("perfect_agreement", classes(list("abc") * 20), MULTICLASS),
    ("own_baseline", GOOD, {"baseline": {"column": "prediction"}, "checks": [NO_WORSE]}),
    ("own_baseline", COIN.with_columns(old="prediction"), {"baseline": {"column": "old"}, "checks": [NO_WORSE]}),
    ("totals_row", counted(("a", "a", "x", 60), ("a", "b", "x", 40), ("Total", "Total", "x", 100)), OF_COUNTS),
    ("totals_row", with_total("All"), OF_COUNTS),
    ("totals_row", with_total("Worldwide"), OF_COUNTS),
    ("totals_row", with_total(None), OF_COUNTS),
    ("unused_filter", GOOD, {"filter": {"g": ["a", "UK"]}}),
    ("unused_filter", GOOD, {"filter": {"g": ["a", None]}}),
    ("similar_values", TWO_CASES, {"filter": {"g": ["a"]}}),
    ("similar_values", TWO_CASES, {"checks": [FLOOR[0] | {"overrides": [{"where": {"g": "a"}, "min": 0.9}]}]}),
    ("similar_values", TWO_CASES, {"checks": [FLOOR[0] | {"only": {"g": "a"}}]}),
    (
        "similar_values",
        TWO_CASES,
        {"derive": {"h": {"column": "g", "groups": {"x": ["a"]}, "other": "y"}}, "segments": ["h"]},
    ),
    (
        "similar_values",
        TWO_CASES.with_columns(s="prediction"),
        {"columns": {"score": "s"}, "score_threshold": {"by": "g", "values": {"a": 0.4}, "default": 0.5}},
    ),
    ("empty_days", daily(2, 3, 4, 5, 6), {"window": {"column": "day", "days": 7}, "as_of": "2026-03-08"}),
    ("empty_days", daily(2, 4), {"window": {"column": "day", "days": 3}, "as_of": "2026-03-04"}),
]


def codes(result):
    return {notice["code"] for notice in result.notices if notice["doubt"]}


def offered(text):
    return [parse_document(item.encode(), "").content for item in re.findall("add `(.+?)` to `accept`", text)]


@pytest.mark.parametrize(("code", "table", "config"), CASES, ids=[case[0] for case in CASES])
def test_a_doubt_blocks_until_its_own_advice_is_followed(code, table, config):
    config = {"segments": ["g"]} | config
    lenient = gate(table, strict=False, **config)
    assert (lenient.verdict, codes(lenient)) == ("passed", {code})
    strict = gate(table, **config)
    assert strict.verdict == "inconclusive"
    with pytest.raises(segmentgate.GateError, match=r"doubts?, which block") as raised:
        strict.raise_for_verdict()
    accepted = gate(table, accept=offered(str(raised.value)), **config)
    assert (accepted.verdict, codes(accepted)) == ("passed", {code})
    assert "accepted doubt" in accepted.summary


@pytest.mark.parametrize(
    ("table", "config"),
    [
        (joined(GOOD, outcomes(tp=4, fn=1, g="b")), {"checks": FLOOR, "evidence": SMALL}),
        (joined(GOOD, outcomes(tn=30, g="b")), {"evidence": UNDEFINED}),
        (joined(GOOD, outcomes(tp=9, g="b"), unlabeled(1, g="b")), {"max_unlabeled": 0.02}),
        (outcomes(tp=90, fn=10, g="a"), {}),
        (joined(GOOD, outcomes(tp=90, fn=10)), {}),
        (joined(GOOD, outcomes(tp=90, fn=10)), {"filter": {"g": [None]}}),
        (classes(["True", "true", "false"]), {}),
        (classes(["a", "b"], ["A", "B"]), MULTICLASS),
        (classes(["aircraft, fixed wing", "[0, 5)", "-1"]), MULTICLASS),
        (classes(["None", "Mild", "Severe"]), MULTICLASS),
        (classes(["NA", "EU", "APAC"]), MULTICLASS),
        (classes(["Yes", "yes", "no"]), {"positive": "yes"}),
        (outcomes(tn=200, g="a"), {"checks": [{"metric": "fpr", "max": 0.1}]}),
        (outcomes(tp=10, tn=50, g="a"), UNASKED),
        (outcomes(tp=49, tn=5000, g="a"), {}),
        (GOOD.with_columns(s=1.0 - pl.col("prediction")), {"columns": {"score": "s"}}),
        (GOOD.with_columns(old="prediction"), {"baseline": {"column": "old"}, "checks": [NO_WORSE]}),
        (GOOD, {"baseline": {"column": "prediction"}, "checks": [*FLOOR, NO_WORSE | {"severity": "warning"}]}),
        (counted(("a", "a", "x", 60), ("b", "a", "x", 60), ("All", "All", "x", 70)), OF_COUNTS),
        (TWO_CASES, {"filter": {"g": ["a", "A"]}}),
        (daily(2, 3, 4, 5, 6, 9, 10, 11, 12, 13), {"window": {"column": "day", "days": 14}, "as_of": "2026-03-15"}),
        (
            # Rules flag a tenth more rows, whatever their scores.
            joined(GOOD.with_columns(s=0.1 + 0.8 * pl.col("prediction")), outcomes(tp=60, s=0.05, g="a")),
            {"columns": {"score": "s"}, "checks": [{"metric": "roc_auc", "min": 0.5}]},
        ),
    ],
)
def test_what_chance_or_custom_explains_is_no_doubt(table, config):
    result = gate(table, segments=["g"], **config)
    assert (result.verdict, codes(result)) == ("passed", set())


def test_accepting_a_doubt_in_one_segment_leaves_it_open_in_another():
    table = joined(GOOD, outcomes(tn=400, g="b"), outcomes(tn=400, g="c")).with_columns(h=pl.lit("x"))
    config = {"segments": ["g", ["g", "h"]], "evidence": UNDEFINED}
    accept = [{"doubt": "unexpected_undefined", "where": {"g": value}} for value in "bc"]
    assert gate(table, accept=accept[:1], **config).verdict == "inconclusive"
    assert gate(table, accept=accept, **config).verdict == "passed"


@pytest.mark.parametrize(
    ("accept", "cause"),
    [("empty_day", 'Did you mean "empty_days"'), ({"doubt": "empty_days", "where": {"g": "a"}}, "Remove `where`")],
)
def test_mistakes_in_accept(accept, cause):
    with pytest.raises(segmentgate.InputError, match=cause):
        gate(GOOD, accept=[accept])


@pytest.mark.parametrize("decide_by", ["value", "interval"])
@pytest.mark.parametrize(
    ("small", "check"),
    [
        (outcomes(fn=25, tn=25, g="b"), FLOOR[0]),
        (outcomes(fp=25, g="b"), {"metric": "fpr", "max": 0.2}),
        (outcomes(tn=29, g="b"), {"metric": "selection_rate", "against": "highest", "min_ratio": 0.8}),
    ],
)
def test_proof_needs_no_minimum_of_support(small, check, decide_by):
    table = joined(GOOD, GOOD.with_columns(g=pl.lit("c")), small)
    config = {"segments": ["g"], "checks": [check], "evidence": SMALL | {"decide_by": decide_by}}
    lenient = gate(table, strict=False, **config)
    assert (lenient.verdict, codes(lenient)) == ("passed", {"proven_breach"})
    strict = gate(table, **config)
    assert (strict.verdict, finding(strict, g="b")["status"]) == ("failed", "failed")
    accepted = gate(table, accept=[{"doubt": "proven_breach", "where": {"g": "b"}}], **config)
    assert (accepted.verdict, finding(accepted, g="b")["reason"]) == ("passed", "low_support")


def test_a_proof_allows_for_the_number_of_findings():
    """4 of 10 against 0.85 has a chance of 0.0014, which is proof alone and not among a hundred."""
    config, small = {"segments": ["g"], "checks": FLOOR, "evidence": SMALL}, outcomes(tp=4, fn=6, g="b")
    assert codes(gate(joined(GOOD, small), **config)) == {"proven_breach"}
    assert not codes(gate(joined(GOOD, small, *(outcomes(tp=9, g=str(n)) for n in range(100))), **config))


def test_a_baseline_run_on_other_rows(project):
    project.configure(
        joined(outcomes(tp=80, fn=20, g="a"), outcomes(tn=100, g="b")), segments=["g"], output="old", evidence=UNDEFINED
    )
    project.command("run", "--no-strict").expect(0)
    check = {"metric": "accuracy", "against": "baseline", "min_difference": -0.5}
    config = {"baseline": {"run": "old"}, "checks": [check], "segments": ["g"]}
    assert not codes(gate(joined(outcomes(tp=90, fn=10, g="a"), outcomes(tn=100, g="b")), **config))
    (doubt,) = gate(joined(outcomes(tp=80, fn=10, g="a"), outcomes(tn=100, g="b")), **config)._assessment.doubts
    assert '190 rows (90 "1", 100 "0"), and the baseline run 200 rows (100 "1", 100 "0")' in doubt.facts
    swapped = joined(outcomes(tp=90, tn=10, g="a"), outcomes(tp=10, tn=90, g="b"))
    assert codes(gate(swapped, **config)) == {"baseline_rows_differ"}


def test_a_class_that_a_segment_is_never_given_is_judged():
    table = joined(classes(["hire", "reject"]), classes(["reject"]).with_columns(g=pl.lit("b")))
    config = {"task": "multiclass", "segments": ["g"], "checks": [{"metric": "selection_rate", "min": 0.1}]}
    strict = gate(table, **config)
    assert [(row["class"], row["value"]) for row in rows_of(strict.findings.filter(status="failed"), {"g": "b"})] == [
        ("hire", 0)
    ]


@pytest.mark.usefixtures("real_judge")
def test_every_report_leads_with_the_doubts_and_the_suite_fails(project):
    project.configure(outcomes(tp=90, fn=10), checks=PRECISION)
    lenient = project.command("run", "--no-strict").expect(0)
    assert project.json("reports/gx/validation.json")["success"]
    assert lenient.stdout.startswith("PASSED  1 of 1 finding passed; 1 doubt.")
    strict = project.command("run").expect(3)
    assert not project.json("reports/gx/validation.json")["success"]
    assert project.json()["notices"][0].items() >= {"code": "one_true_class", "doubt": True, "accepted": False}.items()
    texts = [(project.folder / "reports" / name).read_text("utf-8") for name in ("summary.md", "report.html")]
    for text in (strict.stdout, *texts):
        assert text.index("1 doubt") < text.index("Every labelled row") < text.index("Accuracy is")
    failures = ElementTree.parse("reports/junit.xml").findall(".//testcase[failure]")
    assert [case.get("name") for case in failures] == ["verdict", "one_true_class"]
    project.command("judge", "reports", "-o", "again").expect(3)
    project.command("judge", "reports", "-o", "again", "--accept", "one_true_class").expect(0)


@pytest.mark.parametrize("column", ["gx_unjudged", "gx_doubts"])
@pytest.mark.usefixtures("real_judge")
def test_every_answer_of_great_expectations_is_read(project, monkeypatch, column):
    floats = expectations._as_floats
    monkeypatch.setattr(expectations, "_as_floats", lambda table: floats(table.with_columns(**{column: 1.0})))
    project.configure(GOOD).command("run").expect(4, "disagree")


def test_tune_does_not_recommend_a_threshold_that_silences_a_segment(project):
    loud = outcomes(tp=300, tn=300, g="a").with_columns(s=0.1 + 0.8 * pl.col("label"))
    faint = outcomes(tp=200, tn=300, g="b").with_columns(s=0.2 + 0.1 * pl.col("label"))
    config = {"columns": {"score": "s"}, "score_threshold": 0.5, "segments": ["g"], "evidence": UNDEFINED}
    config["accept"] = ["perfect_agreement"]
    project.configure(joined(loud, faint), checks=[{"metric": "precision", "min": 0.9}], **config)
    for flags, highest in ((["--no-strict"], 0.9), ([], 0.3)):
        project.command("tune", *flags).expect(0)
        assert project.json("reports/tune.json")["passing"][-1]["to"] == pytest.approx(highest)
    project.configure(loud.filter(label=1), checks=PRECISION, **config)
    assert "Only doubts block" in project.command("tune").expect(1).stdout


def test_a_drafted_config_catches_a_collapse(project):
    project.write("table.parquet", joined(GOOD, outcomes(tp=24, fn=1, tn=25, g="b")))
    project.command("init", "table.parquet").expect(0)
    project.write("table.parquet", joined(*[GOOD] * 20, outcomes(fn=25, tn=25, g="b")))
    assert "g=b: recall is 0.00" in project.command("run").expect(1).stdout


def test_init_says_which_doubt_will_block(project):
    project.write("table.parquet", classes(["x", "y", "[z]"]))
    assert "A doubt will block the first run" in project.command("init", "table.parquet").expect(0).stdout
    project.command("run").expect(3)


def test_segments_that_no_check_covers_are_named_beside_the_verdict():
    checks = [{"metric": "recall", "min": 0.5, "segments": ["overall"]}]
    result = gate(GOOD, segments=["g"], checks=checks)
    assert repr(result) == '<Result passed: 1 of 1 finding passed. No check covers the segments of "g".>'


def test_an_area_that_the_baseline_lacks_is_not_said_to_hold(project):
    table = GOOD.with_columns(s=pl.col("prediction"), old=pl.col("prediction"))
    config = {"columns": {"score": "s"}, "baseline": {"column": "old"}, "checks": [{"metric": "roc_auc", "min": 0.5}]}
    assert "No segment is worse in recall, precision, f1." in project.configure(table, **config).command("run").stdout


def test_discover_searches_a_declared_column_as_declared_and_renames_bins(project):
    stores = [outcomes(tp=10 if store == 7 else 95, fn=90 if store == 7 else 5, store=store) for store in range(1, 21)]
    project.configure(joined(*stores), segments=["store"]).command("discover").expect(0)
    found = project.json("reports/discover.json")
    assert ([each["segment"] for each in found["segments"]], found["snippet"]) == ([{"store": "7"}], "")
    project.configure().command("discover").expect(0)
    assert list(yaml.safe_load(project.json("reports/discover.json")["snippet"])["derive"]) == ["store_band"]


def test_jenkins_finds_no_dot_to_split_a_check_at(project):
    project.configure(GOOD).command("run").expect(0)
    names = [case.get("classname") for case in ElementTree.parse("reports/junit.xml").iter("testcase")]
    assert [name.count(".") for name in names] == [1, 1]


@pytest.mark.parametrize("gaps", simulation.GAPS)
@pytest.mark.parametrize("task", simulation.TASKS)
def test_healthy_tables_raise_no_doubt(task, gaps):
    assert not simulation.stopped(simulation.simulated(100_000, task, gaps, runs=3))


def test_accepting_one_subject_leaves_another_open():
    blank = GOOD.with_columns(s=pl.lit(None, pl.String), t=pl.lit(None, pl.String))
    result = gate(blank, segments=["s", "t"], accept=[{"doubt": "blank_column", "column": "S"}])
    assert [(each["subject"], each["accepted"]) for each in result.notices if each["doubt"]] == [
        ({"column": "t"}, False),
        ({"column": "s"}, True),
    ]
    thin = joined(outcomes(tp=2, g="a"), outcomes(tp=2, g="b"))
    result = gate(thin, segments=["g"], accept=[{"doubt": "thin_pass", "where": "overall"}], **UNASKED)
    assert offered(" ".join(each["message"] for each in result.notices)) == [
        {"doubt": "thin_pass", "where": {"g": value}} for value in "ab"
    ]


def test_an_accepted_weekend_does_not_accept_a_lost_monday():
    config = {"window": {"column": "day", "days": 7}, "accept": [{"doubt": "empty_days", "value": "weekend"}]}
    assert gate(daily(9, 10, 11, 12, 13), as_of="2026-03-15", **config).verdict == "passed"
    assert gate(daily(10, 11, 12, 13), as_of="2026-03-15", **config).verdict == "inconclusive"


def test_many_doubts_of_a_kind_are_folded_into_a_line_that_works():
    config = {"filter": {"g": ["a", *"bcdefghij"]}}
    messages = [each["message"] for each in gate(GOOD, **config).notices if each["doubt"]]
    assert offered(messages[-1]) == [{"doubt": "unused_filter", "column": "g"}]
    assert len(messages) == 4
    assert gate(GOOD, accept=offered(messages[-1]), **config).verdict == "passed"


def test_a_partition_in_another_letter_case_is_doubted_and_judge_remembers(project):
    project.write("t/split=test/0.parquet", GOOD)
    project.write("t/split=Test/0.parquet", outcomes(fn=600, g="a"))
    printed = project.configure(input="t", filter={"split": ["test"]}).command("run").expect(3).stdout
    (item,) = re.findall("add `(.+?)` to `accept`", " ".join(printed.split()))
    project.command("judge", "reports", "-o", "again").expect(3)
    project.command("judge", "reports", "-o", "again", "--accept", item).expect(0)


def test_a_copy_of_the_input_is_no_baseline(project):
    table = outcomes(tp=9, fn=9, tn=9).with_row_index("id")
    project.write("champion.parquet", table)
    project.configure(table, columns={"id": "id"}, baseline={"input": "champion.parquet"}, checks=[NO_WORSE])
    assert "copies of one file" in project.command("run").expect(3).stdout


def test_tune_passes_no_threshold_at_which_the_answers_are_the_labels(project):
    table = outcomes(tp=300, tn=300).with_columns(s=pl.col("label") + pl.int_range(pl.len()) % 3 / 10)
    project.configure(table, columns={"score": "s"}, score_threshold=0.5, checks=[{"metric": "f1", "min": 0.99}])
    assert "perfect_agreement" in project.command("tune").expect(1).stdout


def test_the_id_is_no_segment():
    table = GOOD.with_row_index("email")
    with pytest.raises(segmentgate.InputError, match="each segment would be one row"):
        gate(table, columns={"id": "email"}, segments=[["g", "Email"]])
    assert gate(table, columns={"id": ["g", "email"]}, segments=["g"]).verdict == "passed"


def test_the_manual_explains_each_doubt():
    page, _ = (ROOT / "docs/doubts.md").read_text("utf-8").split("## Other notices")
    assert sorted(re.findall(r"^\| `(\w+)` \|", page, re.MULTILINE)) == sorted(DOUBTS)


FOUR_FIFTHS = {"metric": "selection_rate", "against": "highest", "min_ratio": 0.8}


def selected(rows, of, g):
    return outcomes(tp=rows, tn=of - rows, g=g)


TENTHS = joined(selected(100, 1000, "a"), selected(100, 1000, "b"))


@pytest.mark.parametrize(
    ("table", "check", "holder"),
    [
        (joined(TENTHS, selected(29, 29, "c")), FOUR_FIFTHS, "c"),
        (joined(TENTHS, selected(29, 29, "c"), selected(1, 1, "d")), FOUR_FIFTHS, "c"),
        (joined(TENTHS, selected(29, 29, "c")), FOUR_FIFTHS | {"only": {"g": "a"}}, "a"),
        (
            joined(selected(900, 1000, "a"), selected(900, 1000, "b"), selected(0, 29, "c")),
            {"metric": "selection_rate", "against": "lowest", "max_difference": 0.1},
            "c",
        ),
    ],
)
def test_a_breach_against_a_segment_too_small_to_be_the_extreme_is_a_doubt(table, check, holder):
    config = {"segments": ["g"], "checks": [check], "evidence": SMALL}
    lenient = gate(table, strict=False, **config)
    assert (lenient.verdict, codes(lenient)) == ("passed", {"proven_breach"})
    with pytest.raises(segmentgate.GateError, match=f"(?s)^inconclusive.*g={holder}: .* in g=a, against the small g=c"):
        gate(table, **config).raise_for_verdict()
    accept = [{"doubt": "proven_breach", "where": {"g": holder}}]
    assert gate(table, accept=accept, **config).verdict == "passed"


def test_a_small_extreme_raises_no_doubt_by_chance_or_within_the_bounds():
    config = {"segments": ["g"], "evidence": SMALL}
    lucky = gate(joined(TENTHS, selected(2, 4, "c")), checks=[FOUR_FIFTHS], **config)
    assert (lucky.verdict, codes(lucky)) == ("passed", set())
    excused = FOUR_FIFTHS | {"overrides": [{"where": {"g": g}, "min_ratio": 0.05} for g in "ab"]}
    assert gate(joined(TENTHS, selected(29, 29, "c")), checks=[excused], **config).verdict == "passed"


def test_accepting_one_small_extreme_does_not_hide_the_next():
    table = joined(TENTHS, selected(29, 29, "c"), selected(25, 25, "d"))
    accept = [{"doubt": "proven_breach", "where": {"g": "c"}}]
    result = gate(table, segments=["g"], checks=[FOUR_FIFTHS], evidence=SMALL, accept=accept)
    assert result.verdict == "inconclusive"
