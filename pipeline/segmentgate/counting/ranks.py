"""The statistics of a score for each class that need no histogram: the ranks of the true classes, and the losses."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import polars as pl

from segmentgate.config.fields import Segmentation
from segmentgate.counting import statistics
from segmentgate.counting.statistics import Statistic
from segmentgate.plan.classes import Positive
from segmentgate.plan.columns import RANK_OF, RANKS, SCORE_OF
from segmentgate.plan.models import Model


def of_class_scores(
    models: Sequence[Model], weighted: bool, segmentations: tuple[Segmentation, ...]
) -> list[Statistic]:
    """The ranks of the true classes, and the losses."""
    keys = {model.rank: pl.col(model.rank) for model in models}
    ranks = Statistic(RANKS, segmentations, keys, finish=_without_predictions, sizes=dict.fromkeys(keys, 10))
    totals = {f"sum_{model.named('total')}": pl.col(f"{model.score} total") for model in models}
    losses = statistics.losses(models, weighted, Positive("", False), segmentations)
    return [ranks, *map(partial(_with_sums, totals), losses)]


def _with_sums(more: dict[str, pl.Expr], losses: Statistic) -> Statistic:
    own = {name: value for name, value in losses.sums.items() if "log_loss" in name or name.endswith("outside")}
    return replace(losses, sums=own | more)


def _without_predictions(cells: pl.DataFrame) -> pl.DataFrame:
    nothing = dict.fromkeys(SCORE_OF, pl.lit(None, pl.String))
    ranks = pl.selectors.by_name(*RANK_OF.values(), require_all=False).cast(pl.Int16)
    return cells.filter(pl.col("fault").is_null()).with_columns(ranks, **nothing)
