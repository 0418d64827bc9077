"""How often a 95% interval passes a model whose true value is on its bound, at the worst point of a grid. Seeded."""

from dataclasses import replace
from functools import partial
from itertools import product

import numpy as np
import polars as pl
from scipy.special import expit, logit
from scipy.stats import binom, norm
from sklearn.metrics import average_precision_score

from segmentgate.metrics.areas import Ranking
from segmentgate.metrics.classes import Classes
from segmentgate.metrics.estimator import Estimator
from segmentgate.metrics.losses import Losses
from segmentgate.metrics.methods import Cost
from segmentgate.metrics.pairing import against_paired
from segmentgate.metrics.registry import METRICS
from tests.benchmarks.coverage import LEVEL, binary, everyone, multiclass

# Which rows were sampled thinly, by label and prediction.
DESIGNS = {
    "plain rows": [[[0, 0], [0, 0]]],
    "weights by label": [[[1, 1], [0, 0]], [[0, 0], [1, 1]]],
    "weights by prediction": [[[1, 0], [1, 0]], [[0, 1], [0, 1]]],
    "weights by both": [[[1, 0], [0, 0]], [[1, 1], [1, 0]], [[0, 1], [1, 0]], [[1, 0], [0, 1]], [[1, 0.5], [0.5, 0]]],
}
RATIOS = (3, 10, 50)
SUPPORTS = (10, 20, 50, 110, 400)
# Prevalence, recall and specificity.
POPULATIONS = [binary(*rates) for rates in ((0.1, 0.6, 0.98), (0.3, 0.55, 0.6), (0.5, 0.8, 0.8), (0.5, 0.97, 0.9))]
# By label, the share of the model's errors that are losses, and the share of its right answers that are gains.
CHANGES = [((0, 0.2), (0, 0)), ((0.5, 0), (0, 0)), ((0.5, 0.5), (0.02, 0.02)), ((0, 0), (0.1, 0.1))]
FAMILIES = {
    "proportions": ("precision", "fpr", "accuracy"),
    "F-scores": ("f1", "f2", "f0_5"),
    "balanced_accuracy, mcc, kappa": ("balanced_accuracy", "mcc", "kappa"),
    "likelihood ratios": ("lr_positive", "lr_negative"),
    "cost": ("cost",),
}
PAIRS = [
    ("recall", "difference"),
    ("precision", "difference"),
    ("precision", "ratio"),
    ("f1", "ratio"),
    ("mcc", "difference"),
    ("kappa", "difference"),
]


UNBOUNDED_PAIRS = list(product(("lr_positive", "lr_negative", "cost"), ("difference", "ratio")))


def weightings(design, ratios):
    return [float(ratio) ** np.array(thin) for thin in DESIGNS[design] for ratio in (ratios if np.any(thin) else [1])]


def tables_of(rows, weights, answer="prediction"):
    """A model in which each entry of `rows` is a table of its own."""
    places = np.nonzero(rows)
    count, weight = rows[places], np.broadcast_to(weights, rows.shape)[places]
    cells = pl.DataFrame(dict(zip(("id", "label", "prediction", "baseline"), places, strict=False)))
    cells = cells.with_columns(support=count, weight=count * weight, squared=count * weight**2)
    names = [str(number) for number in range(rows.shape[1])]
    classes = Classes(names, names, frozenset(names), len(names) == 2)
    return Estimator(cells, answer, classes, np.arange(len(rows)), costs=Cost(fn=20, fp=1))


def _truth(metric, chances, answer="prediction"):
    return tables_of(chances[None], 1.0, answer).estimate(metric, everyone(chances[None])).value[0]


def _samples(rng, metric, chances, weights, supports, runs):
    """`runs` tables for each support, and whether each shows the heaviest weight."""
    sampled = chances / weights / (chances / weights).sum()
    per_row = tables_of(sampled[None], 1.0).estimate(metric, everyone(sampled[None])).support[0]
    sizes = np.repeat(np.ceil(np.array(supports) / per_row).astype(int), runs)
    rows = rng.multinomial(sizes, sampled.ravel()).reshape(-1, *chances.shape).astype(float)
    return rows, ((rows * (weights == weights.max())).reshape(len(rows), -1) > 0).any(1)


