"""The stages in order: count, recall, assess. The command and `evaluate` both go through here."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from datetime import date
from typing import Any

from segmentgate.candidates.lineup import Candidate
from segmentgate.candidates.ranking import Contest
from segmentgate.candidates.same_ids import id_digest, refuse_other_ids
from segmentgate.candidates.same_rows import refuse_other_rows
from segmentgate.config.doubts import Doubt
from segmentgate.config.model import Config
from segmentgate.counting.counts import Counts
from segmentgate.counting.engines import Counted, count, count_each
from segmentgate.errors import InputError, naming
from segmentgate.gate.acceptance import open_doubts
from segmentgate.gate.assessment import Assessment, assess
from segmentgate.gate.data.checks import check_data
from segmentgate.gate.data.results import DataChecked
from segmentgate.gate.doubts.feed import KINDS, night_doubts
from segmentgate.gate.nights.feed import Watch
from segmentgate.gate.nights.past import Past
from segmentgate.gate.nights.worsening import with_worsening
from segmentgate.gate.notices import reading_notices
from segmentgate.gate.origin import Origin
from segmentgate.history.nights import FEED, earlier_nights
from segmentgate.history.pooling import baseline_counts, pooled
from segmentgate.history.select import against_last_run, recall
from segmentgate.labelling.choice import Choice, Request, choose
from segmentgate.metrics.measurements import Measurements
from segmentgate.phrases import quoted
from segmentgate.plan.counting import count_spec
from segmentgate.plan.plan import Plan
from segmentgate.rows.row_sources import PREDICTIONS, Frames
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
    return _assessed(count(count_spec(config, run.as_of), data, progress, second), config, run, earlier, checked)


def assess_candidates(
    lineup: Sequence[Candidate],
    run: Run,
    progress: Progress | None = None,
    second: Frames | None = None,
    outputs: Mapping[str, str] | None = None,
) -> Contest:
    """Each as `assess_rows` would, but those of one table share its passes. `outputs` has each one's own folder."""
    second, run = {name: rereadable(table) for name, table in (second or {}).items()}, replace(run, is_candidate=True)
    tables: defaultdict[object, list[Candidate]] = defaultdict(list)
    for each in lineup:  # A baseline in a table of its own may be read by the name of each candidate's column.
        tables[each.config.input, id(each.data), repr(each.config.baseline)].append(each)
    id_columns = lineup[0].config.columns.id
    has_several = len({(each.config.input, id(each.data)) for each in lineup}) > 1
    results, digests = {}, {}
    for sharing in tables.values():
        first, data = sharing[0], rereadable(sharing[0].data)
        specs = [count_spec(each.config, run.as_of) for each in sharing]
        with _naming(first.name) if has_several else nullcontext():
            checked = check_data(first.config, run.as_of, data, second)
            counted = count_each(specs, data, progress, second)
        if has_several and id_columns:
            digests[first.name] = id_digest(specs[0], {PREDICTIONS: data, **second})
            refuse_other_ids(digests, id_columns)
        for each, own in zip(sharing, counted, strict=True):
            config = each.config.model_copy(update={"output": outputs[each.name]} if outputs else {})
            with _naming(each.name):
                results[each.name] = _assessed(own, config, run, baseline_counts(config), checked)
    if digests:
        refuse_other_rows(results)
    return Contest.of(results)


def _naming(candidate: str) -> AbstractContextManager[None]:
    return naming(f"the candidate {quoted([candidate])}")


def _assessed(counted: Counted, config: Config, run: Run, earlier: Counts | None, checked: DataChecked) -> Assessment:
    origins = [Origin.of(run, config, counted)]
    past, earlier, left_out = recall(config, run, counted.counts, origins, earlier)
    past = replace(past, nights=earlier_nights(config, run), origins=origins)
    remarks = [*reading_notices(counted), *left_out]
    return _remembering(assess(counted.counts, config, run, origins, earlier, remarks, past, checked), past)


def choose_rows(config: Config, run: Run, request: Request, frames: Frames, progress: Progress) -> Choice:
    compared = against_last_run(config, run)
    return choose(compared, run.as_of, request, frames, baseline_counts(compared), progress)


def assess_saved(saved: Sequence[SavedRun], config: Config, run: Run) -> Assessment:
    if config.data_checks:
        raise InputError(
            f"{config.place('data_checks', 0)}: `judge` has no rows, so it cannot judge `data_checks`. "
            "Give it a config without them, or use `run`."
        )
    run = _in_place_of(saved, run)
    counts, origins, remarks = pooled(saved, config)
    past, earlier, left_out = recall(config, run, counts, origins, baseline_counts(config))
    of_feeds = [doubt for each in saved for doubt in _feed_doubts(each, config, alone=len(saved) == 1)]
    return _remembering(assess(counts, config, run, origins, earlier, [*remarks, *of_feeds, *left_out], past), past)


def _in_place_of(saved: Sequence[SavedRun], run: Run) -> Run:
    """With their first day, and their model if they all name the same."""
    first, *others = (each.manifest.model for each in saved)
    is_shared = first and all(other and other.is_same(first) for other in others)
    earliest = min(each.manifest.oldest_day or each.manifest.run.as_of for each in saved)
    return replace(run, model=first if is_shared else None, earliest=date.fromisoformat(earliest))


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
