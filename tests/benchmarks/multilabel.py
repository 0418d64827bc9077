"""Sets of classes: the whole command beside scikit-learn, and how often a model on its bound passes. Seeded.

Each sample is a segment of one table, and is measured as if it were the whole of it.
`python -m tests.benchmarks.multilabel` prints the shares.
"""

import sys
from dataclasses import replace

import numpy as np
import polars as pl

from tests.benchmarks.tables import FOLDER
from tests.benchmarks.timing import command, in_turn, row, timed

CLASSES = 10
COLUMNS = {"country": 50, "device": 8, "plan": 3, "age": 6}
AVERAGES = [f"{kind}_{name}" for kind in ("micro", "macro", "weighted") for name in ("precision", "recall", "f1")]
# Each class's prevalence, the share of rows whose classes are all copies of one, and the chance of a wrong answer.
POPULATIONS = {
    "perfectly correlated": (0.5, 1, 0.2),
    "perfectly correlated, few errors": (0.5, 1, 0.03),
    "correlated in half the rows, some rare": (np.geomspace(0.5, 0.05, CLASSES), 0.5, 0.1),
    "independent": (0.3, 0, 0.1),
}
SAMPLES = {30: 2000, 100: 2000, 1000: 1000}


def draw(rng, rows, prevalence, copied, wrong):
    """The labels, and two equally good models that answer alike in 70% of the rows."""

    def uniform():
        return np.where(is_copied, rng.random((rows, 1), np.float32), rng.random((rows, CLASSES), np.float32))

    is_copied = rng.random((rows, 1)) < copied
    label = uniform() < prevalence
    new, other = (label ^ (uniform() < wrong) for _ in range(2))
    return {"label": label, "prediction": new, "old": np.where(rng.random((rows, 1)) < 0.7, new, other)}


def true_values(label, prediction):
    tp, actual, predicted = (held.sum(0) for held in (label & prediction, label, prediction))
    values = {}
    for name, total in (("precision", predicted), ("recall", actual), ("f1", (actual + predicted) / 2)):
        for kind, weights in (("micro", total), ("macro", None), ("weighted", actual)):
            values[f"{kind}_{name}"] = np.average(tp / total, weights=weights)
    return values


@np.errstate(all="ignore")
def on_the_bound(population, rows, samples):
    """For each average: the shares that pass a floor and a paired comparison, and its width over the true one."""
    from segmentgate.metrics.confusion import Targets
    from segmentgate.metrics.intervals import Level
    from segmentgate.metrics.pairing import against_paired
    from segmentgate.metrics.registry import METRICS
    from tests.metrics.tables import measurements

    sides = draw(np.random.default_rng(rows), rows * samples, *population)
    truth = true_values(sides["label"], sides["prediction"])
    table = pl.DataFrame({f"{side}_{n}": held[:, n] for side, held in sides.items() for n in range(CLASSES)})
    measured = measurements(
        table.with_columns(sample=pl.int_range(pl.len()) // rows),
        task="multilabel",
        columns={"label": "label_*", "prediction": "prediction_*"},
        baseline={"column": "old_*"},
        segments=["sample"],
    )
    new, old = (replace(model, overall_ids=np.arange(samples + 1)) for model in (measured.model, measured.baseline))
    who, level, found = Targets(np.arange(1, samples + 1), np.full(samples, -1)), Level.of(0.95), []
    for name in AVERAGES:
        estimate = new.estimate(METRICS[name], who)
        low, high = estimate.interval(level)
        gain, _ = against_paired("difference", METRICS[name], new, old, who).interval(level)
        width = np.nanmean(high - low) / (2 * level.z * np.nanstd(estimate.value))
        found.append([np.mean(low >= truth[name]), np.mean(gain >= 0), width])
    return np.array(found)


def report():
    print("\n| 10 classes | rows | pass a floor | pass a paired comparison | width |\n|---|--:|--:|--:|--:|")
    for title, population in POPULATIONS.items():
        for rows, samples in SAMPLES.items():
            floor, paired, width = on_the_bound(population, rows, samples).max(0)
            print(f"| {title} | {rows:,} | {floor:.1%} | {paired:.1%} | {width:.2f} |", flush=True)


def write_table(path, rows):
    rng = np.random.default_rng(0)
    sides = draw(rng, rows, 0.25, 0, 0.08)
    lists = {
        side: pl.concat_list(pl.when(pl.Series(sides[side][:, n])).then(pl.lit(f"tag {n}")) for n in range(CLASSES))
        for side in ("label", "prediction")
    }
    table = pl.DataFrame({name: rng.integers(size, size=rows) for name, size in COLUMNS.items()})
    table = table.with_columns(pl.format(f"{name} {{}}", name).alias(name) for name in COLUMNS)
    table.with_columns(**{side: own.list.drop_nulls() for side, own in lists.items()}).write_parquet(path)


def with_scikit_learn(path):
    """One call for each kind of average gives its precision, recall and F1."""
    import pandas as pd
    from sklearn.metrics import accuracy_score, precision_recall_fscore_support
    from sklearn.preprocessing import MultiLabelBinarizer

    table = pd.read_parquet(path)
    binarizer = MultiLabelBinarizer().fit(table["label"])
    label, prediction = (binarizer.transform(table[side]) for side in ("label", "prediction"))
    for rows in (slice(None), *(rows for name in COLUMNS for rows in table.groupby(name).indices.values())):
        sides = label[rows], prediction[rows]
        accuracy_score(*sides)
        for average in (None, "micro", "macro", "weighted"):
            precision_recall_fscore_support(*sides, average=average, zero_division=0)


def multilabel(rounds):
    if not (path := FOLDER / "multilabel.parquet").exists():
        write_table(path, 1_000_000)
    checks = [{"metric": name, "min": 0.5} for name in ("micro_f1", "macro_f1", "recall")]
    ours, theirs = in_turn(
        command(path, task="multilabel", segments=list(COLUMNS), checks=checks),
        lambda: timed("-m", "tests.benchmarks.multilabel", path)[0],
        rounds=rounds,
    )
    row("multilabel, 1 million rows / scikit-learn for each segment", ours.seconds, theirs.seconds, 0.2)


if __name__ == "__main__":
    with_scikit_learn(sys.argv[1]) if sys.argv[1:] else report()
