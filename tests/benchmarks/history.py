"""A year of daily runs: pooling them, running behind them, and the size of an entry."""

import json
import shutil
from dataclasses import asdict, replace
from datetime import date, timedelta
from functools import partial
from io import BytesIO

import numpy as np
import polars as pl

from segmentgate.config.load import Settings
from segmentgate.counting.counts import Counts
from segmentgate.counting.engines import Counted
from segmentgate.gate.origin import Origin
from segmentgate.publishing import publish
from segmentgate.runs import Run
from segmentgate.sources.table import SKIPPED, InputFile
from segmentgate.stages import assess_rows
from segmentgate.store.folder import OutputFolder
from segmentgate.store.manifest import Digest, StoredRun
from segmentgate.store.saved import SavedRun
from segmentgate.versions import METADATA_KEY
from tests.benchmarks.tables import FOLDER
from tests.benchmarks.timing import CHECKS, command, in_turn, row

PLACE = FOLDER / "history"
FIRST = date(2025, 1, 1)
FILES_A_DAY = 28
FILE_ROWS = 100
DAILY = {"segments": ["region"], "window": {"column": "day", "days": 1}}


def table(days, segments=20):
    """A partition a day. Every table starts with the same day, which is the one that is judged."""
    random, rows = np.random.default_rng(0), max(FILES_A_DAY * FILE_ROWS, 40 * segments)
    label = random.integers(0, 2, rows)
    prediction = label ^ (random.random(rows) < 0.1)
    frame = pl.DataFrame({"label": label, "prediction": prediction, "region": random.integers(0, segments, rows)})
    folder = PLACE / f"table-{days:03}"
    for offset in range(days):
        partition = folder / f"day={FIRST + timedelta(offset)}"
        partition.mkdir(parents=True)
        frame.write_parquet(partition / "part.parquet")
    return folder


def entries(path, count, **settings):
    """One real result, stored as each day's run would store it over a table that keeps a year of 28 files a day.

    Counting and wording every day anew would take longer than all the rest, so the first entry is copied and patched.
    """
    config = Settings.from_mapping({"input": str(path), "checks": CHECKS} | DAILY | settings).validated()
    result = assess_rows(config, Run.start(str(FIRST), FIRST))
    first = OutputFolder(PLACE / "first")
    with first.claimed():
        document = publish(result, first)
    manifest = SavedRun.open(first.path).manifest
    stored = {
        path.name: (pl.read_parquet(path), pl.read_parquet_metadata(path)) for path in first.path.glob("*.parquet")
    }
    for offset in range(count):
        day = FIRST + timedelta(offset)
        run = replace(result.run, id=str(day), as_of=day)
        files = files_of(day)
        read = max(sum(file.rows for file in files), result.rows.counted)
        rows = replace(result.rows, read=read, filtered=read - result.rows.counted)
        patch = {
            "run": run.about(),
            "rows": rows.as_dict(),
            "origins": [asdict(Origin.of(run, config, Counted(Counts({}), files, [], [])))],
        }
        folder = PLACE / "entries" / run.id
        folder.mkdir(parents=True)
        for name, (frame, metadata) in stored.items():
            own = {key: patch.get(key, value) for key, value in json.loads(metadata[METADATA_KEY]).items()}
            stamped = frame.with_columns(run_id=pl.lit(run.id), as_of=pl.lit(day))
            stamped.write_parquet(folder / name, metadata={METADATA_KEY: json.dumps(own)})
        # Whole ones would fill gigabytes.
        (folder / "report.json").write_bytes(document[:100_000])
        digests = {path.name: Digest.of(BytesIO(path.read_bytes())) for path in folder.iterdir()}
        own = {"run": StoredRun(**run.about()), "rows": patch["rows"], "files": digests}
        (folder / "manifest.json").write_bytes(manifest.model_copy(update=own).sealed())
        yield folder


def files_of(day):
    """The day's own, and one for each earlier day that stands for its skipped partition."""
    own = [InputFile(f"/data/day={day}/{n}.parquet", 1000, str(day), FILE_ROWS) for n in range(FILES_A_DAY)]
    earlier = (day - timedelta(age) for age in range(1, min((day - FIRST).days, 364) + 1))
    size, rows = 1000 * FILES_A_DAY, FILE_ROWS * FILES_A_DAY
    return own + [InputFile(f"/data/day={old}/0.parquet", size, str(old), rows, SKIPPED) for old in earlier]


def monitored(rounds):
    shutil.rmtree(PLACE, ignore_errors=True)
    path, wide = table(1, segments=2000), {"evidence": {"decide_by": "interval", "allow": ["uncertain", "undefined"]}}
    list(entries(path, 1000, history="unused", **wide))
    late = wide | DAILY | {"window": {"column": "day", "days": 1, "lag_days": 1000}}
    flags = ("run", "--as-of", FIRST + timedelta(1000), "--run-id", "today")
    runs = command(path, *flags, history=str(PLACE / "entries"), monitor={}, **late), command(path, *flags, **late)
    behind, alone = in_turn(*runs, rounds=rounds)
    row("a monitored run of 2,000 segments, 1,000 entries behind it / no history", behind.seconds, alone.seconds, 1.5)


def history(rounds):
    shutil.rmtree(PLACE, ignore_errors=True)
    short, long = table(10), table(365)
    folders = list(entries(short, 1000))
    gate = partial(command, **DAILY)

    year, quarter = in_turn(*(gate(short, "judge", *folders[:days]) for days in (365, 91)), rounds=rounds)
    row("judge over 365 daily runs / over 91", year.seconds, quarter.seconds, 5)

    # The window reaches back to the table's first day, from a day after all the entries.
    late = {"window": {"column": "day", "days": 1, "lag_days": 1000}}
    flags = ("run", "--as-of", FIRST + timedelta(1000), "--run-id", "today")
    runs = (gate(short, *flags, history=str(PLACE / name), **late) for name in ("entries", "empty"))
    behind, alone = in_turn(*runs, rounds=rounds)
    row("a run with 1,000 entries behind it / with none", behind.seconds, alone.seconds, 1.2)

    sizes = []
    for path in (long, short):
        gate(path, "run", "--as-of", FIRST, "--run-id", path.name, history=str(PLACE / "sizes"))()
        sizes.append(sum(file.stat().st_size for file in (PLACE / "sizes" / path.name).rglob("*.*")) / 1e3)
    # The totals have more digits.
    row("an entry that skipped 364 partitions / 9", *sizes, 1.01, unit="kB")


PARTS = [history, monitored]
