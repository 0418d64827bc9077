"""Tables and shortcuts that the tests share."""

import json
from dataclasses import dataclass
from pathlib import Path

import polars as pl

import segmentgate

ROOT = Path(__file__).parent.parent
RECALL_FLOOR = [{"metric": "recall", "min": 0.5}]


def outcomes(tp=0, fp=0, fn=0, tn=0, **constants):
    """A binary table with this confusion matrix, and further columns that each hold one value."""
    pairs = [(1, 1)] * tp + [(0, 1)] * fp + [(1, 0)] * fn + [(0, 0)] * tn
    table = pl.DataFrame(pairs, {"label": pl.Int64, "prediction": pl.Int64}, orient="row")
    return table.with_columns(**{name: pl.lit(value) for name, value in constants.items()})


def joined(*tables):
    return pl.concat(tables, how="diagonal_relaxed")


def with_defaults(config):
    """Most tests' tables are tiny, so any support is enough. With `min_support: None` it stays unset."""
    evidence = config.get("evidence", {})
    if isinstance(evidence, dict):
        evidence = {key: value for key, value in ({"min_support": 1} | evidence).items() if value is not None}
    return {"checks": RECALL_FLOOR} | config | {"evidence": evidence}


def gate(table, as_of=None, **config):
    """`segmentgate.evaluate`, with a floor of 0.5 on recall unless the config has checks."""
    table = pl.DataFrame(table, strict=False) if isinstance(table, dict) else table
    return segmentgate.evaluate(table, with_defaults(config), as_of=as_of, report_only=True)


def rows_of(frame, segment):
    """The rows of `Result.metrics` or `Result.findings` that belong to a segment."""
    return [row for row in frame.to_dicts() if json.loads(row["segment"]) == segment]


def measured(result, metric, class_name=None, **segment):
    (row,) = rows_of(result.metrics.filter(pl.col("class").eq_missing(class_name), metric=metric), segment)
    return row


def value(result, metric, class_name=None, **segment):
    return measured(result, metric, class_name, **segment)["value"]


def finding(result, **segment):
    (row,) = rows_of(result.findings, segment)
    return row


def strict_json(path):
    def refuse(constant):
        raise ValueError(f"{path} holds {constant}")

    return json.loads(Path(path).read_bytes(), parse_constant=refuse)


@dataclass
class Outcome:
    """How a command ended."""

    code: int
    stdout: str
    stderr: str

    def expect(self, code, *phrases):
        """Hold the exit code, and each phrase of the error message."""
        assert self.code == code, self.stdout + self.stderr
        assert "Traceback" not in self.stderr
        for phrase in phrases:
            assert phrase in self.stderr
        return self
