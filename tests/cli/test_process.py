"""What only a process of its own shows: its imports, and streams that are terminals, closed or full."""

import os
import pty
import subprocess
import sys
from contextlib import suppress

import pytest

from tests.support import outcomes

COMMAND = [sys.executable, "-m", "segmentgate"]


@pytest.fixture
def closed_pipe():
    read, write = os.pipe()
    os.close(read)
    yield write
    os.close(write)


@pytest.mark.parametrize(("line", "code"), [("run --help", 0), ("validate", 0), ("run --min recal=1", 2)])
def test_quick_answers_import_no_heavy_library(project, line, code):
    done = project.configure().spawn(*line.split(), env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}).expect(code)
    imported = {entry.rpartition("|")[2].strip().partition(".")[0] for entry in done.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"great_expectations", "polars", "numpy", "pandas", "pyarrow"}


def test_progress_goes_to_a_terminal_and_a_closed_pipe_keeps_the_code(project, closed_pipe):
    project.configure(outcomes(tn=1234))
    terminal, far_end = pty.openpty()
    process = subprocess.Popen(
        [*COMMAND, "run"], stdout=closed_pipe, stderr=far_end, env=os.environ | {"TERM": "xterm"}
    )
    os.close(far_end)
    shown = b""
    with suppress(OSError):  # How Linux says that the terminal's other end is closed.
        while data := os.read(terminal, 4096):
            shown += data
    os.close(terminal)
    assert (process.wait(), project.json()["verdict"]) == (3, "inconclusive")
    assert b"1,234 rows" in shown
    assert b"Error" not in shown
    assert shown.rindex(b"\x1b[?25h") > shown.rindex(b"\x1b[?25l"), "the cursor is shown again"


@pytest.mark.parametrize(("line", "code"), [("--help", 0), ("run --bogus --json", 2)])
def test_closed_pipes_never_look_like_a_failed_gate(project, closed_pipe, line, code):
    done = subprocess.run([*COMMAND, *line.split()], stdout=closed_pipe, stderr=closed_pipe, check=False)
    assert done.returncode == code


def test_streams_that_were_never_open_do_no_harm(project):
    project.configure()
    assert subprocess.run(["sh", "-c", '"$@" >&- 2>&-', "sh", *COMMAND, "validate"], check=False).returncode == 0


@pytest.mark.parametrize("line", ["--help", "validate --json"])
def test_an_answer_that_cannot_be_written_is_a_fault(project, line):
    project.configure()
    with open("config.yaml") as unwritable:
        done = subprocess.run([*COMMAND, *line.split()], stdout=unwritable, stderr=subprocess.PIPE, check=False)
    assert (done.returncode, done.stderr[:7]) == (4, b"Error: ")
