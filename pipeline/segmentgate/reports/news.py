"""What changed, in words: since the last run, and against the baseline."""

import polars as pl

from segmentgate.gate.assessment import Assessment
from segmentgate.gate.findings import standing
from segmentgate.metrics.registry import METRICS
from segmentgate.metrics.shifts import Shift
from segmentgate.phrases import shortened

# A change of less than this many points would be printed as 0.
_LEAST_POINTS = 0.05
_DENOMINATORS = {frozenset(("tp", "fn")): "positives", frozenset(("fp", "tn")): "negatives"}
_DENOMINATORS |= {frozenset(("tp", "fp")): "rows selected", frozenset(("fn", "tn")): "rows not selected"}


def since_last_run(result: Assessment) -> str | None:
    """Of the findings that block or warn. Those that are allowed come and go by chance."""
    news = result.news
    if not (news and news.last_day):
        return None
    telling = result.findings.filter(standing().is_in(["failed", "inconclusive", "warning"]))
    old = telling.filter(~pl.col("new"))
    oldest = f"{'the oldest ' if old['since'].n_unique() > 1 else ''}since {old['since'].min()!s}"
    parts = {
        f"{telling.height - old.height:,} new": telling.height - old.height,
        f"{news.mended.height:,} resolved": news.mended.height,
        f"{old.height:,} ongoing, {oldest}": old.height,
        f"{news.vanished:,} no longer judged": news.vanished,
    }
    listed = "; ".join(part for part, count in parts.items() if count)
    return f"Since the run of {news.last_day}: {listed or 'nothing new'}."


def resolved(result: Assessment, most: int) -> list[str]:
    rows = result.news.mended.head(most).select("name", "class", "check").rows() if result.news else []
    return [
        f"{shortened(name)}{f', class {shortened(class_name)}' if class_name else ''} now meets {shortened(check)}."
        for name, class_name, check in rows
    ]


def why_it_moved(result: Assessment, most: int) -> list[str]:
    """For each metric that moved, by the segmentation whose mix explains most."""
    best: dict[tuple[str, str | None], Shift] = {}
    for shift in sorted(result.shifts, key=lambda shift: -abs(shift.mix)):
        if 100 * max(abs(shift.within), abs(shift.mix)) >= _LEAST_POINTS:
            best.setdefault((shift.metric, shift.class_name), shift)
    largest = sorted(best.values(), key=lambda shift: -abs(shift.within + shift.mix))
    return [_sentence(result, shift) for shift in largest[:most]]


def _sentence(result: Assessment, shift: Shift) -> str:
    change = round(100 * (shift.within + shift.mix), 1)
    mix = round(100 * shift.mix, 1)
    subject = shift.metric.capitalize() + (f" of class {shortened(shift.class_name)}" if shift.class_name else "")
    moved = f"{'fell' if change < 0 else 'rose'} {abs(change):g} point{'' if abs(change) == 1 else 's'}"
    lead = f"{subject} {moved if change else 'held'}"
    if not mix:
        return f"{lead}, all within segments."
    mover = shift.segments.sort(pl.col("mix") * mix, descending=True).row(0, named=True)
    share = METRICS[shift.metric].share(result.config.task)
    whose = _DENOMINATORS.get(frozenset((*share.part, *share.rest) if share else ()), "rows")
    cause = (
        f"{shortened(result.segments['name'][mover['id']])} {'grew' if mover['now'] > mover['before'] else 'shrank'} "
        f"from {mover['before']:.0%} to {mover['now']:.0%} of the {whose}"
    )
    within = round(change - mix, 1)
    if not within:
        return f"{lead}, all because {cause}."
    if mix * within > 0:
        return f"{lead}: {abs(mix):g} because {cause}, and {abs(within):g} within segments."
    return f"{lead}: {mix:+g} because {cause}, and {within:+g} within segments."
