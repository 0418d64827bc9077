"""Every metric, once. The config's validation, the reports, the docs and the law tests read this table.

Formulas use plain arithmetic on arrays, so that validating a config imports no array library.
0/0 gives NaN here, and more than 0 over 0 infinity. Both become null in the reports.
"""

import math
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
class Ratio:
    """A share of the positives over a share of the negatives."""

    above: Share
    below: Share

    def value(self, matrix: Matrix) -> Any:
        return self.above.value(matrix) / self.below.value(matrix)


@dataclass(frozen=True)
class Cost:
    """The mean cost of a row. The config says what each error costs."""

    fn: float = math.nan
    fp: float = math.nan

    @property
    def errors(self) -> list[tuple[float, Share]]:
        return [(self.fn, _share("fn", "tp fp tn")), (self.fp, _share("fp", "tp fn tn"))]

    def value(self, matrix: Matrix) -> Any:
        return (self.fn * matrix.fn + self.fp * matrix.fp) / sum(matrix)


@dataclass(frozen=True)
class Average:
    """A multiclass metric: `terms` of each class are summed over the segment, and `combine` takes the sums."""

    terms: Callable[[Matrix], tuple[Any, ...]]
    combine: Callable[..., Any] = lambda numerator, denominator: numerator / denominator
    # In a multilabel task: its support is the rows that have a class in any of these.
    rests_on: tuple[str, ...] = ("label", "prediction")
    # Whether the classes' cells are added up, so that no class counts by itself.
    pooled: bool = False


@dataclass(frozen=True)
class Area:
    """An area under a curve of scores."""

    statistic = "scores"


@dataclass(frozen=True)
class ClassArea:
    """That `area` for each class against the rest or, if `macro`, its mean over the classes that are labelled."""

    area: str
    macro: bool = False
    statistic = "class_scores"


@dataclass(frozen=True)
class Mean:
    """The sum of a quantity that counting takes from each score, over all rows or over the positives.

    `largest` gives the quantity at its largest, from the least chance that a score gives the true class.
    """

    quantity: str
    per_positive: bool = False
    largest: Callable[[float], float] = lambda _: 1.0
    statistic = "losses"


OfCells = Share | Formula | Ratio | Cost
Method = OfCells | Average | Area | ClassArea | Mean
WEIGHTLESS = "the rows that would count all have weight 0"
# By the cells of a denominator: what no row is, in a binary task and for one class against the rest.
_LACKS = {
    frozenset({"tp", "fn"}): ("labelled positive", "labelled as that class"),
    frozenset({"tp", "fp"}): ("predicted positive", "predicted as that class"),
    frozenset({"tn", "fp"}): ("labelled negative", "labelled as another class"),
    frozenset({"tn", "fn"}): ("predicted negative", "predicted as another class"),
    frozenset({"tp", "fn", "fp"}): ("labelled or predicted positive", "labelled or predicted as that class"),
}


@dataclass(frozen=True)
class Metric:
    name: str
    plain_meaning: str
    binary: Method | None
    multiclass: Method | None
    counts_phrase: str = "{support} rows"
    formula: str = ""
    per_class: bool = False
    higher_is_better: bool | None = True
    range: tuple[float, float] = (0, 1)
    uses_unlabeled: bool = False
    uses_prediction: bool = True
    # Whether it looks good in a table that has lost one of its true classes.
    flattered_by_one_class: bool = False
    # Why a segment that has rows has no value, where the method does not tell. `{}` qualifies the rows.
    undefined_when: str = ""
    # Beside those of each class, which a multilabel task has as they are.
    multilabel: Method | None = None

    @property
    def meaning(self) -> str:
        return self.formula or self.plain_meaning

    @property
    def lowest(self) -> float:
        return self.range[0]

    @property
    def highest(self) -> float:
        return self.range[1]

    def method(self, task: str) -> Method | None:
        if task == "multilabel" and (self.needs_scores or not self.per_class):
            return self.multilabel
        return self.binary if task == "binary" else self.multiclass

    def statistic(self, task: str) -> str:
        """The name of the counted table that it is worked out from."""
        return getattr(self.method(task), "statistic", "confusion")

    def phrase(self, task: str) -> str:
        """The counts behind a value."""
        of_sets = task == "multilabel" and isinstance(self.multilabel, Average)
        return "{support} rows that have a class" if of_sets else self.counts_phrase

    def share(self, task: str) -> Share | None:
        method = self.method(task)
        return method if isinstance(method, Share) else None

    @property
    def needs_scores(self) -> bool:
        return isinstance(self.binary or self.multiclass, Area | ClassArea | Mean)

    @property
    def needs_costs(self) -> bool:
        return isinstance(self.binary, Cost)

    @property
    def follows_threshold(self) -> bool:
        return self.uses_prediction and not self.needs_scores

    def lack(self, task: str, weighted: bool) -> str:
        """Why a segment that has rows has no value."""
        weighed = " of weight above 0" if weighted else ""
        if self.undefined_when:
            return self.undefined_when.format(weighed)
        if isinstance(self.method(task), ClassArea):
            return f"its rows{weighed} do not have " + (
                "both that class and another" if self.per_class else "two classes"
            )
        if share := self.share(task):
            words = _LACKS.get(frozenset({*share.part, *share.rest}))
            return f"no row{weighed} is {words[task != 'binary']}" if words else WEIGHTLESS
        if task == "multilabel" and isinstance(average := self.multilabel, Average):
            return f"no row{weighed} has a class in its {' or its '.join(average.rests_on)}"
        return f"its rows{weighed} do not have both labels" if task == "binary" else WEIGHTLESS


