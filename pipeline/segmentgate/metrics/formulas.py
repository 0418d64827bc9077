"""The formulas that take more than a line of the registry. Like it, they import no array library."""

from typing import Any

from segmentgate.metrics.methods import Average, Matrix, Share


def f_score(beta: float) -> Share:
    """tp / (tp + (β² fn + fp) / (1 + β²))."""
    return Share(("tp",), {"fn": beta**2 / (1 + beta**2), "fp": 1 / (1 + beta**2)})


def _or_zero(share: Share, matrix: Matrix) -> Any:
    """In an average, 0/0 counts as 0, as it does in scikit-learn's."""
    denominator = share.denominator(matrix)
    return share.numerator(matrix) / (denominator + (denominator == 0))


def macro(share: Share) -> Average:
    """The mean over the classes that are labelled or predicted."""
    return Average(lambda m: (_or_zero(share, m), (m.tp + m.fp + m.fn > 0) * 1.0))


def balanced(share: Share) -> Average:
    """The mean over the classes that are labelled."""
    return Average(lambda m: (_or_zero(share, m), (m.tp + m.fn > 0) * 1.0))


def weighted(share: Share) -> Average:
    """The mean over the classes, each weighted by its labels."""
    return Average(lambda m: (_or_zero(share, m) * (m.tp + m.fn), m.tp + m.fn))


def micro(share: Share, *rests_on: str) -> Average:
    """The share in the sum of the classes' matrices."""
    return Average(lambda m: (share.numerator(m), share.denominator(m)), rests_on=rests_on, pooled=True)


def binary_mcc(m: Matrix) -> Any:
    """Matthews' correlation: (tp tn - fp fn) / √(the product of the matrix's four margins)."""
    spread = ((m.tp + m.fp) * (m.tn + m.fn)) ** 0.5 * ((m.tp + m.fn) * (m.tn + m.fp)) ** 0.5
    return (m.tp * m.tn - m.fp * m.fn) / spread


def binary_kappa(m: Matrix) -> Any:
    """Cohen's kappa, written so that no two near sums are subtracted."""
    return 2 * (m.tp * m.tn - m.fp * m.fn) / ((m.tp + m.fp) * (m.fp + m.tn) + (m.tp + m.fn) * (m.fn + m.tn))


def _mcc_terms(m: Matrix) -> tuple[Any, ...]:
    actual, predicted = m.tp + m.fn, m.tp + m.fp
    return m.tp, actual, actual * predicted, actual**2, predicted**2, (actual > 0) * 1.0, (predicted > 0) * 1.0


def _mcc(right: Any, total: Any, chance: Any, actual: Any, predicted: Any, *classes: Any) -> Any:
    """Gorodkin's: (c n - Σ t p) / √((n² - Σ t²)(n² - Σ p²)), with c of n rows right, t labelled and p predicted."""
    # With one class on either side the spread is exactly 0, whatever rounding leaves of it.
    varied = (classes[0] > 1) & (classes[1] > 1)
    spread = abs(total**2 - actual) ** 0.5 * abs(total**2 - predicted) ** 0.5
    return (right * total - chance) * varied / (spread * varied)


def _kappa_terms(m: Matrix) -> tuple[Any, ...]:
    actual, predicted = m.tp + m.fn, m.tp + m.fp
    return m.tp, actual, actual * predicted, (actual + predicted > 0) * 1.0


def _kappa(right: Any, total: Any, chance: Any, classes: Any) -> Any:
    """Cohen's: (observed agreement - chance agreement) / (1 - chance agreement), which with one class is 0/0."""
    varied = classes > 1
    return (right * total - chance) * varied / ((total**2 - chance) * varied)


MULTICLASS_MCC = Average(_mcc_terms, _mcc)
MULTICLASS_KAPPA = Average(_kappa_terms, _kappa)
