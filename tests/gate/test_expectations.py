"""Great Expectations decides, its export means the same elsewhere, and nothing that it skips can pass."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas
import polars as pl
import pytest

from segmentgate.gate import expectations
from segmentgate.gate.assertions import Assertion
from segmentgate.gate.decision import polars_judge
from segmentgate.gate.expectations import GxJudge, load
from tests.support import ROOT, gate, joined, outcomes

TABLE = joined(
    outcomes(tp=90, fn=10, tn=100, g="a"),
    outcomes(tp=20, fn=80, fp=50, tn=50, g="b"),
    outcomes(tp=7, fn=3, tn=5, g="c"),
    outcomes(tn=5, g="d"),
)
LENIENT = {"allow": ["undefined", "uncertain"]}
BY_INTERVAL = {"decide_by": "interval"}


def plain_context():
    gx = load()
    from great_expectations.data_context.types import base

    stores = base.InMemoryStoreBackendDefaults(init_temp_docs_sites=False)
    project = base.DataContextConfig(store_backend_defaults=stores, analytics_enabled=False)
    return gx.get_context(project_config=project, mode="ephemeral")


def outcome_by_test(validation):
    return {
        item["expectation_config"]["meta"]["test"]: (
            item["success"],
            item["result"]["element_count"],
            item["result"]["unexpected_index_list"],
        )
        for item in validation["results"]
    }


@pytest.mark.parametrize(
    ("code", "checks"),
    [
        (
            0,
            [
                {
                    "metric": "recall",
                    "min": 0.8,
                    "evidence": LENIENT,
                    "overrides": [{"where": {"g": g}, "min": 0.2} for g in "bc"],
                    "segments": "g",
                }
            ],
        ),
        (3, [{"metric": "recall", "min": 0.1, "max": 1}]),
        (3, [{"metric": "recall", "min": 0.6, "only": {"g": "c"}, "evidence": BY_INTERVAL}]),
        (
            1,
            [
                {"metric": "recall", "min": 0.6, "evidence": BY_INTERVAL},
                {"metric": "fpr", "against": {"g": "a"}, "max_ratio": 2},
            ],
        ),
    ],
)
def test_exported_suite_gives_the_same_result_in_plain_great_expectations(project, code, checks):
    project.configure(TABLE, segments=["g"], checks=checks).command("run").expect(code)
    exported, ours = project.json("reports/gx/suite.json"), project.json("reports/gx/validation.json")
    context = plain_context()
    suite = load().ExpectationSuite(**exported)
    asset = context.data_sources.add_pandas("exported").add_dataframe_asset("findings")
    frame = pandas.read_parquet("reports/findings.parquet")
    batch = asset.add_batch_definition_whole_dataframe("all").get_batch({"dataframe": frame})
    theirs = batch.validate(suite, result_format="COMPLETE").to_json_dict()

    assert len(suite.expectations) == len(exported["expectations"])
    assert outcome_by_test(theirs) == outcome_by_test(ours)
    assert theirs["success"] == ours["success"] == (code == 0)
    breached = {row for _, _, rows in outcome_by_test(theirs).values() for row in rows}
    assert breached == set(frame.index[(frame["status"] != "passed") & ~frame["allowed"]])
    assert all(item["description"].endswith(".") for item in exported["expectations"])


def test_great_expectations_has_the_last_word(monkeypatch):
    """Shown other numbers, it reverses the verdict, so no comparison of ours stands behind it."""
    floats = expectations._as_floats
    monkeypatch.setattr(
        expectations, "_as_floats", lambda table: floats(table.with_columns(pl.col("^gx_low$").neg() + 1))
    )
    assert gate(outcomes(tp=1)).verdict == "failed"
    assert gate(outcomes(fn=1)).verdict == "passed"


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        pytest.param(lambda table: table.drop("gx_low"), "gx_low", id="an exception"),
        pytest.param(lambda table: table.head(-1), "do not add up", id="a skipped row"),
        pytest.param(lambda table: table.clear(), "do not add up", id="no rows"),
        pytest.param(lambda table: table.with_columns(gx_min_check=-1), "do not add up", id="nothing selected"),
    ],
)
def test_a_fault_in_great_expectations_is_neither_a_pass_nor_a_failure(project, monkeypatch, damage, cause):
    floats = expectations._as_floats
    monkeypatch.setattr(expectations, "_as_floats", lambda table: floats(damage(table)))
    project.configure(outcomes(tp=3, g="a"), segments=["g"]).command("run").expect(4, "Great Expectations")
    assert cause in project.json()["error"]["message"]


def test_an_expectation_that_is_dropped_is_a_fault(project, monkeypatch):
    suite = load().ExpectationSuite
    monkeypatch.setattr(load(), "ExpectationSuite", lambda name, listed: suite(name, listed[1:]))
    project.configure(outcomes(fn=3)).command("run").expect(4, "no result")


@pytest.mark.parametrize("height", [3_000, 30_000])
def test_both_judges_name_every_breach_and_fail_what_is_not_a_number(height):
    chance = np.random.default_rng(0)
    values = [0.0, 0.5, 1.0, np.inf, None]
    table = pl.DataFrame(
        {name: [values[n] for n in chance.integers(0, 5, height)] for name in "ab"}
        | {"check": chance.integers(0, 3, height)}
    )
    # Twins that differ only in their descriptions must both be run.
    tests = [Assertion("a", "b", "check", n, "failed", True, f"test {at}") for at, n in enumerate((2, *[0] * 8))]
    rows = list(enumerate(table.rows()))
    expected = [
        [at for at, (a, b, check) in rows if check == test.number and (None in (a, b) or a < b)] for test in tests
    ]
    assert min(map(len, expected)) > 200
    assert GxJudge()(table, tests) == expected
    assert [list(found) for found in polars_judge(table, tests)] == expected


def test_expectations_grow_with_the_checks_and_not_with_the_segments(project):
    table = {"g": range(500), "label": [1] * 500, "prediction": [1] * 500}
    project.configure(table, segments=["g"]).command("run").expect(0)
    assert len(project.json("reports/gx/suite.json")["expectations"]) == 3


def test_users_own_great_expectations_is_left_alone(project, monkeypatch):
    project.write("gx/great_expectations.yml", "not: [a project")
    monkeypatch.setenv("GX_HOME", str(project.folder / "gx"))
    context = plain_context()
    from great_expectations.data_context.data_context.context_factory import project_manager

    assert gate(outcomes(tp=1)).verdict == "passed"
    assert project_manager.get_current_project() is context
    assert [path.name for path in project.folder.rglob("*")] == ["gx", "great_expectations.yml"]


def test_threads_each_get_their_own_verdict():
    with ThreadPoolExecutor(4) as pool:
        verdicts = pool.map(lambda found: gate(outcomes(tp=found, fn=1)).verdict, [0, 3] * 4)
    assert list(verdicts) == ["failed", "passed"] * 4


def test_importing_it_neither_ends_the_callers_program_nor_hides_its_warnings():
    """Under `python -c`, where `__main__` has no file, importing PySpark can exit with status 0."""
    program = """
