import json
import os
import re

import polars as pl
import pytest

from segmentgate import InputError
from tests.gate.random_cases import AS_OF, random_case
from tests.gate.reference import Finding, Reference, RefusedError
from tests.support import gate, joined

pytestmark = pytest.mark.usefixtures("quick_judge")
# Set SEGMENTGATE_SEEDS=2000 for a long search.
SEEDS = range(int(os.getenv("SEGMENTGATE_SEEDS", "100")))


def findings_of(result):
    findings = {}
    for row in result.findings.to_dicts():
        value = None if row["value"] is None else round(row["value"], 9)
        segment = tuple(sorted(json.loads(row["segment"]).items()))
        found = Finding(row["status"], row["reason"], row["allowed"], value, (row["min"], row["max"]))
        findings[row["check"], segment, row["class"]] = found
    assert len(findings) == result.findings.height
    return findings


@pytest.mark.parametrize("seed", SEEDS)
def test_gate_agrees_with_a_plain_reading_of_the_rules(seed):
    rows, table, config = random_case(seed)
    config["strict"] = False  # The doubts have tests of their own.
    try:
        verdict, findings = Reference(rows, config, AS_OF).run()
    except RefusedError as error:
        with pytest.raises(InputError, match=str(error)):
            gate(table, AS_OF, **config)
        return
    result = gate(table, AS_OF, **config)
    assert findings_of(result) == findings
    assert result.verdict == verdict
    for sentence in result.findings["message"]:
        assert sentence.endswith(".")
        assert not re.search(r"\b(NaN|inf|None)\b|of 1 (predicted )?(row|positive|negative)s", sentence)


@pytest.mark.parametrize("seed", SEEDS[::5])
def test_deciding_by_interval_only_takes_back_what_the_data_cannot_show(seed):
    _, table, config = random_case(seed)
    config |= {"max_invalid": 1, "max_unlabeled": 1}
    config["checks"] = [check for check in config["checks"] if not isinstance(check.get("against"), dict)]
    config["checks"].append({"metric": "accuracy", "min": 0.5})
    table = joined(table, pl.DataFrame({"label": "1", "prediction": "1", "old": "1", "weight": 1}))
    by_value = gate(table, AS_OF, **config).findings
    config["evidence"] = config["evidence"] | {"decide_by": "interval"}
    for plain, row in zip(by_value.to_dicts(), gate(table, AS_OF, **config).findings.to_dicts(), strict=True):
        assert row["message"].endswith(".")
        if plain["status"] == "inconclusive":
            assert (row["status"], row["reason"]) == ("inconclusive", plain["reason"])
            continue
        high = float("inf") if row["high"] is None else round(row["high"], 12)
        inside = (row["min"] is None or round(row["low"], 12) >= row["min"]) and (
            row["max"] is None or high <= row["max"]
        )
        assert (row["status"] == "passed") == inside
        assert row["status"] == plain["status"] or row["reason"] == "uncertain"
