"""Kills, full disks, read-only folders and rivals. The earlier run always passed, and the new one fails."""

import json
import signal
from pathlib import Path
from xml.etree import ElementTree

import polars as pl
import pytest

from segmentgate.counting.files import STORED
from segmentgate.plan.columns import CONFUSION
from segmentgate.store.folder import RUN_FILES
from segmentgate.store.history import History
from segmentgate.store.saved import SavedRun
from tests.storage.forks import Forks
from tests.support import outcomes, strict_json

FURTHER_STATISTICS = {file for name, file in STORED.items() if name != CONFUSION}
WRITTEN = [name for name in RUN_FILES if name not in (*FURTHER_STATISTICS, "feed.parquet")]
RUN = ("run", "-q", "--run-id", "monday")


@pytest.fixture(scope="module")
def forks():
    server = Forks()
    yield server
    server.close()


def pass_then_worsen(project):
    project.configure(outcomes(tp=18, fn=2), history="history").command(*RUN).expect(0)
    project.write("table.parquet", outcomes(tp=1, fn=9))


@pytest.fixture
def passed(prepared):
    return prepared(pass_then_worsen)


def files_in(folder):
    names = (path.relative_to(folder).as_posix() for path in Path(folder).rglob("[!.]*") if path.is_file())
    return {name for name in names if not name.startswith(".")} - {"feed.parquet"}


def verdicts_in(folder):
    """Opens every file to its end, and returns the verdicts that they state."""
    verdicts = set()
    for name in files_in(folder):
        path = Path(folder, name)
        if path.suffix == ".parquet":
            assert pl.read_parquet(path).height
            verdicts.add(json.loads(pl.read_parquet_metadata(path)["segmentgate"])["verdict"])
        elif name in ("report.json", "manifest.json"):
            verdicts.add(strict_json(path)["verdict"])
        elif name == "gx/validation.json":
            verdicts.add("passed" if strict_json(path)["success"] else "failed")
        elif name == "junit.xml":
            verdicts.add("failed" if ElementTree.parse(path).findall(".//failure") else "passed")
        elif name == "summary.md":
            verdicts.add("passed" if "Passed" in path.read_text().splitlines()[1] else "failed")
    return verdicts


def listed(project):
    return [(run["id"], run["verdict"]) for run in json.loads(project.command("history", "--json").stdout)["runs"]]


@pytest.mark.parametrize(
    ("kill", "in_history"),
    [
        (("open", "*/reports/.counts.parquet*"), "passed"),
        *((("os.rename", f"*/reports/{name}"), "passed") for name in WRITTEN[3:]),
        (("os.rename", "*/new/metrics.parquet"), "passed"),
        (("os.rename", "*/new/report.json"), "passed"),
        (("os.rename", "*/replaced/monday"), "passed"),
        (("os.rename", "*/history/monday"), "passed"),
        (("shutil.rmtree", "*/history/*"), "failed"),
        (("os.rename", "*/reports/attestation.json"), "failed"),
        (("os.rename", "*/reports/manifest.json"), "failed"),
        (("os.rename", "*/reports/report.json"), "failed"),
    ],
    ids=lambda value: value if isinstance(value, str) else " ".join(value),
)
def test_a_kill_leaves_no_verdict_and_a_whole_history(passed, forks, kill, in_history):
    forks.command(*RUN, kill=kill).expect(-signal.SIGKILL)
    assert not Path("reports/report.json").exists()
    assert verdicts_in("reports") <= {"failed"}
    assert verdicts_in("reports/.earlier") == {"passed"}
    passed.command("judge", "reports", "-o", "again").expect(2, "no finished run")
    assert listed(passed) == [("monday", in_history)]


@pytest.mark.parametrize(
    "kill",
    [("os.rename", "*/reports/gx/suite.json"), ("os.rename", "*/history/monday"), ("os.rename", "*/monday/signed.txt")],
    ids=" ".join,
)
def test_the_next_run_tidies_up_after_a_kill(passed, forks, kill):
    passed.write("history/monday/signed.txt", "approved")
    forks.command(*RUN, kill=kill).expect(-signal.SIGKILL)
    passed.command(*RUN).expect(1)
    assert files_in("reports") == files_in("history/monday") - {"signed.txt"} == set(WRITTEN)
    assert verdicts_in("reports") == verdicts_in("history/monday") == {"failed"}
    assert Path("history/monday/signed.txt").read_text() == "approved"
    assert {path.name for path in Path().rglob(".*")} == {".segmentgate.lock"}


@pytest.mark.parametrize(
    "kill",
    [
        ("os.mkdir", "*/.earlier-draft*"),
        *(("os.rename", f"*/.earlier-draft/{name}") for name in ("junit.xml", "manifest.json", "report.json")),
        ("os.rename", "*/reports/.earlier"),
        ("os.rename", "*/history/monday"),
        ("os.rename", "*/monday/.earlier"),
    ],
    ids=" ".join,
)
def test_a_kill_while_a_run_is_set_aside_loses_none_of_it(passed, forks, kill):
    before = {name: Path("reports", name).read_bytes() for name in WRITTEN}
    forks.command(*RUN, "gone.parquet", kill=kill).expect(-signal.SIGKILL)
    assert not Path("reports/report.json").exists()
    (entry,) = History(Path("history")).in_order()
    assert SavedRun.open(entry.folder).manifest.verdict == "passed"
    passed.command(*RUN, "gone.parquet").expect(2)
    for folder in ("reports/.earlier", "history/monday/.earlier"):
        assert {name: Path(folder, name).read_bytes() for name in WRITTEN} == before


