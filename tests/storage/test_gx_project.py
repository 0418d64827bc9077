"""A team's own Great Expectations project gets the result, and is otherwise left as it was."""

import json
import shutil
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest

from segmentgate import InputError, evaluate
from segmentgate.gate.expectations import alone_in_gx
from tests.docs.pages import blocks
from tests.support import RECALL_FLOOR, ROOT, joined, outcomes

GOOD = outcomes(tp=9, g="EU")
BAD = joined(GOOD, outcomes(tp=1, fn=3, g="APAC<script>x</script> $& &lt;"))
NIGHTLY = {"project": "gx", "checkpoint": "nightly"}
KEY = "T0/B0/s3cr3tkey"
PLUGIN = """
import json, sys
from pathlib import Path
from typing import Literal
from great_expectations.checkpoint import ValidationAction
from scipy.stats import norm

class Note(ValidationAction):
    type: Literal["team_note"] = "team_note"

    def run(self, checkpoint_result, action_context):
        print("noted")
        hidden = [name for name in ("pyspark", "scipy.stats") if sys.modules.get(name, True) is None]
        with Path("notes.jsonl").open("a") as file:
            print(json.dumps([checkpoint_result.success, float(norm.cdf(0)), hidden]), file=file)
        return json.loads(checkpoint_result.describe())
"""


