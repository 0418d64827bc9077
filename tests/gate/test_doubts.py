"""A doubt is shown wherever the verdict is, and blocks only under `strict`."""

import re
from xml.etree import ElementTree

import polars as pl
import pytest
import yaml

import segmentgate
from segmentgate.config.doubts import DOUBTS
from segmentgate.gate import expectations
from tests.benchmarks import doubts as simulation
from tests.support import ROOT, finding, gate, joined, outcomes, rows_of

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


CASES = [
    (
        "unexpected_undefined",
        joined(GOOD, outcomes(fn=400, tn=400, g="b")),
        {"checks": PRECISION, "evidence": UNDEFINED},
    ),
    ("unexpected_undefined", joined(GOOD, outcomes(fp=9, tn=400, g="b")), {"evidence": UNDEFINED}),
    (
        "unlabeled_segment",
        joined(*[GOOD] * 10, outcomes(tp=5, tn=5, g="b"), unlabeled(90, g="b")),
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
        {"columns": {"score": "s"}, "baseline": {"score": "old", "score_threshold": 0}},
    ),
    (
        "score_disagrees",
        GOOD.with_columns(s=0.5 + pl.int_range(pl.len()) % 5 / 10),
        {"columns": {"score": "s"}},
    ),
    ("merged_classes", classes(list("aAbB"), list("AaBb")), MULTICLASS),
    ("suspect_classes", classes(["x", "y", "NA"]), MULTICLASS),
    ("suspect_classes", classes([1, 2, -100]), MULTICLASS),
    ("suspect_classes", classes(["1", "None"]), {}),
    ("suspect_classes", classes(["a", "a|b"]), MULTICLASS),
    ("suspect_classes", classes(["a", "['a', 'b']"]), MULTICLASS),
    ("suspect_classes", classes(["a", "b", "a, b"]), MULTICLASS),
    ("no_shared_class", classes(["a", "b"], ["x", "y"]), MULTICLASS),
    ("positive_absent", outcomes(tn=9, g="a"), {"checks": [{"metric": "fpr", "max": 0.1}]}),
]


def codes(result):
    return {notice.code for notice in result._assessment.doubts}


@pytest.mark.parametrize(("code", "table", "config"), CASES, ids=[case[0] for case in CASES])
def test_a_doubt_blocks_under_strict_until_its_own_advice_is_followed(code, table, config):
    lenient = gate(table, segments=["g"], **config)
    assert (lenient.verdict, codes(lenient)) == ("passed", {code})
    strict = gate(table, segments=["g"], strict=True, **config)
    assert strict.verdict == "inconclusive"
    with pytest.raises(segmentgate.GateError, match="1 doubt, which blocks") as raised:
        strict.raise_for_verdict()
    advice = yaml.safe_load(re.search("add `(.+)` to `accept`", str(raised.value))[1])
    accepted = gate(table, segments=["g"], strict=True, accept=[advice], **config)
    assert (accepted.verdict, codes(accepted)) == ("passed", {code})
    assert "1 accepted doubt" in repr(accepted)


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
    ],
)
def test_what_chance_or_custom_explains_is_no_doubt(table, config):
    result = gate(table, segments=["g"], strict=True, **config)
    assert (result.verdict, codes(result)) == ("passed", set())


def test_accepting_a_doubt_in_one_segment_leaves_it_open_in_another():
    table = joined(GOOD, outcomes(tn=400, g="b"), outcomes(tn=400, g="c")).with_columns(h=pl.lit("x"))
    config = {"segments": ["g", ["g", "h"]], "evidence": UNDEFINED, "strict": True}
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
    lenient = gate(table, **config)
    assert (lenient.verdict, codes(lenient)) == ("passed", {"proven_breach"})
    strict = gate(table, strict=True, **config)
    assert (strict.verdict, finding(strict, g="b")["status"]) == ("failed", "failed")
    accepted = gate(table, strict=True, accept=[{"doubt": "proven_breach", "where": {"g": "b"}}], **config)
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
    project.command("run").expect(0)
    check = {"metric": "accuracy", "against": "baseline", "min_difference": -0.5}
    config = {"baseline": {"run": "old"}, "checks": [check], "segments": ["g"]}
    assert not codes(gate(joined(outcomes(tp=90, fn=10, g="a"), outcomes(tn=100, g="b")), **config))
    (doubt,) = gate(joined(outcomes(tp=80, fn=10, g="a"), outcomes(tn=100, g="b")), **config)._assessment.doubts
    assert '190 rows (90 "1", 100 "0"), and the baseline run 200 rows (100 "1", 100 "0")' in doubt.message
    swapped = joined(outcomes(tp=90, tn=10, g="a"), outcomes(tp=10, tn=90, g="b"))
    assert codes(gate(swapped, **config)) == {"baseline_rows_differ"}


