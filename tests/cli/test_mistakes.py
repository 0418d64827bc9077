"""No earlier pass survives a mistake, wherever the output folder can be told."""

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
        ("run --jsn", "--json"),
        ("run -x", "-x"),
        ("run -json", "-j"),
        ("run -quiet", "-u"),
        ("run --tag", "requires an argument"),
        ("run -o", "requires an argument"),
        ("run --report-only=yes", "does not take a value"),
        ("--quiet run", "Options go after"),
        ("run --tag model", "model=v7"),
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
        ("judge other --label y", "--label"),
    ],
)
def test_a_usage_mistake_clears_the_config_s_folder(stale, line, phrase):
    first, *rest = shlex.split(line)
    done = stale.command(first, "--json", *rest).expect(2, phrase)
    assert json.loads(done.stdout) == stale.json("out/report.json")
    assert cleared(stale) == ["out"]


@pytest.mark.parametrize(
    "line",
    [
        "run --bogus -o other",
        "run --json=1 --output=other",
        "run -qoother --tag",
        "run -qo other --tag",
        "-o other run",
        "run -c gone.yaml -o other",
        "run --bogus -c other.yaml",
    ],
)
def test_a_usage_mistake_clears_the_folder_that_the_flags_name(stale, line):
    stale.write("other.yaml", "output: other\n")
    stale.command(*line.split()).expect(2)
    assert cleared(stale) == ["other"]


@pytest.mark.parametrize(
    "text",
    [
        "output: out\nsegments: [a\n",
        "segments: [a\noutput: out # nightly\n",
        "output: out\n  segments: [a]\n",
        "input: t\n output: out\n",
        "input: t\n\toutput: out\n",
        "output:\n  out\nsegments: [a\n",
        'output: "out\n',
        "output: out\r\nsegmnts: []\r\n[",
        "output: out\ninput: a\ninput: b\n",
        "output: out\nsegmnts: [a]\n",
        "output: out\nchecks: [gone.yaml]\n",
        "filter:\n  output: other\noutput: out\n[",
        '{\n  "input": "t",\n  "output": "out",\n  "checks": [\n',
        "{output: out, checks: [}",
        "output: out # für\n".encode("latin-1"),
        "output: out\n[".encode("utf-16"),
    ],
)
def test_a_broken_config_clears_its_own_folder(stale, text):
    stale.write("config.yaml", text)
    stale.command("run").expect(2, "config.yaml")
    assert cleared(stale) == ["out"]


@pytest.mark.parametrize("text", ["segments: [a\n", "- a list\n", b"\x00\xff", None])
def test_without_a_word_on_the_output_the_default_is_cleared(stale, text):
    stale.write("config.yaml", text) if text else os.remove("config.yaml")
    stale.command("run").expect(2, "config.yaml")
    assert cleared(stale) == ["reports"]


@pytest.mark.parametrize("line", ["run -c gone.yaml", "rnu", "validate x", "history --last 0", "run --help --bogus"])
def test_a_folder_is_never_guessed(stale, line):
    assert json.loads(stale.command(*line.split(), "--json").expect(2).stdout)["verdict"] == "error"
    assert cleared(stale) == []


def test_a_mistake_in_another_command_clears_only_its_own_files(stale):
    stale.write("out/discover.json", '{"format_version": 1, "segments": []}')
    stale.command("discover", "--depth", "deep").expect(2, "--depth")
    assert (stale.json("out/discover.json")["verdict"], cleared(stale)) == ("error", [])


def test_a_mistake_outside_a_project_makes_no_folder(project):
    project.command("run").expect(2, "segmentgate init")
    project.command("run", "--bogus").expect(2, "--bogus")
    assert "Commands" in project.command().expect(2).stdout
    assert os.listdir() == []


@pytest.mark.parametrize(
    "command", [[], *([command.callback.__name__] for command in app.registered_commands)], ids=str
)
def test_help_gives_an_example_and_no_python_type(project, command):
    shown = project.command(*command, "--help").expect(0).stdout
    assert f"Example: segmentgate {''.join(command)}" in shown
    assert not re.search(r"<[\w\[\]|]+>", shown)
