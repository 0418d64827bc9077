"""The command that writes the rows behind a failed finding."""

import json
import re
import shlex
import zlib
from collections.abc import Mapping
from typing import Any

import polars as pl

from segmentgate.gate.assessment import Assessment
from segmentgate.phrases import printable
from segmentgate.plan.classes import Positive
from segmentgate.plan.columns import key
from segmentgate.rows.wrong_rows import DEFAULT_LIMIT, Asked

# The metrics that wrong answers decide, each with the one kind that does, if it is only one.
_KINDS: dict[str, str | None] = {
    **dict.fromkeys(("recall", "fnr", "npv"), "fn"),
    **dict.fromkeys(("precision", "fpr", "specificity"), "fp"),
    **{f"{mean}_recall": "fn" for mean in ("macro", "weighted", "micro")},
    **{f"{mean}_precision": "fp" for mean in ("macro", "weighted", "micro")},
    **dict.fromkeys(("f1", "f2", "f0_5", "macro_f1", "weighted_f1", "micro_f1", "cost", "lr_positive", "lr_negative")),
    **dict.fromkeys(("accuracy", "balanced_accuracy", "mcc", "kappa")),
    "lost_rate": "lost",
}
_NAME_WIDTH = 40
_COMMAND_WIDTH = 1_500
# Where a tag, a link or an image would start, if a reader of Markdown did not know a block of code.
_MARKUP = re.compile(r"(?<=<)(?=[A-Za-z/!?])|(?<=\])(?=\()")


def row_command(result: Assessment, finding: Mapping[str, Any]) -> str | None:
    """None where no command gives just the rows that the finding counts."""
    rereading = result.run.rereading
    if not (rereading and (asked := _asked(result, finding))):
        return None
    if not (rows := _most_rows(result, asked)):
        return None
    words = ["segmentgate", "errors", *rereading.arguments]
    for name, value in asked.segment.items():
        words += ["--segment", f"{name}={value or ''}"]
    words += ["--class", asked.class_name] if asked.class_name else []
    words += ["--kind", asked.kind] if asked.kind else []
    words += ["--limit", str(rows)] if rows > DEFAULT_LIMIT else []
    return as_command([*words, "--to", _file_name(asked) + rereading.ending])


def as_command(words: list[str]) -> str | None:
    """None if it cannot be printed as it must be typed."""
    command = _MARKUP.sub("''", shlex.join(words))
    return command if printable(command, _COMMAND_WIDTH) == command else None


def _asked(result: Assessment, finding: Mapping[str, Any]) -> Asked | None:
    check = result.config.checks[finding["number"]]
    if finding["status"] != "failed" or check.metric not in _KINDS or check.at or (finding["pooled_runs"] or 1) > 1:
        return None
    whole = result.measured.counts.cells[()]
    if not check.weighted and whole["rows"].sum() != whole["support"].sum():  # It counts rows of weight 0.
        return None
    segment = json.loads(finding["segment"])
    if any("=" in name for name in segment):
        return None
    return Asked(segment, _KINDS[check.metric], finding["class"])


def _most_rows(result: Assessment, asked: Asked) -> int:
    """Their number or, for sets of classes, that of all the segment's wrong rows."""
    config = result.config
    tables = result.measured.counts.cells
    cells = next(table for columns, table in tables.items() if set(columns) == set(asked.segment))
    cells = cells.filter(True, *(pl.col(key(name)).eq_missing(value) for name, value in asked.segment.items()))
    positive = Positive(config.positive, config.case_sensitive)
    is_wrong = (Asked() if config.multilabel else asked).of_cells(positive, binary=config.binary)
    return int(cells.filter(is_wrong)["support"].sum())


def _file_name(asked: Asked) -> str:
    """One for each finding, since no file is written over."""
    parts = [*(f"{name}-{value or 'null'}" for name, value in asked.segment.items()), asked.class_name, asked.kind]
    name = "-".join(filter(None, ["misses", *parts]))
    plain = re.sub(r"[^A-Za-z0-9_-]+", "_", name)[:_NAME_WIDTH]
    return name if plain == name else f"{plain}-{zlib.crc32(name.encode(errors='replace')) % 0x10000:04x}"