def _passes(passed, counted, runs):
    """By support. A sample outside the grid counts as one that did not pass."""
    return (passed & counted).reshape(-1, runs).mean(1)


@np.errstate(all="ignore")
def of_two_cells(weights, supports, lowest=0.5):
    """Recall, exactly: every count of hits, against every floor from `lowest` at which a count just passes."""
    worst = 0
    for support in supports:
        hits = np.arange(support + 1)
        rows = np.ones((support + 1, 2, 2))
        rows[:, 1, 1], rows[:, 1, 0] = hits, support - hits
        low = tables_of(rows, weights).estimate(METRICS["recall"], everyone(rows)).interval(LEVEL)[0]
        floors = np.append(low[low >= lowest], lowest)
        chance = floors / weights[1, 1] / (floors / weights[1, 1] + (1 - floors) / weights[1, 0])
        passes = binom.pmf(hits, support, chance[:, None]) * (low >= floors[:, None])
        worst = max(worst, passes.sum(1).max())
    return worst


@np.errstate(all="ignore")
def of_metric(name, chances, weights, rng, supports, runs):
    metric = METRICS[name]
    bound = _truth(metric, chances)
    is_floor = metric.higher_is_better
    if metric.highest == 1 and (bound < 0.5 if is_floor else bound > 0.5):
        return np.zeros(len(supports))
    rows, shown = _samples(rng, metric, chances, weights, supports, runs)
    estimate = tables_of(rows, weights).estimate(metric, everyone(rows))
    low, high = estimate.interval(LEVEL)
    return _passes(low >= bound if is_floor else high <= bound, shown, runs)


@np.errstate(all="ignore")
def of_area(name, shift, weights, rng, supports, runs):
    """Scores are normal in each class, `shift` apart, and predicted positive above their midpoint."""
    metric, right = METRICS[name], norm.cdf(shift / 2)
    labels, quantiles = np.arange(20_000) % 2, np.repeat((np.arange(10_000) + 0.5) / 10_000, 2)
    precision = average_precision_score(labels, norm.ppf(quantiles) + shift * labels)
    rows, shown = _samples(rng, METRICS["mcc"], binary(0.5, right, right), weights, supports, runs)
    ids, label, predicted = (np.repeat(place, rows[rows > 0].astype(int)) for place in np.nonzero(rows))
    below = np.where(label, 1 - right, right)
    quantile = rng.uniform(np.where(predicted, below, 0), np.where(predicted, 1, below))
    weight = weights[label, predicted]
    scores = pl.DataFrame({"id": ids, "positive": label == 1, "score": norm.ppf(quantile) + shift * label})
    scores = scores.with_columns(support=1.0, weight=weight, squared=weight**2, lowest="score", highest="score")
    # The first table stands for the whole one, so it must show the heaviest weight.
    rows[0] += 1
    model = replace(tables_of(rows, weights), overall_ids=np.zeros(len(rows), int), ranking=Ranking(scores, len(rows)))
    low = model.estimate(metric, everyone(rows)).interval(LEVEL)[0]
    return _passes(low >= (norm.cdf(shift / 2**0.5) if name == "roc_auc" else precision), shown, runs)


def scorer(prevalence, shift, sure=0.0, sure_and_wrong=0.0):
    """Kinds of row: label, score, the baseline's score and chance. Scores are calibrated, but for the sure ones."""
    label, noise = np.repeat([0, 1], 20), np.tile(norm.ppf((np.arange(20) + 0.5) / 20), 2)
    logits = shift * (noise + shift * (label - 0.5)) + logit(prevalence)
    chance = np.where(label, prevalence, 1 - prevalence) / 20 * (1 - sure - sure_and_wrong)
    near = 1e-6
    sure_rows = [(0, near, near, sure * (1 - prevalence)), (1, 1 - near, 1 - near, sure * prevalence)]
    sure_rows += [(0, 1 - near, 0.3, sure_and_wrong / 2), (1, near, 0.7, sure_and_wrong / 2)]
    rows = np.array([*zip(label, expit(logits), expit(0.9 * logits + 0.1), chance, strict=True), *sure_rows])
    return rows[rows[:, 3] > 0].T


