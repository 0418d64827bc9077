"""Which earlier runs a run may build on, and their counts. No row is counted twice, and none is lost unsaid."""

import shlex
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from itertools import pairwise

import polars as pl

from segmentgate.config.checks import Check
from segmentgate.config.doubts import Acceptance, Doubt
from segmentgate.config.fields import Segmentation
from segmentgate.config.model import Config
from segmentgate.config.monitor import Monitor
from segmentgate.config.tables import Baseline
from segmentgate.counting.counts import Counts, merged
from segmentgate.counting.files import STORED
from segmentgate.errors import InputError
from segmentgate.gate.nights.past import Past, Pool
from segmentgate.gate.notices import Notice
from segmentgate.gate.origin import Origin
from segmentgate.history.overlap import Seen
from segmentgate.history.streaks import last_run
from segmentgate.history.trends import days_of
from segmentgate.phrases import plural, quoted
from segmentgate.plan.columns import (
    AREAS,
    BY_BUCKET,
    CLASS_COLUMNS,
    CLASS_SCORES,
    CONFUSION,
    LOSSES,
    OPERATING,
    PREDICTED_SCORES,
    RANKS,
    SCORES,
    keys,
)
from segmentgate.plan.plan import Plan
from segmentgate.runs import Run
from segmentgate.store.count_key import first_difference, key_of_class
from segmentgate.store.files import Files, Folder, read_ahead
from segmentgate.store.history import Entry
from segmentgate.store.manifest import EARLIER, MANIFEST, DamagedError
from segmentgate.store.opening import check_files, open_manifest
from segmentgate.store.places import history_of_run
from segmentgate.store.saved import SavedRun

# Pools look at so many entries for each run that they may hold: older rows say little of today's model.
_REACH = 8
_SAME_ROWS = "may share rows with a later run (give each run a `window` of its own days, or a file of its own)"
_NO_LABELS = "has no labels"
_REGRESSED, _BREACHED = "failed against its own baseline", "broke a floor or a ceiling"
_OF_SCORES = (SCORES, LOSSES, CLASS_SCORES, RANKS)


def recall(
    config: Config, run: Run, counts: Counts, origins: Sequence[Origin], baseline: Counts | None
) -> tuple[Past, Counts | None, list[Notice | Doubt]]:
    """What the history tells, the baseline's counts, and what was left out. `baseline` is that of `baseline.run`."""
    day = SavedRun.open(config.baseline_run).manifest.run.as_of if config.baseline_run and config.window else None
    if not config.history:
        return Past(baseline_day=day), baseline, []
    entries = history_of_run(config.history, run.started_at).in_order()
    earlier = [entry for entry in entries if entry.as_of < str(run.as_of) and entry.id != run.id]
    memory = RunSelector(config, counts, origins, earlier[::-1])
    compared, baseline, pools = memory.recalled(baseline)
    ids = [each.manifest.run.id for each in compared]
    day = compared[0].manifest.run.as_of if compared else day
    return Past(last_run(earlier), pools, ids, baseline_day=day), baseline, [*memory.doubts.values(), *memory.notices]


def broken(entry: Entry, error: DamagedError) -> Doubt:
    folder = entry.folder.parent if entry.folder.name == EARLIER else entry.folder
    day = f" --as-of {entry.as_of}" if entry.as_of else ""
    facts = (
        f"The history's entry {quoted([entry.id])} was left out, and may hold evidence of a breach: {error.cause}. "
        f"Run that day again with{day} --run-id {shlex.quote(entry.id)}, or remove the entry's folder."
    )
    return Doubt("broken_history", facts, {"path": str(folder)})


def against_last_run(config: Config, run: Run) -> Config:
    """For `tune`. A new threshold empties `baseline.history`, so its first run must name one of the old ones."""
    if not (config.baseline and config.baseline.history):
        return config
    if all(check.against != "baseline" for check in config.checks):
        return config.model_copy(update={"baseline": None})
    latest = config.model_copy(update={"baseline": Baseline(history=1), "monitor": None})
    past, _, remarks = recall(latest, run, Counts({}), [], None)
    if doubt := next((each for each in remarks if isinstance(each, Doubt)), None):
        raise InputError(f"the baseline cannot be chosen. {doubt.facts} Or name a run's folder with --baseline.")
    if not past.baseline_runs:
        raise InputError(
            f"the history has no run before {run.as_of} that can be the baseline of this config. "
            "Name a run's folder with --baseline."
        )
    assert config.history
    entries = history_of_run(config.history, run.started_at).in_order()
    folder = next(entry.folder for entry in entries if entry.id == past.baseline_runs[0])
    other_rows = Acceptance(doubt="baseline_rows_differ")  # They are another night's.
    return config.model_copy(update={"baseline": Baseline(run=str(folder)), "accept": (*config.accept, other_rows)})


