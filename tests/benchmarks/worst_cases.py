"""How often a 95% interval passes a model whose true value is on its bound, at the worst point of a grid. Seeded."""

from itertools import product

import numpy as np
import polars as pl
from scipy.stats import binom

from segmentgate.metrics.areas import Ranking
from segmentgate.metrics.classes import Classes
from segmentgate.metrics.comparisons import against_paired
from segmentgate.metrics.model import Model
from segmentgate.metrics.registry import METRICS
from tests.benchmarks.coverage import LEVEL, everyone

# Which rows were sampled thinly, by label and prediction.
DESIGNS = {
    "plain rows": [[[0, 0], [0, 0]]],
    "weights by label": [[[1, 1], [0, 0]], [[0, 0], [1, 1]]],
    "weights by prediction": [[[1, 0], [1, 0]], [[0, 1], [0, 1]]],
    "weights by both": [[[1, 0], [0, 0]], [[1, 1], [1, 0]], [[0, 1], [1, 0]], [[1, 0], [0, 1]], [[1, 0.5], [0.5, 0]]],
}
SHARES = ("recall", "precision", "specificity", "accuracy", "fpr")
FAMILIES = {
    "proportions": SHARES,
    "F-scores": ("f1", "f2", "f0_5"),
    "balanced_accuracy, mcc": ("balanced_accuracy", "mcc"),
}


def weightings(design, ratios):
    return [float(ratio) ** np.array(thin) for thin in DESIGNS[design] for ratio in (ratios if np.any(thin) else [1])]


def tables_of(rows, weights, answer="prediction", scores=None):
    """A model in which each entry of `rows` is a table of its own."""
    places = np.nonzero(rows)
    count, weight = rows[places], np.broadcast_to(weights, rows.shape)[places]
    cells = pl.DataFrame(dict(zip(("id", "label", "prediction", "baseline"), places, strict=False)))
    cells = cells.with_columns(support=count, weight=count * weight, squared=count * weight**2)
    names = [str(number) for number in range(rows.shape[1])]
    ranking = Ranking(pl.DataFrame(), 1) if scores is None else Ranking(scores, len(rows))
    return Model(cells, answer, Classes(names, names, frozenset(names), len(names) == 2), len(rows), ranking)


def _truth(metric, chances, answer="prediction"):
    return tables_of(chances[None], 1.0, answer).estimate(metric, everyone(chances[None])).value[0]


def _samples(rng, metric, chances, weights, supports, runs):
    """`runs` tables for each support, and whether each shows the heaviest weight."""
    sampled = chances / weights / (chances / weights).sum()
    per_row = tables_of(sampled[None], 1.0).estimate(metric, everyone(sampled[None])).support[0]
    sizes = np.repeat(np.ceil(np.array(supports) / per_row).astype(int), runs)
    rows = rng.multinomial(sizes, sampled.ravel()).reshape(-1, *chances.shape).astype(float)
    return rows, ((rows * (weights == weights.max())).reshape(len(rows), -1) > 0).any(1)


def _worst(passed, counted, runs):
    """A sample outside the grid counts as one that did not pass."""
    return (passed & counted).reshape(-1, runs).mean(1).max()


@np.errstate(all="ignore")
def of_two_cells(weights, supports):
    """Recall, exactly: every count of hits, against every floor from 0.5 at which a count just passes."""
    worst = 0
    for support in supports:
        hits = np.arange(support + 1)
        rows = np.ones((support + 1, 2, 2))
        rows[:, 1, 1], rows[:, 1, 0] = hits, support - hits
        low = tables_of(rows, weights).estimate(METRICS["recall"], everyone(rows)).interval(LEVEL)[0]
        floors = np.append(low[low >= 0.5], 0.5)
        chance = floors / weights[1, 1] / (floors / weights[1, 1] + (1 - floors) / weights[1, 0])
        passes = binom.pmf(hits, support, chance[:, None]) * (low >= floors[:, None])
        worst = max(worst, passes.sum(1).max())
    return worst


@np.errstate(all="ignore")
def of_metric(rng, name, chances, weights, supports, runs):
    metric = METRICS[name]
    bound = _truth(metric, chances)
    is_floor = metric.higher_is_better
    if bound < 0.5 if is_floor else bound > 0.5:
        return 0
    rows, shown = _samples(rng, metric, chances, weights, supports, runs)
    estimate = tables_of(rows, weights).estimate(metric, everyone(rows))
    low, high = estimate.interval(LEVEL)
    return _worst(low >= bound if is_floor else high <= bound, shown, runs)


def with_baseline(chances, lost, gained):
    """The baseline is right on `lost` of the model's errors, and wrong on `gained` of its right answers."""
    classes = len(chances)
    joint = np.zeros((classes,) * 3)
    for label, answer in product(range(classes), repeat=2):
        other, share = ((label + 1) % classes, gained[label]) if label == answer else (label, lost[label])
        joint[label, answer, answer] = chances[label, answer] * (1 - share)
        joint[label, answer, other] = chances[label, answer] * share
    return joint


@np.errstate(all="ignore")
def of_pair(rng, name, kind, joint, weights, supports, runs):
    metric, weights = METRICS[name], weights[:, :, None]
    new, old = _truth(metric, joint), _truth(metric, joint, "baseline")
    if min(new, old) <= 0:
        return 0
    bound = new / old if kind == "ratio" else new - old
    rows, shown = _samples(rng, metric, joint, weights, supports, runs)
    models = tables_of(rows, weights), tables_of(rows, weights, "baseline")
    low, high = against_paired(kind, metric, *models, everyone(rows)).interval(LEVEL)
    return _worst(low >= bound if metric.higher_is_better else high <= bound, shown, runs)


@np.errstate(all="ignore")
def of_pure_loss(supports):
    """Recall against a baseline that finds every positive that the model finds, exactly, for every bound to -0.5."""
    worst = 0
    for support in supports:
        lost = np.arange(support + 1)
        rows = np.zeros((support + 1, 2, 2, 2))
        rows[:, 1, 1, 1], rows[:, 1, 0, 1] = support - lost, lost
        models = tables_of(rows, 1.0), tables_of(rows, 1.0, "baseline")
        low = against_paired("difference", METRICS["recall"], *models, everyone(rows)).interval(LEVEL)[0]
        bounds = low[low >= -0.5][:, None]
        worst = max(worst, (binom.pmf(lost, support, -bounds) * (low >= bounds)).sum(1).max())
    return worst
