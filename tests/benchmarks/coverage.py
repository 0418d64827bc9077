"""How often the 95% intervals hold the true value, on average over a grid of true values. Seeded."""

from itertools import product

import numpy as np
import polars as pl
from scipy.stats import norm
from sklearn.metrics import average_precision_score

from segmentgate.metrics.areas import Ranking
from segmentgate.metrics.classes import NO_CLASS, POSITIVE, Classes
from segmentgate.metrics.comparisons import against_whole, independent
from segmentgate.metrics.confusion import Targets
from segmentgate.metrics.estimator import Estimator
from segmentgate.metrics.extremes import Candidates, against_extreme
from segmentgate.metrics.intervals import Level
from segmentgate.metrics.methods import Cost, Mean
from segmentgate.metrics.pairing import against_paired
from segmentgate.metrics.registry import METRICS

LEVEL = Level.of(0.95)
RATES = (0.3, 0.5, 0.7, 0.85, 0.95)


def cells_of(tables):
    """From an array indexed by segment, label, prediction and perhaps baseline."""
    places = np.nonzero(tables)
    names = ("id", "label", "prediction", "baseline")
    mass = tables[places]
    return pl.DataFrame(dict(zip(names, places, strict=False))).with_columns(support=mass, weight=mass, squared=mass)


def model_of(tables, answer="prediction", ranking=None):
    names = [str(number) for number in range(tables.shape[1])]
    return Estimator(
        cells_of(tables),
        answer,
        Classes(names, names, frozenset(names), len(names) == 2),
        np.zeros(len(tables), int),
        ranking,
        costs=Cost(fn=20, fp=1),
    )


def everyone(tables, ids=None):
    ids = np.arange(len(tables)) if ids is None else ids
    return Targets(ids, np.full(len(ids), POSITIVE if tables.shape[1] == 2 else NO_CLASS))


def truth(metric, chances, answer="prediction"):
    """The metric in the population, and the support that one row brings."""
    estimate = model_of(chances[None], answer).estimate(metric, everyone(chances[None]))
    return estimate.value[0], estimate.support[0]


def drawn(rng, chances, rows, runs):
    return rng.multinomial(round(rows), chances.ravel(), runs).reshape(runs, *chances.shape).astype(float)


def held(measure, true_value):
    low, high = measure.interval(LEVEL)
    return np.mean(((low <= true_value) & (true_value <= high))[~np.isnan(measure.value)])


def binary(prevalence, recall, specificity):
    negatives = 1 - prevalence
    return np.array(
        [[negatives * specificity, negatives * (1 - specificity)], [prevalence * (1 - recall), prevalence * recall]]
    )


def multiclass(shares, recall):
    """Later classes are rarer and harder."""
    recalls = recall ** np.linspace(0.7, 1.4, len(shares))
    wrong = (1 - np.eye(len(shares))) * shares
    return (np.diag(recalls) + wrong / wrong.sum(1, keepdims=True) * (1 - recalls)[:, None]) * np.array(shares)[:, None]


def populations(task):
    if task == "binary":
        return [binary(*rates) for rates in product((0.05, 0.3, 0.5), RATES, (0.7, 0.9, 0.98))]
    return [
        multiclass(shares, recall)
        for shares in ([1 / 3] * 3, [0.5, 0.3, 0.2], [0.3, 0.25, 0.2, 0.15, 0.1])
        for recall in RATES
    ]


@np.errstate(all="ignore")
def of_metric(rng, metric, task, support, runs):
    if metric.needs_scores:
        return _of_area(rng, metric, support, runs)
    shares = []
    for chances in populations(task):
        value, per_row = truth(metric, chances)
        tables = drawn(rng, chances, support / per_row, runs)
        shares.append(held(model_of(tables).estimate(metric, everyone(tables)), value))
    return np.mean(shares)


