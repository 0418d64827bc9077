"""junit.xml: a suite for each check and a case for each finding. It holds a failure exactly when the gate blocks."""

from typing import BinaryIO
from xml.etree.ElementTree import Element, ElementTree, SubElement, indent

import polars as pl

from segmentgate.gate.assessment import Assessment
from segmentgate.reports.digest import shortened, standing

_MAX_CASES = 5_000
_OUTCOMES = {"failed": "failure", "inconclusive": "failure", "warning": "skipped", "not judged": "skipped"}


def write_junit(result: Assessment, file: BinaryIO) -> None:
    root = Element("testsuites", name="segmentgate")
    left_out = result.findings.height - _MAX_CASES
    summary = result.summary + (f" The best {left_out:,} findings are not listed." if left_out > 0 else "")
    verdict = {"not_gated": "not judged"}.get(result.verdict, result.verdict)
    _add_case(_add_suite(root, "verdict", result), "verdict", verdict, summary)
    listed = result.findings.filter(pl.col("rank") < _MAX_CASES).sort("number", "rank")
    suites: dict[int, Element] = {}
    for number, check, name, class_name, kind, message in listed.select(
        "number", "check", "name", "class", standing(), "message"
    ).rows():
        if number not in suites:
            suites[number] = _add_suite(root, check, result)
        _add_case(suites[number], name if class_name is None else f"{name}, class {class_name}", kind, message)
    for element in (*root, root):
        for attribute, tag in (
            ("tests", "testcase"),
            ("failures", "failure"),
            ("errors", "error"),
            ("skipped", "skipped"),
        ):
            if element is not root or tag != "skipped":
                element.set(attribute, str(sum(1 for _ in element.iter(tag))))
    indent(root)
    ElementTree(root).write(file, encoding="utf-8", xml_declaration=True)


def _add_suite(root: Element, name: str, result: Assessment) -> Element:
    return SubElement(root, "testsuite", name=shortened(name, 300), time="0", timestamp=result.run.started_at[:19])


def _add_case(suite: Element, name: str, kind: str, message: str) -> None:
    case = SubElement(
        suite, "testcase", classname=f"segmentgate.{suite.get('name')}", name=shortened(name, 300), time="0"
    )
    message = shortened(message, 1000)
    if _OUTCOMES.get(kind) == "failure":
        SubElement(case, "failure", type=kind, message=message).text = message
    elif kind in _OUTCOMES:
        SubElement(case, "skipped", message=f"{kind}: {message}")
    elif name == "verdict":
        SubElement(case, "system-out").text = message