@dataclass
class RunSelector:
    config: Config
    counts: Counts
    origins: Sequence[Origin]
    # The latest first.
    entries: Sequence[Entry]
    notices: list[Notice] = field(default_factory=list)
    # By entry, since the baseline and the pools may both meet one.
    doubts: dict[str, Doubt] = field(default_factory=dict)

    @cached_property
    def plan(self) -> Plan:
        return Plan.of(self.config)

    def __post_init__(self) -> None:
        self.opened = cache(self._opened)

    @cached_property
    def unneeded(self) -> tuple[str, ...]:
        """The statistics that no check uses, which are not read."""
        if any(check.needs_scores for check in self.config.checks):
            return ()
        return (AREAS, OPERATING, PREDICTED_SCORES, *_OF_SCORES, *(BY_BUCKET[name] for name in _OF_SCORES))

    @cached_property
    def needed_files(self) -> list[str]:
        return [file for name, file in STORED.items() if name not in self.unneeded]

    @cached_property
    def in_baseline_run(self) -> set[tuple[str, str]]:
        return _runs_in(SavedRun.open(self.config.baseline_run)) if self.config.baseline_run else set()

    def recalled(self, baseline: Counts | None) -> tuple[list[SavedRun], Counts | None, list[Pool]]:
        """The runs of `baseline.history`, the baseline's counts, and the pools."""
        config, compared = self.config, list[SavedRun]()
        if config.baseline and config.baseline.history:
            checks = [check for check in config.checks if check.uses_baseline]
            compared = self._baseline_runs(config.baseline.history, checks)
            baseline = self.added_up(compared)
        pools = self.pools(config.monitor, baseline, compared) if config.monitor else []
        return compared, baseline, pools

    def _baseline_runs(self, most: int, checks: Sequence[Check]) -> list[SavedRun]:
        """A night that broke a bound would drag the level down. If every night did, there is no other level."""
        noted = len(self.notices)
        if sound := self.chosen(most, checks, is_baseline=True, barred=(_REGRESSED, _BREACHED)):
            return sound
        del self.notices[noted:]
        return self.chosen(most, checks, is_baseline=True, barred=(_REGRESSED,))

    def chosen(
        self, most: int, checks: Sequence[Check], *, is_baseline: bool, barred: Sequence[str] = ()
    ) -> list[SavedRun]:
        """The latest runs that hold what the checks need, and no row of this run or of each other."""
        seen, chosen = Seen(self.origins), list[SavedRun]()
        left_out = defaultdict[str, list[str]](list)
        # What a warning needs must not take evidence from a check that blocks.
        checks = [check for check in checks if check.severity == "error"] or checks
        undated = [entry for entry in self.entries if not entry.as_of]
        dated = [entry for entry in self.entries if entry.as_of]
        reach = None if is_baseline else _REACH * (most + 1)
        read_ahead((entry.folder for entry in dated[:most]), MANIFEST, *self.needed_files)
        for entry in undated + dated[:reach]:
            if len(chosen) == most:
                break
            try:
                saved = self.opened(entry.folder, is_baseline and self.config.borrows_labels)
                cause = saved if isinstance(saved, str) else self._objection(saved, checks, seen, is_baseline, barred)
            except DamagedError as error:
                cause = "is damaged, and its day was run again" if self._was_run_again(entry) else None
                if not cause:
                    self.doubts[entry.id] = broken(entry, error)
                    continue
            if cause:
                left_out[cause].append(entry.id)
            else:
                assert isinstance(saved, SavedRun)
                chosen.append(saved)
                seen.add(saved.origins)
        left_out.pop(_NO_LABELS, None)  # The nights that wait for their labels are no news.
        purpose = "the baseline" if is_baseline else "the pools"
        self.notices += [_left_out(ids, purpose, cause) for cause, ids in left_out.items()]
        return chosen

    def _opened(self, folder: Folder, any_labels: bool) -> SavedRun | str:
        """Or why it cannot serve."""
        files = Files(folder)
        manifest = open_manifest(files)
        if manifest.verdict == "error":
            return "ended in an error"
        if key := first_difference(self.config, manifest.key, any_labels=any_labels):
            return f"had another `{key}`"
        check_files(files, manifest)
        return SavedRun(files, manifest)

    def _was_run_again(self, damaged: Entry) -> bool:
        """Under another id, over the same input as far as that can still be told."""
        try:
            its_input = open_manifest(Files(damaged.folder)).input
        except DamagedError:
            its_input = None
        for entry in self.entries:
            if entry.as_of == damaged.as_of != "" and entry.started_at > damaged.started_at:
                with suppress(DamagedError):
                    saved = self.opened(entry.folder, self.config.borrows_labels)
                    if isinstance(saved, SavedRun) and its_input in (None, saved.manifest.input):
                        return True
        return False

    def _objection(
        self, saved: SavedRun, checks: Sequence[Check], seen: Seen, is_baseline: bool, barred: Sequence[str]
    ) -> str | None:
        if any(any(seen.shared_with(origin)) for origin in saved.origins):
            return _SAME_ROWS
        if any(check.against == "baseline" for check in checks) and _runs_in(saved) & self.in_baseline_run:
            return "is in the baseline, and would be compared with itself"
        if is_baseline and self.config.expecting and not _has_labels(saved):
            return _NO_LABELS
        for check in checks:
            needs = self.plan.needs(check)
            if is_baseline:  # Its scores by label stand where this run has them by prediction.
                needs = [(SCORES if name == PREDICTED_SCORES else name, columns) for name, columns in needs]
            if any(saved.source_of(columns, name) is None for name, columns in needs):
                return f"lacks counts that {quoted([check.title])} needs"
        if barred and (failure := _failure(saved)) in barred:
            return failure
        saved.load(self.unneeded)
        if self.config.binary and not is_baseline and not self._shares_classes(saved):
            return "spells the classes in another way"
        return None

    @cached_property
    def negatives(self) -> set[str]:
        """Tonight's class besides `positive` or, where tonight has none, that of the latest run in the pools."""
        return self._negatives(self.counts.cells[()])

    def _negatives(self, cells: pl.DataFrame) -> set[str]:
        config = self.config
        roles = config.roles.keys() & CLASS_COLUMNS
        texts = {text for role in roles for text in cells[role].unique() if text}
        keys = {key_of_class(text, config.case_sensitive) for text in texts}
        return keys - {key_of_class(config.positive, config.case_sensitive)}

    def _shares_classes(self, saved: SavedRun) -> bool:
        """A binary task has two, so a run with a third would keep every pool that holds it from being judged."""
        theirs = self._negatives(saved.stored(CONFUSION))
        if not self.negatives:
            self.negatives.update(theirs)
        return theirs <= self.negatives

    def added_up(self, runs: Sequence[SavedRun]) -> Counts:
        config, layouts = self.config, defaultdict[str, list[SavedRun]](list)
        for each in runs:
            layouts[each.layout].append(each)
        parts = [
            first.counts(config.segmentations, paired=config.paired, without=self.unneeded, alike=others)
            for first, *others in layouts.values()
        ]
        total = parts[0] if len(parts) == 1 else merged(parts or [_emptied(self.counts)])
        # A warning may need what some run lacks, and then finds no rows.
        return self._filled(total, (need for check in config.checks for need in self.plan.needs(check)))

    def _filled(self, counts: Counts, wanted: Iterable[tuple[str, Segmentation]]) -> Counts:
        """With an empty table for each wanted statistic and segmentation that tonight has and some run lacks."""
        tables = {name: dict(each) for name, each in counts.tables.items()}
        for name, columns in wanted:
            if columns in (tonight := self.counts.tables.get(name, {})):
                own = tables.setdefault(name, {})
                whole = own.setdefault((), tonight[()].clear())
                no_keys = pl.DataFrame(schema=dict.fromkeys(keys(columns), pl.String))
                own.setdefault(columns, whole.clear().with_columns(no_keys))
        return replace(counts, tables=tables)

    def pools(self, monitor: Monitor, baseline: Counts | None, compared: Sequence[SavedRun]) -> list[Pool]:
        config = self.config
        checks = [check for check in config.checks if config.evidence_for(check).decide_by == "interval"]
        runs = self.chosen(monitor.runs - 1, checks, is_baseline=False) if checks else []
        sizes = sorted({min(size, len(runs) + 1) for size in monitor.sizes})
        pools, total = [], self.counts
        for shorter, size in pairwise(sizes):
            try:
                more = self.added_up(runs[shorter - 1 : size - 1])
                # A segmentation that no pooled check covers may be new, and must still have its table.
                shared = (name for name in self.counts.tables if name in more.tables)
                wanted = [(name, columns) for name in shared for columns in self.counts.tables[name]]
                total = merged([total, self._filled(more, wanted)])
                if compared and any(check.against == "baseline" for check in checks):
                    pooled = {each.folder for each in runs[: size - 1]}
                    baseline = self.added_up([each for each in compared if each.folder not in pooled])
            except InputError as error:
                self.notices.append(Notice("runs_left_out", f"No more than {shorter:,} runs could be pooled: {error}"))
                break
            pools.append(Pool(size, days_of(runs[size - 2])[0], total, baseline))
        return pools


def _left_out(ids: Sequence[str], purpose: str, cause: str) -> Notice:
    runs, subject = plural(len(ids), "earlier run"), "it" if len(ids) == 1 else "each"
    return Notice("runs_left_out", f"{runs} left out of {purpose} ({quoted(ids, most=3)}): {subject} {cause}.")


def _emptied(counts: Counts) -> Counts:
    tables = {name: {columns: table.clear() for columns, table in each.items()} for name, each in counts.tables.items()}
    return Counts(tables, score_types=counts.score_types)


def _runs_in(saved: SavedRun) -> set[tuple[str, str]]:
    return {(origin.run_id, origin.started_at) for origin in saved.origins}


def _has_labels(saved: SavedRun) -> bool:
    return saved.key.get("labels") != "none" and bool(saved.stored(CONFUSION)["label"].count())


def _failure(saved: SavedRun) -> str | None:
    """A warning never changes a verdict, so one that tripped does not keep its run from being a baseline."""
    if saved.manifest.verdict != "failed":
        return None
    failed = saved.table("findings.parquet").filter(status="failed", severity="error")
    against = set(failed.select(pl.col("comparison").struct.field("against").unique()).collect().to_series())
    return _REGRESSED if "baseline" in against else _BREACHED if None in against else None