class Webhook(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.posts.append(self.rfile.read(int(self.headers["Content-Length"])).decode())
        self.send_response(self.server.status)
        self.end_headers()

    def log_message(self, *arguments):
        pass


@pytest.fixture
def hook(project, monkeypatch):
    """A webhook on loopback, and the project that the manual's example makes."""
    server = HTTPServer(("127.0.0.1", 0), Webhook)
    server.posts, server.status = [], 200
    threading.Thread(target=server.serve_forever, args=(0.01,)).start()
    monkeypatch.setenv("GX_ANALYTICS_ENABLED", "false")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setenv("SLACK_WEBHOOK", f"http://127.0.0.1:{server.server_port}/{KEY}")
    try:
        with alone_in_gx():
            examples = blocks(ROOT / "docs/great-expectations.md", "python")
            exec(next(code for code in examples if "checkpoints.add" in code), {})
        yield server
    finally:
        server.shutdown()
        server.server_close()


def set_actions(*actions):
    path = Path("gx/checkpoints/nightly.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | {"actions": actions}))


def slack(**more):
    return {"type": "slack", "name": "alert", "slack_webhook": "${SLACK_WEBHOOK}"} | more


def teams(**more):
    return {"type": "microsoft", "name": "chat", "teams_webhook": "${SLACK_WEBHOOK}"} | more


def contents(folder):
    return {path.as_posix(): path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def stored():
    return [json.loads(path.read_bytes()) for path in Path("gx/uncommitted/validations").rglob("*.json")]


def pages():
    return [path.read_text("utf-8") for path in Path("gx/uncommitted/data_docs").rglob("findings.html")]


def test_a_failure_is_stored_shown_and_told_once_and_nothing_else_changes(project, hook):
    with alone_in_gx() as gx:
        context = gx.get_context(mode="file")
        asset = context.data_sources.add_pandas("orders").add_dataframe_asset("orders")
        suite = context.suites.add(gx.ExpectationSuite("orders"))
        theirs = gx.ValidationDefinition(
            name="own", data=asset.add_batch_definition_whole_dataframe("all"), suite=suite
        )
        checkpoint = context.checkpoints.get("nightly")
        checkpoint.validation_definitions = [context.validation_definitions.add(theirs)]
        checkpoint.save()
    with Path("gx/great_expectations.yml").open("a") as settings:
        settings.write("# A comment   that a rewrite would lose.\n\n\n")
    before = contents("gx")
    checks = [{"name": "<img src=x>", "metric": "recall", "min": 0.5}]
    project.configure(BAD, segments=["g"], checks=checks, gx=NIGHTLY)
    project.command("run", "--run-id", "12345678901234", "--tag", "<i>=<script>x</script>").expect(1)

    after = contents("gx")
    assert {name: after[name] for name in before} == before
    assert {name.split("/")[2] for name in after.keys() - before.keys()} == {"validations", "data_docs"}
    assert [result["success"] for result in stored()] == [False]
    assert ["nightly - Failure" in post and "findings.html" in post for post in hook.posts] == [True]
    [page] = pages()
    assert "g=APAC&lt;script&gt;x&lt;/script&gt; $&amp; &amp;lt;" in page
    assert not any(markup in page for markup in ("<script>x", "<img src=x", "<i>"))
    assert "12345678901234" in after["gx/uncommitted/data_docs/local_site/index.html"].decode()
    assert not any(KEY.encode() in content for content in contents("reports").values())


def test_success_is_the_verdict_in_run_and_judge(project, hook):
    set_actions(slack(), teams(notify_on="failure"))
    warning = {"metric": "recall", "max": 0.5, "severity": "warning"}
    project.configure(GOOD, checks=[*RECALL_FLOOR, warning], gx=NIGHTLY).command("run").expect(0)
    assert ["Success" in post for post in hook.posts] == [True]
    project.configure(checks=[{"metric": "fpr", "max": 0.5}], gx=NIGHTLY)
    project.command("judge", "reports", "-o", "again").expect(3)
    assert ["Failure" in post for post in hook.posts[1:]] == [True, True]
    assert sorted(result["success"] for result in stored()) == [False, True]


@pytest.mark.parametrize(("table", "code"), [(GOOD, 4), (BAD, 1)])
def test_an_error_that_an_action_swallows_is_told(project, hook, table, code):
    hook.status = 500
    set_actions(slack(name="unset", slack_webhook="${NOT_SET}"), slack(), teams())
    outcome = project.configure(table, segments=["g"], gx=NIGHTLY).command("run").expect(code)
    assert all(f'"{name}"' in outcome.stderr for name in ("unset", "alert", "chat"))
    assert KEY not in outcome.stderr
    assert project.json()["verdict"] == ("passed" if code == 4 else "failed")
    assert (len(hook.posts), len(stored()), len(pages())) == (2, 1, 1)


def test_a_teams_own_action_runs_in_the_command_with_its_libraries(project, hook):
    project.write("gx/plugins/team/notes.py", PLUGIN)
    project.write("gx/plugins/script.py", "raise SystemExit('not a plugin')")
    set_actions({"type": "team_note", "name": "note"})
    before = contents("gx/plugins")
    outcome = project.configure(GOOD, gx=NIGHTLY).spawn("run", "--json").expect(0)
    assert json.loads(outcome.stdout)["verdict"] == "passed"
    assert Path("notes.jsonl").read_text() == "[true, 0.5, []]\n"
    assert contents("gx/plugins") == before


def test_a_fresh_clone_needs_no_checkpoint(project, hook):
    shutil.rmtree("gx/uncommitted")
    project.configure(GOOD, gx={"project": "."}).command("run").expect(0)
    assert (hook.posts, len(pages())) == ([], 1)


def test_mistakes_are_refused_before_the_rows_are_looked_for(project, hook):
    def refused(gx, *words):
        project.configure(gx=gx)
        for command in ("validate", "run"):
            project.command(command).expect(2, *words)

    refused({"project": "elsewhere"}, "no Great Expectations project")
    assert not Path("elsewhere").exists()
    refused({"project": "s3://bucket/gx"}, "local folder")
    refused(NIGHTLY | {"checkpoint": "nightli"}, "nightly")
    set_actions({"type": "pigeon", "name": "coo"})
    refused(NIGHTLY, "pigeon", "plugins")
    project.write("gx/great_expectations.yml", f"password: [{KEY}")
    refused(NIGHTLY, "cannot open")
    assert KEY not in Path("reports/report.json").read_text()


def test_what_gives_no_verdict_says_so_or_refuses(project):
    with pytest.raises(InputError, match="`gx`"):
        evaluate(GOOD, {"checks": RECALL_FLOOR, "gx": NIGHTLY})
    assert "`gx` gets nothing" in project.configure(BAD, gx=NIGHTLY).command("discover").stderr