def _per_class(name: str, meaning: str, method: Method, phrase: str, formula: str = "", **more: Any) -> Metric:
    return Metric(name, meaning, method, method, phrase, formula, per_class=True, **more)


def _share(part: str, rest: str) -> Share:
    return Share(tuple(part.split()), dict.fromkeys(rest.split(), 1.0))


def _f_score(beta: float) -> Share:
    return Share(("tp",), {"fn": beta**2 / (1 + beta**2), "fp": 1 / (1 + beta**2)})


def _f_metric(name: str, meaning: str, beta: float, formula: str) -> Metric:
    phrase = "{tp} found, {fn} missed, {fp} falsely flagged"
    return _per_class(name, meaning, _f_score(beta), phrase, formula, flattered_by_one_class=True)


def _likelihood_ratio(name: str, meaning: str, ratio: Ratio, formula: str, answer: str, **more: Any) -> Metric:
    lack = f"its rows{{}} lack a positive label, a negative label or a {answer} prediction"
    return _per_class(name, meaning, ratio, _RARER, formula, range=_FROM_0, undefined_when=lack, **more)


def _loss(name: str, meaning: str, method: Cost | Mean, phrase: str = "{support} rows", **more: Any) -> Metric:
    return Metric(name, meaning, method, None, phrase, higher_is_better=False, undefined_when=WEIGHTLESS, **more)


def _area(name: str, meaning: str, **more: Any) -> Metric:
    return Metric(name, meaning, Area(), ClassArea(name), _RARER, per_class=True, **more)


def _or_zero(share: Share, matrix: Matrix) -> Any:
    denominator = share.denominator(matrix)
    return share.numerator(matrix) / (denominator + (denominator == 0))


def _macro(share: Share) -> Average:
    return Average(lambda m: (_or_zero(share, m), (m.tp + m.fp + m.fn > 0) * 1.0))


def _weighted(share: Share) -> Average:
    return Average(lambda m: (_or_zero(share, m) * (m.tp + m.fn), m.tp + m.fn))


def _micro(share: Share, *rests_on: str) -> Average:
    return Average(lambda m: (share.numerator(m), share.denominator(m)), rests_on=rests_on, pooled=True)


def _of_classes(name: str, meaning: str, average: Average, *rests_on: str, **more: Any) -> Metric:
    of_sets = replace(average, rests_on=rests_on or average.rests_on)
    return Metric(name, meaning, None, average, multilabel=of_sets, **more)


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


def _binary_kappa(m: Matrix) -> Any:
    return 2 * (m.tp * m.tn - m.fp * m.fn) / ((m.tp + m.fp) * (m.fp + m.tn) + (m.tp + m.fn) * (m.fn + m.tn))


def _kappa_terms(m: Matrix) -> tuple[Any, ...]:
    actual, predicted = m.tp + m.fn, m.tp + m.fp
    return m.tp, actual, actual * predicted, (actual + predicted > 0) * 1.0


def _multiclass_kappa(right: Any, total: Any, chance: Any, classes: Any) -> Any:
    """(observed agreement - chance agreement) / (1 - chance agreement), which with one class is 0/0."""
    varied = classes > 1
    return (right * total - chance) * varied / ((total**2 - chance) * varied)


_PRECISION, _RECALL, _F1 = _share("tp", "fp"), _share("tp", "fn"), _f_score(1)
_SPECIFICITY, _ACCURACY = _share("tn", "fp"), _share("tp tn", "fp fn")
_RIGHT = "{part} of {support} rows right"
_RARER = "{support} rows in the rarer class"
_FPR, _FNR = _share("fp", "tn"), _share("fn", "tp")
_FROM_0 = (0, math.inf)
_LOG_LOSS = Mean("log_loss", largest=lambda least: -math.log(least))

