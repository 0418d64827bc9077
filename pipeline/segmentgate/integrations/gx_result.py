"""The result as a team's Great Expectations project gets it. Data Docs take its text for HTML, so that is escaped."""

import html
from typing import Any

from segmentgate.gate.assessment import Assessment
from segmentgate.gate.expectations import SUITE_NAME, totalled
from segmentgate.phrases import printable

ASSET_NAME = "findings"
_COUNTS = ("element_count", "unexpected_count", "unexpected_percent")
_WIDTH = 1_000


def project_result(result: Assessment) -> dict[str, Any]:
    """`success` is the verdict's, whereas GX by itself would fail a suite for a warning."""
    items = [_shown(item) for item in result.gx_validation["results"]]
    about = {"verdict": result.verdict, "summary": printable(result.summary), "as_of": str(result.run.as_of)}
    about |= {f"tag {name}": value for name, value in result.run.tags.items()}
    meta = {
        "great_expectations_version": result.gx_validation["meta"]["great_expectations_version"],
        "active_batch_definition": {"data_asset_name": ASSET_NAME},
        "batch_spec": {"data_asset_name": ASSET_NAME},
        "batch_parameters": about,  # GX escapes these itself.
    }
    return totalled(items) | {"success": result.verdict == "passed", "suite_name": SUITE_NAME, "meta": meta}


def _shown(item: dict[str, Any]) -> dict[str, Any]:
    """Data Docs list the unexpected values of a failure, so its findings' sentences take their place."""
    if "data_check" in (asked := item["expectation_config"])["meta"]:
        asked = asked | {"kwargs": _all_escaped(asked["kwargs"])}
        return item | {"expectation_config": asked, "result": _all_escaped(item["result"])}
    found = item["result"].get("details", {}).get("findings", ())
    counts = {name: item["result"].get(name) for name in _COUNTS}
    sentences = [_escaped(finding["message"]) for finding in found]
    return item | {"result": counts | {"partial_unexpected_list": sentences}}


def _all_escaped(value: Any) -> Any:
    if isinstance(value, dict):  # A condition's operator, such as <, is no text of a user's.
        return {_escaped(key): item if key == "operator" else _all_escaped(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_all_escaped, value))
    return _escaped(value) if isinstance(value, str) else value


def _escaped(text: str) -> str:
    return html.escape(printable(text, _WIDTH), quote=False)
