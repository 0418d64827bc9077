"""Every metric, once. The config's validation, the reports, the docs and the law tests read this table."""

import math
from dataclasses import dataclass, replace
from typing import Any

from segmentgate.metrics import formulas
from segmentgate.metrics.formulas import f_score, macro, micro, weighted
from segmentgate.metrics.methods import (
    WEIGHTLESS,
    Area,
    Average,
    ClassArea,
    Cost,
    Expected,
    Formula,
    Mean,
    Method,
    Ratio,
    Share,
)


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
    # Whether it is of the model and its paired baseline together, so that the baseline has no value of its own.
    of_pair: bool = False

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
        return (self.method(task) or Method).statistic

    def phrase(self, task: str) -> str:
        """The counts behind a value."""
        of_sets = task == "multilabel" and self.multilabel and not self.share(task)
        return "{support} rows that have a class" if of_sets else self.counts_phrase

    def cases(self, task: str) -> str:
        """What its support counts."""
        if share := self.share(task):
            return "rows labelled or predicted positive" if len(share.part) + len(share.rest) == 3 else share.noun
        if task == "binary" and not self.needs_scores and not isinstance(self.binary, Cost):
            return "rows in the rarer class"
        return self.phrase(task).rpartition("{support}")[2].strip() or "rows"

    def share(self, task: str) -> Share | None:
        method = self.method(task)
        return method if isinstance(method, Share) else None

    @property
    def needs_scores(self) -> bool:
        return (self.binary or self.multiclass or Method).statistic != Method.statistic

    @property
    def is_expected(self) -> bool:
        """Whether it is worked out without the run's labels, and so is no measurement."""
        return isinstance(self.binary, Expected)

    @property
    def needs_costs(self) -> bool:
        return isinstance(self.binary, Cost)

    @property
    def follows_threshold(self) -> bool:
        return self.uses_prediction and not self.needs_scores

    def lack(self, task: str, by_weight: bool) -> str:
        """Why a segment that has rows has no value."""
        method = self.method(task)
        assert method
        return (self.undefined_when or method.undefined_when(task)).format(" of weight above 0" if by_weight else "")


def _per_class(name: str, meaning: str, method: Method, phrase: str, formula: str = "", **more: Any) -> Metric:
    return Metric(name, meaning, method, method, phrase, formula, per_class=True, **more)


def _f_metric(name: str, meaning: str, beta: float, formula: str) -> Metric:
    phrase = "{tp} found, {fn} missed, {fp} falsely flagged"
    return _per_class(name, meaning, f_score(beta), phrase, formula, flattered_by_one_class=True)


def _likelihood_ratio(name: str, meaning: str, ratio: Ratio, formula: str, answer: str, **more: Any) -> Metric:
    lack = f"its rows{{}} lack a positive label, a negative label or a {answer} prediction"
    return _per_class(name, meaning, ratio, _RARER, formula, range=_FROM_0, undefined_when=lack, **more)


def _loss(name: str, meaning: str, method: Cost | Mean, phrase: str = "{support} rows", **more: Any) -> Metric:
    return Metric(name, meaning, method, None, phrase, higher_is_better=False, undefined_when=WEIGHTLESS, **more)


def _area(name: str, meaning: str, **more: Any) -> Metric:
    return Metric(name, meaning, Area(), ClassArea(name), _RARER, per_class=True, **more)


def _of_classes(name: str, meaning: str, average: Average, *rests_on: str, **more: Any) -> Metric:
    of_sets = replace(average, rests_on=rests_on or average.rests_on)
    return Metric(name, meaning, None, average, multilabel=of_sets, **more)


def _of_pair(name: str, meaning: str, phrase: str, **more: Any) -> Metric:
    """The accuracy of a model that is right where the answer changed: see `Estimator.for_metric`."""
    return Metric(name, meaning, _ACCURACY, _ACCURACY, phrase, higher_is_better=False, of_pair=True, **more)


