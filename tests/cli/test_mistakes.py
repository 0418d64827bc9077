"""No earlier pass survives a mistake once the output folder is known, and no folder is ever guessed."""

import json
import os
import re
import shlex

import pytest

from segmentgate.cli.main import app
from tests.support import outcomes

PASSED = '{"format_version": 1, "verdict": "passed"}'


@pytest.fixture
def stale(project):
    for folder in ("reports", "out", "other"):
        project.write(f"{folder}/report.json", PASSED)
    return project.configure(outcomes(tp=1), output="out")


def cleared(project):
    return [name for name in ("reports", "out", "other") if project.json(f"{name}/report.json")["verdict"] != "passed"]


@pytest.mark.parametrize(
    ("line", "phrase"),
    [
        ("run --tag model", "model=v7"),
        ("run --tag a=1 --tag a=2", "two values"),
        ("run --as-of 7/3/2026", "not a date"),
        ("run --as-of 0001-01-01", "too far"),
        ("run --run-id a/b", "run id"),
        ("run --min recall", "recall=0.8"),
        ("run --min recal=0.8", '"recall"'),
        ("run --max fpr=80", "--max"),
        ("run --segment ''", "--segment"),
        ("run --baseline ''", "--baseline"),
        ("run --baseline nowhere", "nowhere"),
        ("run --engine duck", "--engine"),
        ("run ''", "INPUT"),
        ("run -o ''", "--output"),
        ("judge", "no run to judge"),
        ("judge nowhere", "nowhere"),
    ],
)
def test_a_usage_mistake_clears_the_config_s_folder(stale, line, phrase):
    first, *rest = shlex.split(line)
    done = stale.command(first, "--json", *rest).expect(2, phrase)
    assert json.loads(done.stdout) == stale.json("out/report.json")
    assert cleared(stale) == ["out"]


@pytest.mark.parametrize(
    ("line", "phrase"),
    [
        ("run --jsn", "--json"),
        ("run --tag", "requires an argument"),
        ("run --report-only=yes", "does not take a value"),
        ("--quiet run", "Options go after"),
        ("run --bogus -o other", "--bogus"),
        ("judge other --label y", "--label"),
        ("run -c gone.yaml", "gone.yaml"),
        ("rnu", "rnu"),
        ("history --last 0", "--last"),
        ("run --help --bogus", "--bogus"),
        ("run --prediction a --prediction=b", "--prediction is given 2 times"),
        ("run -o out --output other", "--output"),
        ("run --strict --no-strict", "--strict/--no-strict"),
        ("history out --segment g=a --segment g=b", "two values"),
    ],
)
def test_a_line_that_cannot_be_understood_touches_no_folder(stale, line, phrase):
    first, *rest = line.split()
    assert json.loads(stale.command(first, "--json", *rest).expect(2, phrase).stdout)["verdict"] == "error"
    assert cleared(stale) == []


@pytest.mark.parametrize("command", ["run", "judge", "tune", "discover", "history", "validate", "init"])
def test_no_command_takes_a_flag_of_one_value_twice(project, command):
    project.command(command, "-c", "a.yaml", "-qq", "--config", "b.yaml").expect(2, "--config", "2 times")


@pytest.mark.parametrize("text", ["output: out\nsegmnts: [a]\n", "output: out\nchecks: [gone.yaml]\n"])
def test_a_mistake_in_the_config_clears_its_own_folder(stale, text):
    stale.write("config.yaml", text)
    stale.command("run").expect(2, "config.yaml")
    assert cleared(stale) == ["out"]


@pytest.mark.parametrize("text", ["output: out\nsegments: [a\n", "- a list\n", b"\x00\xff", None])
def test_a_config_that_cannot_be_read_names_no_folder(stale, text):
    stale.write("config.yaml", text) if text else os.remove("config.yaml")
    stale.command("run").expect(2, "config.yaml")
    assert cleared(stale) == []
    stale.command("run", "-o", "other").expect(2, "config.yaml")
    assert cleared(stale) == ["other"]


def test_a_mistake_in_another_command_clears_only_its_own_files(stale):
    stale.write("out/discover.json", '{"format_version": 1, "segments": []}')
    stale.command("discover", "--as-of", "soon").expect(2, "--as-of")
    assert (stale.json("out/discover.json")["verdict"], cleared(stale)) == ("error", [])


def test_a_mistake_outside_a_project_makes_no_folder(project):
    project.command("run").expect(2, "segmentgate init")
    project.command("run", "--bogus").expect(2, "--bogus")
    assert "Start here" in project.command().expect(2).stdout
    assert os.listdir() == []


@pytest.mark.parametrize(
    "command", [[], *([command.callback.__name__] for command in app.registered_commands)], ids=str
)
def test_help_gives_an_example_and_no_python_type(project, command):
    shown = project.command(*command, "--help").expect(0).stdout
    assert f"Example: segmentgate {''.join(command)}" in shown
    assert not re.search(r"<[\w\[\]|]+>", shown)
