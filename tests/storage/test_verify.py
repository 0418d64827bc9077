import hashlib
import json
import shutil
import subprocess
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from google.protobuf import json_format
from in_toto_attestation.v1 import statement_pb2
from in_toto_attestation.v1.statement import Statement

from segmentgate import InputError
from segmentgate.model_files import ModelDigest
from segmentgate.store.verifying import other_age
from tests.support import outcomes

pytestmark = pytest.mark.usefixtures("quick_judge")
TABLE = outcomes(tp=90, fn=10, fp=10, tn=90)


def sha256(path):
    return hashlib.sha256(Path(path).read_bytes()).hexdigest()


def refusal(project, *arguments):
    return project.command("verify", *arguments).expect(1).stdout


@pytest.fixture
def passed(project):
    project.write("model.bin", b"weights")
    project.write("other.bin", b"other weights")
    project.configure(TABLE, strict=True, history="history")
    project.command("run", "--model", "model.bin", "--run-id", "a").expect(0)
    return project


def test_the_statement_is_valid_in_toto_and_covers_the_model_and_every_file(passed):
    parsed = json_format.Parse(Path("reports/attestation.json").read_text("utf-8"), statement_pb2.Statement())
    Statement.copy_from_pb(parsed).validate()
    files = [path for path in Path("reports").rglob("[!.]*.*") if path.name != "attestation.json"]
    expected = sorted((path.relative_to("reports").as_posix(), sha256(path)) for path in files)
    subjects = [(subject.name, subject.digest["sha256"]) for subject in parsed.subject]
    assert subjects == [("model.bin", sha256("model.bin")), *expected]
    assert parsed.predicate["verdict"] == "passed"
    assert parsed.predicate["inputs"][0]["rows"] == 200


def test_a_copy_and_a_history_entry_verify_for_that_model_only(passed):
    shutil.copytree("reports", "downloaded")
    shutil.copy("model.bin", "renamed.bin")
    passed.write("downloaded/attestation.json.sig", "a signature")
    for folder in ("downloaded", "history/a"):
        passed.command("verify", folder, "--model", "renamed.bin", "-c", "config.yaml", "--max-age", "1").expect(0)
    assert "The model differs" in refusal(passed, "reports", "--model", "other.bin")
    passed.command("run").expect(0)
    assert "names no model" in refusal(passed, "reports", "--model", "model.bin")
    assert "model was not checked" in passed.command("verify", "reports").expect(0).stdout


def test_any_changed_or_missing_file_is_named(passed):
    for path in list(Path("reports").rglob("[!.]*.*")):
        written = path.read_bytes()
        path.write_bytes(written + b" ")
        assert path.name in refusal(passed, "reports")
        path.unlink()
        assert path.name in refusal(passed, "reports")
        path.write_bytes(written)
    passed.command("verify", "reports").expect(0)


def test_an_edited_statement_is_refused_and_the_next_run_replaces_it(passed):
    path = Path("reports/attestation.json")
    written = path.read_text("utf-8")
    for edited in ("[]", written.replace(sha256("model.bin"), sha256("other.bin")), "\0" * 100):
        path.write_text(edited)
        assert "not as it was written" in refusal(passed, "reports", "--model", "other.bin")
    passed.command("run").expect(0)


def test_only_a_pass_verifies(passed):
    passed.command("run", "--model", "missing.bin", "--run-id", "a").expect(2)
    for folder in ("reports", "history/a"):
        assert "ended in an error" in refusal(passed, folder)
        assert "later run" in refusal(passed, f"{folder}/.earlier")
    assert "no finished run" in refusal(passed, "nowhere")
    for verdict, checks in {"failed": [{"metric": "recall", "min": 0.95}], "not_gated": []}.items():
        passed.configure(checks=checks).command("run", "--report-only").expect(0)
        assert verdict in refusal(passed, "reports")


@pytest.mark.parametrize(
    ("flags", "key"),
    [(["--no-strict"], "strict"), (["--accept", "thin_pass"], "accept"), (["--positive", "0"], "positive")],
)
def test_a_flag_that_changes_the_policy_is_named(project, flags, key):
    project.configure(TABLE, strict=True).command("run", *flags).expect(0)
    assert f"`{key}` was" in refusal(project, "reports", "-c", "config.yaml")


