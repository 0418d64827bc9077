"""The config, compiled once: what is measured, for whom, and what each check needs."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from segmentgate.config.checks import Check, Evidence
from segmentgate.config.fields import Segmentation
from segmentgate.config.model import Config, Costs
from segmentgate.phrases import quoted
from segmentgate.plan.columns import BY_BUCKET, CLASS_COLUMNS, SCORE_OF, STRATA


@dataclass(frozen=True)
class Plan:
    """`config` is as the user wrote it, for the gate's policy and the reports. Measuring reads the other fields."""

    config: Config
    place: Callable[..., str]
    task: str
    positive: str
    case_sensitive: bool
    # Whether only the labels say what a class is.
    other_answers_wrong: bool
    # The columns that hold classes, by the part that they play.
    class_sources: Mapping[str, str]
    labelled: bool
    weighted: bool
    clustered: bool
    sampled: bool
    # Whether the baseline answers the same rows, or is the counts of earlier runs.
    paired: bool
    stored_baseline: bool
    negated: frozenset[str]
    # How a message names the scores of the model and of its baseline.
    score_sources: tuple[str, str]
    costs: Costs | None
    # Everything to count, the whole table first.
    segmentations: Sequence[Segmentation]
    require: Mapping[str, Sequence[str | None]]
    unknown: Sequence[str]
    # The values of a derived column, where they have an order of their own.
    value_orders: Mapping[str, Sequence[str]]
    max_invalid: float
    evidence: Evidence
    checks: Sequence[Check]
    blocking_checks: Sequence[Check]

    @classmethod
    def of(cls, config: Config) -> "Plan":
        return cls(
            config=config,
            place=config.place,
            task=config.task,
            positive=config.positive,
            case_sensitive=config.case_sensitive,
            other_answers_wrong=bool(config.other_answers),
            class_sources=_class_sources(config),
            labelled=config.labelled,
            weighted=bool(config.columns.weight),
            clustered=bool(config.columns.cluster),
            sampled=config.sampled_by is not None,
            paired=config.paired,
            stored_baseline=config.stored_baseline,
            negated=config.negated,
            score_sources=_score_sources(config),
            costs=config.costs,
            segmentations=config.segmentations,
            require=config.require,
            unknown=config.unknown,
            value_orders={name: derived.value_names for name, derived in config.derive.items()},
            max_invalid=config.max_invalid,
            evidence=config.evidence,
            checks=config.checks,
            blocking_checks=config.blocking_checks,
        )

    @property
    def binary(self) -> bool:
        return self.task == "binary"

    @property
    def multilabel(self) -> bool:
        return self.task == "multilabel"

    @property
    def expecting(self) -> list[Check]:
        """The checks on expected metrics."""
        return self.config.expecting

    def covered_by(self, *checks: Check) -> list[Segmentation]:
        covered = {columns for check in checks for columns in self.config.scope(check)}
        return [columns for columns in self.segmentations if frozenset(columns) in covered]

    def crossings(self, check: Check) -> dict[Segmentation, Segmentation]:
        """The config's, with their columns in the order in which they are counted."""
        counted = {frozenset(columns): columns for columns in self.segmentations}
        crossings = self.config.crossings(check).items()
        return {counted[frozenset(columns)]: counted[frozenset(crossing)] for columns, crossing in crossings}

    def read_by(self, *checks: Check) -> list[Segmentation]:
        """The segmentations that the checks cover, and those by which they compare `within`."""
        crossings = (crossing for check in checks for crossing in self.crossings(check).values())
        return list(dict.fromkeys([*self.covered_by(*checks), *crossings]))

    def covers(self, check: Check, column: str) -> bool:
        """Whether the check speaks for every value of the column."""
        return not check.only and any(column in columns for columns in self.covered_by(check))

    def needs(self, check: Check) -> list[tuple[str, Segmentation]]:
        """Each statistic that the check rests on, by each segmentation that it covers."""
        names = check.needs(self.task)
        if self.clustered:
            names |= {BY_BUCKET[name] for name in names}
        if self.sampled:
            names |= {STRATA}
        return [(name, columns) for name in sorted(names) for columns in self.read_by(check)]

    def needing(self, statistic: str) -> set[Segmentation]:
        """The segmentations of which a check needs this statistic."""
        return {columns for check in self.checks for name, columns in self.needs(check) if name == statistic}


def _class_sources(config: Config) -> dict[str, str]:
    scored = {part: str(config.class_scores[role]) for part, role in SCORE_OF.items() if role in config.class_scores}
    named = scored | config.roles
    return {part: named[part] for part in CLASS_COLUMNS if part in named}


def _score_sources(config: Config) -> tuple[str, str]:
    own = "`columns.scores`" if config.columns.scores else f"column {quoted([config.columns.score or ''])}"
    if column := config.roles.get("baseline_score"):
        return own, f"the baseline's column {quoted([column])}"
    return own, f"the baseline run {config.baseline_run}" if config.baseline_run else "the baseline"
