"""What can be counted. A statistic is counted by grouping rows and summing, and merged by stacking and summing."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import polars as pl

from segmentgate.config.fields import Segmentation
from segmentgate.counting.scores import EXACT_ROWS
from segmentgate.plan.classes import Positive
from segmentgate.plan.columns import (
    CLASS_COLUMNS,
    CONFUSION,
    LOSSES,
    MEMBERS,
    MODEL_OF,
    ORDERING,
    PREDICTED_SCORES,
    QUANTITIES,
    ROLE_BITS,
    SCORES,
    cooccurrence,
    kinds_of,
    probability,
    weighing_one,
)
from segmentgate.plan.models import Model
from segmentgate.rows.bins import bin_number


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
    finish: Callable[[pl.DataFrame], pl.DataFrame] = lambda cells: cells
    # About how many values each key takes.
    sizes: Mapping[str, int] = field(default_factory=dict)
    # The segmentations to give up if they turn out to have very many segments.
    optional: frozenset[Segmentation] = frozenset()
    # Lists that the rows hold. With these, a row is counted once for each of their items.
    exploded: tuple[str, ...] = ()


def confusion(segmentations: tuple[Segmentation, ...]) -> Statistic:
    return Statistic(CONFUSION, segmentations)


def scores(role: str, positive: Positive, segmentations: tuple[Segmentation, ...]) -> Statistic:
    """Each distinct score of one model, by true class."""
    own_key = {"score": pl.col(role).cast(pl.Float64)}
    finish = partial(_by_score, positive=positive, model=MODEL_OF[role])
    return Statistic(SCORES, segmentations, own_key, finish=finish, sizes={"score": EXACT_ROWS})


def ordering(positive: Positive) -> Statistic:
    finish = partial(_by_score, positive=positive, model=0, role="prediction")
    return replace(scores("score", positive, ((),)), name=ORDERING, finish=finish)


def predicted_scores(positive: Positive, segmentations: tuple[Segmentation, ...]) -> Statistic:
    return replace(ordering(positive), name=PREDICTED_SCORES, segmentations=segmentations)


def in_bins(statistic: Statistic, edges: Mapping[str, pl.Series]) -> Statistic:
    """With the number of a score's bin as the key, in place of the score. `edges` goes by the score's role."""
    if (score := statistic.keys.get("score")) is None:
        return statistic
    own = edges[score.meta.root_names()[0]]
    keys = {name: value for name, value in statistic.keys.items() if name != "score"} | {"bin": bin_number(score, own)}
    return replace(statistic, keys=keys, sizes={**statistic.sizes, "bin": len(own) + 1})


def _by_score(cells: pl.DataFrame, positive: Positive, model: int, role: str = "label") -> pl.DataFrame:
    valid = _by_class(cells, role, positive).with_columns(model=model)
    return valid.with_columns(lowest="score", highest="score") if "score" in valid else valid


def _by_class(cells: pl.DataFrame, role: str, positive: Positive) -> pl.DataFrame:
    """The valid cells, with whether that role is `positive` in place of their classes."""
    valid = cells.filter(pl.col("fault").is_null())
    classes = valid[role].unique().to_frame().filter(positive.matches(pl.first())).to_series()
    is_positive = valid[role].is_in(classes.implode())
    return valid.drop(*CLASS_COLUMNS, "fault").with_columns(positive=is_positive)


def losses(
    models: Sequence[Model], weighted: bool, positive: Positive, segmentations: tuple[Segmentation, ...]
) -> list[Statistic]:
    """The sums that `columns.py` declares: by weight and, where the rows have weights, also as if each weighed 1."""
    by_rows = partial(_with_losses, positive=positive, weighted=not weighted, by_rows=True)
    statistics = [Statistic(LOSSES, segmentations, sums=_loss_sums(models, None), finish=by_rows)]
    if weighted:
        by_weight = partial(_with_losses, positive=positive, weighted=True, by_rows=False)
        statistics.append(Statistic(LOSSES, segmentations, sums=_loss_sums(models, pl.col("weight")), finish=by_weight))
    return statistics


def _quantities(role: str) -> dict[str, pl.Expr]:
    score = pl.col(probability(role)).clip(0, 1)
    of_true_class = (score - (~pl.col("positive")).cast(pl.Float64)).abs()
    # As in scikit-learn, a sure mistake costs what the score's own precision allows.
    is_single = pl.dtype_of(role).matches(pl.selectors.by_dtype(pl.Float32))
    least = pl.when(is_single).then(2.0**-23).otherwise(2.0**-52)
    values = score, (1 - of_true_class) ** 2, -of_true_class.clip(least, 1 - least).log()
    return dict(zip(QUANTITIES, values, strict=True))


def _loss_sums(models: Sequence[Model], weight: pl.Expr | None) -> dict[str, pl.Expr]:
    def times(value: pl.Expr, power: int) -> pl.Expr:
        return value if weight is None else value * weight**power

    sums = {}
    for model in models:
        outside = ~pl.col(probability(model.score)).is_between(0, 1)
        sums[f"sum_{model.named('outside')}"] = outside if weight is None else outside & (weight > 0)
        for name, value in _quantities(model.score).items():
            own = f"sum_{model.named(name)}"
            sums |= {own: times(value, 1), f"{own}_squared": times(value * value, 2)}
            if weight is not None:
                sums[f"{own}_by_squared"] = times(value, 2)
            if model.number:
                sums[f"sum_{name}_paired"] = times(value * _quantities("score")[name], 2)
    return sums


def _with_losses(cells: pl.DataFrame, positive: Positive, weighted: bool, by_rows: bool) -> pl.DataFrame:
    labelled = _by_class(cells, "label", positive).drop_nulls("positive").with_columns(weighted=weighted)
    if by_rows:
        plain = [name for name in labelled.columns if name.startswith("sum_") and name.endswith(QUANTITIES)]
        labelled = weighing_one(labelled).with_columns(pl.col(plain).name.suffix("_by_squared"))
    sums = sorted(name for name in labelled.columns if name.startswith("sum_"))
    return labelled.select(pl.selectors.all() - pl.selectors.by_name(sums), pl.col(sums).cast(pl.Float64))


def members(weighted: bool, paired: bool, segmentations: tuple[Segmentation, ...]) -> Statistic:
    """The confusion of a multilabel task, with the class as a key."""
    sums = {name: pl.col(name).cast(pl.Float64) for name in map(cooccurrence, kinds_of(paired))}
    if weighted:
        sums |= {f"{name}_by_squared": count * pl.col("weight") ** 2 for name, count in sums.items()}
    own_keys = {name: pl.col(name) for name in ("class", "kind")}
    sizes = {"class": 20, "kind": 3}
    return Statistic(MEMBERS, segmentations, own_keys, sums, _by_member, sizes, exploded=tuple(own_keys))


def _by_member(cells: pl.DataFrame) -> pl.DataFrame:
    holders = {
        role: pl.when(pl.col("kind") & bit > 0).then(pl.col("class").cast(pl.String)) for role, bit in ROLE_BITS.items()
    }
    valid = cells.filter(pl.col("kind").is_not_null())
    named = valid.with_columns(**holders, labelled=pl.col("label").is_not_null()).drop("class", "kind")
    if "bucket" in named:
        return named
    weighed = [name for name in named.columns if name.endswith("_by_squared")]
    by_weight = named.with_columns(pl.col(name).alias(name.removesuffix("_by_squared")) for name in weighed)
    by_rows = [weighing_one(named).with_columns(weighted=False)] if weighed else []
    return pl.concat([by_weight.with_columns(weighted=True), *by_rows]).drop(weighed)
