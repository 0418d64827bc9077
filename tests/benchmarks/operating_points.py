"""How often a check with `at` passes by interval, or is proven in breach, when the truth is on its bound. Seeded."""

from collections import defaultdict
from dataclasses import replace
from functools import cache
from itertools import product
from typing import NamedTuple

import numpy as np
import polars as pl
from scipy.stats import norm

from segmentgate.config.checks import OperatingPoint
from segmentgate.metrics.classes import POSITIVE, Classes
from segmentgate.metrics.clusters.buckets import ByBucket
from segmentgate.metrics.comparisons import against_whole, independent
from segmentgate.metrics.confusion import Targets
from segmentgate.metrics.designs.clustered import Clustered
from segmentgate.metrics.estimator import INDEPENDENT, Estimator
from segmentgate.metrics.extremes import Candidates, against_extreme
from segmentgate.metrics.intervals import Level
from segmentgate.metrics.operating import Cells
from segmentgate.metrics.registry import METRICS
from segmentgate.metrics.variants import Variants
from segmentgate.metrics.views.thresholds import WATCHED, Scored, placed
from segmentgate.plan.columns import BUCKETS

LEVEL = Level.of(0.95)
CLASSES = Classes(["0", "1"], ["0", "1"], frozenset("01"), binary=True)
# Scores are so many ranks, so that the truth is a sum.
RANKS = 4_000
POINTS = [{"fpr": 0.01}, {"fpr": 0.1}, {"recall": 0.8}, {"top": 0.1}]
CHECKED = ["recall", "precision", "f1"]
SHAPES = ["smooth", "tied", "bunched above", "bunched below"]
DESIGNS = ["plain", "weights", "clusters"]
SIZES = [(2_000, 400), (100, 3_000)]


class Case(NamedTuple):
    point: dict
    shape: str
    design: str = "plain"
    positives: int = 300
    negatives: int = 1_000


def true_threshold(chances, case):
    """`chances` go by segment, label and rank. The lowest rank that is selected."""
    ((condition, level),) = case.point.items()
    watched = chances.sum((0, 1)) if condition == "top" else chances[:, int(condition == "recall")].sum(0)
    from_there = watched[::-1].cumsum()[::-1] / watched.sum()
    return int((from_there >= level).sum() - 1 if condition == "recall" else (from_there > level).sum())


def population(case):
    """In a bunch, a third of one class of segment a scores within a hair of the true threshold."""
    edges = np.concatenate([[-np.inf], np.linspace(-3, 5.5, RANKS - 1), [np.inf]])
    chances = np.array([[np.diff(norm.cdf(edges - gap * label)) for label in (0, 1)] for gap in (1.5, 2)])
    if case.shape == "tied":
        chances = np.kron(chances.reshape(2, 2, -1, 100).sum(3), np.arange(100) == 0)
    chances *= np.array([case.negatives, case.positives])[:, None] / 2
    if case.shape.startswith("bunched"):
        label = int("recall" not in case.point)
        bunch = min(chances[0, label].sum() / 3, chances.sum() * case.point.get("top", 1) / 2)
        above = case.shape == "bunched above"
        chances[0, label] *= 1 - bunch / chances[0, label].sum()
        # A bunch that the top holds moves its threshold.
        provisional = chances.copy()
        provisional[0, label, -1 if above else 0] += bunch
        start = true_threshold(provisional, case) + (1 if above else -4)
        chances[0, label, start : start + 3] += bunch / 3
    return chances / chances.sum()


def truths(chances, case, metric):
    """In the whole table and in the two segments."""
    least, parts = true_threshold(chances, case), np.array([chances.sum(0), *chances])
    tp, fp, fn = parts[:, 1, least:].sum(1), parts[:, 0, least:].sum(1), parts[:, 1, :least].sum(1)
    return {"recall": tp / (tp + fn), "precision": tp / (tp + fp), "f1": 2 * tp / (2 * tp + fp + fn)}[metric]


