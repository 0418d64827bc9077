"""Tables and configs that between them reach every part of every report."""

import numpy as np
import polars as pl

from tests.support import joined, outcomes

MARKUP = "<img src=x onerror=alert(1)></script></style>"
HOSTILE = [MARKUP, "=1+1", "@everyone #12", "[bold]a|b[/red](http://x.example)", "bell\x07\x1b[31m", "a\nb\u202e"]
ARABIC = "القاهرة الكبرى"
LONG = "a very long name " * 60
SCORED = {"columns": {"score": "score"}, "score_threshold": 0.5}
OVERRIDE = {"where": {"city": "東京"}, "min": 0.1, "reason": "new <b>market</b>", "until": "2999-03-31"}


def scored(rows, **columns):
    """A fair model and a better baseline. The columns' values take turns, so that every crossing has rows."""
    random, place = np.random.default_rng(7), np.arange(rows)
    label = (random.random(rows) < 0.4).astype(int)
    scores = {name: random.normal(0.3 + skill * label, 0.2) for name, skill in (("score", 0.35), ("old", 0.6))}
    table = pl.DataFrame({"label": label, **scores, "weight": random.random(rows)})
    for name, values in columns.items():
        table = table.with_columns(pl.Series(name, values).gather(place % len(values)))
        place = place // len(values)
    return table


def classes(count, rows_each=20):
    label = np.arange(count * rows_each) % count
    wrong = np.arange(len(label)) < 3 * count
    names = pl.Series([f"kind {number}" for number in range(count)])
    answers = {"label": label, "prediction": (label + wrong) % count, "old": (label + 2 * wrong) % count}
    return pl.DataFrame({name: names.gather(numbers) for name, numbers in answers.items()} | {"odd": label % 2})


def everything():
    return scored(1200, city=[ARABIC, "東京", LONG, None], plan=["free", "pro"]), SCORED | {
        "columns": {"score": "score", "weight": "weight"},
        "baseline": {"score": "old", "score_threshold": 0.5},
        "segments": ["city", ["city", "plan"]],
        "require": {"plan": ["gone"]},
        "checks": [
            {"metric": "recall", "min": 0.95, "overrides": [OVERRIDE]},
            {"metric": "precision", "min": 0.9, "max": 0.99, "severity": "warning"},
            {"metric": "fpr", "against": "lowest", "max_ratio": 1.25, "evidence": {"decide_by": "interval"}},
            {"metric": "f1", "against": "baseline", "min_difference": -0.02},
            {"metric": "roc_auc", "against": {"city": "東京"}, "min_difference": -0.2},
        ],
    }


def hostile():
    table = joined(*(outcomes(tp=1, fn=2, tn=1, **{MARKUP: value, "=b": value}) for value in HOSTILE))
    override = {"where": {"=b": "=1+1"}, "min": 0.4, "reason": MARKUP}
    checks = [{"name": MARKUP, "metric": "recall", "min": 0.5, "overrides": [override]}]
    return table, {"segments": [MARKUP, "=b", [MARKUP, "=b"]], "checks": checks}


def sparse():
    """Segments without positives, labels or answers, and a ratio to 0."""
    table = joined(
        outcomes(tp=3, fp=1, tn=3, g="some", h="x"),
        outcomes(tn=3, g="negatives", h="y"),
        pl.DataFrame({"label": [None, 1], "prediction": [1, None], "g": ["unlabeled", "invalid"]}),
    )
    checks = [{"metric": "recall", "min": 0.5}, {"metric": "fpr", "against": {"g": "negatives"}, "max_ratio": 2}]
    return table, {"segments": ["g", ["g", "h"]], "max_invalid": 0.2, "max_unlabeled": 0.2, "checks": checks}


def weightless():
    """The only labelled row weighs 0."""
    table = pl.DataFrame({"label": ["a", None], "prediction": ["a", "b"], "weight": [0, 1]})
    return table, {"task": "multiclass", "columns": {"weight": "weight"}, "max_unlabeled": 1}


def _regions(**config):
    table = joined(outcomes(tp=900, fn=100, tn=200, region="EU"), outcomes(tp=3, fn=1, fp=2, region="APAC"))
    return table, {"segments": ["region"], **config}


def _multiclass(count):
    checks = [{"metric": "recall", "min": 0.9}, {"metric": "mcc", "min": -0.5}]
    return classes(count), {"task": "multiclass", "segments": ["odd"], "baseline": {"column": "old"}, "checks": checks}


SCENARIOS = {
    "passed": _regions,
    "failed": lambda: _regions(checks=[{"metric": "recall", "min": 0.8}]),
    "inconclusive": lambda: _regions(evidence={"min_support": 30}),
    "allowed": lambda: _regions(evidence={"min_support": 30, "allow": ["low_support"]}),
    "warned": lambda: _regions(
        checks=[{"metric": "recall", "min": 0.5}, {"metric": "f1", "min": 1, "severity": "warning"}]
    ),
    "not_gated": lambda: _regions(checks=[]),
    "everything": everything,
    "hostile": hostile,
    "sparse": sparse,
    "weightless": weightless,
    "one class": lambda: (scored(9).with_columns(label=0, score=0.1), SCORED),
    "3 classes": lambda: _multiclass(3),
    "60 classes": lambda: _multiclass(60),
}


def huge():
    """100,000 segments, of which the last 7 fail."""
    number = pl.int_range(100_000)
    table = pl.select(a=number // 100, b=number % 100, label=1, prediction=(number < 99_993).cast(pl.Int8))
    return table, {"segments": [["a", "b"]]}
