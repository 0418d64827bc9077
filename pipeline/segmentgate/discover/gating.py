"""What to add to the config so that the gate stops on the weak segments. The gate itself is asked whether it would."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date

from segmentgate.config.checks import Check
from segmentgate.config.fields import Segmentation, loose
from segmentgate.config.model import Config
from segmentgate.config.shaping import Derived
from segmentgate.config.writing import as_section
from segmentgate.counting.counts import Counts
from segmentgate.counting.engines import count
from segmentgate.discover.scope import Where
from segmentgate.discover.tallies import Segment
from segmentgate.discover.weakness import Weakness
from segmentgate.gate.decision import decide, polars_judge
from segmentgate.gate.doubts.passes import Questions
from segmentgate.metrics.measurements import Measurements
from segmentgate.metrics.registry import METRICS
from segmentgate.plan.classes import as_stored
from segmentgate.plan.counting import count_spec
from segmentgate.plan.plan import Plan
from segmentgate.rows.profile import as_written

# How far behind a suggested check lets a segment fall: the first of these that fails the most of those found.
_GAPS = (0.05, 0.02, 0.0)
# The check also covers the small segments beside those found, which must not fail by chance.
_ON_PROOF = {"decide_by": "interval", "allow": ["low_support", "uncertain", "undefined"]}
Written = dict[str, object]


@dataclass(frozen=True)
class Gating:
    # Empty if the config needs nothing more, or nothing would help.
    snippet: str
    # How many of the weak segments would not fail even so.
    tolerated: int
    # Whether the snippet would have a check ask stored runs for segments that they may not have counted.
    outgrows_baseline: bool


def gating(
    found: Sequence[Weakness], where: Where, config: Config, derive: Mapping[str, Derived], as_of: date
) -> Gating:
    """`derive` holds the config's own, and the bins that were made for the search."""
    declared = {frozenset(map(loose, columns)) for columns in config.segments}
    crossings = dict.fromkeys((*where, *weakness.segment) for weakness in found)
    undeclared = [columns for columns in crossings if frozenset(map(loose, columns)) not in declared]
    # Against the baseline, a segment passes by being as weak as it was.
    own = [each for each in config.checks if each.metric == found[0].metric and each.against != "baseline"]
    own = [check for check in own if check.severity == "error" and not check.at]
    base = config.model_copy(
        update={"derive": derive, "segments": (*config.segments, *undeclared), "require": {}, "baseline": None}
    )

    def with_checks(added: list[Written]) -> Config:
        return base.model_copy(update={"checks": (*own, *map(Check.model_validate, added))})

    options = [[], *(_checks(found, where, gap) for gap in _GAPS)]
    counts = count(count_spec(with_checks(options[-1]), as_of, scores=False)).counts
    checks, tolerated = options[0], len(found)
    for option in options:
        if tolerated and (passing := _passing(found, where, with_checks(option), counts, as_of)) < tolerated:
            checks, tolerated = option, passing
    if tolerated == len(found):
        return Gating("", tolerated, False)
    bins = {name for columns in undeclared for name in columns} - config.derive.keys()
    sections = {
        "derive": {name: rule.model_dump(exclude_none=True) for name, rule in derive.items() if name in bins},
        "segments": list(map(as_written, undeclared)),
        "checks": checks,
    }
    snippet = "\n".join(as_section(key, items) for key, items in sections.items() if items)
    return Gating(snippet, tolerated, _outgrows_baseline(config, undeclared))


def _checks(found: Sequence[Weakness], where: Where, gap: float) -> list[Written]:
    metric = found[0].metric
    side, sign = ("max", 1) if METRICS[metric].higher_is_better is False else ("min", -1)
    if not where:
        bound = {f"{side}_difference": sign * gap if gap else 0}
        return [{"metric": metric, "against": "overall", **bound, "evidence": _ON_PROOF}]
    # They lag the rest of their own segment, of which the whole table says nothing.
    return [
        {"metric": metric, "only": {**where, **each.segment}}
        | ({"classes": [each.class_name]} if each.class_name else {})
        | {side: level, "evidence": _ON_PROOF}
        for each in found
        if 0 < (level := round(each.rest + sign * gap, 3)) < 1
    ]


def _passing(found: Sequence[Weakness], where: Where, config: Config, counts: Counts, as_of: date) -> int:
    """How many of them fail no finding that blocks."""
    if not config.checks:
        return len(found)
    measured = Measurements.of(counts, Plan.of(config))
    questions = Questions.of(measured, None)
    measured_checks = [questions.measure_check(number, as_of) for number in range(len(config.checks))]
    failed = decide(measured_checks, polars_judge, strict=False).filter(status="failed", blocking=True)
    segments = map(json.loads, measured.segments["segment"].gather(failed["id"]))
    names = dict(enumerate(measured.classes.names)) if found[0].class_name else {}
    stopped = {
        (_spelled(segment), names.get(number)) for segment, number in zip(segments, failed["class_number"], strict=True)
    }
    return sum((_spelled({**where, **each.segment}), each.class_name) not in stopped for each in found)


def _spelled(segment: Where) -> Segment:
    """The same whether it was typed or counted."""
    return frozenset((column, as_stored(value, text_column=False)) for column, value in segment.items())


def _outgrows_baseline(config: Config, undeclared: Sequence[Segmentation]) -> bool:
    compared = (check for check in config.checks if check.against == "baseline")
    follows_segments = any(not (check.segments or check.only) for check in compared)
    return config.stored_baseline and follows_segments and bool(undeclared)
