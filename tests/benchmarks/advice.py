"""`tune` and `discover` at their limits, and how soon they refuse what is past them."""

import numpy as np
import polars as pl

from tests.benchmarks import tables
from tests.benchmarks.tables import MILLION
from tests.benchmarks.timing import command, in_turn, row

SCORED = {
    "columns": {"score": "score"},
    "score_threshold": 0.5,
    "segments": ["store"],
    "evidence": {"min_support": 8, "allow": ["low_support", "undefined"]},
}
PASSABLE = [{"metric": "recall", "min": 0.3}, {"metric": "fpr", "max": 0.5}, {"metric": "accuracy", "min": 0.5}]
IMPOSSIBLE = [{"metric": "recall", "min": 0.8}, {"metric": "precision", "min": 0.5}, {"metric": "f1", "min": 0.3}]


@tables.kept(".parquet")
def scored_stores(path, rows, stores):
    store = pl.Series(np.random.default_rng(0).integers(0, stores, rows)).cast(pl.String)
    pl.concat(tables.blocks(rows)).select("label", "score", store="store_" + store).write_parquet(path)


@tables.kept(".parquet")
def many_classes(path, rows, classes):
    """Eight columns to search. One row in five gets a class at random, so that every pair of classes occurs."""
    rng = np.random.default_rng(0)
    labels = rng.integers(0, classes, rows)
    predictions = np.where(rng.random(rows) < 0.2, rng.integers(0, classes, rows), labels)
    columns = (tables.skewed(rng, f"c{number}", size, rows) for number, size in enumerate([*tables.SIZES.values()] * 2))
    pl.DataFrame(columns).with_columns(label=labels, prediction=predictions).write_parquet(path)


def tuning():
    path = scored_stores(MILLION, 20_000)
    run, passed, missed = in_turn(
        command(path, checks=PASSABLE, **SCORED),
        command(path, "tune", codes=[0], checks=PASSABLE, **SCORED),
        command(path, "tune", codes=[1], checks=IMPOSSIBLE, **SCORED),
        rounds=1,
    )
    row("`tune`, 20,000 segments on 1M rows / `run`", passed.seconds, run.seconds, 5)
    row("that `tune` where nothing passes / `run`", missed.seconds, run.seconds, 5)
    largest, refused = in_turn(
        command(scored_stores(10 * MILLION, 20_000), "tune", codes=[0, 1], checks=IMPOSSIBLE, **SCORED),
        command(scored_stores(10 * MILLION, 20_001), "tune", codes=[2], checks=IMPOSSIBLE, **SCORED),
        rounds=1,
    )
    row("peak memory of `tune`, 20,000 segments on 10M rows / 4 GB", largest.megabytes, 4000, 1, "MB")
    row("`tune` refusing 20,001 segments on 10M rows / that `run` on 1M", refused.seconds, run.seconds, 1)


def discovering():
    path, config = many_classes(10 * MILLION, 100), {"task": "multiclass", "segments": [], "checks": []}
    searched, refused = in_turn(
        command(path, "discover", codes=[0], **config),
        command(path, "discover", "--depth", 3, codes=[2], **config),
        rounds=1,
    )
    row("peak memory of `discover`, 100 classes on 10M rows / 4 GB", searched.megabytes, 4000, 1, "MB")
    row("its refusal of depth 3 / that search", refused.seconds, searched.seconds, 0.2)
    row("the refusal's peak memory / 1 GB", refused.megabytes, 1000, 1, "MB")


def advice(rounds):
    """One round, since each takes long."""
    tuning()
    discovering()
