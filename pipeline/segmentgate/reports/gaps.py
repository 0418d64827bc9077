"""Fairness gaps in words. A wide gap between a few cases says little, so it never leads and is always marked."""

from segmentgate.gate.assessment import Assessment
from segmentgate.metrics.fairness import Fairness, Gap
from segmentgate.phrases import decimal, plural, segmentation_name, shortened
from segmentgate.reports.names import listed, name_of, with_class

FEW_CASES = 30
_MARK = "*"


def widest_first(result: Assessment, most: int) -> list[Fairness]:
    """The summaries in which something could be compared."""
    if not result.config.labelled:  # The table of selections says it all.
        return []
    compared = [summary for summary in result.fairness if _widest(summary).difference is not None]
    return sorted(compared, key=lambda summary: _weight(_widest(summary)), reverse=True)[:most]


def _widest(summary: Fairness) -> Gap:
    return max(summary.gaps.values(), key=_weight)


def _weight(gap: Gap) -> tuple[bool, bool, float]:
    return gap.difference is not None, not _rests_on_few(gap), gap.difference or 0


def _rests_on_few(gap: Gap) -> bool:
    return any(end and end.support < FEW_CASES for end in (gap.lowest, gap.highest))


def title(summary: Fairness) -> str:
    return with_class(shortened(segmentation_name(summary.segmentation)), summary.class_name)


def figure(gap: Gap) -> str:
    return decimal(gap.difference, 2) + (_MARK if _rests_on_few(gap) else "")


def footnotes(summaries: list[Fairness]) -> list[str]:
    marked = any(_rests_on_few(gap) for summary in summaries for gap in summary.gaps.values())
    return [f"{_MARK} One end of the gap has fewer than {FEW_CASES} cases."] if marked else []


def ends(result: Assessment, gap: Gap) -> str:
    if not (gap.lowest and gap.highest):
        return f"Fewer than two segments have a {gap.metric} to compare."
    low, high = (f"{decimal(end.value, 2)} ({name_of(result, end.id)})" for end in (gap.lowest, gap.highest))
    cases = f"{gap.lowest.support:,} and {plural(gap.highest.support, 'case')}"
    return f"{gap.metric} from {low} to {high}, on {cases}{': too few to rely on' if _rests_on_few(gap) else ''}."


def widest_ends(result: Assessment, summary: Fairness) -> str:
    gap = _widest(summary)
    left_out = f" Left out for lack of support: {listed(result, gap.left_out, 2)}." if gap.left_out else ""
    return ends(result, gap) + left_out


def left_out_of(result: Assessment, summary: Fairness) -> str:
    """The segments that had too little support for one of the gaps."""
    return listed(result, sorted(set().union(*(gap.left_out for gap in summary.gaps.values()))))