MEANS = ("brier", "log_loss", "calibration")
SCORERS = [scorer(0.1, 1), scorer(0.5, 0.5), scorer(0.3, 3), scorer(0.3, 2, 0.5, 0.02), scorer(0.5, 2, 0.9, 0.005)]


def _scored(rows, kinds, weights, quantity):
    """The model and its baseline, where each of `rows` counts one table's rows of each kind."""
    label, weight = kinds[0].astype(int), weights[kinds[0].astype(int), (kinds[1] >= 0.5).astype(int)]
    given = np.where(label, kinds[1:3], 1 - kinds[1:3])
    new, old = {"score": kinds[1:3], "squared_error": (1 - given) ** 2, "log_loss": -np.log(given)}[quantity]
    terms = {"weight": weight, "squared": weight**2, f"sum_{quantity}_paired": weight**2 * new * old}
    for name, values in ((f"sum_{quantity}", new), (f"sum_baseline_{quantity}", old)):
        terms |= {
            name: weight * values,
            f"{name}_by_squared": weight**2 * values,
            f"{name}_squared": (weight * values) ** 2,
        }
    table = pl.concat(
        pl.DataFrame({name: rows @ (term * (label == side)) for name, term in terms.items()}).with_columns(
            id=np.arange(len(rows)), positive=side, weighted=True
        )
        for side in (False, True)
    )
    cells = rows @ np.eye(4)[2 * label + (kinds[1] >= 0.5)]
    # Only the sure scores are so common that every table shows them.
    surest = 1e-6 if kinds[1].min() == 1e-6 else 0.5
    model = tables_of(cells.reshape(-1, 2, 2), weights)
    return [replace(model, losses=Losses(table, len(rows), of_baseline, surest)) for of_baseline in (False, True)]


@np.errstate(all="ignore")
def of_mean(name, kinds, weights, rng, supports, runs, kind=None):
    """A ceiling, and for calibration a floor too: the worse of the two. With a `kind`, against the baseline."""
    metric = METRICS[name]

    def measure(rows, weights):
        new, old = _scored(rows, kinds, weights, metric.binary.quantity)
        who = everyone(np.zeros((len(rows), 2)))
        return against_paired(kind, metric, new, old, who) if kind else new.estimate(metric, who)

    bound = measure(kinds[3][None], np.ones((2, 2))).value[0]
    weight = weights[kinds[0].astype(int), (kinds[1] >= 0.5).astype(int)]
    sampled = kinds[3] / weight / (kinds[3] / weight).sum()
    per_row = sampled @ kinds[0] if metric.binary.per_positive else 1
    rows = rng.multinomial(np.repeat(np.ceil(np.array(supports) / per_row).astype(int), runs), sampled).astype(float)
    low, high = measure(rows, weights).interval(LEVEL)
    shown = rows @ (weight == weights.max()) > 0
    under_ceiling, over_floor = _passes(high <= bound, shown, runs), _passes(low >= bound, shown, runs)
    return np.maximum(under_ceiling, over_floor) if metric.higher_is_better is None else under_ceiling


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
def of_pair(name, kind, joint, weights, rng, supports, runs):
    metric, weights = METRICS[name], weights[:, :, None]
    new, old = _truth(metric, joint), _truth(metric, joint, "baseline")
    if min(new, old) <= 0:
        return np.zeros(len(supports))
    bound = new / old if kind == "ratio" else new - old
    rows, shown = _samples(rng, metric, joint, weights, supports, runs)
    models = tables_of(rows, weights), tables_of(rows, weights, "baseline")
    low, high = against_paired(kind, metric, *models, everyone(rows)).interval(LEVEL)
    return _passes(low >= bound if metric.higher_is_better else high <= bound, shown, runs)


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


def power(rng, runs):
    """How often 300 positives at a recall of 0.9, with weights from 0.5 to 2, pass a floor of 0.8."""
    rows = pl.DataFrame(
        {
            "id": np.repeat(np.arange(runs), 300),
            "prediction": rng.binomial(1, 0.9, 300 * runs),
            "w": rng.choice([0.5, 2], 300 * runs),
        }
    )
    sums = {"support": pl.len(), "weight": pl.col("w").sum(), "squared": (pl.col("w") ** 2).sum()}
    tables = np.ones((runs, 2, 2))
    model = replace(tables_of(tables, 1.0), cells=rows.group_by("id", "prediction").agg(**sums).with_columns(label=1))
    with np.errstate(all="ignore"):
        return np.mean(model.estimate(METRICS["recall"], everyone(tables)).interval(LEVEL)[0] >= 0.8)


