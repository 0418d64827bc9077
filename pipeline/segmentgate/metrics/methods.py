"""The kinds of metric. A method is plain data: the counted table that it needs, and how its value follows.

Formulas use plain arithmetic on arrays, so that validating a config imports no array library.
0/0 gives NaN here, and more than 0 over 0 infinity. Both become null in the reports.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

# Cells of a matrix, each with the factor at which it counts.
Cells = Mapping[str, float]
ALL_ROWS: Sequence[Cells] = ({"tp": 1.0, "fp": 1.0, "fn": 1.0, "tn": 1.0},)
TRUE_CLASSES: Sequence[Cells] = ({"tp": 1.0, "fn": 1.0}, {"fp": 1.0, "tn": 1.0})
WEIGHTLESS = "the rows that would count all have weight 0"
# By the cells of a denominator: what no row is, in a binary task and for one class against the rest.
_LACKS = {
    frozenset({"tp", "fn"}): ("labelled positive", "labelled as that class"),
    frozenset({"tp", "fp"}): ("predicted positive", "predicted as that class"),
    frozenset({"tn", "fp"}): ("labelled negative", "labelled as another class"),
    frozenset({"tn", "fn"}): ("predicted negative", "predicted as another class"),
    frozenset({"tp", "fn", "fp"}): ("labelled or predicted positive", "labelled or predicted as that class"),
}
_NOUNS = {
    frozenset({"tp", "fn"}): "positives",
    frozenset({"tn", "fp"}): "negatives",
    frozenset({"tp", "fp"}): "rows selected",
    frozenset({"tn", "fn"}): "rows not selected",
}


class Matrix(NamedTuple):
    """One class against the rest, with an array entry per segment."""

    tp: Any
    fp: Any
    fn: Any
    tn: Any


class Method:
    statistic = "confusion"

    def undefined_when(self, task: str) -> str:
        """Why a segment that has rows has no value. `{}` qualifies the rows."""
        return "its rows{} do not have both labels" if task == "binary" else WEIGHTLESS


class OfCells(Method):
    """A function of one matrix, which a subclass gives as `value`."""

    value: Callable[[Matrix], Any]

    @property
    def outcomes(self) -> Sequence[Cells]:
        """The kinds of row whose numbers make the variance. Few clusters may hold one of them."""
        return [{cell: 1.0} for cell in Matrix._fields]

    @property
    def strata(self) -> Sequence[Cells]:
        """The groups of rows that have an equal say in the value, whatever their sizes."""
        return TRUE_CLASSES


@dataclass(frozen=True)
class Share(OfCells):
    """The cells in `part`, as a share of themselves plus the cells in `rest` at their costs."""

    part: tuple[str, ...]
    rest: Cells

    @classmethod
    def of(cls, part: str, rest: str) -> "Share":
        return cls(tuple(part.split()), dict.fromkeys(rest.split(), 1.0))

    def numerator(self, matrix: Matrix) -> Any:
        return sum(getattr(matrix, cell) for cell in self.part)

    def denominator(self, matrix: Matrix) -> Any:
        return self.numerator(matrix) + sum(cost * getattr(matrix, cell) for cell, cost in self.rest.items())

    def total(self, matrix: Matrix) -> Any:
        return sum(getattr(matrix, cell) for cell in (*self.part, *self.rest))

    def value(self, matrix: Matrix) -> Any:
        return self.numerator(matrix) / self.denominator(matrix)

    @property
    def noun(self) -> str:
        """What it is a share of."""
        return _NOUNS.get(frozenset({*self.part, *self.rest}), "rows")

    @property
    def has_costs(self) -> bool:
        return set(self.rest.values()) != {1}

    @property
    def outcomes(self) -> Sequence[Cells]:
        return [dict.fromkeys(self.part, 1.0), self.rest]

    @property
    def strata(self) -> Sequence[Cells]:
        return [{**dict.fromkeys(self.part, 1.0), **self.rest}]

    def undefined_when(self, task: str) -> str:
        words = _LACKS.get(frozenset({*self.part, *self.rest}))
        return "no row{} is " + words[task != "binary"] if words else WEIGHTLESS


@dataclass(frozen=True)
class Formula(OfCells):
    """Any other function of a binary matrix. It needs both true classes."""

    value: Callable[[Matrix], Any]


@dataclass(frozen=True)
class Ratio(OfCells):
    """A share of the positives over a share of the negatives."""

    above: Share
    below: Share

    def value(self, matrix: Matrix) -> Any:
        return self.above.value(matrix) / self.below.value(matrix)


@dataclass(frozen=True)
class Cost(OfCells):
    """The mean cost of a row. The config says what each error costs."""

    fn: float = math.nan
    fp: float = math.nan

    @property
    def errors(self) -> list[tuple[float, Share]]:
        return [(self.fn, Share.of("fn", "tp fp tn")), (self.fp, Share.of("fp", "tp fn tn"))]

    def value(self, matrix: Matrix) -> Any:
        return (self.fn * matrix.fn + self.fp * matrix.fp) / sum(matrix)

    @property
    def outcomes(self) -> Sequence[Cells]:
        return [{"tp": 1.0, "tn": 1.0}, *({cell: 1.0} for cell in ("fn", "fp") if getattr(self, cell))]

    @property
    def strata(self) -> Sequence[Cells]:
        return ALL_ROWS


@dataclass(frozen=True)
class Average(Method):
    """A multiclass metric: `terms` of each class are summed over the segment, and `combine` takes the sums."""

    terms: Callable[[Matrix], tuple[Any, ...]]
    combine: Callable[..., Any] = lambda numerator, denominator: numerator / denominator
    # In a multilabel task: its support is the rows that have a class in any of these.
    rests_on: tuple[str, ...] = ("label", "prediction")
    # Whether the classes' cells are added up, so that no class counts by itself.
    pooled: bool = False

    def undefined_when(self, task: str) -> str:
        sides = " or its ".join(self.rests_on)
        return "no row{} has a class in its " + sides if task == "multilabel" else WEIGHTLESS


@dataclass(frozen=True)
class Area(Method):
    """An area under a curve of scores."""

    statistic = "scores"


@dataclass(frozen=True)
class Expected(Method):
    """That `share` of the cells that the scores would give, if they mean what they meant in a labelled baseline."""

    share: Share
    statistic = "predicted_scores"

    def undefined_when(self, task: str) -> str:
        lack = "predicted" if "fn" not in self.share.rest else "expected to be"
        return f"no row{{}} is {lack} positive, or the baseline has no label for it"


@dataclass(frozen=True)
class ClassArea(Method):
    """That `area` for each class against the rest or, if `macro`, its mean over the classes that are labelled."""

    area: str
    macro: bool = False
    statistic = "class_scores"

    def undefined_when(self, task: str) -> str:
        return "its rows{} do not have " + ("two classes" if self.macro else "both that class and another")


@dataclass(frozen=True)
class Mean(Method):
    """The sum of a quantity that counting takes from each score, over all rows or over the positives.

    `largest` gives the quantity at its largest, from the least chance that a score gives the true class.
    """

    quantity: str
    per_positive: bool = False
    largest: Callable[[float], float] = lambda _: 1.0
    statistic = "losses"
