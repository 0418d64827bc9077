import pytest
from jsonschema import Draft202012Validator
from jsonschema.exceptions import best_match

from segmentgate.reports.entries import report_schema
from tests.support import joined, outcomes

SCHEMA = report_schema()


def closed(schema):
    """The schema, refusing any field that it does not name."""
    if not isinstance(schema, dict):
        return schema
    inner = {key: value if key == "if" else closed(value) for key, value in schema.items()}
    return inner | ({"additionalProperties": False} if "properties" in schema else {})


def faults(document, schema=None):
    validator = Draft202012Validator(schema or closed(SCHEMA), format_checker=Draft202012Validator.FORMAT_CHECKER)
    causes = (best_match([error]) for error in validator.iter_errors(document))
    return [f"{error.json_path}: {error.message[:200]}" for error in causes]


def test_the_schema_is_a_schema():
    assert faults(SCHEMA, Draft202012Validator.META_SCHEMA) == []


def test_every_field_of_a_result_is_documented(each):
    assert faults(each.report) == []


def test_a_baseline_run_and_pooled_runs_are_documented(project):
    project.configure(joined(outcomes(tp=9, g="kept"), outcomes(tp=9, g="old")), segments=["g"])
    project.command("run", "-o", "first").expect(0)
    project.write("table.parquet", joined(outcomes(tp=7, fn=2, g="kept"), outcomes(tp=8, g="new")))
    project.command("run", "--baseline", "first", "-o", "second", "--tag", "model=v2").expect(0)
    project.command("judge", "first", "second", "--accept", "possible_overlap").expect(0)
    compared, pooled = project.json("second/report.json"), project.json()
    assert (compared["baseline"]["appeared"], compared["baseline"]["vanished"]) == ([{"g": "new"}], [{"g": "old"}])
    assert len(pooled["run"]["judged_runs"]) == 2
    assert faults(compared) == faults(pooled) == []


def test_errors_are_documented_with_their_run_in_a_history(project):
    project.configure(history="history").command("run", "--run-id", "lost").expect(2)
    plain, kept = project.json(), project.json("history/lost/report.json")
    assert (plain["verdict"], kept["run"]["id"]) == ("error", "lost")
    assert faults(plain) == faults(kept) == []


@pytest.mark.parametrize(
    "place", [(), ("run",), ("findings", 0), ("segments", 0), ("segments", 0, "metrics", "recall"), ("baseline",)]
)
def test_a_later_field_is_tolerated_by_the_published_schema_and_noticed_here(written, place):
    part = document = written("everything").report
    for key in place:
        part = part[key]
    part["later"] = 1
    assert faults(document, SCHEMA) == []
    assert "'later' was unexpected" in faults(document)[0]


@pytest.mark.parametrize(
    "damage", [{"verdict": "ok"}, {"verdict": "error"}, {"format_version": 3}, {"findings": [{}]}, {"segments": []}]
)
def test_the_published_schema_refuses_a_damaged_report(written, damage):
    assert faults(written("passed").report | damage, SCHEMA)
