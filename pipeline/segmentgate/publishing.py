"""The last stage: a finished result goes into its output folder and the history."""

from concurrent.futures import ThreadPoolExecutor
from io import BytesIO

import polars as pl

from segmentgate.attesting import predicate_of
from segmentgate.gate.assessment import Assessment, headline_metrics
from segmentgate.gate.stored_scores import counts_to_store
from segmentgate.history.trends import past_runs, timeline
from segmentgate.reports.document import encode, report
from segmentgate.reports.figures import worst_first
from segmentgate.reports.formats import result_files
from segmentgate.reports.page.trends import FOLLOWED_METRICS, FOLLOWED_SEGMENTS
from segmentgate.store.attestation import ATTESTATION, predicate_sha256, statement
from segmentgate.store.describing import manifest_of
from segmentgate.store.files import Writer
from segmentgate.store.history import Entry
from segmentgate.store.manifest import MANIFEST, REPORT, Digest
from segmentgate.store.places import AnyFolder, AnyHistory

_TREND_RUNS = 30


def publish(result: Assessment, folder: AnyFolder, history: AnyHistory | None = None) -> bytes:
    """Write the claimed folder and the history's entry, and return report.json, which comes last of all."""
    stored = counts_to_store(result.measured)
    files = result_files(result, stored, _trends(result, history) if history else None)
    tables = {name: write for name, write in files.items() if name.endswith((".parquet", ".csv"))}
    with ThreadPoolExecutor(1) as aside:  # Polars writes the tables while Python words the rest.
        written = aside.submit(folder.write, tables)
        document = encode(report(result))
        digests = folder.write({name: write for name, write in files.items() if name not in tables})
        digests |= written.result()
    digests[REPORT], predicate = Digest.of(BytesIO(document)), predicate_of(result)
    manifest = manifest_of(result, stored, digests, predicate_sha256(predicate))
    sealed = manifest.sealed()
    digests[MANIFEST] = Digest.of(BytesIO(sealed))
    attestation = statement(predicate, {name: digest.sha256 for name, digest in digests.items()})
    last: dict[str, Writer] = {
        ATTESTATION: lambda file: file.write(attestation),
        MANIFEST: lambda file: file.write(sealed),
        REPORT: lambda file: file.write(document),
    }
    if history:
        history.keep(result.run.id, folder.copies(files) | last)
    folder.write(last)
    if not manifest.judged:
        folder.forget_earlier()
    if history and result.config.history_keep:
        latest = Entry(manifest.run.as_of, manifest.run.started_at, result.run.id, history.entry(result.run.id))
        history.keep_newest(result.config.history_keep, latest, result.config.baseline_run)
    return document


def _trends(result: Assessment, history: AnyHistory) -> pl.DataFrame:
    """Earlier runs' headline metrics, for the whole table and this run's worst segments."""
    runs = past_runs(history, _TREND_RUNS, before=result.run)
    segments = worst_first(result)["segment"].head(FOLLOWED_SEGMENTS).to_list()
    return timeline(runs, headline_metrics(result.config)[:FOLLOWED_METRICS], segments, result.config)