def test_an_interrupt_leaves_an_error(passed, forks):
    done = forks.command(*RUN, "--json", interrupt=("os.rename", "*/reports/summary.md")).expect(130, "interrupted")
    assert json.loads(done.stdout) == passed.json()
    assert files_in("reports") == {"report.json"}
    assert listed(passed) == [("monday", "error")]


@pytest.mark.parametrize("name", ["counts.parquet", "findings.parquet"])
def test_a_full_disk_is_a_fault_of_the_environment(passed, forks, name):
    limit = Path("reports", name).stat().st_size - 500
    done = forks.command(*RUN, "--json", "--report-only", file_limit=limit).expect(4, "disk space")
    assert json.loads(done.stdout)["verdict"] == passed.json()["verdict"] == "error"
    assert files_in("reports") == files_in("history/monday") == {"report.json"}
    assert listed(passed) == [("monday", "error")]
    assert verdicts_in("reports/.earlier") == verdicts_in("history/monday/.earlier") == {"passed"}
    assert {path.name for path in Path().rglob(".*")} == {".segmentgate.lock", ".earlier"}


def test_a_disk_with_no_room_for_the_error_holds_no_results(passed, forks):
    forks.command(*RUN, file_limit=0).expect(4, "disk space")
    assert files_in("reports") == set()
    assert verdicts_in("history/monday") == {"passed"}


@pytest.fixture
def read_only():
    changed = {}

    def protect(*paths):
        for path in map(Path, paths):
            changed[path.absolute()] = path.stat().st_mode
            path.chmod(path.stat().st_mode & ~0o222)

    yield protect
    for path, mode in changed.items():
        if path.exists():
            path.chmod(mode)


def test_a_read_only_folder_has_its_reports_emptied_and_keeps_its_counts(passed, forks, read_only):
    read_only("reports", "reports/gx")
    forks.command(*RUN, unprivileged=True).expect(4, "permissions")
    assert passed.json()["verdict"] == "error"
    assert not any(Path("reports", name).stat().st_size for name in ("junit.xml", "summary.md", "report.html"))
    passed.command("judge", "reports", "-o", "again").expect(2, "ended in an error")
    for folder in ("reports", "reports/gx"):
        Path(folder).chmod(0o755)
    passed.command("run", "gone.parquet").expect(2)
    passed.command("judge", "reports/.earlier", "-o", "again").expect(0)


def test_a_pass_that_cannot_be_removed_is_pointed_out(passed, forks, read_only):
    read_only("reports", *Path("reports").rglob("*"))
    done = forks.command(*RUN, "--json", unprivileged=True).expect(4, "report.json is from an earlier run")
    assert json.loads(done.stdout)["verdict"] == "error"


def test_a_lock_that_cannot_be_opened_leaves_no_results(passed, forks):
    Path("reports/.segmentgate.lock").touch()
    Path("reports/.segmentgate.lock").chmod(0)
    forks.command(*RUN, unprivileged=True).expect(4, "permissions")
    assert files_in("reports") == {"report.json"}
    assert passed.json()["verdict"] == "error"


def test_a_run_that_its_history_cannot_keep_is_an_error(passed, forks, read_only):
    read_only("history")
    forks.command("run", "--report-only", unprivileged=True).expect(4, "permissions")
    assert verdicts_in("reports") == {"error"}
    assert listed(passed) == [("monday", "passed")]


def test_an_unreadable_entry_does_not_stop_later_runs(passed, forks):
    Path("history/monday/counts.parquet").chmod(0)
    forks.command("run", "-q", unprivileged=True).expect(1)


def test_two_runs_on_one_folder_take_turns(passed, forks):
    passed.write("good.parquet", outcomes(tp=18, fn=2))
    slow = {"pause": ("os.rename", "*/reports/metrics.csv")}
    bad, good = forks.together(
        {"arguments": ["run", "--json", "--run-id", "bad"], **slow},
        {"arguments": ["run", "good.parquet", "--json", "--run-id", "good"], **slow},
    )
    assert passed.json() in (json.loads(bad.expect(1).stdout), json.loads(good.expect(0).stdout))
    assert files_in("reports") == set(WRITTEN)
    assert verdicts_in("reports") == {passed.json()["verdict"]}
    assert (verdicts_in("history/bad"), verdicts_in("history/good")) == ({"failed"}, {"passed"})


def test_runs_at_the_same_time_lose_nothing_from_the_history(passed, forks):
    names = ["monday", "monday", "tuesday", "wednesday"]
    slow = {"pause": ("os.rename", "*/new/metrics.csv")}
    runs = [{"arguments": ["run", "-o", f"out{n}", "--run-id", name], **slow} for n, name in enumerate(names)]
    assert [done.code for done in forks.together(*runs)] == [1] * 4
    assert sorted(listed(passed)) == [(name, "failed") for name in names[1:]]
    for name in names:
        assert files_in(f"history/{name}") == set(WRITTEN)
        assert verdicts_in(f"history/{name}") == {"failed"}
