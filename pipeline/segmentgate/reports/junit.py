"""junit.xml: a suite for each check and a case for each finding. It holds a failure exactly when the gate blocks."""

from collections import Counter
from typing import BinaryIO
from xml.etree.ElementTree import Element, ElementTree, SubElement, indent

import polars as pl

from segmentgate.gate.acceptance import folded, worded
from segmentgate.gate.assessment import Assessment
from segmentgate.gate.findings import standing
from segmentgate.phrases import shortened, spaced
from segmentgate.reports.digest import since_last_run
from segmentgate.reports.names import told_apart

_MAX_CASES = 5_000
_NAME_WIDTH = 300
_OUTCOMES = {"failed": "failure", "inconclusive": "failure", "warning": "skipped", "not judged": "skipped"}
_TOTALS = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}

# A name, a standing and a message. Servers follow a case from run to run by its name, so that is never reworded.
Case = tuple[str, str, str]


def write_junit(result: Assessment, file: BinaryIO) -> None:
    root = Element("testsuites", name="segmentgate")
    _add_verdict(root, result)
    suite_names = Counter(["verdict"])
    if result.doubts:
        _add_suite(root, _distinct("doubts", suite_names), result, _doubt_cases(result))
    if result.data.results:
        cases = [(each.name, each.standing, each.message) for each in result.data.results]
        _add_suite(root, _distinct("data checks", suite_names), result, cases)
    subject = pl.concat_str("name", "class", separator=", class ", ignore_nulls=True)
    findings = result.findings.select("number", "rank", "check", subject, standing().alias("kind"), "message")
    for listed in findings.filter(pl.col("rank") < _MAX_CASES).sort("number", "rank").partition_by("number"):
        cases = listed.select("name", "kind", "message").rows()
        _add_suite(root, _distinct(shortened(listed["check"][0], _NAME_WIDTH), suite_names), result, cases)
    _add_totals(root)
    indent(root)
    ElementTree(root).write(file, encoding="utf-8", xml_declaration=True)


def _distinct(name: str, taken: Counter[str]) -> str:
    """CI servers merge cases that share a name, and a pass could then hide a failure."""
    taken[name] += 1
    return name if taken[name] == 1 else f"{name} ({taken[name]})"


def _doubt_cases(result: Assessment) -> list[Case]:
    blocks = result.config.strict and result.config.gated
    return [
        (doubt.kind, "inconclusive" if blocks and not doubt.accepted else "warning", worded(doubt))
        for doubt in folded(result.doubts)
    ]


def _add_verdict(root: Element, result: Assessment) -> None:
    left_out = result.findings.height - _MAX_CASES
    summary = result.summary + (f" The best {left_out:,} findings are not listed." if left_out > 0 else "")
    summary = " ".join(filter(None, (since_last_run(result), summary)))
    kind = "not judged" if result.verdict == "not_gated" else result.verdict
    (case,) = _add_suite(root, "verdict", result, [("verdict", kind, summary)])
    if kind == "passed":
        SubElement(case, "system-out").text = summary


def _add_suite(root: Element, name: str, result: Assessment, cases: list[Case]) -> Element:
    suite = SubElement(root, "testsuite", name=name, time="0", timestamp=result.run.started_at[:19])
    # Jenkins splits a class name at its last dot, so a look-alike stands in for each.
    class_name = "segmentgate." + name.replace(".", "\u2024")
    taken, labels = Counter[str](), told_apart((subject for subject, _, _ in cases), _NAME_WIDTH)
    for subject, kind, message in cases:
        case = SubElement(suite, "testcase", classname=class_name, name=_distinct(labels[subject], taken), time="0")
        if kind in _OUTCOMES:
            _add_outcome(case, kind, shortened(spaced(message), 1000))
    return suite


def _add_outcome(case: Element, kind: str, message: str) -> None:
    if _OUTCOMES[kind] == "failure":
        SubElement(case, "failure", type=kind, message=message).text = message
    else:
        SubElement(case, "skipped", message=f"{kind}: {message}")


def _add_totals(root: Element) -> None:
    for element in (*root, root):
        for attribute, tag in _TOTALS.items():
            element.set(attribute, str(sum(1 for _ in element.iter(tag))))
    del root.attrib["skipped"]  # Strict servers' schemas allow it only on a suite.
