"""What changed against the baseline, in words."""

import polars as pl

from segmentgate.gate.assessment import Assessment
from segmentgate.metrics.changes import Changes
from segmentgate.metrics.registry import METRICS
from segmentgate.metrics.shifts import Shift
from segmentgate.phrases import decimal, shortened
from segmentgate.reports.names import listed, names_of, with_class

# A change of less than this many points would be printed as 0.
_LEAST_POINTS = 0.05
_MOST_SHIFTS = 3


def baseline_sentences(result: Assessment, changes: Changes, most: int) -> tuple[list[str], int]:
    """With the `most` largest drops, and how many more there are."""
    sentences = _why_it_moved(result, min(most, _MOST_SHIFTS))
    if changes.rows is not None and changes.rows.height:
        _, gained, lost = changes.rows.row(0)
        sentences.append(f"Of the rows where the two differ, {gained:,} were gained and {lost:,} lost.")
    worse = changes.worse
    for name, drop in zip(names_of(result, worse["id"].head(most)), worse.head(most).to_dicts(), strict=True):
        sentences.append(
            f"{name}: {drop['metric']} went from {decimal(drop['baseline'])} to "
            f"{decimal(drop['value'])} (support {drop['support']:,}){'' if drop['sure'] else ', within chance'}."
        )
    if not result.config.labelled:
        sentences += _rates_then_and_now(result, most)
    elif not changes.metrics.height:
        sentences.append("No metric could be compared.")
    elif not worse.height:
        sentences.append(f"No segment is worse in {', '.join(changes.metrics['metric'].unique(maintain_order=True))}.")
    for word, segments in (("Appeared", changes.appeared), ("Vanished", changes.vanished)):
        if segments:
            sentences.append(f"{word}: {listed(result, segments)}.")
    return sentences, max(worse.height - most, 0)


def _rates_then_and_now(result: Assessment, most: int) -> list[str]:
    """Without labels no change is better or worse, so the largest are given, after the whole table's."""
    rates = result.metrics.filter(metric="selection_rate").drop_nulls(["value", "baseline"])
    largest = rates.sort(pl.col("id") != 0, -(pl.col("value") - pl.col("baseline")).abs(), maintain_order=True)
    shown = largest.head(most).collect()
    figures = shown.select(result.measured.classes.name(pl.col("class")), "baseline", "value").rows()
    return [
        f"{with_class(name, class_name)}: selection_rate went from {decimal(then)} to {decimal(now)}."
        for name, (class_name, then, now) in zip(names_of(result, shown["id"]), figures, strict=True)
    ]


def _why_it_moved(result: Assessment, most: int) -> list[str]:
    """For each metric that moved, by the segmentation whose mix explains most."""
    best: dict[tuple[str, str | None], Shift] = {}
    for shift in sorted(result.shifts, key=lambda shift: -abs(shift.mix)):
        if 100 * max(abs(shift.within), abs(shift.mix)) >= _LEAST_POINTS:
            best.setdefault((shift.metric, shift.class_name), shift)
    largest = sorted(best.values(), key=lambda shift: -abs(shift.within + shift.mix))
    return [_shift_sentence(result, shift) for shift in largest[:most]]


def _shift_sentence(result: Assessment, shift: Shift) -> str:
    change, mix = round(100 * (shift.within + shift.mix), 1), round(100 * shift.mix, 1)
    within = round(change - mix, 1)
    subject = shift.metric.capitalize() + (f" of class {shortened(shift.class_name)}" if shift.class_name else "")
    moved = f"{'fell' if change < 0 else 'rose'} {abs(change):g} point{'' if abs(change) == 1 else 's'}"
    lead = f"{subject} {moved if change else 'held'}"
    if not mix:
        return f"{lead}, all within segments."
    cause = _cause(result, shift)
    if not within:
        return f"{lead}, all because {cause}."
    if mix * within > 0:
        return f"{lead}: {abs(mix):g} because {cause}, and {abs(within):g} within segments."
    return f"{lead}: {mix:+g} because {cause}, and {within:+g} within segments."


def _cause(result: Assessment, shift: Shift) -> str:
    """The segment whose share did most to move the mix."""
    mover = shift.segments.sort(pl.col("mix") * shift.mix, descending=True).row(0, named=True)
    share = METRICS[shift.metric].share(result.config.task)
    return (
        f"{listed(result, [mover['id']])} {'grew' if mover['now'] > mover['before'] else 'shrank'} "
        f"from {mover['before']:.0%} to {mover['now']:.0%} of the {share.noun if share else 'rows'}"
    )
