"""The benchmark's tables. They are made once, from seeds, and kept in .bench/."""

import shutil
from functools import wraps

import numpy as np
import polars as pl
import pyarrow.parquet as pq

from tests.support import ROOT

FOLDER = ROOT / ".bench"
SIZES = {"region": 50, "channel": 8, "sex": 3, "age": 6}
SEGMENTATIONS = [[], *([name] for name in SIZES), ["region", "channel"], ["sex", "age"], ["region", "sex", "age"]]
MILLION = 1_000_000


def skewed(rng, name, values, rows):
    chances = 1 / np.arange(1, values + 1)
    return pl.Series(name, [f"{name}_{number:02}" for number in range(values)]).gather(
        rng.choice(values, rows, p=chances / chances.sum())
    )


def block(rows, seed):
    """5% positives, and a model with a recall near 0.8."""
    rng = np.random.default_rng(seed)
    labels = rng.random(rows) < 0.05
    scores = 1 / (1 + np.exp(1.7 - rng.normal(labels * 2.6)))
    table = pl.DataFrame([skewed(rng, name, values, rows) for name, values in SIZES.items()])
    return table.with_columns(label=labels.astype(np.int64), prediction=(scores >= 0.5).astype(np.int64), score=scores)


def blocks(rows):
    for seed, start in enumerate(range(0, rows, 5 * MILLION)):
        yield block(min(5 * MILLION, rows - start), seed)


def kept(suffix):
    """Turns a function that writes to a path into one that returns the path, writing it only once."""

    def decorate(write):
        @wraps(write)
        def path_of(*arguments):
            path = FOLDER / ("-".join([write.__name__, *map(str, arguments)]).replace(" ", "_") + suffix)
            if not path.exists():
                FOLDER.mkdir(exist_ok=True)
                draft = path.with_name("draft" + suffix)
                shutil.rmtree(draft, ignore_errors=True)
                write(draft, *arguments)
                draft.rename(path)
            return path

        return path_of

    return decorate


@kept(".parquet")
def usual(path, rows):
    pl.concat(part.drop("score").lazy() for part in blocks(rows)).sink_parquet(path)


@kept(".parquet")
def checksummed(path, rows):
    """As Spark writes it: Snappy, large row groups, and pages of 20,000 rows that have checksums and no statistics."""
    source = pq.ParquetFile(usual(rows))
    options = {"write_page_checksum": True, "write_page_index": True, "max_rows_per_page": 20_000}
    with pq.ParquetWriter(path, source.schema_arrow, store_schema=False, **options) as writer:
        for batch in source.iter_batches(5 * MILLION):
            writer.write_batch(batch, row_group_size=5 * MILLION)


@kept(".parquet")
def scored(path, rows):
    pl.concat(blocks(rows)).drop("prediction").write_parquet(path)


def ids(numbers, as_text):
    """Far apart, as a database's are; or of 36 characters, as UUIDs are."""
    spread = pl.Series("id", numbers * 2_654_435_761 % 2**61)
    return (
        (spread.hash().cast(pl.String).str.zfill(20) + pl.Series(numbers).cast(pl.String).str.zfill(16))
        if as_text
        else spread
    )


@kept("")
def apart(path, rows, as_text):
    """Predictions, and their labels in another order."""
    labels = pl.read_parquet(usual(rows), columns=["label"])["label"]
    order, step = np.random.default_rng(0).permutation(rows), 5 * MILLION
    for start in range(0, rows, step):
        own = pl.scan_parquet(usual(rows)).drop("label").slice(start, step).collect()
        own = own.with_columns(id=ids(np.arange(start, start + own.height), as_text))
        own.write_parquet(path / f"predictions/{start}.parquet", mkdir=True)
        chosen = order[start : start + step]
        shuffled = pl.DataFrame({"id": ids(chosen, as_text), "label": labels.gather(chosen)})
        shuffled.write_parquet(path / f"labels/{start}.parquet", mkdir=True)


@kept(".parquet")
def weighted(path, rows):
    pl.read_parquet(usual(rows)).with_columns(weight=np.random.default_rng(0).lognormal(size=rows)).write_parquet(path)


@kept(".csv")
def text(path, rows):
    pl.scan_parquet(usual(rows)).sink_csv(path)


@kept(".jsonl")
def json_lines(path, rows):
    pl.scan_parquet(usual(rows)).sink_ndjson(path)


@kept("")
def in_parts(path, rows, parts):
    for number, part in enumerate(pl.read_parquet(usual(rows)).iter_slices(rows // parts)):
        part.write_parquet(path / f"part-{number:04}.parquet", mkdir=True)


@kept("")
def repeated(path, rows, times):
    """Hard links spare the disk. Each has a partition of its own, since a file's names within one count once."""
    for number in range(times):
        partition = path / f"copy={number}"
        partition.mkdir(parents=True)
        (partition / "part.parquet").hardlink_to(usual(rows))


@kept(".parquet")
def with_stores(path, rows, stores):
    store = pl.Series(np.random.default_rng(0).integers(0, stores, rows)).cast(pl.String)
    pl.read_parquet(usual(rows)).with_columns(store="store_" + store).write_parquet(path)


@kept(".parquet")
def wide(path, rows, columns):
    rng = np.random.default_rng(0)
    more = (skewed(rng, f"c{number}", list(SIZES.values())[number % 4], rows) for number in range(columns))
    pl.read_parquet(usual(rows), columns=["label", "prediction"]).with_columns(more).write_parquet(path)


UNKIND = ("row groups of 2000", "no dictionary", "long strings", "sorted rows", "values that grow late")


@kept(".parquet")
def unkind(path, rows, how):
    table, row = pl.read_parquet(usual(rows)), pl.int_range(pl.len())
    if how == "long strings":
        table = table.with_columns(pl.col(*SIZES).str.pad_start(80, "x"))
    elif how == "sorted rows":
        table = table.sort(*SIZES)
    elif how == "values that grow late":
        table = table.with_columns(
            region=pl.when(row > rows * 0.9).then((row % 600).cast(pl.String)).otherwise("region")
        )
    size = 2000 if how == "row groups of 2000" else 100_000
    pq.write_table(
        table.to_arrow(), path, row_group_size=size, use_dictionary=how != "no dictionary", store_schema=False
    )
