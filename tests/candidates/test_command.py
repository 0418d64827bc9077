"""`segmentgate compare`: its folders, its exit codes, and what an error leaves."""

import json
import re
import shlex

import polars as pl
import pytest

from segmentgate import publishing
from segmentgate.store.candidates import folder_name
from tests.candidates.tables import FLOOR, three_models

pytestmark = pytest.mark.usefixtures("quick_judge")
ALL = "--prediction", "m1", "--prediction", "m2", "--prediction", "m3"
TWO = ALL[:4]


@pytest.fixture
def compared(project):
    project.configure(three_models(), segments=["g"], checks=FLOOR).command("compare", *ALL).expect(0)
    return project


def verdicts(project):
    paths = sorted((project.folder / "reports").glob("*/report.json"))
    return {path.parent.name: json.loads(path.read_bytes())["verdict"] for path in paths}


def test_the_one_that_passes_is_named_and_each_has_the_folder_of_a_run(compared):
    found = compared.json("reports/compare.json")
    assert found["best"] == "m2"
    assert [(each["name"], each["verdict"], each["failed"]) for each in found["candidates"]] == [
        ("m2", "passed", 0),
        ("m1", "failed", 1),
        ("m3", "failed", 3),
    ]
    assert found["candidates"][1]["worst"]["segment"] == {"g": "b"}
    compared.command("run", "--prediction", "m1", "-o", "alone").expect(1)
    alone, own = compared.json("alone/report.json"), compared.json("reports/m1/report.json")
    assert {**alone, "run": None} == {**own, "run": None}
    assert {**alone["run"]["config"], "output": None} == {**own["run"]["config"], "output": None}
    files = [{path.name for path in (compared.folder / name).glob("[!.]*")} for name in ("alone", "reports/m1")]
    assert files[0] == files[1]


@pytest.mark.parametrize(
    ("config", "flags", "code"),
    [
        ({"checks": [{"metric": "recall", "min": 0.9}]}, (), 1),
        ({"checks": [{"metric": "recall", "min": 0.9}]}, ("--report-only",), 0),
        ({"checks": FLOOR, "evidence": {"decide_by": "interval"}}, (), 3),
        ({"checks": []}, ("--report-only",), 0),
    ],
)
def test_without_a_pass_none_is_best(project, config, flags, code):
    outcome = project.configure(three_models(), segments=["g"], **config).command("compare", *TWO, "--json", *flags)
    assert json.loads(outcome.expect(code).stdout)["best"] is None


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (("--prediction", "m2", "--prediction", "typo"), "typo"),
        (("--prediction", "m2", "--prediction", "M2"), "same name"),
        (("--prediction", "m2"), "two or more"),
        (("--prediction", "m2", "--prediction", ""), "blank"),
        ((*TWO, "--as-of", "never"), "not a date"),
        ((*TWO, "-c", "absent.yaml", "-o", "reports"), "absent.yaml"),
    ],
)
def test_an_error_leaves_no_pass_and_loses_nothing(compared, arguments, words):
    compared.command("compare", *arguments).expect(2, words)
    assert compared.json("reports/compare.json")["verdict"] == "error"
    assert not (compared.folder / "reports/compare.html").exists()
    assert verdicts(compared) == dict.fromkeys(("m1", "m2", "m3"), "error")
    assert compared.json("reports/m2/.earlier/report.json")["verdict"] == "passed"


def test_a_folder_that_cannot_be_taken_leaves_no_pass(compared):
    compared.write("reports/compare.html", "<p>Somebody's own page</p>")
    compared.command("compare", *ALL).expect(2, "not written by segmentgate")
    assert set(verdicts(compared).values()) == {"error"}


def test_a_candidates_report_leads_to_its_own_misses(compared):
    command = re.search(r"segmentgate (errors [^`\n]+)", (compared.folder / "reports/m1/summary.md").read_text("utf-8"))
    assert json.loads(compared.command(*shlex.split(command[1]), "--json").expect(0).stdout)["rows"] == 50


