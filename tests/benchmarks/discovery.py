"""Whether `discover` finds a planted weakness, and stays quiet where there is none. Seeded."""

import numpy as np
import polars as pl

from segmentgate.config.load import Settings
from segmentgate.discover.search import discover
from segmentgate.runs import Run

SIZES = (10, 10, 2, 3, 4, 5, 6, 8, 12, 20)
PLANTED = {"c0": "v3", "c1": "v7"}


def population(seed, rows=100_000, drop=0.0):
    """30% positives and a recall of 0.8, less `drop` in a crossing that holds 1% of the rows."""
    rng = np.random.default_rng(seed)
    codes = {f"c{number}": rng.integers(0, size, rows) for number, size in enumerate(SIZES)}
    labels = rng.random(rows) < 0.3
    chance = np.where(labels, 0.8 - drop * ((codes["c0"] == 3) & (codes["c1"] == 7)), 0.1)
    named = pl.DataFrame(codes).select(("v" + pl.all().cast(pl.String)).name.keep())
    return named.with_columns(label=labels.astype(np.int8), prediction=(rng.random(rows) < chance).astype(np.int8))


def search(path, depth=2):
    return discover(Settings.from_mapping({"input": path}).validated(), Run.start(), "recall", [], depth).weaknesses


def found_in(folder, seed, drop):
    population(seed, drop=drop).write_parquet(folder / "population.parquet")
    return [weakness.segment for weakness in search(folder / "population.parquet")]


def rates(folder, tables=100):
    """The share of tables in which the planted crossing comes first, and of plain ones in which anything does."""
    first = sum(found_in(folder, seed, 0.2)[:1] == [PLANTED] for seed in range(tables))
    anything = sum(bool(found_in(folder, seed, 0)) for seed in range(tables, 2 * tables))
    return first / tables, anything / tables
