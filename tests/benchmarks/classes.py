"""A score for each class, beside scikit-learn called for each segment. With a path, this runs scikit-learn's side."""

import sys

import numpy as np
import polars as pl

from tests.benchmarks import tables
from tests.benchmarks.timing import command, in_turn, row, timed

CONFIG = {
    "task": "multiclass",
    "columns": {"scores": "p_*"},
    "segments": list(tables.SIZES),
    "checks": [
        {"metric": "accuracy", "at": {"top_k": 3}, "min": 0.1},
        {"metric": "macro_f1", "min": 0.1},
        {"metric": "macro_roc_auc", "min": 0.5},
        {"metric": "macro_average_precision", "min": 0.1},
        {"metric": "log_loss", "max": 9},
    ],
}


@tables.kept(".parquet")
def class_scores(path, rows, classes):
    rng = np.random.default_rng(0)
    labels, odds = rng.integers(classes, size=rows), rng.normal(size=(rows, classes))
    odds[np.arange(rows), labels] += np.log(classes) / 2 + 1
    np.exp(odds, out=odds)
    odds /= odds.sum(1, keepdims=True)
    segments = (tables.skewed(rng, name, values, rows) for name, values in tables.SIZES.items())
    table = pl.DataFrame(odds, [f"p_{number}" for number in range(classes)])
    table.with_columns(*segments, label=labels).write_parquet(path)


def by_scikit_learn(path):
    from sklearn import metrics

    table = pl.read_parquet(path)
    for part in (table, *(part for name in tables.SIZES for part in table.partition_by(name))):
        labels, scores = part["label"].to_numpy(), part.select("^p_.*$").to_numpy()
        metrics.top_k_accuracy_score(labels, scores, k=3)
        metrics.precision_recall_fscore_support(labels, scores.argmax(1))
        metrics.roc_auc_score(labels, scores, multi_class="ovr", average=None)
        metrics.average_precision_score(labels, scores, average=None)
        metrics.log_loss(labels, scores)


def classes(rounds):
    path = class_scores(tables.MILLION, 10)
    ours, theirs = in_turn(command(path, **CONFIG), lambda: timed("-m", __name__, path)[0], rounds=rounds)
    row("`run`, 1M rows with 10 scores each / scikit-learn for each segment", ours.seconds, theirs.seconds, 0.2)
    (wide,) = in_turn(command(class_scores(50_000, 1_000), **CONFIG), rounds=1)
    row("`run`, 50,000 rows with 1,000 scores each / 2 GB", wide.megabytes, 2_000, 1, "MB")


if __name__ == "__main__":
    by_scikit_learn(sys.argv[1])