def _of_area(rng, metric, support, runs):
    """Scores are normal in each class, `shift` apart."""
    shares, runs = [], min(runs, 200_000 // support)
    for shift, odds in product((0.5, 1, 2, 3), (1, 4)):
        labels = np.arange(400_000) % (odds + 1) == 0
        precision = average_precision_score(labels, rng.normal(labels * shift))
        tables = np.tile([[support * odds, 0.0], [support, 0]], (runs, 1, 1))
        lists = [
            pl.DataFrame({"id": range(runs), "score": rng.normal(shift * positive, 1, (runs, size))}).with_columns(
                pl.col("score").arr.to_list(), positive=positive
            )
            for positive, size in ((True, support), (False, support * odds))
        ]
        scores = pl.concat(lists).explode("score")
        scores = scores.with_columns(support=1.0, weight=1.0, squared=1.0, lowest="score", highest="score")
        estimate = model_of(tables, ranking=Ranking(scores, runs)).estimate(metric, everyone(tables))
        shares.append(held(estimate, norm.cdf(shift / 2**0.5) if metric.name == "roc_auc" else precision))
    return np.mean(shares)


def _compare(kind, a, b):
    return a / b if kind == "ratio" else a - b


@np.errstate(all="ignore")
def of_comparison(rng, metric, task, kind, against, support, runs):
    """`against` is segment, overall, highest or baseline. The other side is a little better, or no different."""
    shares = []
    for chances, gain in product(populations(task)[:: 2 if task == "binary" else 1], (0, 0.3)):
        better = (1 - gain) * chances + gain * np.diag(chances.sum(1))
        (value, per_row), other = truth(metric, chances), truth(metric, better)[0]
        rows, ids = support / per_row, np.arange(runs)
        if against == "baseline":
            # The baseline repeats the model's answer on two rows in three.
            own = better / better.sum(1, keepdims=True)
            joint = chances[:, :, None] * (2 / 3 * np.eye(len(chances)) + own[:, None, :] / 3)
            tables, other = drawn(rng, joint, rows, runs), truth(metric, joint, "baseline")[0]
            measure = against_paired(kind, metric, model_of(tables), model_of(tables, "baseline"), everyone(tables))
        else:
            first, second = drawn(rng, chances, rows, runs), drawn(rng, better, 2 * rows, runs)
            tables = np.concatenate(
                [first, second, first + second if against == "overall" else drawn(rng, better, rows, runs)]
            )
            measure = _between_segments(metric, kind, against, tables, ids)
            other = truth(metric, (chances + 2 * better) / 3)[0] if against == "overall" else other
        shares.append(held(measure, _compare(kind, value, other)))
    return np.mean(shares)


def _between_segments(metric, kind, against, tables, ids):
    model = model_of(tables)
    own, second, third = (everyone(tables, ids + block * len(ids)) for block in range(3))
    if against == "segment":
        return independent(kind, model.estimate(metric, own), model.estimate(metric, second))
    if against == "overall":
        return against_whole(kind, metric, model, own, third)
    picked = np.where(
        model.estimate(metric, second).value >= model.estimate(metric, third).value, second.ids, third.ids
    )
    field = Candidates(everyone(tables), np.tile(ids, 3))
    return against_extreme(kind, metric, model, Candidates(own, ids), everyone(tables, picked), field, highest=True)


COMPARISONS = [
    ("recall", "binary", "ratio", "segment"),
    ("fpr", "binary", "ratio", "segment"),
    ("f1", "binary", "difference", "segment"),
    ("recall", "binary", "difference", "overall"),
    ("precision", "binary", "ratio", "overall"),
    ("mcc", "binary", "difference", "overall"),
    ("macro_f1", "multiclass", "difference", "overall"),
    ("recall", "binary", "ratio", "highest"),
    ("lr_positive", "binary", "ratio", "segment"),
    ("lr_negative", "binary", "difference", "overall"),
    ("cost", "binary", "ratio", "segment"),
    ("recall", "binary", "difference", "baseline"),
    ("recall", "binary", "ratio", "baseline"),
    ("precision", "binary", "difference", "baseline"),
    ("f1", "binary", "difference", "baseline"),
    ("mcc", "binary", "difference", "baseline"),
    ("macro_f1", "multiclass", "difference", "baseline"),
]
METRIC_CASES = [
    (name, task)
    for name, metric in METRICS.items()
    for task in ("binary", "multiclass")
    if metric.method(task)
    and not metric.of_pair
    and not metric.is_expected
    and not (task == "multiclass" and (metric.per_class or metric.needs_scores))
    # worst_cases.py draws the scores that these need.
    and not isinstance(metric.binary, Mean)
]


def table(supports=(30, 100, 1000), runs=2000):
    rng = np.random.default_rng(0)
    for name, task in METRIC_CASES:
        title = (
            f"{name}, {task}"
            if METRICS[name].binary and METRICS[name].multiclass and not METRICS[name].per_class
            else name
        )
        yield title, [of_metric(rng, METRICS[name], task, support, runs) for support in supports]
    for name, task, kind, against in COMPARISONS:
        shares = [of_comparison(rng, METRICS[name], task, kind, against, support, runs) for support in supports]
        yield f"{name} {kind}, against {against}", shares
