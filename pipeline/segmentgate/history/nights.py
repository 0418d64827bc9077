"""What earlier nights tell of the feed. A night usually reads the last run's feed.parquet, and no more."""

from collections.abc import Callable, Iterator, Sequence
from datetime import date
from functools import cache, partial
from itertools import accumulate

import polars as pl

from segmentgate.config.model import Config
from segmentgate.gate.nights.feed import day_of, failed_in, volumes_in
from segmentgate.gate.nights.past import Night, Nights, RecentRun
from segmentgate.gate.nights.volumes import NIGHTS
from segmentgate.history.streaks import finished_run
from segmentgate.plan.columns import CONFUSION
from segmentgate.runs import Run
from segmentgate.store.count_key import CountKey, count_key
from segmentgate.store.files import Folder, read_ahead
from segmentgate.store.history import Entry
from segmentgate.store.manifest import COUNTS, MANIFEST, DamagedError
from segmentgate.store.places import AnyHistory, history_of_run
from segmentgate.store.saved import SavedRun

FEED = "feed.parquet"
# A search for runs of the same rows gives up after so many finished runs of other rows.
_REACH = 8 * NIGHTS
# With the filter and the window, these decide how many rows and positives there are. No key of the model does.
_OF_VOLUME = ("labels", "task", "positive", "repeats", "recode.label", "labels.present", "labels.absent")

_Opener = Callable[[Folder], SavedRun | None]


def earlier_nights(config: Config, run: Run) -> Nights | None:
    if not config.history:
        return None
    history, today = history_of_run(config.history, run.started_at), str(run.as_of)
    entries = [entry for entry in history.in_order() if entry.as_of]
    earlier = [entry for entry in entries if entry.as_of < today and entry.id != run.id]
    opened = cache(_opened)
    feed, since_feed = _last_feed(earlier, config, opened)
    todays = _alike([entry for entry in entries if entry.as_of == today], config, opened)
    accepted = [table.filter("accepted")["segment"] for _, saved in todays if (table := _feed(saved)) is not None]
    recent = list(_recent(history, earlier, opened)) if config.window else []
    return Nights(run.as_of, feed, since_feed, pl.concat([pl.Series(dtype=pl.String), *accepted]), recent)


def _last_feed(earlier: Sequence[Entry], config: Config, opened: _Opener) -> tuple[pl.DataFrame | None, list[Night]]:
    """A run's table holds all the nights before it, unless one of those was run again afterwards."""
    newest_so_far = dict(zip(earlier, accumulate((entry.started_at for entry in earlier), max), strict=True))
    nights: list[Night] = []
    # The oldest table so far, and how many of the nights follow it.
    stale: tuple[pl.DataFrame | None, int | None] = None, None
    for entry, saved in _alike(earlier, config, opened):
        if nights and entry.as_of == str(nights[-1].as_of):
            continue
        if (feed := _feed(saved)) is not None:
            if entry.started_at == newest_so_far[entry]:
                return feed, nights[::-1]
            stale = feed, len(nights)
        if night := _night(saved, date.fromisoformat(entry.as_of), feed):
            nights.append(night)
        if len(nights) > (NIGHTS - 1 if stale[0] is None else _REACH):
            break
    return stale[0], nights[: stale[1]][::-1]


def _alike(entries: Sequence[Entry], config: Config, opened: _Opener) -> Iterator[tuple[Entry, SavedRun]]:
    """From the latest, the finished runs that chose their rows as this one does."""
    mine, others = _selection(count_key(config), config), 0
    for entry in reversed(entries):
        if not (saved := opened(entry.folder)):
            continue
        if _selection(saved.key, saved.config) == mine:
            yield entry, saved
        elif (others := others + 1) == _REACH:
            return


def _selection(key: CountKey, config: Config) -> list[object]:
    kept = {column: (values, key["derive"].get(column)) for column, values in key["filter"].items()}
    return [kept, config.window and config.window.days, *map(key.get, _OF_VOLUME)]


def _opened(folder: Folder) -> SavedRun | None:
    """None for an error, which says nothing of the feed, and where what the run counted cannot be told."""
    try:
        saved = finished_run(folder)
        return saved if saved and saved.config else None
    except DamagedError:
        return None


def _feed(saved: SavedRun) -> pl.DataFrame | None:
    """None for a run of an earlier release, and for damage. Its counts then stand in."""
    try:
        return saved.table(FEED).collect() if saved.holds(FEED) else None
    except DamagedError:
        return None


def _night(saved: SavedRun, as_of: date, feed: pl.DataFrame | None) -> Night | None:
    day = day_of(saved.config, as_of)
    if feed is not None:
        failed, accepted = feed.filter(failed_on=str(as_of))["segment"], feed.filter("accepted")["segment"]
        return Night(as_of, day, feed.drop_nulls("rows"), failed, accepted)
    try:
        findings = saved.table("findings.parquet").select("segment", "status", "severity", "support").collect()
        return Night(as_of, day, volumes_in(saved.stored(CONFUSION), saved.config), failed_in(findings))
    except DamagedError:
        return None


def _recent(history: AnyHistory, earlier: Sequence[Entry], opened: _Opener) -> Iterator[RecentRun]:
    """The last finished run of each of the last days."""
    days: set[str] = set()
    read_ahead((entry.folder for entry in earlier[-NIGHTS:]), MANIFEST, COUNTS)
    for entry in reversed(earlier):
        if entry.as_of not in days and (saved := opened(entry.folder)):
            days.add(entry.as_of)
            yield RecentRun(entry.id, str(history.entry(entry.id)), saved.origins, partial(_cells, saved))
            if len(days) == NIGHTS:
                return


def _cells(saved: SavedRun, segments: pl.Series) -> pl.DataFrame | None:
    try:
        return saved.table(COUNTS).filter(pl.col("segment").is_in(segments.implode())).collect()
    except DamagedError:
        return None
