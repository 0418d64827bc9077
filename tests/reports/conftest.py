from dataclasses import dataclass
from functools import cache
from pathlib import Path

import pytest

from tests.conftest import Project
from tests.reports.scenarios import SCENARIOS, huge
from tests.support import ROOT, strict_json


@dataclass
class Written:
    """A run's output folder, and what it printed."""

    folder: Path
    stdout: str

    def text(self, name):
        return (self.folder / name).read_text("utf-8")

    def size(self, name):
        return (self.folder / name).stat().st_size

    @property
    def report(self):
        return strict_json(self.folder / "report.json")


@pytest.fixture(scope="session")
def written(tmp_path_factory):
    """Runs a scenario once, however many tests read its reports."""

    @cache
    def run(name, command):
        project = Project(tmp_path_factory.mktemp("scenario"))
        config = ROOT / "config.yaml"
        if name != "example":
            table, settings = (SCENARIOS | {"huge": huge})[name]()
            config = project.configure(table, **settings).folder / "config.yaml"
        flags = ["--report-only"] if name == "not_gated" else []
        outcome = project.command(command, "-c", config, "-o", project.folder / "out", *flags)
        assert outcome.code in (0, 1, 3), outcome.stderr
        return Written(project.folder / "out", outcome.stdout)

    return lambda name, command="run": run(name, command)


@pytest.fixture(params=SCENARIOS)
def each(request, written):
    return written(request.param)
