"""What can be counted. A statistic is counted by grouping rows and summing, and merged by stacking and summing."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial

import polars as pl

from segmentgate.config.fields import Segmentation
from segmentgate.counting.columns import CLASS_COLUMNS, CONFUSION, SCORES
from segmentgate.counting.values import class_key, class_keys, each_distinct


def _unchanged(cells: pl.DataFrame) -> pl.DataFrame:
    return cells


@dataclass(frozen=True, eq=False)
class Statistic:
    """The counter groups by segment, classes and `keys`, and adds up the rows, their weights and `sums`.

    The expressions read rows in roles. `finish` turns those cells, with their classes as text and their `fault`, into
    rows of the table called `name`.
    """

    name: str
    segmentations: tuple[Segmentation, ...]
    keys: Mapping[str, pl.Expr] = field(default_factory=dict)
    sums: Mapping[str, pl.Expr] = field(default_factory=dict)
    finish: Callable[[pl.DataFrame], pl.DataFrame] = _unchanged
    # About how many values each key takes.
    sizes: Mapping[str, int] = field(default_factory=dict)
    # The segmentations to give up if they turn out to have very many segments.
    optional: frozenset[Segmentation] = frozenset()


def confusion(segmentations: tuple[Segmentation, ...]) -> Statistic:
    return Statistic(CONFUSION, segmentations)


def scores(role: str, positive: str, segmentations: tuple[Segmentation, ...]) -> Statistic:
    """Each distinct score of the model (`score`) or of its baseline (`baseline_score`)."""
    own_key = {"score": pl.col(role).cast(pl.Float64)}
    finish = partial(_by_score, positive=positive, of_baseline=role != "score")
    return Statistic(SCORES, segmentations, own_key, finish=finish, sizes={"score": 1_000_000})


def _by_score(cells: pl.DataFrame, positive: str, of_baseline: bool) -> pl.DataFrame:
    valid = by_true_class(cells, positive).with_columns(of_baseline=of_baseline)
    return valid.with_columns(lowest="score", highest="score") if "score" in valid else valid


def by_true_class(cells: pl.DataFrame, positive: str) -> pl.DataFrame:
    """The valid cells, with `positive` in place of their classes."""
    (wanted,) = class_keys([positive])
    valid = cells.filter(pl.col("fault").is_null())
    is_positive = each_distinct(valid["label"], lambda label: class_key(label) == wanted)
    return valid.drop(*CLASS_COLUMNS, "fault").with_columns(positive=is_positive)
