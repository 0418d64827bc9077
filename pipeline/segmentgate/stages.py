"""The stages in order: count, assess, write. The command and `evaluate` both go through here."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import polars as pl

from segmentgate.config.model import Config
from segmentgate.counting.engines import Progress, count
from segmentgate.counting.spec import CountSpec
from segmentgate.errors import InputError
from segmentgate.gate.assessment import Assessment, assess, headline_metrics
from segmentgate.gate.data_checks import check_data
from segmentgate.gate.notices import reading_notices
from segmentgate.gate.origin import Origin
from segmentgate.reports.document import encode, report
from segmentgate.reports.figures import worst_first
from segmentgate.reports.formats import Writer, result_files
from segmentgate.reports.page.trends import FOLLOWED_METRICS, FOLLOWED_SEGMENTS
from segmentgate.runs import Run
from segmentgate.sources.memory import rereadable
from segmentgate.storage.folder import OutputFolder
from segmentgate.storage.history import History
from segmentgate.storage.pooling import baseline_counts, pooled
from segmentgate.storage.recall import recall
from segmentgate.storage.saved import SavedRun
from segmentgate.storage.trends import past_runs, timeline

_TREND_RUNS = 30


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


def publish(result: Assessment, folder: OutputFolder, history: History | None = None) -> bytes:
    """Write the claimed folder and the history's entry, and return report.json, which comes last of all."""
    files = result_files(result, _trends(result, history) if history else None)
    tables = {name: write for name, write in files.items() if name.endswith((".parquet", ".csv"))}
    with ThreadPoolExecutor(1) as aside:  # Polars writes the tables while Python words the rest.
        written = aside.submit(folder.write, tables)
        document = encode(report(result))
        folder.write({name: write for name, write in files.items() if name not in tables})
        written.result()
    verdict: dict[str, Writer] = {"report.json": lambda file: file.write(document)}
    if history:
        history.keep(result.run.id, folder.copies(files) | verdict)
    folder.write(verdict)
    return document


def _trends(result: Assessment, history: History) -> pl.DataFrame:
    """Earlier runs' headline metrics, for the whole table and this run's worst segments."""
    runs = past_runs(history, _TREND_RUNS, before=result.run)
    segments = worst_first(result)["segment"].head(FOLLOWED_SEGMENTS).to_list()
    return timeline(runs, headline_metrics(result.config)[:FOLLOWED_METRICS], segments)
