"""Fairness gaps in words. A wide gap between a few cases says little, so it never leads and is always marked."""

import polars as pl

from segmentgate.gate.assessment import Assessment
from segmentgate.metrics.fairness import End, Fairness, Gap
from segmentgate.phrases import decimal, plural, segmentation_name, shortened
from segmentgate.reports.figures import of_segments
from segmentgate.reports.names import listed, names_of, with_class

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


def _weight(gap: Gap) -> tuple[bool, int, float]:
    """Gaps that rest on few cases go by their cases, and the others by their width."""
    return gap.difference is not None, min(_cases(gap), FEW_CASES), gap.difference or 0


def _cases(gap: Gap) -> int:
    return min((end.support for end in (gap.lowest, gap.highest) if end), default=FEW_CASES)


def _rests_on_few(gap: Gap) -> bool:
    return _cases(gap) < FEW_CASES


def title(summary: Fairness) -> str:
    return with_class(shortened(segmentation_name(summary.segmentation)), summary.class_name)


def figure(gap: Gap) -> str:
    return decimal(gap.difference, 2) + (_MARK if _rests_on_few(gap) else "")


def footnotes(summaries: list[Fairness]) -> list[str]:
    marked = any(_rests_on_few(gap) for summary in summaries for gap in summary.gaps.values())
    return [f"{_MARK} One end of the gap has fewer than {FEW_CASES} cases."] if marked else []


def ends(result: Assessment, summary: Fairness, gap: Gap) -> str:
    if not (gap.lowest and gap.highest):
        return f"Fewer than two segments have a {gap.metric} to compare."
    sentence = f"{gap.metric} {_span(result, gap.lowest, gap.highest)}"
    if not _rests_on_few(gap):
        return f"{sentence}."
    larger = _larger_segments(result, summary, gap.metric).sort("value", "id")
    if larger.height < 2:
        return f"{sentence}: too few to rely on."
    span = _span(result, End(*larger.row(0)), End(*larger.row(-1)))
    return f"{sentence}: too few to rely on. Among segments with {FEW_CASES} or more, {span}."


def _span(result: Assessment, lowest: End, highest: End) -> str:
    low, high = names_of(result, (lowest.id, highest.id))
    cases = f"{lowest.support:,} and {plural(highest.support, 'case')}"
    return f"from {decimal(lowest.value, 2)} ({low}) to {decimal(highest.value, 2)} ({high}), on {cases}"


def _larger_segments(result: Assessment, summary: Fairness, metric: str) -> pl.DataFrame:
    """Their id, value and support. A tiny segment at each end would otherwise hide a real gap between these."""
    number = result.config.segmentations.index(summary.segmentation)
    sound = result.segments.select("id", "segmentation", "too_many_invalid")
    ids = sound.filter(segmentation=number, too_many_invalid=False)["id"]
    own = of_segments(result.metrics.filter(pl.col("support") >= FEW_CASES, metric=metric), ids)
    if summary.class_name is not None:
        own = own.filter(result.measured.classes.name(pl.col("class")) == summary.class_name)
    return own.select("id", "value", "support").drop_nulls()


def widest_ends(result: Assessment, summary: Fairness) -> str:
    gap = _widest(summary)
    left_out = f" Left out for lack of support: {listed(result, gap.left_out, 2)}." if gap.left_out else ""
    return ends(result, summary, gap) + left_out


def left_out_of(result: Assessment, summary: Fairness) -> str:
    """The segments that had too little support for one of the gaps."""
    return listed(result, sorted(set().union(*(gap.left_out for gap in summary.gaps.values()))))
