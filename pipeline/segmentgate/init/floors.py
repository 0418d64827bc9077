"""Floors from the whole table's values. None makes room for a failed segment, or for a model that only guesses."""

import json
import math
from typing import Any

import numpy as np
import polars as pl

from segmentgate.errors import InputError
from segmentgate.gate.account import Rows
from segmentgate.init.chance import Skill, skill_of
from segmentgate.init.draft import ConfigDraft
from segmentgate.metrics.comparisons import against_whole
from segmentgate.metrics.intervals import Level, binomial
from segmentgate.metrics.measurements import Measurements, defined, targets_of
from segmentgate.metrics.registry import METRICS
from segmentgate.metrics.table import metric_table
from segmentgate.phrases import WHOLE_TABLE, decimal, printable, spaced
from segmentgate.rows.profile import as_written

_METRICS = {
    "binary": ("recall", "precision", "f1", "balanced_accuracy"),
    "multiclass": ("macro_f1", "accuracy"),
    "multilabel": ("micro_f1", "macro_f1"),
}
# A pass on fewer cases than the first would be thin.
_LEAST_SUPPORT, _MIN_SUPPORT = 10, 30
_ROWS_A_CLASS = 10
_ROOM = 0.02
# A segment has failed if it is provably so much worse than the whole table.
_GAP = 0.1
_LOWEST_FLOOR = 0.01
_NAMED = 8


def set_tolerances(draft: ConfigDraft, measured: Measurements, rows: Rows) -> None:
    for key, share in (
        ("max_invalid", _invalid_share(draft, measured, rows.invalid / rows.read)),
        ("max_unlabeled", rows.unlabeled / rows.read),
    ):
        if share:
            draft.values[key] = min(_over(share), 1)
            draft.guesses.append(
                f"{getattr(rows, key[4:]):,} rows are {key[4:]}, so `{key}` is {draft.values[key]}. Check why."
            )


def _invalid_share(draft: ConfigDraft, measured: Measurements, of_whole: float) -> float:
    """`max_invalid` holds in each segment, so it makes room for those that may be unlucky."""
    total = pl.sum_horizontal("rows", "invalid", "unlabeled")
    segments = measured.segments.filter("present").select(
        "name", "invalid", valid=total - pl.col("invalid"), value=pl.col("invalid") / total
    )
    level = Level.of(measured.plan.evidence.confidence).shared(segments.height)
    invalid, valid = (segments[name].cast(pl.Float64).to_numpy() for name in ("invalid", "valid"))
    low, _ = binomial(invalid, valid, level)
    is_failed = pl.Series(low > of_whole + _GAP)
    failed = segments.filter(is_failed).sort("value", descending=True, maintain_order=True)
    unlucky = max(segments.filter(~is_failed)["value"])
    if not failed.height:
        return float(unlucky)
    draft.alarms.append(
        f"The share of invalid rows is {decimal(of_whole)} overall, and provably over 10 points more in "
        f"{_listed(failed)}."
    )
    return float(min(unlucky, of_whole + _GAP - 0.01))


def set_floors(draft: ConfigDraft, measured: Measurements) -> None:
    table, names = metric_table(measured).collect(), _METRICS[measured.plan.task]
    metrics = table.filter(pl.col("metric").is_in(names)).drop_nulls("value")
    if not metrics.height:
        raise InputError("no metric is defined on these rows. Check the label column, and --positive.")
    support = max(min(_MIN_SUPPORT, *metrics.filter(id=0)["support"]), _LEAST_SUPPORT)
    draft.values["evidence"] = {"min_support": support, "allow": ["low_support", "undefined"]}
    skill = skill_of(measured, table.filter(id=0))
    if skill.proven:  # Otherwise today's values are those of guessing, and set no standard.
        for name in names:
            if metrics.filter(id=0, metric=name).height:
                _add_floor(draft, measured, name, metrics, support)
    _add_floor_over_chance(draft, skill)


def _too_fine(measured: Measurements, name: str, metrics: pl.DataFrame, support: int) -> list[int]:
    """The segmentations that have too few rows for each class: there `macro_f1` is low, whatever the model does."""
    if name != "macro_f1":
        return []
    needed = _ROWS_A_CLASS * len(measured.classes.found)
    thin = metrics.filter(pl.col("support").is_between(support, needed, "left"), pl.col("id") > 0, metric=name)
    return measured.segments["segmentation"].gather(thin["id"]).unique().to_list()


