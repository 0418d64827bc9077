"""What a score for each class says of one row: the best class, and the rank and score of the true one."""

from collections.abc import Collection
from dataclasses import replace
from functools import partial

import numpy as np
import polars as pl

from segmentgate.config.fields import Segmentation
from segmentgate.counting import statistics
from segmentgate.counting.class_scores.layout import ClassScores
from segmentgate.counting.columns import RANK_OF, RANKS, SCORE_OF, probability
from segmentgate.counting.statistics import Statistic
from segmentgate.counting.values import Positive, class_keys
from segmentgate.errors import InputError
from segmentgate.phrases import quoted

# Among the rows in roles: the place of the label among a model's classes, and that model's scores.
PLACE, ARRAY = "{} place of the label", "{} of each class"
_RANKED = "{} ranked"
# So many scores are in memory at a time.
BATCH_SCORES = 10_000_000


def places(labels: pl.Series, scores: ClassScores, case_sensitive: bool) -> pl.Series:
    """Where each label's score lies. It is null only for a missing label."""
    known = {key: place for place, key in enumerate(class_keys(scores.classes, case_sensitive))}
    keys = class_keys(labels, case_sensitive)
    if lacking := sorted({label for label, key in zip(labels, keys, strict=True) if label and key not in known}):
        remedy = "Name the lists' classes in `class_order`" if scores.listed else "Add its column"
        raise InputError(
            f"the label {quoted(lacking, most=3)} has no score: the scores from column {quoted(scores.columns[:1])} "
            f"on are those of {quoted(scores.classes)}. {remedy}, or `recode` the labels."
        )
    return pl.Series([known.get(key) for key in keys], dtype=pl.Int16)


def stages(role: str, array: pl.Expr, place: pl.Expr, precision: pl.DataType) -> list[dict[str, pl.Expr]]:
    """They end in a struct, so that a row's scores are gone through once. `in_roles` takes it apart."""
    fields = {"best": pl.Int16(), "rank": pl.Int16(), "own": precision, "total": pl.Float64(), "inside": pl.Boolean()}
    both = pl.struct(array=ARRAY.format(role), place=PLACE.format(role))
    return [
        {ARRAY.format(role): array, PLACE.format(role): place},
        {_RANKED.format(role): both.map_batches(_ranked, pl.Struct(fields), is_elementwise=True)},
    ]


def _ranked(rows: pl.Series) -> pl.Series:
    """Of equal scores the earlier class ranks higher. The best has rank 0."""
    scores = rows.struct.field("array").to_numpy()
    place = rows.struct.field("place").fill_null(0).to_numpy()[:, None]
    own = np.take_along_axis(scores, place.astype(np.intp), 1)
    ahead = (scores > own) | ((scores == own) & (np.arange(scores.shape[1]) < place))
    best = scores.argmax(1)  # A NaN counts as the highest.
    highest = np.take_along_axis(scores, best[:, None], 1)[:, 0]
    with np.errstate(invalid="ignore", over="ignore"):
        total = scores.sum(1, np.float64)
    fields = {
        "best": pl.Series(best.astype(np.int16)).set(pl.Series(np.isnan(highest)), None),
        "rank": ahead.sum(1, np.int16),
        "own": own[:, 0],
        "total": total,
        "inside": (scores.min(1) >= 0) & (highest <= 1),
    }
    return pl.DataFrame(fields).to_struct()


def best_class(role: str) -> pl.Expr:
    """Its place among the classes, or null if a score is missing."""
    return pl.col(_RANKED.format(role)).struct.field("best")


def in_roles(role: str) -> dict[str, pl.Expr]:
    """The score of the true class stands where a binary task has that of a positive row."""
    rank, own, total, inside = map(pl.col(_RANKED.format(role)).struct.field, ("rank", "own", "total", "inside"))
    return {
        f"{role}d": best_class(role).is_not_null(),
        RANK_OF[role]: rank,
        role: own,
        probability(role): pl.when(inside).then(own.cast(pl.Float64)).otherwise(np.inf),
        f"{role} total": total,
        "positive": pl.lit(True),
    }


def statistics_of(roles: Collection[str], segmentations: tuple[Segmentation, ...]) -> list[Statistic]:
    """The ranks of the true classes, and the losses."""
    scored = [role for role in SCORE_OF.values() if role in roles]
    keys = {RANK_OF[role]: pl.col(RANK_OF[role]) for role in scored}
    ranks = Statistic(RANKS, segmentations, keys, finish=_without_answers, sizes=dict.fromkeys(keys, 10))
    totals = {f"sum_{role.removesuffix('score')}total": pl.col(f"{role} total") for role in scored}
    losses = statistics.losses(roles, Positive("", False), segmentations)
    return [ranks, *map(partial(_with_sums, totals), losses)]


def _with_sums(more: dict[str, pl.Expr], losses: Statistic) -> Statistic:
    own = {name: value for name, value in losses.sums.items() if "log_loss" in name or name.endswith("outside")}
    return replace(losses, sums=own | more)


def _without_answers(cells: pl.DataFrame) -> pl.DataFrame:
    nothing = pl.lit(None, pl.String)
    ranks = pl.selectors.by_name(*RANK_OF.values(), require_all=False).cast(pl.Int16)
    return cells.filter(pl.col("fault").is_null()).with_columns(ranks, prediction=nothing, baseline=nothing)
