"""What holds of the whole product, whatever the table and the policy."""

import random
from itertools import groupby

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from segmentgate import InputError
from tests.gate.random_cases import AS_OF, random_case
from tests.support import gate

pytestmark = pytest.mark.usefixtures("quick_judge")
DOUBTS = ["selective_labels", "unanswered_rows", "thin_pass", "unexpected_undefined", "unlabeled_segment"]


def judged(seed):
    """The first case from this seed on that is not refused, with its result."""
    _, table, config = random_case(seed)
    config["checks"][0]["severity"] = "error"
    if seed % 3:  # Most random policies fail, and a law must meet passes too.
        config |= {"require": {}, "max_invalid": 1, "max_unlabeled": 1}
        config["checks"][0] = {"metric": "accuracy", "min": 0.05, "segments": [[]], "severity": "error"}
        config["checks"][1:] = [check | {"severity": "warning"} for check in config["checks"][1:]]
    if seed % 2:
        config["evidence"] |= {"decide_by": "interval"}
    try:
        return table, config, gate(table, AS_OF, **config)
    except InputError:
        return judged(seed + 600)


@pytest.mark.parametrize("seed", range(12))
def test_a_warning_never_changes_a_verdict(seed):
    table, config, result = judged(seed)
    blocking = [check for check in config["checks"] if check["severity"] == "error"]
    hopeless = {"name": "hopeless", "metric": "accuracy", "min": 1, "max": 1, "severity": "warning"}
    for checks in (blocking, [hopeless, *config["checks"]]):
        assert gate(table, AS_OF, **config | {"checks": checks}).verdict == result.verdict


def test_more_doubt_never_turns_a_failure_into_a_pass():
    """From the most doubt to the least, a verdict stays, or goes from inconclusive to passed."""
    seen = set()
    for seed in range(12):
        table, config, _ = judged(seed)
        config["evidence"] |= {"min_support": None}
        lighter = ({}, {"accept": DOUBTS}, {"strict": False})
        verdicts = (gate(table, AS_OF, **config, **keys).verdict for keys in lighter)
        seen.add(tuple(verdict for verdict, _ in groupby(verdicts)))
    assert seen == {("failed",), ("inconclusive",), ("passed",), ("inconclusive", "passed")}


@pytest.mark.parametrize("seed", range(24, 30))
def test_every_split_of_the_rows_agrees(project, seed):
    """tests/counting/test_engines.py holds the engines to each other."""
    table, config, whole = judged(seed)
    chance = random.Random(seed)
    parts = table.sample(fraction=1, shuffle=True, seed=seed).with_columns(
        part=pl.Series(chance.choices(range(3), k=table.height))
    )
    for (number,), part in parts.partition_by("part", as_dict=True, include_key=False).items():
        project.write(f"parts/{number}.parquet", part)
    split = gate(project.folder / "parts", AS_OF, **config)
    assert split.verdict == whole.verdict
    assert_frame_equal(split.findings, whole.findings)
    assert_frame_equal(split.metrics, whole.metrics)
