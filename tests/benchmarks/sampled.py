"""`sampled_by`: wrong passes with the truth on the bound, `more_rows` against the rows that it took, and speed."""

from itertools import product

import numpy as np
import polars as pl

from segmentgate.metrics.classes import NO_CLASS, POSITIVE, Classes
from segmentgate.metrics.comparisons import against_whole, independent
from segmentgate.metrics.confusion import Targets
from segmentgate.metrics.designs.stratified import STRATUM, Stratified, sized
from segmentgate.metrics.estimator import Estimator
from segmentgate.metrics.intervals import Level
from segmentgate.metrics.methods import Cost
from segmentgate.metrics.pairing import against_paired
from segmentgate.metrics.registry import METRICS
from tests.benchmarks import wide
from tests.benchmarks.tables import kept
from tests.benchmarks.timing import in_turn
from tests.support import gate

LEVEL = Level.of(0.95)
RUNS = 2_000
BINARY = ("recall", "precision", "f1", "fpr", "accuracy", "balanced_accuracy", "mcc", "lr_positive", "cost")
# Of the flagged rows, of the tenth of the others that score highest, and of the rest.
RATES = (
    (1, 1, 1),
    (1, 0.1, 0.1),
    (1, 0.1, 0.001),
    (1, 0.001, 0.001),
    (0.1, 0.01, 0.01),
    (0.001, 0.001, 0.001),
    (1, 1, 0),
)
KEYS = ["stratum", "label", "prediction", "baseline"]


def kinds(prevalence, recall, hidden, classes=2, precision=0.7):
    """The chance of each kind of row. `hidden` of the misses score low, and the baseline finds a third of those."""
    rows = []
    for label, part in enumerate((1,) if classes == 2 else (0.8, 0.2), 1):
        found, missed = part * prevalence * recall, part * prevalence * (1 - recall)
        rows += [(0, label, label, label, 0.9 * found), (0, label, label, 0, 0.1 * found)]
        rows += [(0, 0, label, 0, found * (1 / precision - 1)), (1, label, 0, 0, missed * (1 - hidden))]
        rows += [(2, label, 0, 0, missed * hidden * 2 / 3), (2, label, 0, label, missed * hidden / 3)]
    rest = 1 - sum(row[-1] for row in rows)
    return pl.DataFrame([*rows, (1, 0, 0, 0, 0.1 * rest), (2, 0, 0, 0, 0.9 * rest)], [*KEYS, "chance"], orient="row")


def cells_of(table, rows, labelled):
    """`rows` and `labelled` go by segment and kind of row."""
    keyed = pl.DataFrame({"id": np.arange(len(rows))}).join(table.select(KEYS), how="cross")
    parts = (
        keyed.with_columns(support=labelled.ravel()),
        keyed.with_columns(label=pl.lit(NO_CLASS, pl.Int64), support=(rows - labelled).ravel()),
    )
    cells = pl.concat(parts).filter(pl.col("support") > 0).cast({"support": pl.Float64})
    return sized(cells.with_columns(weight="support", squared="support", draw=0, predicted=0), STRATUM)


def models(table, rows, labelled, overall_ids):
    names = list(map(str, range(table["label"].max() + 1)))
    classes, cells = Classes(names, names, frozenset(names), len(names) == 2), cells_of(table, rows, labelled)
    parts = {"classes": classes, "overall_ids": overall_ids, "costs": Cost(10, 1), "design": Stratified()}
    return [Estimator(cells, answer, **parts) for answer in ("prediction", "baseline")]


def alone(table, rows, labelled):
    ids = np.arange(len(rows))
    model, baseline = models(table, rows, labelled, ids)
    targets = Targets(ids, np.full(len(ids), POSITIVE))
    if model.classes.binary:
        found = {name: model.estimate(METRICS[name], targets) for name in BINARY}
        return found | {
            "recall against a paired baseline": against_paired(
                "difference", METRICS["recall"], model, baseline, targets
            )
        }
    every = targets._replace(classes=np.full(len(ids), NO_CLASS))
    found = {name: model.estimate(METRICS[name], every) for name in ("macro_recall", "macro_f1", "mcc")}
    return {
        f"multiclass {name}": each
        for name, each in (found | {"recall": model.estimate(METRICS["recall"], targets)}).items()
    }


def compared(table, rows, labelled):
    """`rows` and `labelled` have the first segment of each table, and then the second."""
    runs, recall = len(rows) // 2, METRICS["recall"]
    stacked = (np.concatenate([each, each[:runs] + each[runs:]]) for each in (rows, labelled))
    model, _ = models(table, *stacked, np.tile(np.arange(runs) + 2 * runs, 3))
    first, second, whole = (Targets(np.arange(runs) + part * runs, np.full(runs, POSITIVE)) for part in range(3))
    return {
        "recall against a segment": independent(
            "difference", *(model.estimate(recall, who) for who in (first, second))
        ),
        "recall against the whole table": against_whole("difference", recall, model, first, whole),
    }


