"""What to count: the few settings that counting needs, taken from the config once."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import date
from functools import cached_property
from typing import Any

from segmentgate.config.fields import Segmentation
from segmentgate.config.model import NOWHERE, Config
from segmentgate.config.outputs import SegmentThresholds
from segmentgate.config.shaping import Derived, Source, Window
from segmentgate.config.tables import Lookup
from segmentgate.counting import statistics
from segmentgate.counting.clusters import by_bucket
from segmentgate.counting.ranks import statistics_of
from segmentgate.counting.statistics import Statistic
from segmentgate.metrics.registry import METRICS
from segmentgate.plan.classes import Positive
from segmentgate.plan.columns import ABSENT, BY_BUCKET, CLASS_SCORES, LOSSES, PRESENT, SCORE_OF, SCORES
from segmentgate.plan.recoding import Recoding
from segmentgate.rows.class_scores import ranking
from segmentgate.rows.class_scores.layout import ClassScores, Named

_ROWS_OF_SETS = 500_000


@dataclass(frozen=True)
class Sets:
    """How a multilabel task's sets are written."""

    separator: str | None
    recodings: Mapping[str, Recoding]


@dataclass(frozen=True)
class CountSpec:
    source: Source
    on_spark: bool
    statistics: tuple[Statistic, ...]
    roles: Mapping[str, str]
    thresholds: Mapping[str, float | SegmentThresholds]
    score_meanings: Mapping[str, str]
    positive: Positive
    recodings: Mapping[str, Recoding]
    # Every column to read, with the place in the config that asks for it.
    wanted: Mapping[str, str]
    derive: Mapping[str, Derived]
    filter: Mapping[str, tuple[str | None, ...]]
    window: Window | None
    as_of: date
    timezone: str
    # The scores that must lie on the edge of a bin, and whether others will be chosen from among the edges.
    cuts: tuple[float, ...]
    places_thresholds: bool
    # Whether the areas must be as close by rows as they are by weight.
    areas_by_rows: bool
    id: tuple[str, ...] = ()
    drops_copies: bool = False
    # Further columns for a join to carry, which data checks read.
    checked: tuple[str, ...] = ()
    # In a multilabel task.
    sets: Sets | None = None
    lookups: tuple[Lookup, ...] = ()
    # By role: a score for each class as the config names it, with its place there. A multilabel task has them under
    # the answer that they give.
    named_scores: Mapping[str, tuple[Named, str]] = field(default_factory=dict)
    # By role: those scores, and a multilabel task's columns of 0 and 1, as the table has them.
    by_class: Mapping[str, ClassScores] = field(default_factory=dict)
    class_order: tuple[str, ...] | None = None
    # The classes that checks name, each with its place.
    checked_classes: Mapping[str, str] = field(default_factory=dict)
    # Where checks need the areas of each class. None if those are not to be counted at all.
    area_segmentations: frozenset[Segmentation] | None = None
    # The second tables that a caller handed over, by name.
    frames: Mapping[str, Any] = field(default_factory=dict, compare=False)
    # For each column of text and each separator, the decimal marks and date orders that its values have excluded.
    ruled_out: dict[tuple[str, str | None], set[str]] = field(default_factory=dict, compare=False)

    @classmethod
    def of(cls, config: Config, as_of: date, *, scores: bool = True) -> "CountSpec":
        """Without `scores`, only the confusion cells are counted."""
        counted = [statistics.confusion(tuple(config.segmentations)), *(_of_scores(config) if scores else ())]
        if config.multilabel:
            counted.append(statistics.members("weight" in config.roles, config.paired, tuple(config.segmentations)))
        if "cluster" in config.roles:
            counted += [by_bucket(statistic) for statistic in counted if statistic.name in BY_BUCKET]
        return cls(
            source=config.source,
            on_spark=config.engine == "spark",
            statistics=tuple(counted),
            roles=config.roles | {role: each.alias(role) for each in config.lookups for role in each.roles},
            thresholds=config.thresholds,
            score_meanings=config.score_meanings,
            positive=Positive(config.positive, config.case_sensitive),
            recodings={} if config.multilabel else _recodings(config),
            sets=Sets(config.label_separator, _recodings(config)) if config.multilabel else None,
            timezone=config.timezone,
            wanted=_wanted(config),
            derive=config.derive,
            filter=config.filter,
            window=config.window,
            as_of=as_of,
            areas_by_rows=any(
                not check.weighted and METRICS[check.metric].statistic(config.task) in (SCORES, CLASS_SCORES)
                for check in config.checks
            ),
            id=config.columns.id or (),
            named_scores=_named_scores(config),
            class_order=config.class_order,
            checked_classes={
                name: config.place("checks", number, "classes")
                for number, check in enumerate(config.checks)
                for name in check.classes or ()
                if METRICS[check.metric].needs_scores or check.top_k or not config.columns.prediction
            },
            area_segmentations=frozenset(config.needing(CLASS_SCORES)) if scores and config.labelled else None,
            drops_copies=config.repeats == "drop",
            lookups=tuple(config.lookups),
            frames=config.frames,
            cuts=_cuts(config),
            places_thresholds=config.places_thresholds,
        )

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
    def batch_rows(self) -> int | None:
        """Where rows are so wide that only so many should be in memory."""
        width = sum(len(each.classes) for each in self.by_class.values())
        if self.sets:
            return min(_ROWS_OF_SETS, 2 * ranking.BATCH_SCORES // max(width, 1))
        return ranking.BATCH_SCORES // width if width else None

    @property
    def segment_columns(self) -> list[str]:
        segmentations = (columns for statistic in self.statistics for columns in statistic.segmentations)
        return list(dict.fromkeys(column for columns in segmentations for column in columns))

    @property
    def grouped(self) -> dict[str, Derived]:
        """The columns in use that `derive` makes of groups."""
        used = (name for name in (*self.segment_columns, *self.filter) if name in self.derive)
        return {name: self.derive[name] for name in used if self.derive[name].groups}

    @property
    def score_roles(self) -> list[str]:
        """Those of the scores that some statistic counts one by one."""
        counted = any(statistic.name == SCORES for statistic in self.statistics)
        return [role for role in SCORE_OF.values() if counted and role in self.roles]

    @property
    def choosing(self) -> list[str]:
        """The columns that choose a row's threshold."""
        return [self.read_from(each.by) for each in self.thresholds.values() if isinstance(each, SegmentThresholds)]

    @property
    def selecting(self) -> list[str]:
        """The columns that the filter and the window read."""
        return list(dict.fromkeys((*map(self.read_from, self.filter), *([self.window.column] if self.window else ()))))

    @property
    def describing(self) -> list[str]:
        """The columns that only say where a row belongs, which may come with its label."""
        named = [*map(self.read_from, (*self.segment_columns, *self.filter)), *self.choosing, self.roles.get("cluster")]
        named += self.checked
        own = {*self.id, *(column for role, column in self.roles.items() if role != "cluster")}
        own |= {self.window.column} if self.window else set()
        return [name for name in dict.fromkeys(named) if name and name not in own]

    def has_classes(self, role: str) -> bool:
        """Whether that role is a score for each class, and the classes are known."""
        return role in self.class_scores and bool(self.class_scores[role].classes)

    def after_joins(self) -> "CountSpec":
        """For rows that are selected and joined already."""
        return replace(self, id=(), lookups=(), frames={}, filter={}, window=None, ruled_out={})

    def only_reading(self, wanted: Mapping[str, str], roles: Mapping[str, str]) -> "CountSpec":
        """For a pass that selects rows and has no segments."""
        return replace(self, statistics=(statistics.confusion(((),)),), roles=roles, wanted=wanted)

    def of_whole_table(self) -> "CountSpec":
        """Only the confusion cells and the scores, and no segments."""
        scores = (statistics.scores(role, self.positive, ((),)) for role in self.score_roles)
        return replace(self, statistics=(statistics.confusion(((),)), *scores))

    def read_from(self, column: str) -> str:
        return self.derive[column].column if column in self.derive else column


def _of_scores(config: Config) -> list[Statistic]:
    if config.class_scores and config.labelled:
        every = tuple(config.segmentations)
        counted = statistics_of([*config.roles, *config.class_scores], every)
        return [replace(each, optional=frozenset(every) - {(), *config.needing(each.name)}) for each in counted]
    if "score" not in config.roles:
        return []
    roles, segmentations = config.roles, tuple(config.segmentations)
    positive = Positive(config.positive, config.case_sensitive)
    if not config.labelled:  # The scores then serve only to place thresholds.
        segmentations = tuple(columns for columns in segmentations if columns in {(), *config.needing(SCORES)})
    counted = [statistics.scores(role, positive, segmentations) for role in SCORE_OF.values() if role in roles]
    counted += statistics.losses(roles, positive, segmentations) if config.labelled else []
    counted += [statistics.ordering(positive)] if "prediction" in roles else []
    unasked = {name: frozenset(segmentations) - {(), *config.needing(name)} for name in (SCORES, LOSSES)}
    return [replace(each, optional=unasked.get(each.name, frozenset())) for each in counted]


def _named_scores(config: Config) -> dict[str, tuple[Named, str]]:
    roles = SCORE_OF.keys() if config.multilabel else SCORE_OF.values()
    sections = {"columns": config.columns.scores, "baseline": config.baseline.scores if config.baseline else None}
    pairs = zip(roles, sections.items(), strict=True)
    return {role: (named, config.place(section, "scores")) for role, (section, named) in pairs if named}


def _recodings(config: Config) -> dict[str, Recoding]:
    entries = {role: config.recode.entries(role) for role in config.class_columns} if config.recode else {}
    if labels := config.labels_table:  # These two are classes already, and the join writes marks in their place.
        marks = [("", mark, name) for mark, name in ((PRESENT, labels.present), (ABSENT, labels.absent)) if name]
        entries["label"] = [*marks, *entries.get("label", ())]
    return {role: Recoding.of(own, config.case_sensitive) for role, own in entries.items() if own}


def _cuts(config: Config) -> tuple[float, ...]:
    """A negated score selects the rows beyond a threshold, and not those on it."""
    turned = [end for cut in config.cuts for end in (-cut, math.nextafter(-cut, math.inf))] if config.negated else []
    return (*config.cuts, *turned)


def _wanted(config: Config) -> dict[str, str]:
    wanted: dict[str, str] = {}
    looked_up = {role for lookup in config.lookups for role in lookup.roles}
    own = [(role, column) for role, column in config.roles.items() if role not in looked_up]
    for role, column in [*own, *(("id", column) for column in config.columns.id or ())]:
        place = config.place("baseline") if role.startswith("baseline") else config.place("columns", role)
        if place == NOWHERE:
            without = ", and `labels: none` audits a table that has none" if role == "label" else ""
            place = f"`columns.{role}` names the {role} column{without}"
        wanted.setdefault(column, place)
    grouped = [(column, keys) for columns, keys in config.segmentation_keys().items() for column in columns]
    for role, each in config.thresholds.items():
        if isinstance(each, SegmentThresholds):
            grouped.append((each.by, ("score_threshold", "by") if role == "score" else ("baseline", "score_threshold")))
    for column, keys in [*grouped, *((column, ("filter", column)) for column in config.filter)]:
        if column in config.derive:
            column, keys = config.derive[column].column, ("derive", column)
        wanted.setdefault(column, config.place(*keys))
    if config.window:
        wanted.setdefault(config.window.column, config.place("window"))
    return wanted
