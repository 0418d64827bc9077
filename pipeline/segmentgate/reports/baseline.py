"""What changed against the baseline, in words."""

import json

import polars as pl

from segmentgate.gate.assessment import Assessment
from segmentgate.metrics.changes import Changes
from segmentgate.metrics.registry import METRICS
from segmentgate.metrics.shifts import Shift
from segmentgate.phrases import decimal, percentages, shortened
from segmentgate.reports.names import listed, names_of, with_class
from segmentgate.reports.row_commands import as_command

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


def way_to_the_cause(result: Assessment, changes: Changes) -> tuple[str, str | None] | None:
    """A sentence and a command, after a fall on other rows. The config's segments cannot show what lies behind it."""
    if not result.config.stored_baseline:
        return None
    shares = [name for name, metric in METRICS.items() if metric.share(result.config.task)]
    falls = changes.worse.filter(pl.col("metric").is_in(shares), pl.col("sure") | (pl.col("id") == 0))
    if not falls.height:
        return None
    sentence = "A worse model and a shift in a column that is no segment look alike here."
    fall, day = falls.row(0, named=True), result.baseline_day
    if command := since_command(result, fall["id"], fall["metric"], day):
        return f"{sentence} This tells them apart:", command
    return f"{sentence} `segmentgate discover --since DATE` tells them apart, between two days of a `window`.", None


def since_command(result: Assessment, segment_id: int, metric: str, day: str | None) -> str | None:
    """That which explains a segment's change since the run of that day."""
    config, run = result.config, result.run
    is_searchable = (
        METRICS[metric].share(config.task) and METRICS[metric].uses_prediction and not METRICS[metric].of_pair
    )
    segment = json.loads(result.segments["segment"][segment_id])
    lists = result.measured.counts.list_columns  # `--where` cannot take them.
    segment = {name: value for name, value in segment.items() if name not in lists}
    if not (config.window and day and day < str(run.as_of) and is_searchable) or any("=" in name for name in segment):
        return None
    reading = list(run.rereading.arguments if run.rereading else ("--as-of", str(run.as_of)))
    for flag in {"--baseline", "--baseline-input"}.intersection(reading):  # `discover` has no use for a baseline.
        del reading[(at := reading.index(flag)) : at + 2]
    where = (word for name, value in segment.items() for word in ("--where", f"{name}={value or ''}"))
    return as_command(["segmentgate", "discover", "--since", day, *where, "--metric", metric, *reading])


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
        return f"{lead}, none of it because the segments' shares moved."
    cause = _cause(result, shift)
    if not within:
        return f"{lead}, all because {cause}."
    if mix * within > 0:
        return f"{lead}: {abs(mix):g} because {cause}, and {abs(within):g} for other reasons."
    return f"{lead}: {mix:+g} because {cause}, and {within:+g} for other reasons."


def _cause(result: Assessment, shift: Shift) -> str:
    """The segment whose share did most to move the mix."""
    mover = shift.segments.sort(pl.col("mix") * shift.mix, descending=True).row(0, named=True)
    share = METRICS[shift.metric].share(result.config.task)
    before, now = percentages(mover["before"], mover["now"])
    return (
        f"{listed(result, [mover['id']])} {'grew' if mover['now'] > mover['before'] else 'shrank'} "
        f"from {before} to {now} of the {share.noun if share else 'rows'}"
    )