def test_places_are_no_part_of_the_policy_and_a_policy_file_is(project):
    project.configure(TABLE).command("run", "-o", "before").expect(0)
    project.write("floors.yaml", "- {metric: recall, against: baseline, min_difference: -0.1}")
    project.write("new.parquet", TABLE.reverse())
    project.configure(checks=["floors.yaml"])
    project.command("run", "new.parquet", "-o", "after", "--baseline", "before").expect(0)
    project.command("verify", "after", "-c", "config.yaml").expect(0)
    project.write("floors.yaml", "- {metric: recall, against: baseline, min_difference: 0}")
    assert "`checks[0].min_difference` was -0.1, and is 0" in refusal(project, "after", "-c", "config.yaml")


def test_judge_keeps_the_age_and_only_a_model_that_all_its_runs_share(passed):
    passed.write("old.parquet", outcomes(tp=80, fn=10, fp=10, tn=90))
    passed.configure().command("run", "old.parquet", "--model", "other.bin", "--as-of", "2020-01-01", "-o", "old")
    passed.command("judge", "old", "-o", "again").expect(0)
    passed.command("judge", "again", "-o", "twice").expect(0)
    passed.command("verify", "twice", "--model", "other.bin").expect(0)
    assert "2020-01-01" in refusal(passed, "twice", "--max-age", "7")
    passed.command("judge", "old", "reports", "-o", "both").expect(0)
    assert "names no model" in refusal(passed, "both", "--model", "other.bin")


@pytest.mark.parametrize(("hours", "words"), [(23, ""), (25, "too old"), (-5, "future")])
def test_the_age_is_counted_from_the_counting(hours, words):
    counted = datetime(2026, 3, 7, 12, tzinfo=UTC)
    predicate = {"oldest": {"counted_at": counted.isoformat(), "as_of": "2026-03-07"}, "policy": {"timezone": "UTC"}}
    found = list(other_age(predicate, 1, counted + timedelta(hours=hours)))
    assert [words in each for each in found] == [True] * bool(words)


@pytest.mark.parametrize("flags", [["--max-age", "nan"], ["--max-age", "-1"], ["--model", ""], ["-c", ""]])
def test_a_question_that_would_check_nothing_is_an_error(project, flags):
    project.command("verify", "reports", *flags).expect(2)


def test_a_candidate_carries_its_divided_level(project):
    table = TABLE.with_columns(m1=TABLE["prediction"], m2=TABLE["prediction"])
    project.configure(table, evidence={"decide_by": "interval"})
    project.command("compare", "--prediction", "m1", "--prediction", "m2").expect(0)
    assert project.json("reports/m1/attestation.json")["predicate"]["intervals"] == {"candidates": 2, "level": 0.975}
    project.command("verify", "reports/m1", "-c", "config.yaml").expect(0)
    project.configure(evidence={"decide_by": "interval", "candidates": 5})
    assert "`evidence.candidates` was 2" in refusal(project, "reports/m1", "-c", "config.yaml")
    assert "candidate's folder" in refusal(project, "reports")
    project.command("run", "--prediction", "m1", "-o", "alone").expect(0)
    assert "`columns.prediction`" in refusal(project, "alone", "-c", "config.yaml")


def test_a_folder_has_the_digest_of_its_sha256sum_listing(project):
    for name in ("a/b", "a.b", ".hidden"):
        project.write(f"model/{name}", name)
    Path("model/linked").symlink_to(project.write("blobs/w", "weights").parent)
    listing = "".join(f"{sha256(f'model/{name}')}  {name}\n" for name in (".hidden", "a.b", "a/b", "linked/w"))
    digest = ModelDigest.of("model")
    assert digest.sha256 == hashlib.sha256(listing.encode()).hexdigest()
    assert not digest.is_same(ModelDigest.of(str(project.write("listing", listing))))
    with pytest.raises(InputError, match="inside the model"):
        ModelDigest.of("model", written=["model/reports"])
    Path("model/loop").symlink_to(".")
    with pytest.raises(InputError, match="link to a folder above"):
        ModelDigest.of("model")
    with pytest.raises(InputError, match="empty"):
        ModelDigest.of(str(project.write("empty.bin", b"")))


def test_verify_imports_no_array_library(passed):
    command = [sys.executable, "-X", "importtime", "-m", "segmentgate", "verify", "reports", "-c", "config.yaml"]
    done = subprocess.run([*command, "--json"], capture_output=True, text=True, check=True)
    assert json.loads(done.stdout)["verified"]
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert not imported & {"polars", "great_expectations", "numpy", "pyarrow"}


def test_the_next_run_mends_an_edited_folder_and_keeps_each_edit(passed):
    for edit in ("first", "second"):
        passed.write("reports/summary.md", edit)
        passed.command("run").expect(0)
        passed.command("verify", "reports").expect(0)
    assert [path.read_text() for path in sorted(Path("reports").glob("summary.md.damaged*"))] == ["first", "second"]