def wrong_passes(measure, table, expected, rates, rng):
    """By measure: the larger share of intervals that lie wholly above the truth, or wholly below it."""
    truth = measure(table, expected, expected)
    rows = rng.poisson(np.repeat(expected, RUNS, 0))
    found = measure(table, rows, rng.binomial(rows, np.take(rates, table["stratum"])))
    for name, each in found.items():
        (low, high), value = each.interval(LEVEL), truth[name].value[0]
        yield name, max(np.mean(low > value), np.mean(high < value))


@np.errstate(all="ignore")
def worst_cases():
    rng, worst = np.random.default_rng(0), {}
    for prevalence, hidden, rows, rates in product((0.005, 0.03, 0.2), (0.1, 0.9), (5_000, 500_000), RATES):
        binary, many = (kinds(prevalence, 0.8, hidden, classes) for classes in (2, 3))
        segments = np.array([0.3 * kinds(prevalence, 0.6, hidden)["chance"], 0.7 * binary["chance"]])
        cases = (alone, binary, [binary["chance"]]), (alone, many, [many["chance"]]), (compared, binary, segments)
        for measure, table, chances in cases:
            for name, share in wrong_passes(measure, table, rows * np.array(chances), rates, rng):
                worst[name] = max(worst.get(name, (0, ())), (share, (prevalence, hidden, rows, rates)))
    return worst


@np.errstate(all="ignore")
def forecast_over_actual(prevalence, rates, floor, rng, runs=200):
    """Each run is a segment, with a true recall of 0.8. Its labels then grow by a tenth at a time, until it passes."""
    table = kinds(prevalence, 0.8, 0.5)
    rows, rates = rng.poisson(300_000 * np.tile(table["chance"], (runs, 1))), np.take(rates, table["stratum"])
    first = labelled = rng.binomial(rows, rates)
    counted = cells_of(table, rows, first).select(
        "id", "stratum", "prediction", pl.col("label").replace(NO_CLASS, None), n="support"
    )
    config = {
        "columns": {"count": "n"},
        "sampled_by": ["stratum"],
        "checks": [{"metric": "recall", "min": floor, "segments": ["id"]}],
    }
    forecast, took = gate(counted, **config).findings["more_rows"].to_numpy(), np.full(runs, np.inf)
    while rates.min() < 1:
        rates, before = np.minimum(1.1 * rates, 1), rates
        labelled = labelled + rng.binomial(rows - labelled, np.nan_to_num((rates - before) / (1 - before)))
        model, _ = models(table, rows, labelled, np.arange(runs))
        low, _ = model.estimate(METRICS["recall"], Targets(np.arange(runs), np.full(runs, POSITIVE))).interval(LEVEL)
        took = np.where(low >= floor, np.minimum(took, (labelled - first).sum(1)), took)
    return (forecast / took)[~np.isnan(forecast)]


def report():
    print("\n| with `sampled_by` | wrong passes | at prevalence, hidden misses, rows, rates |\n|---|--:|---|")
    for name, (share, design) in worst_cases().items():
        print(f"| {name} | {share:.2%} | {design} |")
    report_forecasts()


def report_forecasts():
    designs = list(product((0.005, 0.03), ((1, 0.002, 0.002), (1, 0.02, 0.02), (0.1, 0.01, 0.001)), (0.65, 0.75)))
    ratios = [forecast_over_actual(*design, np.random.default_rng(0)) for design in designs]
    print(f"\n`more_rows` over the rows that it took: {np.median(np.concatenate(ratios)):.2f} at the median.")
    for design, own in zip(designs, ratios, strict=True):
        if len(own):
            print(f"- {design}: {np.median(own):.2f} in {len(own)} runs")


@kept(".parquet")
def reviewed_logs(path):
    """20 million rows. `sample` has the labels of those that were flagged, and of 1 in 100 of the others."""
    chosen = (pl.col("prediction") == 1) | (pl.col("user") % 100 == 0)
    blocks = (wide.block(start, wide.MILLION).lazy() for start in range(0, 2 * wide.ROWS, wide.MILLION))
    pl.concat(blocks).select(*wide.SIZES, "label", "prediction", sample=pl.when(chosen).then("label")).sink_parquet(
        path
    )


def sampled(rounds):
    config = {"columns": {"label": "sample"}, "sampled_by": ["prediction", "device"]}
    ours, plain = in_turn(wide.run(reviewed_logs(), **config), wide.run(reviewed_logs()), rounds=rounds)
    wide.beside("`run` with `sampled_by`, 20M rows / a plain run", ours, plain, 1.25)


PARTS = [sampled]
