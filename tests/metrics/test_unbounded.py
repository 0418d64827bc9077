"""Likelihood ratios, cost and the losses, from the config to the reports."""

import csv
import math
import re

import numpy as np
import polars as pl
import pytest
from statsmodels.stats.proportion import confint_proportions_2indep

from segmentgate import InputError
from tests.support import ROOT, finding, gate, joined, measured, outcomes, rows_of, value

pytestmark = pytest.mark.usefixtures("quick_judge")

INTERVAL = {"decide_by": "interval"}
SCORED = {"columns": {"score": "s"}, "score_threshold": 0.5}
NEVER_WRONGLY = outcomes(tp=40, fn=10, tn=50, g="never")
SOMETIMES = outcomes(tp=40, fn=10, fp=10, tn=40, g="sometimes")


def calibrated(rows, seed=0):
    rng = np.random.default_rng(seed)
    scores = rng.uniform(0.02, 0.98, rows)
    table = {"s": scores, "label": rng.binomial(1, scores), "g": rng.choice(["a", "b"], rows)}
    return pl.DataFrame(table).with_columns(old=pl.col("s") * 0.9)


def test_a_likelihood_ratio_has_nearly_the_score_interval():
    row = measured(gate(outcomes(tp=90, fn=10, fp=5, tn=95)), "lr_positive")
    expected = confint_proportions_2indep(90, 100, 5, 100, "score", "ratio")
    assert (row["value"], row["low"], row["high"]) == pytest.approx((18, *expected), rel=0.02)


@pytest.mark.parametrize(
    ("check", "status"),
    [
        ({"min": 1000}, "passed"),
        ({"max": 1000}, "failed"),
        ({"min": 5, "evidence": INTERVAL}, "passed"),
        ({"max": 2, "evidence": INTERVAL}, "failed"),
        ({"max": 1000, "evidence": INTERVAL}, "inconclusive"),
    ],
)
def test_an_infinite_ratio_meets_any_minimum_and_breaks_any_maximum(check, status):
    found = finding(gate(NEVER_WRONGLY, checks=[{"metric": "lr_positive", **check}]))
    assert (found["status"], found["value"], found["high"]) == (status, None, None)
    assert 5 < found["low"] < 20
    assert "lr_positive is infinity" in found["message"]


def test_more_cases_settle_an_infinite_ratio():
    checks = [{"metric": "lr_positive", "min": 30, "evidence": INTERVAL}]
    times = 1 + math.ceil(finding(gate(NEVER_WRONGLY, checks=checks))["more_cases"] / 50)
    statuses = [finding(gate(joined(*[NEVER_WRONGLY] * n), checks=checks))["status"] for n in (times - 1, times)]
    assert statuses == ["inconclusive", "passed"]


@pytest.mark.parametrize("evidence", [{}, INTERVAL])
@pytest.mark.parametrize("bound", [{"min_ratio": 0.8}, {"min_difference": -2}])
def test_comparisons_with_an_infinite_ratio(bound, evidence):
    table = joined(*[NEVER_WRONGLY, SOMETIMES] * 10, NEVER_WRONGLY.with_columns(g=pl.lit("too")))
    references = {"named": {"g": "never"}, "highest": "highest", "lowest": "lowest", "overall": "overall"}
    checks = [{"name": name, "metric": "lr_positive", "against": other, **bound} for name, other in references.items()]
    result = gate(table, segments=["g"], checks=checks, evidence=evidence)
    finite, infinite = ({row["check"]: row for row in rows_of(result.findings, {"g": g})} for g in ("sometimes", "too"))
    assert [finite[name]["status"] for name in ("named", "highest")] == ["failed"] * 2
    assert finite["named"]["comparison"]["reference_value"] is None
    assert infinite["lowest"]["status"] == "passed"
    assert infinite["named"]["reason"] == "undefined"
    assert "it is infinity for g=never too" in infinite["named"]["message"]


