"""Every metric, once. The config's validation, the reports, the docs and the law tests read this table.

Formulas use plain arithmetic on arrays, so that validating a config imports no array library.
0/0 gives NaN here, and becomes null in every table.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple


class Matrix(NamedTuple):
    """One class against the rest, with an array entry per segment."""

    tp: Any
    fp: Any
    fn: Any
    tn: Any


@dataclass(frozen=True)
class Share:
    """The cells in `part`, as a share of themselves plus the cells in `rest` at their costs."""

    part: tuple[str, ...]
    rest: Mapping[str, float]

    def numerator(self, matrix: Matrix) -> Any:
        return sum(getattr(matrix, cell) for cell in self.part)

    def denominator(self, matrix: Matrix) -> Any:
        return self.numerator(matrix) + sum(cost * getattr(matrix, cell) for cell, cost in self.rest.items())

    def total(self, matrix: Matrix) -> Any:
        return sum(getattr(matrix, cell) for cell in (*self.part, *self.rest))

    def value(self, matrix: Matrix) -> Any:
        return self.numerator(matrix) / self.denominator(matrix)


@dataclass(frozen=True)
class Formula:
    """Any other function of a binary matrix. It needs both true classes."""

    value: Callable[[Matrix], Any]


@dataclass(frozen=True)
class Average:
    """A multiclass metric: `terms` of each class are summed over the segment, and `combine` takes the sums."""

    terms: Callable[[Matrix], tuple[Any, ...]]
    combine: Callable[..., Any] = lambda numerator, denominator: numerator / denominator


@dataclass(frozen=True)
class Area:
    """An area under a curve of scores."""


@dataclass(frozen=True)
class Metric:
    name: str
    meaning: str
    binary: Share | Formula | Area | None
    multiclass: Share | Average | None
    counts_phrase: str = "{support} rows"
    per_class: bool = False
    higher_is_better: bool | None = True
    lowest: float = 0
    uses_unlabeled: bool = False
    # Whether it looks good in a table that has lost one of its true classes.
    flattered_by_one_class: bool = False

    def method(self, task: str) -> Share | Formula | Average | Area | None:
        return self.binary if task == "binary" else self.multiclass

    @property
    def needs_scores(self) -> bool:
        return isinstance(self.binary, Area)


def _per_class(name: str, meaning: str, share: Share, phrase: str, **more: Any) -> Metric:
    return Metric(name, meaning, share, share, phrase, per_class=True, **more)


def _share(part: str, rest: str) -> Share:
    return Share(tuple(part.split()), dict.fromkeys(rest.split(), 1.0))


def _f_score(beta: float) -> Share:
    return Share(("tp",), {"fn": beta**2 / (1 + beta**2), "fp": 1 / (1 + beta**2)})


def _or_zero(share: Share, matrix: Matrix) -> Any:
    denominator = share.denominator(matrix)
    return share.numerator(matrix) / (denominator + (denominator == 0))


def _macro(share: Share) -> Average:
    return Average(lambda m: (_or_zero(share, m), (m.tp + m.fp + m.fn > 0) * 1.0))


def _weighted(share: Share) -> Average:
    return Average(lambda m: (_or_zero(share, m) * (m.tp + m.fn), m.tp + m.fn))


def _binary_mcc(m: Matrix) -> Any:
    spread = ((m.tp + m.fp) * (m.tn + m.fn)) ** 0.5 * ((m.tp + m.fn) * (m.tn + m.fp)) ** 0.5
    return (m.tp * m.tn - m.fp * m.fn) / spread


def _mcc_terms(m: Matrix) -> tuple[Any, ...]:
    actual, predicted = m.tp + m.fn, m.tp + m.fp
    return m.tp, actual, actual * predicted, actual**2, predicted**2, (actual > 0) * 1.0, (predicted > 0) * 1.0


def _multiclass_mcc(right: Any, total: Any, chance: Any, actual: Any, predicted: Any, *classes: Any) -> Any:
    # With one class on either side the spread is exactly 0, whatever rounding leaves of it.
    varied = (classes[0] > 1) & (classes[1] > 1)
    spread = abs(total**2 - actual) ** 0.5 * abs(total**2 - predicted) ** 0.5
    return (right * total - chance) * varied / (spread * varied)


_PRECISION, _RECALL, _F1 = _share("tp", "fp"), _share("tp", "fn"), _f_score(1)
_SPECIFICITY, _ACCURACY = _share("tn", "fp"), _share("tp tn", "fp fn")
_F_COUNTS = "{tp} found, {fn} missed, {fp} falsely flagged"
_RIGHT = "{part} of {support} rows right"
_RARER = "{support} rows in the rarer class"

_METRICS = [
    _per_class("precision", "tp / (tp + fp)", _PRECISION, "{part} of {support} predicted positives right"),
    _per_class("recall", "tp / (tp + fn)", _RECALL, "{part} of {support} positives found"),
    _per_class("f1", "2tp / (2tp + fn + fp)", _F1, _F_COUNTS),
    _per_class("f2", "5tp / (5tp + 4fn + fp)", _f_score(2), _F_COUNTS),
    _per_class("f0_5", "5tp / (5tp + fn + 4fp)", _f_score(0.5), _F_COUNTS),
    _per_class("specificity", "tn / (tn + fp)", _SPECIFICITY, "{part} of {support} negatives cleared"),
    _per_class("npv", "tn / (tn + fn)", _share("tn", "fn"), "{part} of {support} predicted negatives right"),
    _per_class(
        "fpr", "fp / (fp + tn)", _share("fp", "tn"), "{part} of {support} negatives flagged", higher_is_better=False
    ),
    _per_class(
        "fnr", "fn / (fn + tp)", _share("fn", "tp"), "{part} of {support} positives missed", higher_is_better=False
    ),
    _per_class(
        "selection_rate",
        "the share of rows predicted positive, unlabeled rows included",
        _share("tp fp", "fn tn"),
        "{part} of {support} rows selected",
        higher_is_better=None,
        uses_unlabeled=True,
    ),
    _per_class(
        "prevalence",
        "the share of rows labelled positive",
        _share("tp fn", "fp tn"),
        "{part} of {support} rows positive",
        higher_is_better=None,
    ),
    Metric("accuracy", "the share of rows predicted right", _ACCURACY, _ACCURACY, _RIGHT),
    Metric(
        "balanced_accuracy",
        "the mean recall of the true classes",
        Formula(lambda m: (_RECALL.value(m) + _SPECIFICITY.value(m)) / 2),
        Average(lambda m: (_or_zero(_RECALL, m), (m.tp + m.fn > 0) * 1.0)),
        "support {support}",
    ),
    Metric(
        "mcc",
        "the correlation of label and prediction (Matthews)",
        Formula(_binary_mcc),
        Average(_mcc_terms, _multiclass_mcc),
        "support {support}",
        lowest=-1,
    ),
    Metric("macro_precision", "the mean precision of the classes", None, _macro(_PRECISION)),
    Metric("macro_recall", "the mean recall of the classes", None, _macro(_RECALL)),
    Metric("macro_f1", "the mean F1 of the classes", None, _macro(_F1)),
    Metric("weighted_precision", "the classes' precision, weighted by their labels", None, _weighted(_PRECISION)),
    Metric("weighted_recall", "the classes' recall, weighted by their labels: the accuracy", None, _ACCURACY, _RIGHT),
    Metric("weighted_f1", "the classes' F1, weighted by their labels", None, _weighted(_F1)),
    Metric("roc_auc", "the chance that a positive outscores a negative, a tie counting half", Area(), None, _RARER),
    Metric("average_precision", "the mean precision at each positive's score", Area(), None, _RARER),
]
_FLATTERED = ("precision", "npv", "f1", "f2", "f0_5")
METRICS = {metric.name: replace(metric, flattered_by_one_class=metric.name.endswith(_FLATTERED)) for metric in _METRICS}
