"""The stages in order: count, recall, assess. The command and `evaluate` both go through here."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import date
from typing import Any

from segmentgate.config.doubts import Doubt
from segmentgate.config.model import Config
from segmentgate.counting.engines import count
from segmentgate.errors import InputError
from segmentgate.gate.acceptance import open_doubts
from segmentgate.gate.assessment import Assessment, assess
from segmentgate.gate.data.checks import check_data
from segmentgate.gate.doubts.feed import KINDS, night_doubts
from segmentgate.gate.nights.feed import Watch
from segmentgate.gate.nights.past import Past
from segmentgate.gate.nights.worsening import with_worsening
from segmentgate.gate.notices import reading_notices
from segmentgate.gate.origin import Origin
from segmentgate.history.nights import FEED, earlier_nights
from segmentgate.history.pooling import baseline_counts, pooled
from segmentgate.history.select import recall
from segmentgate.metrics.measurements import Measurements
from segmentgate.phrases import quoted
from segmentgate.plan.counting import count_spec
from segmentgate.plan.plan import Plan
from segmentgate.rows.row_sources import Frames
from segmentgate.rows.stream import Progress
from segmentgate.runs import Run
from segmentgate.sources.memory import rereadable
from segmentgate.store.saved import SavedRun


def assess_rows(
    config: Config, run: Run, data: Any = None, progress: Progress | None = None, second: Frames | None = None
) -> Assessment:
    earlier = baseline_counts(config)
    data, second = rereadable(data), {name: rereadable(table) for name, table in (second or {}).items()}
    checked = check_data(config, run.as_of, data, second)
    counted = count(count_spec(config, run.as_of), data, progress, second)
    origins = [Origin.of(run, config, counted)]
    past, earlier, left_out = recall(config, run, counted.counts, origins, earlier)
    past = replace(past, nights=earlier_nights(config, run), origins=origins)
    remarks = [*reading_notices(counted), *left_out]
    return _remembering(assess(counted.counts, config, run, origins, earlier, remarks, past, checked), past)


def assess_saved(saved: Sequence[SavedRun], config: Config, run: Run) -> Assessment:
    if config.data_checks:
        raise InputError(
            f"{config.place('data_checks', 0)}: `judge` has no rows, so it cannot judge `data_checks`. "
            "Give it a config without them, or use `run`."
        )
    counts, origins, remarks = pooled(saved, config)
    past, earlier, left_out = recall(config, run, counts, origins, baseline_counts(config))
    of_feeds = [doubt for each in saved for doubt in _feed_doubts(each, config, alone=len(saved) == 1)]
    return _remembering(assess(counts, config, run, origins, earlier, [*remarks, *of_feeds, *left_out], past), past)


def _remembering(result: Assessment, past: Past) -> Assessment:
    """With what the next night is to be compared with."""
    if not result.news:
        return result
    findings = with_worsening(result.findings, past.last, result.config, result.run.as_of)
    feed = Watch(past.nights, result.measured).carried(findings) if past.nights else None
    return replace(result, findings=findings, news=replace(result.news, feed=feed))


def _feed_doubts(saved: SavedRun, config: Config, *, alone: bool) -> list[Doubt]:
    """Those that the run left open, and those that it would raise on its own day with this config's history and checks.

    Among many runs, one that watched its feed itself is taken at its word.
    """
    stored = [doubt for doubt in saved.doubts if doubt.kind in KINDS]
    found, about = open_doubts(stored), saved.manifest.run
    if saved.manifest.judged:  # What `judge` stored names its runs.
        return found
    run = Run(about.id, about.started_at, date.fromisoformat(about.as_of))
    if config.history and (alone or not saved.holds(FEED)):
        as_run = config.model_copy(update={"filter": saved.config.filter, "window": saved.config.window})
        measured = Measurements.of(saved.counts(config.segmentations, paired=config.paired), Plan.of(as_run))
        known = [(doubt.kind, doubt.subject) for doubt in stored]
        anew = night_doubts(earlier_nights(as_run, run), measured, saved.origins)
        found += [doubt for doubt in anew if (doubt.kind, doubt.subject) not in known]
    return [replace(doubt, facts=f"In the run {quoted([run.id])}: {doubt.facts}") for doubt in found]