_METRICS = [
    _per_class(
        "precision",
        "the share of predicted positives that are right",
        _PRECISION,
        "{part} of {support} predicted positives right",
        "tp / (tp + fp)",
        flattered_by_one_class=True,
    ),
    _per_class(
        "recall",
        "the share of actual positives that the model finds",
        _RECALL,
        "{part} of {support} positives found",
        "tp / (tp + fn)",
    ),
    _f_metric("f1", "the harmonic mean of precision and recall", 1, "2tp / (2tp + fn + fp)"),
    _f_metric("f2", "a mean of precision and recall that favours recall", 2, "5tp / (5tp + 4fn + fp)"),
    _f_metric("f0_5", "a mean of precision and recall that favours precision", 0.5, "5tp / (5tp + fn + 4fp)"),
    _per_class(
        "specificity",
        "the share of actual negatives that the model clears",
        _SPECIFICITY,
        "{part} of {support} negatives cleared",
        "tn / (tn + fp)",
    ),
    _per_class(
        "npv",
        "the share of predicted negatives that are right",
        _share("tn", "fn"),
        "{part} of {support} predicted negatives right",
        "tn / (tn + fn)",
        flattered_by_one_class=True,
    ),
    _per_class(
        "fpr",
        "the share of actual negatives that the model wrongly flags",
        _FPR,
        "{part} of {support} negatives flagged",
        "fp / (fp + tn)",
        higher_is_better=False,
    ),
    _per_class(
        "fnr",
        "the share of actual positives that the model misses",
        _FNR,
        "{part} of {support} positives missed",
        "fn / (fn + tp)",
        higher_is_better=False,
    ),
    _per_class(
        "selection_rate",
        "the share of all valid rows that are predicted positive",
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
        uses_prediction=False,
    ),
    Metric("accuracy", "the share of rows predicted right", _ACCURACY, _ACCURACY, _RIGHT, multilabel=_ACCURACY),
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
        range=(-1, 1),
        undefined_when="the labels or the predictions of its rows{} lack a second class",
    ),
    Metric(
        "kappa",
        "the agreement of label and prediction beyond chance (Cohen)",
        Formula(_binary_kappa),
        Average(_kappa_terms, _multiclass_kappa),
        "support {support}",
        range=(-1, 1),
        undefined_when="the labels and the predictions of its rows{} are all of one class",
    ),
    _of_classes(
        "macro_precision", "the mean precision of the classes", _macro(_PRECISION), flattered_by_one_class=True
    ),
    _of_classes("macro_recall", "the mean recall of the classes", _macro(_RECALL), "label"),
    _of_classes("macro_f1", "the mean F1 of the classes", _macro(_F1), flattered_by_one_class=True),
    _of_classes(
        "weighted_precision",
        "the classes' precision, weighted by their labels",
        _weighted(_PRECISION),
        "label",
        flattered_by_one_class=True,
    ),
    Metric(
        "weighted_recall",
        "the classes' recall, weighted by their labels: with one label a row, the accuracy",
        None,
        _ACCURACY,
        _RIGHT,
        multilabel=_micro(_RECALL, "label"),
    ),
    _of_classes(
        "weighted_f1", "the classes' F1, weighted by their labels", _weighted(_F1), "label", flattered_by_one_class=True
    ),
    *(
        Metric(f"micro_{name}", meaning, None, None, flattered_by_one_class=name != "recall", multilabel=average)
        for name, meaning, average in (
            ("precision", "the share of all predicted classes that are right", _micro(_PRECISION, "prediction")),
            ("recall", "the share of all labelled classes that the model finds", _micro(_RECALL, "label")),
            ("f1", "the harmonic mean of micro precision and micro recall", _micro(_F1, "label", "prediction")),
        )
    ),
    _area("roc_auc", "the chance that a positive outscores a negative, a tie counting half"),
    _area("average_precision", "the mean precision at each positive's score"),
    Metric("macro_roc_auc", "the mean roc_auc of the true classes", None, ClassArea("roc_auc", macro=True)),
    Metric(
        "macro_average_precision",
        "the mean average_precision of the true classes",
        None,
        ClassArea("average_precision", macro=True),
        flattered_by_one_class=True,
    ),
    _likelihood_ratio(
        "lr_positive",
        "how many times likelier a positive is to be flagged than a negative",
        Ratio(_RECALL, _FPR),
        "recall / fpr",
        "positive",
    ),
    _likelihood_ratio(
        "lr_negative",
        "how many times likelier a positive is to be cleared than a negative",
        Ratio(_FNR, _SPECIFICITY),
        "fnr / specificity",
        "negative",
        higher_is_better=False,
    ),
    _loss(
        "cost",
        "the mean cost of a row",
        Cost(),
        "{fn} missed and {fp} falsely flagged in {support} rows",
        range=_FROM_0,
    ),
    _loss("brier", "the mean squared gap between score and label", Mean("squared_error")),
    replace(
        _loss("log_loss", "the mean of minus the log of the chance given to the true class", _LOG_LOSS, range=_FROM_0),
        multiclass=_LOG_LOSS,
    ),
    Metric(
        "calibration",
        "the sum of the scores over the number of positives, where 1 is right",
        Mean("score", per_positive=True),
        None,
        "{support} positives",
        higher_is_better=None,
        range=_FROM_0,
        undefined_when="no row{} is labelled positive",
    ),
]
METRICS = {metric.name: metric for metric in _METRICS}
