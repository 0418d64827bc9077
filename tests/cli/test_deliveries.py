"""A delivery that fails costs neither the reports nor the verdict."""

import json
import sys

import pytest

from segmentgate.cli.masking import without_credentials
from tests.support import outcomes

pytestmark = pytest.mark.usefixtures("quick_judge")


def refuse():
    print("chatter")
    raise ConnectionError("no answer from https://ann:hunter2@127.0.0.1:9/hooks/T0K3N")


@pytest.mark.parametrize(
    ("table", "verdict", "code"),
    [(outcomes(tp=5), "passed", 4), (outcomes(tp=1, fn=4), "failed", 1), (outcomes(tn=5), "inconclusive", 3)],
)
def test_a_failed_delivery_leaves_the_run_as_it_was(project, monkeypatch, table, verdict, code):
    seen = []
    deliveries = {"First": refuse, "Second": sys.exit, "Third": lambda: seen.append(project.json()["verdict"])}
    monkeypatch.setattr("segmentgate.cli.deliveries._deliveries", lambda *_, **__: deliveries)
    outcome = project.configure(table, history="past").command("run", "--json", "--run-id", "r")
    outcome.expect(code, "First failed (ConnectionError: no answer from https://127.0.0.1:9/***)", "Second failed")
    assert seen == [verdict]
    assert json.loads(outcome.stdout) == project.json() == project.json("past/r/report.json")


@pytest.mark.parametrize(
    "text",
    [
        "postgresql+psycopg://ann:hunter2@db/mlflow",
        "postgresql://ann:a@b/hunter2@db/mlflow",
        "mysql://db/mlflow?password=hunter2&x=1",
        "Max retries exceeded with url: /services/hunter2 (Caused by",
        "404 for url: https://hooks.example/services/hunter2",
        "{'Authorization': 'Bearer hunter2hunter2'}",
        "{'api_key': 'hunter2'}",
        "the server did not like from-the-environment",
    ],
)
def test_credentials_are_hidden(text, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_TOKEN", "from-the-environment")
    shown = without_credentials(text)
    assert "hunter2" not in shown
    assert "from-the-environment" not in shown
    assert shown[:5] == text[:5]
