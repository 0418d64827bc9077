"""False passes of comparisons `within` strata and between overlapping tags, and the speed of tags."""

from itertools import product

import numpy as np
import polars as pl

from segmentgate.metrics.classes import POSITIVE, Classes
from segmentgate.metrics.comparisons import independent
from segmentgate.metrics.confusion import Targets
from segmentgate.metrics.estimator import Estimator
from segmentgate.metrics.intervals import Level
from segmentgate.metrics.mantel_haenszel import Strata, pooled
from segmentgate.metrics.registry import METRICS
from tests.benchmarks import wide
from tests.benchmarks.tables import MILLION, kept, skewed
from tests.benchmarks.timing import in_turn

SAMPLES, RATIO, RECALL, LEVEL = 4_000, 0.8, METRICS["recall"], Level.of(0.95)
# The number of strata, and the mean cases of the segment and of its reference in each.
SIZES = [(2, 15, 15), (2, 500, 500), (6, 10, 100), (6, 100, 10), (6, 150, 150), (30, 2, 2), (30, 1, 20), (30, 30, 30)]
RATES = [(0.02, 0.1), (0.5, 0.5), (0.05, 0.95), (0.9, 0.99)]


def model_of(found, cases):
    """A segment for each entry."""
    ids, rows = np.arange(found.size), np.concatenate([found.ravel(), (cases - found).ravel()])
    answers = np.repeat([1, 0], found.size)
    cells = {"id": np.tile(ids, 2), "label": POSITIVE, "prediction": answers, "support": rows}
    cells = pl.DataFrame(cells).with_columns(weight=rows * 1.0, squared=rows * 1.0).filter(rows > 0)
    return Estimator(cells, "prediction", Classes(["0", "1"], ["0", "1"], frozenset("01"), binary=True), 0 * ids)


def targets(ids):
    return Targets(ids, np.full(len(ids), POSITIVE))


def beyond(comparison, truth):
    """The shares of intervals that lie wholly above the truth, and wholly below it."""
    low, high = comparison.interval(LEVEL)
    return np.mean(low > truth), np.mean(high < truth)


def within_strata(rng, sizes, rates, kind):
    """The segment is mostly where the rate is low, and its reference where it is high."""
    (strata, *means), theirs = sizes, np.linspace(*rates, sizes[0])
    truth = RATIO if kind == "ratio" else -rates[0] * (1 - RATIO)
    tilt = np.linspace(1.6, 0.4, strata)
    cases = rng.poisson(np.array([means[0] * tilt, means[1] * tilt[::-1]])[:, None], (2, SAMPLES, strata))
    found = rng.binomial(cases, np.array([theirs * truth if kind == "ratio" else theirs + truth, theirs])[:, None])
    met = np.flatnonzero(cases.all(0))
    both = Strata(met // strata, targets(met), targets(met + SAMPLES * strata), SAMPLES)
    return beyond(pooled(kind, RECALL, model_of(found, cases), both), truth)


def between_tags(rng, cases, shared, rate, kind):
    """Each tag has so many cases, of which that share has both."""
    both = round(cases * shared)
    own, common = rate * RATIO, rate * (1 + RATIO) / 2
    alone = np.clip((np.array([own, rate]) - shared * common) / (1 - shared), 0, 1)
    first, second = shared * common + (1 - shared) * alone
    found = rng.binomial(cases - both, alone[:, None], (2, SAMPLES)) + rng.binomial(both, common, SAMPLES)
    model = model_of(found, np.full(found.shape, cases))
    sides = (model.estimate(RECALL, targets(ids)) for ids in np.arange(2 * SAMPLES).reshape(2, -1))
    return beyond(independent(kind, *sides), first / second if kind == "ratio" else first - second)


@np.errstate(all="ignore")
def report():
    rng, kinds = np.random.default_rng(0), ("ratio", "difference")
    grids = {
        "`within`": (within_strata, product(SIZES, RATES, kinds)),
        "overlapping tags": (between_tags, product((30, 100, 1_000), (0.1, 0.5, 0.9), (0.05, 0.5, 0.95), kinds)),
    }
    print("\n| comparison | cases | false passes of a floor, at worst | of a ceiling |\n|---|--:|--:|--:|")
    for title, (simulate, grid) in grids.items():
        shares = np.array([simulate(rng, *case) for case in grid])
        print(f"| {title} | {len(shares)} | {shares[:, 0].max():.1%} | {shares[:, 1].max():.1%} |", flush=True)


def tagged_block(start):
    rng = np.random.default_rng(start)
    three = pl.DataFrame([skewed(rng, "tag", 40, MILLION).alias(str(place)) for place in range(3)])
    table = wide.block(start, MILLION).select(*wide.SIZES, "label", "prediction")
    return table.with_columns(tags=three.select(pl.concat_list(pl.all())).to_series())


@kept(".parquet")
def tagged(path):
    pl.concat(tagged_block(start).lazy() for start in range(0, 20 * MILLION, MILLION)).sink_parquet(path)


def tags(rounds):
    plain, ours = in_turn(wide.run(tagged()), wide.run(tagged(), segments=[*wide.ALONE, "tags"]), rounds=rounds)
    wide.beside("three tags on each of 20M rows / a plain run", ours, plain, 2)


PARTS = [tags]
