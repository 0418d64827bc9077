"""Short views of a result."""

import json

from segmentgate.phrases import segment_name


def states(result, **where):
    """Each finding's reason, or else its status, by its segment's name and any class."""
    findings = result.findings.filter(True, **where)
    found = {}
    for row in findings.to_dicts():
        name = segment_name(json.loads(row["segment"])) + (f": {row['class']}" if row["class"] else "")
        found[name] = row["reason"] or row["status"]
    assert len(found) == findings.height
    return found


def notices(result):
    return {notice["code"]: notice["message"] for notice in result.notices}


def codes(result):
    return [notice["code"] for notice in result.notices]
