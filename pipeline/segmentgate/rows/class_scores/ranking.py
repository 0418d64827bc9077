"""What a score for each class says of one row: the best class, and the rank and score of the true one."""

import numpy as np
import polars as pl

from segmentgate.errors import InputError
from segmentgate.phrases import quoted
from segmentgate.plan.classes import class_keys
from segmentgate.plan.columns import RANK_OF, probability
from segmentgate.plan.models import ClassScores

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