def worst(points, supports=SUPPORTS, runs=300):
    """The largest of many noisy rates is too large, so the worst few points are measured again, afresh and better."""
    rng = np.random.default_rng(0)
    rates = np.array([point(rng, supports, runs) for point in points])
    suspects = (divmod(place, len(supports)) for place in np.argsort(-rates, axis=None)[:4])
    return max(points[point](rng, [supports[support]], 20 * runs)[0] for point, support in suspects)


def _of_three_classes(design, ratios):
    """The same designs, with the first or the last class set against the others."""
    sides = ([0, 1, 1], [0, 0, 1])
    return [weights[np.ix_(side, side)] for weights in weightings(design, ratios) for side in sides]


def grid(design, ratios=RATIOS):
    """The points of each family of intervals."""
    # A row is drawn for each score, so the areas stop at a weight of 10.
    weighted, moderate = weightings(design, ratios), weightings(design, (10,))
    heavy = weightings(design, ratios[-2:])
    three = list(
        product([multiclass([0.5, 0.3, 0.2], recall) for recall in (0.7, 0.95)], _of_three_classes(design, ratios[-1:]))
    )
    return {
        **{
            family: [partial(of_metric, *point) for point in product(names, POPULATIONS, weighted)]
            for family, names in FAMILIES.items()
        },
        "multiclass averages": [
            partial(of_metric, name, *point) for name in ("macro_f1", "macro_recall", "mcc", "kappa") for point in three
        ],
        "areas": [partial(of_area, *point) for point in product(("roc_auc", "average_precision"), (0.3, 2), moderate)],
        **{name: [partial(of_mean, name, *point) for point in product(SCORERS, weighted)] for name in MEANS},
        **{
            family: [
                partial(of_pair, *pair, with_baseline(chances, *change), weights)
                for pair, chances, change, weights in product(pairs, POPULATIONS[::2], CHANGES, heavy)
            ]
            for family, pairs in (("paired, binary", PAIRS), ("paired, likelihood ratios and cost", UNBOUNDED_PAIRS))
        },
        "paired, losses and calibration": [
            partial(of_mean, *point, kind=kind)
            for *point, kind in product(MEANS, SCORERS, heavy, ("difference", "ratio"))
        ],
        "paired, macro_f1": [
            partial(of_pair, "macro_f1", "difference", with_baseline(chances, [lost] * 3, [gained] * 3), weights)
            for (chances, weights), (lost, gained) in product(three, ((0.3, 0), (0.5, 0.02)))
        ],
    }


def table():
    """The worst rate of each family, for each design."""
    supports = [*range(10, 60), 110, 200, 250]
    yield (
        "recall, exactly",
        [max(of_two_cells(weights, supports) for weights in weightings(design, RATIOS)) for design in DESIGNS],
    )
    grids = [grid(design) for design in DESIGNS]
    for family in grids[0]:
        yield family, [worst(points[family], SUPPORTS[:2] if family == "areas" else SUPPORTS) for points in grids]


def report():
    print(f"\n| interval | {' | '.join(DESIGNS)} |\n|---|{'--:|' * len(DESIGNS)}")
    for family, rates in table():
        print(f"| {family} | {' | '.join(f'{rate:.1%}' for rate in rates)} |", flush=True)
    print(f"\nA model that only loses, exactly: {of_pure_loss(range(10, 251)):.1%}")
    print(f"Ordinary weights pass a floor of 0.8 at a recall of 0.9 in {power(np.random.default_rng(0), 2000):.1%}")
    plain = np.ones((2, 2))
    print(f"Plain rows, supports under 10: {of_two_cells(plain, range(1, 10)):.1%}")
    print(f"Plain rows, floors under 0.5: {of_two_cells(plain, range(10, 60), lowest=1e-9):.1%}")


if __name__ == "__main__":
    report()
