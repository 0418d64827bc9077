import os
import pickle
import subprocess
import sys
from datetime import date, datetime, timedelta, timezone
from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import segmentgate
from segmentgate import Config, GateError, InputError, evaluate
from segmentgate.gate.expectations import load
from tests.support import RECALL_FLOOR, joined, outcomes, value

POLICY = {"checks": RECALL_FLOOR, "segments": ["g"]}
TABLE = joined(outcomes(tp=9, fn=1, g="a"), outcomes(tp=1, fn=3, g="b"))


def test_every_kind_of_data_gives_the_same_result(project):
    path = project.write("t.parquet", TABLE)
    expected = evaluate(TABLE, POLICY)
    assert (expected.verdict, value(expected, "recall", g="b")) == ("failed", 0.25)
    for data in (TABLE.lazy(), TABLE.to_pandas(), TABLE.to_arrow(), "t.parquet", path, [path]):
        assert_frame_equal(evaluate(data, POLICY).findings, expected.findings)


def test_every_kind_of_config_gives_the_same_result(project):
    project.configure(outcomes(tp=1, g="a"), **POLICY)
    for config in ("config.yaml", Path("config.yaml"), Config(**POLICY)):
        assert evaluate(TABLE, config).verdict == "failed"
    assert evaluate(None, "config.yaml").verdict == "passed"


@pytest.mark.parametrize(
    ("data", "config", "phrase"),
    [
        (TABLE, {}, "no check"),
        (TABLE, POLICY | {"segmnts": []}, '"segments"'),
        (TABLE, None, "no config"),
        (TABLE, "gone.yaml", "gone.yaml"),
        (TABLE.clear(), POLICY, "no rows"),
        (TABLE.to_dicts(), POLICY, "paths"),
        ([], POLICY, "paths"),
        ("", POLICY, "input"),
        (None, POLICY, "no input"),
        (7, POLICY, "cannot read"),
    ],
)
def test_mistakes_raise_input_error(project, data, config, phrase):
    with pytest.raises(InputError, match=phrase):
        evaluate(data, config)


@pytest.mark.parametrize(
    "as_of", [date(2026, 3, 7), "2026-03-07", datetime(2026, 3, 8, 1, tzinfo=timezone(timedelta(hours=2)))]
)
def test_as_of_is_a_day_in_utc(as_of):
    table = joined(outcomes(tp=1, day=date(2026, 3, 7)), outcomes(fn=1, day=date(2026, 3, 8)))
    config = {"checks": RECALL_FLOOR, "window": {"column": "day", "days": 1}}
    assert value(evaluate(table, config, as_of=as_of), "recall") == 1


@pytest.mark.parametrize(
    ("table", "verdict", "phrase"),
    [(TABLE, "failed", "g=b: recall is 0.25"), (outcomes(tn=1, g="a"), "inconclusive", "g=a")],
)
def test_what_did_not_pass_raises_and_is_false(table, verdict, phrase):
    result = evaluate(table, POLICY)
    with pytest.raises(GateError, match=phrase) as raised:
        result.raise_for_verdict()
    assert pickle.loads(pickle.dumps(raised.value)).verdict == verdict
    assert not result


def test_only_a_pass_is_true():
    passed, ungated = evaluate(TABLE, {"checks": RECALL_FLOOR}), evaluate(TABLE, {}, report_only=True)
    assert (passed.raise_for_verdict(), bool(passed)) == (None, True)
    assert (ungated.verdict, ungated.raise_for_verdict(), bool(ungated)) == ("not_gated", None, False)


def test_write_makes_a_folder_that_the_command_can_use(project):
    result = evaluate(TABLE, POLICY | {"history": "history"})
    result.write("deep/out")
    assert os.listdir() == ["deep"]
    assert project.json("deep/out/report.json")["verdict"] == "failed"
    assert_frame_equal(pl.read_parquet("deep/out/metrics.parquet").select(result.metrics.columns), result.metrics)
    project.configure(**POLICY).command("judge", "deep/out").expect(1)
    findings = result.findings.drop("since", "new")  # The second config has no history.
    assert_frame_equal(pl.read_parquet("reports/findings.parquet").select(findings.columns), findings)


def test_write_refuses_what_the_command_refuses(project):
    evaluate(TABLE, POLICY).write("earlier")
    result = evaluate(TABLE, POLICY | {"baseline": {"run": "earlier"}})
    project.write("theirs/summary.md", "mine")
    for folder, phrase in (
        ("earlier", "baseline"),
        ("ftp://host/out", "cannot hold runs"),
        ("theirs", "not written by"),
    ):
        with pytest.raises(InputError, match=phrase):
            result.write(folder)
    assert sorted(os.listdir()) == ["earlier", "theirs"]
    assert project.json("earlier/report.json")["verdict"] == "failed"


def test_a_caller_s_great_expectations_context_stays_the_current_one(project, monkeypatch):
    monkeypatch.setenv("GX_ANALYTICS_ENABLED", "false")
    gx = load()
    from great_expectations.data_context.data_context.context_factory import project_manager

    context = gx.get_context(mode="ephemeral")
    context.suites.add(gx.ExpectationSuite("theirs"))
    assert evaluate(TABLE, POLICY).verdict == "failed"
    assert project_manager.get_current_project() is context
    assert ([suite.name for suite in context.suites.all()], dict(context.data_sources.all())) == (["theirs"], {})


def test_evaluate_under_python_c_answers_and_writes_nothing(project):
    """PySpark, which Great Expectations imports where it is installed, would exit 0 here."""
    config = {"checks": RECALL_FLOOR, "history": "history", "output": "out"}
    table = "polars.DataFrame({'label': [1], 'prediction': [0]})"
    program = f"import polars, segmentgate; print(segmentgate.evaluate({table}, {config}).verdict)"
    environment = os.environ | {"HOME": str(project.folder), "TMPDIR": str(project.folder)}
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, env=environment, check=True)
    assert (done.stdout, done.stderr) == ("failed\n", "")
    assert [path for path in project.folder.rglob("*") if not path.is_dir()] == []
    assert not {"history", "out", "gx", ".great_expectations"} & set(os.listdir())


def test_the_package_names_what_it_offers():
    assert all(callable(getattr(segmentgate, name)) for name in segmentgate.__all__)
    assert not hasattr(segmentgate, "assess")
