"""A table of scores, counted and judged at whichever thresholds `tune` asks about."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from segmentgate.config.doubts import Doubt
from segmentgate.config.fields import Segmentation
from segmentgate.config.model import Config
from segmentgate.config.outputs import SegmentThresholds
from segmentgate.counting.counts import Counts
from segmentgate.counting.engines import Counted, count
from segmentgate.counting.statistics import Statistic, confusion
from segmentgate.errors import InputError
from segmentgate.gate.acceptance import open_doubts
from segmentgate.gate.account import account
from segmentgate.gate.assessment import Assessment, assess
from segmentgate.gate.data.checks import check_data
from segmentgate.gate.doubts.feed import night_doubts, usual_prevalence
from segmentgate.gate.doubts.gathering import sorted_out, table_doubts
from segmentgate.gate.doubts.passes import Questions
from segmentgate.gate.nights.past import Nights
from segmentgate.gate.notices import reading_notices
from segmentgate.gate.origin import Origin
from segmentgate.metrics.confusion import Floats
from segmentgate.metrics.measurements import Measurements
from segmentgate.plan.columns import LOSSES, SCORES, keys
from segmentgate.plan.counting import count_spec
from segmentgate.plan.plan import Plan
from segmentgate.plan.spec import CountSpec
from segmentgate.rows.stream import Progress
from segmentgate.runs import Run
from segmentgate.tune.ranked import by_rank, counts_at, turns_on_clusters
from segmentgate.tune.remedy import Remedy
from segmentgate.tune.sweep import Sweep, sweep

MAX_SEGMENTS = 20_000
MAX_CLUSTERED_SEGMENTS = 500
# A finding with its own jackknife takes about as long as so many plain ones.
_CLUSTERED_COST = 30


class ScoredTable:
    def __init__(
        self, config: Config, run: Run, earlier: Counts | None, progress: Progress | None, nights: Nights | None
    ) -> None:
        """The cheapest pass comes first, so that a table past the limits is refused at once."""
        self.config, self._run, self._earlier, self._progress = _with_threshold(config, 0.0), run, earlier, progress
        self.plan = Plan.of(self.config)
        counted = self._plain(self.config.segmentations)
        plain = counted.counts
        account(plain, self.config, run.as_of)
        sizes = {columns: cells.n_unique(keys(columns)) if columns else 1 for columns, cells in plain.cells.items()}
        self._refuse_many_segments(segments := sum(sizes.values()) - 1)
        covered = sum(sizes[columns] for check in config.checks for columns in self.plan.covered_by(check))
        # At each threshold. A segment that no check covers is measured all the same.
        self.findings = max(covered, segments + 1) * (_CLUSTERED_COST if turns_on_clusters(config) else 1)
        self.data = check_data(self.config, run.as_of)
        self._swept: list[tuple[Floats, Counted]] = []
        self._results: dict[float, Assessment] = {}
        self._origins = [Origin.of(run, self.config, counted)]
        # Once, so that no threshold's own counts can raise other doubts than the sweep allowed for.
        self._nights, self._of_feed = nights, list[Doubt]()
        if nights:
            whole = self._count(count_spec(self.config, run.as_of, scores=False)) if config.columns.cluster else counted
            self._of_feed = night_doubts(nights, Measurements.of(whole.counts, self.plan), self._origins)
        self._doubts = 0

    def plain_counts(self, segmentations: Collection[Segmentation]) -> Counts:
        return self._plain(segmentations).counts

    def _plain(self, segmentations: Collection[Segmentation]) -> Counted:
        """The confusion cells alone."""
        config = self.config.model_copy(update={"segments": tuple(segmentations)})
        spec = count_spec(config, self._run.as_of, scores=False)
        spec = replace(spec, segmentations=tuple(dict.fromkeys([(), *segmentations])))
        return self._count(spec, [confusion(spec.segmentations)])

    def ranked(self, thresholds: Floats, more: Collection[Segmentation] = ()) -> Counted:
        """By rank among the thresholds, and by `more` segmentations too."""
        config = self.config.model_copy(update={"segments": (*self.config.segments, *more)})
        spec = count_spec(config, self._run.as_of, scores=False)
        counted = self._count(spec, by_rank(spec, thresholds, clusters=turns_on_clusters(config)))
        return _with_tables(counted, self.surveyed, counted.counts)

    def sweep(self, thresholds: Floats) -> Sweep:
        counted = self.ranked(thresholds)
        measured = Measurements.of(counted.counts, self.plan, self._earlier)
        found = table_doubts(measured, self._origins, self._run.as_of)
        doubts, _ = sorted_out([*found, *self._of_feed, *reading_notices(counted)], measured)
        self._doubts = len(open_doubts(doubts))
        self._swept.append((thresholds, counted))
        return self._swept_over(measured, thresholds)

    def sweep_of(self, ranked: Counts, thresholds: Floats) -> Sweep:
        """Of other counts of the same rows, which have the doubts that `sweep` found."""
        measured = Measurements.of(ranked, self.plan, self._earlier)
        return self._swept_over(measured, thresholds)

    def _swept_over(self, measured: Measurements, thresholds: Floats) -> Sweep:
        questions = Questions.of(measured, self._earlier, usual_prevalence(self._nights, measured))
        return sweep(questions, thresholds, self._run.as_of, self._origins, self._doubts)

    def result_at(self, threshold: float) -> Assessment:
        """The gate's own, at a threshold that was swept."""
        if threshold not in self._results:
            self._results[threshold] = self._assessed(*self._counted_at(threshold))
        return self._results[threshold]

    def result_with(self, thresholds: SegmentThresholds) -> Assessment:
        config = _with_threshold(self.config, thresholds)
        return self._assessed(self._count(count_spec(config, self._run.as_of)), config)

    def passes_with(self, remedy: Remedy) -> bool:
        counted, config = self._counted_at(remedy.threshold)
        return self._assessed(counted, config.model_copy(update={"checks": remedy.checks})).verdict == "passed"

    def passes_above_every_score(self) -> bool:
        above = np.array([np.inf])
        return bool(self.sweep_of(self.ranked(above).counts, above).passed[0])

    def _refuse_many_segments(self, segments: int) -> None:
        most, when = MAX_SEGMENTS, ""
        if turns_on_clusters(self.config):
            most, when = MAX_CLUSTERED_SEGMENTS, "with `columns.cluster` and checks that go by intervals, "
        if segments > most:
            raise InputError(
                f"{when}`tune` takes at most {most:,} segments, and there are {segments:,}. "
                "Use fewer or coarser segmentations."
            )

    @cached_property
    def surveyed(self) -> Counts:
        """Where the scores lie, and the score metrics that checks ask about."""
        spec = count_spec(self.config, self._run.as_of)
        asked = {(), *self.plan.needing(SCORES), *self.plan.needing(LOSSES)}
        segmentations = tuple(columns for columns in spec.segmentations if columns in asked)
        return self._count(replace(spec, segmentations=segmentations)).counts

    def _counted_at(self, threshold: float) -> tuple[Counted, Config]:
        config = _with_threshold(self.config, threshold)
        thresholds, ranked = next(each for each in self._swept if threshold in each[0])
        parts = [counts_at(ranked.counts, int(thresholds.searchsorted(threshold)), config)]
        if config.columns.cluster and not turns_on_clusters(config):  # The sweep did without; the result shows them.
            parts.append(self._count(count_spec(config, self._run.as_of, scores=False)).counts)
        return _with_tables(ranked, *parts), config

    def _count(self, spec: CountSpec, statistics: Sequence[Statistic] = ()) -> Counted:
        return count(spec, progress=self._progress, statistics=statistics)

    def _assessed(self, counted: Counted, config: Config) -> Assessment:
        origins, notices = [Origin.of(self._run, config, counted)], [*reading_notices(counted), *self._of_feed]
        return assess(
            counted.counts, config, self._run, origins, self._earlier, notices, data=self.data, nights=self._nights
        )


def _with_threshold(config: Config, threshold: float | SegmentThresholds) -> Config:
    columns = config.columns.model_copy(update={"prediction": None})
    recode = config.recode and config.recode.model_copy(update={"prediction": None})
    return config.model_copy(update={"score_threshold": threshold, "columns": columns, "recode": recode})


def _with_tables(counted: Counted, *parts: Counts) -> Counted:
    """Each statistic comes from the last part that has it."""
    tables = {name: each for part in parts for name, each in part.tables.items()}
    return replace(counted, counts=replace(counted.counts, tables=tables))