import logging, warnings, segmentgate
from tests.support import gate, outcomes
print(gate(outcomes(fn=1)).verdict)
warnings.warn("shown")
logging.captureWarnings(True)
warnings.warn("captured")
"""
    done = subprocess.run([sys.executable, "-c", program], cwd=ROOT, capture_output=True, text=True, check=True)
    assert (done.stdout, "shown" in done.stderr, "captured" in done.stderr) == ("failed\n", True, False)


def test_users_text_is_never_a_column_or_a_condition():
    table = joined(outcomes(tp=1, r="a", R='" or "'), outcomes(fn=1, r="a", R="$x {y}"))
    result = gate(table, segments=["r", "R"], checks=[{"name": '${a} "b" {}', "metric": "recall", "min": 0.5}])
    assert result.findings["status"].to_list() == ["passed", "passed", "passed", "failed"]


def validated(suite, folder="reports"):
    asset = plain_context().data_sources.add_pandas("stored").add_dataframe_asset("findings")
    frame = pandas.read_parquet(f"{folder}/findings.parquet")
    batch = asset.add_batch_definition_whole_dataframe("all").get_batch({"dataframe": frame})
    return batch.validate(load().ExpectationSuite(**suite)).success


MET = {"metric": "accuracy", "min": 0.1}
UNMET = {"metric": "accuracy", "max": 0.1}
# The comparison that ends each suite of the first release.
RELEASED = {
    "type": "expect_column_pair_values_a_to_be_greater_than_b",
    "kwargs": {"column_A": "gx_zero", "column_B": "gx_unjudged", "or_equal": True, "ignore_row_if": "neither"},
}


def test_a_stored_suite_fails_whatever_a_later_gate_blocks(project):
    stored = [{"name": "released", "expectations": [RELEASED]}]
    for checks in ([], [MET]):
        project.configure(TABLE, segments=["g"], checks=checks).command("run", "--report-only").expect(0)
        stored.append(project.json("reports/gx/suite.json"))
    flattered = {"table": outcomes(tp=9), "checks": [{"metric": "precision", "min": 0.5}]}
    for code, later in [
        (0, {"table": TABLE, "checks": [MET, UNMET | {"severity": "warning"}]}),
        (1, {"table": TABLE, "checks": [MET, UNMET]}),
        (1, {"table": TABLE, "checks": [UNMET]}),
        (3, {"table": outcomes(tp=3, fn=1), "checks": [MET, MET | {"min": 0.7, "evidence": BY_INTERVAL}]}),
        (3, flattered | {"strict": True}),
    ]:
        project.configure(**later).command("run").expect(code)
        assert [validated(suite) for suite in stored] == [code == 0] * 3, later


def test_an_expectation_tells_its_check_and_a_failure_its_worst_segments(project):
    table = {"g": [*range(300), 0], "label": [1] * 301, "prediction": [0] * 300 + [1]}
    check = {"name": "<b>Found</b>", "metric": "recall", "min": 0.8, "overrides": [{"where": {"g": 7}, "min": 0}]}
    project.configure(table, segments=["g"], checks=[check | {"segments": "g"}]).command("run").expect(1)
    own = project.json("reports/gx/suite.json")["expectations"][0]
    assert own["description"].startswith("&lt;b>Found&lt;/b>: in each segment judged, recall is at least 0.8")
    assert ", or its override's 0" in own["description"]
    assert own["meta"] == {"test": 0, "check": "<b>Found</b>", "metric": "recall", "min": 0.8, "max": None}
    validation = project.json("reports/gx/validation.json")
    assert validation["statistics"]["unsuccessful_expectations"] == 2
    for item in (item for item in validation["results"] if not item["success"]):
        names = [finding["name"] for finding in item["result"]["details"]["findings"]]
        assert (item["result"]["unexpected_count"], len(names)) == (299, 100)
        assert "g=1" in names
        assert not {"g=0", "g=7"} & set(names)
