"""A model is a key of the counts: where its output lies, and what its columns are called."""

from collections.abc import Mapping
from dataclasses import dataclass

from segmentgate.config.outputs import SegmentThresholds
from segmentgate.plan.recoding import Recoding

# A score for each class as the config names them: a pattern, a column of lists, or each class's column.
Named = str | Mapping[str, str]


@dataclass(frozen=True)
class ClassScores:
    """`columns` has one for each class or, if `listed`, the one that holds them all.

    Lists without `class_order` have no classes until their length is known.
    """

    classes: tuple[str, ...]
    columns: tuple[str, ...]
    listed: bool = False


@dataclass(frozen=True)
class Model:
    """One of the models that answer the same rows. The one that is judged has the number 0, and no name."""

    number: int
    name: str = ""
    prediction_column: str | None = None
    score_column: str | None = None
    # With its place in the config.
    named_scores: tuple[Named, str] | None = None
    # From here up a score predicts its class, which `score_means` names.
    threshold: float | SegmentThresholds | None = None
    score_means: str = "positive"
    recoding: Recoding | None = None

    def named(self, column: str) -> str:
        """What one of its columns is called, among the rows in roles and in the tables of counts."""
        return f"{self.name}_{column}" if self.name else column

    @property
    def prediction(self) -> str:
        return self.name or "prediction"

    @property
    def score(self) -> str:
        return self.named("score")

    @property
    def scored(self) -> str:
        return self.named("scored")

    @property
    def rank(self) -> str:
        return self.named("rank")

    @property
    def roles(self) -> dict[str, str]:
        named = {self.prediction: self.prediction_column, self.score: self.score_column}
        return {role: column for role, column in named.items() if column}


# Tables of counts have room for these two. Further candidates each get counts of their own.
MODELS = JUDGED, BASELINE = Model(0), Model(1, "baseline")