def test_no_report_holds_an_infinity(project):
    table = joined(NEVER_WRONGLY, SOMETIMES).with_columns(old=pl.col("prediction").reverse(), h=pl.lit("x"))
    checks = [{"metric": "lr_positive", "min": 2}, {"metric": "lr_positive", "against": "baseline", "min_ratio": 1}]
    project.configure(table, segments=["g", ["g", "h"]], baseline={"column": "old"}, checks=checks, history="past")
    project.command("run").expect(0)
    reports = project.folder / "reports"
    (never,) = (entry for entry in project.json()["segments"] if entry["segment"] == {"g": "never"})
    assert never["metrics"]["lr_positive"]["value"] is None
    for path in reports.rglob("*.json"):
        project.json(path)
    assert not pl.read_parquet(reports / "metrics.parquet")["value"].is_infinite().any()
    assert not {"inf", "NaN"} & {cell for row in csv.reader((reports / "metrics.csv").open()) for cell in row}
    for path in (reports / "report.html", *reports.glob("*.md")):
        assert not re.search(r"\b(inf|nan)\b", path.read_text(encoding="utf-8"))


@pytest.mark.parametrize(
    ("settings", "phrase"),
    [
        ({"costs": {"fn": -1, "fp": 1}}, "outside the range of a cost"),
        ({"costs": {"fn": 0, "fp": 0}}, "no error costs anything"),
        ({"costs": {"fn": 1}}, "fp"),
        ({"costs": {"fn": 1, "fp": 1}, "task": "multiclass"}, "binary task only"),
        ({"checks": [{"metric": "cost", "max": 1}]}, "cost needs the cost of each error"),
        ({"checks": [{"metric": "lr_negative", "max": -1}]}, "0 or more"),
    ],
)
def test_refusals(project, settings, phrase):
    project.configure(SOMETIMES, **settings).command("run").expect(2, phrase)


def test_judge_may_change_the_costs(project):
    project.configure(SOMETIMES).command("run").expect(0)
    assert "cost" not in project.json()["segments"][0]["metrics"]
    project.configure(costs={"fn": 100, "fp": 5}, checks=[{"metric": "cost", "max": 10}], output="again")
    project.command("judge", "reports", "--accept", "baseline_rows_differ").expect(1)
    assert project.json("again/report.json")["findings"][0]["value"] == pytest.approx(10.5)


def test_other_scores_leave_the_losses_out_unless_a_check_asks():
    table = calibrated(50).with_columns(pl.when(pl.col("g") == "a").then(pl.col("s") + 1).otherwise("s"))
    assert not {"brier", "log_loss", "calibration"} & set(gate(table, segments=["g"], **SCORED).metrics["metric"])
    with pytest.raises(InputError, match=r"log_loss needs scores from 0 to 1, but column .s. has"):
        gate(table, checks=[{"metric": "log_loss", "max": 1, "only": {"g": "b"}}], **SCORED)


def test_a_baselines_other_scores_are_refused_only_where_compared():
    table = calibrated(50).with_columns(old=pl.col("s") * 10)
    settings = SCORED | {"baseline": {"score": "old", "score_threshold": 5}}
    assert measured(gate(table, checks=[{"metric": "brier", "max": 1}], **settings), "brier")["baseline"] is None
    with pytest.raises(InputError, match=r"brier needs scores from 0 to 1, but the baseline's column .old."):
        gate(table, checks=[{"metric": "brier", "against": "baseline", "max_difference": 0}], **settings)


