"""The stages in order: count, recall, assess. The command and `evaluate` both go through here."""

from collections.abc import Sequence
from typing import Any

from segmentgate.config.model import Config
from segmentgate.counting.engines import Progress, count
from segmentgate.counting.spec import CountSpec
from segmentgate.errors import InputError
from segmentgate.gate.assessment import Assessment, assess
from segmentgate.gate.data_checks import check_data
from segmentgate.gate.notices import reading_notices
from segmentgate.gate.origin import Origin
from segmentgate.runs import Run
from segmentgate.sources.memory import rereadable
from segmentgate.storage.pooling import baseline_counts, pooled
from segmentgate.storage.recall import recall
from segmentgate.storage.saved import SavedRun


def assess_rows(config: Config, run: Run, data: Any = None, progress: Progress | None = None) -> Assessment:
    earlier = baseline_counts(config)
    data = rereadable(data) if config.data_checks else data
    checked = check_data(config, run.as_of, data)
    counted = count(CountSpec.of(config, run.as_of), data, progress)
    origins = [Origin.of(run, config, counted)]
    past, earlier, left_out = recall(config, run, counted.counts, origins, earlier)
    return assess(counted.counts, config, run, origins, earlier, [*reading_notices(counted), *left_out], past, checked)


def assess_saved(saved: Sequence[SavedRun], config: Config, run: Run) -> Assessment:
    if config.data_checks:
        raise InputError(
            f"{config.place('data_checks', 0)}: `judge` has no rows, so it cannot judge `data_checks`. "
            "Give it a config without them, or use `run`."
        )
    counts, origins, remarks = pooled(saved, config)
    past, earlier, left_out = recall(config, run, counts, origins, baseline_counts(config))
    return assess(counts, config, run, origins, earlier, [*remarks, *left_out], past)