def _expected(name: str, share: Share) -> Metric:
    meaning = f"what {name} would be if a score still means what it meant in the baseline; not measured"
    phrase = "not measured, from scores; support {support}"
    return Metric(f"expected_{name}", meaning, Expected(share), None, phrase, uses_unlabeled=True)


_PRECISION, _RECALL, _F1 = Share.of("tp", "fp"), Share.of("tp", "fn"), f_score(1)
_SPECIFICITY, _ACCURACY = Share.of("tn", "fp"), Share.of("tp tn", "fp fn")
_RIGHT = "{part} of {support} rows right"
_RARER = "{support} rows in the rarer class"
_FPR, _FNR = Share.of("fp", "tn"), Share.of("fn", "tp")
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
        Share.of("tn", "fn"),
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
        Share.of("tp fp", "fn tn"),
        "{part} of {support} rows selected",
        higher_is_better=None,
        uses_unlabeled=True,
    ),
    _per_class(
        "prevalence",
        "the share of rows labelled positive",
        Share.of("tp fn", "fp tn"),
        "{part} of {support} rows positive",
        higher_is_better=None,
        uses_prediction=False,
    ),
    Metric("accuracy", "the share of rows predicted right", _ACCURACY, _ACCURACY, _RIGHT, multilabel=_ACCURACY),
    Metric(
        "balanced_accuracy",
        "the mean recall of the true classes",
        Formula(lambda m: (_RECALL.value(m) + _SPECIFICITY.value(m)) / 2),
        formulas.balanced(_RECALL),
        "support {support}",
    ),
    Metric(
        "mcc",
        "the correlation of label and prediction (Matthews)",
        Formula(formulas.binary_mcc),
        formulas.MULTICLASS_MCC,
        "support {support}",
        range=(-1, 1),
        undefined_when="the labels or the predictions of its rows{} lack a second class",
    ),
    Metric(
        "kappa",
        "the agreement of label and prediction beyond chance (Cohen)",
        Formula(formulas.binary_kappa),
        formulas.MULTICLASS_KAPPA,
        "support {support}",
        range=(-1, 1),
        undefined_when="the labels and the predictions of its rows{} are all of one class",
    ),
    _of_classes("macro_precision", "the mean precision of the classes", macro(_PRECISION), flattered_by_one_class=True),
    _of_classes("macro_recall", "the mean recall of the classes", macro(_RECALL), "label"),
    _of_classes("macro_f1", "the mean F1 of the classes", macro(_F1), flattered_by_one_class=True),
    _of_classes(
        "weighted_precision",
        "the classes' precision, weighted by their labels",
        weighted(_PRECISION),
        "label",
        flattered_by_one_class=True,
    ),
    Metric(
        "weighted_recall",
        "the classes' recall, weighted by their labels: with one label a row, the accuracy",
        None,
        _ACCURACY,
        _RIGHT,
        multilabel=micro(_RECALL, "label"),
    ),
    _of_classes(
        "weighted_f1", "the classes' F1, weighted by their labels", weighted(_F1), "label", flattered_by_one_class=True
    ),
    *(
        Metric(f"micro_{name}", meaning, None, None, flattered_by_one_class=name != "recall", multilabel=average)
        for name, meaning, average in (
            ("precision", "the share of all predicted classes that are right", micro(_PRECISION, "prediction")),
            ("recall", "the share of all labelled classes that the model finds", micro(_RECALL, "label")),
            ("f1", "the harmonic mean of micro precision and micro recall", micro(_F1, "label", "prediction")),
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
    _of_pair(
        "flip_rate",
        "the share of all valid rows that a paired baseline predicts otherwise",
        "{part} of {support} rows predicted otherwise",
        uses_unlabeled=True,
    ),
    _of_pair(
        "lost_rate",
        "the share of rows that only a paired baseline predicts right",
        "{part} of {support} rows right only under the baseline",
        multilabel=_ACCURACY,
    ),
    # These stay last: a page that has none of them numbers the others alike.
    _expected("recall", _RECALL),
    _expected("precision", _PRECISION),
    _expected("f1", _F1),
    _expected("accuracy", _ACCURACY),
]
METRICS = {metric.name: metric for metric in _METRICS}
