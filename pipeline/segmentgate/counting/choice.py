"""Which statistics a spec asks for."""

from dataclasses import replace

from segmentgate.counting import statistics
from segmentgate.counting.clusters import by_bucket
from segmentgate.counting.ranks import of_class_scores
from segmentgate.counting.statistics import Statistic
from segmentgate.counting.strata import with_crossings
from segmentgate.plan.columns import BY_BUCKET, PREDICTED_SCORES, SCORES
from segmentgate.plan.spec import CountSpec


def statistics_of(spec: CountSpec) -> tuple[Statistic, ...]:
    """The confusion comes first."""
    counted = [statistics.confusion(with_crossings(spec)), *(_optional(each, spec) for each in _of_scores(spec))]
    if spec.sets:
        counted.append(statistics.members("weight" in spec.roles, len(spec.models) > 1, spec.segmentations))
    if "cluster" in spec.roles:
        counted += [by_bucket(statistic) for statistic in counted if statistic.name in BY_BUCKET]
    return tuple(counted)


def _of_scores(spec: CountSpec) -> list[Statistic]:
    segmentations, weighted = spec.segmentations, "weight" in spec.roles
    if spec.counts_ranks:
        return of_class_scores([model for model in spec.models if model.named_scores], weighted, segmentations)
    if not spec.score_roles:
        return []
    if "label" not in spec.roles:  # The scores then serve only to place thresholds.
        segmentations = tuple(columns for columns in segmentations if columns in {(), *spec.needs.asked[SCORES]})
    counted = [statistics.scores(role, spec.positive, segmentations) for role in spec.score_roles]
    if "label" in spec.roles:
        scored = [model for model in spec.models if model.score_column]
        counted += statistics.losses(scored, weighted, spec.positive, segmentations)
    if asked := spec.needs.asked.get(PREDICTED_SCORES):
        covered = tuple(columns for columns in spec.segmentations if columns in {(), *asked})
        counted.append(statistics.predicted_scores(spec.positive, covered))
    return [*counted, statistics.ordering(spec.positive)] if "prediction" in spec.roles else counted


def _optional(statistic: Statistic, spec: CountSpec) -> Statistic:
    asked = spec.needs.asked.get(statistic.name, frozenset())
    return replace(statistic, optional=frozenset(statistic.segmentations) - {(), *asked})
