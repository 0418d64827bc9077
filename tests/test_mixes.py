"""Random mixes of features, each held to scikit-learn on the rows that the mix should leave."""

import json
import os
import random
from dataclasses import dataclass, field
from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest
from sklearn import metrics as sk

from tests.support import gate

pytestmark = pytest.mark.usefixtures("quick_judge")
# Set SEGMENTGATE_SEEDS=2000 for a long search.
SEEDS = range(int(os.getenv("SEGMENTGATE_SEEDS", "25")))
AS_OF, ROWS = date(2027, 3, 31), 600
ORACLES = {
    "recall": (sk.recall_score, "flagged"),
    "precision": (sk.precision_score, "flagged"),
    "f1": (sk.f1_score, "flagged"),
    "mcc": (sk.matthews_corrcoef, "flagged"),
    "roc_auc": (sk.roc_auc_score, "chance"),
    "brier": (sk.brier_score_loss, "chance"),
}


@dataclass
class Mix:
    """`table` is what the product reads. `truth` is what it should make of that, by `id`."""

    table: pl.DataFrame
    truth: pl.DataFrame
    config: dict = field(default_factory=lambda: {"segments": ["g"], "columns": {"score": "score"}})

    def spoil(self, column, remainder):
        spoiled = pl.col("id") % 41 == remainder
        self.table = self.table.with_columns(pl.when(~spoiled).then(column))
        self.truth = self.truth.filter(~spoiled)


def plain(seed):
    rng = np.random.default_rng(seed)
    label = rng.random(ROWS) < 0.4
    score = np.clip(rng.normal(0.35 + 0.3 * label, 0.2), 0.01, 0.99).round(2)
    table = pl.DataFrame(
        {
            "id": range(ROWS),
            "g": rng.choice(list("abc"), ROWS),
            "age": rng.integers(18, 80, ROWS),
            "day": [AS_OF - timedelta(int(days)) for days in rng.integers(0, 20, ROWS)],
            "w": rng.uniform(0.5, 3, ROWS),
            "n": rng.integers(1, 4, ROWS),
            "user": rng.integers(0, 150, ROWS),
            "label": label.astype(int),
            "score": score,
            "prediction": (score > 0.505).astype(int),
            "old": rng.integers(0, 2, ROWS),
        }
    )
    return Mix(table, table.with_columns(flagged="prediction", chance="score", weight=1.0))


def weights(mix):
    mix.config["columns"]["weight"] = "w"
    mix.truth = mix.truth.with_columns(weight="w")


def clusters(mix):
    mix.config["columns"]["cluster"] = "user"


def baseline(mix):
    mix.config["baseline"] = {"column": "old"}


def score_of_the_negative(mix):
    mix.config["score_means"] = "negative"
    mix.table = mix.table.with_columns(score=1 - pl.col("score"))


def threshold(mix):
    mix.config["score_threshold"] = 0.495 if "score_means" in mix.config else 0.505
    mix.table = mix.table.drop("prediction")


def bins(mix):
    mix.config |= {"derive": {"band": {"column": "age", "bins": [40]}}, "segments": ["g", ["g", "band"]]}
    mix.truth = mix.truth.with_columns(band=pl.when(pl.col("age") < 40).then(pl.lit("<40")).otherwise(pl.lit(">=40")))


def filtered(mix):
    mix.config["filter"] = {"g": ["a", "b"]}
    mix.truth = mix.truth.filter(pl.col("g") != "c")


def window(mix):
    mix.config["window"] = {"column": "day", "days": 14}
    mix.truth = mix.truth.filter(pl.col("day") > AS_OF - timedelta(14))


def recoded(mix):
    mix.config["recode"] = {"label": {"yes": "1", "no": "0"}}
    mix.table = mix.table.with_columns(pl.col("label").replace_strict({1: "yes", 0: "no"}))


def unlabeled(mix):
    mix.config["max_unlabeled"] = 1
    mix.spoil("label", 1)


def invalid(mix):
    mix.config["max_invalid"] = 1
    mix.spoil("score", 2)


def counted(mix):
    if not mix.config["columns"].keys() & {"weight", "cluster"}:
        mix.config["columns"]["count"] = "n"
        mix.truth = mix.truth.with_columns(weight="n")


def copies(mix):
    if "count" not in mix.config["columns"]:
        mix.config["columns"]["id"], mix.config["repeats"] = "id", "drop"
        mix.table = pl.concat([mix.table, mix.table.head(50)])


def joined_labels(mix):
    if "count" not in mix.config["columns"]:
        mix.table.select("id", "label").unique().sort("id", descending=True).write_parquet("labels.parquet")
        mix.config["columns"]["id"], mix.config["labels"] = "id", {"input": "labels.parquet"}
        mix.table = mix.table.drop("label")


FEATURES = [weights, clusters, baseline, score_of_the_negative, threshold, bins, filtered, window, recoded, unlabeled]
FEATURES += [invalid, counted, copies, joined_labels]
WRITERS = {"parquet": pl.DataFrame.write_parquet, "csv": pl.DataFrame.write_csv, "jsonl": pl.DataFrame.write_ndjson}


@pytest.mark.parametrize("seed", SEEDS)
def test_a_mix_of_features_equals_scikit_learn(project, seed):
    chance, mix = random.Random(seed), plain(seed)
    for feature in FEATURES:
        if chance.random() < 0.4:
            feature(mix)
    source = mix.table
    if ending := chance.choice([None, *WRITERS]):
        WRITERS[ending](mix.table, source := project.folder / f"table.{ending}")
    result = gate(source, AS_OF, **mix.config, checks=[{"metric": name, "max": 1} for name in ORACLES])
    segments = 1 + sum(mix.truth.n_unique(columns) for columns in mix.config["segments"])
    assert result.findings.height == segments * len(ORACLES)
    for metric, segment, value in result.findings.select("metric", "segment", "value").iter_rows():
        rows, (oracle, answer) = mix.truth.filter(True, **json.loads(segment)), ORACLES[metric]
        expected = oracle(rows["label"].to_numpy(), rows[answer].to_numpy(), sample_weight=rows["weight"].to_numpy())
        assert value == pytest.approx(expected, abs=1e-9), (metric, segment, mix.config)
