"""junit.xml: a suite for each check and a case for each finding. It holds a failure exactly when the gate blocks."""

from collections import Counter
from typing import BinaryIO
from xml.etree.ElementTree import Element, ElementTree, SubElement, indent

import polars as pl

from segmentgate.gate.assessment import Assessment
from segmentgate.gate.findings import standing
from segmentgate.phrases import shortened
from segmentgate.reports.news import since_last_run

_MAX_CASES = 5_000
_OUTCOMES = {"failed": "failure", "inconclusive": "failure", "warning": "skipped", "not judged": "skipped"}
_TOTALS = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}


def write_junit(result: Assessment, file: BinaryIO) -> None:
    root = Element("testsuites", name="segmentgate")
    _add_verdict(root, result)
    listed = result.findings.filter(pl.col("rank") < _MAX_CASES).sort("number", "rank")
    suite_names = Counter(["verdict"])
    if result.doubts:
        _add_doubts(_add_suite(root, _distinct("doubts", suite_names), result), result)
    if result.data.results:
        suite, case_names = _add_suite(root, _distinct("data checks", suite_names), result), Counter[str]()
        for each in result.data.results:
            _add_case(suite, _distinct(each.name, case_names), each.standing, each.message)
    for findings in listed.partition_by("number"):
        suite, case_names = _add_suite(root, _distinct(findings["check"][0], suite_names), result), Counter[str]()
        for name, class_name, kind, message in findings.select("name", "class", standing(), "message").rows():
            subject = name if class_name is None else f"{name}, class {class_name}"
            _add_case(suite, _distinct(subject, case_names), kind, message)
    _add_totals(root)
    indent(root)
    ElementTree(root).write(file, encoding="utf-8", xml_declaration=True)


def _distinct(name: str, taken: Counter[str]) -> str:
    """CI servers merge cases that share a name, and a pass could then hide a failure."""
    name = shortened(name, 300)
    taken[name] += 1
    return name if taken[name] == 1 else f"{name} ({taken[name]})"


def _without_dots(name: str) -> str:
    """Jenkins splits a class name at its last dot, so a look-alike stands in for each."""
    return name.replace(".", "\u2024")


def _add_doubts(suite: Element, result: Assessment) -> None:
    names, blocks = Counter[str](), result.config.strict and result.config.gated
    for notice in result.doubts:
        kind = "inconclusive" if blocks and not notice.accepted else "warning"
        _add_case(suite, _distinct(notice.code, names), kind, notice.text)


def _add_verdict(root: Element, result: Assessment) -> None:
    left_out = result.findings.height - _MAX_CASES
    summary = result.summary + (f" The best {left_out:,} findings are not listed." if left_out > 0 else "")
    summary = " ".join(filter(None, (since_last_run(result), summary)))
    kind = {"not_gated": "not judged"}.get(result.verdict, result.verdict)
    case = _add_case(_add_suite(root, "verdict", result), "verdict", kind, summary)
    if kind == "passed":
        SubElement(case, "system-out").text = summary


def _add_suite(root: Element, name: str, result: Assessment) -> Element:
    return SubElement(root, "testsuite", name=name, time="0", timestamp=result.run.started_at[:19])


def _add_case(suite: Element, name: str, kind: str, message: str) -> Element:
    class_name = f"segmentgate.{_without_dots(suite.attrib['name'])}"
    case = SubElement(suite, "testcase", classname=class_name, name=name, time="0")
    message = shortened(message, 1000)
    if _OUTCOMES.get(kind) == "failure":
        SubElement(case, "failure", type=kind, message=message).text = message
    elif kind in _OUTCOMES:
        SubElement(case, "skipped", message=f"{kind}: {message}")
    return case


def _add_totals(root: Element) -> None:
    for element in (*root, root):
        for attribute, tag in _TOTALS.items():
            element.set(attribute, str(sum(1 for _ in element.iter(tag))))
    del root.attrib["skipped"]  # Strict servers' schemas allow it only on a suite.
