"""Doubts about tonight's rows, beside those of earlier nights."""

import json
from collections.abc import Callable, Iterator, Sequence
from itertools import groupby
from typing import Any

import polars as pl

from segmentgate.config.doubts import Doubt
from segmentgate.gate.acceptance import LISTED
from segmentgate.gate.nights.feed import MEASURES, Watch, is_accepted
from segmentgate.gate.nights.past import Nights, Past
from segmentgate.gate.nights.repeats import largest_segments, repeated
from segmentgate.gate.origin import TELLING_ROWS, Origin
from segmentgate.metrics.measurements import Measurements, defined
from segmentgate.phrases import plural, quoted, segment_name, shortened

KINDS = ("feed_shrank", "vanished_segment", "repeated_input")
# One more record counts the rest, and readers then see them all.
_MOST_RECORDS = LISTED - 1
_CHECK_FEED = "Check that the feed is whole. Accepting it in one run makes that night the new normal."
_CHECK_DAY = "Check that the day's own rows were written."

_Facts = Callable[[dict[str, Any]], str]


def feed_doubts(past: Past, measured: Measurements) -> list[Doubt]:
    return night_doubts(past.nights, measured, past.origins)


def night_doubts(nights: Nights | None, measured: Measurements, origins: Sequence[Origin]) -> list[Doubt]:
    if nights is None:
        return []
    watch = Watch(nights, measured)
    copies = list(_copied_files(nights, origins))
    return [*_losses(watch), *(copies or _repeated_counts(watch, origins))]


def usual_prevalence(nights: Nights | None, measured: Measurements) -> pl.Series | None:
    """For each segment by its `id`: its share of positives on earlier nights, or null where it has had none."""
    if not nights:
        return None
    tonight = Watch(nights, measured).tonight
    known = tonight.segments.select("segment", prevalence=defined(tonight.volumes.prevalence))
    return measured.segments.select("segment").join(known, "segment", "left", maintain_order="left")["prevalence"]


def _losses(watch: Watch) -> Iterator[Doubt]:
    """A segment must not stop failing, or stop being checked, by dropping out of the feed."""
    tonight = watch.tonight

    def shrinkage(loss: dict[str, Any]) -> str:
        if not loss["shrunk"]:
            return disappearance(loss)
        measure = tonight.short[loss["row"]].argmax()
        count, usual = int(loss[MEASURES[measure]]), tonight.usual[loss["row"], measure]
        since = f" It has been short since the run of {loss['lost_since']}." if loss["lost_since"] else ""
        noun = MEASURES[measure].removesuffix("s")
        return f"{_name(loss)} has {plural(count, noun)}, where about {usual:,.0f} or more are usual.{since}"

    def disappearance(loss: dict[str, Any]) -> str:
        return f"{_name(loss)} failed in the run of {loss['failed_on']}, and no row of this run is there."

    losses = watch.losses.filter(~pl.col("settled"))
    still_open, accepted = losses.filter(~is_accepted()), losses.filter(is_accepted())
    yield from _open("feed_shrank", still_open.filter("shrunk"), shrinkage)
    yield from _open("vanished_segment", still_open.filter("vanished"), disappearance)
    # A loss that is accepted is shown once, under the doubt that the config names.
    yield from _accepted("feed_shrank", accepted.filter(feed_shrank=True), shrinkage)
    yield from _accepted("vanished_segment", accepted.filter(feed_shrank=False), disappearance)


def _open(kind: str, losses: pl.DataFrame, facts: _Facts) -> Iterator[Doubt]:
    for loss in _widest(losses):
        yield Doubt(kind, f"{facts(loss)} {_CHECK_FEED}", _subject(loss))
    if (more := losses.height - _MOST_RECORDS) > 0:
        began = {"value": losses["value"][0]} if losses["value"].n_unique() == 1 else {}
        yield Doubt(kind, f"The same holds for {plural(more, 'more segment')}. {_CHECK_FEED}", began)


def _accepted(kind: str, losses: pl.DataFrame, facts: _Facts) -> Iterator[Doubt]:
    more = losses.height - _MOST_RECORDS
    for number, loss in enumerate(_widest(losses)):
        rest = f" The same holds for {plural(more, 'segment')} not listed." if more > 0 and not number else ""
        yield Doubt(kind, f"{facts(loss)} That is the new normal.{rest}", _subject(loss))


def _subject(loss: dict[str, Any]) -> dict[str, Any]:
    return {"where": json.loads(loss["segment"]), "value": loss["value"]}


def _widest(losses: pl.DataFrame) -> list[dict[str, Any]]:
    """Accepting a segment accepts its crossings too."""
    width = pl.col("segment").str.count_matches('":', literal=True)
    return losses.sort(width, "segmentation", "segment").head(_MOST_RECORDS).to_dicts()


def _name(loss: dict[str, Any]) -> str:
    segment = json.loads(loss["segment"])
    return f'"{shortened(segment_name(segment))}"' if segment else "The table"


def _copied_files(nights: Nights, origins: Sequence[Origin]) -> Iterator[Doubt]:
    earlier = [*origins, *(origin for run in nights.recent for origin in run.origins)]
    copies = {copy.path: copy for other in earlier for origin in origins for copy in origin.copies_of(other)}
    if sum(copy.rows for copy in copies.values()) < TELLING_ROWS:
        return
    for partition, group in groupby(sorted(copies.values()), lambda copy: copy.partition):
        first, *others = own = list(group)
        rows, path, original = sum(copy.rows for copy in own), shortened(first.path), shortened(first.original)
        more = f", and {plural(len(others), 'more file')} there repeat others" if others else ""
        facts = f"{path} is a copy of {original}{more}, so {plural(rows, 'row')} are another day's. {_CHECK_DAY}"
        yield Doubt("repeated_input", facts, {"path": partition if others else first.path})


def _repeated_counts(watch: Watch, origins: Sequence[Origin]) -> Iterator[Doubt]:
    def is_apart(other: Origin) -> bool:
        return all(own.window and other.window and other.window[2] < own.window[1] for own in origins)

    candidates = [run for run in watch.nights.recent if all(map(is_apart, run.origins))]
    if not candidates or watch.measured.counts.cells[()]["rows"].sum() < TELLING_ROWS:
        return
    segments = largest_segments(watch.cells)
    runs = [(run, cells) for run in candidates if (cells := run.cells(segments)) is not None]
    tonight = watch.cells.filter(pl.col("segment").is_in(segments.implode()))
    if runs and (found := next(repeated(tonight, [cells for _, cells in runs]), None)):
        (run, _), rows = runs[found[0]], found[1]
        yield Doubt(
            "repeated_input",
            f"The counts of {plural(rows, 'row')} are those of the run {quoted([run.id])}, in too many cells for "
            f"chance. {_CHECK_DAY}",
            {"path": run.folder},
        )
