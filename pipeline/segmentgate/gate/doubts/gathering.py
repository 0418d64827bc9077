"""The one list of a run's doubts, which `run`, `evaluate`, `judge` and `tune` share."""

from collections.abc import Callable, Iterable, Sequence
from datetime import date

from segmentgate.config.doubts import Doubt
from segmentgate.config.model import Config
from segmentgate.gate.acceptance import with_acceptance
from segmentgate.gate.doubts.baseline import baseline_doubts, compares_with_baseline
from segmentgate.gate.doubts.classes import class_doubts, rests_on_labels
from segmentgate.gate.doubts.scores import rests_on_score, score_doubts
from segmentgate.gate.doubts.segments import segment_doubts
from segmentgate.gate.doubts.selection import selection_doubts
from segmentgate.gate.notices import Notice
from segmentgate.gate.origin import Origin
from segmentgate.metrics.measurements import Measurements

# These are mere notices where the verdict does not depend on what they are about.
_MATTERS: dict[str, Callable[[Doubt, Config], bool]] = {
    "reversed_score": rests_on_score,
    "score_disagrees": rests_on_score,
    "own_baseline": compares_with_baseline,
    "baseline_rows_differ": compares_with_baseline,
    "labels_differ": rests_on_labels,
    "perfect_agreement": rests_on_labels,
}


def table_doubts(measured: Measurements, origins: Sequence[Origin], as_of: date) -> list[Doubt]:
    """Those that hold whatever the threshold is, and whatever the findings say."""
    return [
        *class_doubts(measured),
        *segment_doubts(measured),
        *score_doubts(measured),
        *baseline_doubts(measured, origins),
        *selection_doubts(measured, as_of),
    ]


def sorted_out(remarks: Iterable[Doubt | Notice], measured: Measurements) -> tuple[list[Doubt], list[Notice]]:
    """The doubts, each marked if the config accepts it, and the notices. What is said twice is kept once."""
    doubts: dict[tuple[str, str], Doubt] = {}
    notices = []
    for remark in remarks:
        if isinstance(remark, Notice):
            notices.append(remark)
        elif remark.kind in _MATTERS and not _MATTERS[remark.kind](remark, measured.plan.config):
            notices.append(Notice(remark.kind, remark.facts))
        else:
            doubts.setdefault((remark.kind, str(remark.subject or remark.facts)), remark)
    return with_acceptance(doubts.values(), measured), notices
