"""What to read and what to count, as plain data."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import date
from functools import cached_property

from segmentgate.config.fields import Segmentation
from segmentgate.config.outputs import SegmentThresholds
from segmentgate.config.sampling import PREDICTION
from segmentgate.config.shaping import Derived, Source, Window
from segmentgate.config.tables import Lookup
from segmentgate.plan.answers import KnownAnswers
from segmentgate.plan.classes import Positive
from segmentgate.plan.models import ClassScores, Model, Named
from segmentgate.plan.recoding import Recoding


@dataclass(frozen=True)
class Scope:
    """Which rows are selected, and the columns that are made from others."""

    derive: Mapping[str, Derived]
    filter: Mapping[str, tuple[str | None, ...]]
    window: Window | None
    as_of: date
    timezone: str


@dataclass(frozen=True)
class Ids:
    """The columns that tell rows apart, and the second tables that they join."""

    columns: tuple[str, ...] = ()
    drops_copies: bool = False
    lookups: tuple[Lookup, ...] = ()
    # Further columns for a join to carry, which a sink reads.
    carried: tuple[str, ...] = ()
    # Columns of the predictions that it hands on as they are stored. Copies of an id need not agree in them.
    passengers: tuple[str, ...] = ()


@dataclass(frozen=True)
class ScoreNeeds:
    """What the checks need of the scores."""

    # For each statistic of scores that is to be counted, the segmentations that a check asks it of.
    asked: Mapping[str, frozenset[Segmentation]] = field(default_factory=dict)
    # The scores that must lie on the edge of a bin, and whether others will be chosen from among the edges.
    cuts: tuple[float, ...] = ()
    places_thresholds: bool = False
    # Whether the areas must be as close by rows as they are by weight.
    areas_by_rows: bool = False
    # The classes that must have a score, each with the place that names it.
    checked_classes: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Sets:
    """How a multilabel task's sets are written."""

    separator: str | None


@dataclass(frozen=True)
class CountSpec:
    source: Source
    on_spark: bool
    # Every column to read, with the place in the config that asks for it.
    wanted: Mapping[str, str]
    # By role, the columns that are no model's: the label, the weight, the count and the cluster.
    columns: Mapping[str, str]
    models: tuple[Model, ...]
    segmentations: tuple[Segmentation, ...]
    scope: Scope
    ids: Ids
    needs: ScoreNeeds
    positive: Positive
    label_recoding: Recoding | None
    sets: Sets | None
    class_order: tuple[str, ...] | None
    sampled_by: tuple[str, ...] | None = None
    # With `sampled_by` and a labels' table: the column that tells the rows chosen for labelling from the others.
    listing: tuple[str, ...] = ()
    # Whether the config says that every id of that table was chosen for labelling.
    lists_only_chosen: bool = False
    # By role, once the table is open: its scores for each class, and a multilabel task's columns of 0 and 1.
    by_class: Mapping[str, ClassScores] = field(default_factory=dict)
    # Whether a census has shown that the cells are within their limits, as nearly as it can.
    cells_fit: bool = False
    # Where answers may be free text: how many that are no class keep their text and, once rows are read, which.
    named_answers: int = 0
    answers: KnownAnswers | None = None

    @cached_property
    def roles(self) -> Mapping[str, str]:
        return {**self.columns, **{role: column for model in self.models for role, column in model.roles.items()}}

    @cached_property
    def recodings(self) -> Mapping[str, Recoding]:
        by_role = {"label": self.label_recoding} | {model.prediction: model.recoding for model in self.models}
        return {role: recoding for role, recoding in by_role.items() if recoding}

    @cached_property
    def named_scores(self) -> Mapping[str, tuple[Named, str]]:
        """By role. A multilabel task has them under the prediction that they give."""
        named = {model.prediction if self.sets else model.score: model.named_scores for model in self.models}
        return {role: own for role, own in named.items() if own}

    @property
    def class_roles(self) -> list[str]:
        """The roles whose classes a column holds."""
        return [role for role in ("label", *(model.prediction for model in self.models)) if role in self.roles]

    @property
    def class_scores(self) -> Mapping[str, ClassScores]:
        """Those of a multiclass task, which are ranked."""
        return {} if self.sets else self.by_class

    @cached_property
    def columns_by_class(self) -> set[str]:
        return {column for each in self.by_class.values() for column in each.columns}

    @cached_property
    def score_columns(self) -> set[str]:
        return {column for role in self.named_scores.keys() & self.by_class for column in self.by_class[role].columns}

    @property
    def counts_ranks(self) -> bool:
        """Whether the scores of each class are counted."""
        return bool(self.needs.asked and self.named_scores and not self.sets and "label" in self.roles)

    @property
    def score_roles(self) -> list[str]:
        """Those of the single scores that are counted."""
        counted = self.needs.asked and "score" in self.roles and not self.counts_ranks
        return [model.score for model in self.models if counted and model.score_column]

    @property
    def stratum_columns(self) -> list[str]:
        return [name for name in self.sampled_by or () if name != PREDICTION]

    @property
    def segment_columns(self) -> list[str]:
        """Those that the rows are grouped by."""
        every = *self.segmentations, self.stratum_columns, self.listing
        return list(dict.fromkeys(name for names in every for name in names))

    @property
    def grouped(self) -> dict[str, Derived]:
        """The columns in use that `derive` makes of groups."""
        derive = self.scope.derive
        used = (name for name in (*self.segment_columns, *self.scope.filter) if name in derive)
        return {name: derive[name] for name in used if derive[name].groups}

    @property
    def choosing(self) -> list[str]:
        """The columns that choose a row's threshold."""
        rules = (model.threshold for model in self.models)
        return [self.read_from(rule.by) for rule in rules if isinstance(rule, SegmentThresholds)]

    @property
    def selecting(self) -> list[str]:
        """The columns that the filter and the window read."""
        dated = [self.scope.window.column] if self.scope.window else []
        return list(dict.fromkeys((*map(self.read_from, self.scope.filter), *dated)))

    @property
    def describing(self) -> list[str]:
        """The columns that only say where a row belongs, which may come with its label."""
        named = [*map(self.read_from, (*self.segment_columns, *self.scope.filter)), *self.choosing]
        own = {*self.ids.columns, *(column for role, column in self.roles.items() if role != "cluster")}
        own |= {self.scope.window.column} if self.scope.window else set()
        every = dict.fromkeys([*named, self.roles.get("cluster"), *self.ids.carried])
        return [name for name in every if name and name not in own]

    def read_from(self, column: str) -> str:
        return self.scope.derive[column].column if column in self.scope.derive else column

    def selecting_by(
        self, filter: Mapping[str, tuple[str | None, ...]] | None = None, window: Window | None = None
    ) -> "CountSpec":
        """With this filter and window in place of its own. By default it selects every row."""
        return replace(self, scope=replace(self.scope, filter=filter or {}, window=window))

    def after_joins(self) -> "CountSpec":
        """For rows that are selected and joined already."""
        return replace(self.selecting_by(), ids=Ids())

    def only_reading(self, wanted: Mapping[str, str], roles: Mapping[str, str]) -> "CountSpec":
        """For a pass that selects rows, and has no segments and no predictions."""
        models = tuple(replace(model, prediction_column=None, score_column=None) for model in self.models)
        return replace(
            self, wanted=wanted, columns=roles, models=models, segmentations=((),), sampled_by=None, listing=()
        )
