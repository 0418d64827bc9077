import pytest

import segmentgate
from tests.support import ROOT, gate, value

DATA, POLICIES = ROOT / "data", ROOT / "expectations"


def test_default_config_passes_with_a_warning():
    result = segmentgate.evaluate(None, ROOT / "config.yaml")
    warnings = result.findings.filter(status="failed")
    assert result.verdict == "passed"
    assert warnings.select("severity", "segment").rows() == [("warning", '{"age_band":"<30"}')]
    assert result.metrics.filter(segment="{}", metric="accuracy")["support"].item() == 16_281


def test_screening_passes_its_policy_and_fails_tradings():
    result = gate(DATA / "screening.parquet", checks=[POLICIES / "screening.yaml"])
    assert (result.verdict, value(result, "precision"), value(result, "recall")) == ("passed", 0.4, 0.8)
    assert gate(DATA / "screening.parquet", checks=[POLICIES / "trading.yaml"]).verdict == "failed"


def test_calling_everyone_healthy_fails_and_is_explained(project):
    outcome = project.command("run", DATA / "all_healthy.parquet", "--min", "recall=0.8").expect(1)
    metrics = project.json()["segments"][0]["metrics"]
    assert [metrics[name]["value"] for name in ("accuracy", "precision", "recall")] == [0.999, None, 0]
    assert 'always answering "0" would score 0.999' in outcome.stdout


def test_digits():
    result = gate(DATA / "digits.parquet", checks=[POLICIES / "balanced.yaml"])
    found = [value(result, name) for name in ("precision", "recall", "f1", "accuracy")]
    assert found == pytest.approx([0.9473684210526315, 0.8, 0.8674698795180723, 0.9755555555555555], abs=1e-15)
    assert result.verdict == "passed"


def test_fairness_policy_finds_the_gap_in_selection_by_sex():
    result = gate(DATA / "adult.parquet", segments=["sex"], checks=[POLICIES / "fairness.yaml"])
    failed = result.findings.filter(status="failed")
    assert failed.select("check", "segment").rows() == [("four-fifths rule", '{"sex":"Female"}')]
    assert failed["value"].item() == pytest.approx(0.34, abs=0.005)
