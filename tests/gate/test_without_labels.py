"""`labels: none`: an audit of selections."""

import re

import numpy as np
import polars as pl
import pytest
from fairlearn.metrics import MetricFrame, selection_rate

from segmentgate import InputError
from tests.reports.test_schema import faults
from tests.support import ROOT, finding, gate, value

FOUR_FIFTHS = {"metric": "selection_rate", "against": "highest", "min_ratio": 0.8}
AUDIT = {"labels": "none", "segments": ["g"], "checks": [FOUR_FIFTHS]}
SCORED = AUDIT | {"columns": {"score": "score"}, "score_threshold": 0.5}


def applicants(rows=600, seed=0):
    random = np.random.default_rng(seed)
    table = pl.DataFrame({"g": random.choice(list("abc"), rows), "score": random.random(rows)})
    table = table.with_columns(score=pl.col("score") * pl.when(g="c").then(0.6).otherwise(1), w=random.random(rows))
    return table.with_columns(prediction=(pl.col("score") >= 0.5).cast(pl.Int8), old=random.integers(0, 2, rows))


@pytest.mark.usefixtures("quick_judge")
class TestMeasures:
    @pytest.mark.parametrize("config", [AUDIT, SCORED, AUDIT | {"columns": {"score": "score"}}])
    def test_the_rates_are_fairlearns_and_nothing_speaks_of_labels(self, config):
        table = applicants()
        result, selected = gate(table, **config, strict=True), table["prediction"].to_numpy()
        rates = MetricFrame(metrics=selection_rate, y_true=selected, y_pred=selected, sensitive_features=table["g"])
        assert [value(result, "selection_rate", g=g) for g in "abc"] == pytest.approx(rates.by_group.tolist())
        assert finding(result, g="c")["value"] == pytest.approx(rates.ratio())
        assert set(result.metrics["metric"]) == {"selection_rate"}
        assert (result.verdict, result._assessment.notices) == ("failed", [])

    @pytest.mark.parametrize("rows", [600, 300_000])
    def test_operating_points(self, rows):
        table = applicants(rows)
        checks = [FOUR_FIFTHS | {"at": at, "against": "overall"} for at in ({"top": 0.2}, {"threshold": 0.55})]
        found = gate(table, **SCORED | {"checks": checks}).findings.filter(segment='{"g":"a"}')
        for threshold, comparison in found.select("threshold", "comparison").rows():
            assert comparison["segment_value"] == pytest.approx((table.filter(g="a")["score"] >= threshold).mean())
        assert 0.199 <= found["comparison"][0]["reference_value"] <= 0.2

    def test_a_class_that_a_segment_is_never_given_fails(self):
        table = {"g": list("aabb"), "prediction": ["hire", "wait", "wait", "wait"]}
        failed = gate(table, **AUDIT, task="multiclass").findings.filter(status="failed", value=0)
        assert failed.select("segment", "class").rows() == [('{"g":"b"}', "hire")]

    def test_that_nobody_is_selected_is_still_a_doubt(self):
        (doubt,) = gate({"g": ["a"], "prediction": ["no"]}, **AUDIT)._assessment.doubts
        assert doubt.facts.startswith('No prediction is "1"')


@pytest.mark.parametrize(
    ("mistake", "phrase"),
    [
        ({"checks": [{"metric": "recall", "min": 0.5}]}, "recall needs labels"),
        ({"checks": [FOUR_FIFTHS | {"at": {"fpr": 0.1}}]}, "fpr needs labels"),
        ({"columns": {"score": "score", "label": "y"}}, "columns.label: this needs labels"),
        ({"max_unlabeled": 0.1}, "max_unlabeled: this needs labels"),
        ({"costs": {"fn": 1, "fp": 1}}, "costs: this needs labels"),
        ({"labels": False}, "or `none` for an audit"),
        ({"labels": {"inptu": "x"}}, 'labels: unknown key "inptu"'),
    ],
)
def test_mistakes(mistake, phrase):
    with pytest.raises(InputError, match=phrase):
        gate(applicants(), **SCORED | mistake)


