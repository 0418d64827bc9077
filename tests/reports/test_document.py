import hashlib
import json

import polars as pl
import pytest

from segmentgate.reports import document
from tests.support import gate, joined, outcomes, strict_json


def test_a_small_report_is_whole_and_agrees_with_the_tables(each):
    report, findings = each.report, pl.read_parquet(each.folder / "findings.parquet")
    assert not report["truncated"]
    for name in ("status", "value", "message"):
        assert [finding[name] for finding in report["findings"]] == findings[name].to_list()
    assert len(report["segments"]) == pl.read_parquet(each.folder / "metrics.parquet")["segment"].n_unique()
    assert report["segments"][0]["segment"] == {}


def test_a_segment_has_its_counts_and_a_matrix_by_true_class(written):
    apac = next(entry for entry in written("passed").report["segments"] if entry["segment"] == {"region": "APAC"})
    assert apac["counts"] == {"tn": 0, "fp": 2, "fn": 1, "tp": 3}
    assert apac["matrix"] == {"0": {"0": 0, "1": 2}, "1": {"0": 1, "1": 3}}
    assert (apac["rows"], apac["metrics"]["recall"]["value"]) == (6, 0.75)


def test_a_multiclass_segment_has_its_counts_by_class(written):
    whole = written("3 classes").report["segments"][0]
    assert whole["counts"] is None
    assert whole["classes"]["kind 0"]["counts"] == {"tn": 37, "fp": 3, "fn": 3, "tp": 17}
    assert whole["matrix"]["kind 0"] == {"kind 0": 17, "kind 1": 3, "kind 2": 0}


def test_what_is_undefined_or_infinite_is_null(written):
    findings = {(each["metric"], *each["segment"].values()): each for each in written("sparse").report["findings"]}
    assert [findings["recall", "negatives"][key] for key in ("value", "reason")] == [None, "undefined"]
    assert [findings["fpr", "some"][key] for key in ("value", "status")] == [None, "failed"]


def test_the_hash_can_be_made_again_from_the_config(written):
    run = written("everything").report["run"]
    text = json.dumps(run["config"], sort_keys=True, separators=(",", ":"))
    assert hashlib.sha256(text.encode()).hexdigest() == run["config_sha256"]


@pytest.mark.xdist_group("huge")
def test_a_huge_report_keeps_the_whole_table_and_what_failed(written):
    run = written("huge")
    report, failed = run.report, [{"a": "999", "b": str(b)} for b in range(93, 100)]
    assert report["truncated"]
    assert len(report["segments"]) == len(report["findings"]) == 10_000
    assert [entry["segment"] for entry in report["segments"][:8]] == [{}, *failed]
    assert [finding["segment"] for finding in report["findings"][:8]] == [*failed, {}]
    assert pl.read_parquet(run.folder / "findings.parquet").height == 100_001


@pytest.mark.parametrize(("most", "truncated"), [(4, False), (3, True)])
def test_the_whole_table_stays_even_when_failures_fill_the_list(tmp_path, monkeypatch, most, truncated):
    monkeypatch.setattr(document, "MAX_ENTRIES", most)
    table = joined(*(outcomes(tp=tp, fn=10 - tp, g=str(tp)) for tp in (1, 2, 3)))
    gate(table, segments=["g"], checks=[{"metric": "recall", "min": 0.15, "max": 0.25}]).write(tmp_path)
    report = strict_json(tmp_path / "report.json")
    assert report["truncated"] is truncated
    assert len(report["findings"]) == most
    assert all(segment in [each["segment"] for each in report["findings"]] for segment in ({}, {"g": "1"}, {"g": "3"}))