@pytest.mark.parametrize("metric", ["brier", "log_loss", "calibration"])
def test_many_rows_give_the_bootstraps_intervals(metric):
    table, rng = calibrated(40_000), np.random.default_rng(1)
    table = table.with_columns(w=rng.choice([1.0, 2.0], table.height), old=pl.col("s") * 0.6)
    label, scores = table["label"].to_numpy(), table.select("s", "old").to_numpy().T
    given = np.where(label, scores, 1 - scores)
    terms = {"brier": (1 - given) ** 2, "log_loss": -np.log(given), "calibration": scores}[metric]
    counted = label if metric == "calibration" else np.ones(len(label))
    resampled = (rng.poisson(1, table.height) * table["w"].to_numpy() for _ in range(400))
    new, old = np.array([terms @ weights / (counted @ weights) for weights in resampled]).T
    checks = [{"metric": metric, "against": "baseline", "max_difference": 1}]
    settings = {"columns": {"score": "s", "weight": "w"}, "baseline": {"score": "old", "score_threshold": 0.5}}
    result = gate(table, checks=checks, score_threshold=0.5, **settings)
    for row, draws in ((measured(result, metric), new), (finding(result), new - old)):
        assert row["high"] - row["low"] == pytest.approx(2 * 1.96 * draws.std(), rel=0.12)


def test_the_log_loss_allows_for_the_tables_surest_score_being_wrong():
    def high(surest):
        table = joined(outcomes(tp=50, g="a", s=0.9), outcomes(tn=50, g="a", s=0.1), outcomes(tn=1, g="b", s=surest))
        return measured(gate(table, segments=["g"], **SCORED), "log_loss", g="a")["high"]

    usual = -math.log(0.9)
    assert high(1e-9) == pytest.approx(usual + 1.96**2 * (-math.log(1e-9) - usual) / 100, rel=1e-3)
    assert high(0.1) == pytest.approx(usual + 1.96**2 * (-math.log(0.01) - usual) / 100, rel=1e-3)


def test_losses_pool_and_serve_as_a_baseline(project):
    table, settings = calibrated(600), SCORED | {"segments": ["g"]}
    for name, part in (("mon", table.head(200)), ("tue", table.tail(400))):
        project.write(f"{name}.parquet", part)
        project.configure(input=f"{name}.parquet", output=name, **settings).command("run").expect(0)
    checks = [{"metric": "brier", "against": "baseline", "max_difference": 0.2}]
    project.configure(checks=checks, baseline={"run": "mon"}, **settings)
    project.command("judge", "mon", "tue", "--accept", "baseline_rows_differ").expect(0)
    expected = value(gate(table, **SCORED), "brier") - value(gate(table.head(200), **SCORED), "brier")
    assert project.json()["findings"][0]["value"] == pytest.approx(expected)


def test_tune_judges_a_loss_in_every_segment(project):
    checks = [{"metric": "log_loss", "max": 0.8}, {"metric": "lr_positive", "min": 3}]
    project.configure(calibrated(300), segments=["g"], checks=checks, **SCORED).command("tune").expect(0)
    checks[0]["max"] = 0.1
    project.configure(segments=["g"], checks=checks, **SCORED).command("tune").expect(1)


def test_a_loss_by_rows_leaves_the_weights_out():
    table = calibrated(200).with_columns(w=pl.col("s") * 10)
    checks = [{"metric": "brier", "max": 1, "weighted": False}]
    found = finding(gate(table, checks=checks, columns={"score": "s", "weight": "w"}, score_threshold=0.5))
    plain = measured(gate(table, **SCORED), "brier")
    assert [found[end] for end in ("value", "low", "high")] == pytest.approx(
        [plain["value"], plain["low"], plain["high"]]
    )


def test_a_run_stored_without_losses_is_refused_only_where_a_check_needs_them(project):
    stored = ROOT / "tests/storage/format_1/reports"
    project.write("config.yaml", "checks: [{metric: lr_positive, min: 0}]\nevidence: {allow: [undefined, low_support]}")
    project.command("judge", stored, "--accept", "baseline_rows_differ").expect(0)
    assert "brier" not in project.json()["segments"][0]["metrics"]
    project.write("config.yaml", "checks: [{metric: brier, max: 1}]")
    project.command("judge", stored, "--accept", "baseline_rows_differ").expect(2, "did not count losses", "brier")
