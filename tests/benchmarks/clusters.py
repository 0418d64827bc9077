"""Clustered rows: how often a model on its bound passes, and the width beside a cluster bootstrap's. Seeded.

Each sample is a segment of one table, counted and measured by the gate's own code.
`python -m tests.benchmarks.clusters` prints both tables.
"""

import numpy as np
import polars as pl

from segmentgate.metrics.comparisons import against_whole, independent
from segmentgate.metrics.confusion import Targets
from segmentgate.metrics.intervals import Level
from segmentgate.metrics.registry import METRICS
from tests.benchmarks import tables
from tests.benchmarks.timing import command, in_turn, row
from tests.metrics.tables import measurements

LEVEL = Level.of(0.95)
BINARY = {
    "shares": ["recall", "precision", "fpr", "accuracy"],
    "`f1`, `balanced_accuracy`, `mcc`, `kappa`": ["f1", "balanced_accuracy", "mcc", "kappa"],
    "`lr_positive`, `cost`": ["lr_positive", "cost"],
    "areas": ["roc_auc", "average_precision"],
    "losses, `calibration`": ["brier", "log_loss", "calibration"],
}
# Whether sizes are skewed, the correlation, the share of right answers, whether a cluster has one label, the classes.
POPULATIONS = [(True, 0.5, 0.95, False, 2), (True, 0.5, 0.9, True, 3), (False, 0.5, 0.8, True, 2), (False, 0.1, 0.7)]
# By the number of clusters: the samples, and the populations that they are drawn from.
SIZES = {10: (1000, POPULATIONS), 30: (1000, POPULATIONS), 100: (1000, POPULATIONS[:3]), 1000: (1200, POPULATIONS[:2])}
# The clusters, the correlation and the share of right answers.
WIDTH_POINTS = [(60, 0.1, 0.8), (100, 0.5, 0.8)]
SETTINGS = {"costs": {"fn": 5, "fp": 1}, "baseline": {"column": "old"}}


