"""A year of daily runs: pooling them, running behind them, and the size of an entry."""

import shutil
from dataclasses import replace
from datetime import date, timedelta
from functools import partial

import numpy as np
import polars as pl

from segmentgate.config.load import Settings
from segmentgate.gate.origin import Origin
from segmentgate.reports.document import encode, report
from segmentgate.reports.tables import write_counts, write_metrics
from segmentgate.runs import Run
from segmentgate.sources.table import SKIPPED, InputFile
from segmentgate.stages import assess_rows
from tests.benchmarks.tables import FOLDER
from tests.benchmarks.timing import CHECKS, command, in_turn, row

PLACE = FOLDER / "history"
FIRST = date(2025, 1, 1)
FILES_A_DAY = 28
FILE_ROWS = 100
DAILY = {"segments": ["region"], "window": {"column": "day", "days": 1}}


def table(days):
    """A partition a day. Every table starts with the same day, which is the one that is judged."""
    random, rows = np.random.default_rng(0), FILES_A_DAY * FILE_ROWS
    label = random.integers(0, 2, rows)
    prediction = label ^ (random.random(rows) < 0.1)
    frame = pl.DataFrame({"label": label, "prediction": prediction, "region": random.integers(0, 20, rows)})
    folder = PLACE / f"table-{days:03}"
    for offset in range(days):
        partition = folder / f"day={FIRST + timedelta(offset)}"
        partition.mkdir(parents=True)
        frame.write_parquet(partition / "part.parquet")
    return folder


def entries(path, count):
    """One real result, stored as each day's run would store it over a table that keeps a year of 28 files a day.

    Counting every day anew would take longer than all the rest of the benchmark.
    """
    config = Settings.from_mapping({"input": str(path), "checks": CHECKS} | DAILY).validated()
    result = assess_rows(config, Run.start(as_of=FIRST))
    older, folders = [], []
    for offset in range(count):
        day = FIRST + timedelta(offset)
        run = Run.start(str(day), day)
        files = [InputFile(f"/data/day={day}/{n}.parquet", 1000, str(day), FILE_ROWS) for n in range(FILES_A_DAY)]
        skipped = len(older) * FILE_ROWS
        rows = replace(result.rows, read=result.rows.counted + skipped, filtered=skipped)
        daily = replace(result, run=run, rows=rows, origins=[Origin.of(run, config, files + older)])
        folders.append(PLACE / "entries" / run.id)
        folders[-1].mkdir(parents=True)
        for name, write in (("counts.parquet", write_counts), ("metrics.parquet", write_metrics)):
            with (folders[-1] / name).open("wb") as file:
                write(daily, file)
        (folders[-1] / "report.json").write_bytes(encode(report(daily)))
        older = [*older, *(replace(file, fingerprint=SKIPPED) for file in files)][-364 * FILES_A_DAY :]
    return folders


def history(rounds):
    shutil.rmtree(PLACE, ignore_errors=True)
    short, long = table(10), table(365)
    folders = entries(short, 1000)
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