def _compared(measured: Measurements, name: str, metrics: pl.DataFrame, support: int) -> pl.DataFrame:
    """Each segment's value, the lowest first, and whether it has `failed`."""
    values = metrics.filter(metric=name)
    is_judged = (values["support"] >= support).to_numpy()
    # `run` fails a smaller segment only on a proof that allows for every finding.
    sharing = np.where(is_judged, is_judged.sum(), metrics.height)
    level = Level.of(measured.plan.evidence.confidence).shared(sharing)
    own, wholes = targets_of(values), targets_of(values.with_columns(id=0))
    _, high = against_whole("difference", METRICS[name], measured.model, own, wholes).interval(level)
    named = values.hstack(measured.segments.select("name", "segment", "segmentation")[values["id"]])
    return named.with_columns(failed=(defined(high) < -_GAP).fill_null(False)).sort("value", "id")


def _add_floor(draft: ConfigDraft, measured: Measurements, name: str, metrics: pl.DataFrame, support: int) -> None:
    too_fine = _too_fine(measured, name, metrics, support)
    segments = _compared(measured, name, metrics, support).filter(~pl.col("segmentation").is_in(too_fine))
    whole = segments.filter(id=0)["value"].item()
    failed = segments.filter("failed")
    others = segments.filter(~pl.col("failed"), pl.col("support") >= support)
    floor = max(_under(min([whole, *others["value"]])), math.ceil(round((whole - _GAP) * 100, 9)) / 100, _LOWEST_FLOOR)
    check: dict[str, Any] = {"metric": name, "min": floor}
    if too_fine:
        numbered = enumerate(measured.plan.segmentations)
        check["segments"] = [as_written(columns) for number, columns in numbered if number not in too_fine]
    if overrides := _overrides(others.filter(pl.col("value") < floor, pl.col("id") > 0), failed, floor):
        check["overrides"] = overrides
    draft.add_check(check, f"today {decimal(whole)} overall")
    if failed.height:
        draft.alarms.append(
            f"{name} is {decimal(whole)} overall, and provably over 10 points worse in {_listed(failed)}."
        )


def _overrides(unlucky: pl.DataFrame, failed: pl.DataFrame, floor: float) -> list[dict[str, Any]]:
    """A segment whose gap may be luck gets a floor of its own, so that it lowers nobody else's."""
    lowered = [
        {"where": json.loads(segment), "min": max(_under(value), 0), "reason": f"only {cases:,} cases"}
        for segment, value, cases in unlucky.select("segment", "value", "support").rows()
    ]
    # An override covers its segment's crossings too, and the first that matches applies.
    held = [
        {"where": where, "min": floor}
        for where in map(json.loads, failed["segment"])
        if any(each["where"].items() <= where.items() for each in lowered)
    ]
    return sorted([*lowered, *held], key=lambda override: -len(override["where"]))


def _add_floor_over_chance(draft: ConfigDraft, skill: Skill) -> None:
    """It allows no gap in the evidence, so a table that has lost its cases does not pass either."""
    value = skill.value or 0
    today = "undefined" if skill.value is None else decimal(value)
    if not skill.proven:
        floor = min(_over(max(skill.by_luck, value)), 1)
        draft.alarms.append(
            f"The model is not provably better than chance: {skill.metric} is {today}, and guessing can give "
            f"{decimal(skill.by_chance)}. Its floor is {floor:g}, which chance fails. "
            "Check the columns below, and that each class has enough rows."
        )
    elif value > skill.by_chance:
        floor = max(_under(value), round((value + skill.by_chance) / 2, 4))
    else:
        floor = max(_under(value), _LOWEST_FLOOR)
    evidence = {"min_support": _LEAST_SUPPORT, "allow": []}
    check = {"name": "better than chance", "metric": skill.metric, "min": floor}
    draft.add_check(
        check | {"segments": [WHOLE_TABLE], "evidence": evidence},
        f"today {today}; guessing gives {decimal(skill.by_chance)}",
    )


def _listed(segments: pl.DataFrame) -> str:
    first = segments.head(_NAMED).select("name", "value").rows()
    more = f" and {segments.height - _NAMED:,} more" if segments.height > _NAMED else ""
    return ", ".join(f"{spaced(printable(name, 60))} ({decimal(value)})" for name, value in first) + more


def _under(value: float) -> float:
    return math.floor(round((value - _ROOM) * 100, 9)) / 100


def _over(value: float) -> float:
    return math.ceil(value * 100 + 1e-9) / 100
