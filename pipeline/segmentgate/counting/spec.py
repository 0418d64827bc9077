"""What to count: the few settings that counting needs, taken from the config once."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import date

from segmentgate.config.model import NOWHERE, Config
from segmentgate.config.shaping import Derived, Source, Window
from segmentgate.counting import statistics
from segmentgate.counting.columns import LOSSES, SCORE_OF, SCORES
from segmentgate.counting.statistics import Statistic
from segmentgate.metrics.registry import METRICS


@dataclass(frozen=True)
class CountSpec:
    source: Source
    on_spark: bool
    statistics: tuple[Statistic, ...]
    roles: Mapping[str, str]
    thresholds: Mapping[str, float]
    positive: str
    # Every column to read, with the place in the config that asks for it.
    wanted: Mapping[str, str]
    derive: Mapping[str, Derived]
    filter: Mapping[str, tuple[str | None, ...]]
    window: Window | None
    as_of: date
    # The scores that must lie on the edge of a bin, and whether others will be chosen from among the edges.
    cuts: tuple[float, ...]
    places_thresholds: bool
    # Whether the areas must be as close by rows as they are by weight.
    areas_by_rows: bool
    # For each column of text and each separator, the decimal marks and date orders that its values have excluded.
    ruled_out: dict[tuple[str, str | None], set[str]] = field(default_factory=dict, compare=False)

    @classmethod
    def of(cls, config: Config, as_of: date, *, scores: bool = True) -> "CountSpec":
        """Without `scores`, only the confusion cells are counted."""
        return cls(
            source=config.source,
            on_spark=config.engine == "spark",
            statistics=(statistics.confusion(tuple(config.segmentations)), *(_of_scores(config) if scores else ())),
            roles=config.roles,
            thresholds=config.thresholds,
            positive=config.positive,
            wanted=_wanted(config),
            derive=config.derive,
            filter=config.filter,
            window=config.window,
            as_of=as_of,
            areas_by_rows=any(
                not check.weighted and METRICS[check.metric].statistic(config.task) == SCORES for check in config.checks
            ),
            cuts=config.cuts,
            places_thresholds=config.places_thresholds,
        )

    @property
    def segment_columns(self) -> list[str]:
        segmentations = (columns for statistic in self.statistics for columns in statistic.segmentations)
        return list(dict.fromkeys(column for columns in segmentations for column in columns))

    @property
    def score_roles(self) -> list[str]:
        """Those of the scores that some statistic counts one by one."""
        counted = any(statistic.name == SCORES for statistic in self.statistics)
        return [role for role in SCORE_OF.values() if counted and role in self.roles]

    def of_whole_table(self) -> "CountSpec":
        """Only the confusion cells and the scores, and no segments."""
        scores = (statistics.scores(role, self.positive, ((),)) for role in self.score_roles)
        return replace(self, statistics=(statistics.confusion(((),)), *scores))

    def read_from(self, column: str) -> str:
        return self.derive[column].column if column in self.derive else column


def _of_scores(config: Config) -> list[Statistic]:
    if "score" not in config.roles:
        return []
    roles, positive, segmentations = config.roles, config.positive, tuple(config.segmentations)
    counted = [statistics.scores(role, positive, segmentations) for role in SCORE_OF.values() if role in roles]
    counted += statistics.losses(roles, positive, segmentations)
    counted += [statistics.ordering(positive)] if "prediction" in roles else []
    unasked = {name: frozenset(segmentations) - {(), *config.needing(name)} for name in (SCORES, LOSSES)}
    return [replace(each, optional=unasked.get(each.name, frozenset())) for each in counted]


def _wanted(config: Config) -> dict[str, str]:
    wanted: dict[str, str] = {}
    for role, column in config.roles.items():
        place = config.place("baseline") if role.startswith("baseline") else config.place("columns", role)
        wanted.setdefault(column, f"`columns.{role}` names the {role} column" if place == NOWHERE else place)
    grouped = [(column, keys) for columns, keys in config.segmentation_keys().items() for column in columns]
    for column, keys in [*grouped, *((column, ("filter", column)) for column in config.filter)]:
        if column in config.derive:
            column, keys = config.derive[column].column, ("derive", column)
        wanted.setdefault(column, config.place(*keys))
    if config.window:
        wanted.setdefault(config.window.column, config.place("window"))
    return wanted
