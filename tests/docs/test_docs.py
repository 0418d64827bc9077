"""The docs say what the code does."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from segmentgate import InputError
from segmentgate.config.document import parse_document
from segmentgate.config.load import Settings
from tests.docs.generate import DOCS, MARKED, generated, tables
from tests.docs.pages import PAGES, anchors, blocks, lines_not_in, name, prose, session
from tests.support import ROOT, Outcome

# What a fragment may leave to the rest of the config.
_AROUND = {"segments": ["region"], "baseline": {"run": "earlier"}}
CONTEXTS = [{}, _AROUND | {"columns": {"score": "score"}}, _AROUND | {"task": "multiclass"}]
FRAGMENTS = [
    pytest.param(block, id=f"{name(page)}-{number}")
    for page in PAGES
    for number, block in enumerate(blocks(page, "yaml"), 1)
]


def test_generated_parts_are_current():
    stale = [name(path) for path, content in generated().items() if path.read_text(encoding="utf-8") != content]
    assert not stale, "run `make docs`"


def test_every_generated_table_is_on_a_page():
    used = {found[2] for page in DOCS.glob("*.md") for found in MARKED.finditer(page.read_text(encoding="utf-8"))}
    assert used == set(tables())


def mistake_in(values):
    try:
        Settings(values, folder=ROOT).validated()
    except InputError as error:
        return str(error)
    return None


@pytest.mark.parametrize("block", FRAGMENTS)
def test_yaml_is_part_of_a_valid_config(block):
    """Other YAML, such as a CI job's, goes in a block marked `yml`."""
    content = parse_document(block.encode(), "the block").content
    fragment = {"checks": content} if isinstance(content, list) else content
    assert None in [mistake_in(context | fragment) for context in CONTEXTS]


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_relative_links_lead_somewhere(page):
    broken = []
    for link in re.findall(r"\]\((?![a-z]+:)([^)\s]+)\)", prose(page)):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and target.suffix == ".md" and anchor not in anchors(target)):
            broken.append(link)
    assert not broken


def run(project, command):
    if not re.search(r"[|&;<>$*]", command):
        return project.command(*shlex.split(command, comments=True)[1:])
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    done = subprocess.run(command, shell=True, env=environment, capture_output=True, text=True, check=False)
    return Outcome(done.returncode, done.stdout, done.stderr)


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "console")], ids=name)
def test_commands_print_what_the_page_shows(project, page):
    """A page's commands run in order in one folder, as a reader would type them."""
    shutil.copy(ROOT / "config.yaml", project.folder)
    for folder in ("data", "expectations"):
        shutil.copytree(ROOT / folder, project.folder / folder)
    outcome = None
    for command, shown in (step for block in blocks(page, "console") for step in session(block)):
        if command.startswith("segmentgate "):
            outcome = run(project, command)
            printed = f"$ {command}\n{outcome.stdout}{outcome.stderr}"
            assert not lines_not_in(shown, outcome.stdout, outcome.stderr), printed
            assert outcome.code in (0, 1, 3) or any(line.startswith("Error") for line in shown), printed
        elif command == "echo $?":
            assert shown[0] == str(outcome.code)


def test_shown_lines_are_held_to_the_output():
    output = "PASSED  2 of 2\nrecall   is\n  0.80 here\nlast"
    assert lines_not_in(["PASSED 2 of 2", "...", "", "recall is ... here", "Error: no"], output, "Error: no") == []
    assert lines_not_in(["recall is 0.81", "last", "PASSED"], output) == ["recall is 0.81", "PASSED"]