def test_strict_judges_a_class_that_a_segment_is_never_given():
    table = joined(classes(["hire", "reject"]), classes(["reject"]).with_columns(g=pl.lit("b")))
    config = {"task": "multiclass", "segments": ["g"], "checks": [{"metric": "selection_rate", "min": 0.1}]}
    assert gate(table, **config).verdict == "passed"
    strict = gate(table, strict=True, **config)
    assert [(row["class"], row["value"]) for row in rows_of(strict.findings.filter(status="failed"), {"g": "b"})] == [
        ("hire", 0)
    ]


def test_every_report_leads_with_the_doubts_and_the_suite_fails(project):
    project.configure(outcomes(tp=90, fn=10), checks=PRECISION)
    lenient = project.command("run").expect(0)
    assert project.json("reports/gx/validation.json")["success"]
    assert lenient.stdout.startswith("PASSED  1 of 1 finding passed; 1 doubt.")
    strict = project.command("run", "--strict").expect(3)
    assert not project.json("reports/gx/validation.json")["success"]
    assert project.json()["notices"][0].items() >= {"code": "one_true_class", "doubt": True, "accepted": False}.items()
    texts = [(project.folder / "reports" / name).read_text("utf-8") for name in ("summary.md", "report.html")]
    for text in (strict.stdout, *texts):
        assert text.index("1 doubt") < text.index("Every labelled row") < text.index("Accuracy is")
    failures = ElementTree.parse("reports/junit.xml").findall(".//testcase[failure]")
    assert [case.get("name") for case in failures] == ["verdict", "one_true_class"]
    project.command("judge", "reports", "-o", "again", "--strict").expect(3)


@pytest.mark.parametrize("column", ["gx_unjudged", "gx_doubts"])
def test_every_answer_of_great_expectations_is_read(project, monkeypatch, column):
    floats = expectations._as_floats
    monkeypatch.setattr(expectations, "_as_floats", lambda table: floats(table.with_columns(**{column: 1.0})))
    project.configure(GOOD, strict=True).command("run").expect(4, "disagree")


def test_tune_does_not_recommend_a_threshold_that_silences_a_segment(project):
    loud = outcomes(tp=300, tn=300, g="a").with_columns(s=0.1 + 0.8 * pl.col("label"))
    faint = outcomes(tp=200, tn=300, g="b").with_columns(s=0.2 + 0.1 * pl.col("label"))
    config = {"columns": {"score": "s"}, "score_threshold": 0.5, "segments": ["g"], "evidence": UNDEFINED}
    project.configure(joined(loud, faint), checks=[{"metric": "precision", "min": 0.9}], **config)
    for flags, highest in (([], 0.9), (["--strict"], 0.3)):
        project.command("tune", *flags).expect(0)
        assert project.json("reports/tune.json")["passing"][-1]["to"] == pytest.approx(highest)
    project.configure(loud.filter(label=1), checks=PRECISION, strict=True, **config)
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
    result = gate(GOOD, segments=["g"], checks=checks, strict=True)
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


@pytest.mark.parametrize("case", simulation.CASES)
def test_healthy_tables_seldom_raise_a_doubt(case):
    assert simulation.runs_in_doubt(case, 40) <= 0.05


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
    lenient = gate(table, **config)
    assert (lenient.verdict, codes(lenient)) == ("passed", {"proven_breach"})
    with pytest.raises(segmentgate.GateError, match=f"(?s)^inconclusive.*g={holder}: .* in g=a, against the small g=c"):
        gate(table, strict=True, **config).raise_for_verdict()
    accept = [{"doubt": "proven_breach", "where": {"g": holder}}]
    assert gate(table, strict=True, accept=accept, **config).verdict == "passed"


def test_a_small_extreme_raises_no_doubt_by_chance_or_within_the_bounds():
    config = {"segments": ["g"], "evidence": SMALL, "strict": True}
    lucky = gate(joined(TENTHS, selected(2, 4, "c")), checks=[FOUR_FIFTHS], **config)
    assert (lucky.verdict, codes(lucky)) == ("passed", set())
    excused = FOUR_FIFTHS | {"overrides": [{"where": {"g": g}, "min_ratio": 0.05} for g in "ab"]}
    assert gate(joined(TENTHS, selected(29, 29, "c")), checks=[excused], **config).verdict == "passed"


def test_accepting_one_small_extreme_does_not_hide_the_next():
    table = joined(TENTHS, selected(29, 29, "c"), selected(25, 25, "d"))
    accept = [{"doubt": "proven_breach", "where": {"g": "c"}}]
    result = gate(table, segments=["g"], checks=[FOUR_FIFTHS], evidence=SMALL, strict=True, accept=accept)
    assert result.verdict == "inconclusive"
