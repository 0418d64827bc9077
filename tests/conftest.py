import gc
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import polars as pl
import pytest
import yaml
from hypothesis import HealthCheck, settings
from typer.testing import CliRunner

from segmentgate.cli.main import app
from segmentgate.gate import assessment
from segmentgate.gate.decision import polars_judge
from segmentgate.gate.expectations import SUITE_NAME, GxJudge
from tests.support import Outcome, strict_json, with_defaults

settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=20, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")
# MLflow, here and in every process that a test starts, keeps to the test's own folder.
for _name in [name for name in os.environ if name.startswith("MLFLOW_")]:
    del os.environ[_name]
os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
# A test that names a bucket and starts no server of its own must reach neither a cloud nor this machine's identity.
for _name in [name for name in os.environ if name.startswith("AWS_")]:
    del os.environ[_name]
os.environ |= dict.fromkeys(("AWS_ENDPOINT_URL", "AWS_METADATA_ENDPOINT"), "http://127.0.0.1:9")
os.environ |= dict.fromkeys(("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"), "dummy")
os.environ["AWS_EC2_METADATA_DISABLED"] = "true"


@dataclass
class Project:
    """A user's working folder."""

    folder: Path

    def write(self, name, content):
        """Text and bytes as they are, and a table as Parquet."""
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, str | bytes):
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
        else:
            pl.DataFrame(content, strict=False).write_parquet(path)
        return path

    def configure(self, table=None, **config):
        """Write config.yaml, by default over table.parquet with a floor of 0.5 on recall."""
        if table is not None:
            self.write("table.parquet", table)
        config = {"input": "table.parquet"} | with_defaults(config)
        self.write("config.yaml", yaml.safe_dump(config, sort_keys=False, allow_unicode=True))
        return self

    def command(self, *arguments):
        """Run the command in this process, which spares each test the seconds of importing."""
        try:
            result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
        finally:
            for hidden in ("pyspark", "sqlalchemy"):
                if sys.modules.get(hidden, True) is None:
                    del sys.modules[hidden]
        return Outcome(result.exit_code, result.stdout, result.stderr)

    def spawn(self, *arguments, **options):
        """Run the command in a process of its own."""
        command = [sys.executable, "-m", "segmentgate", *map(str, arguments)]
        done = subprocess.run(command, capture_output=True, text=True, timeout=300, check=False, **options)
        return Outcome(done.returncode, done.stdout, done.stderr)

    def json(self, name="reports/report.json"):
        return strict_json(self.folder / name)


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("COLUMNS", raising=False)
    return Project(tmp_path)


class _QuickJudge(GxJudge):
    def __call__(self, table, tests):
        self.suite, self.validation = {"name": SUITE_NAME}, {"suite_name": SUITE_NAME}  # Marks the files as ours.
        return polars_judge(table, tests)


@pytest.fixture
def quick_judge(monkeypatch):
    """Compare with Polars, for tests of what is compared. test_expectations.py holds the two judges equal."""
    monkeypatch.setattr(assessment, "GxJudge", _QuickJudge)


@pytest.fixture
def real_judge(quick_judge, monkeypatch):
    """For the few tests that need Great Expectations, in a file that does without."""
    monkeypatch.setattr(assessment, "GxJudge", GxJudge)


def pytest_collection_finish():
    """As in the command: searching what the imports made for cycles, again and again, takes a good part of the time."""
    gc.freeze()
    gc.set_threshold(100_000)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """CI installs everything, so a skip there is a failure."""
    report = yield
    if report.skipped and os.getenv("CI"):
        report.outcome, report.longrepr = "failed", f"Nothing may skip in CI: {report.longrepr}"
    return report
