"""The statistics of a score for each class that need no histogram: the ranks of the true classes, and the losses."""

from collections.abc import Collection
from dataclasses import replace
from functools import partial

import polars as pl

from segmentgate.config.fields import Segmentation
from segmentgate.counting import statistics
from segmentgate.counting.statistics import Statistic
from segmentgate.plan.classes import Positive
from segmentgate.plan.columns import RANK_OF, RANKS, SCORE_OF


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