def test_a_fault_in_the_last_folder_takes_back_the_first(compared, monkeypatch):
    def full_disk(result, folder, publish=publishing.publish):
        if folder.path.name == "m3":
            raise OSError("No space left on device")
        return publish(result, folder)

    monkeypatch.setattr(publishing, "publish", full_disk)
    compared.command("compare", *ALL).expect(4)
    assert set(verdicts(compared).values()) == {"error"}


def test_a_candidate_that_is_left_out_keeps_no_verdict_unless_it_is_the_baseline(compared):
    others = "--prediction", "m1", "--prediction", "m3"
    compared.command("compare", *TWO, "--baseline", "reports/m2").expect(2, "the baseline")
    compared.command("compare", *others, "--baseline", "reports/m2").expect(1)
    assert verdicts(compared)["m2"] == "passed"
    compared.command("compare", *others).expect(1)
    assert verdicts(compared) == {"m1": "failed", "m2": "error", "m3": "failed"}


@pytest.mark.parametrize("name", ["..", ".", "../up", "/tmp/x", "a\\b", "C:x", ".earlier", "compare.json", "GX", "nul"])
def test_a_name_is_one_visible_folder_of_its_own(name):
    safe = folder_name(name)
    assert safe != name
    assert not set(safe) & set("/\\:")
    assert "." not in (safe[0], safe[-1])
    assert folder_name(safe) != safe


def test_names_stay_inside_the_output_folder(project):
    project.configure(three_models().rename({"m1": "../up", "m2": "acme/v2"}), segments=["g"], checks=FLOOR)
    flags = "--prediction", "../up", "--prediction", "acme/v2"
    project.command("compare", *flags).expect(0)
    assert project.json("reports/compare.json")["best"] == "acme/v2"
    assert verdicts(project) == {"%2E.%2Fup": "failed", "acme%2Fv2": "passed"}
    (project.folder / "elsewhere").mkdir()
    (project.folder / "reports/m3").symlink_to(project.folder / "elsewhere")
    project.command("compare", *flags, "--prediction", "m3").expect(2, "is a link")
    assert not list((project.folder / "elsewhere").iterdir())


def test_tables_are_named_after_their_files(project):
    table = three_models()
    project.write("old.parquet", table.rename({"m1": "prediction"}))
    project.write("new.csv", table.rename({"m2": "prediction"}).reverse().write_csv())
    project.write("v1.5/part.parquet", table.rename({"m3": "prediction"}))
    project.write("other/old.parquet", table)
    project.configure(segments=["g"], checks=FLOOR, columns={"id": "id"})
    project.command("compare", "old.parquet", "new.csv", "v1.5/*.parquet").expect(0)
    assert verdicts(project) == {"new": "passed", "old": "failed", "v1.5": "failed"}
    project.command("compare", "old.parquet", "other/old.parquet").expect(2, "same name")
    project.command("compare", "old.parquet", "v1.5", "-o", ".").expect(2, "an input")


def test_the_history_is_left_alone(project):
    project.configure(three_models(), checks=FLOOR, history="history")
    project.command("run", "--prediction", "m2", "--run-id", "monday").expect(0)
    project.command("compare", *TWO).expect(0)
    assert [path.name for path in (project.folder / "history").glob("[!.]*")] == ["monday"]
    project.command("compare", *TWO, "-o", "history").expect(2, "history")


def test_judged_again_a_candidate_is_still_one_of_several(project):
    table = pl.DataFrame({"label": [1] * 400, "m1": [1] * 337 + [0] * 63, "m2": [1] * 200 + [0] * 200})
    project.configure(table, checks=FLOOR, evidence={"decide_by": "interval"}, strict=False)
    project.command("run", "--prediction", "m1", "-o", "alone").expect(0)
    project.command("compare", *TWO).expect(3)
    assert "97.5% interval" in project.json("reports/m1/report.json")["findings"][0]["message"]
    project.command("judge", "reports/m1", "-o", "again").expect(3)
