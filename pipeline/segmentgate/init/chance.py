"""Whether the model provably beats one that ignores its input, and the check that such a model fails."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from segmentgate.metrics.intervals import Level
from segmentgate.metrics.measurements import Measurements, targets_of
from segmentgate.metrics.registry import METRICS

# How far above chance a floor stays, even where the rows are so many that luck goes nowhere.
_LEAST_LEAD = 0.05


@dataclass(frozen=True)
class Skill:
    """A metric of the whole table, and the most that a model which ignores its input can expect of it."""

    metric: str
    value: float | None
    by_chance: float
    # What such a model reaches with luck, on as many rows.
    by_luck: float
    # Whether balanced accuracy is provably above chance.
    proven: bool


def skill_of(measured: Measurements, metrics: pl.DataFrame) -> Skill:
    """`metrics` holds those of the whole table."""
    level = Level.of(measured.plan.evidence.confidence)
    labelled = metrics.filter(pl.col("support") > 0, metric="recall")
    if measured.plan.multilabel:
        return _of_sets(measured, metrics, labelled, level)
    cases = labelled["support"].to_numpy()
    if measured.plan.binary:
        cases = metrics.filter(pl.col("metric").is_in(["recall", "specificity"]))["support"].to_numpy()
    value, low = metrics.filter(metric="balanced_accuracy").select("value", "low").row(0)
    # Whatever the classes' sizes, answers that ignore the label have recalls that add up to 1.
    chance = 1 / max(len(cases), 2)
    deviation = np.sqrt((chance * (1 - chance) / np.maximum(cases, 1)).sum()) * chance
    proven = len(cases) > 1 and value is not None and low > chance
    return Skill("balanced_accuracy", value, chance, chance + max(float(level.z * deviation), _LEAST_LEAD), proven)


def _of_sets(measured: Measurements, metrics: pl.DataFrame, labelled: pl.DataFrame, level: Level) -> Skill:
    """Each class is set against the rest. Their margins are averaged, which holds however the classes go together."""
    recall, specificity, prevalence = (
        measured.model.estimate(METRICS[name], targets_of(labelled)) for name in ("recall", "specificity", "prevalence")
    )
    margins = np.hypot(*(each.value - each.interval(level)[0] for each in (recall, specificity)))
    leads = recall.value + specificity.value - 1 - margins
    # Ignoring the input, the best F1 comes from giving every row every class.
    best, highest = (
        float((2 * share / (1 + share)).sum()) / max(len(share), 1)
        for share in (prevalence.value, prevalence.interval(level)[1])
    )
    value = metrics.filter(metric="macro_f1")["value"].item()
    return Skill("macro_f1", value, best, max(highest, best + _LEAST_LEAD), bool(np.nansum(leads) > 0))