def test_every_report_leads_with_the_table_and_has_no_room_for_labels(project):
    printed = project.command("run", "-c", ROOT / "data/audit.yaml", "-o", "reports").expect(1).stdout
    report = project.json()
    assert (ROOT / "data/audit.yaml").read_text("utf-8") in (ROOT / "docs/fairness-report.md").read_text("utf-8")
    assert faults(report) == []
    assert {(each["counts"], each["matrix"], each["unlabeled"]) for each in report["segments"]} == {(None, None, 0)}
    assert report["rows"] == {"read": 1685, "filtered": 0, "invalid": 0, "unlabeled": 0, "counted": 1685}
    page, summary = ((project.folder / "reports" / name).read_text("utf-8") for name in ("report.html", "summary.md"))
    body = re.sub(r"<(style|script|pre).*?</\1>|<[^>]*>", " ", page, flags=re.DOTALL).replace(str(ROOT), "")
    for text in (printed, summary.replace("|", " "), body):
        words = " ".join(text.split())
        assert words.index("sex=F, race=Black 130 42 0.323 0.685") < words.index("the minimum ratio is")
        assert "race=(null) 143 49 0.343 0.756" in words
        assert not re.search("label|recall|precision|actual|confusion", words.partition("Report:")[0])


@pytest.mark.parametrize("task", ["binary", "multiclass"])
def test_a_paired_baseline_and_weights(project, task):
    check = {"metric": "selection_rate", "against": "baseline", "min_difference": -0.9}
    config = AUDIT | {"task": task, "baseline": {"column": "old"}, "columns": {"weight": "w"}, "checks": [check]}
    printed = project.configure(applicants(), **config).command("run").expect(0).stdout
    assert "selection_rate went from" in printed
    changes = gate(applicants(), **config)._assessment.changes
    assert changes.metrics.is_empty() == (task == "multiclass")  # Its rates are by class, and a segment has none.
    assert faults(project.json()) == []


def test_judge_inherits_it_and_never_mixes_it_with_labels(project):
    for seed in (1, 2):
        project.write(f"{seed}.parquet", applicants(seed=seed).with_columns(y=1))
    project.configure(**AUDIT | {"labels": None, "columns": {"label": "y", "score": "score"}})
    project.command("run", "1.parquet", "--no-labels", "-o", "one").expect(1)
    project.command("run", "2.parquet", "--no-labels", "--baseline", "one", "-o", "two").expect(1)
    project.command("run", "2.parquet", "-o", "labelled").expect(1)
    project.command("run", "2.parquet", "--no-labels", "--label", "y").expect(2, "Keep one")
    project.command("run", "2.parquet", "--baseline", "one").expect(2, "`labels`")
    project.configure(**AUDIT | {"labels": None}).command("judge", "one", "two").expect(1)
    assert (project.json()["rows"]["counted"], project.json()["run"]["config"]["labels"]) == (1200, "none")
    project.command("judge", "one", "labelled").expect(2, "`labels`")
    project.configure(**AUDIT).command("judge", "labelled").expect(2, "`labels`")


def test_tune_and_discover(project):
    table = applicants()
    project.configure(table.select("g", "score"), **SCORED).command("tune").expect(0)
    rates = table.group_by("g").agg(pl.col("score").ge(project.json("reports/tune.json")["recommended"]).mean())[
        "score"
    ]
    assert rates.min() / rates.max() >= 0.8
    project.command("discover").expect(0)
    assert project.json("reports/discover.json")["segments"][0]["segment"] == {"g": "c"}
    project.command("discover", "--metric", "recall").expect(2, "recall needs labels")


def test_a_long_table_keeps_the_unknown_the_absent_and_the_worst(project):
    groups = [f"g{number:03}" for number in range(200)]
    table = pl.DataFrame({"g": [*groups, None, "g150"], "prediction": [1] * 201 + [0]})
    printed = project.configure(table, **AUDIT, require={"g": ["gone"]}).command("run").expect(1).stdout
    words = " ".join(printed.split())
    for line in (
        "g=g150 2 1 0.500 0.500 failed",
        "g=(null) 1 1 1.000",
        "g=gone 0 0 - - inconclusive",
        "50 of 203 lines",
    ):
        assert line in words
