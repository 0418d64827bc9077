"""Speed on many kinds of input, and with each feature. The table has text ids, scores and timestamps, as logs do."""

import json
from datetime import datetime

import numpy as np
import polars as pl

from tests.benchmarks import tables
from tests.benchmarks.speed import BEFORE_CHECKSUMS, hold, source_of
from tests.benchmarks.tables import FOLDER, MILLION, kept, skewed
from tests.benchmarks.timing import CHECKS, command, in_turn, program, row, timed

ROWS = 10 * MILLION
SIZES = {"country": 30, "product": 30, "device": 4, "source": 7}
ALONE = [[name] for name in SIZES]
SCORED = {"columns": {"score": "score"}}
CROSSED = SCORED | {"segments": [*ALONE, ["country", "product"]]}
WINDOW = {"window": {"column": "at", "days": 7}}
FEATURES = {
    "a score": SCORED,
    "a filter": {"filter": {"device": ["device_00", "device_01"]}},
    "a window": WINDOW,
    "weights": {"columns": {"weight": "amount"}},
    "a paired baseline": {"baseline": {"column": "champion"}},
    "unique ids": {"columns": {"id": "id"}},
    "clusters": {"columns": {"cluster": "user"}},
    "bins and weeks": {
        "derive": {"size": {"column": "amount", "bins": [0.5, 1, 2]}, "week": {"column": "at", "every": "week"}},
        "segments": [*ALONE, "size", "week"],
    },
    "a threshold for each segment": SCORED
    | {"score_threshold": {"by": "device", "values": {"device_00": 0.4}, "default": 0.5}},
    "many classes": {"task": "multiclass", "columns": {"label": "product", "prediction": "guess"}}
    | {"segments": ["country", "device", "source"]},
    "deciding by interval": {"evidence": {"decide_by": "interval"}},
    "a data check": {"data_checks": [{"type": "expect_column_values_to_not_be_null", "column": "country"}]},
}
_OF_LOGS = ["id", "at", *SIZES, "label", "prediction", "score"]


def block(start, rows):
    rng = np.random.default_rng(start)
    table = tables.block(rows, start).select("label", "prediction", pl.col("score").round(6))
    rival = (table["score"] + rng.normal(0, 0.05, rows)).clip(0, 1)
    seconds = np.sort(rng.integers(0, 28 * 86_400, rows))
    return table.with_columns(
        *(skewed(rng, name, values, rows) for name, values in SIZES.items()),
        id="txn_" + pl.int_range(start, start + rows).cast(pl.String).str.zfill(10),
        at=datetime(2026, 2, 1) + pl.duration(seconds=pl.Series(seconds)),
        amount=rng.lognormal(size=rows).round(2),
        user=rng.integers(0, MILLION, rows),
        champion=(rival >= 0.5).cast(pl.Int64),
        champion_score=rival,
    ).with_columns(
        guess=pl.when(pl.Series(rng.random(rows) < 0.9))
        .then("product")
        .otherwise(pl.col("product").shift(1, fill_value="product_00"))
    )


@kept(".parquet")
def logs(path):
    pl.concat(block(start, MILLION).lazy() for start in range(0, ROWS, MILLION)).sink_parquet(path)


def as_text(rows):
    return (
        pl.scan_parquet(logs())
        .select(_OF_LOGS)
        .head(rows)
        .with_columns(pl.col("at").dt.to_string("%Y-%m-%dT%H:%M:%SZ"))
    )


@kept(".csv")
def logs_as_csv(path):
    as_text(ROWS).sink_csv(path)


@kept(".jsonl")
def logs_as_json(path):
    as_text(ROWS // 2).sink_ndjson(path)


def run(path, **config):
    return command(path, "run", "--as-of", "2026-02-28", **{"segments": ALONE} | config)


def beside(work, ours, theirs, target, most=1000):
    row(work, ours.seconds, theirs.seconds, target)
    row(f"its peak memory / {most / 1000:g} GB", ours.megabytes, most, 1, "MB")


def text(rounds):
    for title, path, config, target in (
        ("a CSV of 10M rows", logs_as_csv(), {}, 2.2),
        ("the same with a `window` and a score", logs_as_csv(), WINDOW | SCORED, 3),
        ("JSON Lines, 5M rows", logs_as_json(), {}, 3.5),
    ):
        ours, peer = in_turn(run(path, **config), program("duckdb_finest", path, ALONE), rounds=rounds)
        read = json.loads((FOLDER / "output/report.json").read_bytes())["rows"]["read"]
        hold(read == sum(cell[-1] for cell in peer.result), "DuckDB")
        beside(f"`run`, {title} / a DuckDB script that only counts it", ours, peer, target)


def beside_plain(cases, rounds):
    plain, *others = in_turn(run(logs()), *(program for program, _ in cases.values()), rounds=rounds)
    for (title, (_, target)), ours in zip(cases.items(), others, strict=True):
        beside(f"{title} / a plain run", ours, plain, target)


def with_scores(rounds):
    area, at_fpr = {"metric": "roc_auc", "min": 0.5}, {"metric": "recall", "at": {"fpr": 0.01}, "min": 0.1}
    no_worse = {"metric": "roc_auc", "against": "baseline", "min_difference": -0.1}
    rival = {"baseline": {"score": "champion_score", "score_threshold": 0.5}, "checks": [*CHECKS, no_worse]}
    weighed = {"columns": {"score": "score", "weight": "amount"}, "checks": [at_fpr]}
    cases = {
        "a score and a crossing of 900 segments": (run(logs(), **CROSSED), 1.5),
        "the same with a check on `roc_auc`": (run(logs(), checks=[*CHECKS, area], **CROSSED), 2),
        "recall at an `fpr`, with weights": (run(logs(), **weighed), 2),
        "two models' scores": (run(logs(), **SCORED, **rival), 2),
    }
    beside_plain(cases, rounds)


def features(rounds):
    def init():
        (FOLDER / "draft.yaml").unlink(missing_ok=True)
        return timed("-m", "segmentgate", "init", logs(), "-c", FOLDER / "draft.yaml", "--label", "label")[0]

    cases = {title: (run(logs(), **config), 1.75) for title, config in FEATURES.items()}
    beside_plain(cases | {"`init`": (init, 1.75)}, rounds)


def small_calls(rounds):
    path = tables.usual(1_000)
    sides = program("our_evaluate", path), program("our_evaluate", path, source=source_of(BEFORE_CHECKSUMS))
    ours, before = in_turn(*sides, rounds=rounds)
    row(f"100 calls of `evaluate` on 1,000 rows / the same with {BEFORE_CHECKSUMS}", ours.work, before.work, 0.5)


PARTS = [text, with_scores, features, small_calls]
