"""Runs near the stated limits, and the refusals just past them."""

import json

import numpy as np
import polars as pl

from tests.benchmarks import tables
from tests.benchmarks.tables import FOLDER, MILLION
from tests.benchmarks.timing import command, in_turn, row

ANY_SUPPORT = {"allow": ["low_support", "undefined"]}
ACCURACY = [{"metric": "accuracy", "min": 0.5}]


@tables.kept(".parquet")
def many_classes(path, rows, stores, classes):
    """A model that is right four times in five."""
    rng = np.random.default_rng(0)
    labels, others = rng.integers(0, classes, (2, rows))
    predictions = np.where(rng.random(rows) < 0.8, labels, others)
    table = pl.DataFrame({"store": rng.integers(0, stores, rows), "label": labels, "prediction": predictions})
    table.with_columns(store=pl.format("store_{}", "store")).write_parquet(path)


def floors(checks):
    return [{"metric": "recall", "min": 0.5, "name": f"floor {number}"} for number in range(checks)]


def by_store(path, checks, **more):
    return command(path, segments=["store"], checks=checks, evidence=ANY_SUPPORT, **more)


def many_pairs(rounds):
    (ours,) = in_turn(by_store(many_classes(3_200_000, 4000, 1000), ACCURACY, task="multiclass"), rounds=1)
    counted = json.loads((FOLDER / "output/report.json").read_bytes())["rows"]["counted"]
    scans = pl.scan_parquet(FOLDER / "output/metrics.parquet"), pl.scan_csv(FOLDER / "output/metrics.csv")
    stored, listed = (scan.select(pl.len()).collect().item() for scan in scans)
    if counted != 3_200_000 or stored != listed:
        raise SystemExit("The tables of 4,000 segments by 1,000 classes are not whole.")
    row("peak memory, 4,000 segments by 1,000 classes / 2.5 GB", ours.megabytes, 2500, 1, "MB")


def many_checks(rounds):
    path = tables.with_stores(MILLION, 10_000)
    few, many = in_turn(by_store(path, floors(20)), by_store(path, floors(200)), rounds=1)
    row("`run`, 10,000 segments under 200 checks / under 20", many.seconds, few.seconds, None)
    row("its peak memory / 2 GB", many.megabytes, 2000, None, "MB")


def refusals(rounds):
    for limit, run in (
        ("pairs", by_store(many_classes(6 * MILLION, 8000, 1000), ACCURACY, task="multiclass", codes=[2])),
        ("findings", by_store(tables.with_stores(MILLION, 100_000), floors(101), codes=[2])),
    ):
        row(f"peak memory of the refusal of too many {limit} / 2 GB", run().megabytes, 2000, 1, "MB")


PARTS = [many_pairs, many_checks, refusals]