def sample(rng, chances, case):
    """With weights, low scorers are sampled 1 in 5. With clusters, each row comes four times."""
    weights = np.where((np.arange(RANKS) < RANKS // 2) & (case.design == "weights"), 5.0, 1.0)
    sampled, copies = (chances / weights).ravel(), 4 if case.design == "clusters" else 1
    drawn = rng.choice(sampled.size, case.positives + case.negatives, p=sampled / sampled.sum())
    segment, label, rank = np.tile(np.unravel_index(drawn, chances.shape), 2)
    columns = {"id": (segment + 1) * np.repeat([0, 1], len(drawn)), "positive": label == 1}
    columns |= dict.fromkeys(("score", "lowest", "highest"), rank * 1.0)
    columns |= dict.fromkeys(("rows", "support"), np.full(len(rank), copies))
    columns |= {"weight": copies * weights[rank], "squared": copies * weights[rank] ** 2}
    scores = pl.DataFrame(columns | {"bucket": np.tile(rng.integers(BUCKETS, size=len(drawn)), 2)})
    return Scored(scores, {"Float64"}, False, 3, ByBucket(scores, scores, scores, 3) if copies > 1 else None)


def targets(ids):
    return Targets(ids, np.full(len(ids), POSITIVE))


def stacked(runs):
    """Each run's three segments after the last run's."""

    def renumbered(frames):
        starts = np.repeat(3 * np.arange(len(frames)), [frame.height for frame in frames])
        return pl.concat(frames).with_columns(pl.col("id") + starts)

    return Cells(*(renumbered([run[part] for run in runs]) for part in (0, 1)), 3 * len(runs))


def model_of(case, runs, seed):
    """Many runs as one model. Each has the thresholds that the product finds for it."""
    rng, chances, point = np.random.default_rng(seed), population(case), OperatingPoint(**case.point)
    by_run = []
    for _ in range(runs):
        found, clustering = placed(point, sample(rng, chances, case)), None
        if by_bucket := found.scored.by_bucket:
            own = Estimator(
                found.cells, "prediction", CLASSES, np.zeros(3, int), design=Clustered(by_bucket.at(found.least))
            )
            clustering = own.estimate(METRICS[WATCHED[point.condition[0]]], targets(np.zeros(1, int))).clustering
        if variants := found.variants(clustering):
            by_run.append(variants)

    @cache
    def steps(tail):
        lists = [[cells for (cells,) in each.steps(tail)] for each in by_run]
        most = max(map(len, lists))
        return [[stacked([own[place * len(own) // most] for own in lists])] for place in range(most)]

    ((chosen,),) = steps(None)
    return Estimator(
        chosen.of_segments,
        "prediction",
        CLASSES,
        np.arange(chosen.segments) // 3 * 3,
        design=Clustered(replace(by_bucket, cells=chosen.by_bucket, segments=chosen.segments))
        if by_bucket
        else INDEPENDENT,
        other_cells=Variants(steps, chosen=True, coarse=False),
    )


def measures(model, metric, true):
    """Each with its true value. The baseline is the run before."""
    whole, a, b = (targets(np.arange(start, model.segments, 3)) for start in range(3))
    groups, estimate = np.arange(len(a.ids)), lambda who: model.estimate(metric, who)
    both = Candidates(targets(np.append(a.ids, b.ids)), np.tile(groups, 2))
    yield "nothing, in the whole table", estimate(whole), true[0]
    yield "nothing, in a segment", estimate(a), true[1]
    yield "another segment", independent("difference", estimate(a), estimate(b)), true[1] - true[2]
    yield "`overall`", against_whole("difference", metric, model, a, whole), true[1] - true[0]
    highest = against_extreme("difference", metric, model, Candidates(a, groups), b, both, highest=True)
    yield "`highest`", highest, true[1] - true[2]
    before = targets(np.roll(a.ids, 1))
    yield "a baseline", independent("difference", estimate(a), estimate(before), one_threshold=False), 0


@np.errstate(all="ignore")
def error_rates(case, runs, seed=0):
    """By metric and reference: the share of runs whose interval lies wholly on one side of the truth, the worse side.

    That passes a floor or a ceiling on the truth. It also bounds the wrong proofs, which take a wider interval.
    """
    model, rates = model_of(case, runs, seed), {}
    for name in CHECKED:
        for against, measure, true in measures(model, METRICS[name], truths(population(case), case, name)):
            low, high = measure.interval(LEVEL)
            rates[name, against] = max((low > true + 1e-12).sum(), (high < true - 1e-12).sum()) / runs
    return rates


def cases():
    for point, shape in product(POINTS, SHAPES):
        yield from (Case(point, shape, "plain", *size) for size in SIZES)
        yield from (Case(point, shape, design) for design in DESIGNS[1:])


def report(runs=1_000):
    worst = defaultdict(lambda: dict.fromkeys(DESIGNS, 0))
    for seed, case in enumerate(cases()):
        for (_, against), rate in error_rates(case, runs, seed).items():
            worst[against][case.design] = max(worst[against][case.design], rate)
    print(f"\n| wrong passes with `at`, against | {' | '.join(DESIGNS)} |\n|---|--:|--:|--:|")
    for against, rates in worst.items():
        print(f"| {against} | {' | '.join(f'{rate:.1%}' for rate in rates.values())} |", flush=True)
