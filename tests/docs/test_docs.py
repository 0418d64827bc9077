"""The docs say what the code does."""

import json
import re
import runpy
import shlex
import shutil

import polars as pl
import pytest
from sklearn.metrics import precision_score, recall_score

from segmentgate import InputError
from segmentgate.cli import exits
from segmentgate.config.document import parse_document
from segmentgate.config.doubts import DOUBTS
from segmentgate.config.load import Settings
from segmentgate.store.folder import COMPARE_FILES, DISCOVER_FILES, LOCK, RUN_FILES, TUNE_FILES
from tests.docs.generate import DOCS, MARKED, generated, tables
from tests.docs.pages import PAGES, anchors, blocks, lines_not_in, listed_names, name, prose, section, session
from tests.support import ROOT, joined, outcomes

README = ROOT / "README.md"
OUTSIDE_THE_CLONE = {"README.md", "first-config.md", "nightly-job.md", "history.md"}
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


def test_the_readme_lists_every_page():
    linked = set(re.findall(r"\]\(docs/([\w-]+\.md)\)", section(README, "Docs")))
    assert linked == {page.name for page in DOCS.glob("*.md")}


def test_pages_that_the_code_names_exist():
    folders = [ROOT / folder for folder in ("pipeline", "tests", "data", "expectations")]
    files = [ROOT / "config.yaml", ROOT / "pyproject.toml"]
    files += [path for folder in folders for path in folder.rglob("*") if path.suffix in (".py", ".yaml")]
    named = {page for path in files for page in re.findall(r"\bdocs/[\w-]+\.md", path.read_text(encoding="utf-8"))}
    assert [page for page in named if not (ROOT / page).exists()] == []


def test_each_exit_code_is_explained():
    codes = {*exits.BY_VERDICT.values(), exits.BAD_INPUT, exits.FAULT, exits.INTERRUPTED}
    listed = re.findall(r"^\| (\d+) \|", section(DOCS / "commands.md", "Exit codes"), re.MULTILINE)
    assert list(map(int, listed)) == sorted(codes)


def test_each_output_file_is_explained():
    assert listed_names(DOCS / "outputs.md", "Output files") == {
        *RUN_FILES,
        *TUNE_FILES,
        *DISCOVER_FILES,
        *COMPARE_FILES,
        LOCK,
    }


@pytest.mark.parametrize(
    ("heading", "part"),
    [("report.json", "Result"), ("The run", "Run"), ("A segment", "MeasuredSegment"), ("A finding", "Finding")],
)
def test_each_field_of_the_report_is_explained(project, heading, part):
    schema = json.loads(project.command("schema", "report").expect(0).stdout)
    assert listed_names(DOCS / "outputs.md", heading) == set(schema["$defs"][part]["properties"])


def test_each_notice_is_explained():
    source = "".join(path.read_text(encoding="utf-8") for path in ROOT.glob("pipeline/**/*.py"))
    listed = listed_names(DOCS / "doubts.md", "Other notices")
    assert set(re.findall(r'Notice\(\s*"(\w+)"', source)) - set(DOUBTS) <= listed
    assert [code for code in listed if f'"{code}"' not in source] == []


def copy_the_examples(project):
    shutil.copy(ROOT / "config.yaml", project.folder)
    for folder in ("data", "expectations"):
        shutil.copytree(ROOT / folder, project.folder / folder)


def write_a_users_tables(project):
    """The census table, and a week of a good model's predictions under the names that the guides use."""
    shutil.copy(ROOT / "data/adult.parquet", project.folder / "predictions.parquet")
    night = joined(*(outcomes(tp=45, fn=5, fp=5, tn=45, region=region, channel="web") for region in ("EU", "US")))
    for day in range(1, 8):
        project.write(f"predictions/day=2026-03-0{day}/part.parquet", night)
    challenger = night.with_row_index("transaction_id")
    project.write("challenger.parquet", challenger)
    larger = joined(*[night] * 11).with_row_index("transaction_id")
    project.write("unlabeled.parquet", larger.drop("label"))
    project.write("to-label.csv", larger.select("transaction_id", "label").head(2000).write_csv())
    project.write("champion.parquet", challenger.with_columns(pl.col("prediction") * (pl.col("transaction_id") > 0)))


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "console")], ids=name)
def test_commands_print_what_the_page_shows(project, page):
    """A page's commands run in order, beside each config and script whose first line names its file."""
    (write_a_users_tables if page.name in OUTSIDE_THE_CLONE else copy_the_examples)(project)
    for block in (*blocks(page, "yaml"), *blocks(page, "python")):
        if named := re.match(r"# (\S+\.(yaml|py))\n", block):
            project.write(named[1], block)
    outcome = None
    for command, shown in (step for block in blocks(page, "console") for step in session(block)):
        if command.startswith("segmentgate "):
            outcome = project.command(*shlex.split(command, comments=True)[1:])
            printed = f"$ {command}\n{outcome.stdout}{outcome.stderr}"
            assert not lines_not_in(shown, outcome.stdout, outcome.stderr), printed
            assert outcome.code in (0, 1, 3) or any(line.startswith("Error") for line in shown), printed
        elif command.startswith("python ") and (project.folder / command.split()[1]).is_file():
            runpy.run_path(command.split()[1])
        elif command == "echo $?":
            assert shown[0] == str(outcome.code)


@pytest.mark.usefixtures("quick_judge")
@pytest.mark.parametrize(("job", "verdict"), [(0, "passed"), (1, "passed"), (2, "failed"), (3, "passed")])
def test_the_readmes_jobs_reach_a_verdict(project, job, verdict):
    write_a_users_tables(project)
    project.write("config.yaml", blocks(README, "yaml")[job])
    project.command("run", "--as-of", "2026-03-08")
    assert project.json()["verdict"] == verdict


@pytest.mark.parametrize(
    ("page", "marker", "printed"),
    [("python.md", "result.write", "shape: (1, "), ("great-expectations.md", "suite.json", "False")],
)
def test_python_examples_run(project, capsys, page, marker, printed):
    """The example config passes with one warning, which plain Great Expectations counts as a failure."""
    copy_the_examples(project)
    project.command("run").expect(0)
    (example,) = (block for block in blocks(DOCS / page, "python") if marker in block)
    runpy.run_path(project.write("example.py", example))
    assert printed in capsys.readouterr().out


@pytest.mark.usefixtures("quick_judge")
def test_the_intervals_of_the_scarce_labels_guide_hold_the_hidden_values(project):
    page = DOCS / "scarce-labels.md"
    test_commands_print_what_the_page_shows(project, page)
    before, after = (block.partition("\n")[2] for block in blocks(page, "yaml"))
    assert after.removeprefix(before) in blocks(page, "console")[0]
    census, findings = pl.read_parquet("data/adult.parquet"), project.json()["findings"]
    assert len(findings) == 6
    for finding in findings:
        own = census.filter(True, **finding["segment"])
        hidden = {"recall": recall_score, "precision": precision_score}[finding["metric"]]
        assert finding["low"] < hidden(own["label"], own["score"] >= 0.5) < finding["high"]


def test_shown_lines_are_held_to_the_output():
    output = "PASSED  2 of 2\nrecall   is\n  0.80 here\nlast"
    assert lines_not_in(["PASSED 2 of 2", "...", "", "recall is ... here", "Error: no"], output, "Error: no") == []
    assert lines_not_in(["recall is 0.81", "last", "PASSED"], output) == ["recall is 0.81", "PASSED"]