def population(rng, samples, clusters, skewed, correlation, right, pure=False, classes=2):
    """About 10 rows to a cluster. Its chance of a right answer is from a beta distribution with that correlation.

    With `pure`, a cluster's rows share their label. The baseline's disagreements come in clusters too.
    """
    count = samples * clusters
    sizes = np.ceil(rng.lognormal(1.75, 1, count)).astype(int) if skewed else np.full(count, 10)
    cluster = np.repeat(np.arange(count), sizes)

    def happens(chance):
        spread = 1 / max(correlation, 1e-6) - 1
        return rng.random(len(cluster)) < rng.beta(chance * spread, (1 - chance) * spread, count)[cluster]

    label = rng.integers(classes, size=count)[cluster] if pure else rng.integers(classes, size=len(cluster))
    is_right, wrong = happens(right), (label + rng.integers(1, classes, len(cluster))) % classes
    prediction = np.where(is_right, label, wrong)
    old = np.where(np.where(is_right, ~happens(0.1), happens(0.3)), label, wrong)
    sureness = rng.integers(1, 5, len(cluster)) / 10
    score = np.where(prediction == 1, 0.5 + sureness, 0.5 - sureness)
    columns = {"label": label, "prediction": prediction, "old": old, "score": score, "cluster": cluster}
    return pl.DataFrame(columns).with_columns(sample=cluster // clusters, side=rng.integers(2, size=len(cluster)))


def measured_of(table, classes=2, segments=("sample",), **columns):
    if classes > 2:
        return measurements(table, task="multiclass", segments=list(segments), columns=columns)
    # The checks keep the scores and the losses of however many segments.
    checks = [{"metric": name, "max": 1} for name in ("roc_auc", "brier")]
    return measurements(
        table, segments=list(segments), columns={"score": "score", **columns}, checks=checks, **SETTINGS
    )


def measures(table, classes=2, **columns):
    """By kind and metric: the measure of the whole table, as entry 0, and of each sample."""
    measured = measured_of(table, classes, **columns)
    ids = np.arange(measured.segments.height)
    who = Targets(ids, np.full(len(ids), 1 if classes == 2 else -1))
    kinds = BINARY if classes == 2 else {"multiclass averages": ["macro_f1", "balanced_accuracy", "mcc"]}
    found = {(kind, name): measured.model.estimate(METRICS[name], who) for kind in kinds for name in kinds[kind]}
    if classes > 2:
        return found
    for name in ("recall", "mcc"):
        found["paired", name] = measured.against_baseline("difference", METRICS[name], who)
    crossed = measurements(table, segments=["side", "sample", ["side", "sample"]], columns=columns)
    return found | _between_sides(crossed, len(ids) - 1)


def _between_sides(crossed, samples):
    """Every cluster has rows on both sides. A sample too small to have both is left out."""
    segments = crossed.segments.filter(pl.col("segment:side").is_not_null())
    both = segments.filter(pl.len().over("segment:sample") == 2)
    first, second = (both.filter(pl.col("segment:side") == side)["id"].to_numpy() for side in "01")
    if len(first) <= samples:
        raise ValueError("a sample lacks a side")
    overall_ids = np.array([0, *range(3, 3 + samples)])
    first, second, overall_ids = (Targets(ids, np.ones(len(ids), int)) for ids in (first, second, overall_ids))
    model, recall = crossed.model, METRICS["recall"]
    return {
        ("between segments", "recall"): independent("ratio", *(model.estimate(recall, who) for who in (first, second))),
        **{
            ("against `overall`", name): against_whole("difference", METRICS[name], model, first, overall_ids)
            for name in ("recall", "mcc")
        },
    }


@np.errstate(all="ignore")
def passes(samples, clusters, skewed, correlation, right, pure=False, classes=2, seed=0, rows=2_000_000):
    """By kind and metric: the share of samples that pass a bound at the truth, on the side that a gate would set."""
    rng, ends, values = np.random.default_rng(seed), {}, {}
    batch = min(samples, max(rows // (10 * clusters), 1))
    for _ in range(samples // batch):
        table = population(rng, batch, clusters, skewed, correlation, right, pure, classes)
        for key, measure in measures(table, classes, cluster="cluster").items():
            ends.setdefault(key, []).append(np.array(measure.interval(LEVEL))[:, 1:])
            values.setdefault(key, []).append(measure.value[0])
    shares = {}
    for key, parts in ends.items():
        (low, high), truth = np.hstack(parts), np.mean(values[key])
        better = METRICS[key[1]].higher_is_better if key[0] not in ("between segments", "against `overall`") else None
        floor, ceiling = np.mean(low >= truth), np.mean(high <= truth)
        shares[key] = {True: floor, False: ceiling, None: max(floor, ceiling)}[better]
    return shares


@np.errstate(all="ignore")
def widths(samples, clusters, correlation, right, classes=2, resamples=200):
    """By kind and metric: the median width over that of a percentile bootstrap of the clusters."""
    rng, ratios = np.random.default_rng(0), {}
    table = population(rng, samples, clusters, False, correlation, right, classes=classes)
    ours = {
        key: np.ptp(each.interval(LEVEL), 0)[1:] for key, each in measures(table, classes, cluster="cluster").items()
    }
    for number in range(samples):
        drawn = number * clusters + rng.integers(clusters, size=resamples * clusters)
        again = table[(10 * drawn[:, None] + np.arange(10)).ravel()]
        again = again.with_columns(sample=pl.int_range(pl.len()) // (10 * clusters))
        for key, measure in measures(again, classes).items():
            ratios.setdefault(key, []).append(np.ptp(np.quantile(measure.value[1:], [0.025, 0.975], method="weibull")))
    return {key: np.median(ours[key]) / np.median(theirs) for key, theirs in ratios.items()}


def _by_kind(results, pick):
    kinds = {}
    for result in results:
        for (kind, _), figure in result.items():
            kinds.setdefault(kind, []).append(figure)
    return {kind: pick(figures) for kind, figures in kinds.items()}


def worst_passes(clusters):
    samples, populations = SIZES[clusters]
    return _by_kind((passes(samples, clusters, *each) for each in populations), max)


def report():
    columns = list(map(worst_passes, SIZES))
    found = [widths(6, *point, classes) for point in WIDTH_POINTS for classes in (2, 3)]
    ranges = _by_kind(found, lambda ratios: f"{min(ratios):.2f} to {max(ratios):.2f}")
    print(f"\n| interval | {' | '.join(f'{clusters:,} clusters' for clusters in SIZES)} | width |")
    print("|---|" + "--:|" * (len(SIZES) + 1))
    for kind, text in ranges.items():
        print(f"| {kind} | {' | '.join(f'{column[kind]:.1%}' for column in columns)} | {text} |", flush=True)


@tables.kept(".parquet")
def clustered(path, rows, count):
    rng = np.random.default_rng(0)
    names = pl.select(pl.format("customer-{}", pl.int_range(count))).to_series()
    table = pl.concat(tables.blocks(rows)).drop("score").with_columns(number=rng.integers(count, size=rows))
    table.with_columns(name=names[table["number"]]).write_parquet(path)


def clusters(rounds):
    path = clustered(20 * tables.MILLION, tables.MILLION)
    runs = (command(path, columns={"cluster": column}) for column in ("number", "name"))
    without, *others = in_turn(command(path), *runs, rounds=rounds)
    for kind, timing in zip(("integers", "text"), others, strict=True):
        row(f"`run`, 20M rows in 1M clusters, as {kind} / without", timing.seconds, without.seconds, 2)


if __name__ == "__main__":
    report()
